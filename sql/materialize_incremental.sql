-- How each shape of query follows each kind of write.
\a\t
SET client_min_messages = warning;
SET jit = off;
SET TimeZone = 'UTC';
CREATE SCHEMA following;
SET search_path = following, public;
\set ECHO none
\i test/follow.sql
\set ECHO all

CREATE TABLE shops (shop int PRIMARY KEY, city text);
CREATE TABLE sales (id int, shop int, day date, item text, qty int, price numeric, note text);
INSERT INTO shops VALUES (1, 'Oslo'), (2, 'Oslo'), (3, 'Rome'), (4, NULL), (8, 'Bern');
INSERT INTO sales SELECT n, nullif(n % 6, 0), date '2020-01-01' + n % 4, pick(n, 1, '{tea, jam, NULL}'::text[]), nullif(n % 7, 0), n * 1.5
FROM generate_series(1, 30) n;
ANALYZE shops, sales;
CREATE VIEW located AS SELECT * FROM sales LEFT JOIN shops USING (shop);
SELECT sfopt.materialize('large', 'SELECT * FROM located WHERE qty > 1', 'virtual');

-- Inserts, with NULL and duplicate keys and a longer scale; a key that moves; the delete of winners and of a whole group;
-- and changes of the other table, alone and together with the first.
CREATE FUNCTION shape(query text) RETURNS text LANGUAGE sql RETURN follow(query, ARRAY[
  $$INSERT INTO sales VALUES (31, 1, '2020-01-02', 'tea', 9, 1.125), (32, NULL, NULL, NULL, 8, 2), (33, 8, '2020-02-01', 'oil', 2, 3), (33, 8, '2020-02-01', 'oil', 2, 3)$$,
  $$UPDATE sales SET shop = 2, day = day + 1, qty = 5 WHERE id IN (3, 32)$$,
  $$DELETE FROM sales WHERE id IN (31, 33)$$,
  $$UPDATE shops SET shop = 5, city = 'Riga' WHERE shop = 3$$,
  $$INSERT INTO shops VALUES (9, 'Kyiv'); INSERT INTO sales VALUES (34, 9, '2020-01-01', 'jam', 3, 1); DELETE FROM shops WHERE shop = 1$$]);

-- Filters, joins and set operations.
SELECT shape('SELECT id, upper(item), qty * price FROM sales WHERE qty > 1');
SELECT shape('SELECT item, city FROM sales JOIN shops USING (shop)');
SELECT shape('SELECT id, city FROM sales s LEFT JOIN shops h ON h.shop = s.shop AND qty > 2');
SELECT shape('SELECT id, city FROM sales RIGHT JOIN shops USING (shop)');
SELECT shape('SELECT shop, id, city FROM sales FULL JOIN shops USING (shop)');
SELECT shape('SELECT shop, city FROM shops LEFT JOIN sales USING (shop) WHERE id IS NULL');
SELECT shape('SELECT a.id, b.id AS other FROM sales a JOIN sales b ON a.shop = b.shop AND a.qty < b.qty');
SELECT shape('SELECT shop, item FROM sales UNION ALL SELECT shop, city FROM shops');
SELECT shape('SELECT shop FROM sales UNION SELECT shop FROM shops');
SELECT shape('SELECT shop FROM shops EXCEPT SELECT shop FROM sales');
SELECT shape('SELECT shop FROM shops INTERSECT ALL SELECT shop FROM sales');
SELECT shape('SELECT id, n FROM sales, generate_series(1, qty / 3) n');
SELECT shape($$SELECT id, v.* FROM sales JOIN shops USING (shop), LATERAL (VALUES ('qty', qty), ('shop', shop)) v (name, value)$$);
SELECT shape('SELECT id, generate_series(1, shop) AS a, qty, day, generate_series(1, qty)::text AS b FROM sales');

