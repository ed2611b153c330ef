-- Windows whose readers need only the first rows of each partition.
\a\t
CREATE SCHEMA rank_bounds;
SET search_path = rank_bounds, public;

CREATE TABLE t WITH (parallel_workers = 2) AS SELECT * FROM facts WHERE id <= 600;
ANALYZE t;
CREATE VIEW ranked AS SELECT *, row_number() OVER (PARTITION BY g ORDER BY ts DESC, id) AS rn FROM t;
CREATE FUNCTION try(query text) RETURNS text RETURN regexp_replace(compare(query, '{forced, small parallel}'), 'HeapScan, |, HeapScan|; workers', '', 'g');

-- Conditions that bound the rank, then conditions that do not.
SELECT test, try('SELECT * FROM ranked WHERE ' || test)
FROM unnest(ARRAY[
  'rn IN (1, 3)', 'rn BETWEEN 2 AND 4', 'NOT rn > 1', 'rn = 1 OR rn = 5', '3 >= rn::int', 'rn::smallint < 3', 'rn <= 2.5',
  'rn < 3::float8', 'rn - 1 = 0', '1 + rn <= 4', '(rn = 1) IS TRUE', '(rn > 2) IS NOT TRUE', 'rn IS NOT DISTINCT FROM 2',
  '(rn = 1)::int = 1', 'coalesce(rn = 1, false)', 'CASE rn WHEN 1 THEN ''Y'' ELSE ''N'' END = ''Y''',
  'CASE WHEN rn <= 2 THEN qty END IS NOT NULL', 'CASE WHEN qty = 1 THEN 2 WHEN rn = 1 THEN 1 ELSE 0 END = 1',
  'CASE WHEN rn > 3 THEN ''old'' WHEN rn = 1 THEN ''new'' ELSE ''recent'' END IN (''new'', ''recent'')',
  '(rn = 1 AND qty > 2) OR (rn <= 7 AND qty < 2)', 'rn <= 2 * (SELECT 2)', 'rn < ALL (''{4, 9}'')',
  'rn = 1 OR qty = 3', 'rn NOT IN (1, 2)', 'rn % 2 = 1', '5 - rn < 2', 'rn IN (1, 2000)', '(rn = 1) IS NOT NULL',
  'CASE WHEN qty = 1 THEN 1 WHEN rn = 1 THEN 1 ELSE 0 END = 1', 'coalesce(nullif(rn = 1, false), qty > 3)',
  '1 / CASE WHEN rn < 900 THEN 1 ELSE 0 END = 1', 'rn < ''NaN''::numeric', 'rn <= (SELECT 2 WHERE false)',
  'rn IN (1, 2) AND random() < 2']) test;

-- Flags, layers, joins and other inputs.
CREATE VIEW flagged AS SELECT *, row_number() OVER (PARTITION BY g ORDER BY id DESC) = 1 AS latest FROM t;
CREATE VIEW guarded WITH (security_barrier) AS SELECT * FROM flagged WHERE qty > 0;
SELECT try(query) FROM unnest(ARRAY[
  'SELECT * FROM flagged WHERE latest',
  'SELECT * FROM guarded WHERE latest',
  'WITH a AS (SELECT * FROM flagged ORDER BY id), b AS (SELECT id, latest AS l FROM a) SELECT id FROM b WHERE l = true',
  'SELECT name, id FROM dims LEFT JOIN flagged f ON f.g = dims.g AND latest',
  'SELECT name FROM dims WHERE g IN (SELECT qty FROM flagged WHERE latest)',
  'SELECT a.id, b.id FROM ranked a JOIN ranked b USING (g) WHERE a.rn IN (1, 2) AND b.rn IN (3, 5)',
  'SELECT a.id, b.id FROM ranked a JOIN ranked b USING (g) WHERE b.rn IN (1, 2)',
  'SELECT * FROM (SELECT id, rn FROM ranked WHERE false UNION ALL SELECT id, 1::bigint FROM ranked UNION ALL SELECT id, rn FROM ranked
                  UNION ALL SELECT id, rn - 2 FROM ranked) u WHERE rn IN (1, 2)',
  'SELECT * FROM (SELECT g, code, rank() OVER (PARTITION BY g ORDER BY count(*) DESC) = 1 AS top FROM t GROUP BY 1, 2) s WHERE top',
  'SELECT * FROM (SELECT id, dense_rank() OVER (PARTITION BY name ORDER BY qty)::int AS r FROM t JOIN dims USING (g)) s WHERE r = 2',
  'SELECT g, (SELECT sum(id) FROM ranked WHERE rn IN (1, 2) AND id > d.g) FROM dims d',
  'WITH p AS (SELECT 2 AS low, 4 AS high) SELECT id FROM ranked WHERE rn BETWEEN (SELECT low FROM p) AND (SELECT high FROM p)']) query;
