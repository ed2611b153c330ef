-- sfopt.profile().
\a\t
\set VERBOSITY terse
SET max_parallel_workers_per_gather = 0;
SET jit = off;

CREATE TABLE readings WITH (autovacuum_enabled = off) AS
SELECT n AS id, n % 100 AS sensor, die(n, 1, 1000) AS level, md5(n::text) AS note FROM generate_series(1, 20000) n;
CREATE TABLE sensors AS SELECT n AS sensor, n % 4 AS site FROM generate_series(0, 99) n;
CREATE UNIQUE INDEX sensor_ids ON sensors (sensor);
CREATE TABLE zoned_readings AS TABLE readings;
CREATE INDEX ON zoned_readings USING zonemap (id) WITH (pages_per_zone = 8);
CREATE TABLE split_readings (LIKE readings) PARTITION BY RANGE (id);
CREATE TABLE low_readings PARTITION OF split_readings FOR VALUES FROM (0) TO (5001);
CREATE TABLE high_readings PARTITION OF split_readings DEFAULT;
INSERT INTO split_readings TABLE readings;
CALL outlive_snapshots();
VACUUM ANALYZE readings, sensors, zoned_readings, split_readings;

-- A profile as a tree, without what depends on the machine.  "n scans" is that many times the size of the
-- relation.  A few pages of catalogs do not count, but a new worker reads many for sfopt's other nodes.
CREATE FUNCTION tree(query text, mode text DEFAULT 'stock') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  node record;
  depths int[] := '{}';
  shares float8 := 0;
BEGIN
  CALL set_mode(mode);
  FOR node IN SELECT *, bytes_scanned::numeric / nullif(pg_relation_size(to_regclass(relation)), 0) AS scans FROM sfopt.profile(query) LOOP
    depths[node.operator_id] := coalesce(depths[node.parent_id] + 1, 0);
    shares := shares + node.percentage_of_time;
    ASSERT node.own_ms >= 0 AND (node.loops > 0 OR node.own_ms = 0 AND node.bytes_scanned = 0);
    ASSERT node.row_ratio IS NOT DISTINCT FROM node.output_rows::float8 / nullif(node.input_rows, 0);
    ASSERT coalesce(node.percentage_scanned_from_cache BETWEEN 0 AND 100, node.bytes_scanned = 0);
    RETURN NEXT repeat('  ', depths[node.operator_id]) || concat_ws(', ',
      concat_ws(' ', node.operator, node.relation),
      node.input_rows || ' -> ' || coalesce(node.output_rows::text, '?'),
      CASE WHEN node.loops <> 1 AND mode NOT LIKE '%parallel' THEN node.loops || ' loops' END,
      CASE WHEN mode LIKE '%parallel' AND node.operator IN ('SfoptZoneScan', 'SfoptAggregate') THEN NULL
           WHEN node.bytes_scanned > 40 * 8192 THEN coalesce(round(node.scans) || ' scans', 'reads') END,
      CASE WHEN node.bytes_spilled > 0 THEN 'spills' END,
      node.partitions_scanned || ' of ' || node.partitions_total || ' zones');
  END LOOP;
  ASSERT abs(shares - 100) < 1e-6;
END $$;

-- Rows, and pages for the node that read them.
SELECT tree('SELECT site, count(*) FROM readings JOIN sensors USING (sensor) WHERE id % 4 = 1 GROUP BY site');
SELECT bytes_scanned = pg_relation_size('readings'), percentage_scanned_from_cache, attributes ->> 'Filter', attributes ? 'Plans'
FROM sfopt.profile('SELECT * FROM readings WHERE level = 5');
SELECT tree('SELECT FROM sensors LIMIT 3');

-- Loops are summed exactly, where EXPLAIN rounds an average.
SELECT tree('SELECT * FROM generate_series(1, 3) n, LATERAL (SELECT FROM readings WHERE id < n - 1 OFFSET 0) s');
SELECT tree('SELECT (SELECT min(level) FROM readings WHERE sensor = n) FROM generate_series(1, 4) n');
SELECT tree('SELECT FROM sensors WHERE sensor NOT IN (SELECT level FROM readings)');

