# What works on a table's own storage says so on a distributed table, and works on its shards.

use strict;
use warnings FATAL => 'all';

use CitusTest qw(start_cluster);
use SfoptTest qw(configure await run_into_lock send_command outcome $WORKERS_OF_TASKS);
use Test::More;

my ($coordinator, @workers) = start_cluster('sfopt.recluster_interval = 100ms', 'sfopt.recluster_depth = 2', 'sfopt.refresh_interval = 100ms');

sub sql { return $coordinator->safe_psql('postgres', 'SET client_min_messages = warning;' . shift); }
sub error_of { return ($coordinator->psql('postgres', "\\set VERBOSITY verbose\n" . shift))[2]; }

# The table starts as a local one.  Distributing it leaves its rows, its zone map and its triggers behind.
my $totals = 'SELECT g, count(*) AS n, sum(id) AS total FROM log GROUP BY g';
my $is_right = "SELECT ARRAY(SELECT t FROM totals t ORDER BY g)::text = ARRAY(SELECT t FROM ($totals) t ORDER BY g)::text";
my $state = q{SELECT refresh_mode, state FROM sfopt.materializations WHERE name = 'totals'::regclass};
sql(qq{
	CREATE EXTENSION sfopt;
	CREATE TABLE log AS SELECT n AS id, n % 2003 AS k, n % 5 AS g FROM generate_series(1, 40000) n ORDER BY hashint4(n);
	CREATE INDEX log_map ON log USING zonemap (id) WITH (pages_per_zone = 2, clustering_key = '1', auto_recluster = off);
	VACUUM ANALYZE log;
	SELECT sfopt.materialize('totals', '$totals')});
is(sql($state), 'incremental|fresh', 'a local table is followed');
sql(q{SELECT create_distributed_table('log', 'k'); DELETE FROM log WHERE id <= 1000});

is(sql('SET sfopt.force = on; SELECT count(*), min(id) FROM log'), '39000|1001', 'the zone map that stayed behind answers nothing');
like(error_of($_), qr/0A000: the rows of table "log" are kept by another extension/, $_) for (
	q{SELECT sfopt.zones('log_map')}, q{SELECT sfopt.check_zonemap('log_map')}, q{SELECT sfopt.clustering_information('log')},
	q{SELECT sfopt.set_clustering_key('log', '{k}')}, q{SELECT sfopt.resume_recluster('log')}, q{CALL sfopt.recluster('log')});

my $depths = q{run_command_on_shards('log', $$SELECT average_depth FROM sfopt.clustering_information('%s')$$)};
is(sql("SELECT count(*) FROM $depths WHERE result::float8 > 10"), 4, 'the shards have the key, and are shuffled');
sql('ALTER INDEX log_map RESET (auto_recluster)');
ok($coordinator->poll_query_until('postgres', "SELECT bool_and(result::float8 <= 2) FROM $depths"), 'each worker reclusters its shards');
is(sql('SELECT count(DISTINCT id), count(*) FROM log'), '39000|39000', 'and keeps their rows');

is(sql($state), 'incremental|unknown', 'a materialization does not count on triggers that no longer fire');
sql('CALL sfopt.refresh()');
is(sql("$is_right; $state"), "t\nfull|unknown", 'it is rebuilt instead');
like(sql('SELECT reason FROM sfopt.materializations'), qr/"log", whose rows are kept by another extension/, 'and says why');
like(error_of(qq{SELECT sfopt.materialize('other', '$totals', 'incremental')}), qr/0A000: cannot refresh "other" incrementally/, 'mode incremental is refused');

sql(q{
	SELECT sfopt.materialize('recent', 'SELECT id / 1000 AS part, count(*) AS n FROM log GROUP BY 1', 'lookback', partition_column => 'part', lookback => '2');
	SELECT sfopt.materialize('overall', 'SELECT sum(n) AS n FROM totals');
	INSERT INTO log VALUES (40001, 1, 1), (41000, 2, 2);
	CALL sfopt.refresh()});
is(sql('SELECT sum(n) FROM recent; TABLE overall'), "39002\n39002", 'lookback works, and so does a step below a full one');

sql(qq{SELECT sfopt.materialize('totals', '$totals HAVING count(*) > 0', target_lag => '100ms')});
$workers[0]->safe_psql('postgres', 'INSERT INTO log VALUES (42000, 3, 3)');
ok($coordinator->poll_query_until('postgres', $is_right), 'the background refresh sees a write through a worker');

sql('DROP TABLE overall; DROP TABLE totals');
is($workers[0]->safe_psql('postgres', q{SELECT string_agg(viewname, ' ') FROM pg_views WHERE schemaname = 'public' AND viewname !~ '^citus'}),
	'recent_definition', 'a dropped definition goes from the workers too');

sql(q{SELECT create_reference_table('recent')});
like(error_of(q{CALL sfopt.refresh('recent')}), qr/the rows of table "recent" are kept by another extension/, 'the table of a materialization must be local');

sql(q{
	CREATE TABLE parted (id int, k int) PARTITION BY RANGE (id);
	SELECT create_distributed_table('parted', 'k');
	CREATE INDEX ON parted USING zonemap (id) WITH (clustering_key = '1');
	CREATE TABLE part PARTITION OF parted DEFAULT});
is(sql(q{SELECT DISTINCT result FROM run_command_on_shards('part', $$SELECT cluster_by_keys FROM sfopt.clustering_information('%s')$$)}),
	'LINEAR(id)', 'the shards of a new partition get the zone map and its key');
like(error_of(q{SELECT sfopt.clustering_information('parted')}), qr/kept by another extension/, 'a partitioned table is noticed too');

# DROP EXTENSION locks all zone maps, and then each one's table.  On one node a reader holds it up at the newest,
# while the reclusterer comes by.  Only Citus would look for the deadlock.
my $worker = $workers[0];
configure($worker, @$_) for [ 'sfopt.recluster_interval', 0 ], [ 'deadlock_timeout', '1h' ];
await($worker, "SELECT NOT EXISTS ($WORKERS_OF_TASKS AND backend_type ~ 'recluster')");
my ($reader, $user) = map { $_->background_psql('postgres', on_error_stop => 0) } $worker, $coordinator;
$worker->safe_psql('postgres', 'CREATE TABLE newest (id int); CREATE INDEX ON newest USING zonemap (id)');
$reader->query_safe('BEGIN; LOCK newest IN ACCESS SHARE MODE');
send_command($user, 'DROP EXTENSION sfopt CASCADE');
await($worker, q{SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND relation = 'newest'::regclass});
run_into_lock($worker, 'recluster');
$reader->query_safe('COMMIT');
is(outcome($user), '00000', 'background work gives way to DROP EXTENSION');
$_->quit for $reader, $user;
is(sql(q{SELECT DISTINCT result FROM run_command_on_workers($$SELECT count(*) FROM pg_extension WHERE extname = 'sfopt'$$); SELECT count(*) FROM log}),
	"0\n39003", 'DROP EXTENSION reaches the workers, and leaves the rows');

$_->stop for $coordinator, @workers;

$coordinator->append_conf('postgresql.conf', q{shared_preload_libraries = 'sfopt, citus'});
ok(!$coordinator->start(fail_ok => 1) && $coordinator->log_contains('Citus has to be loaded first'), 'the other load order is refused with a reason');

done_testing();