-- Here the other rows count.
SELECT try(query) FROM unnest(ARRAY[
  'SELECT id, name FROM flagged f LEFT JOIN dims ON f.g = dims.g AND latest',
  'SELECT id, name FROM flagged f FULL JOIN dims ON f.g = dims.g AND latest',
  'SELECT * FROM flagged WHERE NOT latest',
  'SELECT * FROM (SELECT id, rank() OVER (PARTITION BY g ORDER BY id) = 1 AS first FROM t ORDER BY id LIMIT 4) s WHERE first',
  'SELECT * FROM (SELECT DISTINCT ON (qty) id, rank() OVER (PARTITION BY g ORDER BY id) = 1 AS first FROM t ORDER BY qty, id DESC) s WHERE first',
  'WITH r AS MATERIALIZED (SELECT * FROM ranked) SELECT count(*) FROM r, flagged WHERE r.id = flagged.id AND r.rn > 1']) query;

SET plan_cache_mode = force_generic_plan;
PREPARE flag(int) AS SELECT id FROM ranked WHERE CASE WHEN rn > $1 THEN 0 ELSE 1 END = 1;
PREPARE page(int, int) AS SELECT id FROM ranked WHERE rn::int >= $1 AND rn::int < $2;
SELECT call, try('EXECUTE ' || call) FROM unnest('{flag(2), flag(0), flag(NULL), flag(5000), "page(2, 5)"}'::text[]) call;
RESET plan_cache_mode;

-- Other functions over the same window.
SELECT calls, try(format('SELECT * FROM (SELECT id, %s FROM t WINDOW w AS (PARTITION BY g ORDER BY qty, id %s)) s (id, rn) WHERE rn <= 2', calls, frame))
FROM (VALUES ('row_number() OVER w, lag(id) OVER w', ''), ('row_number() OVER w, lead(id, 3) OVER w', ''),
             ('row_number() OVER w, lag(id, -2) OVER w', ''), ('row_number() OVER w, lead(id) OVER w - id', ''),
             ('row_number() OVER w, first_value(id) OVER w', ''), ('row_number() OVER w, sum(id) OVER w', 'ROWS 1 PRECEDING'),
             ('rank() OVER w, sum(id) OVER w', ''), ('rank() OVER w, lead(id) OVER w', ''), ('row_number() OVER w, lead(id, qty) OVER w', ''),
             ('rank() OVER w, sum(id) OVER w', 'ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING'), ('rank() OVER w, cume_dist() OVER w', '')) v (calls, frame);

