# Queries on distributed tables: what runs where, and that the answers are those of a local table.

use strict;
use warnings FATAL => 'all';

use CitusTest qw(start_cluster $PASSWORD);
use Test::More;

my ($coordinator, @workers) = start_cluster();

sub sql { return $coordinator->safe_psql('postgres', shift); }

sql(qq{
	CREATE EXTENSION sfopt;
	CREATE TYPE size AS ENUM ('small', 'large');
	CREATE COLLATION case_blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
	CREATE SCHEMA plain;
	CREATE TABLE plain.log AS
	SELECT n AS id, n % 2003 AS k, n % 5 AS g, nullif(n % 7, 6) AS code, (ARRAY['red', 'Red', 'blue'])[1 + n % 3] AS colour,
	       (enum_range(NULL::size))[1 + n % 2] AS size, nullif(n % 101, 0) / 4.0 AS price, (n % 1000 / 3.0)::float4 AS weight
	FROM generate_series(1, 80000) n;
	CREATE TABLE plain.codes AS SELECT n AS code, n % 3 AS family FROM generate_series(0, 6) n;
	CREATE TABLE log (LIKE plain.log);
	CREATE TABLE codes (LIKE plain.codes);
	SELECT create_distributed_table('log', 'k'), create_reference_table('codes');
	INSERT INTO log TABLE plain.log;
	INSERT INTO codes TABLE plain.codes;
	CREATE INDEX log_map ON log USING zonemap (id) WITH (pages_per_zone = 4);
	VACUUM ANALYZE log, codes, plain.log;
	CREATE ROLE analyst LOGIN PASSWORD '$PASSWORD';
	GRANT SELECT ON log, codes TO analyst});

is($_->safe_psql('postgres', q{SELECT value FROM sfopt.status() WHERE name = 'preloaded'}), 'on', 'CREATE EXTENSION reaches ' . $_->name) for @workers;
is(sql(q{SELECT count(*) FROM run_command_on_shards('log', $$
	SELECT count(*) > 20 FROM pg_index, sfopt.check_zonemap(indexrelid), sfopt.zones(indexrelid) WHERE indrelid = '%s'::regclass$$) WHERE result = 't'}),
	4, 'each shard has a sound zone map');

