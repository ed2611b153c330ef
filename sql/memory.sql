-- The nodes keep to the hash memory limit, however wrong the estimates.
\a\t
CREATE SCHEMA memory;
SET search_path = memory, public;

-- The planner expects one group where there are tens of thousands.
CREATE TABLE big WITH (autovacuum_enabled = off) AS
SELECT n AS id, die(n, 1, 30000) AS k, die(n, 2, 200) AS code, n % 97 AS qty, md5((n / 2)::text) AS name FROM generate_series(1, 60000) n;
ALTER TABLE big ALTER k SET (n_distinct = 1), ALTER name SET (n_distinct = 1);
CREATE TABLE bulky AS SELECT n AS id, n % 700 AS k, noise(n, 1500) AS body FROM generate_series(1, 2000) n;
ANALYZE big, bulky;

-- The limit is work_mem times two.
CREATE FUNCTION usage(query text, mode text) RETURNS text LANGUAGE sql SET work_mem = '512kB' SET hash_mem_multiplier = 2 AS $$
  SELECT concat_ws(', ', label, CASE WHEN (node -> 'Parallel Aware')::bool THEN 'workers' END,
                   CASE WHEN node -> 'Disk Usage' > '0' THEN 'spills' END,
                   CASE WHEN (node -> 'Peak Memory Usage')::int BETWEEN 1 AND 1024 THEN 'within the limit'
                        ELSE format('USES %s kB', node -> 'Peak Memory Usage') END)
  FROM nodes((run(format('SELECT FROM (%s OFFSET 0) s WHERE s IS NULL', query), mode)).plan) WHERE label <> 'HeapScan'
$$;

CREATE TABLE queries (name, query) AS VALUES
  ('integer keys', 'SELECT k, count(*), sum(qty) FROM big GROUP BY k'),
  ('long keys', 'SELECT name, max(qty) FROM big GROUP BY name'),
  ('generic keys', 'SELECT k::numeric, max(name) FROM big GROUP BY 1'),
  ('growing states', 'SELECT code, string_agg(name, name ORDER BY id) FROM big GROUP BY code'),
  ('one huge state', 'SELECT count(DISTINCT name) FROM big'),
  ('pivot', format('SELECT k %% 1000, %s FROM big GROUP BY 1', series('sum(qty) FILTER (WHERE code = #)', 1, 100))),
  ('latest', 'SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY id DESC) r FROM big) s WHERE r = 1'),
  ('long sort keys', 'SELECT * FROM (SELECT *, dense_rank() OVER (PARTITION BY k ORDER BY name) r FROM big) s WHERE r <= 2'),
  ('long lists', 'SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY code ORDER BY id DESC) r FROM big) s WHERE r <= 1000'),
  ('ties', 'SELECT * FROM (SELECT id, rank() OVER (PARTITION BY qty) r FROM big) s WHERE r = 1'),
  ('bulky keys', 'SELECT body, count(*) FROM bulky GROUP BY body'),
  ('bulky payload', 'SELECT DISTINCT ON (id) * FROM bulky LEFT JOIN dims ON g = k ORDER BY id');
SELECT name, usage(query, 'forced'), usage(query, 'parallel'), compare(query, '{small}') FROM queries;

-- What a pivot spills follows its input, not groups times columns.
SELECT mode, node -> 'Rows In', (node -> 'Disk Usage')::int * 1024 BETWEEN 1 AND 32 * 60000
FROM unnest('{small, small parallel}'::text[]) mode,
     nodes((run(format('SELECT FROM (SELECT k %% 5000, %s FROM big GROUP BY 1 OFFSET 0) s WHERE s IS NULL',
                       series('sum(CASE WHEN code = # THEN qty ELSE 0 END)', 1, 200)), mode)).plan)
WHERE label <> 'HeapScan';

-- What the server has allocated, as opposed to what the node counts.
CREATE FUNCTION allocated() RETURNS numeric RETURN (SELECT sum(total_bytes) FROM pg_backend_memory_contexts);
CREATE FUNCTION held(query text) RETURNS numeric LANGUAGE plpgsql SET work_mem = '512kB' SET sfopt.force = on AS $$
DECLARE
  c refcursor;
  before numeric;
  growth numeric;
BEGIN
  OPEN c NO SCROLL FOR EXECUTE query;
  before := allocated();
  MOVE 100 FROM c;
  growth := allocated() - before;
  CLOSE c;
  RETURN growth;
END $$;
SELECT name, CASE WHEN kb <= 2048 THEN 'at most twice the limit' ELSE kb || ' kB' END
FROM queries, round(held(query) / 1024) kb;

-- A batch of bulky values is not unpacked all at once, even after a run of short ones.  The probe looks while one is at work.
CREATE TABLE packed AS SELECT n AS id, repeat('x', CASE WHEN n > 3000 THEN 100000 ELSE 1 END) AS body FROM generate_series(1, 3400) n;
CREATE TABLE all_packed AS SELECT * FROM packed WHERE id > 3000;
CREATE FUNCTION probe(id int, body text, baseline numeric) RETURNS numeric LANGUAGE plpgsql STABLE
AS 'BEGIN RETURN CASE WHEN id % 50 = 0 THEN allocated() - baseline END; END';
SET sfopt.force = on;
SELECT allocated() AS baseline \gset
SELECT max(probe(id, body || '!', :baseline)) < 16 * 1024 * 1024 FROM all_packed;
SELECT max(probe(id, body || '!', :baseline)) < 16 * 1024 * 1024 FROM packed;
SELECT max(bytes) < 16 * 1024 * 1024 FROM (SELECT max(probe(id, '', :baseline)) bytes FROM all_packed GROUP BY body || id) s;
RESET sfopt.force;

-- Neither repeated executions nor rescans leak.
CREATE FUNCTION execution_growth() RETURNS numeric LANGUAGE plpgsql SET sfopt.force = on AS $$
DECLARE samples numeric[];
BEGIN
  FOR i IN 1..1500 LOOP
    PERFORM DISTINCT ON (k) * FROM ev ORDER BY k, v;
    PERFORM k, count(DISTINCT ts), max(v) FILTER (WHERE v = 'a'), sum(ts) FILTER (WHERE v = 'b') FROM ev GROUP BY k;
    IF i % 500 = 0 THEN samples := samples || allocated(); END IF;
  END LOOP;
  RETURN samples[3] - samples[2];
END $$;
SELECT execution_growth() < 20000;
CREATE FUNCTION rescan_growth(query text) RETURNS numeric LANGUAGE plpgsql SET sfopt.force = on SET jit = off AS $$
DECLARE samples numeric[];
BEGIN
  EXECUTE format('SELECT ARRAY(SELECT allocated() FROM generate_series(1, 3000) n
                               WHERE n %% 1000 = (SELECT 0 FROM (%s OFFSET 0) s WHERE n > 0 OFFSET 1 LIMIT 1))', query) INTO samples;
  RETURN samples[3] - samples[2];
END $$;
SELECT query, rescan_growth(query) < 20000
FROM unnest(ARRAY['SELECT DISTINCT ON (k) v FROM ev WHERE ts <> n ORDER BY k, v',
                  'SELECT v FROM (SELECT v, rank() OVER (PARTITION BY k ORDER BY v) r FROM ev WHERE ts <> n) s WHERE r < 20',
                  'SELECT v FROM (SELECT v, rank() OVER (PARTITION BY k ORDER BY v) r FROM ev) s WHERE r < 20',
                  'SELECT max(v) || count(DISTINCT ts) FROM ev WHERE ts <> n GROUP BY k']) query;

SET client_min_messages = warning;
DROP SCHEMA memory CASCADE;
