-- sfopt.pivot_query() writes a pivot that runs, and that gives the right cells under the right names.
\a\t
CREATE SCHEMA "Pivot Query";
SET search_path = "Pivot Query", sfopt, public;
SET client_min_messages = warning;

CREATE FUNCTION names(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY EXECUTE format('SELECT json_object_keys(to_json(q)) FROM (%s LIMIT 1) q', query);
END $$;
CREATE FUNCTION answer(query text) RETURNS text RETURN compare(query, '{forced}', show => true);

SELECT pivot_query('ev', '{k}', 'ts', 'sum', 'ts') || ' ORDER BY k' \gexec
SELECT aggregate, value, compare(query),
       difference(run(format('SELECT g, %s, %s FROM facts GROUP BY g', series(cell || ' = #)', 0, 9), cell || ' IS NULL)'), 'stock'), run(query, 'forced'), false)
FROM (VALUES ('count', NULL), ('COUNT', 'qty'), ('sum', 'price'), ('Avg', 'qty'), ('min', 'note'), ('max', 'ts')) v (aggregate, value),
     pivot_query('facts', '{g}', 'code', aggregate, value) query, format('%s(%s) FILTER (WHERE code', aggregate, coalesce(value, '*')) cell;

-- Given keys keep their order.  There may be no groups, no keys or no rows.
CREATE TABLE nothing (LIKE ev);
SELECT query, answer(query) FROM unnest(ARRAY[
  pivot_query('ev', '{k, ts, k}', 'v', 'count', keys => '{z, NULL, a, a}'), pivot_query('ev', '{}', 'v', 'count'), pivot_query('ev', NULL, 'k', 'max', 'v'),
  pivot_query('ev', '{k}', 'v', 'count', keys => '{}'), pivot_query('nothing', '{k}', 'v', 'count')]) query;
SELECT pivot_query('nothing', '{}', 'v', 'count') || ' HAVING true' AS query \gset
SELECT count(*) FROM (:query) q;

-- Awkward values.  The nth of them has n rows.
CREATE TABLE awkward AS
SELECT 1 AS g, value COLLATE "C"
FROM unnest(ARRAY['', '"', $$'$$, $$''$$, $$'); SELECT 1; --$$, 'NULL', 'Select', '\', 'g', 'g_10', 'select', E'two\nlines',
                  repeat('x', 63), repeat('x', 63) || 'a', repeat('x', 63) || 'b', repeat('é', 40), repeat('é', 41), repeat('語', 21) || 'a',
                  repeat('語', 21) || 'b', NULL]) WITH ORDINALITY u (value, n), generate_series(1, n);
SELECT pivot_query('awkward', '{g}', 'value', 'count') AS query \gset
SELECT octet_length(name), name FROM names(:'query') name;
SELECT answer(:'query');
CREATE TABLE stored AS :query;
SET standard_conforming_strings = off;
SELECT answer(:'query');
RESET standard_conforming_strings;

-- Names of relations and columns, exact or as SQL reads them.
CREATE TABLE "Order Lines" ("User" int, "user" int, "a ""b""" text, dropped int, amount int);
ALTER TABLE "Order Lines" DROP dropped;
INSERT INTO "Order Lines" VALUES (1, 2, 'x', 3), (1, 2, 'y', 4);
CREATE TEMP VIEW passing AS TABLE "Order Lines";
SELECT query, answer(query) FROM unnest(ARRAY[
  pivot_query('"Pivot Query"."Order Lines"', '{User, user}', 'a "b"', 'sum', 'AMOUNT'),
  pivot_query('passing', ARRAY['"User"', 'USER'], '"a ""b"""', 'sum', ' amount ')]) query;
DROP VIEW passing;

-- Every row finds its column, whatever the type, and however the session prints values or looks up names.
CREATE SCHEMA pivot_hidden;
CREATE TYPE pivot_hidden.size AS ENUM ('small', 'large');
CREATE TYPE pivot_hidden.pair AS (a int, b text);
CREATE DOMAIN fit AS pivot_hidden.size;
CREATE DOMAIN couple AS pivot_hidden.pair;
CREATE DOMAIN quantity AS int CHECK (VALUE > 0);

-- A type whose equality is not on the search path, as that of an extension may be.
CREATE TYPE pivot_hidden.tag;
CREATE FUNCTION pivot_hidden.tag_in(cstring) RETURNS pivot_hidden.tag LANGUAGE internal IMMUTABLE STRICT AS 'int4in';
CREATE FUNCTION pivot_hidden.tag_out(pivot_hidden.tag) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT AS 'int4out';
CREATE TYPE pivot_hidden.tag (INPUT = pivot_hidden.tag_in, OUTPUT = pivot_hidden.tag_out, LIKE = int);
SET search_path = pivot_hidden;
CREATE FUNCTION less(tag, tag) RETURNS bool LANGUAGE internal IMMUTABLE STRICT AS 'int4lt';
CREATE FUNCTION same(tag, tag) RETURNS bool LANGUAGE internal IMMUTABLE STRICT AS 'int4eq';
CREATE FUNCTION ordering(tag, tag) RETURNS int LANGUAGE internal IMMUTABLE STRICT AS 'btint4cmp';
CREATE OPERATOR < (LEFTARG = tag, RIGHTARG = tag, FUNCTION = less);
CREATE OPERATOR = (LEFTARG = tag, RIGHTARG = tag, FUNCTION = same);
CREATE OPERATOR CLASS tag_ops DEFAULT FOR TYPE tag USING btree AS OPERATOR 1 <, OPERATOR 3 =, FUNCTION 1 ordering(tag, tag);
SET search_path = "Pivot Query", sfopt, public;

