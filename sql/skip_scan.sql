-- SfoptSkipScan: the first rows of each key, from a B-tree.
\a\t
CREATE SCHEMA skip_scan;
SET search_path = skip_scan, public;

CREATE TABLE t WITH (autovacuum_enabled = off) AS SELECT id, g, code, ts, colour, qty, price FROM facts WHERE id <= 1200;
ANALYZE t;

-- The number of rows, and how many of them each skip scan returned.
CREATE FUNCTION try(query text, columns text DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  result text;
BEGIN
  IF columns IS NOT NULL THEN
    EXECUTE 'CREATE INDEX i ON t ' || columns;
  END IF;
  SELECT split_part(compare(query, '{forced, small parallel}'), ';', 1) || coalesce('; skips to ' || sum((node -> 'Actual Rows')::numeric)::int, '')
  INTO result FROM nodes((run(query, 'forced')).plan) WHERE label = 'SkipScan';
  IF columns IS NOT NULL THEN
    DROP INDEX i;
  END IF;
  RETURN result;
END $$;
CREATE FUNCTION top(rank text, spec text, filter text DEFAULT 'true', source text DEFAULT 't') RETURNS text
RETURN format('SELECT * FROM (SELECT *, %s() OVER (%s) AS rn FROM %s WHERE %s) s WHERE rn <= 2', rank, spec, source, filter);

-- Every direction and place of NULLs, in the index and in the query.
CREATE TABLE directions AS SELECT unnest('{ASC, DESC, ASC NULLS FIRST, DESC NULLS LAST}'::text[]) AS d;
SELECT b.d, c.d, string_agg(DISTINCT try(top('rank', 'PARTITION BY code, g ORDER BY qty ' || c.d), format('(g %s, code %1$s, qty %s)', a.d, b.d)), ' / ')
FROM directions a, directions b, directions c GROUP BY 1, 2 ORDER BY 1, 2;

SELECT rank, spec, columns, try(top(rank, spec), columns)
FROM (VALUES ('row_number', 'PARTITION BY g ORDER BY ts DESC, id DESC', '(g, ts, id)'),
             ('row_number', 'PARTITION BY g ORDER BY ts DESC NULLS LAST, id DESC', '(g, ts, id)'),
             ('row_number', 'PARTITION BY g ORDER BY ts DESC, id', '(g, ts, id)'),
             ('row_number', 'PARTITION BY g ORDER BY g, ts, id', '(g, ts) INCLUDE (id)'),
             ('dense_rank', 'PARTITION BY g ORDER BY ts', '(g, ts)'),
             ('dense_rank', 'PARTITION BY g ORDER BY qty, code NULLS FIRST', '(g, qty, code)'),
             ('row_number', 'PARTITION BY g ORDER BY id', '(code, g, qty, id)'),
             ('row_number', 'ORDER BY id DESC', '(id)'),
             ('rank', 'PARTITION BY lower(colour) ORDER BY price * 2', '(lower(colour), (price * 2))'),
             ('row_number', 'PARTITION BY colour::varchar ORDER BY id', '(colour text_pattern_ops, id)'),
             -- These indexes do not have the order.
             ('row_number', 'PARTITION BY g ORDER BY id', '(id, g)'),
             ('row_number', 'PARTITION BY g, code ORDER BY id', '(g, id)'),
             ('row_number', 'PARTITION BY g ORDER BY id', '(g, id) WHERE qty > 3'),
             ('row_number', 'PARTITION BY colour::name ORDER BY id', '((colour::name), id)'),
             ('rank', 'PARTITION BY g ORDER BY colour COLLATE "POSIX"', '(g, colour COLLATE "C")')) v (rank, spec, columns);
SELECT try(top('row_number', 'PARTITION BY g ORDER BY id', 'qty > 4'), '(g, id) WHERE qty > 3');

CREATE INDEX ON t (g, id);
SELECT filter, try(top('row_number', 'PARTITION BY g ORDER BY id DESC', filter))
FROM unnest(ARRAY['qty = 3', 'id < 500::bigint', '500 > id AND g > 1', 'g IN (4, 1, NULL, 9)', 'g = 2', 'g IS NULL', 'id < (SELECT 100)',
                  'id < (SELECT NULL::int)', 'qty = (SELECT max(g) FROM dims WHERE g < t.code)', 'id < 0', 'now() IS NULL', 'random() < 2']) filter;
SELECT try(query) FROM unnest(ARRAY[
  'SELECT DISTINCT ON (g) t, ctid, tableoid FROM t ORDER BY g, id DESC',
  'SELECT DISTINCT ON (g) xmin::text FROM t ORDER BY g, id DESC',
  'SELECT DISTINCT ON (g) g FROM t',
  'SELECT DISTINCT g, first_value(qty) OVER (PARTITION BY g ORDER BY id) FROM t',
  'SELECT * FROM (SELECT *, max(id) OVER (PARTITION BY g) AS m FROM t) s WHERE id = m',
  'SELECT n, s.id FROM generate_series(100, 500, 200) n, LATERAL (SELECT DISTINCT ON (g) id FROM t WHERE id < n ORDER BY g, id DESC) s']) query;

-- Dead rows, among them all of one key.
DELETE FROM t WHERE g = 2 OR id > 1100;
UPDATE t SET qty = 99 WHERE id > 1090;
SELECT try(top('row_number', 'PARTITION BY g ORDER BY id DESC'));

CREATE ROLE regress_skipper;
GRANT USAGE ON SCHEMA skip_scan TO regress_skipper;
GRANT SELECT ON t TO regress_skipper;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON t USING (qty <> 99 AND g <> 3);
SET ROLE regress_skipper;
SELECT try(top('row_number', 'PARTITION BY g ORDER BY id DESC', '1 / (qty - 99) = 0'));
RESET ROLE;

-- Partitions, one of them without the index.
CREATE TABLE parts (LIKE t) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (50);
CREATE TABLE high (price numeric(8, 2), qty int, colour text, ts timestamp, code int, g int, id int);
ALTER TABLE parts ATTACH PARTITION high DEFAULT;
INSERT INTO parts TABLE t;
CREATE INDEX ON high (g, id);
SELECT try(top('row_number', 'PARTITION BY g ORDER BY id DESC', source => 'parts'));

-- Unforced, it takes few keys and a filter that the index can test.
CREATE TABLE log AS SELECT n AS id, n % 5 AS few, n % 20000 AS many, n % 7 AS other FROM generate_series(1, 60000) n;
CREATE INDEX ON log (few, id);
CREATE INDEX ON log (many, id);
ANALYZE log;
CREATE FUNCTION skips(query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
  plan jsonb;
BEGIN
  EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
  RETURN EXISTS (SELECT FROM nodes(plan) WHERE label = 'SkipScan');
END $$;
SELECT key, filter, skips(top('row_number', format('PARTITION BY %s ORDER BY id DESC', key), filter, 'log'))
FROM (VALUES ('few', 'true'), ('few', 'id < 30000'), ('few', 'other = 1'), ('many', 'true')) v (key, filter);

SET client_min_messages = warning;
DROP SCHEMA skip_scan CASCADE;
DROP ROLE regress_skipper;
