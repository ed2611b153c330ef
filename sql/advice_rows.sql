-- The advice that comes from the rows and pages of a run.  Following it helps, and a healthy query gets none.
\a\t
\set VERBOSITY terse
SET max_parallel_workers_per_gather = 0;
SET jit = off;

-- id and "Time" are in the table's order; shop and amount are scattered; a customer has two rows.
CREATE TABLE "Sales" WITH (autovacuum_enabled = off, fillfactor = 40) AS
SELECT n AS id, timestamp '2030-01-01' + n * interval '1 minute' AS "Time", die(n, 1, 50) AS shop, die(n, 2, 10000) AS amount,
       n % 12000 AS customer, CASE WHEN n % 9 = 0 THEN 'x' ELSE n::text END AS code
FROM generate_series(1, 24000) n;
CREATE TABLE shops AS SELECT n AS shop, n % 5 AS region FROM generate_series(0, 49) n;
CREATE TABLE prices AS SELECT shop, version FROM shops, generate_series(1, 8) version;
CALL outlive_snapshots();
VACUUM ANALYZE "Sales", shops, prices;

-- Sizes depend on the server's version, and estimates on its sample.
CREATE FUNCTION advice(query text) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT concat_ws(' | ', pattern, tables, regexp_replace(evidence, '\d+( kB|%)', 'N\1', 'g'), remedy, regexp_replace(statement, '\s+', ' ', 'g'))
  FROM sfopt.advise(query) WHERE rewritten IS NULL AND pattern NOT IN ('spill', 'repeated query')
$$;
CREATE FUNCTION statements(query text, pattern text DEFAULT 'wasteful scan') RETURNS SETOF text LANGUAGE sql
AS 'SELECT statement FROM sfopt.advise(query) a WHERE a.pattern = statements.pattern';
CREATE FUNCTION pages(query text) RETURNS numeric LANGUAGE sql RETURN (SELECT sum(bytes_scanned) / 8192 FROM sfopt.profile(query));
CREATE FUNCTION work(query text) RETURNS numeric LANGUAGE sql RETURN (SELECT sum(input_rows) FROM sfopt.profile(query));
CREATE FUNCTION answer(query text) RETURNS text[] LANGUAGE sql RETURN ARRAY(SELECT unnest((run(rtrim(query, ';'), 'stock')).rows) ORDER BY 1);
SELECT pages('TABLE "Sales"') AS whole \gset

