-- percentile_cont, percentile_disc and mode, where the values are kept.
\a\t
CREATE SCHEMA percentile;
SET search_path = percentile, public;
SET client_min_messages = warning;

-- Spells out "cont(fraction; order)", "disc(fraction; order)" and "mode(; order)".
CREATE FUNCTION spell(query text) RETURNS text
RETURN regexp_replace(regexp_replace(query, '\m(cont|disc)\(', 'percentile_\1(', 'g'), ';', ') WITHIN GROUP (ORDER BY', 'g');
CREATE FUNCTION try(query text, show bool DEFAULT false, modes text[] DEFAULT '{forced, small, parallel, small parallel}') RETURNS text
RETURN concat_ws('; ', compare(spell(query), modes, show => show),
                 (SELECT 'keeps ' || max(node ->> 'Percentile Inputs Kept') FROM nodes((run(spell(query), 'forced')).plan)));

-- Stock's oddities.
SELECT items, try(format('SELECT cont(0.5; x), disc(0.5; x) FROM unnest(%L::%s[]) x', items, type), true, '{forced}')
FROM (VALUES ('float8', '{1, 2, 8, NaN, NULL}'), ('float8', '{Infinity, Infinity}'), ('float8', '{-1.5e308, 1.5e308}'), ('float8', '{-0}'),
             ('int8', '{9007199254740993}'), ('numeric', '{1e400}'), ('int', '{NULL}'), ('int', '{}'),
             ('interval', '{-2000000000 mons, 2000000000 mons}')) v (type, items);

-- Fractions.  A bad one is an error even without values, unless it is in an array.
SELECT fraction, try(format('SELECT g, cont(%1$s; price), disc(%1$s; id), cont(%1$s; score DESC), disc(%1$s; note DESC) FROM facts GROUP BY g', fraction)),
       try(format('SELECT cont(%1$s; id), disc(%1$s; note) FROM facts WHERE id < 0', fraction), true, '{forced}')
FROM unnest(ARRAY['0', '1', '0.5', '1 / 3.0', '5e-324', '0.9999999999999999', 'NULL::float8', '-0.001', '1.001', $$'NaN'::float8$$]
            || ARRAY(SELECT format('%L::float8[]', a)
                     FROM unnest(ARRAY[NULL, '{}', '{NULL}', '{0.9, 0, NULL, 0.5, 1, 0.5}', '{{0.1, NULL}, {1, 0.7}}', '[-3:-2]={0.2, 0.1}', '{0.5, 2}']) a)) fraction;
SELECT try('SELECT cont(ARRAY(SELECT n / 3000.0::float8 FROM generate_series(0, 3000) n); id * id) FROM facts');

-- Fractions that depend on the group, a subquery or an outer row.
SELECT try(query) FROM unnest(ARRAY[
  'SELECT g, cont(g / 4.0; score), disc(ARRAY[g / 5.0, 1]; note) FROM facts GROUP BY g',
  'SELECT cont(qty / 7.0 * g / 4; score) FROM facts GROUP BY g, qty',
  'SELECT disc((k % 7) / 6.0; id) FROM facts GROUP BY k % 7',
  'SELECT g, cont(g / 3.0; score) FROM facts GROUP BY g',
  'SELECT g, cont(g / 3.0; score) FROM facts GROUP BY g HAVING g < 4',
  'SELECT cont(length(name) / 10.0; score) FROM dims JOIN facts USING (g) GROUP BY dims.g',
  'SELECT g, cont((SELECT 0.3); score) FROM facts GROUP BY g',
  'SELECT cont((SELECT length(name) / 10.0 FROM dims WHERE g = facts.g); score) FROM facts GROUP BY g',
  'SELECT (SELECT cont(n / 4.0; score) FROM facts) FROM generate_series(0, 4) n',
  'SELECT n, s.* FROM generate_series(0, 4) n, LATERAL (SELECT g, disc(n / 4.0; note) FROM facts GROUP BY g) s',
  'SELECT (SELECT ARRAY[cont(0.5; id), mode(; qty)] FROM facts WHERE g = n) FROM generate_series(0, 4) n']) query;
