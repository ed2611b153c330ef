-- Percentiles that are only compared with thresholds, and counting forms of the same tests.
\a\t
CREATE SCHEMA threshold;
SET search_path = threshold, public;
SET client_min_messages = warning;

-- Compares with stock, and says how many inputs were counted or kept.  "@" stands for the percentile.
CREATE FUNCTION try(template text, call text DEFAULT 'percentile_cont(0.5)', sort text DEFAULT 'x', show bool DEFAULT false) RETURNS text LANGUAGE sql AS $$
  SELECT concat_ws('; ', compare(query, '{forced, small parallel}', show => show),
    (SELECT string_agg(DISTINCT concat_ws(', ', 'counts ' || (node ->> 'Percentile Inputs Counted'), 'keeps ' || (node ->> 'Percentile Inputs Kept')), ' or ')
     FROM unnest('{forced, parallel}'::text[]) mode, nodes((run(query, mode)).plan) WHERE node::text ~ 'Percentile Inputs'))
  FROM replace(template, '@', format('%s WITHIN GROUP (ORDER BY %s)', call, sort)) query
$$;

-- Every multiset of four values is a group, so with NULLs there are groups of all smaller sizes, and all half splits.
CREATE PROCEDURE fill(type text, items text[]) LANGUAGE plpgsql AS $$
BEGIN
  DROP TABLE IF EXISTS t;
  EXECUTE format('CREATE TABLE t WITH (parallel_workers = 2) AS
                  SELECT ((a * 10 + b) * 10 + c) * 10 + d AS k, $1[i]::%s AS x
                  FROM generate_series(1, cardinality($1)) a, generate_series(1, a) b, generate_series(1, b) c, generate_series(1, c) d,
                       unnest(ARRAY[b, d, a, c]) i', type) USING items || NULL::text;
  ANALYZE t;
END $$;

-- All six comparisons of several percentiles with each threshold in turn.
CREATE FUNCTION comparisons(function text, type text, items text[], thresholds text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  CALL fill(type, items);
  RETURN QUERY SELECT DISTINCT try(format('SELECT k, %s FROM t GROUP BY k', (
    SELECT string_agg(format('percentile_%s(%s) WITHIN GROUP (ORDER BY %s) %s %s', function, fraction, sort, op, threshold), ', ')
    FROM unnest('{0, 0.5, 0.7, 0.9999999999999999, 1}'::text[]) fraction, unnest('{x, x DESC}'::text[]) sort, unnest('{<, <=, =, <>, >=, >}'::text[]) op)))
  FROM unnest(thresholds) threshold;
END $$;
SELECT function, type, comparisons(function, type, items, thresholds) FROM unnest('{cont, disc}'::text[]) function, (VALUES
  ('int2', '{-32768, -1, 0, 1, 4, 32767}'::text[], '{0, 2, 100000}'::text[]),
  ('int4', '{-2147483648, -1, 0, 1, 4, 2147483647}', '{0, 1::int2, 5000000000}'),
  ('int8', '{-9223372036854775808, 0, 9007199254740992, 9007199254740993, 9223372036854775807}', '{0, 9007199254740993, 9223372036854775807}'),
  ('float4', '{-Infinity, -0, 0.1, 0.3, Infinity, NaN}', '{0.1, 0.1::float4, 0.2}'),
  ('float8', '{-Infinity, -1.5e308, -0, 0, 5e-324, 1.5e308, Infinity, NaN}', $${0, -1e308, 1, 'NaN', 'Infinity', '-Infinity'}$$),
  ('numeric', '{-Infinity, -1, 1.0, 1.00, 3, 1e100, NaN}', $${1, 2.0, 'NaN'}$$),
  ('interval', '{-1 day, 1 mon, 30 days, 31 days, 1 us}', $${"'30 days'"}$$)) v (type, items, thresholds);

CREATE TYPE size AS ENUM ('small', 'medium', 'large');
CREATE DOMAIN quantity AS int;
SELECT type, comparisons('disc', type, items, thresholds) FROM (VALUES
  ('date', '{-infinity, 1999-12-31, 2000-01-01, infinity}'::text[], $${'2000-01-01'}$$::text[]),
  ('varchar', '{a, b, c}', $${'b'}$$),
  ('char(3)', '{a, b, c}', $${"'b '"}$$),
  ('size', '{large, medium, small}', $${'medium'}$$),
  ('quantity', '{1, 2, 3}', '{2}'),
  ('oid', '{0, 1, 4294967295}', '{1::oid}'),
  ('int[]', '{"{}", "{1}", "{1,NULL}"}', '{ARRAY[1]}')) v (type, items, thresholds);

-- sfopt.median counts too, for integers and floats.
CREATE FUNCTION medians(type text, items text[], thresholds text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  CALL fill(type, items);
  RETURN QUERY SELECT threshold || ': ' || try(format('SELECT k, sfopt.median(x) < %1$s, sfopt.median(x) = %1$s, %1$s < sfopt.median(x) FROM t GROUP BY k', threshold))
  FROM unnest(thresholds) threshold;
END $$;
SELECT type, medians(type, items, thresholds) FROM (VALUES
  ('int2', '{-32768, -2, -1, 0, 1, 4, 32767}'::text[], '{0, -0.5, -1.2, 2.5, 100000}'::text[]),
  ('int8', '{-9223372036854775808, 0, 9223372036854775806, 9223372036854775807}', $${9223372036854775806.5, 1e19, 'NaN'}$$),
  ('float4', '{-Infinity, -0, 0.1, 0.3, Infinity, NaN}', '{0.1, 0.2}'),
  ('float8', '{-Infinity, -1.5e308, -0, 0, 1.5e308, Infinity, NaN}', $${0, 1, 'Infinity'}$$),
  ('numeric', '{-1, 1.0, 3, NaN}', '{1}'),
  ('interval', '{-1 day, 1 mon, 31 days}', $${"'30 days'"}$$)) v (type, items, thresholds);

-- An exact half split depends on the two values that meet.
CREATE TABLE halves (k, x) AS VALUES (1, 0), (1, 0), (1, 1), (1, 9), (2, -1), (2, -7), (2, 1), (2, 9), (3, -2), (3, 1), (4, 0), (4, NULL), (5, NULL);
SELECT try('SELECT k, @ < 0, @ = 0, @ > 0 FROM halves GROUP BY k', call, show => true) FROM unnest('{percentile_cont(0.5), percentile_disc(0.5)}'::text[]) call;

-- Where the comparison can stand.
CALL fill('int', '{-3, 0, 1, 2, 8}');
SELECT query, try(query) FROM unnest(ARRAY[
  'SELECT k FROM t GROUP BY k HAVING @ = 0',
  'SELECT k FROM t GROUP BY k HAVING 1.5 <= @ AND count(x) > 2',
  'SELECT k FROM t GROUP BY k HAVING @ BETWEEN 0 AND 1.5',
  'SELECT k FROM t GROUP BY k HAVING @ NOT BETWEEN SYMMETRIC 1.5 AND 0 OR @ IS NULL',
  'SELECT k FROM t GROUP BY k HAVING @ IS NOT NULL',
  'SELECT k, CASE WHEN @ < 0 THEN $$low$$ WHEN @ < 2 THEN $$middle$$ END FROM t GROUP BY k HAVING @ <> 1',
  'SELECT k FROM t GROUP BY k ORDER BY @ > 1, k LIMIT 70',
  'SELECT k FROM (SELECT k, @ AS m FROM t GROUP BY k) s WHERE m > 1',
  'WITH s AS (SELECT k, @ AS m FROM t GROUP BY k) SELECT count(*) FROM s WHERE m BETWEEN 1 AND 2',
  'SELECT @ > 1 FROM t',
  'SELECT @ > 1 FROM t WHERE k < 0',
  'SELECT k, @ FILTER (WHERE x <> 0) > 1, @ > 1 FROM t GROUP BY k',
  'SELECT k, @ > 1, mode() WITHIN GROUP (ORDER BY x) > 1 FROM t GROUP BY k',
  'SELECT n, (SELECT @ > 1 FROM t WHERE k % 10 = n) FROM generate_series(0, 6) n']) query;
SELECT call, try('SELECT k, @ > 1 FROM t GROUP BY k', call)
FROM unnest('{percentile_cont(k % 5 / 4.0), percentile_disc(NULL::float8), percentile_cont(1.5)}'::text[]) call;
SELECT try('SELECT k FROM t GROUP BY k HAVING @ > -1::int2 AND @ <> 1 AND @ < 5000000000', 'percentile_disc(0.5)');
SELECT n, try(format('SELECT k, %s FROM t GROUP BY k', series('@ < # / 4.0', 1, n))) FROM generate_series(16, 17) n;
SELECT try(format('SELECT k, %s FROM facts GROUP BY k', series('@ FILTER (WHERE code = #) > 3', 6, 10)), sort => 'qty'),
       try(format('SELECT k, %s FROM facts GROUP BY k', series('@ FILTER (WHERE code = #) > $$#$$', 6, 10)), 'percentile_disc(0.5)', 'note');

-- Any other use needs the value itself.
SELECT query, try(query) FROM unnest(ARRAY[
  'SELECT k, @ FROM t GROUP BY k HAVING @ > 1',
  'SELECT * FROM (SELECT k, @ AS m FROM t GROUP BY k) s WHERE m > 1',
  'SELECT k FROM t GROUP BY k HAVING @ > 1 ORDER BY @, k LIMIT 30',
  'SELECT k FROM t GROUP BY k HAVING @ > 1 AND @ * 2 < 9',
  'SELECT k FROM t GROUP BY k HAVING @ > avg(x)',
  'SELECT k FROM t GROUP BY k HAVING @ > k % 3',
  'SELECT k, @ + 1 FROM t GROUP BY k',
  'SELECT k, (SELECT count(*) FROM dims WHERE g < m) FROM (SELECT k, @ AS m FROM t GROUP BY k) s WHERE m > 0',
  'SELECT k, rank() OVER (ORDER BY @) FROM t GROUP BY k HAVING @ > 0']) query;

-- So does a comparison that does not follow the percentile's order.
SELECT sort, test, try('SELECT k FROM facts GROUP BY k HAVING @' || test, 'percentile_disc(0.5)', sort) FROM (VALUES
  ('colour', $$ LIKE 'r%'$$),
  ('(qty - 4)', '::oid < 2'),
  ('ts::date', $$ < timestamp '2030-01-01 12:00'$$)) v (sort, test);
SELECT try($$SELECT k FROM t GROUP BY k HAVING @ > '{1, 1}'$$, 'percentile_disc(ARRAY[0.2, 0.5])');

-- Parameters, whose values the plan does not know.
SET plan_cache_mode = force_generic_plan;
PREPARE of_float (float8, float8, float8) AS SELECT k, percentile_cont($1) WITHIN GROUP (ORDER BY x) BETWEEN $2 AND $3 FROM t GROUP BY k;
PREPARE of_others (int, numeric) AS SELECT k FROM t GROUP BY k HAVING percentile_cont(0.5) WITHIN GROUP (ORDER BY x) BETWEEN $1 AND $2;
PREPARE of_median (int2, int4, int8) AS
SELECT k, ARRAY[sfopt.median(x) BETWEEN $1 AND $2, sfopt.median(x) < $3, sfopt.median(x) > 0.5] FROM t GROUP BY k;
PREPARE of_text (text) AS SELECT k, percentile_disc(0.5) WITHIN GROUP (ORDER BY colour) >= $1 FROM facts GROUP BY k;
SELECT call, try('EXECUTE ' || call) FROM unnest(ARRAY[
  'of_float (0.5, 0, 1.5)', 'of_float (0.25, 1, 1)', 'of_float (0.5, 2, 0)', 'of_float (0.5, NULL, 1)', $$of_float (0.5, '-Infinity', 'NaN')$$,
  'of_others (0, 1.5)', 'of_others (NULL, NULL)', 'of_median (-1, 1, 2)', 'of_median (0, NULL, -3)',
  $$of_text ('green')$$, 'of_text (NULL)']) call;
RESET plan_cache_mode;

-- Counting takes constant space, where keeping spills.
SELECT query, compare(query, '{small}', spill => true)
FROM unnest('{"> 0", "+ 0"}'::text[]) use,
     format('SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY n) %s FROM generate_series(1, 50000) n', use) query;

-- Counting forms.
SELECT test, compare('SELECT k FROM t GROUP BY k HAVING ' || test) FROM unnest(ARRAY[
  'count(*) FILTER (WHERE x = 0) * 2 > count(*)', 'sum((x = 0)::int) * 2 > count(*)', 'avg(CASE WHEN x = 0 THEN 1 ELSE 0 END) > 0.5',
  'sfopt.count_if(x = 0) * 2 > count(*)', 'sfopt.majority_ratio(x = 0) > 0.5']) test;

DROP SCHEMA threshold CASCADE;
