-- SELECT DISTINCT, in the aggregate node.
\a\t
CREATE SCHEMA distincts;
SET search_path = distincts, public;
SET client_min_messages = warning;

SELECT compare('SELECT DISTINCT k, colour FROM facts', spill => true);
SELECT compare('SELECT DISTINCT * FROM facts', spill => true);

-- Repeated and constant columns, and input of every kind.
SELECT query, compare(query, '{forced, small parallel}') FROM unnest(ARRAY[
  'SELECT DISTINCT g, g, qty + 1, qty + 1, 7, NULL, current_date FROM facts',
  'SELECT DISTINCT g, code FROM facts WHERE g = 2',
  'SELECT DISTINCT g FROM facts WHERE id < 0',
  'SELECT DISTINCT price, score, ARRAY[g], ROW(code, 1) IS NULL FROM facts',
  'SELECT DISTINCT ev FROM ev',
  'SELECT DISTINCT name, code FROM facts LEFT JOIN dims USING (g)',
  'SELECT DISTINCT g, (SELECT name FROM dims d WHERE d.g = f.g) FROM facts f',
  'SELECT DISTINCT count(*), k % 2 FROM facts GROUP BY k',
  'SELECT DISTINCT g, grouping(g, code) FROM facts GROUP BY CUBE (g, code)',
  'SELECT DISTINCT g, sum(qty) OVER (PARTITION BY g) FROM facts',
  'SELECT DISTINCT g, generate_series(1, qty), generate_series(1, qty) FROM facts',
  'SELECT DISTINCT k FROM (SELECT k FROM facts UNION ALL SELECT ts FROM ev) s',
  'SELECT count(*), sum(k) FROM (SELECT DISTINCT k, g FROM facts) s',
  'SELECT DISTINCT 1 / qty FROM facts']) query;
SELECT compare('SELECT DISTINCT colour, g FROM facts ORDER BY g DESC, colour LIMIT 9 OFFSET 2', ordered => true);
SELECT compare('SELECT g, (SELECT count(*) FROM (SELECT DISTINCT k, d.g FROM facts f WHERE f.g = d.g) s) FROM dims d', '{forced, small}', show => true);

-- Equal values with different bytes count once.
SELECT compare($$SELECT count(*) FROM (SELECT DISTINCT round(g, id % 3), (-1) ^ id * 0, ('a' || repeat(' ', id % 2))::bpchar FROM facts) s$$, show => true);

-- With few keys and an index, a skip scan feeds the node.
CREATE TABLE t AS SELECT g, code, id, repeat('x', 100) AS filler FROM facts;
CREATE INDEX ON t (g, code);
ANALYZE t;
SELECT compare('SELECT DISTINCT g FROM t', '{default, forced}', show => true);
SELECT compare('SELECT DISTINCT code, g FROM t WHERE g > 2 AND id % 400 = 0', '{forced}');

-- What keeps the stock plan even if forced.  The first two can stop before the rows that fail.
CREATE FUNCTION reason(query text) RETURNS text
RETURN (SELECT coalesce(reason, 'used') FROM sfopt.advise(query, run => false) WHERE pattern = 'DISTINCT');
SET sfopt.force = on;
SET random_page_cost = 1;
SELECT compare(query, '{forced}'), reason(query) FROM unnest(ARRAY[
  'SELECT DISTINCT g FROM t WHERE 1 / (g - 4) < 5 ORDER BY g LIMIT 1',
  'SELECT DISTINCT qty FROM facts WHERE qty = 1 AND (id < 4000 OR 1 / (id - id) = 0) LIMIT 1',
  'SELECT DISTINCT random() < 0.5, random() < 0.5 FROM facts',
  'SELECT DISTINCT qty::bit(3) FROM facts']) query;
SELECT compare(format('SELECT count(*) FILTER (WHERE a = b) FROM (%s) s (a, b)', query), '{forced}', show => true)
FROM unnest(ARRAY['SELECT DISTINCT ON (id) random(), random() FROM facts', 'SELECT random(), random() FROM facts GROUP BY 1, 2',
                  'SELECT DISTINCT random(), random() + 0 FROM facts']) query;
RESET sfopt.force;
RESET random_page_cost;

SELECT reason('SELECT DISTINCT k, g FROM facts'), reason('SELECT DISTINCT k FROM ev');
SET sfopt.enable_aggregate = off;
SELECT reason('SELECT DISTINCT k, g FROM facts');

DROP SCHEMA distincts CASCADE;
