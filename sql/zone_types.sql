-- Zone maps of every kind of value.
\set ECHO none
\i test/zone_storage.sql
\set ECHO all
\pset format unaligned
SET timezone = 'UTC';

CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN small_positive AS positive CHECK (VALUE < 100);
CREATE DOMAIN word AS varchar(10) COLLATE "POSIX";
CREATE DOMAIN numbers AS int[];
CREATE TYPE mood AS ENUM ('sad', 'happy');
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'happy';
CREATE TYPE pair AS (a int, b text COLLATE "POSIX");
CREATE TYPE word_range AS RANGE (subtype = text, collation = "POSIX");

CREATE TABLE cases (type text, expression text);
INSERT INTO cases VALUES
  ('bool', 'n > 18'),
  ('int2', 'CASE n WHEN 1 THEN -32768 WHEN 36 THEN 32767 ELSE n END'),
  ('int4', 'CASE n WHEN 1 THEN -2147483648 WHEN 36 THEN 2147483647 ELSE n - 20 END'),
  ('int8', 'CASE n WHEN 1 THEN -9223372036854775808 WHEN 36 THEN 9223372036854775807 ELSE n END'),
  ('oid', '2147483630::int8 + n'),
  ('float4', $$CASE n WHEN 1 THEN '-inf' WHEN 19 THEN '-0' WHEN 35 THEN 'inf' WHEN 36 THEN 'NaN' ELSE (n - 20) / 3::float4 END$$),
  ('float8', $$CASE n WHEN 1 THEN '-inf' WHEN 18 THEN '-0' WHEN 19 THEN '-0' WHEN 36 THEN 'NaN' ELSE (n - 20) / 3::float8 END$$),
  ('numeric', $$CASE n WHEN 1 THEN '-inf' WHEN 35 THEN 'inf' WHEN 36 THEN 'NaN' ELSE round(n / 2, n % 5) END$$),
  ('numeric', $$n || '.' || repeat('7', CASE WHEN n > 27 THEN 200 ELSE 30 END)$$),
  ('numeric(6, 2)', 'n / 7.0'),
  ('money', 'n - 20'),
  ('date', $$CASE n WHEN 1 THEN '-infinity' WHEN 36 THEN 'infinity' ELSE date '1999-12-12' + n END$$),
  ('time', $$time '00:00' + n * interval '7 min'$$),
  ('timetz', $$timetz '00:00+03' + n * interval '7 min'$$),
  ('timestamp', $$CASE n WHEN 1 THEN '-infinity' WHEN 36 THEN 'infinity' ELSE date '1999-12-12' + n END$$),
  ('timestamptz', $$CASE n WHEN 1 THEN '-infinity' WHEN 36 THEN 'infinity' ELSE date '1999-12-12' + n END$$),
  ('interval', $$n / 2 * CASE n % 2 WHEN 0 THEN interval '1 day' ELSE '24 hours' END$$),
  ('"char"', 'chr(64 + n)'),
  ('name', $$repeat('n', 60) || 100 + n$$),
  ('char(6)', '100 + n'),
  ('bpchar', $$100 + n / 2 || repeat(' ', n % 2 * 70)$$),
  ('varchar(6)', '100 + n'),
  ('text COLLATE "C"', $$chr(CASE n % 2 WHEN 0 THEN 65 ELSE 97 END + n / 2)$$),
  ('text', $$CASE n WHEN 1 THEN '' ELSE 'k' || 100 + n END$$),
  ('text COLLATE "C"', $$100 + n || repeat('é€😀', 20)$$),
  ('text COLLATE "C"', $$100 + n || repeat(U&'\+10FFFF', 30)$$),
  ('text', $$100 + n || repeat('compressed', 500)$$),
  ('text', $$100 + n || noise(n, 9000)$$),
  ('bytea', 'int4send(n * 7)'),
  ('bytea', $$int4send(n) || decode(repeat('ff', 90), 'hex')$$),
  ('bytea', $$decode(repeat('ff', 90), 'hex') || int4send(n)$$),
  ('bit(8)', 'n'),
  ('varbit', 'n::bit(9)'),
  ('uuid', $$lpad(to_hex(n * 7), 2, '0') || repeat('f', 30)$$),
  ('inet', $$CASE WHEN n < 30 THEN '10.0.0.' ELSE '::' END || n$$),
  ('cidr', $$'10.0.' || n || '.0/24'$$),
  ('macaddr', $$'08:00:2b:01:02:' || 10 + n$$),
  ('macaddr8', $$'08:00:2b:01:02:03:04:' || 10 + n$$),
  ('pg_lsn', $$n || '/0'$$),
  ('tid', $$'(' || n || ',1)'$$),
  ('xid8', 'n::text'),
  ('oidvector', $$n || ' 1'$$),
  ('int2vector', $$n || ' 1'$$),
  ('jsonb', $$jsonb_build_object('a', n)$$),
  ('tsvector', $$'w' || 100 + n$$),
  ('tsquery', $$'w' || repeat('x', n / 10)$$),
  ('int4[]', 'ARRAY[n, NULL]'),
  ('int4[]', 'array_fill(n, ARRAY[CASE WHEN n > 27 THEN 50 ELSE 2 END])'),
  ('money[]', 'ARRAY[n]'),
  ('int4range', $$CASE n WHEN 1 THEN 'empty' ELSE int4range(n, NULL) END$$),
  ('int8range', 'int8range(n, n + 5)'),
  ('numrange', 'numrange(n, n + 0.5)'),
  ('daterange', $$daterange(date '2030-01-01' + n, NULL)$$),
  ('tsrange', $$tsrange(date '2030-01-01' + n, NULL)$$),
  ('tstzrange', $$tstzrange(date '2030-01-01' + n, NULL)$$),
  ('word_range', 'word_range(chr(CASE n % 2 WHEN 0 THEN 65 ELSE 97 END + n / 2), NULL)'),
  ('int4multirange', 'int4multirange(int4range(n, n + 1), int4range(90, 99))'),
  ('small_positive', 'n'),
  ('word', $$'w' || 100 + n$$),
  ('numbers', 'ARRAY[n]'),
  ('mood', $$(enum_range(NULL::mood))[1 + n / 13]$$),
  ('pair', $$ROW(n / 2, CASE n % 2 WHEN 0 THEN 'a' END)$$);
