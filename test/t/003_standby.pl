# A standby gives the primary's answers.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use SfoptTest qw(start_node nodes_of $LOG_TABLE $LATEST $PIVOT $WORKERS);
use Test::More;

my $primary = start_node('primary', q{shared_preload_libraries = 'sfopt'}, 'sfopt.force = on', 'max_prepared_transactions = 1');
$primary->safe_psql('postgres', "CREATE EXTENSION sfopt; $LOG_TABLE");
$primary->backup('backup');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

my $small_parallel = "$WORKERS SET work_mem = '64kB';";
is(nodes_of($standby, 'postgres', $LATEST), 'PruneJoin, HeapScan', 'the standby prunes');
is(nodes_of($standby, 'postgres', $PIVOT, $small_parallel), 'Parallel Aggregate, Parallel HeapScan', 'the standby pivots');

for my $change (
	'VACUUM log',
	'DELETE FROM log WHERE id % 3 = 0',
	q{BEGIN; UPDATE log SET id = id + 50000 WHERE id % 11 = 0; PREPARE TRANSACTION 'open'},
	q{COMMIT PREPARED 'open'},
	'VACUUM FREEZE log')
{
	$primary->safe_psql('postgres', $change);
	$primary->wait_for_catchup($standby);

	my $stock = $primary->safe_psql('postgres', "SET sfopt.enabled = off; $LATEST; $PIVOT");
	ok($standby->safe_psql('postgres', "$LATEST; $PIVOT") eq $stock, "same answers after $change");
	ok($standby->safe_psql('postgres', "$small_parallel $LATEST; $PIVOT") eq $stock, 'also with workers and spill');
}

$primary->safe_psql('postgres', q{
	CREATE INDEX log_map ON log USING zonemap (id) WITH (pages_per_zone = 2, clustering_key = '1');
	VACUUM log;
	SELECT sfopt.materialize('total', 'SELECT count(*) FROM log')});
$primary->wait_for_catchup($standby);

is(nodes_of($standby, 'postgres', 'SELECT count(*) FROM log WHERE id < 500'), 'Aggregate, ZoneScan', 'the standby uses a zone map');
for my $query (
	'SELECT count(*), sum(id) FROM log WHERE id < 500',
	'SELECT sfopt.median(id), sfopt.majority_ratio(code = 1), sfopt.pivot_count(code, ARRAY[1, 2]) FROM log',
	q{SELECT * FROM sfopt.clustering_information('log')},
	"SELECT * FROM sfopt.advise('$LATEST')",
	"SELECT same, rewrites FROM sfopt.verify('$PIVOT')",
	'TABLE total')
{
	is($standby->safe_psql('postgres', $query), $primary->safe_psql('postgres', $query), "both agree on $query");
}
like(($standby->psql('postgres', $_))[2], qr/cannot execute .* in a read-only transaction/, "the standby refuses $_")
  for q{CALL sfopt.recluster('log')}, q{SELECT sfopt.set_clustering_key('log', NULL)}, q{SELECT sfopt.materialize('total')};

$standby->stop;
$primary->stop;
done_testing();
