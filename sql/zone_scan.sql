-- SfoptZoneScan as a plan node: parameters, rescans, cursors, writes, partitions, workers and security.
\a\t
\set ECHO none
\i test/zones.sql
\set ECHO all
SET sfopt.force = on;
SET max_parallel_workers_per_gather = 0;
EXPLAIN (COSTS OFF) SELECT id FROM t WHERE id < 20 AND plain = 1;
SELECT prune('SELECT * FROM t WHERE id BETWEEN 95 AND 1204 AND plain = 1', '{forced, small, parallel, small parallel, no workers, jit}');
SELECT prune('SELECT id FROM t WHERE id = 5', '{default}');
SET sfopt.enable_zonemap = off;
SELECT prune('SELECT id FROM t WHERE id = 5'), prune('SELECT count(*) FROM t');
RESET sfopt.enable_zonemap;

-- System columns and whole rows.
SELECT prune('SELECT t, ctid, xmin::text, tableoid FROM t WHERE id < 25', '{forced, parallel}');
SELECT prune($$SELECT id FROM t WHERE id < 25 AND ctid > '(1,5)' AND t::text LIKE '%n00%' AND tableoid > 0$$);
SELECT prune('SELECT count(t), max(ctid) FROM t WHERE id < 25', show => true);
SELECT prune('SELECT parts, tableoid FROM parts WHERE gappy BETWEEN 690 AND 710');

