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

$standby->stop;
$primary->stop;
done_testing();
