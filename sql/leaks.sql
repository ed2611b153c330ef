-- Memory stays flat over 100,000 executions of a prepared statement, for each node.
\a\t
CREATE SCHEMA leaks;
SET search_path = leaks, public;
CREATE TABLE zoned WITH (fillfactor = 10, autovacuum_enabled = off) AS SELECT n AS id, n::text AS name FROM generate_series(1, 60) n;
CREATE INDEX ON zoned USING zonemap (id, name) WITH (pages_per_zone = 1);
CREATE TABLE indexed AS TABLE ev;
CREATE INDEX ON indexed (k, v);
CALL outlive_snapshots();
VACUUM ANALYZE zoned, indexed;
SET sfopt.force = on;
SET plan_cache_mode = force_generic_plan;
SET max_parallel_workers_per_gather = 0;
SET jit = off;

-- Names the nodes that run, and what the backend gains after the first thousand executions.
CREATE FUNCTION growth(query text, executions int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  labels text;
  samples numeric[];
BEGIN
  EXECUTE 'PREPARE probe (int) AS ' || query;
  SELECT string_agg(DISTINCT label, ', ' ORDER BY label) INTO labels FROM nodes((run('EXECUTE probe (5)', 'forced')).plan);
  FOR i IN 1 .. executions LOOP
    EXECUTE format('EXECUTE probe (%s)', i % 7);
    IF i IN (500, 1000, executions) THEN
      samples := samples || (SELECT sum(used_bytes) FROM pg_backend_memory_contexts);
    END IF;
  END LOOP;
  DEALLOCATE probe;
  RETURN labels || ': ' || CASE WHEN samples[3] - samples[2] < 20000 THEN 'flat' ELSE format('GROWS by %s bytes', samples[3] - samples[2]) END;
END $$;
SELECT growth('SELECT DISTINCT ON (k) * FROM ev WHERE ts <> $1 ORDER BY k, v', 100000);
SELECT growth('SELECT DISTINCT ON (k) * FROM indexed WHERE ts <> $1 ORDER BY k, v', 100000);
SELECT growth($$SELECT k, max(v) FILTER (WHERE ts = $1), sum(ts) FILTER (WHERE ts = 4), mode() WITHIN GROUP (ORDER BY v) FROM ev GROUP BY k$$, 100000);
SELECT growth('SELECT name FROM zoned WHERE id = $1', 100000);

-- Their other ways of working.
SELECT growth(query, 5000) FROM unnest(ARRAY[
  'SELECT count(*), max(name) FROM zoned WHERE id > $1', 'SELECT name FROM zoned WHERE id > $1 ORDER BY id DESC LIMIT 1',
  'SELECT name FROM zoned JOIN ev ON id = ts WHERE k <> $1', 'SELECT k, count(DISTINCT v), stddev(ts + $1) FROM ev GROUP BY ROLLUP (k)',
  'SELECT * FROM (SELECT v, rank() OVER (PARTITION BY k ORDER BY ts) r FROM ev) s WHERE r <= $1']) query;

SET client_min_messages = warning;
DROP SCHEMA leaks CASCADE;
