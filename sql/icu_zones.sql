-- Zone maps and clustering under collations whose order, or even equality, is not that of the bytes.
\a\t
\set ECHO none
\i test/zone_storage.sql
\i test/collations.sql
\set ECHO all

CREATE DOMAIN word AS varchar(10) COLLATE english;
CREATE TYPE pair AS (a int, b text COLLATE english);
CREATE TYPE word_range AS RANGE (subtype = text, collation = english);
CREATE FUNCTION letter(n int) RETURNS text RETURN chr(CASE n % 2 WHEN 0 THEN 65 ELSE 97 END + n / 2);
SELECT type, try_type(type, expression) FROM (VALUES
  ('text COLLATE english', 'letter(n)'),
  ('text COLLATE case_blind', 'letter(n)'),
  ('text COLLATE english', $$100 + n || repeat('zÉß ', 30)$$),
  ('text COLLATE case_blind', $$100 + n / 2 || repeat(CASE n % 2 WHEN 0 THEN 'Z' ELSE 'z' END, 90)$$),
  ('text COLLATE english', $$repeat('same ', 20) || 100 + n$$),
  ('text[] COLLATE english', 'ARRAY[letter(n)]'),
  ('word_range', 'word_range(letter(n), NULL)'),
  ('word', $$'w' || 100 + n$$),
  ('pair', $$ROW(n / 2, CASE n % 2 WHEN 0 THEN 'a' END)$$)) v (type, expression);

-- Bounds serve their own collation, and the order of bytes.
CREATE TEMP TABLE words (c text COLLATE "C", e text COLLATE english, b text COLLATE case_blind, pad char(1500) DEFAULT '') WITH (toast_tuple_target = 8160);
INSERT INTO words SELECT w, w, w
FROM unnest(ARRAY['apple', 'Apple', 'Pear', 'a_b', 'a%b', 'a\b', 'axb', 'é', repeat('z', 70) || 'a', repeat('z', 70) || 'b']) WITH ORDINALITY u (w, n),
     generate_series(1, 8) g ORDER BY n;
VACUUM ANALYZE words;
CREATE INDEX ON words USING zonemap (c, e, b) WITH (pages_per_zone = 1, bloom = off);
SELECT qual, prune('SELECT ctid FROM words WHERE ' || qual) FROM unnest(ARRAY[
  $$e < 'b'$$, $$c < 'b' COLLATE english$$, $$e < 'a' COLLATE "C"$$, $$c = 'apple' COLLATE english$$, $$c = 'apple' COLLATE case_blind$$,
  $$b = 'APPLE'$$, $$b = 'apple' COLLATE "C"$$, $$b = 'apple' COLLATE english$$, $$b <> 'APPLE'$$, $$e ~<~ 'a'$$, $$e LIKE 'App%'$$, $$e LIKE 'é%'$$,
  $$b LIKE 'app%' COLLATE "C"$$, $$starts_with(e, 'a_')$$, $$e > repeat('z', 70) || 'a'$$]) qual;
SELECT query, prune(query, show => true) FROM unnest(ARRAY[
  'SELECT count(*), min(e), min(c), min(e COLLATE "C"), length(max(e)), length(max(c)) FROM words', 'SELECT count(*), min(c COLLATE english) FROM words']) query;
SELECT prune('SELECT c FROM words ORDER BY c COLLATE english LIMIT 3', '{forced, small}', ordered => true);
SELECT key, prune(format($$SELECT words.ctid FROM words JOIN (VALUES ('Pear'), ('APPLE')) v (w) ON c = w COLLATE %s$$, key)) FROM unnest('{\"C\", case_blind}'::text[]) key;

-- A column that gets such a collation later.
CREATE TEMP TABLE t AS SELECT letter(n / 100)::varchar(5) COLLATE "C" AS v FROM generate_series(0, 999) n;
CREATE INDEX i ON t USING zonemap (v) WITH (pages_per_zone = 1);
ALTER TABLE t ALTER v TYPE text COLLATE english;
VACUUM t;
SELECT states('i'), ask('SELECT min(v), max(v) FROM t');

-- Entries so large that the tree has a chain of top pages.
\set ECHO none
SELECT format('CREATE TEMP TABLE wide (%s, %s)', series('i# int', 1, 8), series('t# text COLLATE english', 1, 24)),
       format('CREATE INDEX wide_map ON wide USING zonemap (%s, %s) WITH (pages_per_zone = 1)', series('i#', 1, 8), series('t#', 1, 24)),
       format('INSERT INTO wide SELECT %s, %s FROM generate_series(1000, 1599) n', series('n + #', 1, 8), series($$n || repeat('-', #)$$, 1, 24))
\gexec
\set ECHO all
SELECT states('wide_map'), ask($$SELECT i1 FROM wide WHERE t24 LIKE '1400%'$$);
VACUUM wide;
SELECT states('wide_map'), ask($$SELECT count(*), sum(i3) FROM wide WHERE t24 > '1400'$$);

-- Reclustering sorts by the key's collation.
CREATE TABLE shuffled AS SELECT (letter(n % 52) || md5(n::text) || repeat('x', 50)) COLLATE english AS v FROM generate_series(1, 5000) n;
SELECT sfopt.set_clustering_key('shuffled', '{v}');
SELECT average_depth FROM sfopt.clustering_information('shuffled');
CALL sfopt.recluster('shuffled');
SELECT average_depth FROM sfopt.clustering_information('shuffled');

SET client_min_messages = warning;
DROP SCHEMA storage CASCADE;
