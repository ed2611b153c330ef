# sfopt.query_history: which statements it holds, what it says of them, and to whom.

use strict;
use warnings FATAL => 'all';

use SfoptTest qw(start_node converse $LOG_TABLE $LATEST $WORKERS);
use Test::More;

my $node = start_node('main', 'sfopt.history_size = 30', 'sfopt.recluster_interval = 0', 'sfopt.refresh_interval = 0');
my $ALL = 'SET sfopt.history_min_duration = 0;';

# Some columns of the history, a line for each statement but those that prepare a test.
sub history
{
	my ($columns, %options) = @_;

	return $node->safe_psql($options{database} // 'postgres', ($options{before} // '') .
		"SELECT $columns FROM sfopt.query_history WHERE query_text !~ '^SET |reset_query_history' ORDER BY id");
}

# The same, after only these commands.
sub after
{
	my ($commands, $columns, %options) = @_;

	$node->safe_psql('postgres', 'SELECT sfopt.reset_query_history()');
	ref $commands ? $commands->() : $node->psql($options{in} // 'postgres', $commands, on_error_stop => 0, stderr => \my $errors);
	return history($columns, %options);
}

sub extended
{
	my ($columns, @messages) = @_;

	return after(sub { converse($node, '-c sfopt.history_min_duration=0', @messages) }, $columns);
}

sub once { my ($query, @values) = @_; return [ P => '', $query ], [ B => '', '', @values ], [ E => '', 0 ] }

$node->safe_psql('postgres', "CREATE EXTENSION sfopt; $LOG_TABLE;" . q{
	CREATE ROLE ann; CREATE ROLE bob; CREATE ROLE watcher IN ROLE pg_read_all_stats;
	CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED);
	CREATE FUNCTION nested() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM count(*) FROM log; RETURN NULL; END$$;
	CREATE CONSTRAINT TRIGGER nested AFTER INSERT ON late INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION nested();
	CREATE FUNCTION caught() RETURNS int IMMUTABLE LANGUAGE plpgsql AS
		$$BEGIN RETURN (SELECT 1 / 0 FROM log); EXCEPTION WHEN division_by_zero THEN RETURN 7; END$$;
	CREATE FUNCTION secured() RETURNS int SECURITY DEFINER LANGUAGE sql AS 'SELECT 1 / (id - 1) FROM log';
	CREATE FUNCTION slow() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.02); RETURN 0; END';
	CREATE DOMAIN checked AS int CHECK (VALUE > slow());
	CREATE TABLE zoned AS TABLE log;
	CREATE INDEX ON zoned USING zonemap (id) WITH (pages_per_zone = 4);
	VACUUM ANALYZE});
like(($node->psql('postgres', 'TABLE sfopt.query_history'))[2], qr/query history needs shared memory.*Add sfopt to shared_preload_libraries/s,
	'without preloading it says what to do');
$node->append_conf('postgresql.conf', "shared_preload_libraries = sfopt\nsfopt.history_min_duration = 1h");
$node->restart;

is(history('id'), '', 'it starts empty');
is($node->safe_psql('postgres', q{SELECT boot_val, unit, context FROM pg_settings WHERE name = 'sfopt.history_min_duration'}),
	'100|ms|superuser', 'the default threshold');
is(after('SELECT 1; SET sfopt.history_min_duration = 20; SELECT pg_sleep(0.02) ;',
		'query_text, database_name, role_name = user, execution_status, rows_produced, total_elapsed_time >= 20, ' .
		q{compilation_time BETWEEN 0.001 AND total_elapsed_time - 20, end_time - start_time >= '20 ms', end_time < now(), pid > 0}),
	'SELECT pg_sleep(0.02)|postgres|t|success|1|t|t|t|t|t', 'only what reaches the threshold');
is(after('SET sfopt.history_min_duration = -1; SELECT 1; SELECT 1 / 0', 'query_text'), '', 'it can be turned off');

