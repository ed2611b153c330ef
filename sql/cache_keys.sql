-- What counts as the same query, who may have its result, and what is not cached.
\a\t
CREATE SCHEMA cache_keys;
GRANT USAGE ON SCHEMA cache_keys TO PUBLIC;
SET search_path = cache_keys;
SET client_min_messages = warning;
\set ECHO none
\i test/cache.sql
\set ECHO all
SET sfopt.result_cache_min_duration = 0;
SET sfopt.use_cached_result = on;

CREATE TABLE t WITH (autovacuum_enabled = off) AS
SELECT k, owner, timestamptz '2031-03-01 23:30+00' AS at, 0.1::float8 AS f, '\x41'::bytea AS b, interval '1 day 2 hours' AS i
FROM (VALUES (1, 'regress_cache_a'), (2, 'regress_cache_b')) v (k, owner);

-- Spelling does not count; constants, their types and the objects behind the names do.
SELECT ask(query, 1) FROM unnest(ARRAY[
  'SELECT k FROM t WHERE k IN (1, 3)', E'select   K /* again */ from\n cache_keys.T where (k in (01,3))', 'SELECT k FROM t WHERE k IN (2, 3)',
  'SELECT k * 1.0 FROM t', 'SELECT k * 1.00 FROM t',
  'SELECT to_json(s) FROM (SELECT k AS ":location 1" FROM t) s', 'SELECT to_json(s) FROM (SELECT k AS ":location 2" FROM t) s',
  $$SELECT owner < 'S' COLLATE "C" FROM t$$, $$SELECT owner < 's' COLLATE "C" FROM t$$,
  'SELECT FROM t', 'SELECT  FROM t', 'SELECT k FROM t WHERE false', 'SELECT k FROM t WHERE  false']) query;
CREATE TEMP VIEW t AS SELECT k + 10 AS k FROM cache_keys.t;
SELECT ask('SELECT k * 1.0 FROM t');
DROP VIEW t;

-- Each setting, there and back.
CREATE FUNCTION under(setting text, first text, second text, query text) RETURNS SETOF text LANGUAGE sql
AS $$SELECT ask(query, 1) FROM unnest(ARRAY[first, second, first]) value WHERE set_config(setting, value, true) IS NOT NULL$$;
SET DateStyle = ISO;
SELECT under('TimeZone', 'UTC', 'Asia/Seoul', $$SELECT at::date, date_trunc('day', at), extract(hour FROM at), to_char(at + i, 'HH24'), at > date '2031-03-02' FROM t WHERE k = 1$$);
SELECT under('DateStyle', 'ISO, MDY', 'German', 'SELECT at::date::text FROM t WHERE k = 1');
SELECT under('IntervalStyle', 'postgres', 'iso_8601', 'SELECT i::text FROM t WHERE k = 1');
SELECT under('extra_float_digits', '0', '1', 'SELECT (f + 0.2)::text FROM t WHERE k = 1');
SELECT under('bytea_output', 'hex', 'escape', 'SELECT b::text FROM t WHERE k = 1');
SELECT under('quote_all_identifiers', 'off', 'on', 'SELECT quote_ident(owner) FROM t WHERE k = 1');
SELECT under('work_mem', '1MB', '2MB', 'SELECT -k FROM t');

-- CURRENT_DATE, in a time zone where the first transaction begins in the last second of a day.
BEGIN;
SELECT format('%s seconds', 86399 - floor(extract(epoch FROM now())) % 86400) AS zone, date_trunc('second', now()) + '1 s' AS midnight \gset
SET TIME ZONE INTERVAL :'zone';
SELECT format('SELECT CURRENT_DATE - date %L FROM t WHERE k = 1', CURRENT_DATE) AS days \gset
SELECT ask(:'days');
COMMIT;
SELECT FROM pg_sleep_until(:'midnight'::timestamptz + '1 ms');
SELECT ask(:'days');
RESET TimeZone;

