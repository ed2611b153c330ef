# A zone map needs neither commands nor a preloaded library, survives a dump,
# and notices when its collation changes.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node);
use Test::More;

my $node = start_node('main', 'autovacuum = on', 'autovacuum_naptime = 1');

sub sql
{
	my ($commands) = @_;

	return $node->safe_psql('postgres', $commands);
}

# The result of a query, and whether it left zones unread.
sub ask
{
	my ($query, $database) = @_;
	my $output = $node->safe_psql($database // 'postgres', "LOAD 'sfopt'; SET sfopt.force = on; $query; EXPLAIN ANALYZE $query");

	return ($output =~ s/\n.*//sr) . ($output =~ /Zones (?:Pruned|Answered): [1-9]/ ? ' skipping' : '');
}

sub wait_for_exact_zones
{
	return $node->poll_query_until('postgres', q{SELECT bool_and(state = 'exact') FROM sfopt.zones('i')});
}

# With these thresholds autovacuum tries again if a snapshot was in its way.
sql(q{
	CREATE EXTENSION sfopt;
	CREATE TABLE t (a int, b text) WITH (autovacuum_vacuum_threshold = 0, autovacuum_vacuum_scale_factor = 0,
	                                     vacuum_index_cleanup = on);
	CREATE INDEX i ON t USING zonemap (a, lower(b)) WITH (pages_per_zone = 2, bloom = on)});
sql(q{INSERT INTO t SELECT n, 'B' || n FROM generate_series(1, 3000) n; DELETE FROM t WHERE a > 2900});
is(ask(q{SELECT a FROM t WHERE lower(b) = 'b77'}), '77 skipping', 'a session that did not load sfopt maintains the index');
ok(wait_for_exact_zones(), 'autovacuum makes all zones exact');
is(ask('SELECT count(*), max(a) FROM t'), '2900|2900 skipping', 'and they answer');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->command_ok(['pg_dump', '--format=custom', "--file=$dump", 'postgres'], 'dump');
sql('CREATE DATABASE restored');
$node->command_ok(['pg_restore', '--exit-on-error', '--dbname=restored', $dump], 'restore');
my $definition = q{SELECT pg_get_indexdef('i'::regclass), sfopt.check_zonemap('i')};
is($node->safe_psql('restored', $definition), sql($definition), 'the restored index has the same options');
is(ask(q{SELECT a FROM t WHERE lower(b) = 'b77'}, 'restored'), '77 skipping', 'and prunes');

if (sql(q{SELECT count(*) FROM pg_collation WHERE collprovider = 'i' AND collname <> 'unicode'}) == 0)
{
	diag('*** SKIPPED the change of a collation, as the server has no ICU');
	done_testing();
	exit;
}

# Swedish has another version than English, and sorts a with a ring after z.
sql(q{CREATE DATABASE words ENCODING 'UTF8' TEMPLATE template0});
$node->safe_psql('words', q{
	CREATE EXTENSION sfopt;
	CREATE COLLATION changing (provider = icu, locale = 'en');
	CREATE TYPE wrapped AS (w text COLLATE changing);
	CREATE TABLE t (w text COLLATE changing, r wrapped) WITH (autovacuum_enabled = off);
	INSERT INTO t SELECT w, ROW(w)::wrapped FROM unnest(ARRAY[U&'\00E5', 'm', 'x']) w, generate_series(1, 500) ORDER BY w;
	CREATE INDEX i ON t USING zonemap (w, r) WITH (pages_per_zone = 1)});
my $late = q{SELECT count(*) FROM t WHERE w > 'z'};
is(ask($late, 'words'), '0 skipping', 'a collation prunes');

my $locale = sql(q{SELECT attname FROM pg_attribute WHERE attrelid = 'pg_collation'::regclass AND attname ~ 'locale$'});
$node->safe_psql('words', "UPDATE pg_collation SET $locale = 'sv', collversion = NULL WHERE collname = 'changing'");
is(ask($late, 'words'), '500', 'but not once its version has changed');
is(ask(q{SELECT count(*) FROM t WHERE r > '(z)'::wrapped}, 'words'), '500', 'nor within a composite type');
is(ask(q{SELECT count(*) FROM t WHERE w LIKE 'x%'}, 'words'), '500 skipping', 'while the order of bytes still does');
$node->safe_psql('words', q{INSERT INTO t VALUES ('zz', '(zz)'); VACUUM t; SELECT sfopt.check_zonemap('i'); REINDEX INDEX i});
is(ask($late, 'words'), '501 skipping', 'REINDEX brings it back');

$node->stop;
done_testing();
