-- The statements in which the nodes can run, and the ways in which the executor drives them.
\a\t
CREATE SCHEMA interfaces;
SET search_path = interfaces, public;
SET client_min_messages = warning;

CREATE VIEW latest AS SELECT k, id, note FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts DESC, id) rn FROM facts) s WHERE rn = 1;
CREATE VIEW cells AS SELECT k, count(*) FILTER (WHERE colour = 'red')::int AS id, max(note) FILTER (WHERE colour = 'blue') AS note FROM facts GROUP BY k;
CREATE VIEW together AS TABLE latest UNION ALL TABLE cells;
SET sfopt.enabled = off;
CREATE TABLE wanted AS TABLE together;
RESET sfopt.enabled;

CREATE FUNCTION errors(got regclass) RETURNS bigint LANGUAGE plpgsql SET sfopt.enabled = off AS $$
DECLARE n bigint;
BEGIN
  EXECUTE format('SELECT count(*) FROM ((TABLE wanted EXCEPT ALL TABLE %1$s) UNION ALL (TABLE %1$s EXCEPT ALL TABLE wanted)) s', got) INTO n;
  RETURN n;
END $$;
CREATE FUNCTION planned(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
  EXECUTE 'EXPLAIN (FORMAT JSON) ' || statement INTO plan;
  RETURN (SELECT string_agg(DISTINCT label, ', ' ORDER BY label) FROM nodes(plan));
END $$;

-- Where EXPLAIN does not reach, the memory of a running node gives it away.
CREATE FUNCTION running() RETURNS bool LANGUAGE sql SET sfopt.enabled = off
RETURN EXISTS (SELECT FROM pg_backend_memory_contexts WHERE name LIKE 'sfopt%');
SELECT running();

-- Statements that write.
BEGIN;
CALL set_mode('small parallel');
SELECT planned(s) FROM unnest(ARRAY['CREATE TABLE t AS TABLE together', 'INSERT INTO wanted TABLE together',
                                    'CREATE MATERIALIZED VIEW m AS TABLE together', 'DECLARE c SCROLL CURSOR FOR TABLE together']) s;
CREATE TABLE created AS TABLE together;
CREATE TABLE inserted (LIKE wanted);
INSERT INTO inserted TABLE together;
CREATE MATERIALIZED VIEW refreshed AS TABLE together WITH NO DATA;
REFRESH MATERIALIZED VIEW refreshed;
SELECT errors('created'), errors('inserted'), errors('refreshed'), errors('latest');
CREATE MATERIALIZED VIEW witness AS SELECT k, (SELECT running()) FROM latest WHERE k IS NOT NULL WITH NO DATA;
CREATE UNIQUE INDEX ON witness (k);
REFRESH MATERIALIZED VIEW witness;
REFRESH MATERIALIZED VIEW CONCURRENTLY witness;
SELECT running, count(*) FROM witness GROUP BY 1;
COMMIT;

-- A statement does not see its own writes, in either pass.
CREATE TABLE log AS SELECT id, k, ts FROM facts;
BEGIN;
CALL set_mode('small');
\set update 'UPDATE log SET ts = NULL FROM (SELECT DISTINCT ON (k) id FROM log ORDER BY k, id) s WHERE log.id = s.id'
\set insert 'INSERT INTO log SELECT DISTINCT ON (k) -id, k, ts FROM log ORDER BY k, id'
\set delete 'DELETE FROM log WHERE id NOT IN (SELECT max(id) FROM log GROUP BY k)'
SELECT planned(:'update'), planned(:'insert'), planned(:'delete');
:update \; :insert;
\echo :ROW_COUNT
SELECT count(*) FROM log WHERE id < 0 AND ts IS NULL;
:delete;
SELECT count(*), count(DISTINCT k), min(id) > 0 FROM log;
COMMIT;

-- PL/pgSQL: loops, variables as parameters, and commits in the middle of a loop.
CREATE FUNCTION first_ids(n int, wanted_code int) RETURNS TABLE (g int, total bigint) LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY SELECT s.g, sum(id) FILTER (WHERE code = wanted_code)
               FROM (SELECT *, rank() OVER (PARTITION BY facts.g ORDER BY id) r FROM facts
                     WHERE id < 0 OR (SELECT running() = current_setting('sfopt.force')::bool)) s WHERE r <= n GROUP BY 1;
END $$;
SET plan_cache_mode = force_generic_plan;
SELECT compare('SELECT sum(n * g * total) FROM generate_series(1, 6) n, first_ids(n * 200, n)', '{forced, small}', show => true);
RESET plan_cache_mode;
TRUNCATE inserted;
SET sfopt.force = on;
SET work_mem = '64kB';
DO $$
DECLARE r record;
BEGIN
  FOR r IN TABLE together LOOP
    INSERT INTO inserted VALUES (r.k, r.id, r.note);
    IF r.k % 400 = 0 THEN COMMIT; END IF;
  END LOOP;
END $$;
RESET work_mem;
SELECT errors('inserted');

-- A cached plan follows the data, the table's definition and the switches.
CREATE TABLE changing AS TABLE ev;
PREPARE newest AS SELECT DISTINCT ON (k) v FROM changing WHERE k = 2 ORDER BY k, ts DESC;
EXECUTE newest;
INSERT INTO changing VALUES (2, 8, 'new');
EXECUTE newest;
ALTER TABLE changing ALTER ts TYPE numeric USING -ts;
EXECUTE newest;
SELECT planned('EXECUTE newest');
SET sfopt.enable_dedup = off;
SELECT planned('EXECUTE newest');
RESET sfopt.enable_dedup;
RESET sfopt.force;

-- Cursors: in steps, past the end, backward, rewound, and held beyond their transaction.
CREATE FUNCTION fetch_rest(c refcursor, direction text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE r record; rows text[] := '{}';
BEGIN
  FOR r IN EXECUTE format('FETCH %s FROM %I', direction, c) LOOP rows := rows || r::text; END LOOP;
  RETURN rows;
END $$;
CREATE FUNCTION is_all(rows text[], source text) RETURNS bool RETURN difference(
  ROW((run('TABLE ' || source, 'stock')).rows, NULL, NULL, NULL, NULL), ROW(rows, NULL, NULL, NULL, NULL), false) IS NULL;
CREATE FUNCTION scroll(source text, mode text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE forward text[]; backward text[];
BEGIN
  CALL set_mode(mode);
  EXECUTE 'DECLARE plain NO SCROLL CURSOR FOR TABLE ' || source;
  EXECUTE 'DECLARE scrolling SCROLL CURSOR FOR TABLE ' || source;
  forward := fetch_rest('scrolling', '7') || fetch_rest('scrolling', 'ALL');
  backward := fetch_rest('scrolling', 'BACKWARD ALL');
  ASSERT is_all(forward, source), 'forward';
  ASSERT backward = ARRAY(SELECT r FROM unnest(forward) WITH ORDINALITY u (r, n) ORDER BY n DESC), 'backward';
  ASSERT fetch_rest('scrolling', 'ABSOLUTE 900') = ARRAY[forward[900]], 'absolute';
  ASSERT is_all(fetch_rest('plain', '1') || fetch_rest('plain', '1030') || fetch_rest('plain', 'ALL') || fetch_rest('plain', 'ALL'), source), 'steps';
  EXECUTE 'CLOSE plain; CLOSE scrolling';
  RETURN planned('DECLARE c CURSOR FOR TABLE ' || source);
END $$;
SELECT source, mode, scroll(source, mode) FROM unnest('{latest, cells}'::text[]) source, unnest('{forced, small parallel}'::text[]) mode ORDER BY 1, 2;

BEGIN;
CALL set_mode('small');
DECLARE held_latest CURSOR WITH HOLD FOR TABLE latest;
DECLARE held_cells SCROLL CURSOR WITH HOLD FOR TABLE cells;
DECLARE abandoned CURSOR FOR TABLE together;
SELECT fetch_rest('held_latest', '10') AS latest, fetch_rest('held_cells', '10') AS cells \gset
-- A cursor outlives the subtransaction in which it began to read.
SAVEPOINT s;
MOVE 5 IN abandoned;
RELEASE s;
SAVEPOINT s;
MOVE 1500 IN abandoned;
RELEASE s;
MOVE 5 IN abandoned;
COMMIT;
SELECT is_all(:'latest' || fetch_rest('held_latest', 'ALL'), 'latest'), is_all(:'cells' || fetch_rest('held_cells', 'ALL'), 'cells');
CLOSE ALL;

BEGIN;
CALL set_mode('small');
DECLARE survivor CURSOR FOR TABLE together;
SAVEPOINT s;
SELECT fetch_rest('survivor', '10') AS first \gset
ROLLBACK TO s;
SELECT is_all(:'first' || fetch_rest('survivor', 'ALL'), 'together');
COMMIT;

-- Rescans with a new parameter in the scan, an argument, a key, HAVING or the select list.
SELECT compare('SELECT (SELECT sum(ts) FROM ev WHERE k = g) FROM generate_series(1, 2) g', show => true);
SELECT query, compare(format('SELECT n, s.* FROM generate_series(1, 3) n, LATERAL (%s OFFSET 0) s', query)) FROM unnest(ARRAY[
  'SELECT k, sum(qty) FROM facts WHERE g = n GROUP BY k', 'SELECT k, sum(qty * n), array_agg(DISTINCT g + n) FROM facts GROUP BY k',
  'SELECT k % n, count(*) FROM facts GROUP BY 1', 'SELECT k FROM facts GROUP BY k HAVING count(*) = n', 'SELECT count(*) + n FROM facts',
  'SELECT g, count(*) FILTER (WHERE code = n), sum(qty + (SELECT n + 1)) FROM facts GROUP BY g',
  'SELECT DISTINCT ON (k) id, n AS m FROM facts WHERE g <> n ORDER BY k, id % (n + 1), id',
  'SELECT * FROM (SELECT id, rank() OVER (PARTITION BY k ORDER BY qty % n) r FROM facts) s WHERE r = 1',
  'SELECT * FROM (SELECT id, rank() OVER (PARTITION BY g ORDER BY id) r FROM facts) s WHERE r <= n']) query;

-- Rescans without one: after all rows, after a few, and of a Gather.
SET enable_material = off;
SET enable_memoize = off;
SET enable_hashjoin = off;
CREATE VIEW ranked AS SELECT k, id FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY g) r FROM facts) s WHERE r <= 2;
CREATE VIEW joined AS SELECT k, id, name FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY id) r FROM facts LEFT JOIN dims USING (g)) s WHERE r = 1;
CREATE VIEW collected AS SELECT k, count(DISTINCT qty) AS id, string_agg(note, '' ORDER BY id), var_pop(price) FROM facts GROUP BY k;
CREATE VIEW total AS SELECT max(k) AS k, count(DISTINCT note) AS id FROM facts;
SELECT source, compare(query), compare(format('SELECT n FROM generate_series(1, 3) n WHERE EXISTS (SELECT FROM (TABLE %s OFFSET 0) s WHERE id > n OFFSET 0)', source)),
       (SELECT max(node ->> 'Actual Loops') FROM nodes((run(query, 'forced')).plan) WHERE label <> 'HeapScan') AS loops
