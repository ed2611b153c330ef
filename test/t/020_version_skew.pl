# A library under the SQL definitions of another version: test/releases/to_other.sql.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node nodes_of $LOG_TABLE $LATEST $WORKERS);
use Test::More;

my $node = start_node('main', q{shared_preload_libraries = 'sfopt'}, 'sfopt.force = on', 'sfopt.refresh_interval = 0');

sub sql { my ($query, $database) = @_; return $node->safe_psql($database // 'postgres', "SET client_min_messages = warning; $query") }
sub errors_of { my ($query) = @_; return ($node->psql('postgres', $query))[2] }

sql(<<"SQL");
CREATE EXTENSION sfopt;
$LOG_TABLE;
CREATE INDEX zones ON log USING zonemap (id) WITH (pages_per_zone = 2);
SELECT sfopt.materialize('sums', 'SELECT code, sum(id) FROM log GROUP BY code', target_lag => '1 ms'),
       sfopt.materialize('doomed', 'SELECT count(*) FROM log');
CREATE ROLE writer;
GRANT ALL ON log TO writer;
SQL
sql('CREATE DATABASE healthy TEMPLATE postgres');
my $version = sql(q{SELECT value FROM sfopt.status() WHERE name = 'version'});
my $REFUSAL = qr/ERROR: +sfopt's library has version \Q$version\E, but its SQL definitions have version other\nHINT: .*ALTER EXTENSION sfopt UPDATE/;
my $STATUS = q{SELECT value, description ~ 'ALTER EXTENSION' FROM sfopt.status() WHERE name = 'installed_version'};
my $LOOKUP = 'SELECT k FROM log WHERE id = -5';
my $RIGHT = 'SELECT (SELECT sum(sum) FROM sums) = sum(id) FROM log';

# This session has seen the versions agree, and its write has to wait for the update.
my ($veteran, $updater) = map { $node->background_psql('postgres', on_error_stop => 0) } 1, 2;
like($veteran->query_safe("EXPLAIN $LATEST; SELECT sfopt.count_if(true)"), qr/Sfopt/, 'sfopt is in use');
is(sql($STATUS), "$version|f", 'and status() has no complaint');
$updater->query_safe(q{BEGIN; ALTER EXTENSION sfopt UPDATE TO other});
$veteran->query_until(qr/sent/, "\\echo sent\nINSERT INTO log VALUES (-1, 1, 1);\n");
ok($node->poll_query_until('postgres', 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted'), 'a write meets the update');
$updater->query_safe('COMMIT');
like($veteran->query_safe('SELECT DISTINCT kind, note FROM sfopt.change'), qr/^g\|other$/, 'and notes only that there was a change');
unlike($veteran->query_safe("EXPLAIN $LATEST"), qr/Sfopt/, 'its session steps aside');
$_->quit for $veteran, $updater;

is(sql($STATUS), 'other|t', 'status() names the version and the remedy');
is(nodes_of($node, 'postgres', $_), '', "stock plan: $_") for $LATEST, $LOOKUP, 'SELECT * FROM log a WHERE id = (SELECT max(id) FROM log WHERE k = a.k) AND id = 1';
like(errors_of($_), $REFUSAL, "refused: $_")
	for 'SELECT sfopt.advise(1)', 'SELECT sfopt.median(id) FROM log', 'CALL sfopt.refresh()', 'TABLE sfopt.materializations';

# Each C function, called through a definition without arguments.  Those that answer must be fit for any version.
is( sql(<<'SQL'), 'sfopt_capture_change sfopt_forget_dropped sfopt_status sfopt_zonemap_handler', 'every other function checks the version');
CREATE FUNCTION pg_temp.refuses(symbol text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('CREATE FUNCTION pg_temp.%I() RETURNS void LANGUAGE C AS %L', symbol, 'sfopt');
  EXECUTE format('SELECT pg_temp.%I()', symbol);
  RETURN false;
EXCEPTION WHEN OTHERS THEN
  RETURN SQLERRM LIKE '%library has version%';
END $$;
SELECT string_agg(prosrc, ' ' ORDER BY prosrc)
FROM (SELECT DISTINCT prosrc FROM pg_proc WHERE probin = '$libdir/sfopt' OFFSET 0) AS s WHERE NOT pg_temp.refuses(prosrc);
SQL

sql('SET ROLE writer; UPDATE log SET id = -5 WHERE id = 7777; DELETE FROM log WHERE k = 3; RESET ROLE; VACUUM log; DROP TABLE doomed');
is(sql(q{SELECT target, to_regclass('doomed_definition') FROM sfopt.materialization}), 'sums|', 'users write, vacuum and drop');
$node->command_like([ 'pg_dump', 'postgres' ], qr/^COPY sfopt.materialization.*USING zonemap/ms, 'pg_dump works');
is(sql('BEGIN; DROP EXTENSION sfopt CASCADE; SELECT count(*) FROM sums; ROLLBACK'), 7, 'so does DROP EXTENSION');

my $offset = -s $node->logfile;
sql(q{SELECT sfopt.materialize('clock', 'SELECT clock_timestamp()', target_lag => '1 ms')}, 'healthy');
sql('ALTER SYSTEM SET sfopt.refresh_interval = 10; SELECT pg_reload_conf()');
ok($node->poll_query_until('healthy', q{SELECT count(*) > 2 FROM sfopt.refresh_history WHERE name::text = 'clock'}), 'the scheduler serves another database');
is(sql($RIGHT), 'f', 'but not this one');
unlike(slurp_file($node->logfile, $offset), qr/ERROR/, 'where it does not fill the log');

$node->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$node->restart;
like(errors_of('SELECT sfopt.advise(1)'), $REFUSAL, 'the call that loads the library is refused too');
like(errors_of('BEGIN; ALTER EXTENSION sfopt UPDATE; SELECT sfopt.count_if(true); ROLLBACK; SELECT sfopt.advise(1)'), $REFUSAL, 'as after an update is rolled back');

is(sql("ALTER EXTENSION sfopt UPDATE; CALL sfopt.refresh(); $RIGHT"), 't', 'after the update no write is lost to the materialization');
is(sql("SELECT sfopt.check_zonemap('zones'); $LOOKUP"), "\n2777", 'or to the zone map');
is(nodes_of($node, 'postgres', $LOOKUP, q{LOAD 'sfopt';}), 'ZoneScan', 'which is in use again');

# The catalog changes behind the leader's back, so that its workers find what a newer library would.
like(errors_of(qq{SELECT sfopt.count_if(true); UPDATE pg_extension SET extversion = 'other' WHERE extname = 'sfopt'; $WORKERS $LATEST}),
	qr/$REFUSAL.*parallel worker/s, 'a worker that loads the library anew does not run the plan of another version');

done_testing();
