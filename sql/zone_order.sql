-- ORDER BY with LIMIT reads the best zones first.
\a\t
\set ECHO none
\i test/zones.sql
\set ECHO all
CREATE FUNCTION top(VARIADIC queries text[]) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT query || ' => ' || prune(query, '{forced, small}', ordered => true) FROM unnest(queries) query
$$;
SET max_parallel_workers_per_gather = 0;
EXPLAIN (COSTS OFF) SELECT id FROM t ORDER BY gappy DESC NULLS LAST LIMIT 3;
\set ECHO none
SELECT top('SELECT * FROM t ORDER BY id LIMIT 3', 'SELECT t, ctid FROM t ORDER BY ts DESC LIMIT 25', 'SELECT id FROM t ORDER BY id LIMIT 0',
  'SELECT id FROM t ORDER BY id DESC LIMIT 5 OFFSET 100', 'SELECT id FROM t ORDER BY id DESC LIMIT 5000', 'SELECT id FROM t ORDER BY id LIMIT (SELECT 2)',
  'SELECT id FROM t ORDER BY name DESC LIMIT 3', 'SELECT id FROM t ORDER BY name COLLATE "POSIX" LIMIT 3', 'SELECT id FROM t ORDER BY num LIMIT 3',
  'SELECT id FROM t ORDER BY f8 DESC LIMIT 3', 'SELECT id FROM t ORDER BY scattered, id LIMIT 5', 'SELECT id FROM t ORDER BY scattered DESC, id LIMIT 1990',
  'SELECT id FROM t ORDER BY id::text LIMIT 3', 'SELECT id FROM t ORDER BY id::oid LIMIT 3', 'SELECT id FROM t ORDER BY -id LIMIT 3',
  'SELECT id FROM t ORDER BY name USING ~>~ LIMIT 3');
\echo -- NULLs and ties
SELECT top('SELECT gappy FROM t ORDER BY gappy DESC LIMIT 27', 'SELECT gappy FROM t ORDER BY gappy DESC NULLS LAST LIMIT 3',
  'SELECT gappy FROM t ORDER BY gappy NULLS FIRST LIMIT 27', 'SELECT gappy FROM t ORDER BY gappy LIMIT 10 OFFSET 1970',
  'SELECT day FROM t ORDER BY day FETCH FIRST 24 ROWS WITH TIES', 'SELECT flag FROM t ORDER BY flag DESC FETCH FIRST 1 ROW WITH TIES',
  'SELECT gappy FROM t ORDER BY gappy DESC FETCH FIRST 1 ROW WITH TIES', 'SELECT id FROM t ORDER BY day DESC, plain, id LIMIT 12');
\echo -- Filters, and nodes above
SELECT top('SELECT id FROM t WHERE plain = 3 ORDER BY id DESC LIMIT 5', 'SELECT id FROM t WHERE plain = 9 ORDER BY id LIMIT 5',
  'SELECT id FROM t WHERE id < 1000 ORDER BY ts DESC LIMIT 5', 'SELECT id FROM t WHERE (small, id) < (70, 703) ORDER BY small DESC, id DESC LIMIT 5',
  'SELECT id FROM t WHERE id < 50 AND random() < 2 ORDER BY id DESC LIMIT 5', 'SELECT id FROM t ORDER BY id LIMIT 2 FOR UPDATE',
  'SELECT t.id FROM t LEFT JOIN dim ON dim.id = t.plain * 50 ORDER BY t.id DESC LIMIT 5',
  $$SELECT t.id FROM t JOIN dim USING (id) WHERE kind = 'rare' ORDER BY t.ts DESC LIMIT 1$$,
  'SELECT id, count(*) OVER () FROM t ORDER BY id LIMIT 2', 'SELECT (SELECT id FROM t WHERE id < g ORDER BY ts DESC LIMIT 1) FROM generate_series(0, 1500, 500) g',
  'SELECT id FROM parts ORDER BY ts DESC LIMIT 5', 'SELECT id FROM parts ORDER BY id LIMIT 5', 'SELECT gappy FROM parts ORDER BY gappy DESC LIMIT 30',
  'SELECT id FROM t UNION ALL SELECT gappy FROM parts ORDER BY 1 LIMIT 5');
\set ECHO all

-- A sort that spills.
CREATE TABLE wide AS SELECT noise(n, 100) COLLATE "C" AS word FROM generate_series(1, 3000) n;
CREATE INDEX ON wide USING zonemap (word) WITH (pages_per_zone = 2);
SELECT compare('SELECT word FROM wide ORDER BY word DESC LIMIT 2900', '{small}', ordered => true);

-- Only visible rows count, and a zone that is still open can hold the best.
DELETE FROM t WHERE id > 1950;
SELECT prune('SELECT id FROM t ORDER BY id DESC LIMIT 2', show => true);
INSERT INTO t (id) VALUES (-5), (7), (NULL);
SELECT compare('SELECT id FROM t ORDER BY id LIMIT 2', show => true), compare('SELECT id FROM t ORDER BY id DESC LIMIT 2', show => true);

-- An expression, and a partial index.  If only a join implies its predicate, the other rows have no place in the order.
DROP INDEX t_zones;
UPDATE t SET plain = NULL WHERE id % 2 = 0;
CREATE INDEX ON t USING zonemap ((-id)) WITH (pages_per_zone = 1);
CREATE INDEX ON t USING zonemap (scattered) WITH (pages_per_zone = 1) WHERE plain IS NOT NULL;
SELECT compare('SELECT id FROM t ORDER BY -id LIMIT 3', show => true);
SELECT compare('SELECT id FROM t WHERE plain = 1 ORDER BY scattered LIMIT 30', ordered => true);
SET enable_hashjoin = off;
SET enable_nestloop = off;
SELECT compare($$SELECT a.id FROM t a JOIN t b ON a.scattered = b.scattered AND a.plain <= b.plain ORDER BY a.scattered, 1 LIMIT 500$$, '{forced}', ordered => true);
RESET enable_hashjoin;
RESET enable_nestloop;

SET client_min_messages = warning;
DROP SCHEMA zone_test CASCADE;