-- Groups.
SELECT shape('SELECT DISTINCT shop, item FROM sales');
SELECT shape('SELECT shop, count(*), count(item) AS items, sum(qty) AS qty, sum(price), min(item), max(day), bool_or(qty > 8) FROM sales GROUP BY 1');
SELECT shape('SELECT day, city, sum(price) FROM sales JOIN shops USING (shop) GROUP BY 1, 2');
SELECT shape('SELECT city, count(id) FROM shops LEFT JOIN sales USING (shop) GROUP BY 1');
SELECT shape($$SELECT shop, sum(qty) FILTER (WHERE item = 'tea') AS tea, max(CASE item WHEN 'jam' THEN qty END) AS jam FROM sales GROUP BY 1$$);
SELECT shape('SELECT shop, sfopt.median(qty), avg(price), count(DISTINCT item), array_agg(id ORDER BY id) FROM sales GROUP BY 1');
SELECT shape('SELECT shop, sum(qty) FROM sales GROUP BY 1 HAVING sum(qty) > 17');
SELECT shape($$SELECT coalesce(shop::text, 'none'), sum(qty) FROM sales GROUP BY shop$$);
SELECT shape('SELECT sum(qty) FROM sales GROUP BY shop');
SELECT shape('SELECT count(*), sum(price), max(qty) FROM sales');
SELECT shape('SELECT count(*) FROM sales');
SELECT shape('SELECT city, max(n) FROM (SELECT shop, count(*) AS n FROM sales GROUP BY 1) s JOIN shops USING (shop) GROUP BY 1');
SELECT shape('SELECT d, n FROM (SELECT extract(day FROM day) AS d, count(*) AS n FROM sales GROUP BY 1) s WHERE n > 1 AND d < 4');

-- Windows.
SELECT shape('SELECT shop, id, sum(qty) OVER (PARTITION BY shop ORDER BY id), lag(qty) OVER (PARTITION BY shop, day ORDER BY id) FROM sales');
SELECT shape('SELECT shop, id, qty FROM (SELECT *, row_number() OVER (PARTITION BY shop ORDER BY id DESC) AS n FROM sales) s WHERE n = 1');
SELECT shape('SELECT * FROM (SELECT shop, id, qty, rank() OVER (PARTITION BY shop ORDER BY qty DESC NULLS LAST) AS n FROM sales) s WHERE n <= 2');
SELECT shape('SELECT shop, qty FROM (SELECT *, row_number() OVER (PARTITION BY shop ORDER BY id DESC) AS n FROM sales) s WHERE n = 1');
SELECT shape('SELECT shop, id FROM (SELECT *, row_number() OVER (PARTITION BY shop ORDER BY id DESC) AS n FROM sales) s WHERE n = 1 AND qty < 9');
SELECT shape('SELECT DISTINCT ON (shop) shop, id, item FROM sales ORDER BY shop, id DESC');

-- Views, virtual steps and CTEs.
SELECT shape('SELECT city, sum(qty) FROM located GROUP BY 1');
SELECT shape('SELECT day, count(*) FROM large GROUP BY 1');
SELECT shape('WITH a AS MATERIALIZED (SELECT shop, qty FROM sales), b AS (SELECT shop, sum(qty) FROM a GROUP BY 1) TABLE b');
SELECT shape('WITH a AS (SELECT shop, id, qty FROM sales) SELECT id, shop, qty * 100 / sum FROM a JOIN (SELECT shop, sum(qty) FROM a GROUP BY 1) b USING (shop)');

-- A row that an outer join fills with NULLs joins a partition, and changes that partition's other rows.
SELECT follow('SELECT * FROM (SELECT coalesce(qty, 1) AS k, id, count(*) OVER (PARTITION BY coalesce(qty, 1)) FROM shops LEFT JOIN sales USING (shop)) s WHERE id > 0',
              $${"INSERT INTO sales (id, shop, qty) VALUES (40, 8, 4)"}$$);
-- A full join cannot do without its equality.
SELECT follow('SELECT s.id, n, h.shop FROM sales s, (SELECT shop, count(*) AS n FROM sales GROUP BY 1) c FULL JOIN shops h ON n = h.shop AND n > c.shop WHERE s.shop = c.shop',
              '{"DELETE FROM sales WHERE id = 1"}');
