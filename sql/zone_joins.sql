-- Joins prune by the keys of the other table, or in a nested loop.
\a\t
\set ECHO none
\i test/zones.sql
\set ECHO all
CREATE FUNCTION joins(VARIADIC queries text[]) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT query || ' => ' || prune(query) FROM unnest(queries) query
$$;
CREATE VIEW rare AS SELECT * FROM dim WHERE kind = 'rare';
CREATE TABLE dim_parts (LIKE dim) PARTITION BY RANGE (id);
CREATE TABLE dim_low PARTITION OF dim_parts FOR VALUES FROM (0) TO (1000);
CREATE TABLE dim_rest PARTITION OF dim_parts DEFAULT PARTITION BY LIST (kind);
CREATE TABLE dim_high (day date, name text COLLATE "C", kind text, id int NOT NULL);
ALTER TABLE dim_rest ATTACH PARTITION dim_high DEFAULT;
INSERT INTO dim_parts TABLE dim;
ANALYZE dim_parts;
CREATE SEQUENCE counter;
SET timezone = 'UTC';
SET max_parallel_workers_per_gather = 0;
SET enable_nestloop = off;
SET enable_mergejoin = off;
SET sfopt.force = on;
EXPLAIN (COSTS OFF) SELECT t.plain FROM t JOIN rare USING (id);
RESET sfopt.force;
SELECT prune('SELECT t.plain FROM t JOIN rare USING (id)', '{default, forced, parallel, small parallel, no workers}');
\set ECHO none
\echo -- Keys
SELECT joins('SELECT t.id FROM t JOIN rare r ON r.name = t.name', 'SELECT t.id FROM t JOIN rare r ON t.small = r.id',
  'SELECT t.id FROM t JOIN rare r ON t.ts::date = r.day', 'SELECT t.id FROM t JOIN rare r ON t.ts = r.day',
  'SELECT t.id FROM t JOIN rare r ON t.id = r.id AND t.name = r.name',
  $$SELECT t.id FROM t JOIN dim d ON t.id = d.id AND d.id > 2000$$, 'SELECT id FROM t WHERE id IN (SELECT id FROM rare)',
  'SELECT id FROM t JOIN (VALUES (5), (NULL), (1500), (5)) v (id) USING (id)', 'SELECT id FROM t JOIN generate_series(1, 30) id USING (id)',
  'SELECT id FROM t JOIN unnest(ARRAY[5, 4294967301]) id USING (id)', 'SELECT a.id FROM t a JOIN t b ON a.id = b.small WHERE b.id BETWEEN 500 AND 520',
  'SELECT p.id FROM parts p JOIN rare r ON p.gappy = r.id', 'SELECT r.id, t.id FROM rare r LEFT JOIN t ON t.gappy = r.id',
  'SELECT id FROM dim WHERE id > 1900 AND NOT EXISTS (SELECT FROM t WHERE t.id = dim.id)',
  'SELECT count(*), max(t.id) FROM t JOIN rare USING (id)',
  $$SELECT (SELECT sum(t.plain) FROM t JOIN dim USING (id) WHERE dim.day = date '2030-01-01' + g) FROM generate_series(1, 3) g$$);
\echo -- Other kinds of dimension
SELECT joins($$SELECT t.id FROM t JOIN dim_parts d USING (id) WHERE kind = 'rare'$$,
  $$SELECT t.id FROM t JOIN dim_parts d ON t.name = d.name WHERE d.id BETWEEN (SELECT 1000) AND 1100$$,
  $$SELECT t.id FROM t JOIN dim_parts d ON t.name = d.name WHERE d.id = 100$$,
  $$SELECT p.id FROM parts p JOIN dim_parts d ON p.gappy = d.id WHERE kind = 'rare'$$,
  'WITH d AS (TABLE rare) SELECT t.id FROM t JOIN d USING (id)', 'WITH d AS MATERIALIZED (TABLE rare) SELECT t.id FROM t JOIN d USING (id)',
  'WITH d AS MATERIALIZED (SELECT max(id) - 900 AS id FROM dim GROUP BY kind) SELECT p.id FROM parts p JOIN d ON p.gappy = d.id',
  'SELECT (WITH d AS MATERIALIZED (SELECT id FROM dim WHERE id <= g) SELECT sum(plain) FROM t JOIN d USING (id)) FROM generate_series(50, 150, 50) g',
  'WITH RECURSIVE d (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM d WHERE id < 5) SELECT t.id FROM t JOIN d USING (id)',
  $$WITH d AS (SELECT setval('counter', id) AS id FROM rare) SELECT t.id FROM t JOIN d USING (id)$$,
  'SELECT t.id FROM t JOIN (SELECT * FROM rare WHERE random() < 2) d USING (id)', 'SELECT t.id FROM t JOIN dim d USING (id) WHERE d.id > random()',
  'SELECT t.id FROM t JOIN dim TABLESAMPLE BERNOULLI (100) USING (id)');
