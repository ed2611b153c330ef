-- SfoptHeapScan: reading tuples, and choosing the tables to read.
\a\t
CREATE SCHEMA heap;
SET search_path = heap, public;
SET client_min_messages = warning;

-- Passes columns through the scan of an aggregate, and through the second pass of a prune-join.
CREATE FUNCTION read(source text, columns text, modes text[] DEFAULT '{forced, small parallel}') RETURNS SETOF text LANGUAGE sql AS $$
  VALUES (compare(format('SELECT id %% 7, sum(hashtext(ROW(%s)::text)) FROM %s GROUP BY 1', columns, source), modes)),
         (compare(format('SELECT DISTINCT ON (id / 2) %s FROM %s ORDER BY id / 2, id DESC', columns, source), modes))
$$;

-- Old rows lack added columns, and still hold dropped ones.
CREATE TABLE grown AS TABLE ev;
ALTER TABLE grown ADD w int DEFAULT 6;
SELECT compare('SELECT sum(w) FROM grown', show => true);
CREATE TABLE altered AS SELECT id, note, qty, score, colour FROM facts WHERE id <= 1500;
ALTER TABLE altered DROP note, DROP score, ADD a text DEFAULT 'old', ADD b int8, ADD c uuid DEFAULT md5('c')::uuid, ADD d numeric DEFAULT 1.50,
  ADD e int2 DEFAULT -1, ADD f int[] DEFAULT '{1}', ADD twice int;
UPDATE altered SET a = NULL, b = id, e = NULL WHERE id % 400 = 0;
INSERT INTO altered (id, a, d) SELECT n, n, nullif(n % 3, 0) FROM generate_series(1501, 2000) n;
SELECT read('altered', 'id, qty, colour, a, b, c, d, e, f, twice');
SELECT read($$altered WHERE a = 'old' AND e = -1$$, 'f');

-- Every alignment after every other, with NULLs nowhere, in a few batches, and everywhere.
CREATE TABLE aligned AS
SELECT n % 2 = 0 AS a, n::int8 AS b, repeat('x', n % 140) AS c, n::int2 AS d, n::float8 AS e, 'q'::"char" AS f, n AS id,
       ('(1,' || n || ')')::tid AS g, n * interval '1 hour' AS h, ARRAY[n::float8] AS i, md5(n::text)::uuid AS j, n::text::name AS k,
       '08:00:2b:01:02:03'::macaddr AS l, n::float4 AS m, array_fill(n::int8, ARRAY[n % 20]) AS o, '12:00+01'::timetz AS p, n::numeric AS q, -n AS r
FROM generate_series(1, 2500) n;
\set columns '''a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q, r'''
SELECT read('aligned', :columns);
UPDATE aligned SET b = NULL, k = NULL, q = NULL WHERE id = 2500;
SELECT read('aligned', :columns);
UPDATE aligned SET a = nullif(a, id % 3 = 0), c = nullif(c, 'x'), d = nullif(d, id / 2 * 2), j = CASE WHEN id % 5 > 0 THEN j END, o = nullif(o, '{}');
SELECT read('aligned', :columns);
SELECT read('aligned', 'r');

-- The widest table and the narrowest.
SELECT format('CREATE TABLE wide AS SELECT id, %s FROM generate_series(1, 60) id', series('nullif(id, # % 70)::int2 AS c#', 1, 1599)) AS ddl \gset
:ddl;
SELECT read('wide', 'c1, c8, c9, c800, c1599');
CREATE TABLE narrow AS SELECT FROM generate_series(1, 3000);
SELECT compare('SELECT count(*) FROM narrow', show => true);
SELECT compare('SELECT * FROM (SELECT row_number() OVER () rn FROM narrow) s WHERE rn <= 2', show => true);
ALTER TABLE narrow ADD id int DEFAULT 1;
SELECT read('narrow', 'id');

-- Compressed and out-of-line values.
CREATE TABLE toasted AS
SELECT id, CASE id % 3 WHEN 0 THEN noise(id, 6000) WHEN 1 THEN repeat('z', 6000) END AS body, id * 2 AS after FROM generate_series(1, 90) id;
SELECT read('toasted', 'body, after');
SELECT read($$toasted WHERE body = repeat('z', 6000) OR body = noise(3, 6000)$$, 'after');

-- Dead, redirected and aborted rows, empty pages, and this transaction's own writes.
CREATE TABLE churned WITH (fillfactor = 70, autovacuum_enabled = off) AS SELECT id, qty, note FROM facts;
CREATE INDEX ON churned (note);
DELETE FROM churned WHERE id BETWEEN 1000 AND 3000 OR id % 11 = 0;
UPDATE churned SET qty = -qty WHERE id % 7 = 0;
SELECT read('churned', 'qty, note');
VACUUM churned;
BEGIN;
INSERT INTO churned SELECT -id, 1, 'aborted' FROM facts WHERE id < 300;
ROLLBACK;
BEGIN;
UPDATE churned SET qty = 100 WHERE id % 5 = 0;
UPDATE churned SET qty = 200 WHERE id % 10 = 0;
SAVEPOINT s;
DELETE FROM churned;
SELECT read('churned', 'qty, note');
ROLLBACK TO s;
SELECT read('churned', 'qty, note');
TRUNCATE churned;
SELECT read('churned', 'qty, note');
COMMIT;

