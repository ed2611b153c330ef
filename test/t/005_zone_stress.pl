# Readers get stock's answers from a zone map while it is written and vacuumed,
# on the primary and on a standby, and after a crash in the middle of it all.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node zone_states);
use Test::More;

my $primary = start_node(
	'primary', q{shared_preload_libraries = 'sfopt'}, 'sfopt.force = on', 'log_statement = none',
	'wal_consistency_checking = generic', 'hot_standby_feedback = off', 'max_standby_streaming_delay = -1',
	'max_parallel_workers_per_gather = 0', 'shared_buffers = 16MB', 'wal_keep_size = 4GB');

# Both halves of a STABLE function have one snapshot.
$primary->safe_psql('postgres', <<'SQL');
CREATE EXTENSION sfopt;
CREATE SEQUENCE ids;
CREATE TABLE t (id bigint DEFAULT nextval('ids'), k int DEFAULT nullif((random() * 5000)::int, 7), note text DEFAULT md5(random()::text))
  WITH (fillfactor = 30);
CREATE INDEX plain ON t USING zonemap (id, k, note) WITH (pages_per_zone = 1);
CREATE INDEX computed ON t USING zonemap ((id * 2)) WITH (pages_per_zone = 2) WHERE k > 100;
INSERT INTO t SELECT FROM generate_series(1, 4000);
VACUUM t;
CREATE UNLOGGED TABLE scratch AS SELECT generate_series(1, 1000) a;
CREATE INDEX scratch_map ON scratch USING zonemap (a) WITH (pages_per_zone = 1);

CREATE FUNCTION stock(query text, OUT answer text) LANGUAGE plpgsql STABLE SET sfopt.enabled = off
AS 'BEGIN EXECUTE query INTO answer; END';
CREATE FUNCTION queries(n int) RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
  SELECT format('SELECT s::text FROM (%s) s', replace(query, '#', n::text)) FROM unnest(ARRAY[
    'SELECT count(*), count(k), sum(id), sum(k), min(note), max(id) FROM t',
    'SELECT count(*), sum(k), min(id) FROM t WHERE id BETWEEN # AND # + 900',
    'SELECT count(*), sum(id) FROM t WHERE k IN (#, # + 1, # + 2) OR k IS NULL',
    'SELECT count(*), sum(k + 1) FROM t WHERE id * 2 > # * 3 AND k > 100',
    'SELECT sum(id) FROM (SELECT id FROM t ORDER BY id DESC LIMIT 30) top']) query $$;
CREATE FUNCTION agree(n int) RETURNS bool LANGUAGE plpgsql STABLE AS $$
DECLARE
  query text;
  answer text;
BEGIN
  FOR query IN SELECT queries(n) LOOP
    EXECUTE query INTO answer;
    ASSERT answer = stock(query), format('%s gives %s instead of %s', query, answer, stock(query));
  END LOOP;
  RETURN true;
END $$;
SQL

$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

