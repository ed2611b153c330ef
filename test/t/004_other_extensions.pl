# sfopt and other extensions with hooks all work, in either load order.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node $LOG_TABLE $LATEST $PIVOT $WORKERS);
use Test::More;

my ($libdir) = run_command([ 'pg_config', '--pkglibdir' ]);
for my $module (qw(pg_stat_statements auto_explain))
{
	plan skip_all => "$module is not installed" unless grep { -e "$libdir/$module.$_" } qw(so dylib dll);
}

my $node = start_node('main', 'pg_stat_statements.track_planning = on', 'auto_explain.log_analyze = on', 'auto_explain.log_verbose = on');
$node->safe_psql('postgres', "CREATE EXTENSION sfopt; CREATE EXTENSION pg_stat_statements; $LOG_TABLE");
my $stock = $node->safe_psql('postgres', "$LATEST; $PIVOT");

for my $order ('sfopt, pg_stat_statements, auto_explain', 'auto_explain, pg_stat_statements, sfopt')
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$order'");
	$node->restart;
	$node->safe_psql('postgres', 'SELECT pg_stat_statements_reset()');

	for my $settings ('', $WORKERS, 'SET sfopt.enabled = off;')
	{
		my $log_start = -s $node->logfile;
		my $answer = $node->safe_psql('postgres', "SET auto_explain.log_min_duration = 0; SET sfopt.history_min_duration = 0; $settings $LATEST; $PIVOT");
		my $logged = slurp_file($node->logfile, $log_start) =~ /SfoptPruneJoin.*Rows In: .*SfoptAggregate.*Pivot Columns: 6/s;

		ok($answer eq $stock, "same answers under $order");
		is(!!$logged, $settings !~ /enabled = off/, 'auto_explain shows the nodes that ran');
	}
	is($node->safe_psql('postgres', q{SELECT plans, calls, rows FROM pg_stat_statements WHERE query ~ '^SELECT (DISTINCT|k,)'}),
		"3|3|15000\n3|3|15000", 'pg_stat_statements sees every plan and run');

	$node->safe_psql('postgres', q{SELECT sfopt.materialize('total', 'SELECT count(*) FROM log')});
	is($node->safe_psql('postgres', q{SELECT refresh_mode, state, total_partition_count > 0 FROM sfopt.materializations, sfopt.clustering_information('log', '{id}')}),
		'incremental|fresh|t', 'a planner hook alone does not make a table look distributed');
	is($node->safe_psql('postgres', q{SELECT calls, count(*) FROM sfopt.query_history h JOIN sfopt.top_queries t USING (query_id)
		WHERE t.query_text ~ '^SELECT (DISTINCT|k,)' GROUP BY query_id, calls}), "3|3\n3|3", 'and so does the history, under the same ids');
}

$node->stop;
done_testing();
