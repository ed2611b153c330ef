# The advice to materialize, which draws on the query history.
use strict;
use warnings FATAL => 'all';

use Test::More;

use SfoptTest qw(start_node);

my $node = start_node('repeats', 'shared_preload_libraries = sfopt', 'sfopt.history_min_duration = 0');
my $TOTALS = q{SELECT k, count(*) FROM "Visits" WHERE note <> 'it''s' GROUP BY k};

sub sql
{
	my ($text) = @_;
	return $node->safe_psql('postgres', $text);
}

sub advice
{
	my ($column, $query, $commands) = @_;
	return sql(($commands // '') . "SELECT $column FROM sfopt.advise(\$q\$$query\$q\$, run => false) WHERE pattern = 'repeated query'");
}

sub pages
{
	my ($query) = @_;
	return sql("SELECT sum(bytes_scanned) / 8192 FROM sfopt.profile(\$q\$$query\$q\$)");
}

sql(q{
	CREATE EXTENSION sfopt;
	CREATE TABLE "Visits" AS SELECT n % 10 AS k, md5(n::text) AS note FROM generate_series(1, 30000) n;
	CREATE TABLE "Visits_summary" AS SELECT 1 AS taken;
	ANALYZE;
	CREATE ROLE other;
	GRANT SELECT ON "Visits" TO other});

sql("$TOTALS;" x 2);
is(advice('count(*)', $TOTALS), 0, 'two runs are too few');
sql($TOTALS);
like(advice('evidence', "$TOTALS;"), qr/^The history has 3 runs .* returned 10 rows/, 'three are enough');
is(advice('count(*)', $TOTALS, 'SET ROLE other;'), 0, q{another role's runs do not count});

is(sql(advice('statement', $TOTALS)), '"Visits_summary1"', 'the statement makes a new table');
is(sql('TABLE "Visits_summary1" ORDER BY k'), sql("$TOTALS ORDER BY k"), 'which has the answer');
cmp_ok(50 * pages('TABLE "Visits_summary1"'), '<', pages($TOTALS), 'in far fewer pages');

for my $query ('SELECT k, left(note, 1) FROM "Visits"', 'TABLE "Visits_summary"', 'SELECT count(*) FROM "Visits" WHERE random() < 2',
	'UPDATE "Visits" SET k = 0 WHERE k < 0')
{
	sql("$query;" x 3);
	is(advice('count(*)', $query), 0, "nothing for $query");
}
sql('SELECT max(k), max(note) FROM "Visits";' x 3);
is(advice('statement IS NULL', 'SELECT max(k), max(note) FROM "Visits"'), 't', 'no statement that would fail on the names of columns');

$node->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$node->restart;
is(advice('count(*)', $TOTALS), 0, 'without the history there is no such advice, and no error');

done_testing();
