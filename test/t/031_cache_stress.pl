# Readers get the same rows with and without the result cache, in one snapshot, while
# writers commit, abort, prepare and run DDL, and transaction ids wrap around.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node);
use Test::More;

my $READS = $ENV{SFOPT_READS} // 6000;
my $SEED = $ENV{SFOPT_SEED} // 1;
my $READERS = 3;
my $FIRST_XID = 2**32 - 100;

my $node = start_node(
	'main', 'shared_preload_libraries = sfopt', 'max_prepared_transactions = 8', 'log_statement = none', 'sfopt.use_cached_result = on',
	'sfopt.result_cache_min_duration = 0', 'sfopt.result_cache_size = 32kB', 'sfopt.recluster_interval = 0', 'sfopt.refresh_interval = 0');

$node->safe_psql('postgres', 'VACUUM FREEZE');
$node->stop;
$node->command_ok([ 'pg_resetwal', '-x', $FIRST_XID, '-u', $FIRST_XID, $node->data_dir ], 'the last transaction ids are next');
append_to_file($node->data_dir . '/pg_xact/0FFF', "\0" x (32 * 8192));
$node->start;

# A STABLE function has one snapshot.  now() keeps a query out of the cache, and a hit scans no table.
# The catalogs do not follow the snapshot, so a label need only be as new as the one that was read before.
$node->safe_psql('postgres', <<'SQL');
CREATE EXTENSION sfopt;
CREATE TYPE era AS ENUM ('0');
CREATE TABLE a AS SELECT k, 0 AS v FROM generate_series(0, 7) k;
CREATE TABLE b (k int, v int) PARTITION BY LIST ((k % 2));
CREATE TABLE b0 PARTITION OF b FOR VALUES IN (0);
CREATE TABLE b1 PARTITION OF b FOR VALUES IN (1);
INSERT INTO b TABLE a;
CREATE TABLE eras AS SELECT era '0';
CREATE UNLOGGED SEQUENCE reads;
CREATE UNLOGGED SEQUENCE hits;

CREATE FUNCTION agree(n int) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
  query text := (ARRAY['SELECT sum(v) FROM a WHERE k > $1', 'SELECT sum(v) FROM b WHERE k % 2 = $1 % 2',
                       'SELECT sum(a.v * b.v::numeric) FROM a JOIN b USING (k) WHERE k > $1', 'SELECT era::text::int FROM eras WHERE true',
                       'SELECT sum(v) FROM a WHERE k > $1', 'SELECT sum(v) FROM a WHERE true'])[1 + n % 6];
  low int := n / 6 % 3;
  stock numeric;
  cached numeric;
  scans numeric;
BEGIN
  EXECUTE query || ' AND now() IS NOT NULL' INTO stock USING low;
  scans := scans();
  IF n % 6 = 4 THEN
    cached := (SELECT sum(v) FROM a WHERE k > low);
  ELSIF n % 6 = 5 THEN
    cached := (SELECT sum(v) FROM a);
  ELSE
    EXECUTE query INTO cached USING low;
  END IF;
  ASSERT cached = stock OR (n % 6 = 3 AND cached > stock) OR (cached, stock) IS NULL, format('%s gives %s instead of %s', query, cached, stock);
  PERFORM nextval('reads'), CASE WHEN scans = scans() THEN nextval('hits') END;
END $$;
CREATE FUNCTION scans() RETURNS bigint
RETURN pg_stat_get_xact_numscans('a'::regclass) + pg_stat_get_xact_numscans('b0'::regclass) +
       pg_stat_get_xact_numscans('b1'::regclass) + pg_stat_get_xact_numscans('eras'::regclass);

CREATE PROCEDURE next_era() LANGUAGE plpgsql AS $$
DECLARE
  label int;
BEGIN
  LOCK eras IN SHARE UPDATE EXCLUSIVE MODE;
  label := (SELECT enumlabel FROM pg_enum)::text;
  EXECUTE format('ALTER TYPE era RENAME VALUE %L TO %L', label, label + 1);
END $$;
SQL

# Each writer has a row of its own, so that their commits overlap.
my $WRITE = 'UPDATE a SET v = v + :n WHERE k = :client_id + 3;';
my %writers = (
	'commit@20' => $WRITE,
	'partition@10' => 'UPDATE b SET v = v + :n WHERE k = :client_id + 3;',
	'slow@10' => "BEGIN;\n$WRITE\n\\sleep 3 ms\nSELECT agree(:n);\nCOMMIT;",
	'abort@5' => "BEGIN;\n$WRITE\nROLLBACK;",
	'savepoint@5' => "BEGIN;\nSAVEPOINT s;\nUPDATE b SET v = 0 WHERE k = :client_id + 3;\nROLLBACK TO s;\n$WRITE\nCOMMIT;",
	'prepare@8' => "BEGIN;\n$WRITE\nPREPARE TRANSACTION 'p:client_id';\n\\sleep 3 ms\nCOMMIT PREPARED 'p:client_id';",
	'unprepare@3' => "BEGIN;\n$WRITE\nPREPARE TRANSACTION 'p:client_id';\nROLLBACK PREPARED 'p:client_id';",
	'reload@1' => "BEGIN;\nTRUNCATE a;\nINSERT INTO a SELECT k, :n FROM generate_series(0, 7) k;\nCOMMIT;",
	'rename@2' => 'CALL next_era();',
	'prepared_rename@1' => "BEGIN;\nCALL next_era();\nPREPARE TRANSACTION 'p:client_id';\nCOMMIT PREPARED 'p:client_id';",
	'vacuum@1' => 'VACUUM (SKIP_LOCKED, TRUNCATE off) a, b;',
);
my $TEN_READS = join '', map { "SELECT agree(:n + $_ * (:n % 3));\n" } 1 .. 10;
my %readers = (
	committed => $TEN_READS,
	repeatable => "BEGIN ISOLATION LEVEL REPEATABLE READ;\n${TEN_READS}COMMIT;",
);
my %scripts = (%writers, %readers);
my $directory = PostgreSQL::Test::Utils::tempdir();
append_to_file("$directory/" . s/@.*//r, "\\set n random(1, 1000)\n$scripts{$_}\n") for keys %scripts;

sub start_pgbench
{
	my ($output, $size, @names) = @_;

	return IPC::Run::start([ 'pgbench', '-n', "--random-seed=$SEED", @$size, (map { "--file=$directory/$_" } sort @names), $node->connstr('postgres') ],
		'>', $output, '2>&1');
}

my $writing = start_pgbench(\my $written, [ '-c', 4, '-T', 86400, '-R', 150 ], keys %writers);
my $reading = start_pgbench(\my $read, [ '-c', $READERS, '-t', int($READS / $READERS / 10) + 1 ], keys %readers);
ok($reading->finish, 'cached and computed rows agree') or diag($read);
ok($node->poll_query_until('postgres', 'SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint > 2 ^ 32'), 'transaction ids have wrapped around');
$writing->kill_kill;
unlike($written, qr/error/i, 'and so for the writers');

my ($reads, $hits) = split /\|/, $node->safe_psql('postgres', q{SELECT nextval('reads') - 1, nextval('hits') - 1});
diag("$reads reads, of which $hits were hits") if $ENV{SFOPT_READS};
cmp_ok($reads, '>=', $READS, 'all reads were made');
ok($hits > $reads / 20 && $hits < $reads, 'among them hits and misses') or diag("$hits of $reads");

$node->stop;
done_testing();
