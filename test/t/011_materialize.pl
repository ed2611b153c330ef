# Materializations with workers, the scheduler, a crash, dumps, replication and no preloading.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node crash_process);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sfopt'}, 'sfopt.refresh_interval = 0', 'sfopt.recluster_interval = 0',
	'wal_level = logical', 'max_worker_processes = 6');

sub sql { my ($query, $database) = @_; return $node->safe_psql($database // 'postgres', "SET client_min_messages = warning; $query") }
sub await { my ($query, $database) = @_; return $node->poll_query_until($database // 'postgres', $query) }
sub schedule { my ($interval) = @_; return sql("ALTER SYSTEM SET sfopt.refresh_interval = $interval; SELECT pg_reload_conf()") }

# Starts a command that is to wait at the gate, and returns it with its errors.
sub start_command
{
	my ($command) = @_;
	my $errors = '';

	return (IPC::Run::start([ 'psql', '-Xq', '-c', $command, $node->connstr('postgres') . ' application_name=caller' ], '>', \my $output, '2>', \$errors), \$errors);
}

sub waiting { my ($type) = @_; return "(SELECT count(*) FROM pg_stat_activity WHERE backend_type = '$type' AND wait_event = 'PgSleep')" }

my $RIGHT = q{SELECT (SELECT sum(total) FROM mart.sums) = sum(v) AND (SELECT count(*) FROM mart.copy) = count(*) FROM src};

sql(<<'SQL');
CREATE EXTENSION sfopt;
CREATE ROLE keeper;
CREATE SCHEMA mart AUTHORIZATION keeper;
CREATE TABLE src (id serial PRIMARY KEY, k int, v int);
INSERT INTO src (k, v) SELECT n % 10, n FROM generate_series(1, 100) n;
CREATE TABLE gate AS SELECT false AS closed;
GRANT ALL ON src, gate TO keeper;
SET ROLE keeper;
CREATE FUNCTION mart.pass_gate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  WHILE (SELECT closed FROM public.gate) LOOP PERFORM pg_sleep(0.05); END LOOP;
  RETURN NULL;
END $$;
SELECT sfopt.materialize('mart.step', 'SELECT k, v FROM src', 'virtual'), sfopt.materialize('mart.copy', 'TABLE src'),
       sfopt.materialize('mart.sums', 'SELECT k, sum(v) AS total FROM mart.step GROUP BY k');
ALTER TABLE mart.copy ADD PRIMARY KEY (id);
CREATE TRIGGER gate AFTER INSERT ON mart.copy EXECUTE FUNCTION mart.pass_gate();
CREATE TRIGGER gate AFTER INSERT ON mart.sums EXECUTE FUNCTION mart.pass_gate();
SQL
my $WRITE = 'INSERT INTO src (k, v) VALUES (1, 1);';
my $CLOSE = "$WRITE UPDATE gate SET closed = true";
my $OPEN = 'UPDATE gate SET closed = false';

sql($CLOSE);
my ($caller, $errors) = start_command('CALL sfopt.refresh()');
ok(await('SELECT ' . waiting('sfopt refresh') . ' = 2'), 'two branches run at once');
sql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'caller'});
$caller->finish;
like($$errors, qr/canceling statement/, 'the caller is cancelled');
ok(await(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'sfopt refresh'}), 'and its workers stop');
is(sql($RIGHT), 'f', 'having changed nothing');

($caller, $errors) = start_command('CALL sfopt.refresh()');
await('SELECT ' . waiting('sfopt refresh') . ' = 2');
sql(qq{SELECT pg_terminate_backend(min(pid), 60000) FROM pg_stat_activity WHERE backend_type = 'sfopt refresh'; $OPEN});
$caller->finish;
like($$errors, qr/ERROR: .*its worker was stopped/, 'a stopped worker is an error');
is(sql(q{SELECT string_agg(state, ' ' ORDER BY state) FROM sfopt.materializations}), 'fresh stale virtual', 'and the other finishes');

sql("$CLOSE; CHECKPOINT");
($caller) = start_command('CALL sfopt.refresh()');
await('SELECT ' . waiting('sfopt refresh') . ' = 2');
my $before = sql('SELECT sum(total), (SELECT count(*) FROM mart.copy) FROM mart.sums');
crash_process($node, q{SELECT min(pid) FROM pg_stat_activity WHERE backend_type = 'sfopt refresh'});
$caller->finish;

# The scheduler and the launcher of logical replication take both slots.
$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
$node->start;
is(sql('SELECT sum(total), (SELECT count(*) FROM mart.copy) FROM mart.sums'), $before, 'kill -9 of a worker leaves the old contents');
is(sql(q{SELECT DISTINCT state FROM sfopt.materializations WHERE mode <> 'virtual'}), 'unknown', 'which are not called fresh');
($caller) = start_command('CALL sfopt.refresh()');
ok(await('SELECT ' . waiting('client backend') . ' = 1'), 'without a free slot the caller does the work');
crash_process($node, q{SELECT pid FROM pg_stat_activity WHERE application_name = 'caller'});
$caller->finish;
$node->start;
is(sql('SELECT sum(total), (SELECT count(*) FROM mart.copy) FROM mart.sums'), $before, 'kill -9 amid its rebuild leaves them too');
is(sql("$OPEN; CALL sfopt.refresh(); $RIGHT"), 't', 'and the next refresh makes up for both crashes');

$node->append_conf('postgresql.conf', "max_worker_processes = 8\nshared_preload_libraries = ''");
$node->restart;
sql($WRITE);
is(sql("CALL sfopt.refresh(); $RIGHT"), 't', 'without preloading, writes are followed');
is(sql('SELECT mode FROM sfopt.refresh_history ORDER BY started_at DESC LIMIT 2'), "incremental\nincremental", 'incrementally');
like(($node->psql('postgres', q{BEGIN; SELECT sfopt.materialize('mart.sums', target_lag => '1 s')}))[2], qr/WARNING: .*no effect/, 'but no lag is kept');

$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'sfopt'});
$node->restart;
sql(<<'SQL');
SET ROLE keeper;
SELECT sfopt.materialize('mart.broken', 'SELECT 1 / (v + 1) AS r FROM src', target_lag => '1 ms'),
       sfopt.materialize('mart.slow', 'SELECT count(*) FROM src', target_lag => '1000000 years'),
       sfopt.materialize('mart.who', 'SELECT session_user AS s, pg_backend_pid() AS pid', target_lag => '10 ms'),
       sfopt.materialize('mart.sums', target_lag => '10 ms'), sfopt.materialize('mart.copy', target_lag => '10 ms');