-- Other kinds of table.  Workers cannot read a temporary one.
CREATE TEMP TABLE temporary AS TABLE facts;
CREATE UNLOGGED TABLE unlogged AS TABLE facts;
CREATE MATERIALIZED VIEW materialized AS TABLE facts;
CREATE ACCESS METHOD second_heap TYPE TABLE HANDLER heap_tableam_handler;
CREATE TABLE other_method USING second_heap AS TABLE facts;
SELECT source, read(source, 'note') FROM unnest('{temporary, unlogged, materialized, other_method}'::text[]) source;
DROP ACCESS METHOD second_heap CASCADE;
CREATE TABLE generated (id int, twice int GENERATED ALWAYS AS (id * 2) STORED);
INSERT INTO generated SELECT id FROM facts;
SELECT read('generated', 'twice');

-- What the heap reader leaves to a stock scan.
SELECT source, columns, read(source, columns, '{forced}')
FROM (VALUES ('facts TABLESAMPLE bernoulli (30) REPEATABLE (1)', 'note'), ('facts', 'ctid'), ('facts', 'tableoid, xmin'), ('facts', 'facts'),
             ($$facts WHERE ctid::text < '(3'$$, 'note'), ('facts WHERE random() < 2', 'note'),
             ('facts WHERE qty NOT IN (SELECT g FROM dims)', 'note')) v (source, columns);

-- Partitions: nested, empty, in another column order, and with a dropped column.
CREATE TABLE parted (id int, g int, note text, price numeric) PARTITION BY LIST (g);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE parted_2 (price numeric, junk int8, note text, g int, id int);
ALTER TABLE parted_2 DROP junk;
ALTER TABLE parted ATTACH PARTITION parted_2 FOR VALUES IN (2);
CREATE TABLE parted_8 PARTITION OF parted FOR VALUES IN (8);
CREATE TABLE parted_rest PARTITION OF parted DEFAULT PARTITION BY HASH (id);
CREATE TABLE parted_even PARTITION OF parted_rest FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_odd PARTITION OF parted_rest FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parted SELECT id, g, note, price FROM facts;
ANALYZE parted;
SELECT condition, read('parted WHERE ' || condition, 'g, note, price', '{forced, small, parallel, small parallel}')
FROM unnest('{true, g = 2, g < 3 AND price > 0, g = (SELECT 2), g = (SELECT NULL::int), now() IS NULL, now() IS NOT NULL}'::text[]) condition;

-- Pruning at start-up and during the run spares the other partitions.
SET plan_cache_mode = force_generic_plan;
PREPARE pruned (int) AS SELECT DISTINCT ON (id % 9) * FROM parted WHERE g = $1 ORDER BY id % 9, id;
SELECT query, compare(query), ARRAY(SELECT node ->> 'Relation Name' FROM nodes((run(query, 'forced')).plan) WHERE label = 'HeapScan' ORDER BY 1)
FROM unnest(ARRAY['EXECUTE pruned(2)', 'EXECUTE pruned(4)', 'EXECUTE pruned(8)', 'EXECUTE pruned(NULL)',
                  'SELECT sum(price) FROM parted WHERE g = (SELECT 1)']) query;
RESET plan_cache_mode;
SELECT compare($$SELECT n, s.* FROM generate_series(0, 9) n, LATERAL (SELECT count(*), sum(price) FROM parted WHERE g = n) s$$);
SELECT compare($$SELECT n, s.* FROM generate_series(0, 9) n, LATERAL (SELECT DISTINCT ON (id % 3) * FROM parted WHERE g = n ORDER BY id % 3, id) s$$);

-- One partition by index, one that workers may not share, and partitionwise plans.
CREATE INDEX ON parted_1 (id);
ALTER TABLE parted_2 SET (parallel_workers = 0);
SELECT read('parted WHERE id < 40', 'note, price'), read('parted', 'note, price');
SET enable_partitionwise_aggregate = on;
SET enable_partitionwise_join = on;
SELECT compare('SELECT g, sum(price) FROM parted GROUP BY g'), compare('SELECT id % 3, sum(price) FROM parted GROUP BY 1');
SELECT compare('SELECT g, count(*) FROM parted a JOIN parted b USING (g, id) GROUP BY g');
RESET enable_partitionwise_aggregate;
RESET enable_partitionwise_join;

-- Inheritance, with a temporary child.
CREATE TABLE parent AS SELECT id, note FROM facts WHERE id <= 500;
CREATE TABLE child (extra int8, note text, id int);
ALTER TABLE child INHERIT parent;
INSERT INTO child SELECT k, note, id FROM facts WHERE id > 4000;
SELECT read('parent', 'id, note'), read('ONLY parent', 'id, note');
CREATE TEMP TABLE grandchild () INHERITS (child);
INSERT INTO grandchild VALUES (1, 'temporary', 9000);
SELECT read('parent', 'id, note');

-- A scan shows in the table's statistics once, although a prune-join has two passes.
BEGIN;
CREATE TABLE counted AS TABLE ev;
CALL set_mode('forced');
SELECT DISTINCT ON (k) v FROM counted ORDER BY k, v;
SELECT seq_scan, seq_tup_read FROM pg_stat_xact_user_tables WHERE relid = 'counted'::regclass;
ROLLBACK;

DROP SCHEMA heap CASCADE;