-- Parameters, with custom and generic plans.
PREPARE p(int, text) AS SELECT sum(k + $1), $2 FROM t;
SELECT sfopt.clear_result_cache();
EXECUTE p(1, 'a'); EXECUTE p(2, 'a'); EXECUTE p(1, NULL); EXECUTE p(1, ''); SELECT hits();
EXECUTE p(1, 'a'); EXECUTE p(1, NULL); SELECT hits();
SET plan_cache_mode = force_generic_plan;
EXECUTE p(2, 'a'); SELECT hits();
EXECUTE p(3, 'a'); EXECUTE p(3, 'a'); SELECT hits();
UPDATE t SET k = k + 10; EXECUTE p(3, 'a'); EXECUTE p(3, 'a'); SELECT hits();
UPDATE t SET k = k - 10;

-- After unrelated DDL, one run gets the statement a new plan.
CREATE FUNCTION unrelated() RETURNS int RETURN 1;
EXECUTE p(3, 'a'); EXECUTE p(3, 'a'); EXECUTE p(3, 'a'); SELECT hits();
RESET plan_cache_mode;

-- A statement that was prepared while its result was there still runs once that is gone.
SELECT sum(k) FROM t;
PREPARE total AS SELECT sum(k) FROM t;
EXECUTE total; SELECT sfopt.clear_result_cache(); EXECUTE total; EXECUTE total; SELECT hits();

-- A plan keeps a constant that was folded under other settings, which must not reach other statements.
SET extra_float_digits = 0;
PREPARE folded AS SELECT (0.1::float8 + 0.2::float8)::text FROM t WHERE k = 1;
EXECUTE folded;
SET extra_float_digits = 1;
EXECUTE folded;
SELECT (0.1::float8 + 0.2::float8)::text FROM t WHERE k = 1;
RESET extra_float_digits;

-- Variables of PL/pgSQL are parameters.  An anonymous record is none that another session could know.
CREATE FUNCTION above(n int) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM t WHERE k > n); END';
CREATE FUNCTION labelled(r record) RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT to_json(r) FROM t WHERE k = 1); END';
SELECT above(n) FROM unnest('{0, 1, 0, 1}'::int[]) n;
SELECT labelled(s) FROM (SELECT 1 AS a) s, generate_series(1, 2);
SELECT hits();

-- A SQL function casts its result to the declared type, though its body does not say so.
CREATE DOMAIN small AS int;
CREATE FUNCTION from_text(n int) RETURNS small LANGUAGE sql AS 'SELECT n' IMMUTABLE;
CREATE FUNCTION from_tree(n int) RETURNS small IMMUTABLE RETURN n;
CREATE FUNCTION in_column(n int, OUT a int, OUT z small) IMMUTABLE BEGIN ATOMIC SELECT n, n; END;
CREATE FUNCTION in_record(n int) RETURNS record IMMUTABLE BEGIN ATOMIC SELECT n, n; END;
CREATE FUNCTION widened(n int, OUT a bigint, OUT z text) IMMUTABLE BEGIN ATOMIC SELECT n, n; END;
SELECT '{"SELECT from_text(k) FROM t", "SELECT from_tree(k) FROM t", "SELECT z FROM t, in_column(k)",
         "SELECT z FROM t, in_record(k) r (a int, z small)", "SELECT z FROM t, widened(k)"}' AS casts \gset
SELECT ask(query) FROM unnest(:'casts'::text[]) query;
ALTER DOMAIN small ADD CHECK (VALUE < 2);
SELECT ask(query) FROM unnest(:'casts'::text[]) query;
CREATE FUNCTION table_name(relation oid) RETURNS text STABLE RETURN relation::regclass;
SELECT cache_keys.table_name(tableoid) FROM cache_keys.t WHERE k = 1;
SET search_path = '';
SELECT cache_keys.table_name(tableoid) FROM cache_keys.t WHERE k = 1;
SET search_path = cache_keys;

-- Neither of these reads the clock.
CREATE FUNCTION label(name text) RETURNS text LANGUAGE sql IMMUTABLE AS $$SELECT coalesce(name, 'unknown')$$;
SELECT ask('SELECT label(nullif(owner, owner)) FROM t');
SELECT under('IntervalStyle', 'postgres', 'sql_standard', $$SELECT extract(hour FROM (-k || ' 2:00')::interval) FROM t WHERE k = 1$$);