FROM unnest('{latest, cells, ranked, joined, collected, total}'::text[]) source,
     format('SELECT n, s.* FROM generate_series(1, 3) n LEFT JOIN (TABLE %s OFFSET 0) s ON s.id <> n', source) query;
RESET enable_material;
RESET enable_memoize;
SELECT compare($$WITH RECURSIVE r (n) AS (VALUES (1) UNION SELECT n + 1 FROM (SELECT DISTINCT ON (n) n FROM r, ev ORDER BY n, ts) s WHERE n < 4) TABLE r$$, show => true);

-- The inner side of a merge join, a CTE read twice, and an early stop.
SELECT compare('SELECT f.id, l.note, c.note FROM facts f JOIN latest l USING (k) JOIN cells c USING (k)');
RESET enable_hashjoin;
SELECT compare('WITH t AS MATERIALIZED (TABLE together) SELECT a.id, b.id FROM t a JOIN t b USING (k)');
SELECT source, n, compare(format('SELECT 1 FROM (TABLE %s LIMIT %s) s', source, n))
FROM unnest('{latest, cells}'::text[]) source, unnest('{1, 1100}'::int[]) n ORDER BY 1, 2;

-- Workers that were planned but not to be had, and compiled expressions.
SELECT source, compare('TABLE ' || source, '{no workers, jit}') FROM unnest('{together, ranked, collected, total}'::text[]) source;

-- A parallel plan of which only one row is wanted runs without shared memory.
BEGIN;
CALL set_mode('small parallel');
DO $$
DECLARE n bigint;
BEGIN
  SELECT sum(id) INTO n FROM together;
  ASSERT n = (SELECT sum(id) FROM wanted);
END $$;
SELECT planned('SELECT sum(id) FROM together');
COMMIT;

-- Rows of another table can be locked beside the node.
SELECT compare('SELECT dims.g FROM dims JOIN latest ON k = g FOR UPDATE OF dims', '{forced}');

DROP SCHEMA interfaces CASCADE;