SET plan_cache_mode = force_generic_plan;
PREPARE fractions (float8, float8[]) AS
SELECT g, percentile_cont($1) WITHIN GROUP (ORDER BY qty), percentile_disc($2) WITHIN GROUP (ORDER BY qty) FROM facts GROUP BY g;
SELECT args, try(format('EXECUTE fractions (%s)', args)) FROM unnest(ARRAY[$$0.3, '{0.1, 1}'$$, 'NULL, NULL', $$2, '{}'$$]) args;
RESET plan_cache_mode;

-- Every subset of some values as a group, and two large groups that repeat them.
CREATE FUNCTION subsets(type text, items text[], calls text DEFAULT '') RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  DROP TABLE IF EXISTS subsets;
  EXECUTE format('CREATE TABLE subsets WITH (parallel_workers = 2) AS
                  SELECT k, $1[i]::%1$s AS x FROM generate_series(1, (1 << cardinality($1)) - 1) k, generate_subscripts($1, 1) i WHERE k >> (i - 1) & 1 = 1
                  UNION ALL SELECT -(n %% 2), pick(n, 1, $1)::%1$s FROM generate_series(1, 1500) n', type) USING items;
  ANALYZE subsets;
  RETURN try(format('SELECT k, %s, disc(0.5; x DESC), mode(; x), mode(; x DESC) %s FROM subsets GROUP BY k', series('disc(# / 6.0; x)', 0, 6), calls));
END $$;
\set cont ''', cont(0.5; x), cont(ARRAY[0, 0.3, 0.99, 1]; x), cont(0.3; x DESC)'''
SELECT type, subsets(type, items, :cont) FROM (VALUES
  ('int2', '{32767, -32768, 0, 1, -1, NULL}'::text[]),
  ('int4', '{2147483647, -2147483648, 0, 1, -1, NULL}'),
  ('int8', '{9223372036854775807, -9223372036854775808, 9007199254740993, 2147483648, 0, -1, NULL}'),
  ('float4', '{NaN, Infinity, -Infinity, -0, 1e-45, -1e-45, 3.4e38, 0.1}'),
  ('float8', '{NaN, Infinity, -Infinity, -0, 5e-324, -5e-324, 1.7e308, -1.7e308}'),
  ('float8', '{0, -NaN, NaN, 0.1, -0.3, NULL}'),
  ('numeric', '{0.000, 1, -1.50, 0.0001, 9999.9999, 10000, -123456789.1234, NULL}'),
  ('numeric', '{9999999999999999, 10000000000000001, 1e47, -9.999e47, 1e48, 1e-15, -1e-16, 2.000000000000000}'),
  ('numeric', '{NaN, Infinity, -Infinity, 1e300, -1e-300, 0.3333333333333333333333, 7, NULL}'),
  ('interval', '{0, 1 us, -1 us, 25:00, 1 day 00:30, -1 day -00:30, -49:00, NULL}'),
  ('interval', '{1 mon, 29 days, 1 day -01:00, -2 days +01:00, 1 day 25:00, -1 year 3 days, 1 s}'),
  ('interval', '{16777216 days, 16777217 days, -16777216 days -23:59, -402653184:00, 402653184:01, 0}')) v (type, items);

CREATE TYPE size AS ENUM ('small', 'large');
ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN quantity AS int CHECK (VALUE <> 0);
CREATE DOMAIN amount AS numeric(8, 2);
CREATE DOMAIN ratio AS float8;
SELECT type, subsets(type, '{-5, 1, 7, NULL}', :cont || ', disc(ARRAY[0, 0.5]; x)') FROM unnest('{quantity, amount, ratio}'::text[]) type;
SELECT type, subsets(type, items) FROM (VALUES
  ('bool', '{t, f, NULL}'::text[]),
  ('date', '{infinity, -infinity, 1999-12-31, 2000-01-01, NULL}'),
  ('timestamptz', '{infinity, -infinity, 1970-01-01, 2030-01-01}'),
  ('time', '{00:00, 24:00, 12:00}'),
  ('timetz', '{12:00+01, 11:00+00, 03:00-09}'),
  ('money', '{-1, 0, 5}'),
  ('oid', '{4294967295, 0, 1}'),
  ('"char"', '{a, Z, ""}'),
  ('name', '{a, Z, ""}'),
  ('text COLLATE "C"', '{apple, Pear, éclair, zebra, "", NULL}'),
  ('varchar(9)', '{a, "a ", 1234567, 12345678, 123456789}'),
  ('char(3)', '{a, ab, ""}'),
  ('varbit', '{0, 00, 1, ""}'),
  ('uuid', ARRAY[md5('a'), md5('b'), md5('c'), NULL]),
  ('size', '{large, medium, small, NULL}'),
  ('int[]', '{"{1}", "{1,NULL}", "{}", "{{1},{2}}", NULL}'),
  ('pair', '{"(1,a)", "(1,)", "(,)", "(0,z)", NULL}'),
  ('jsonb', '{1, null, [], "{}", true}')) v (type, items);
SELECT try('SELECT g, disc(0.5; ROW(qty, note))::text, mode(; ROW(qty, colour))::text FROM facts GROUP BY g');

-- Values that are compressed, or stored out of line and larger than a block.
CREATE TABLE toasted AS
SELECT n % 3 AS k, CASE n % 4 WHEN 0 THEN noise(n % 5, 9000) WHEN 1 THEN repeat(md5((n % 7)::text), 200) ELSE md5(n::text) END AS body,
       CASE n % 2 WHEN 0 THEN translate(noise(n % 5, 9000), 'abcdef', '123456')::numeric ELSE n END AS number
FROM generate_series(1, 120) n;
SELECT try('SELECT k, disc(ARRAY[0, 0.2, 0.4, 0.6, 0.8, 1]; body), mode(; body), disc(0.9; number), mode(; number) FROM toasted GROUP BY k');

-- Equal values with different bytes count as one, and any of them may be returned.
SELECT type, try(format('SELECT mode(; x) = %1$L, disc(0.5; x) = %1$L FROM (SELECT unnest(%2$L::text[])::%3$s) s (x)', items[1], items, type), true, '{forced}')
FROM (VALUES ('numeric', '{1, 1.0, 1.00000000000000000000, 0, 0}'::text[]), ('float8', '{0, -0, 0, -1, -1}'), ('bpchar', '{b, "b ", "b  ", a, a}'),
             ('interval', '{1 mon, 30 days, 720:00, 1 day, 1 day}')) v (type, items);

-- Of equally common values, the first in the order is the mode.
SELECT try($$SELECT mode(; x), mode(; x DESC), mode(; x::text), mode(; x::money DESC)::numeric FROM unnest('{9, 10, 2, 9, 2, 10, 1, 11, NULL, NULL, NULL}'::int[]) x$$, true, '{forced}');

-- Other orders.  The last operator class orders by the last digit first.
CREATE FUNCTION digit_order(a float8, b float8) RETURNS int IMMUTABLE PARALLEL SAFE RETURN btfloat8cmp(a::int % 10 * 1e6 + a, b::int % 10 * 1e6 + b);
CREATE FUNCTION digit_less(a float8, b float8) RETURNS bool IMMUTABLE PARALLEL SAFE RETURN digit_order(a, b) < 0;
CREATE OPERATOR <<< (LEFTARG = float8, RIGHTARG = float8, FUNCTION = digit_less);
CREATE OPERATOR CLASS digit_ops FOR TYPE float8 USING btree AS OPERATOR 1 <<<, OPERATOR 3 =, FUNCTION 1 digit_order(float8, float8);
SELECT sort, try(format('SELECT g, disc(0.3; %1$s), mode(; %1$s) FROM facts GROUP BY g', sort))
FROM unnest(ARRAY['qty NULLS FIRST', 'qty DESC NULLS LAST', 'price USING >', 'colour USING ~<~', 'colour USING ~>~', '(id % 99)::float8 USING <<<']) sort;
SELECT try('SELECT g, cont(0.3; (id % 99)::float8 USING <<<), cont(0.3; id % 99) FROM facts GROUP BY g');

-- Calls share their values only if input, filter and order agree.
SELECT calls, try(format('SELECT k, %s FROM facts GROUP BY k', calls)) FROM unnest(ARRAY[
  'cont(0.5; qty), cont(ARRAY[0.1, 0.9]; qty DESC), disc(0.2; qty), mode(; qty), sfopt.median(qty), sum(qty)',
  'cont(0.5; qty), cont(0.5; code), disc(0.5; qty + 1)',
  'cont(0.5; score), cont(0.6; score) FILTER (WHERE g > 1), cont(0.7; score) FILTER (WHERE g > 1), cont(0.5; score) FILTER (WHERE g > 2)',
  'disc(0.5; colour), disc(0.5; colour COLLATE "C"), disc(0.5; colour USING ~<~)',
  'cont(0.5; 12 / (qty - 3)) FILTER (WHERE qty <> 3), count(DISTINCT code), string_agg(note, $$$$ ORDER BY id)']) calls;

-- Pivots of percentiles.
SELECT cell, try(format('SELECT k, %s FROM facts GROUP BY k', series(cell, 6, 10))) FROM unnest(ARRAY[
  'cont(0.5; qty) FILTER (WHERE code = #), disc(0.9; qty) FILTER (WHERE code = #)',
  'cont(0.5; CASE WHEN code = # THEN price END)',
  'cont(0.5; CASE code WHEN # THEN qty END), count(*) FILTER (WHERE code = #)',
  'disc(0.5; CASE WHEN code = # THEN qty ELSE 0 END)',
  'mode(; colour) FILTER (WHERE code IN (#, 1) AND qty > 2)',
  'disc(ARRAY[0.5]; note) FILTER (WHERE code = ANY (ARRAY[#, 2]))']) cell;

-- What stays with stock.
SELECT try(query, modes => '{forced}') FROM unnest(ARRAY[
  'SELECT g, cont(0.5; qty), rank(3; qty) FROM facts GROUP BY g',
  'SELECT g, cont(0.5 + 0 * random(); qty) FROM facts GROUP BY g']) query;
SET sfopt.enable_median = off;
SELECT try('SELECT mode(; qty) FROM facts', modes => '{forced}'), try('SELECT sfopt.median(qty) FROM facts', modes => '{forced}');
RESET sfopt.enable_median;

-- A group that is larger than memory, alone or among small ones.  The limit is work_mem times two.
CREATE TABLE big WITH (parallel_workers = 2) AS
SELECT n AS id, CASE WHEN n % 20 = 0 THEN n % 3000 ELSE 1 END AS k, hashint8extended(n, 1) AS wide,
       CASE WHEN n % 1000 = 0 THEN n * 1e12::int8 ELSE die(n, 2, 30000) END AS clustered, die(n, 3, 50000) / 100.0::numeric(4, 1) AS long
FROM generate_series(1, 80000) n;
ANALYZE big;
CREATE FUNCTION usage(query text) RETURNS SETOF text LANGUAGE sql SET work_mem = '192kB' SET hash_mem_multiplier = 2 AS $$
  SELECT concat_ws(', ', mode, coalesce(difference(stock, ours, false), 'agrees'), CASE WHEN node -> 'Disk Usage' > '0' THEN 'spills' END,
                   CASE WHEN (node -> 'Peak Memory Usage')::int BETWEEN 1 AND 384 THEN 'within the limit'
                        ELSE format('USES %s kB', node -> 'Peak Memory Usage') END)
  FROM run(spell(query), 'stock') stock, unnest('{forced, parallel}'::text[]) mode, run(spell(query), mode) ours, nodes(ours.plan)
  WHERE label <> 'HeapScan'
$$;
SELECT query, usage(query) FROM unnest(ARRAY[
  'SELECT cont(ARRAY[0, 0.25, 0.5, 1]; wide), count(*) FROM big',
  'SELECT k, cont(0.5; clustered), disc(0.5; id % 2) FROM big GROUP BY k',
  'SELECT disc(0.5; round(long, 2)), mode(; id % 77) FROM big',
  'SELECT disc(ARRAY[0.5, 0.5, 1]; long), mode(; long DESC) FROM big',
  'SELECT k, disc(0.5; wide::text COLLATE "C"), mode(; clustered) FROM big GROUP BY k']) query;

-- More distinct values than a small hash table holds, or longer ones; and few that recur.
SELECT value, try(format('SELECT id %% 2, count(DISTINCT %1$s), mode(; %1$s), mode(; %1$s DESC) FROM facts GROUP BY 1', value))
FROM unnest(ARRAY['die(id, 1, 4000)', 'note', 'price', 'colour', 'qty', 'CASE WHEN id < 9 THEN repeat(die(id, 1, 3)::text, 40000) END']) value;

DROP SCHEMA percentile CASCADE;