-- Sets in the select list pad each other.
SELECT follow($$SELECT shop, generate_series(1, shop - 1) AS a, generate_series(1, count(*)) AS b FROM sales GROUP BY 1$$, '{"DELETE FROM sales WHERE id IN (1, 2)"}');
-- A sum of floats can come out otherwise each time, so rows are not found by it.
CREATE TABLE weights AS SELECT 1 AS shop, w FROM unnest('{1e16, 1, -1e16}'::float8[]) w;
SELECT follow('SELECT id, sum FROM sales JOIN (SELECT shop, sum(w) FROM weights GROUP BY 1) w USING (shop) WHERE id = 1',
              '{"UPDATE weights SET w = w WHERE w = 1; DELETE FROM sales WHERE id = 1"}');

-- Kinds of writes.
CREATE TABLE stock (id int PRIMARY KEY, shop int REFERENCES shops ON UPDATE CASCADE ON DELETE CASCADE, qty int, note text);
INSERT INTO stock SELECT n, n % 4 + 1, n FROM generate_series(1, 12) n;
CREATE FUNCTION written(VARIADIC writes text[]) RETURNS text LANGUAGE sql
RETURN follow('SELECT shop, count(*), sum(qty) FROM stock GROUP BY 1', writes, 'stock', why => true);
SELECT written('INSERT INTO stock VALUES (1, 1, 50), (20, 2, 1) ON CONFLICT (id) DO UPDATE SET shop = 1, qty = excluded.qty',
               'INSERT INTO stock VALUES (1, 1, 50), (21, 2, 1) ON CONFLICT DO NOTHING');
SELECT written('MERGE INTO stock s USING (VALUES (1), (2), (30)) v (id) ON s.id = v.id WHEN MATCHED AND s.id = 1 THEN DELETE '
               'WHEN MATCHED THEN UPDATE SET shop = 8 WHEN NOT MATCHED THEN INSERT VALUES (v.id, 1, 1)');
SELECT written('UPDATE shops SET shop = 7 WHERE shop = 1', 'DELETE FROM shops WHERE shop = 2');
SELECT written('WITH a AS (INSERT INTO stock VALUES (20, 1, 1)) INSERT INTO stock VALUES (21, 1, 2)',
               'WITH a AS (DELETE FROM stock WHERE id = 2 RETURNING *), b AS (UPDATE stock SET qty = 0 WHERE id = 3) INSERT INTO stock SELECT 22, 8, qty FROM a');
SELECT written('INSERT INTO stock VALUES (20, 8, 1); UPDATE stock SET shop = NULL WHERE id = 20; DELETE FROM stock WHERE id = 20');
SELECT written('SET LOCAL session_replication_role = replica; INSERT INTO stock VALUES (20, 8, 1)');
SELECT written('TRUNCATE stock; INSERT INTO stock VALUES (20, 8, 1)', 'INSERT INTO stock VALUES (21, 8, 1)');

-- Nothing is done for no rows, for columns that are not read, and for what was rolled back.
SELECT written('SELECT', 'DELETE FROM stock WHERE false', $$UPDATE stock SET note = 'x', qty = qty$$,
               'DO $$ BEGIN DELETE FROM stock; RAISE division_by_zero; EXCEPTION WHEN OTHERS THEN END $$');

-- Other columns come and go.
SELECT written('ALTER TABLE stock DROP note, ADD extra int DEFAULT 5; INSERT INTO stock VALUES (20, 1, 1)', 'DELETE FROM stock WHERE id = 1');
BEGIN;
ALTER TABLE stock DROP note, ADD "An ""odd"" one" int DEFAULT 5;
SELECT follow('SELECT "An ""odd"" one" AS "select", sum(qty) AS old, count(*) AS c1 FROM stock GROUP BY 1',
              ARRAY['INSERT INTO stock VALUES (20, 1, 1, 6)', 'UPDATE stock SET qty = 0 WHERE id = 1'], 'stock');
ROLLBACK;

