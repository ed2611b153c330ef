# A partitioned table whose partitions are in other databases, through postgres_fdw.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node nodes_of $LOG_TABLE $LATEST $PIVOT $WORKERS);
use Test::More;

my ($sharedir) = run_command([ 'pg_config', '--sharedir' ]);
plan skip_all => 'postgres_fdw is not installed' unless -e "$sharedir/extension/postgres_fdw.control";

my $node = start_node('main', q{shared_preload_libraries = 'sfopt'}, 'jit = off');
my ($host, $port) = ($node->host, $node->port);

sub sql { return $node->safe_psql('postgres', shift); }

# Two shards and a local partition hold what plain.log has.
sql(qq{
	CREATE EXTENSION sfopt;
	CREATE EXTENSION postgres_fdw;
	$LOG_TABLE;
	CREATE SCHEMA plain;
	ALTER TABLE log SET SCHEMA plain;
	CREATE TABLE log (LIKE plain.log) PARTITION BY RANGE (k);
	CREATE TABLE log_local PARTITION OF log FOR VALUES FROM (4000) TO (5000)});
for my $shard (0, 1)
{
	sql("CREATE DATABASE shard$shard");
	$node->safe_psql("shard$shard", qq{
		CREATE EXTENSION sfopt;
		CREATE TABLE log (id int, k int, code int);
		CREATE INDEX ON log USING zonemap (id) WITH (pages_per_zone = 1);
		CREATE VIEW latest AS $LATEST});
	sql(qq{
		CREATE SERVER shard$shard FOREIGN DATA WRAPPER postgres_fdw
		  OPTIONS (host '$host', port '$port', dbname 'shard$shard', extensions 'sfopt', async_capable 'on', use_remote_estimate 'on', batch_size '1000', fetch_size '5000');
		CREATE USER MAPPING FOR CURRENT_USER SERVER shard$shard;
		CREATE FOREIGN TABLE log$shard PARTITION OF log FOR VALUES FROM ($shard * 2000) TO ($shard * 2000 + 2000) SERVER shard$shard OPTIONS (table_name 'log');
		CREATE FOREIGN TABLE latest$shard (k int, id int) SERVER shard$shard OPTIONS (table_name 'latest')});
}
sql('INSERT INTO log TABLE plain.log; CREATE INDEX ON log USING zonemap (id) WITH (pages_per_zone = 1); VACUUM log_local; ANALYZE log');
$node->safe_psql("shard$_", 'VACUUM ANALYZE log') for 0, 1;

# The Sfopt nodes here, and those that run the query which the first shard gets.
sub placement
{
	my ($query, $commands) = @_;
	my ($remote) = sql("$commands EXPLAIN VERBOSE $query") =~ /Remote SQL: (.*)/ or die "nothing remote in $query";

	return join(' / ', map { $_ || 'stock' } nodes_of($node, 'postgres', $query, $commands), nodes_of($node, 'shard0', $remote));
}

my $by_shard = 'SET enable_partitionwise_aggregate = on;';
my $wide = 'SELECT k, ' . join(', ', map { "sum(id) FILTER (WHERE code = $_)" } 1 .. 40) . ' FROM log GROUP BY k ORDER BY k';
for my $case (
	[ 'latest row', '', 'PruneJoin / stock', $LATEST ],
	[ 'pivot', '', 'Aggregate / stock', $PIVOT ],
	[ 'pivot by the partition key', $by_shard, 'stock / Aggregate, HeapScan', $wide ],
	[ "sfopt's aggregates by it", $by_shard, 'stock / Aggregate, HeapScan',
		'SELECT k, sfopt.median(id), sfopt.count_if(code = 1), sfopt.pivot_sum(code, id, ARRAY[1, 2]) FROM log GROUP BY k ORDER BY k' ],
	[ 'median by another key', '', 'Aggregate / stock', 'SELECT code, percentile_cont(0.5) WITHIN GROUP (ORDER BY id) FROM log GROUP BY code ORDER BY code' ],
	[ 'range', '', 'ZoneScan / ZoneScan', 'SELECT * FROM log WHERE id BETWEEN 3990 AND 4010 ORDER BY id' ],
	[ 'totals', '', 'Aggregate, ZoneScan / stock', 'SELECT count(*), min(id), sum(id) FROM log' ],
	[ 'top rows', '', undef, 'SELECT id FROM log ORDER BY id DESC LIMIT 3 OFFSET 999' ],
	[ 'join to max', '', undef, 'SELECT * FROM log JOIN (SELECT k, max(id) AS id FROM log GROUP BY k) m USING (k, id) ORDER BY k' ])
{
	my ($name, $commands, $nodes, $query) = @$case;
	my $stock = sql("SET search_path = plain; SET sfopt.enabled = off; $query");

	is(placement($query, $commands), $nodes, "$name: here / on a shard") if defined $nodes;
	ok(sql("$commands $query") eq $stock, "$name: same answer");
	ok(sql("$commands $WORKERS SET sfopt.force = on; SET work_mem = '64kB'; $query") eq $stock, "$name: also forced, with little memory");
}

is(placement('TABLE latest0 UNION ALL TABLE latest1', ''), 'stock / PruneJoin, HeapScan', 'a view on the shard finds latest rows there');
like(sql("$by_shard SELECT reason FROM sfopt.advise('$wide')"), qr/a foreign server does this step/, 'advise says where a pivot runs');
like(sql("SELECT same, note FROM sfopt.verify('$LATEST')"), qr/^t\|Other servers/, 'verify says what it could not compare');

my $cached = 'SET sfopt.use_cached_result = on; SET sfopt.result_cache_min_duration = 0;';
sql("$cached SELECT count(*) FROM log; SELECT count(*) FROM log WHERE k >= 4000");
is(sql('SELECT relations FROM sfopt.result_cache'), '{log,log_local}', 'the cache keeps only the result whose shards were pruned');

sql(q{SELECT sfopt.materialize('total', 'SELECT count(*) FROM log')});
$node->safe_psql('shard1', 'INSERT INTO log VALUES (0, 2500, 0)');
is(sql("$cached SELECT count(*) FROM log"), 20001, 'so a write on a shard is seen');
is(sql('SELECT refresh_mode, state FROM sfopt.materializations'), 'full|unknown', 'a materialization cannot follow a shard');
is(sql('SET client_min_messages = warning; CALL sfopt.refresh(); TABLE total'), 20001, 'so each refresh rebuilds it');

$node->stop;
done_testing();
