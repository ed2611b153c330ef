-- Conditions and expressions in batches, and the promise of no new errors.
\a\t
CREATE SCHEMA filters;
SET search_path = filters, public;

CREATE TABLE edges AS
SELECT row_number() OVER () AS id, * FROM
  (SELECT * FROM unnest('{-32768, -1, 0, 7, 32767, NULL}'::int2[], '{-2147483648, -1, 0, 65543, 2147483647, NULL}'::int4[],
                        '{NaN, -Infinity, -0, 0.1, Infinity, NULL}'::float4[], '{-infinity, 1999-12-31, 2000-01-01, 2000-01-02, infinity}'::date[],
                        '{t, f}'::bool[], '{"", a, A, ab}'::text[])) a (i2, i4, f4, d, b, t),
  (SELECT * FROM unnest('{-9223372036854775808, -1, 0, 7, 9223372036854775807, NULL}'::int8[], '{NaN, -1e300, 0, 0.1, Infinity, NULL}'::float8[],
                        '{-infinity, 2000-01-01, 2000-01-01 00:00:01, infinity}'::timestamp[])) b (i8, f8, ts);

-- Every operator on a pair of operands, either way round.
SELECT x, y, compare(format('SELECT id, %s FROM edges GROUP BY id',
         (SELECT string_agg(format('count(*) FILTER (WHERE %1$s %2$s %3$s), count(*) FILTER (WHERE %3$s %2$s %1$s)', x, op, y), ', ')
          FROM unnest('{<, <=, =, <>, >=, >}'::text[]) op)), '{forced}')
FROM (VALUES ('i2', '65543'), ('i2', '7'), ('i4', '-1::int2'), ('i4', '4294967295'), ('i8', '9223372036854775807'),
             ('i8', '(-9223372036854775808)'), ('i8', '(SELECT 7)'), ('i8', '(SELECT NULL::int)'), ('i2', 'i8'), ('i4', 'i2'),
             ('f4', '0.1::float8'), ('f4', $$'NaN'$$), ('f8', '0.1::float4'), ('f8', $$'-0'$$), ('f8', $$'Infinity'$$), ('f4', 'f8'), ('f8', 'i8'),
             ('d', $$'2000-01-01'$$), ('d', 'ts'), ('ts', $$date '2000-01-01'$$), ('ts', 'ts::timestamptz'), ('b', '(i8 > 0)'),
             ('t', $$'a'$$), ('t', $$''$$), ('t', '(SELECT NULL::text)'), ('t', 'lower(t)')) v (x, y);

-- Three-valued logic, in WHERE, FILTER and CASE.
SELECT condition, compare(format('SELECT sum(id) FROM facts WHERE %s', condition), '{forced}'),
       compare(format('SELECT k, count(*) FILTER (WHERE %1$s), sum(CASE WHEN %1$s THEN 1 WHEN NOT (%1$s) THEN id END) FROM facts GROUP BY k', condition), '{small}')
FROM unnest(ARRAY[
  '(qty > 4) IS NULL', '(qty > 4) IS NOT TRUE', 'qty IS DISTINCT FROM g', 'qty > 4 OR g = 1 OR note IS NULL', 'qty > 4 AND (g = 1 OR NOT code < 3)',
  'qty NOT IN (1, NULL)', 'qty IN (1, NULL)', 'qty NOT IN (1, 2)', $$qty = ALL ('{}')$$, $$qty <> ALL ('{}')$$, $$qty = ANY ('{}')$$,
  $$qty <> ANY ('{1, 2}')$$, $$qty < ANY ('{1, 3}')$$, 'qty IN (g, code)', $$k = ANY ('{1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17}')$$,
  $$colour IN ('red', '')$$, $$note LIKE 'a%'$$, 'ROW(g, qty) IS NULL', 'ROW(g, qty) < (2, 3)', 'coalesce(qty, g) BETWEEN 2 AND 3',
  'CASE g WHEN 1 THEN qty > 3 WHEN 2 THEN NULL ELSE code = 1 END', $$CASE colour::varchar WHEN 'red' THEN true END$$,
  'CASE qty WHEN 1.0 THEN true END', $$concat(g, note, qty) < '2'$$, 'greatest(g, qty) = (ARRAY[g, qty]::int8[])[2]']) condition;