-- Many inserts still merge.  Many other changes are followed by a rebuild.
CREATE TABLE bulk AS SELECT n, n % 10 AS k FROM generate_series(1, 10) n;
SELECT follow('SELECT k, sum(n) FROM bulk GROUP BY 1',
              ARRAY['INSERT INTO bulk SELECT n, n % 10 FROM generate_series(1, 12000) n', 'DELETE FROM bulk WHERE k > 0',
                    'INSERT INTO bulk SELECT n, 1 FROM generate_series(1, 100001) n'], 'bulk', why => true);

-- COPY, and changes that commit.
SELECT sfopt.materialize('totals', 'SELECT shop, sum(qty) FROM stock GROUP BY 1');
COPY stock (id, shop, qty) FROM STDIN (FORMAT csv);
40,1,100
41,,200
\.
CALL sfopt.refresh('totals', workers => 0);
SELECT mode, rows_inserted, rows_deleted, contents('totals') FROM sfopt.refresh_history WHERE name::text = 'totals' ORDER BY started_at DESC LIMIT 1;

-- A refresh by a trigger sees rows that are not logged yet, and must not count them twice.
CREATE FUNCTION refresh_totals() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN CALL sfopt.refresh('totals', workers => 0); RETURN NULL; END $$;
DELETE FROM stock WHERE id = 40;
CREATE TRIGGER early AFTER INSERT ON stock FOR EACH ROW EXECUTE FUNCTION refresh_totals();
INSERT INTO stock VALUES (42, 1, 1000);
CALL sfopt.refresh('totals', workers => 0);
SELECT contents('totals');
DROP TABLE totals;

-- Partitions, one of them with its columns in another order.
CREATE TABLE parts (k int, g int, v int) PARTITION BY LIST (k);
CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE part2 (gone int, v int, g int, k int);
ALTER TABLE part2 DROP gone;
ALTER TABLE parts ATTACH PARTITION part2 FOR VALUES IN (2);
CREATE TABLE loose AS SELECT 7 AS v, 3 AS k, 1 AS g;
INSERT INTO parts SELECT n % 2 + 1, n % 3, n FROM generate_series(1, 12) n;
CREATE FUNCTION parted(VARIADIC writes text[]) RETURNS text LANGUAGE sql
RETURN follow('SELECT g, sum(v) FROM parts GROUP BY 1', writes, 'parts', why => true);
SELECT parted('INSERT INTO parts VALUES (1, 1, 10), (2, 5, 20)', 'INSERT INTO part2 (k, g, v) VALUES (2, 0, 30)', 'UPDATE parts SET k = 3 - k, g = 9 WHERE v < 3',
              'UPDATE part2 SET g = 8 WHERE v = 30', 'DELETE FROM parts WHERE g = 1', 'TRUNCATE part1');
SELECT parted('CREATE TABLE part4 PARTITION OF parts FOR VALUES IN (4); INSERT INTO parts VALUES (4, 1, 10); INSERT INTO part4 VALUES (4, 2, 10)',
              'INSERT INTO part4 VALUES (4, 2, 10)', 'ALTER TABLE parts ATTACH PARTITION loose FOR VALUES IN (3)', 'ALTER TABLE parts DETACH PARTITION part2',
              'DELETE FROM part2');
SELECT parted('CREATE TABLE part4 PARTITION OF parts FOR VALUES IN (4); INSERT INTO parts VALUES (4, 1, 10), (1, 2, 5); DROP TABLE part4',
              'CREATE TABLE part4 PARTITION OF parts FOR VALUES IN (4); UPDATE parts SET k = 4 WHERE v = 1; DROP TABLE part4');

-- Inheritance.
CREATE TABLE elder (g int, v int);
CREATE TABLE heir (extra text, v int, g int);
ALTER TABLE heir INHERIT elder;
SELECT follow('SELECT g, sum(v) FROM ' || source || ' GROUP BY 1',
              ARRAY['INSERT INTO elder VALUES (1, 1)', 'INSERT INTO heir (g, v) VALUES (1, 2), (2, 3)', 'UPDATE elder SET g = g + 1', 'DELETE FROM ONLY elder'], 'elder')