SELECT type, try_type(type, expression) FROM cases;

-- The built-in orderings that the list leaves out.
SELECT DISTINCT opcintype::regtype FROM pg_opclass JOIN pg_type t ON t.oid = opcintype
WHERE opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree') AND opcdefault AND typtype = 'b'
  AND opcintype NOT IN (SELECT regexp_replace(type, ' COLLATE .*', '')::regtype FROM cases);

-- A libc collation other than C, where the system has one.
SELECT coalesce((SELECT try_type(format('text COLLATE %I', collname), $$100 + n || repeat('é€', 30)$$) FROM pg_collation
                 WHERE collprovider = 'c' AND collencoding = pg_char_to_encoding('UTF8') AND collcollate ~ '^(C\.|en_US)'
                 ORDER BY collname DESC LIMIT 1) ~ '^1\d of 20 pruned', true) AS pruned;

-- Bounds as they are stored: whole, shortened, or unknown.
CREATE TABLE long (a text COLLATE "C", b bytea, c numeric);
INSERT INTO long VALUES (repeat('€', 30), decode('00' || repeat('ff', 70), 'hex'), 1), (repeat('€', 31), '', repeat('9', 200)::numeric);
CREATE INDEX long_map ON long USING zonemap (a, b, c);
SELECT min_values, max_values FROM sfopt.zones('long_map');

-- Totals are those of stock, to the sign of zero and the last decimal place.
CREATE TEMP TABLE totals (k int, i int8, f float8, d numeric, t text, v interval, pad char(1800) DEFAULT '');
ALTER TABLE totals ALTER pad SET STORAGE PLAIN;
INSERT INTO totals SELECT k, i, f::float8, d::numeric, t, v::interval FROM (VALUES
  (1, 9223372036854775807, '1', '1.0', 'a', '1 day'), (1, 9223372036854775807, 'NaN', '1.00', 'b', '24:00'),
  (1, NULL, '-inf', '1.000', NULL, NULL), (1, 9223372036854775807, NULL, NULL, '', NULL),
  (2, -9223372036854775808, '-0', 'NaN', repeat('x', 70), NULL), (2, -1, '-0', '1', 'c', NULL),
  (2, NULL, NULL, NULL, NULL, NULL), (2, NULL, NULL, NULL, NULL, NULL),
  (3, 0, '0', '1e40', 'd', '1 day'), (3, 0, '0', '0.5', 'e', '1 year')) v (k, i, f, d, t, v);