\echo -- Rows that match nothing still count
SELECT joins('SELECT t.id FROM t LEFT JOIN rare USING (id)', 'SELECT t.id FROM t FULL JOIN rare USING (id)',
  'SELECT id FROM t WHERE NOT EXISTS (SELECT FROM rare WHERE rare.id = t.id)', 'SELECT id FROM t WHERE id NOT IN (SELECT id FROM rare)',
  'SELECT id FROM rare WHERE id NOT IN (SELECT gappy FROM t)', 'SELECT id FROM t WHERE id IN (SELECT id FROM rare) OR plain = 0',
  'SELECT id FROM (SELECT id FROM t LIMIT 100) s JOIN rare USING (id)',
  'SELECT id FROM (SELECT DISTINCT ON (plain) id FROM t ORDER BY plain, id) s JOIN rare USING (id)',
  'SELECT id, n FROM (SELECT id, count(*) OVER (ORDER BY id) n FROM t) s JOIN rare USING (id)',
  'SELECT t.id FROM t JOIN (VALUES (5), (NULL)) v (id) ON t.gappy IS NOT DISTINCT FROM v.id',
  'SELECT t.id FROM dim LEFT JOIN rare r USING (id) JOIN t ON t.id = coalesce(r.id, 7)',
  'SELECT t.id FROM dim LEFT JOIN (SELECT id, 7 AS k FROM rare) r USING (id) JOIN t ON t.id = coalesce(r.k, 1000)',
  'SELECT t.id FROM dim LEFT JOIN rare r USING (id) LEFT JOIN t ON t.id = r.id',
  'SELECT t.id FROM dim LEFT JOIN t ON t.small = dim.id LEFT JOIN rare r ON r.id = t.id',
  'SELECT t.id FROM t LEFT JOIN rare r ON r.id = t.plain * 50 WHERE t.id = r.id OR r.id IS NULL');
\set ECHO all

-- Too many keys for the memory.
SELECT prune('SELECT id FROM t JOIN generate_series(1900, 9000) id USING (id)', '{forced, small}');

-- Keys that come from a bitmap scan.
BEGIN;
SET LOCAL enable_seqscan = off;
SET LOCAL enable_indexscan = off;
SELECT prune(query), jsonb_path_query_first((run(query, 'forced')).plan, 'strict $.** ? (@."Custom Plan Provider" == "SfoptZoneScan").Plans[0]."Node Type"')
FROM format('SELECT t.id FROM t JOIN dim ON t.gappy = dim.id WHERE dim.id < 160') query;
COMMIT;

-- Nested loops.
RESET enable_nestloop;
SET enable_hashjoin = off;
\set ECHO none
SELECT joins('SELECT t.id FROM rare r JOIN t ON t.id BETWEEN r.id AND r.id + 15', 'SELECT t.id FROM rare r JOIN t ON t.ts >= r.day AND t.ts < r.day + 1',
  'SELECT p.id FROM rare r JOIN parts p ON p.gappy BETWEEN r.id AND r.id + 15', 'SELECT r.id, t.id FROM rare r LEFT JOIN t ON t.id > r.id + 1000 AND t.id < r.id + 1010',
  'SELECT t.id FROM t LEFT JOIN rare r ON t.id BETWEEN r.id AND r.id + 15',
  'SELECT t.id FROM t JOIN (SELECT max(id) - 900 AS id FROM dim GROUP BY kind) d USING (id)',
  'SELECT t.id FROM t JOIN (SELECT id FROM dim ORDER BY id LIMIT 2) d USING (id)',
  'SELECT s.id FROM rare r, LATERAL (SELECT id FROM t WHERE t.name LIKE left(r.name, 4) || ''%'' OFFSET 0) s');
\set ECHO all
-- The table that gives the keys, through an index, is also the outer side of the loop.
BEGIN;
SET LOCAL enable_seqscan = off;
SELECT prune('SELECT d.id, t.id FROM dim d LEFT JOIN t ON t.id = d.id WHERE d.id = 150'),
       prune('SELECT d.id, t.id FROM dim d LEFT JOIN (t JOIN dim e ON e.id = t.gappy) ON t.id = d.id WHERE d.id < 160');
COMMIT;
RESET enable_hashjoin;
RESET enable_mergejoin;
SET enable_partitionwise_join = on;
SELECT compare('SELECT a.id FROM parts a JOIN parts b ON a.id = b.id AND a.gappy >= b.gappy WHERE b.gappy IN (5, 705)', '{default, forced}');

SET client_min_messages = warning;
DROP SCHEMA zone_test CASCADE;