my $OUTCOME = 'query_text, execution_status, error_code, error_message';
is(after(<<'SQL', $OUTCOME), <<'END' =~ s/\n$//r, 'failures at each stage, however fast');
SELEC 1;
TABLE nothing;
SELECT 1 / 0;
SELECT 1 / (id - 9) FROM log;
DROP TABLE nothing;
INSERT INTO late VALUES (1), (1);
BEGIN; INSERT INTO late VALUES (1), (1); COMMIT;
SELECT caught();
SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(600);
SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(600);
SQL
SELEC 1|failed|42601|syntax error at or near "SELEC"
TABLE nothing|failed|42P01|relation "nothing" does not exist
SELECT 1 / 0|failed|22012|division by zero
SELECT 1 / (id - 9) FROM log|failed|22012|division by zero
DROP TABLE nothing|failed|42P01|table "nothing" does not exist
INSERT INTO late VALUES (1), (1)|failed|23505|duplicate key value violates unique constraint "late_id_key"
COMMIT|failed|23505|duplicate key value violates unique constraint "late_id_key"
SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(600)|cancelled|57014|canceling statement due to user request
SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(600)|cancelled|57P01|terminating connection due to administrator command
END
is(after('SET sfopt.history_min_duration = 20; DECLARE held CURSOR WITH HOLD FOR SELECT pg_sleep(0.02)', 'left(query_text, 7)'), 'DECLARE',
	'a slow commit counts');
is(after('SET log_min_messages = fatal; SELECT 1 / (id - 9) FROM log', $OUTCOME), 'SELECT 1 / (id - 9) FROM log|failed|22012|',
	'an error that is not logged lacks only its message');

my $BRIEF = 'query_text, execution_status, rows_produced';
is(after($ALL . <<'SQL', $BRIEF), <<'END' =~ s/\n$//r, 'a row for each statement of the client, and none for those inside');
SELECT caught();
INSERT INTO late VALUES (1), (2);
CREATE TEMP TABLE copy AS TABLE log;
DO $$BEGIN UPDATE late SET id = id; COMMIT; DELETE FROM late; ROLLBACK; END$$;
PREPARE two AS TABLE late; EXECUTE two;
DECLARE held CURSOR WITH HOLD FOR TABLE log;
BEGIN; DECLARE c CURSOR FOR TABLE log; FETCH 3 c; SAVEPOINT s; SELECT 1 / 0; ROLLBACK TO s; COMMIT;
SELECT 1 \; DELETE FROM late \; TABLE nothing;
SQL
SELECT caught()|success|1
INSERT INTO late VALUES (1), (2)|success|2
CREATE TEMP TABLE copy AS TABLE log|success|20000
DO $$BEGIN UPDATE late SET id = id; COMMIT; DELETE FROM late; ROLLBACK; END$$|success|0
PREPARE two AS TABLE late|success|0
EXECUTE two|success|2
DECLARE held CURSOR WITH HOLD FOR TABLE log|success|0
BEGIN|success|0
DECLARE c CURSOR FOR TABLE log|success|0
FETCH 3 c|success|3
SAVEPOINT s|success|0
SELECT 1 / 0|failed|
ROLLBACK TO s|success|0
COMMIT|success|0
SELECT 1|success|1
DELETE FROM late|success|2
TABLE nothing|failed|
END

is(extended($BRIEF, once('SELECT id FROM log WHERE id < $1', 4), once('UPDATE late SET id = id + $1', 10), once('CHECKPOINT'), ['S'],
		[ P => 'idle', 'SELECT 1' ], ['S'], [ P => 'twice', 'SELECT 2' ], (([ B => '', 'twice' ], [ E => '', 0 ], ['S']) x 2)),
	join("\n", 'SELECT id FROM log WHERE id < $1|success|3', 'UPDATE late SET id = id + $1|success|2', 'CHECKPOINT|success|0', ('SELECT 2|success|1') x 2),
	'the extended protocol: a row for each execution, without parameters');
is(extended('query_text, error_code', map { (once(@$_), ['S']) } ['SELEC'], ['TABLE nothing'], [ 'SELECT $1::int', 'x' ], [ 'SELECT 1 / $1', 0 ],
		['SELECT secured()'], ['INSERT INTO late VALUES (5), (5)']),
	join("\n", 'SELEC|42601', 'TABLE nothing|42P01', 'SELECT $1::int|22P02', 'SELECT 1 / $1|22012', 'SELECT secured()|22012', 'INSERT INTO late VALUES (5), (5)|23505'),
	'its failures in Parse, Bind, Execute and Sync');
is(extended('compilation_time >= 20', (map { once($_) } q{SELECT '{1}'::checked[]}, 'SELECT slow()', 'DELETE FROM late WHERE id = slow()'), ['S']),
	"t\nt\nt", 'the time of its Parse and Bind messages counts');
is(extended($BRIEF, [ P => '', 'TABLE log' ], [ B => 'a', '' ], ([ E => 'a', 9000 ]) x 3, [ B => 'b', '' ], [ E => 'b', 5 ], [ E => 'b', 5 ], ['S']),
	"TABLE log|success|20000\nTABLE log|success|10", 'fetches from one portal add up, also if it is left unfinished');
is(extended($BRIEF, [ Q => 'BEGIN' ], [ P => '', 'TABLE log' ], [ B => 'a', '' ], [ B => 'b', '' ], [ E => 'a', 1 ], [ E => 'b', 2 ], [ E => 'a', 3 ], ['S'], [ Q => 'SELEC' ]),
	join("\n", 'BEGIN|success|0', (map { "TABLE log|success|$_" } 1 .. 3), 'SELEC|failed|'), 'portals that take turns, and outlive an error');

my $size = $node->safe_psql('postgres', q{SELECT pg_relation_size('log')});
for my $mode ([ serial => '' ], [ parallel => "$WORKERS SET parallel_leader_participation = off;" ])
{
	my ($name, $settings) = @$mode;
	my $lookup = 'SELECT sum(k * code) FROM zoned WHERE id > 15000';
	my %zones = $node->safe_psql('postgres', "SET sfopt.force = on; $settings EXPLAIN ANALYZE $lookup") =~ /(Zones \w+|Workers Launched): (\d+)/g;

	is(!!$zones{'Workers Launched'}, $name eq 'parallel', "the plans are $name");
	is(after("$ALL $settings SET sfopt.enabled = off; SELECT sum(id) FROM log", "bytes_scanned / $size, bytes_spilled, rewrites, partitions_total"),
		'1|0|{}|', 'each page counts once');
	is(after("$ALL $settings SET sfopt.force = on; $lookup; CREATE TEMP TABLE t AS $lookup; EXPLAIN $lookup",
			"'SfoptZoneScan' = ANY (rewrites), partitions_total, partitions_pruned, partitions_scanned, partitions_pruned > 0"),
		join('|', 't', @zones{ 'Zones Total', 'Zones Pruned', 'Zones Scanned' }, "t\n") x 2 . 'f||||', 'zones are as EXPLAIN counts them');
	is(after("$ALL $settings SET sfopt.force = on; SET work_mem = 64; $LATEST", "'SfoptPruneJoin' = ANY (rewrites), bytes_spilled > 0, result_from_cache"),
		't|t|f', 'rewrites and spilling');
}
$node->restart;
is(after("$ALL SET sfopt.enabled = off; SELECT FROM late; SELECT FROM late", 'percentage_scanned_from_cache'), "0\n100", 'the share from cache');
is(after(join(';', $ALL, map { "SELECT $_" } 1 .. 99), 'rows_produced, query_text'), join("\n", map { "1|SELECT $_" } 70 .. 99), 'only the latest are kept');

after('SET ROLE ann; SELECT secured(); SET ROLE bob; SELECT 1 / 0', 'id');
my $PRIVATE = 'role_name, query_text, error_code, error_message, query_hash IS NOT NULL';
is(history($PRIVATE, before => 'SET ROLE ann;'), "ann|SELECT secured()|22012|division by zero|t\nbob|<insufficient privilege>|||f", 'a role sees its own text');
is(history('query_text', before => 'SET ROLE watcher;'), "SELECT secured()\nSELECT 1 / 0", 'pg_read_all_stats sees all');
like(($node->psql('postgres', "SET ROLE watcher; $_"))[2], qr/permission denied/, "no $_") for 'SELECT sfopt.reset_query_history()', $ALL;

is(after($ALL . <<'SQL', 'query_text, error_message'), <<'END' =~ s/\n$//r, 'passwords are not kept');
ALTER ROLE ann PASSWORD 'secret';
alter user ann pasword 'secret';
ALTER ROLE ann PASSWORD secret;
CREATE USER MAPPING FOR ann SERVER nowhere OPTIONS (token $$secret$$);
ALTER SUBSCRIPTION absent CONNECTION 'postgresql://ann:secret@/db';
DO $$BEGIN ALTER /* x */ ROLE bob PASSWORD E'secret'; END$$;
SELECT 'user=ann password=secret';
SELECT 1 AS password, 'role';
SQL
ALTER ROLE ann PASSWORD...|
alter user ann pasword ...|
ALTER ROLE ann PASSWORD...|
CREATE USER MAPPING FOR ann SERVER nowhere OPTIONS (token ...|
ALTER SUBSCRIPTION absent CONNECTION ...|
DO $$BEGIN ALTER /* x */ ROLE bob PASSWORD...|
SELECT 'user=ann password...|
SELECT 1 AS password, 'role'|
END
is(after("$ALL ALTER ROLE ann PASSWORD 'a'; ALTER ROLE ann PASSWORD 'b'", 'count(*) OVER (PARTITION BY query_hash)'), "2\n2", 'nor hashed');

for my $encoding (qw(UTF8 LATIN1 WIN1251 SQL_ASCII))
{
	$node->safe_psql('postgres', "CREATE DATABASE \"$encoding\" ENCODING '$encoding' LOCALE 'C' TEMPLATE template0");
	is(after("$ALL SELEC; SELECT 1", 'query_text', in => $encoding), '', 'nothing from a database without the extension') if $encoding eq 'UTF8';
	$node->safe_psql($encoding, 'CREATE EXTENSION sfopt');
}
my $UNICODE = 'SET client_encoding = UTF8;';
my ($acute, $ya) = ("\xC3\xA9", "\xD1\x8F");
my $long = "SELECT  '" . $acute x 3000;
is(after("$ALL $UNICODE $long'::int; ${long}x'::int; ${long}x'::int", 'length(query_text), right(query_text, 4), right(error_message, 1), count(*) OVER (PARTITION BY query_hash)',
		in => 'UTF8', database => 'UTF8', before => $UNICODE),
	join("\n", map { "2055|$acute...|$acute|$_" } 1, 2, 2), 'long text is cut between characters, and hashed whole');
after(sub {
	$node->psql($_->[0], "$ALL $_->[1]")
	  for [ UTF8 => "$UNICODE SELECT '$acute$ya'" ], [ LATIN1 => "$UNICODE SELECT '$acute'" ], [ SQL_ASCII => "SET client_encoding = SQL_ASCII; SELECT '\xFF'" ];
}, 'id');
my %shown = (UTF8 => "$acute$ya $acute ?", LATIN1 => "$acute? $acute \xC3\xBF", WIN1251 => "?$ya ? $ya");
is(history(q{split_part(query_text, '''', 2)}, database => $_, before => $UNICODE) =~ tr/\n/ /r, $shown{$_}, "other databases' text in $_") for sort keys %shown;

my $used = 'SELECT sum(used_bytes) FROM pg_backend_memory_contexts;';
my $batch = "EXECUTE p; SELECT 1 / 0; SELEC;\n" x 700;
my (undef, $samples) = $node->psql('postgres', "$ALL PREPARE p AS SELECT FROM log LIMIT 0; $used $batch $used $batch $used", on_error_stop => 0);
my (undef, $before, $after) = split ' ', $samples;
cmp_ok($after - $before, '<', 4000, 'memory stays flat');

$node->stop;
done_testing();
