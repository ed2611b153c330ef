-- Which rows are stored, how they come back, and how a hit shows.
\a\t
CREATE SCHEMA cache_results;
SET search_path = cache_results, public;
SET client_min_messages = warning;
\set ECHO none
\i test/cache.sql
\set ECHO all
CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT k, 'v' || k AS v FROM generate_series(1, 3) k;
CREATE FUNCTION top_node(options text, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  plan jsonb;
BEGIN
  EXECUTE format('EXPLAIN (%s, FORMAT JSON) %s', options, query) INTO plan;
  RETURN concat_ws(' ', coalesce(plan #>> '{0, Plan, Custom Plan Provider}', plan #>> '{0, Plan, Node Type}'), (plan #> '{0, Plan, Actual Rows}')::numeric::int);
END $$;
SET sfopt.result_cache_min_duration = 0;

-- It is off by default, and with the rest of sfopt.
SELECT ask('TABLE t');
SET sfopt.use_cached_result = on;
SET sfopt.enabled = off; SELECT ask('TABLE t'); RESET sfopt.enabled;

-- The view, and EXPLAIN, which shows the real plan unless it runs the query.
SELECT v FROM t ORDER BY k DESC;
SELECT role = current_user::regrole, query, relations, rows, bytes, run_ms >= 0, hits, last_hit_at, extract(epoch FROM expires_at - stored_at) / 3600 = 24 FROM sfopt.result_cache;
SELECT v FROM t ORDER BY k DESC;
SELECT top_node(options, 'SELECT v FROM t ORDER BY k DESC') FROM unnest('{ANALYZE, "ANALYZE, VERBOSE", VERBOSE}'::text[]) options;
SELECT hits, last_hit_at >= stored_at FROM sfopt.result_cache;

-- verify and profile run the query, and those in its functions too.
CREATE FUNCTION inside() RETURNS bigint LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT count(*) FROM t); END';
SELECT inside(), inside(); SELECT v FROM t ORDER BY k DESC; SELECT hits();
SELECT same, rewrites FROM unnest('{SELECT v FROM t ORDER BY k DESC, SELECT inside()}'::text[]) query, sfopt.verify(query);
SELECT count(*) FROM unnest('{SELECT v FROM t ORDER BY k DESC, SELECT inside()}'::text[]) query, sfopt.profile(query);
SELECT hits();
SHOW sfopt.use_cached_result;

-- Other ways to run a query.  A column has the type that planning would give it.
SELECT sfopt.clear_result_cache();
COPY (SELECT k, coalesce(NULL, v::varchar(5)) AS v FROM t) TO STDOUT;
COPY (SELECT k, coalesce(NULL, v::varchar(5)) AS v FROM t) TO STDOUT;
CREATE TABLE copied AS SELECT k, coalesce(NULL, v::varchar(5)) AS v FROM t;
SELECT hits(), format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'copied'::regclass AND attname = 'v';
TABLE copied;

-- Cursors neither store nor hit, so they can still go backward and be updated through.
SELECT sfopt.clear_result_cache();
BEGIN; DECLARE c CURSOR FOR TABLE t; FETCH ALL c; COMMIT;
SELECT count(*) FROM sfopt.result_cache;
TABLE t;
BEGIN; DECLARE c CURSOR FOR TABLE t; FETCH 2 c; FETCH PRIOR c; DELETE FROM t WHERE CURRENT OF c RETURNING k; ROLLBACK;
SELECT hits();

-- A run that stops early or fails stores nothing.
CREATE FUNCTION first_row() RETURNS int LANGUAGE plpgsql AS 'DECLARE n int; BEGIN SELECT k FROM t INTO n; RETURN n; END';
CREATE FUNCTION by_rows() RETURNS SETOF int LANGUAGE sql STABLE AS 'SELECT k FROM t';
SELECT first_row(); SELECT by_rows();
SELECT 6 / (3 - k) FROM t;
SELECT count(*) FROM sfopt.result_cache;
SELECT k FROM t;
SELECT first_row(); SELECT by_rows();
SELECT hits();

-- Rows that workers made.
BEGIN;
CALL set_mode('parallel');
SELECT top_node('ANALYZE', 'SELECT k, count(*) FROM facts GROUP BY k') FROM generate_series(1, 2);
SELECT ask('SELECT g, count(*) FROM facts GROUP BY g');
COMMIT;

-- Toasted values are stored whole, and expanded ones flat.
CREATE TABLE wide WITH (autovacuum_enabled = off) AS SELECT noise(1, 50000) AS plain, repeat('x', 1000000) AS compressed, ARRAY[1] AS list;
\set wide 'SELECT plain, compressed, array_append(list, 2) AS list, wide AS whole FROM wide \\gset'
:wide
\set first :plain:compressed:list:whole
:wide
SELECT :'first' = concat(:'plain', :'compressed', :'list', :'whole'), hits, bytes BETWEEN 100000 AND 150000 FROM sfopt.result_cache WHERE relations = '{wide}';

-- A function can hit, store and plan after all any number of times in one statement, in flat memory.
CREATE FUNCTION above(n int) RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM t WHERE k > n';
CREATE FUNCTION memory(n int) RETURNS numeric LANGUAGE sql AS 'SELECT sum(used_bytes) FROM pg_backend_memory_contexts';
SELECT inside();
SELECT max(used) - min(used) < 20000, sum(count)
FROM (SELECT above(n / 2) + inside() + CASE WHEN n % 4 = 1 THEN length(sfopt.clear_result_cache()::text) ELSE 0 END,
             CASE WHEN n % 500 = 0 AND n > 500 THEN memory(n) END
      FROM (SELECT generate_series(1, 2000)) s (n) OFFSET 0) s (count, used);

-- The limits.
SELECT sfopt.clear_result_cache();
SET sfopt.result_cache_entry_size = '32kB';
SELECT top_node('ANALYZE', query) FROM unnest('{SELECT plain FROM wide, SELECT id FROM facts, SELECT id FROM facts LIMIT 1000}'::text[]) query, generate_series(1, 2)
ORDER BY query COLLATE "C";
SET sfopt.result_cache_min_duration = '1h';
SELECT ask('SELECT max(k) FROM t');

-- A kind of query that is always too quick is no longer looked up, even if it is prepared.  A slow run ends that.
SELECT count(*) FROM generate_series(1, 60) n WHERE top_node('ANALYZE', 'SELECT k + 1 FROM t') = 'Seq Scan 3';
PREPARE quick AS SELECT k + 2 FROM t;
SELECT top_node('ANALYZE', 'EXECUTE quick');
SET sfopt.result_cache_min_duration = 0;
SELECT top_node('ANALYZE', 'EXECUTE quick') FROM generate_series(1, 3);

SET sfopt.result_cache_lifetime = '1ms';
SELECT -k FROM t;
SELECT FROM pg_sleep(0.002);
SELECT top_node('ANALYZE', 'SELECT -k FROM t');
\set VERBOSITY sqlstate
SET sfopt.result_cache_lifetime = '25h';

RESET ALL;
SET client_min_messages = warning;
DROP SCHEMA cache_results CASCADE;