FROM unnest('{elder, ONLY elder, heir}'::text[]) source;

-- Types of keys.
CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN temper AS mood;
SELECT type, keyed(type, first, second) FROM (VALUES
  ('numeric', '1.00', '1.0'), ('float8', 'NaN', '-0'), ('interval', '24 hours', '1 day'), ('varchar(3)', '', 'a'),
  ('char(3)', 'ab', 'a'), ('bit(3)', '101', '100'), ('mood', 'sad', 'fine'), ('positive', '1', '2'), ('temper', 'sad', 'fine'),
  ('int[]', '{}', '{1,NULL}'), ('pair', '(,)', '(1,a)'), ('jsonb', '1.00', '1.0'), ('int4range', 'empty', '[1,2)')) t (type, first, second);

-- Equal keys that look different to what is above the grouping.
CREATE TABLE scaled AS SELECT 1.0 AS k, 1 AS v UNION ALL SELECT 1.00, 2;
SELECT follow('SELECT k::text, v FROM (SELECT DISTINCT ON (k) * FROM scaled ORDER BY k, v) s', '{"DELETE FROM scaled WHERE v = 1"}', 'scaled');
SELECT follow('SELECT k, v FROM (SELECT DISTINCT ON (k) * FROM scaled ORDER BY k, v) s WHERE scale(k) = v', '{"UPDATE scaled SET v = 3 WHERE v = 1", "UPDATE scaled SET v = 0 WHERE v = 3"}', 'scaled');

-- Subtraction would not undo these.
CREATE TABLE amounts AS SELECT 1 AS k, 3::float8 AS f, 3::numeric AS n;
SELECT follow('SELECT k, sum(f) AS f, sum(n) AS n FROM amounts GROUP BY 1',
              $${"INSERT INTO amounts VALUES (1, 1e17, 1.250)", "INSERT INTO amounts VALUES (1, 'NaN', 'NaN')", "DELETE FROM amounts WHERE f <> 3"}$$, 'amounts');
SELECT follow('SELECT count(*), sum(n) FROM amounts', '{"DELETE FROM amounts", "INSERT INTO amounts VALUES (1, 1, 1)"}', 'amounts');

-- Values without equality, and toasted ones, which are gone from the source by the time of the refresh.
CREATE TABLE papers AS SELECT n AS id, json_build_array(n) AS extra, noise(n, 20000) AS body FROM generate_series(1, 3) n;
SELECT follow(query, ARRAY['INSERT INTO papers SELECT id + 10, extra, body || repeat(''x'', 50000) FROM papers',
                           'UPDATE papers SET extra = ''{}'', body = noise(9, 9000) WHERE id = 1', 'DELETE FROM papers WHERE id > 11'], 'papers')
FROM unnest(ARRAY['TABLE papers', 'SELECT body FROM papers', 'SELECT extra FROM papers', 'SELECT DISTINCT ON (id) * FROM papers']) query;
-- Changes that take several batches, with bulky values on one side, from a transition table on disk.
CREATE TABLE notes AS SELECT n AS id, CASE WHEN n % 500 = 0 THEN repeat('ab', 400000) ELSE md5(n::text) END AS body FROM generate_series(1, 9000) n;
SELECT follow('SELECT id, md5(body) FROM notes', ARRAY['SET LOCAL work_mem = 64; UPDATE notes SET body = CASE WHEN id % 2 = 0 THEN id::text ELSE body END WHERE id < 2600',
                                                       'UPDATE notes SET body = repeat(body, 30000) WHERE id % 300 = 1'], 'notes');
-- Keys that would take too much memory.
SELECT follow($$SELECT repeat('xxxxxxxx', 4200000) || id FROM papers WHERE id > 3$$, '{"INSERT INTO papers VALUES (4); DELETE FROM papers WHERE id = 4"}', 'papers', why => true);
CREATE TABLE coins AS SELECT n::money AS coin FROM generate_series(1, 2000) n;
SELECT follow('TABLE coins', '{"DELETE FROM coins WHERE coin < 10::money", "DELETE FROM coins"}', 'coins', why => true);

