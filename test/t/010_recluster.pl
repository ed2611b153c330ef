# Reclustering under concurrent transfers, through a crash and a dump, and in the background.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node crash_process);
use Test::More;

my $ROWS = 60_000;
my $node = start_node('main', q{shared_preload_libraries = 'sfopt'}, 'sfopt.recluster_interval = 0', 'log_statement = none');

sub sql { my ($query, $database) = @_; return $node->safe_psql($database // 'postgres', $query) }
sub depth { my ($table) = @_; return sql("SELECT average_depth FROM sfopt.clustering_information('$table')") }

sub is_whole
{
	my ($name) = @_;

	is( sql(qq{SELECT count(*), count(DISTINCT id), sum(balance) FROM sfopt.check_zonemap('map'), accounts;
			   SET enable_seqscan = off; SELECT count(*), sum(balance) FROM accounts WHERE id > 0}),
		"$ROWS|$ROWS|0\n$ROWS|0", $name);
	return;
}

sql(<<"SQL");
CREATE EXTENSION sfopt;
CREATE TABLE accounts (id int PRIMARY KEY, a int, b int, balance int DEFAULT 0, pad char(60) DEFAULT '');
INSERT INTO accounts SELECT n, hashint4(n), hashint4(-n) FROM generate_series(1, $ROWS) n;
CREATE INDEX map ON accounts USING zonemap (a, b) WITH (pages_per_zone = 4);
CREATE TABLE transfers (amount int);
SQL

# A serialization failure would end pgbench, and a lost update shows in the balance or the count.
my $script = PostgreSQL::Test::Utils::tempdir() . '/transfer';
append_to_file($script, <<"SQL");
\\set from random(1, $ROWS / 2)
\\set to random($ROWS / 2 + 1, $ROWS)
BEGIN;
UPDATE accounts SET balance = balance - 1 WHERE id = :from;
UPDATE accounts SET balance = balance + 1 WHERE id = :to;
INSERT INTO transfers VALUES (1);
COMMIT;
SQL
my $errors = '';
my $pgbench = IPC::Run::start([ 'pgbench', '-n', '-c', 3, '-R', 200, '-T', 600, '-M', 'prepared', '-f', $script, $node->connstr('postgres') ],
	'>', \my $report, '2>', \$errors);

$node->poll_query_until('postgres', 'SELECT count(*) > 0 FROM transfers');
for my $key (qw(b a))
{
	sql("SELECT sfopt.set_clustering_key('accounts', '{$key}')");
	my (undef, undef, $notices) = $node->psql('postgres', q{CALL sfopt.recluster('accounts')});
	cmp_ok(($notices =~ /moved (\d+) rows/)[0], '>', $ROWS / 2, "most rows move under load, by $key");
	is_whole('and all rows and the balance are kept');
}
$pgbench->kill_kill;
is($errors, '', 'no transfer failed');
sql(q{CALL sfopt.recluster('accounts')});
cmp_ok(depth('accounts'), '<=', 4, 'the table ends up in order');
is(sql("SELECT sum(balance) = (SELECT count(*) FROM transfers) FROM accounts WHERE id > $ROWS / 2"), 't', 'every transfer counted');

# The index expression stops the mover at one row, after earlier batches have committed.
sql(<<'SQL');
SELECT sfopt.set_clustering_key('accounts', '{b}');
CREATE FUNCTION stall(b int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  IF b > 1e9 AND current_setting('application_name') = 'mover' THEN
    PERFORM pg_sleep(600);
  END IF;
  RETURN b;
END $$;
CREATE INDEX stalling ON accounts (stall(b));
SQL
my $stalled = q{SELECT pid FROM pg_stat_activity WHERE application_name = 'mover' AND wait_event = 'PgSleep' AND backend_xid IS NOT NULL};
my $mover = IPC::Run::start([ 'psql', '-Xc', q{CALL sfopt.recluster('accounts')}, $node->connstr('postgres') . ' application_name=mover' ],
	'>', \$report, '2>', \$errors);
ok($node->poll_query_until('postgres', "SELECT EXISTS ($stalled)"), 'a batch is half moved');
cmp_ok(sql('SELECT heap_tuples_written FROM pg_stat_progress_cluster'), '>', $ROWS / 4, 'and progress is shown');
crash_process($node, $stalled);
$mover->finish;
$node->start;
is_whole('kill -9 leaves every row once');
sql('DROP INDEX stalling');

sql('CREATE DATABASE copy');
IPC::Run::run([ 'pg_dump', $node->connstr('postgres') ], '|', [ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', $node->connstr('copy') ], '>', \$report);
is(sql(q{SELECT cluster_by_keys FROM sfopt.clustering_information('accounts')}, 'copy'), 'LINEAR(b)', 'a dump has the key');
sql('CREATE DATABASE frozen TEMPLATE copy; ALTER DATABASE frozen SET default_transaction_read_only = on');

# One table fails, one is suspended, one is in order; the scheduler gets past all of them.
sql(<<'SQL');
CREATE ROLE keeper;
GRANT CREATE ON SCHEMA public TO keeper;
SET ROLE keeper;
CREATE FUNCTION who(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN ASSERT current_user = 'keeper'; RETURN n; END $$;
CREATE TABLE published AS SELECT hashint4(n) AS k FROM generate_series(1, 40000) n;
CREATE TABLE suspended AS TABLE published;
CREATE TABLE kept AS TABLE published;
SELECT sfopt.set_clustering_key('published', '{k}'), sfopt.set_clustering_key('suspended', '{k}'),
       sfopt.set_clustering_key('kept', '{who(k)}'), sfopt.suspend_recluster('suspended');
RESET ROLE;
CREATE PUBLICATION feed FOR TABLE published;
ALTER SYSTEM SET sfopt.recluster_interval = '100ms';
SELECT pg_reload_conf();
SQL
my $is_sorted = q{SELECT average_depth <= 4 FROM sfopt.clustering_information('%s')};
ok($node->poll_query_until('postgres', sprintf $is_sorted, 'kept'), 'the background reclusters, as the owner');
ok($node->poll_query_until('copy', sprintf $is_sorted, 'accounts'), 'in every database');
ok($node->poll_query_until('postgres', sprintf $is_sorted, 'accounts'), 'and finishes what the crash cut short');
is_whole('with every row once');
ok($node->wait_for_log(qr/cannot recluster table "published"/), 'a failure is logged');
cmp_ok(depth('suspended'), '>', 4, 'a suspended table is left alone');
sql(q{SELECT sfopt.resume_recluster('suspended')});
ok($node->poll_query_until('postgres', sprintf $is_sorted, 'suspended'), 'until it is resumed');
is(sql(sprintf($is_sorted, 'accounts'), 'frozen'), 'f', 'a read-only database is left alone too');
unlike(slurp_file($node->logfile), qr/read-only transaction/, 'without an error');

done_testing();