-- A rank that only aggregates read.
SELECT calls, try(format('SELECT g, %s FROM ranked GROUP BY g', calls))
FROM unnest(ARRAY[
  'max(CASE WHEN rn = 1 THEN colour END), min(ts) FILTER (WHERE rn = 4)', 'sum(CASE WHEN rn = 1 THEN nullif(qty, qty) ELSE 0 END)',
  'sum(CASE rn WHEN 2 THEN price ELSE 0.000 END)', 'min(CASE WHEN rn <= 3 THEN id ELSE -1 END)', 'bool_and(rn < 3)',
  'array_agg(id ORDER BY rn) FILTER (WHERE rn <= 3), max(g)', 'count(DISTINCT CASE WHEN rn < 5 THEN qty END)',
  'max(id) FILTER (WHERE rn = 1), count(*)', 'sum(CASE WHEN rn = 1 THEN qty ELSE 1 END)', 'avg(CASE WHEN rn = 1 THEN qty ELSE 0 END)',
  'cardinality(array_agg(CASE WHEN rn = 1 THEN qty END))', 'max(rn)', 'sfopt.majority_ratio(rn = 1)']) calls;
SELECT try(query) FROM unnest(ARRAY[
  'SELECT name, max(id) FILTER (WHERE rn = 2) FROM dims LEFT JOIN ranked USING (g) GROUP BY name',
  'SELECT count(*) FILTER (WHERE latest) FROM flagged',
  'SELECT qty, max(id) FILTER (WHERE rn = 1) FROM ranked GROUP BY qty',
  'SELECT g, max(id) FILTER (WHERE rn = 1) FROM ranked WHERE qty = 3 GROUP BY g',
  'SELECT name, max(id) FILTER (WHERE rn = 1) FROM dims JOIN ranked ON qty = dims.g GROUP BY name',
  'SELECT g, max(id) FILTER (WHERE rn = 1) FROM ranked GROUP BY g HAVING count(*) > 100',
  'SELECT g, sum(CASE WHEN r = 1 THEN nullif(id, id) ELSE 0 END) FROM (SELECT *, rank() OVER (PARTITION BY g ORDER BY qty) AS r FROM t) s GROUP BY g']) query;

-- first_value and last_value, once for each partition.
SELECT list, frame, try(format('SELECT %s FROM t WINDOW w AS (PARTITION BY g, code ORDER BY ts DESC, id %s)', list, frame))
FROM (VALUES ('DISTINCT g, code, first_value(note) OVER w, first_value(qty + 1) OVER w', ''), ('DISTINCT g + 1, first_value(price) OVER w', ''),
             ('DISTINCT g, code, last_value(note) OVER w', 'ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING'),
             ('DISTINCT g, code, last_value(note) OVER w', ''), ('DISTINCT g, first_value(note) OVER w', 'ROWS 1 PRECEDING'),
             ('DISTINCT g, first_value(id) OVER w', 'ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW'),
             ('DISTINCT g, first_value(id) OVER w, last_value(id) OVER w', 'ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING'),
             ('DISTINCT g, qty, first_value(note) OVER w', ''), ('DISTINCT g, ts, first_value(note) OVER w', ''), ('g, first_value(note) OVER w', '')) v (list, frame);
CREATE VIEW firsts AS SELECT g, id, first_value(colour) OVER (PARTITION BY g ORDER BY id DESC) AS colour FROM t;
SELECT try(query) FROM unnest(ARRAY[
  'SELECT DISTINCT g, colour FROM firsts', 'SELECT g, max(colour) FROM firsts GROUP BY g', 'SELECT colour, count(DISTINCT g) FROM firsts GROUP BY 1',
  'SELECT colour, count(*) FROM firsts GROUP BY 1', 'SELECT DISTINCT g, colour FROM firsts WHERE id < 3']) query;