-- Casts that no expression of the query shows.  From time to timetz takes today's offset.
CREATE TABLE clocks WITH (autovacuum_enabled = off) AS SELECT time '12:00' AS plain, timetz '12:00+00' AS zoned;
CREATE FUNCTION same_clock(a time, b timetz) RETURNS bool IMMUTABLE RETURN true;
CREATE OPERATOR = (LEFTARG = time, RIGHTARG = timetz, FUNCTION = same_clock);
SELECT split_part(ask(query), ':', 1) FROM unnest(ARRAY[
  'SELECT zoned FROM clocks UNION ALL (SELECT plain FROM clocks UNION SELECT plain FROM clocks)',
  'SELECT at FROM (SELECT plain AS at FROM clocks) a LEFT JOIN (SELECT zoned AS at FROM clocks) b USING (at)',
  'SELECT k, NULL FROM t UNION SELECT 0.5, owner FROM t EXCEPT SELECT k::bigint, $$x$$ FROM t FULL JOIN (SELECT 1.0 AS k) s USING (k)']) query;

CREATE FUNCTION either(a anycompatible, b anycompatible DEFAULT time '12:00') RETURNS anycompatible LANGUAGE sql IMMUTABLE AS 'SELECT b';
SELECT split_part(ask(query), ':', 1) FROM unnest('{SELECT either(plain) FROM clocks, "SELECT either(plain), either(zoned) FROM clocks"}'::text[]) query;

-- Names that no expression of the query shows: in the whole row of a join, a function's text and an aggregate's first state.
CREATE TABLE this ();
CREATE TABLE that ();
CREATE TABLE names WITH (autovacuum_enabled = off) AS SELECT 1 AS k, 'this'::regclass AS name;
CREATE FUNCTION is_this(name oid) RETURNS bool LANGUAGE sql STABLE AS $$SELECT 'not inlined'; SELECT name = 'this'::regclass$$;
CREATE FUNCTION keep(state regclass, k int) RETURNS regclass IMMUTABLE RETURN state;
CREATE AGGREGATE this_table(int) (SFUNC = keep, STYPE = regclass, INITCOND = 'this');
CREATE FUNCTION words(body text) RETURNS tsvector LANGUAGE sql IMMUTABLE AS $$SELECT to_tsvector('simple', body)$$;
PREPARE named AS SELECT is_this(name) FROM names;
\set names 'EXECUTE named; SELECT ask(query) FROM unnest(ARRAY[''SELECT to_json(j) ->> $$name$$ FROM (t JOIN names USING (k)) j'', ''SELECT this_table(k) = min(name::oid) FROM names'']) query;'
:names
ALTER TABLE this RENAME TO former; ALTER TABLE that RENAME TO this;
:names
SELECT ask('SELECT concat(k) FROM t JOIN names USING (k)'), rewritten FROM sfopt.advise('SELECT words(owner) FROM t') WHERE pattern = 'result cache';

-- An index of an extension may find only some of the nearest rows, by a setting that is not in the key.
CREATE ACCESS METHOD cache_index TYPE INDEX HANDLER gisthandler;
CREATE OPERATOR CLASS cache_points DEFAULT FOR TYPE point USING cache_index AS STORAGE box, OPERATOR 15 <-> FOR ORDER BY float_ops,
  FUNCTION 1 gist_point_consistent, FUNCTION 2 gist_box_union, FUNCTION 3 gist_point_compress, FUNCTION 5 gist_box_penalty,
  FUNCTION 6 gist_box_picksplit, FUNCTION 7 gist_box_same, FUNCTION 8 gist_point_distance;
CREATE TABLE places WITH (autovacuum_enabled = off) AS SELECT n, point(n, n) AS a, point(n, n) AS b FROM generate_series(1, 1000) n;
CREATE INDEX ON places USING gist (a);
CREATE INDEX ON places USING cache_index (b);
SELECT ask(format('SELECT n FROM places ORDER BY %s <-> point(7, 7) LIMIT 1', place)) FROM unnest('{a, b}'::text[]) place;