RESET ROLE;
INSERT INTO src (k, v) VALUES (1, -1);
SQL
schedule(100);
ok(await($RIGHT), 'the scheduler keeps the lag');
ok(await(q{SELECT s = 'keeper' FROM mart.who}), 'as the owner');
is(sql(q{SELECT state FROM sfopt.materializations WHERE name::text IN ('mart.broken', 'mart.slow') ORDER BY name::text}),
	"failed\nstale", 'past a failure, and leaves alone what is not due');
sql('DROP TABLE mart.broken, mart.slow, mart.who');

# A restore in which the scheduler gets to see the catalog before the tables have their rows.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
run_log([ 'pg_dump', '-Fc', '-f', $dump, $node->connstr('postgres') ]);
sql("CREATE DATABASE $_ TEMPLATE template0") for qw(plain stepwise);
sub restore { my ($database, @options) = @_; return run_log([ 'pg_restore', '--exit-on-error', @options, '-d', $node->connstr($database), $dump ]) }
ok(restore('stepwise', '--section=pre-data') && restore('stepwise', '--section=data', '-N', 'mart'), 'a restore begins');
sql(q{SELECT sfopt.materialize('clock', 'SELECT clock_timestamp()', target_lag => '1 s')}, 'stepwise');
await(q{SELECT count(*) > 1 FROM sfopt.refresh_history WHERE name::text = 'clock'}, 'stepwise');
ok(restore('stepwise', '--section=data', '-n', 'mart') && restore('stepwise', '--section=post-data'), 'and ends, after a round of the scheduler');
sql("DROP TABLE clock; $WRITE", 'stepwise');
ok(await($RIGHT, 'stepwise'), 'which then takes over');
schedule(0);

ok(IPC::Run::run([ 'pg_dump', $node->connstr('postgres') ], '|', [ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', $node->connstr('plain') ], '>', \my $output), 'a plain restore');

# The source of "plain" subscribes to that of "postgres".
sql(q{CREATE PUBLICATION feed FOR TABLE src; SELECT pg_create_logical_replication_slot('feed', 'pgoutput')});
sql('TRUNCATE src; CALL sfopt.refresh()', 'plain');
my $publisher = $node->connstr('postgres') =~ s/'/''/gr;
sql("CREATE SUBSCRIPTION feed CONNECTION '$publisher' PUBLICATION feed WITH (create_slot = false)", 'plain');
await(q{SELECT srsubstate IN ('r', 's') FROM pg_subscription_rel}, 'plain');
is(sql("CALL sfopt.refresh(); $RIGHT", 'plain'), 't', 'the first copy of a subscription is followed');
for my $change ("$WRITE UPDATE src SET k = 77, v = v + 5 WHERE k = 2; DELETE FROM src WHERE k = 3", "TRUNCATE src; $WRITE")
{
	my $sum = sql("BEGIN; $change; COMMIT; SELECT sum(v) FROM src");
	await("SELECT sum(v) = $sum FROM src", 'plain');
	is(sql("CALL sfopt.refresh(); $RIGHT", 'plain'), 't', "and so is: $change");
}
sql('DROP SUBSCRIPTION feed', 'plain');
sql("DROP DATABASE $_") for qw(plain stepwise);

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
my $VIEWS = 'SELECT name, mode, refreshed_at FROM sfopt.materializations ORDER BY 1; SELECT count(*) FROM sfopt.refresh_history; SELECT sfopt.mermaid()';
is($standby->safe_psql('postgres', $VIEWS), sql($VIEWS), 'a standby has the views');
like(($standby->psql('postgres', 'CALL sfopt.refresh()'))[2], qr/read-only transaction/, 'but does not refresh');
$standby->promote;
is($standby->safe_psql('postgres', "SET client_min_messages = warning; CALL sfopt.refresh(); $RIGHT"), 't', 'until it is promoted, and the log is not missed');

done_testing();