-- Follows the advice on scans, and undoes that.  Tells whether it then reads a third of the pages, and gets no advice.
CREATE FUNCTION follow(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  before numeric := pages(query);
  statement text := (SELECT * FROM statements(query));
BEGIN
  EXECUTE statement;
  PERFORM pages(query);
  RAISE SQLSTATE 'UNDO0' USING MESSAGE = format('%s helps: %s, settled: %s', statement, 3 * pages(query) < before, NOT EXISTS (SELECT advice(query)));
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN SQLERRM;
END $$;

-- Healthy queries, serial and parallel.
CREATE TABLE healthy (query text);
INSERT INTO healthy VALUES
  ('SELECT * FROM "Sales" WHERE amount > 5000 ORDER BY amount'),
  ('SELECT * FROM "Sales" WHERE shop = 3 LIMIT 5'),
  ('SELECT * FROM shops WHERE shop = 3'),
  ('SELECT region, sum(amount) FROM "Sales" JOIN shops USING (shop) GROUP BY region'),
  ('SELECT * FROM shops LEFT JOIN "Sales" USING (shop) WHERE id IS NULL'),
  ('SELECT * FROM "Sales" a JOIN "Sales" b USING (id)'),
  ('SELECT * FROM "Sales" WHERE id + 1 IN (SELECT id FROM "Sales")'),
  ('SELECT DISTINCT shop FROM "Sales" WHERE (id, code) IN (SELECT id + 1, code || id FROM "Sales")'),
  ('SELECT * FROM "Sales", LATERAL generate_series(1, 6 + id % 2)'),
  ('SELECT DISTINCT customer FROM "Sales"'),
  ('SELECT customer, avg(amount) FROM "Sales" GROUP BY customer'),
  ('SELECT id FROM "Sales" GROUP BY id HAVING count(*) > 1'),
  ('SELECT id, count(*) FROM "Sales" GROUP BY ROLLUP (id, shop)'),
  ('SELECT * FROM (SELECT *, rank() OVER (PARTITION BY shop ORDER BY amount) FROM "Sales") s WHERE rank = 2'),
  ('SELECT * FROM (SELECT DISTINCT ON (customer) * FROM "Sales" ORDER BY customer, id DESC) s WHERE shop = 3'),
  ('WITH t AS MATERIALIZED (SELECT customer, sum(amount) FROM "Sales" GROUP BY 1) SELECT * FROM t WHERE sum > 19000');
CREATE FUNCTION advice_in(mode text, query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  CALL set_mode(mode);
  RETURN QUERY SELECT advice(query);
END $$;
SELECT mode, query, advice_in(mode, query) FROM healthy, unnest('{stock, default, stock parallel}'::text[]) mode;

-- A zone map, on the column that prunes: by its bounds, through a wrapper, by a Bloom filter, or on an expression.
SELECT advice('SELECT * FROM "Sales" WHERE id BETWEEN 100 AND 900');
SELECT follow('SELECT sum(amount) FROM "Sales" WHERE shop > 4 AND id BETWEEN 100 AND 900 AND code LIKE ''%1''');
SELECT follow('SELECT * FROM "Sales" WHERE "Time"::date = ''2030-01-03''');
SELECT follow('SELECT * FROM "Sales" WHERE customer IN (77, 78)');
SELECT follow('SELECT * FROM "Sales" WHERE upper(code) = ''500''');
SELECT follow('SELECT * FROM "Sales" WHERE id > (SELECT max(shop) * 480 FROM shops)');
SELECT advice_in('parallel', 'SELECT count(*) FROM "Sales" WHERE id < 900');

BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT count(*) FROM advice('SELECT * FROM "Sales" WHERE id < 900');
ROLLBACK;

-- A zone map that the plan leaves unused is not advised again.
BEGIN;
CREATE INDEX ON "Sales" USING zonemap (id);
SET LOCAL sfopt.enable_zonemap = off;
SELECT statements('SELECT * FROM "Sales" WHERE id < 900');
ROLLBACK;

-- No zone map can serve these, and the last could not even be built.
SELECT advice('SELECT * FROM "Sales" WHERE code LIKE ''%77'' AND id > 5');
SELECT advice('SELECT * FROM "Sales" WHERE amount = id');
SELECT advice('SELECT * FROM "Sales" WHERE code <> ''x'' AND code::int = 500');

-- Partitions get one piece of advice, for the whole table.
CREATE TABLE split_sales (LIKE "Sales") PARTITION BY HASH (shop);
CREATE TABLE some_sales PARTITION OF split_sales FOR VALUES WITH (MODULUS 2, REMAINDER 0) WITH (fillfactor = 30);
CREATE TABLE other_sales PARTITION OF split_sales FOR VALUES WITH (MODULUS 2, REMAINDER 1) WITH (fillfactor = 30);
INSERT INTO split_sales TABLE "Sales";
ANALYZE split_sales;
SELECT follow('SELECT * FROM split_sales WHERE id < 500');

-- A filter above a fence gets the statement without the fence, which has the same answer.
CREATE VIEW sales_by_region AS SELECT * FROM "Sales" JOIN shops USING (shop);
CREATE FUNCTION respell(query text, pattern text) RETURNS text LANGUAGE sql AS $$
  SELECT format('same: %s, helps: %s, settled: %s', answer(s) = answer(query), work(s) < 0.8 * work(query), NOT EXISTS (SELECT statements(s, pattern)))
  FROM statements(query, pattern) s
$$;
\set cte 'WITH s AS MATERIALIZED (SELECT region, s.shop FROM sales_by_region s) SELECT s.region FROM s WHERE s.shop < 2'
\set offset 'SELECT id, region FROM (TABLE sales_by_region OFFSET 0) s WHERE amount < 50'
SELECT pattern, tables, evidence, remedy, statement ~ 'NOT MATERIALIZED.*FROM sales_by_region' FROM sfopt.advise(:'cte') WHERE rewritten IS NULL;
SELECT pattern, tables, evidence, remedy, statement !~ 'OFFSET' FROM sfopt.advise(:'offset') WHERE rewritten IS NULL;
SELECT respell(:'cte', 'late filter'), respell(:'offset', 'late filter');
\set window 'SELECT id, sum(amount) OVER (PARTITION BY customer), shop FROM "Sales"'
SELECT advice(format('SELECT * FROM (%s) s WHERE shop = 3', :'window'));
SELECT 2 * work(:'window' || ' WHERE shop = 3') < work(format('SELECT * FROM (%s) s WHERE shop = 3', :'window'));

-- Exploding joins, by each method.  The statement finds the keys that repeat.
\set exploding 'SELECT sum(amount * version) FROM "Sales" JOIN prices USING (shop)'
SELECT advice(:'exploding');
SELECT cardinality(answer(s)), bool_and(r ~ ',8\)') FROM statements(:'exploding', 'exploding join') s, unnest(answer(s)) r GROUP BY 1;
SELECT 2 * work(:'exploding' || ' WHERE version = 8') < work(:'exploding'), count(*) FROM advice(:'exploding' || ' WHERE version = 8');
SELECT count(*) FROM advice_in('stock parallel', :'exploding');
SET enable_hashjoin = off;
SELECT reason, evidence ~ '^Merge Join formed 192000 pairs' FROM sfopt.advise(:'exploding') WHERE pattern = 'exploding join';
SET enable_mergejoin = off;
CREATE INDEX ON prices (shop);
SELECT reason, evidence FROM sfopt.advise(:'exploding') WHERE pattern = 'exploding join';
SELECT count(*) FROM advice(:'exploding' || ' WHERE version = 8');
DROP INDEX prices_shop_idx;
RESET enable_hashjoin;
RESET enable_mergejoin;
SELECT advice('SELECT count(*) FROM prices a, prices b');
SELECT advice('SELECT count(*) FROM prices a JOIN prices b ON a.shop = b.shop OR a.shop = b.version');

-- Groupings that do not reduce.
\set distinct 'SELECT DISTINCT id, code FROM "Sales"'
\set union 'SELECT id FROM "Sales" UNION SELECT -id FROM "Sales"'
SELECT pattern, evidence ~ 'made 24000 groups of 24000 rows', remedy, statement !~ 'DISTINCT' FROM sfopt.advise(:'distinct') WHERE rewritten IS NULL;
SELECT respell(:'distinct', 'needless grouping'), respell(:'union', 'needless grouping');
SELECT advice('SELECT shop, amount, count(*) FROM "Sales" GROUP BY shop, amount');
SELECT count(*) FROM advice_in('stock parallel', 'SELECT id, count(*) FROM "Sales" GROUP BY id');

-- There is no statement if it could remove the wrong DISTINCT.
SELECT statements('SELECT DISTINCT shop FROM (SELECT DISTINCT id, shop FROM "Sales") s', 'needless grouping') IS NULL;

-- operator_id is that of profile().
SELECT operator FROM sfopt.advise(:'exploding') JOIN sfopt.profile(:'exploding') USING (operator_id);

-- A statement that writes is rolled back.  Nothing runs on request, or with parameters.
CREATE SEQUENCE runs;
SELECT statements('DELETE FROM "Sales" WHERE id < 100');
SELECT count(*) FROM "Sales";
SELECT count(*) FROM sfopt.advise('SELECT nextval(''runs'') FROM "Sales" WHERE id < 3', run => false);
SELECT count(*) FROM sfopt.advise('SELECT nextval(''runs'') FROM "Sales" WHERE id < $1');
SELECT nextval('runs');

-- A table is sampled only for a role that may read all of it.
CREATE ROLE regress_sfopt_advised;
GRANT SELECT ON sales_by_region TO regress_sfopt_advised;
GRANT SELECT (id) ON "Sales" TO regress_sfopt_advised;
SET ROLE regress_sfopt_advised;
SELECT statements('SELECT id FROM "Sales" WHERE id < 100');
SELECT count(*) FROM statements('SELECT id FROM sales_by_region WHERE customer = 77');
RESET ROLE;
ALTER TABLE "Sales" ENABLE ROW LEVEL SECURITY;
CREATE POLICY everything ON "Sales" USING (true);
SET ROLE regress_sfopt_advised;
SELECT count(*) FROM statements('SELECT id FROM "Sales" WHERE id < 100');
RESET ROLE;

-- A scattered column needs clustering.  Once there is a key, no other is pressed.
\set scattered 'SELECT * FROM "Sales" WHERE amount < 300'
SELECT advice(:'scattered');
SELECT statements(:'scattered') LIMIT 1 \gexec
SELECT advice('SELECT * FROM "Sales" WHERE shop = 3');
SELECT statements(:'scattered') \gexec
CALL outlive_snapshots();
VACUUM ANALYZE "Sales";
SELECT 3 * pages(:'scattered') < :whole, count(*) FROM advice(:'scattered');

DROP VIEW sales_by_region;
DROP TABLE "Sales", shops, prices, split_sales, healthy;
DROP FUNCTION advice, advice_in, statements, pages, work, answer, follow, respell;
DROP SEQUENCE runs;
DROP ROLE regress_sfopt_advised;