-- An expression that can fail sees only the rows that reach it.
SELECT compare('SELECT sum(12 / (ts - 3)) FILTER (WHERE ts <> 3) FROM ev', show => true);
SELECT query, compare(query) FROM unnest(ARRAY[
  'SELECT sum(id / qty) FROM facts WHERE qty <> 0',
  'SELECT count(*) FROM facts WHERE qty <> 0 AND id / qty > 9',
  'SELECT count(*) FROM facts WHERE id / qty > 9 AND qty <> 0',
  'SELECT count(*) FROM facts WHERE qty = 0 OR id / qty > 9',
  'SELECT sum(CASE WHEN qty = 0 THEN 0 WHEN id / qty > 9 THEN id / qty END) FROM facts',
  'SELECT sum(coalesce(id, id / qty)) FROM facts',
  'SELECT id / qty, count(*) FROM facts WHERE qty > 0 GROUP BY 1',
  'SELECT count(*) FILTER (WHERE id < 0 AND qty > 1 / (SELECT 0)), sum(CASE WHEN id < 0 THEN 1 / (SELECT 0) END) FROM facts',
  'SELECT qty, 1 / sum(qty) FROM facts GROUP BY qty HAVING sum(qty) > 0',
  'SELECT qty FROM facts GROUP BY qty HAVING 100000 / sum(qty) > 1 AND sum(qty) > 0',
  'SELECT DISTINCT ON (k) id / qty FROM facts WHERE qty <> 0 ORDER BY k, id / qty',
  'SELECT * FROM (SELECT 1 / (id - 4000), rank() OVER (ORDER BY id) r FROM facts) s WHERE r <= 2']) query;
SELECT compare('SELECT count(*) FILTER (WHERE id < 0 AND qty > (SELECT g FROM dims)) FROM facts', '{forced}');

-- So do the cells and the subject of a pivot.
SELECT cell, compare(format('SELECT g, %s FROM facts GROUP BY g', series(cell, 1, 5))) FROM unnest(ARRAY[
  'sum(id / qty) FILTER (WHERE qty = #)', 'sum(CASE WHEN qty = # THEN id / qty ELSE 0 END)',
  'sum(CASE WHEN qty = # + 50 THEN 1 / (SELECT 0) END)', 'count(*) FILTER (WHERE qty = # AND id / qty > 9)',
  'count(*) FILTER (WHERE qty <> 0 AND 6 / qty = #)', 'sum(CASE WHEN 6 / qty = # THEN 1 END) FILTER (WHERE qty > 0)',
  'sum(CASE WHEN qty = 0 THEN NULL WHEN 6 / qty = # THEN 1 END)', 'sum(CASE WHEN qty > 0 THEN CASE 6 / qty WHEN # THEN 1 END END)',
  $$sum(CASE WHEN note = '#' THEN note::int END)$$]) cell;

-- A filter can leave a batch empty.
SELECT compare($$SELECT colour || '!', count(*) FROM facts WHERE id < 10 GROUP BY 1$$);

-- An error that stock raises is raised.
SELECT query, compare(query) FROM unnest(ARRAY[
  'SELECT sum(id / qty) FROM facts', 'SELECT count(*) FROM facts WHERE note::int > 0', 'SELECT k, sum(id * 1000000) FROM facts GROUP BY k',
  'SELECT DISTINCT ON (k) id FROM facts ORDER BY k, id / qty', 'SELECT max((SELECT g FROM dims WHERE g > qty)) FROM facts']) query;

-- Functions that keep state between calls, return expanded objects, or run queries.
CREATE FUNCTION grow(a int[], x int) RETURNS int[] LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS 'BEGIN a := a || x; RETURN a; END';
CREATE FUNCTION name_of(int) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE AS 'SELECT max(name) FROM public.dims WHERE g = $1';
CREATE AGGREGATE grown(int) (sfunc = grow, stype = int[], initcond = '{}', combinefunc = array_cat, parallel = safe);
SELECT compare($$SELECT grow('{}', g), max(grow(grow(ARRAY[qty], g), id)), cardinality(grown(id)) FROM facts WHERE id < 1500 GROUP BY 1$$);
SELECT compare($$SELECT DISTINCT ON (name_of(g)) grow('{}', id) FROM facts WHERE id < 200 ORDER BY name_of(g), grow(ARRAY[qty], id)$$);

-- A volatile function runs once for each row, as in stock.
CREATE SEQUENCE calls;
BEGIN;
CALL set_mode('forced');
SELECT count(*) FROM (SELECT count(*) FROM facts GROUP BY nextval('calls') % 3) s;
SELECT count(*) FROM (SELECT DISTINCT ON (g) g FROM facts WHERE nextval('calls') > 0) s;
SELECT sum(n) FROM (SELECT count(nextval('calls')) FILTER (WHERE id <= 10) n FROM facts GROUP BY g) s;
SELECT currval('calls');
COMMIT;

-- So does a volatile step of an aggregate, of which stock shares one state between these two.
CREATE FUNCTION noted_sum(total int, x int) RETURNS int LANGUAGE sql STRICT RETURN total + x + 0 * nextval('calls');
CREATE AGGREGATE noted(int) (sfunc = noted_sum, stype = int, initcond = 0);
CREATE AGGREGATE noted_negative(int) (sfunc = noted_sum, stype = int, initcond = 0, finalfunc = int4um);
SELECT compare('SELECT noted(ts), noted_negative(ts) FROM ev', '{forced}', show => true), currval('calls') - 10010;

SET client_min_messages = warning;
DROP SCHEMA filters CASCADE;