-- An InitPlan or a CTE runs inside a node that is not its parent, and neither has its pages.
SELECT tree('SELECT count(*) FROM readings WHERE level = (SELECT max(level) FROM readings)');
SELECT tree('WITH r AS MATERIALIZED (SELECT * FROM readings), s AS MATERIALIZED (SELECT * FROM r WHERE id > 10000)
             (SELECT id FROM r LIMIT 10000) UNION ALL SELECT id FROM s UNION ALL SELECT id FROM readings');
SELECT tree('WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT (SELECT max(id) FROM readings WHERE id <= n + 1) FROM r WHERE n < 3) TABLE r');

-- Nor its time.  A sleep lasts at least as long as asked, and is in one node only.
CREATE FUNCTION doze() RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS 'BEGIN PERFORM pg_sleep(0.1); RETURN 1; END';
CREATE FUNCTION slowest(query text, mode text DEFAULT 'stock') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  started timestamptz := clock_timestamp();
  node record;
BEGIN
  CALL set_mode(mode);
  SELECT *, sum(own_ms) OVER () AS all_ms INTO node FROM sfopt.profile(query) ORDER BY attributes ->> 'Function Name' = 'doze' DESC NULLS LAST;
  RETURN format('%s has the sleep: %s, counted once: %s', node.operator, node.own_ms >= 100,
                node.all_ms <= 1000 * extract(epoch FROM clock_timestamp() - started));
END $$;
SELECT slowest('SELECT count(*) FROM sensors WHERE site = (SELECT doze FROM doze())');
SELECT slowest('WITH d AS MATERIALIZED (SELECT * FROM doze()) SELECT FROM d a, d b');

-- A Gather does not have the time for which it waited.
BEGIN;
CALL set_mode('stock parallel');
SELECT operator, CASE operator_id WHEN 1 THEN own_ms + 100 <= 1000 * extract(epoch FROM clock_timestamp() - statement_timestamp()) ELSE own_ms >= 100 END
FROM sfopt.profile('SELECT FROM readings WHERE CASE id WHEN 7 THEN doze() END = 1');
ROLLBACK;

-- Nodes that never ran, partitions, and bitmaps.
SELECT tree('SELECT FROM sensors JOIN readings USING (sensor) WHERE site + 0 = 9');
SELECT tree('SELECT FROM split_readings WHERE id = (SELECT 7)');
SELECT tree('SELECT sensor, count(*) FROM split_readings GROUP BY sensor', 'forced');
BEGIN;
SET LOCAL enable_seqscan = off;
SELECT tree('SELECT site FROM sensors WHERE (sensor < 3 OR sensor > 97) AND site <> 1');
ROLLBACK;

-- A spill is that of the node that wrote it.
SET work_mem = '64kB';
SET enable_sort = off;
SELECT tree('SELECT note, count(*) FROM readings GROUP BY note LIMIT 50000');
RESET enable_sort;
SELECT tree('SELECT * FROM readings ORDER BY note');
SELECT tree('SELECT FROM readings a JOIN readings b USING (note)');
SELECT tree('WITH r AS MATERIALIZED (TABLE readings) SELECT max(note) FROM r');
SELECT tree('SELECT r.note FROM generate_series(1, 2) n LEFT JOIN (SELECT * FROM readings WHERE md5(note) || id > note OR id > 0) r ON r.id > n');
RESET work_mem;

-- sfopt's nodes.  The prune-join reads its winners itself.
SELECT tree('SELECT note, count(*) FROM readings WHERE id > 100 GROUP BY note', 'small');
SELECT tree('SELECT DISTINCT ON (id / 2) * FROM readings ORDER BY id / 2, level', 'forced');
SELECT tree('SELECT * FROM zoned_readings WHERE id BETWEEN 5000 AND 6000', 'forced');
SELECT tree('SELECT count(*) FROM zoned_readings WHERE id BETWEEN 1000 AND 15000', 'forced');
SELECT tree('SELECT (SELECT note FROM zoned_readings WHERE id = n * 3000) FROM generate_series(1, 3) n', 'forced');

-- Workers' rows, pages, spills and zones count, and a Gather has none of them.
SELECT tree('SELECT * FROM readings WHERE level < 500', 'stock parallel');
SELECT tree('SELECT note, count(*) FROM readings GROUP BY note', 'small parallel');
SELECT tree('SELECT * FROM zoned_readings WHERE id > 10000 AND level < 500', 'parallel');
SELECT tree('SELECT id FROM readings WHERE level = ANY (ARRAY(SELECT level FROM readings WHERE id < 3))', 'stock parallel');
BEGIN;
CALL set_mode('stock parallel');
SELECT operator, relation, bytes_scanned / pg_relation_size('readings') AS scans, loops > 0 AND input_rows IN (100 * loops, 20000)
FROM sfopt.profile('SELECT id FROM readings WHERE sensor NOT IN (SELECT sensor FROM sensors WHERE site > 0)') WHERE parent_id > 0;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_mergejoin = off;
SELECT tree('SELECT z.note FROM readings r JOIN zoned_readings z ON z.id = r.id + 1 WHERE r.id % 4000 = 1', 'parallel');
ROLLBACK;

BEGIN;
SELECT set_config(name, 'regress', true) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
SET LOCAL max_parallel_workers_per_gather = 1;
SELECT operator, output_rows FROM sfopt.profile('TABLE sensors');
ROLLBACK;

-- A statement that writes is rolled back, with its triggers' work, which counts for the top node.
CREATE TABLE audit (n bigint);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit SELECT count(*) FROM readings; RETURN NULL; END';
CREATE TRIGGER audit AFTER DELETE ON sensors EXECUTE FUNCTION audit();
CREATE FUNCTION scribble() RETURNS bigint LANGUAGE sql AS 'INSERT INTO audit VALUES (1) RETURNING n';
SELECT operator, input_rows, output_rows, bytes_scanned > pg_relation_size('readings') FROM sfopt.profile('DELETE FROM sensors WHERE site = 1');
SELECT tree('WITH added AS (INSERT INTO audit SELECT max(id) FROM readings) SELECT 1');
SELECT operator, input_rows FROM sfopt.profile('MERGE INTO split_readings USING sensors ON id = sensors.sensor WHEN MATCHED THEN DELETE') LIMIT 1;
SELECT tree('SELECT scribble()');
SELECT tree('CREATE TABLE never AS TABLE sensors');
SELECT (SELECT count(*) FROM sensors), (SELECT count(*) FROM audit), to_regclass('never');

-- It sees the transaction's own changes and leaves them, also after an error, and can be nested.
BEGIN;
INSERT INTO audit VALUES (7), (8);
SELECT tree('UPDATE audit SET n = n + 1 RETURNING n');
DO $$ BEGIN PERFORM sfopt.profile('SELECT (SELECT 1 / (n - 8) FROM audit WHERE n = 8)'); EXCEPTION WHEN division_by_zero THEN END $$;
SELECT output_rows FROM sfopt.profile($$SELECT (SELECT count(*) FROM sfopt.profile('SELECT (SELECT 1)') WHERE loops < n) FROM audit$$);
TABLE audit;
ROLLBACK;

-- Bad input.
SELECT sfopt.profile('SELECT 1; SELECT 2');
SELECT sfopt.profile('SELECT $1');
SELECT sfopt.profile('VACUUM');
SELECT sfopt.profile('SELECT 1 / (id - 9) FROM readings');
SELECT count(*) FROM sfopt.profile(NULL);
BEGIN READ ONLY;
SELECT sfopt.profile('DELETE FROM audit');
ROLLBACK;

-- Privileges and row security are those of EXPLAIN ANALYZE.
CREATE ROLE regress_sfopt_profiler;
GRANT SELECT ON sensors TO regress_sfopt_profiler;
ALTER TABLE sensors ENABLE ROW LEVEL SECURITY;
CREATE POLICY one_site ON sensors USING (site = 1);
SET ROLE regress_sfopt_profiler;
SELECT sfopt.profile('TABLE readings');
SELECT sfopt.profile('DELETE FROM sensors');
SELECT output_rows FROM sfopt.profile('SELECT 1 / (site - 2) FROM sensors');
RESET ROLE;

DROP TABLE readings, sensors, zoned_readings, split_readings, audit;
DROP FUNCTION tree, doze, slowest, audit, scribble;
DROP ROLE regress_sfopt_profiler;