-- Rows that never were there together make an expression fail.
CREATE TABLE divisors AS SELECT 1 AS shop, 2 AS d;
SELECT follow('SELECT id, 10 / (qty - d) FROM sales JOIN divisors USING (shop) WHERE id = 1',
              '{"UPDATE sales SET qty = 2 WHERE id = 1; UPDATE divisors SET d = 1"}', why => true);
CREATE DOMAIN required AS int NOT NULL;
SELECT follow('SELECT d::required FROM sales LEFT JOIN divisors USING (shop) WHERE id = 1', '{"UPDATE divisors SET d = 1"}', why => true);

-- The settings of the refreshing session do not matter.
CREATE TABLE moments AS SELECT timestamptz '2020-01-01 23:00' AS at, 1 AS v;
SELECT follow('SELECT at::date, sum(v) FROM moments GROUP BY 1',
              $${"SET LOCAL TimeZone = 'Asia/Seoul'; INSERT INTO moments TABLE moments", "UPDATE moments SET v = 5"}$$, 'moments');

-- DDL that changes a result without writing a row.
CREATE TABLE moods AS SELECT 'sad'::mood AS mood, 1 AS v;
CREATE FUNCTION add(int, int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 + $2;
CREATE AGGREGATE total(int) (sfunc = add, stype = int, initcond = 0);
SELECT follow('SELECT mood::text FROM moods', $${"ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"}$$, why => true);
SELECT follow('SELECT to_jsonb(m) FROM moods m', '{SELECT, "ALTER TABLE moods ADD w int"}', why => true);
SELECT follow('SELECT mood, total(v) FROM moods GROUP BY 1',
              $${"CREATE OR REPLACE FUNCTION add(int, int) RETURNS int LANGUAGE sql IMMUTABLE RETURN $1 - $2"}$$, why => true);

-- Generated columns.  17 can change their expression, and in 18 they can be virtual.
CREATE FUNCTION since(major int, newer text, older text) RETURNS text LANGUAGE sql
RETURN CASE WHEN current_setting('server_version_num')::int >= major * 10000 THEN newer ELSE older END;
SELECT 'CREATE TABLE doubled (v int, w int GENERATED ALWAYS AS (v * 2) ' || since(18, 'VIRTUAL', 'STORED') || ')' AS command \gset
:command;
SELECT follow('SELECT w FROM doubled', ARRAY['INSERT INTO doubled VALUES (1)', since(17, 'ALTER TABLE doubled ALTER w SET EXPRESSION AS (v * 3)', 'UPDATE doubled SET v = 2')])
       ~ '^[a-z]+ [a-z]+$';

-- Why a query is not incremental, what becomes of it when nothing has changed, and whether mode incremental says the same.
CREATE FUNCTION obstacle(query text, OUT report text) LANGUAGE plpgsql AS $$
DECLARE
  why text;
BEGIN
  PERFORM sfopt.materialize('m', query);
  CALL sfopt.refresh('m', workers => 0);
  SELECT reason INTO why FROM sfopt.materializations WHERE name::text = 'm';
  SELECT concat_ws('; ', why, mode) INTO report FROM sfopt.refresh_history WHERE name::text = 'm' ORDER BY started_at DESC LIMIT 1;
  PERFORM sfopt.materialize('m', query, 'incremental');
  RAISE feature_not_supported USING MESSAGE = 'allowed';
EXCEPTION WHEN feature_not_supported THEN
  ASSERT SQLERRM = coalesce('cannot refresh "m" incrementally: ' || why, 'allowed'), SQLERRM;
END $$;
CREATE FUNCTION count_shops(int, int) RETURNS int LANGUAGE sql STABLE RETURN (SELECT count(*) FROM shops);
CREATE AGGREGATE shop_count(int) (sfunc = count_shops, stype = int);
CREATE MATERIALIZED VIEW frozen AS TABLE shops;
SELECT query, obstacle(query) FROM unnest(ARRAY[
  'SELECT id FROM sales LIMIT 3',
  'SELECT shop, count(*) FROM sales GROUP BY ROLLUP (shop)',
  'SELECT rank() OVER (ORDER BY id) FROM sales',
  'SELECT id FROM sales WHERE shop IN (SELECT shop FROM shops)',
  'SELECT id FROM shops h, LATERAL (SELECT id FROM sales WHERE shop = h.shop) s',
  'WITH RECURSIVE r AS (SELECT id FROM sales UNION SELECT id / 2 FROM r) TABLE r',
  'SELECT s::text FROM sales s',
  'SELECT ctid AS place FROM sales',
  'SELECT id FROM sales TABLESAMPLE SYSTEM (50)',
  'SELECT random() FROM sales',
  'SELECT id FROM sales WHERE day < now()',
  'SELECT id FROM sales WHERE day < current_date',
  'SELECT age(day) FROM sales',
  $$SELECT coalesce(note, 'Today')::date FROM sales$$,
  $$SELECT id FROM sales, (VALUES ('now')) v (t) WHERE day < t::timestamp$$,
  $$SELECT note::date, 'unknown' AS tag, to_char(day, 'YYYY') FROM sales$$,
  $$SELECT time '10:00'::timetz FROM sales$$,
  'SELECT current_user FROM sales',
  $$SELECT current_setting('work_mem') FROM sales$$,
  'SELECT count_shops(1, 1) FROM sales',
  'SELECT shop_count(id) FROM sales',
  'TABLE frozen',
  'TABLE part1',
  'SELECT 1']) query;

-- A view sees rows that the policies hide from the owner of the materialization, so the owner cannot follow its table.
BEGIN;
CREATE ROLE regress_follower;
GRANT ALL ON SCHEMA following TO regress_follower;
GRANT ALL ON sales, shops, located TO regress_follower;
ALTER TABLE shops ENABLE ROW LEVEL SECURITY;
SET LOCAL ROLE regress_follower;
SELECT obstacle('SELECT id, city FROM located');
ROLLBACK;

-- Looking back.  Every row changes, and the result lists the rows that were replaced.
CREATE TABLE days (day date, v int);
CREATE FUNCTION look_back(key text, lookback text, days text, OUT report text) LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO days SELECT unnest(days::date[]), 0;
  PERFORM sfopt.materialize('m', format('SELECT %s AS k, day, sum(v) FROM days GROUP BY day', key), 'lookback', partition_column => 'k', lookback => lookback);
  UPDATE days SET v = 1;
  INSERT INTO days VALUES ('2020-01-20', 1);
  CALL sfopt.refresh('m', workers => 0);
  SELECT mode || ': ' || (SELECT string_agg(coalesce(to_char(day, 'YY-DD'), 'NULL'), ' ' ORDER BY day) FROM m WHERE sum > 0) || ' of ' || (SELECT count(*) FROM m)
  INTO report FROM sfopt.refresh_history WHERE name::text = 'm' ORDER BY started_at DESC LIMIT 1;
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;
CREATE DOMAIN workday AS date;
SELECT key, '2 days', look_back(key, '2 days', '{2020-01-01, 2020-01-07, 2020-01-08, 2020-01-10, NULL}')
FROM unnest('{day, day::timestamp, day::timestamptz, day::workday}'::text[]) key;
SELECT key, 3, look_back(key, '3', '{2020-01-01, 2020-01-02, 2020-01-08, 2020-01-10, NULL}')
FROM unnest(ARRAY['day', 'day::text', 'extract(day FROM day)']) key;
SELECT days, look_back('day', '2 days', days), look_back('day', '2', days)
FROM unnest(ARRAY['{}', '{NULL}', '{2020-01-01}', '{2020-01-01, 2020-01-09, 2020-01-10, 2999-01-01, infinity}', '{2999-01-01, 2999-01-02, 2999-01-03}']) days;

DROP SCHEMA following CASCADE;
