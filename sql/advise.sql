-- sfopt.advise() and sfopt.verify().
\a\t
\set VERBOSITY terse
SET max_parallel_workers_per_gather = 0;

-- What the planner alone has to say.
CREATE FUNCTION patterns(query text) RETURNS TABLE (pattern text, tables text[], rewritten bool, reason text, remedy text) LANGUAGE sql
AS 'SELECT pattern, tables, rewritten, reason, remedy FROM sfopt.advise(query, run => false)';

-- Each pattern is listed, with the matcher's own reason if it was left alone.
SELECT * FROM patterns($$
  SELECT g, sum(qty) FILTER (WHERE code = 1), sum(qty) FILTER (WHERE code = 2)
  FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts DESC) rn FROM facts) s WHERE rn <= 30 GROUP BY g$$);
SELECT * FROM patterns('SELECT DISTINCT ON (k) * FROM facts WHERE g = $1 OR id > 3 ORDER BY k, ts');
SELECT * FROM patterns('CREATE TABLE never AS SELECT g, percentile_cont(0.5) WITHIN GROUP (ORDER BY qty) FROM facts GROUP BY g');
SELECT to_regclass('never') IS NULL;
SELECT * FROM patterns('SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts) FROM facts');
SELECT * FROM patterns('SELECT g, sum(qty * random()) FROM facts GROUP BY g');
SELECT * FROM patterns('SELECT k, count(*) FROM ev GROUP BY k');
SELECT count(*) FROM sfopt.advise('SELECT * FROM facts');

-- Following the remedy helps.
SET sfopt.enable_dedup = off;
\set latest 'SELECT DISTINCT ON (k) * FROM facts ORDER BY k, ts, id'
SELECT rewritten, reason, remedy FROM sfopt.advise(:'latest');
SELECT statement FROM sfopt.advise(:'latest') \gexec
SELECT rewritten, reason, remedy FROM sfopt.advise(:'latest');
SET sfopt.enabled = off;
SELECT * FROM patterns(:'latest');

-- verify() switches sfopt for itself, and leaves the settings as they were.
CREATE FUNCTION verdict(query text) RETURNS text LANGUAGE sql
RETURN (SELECT concat_ws(' | ', same, rewrites, stock_ms > 0 AND sfopt_ms > 0, stock_rows, sfopt_rows, only_stock, only_sfopt, note)
        FROM sfopt.verify(query));
SELECT verdict(:'latest');
SELECT current_setting('sfopt.enabled'), current_setting('transaction_read_only');
RESET sfopt.enabled;
SELECT verdict('SELECT g, extra FROM dims');
SELECT verdict('SELECT FROM facts WHERE false');
SET work_mem = '64kB';
SELECT verdict('SELECT id, note, count(*) FROM facts GROUP BY 1, 2');
RESET work_mem;

-- It sees a wrong value, a wrong scale, a surplus copy of a row and a wrong order.
CREATE FUNCTION switch() RETURNS int LANGUAGE sql STABLE RETURN current_setting('sfopt.enabled')::bool::int;
SELECT verdict('SELECT n, CASE WHEN n = 2 THEN switch() END FROM generate_series(1, 3) n');
SELECT verdict('SELECT round(1.0, 1 + switch())');
SELECT verdict('SELECT 7 FROM generate_series(0, switch())');
SELECT verdict('SELECT n FROM generate_series(1, 3) n WHERE n <> 2 ORDER BY switch() * -n, n');
SELECT cardinality(only_stock), cardinality(only_sfopt) FROM sfopt.verify('SELECT id, switch() FROM facts');

-- It says when stock's own answer is one of several.
SET sfopt.force = on;
SELECT same, note FROM sfopt.verify('SELECT DISTINCT ON (g) id FROM facts ORDER BY g, code');
SELECT same, note FROM sfopt.verify('SELECT sum(score) + switch(), array_agg(id) FROM facts');
SELECT same, note FROM sfopt.verify('SELECT random()');
RESET sfopt.force;

-- Nothing is written, and nothing is shown without the privilege.
CREATE SEQUENCE counter;
CREATE ROLE regress_sfopt_stranger;
CREATE TABLE secrets AS TABLE facts;
SELECT sfopt.verify('DELETE FROM facts');
SELECT sfopt.verify('WITH gone AS (DELETE FROM facts RETURNING id) SELECT * FROM gone');
SELECT sfopt.verify('SELECT * FROM facts FOR UPDATE');
SELECT sfopt.verify($$SELECT nextval('counter')$$);
SELECT sfopt.verify('SELECT 1; SELECT 2');
SELECT sfopt.verify('SELECT $1');
SELECT sfopt.advise('');
SELECT sfopt.advise('VACUUM facts');
SELECT count(*), (SELECT count(*) FROM facts) FROM sfopt.advise('EXPLAIN ANALYZE DELETE FROM facts');
SELECT sfopt.advise('SELECT nothing FROM facts');
SET ROLE regress_sfopt_stranger;
SELECT sfopt.advise('SELECT k, count(*) FROM secrets GROUP BY k');
SELECT sfopt.verify('SELECT k, count(*) FROM secrets GROUP BY k');
RESET ROLE;

DROP TABLE secrets;
DROP SEQUENCE counter;
DROP FUNCTION verdict, switch;
DROP ROLE regress_sfopt_stranger;

-- Zone maps report too.
CREATE TABLE mapped AS TABLE facts;
CREATE INDEX ON mapped USING zonemap (id) WITH (pages_per_zone = 1);
CALL outlive_snapshots();
VACUUM ANALYZE mapped;
SELECT * FROM patterns('SELECT * FROM mapped WHERE id < 50');
SELECT * FROM patterns('SELECT * FROM mapped WHERE id % 100 = 0');
SELECT * FROM patterns('SELECT count(*) FROM mapped');
SELECT pattern, rewritten FROM patterns('SELECT * FROM facts f WHERE NOT EXISTS (SELECT FROM facts WHERE k = f.k AND id > f.id)');
DROP TABLE mapped;
DROP FUNCTION patterns;