CREATE FUNCTION counts(type text, items text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE query text;
BEGIN
  DROP TABLE IF EXISTS typed;
  EXECUTE format('CREATE TABLE typed AS SELECT unnest($1)::%s AS x', type) USING items;
  SET LOCAL extra_float_digits = 0;
  SET LOCAL DateStyle = 'SQL, DMY';
  SET LOCAL IntervalStyle = sql_standard;
  SET LOCAL TimeZone = 'Asia/Kolkata';
  query := pivot_query('typed', '{}', 'x', 'count');
  SET LOCAL DateStyle = 'ISO, MDY';
  SET LOCAL IntervalStyle = postgres;
  RETURN answer(query);
END $$;
SELECT type, counts(type, items) FROM (VALUES
  ('bool', '{t, f, t, NULL}'::text[]), ('numeric', '{1.0, 1.00, -1, NaN}'), ('float4', '{0.1, 0.10000001}'), ('float8', '{0.3, 0.30000000000000004, 0, -0}'),
  ('date', '{2030-01-02, 2030-02-01, 2030-02-01}'), ('timestamptz', '{2030-01-02 00:00+00, infinity}'), ('interval', '{-1 day -01:00, 1 mon, 30 days}'),
  ('char(3)', '{a, "a ", abc}'), ('varchar(3)', '{a, "a "}'), ('bit(2)', '{01, 10}'), ('bytea', '{"\\x00", ""}'),
  ('char(3)[]', '{"{ab}", "{ac,NULL}", NULL}'), ('int4range', '{empty, "[1,2)"}'), ('jsonb', '{"null", NULL, "\"a\""}'), ('regclass', '{ev, pg_class, ev}'),
  ('quantity', '{1, 2, 2}'), ('pivot_hidden.size', '{large, small, large}'), ('fit', '{large, small, large}'),
  ('pivot_hidden.pair', '{"(1,a)", "(,)", NULL, NULL}'), ('couple', '{"(1,a)", "(,)", NULL, NULL}'), ('pivot_hidden.tag', '{1, 2, 2}')) v (type, items);

-- As many columns as a select list can have, and one more.
CREATE VIEW many AS SELECT n % 2 AS g, n FROM generate_series(1, 1664) n;
SELECT count(*), count(DISTINCT name) FROM names(pivot_query('many', '{}', 'n', 'count')) name;
SELECT compare(format('SELECT to_json(q)::text FROM (%s OFFSET 0) q', pivot_query('many', '{}', 'n', 'count')), '{forced}');
SELECT pivot_query('many', '{g}', 'n', 'count');
\set VERBOSITY sqlstate
SELECT pivot_query('facts', '{}', 'id', 'count');
SELECT pivot_query('ev', '{}', 'v', 'count', keys => array_fill('a'::text, '{1665}'));
\set VERBOSITY default

-- Bad arguments.
SELECT args, error, message FROM unnest(ARRAY[
  $$NULL, '{k}', 'v', 'count'$$, $$'ev', '{k}', NULL, 'count'$$, $$'ev', '{k}', 'v', NULL$$, $$'ev', '{NULL}', 'v', 'count'$$, $$0, '{k}', 'v', 'count'$$,
  $$'ev', '{nope}', 'v', 'count'$$, $$'ev', '{k}', 'k, v', 'count'$$, $$'ev', '{k}', '', 'count'$$, $$'ev', '{k}', 'v', 'sum', 'ts + 1'$$,
  $$'ev', '{k}', 'v', 'median', 'ts'$$, $$'ev', '{k}', 'v', 'sum'$$, $$'dims', '{}', 'extra', 'count'$$, $$'dims', '{}', 'extra', 'count', keys => '{1}'$$]) args,
  run(format('SELECT pivot_query(%s)', args), 'stock');

-- The keys are read with the caller's privileges, and under row security.
CREATE ROLE regress_sfopt_reader;
GRANT USAGE ON SCHEMA "Pivot Query" TO PUBLIC;
CREATE TABLE partly AS TABLE ev;
GRANT SELECT (k) ON partly TO PUBLIC;
CREATE TABLE guarded AS TABLE ev;
GRANT SELECT ON guarded TO PUBLIC;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON guarded USING (k = 1);
SET ROLE regress_sfopt_reader;
\set VERBOSITY sqlstate
SELECT pivot_query('awkward', '{g}', 'value', 'count');
SELECT pivot_query('partly', '{k}', 'v', 'count');
SELECT answer(pivot_query('partly', '{}', 'k', 'count'));
SELECT answer(pivot_query('partly', '{k}', 'v', 'count', keys => '{a}'));
SELECT pivot_query('guarded', '{k}', 'v', 'count');
SET row_security = off;
SELECT pivot_query('guarded', '{k}', 'v', 'count');
\set VERBOSITY default
RESET ROLE;

DROP SCHEMA "Pivot Query", pivot_hidden CASCADE;
DROP ROLE regress_sfopt_reader;
