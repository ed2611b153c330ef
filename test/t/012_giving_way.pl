# Background work does not make a user's command the victim of a deadlock.
#
# Each case lets a worker run into a user's lock, and then has the user ask for what the worker would be holding.
# With deadlock_timeout at an hour no timeout saves the worker, and the user, who looks at once, would be the victim.

use strict;
use warnings FATAL => 'all';

use SfoptTest qw(start_node configure await run_into_lock send_command outcome $WORKER_WAITS $WORKERS_OF_TASKS);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sfopt'}, 'deadlock_timeout = 1h', 'log_statement = none',
	'client_min_messages = warning', 'sfopt.recluster_interval = 0', 'sfopt.refresh_interval = 0', 'sfopt.recluster_depth = 2');
my ($user, $other) = map { $node->background_psql('postgres', on_error_stop => 0) } 1, 2;
my $user_waits = 'SELECT cardinality(pg_blocking_pids(' . $user->query_safe('SET deadlock_timeout = 1; SELECT pg_backend_pid()') . ')) > 0';

sub sql { return $node->safe_psql('postgres', shift) }

sub stop_task
{
	my ($task) = @_;

	configure($node, "sfopt.${task}_interval", 0);
	return await($node, "SELECT NOT EXISTS ($WORKERS_OF_TASKS)");
}

sub survives
{
	my ($task, $first, $second) = @_;

	$user->query_safe("BEGIN; $first");
	run_into_lock($node, $task);
	is(outcome($user, $second), '00000', "$task: $first; $second");
	$user->query_safe('ROLLBACK');
	return stop_task($task);
}

# The partition's index has its key from the parent's.
sql(q{
	CREATE EXTENSION sfopt;
	CREATE TABLE parted (k int, v int) PARTITION BY RANGE (k);
	CREATE TABLE part (k int, v int);
	INSERT INTO part SELECT hashint4(n), 1 FROM generate_series(1, 5000) n;
	CREATE INDEX part_map ON part USING zonemap (k) WITH (pages_per_zone = 1);
	CREATE INDEX part_tree ON part (k);
	CREATE INDEX parted_map ON parted USING zonemap (k) WITH (pages_per_zone = 1, clustering_key = '1');
	ALTER TABLE parted ATTACH PARTITION part DEFAULT});

# The wait for writers is short, so the writer itself watches for it.
$user->query_safe('BEGIN; INSERT INTO part VALUES (0, 0)');
configure($node, 'sfopt.recluster_interval', 10);
is(outcome($user, q{
	DO $$
	DECLARE
	  held bigint;
	BEGIN
	  WHILE held IS NULL LOOP
	    SELECT count(*) FILTER (WHERE granted) INTO held FROM pg_locks WHERE locktype = 'relation'
	    GROUP BY pid HAVING bool_or(mode = 'ExclusiveLock' AND NOT granted);
	  END LOOP;
	  ALTER TABLE part ALTER v SET DEFAULT 0;
	  ASSERT held = 0;
	END $$}), '00000', 'recluster: a writer goes on to DDL');
$user->query_safe('ROLLBACK');
await($node, q{SELECT average_depth <= 2 FROM sfopt.clustering_information('part')});
stop_task('recluster');

survives('recluster', "ALTER INDEX $_ SET TABLESPACE pg_default", 'LOCK part') for qw(part_map parted_map);

sql(q{
	CREATE TABLE extra (v int);
	CREATE VIEW through AS SELECT v FROM parted UNION ALL TABLE extra;
	SELECT sfopt.materialize('totals', 'SELECT sum(v) AS total FROM through', target_lag => '1ms');
	CREATE INDEX totals_tree ON totals (total);
	INSERT INTO extra VALUES (1)});

survives('refresh', $_, 'DROP TABLE totals')
  for 'LOCK part', 'ALTER VIEW through ALTER v SET DEFAULT 0', 'ALTER INDEX part_tree SET TABLESPACE pg_default', 'LOCK totals IN SHARE MODE';
survives('refresh', 'ALTER INDEX totals_tree SET TABLESPACE pg_default', 'LOCK totals');
survives('refresh', 'CALL sfopt.refresh()', 'DROP TABLE totals');

$user->query_safe('BEGIN; LOCK totals IN EXCLUSIVE MODE');
configure($node, 'sfopt.refresh_interval', 10);
ok(await($node, "SELECT EXISTS ($WORKER_WAITS)"), 'refresh: its own table is worth a wait, as behind a reclustering');
$user->query_safe('COMMIT');
stop_task('refresh');

# Two sources need their triggers again, and at no time are both without a writer.
sql('ALTER TABLE part DISABLE TRIGGER ALL; ALTER TABLE extra DISABLE TRIGGER ALL; INSERT INTO extra VALUES (10)');
$user->query_safe('BEGIN; INSERT INTO part VALUES (0, 100)');
$other->query_safe('BEGIN; INSERT INTO extra VALUES (1000)');
run_into_lock($node, 'refresh');
is(outcome($user, 'ALTER TABLE part ALTER v SET DEFAULT 0'), '00000', 'refresh: a writer goes on to DDL while triggers wait');
$user->query_safe('COMMIT');
await($node, "SELECT EXISTS ($WORKER_WAITS AND relation = 'extra'::regclass)");
$user->query_safe('BEGIN; INSERT INTO part VALUES (0, 10000)');
$other->query_safe('COMMIT');
ok(await($node, 'SELECT total = 6111 FROM totals'), 'each source gets its triggers in turn');
$user->query_safe('COMMIT');
ok(await($node, 'SELECT total = 16111 FROM totals'), 'and they miss no write');
stop_task('refresh');

# What a function locks is not known beforehand.  Here the worker closes the cycle, and the user does not look.
sql(q{
	CREATE TABLE gate ();
	CREATE TABLE hidden ();
	CREATE FUNCTION peek() RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN PERFORM FROM public.gate; PERFORM FROM public.hidden; RETURN 1; END';
	SELECT sfopt.materialize('totals', 'SELECT peek() AS total', target_lag => '1ms')});
$other->query_safe('BEGIN; LOCK gate');
$user->query_safe('BEGIN; SET LOCAL deadlock_timeout = DEFAULT; LOCK hidden');
run_into_lock($node, 'refresh');
send_command($user, 'LOCK totals');
await($node, $user_waits);
$other->query_safe('COMMIT');
is(outcome($user), '00000', 'a worker that closes a cycle is its victim');
$user->query_safe('COMMIT');
stop_task('refresh');

configure($node, 'deadlock_timeout', 100);
$user->query_safe('BEGIN; LOCK hidden');
my $offset = -s $node->logfile;
configure($node, 'sfopt.refresh_interval', 10);
ok($node->wait_for_log(qr/LOG: +sfopt refresh gave way: .*lock timeout/, $offset), 'and one that waits gives up before another would look');
$user->query_safe('COMMIT');
stop_task('refresh');
configure($node, 'deadlock_timeout', '1h');
is(sql('SELECT count(error) FROM sfopt.refresh_history'), 0, 'giving way is no failure');

# DROP EXTENSION locks all zone maps, and then each one's table.  A reader holds it up at the newest.
sql('CREATE INDEX ON extra USING zonemap (v)');
$other->query_safe('BEGIN; LOCK extra IN ACCESS SHARE MODE');
send_command($user, 'DROP EXTENSION sfopt CASCADE');
await($node, $user_waits);
run_into_lock($node, $_) for qw(recluster refresh);
$other->query_safe('COMMIT');
is(outcome($user), '00000', 'DROP EXTENSION');

$_->quit for $user, $other;
$node->stop;
done_testing();