-- Bounds known at run time.  A prepared statement keeps the plan that it got first.
SELECT prune('SELECT id FROM t WHERE id > (SELECT max(id) - 520 FROM dim)', '{forced, parallel}');
SELECT prune($$SELECT id FROM t WHERE ts < now() - (now() - '2030-01-02 00:00+00') + interval '90 minutes'$$);
SELECT prune('SELECT id FROM t WHERE id < 11 + 0 * random()');
SET plan_cache_mode = force_generic_plan;
CREATE FUNCTION generic(query text, VARIADIC calls text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  call text;
  stock outcome;
  other outcome;
BEGIN
  EXECUTE 'PREPARE stock AS ' || query;
  EXECUTE 'PREPARE other AS ' || query;
  FOREACH call IN ARRAY calls LOOP
    stock := run(format('EXECUTE stock (%s)', call), 'stock');
    other := run(format('EXECUTE other (%s)', call), 'forced');
    RETURN NEXT call || ' => ' || coalesce('MISMATCH: ' || difference(stock, other, false), 'error ' || stock.error,
                                           cardinality(stock.rows) || ' rows; scans ' || (fates(other.plan)).scanned);
  END LOOP;
  DEALLOCATE stock;
  DEALLOCATE other;
END $$;
SELECT generic('SELECT id FROM t WHERE id BETWEEN $1 AND $1 + 9', '1', '995', 'NULL', '2147483647');
SELECT generic('SELECT id FROM t WHERE id = ANY ($1)', $$'{1, 2000}'$$, $$'{}'$$, 'NULL', $$'{NULL}'$$);
SELECT generic('SELECT id FROM t WHERE name LIKE $1', $$'n001%'$$, $$'%7'$$, 'NULL');
SELECT generic('SELECT count(*) FROM parts WHERE id > $1 AND gappy < $2', '1400, 1425', '0, 5', '9999, 9999');

-- An operand fails only if a row gets as far as it.
SELECT generic('SELECT id FROM t WHERE $1 = 0 OR id < 100 / $1', '0', '10');
SELECT generic('SELECT id FROM t WHERE id < 100 / $1', '0', '10');
SELECT generic('SELECT id FROM t WHERE plain = 9 AND id < 100 / $1', '0', '10');
SELECT generic('SELECT count(*) FROM t WHERE plain = 9 AND id < 100 / $1', '0');
SELECT generic('SELECT id FROM t WHERE plain % 7 > 9 AND id < 100 / $1', '0');
SELECT generic('SELECT id FROM t WHERE id < 50 AND (plain < 9 OR id < 100 / $1)', '0');
SELECT generic('SELECT id FROM t WHERE id < 11 AND (id < 5 OR id < 100 / $1) LIMIT 4', '0');
SELECT generic('SELECT id FROM t WHERE plain = 9 AND day < $1::text::date', $$'soon'$$);
SELECT generic($$SELECT id FROM t WHERE plain = 9 AND ts AT TIME ZONE $1::text < '2030-01-02'$$, $$'Nowhere/Land'$$);
-- These hold more than memory when they fail: a query of their own, a row type, a catalog entry.
CREATE FUNCTION share(n int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS 'BEGIN RETURN (SELECT 100 / n FROM dim LIMIT 1); END';
SELECT generic('SELECT id FROM t WHERE plain = 9 AND id < share($1)', '0', '10');
SELECT generic('SELECT id FROM t WHERE id < share($1)', '0', '10');
SELECT generic('SELECT id FROM t WHERE plain = 9 AND id < ($1::text::pg_am).oid::int', $$'(x,,,)'$$);
RESET plan_cache_mode;
SELECT prune($$SELECT id FROM t WHERE plain = 9 AND ts AT TIME ZONE (current_user || 1 / (length(current_user) * 0)) < '2030-01-02'$$);
SELECT prune('SELECT (SELECT count(*) FROM t WHERE id < share(g)) FROM generate_series(1, 3) g', '{forced, jit, parallel}', show => true);
SELECT prune('SELECT count(*) FROM generate_series(0, 1) g, LATERAL (SELECT FROM t WHERE plain > g + 9 AND id < 100 / g OFFSET 0) s', '{parallel}');
SELECT prune('SELECT (SELECT count(*) FROM t WHERE plain > g + 9 AND id < 100 / g) FROM generate_series(0, 1) g');
SELECT prune('SELECT id FROM t WHERE id > 9999 AND big < (SELECT id FROM dim)');

-- So does a qual.
SELECT prune('SELECT id FROM t WHERE id < 11 AND 1 / (id - 8) < 5 LIMIT 7');
SELECT prune('SELECT id FROM t WHERE id < 11 AND 1 / (id - 8) < 5 LIMIT 8');
SELECT prune('SELECT 1 / (id - 8) FROM t WHERE id < 11 LIMIT 7');
SELECT prune('SELECT EXISTS (SELECT FROM t WHERE id < 11 AND 1 / (id - 8) < 5)', show => true);

-- Rescans, some after an early stop.
SELECT prune('SELECT (SELECT array_agg(id) FROM t WHERE id BETWEEN g AND g + 1) FROM unnest(ARRAY[5, 1500, NULL, 5]) g', show => true);
SELECT compare('SELECT (SELECT id FROM t WHERE name > g LIMIT 1) FROM unnest(ARRAY[''n1000'', ''n0005'', ''x'']) g', show => true);
SELECT prune('SELECT (SELECT sum(plain) FROM t WHERE id = (SELECT g + 1)) FROM generate_series(100, 300, 100) g', show => true);
SELECT prune('SELECT id FROM t WHERE id < 30 AND plain IN (SELECT d.id / 50 FROM dim d WHERE d.id < t.id * 10)');
SELECT prune('WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT (SELECT id * 3 FROM t WHERE id = n) FROM r WHERE n < 2000) TABLE r');
SET enable_material = off;
SELECT compare('SELECT * FROM (VALUES (1), (2)) v (n) LEFT JOIN (SELECT sum(plain) FROM t WHERE id < 1000) s ON sum > n', '{parallel}');
-- Without a match the join reads to the end, so every worker has handed in its counts.
SELECT prune('SELECT * FROM (VALUES (1), (2)) v (n) LEFT JOIN (SELECT sum(plain) FROM t WHERE id < 1000) s ON sum < n', '{parallel}');
RESET enable_material;

-- Partitions and children.
SELECT prune($$SELECT id FROM parts WHERE ts BETWEEN '2030-01-29 00:00+00' AND '2030-01-31 00:00+00'$$, '{forced, parallel, small parallel}');
SELECT prune('SELECT id FROM parts WHERE id BETWEEN (SELECT 1395) AND (SELECT 1405)');
CREATE TABLE parent (id int);
CREATE TABLE child (extra int, id int) WITH (fillfactor = 10);
ALTER TABLE child INHERIT parent;
INSERT INTO parent VALUES (1), (500);
INSERT INTO child SELECT 0, generate_series(1, 500);
CREATE INDEX ON parent USING zonemap (id);
SELECT prune('SELECT id FROM parent WHERE id = 500'), prune('SELECT count(*) FROM parent', show => true);
CREATE INDEX ON child USING zonemap (id) WITH (pages_per_zone = 1);
SELECT prune('SELECT id FROM parent WHERE id = 500'), prune('SELECT id FROM ONLY parent WHERE id = 500');
SELECT prune('SELECT id FROM t WHERE id < 5 UNION ALL SELECT gappy FROM parts WHERE gappy > 1995');
SELECT prune('SELECT id FROM t TABLESAMPLE SYSTEM (100) WHERE id < 5');

-- Beneath the other nodes.
SELECT prune('SELECT plain, count(*), sum(num) FROM t WHERE id BETWEEN 95 AND 304 GROUP BY 1', '{forced, small, parallel, small parallel}');
SELECT prune('SELECT DISTINCT ON (plain) * FROM t WHERE id BETWEEN 95 AND 304 ORDER BY plain, ts DESC', '{forced, small, parallel, small parallel}');
SELECT prune('SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY plain ORDER BY id) r FROM parts WHERE gappy > 690 AND gappy < 720) s WHERE r = 1',
             '{forced, parallel}');

-- SERIALIZABLE reads everything.
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT prune('SELECT id FROM t WHERE id = 5'), prune('SELECT count(*) FROM t'), prune('SELECT id FROM t ORDER BY id LIMIT 1');
SELECT mode FROM pg_locks WHERE relation = 't'::regclass AND mode = 'SIReadLock' AND locktype = 'relation' AND pid = pg_backend_pid();
COMMIT;

-- Row security and privileges.
CREATE ROLE regress_zone_reader;
GRANT USAGE ON SCHEMA zone_test TO regress_zone_reader;
GRANT SELECT (id, ts, plain) ON t TO regress_zone_reader;
CREATE FUNCTION peek(id int) RETURNS bool LANGUAGE plpgsql COST 0.001 AS 'BEGIN ASSERT id <= 95; RETURN true; END';
SET ROLE regress_zone_reader;
SELECT prune('SELECT max(id) FROM t', show => true);
SELECT max(big) FROM t;
SELECT count(*) FROM t WHERE big > 5;
RESET ROLE;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY early ON t USING (id <= 95);
SET ROLE regress_zone_reader;
SELECT prune('SELECT count(*), max(id) FROM t', show => true);
SELECT prune('SELECT id FROM t WHERE id > 80 AND peek(id)');
SELECT prune($$SELECT id FROM t WHERE ts::date = '2030-01-02'$$);
SELECT prune('SELECT id FROM t WHERE peek(id) ORDER BY id DESC LIMIT 1', show => true);
RESET ROLE;
ALTER POLICY early ON t USING (id + 0 <= 95);
SET ROLE regress_zone_reader;
SELECT prune('SELECT count(*), max(id) FROM t', show => true), prune('SELECT id FROM t WHERE id > 80 AND peek(id)');
RESET ROLE;
DROP OWNED BY regress_zone_reader;
DROP ROLE regress_zone_reader;

-- Cursors.
CREATE FUNCTION scans(statement text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  plan jsonb;
BEGIN
  EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || statement INTO plan;
  RETURN (fates(plan)).scanned;
END $$;
SELECT scans('DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t WHERE id > 1995'), scans('DECLARE c CURSOR FOR SELECT id FROM t WHERE id > 1995');
BEGIN;
DECLARE implicit CURSOR FOR SELECT id FROM t WHERE id > 1995;
FETCH 3 FROM implicit;
FETCH BACKWARD 2 FROM implicit;
DECLARE sorted CURSOR FOR SELECT id FROM t WHERE id > 1995 ORDER BY id DESC LIMIT 3;
FETCH 2 FROM sorted;
FETCH BACKWARD 1 FROM sorted;
DECLARE grouped CURSOR FOR SELECT small, count(*) FROM t GROUP BY 1 ORDER BY 1 LIMIT 3;
FETCH 2 FROM grouped;
FETCH BACKWARD 1 FROM grouped;
DECLARE scrolling SCROLL CURSOR FOR SELECT t.id FROM t JOIN dim USING (id) WHERE kind = 'rare';
FETCH LAST FROM scrolling;
FETCH PRIOR FROM scrolling;
DECLARE held NO SCROLL CURSOR WITH HOLD FOR SELECT id FROM t WHERE id BETWEEN 9 AND 12;
FETCH 1 FROM held;
COMMIT;
FETCH ALL FROM held;
FETCH 1 FROM held;
CLOSE held;
BEGIN;
DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t WHERE id BETWEEN 10 AND 12;
FETCH 2 FROM c;
UPDATE t SET id = -id WHERE CURRENT OF c RETURNING id;
FETCH ALL FROM c;
DECLARE locking CURSOR FOR SELECT id FROM parts WHERE gappy IN (5, 705) FOR UPDATE;
FETCH 2 FROM locking;
DELETE FROM parts WHERE CURRENT OF locking RETURNING id;
ROLLBACK;

-- Writes, which must not meet their own rows.
SELECT scans('SELECT id FROM t WHERE id BETWEEN 21 AND 35 FOR UPDATE') < 4;
SELECT scans('DELETE FROM t WHERE id BETWEEN 101 AND 120') < 4;
SELECT scans('MERGE INTO t USING (VALUES (301), (302), (-1)) v (id) ON t.id = v.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (v.id)') < 4;
SELECT scans($$DELETE FROM t USING dim WHERE t.id = dim.id AND kind = 'rare'$$) < 5;
SELECT scans('UPDATE t SET id = id + 5 WHERE id > 1980') < 5;
SELECT scans('UPDATE parts SET id = id + 700 WHERE gappy BETWEEN 691 AND 710') < 10;
SET sfopt.enabled = off;
SELECT count(*), sum(id), 2001000 - 2210 - 603 - 1 - 1650 + 100 FROM t;
SELECT count(*), sum(id), 2001000 + 20 * 700 FROM parts;
RESET sfopt.enabled;
SELECT compare('SELECT id FROM t WHERE id > 2000 OR id < 0', show => true);

SET client_min_messages = warning;
DROP SCHEMA zone_test CASCADE;
