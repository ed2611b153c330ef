# sfopt.top_queries ranks what pg_stat_statements has counted, or says how to get it.

use strict;
use warnings FATAL => 'all';

use SfoptTest qw(start_node $LOG_TABLE);
use Test::More;

my $node = start_node('main', 'pg_stat_statements.max = 100', 'pg_stat_statements.track = all');
my $advice = qr/needs pg_stat_statements.*shared_preload_libraries.*CREATE EXTENSION pg_stat_statements/s;
my $create = 'CREATE EXTENSION pg_stat_statements SCHEMA "My stats"';

$node->safe_psql('postgres', qq{CREATE EXTENSION sfopt; $LOG_TABLE; CREATE SCHEMA "My stats"; $create;
	CREATE ROLE ann; GRANT SELECT ON log TO ann; GRANT USAGE ON SCHEMA "My stats" TO ann});
like(($node->psql('postgres', 'TABLE sfopt.top_queries'))[2], $advice, 'created but not loaded');
$node->append_conf('postgresql.conf', 'shared_preload_libraries = pg_stat_statements');
$node->restart;
like(($node->psql('postgres', 'DROP EXTENSION pg_stat_statements; TABLE sfopt.top_queries'))[2], $advice, 'loaded but not created');

my $size = $node->safe_psql('postgres', qq{$create; SELECT pg_relation_size('log')});
my $heavy = 'SELECT id FROM log ORDER BY k, id';
$node->safe_psql('postgres', qq{
	SELECT "My stats".pg_stat_statements_reset();
	SET work_mem = 64;
	$heavy; $heavy;
	SELECT FROM pg_sleep(0.01);
	DO 'BEGIN PERFORM max(code) FROM log; END';
	ALTER ROLE ann PASSWORD 'secret';
	SET ROLE ann;
	SELECT min(id) FROM log});

sub top
{
	my ($columns, $condition, $before) = @_;

	return $node->safe_psql('postgres', ($before // '') . "SELECT $columns FROM sfopt.top_queries WHERE $condition");
}

is(top("query_text, database_name, calls, rows_produced, round(bytes_scanned / $size), scan_rank, spill_rank, top_lists, start_here", 'true LIMIT 1'),
	"$heavy|postgres|2|40000|2|1|1|{time,scan,spill}|t", 'the query that is on all lists comes first');
is(top('total_elapsed_time >= 10, time_rank IS NOT NULL, spill_rank, start_here', q{query_text ~ '^SELECT FROM pg_sleep'}), 't|t||f', 'one that is only slow is not marked');
is(top('left(query_text, 2)', q{query_text ~ 'max\(code\)'}), 'DO', 'a nested statement is not counted twice');
is(top('query_text', q{query_text ~ '^ALTER'}), 'ALTER ROLE ann PASSWORD...', 'a password is cut off');
is(top('DISTINCT query_text', q{role_name <> 'ann'}, 'SET ROLE ann;'), '<insufficient privilege>', q{other roles' text is hidden});
is(top('role_name', q{query_text = 'SELECT min(id) FROM log'}, 'SET ROLE ann;'), 'ann', 'its own is not');

$node->stop;
done_testing();