VACUUM totals;
CREATE INDEX totals_map ON totals USING zonemap (k, i, f, d, t, v) WITH (pages_per_zone = 1);
SELECT states('totals_map');
SELECT k, ask(format('SELECT %s FROM totals WHERE k = %s', list, k))
FROM unnest('{"count(i), sum(i), avg(i)", "min(f), max(f)", "min(d), max(d), sum(d)", "min(t), max(t)", "min(v), max(v)"}'::text[]) list,
     generate_series(1, 3) k
ORDER BY list COLLATE "C", k;

-- The same where the entry over a whole leaf answers.
CREATE TEMP TABLE ties (d numeric) WITH (fillfactor = 10);
CREATE INDEX ON ties USING zonemap (d) WITH (pages_per_zone = 1);
INSERT INTO ties SELECT CASE WHEN n < 900 THEN round(1, n / 300) END FROM generate_series(1, 1500) n;
VACUUM ties;
SELECT ask('SELECT min(d), max(d), sum(d), count(d), count(*) FROM ties');

-- With 32 columns an entry is so large that the tree is narrow, and has a chain of top pages.
\set ECHO none
SELECT format('CREATE TEMP TABLE wide (%s, %s)', series('i# int', 1, 8), series('t# text COLLATE "POSIX"', 1, 24)),
       format('CREATE INDEX wide_map ON wide USING zonemap (%s, %s) WITH (pages_per_zone = 1)', series('i#', 1, 8), series('t#', 1, 24)),
       format('INSERT INTO wide SELECT %s, %s FROM generate_series(1000, 1599) n', series('n + #', 1, 8), series($$n || repeat('-', #)$$, 1, 24))
\gexec
\set ECHO all
SELECT states('wide_map'), ask('SELECT i1 FROM wide WHERE i8 = 1500'), ask($$SELECT i1 FROM wide WHERE t24 LIKE '1400%'$$);
VACUUM wide;
SELECT states('wide_map'), ask($$SELECT count(*), sum(i3) FROM wide WHERE t24 > '1400'$$);

-- A new or dropped field changes how a composite type sorts and hashes.
CREATE TEMP TABLE pairs (n int, p pair, list pair[]) WITH (fillfactor = 10);
INSERT INTO pairs SELECT n, p, ARRAY[p] FROM (SELECT n, ROW(n, 200 - n)::pair FROM generate_series(1, 60) n) s (n, p);
CREATE INDEX pairs_map ON pairs USING zonemap (n, p, list) WITH (pages_per_zone = 1, bloom = on);
SELECT ask($$SELECT n FROM pairs WHERE p = '(25,175)'::pair$$);
ALTER TYPE pair ADD ATTRIBUTE c int;
SELECT ask($$SELECT n FROM pairs WHERE p = '(25,175,)'::pair$$), ask($$SELECT n FROM pairs WHERE list = '{"(25,175,)"}'$$);
REINDEX INDEX pairs_map;
BEGIN;
ALTER TYPE pair DROP ATTRIBUTE a;
SELECT ask($$SELECT n FROM pairs WHERE p < '(142,)'::pair$$);
ALTER TYPE pair ADD ATTRIBUTE d json;
INSERT INTO pairs VALUES (61, '(175,,)');
SELECT ask('SELECT n FROM pairs WHERE n = 61');
ROLLBACK;
SELECT states('pairs_map'), ask($$SELECT n FROM pairs WHERE p = '(25,175,)'::pair$$);

-- Types without an ordering.
CREATE TABLE unordered (j json, p point, a json[], x xid);
CREATE INDEX ON unordered USING zonemap (j);
CREATE INDEX ON unordered USING zonemap (p);
CREATE INDEX ON unordered USING zonemap (a);
CREATE INDEX ON unordered USING zonemap (x);

SET client_min_messages = warning;
DROP SCHEMA storage CASCADE;
