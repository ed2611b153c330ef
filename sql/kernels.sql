-- The arithmetic of count, sum, avg, min and max, oddities included.
\a\t
CREATE SCHEMA kernels;
SET search_path = kernels, public;

-- Aggregates every sequence of three values, as plain aggregates and as pivot cells.
CREATE FUNCTION triples(type text, items text[], functions text[], modes text[] DEFAULT '{forced, small, parallel, small parallel}')
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  DROP TABLE IF EXISTS triples;
  EXECUTE format('CREATE TABLE triples AS SELECT (a * 100 + b) * 100 + c AS k, place, $1[(ARRAY[a, b, c])[place]]::%s AS x
                  FROM generate_series(1, 3) place, generate_subscripts($1, 1) a, generate_subscripts($1, 1) b, generate_subscripts($1, 1) c
                  ORDER BY place', type) USING items;
  ALTER TABLE triples SET (parallel_workers = 2);
  ANALYZE triples;
  RETURN compare(format('SELECT k, %s FROM triples GROUP BY k',
                        (SELECT string_agg(format('%s(x), %s', f, series(f || '(x) FILTER (WHERE place IN (#, 3))', 1, 4)), ', ')
                         FROM unnest(functions) f)), modes);
END $$;
SET client_min_messages = warning;
\set all '''{count, sum, avg, min, max}'''

SELECT triples('int2', '{32767, -32768, 0, 1, -1, NULL}', :all);
SELECT triples('int4', '{2147483647, -2147483648, 0, 1, -1, NULL}', :all);
SELECT triples('int8', '{9223372036854775807, -9223372036854775808, 9007199254740993, 0, 10000, -1, NULL}', :all);

-- Scales, and the edges of what a scaled 128-bit integer holds.
SELECT triples('numeric', '{0.000, 1, -1.5, 0.0001, 0.00001, 9999.9999, 10000, 123456789.123456789, NULL}', :all);
SELECT triples('numeric', ARRAY[repeat('9', 36), '-' || repeat('9', 36), '1e36', repeat('9', 20), '1e20', '1e-16', '1e-17',
                                '1e-24', '1e-25', repeat('9', 12) || '.' || repeat('9', 24)], :all);
SELECT triples('numeric', ARRAY['NaN', 'Infinity', '-Infinity', '1e300', '-1e-300', '2.' || repeat('0', 63), '3.' || repeat('0', 64), '1', NULL], :all);
SELECT compare($$SELECT g, sum(x), avg(x), sum(x / 10^qty::numeric) FROM (SELECT *, 999999999999999999999999999999999999 - id AS x FROM facts) s GROUP BY g$$);
CREATE TABLE toasted AS SELECT n % 3 AS k, translate(noise(n, 9000), 'abcdef', '123456')::numeric AS x FROM generate_series(1, 30) n;
INSERT INTO toasted VALUES (0, repeat('7', 9000)::numeric), (1, 0.5);
SELECT compare($$SELECT k, sum(x), avg(x), min(x), max(x) FROM toasted GROUP BY k$$);

-- Of equal extremes the last wins, and float sums round in input order.  Workers have no such order.
SELECT triples('numeric', '{1, 1.0, 1.00000, 1.000000000000000000000000000000, 0, 0.0}', :all, '{forced, small}');
SELECT triples('float8', '{0, -0, 0.1, 1e17, -1e17, 5e-324, NULL}', :all, '{forced, small}');
SELECT triples('float4', '{0, -0, 0.1, 16777216, 1, 1e-45, NULL}', :all, '{forced, small}');
SELECT type, triples(type, '{NaN, -NaN, Infinity, -Infinity, -0, 1.5, NULL}', :all) FROM unnest('{float4, float8}'::text[]) type;
SELECT compare(format('SELECT %s FROM unnest(%L::float8[]) x', call, '{1e308, 1e308}'), '{forced}')
FROM unnest('{sum(x), avg(x), "sum((x / 4e269)::float4)"}'::text[]) call;

-- Other types with a kernel for min and max, and some without.
SELECT type, triples(type, items, functions)
FROM (VALUES ('date', '{infinity, -infinity, 1999-12-31, 2000-01-01, NULL}'::text[], '{min, max}'::text[]),
             ('timestamptz', '{infinity, -infinity, 1970-01-01, 2030-01-01, NULL}', '{min, max}'),
             ('time', '{00:00, 24:00, 12:00, NULL}', '{min, max}'), ('money', '{-1, 0, 5, NULL}', '{min, max, sum}'),
             ('oid', '{4294967295, 0, 1, NULL}', '{min, max}'), ('bool', '{t, f, NULL}', '{bool_and, bool_or, every}'),
             ('interval', '{1 mon, -3 days, 1 second, NULL}', '{min, max, sum, avg}'),
             ('text COLLATE "C"', '{apple, Pear, "", NULL}', '{min, max}'),
             ('int[]', '{"{1}", "{1,NULL}", "{}", NULL}', '{min, max}')) v (type, items, functions);

-- A single group has loops of its own.
SELECT compare(format('SELECT count(%1$s), sum(%1$s), avg(%1$s), min(%1$s), max(%1$s) FROM facts', x))
FROM unnest('{qty::int2, qty, id::int8 * 1000000000000000, price, score, score::float4, NULL::int, qty + NULL::numeric}'::text[]) x;

-- Domains count as their base type.
CREATE DOMAIN amount AS numeric(8, 2) CHECK (VALUE <> 0);
CREATE DOMAIN small AS int2;
SELECT triples('amount', '{1, -2.5, NULL}', :all), triples('small', '{1, -32768, NULL}', :all);

DROP SCHEMA kernels CASCADE;