-- Rows that hold an extreme.  Some keys have only NULLs.
SELECT x, call, test, try(format('SELECT * FROM (SELECT id, %s AS x, %s AS m FROM t) s WHERE %s', x, replace(call, '#', x), test))
FROM (VALUES ('ts', 'max(#) OVER (PARTITION BY k)', 'x = m'), ('qty', 'min(#) OVER (PARTITION BY k)', 'm >= x'),
             ('qty', 'max(#) OVER (PARTITION BY k)', 'x IS NOT DISTINCT FROM m'), ('price', 'max(#) OVER (PARTITION BY g)', 'x = m'),
             ('colour::varchar', 'min(#) OVER (PARTITION BY g)', 'CASE WHEN x = m THEN 1 ELSE 0 END = 1'), ('qty % 3', 'max(#) OVER ()', 'x = m'),
             ('g', 'max(#) OVER (PARTITION BY g)', 'x = m'), ('ts', 'first_value(#) OVER (PARTITION BY g ORDER BY # DESC NULLS LAST, id)', 'x = m'),
             ('ts', 'first_value(#) OVER (PARTITION BY k ORDER BY # DESC)', 'x IS NOT DISTINCT FROM m'),
             ('qty', 'max(#) OVER (PARTITION BY g)', 'x <= m'), ('qty', 'max(#) OVER (PARTITION BY g)', 'x = m OR x IS NULL'),
             ('qty', 'max(#) OVER (PARTITION BY g)', '(x < m) IS NOT TRUE'), ('qty', 'max(#) OVER (PARTITION BY g ORDER BY id)', 'x = m'),
             ('qty', 'max(#) FILTER (WHERE qty < 4) OVER (PARTITION BY g)', 'x = m'), ('qty', 'first_value(#) OVER (PARTITION BY g ORDER BY id)', 'x = m')) v (x, call, test);

-- Rows without a successor.
SELECT call, try(format('SELECT * FROM (SELECT id, %s AS next FROM t) s WHERE next IS NULL', call))
FROM unnest(ARRAY['lead(qty) OVER (PARTITION BY g ORDER BY qty, id)', 'lag(ts) OVER (PARTITION BY code, g ORDER BY ts DESC, id)',
                  'lag(qty) OVER (PARTITION BY g ORDER BY qty, id)', 'lead(qty) OVER (PARTITION BY g ORDER BY id)',
                  'lead(id, 3) OVER (PARTITION BY g ORDER BY id)']) call;

-- A CTE with several readers is pruned if all of them bound the rank.
SELECT try('WITH r AS (SELECT id, g, qty, row_number() OVER (PARTITION BY g ORDER BY ts, id) AS rn FROM t) ' || query)
FROM unnest(ARRAY[
  'SELECT * FROM r a LEFT JOIN r b ON a.g = b.g AND b.rn = 2 WHERE a.rn = 1',
  ', a AS (SELECT * FROM r WHERE rn IN (1, 3)) SELECT id FROM a UNION ALL SELECT id FROM r WHERE rn BETWEEN 4 AND 5',
  'SELECT r::text, (SELECT sum(id) FROM r x WHERE x.g = r.g AND x.rn < 4) FROM dims JOIN r ON r.g = dims.g AND rn = 1',
  'SELECT * FROM r WHERE rn = 1 AND qty < (WITH r AS (SELECT 7 AS rn) SELECT max(rn) FROM r) AND g IN (SELECT g FROM r WHERE rn = 2)',
  'SELECT a.id, (SELECT count(*) FROM r) FROM r a WHERE a.rn = 1',
  'SELECT a.id FROM r a LEFT JOIN r b ON a.g = b.g AND b.rn = 2 AND a.rn = 1',
  'SELECT a.id, b.id FROM r a LEFT JOIN r b ON a.g = b.g AND a.qty = b.qty WHERE a.rn <= 2 AND coalesce(b.rn = 1, true)',
  'SELECT a.id FROM r a, r b WHERE a.rn = 1 AND a.g = b.g AND EXISTS (SELECT WHERE a.rn = 2 OR b.rn > 50)']) query;
SELECT try($$SELECT g, (WITH base AS MATERIALIZED (SELECT * FROM t WHERE g <> d.g),
                             f AS MATERIALIZED (SELECT id, rank() OVER (PARTITION BY g ORDER BY id) = 1 AS first FROM base WHERE id > d.g)
                        SELECT sum(id) FROM f WHERE first) FROM dims d$$);

SET client_min_messages = warning;
DROP SCHEMA rank_bounds CASCADE;