# The Sfopt nodes of the coordinator and of one task, and that task's query.
sub placement
{
	my ($query, $commands) = @_;
	my $plan = sql(($commands // '') . "EXPLAIN (VERBOSE, COSTS OFF) $query");
	my ($local, $task_query, $remote) = $plan =~ /\A(.*?) Query: ([^\n]*)(.*)/s or die "no task in $plan";

	return (join(' / ', map { join(', ', /Custom Scan \(Sfopt(\w+)/g) || 'stock' } $local, $remote), $task_query);
}

# Compares a query with stock on the local copy: as an ordinary user, forced on the coordinator, and with sfopt off there.
sub same_answer
{
	my ($name, $query) = @_;
	my $stock = sql("SET search_path = plain, public; SET sfopt.enabled = off; $query");

	isnt($stock, '', "$name: has an answer");
	ok(sql("SET ROLE analyst; $_; $query") eq $stock, "$name: same answer after $_") for 'RESET sfopt.force', 'SET sfopt.force = on', 'SET sfopt.enabled = off';
	return;
}

my $cells = join(', ', map { "sum(price) FILTER (WHERE code = $_)" } 0 .. 5);
for my $case (
	[ 'latest row', 'stock / PruneJoin, HeapScan', 'SELECT k, id FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY id DESC) AS rn FROM log) l WHERE rn = 1 ORDER BY k' ],
	[ 'DISTINCT ON', 'PruneJoin / PruneJoin, HeapScan', 'SELECT DISTINCT ON (k) k, id FROM log ORDER BY k, id DESC' ],
	[ 'join to max', 'stock / PruneJoin, HeapScan', 'SELECT k, id, g FROM log JOIN (SELECT k, max(id) AS id FROM log GROUP BY k) m USING (k, id) ORDER BY k' ],
	[ 'pivot by the distribution column', 'stock / Aggregate, HeapScan', "SELECT k, $cells FROM log GROUP BY k ORDER BY k" ],
	[ 'pivot by another', 'Aggregate / Aggregate, HeapScan', "SELECT g, $cells FROM log GROUP BY g ORDER BY g" ],
	[ 'median by the distribution column', 'stock / Aggregate, HeapScan', 'SELECT k, sfopt.median(id), sfopt.max_by(colour, id), sfopt.pivot_count(code, ARRAY[1, 2]) FROM log GROUP BY k ORDER BY k' ],
	[ 'median by another', 'Aggregate / stock', 'SELECT g, sfopt.median(id), sfopt.max_by(colour, id), percentile_cont(0.9) WITHIN GROUP (ORDER BY id) FROM log GROUP BY g ORDER BY g' ],
	[ 'range', 'stock / ZoneScan', 'SELECT k, id FROM log WHERE id BETWEEN 500 AND 520 ORDER BY id' ],
	[ 'one shard', 'stock / ZoneScan', 'SELECT k, id FROM log WHERE k = 7 AND id < 3000 ORDER BY id' ],
	[ 'total', 'Aggregate / Aggregate, ZoneScan', 'SELECT count(*), sum(id) FROM log WHERE id > 100' ])
{
	my ($name, $nodes, $query) = @$case;

	is((placement($query))[0], $nodes, "$name: coordinator / worker");
	same_answer($name, $query);
}

my $zones = 'SET citus.explain_all_tasks = on; EXPLAIN ANALYZE SELECT';
is(scalar(() = sql("$zones k FROM log WHERE id BETWEEN 500 AND 520") =~ /Zones Scanned: [12]$/mg), 4, 'each shard prunes');
is(scalar(() = sql("$zones count(*), sum(id) FROM log") =~ /Zones Answered: \d\d/g), 4, 'each shard answers totals');

# Each shard sends one row for each group, of aggregates that Citus combines.
for my $case (
	[ 'count_if(code = 1)', qr/count\(\*\) FILTER/ ],
	[ 'majority_ratio(code < 3) FILTER (WHERE g > 0)', qr/count\(\*\) FILTER/ ],
	[ 'pivot_count(code, ARRAY[1, NULL, 9, 1])', qr/count\(\*\) FILTER \(WHERE \(code IS NULL/ ],
	[ 'pivot_sum(colour, price, ARRAY[$$red$$, NULL, $$blue$$]) FILTER (WHERE g <> 2)', qr/sum\(price\) FILTER/ ],
	[ 'pivot_sum(colour COLLATE case_blind, id, $${RED}$$)', qr/sum\(id\) FILTER/ ],
	[ 'pivot_avg(size, id, $${large, small}$$::size[])', qr/sum\(id\) FILTER.*count\(id\) FILTER/ ],
	[ 'pivot_avg(code, weight, ARRAY[2])', qr/sum\(\(weight\)::double precision\) FILTER/ ],
	[ 'pivot_min(code::varchar, colour COLLATE "C", $${1, 2}$$::varchar[])', qr/min\(.*colour.*\) FILTER/ ],
	[ 'pivot_max(code, price, ARRAY[1::bigint, 8])', qr/max\(price\) FILTER/ ])
{
	my ($call, $partial) = @$case;
	my $query = "SELECT g, sfopt.$call FROM log GROUP BY g ORDER BY g";
	my ($nodes, $task_query) = placement($query);

	like($task_query, qr/$partial.*GROUP BY g/, "$call: combines across workers");
	like($nodes, qr{/ Aggregate, HeapScan}, "$call: in batches");
	same_answer($call, $query);
}

my $ratio = 'SELECT sfopt.majority_ratio(code < 3), sfopt.count_if(code = 1) FROM log';
like((placement($ratio, 'SET sfopt.enabled = off;'))[1], qr/partial_agg\('sfopt.majority_ratio.*partial_agg\('sfopt.count_if/, 'these two combine by themselves too');

my $wide = 'sfopt.pivot_avg(k, id, $${' . join(',', 1 .. 900) . '}$$::int[])';
same_answer(@$_) for (
	[ 'no rows', 'SELECT sfopt.majority_ratio(g = 1), sfopt.count_if(g = 1), sfopt.pivot_count(g, ARRAY[1]) FROM log WHERE id < 0' ],
	[ 'HAVING', 'SELECT g FROM log GROUP BY g HAVING sfopt.count_if(id < 3) > 0 ORDER BY sfopt.majority_ratio(id = 1)' ],
	[ 'in a subquery', 'SELECT max(n[1]) FROM (SELECT sfopt.pivot_count(code, ARRAY[1]) FROM log GROUP BY g) s (n)' ],
	[ 'too many columns for a shard', "SELECT $wide FROM log" ],
	[ 'a value without min()', 'SELECT sfopt.pivot_min(code, g = 0, ARRAY[1]), sfopt.pivot_max(code, size, ARRAY[1]) FROM log' ],
	[ 'keys as a parameter', 'PREPARE p (int[]) AS SELECT sfopt.pivot_sum(code, id, $1) FROM log;' . join('', map { "EXECUTE p ('{$_, 2}');" } 1 .. 7) ],
	[ 'a median as a bound', 'SELECT count(*) FROM log WHERE id < (SELECT sfopt.median(id) FROM log)' ],
	[ 'a reference table', 'SELECT family, sfopt.median(code) FROM codes GROUP BY 1 ORDER BY 1' ],
	[ 'a join to one', 'SELECT family, sfopt.count_if(g = 1) FROM log JOIN codes USING (code) GROUP BY 1 ORDER BY 1' ],
	[ 'a correlated max', 'SELECT k, id FROM log l WHERE k < 3 AND id = (SELECT max(id) FROM log m WHERE m.k = l.k) ORDER BY k' ],
	[ 'a ranking with two readers', 'WITH r AS (SELECT k, id AS wanted, row_number() OVER (PARTITION BY k ORDER BY id DESC) AS rn FROM log)
		SELECT a.k, a.wanted, b.wanted FROM r a LEFT JOIN r b ON b.k = a.k AND b.rn = 2 WHERE a.rn = 1 ORDER BY 1' ]);
like(($coordinator->psql('postgres', 'SELECT sfopt.pivot_count(g, NULL::int[]) FROM log'))[2], qr/must not be null/, 'a bad key list is still an error');

# A worker that is asked directly runs its own shards within the session.
my $latest = 'SELECT DISTINCT ON (k) k, id FROM log ORDER BY k, id DESC';
my (undef, $answer, $notices) = $workers[0]->psql('postgres', "SET citus.log_local_commands = on; BEGIN; $ratio; $latest; COMMIT", on_error_die => 1);
ok($answer eq sql("$ratio; $latest"), 'a worker gives the same answers');
like($notices, qr/executing the command locally/, 'by local execution');

is(sql(qq{SELECT pattern, tables, rewritten, reason FROM sfopt.advise('$latest') WHERE rewritten IS NOT NULL}),
	'DISTINCT ON|{log}|f|another extension runs the query where its rows are', 'advise points to the workers');
like(sql(qq{SELECT same, sfopt_rows, note FROM sfopt.verify('$latest')}), qr/^t\|2003\|Other servers/, 'verify says what it could not compare');
is(sql(qq{SELECT operator, output_rows FROM sfopt.profile('$latest') ORDER BY operator_id DESC LIMIT 1}), 'Citus Adaptive|2003', 'profile ends at the workers');
is(sql(q{SELECT count(*) > 0 FROM sfopt.profile('DELETE FROM log'); SELECT count(*) FROM log}), "t\n80000", 'and undoes a write on them');
is(sql("SET sfopt.history_min_duration = 0; $latest; SELECT rows_produced FROM sfopt.query_history WHERE query_text LIKE 'SELECT DISTINCT%' ORDER BY id DESC LIMIT 1") =~ s/.*\n//sr, 2003, 'the history has the query');
like(sql('SELECT sfopt.report()'), qr{</html>}, 'the report does without the zone map that stands in for the shards');
is(sql(q{SELECT rewritten FROM sfopt.advise('SELECT DISTINCT ON (k) * FROM plain.log ORDER BY k, id') WHERE rewritten}), 't', 'local tables are as ever');
is(sql(q{SELECT sfopt.pivot_query('log', '{}', 'size', 'count') \gexec}), '40000|40000', 'pivot_query finds the keys on the workers');

is((placement($latest, q{BEGIN; SET LOCAL citus.propagate_set_commands = 'local'; SET LOCAL sfopt.enabled = off;}))[0], 'stock / stock',
	'a transaction can turn sfopt off on all nodes');

$_->stop for $coordinator, @workers;
done_testing();
