-- Totals from the summaries of exact zones.
\a\t
\set ECHO none
\i test/zones.sql
\set ECHO all
CREATE FUNCTION totals(VARIADIC queries text[]) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT query || ' => ' || prune(query, show => true) FROM unnest(queries) query
$$;
SET timezone = 'UTC';
SET datestyle = ISO;
SELECT prune('SELECT count(*), sum(big), avg(num), min(name) FROM t', '{default, forced, small, parallel, small parallel, no workers, jit}', show => true);
SELECT prune('SELECT count(*), sum(gappy), max(ts) FROM parts WHERE gappy > 15', '{default, forced, parallel, small parallel}', show => true);
CREATE TABLE odd (i bigint, f float8, n numeric, v varchar(200) COLLATE "C", pad char(1500) DEFAULT '');
INSERT INTO odd SELECT i::bigint, f::float8, n::numeric, w FROM (VALUES
  (1, '9223372036854775807', '-0', '1.5', 'apple'), (2, '9223372036854775807', '2', '2.250', 'Pear'), (3, '-5', 'NaN', '1e60', repeat('z', 100)),
  (4, NULL, NULL, NULL, NULL), (5, '0', '-0', 'NaN', 'b')) v (k, i, f, n, w), generate_series(1, 5) ORDER BY k;
CREATE INDEX ON odd USING zonemap (i, f, n, v) WITH (pages_per_zone = 1);
CALL outlive_snapshots();
VACUUM odd;
\set ECHO none
SELECT totals('SELECT count(*), count(1), count(gappy), count(name) FROM t', 'SELECT count(NULL) FROM t', 'SELECT max(name COLLATE "POSIX"), count(*) FROM t',
  'SELECT min(id), max(big), min(small), max(ts), min(day), max(num), min(f8), max(name), min(gappy) FROM t',
  'SELECT sum(small), sum(id), sum(big), sum(num), sum(gappy) FROM t', 'SELECT avg(small), avg(id), avg(big), avg(num), avg(gappy) FROM t',
  'SELECT count(*), min(id), sum(id) FROM t WHERE id BETWEEN 95 AND 1204', $$SELECT count(*) FROM t WHERE ts::date BETWEEN '2030-01-10' AND '2030-01-19'$$,
  $$SELECT count(*) FROM t WHERE name LIKE 'n1%'$$, 'SELECT count(*), count(gappy), min(gappy), sum(gappy), avg(gappy) FROM t WHERE gappy IS NULL',
  'SELECT count(*) FROM t WHERE gappy <> 0', 'SELECT count(*) FROM t WHERE id NOT IN (5, 1500)', 'SELECT count(*), max(id), sum(id) FROM t WHERE id > 9999',
  'SELECT count(*) FROM t WHERE id < 95 OR flag', 'SELECT max(id) - min(id), count(*) > 5 FROM t HAVING sum(id) > 0',
  'SELECT (SELECT count(*) FROM t WHERE id <= g) FROM generate_series(0, 1000, 500) g',
  'SELECT count(*), max(x) FROM (SELECT id FROM t UNION ALL SELECT gappy FROM parts UNION ALL SELECT id FROM dim) s (x)');
\echo -- The summaries do not know these
SELECT totals('SELECT count(*) FROM t WHERE id > 1000 AND plain = 1', 'SELECT count(*), max(plain) FROM t WHERE id > 1000',
  'SELECT sum(f8) FROM t WHERE id > 1000', 'SELECT count(DISTINCT small) FROM t WHERE id > 1000', 'SELECT sum(id + 1) FROM t WHERE id > 1000',
  'SELECT count(*) FILTER (WHERE plain = 1) FROM t WHERE id > 1000', 'SELECT flag, count(*) FROM t WHERE id > 1000 GROUP BY 1',
  'SELECT count(*), max(id::oid) FROM t WHERE id > 1000',
  'SELECT count(*), stddev(id)::int FROM t WHERE id > 1000', 'SELECT count(*) FROM (SELECT FROM t WHERE id > 1990 LIMIT 5) s');
\echo -- Overflow, scales, NaN, -0 and shortened bounds
SELECT totals('SELECT sum(i), avg(i) FROM odd', 'SELECT count(*), min(f), max(f) FROM odd', 'SELECT sum(n), avg(n) FROM odd WHERE n < 5',
  'SELECT sum(n) FROM odd WHERE i <> 0', 'SELECT sum(n), max(n), min(n) FROM odd',
  'SELECT count(*), min(v), length(max(v)) FROM odd');
\set ECHO all

-- The entry over a whole leaf knows as well which of its bounds are not values.
CREATE TABLE loose (f float8, v text COLLATE "C", n numeric, pad char(1500) DEFAULT '');
INSERT INTO loose SELECT CASE n WHEN 7 THEN '-0' ELSE n::float8 END, CASE n WHEN 17 THEN repeat('z', 100) ELSE 'a' END, CASE n WHEN 27 THEN 0.001 ELSE 1 END
FROM generate_series(1, 500) n;
CREATE INDEX ON loose USING zonemap (f, v, n) WITH (pages_per_zone = 1);
CALL outlive_snapshots();
VACUUM loose;
SELECT prune('SELECT count(*), min(f), length(max(v)), sum(n) FROM loose', show => true);

-- A bound is no answer once its row is gone, until VACUUM has been there.
DELETE FROM t WHERE id IN (1, 1000, 2000);
SELECT prune('SELECT count(*), min(id), max(id), sum(id) FROM t', show => true);
CALL outlive_snapshots();
VACUUM (INDEX_CLEANUP ON) t;
SELECT prune('SELECT count(*), min(id), max(id), sum(id) FROM t', show => true);

-- A cursor's snapshot is older than the delete.
BEGIN;
SET LOCAL sfopt.force = on;
DECLARE c NO SCROLL CURSOR FOR SELECT count(*) FROM t;
DELETE FROM t WHERE id <= 100;
FETCH c;
SELECT prune('SELECT count(*) FROM t', show => true);
ROLLBACK;

-- A partial index answers nothing.
DROP INDEX t_zones;
CREATE INDEX ON t USING zonemap (id) WITH (pages_per_zone = 1) WHERE plain = 1;
SELECT prune('SELECT count(*) FROM t WHERE plain = 1 AND id > 1000', show => true), prune('SELECT count(*) FROM t', show => true);

SET client_min_messages = warning;
DROP SCHEMA zone_test CASCADE;
