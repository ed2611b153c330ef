# The result cache across connections, protocols, restarts, databases, replication and other extensions.

use strict;
use warnings FATAL => 'all';

use List::Util qw(pairs);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use SfoptTest qw(start_node converse);
use Test::More;

my $node = start_node('main', 'max_prepared_transactions = 2', 'wal_level = logical', 'wal_retrieve_retry_interval = 10ms',
	'sfopt.result_cache_min_duration = 0', 'sfopt.recluster_interval = 0', 'sfopt.refresh_interval = 0');
my $ON = 'SET sfopt.use_cached_result = on;';
my $COUNT = 'SELECT count(*) FROM t';

sub run { my ($commands, $database) = @_; return $node->safe_psql($database // 'postgres', $commands) }
sub ask { my ($query, $database) = @_; return run("$ON SELECT ask(\$\$$query\$\$)", $database) }

run('CREATE EXTENSION sfopt; CREATE TABLE t (k int); INSERT INTO t VALUES (1), (2), (3);' . slurp_file('test/cache.sql'));

# Without shared memory.
my (undef, $output, $errors) = $node->psql('postgres', "$ON $COUNT; $COUNT; SELECT reason FROM sfopt.advise('TABLE t'); TABLE sfopt.result_cache",
	extra_params => [ '-c', q{LOAD 'sfopt'} ]);
is($output, "3\n3\nthe result cache has no shared memory", 'queries run when sfopt is not preloaded');
is(scalar(() = $errors =~ /WARNING: +the result cache has no shared memory/g), 1, 'with one warning');
like($errors, qr/ERROR: +the sfopt result cache needs shared memory/, 'and the view says what is missing');

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'sfopt_outsider, sfopt'\nsfopt.result_cache_size = 256kB");
$node->restart;

is(ask($COUNT), 'miss hit: (3)', 'a result is stored');
is(ask($COUNT), 'hit hit: (3)', 'and another connection finds it');
is(run("$ON SET sfopt.history_min_duration = 0; $COUNT; $COUNT; SET sfopt.history_min_duration = -1;
		SELECT result_from_cache, rewrites, rows_produced FROM sfopt.query_history WHERE query_text = '$COUNT' ORDER BY start_time")
	  =~ s/\{SfoptAgg.*?\}/{}/r, "3\n3\nf|{}|1\nt|{SfoptCachedResult}|1", 'the history shows a hit');

# Holds a conversation twice with the cache and once without.  Returns the hits, if the replies are the same.
sub hits_in
{
	my (@messages) = @_;
	my @replies;

	run('SELECT sfopt.clear_result_cache()');
	for my $setting (qw(off on on))
	{
		push @replies, join '', map { @$_ } grep { $_->[0] !~ /[KS]/ } pairs converse($node, "-c sfopt.use_cached_result=$setting", @messages, ['S']);
	}
	return $replies[0] =~ /ERROR/ ? $replies[0] : $replies[0] eq $replies[1] && $replies[0] eq $replies[2] ? run('SELECT hits()') : 'other replies';
}

my @PARSE = ([ P => '', 'SELECT k, k * 1.50 AS "Price", ARRAY[k::text]::varchar(3)[] FROM t WHERE k >= $1::int ORDER BY -k' ]);
is(hits_in([ Q => 'SELECT k, k::text::varchar(3) AS "V" FROM t ORDER BY -k' ]), 1, 'the simple protocol, with the same row description');
is(hits_in(@PARSE, map { ([ B => '', '', $_ ], [ D => 'P', '' ], [ E => '', 0 ]) } (1, 2) x 5), 18, 'the extended protocol');
is(hits_in(@PARSE, [ B => '', '', 1 ], [ E => '', 0 ], [ b => '', '', 1 ], [ E => '', 0 ]), 3, 'text and binary rows come from one result');
is(hits_in(@PARSE, [ B => '', '', 1 ], [ E => '', 2 ], [ E => '', 2 ]), 0, 'rows that come in parts are not stored');
is(hits_in(@PARSE, [ B => '', '', 1 ], [ E => '', 3 ]), 0, 'nor those that just reach a limit');
is(hits_in(@PARSE, [ B => '', '', 1 ], [ E => '', 4 ], [ B => '', '', 1 ], ([ E => '', 2 ]) x 3), 3, 'a result below the limit is, and can be fetched in parts');
is(hits_in([ Q => 'BEGIN; TABLE t' ], [ P => '', 'TABLE t' ], [ B => 'named', '' ], [ E => 'named', 1 ],
		[ Q => 'DELETE FROM t WHERE CURRENT OF named RETURNING k; ROLLBACK' ]), 1, 'a named portal keeps its scan');
is(hits_in([ Q => 'BEGIN' ], [ P => '', 'SELECT max(to_timestamp(k)::text) FROM t' ], [ B => 'named', '' ],
		[ Q => q{SET LOCAL TimeZone = 'Asia/Seoul'} ], [ E => 'named', 0 ], [ Q => 'COMMIT' ]), 0, 'a portal whose settings change stores nothing');

# 256kB hold some 30 of these, and not all 200.
is(run(qq{$ON SELECT count(*) FROM generate_series(1, 200) n
		WHERE ask(format('SELECT repeat(''x'', 7000 + %s) FROM t WHERE k = 1', n)) LIKE 'miss hit%' AND (ask('$COUNT', 1) LIKE 'hit%' OR n = 1)}),
	200, 'a result that is in use outlasts others');
is(run('SELECT sum(bytes) BETWEEN 240 * 1024 AND 256 * 1024 FROM sfopt.result_cache'), 't', 'and they keep to the size of the cache');
like(ask(q{SELECT repeat('x', 70000) FROM t WHERE k = 1}), qr/^miss miss/, 'none takes more than a quarter');

# Another extension.
run(q{CREATE FUNCTION outsider_insert(regclass, bool) RETURNS void LANGUAGE C AS 'sfopt_outsider'});
ask($COUNT);
run(q{SELECT outsider_insert('t', false)});
is(ask($COUNT), 'miss hit: (4)', 'a write through the table access method, with its lock released');
run(q{SELECT outsider_insert('t', true)});
is(ask($COUNT), 'miss hit: (5)', "a write in a commit callback that follows sfopt's");
run(q{BEGIN; SELECT outsider_insert('t', true); PREPARE TRANSACTION 'late'});
is(ask($COUNT), 'miss miss: (5)', 'and one in such a callback of PREPARE');
run(q{COMMIT PREPARED 'late'});
is(run("$ON SET outsider.scan = on; SELECT sfopt.clear_result_cache(); SELECT FROM t; SELECT count(*) FROM sfopt.result_cache;
		SELECT reason FROM sfopt.advise('SELECT FROM t')") =~ s/^\n//r, "0\nanother extension supplies some of its rows", 'its custom scan is not cached');

# Prepared transactions.
is(ask($COUNT), 'miss hit: (6)', 'before any is prepared');
run(q{BEGIN; DELETE FROM t WHERE k IS NULL; PREPARE TRANSACTION 'first'; INSERT INTO t VALUES (4)});
is(ask($COUNT), 'miss miss: (7)', 'nothing is stored while one may commit, though a later writer has');
run(q{COMMIT PREPARED 'first'});
is(ask($COUNT), 'miss hit: (4)', 'COMMIT PREPARED');
run(q{CREATE TABLE u (); BEGIN; DELETE FROM t; PREPARE TRANSACTION 'rows'; BEGIN; CREATE TABLE v (); PREPARE TRANSACTION 'ddl'});
run(q{ROLLBACK PREPARED 'rows'});
is(ask($COUNT), 'miss hit: (4)', 'ROLLBACK PREPARED, with DDL on another table still prepared');
is(ask('TABLE u'), 'miss miss: no rows', 'which delays only tables whose own DDL is recent');
run(q{COMMIT PREPARED 'ddl'; BEGIN; INSERT INTO t VALUES (5); PREPARE TRANSACTION 'old'});
$node->stop('immediate');
$node->start;
is(ask($COUNT), 'miss miss: (4)', 'one from before a crash');

# A standby, which is promoted with that transaction still prepared.
$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
my $ASK = "$ON SELECT ask('$COUNT')";
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
is($standby->safe_psql('postgres', "$ASK, reason FROM sfopt.advise('TABLE t')"), 'miss miss: (4)|the server is a standby', 'a standby caches nothing');
$standby->promote;
is($standby->safe_psql('postgres', "$ASK; COMMIT PREPARED 'old'; $ASK"), "miss miss: (4)\nmiss hit: (5)", 'until it is promoted and has caught up');
$standby->stop;
run(q{COMMIT PREPARED 'old'});
is(ask($COUNT), 'miss hit: (5)', 'the same on the primary');

# A snapshot from before a write, imported after it.
my $exporter = $node->background_psql('postgres');
chomp(my $snapshot = $exporter->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()'));
my $IMPORT = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '$snapshot';";
is(run("$IMPORT $ASK"), 'hit hit: (5)', 'an imported snapshot can hit');
run('INSERT INTO t VALUES (6)');
is(run("$ASK; $IMPORT $ASK; COMMIT; $ASK"), "miss hit: (6)\nmiss miss: (5)\nhit hit: (6)", 'but not what it cannot see');
$exporter->quit;

SKIP:
{
	if (!run(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'hstore'}))
	{
		diag('*** SKIPPED the functions of hstore, which is not installed');
		skip('no hstore', 3);
	}
	run(q{CREATE EXTENSION hstore; CREATE TABLE pairs AS SELECT 'day => today'::hstore AS pair, current_date AS day; CREATE TABLE named AS SELECT 't'::regclass AS name});
	like(ask('SELECT (populate_record(pairs, pair)).day IS NULL FROM pairs'), qr/^miss miss: \(f\)/, 'hstore can read the clock');
	like(ask('SELECT hstore(named) FROM named'), qr/^miss miss: .*name/, 'and print a name');
	is(run("$ON SELECT rewritten FROM sfopt.advise('SELECT akeys(pair) FROM pairs')"), 't', 'but is cached otherwise');
}

# A copy of a database has the same OIDs for its tables, and here for itself too.
my $COPY = 'CREATE DATABASE twin TEMPLATE postgres OID 50000 STRATEGY file_copy';
run($COPY);
run('DELETE FROM t', 'twin');
is(ask($COUNT) . ', ' . ask($COUNT, 'twin'), 'miss hit: (6), miss hit: (0)', 'databases are apart');
run('SELECT sfopt.clear_result_cache()');
is(ask($COUNT, 'twin'), 'hit hit: (0)', 'also in being cleared');
run("DROP DATABASE twin; $COPY");
is(ask($COUNT, 'twin'), 'miss hit: (6)', 'a database that is dropped and made again');

# Logical replication.  Each change is awaited with the cache off.
run(q{ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION p FOR TABLE t; SELECT pg_create_logical_replication_slot('s', 'pgoutput')});
run(sprintf(q{DELETE FROM t; CREATE SUBSCRIPTION s CONNECTION $$%s$$ PUBLICATION p WITH (create_slot = off, enabled = off)}, $node->connstr('postgres')), 'twin');
for ([ 'ALTER SUBSCRIPTION s ENABLE', 21, 'twin' ], [ 'INSERT INTO t VALUES (10)', 31 ], [ 'UPDATE t SET k = 20 WHERE k = 10', 41 ],
	[ 'DELETE FROM t WHERE k = 1', 40 ], [ 'TRUNCATE t', 0 ])
{
	my ($change, $sum, $database) = @$_;
	my $query = 'SELECT coalesce(sum(k), 0) FROM t';
	my $before = ask($query, 'twin');

	run($change, $database);
	$node->poll_query_until('twin', $query, $sum) or die "$change was not applied";
	like("$before, " . ask($query, 'twin'), qr/ hit: .*, miss hit: \($sum\)/, "replication of $change");
}
run('DROP SUBSCRIPTION s', 'twin');

$node->append_conf('postgresql.conf', q{shared_preload_libraries = 'sfopt, sfopt_outsider'});
$node->restart;
is(run("$ON SET outsider.scan = on; SELECT FROM t; SELECT count(*) FROM sfopt.result_cache"), 0, 'a custom scan that a later hook adds is not cached');

$node->append_conf('postgresql.conf', 'sfopt.result_cache_size = 0');
$node->restart;
is(run("SET client_min_messages = error; $ASK"), 'miss miss: (0)', 'a size of zero turns it off');

$node->stop;
done_testing();