-- Privileges, on tables, columns, views and functions, directly and through a group.
CREATE ROLE regress_cache_a;
CREATE ROLE regress_cache_b;
CREATE ROLE regress_cache_group ROLE regress_cache_a;
CREATE VIEW v AS SELECT k FROM t;
CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN 2 * n;
CREATE FUNCTION ask_as(role text, query text) RETURNS text LANGUAGE sql SET role = none
AS $$SELECT ask(query) WHERE set_config('role', 'regress_cache_' || role, true) IS NOT NULL$$;
\set roles 'SELECT r, ask_as(r, ''SELECT twice(k) FROM t''), ask_as(r, ''SELECT (SELECT max(k) FROM v)'') FROM unnest(''{a, b}''::text[]) r; RESET ROLE;'
SELECT ask('SELECT twice(k) FROM t'); :roles
GRANT SELECT (k) ON t TO regress_cache_group; GRANT SELECT ON v TO regress_cache_b; :roles
REVOKE regress_cache_group FROM regress_cache_a; :roles
GRANT regress_cache_group TO regress_cache_a; REVOKE SELECT ON v FROM regress_cache_b; :roles
REVOKE EXECUTE ON FUNCTION twice FROM PUBLIC; :roles
GRANT EXECUTE ON FUNCTION twice TO PUBLIC;
SELECT ask_as('a', 'WITH unread AS (TABLE v) SELECT k FROM t'); RESET ROLE;

-- Row security.
CREATE TABLE allowed WITH (autovacuum_enabled = off) AS SELECT 0 AS k;
GRANT SELECT ON t, allowed TO PUBLIC;
\set rows 'SELECT ask_as(''a'', ''SELECT k FROM t''), ask_as(''b'', ''SELECT k FROM t''); RESET ROLE;'
:rows
ALTER TABLE t ENABLE ROW LEVEL SECURITY; :rows
CREATE POLICY own ON t USING (owner = current_user); :rows
CREATE POLICY listed ON t TO regress_cache_group USING (k IN (TABLE allowed)); :rows
UPDATE allowed SET k = 2; :rows
REVOKE regress_cache_group FROM regress_cache_a; :rows
ALTER ROLE regress_cache_b BYPASSRLS; :rows
ALTER POLICY own ON t USING (k = current_setting('app.tenant')::int);
SET app.tenant = 1; :rows
SET app.tenant = 2; :rows

-- Other roles see that there is an entry, and no more.  They cannot clear it.
SET ROLE regress_cache_a;
SELECT DISTINCT role, query, relations, rows, bytes FROM sfopt.result_cache WHERE role = 'regress_cache_b'::regrole;
SELECT sfopt.clear_result_cache();
RESET ROLE;