my %scripts = (
	'insert@6' => 'INSERT INTO t SELECT FROM generate_series(1, 1 + :n % 60);',
	'update@4' => q{UPDATE t SET k = :n, id = id + :n % 2 WHERE ctid IN (SELECT ctid FROM t WHERE id BETWEEN :n AND :n + 9 FOR UPDATE SKIP LOCKED);},
	'delete@3' => 'DELETE FROM t WHERE ctid IN (SELECT ctid FROM t WHERE id BETWEEN :n AND :n + 70 FOR UPDATE SKIP LOCKED);',
	'rollback@2' => "BEGIN;\nINSERT INTO t SELECT -:n FROM generate_series(1, 40);\nSELECT agree(:n);\nROLLBACK;",
	'vacuum@2' => 'VACUUM (SKIP_LOCKED, INDEX_CLEANUP on, TRUNCATE off) t;',
	'analyze@1' => 'ANALYZE (SKIP_LOCKED) t (k);',
	'read@4' => 'SELECT agree(:n);',
	'old@1' => "BEGIN ISOLATION LEVEL REPEATABLE READ;\nSELECT 1;\n\\sleep 30 ms\nSELECT agree(:n);\nCOMMIT;",
	'check@1' => q{SELECT sfopt.check_zonemap('plain'), sfopt.check_zonemap('computed');},
);
my $directory = PostgreSQL::Test::Utils::tempdir();
append_to_file("$directory/" . s/@.*//r, "\\set n random(1, 5000)\n$scripts{$_}\n") for keys %scripts;

sub start_pgbench
{
	my ($node, $output, $size, @names) = @_;

	return IPC::Run::start(['pgbench', '-n', @$size, (map { "--file=$directory/$_" } @names), $node->connstr('postgres')],
		'>', $output, '2>&1');
}

sub zones_of_each_query
{
	my ($node) = @_;
	my @queries = split /\n/, $node->safe_psql('postgres', 'SELECT queries(3000)');

	return scalar grep { $node->safe_psql('postgres', "EXPLAIN ANALYZE $_") =~ /Zones (?:Pruned|Answered): [1-9]/ } @queries;
}

is(zones_of_each_query($standby), 5, 'every query skips zones');

my $transactions = $ENV{SFOPT_TRANSACTIONS} // 300;
my $writers = start_pgbench($primary, \my $written, ['-c', 4, '-t', $transactions], sort keys %scripts);
my $readers = start_pgbench($standby, \my $read, ['-c', 1, '-t', $transactions / 2], 'read@5', 'check@1');
ok($writers->finish, 'readers agree with stock among writers') or diag($written);
ok($readers->finish, 'and so do those on a standby') or diag($read);

# Kill a backend in the middle of a load, with the others still at work.
$primary->append_conf('postgresql.conf', 'restart_after_crash = on');
$primary->reload;
$writers = start_pgbench($primary, \$written, ['-c', 2, '-T', 600], qw(insert@3 update@2 delete@1 vacuum@1));
my $loader = IPC::Run::start(
	['psql', '-X', $primary->connstr('postgres') . ' application_name=loader', '-c', 'INSERT INTO t SELECT FROM (SELECT generate_series(1, 1e9::int)) s'],
	'>', \my $loaded, '2>&1');
my $last = $primary->safe_psql('postgres', 'SELECT last_value FROM ids');
ok($primary->poll_query_until('postgres', "SELECT last_value > $last + 3000 FROM ids, pg_stat_activity WHERE application_name = 'loader'"),
	'the load is under way');
kill 'KILL', $primary->safe_psql('postgres', q{SELECT pid FROM pg_stat_activity WHERE application_name = 'loader'});
$_->finish for $loader, $writers;
ok($primary->poll_query_until('postgres', 'SELECT NOT pg_is_in_recovery()'), 'the server is back');
like(slurp_file($primary->logfile), qr/redo starts/, 'after recovery');

like(zone_states($primary, $_), qr/bounded/, "$_ is sound after the crash") for qw(plain computed);
is($primary->safe_psql('postgres', 'SELECT agree(2000)'), 't', 'and answers as stock does');

$primary->safe_psql('postgres', 'INSERT INTO scratch SELECT generate_series(5001, 6000)');
is(zone_states($primary, 'scratch_map'), 'bounded open', 'an unlogged index starts anew');
is($primary->safe_psql('postgres', 'SELECT count(*), min(a) FROM scratch WHERE a < 5100'), '99|5001', 'and knows only the new rows');

$primary->safe_psql('postgres', 'VACUUM (INDEX_CLEANUP on) t; CHECKPOINT');
$primary->wait_for_catchup($standby);

# A crash can leave blank pages, which are never all-visible and may not reach a standby.
my $filled = q{unnest('{plain, computed}'::regclass[]) index, sfopt.check_zonemap(index), sfopt.zones(index) WHERE min_values[1] <> ''};
is($standby->safe_psql('postgres', "SELECT DISTINCT index, state FROM $filled ORDER BY 1"),
	"plain|exact\ncomputed|bounded", 'VACUUM makes the zones exact on the standby too');
my $zones = "SELECT zone, row_count, min_values, max_values, sums, bloom_bytes FROM $filled";
ok($standby->safe_psql('postgres', $zones) eq $primary->safe_psql('postgres', $zones), 'it has the same zones');
is($standby->safe_psql('postgres', 'SELECT agree(2000)'), 't', 'and answers as stock does');
like(($standby->psql('postgres', q{SELECT sfopt.zones('scratch_map')}))[2], qr/cannot read zone map/, 'but has no unlogged zones');

$standby->stop;
$primary->stop;
done_testing();
