# On distributed tables, each entry of the corpus has the same outcome with sfopt on all nodes as on none.

use strict;
use warnings FATAL => 'all';

use CitusTest qw(start_cluster);
use Test::More;

my ($coordinator, @workers) = start_cluster('statement_timeout = 120s');

# Citus rejects some entries, so an error is an outcome too.
$coordinator->safe_psql('postgres', q{
	CREATE EXTENSION sfopt;
	\set stride 37
	\i test/corpus/fixture.sql
	\i test/corpus/entries.sql
	ALTER TABLE profiles DROP CONSTRAINT profiles_pkey;
	SELECT format('DELETE FROM %s WHERE user_id IS NULL', name), format('SELECT create_distributed_table(%L, $$user_id$$)', name),
	       format('CREATE INDEX ON %s USING zonemap (%s, user_id) WITH (pages_per_zone = 1)', name, columns), 'VACUUM ANALYZE ' || name
	FROM (VALUES ('profiles', 'updated_at'), ('events', 'ts, id, event'), ('events_part', 'ts'), ('event_gaps', 'event')) t (name, columns) \gexec
	SELECT create_reference_table('accounts'), create_reference_table('calendar');

	CREATE FUNCTION outcome(query text) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
	  answer text[];
	  one record;
	BEGIN
	  FOR one IN EXECUTE query LOOP
	    answer := answer || one::text;
	  END LOOP;
	  RETURN md5(ARRAY(SELECT unnest(answer) ORDER BY 1)::text);
	EXCEPTION WHEN OTHERS THEN
	  RETURN 'error ' || SQLSTATE;
	END $$;});

sub outcomes
{
	my ($setting) = @_;

	$coordinator->safe_psql('postgres', "ALTER ROLE CURRENT_USER RESET ALL; ALTER ROLE CURRENT_USER SET $setting");
	return { split /[|\n]/, $coordinator->safe_psql('postgres', q{SELECT format('SELECT %L, outcome(%L)', name, query) FROM entries \gexec}) };
}

my $stock = outcomes('sfopt.enabled = off');
cmp_ok(scalar(grep { !/^error/ } values %$stock), '>', 0.7 * keys %$stock, 'Citus runs most entries');
for my $setting ('sfopt.enabled = on', 'sfopt.force = on')
{
	my $other = outcomes($setting);

	is(join(', ', map { "$_: $other->{$_} for $stock->{$_}" } grep { $other->{$_} ne $stock->{$_} } sort keys %$stock), '', "same outcomes with $setting");
}

$_->stop for $coordinator, @workers;
done_testing();