-- What is not cached runs, and advise says why.
CREATE SEQUENCE numbers;
CREATE TEMP TABLE scratch (k int);
CREATE TABLE parent (k int);
CREATE TEMP TABLE heir () INHERITS (parent);
CREATE ACCESS METHOD cache_heap TYPE TABLE HANDLER heap_tableam_handler;
CREATE TABLE parts (k int) PARTITION BY LIST (k);
CREATE TABLE part PARTITION OF parts DEFAULT USING cache_heap;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE FUNCTION reads() RETURNS bigint LANGUAGE sql IMMUTABLE AS 'SELECT count(*) FROM allowed';
CREATE FUNCTION procedural(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN n; END';
CREATE FUNCTION liar() RETURNS text IMMUTABLE RETURN current_setting('app.tenant');
CREATE FUNCTION alias() RETURNS timestamptz LANGUAGE internal IMMUTABLE AS 'now';
CREATE FUNCTION defaulted(at timestamptz DEFAULT now()) RETURNS bool IMMUTABLE RETURN at IS NULL;
CREATE FUNCTION dated() RETURNS date LANGUAGE sql IMMUTABLE AS $$SELECT date 'Today'$$;
CREATE FUNCTION definer() RETURNS name IMMUTABLE SECURITY DEFINER RETURN current_user;
CREATE FUNCTION same(x anyelement) RETURNS anyelement LANGUAGE sql STABLE AS 'SELECT x';
CREATE FUNCTION add_noise(a float8, b int) RETURNS float8 RETURN a + 0 * random();
CREATE AGGREGATE noisy(int) (SFUNC = add_noise, STYPE = float8, INITCOND = 0);
CREATE AGGREGATE until_now(timestamptz) (SFUNC = timestamptz_smaller, STYPE = timestamptz, INITCOND = 'now');
SET check_function_bodies = off;
CREATE FUNCTION broken() RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT no_such_column';
CREATE VIEW timed AS SELECT now() FROM t;
SELECT query, split_part(ask(query), ':', 1), (SELECT coalesce(reason, 'cached') FROM sfopt.advise(query) WHERE pattern = 'result cache')
FROM unnest(ARRAY[
  'SELECT random() < 2 FROM t', 'SELECT (SELECT count(*) FROM timed)', 'SELECT LOCALTIME FROM t', 'SELECT current_schema FROM t',
  $$SELECT ('to' || left('day', k + 2))::date FROM t$$, $$SELECT (k || ':00')::time::timetz FROM t$$, 'SELECT k::regclass::text FROM t',
  'SELECT concat(ARRAY[tableoid::regclass]) FROM t', 'SELECT pg_partition_root(tableoid) FROM t', $$SELECT count(*) FROM t, ts_parse('default', owner)$$,
  'SELECT reads() FROM t', 'SELECT procedural(k) FROM t', 'SELECT liar() FROM t', 'SELECT alias() FROM t', 'SELECT defaulted() FROM t',
  'SELECT dated() FROM t', 'SELECT definer() FROM t', 'SELECT noisy(k) FROM t', 'SELECT CASE WHEN false THEN broken() END FROM t',
  'SELECT until_now(at) IS NULL FROM t',
  'SELECT k::positive FROM t', 'SELECT xmax FROM t', 'SELECT k FROM t TABLESAMPLE SYSTEM (100)', 'SELECT NULL::xml IS DOCUMENT FROM t',
  'TABLE numbers', 'TABLE scratch', 'TABLE parent', 'TABLE parts', 'SELECT count(*) > 0 FROM pg_class', 'SELECT * FROM generate_series(1, 2)',
  'SELECT same(k), same(owner) FROM t', 'SELECT age(at), current_user FROM t', $$SELECT json_agg(t), string_agg(owner || k, ',') FROM t$$,
  'SELECT k, rank() OVER (ORDER BY at RANGE ''1 day'' PRECEDING), grouping(k) FROM t GROUP BY ROLLUP (k, at)',
  'WITH RECURSIVE r AS (SELECT k FROM t UNION SELECT k + 1 FROM r WHERE k < 5) CYCLE k SET again USING path SELECT k FROM r',
  'SELECT sfopt.median(k), sfopt.max_by(owner, k) FROM t']) query;
SELECT reason, remedy FROM unnest(ARRAY['SELECT k FROM t FOR SHARE', 'WITH d AS (DELETE FROM t RETURNING k) TABLE d', 'SELECT (k, k) FROM t',
  'SELECT ARRAY[(k, k)] FROM t']) query, sfopt.advise(query) WHERE pattern = 'result cache';
SELECT ask(query), reason FROM format('SELECT k FROM t WHERE owner = %L', repeat('x', 600000)) query, sfopt.advise(query) WHERE pattern = 'result cache';
PREPARE long(text) AS SELECT count(*) FROM t WHERE owner = $1;
EXECUTE long(repeat('x', 1000000)); EXECUTE long(repeat('x', 1100000));
SELECT count(*) FROM sfopt.result_cache WHERE query LIKE '%owner = $1%';
BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT ask('SELECT k FROM t'); SELECT pattern, tables, rewritten, reason, remedy FROM sfopt.advise('TABLE t'); COMMIT;
BEGIN; INSERT INTO scratch VALUES (1); SELECT pattern, tables, rewritten, reason, remedy FROM sfopt.advise('TABLE t'); COMMIT;

-- With the cache off there is nothing to advise.
SET sfopt.use_cached_result = off;
SELECT count(*) FROM sfopt.advise('SELECT random() FROM t');

RESET ALL;
SET client_min_messages = warning;
DROP SCHEMA cache_keys CASCADE;
DROP ACCESS METHOD cache_heap, cache_index;
DROP ROLE regress_cache_a, regress_cache_b, regress_cache_group;
