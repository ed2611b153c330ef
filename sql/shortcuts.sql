-- The loops that stand in for casts, integer arithmetic, and functions of strings and dates.
\a\t
CREATE SCHEMA shortcuts;
SET search_path = shortcuts, public;
SET client_min_messages = warning;

CREATE TABLE edges AS
SELECT n AS id, n % 2 = nullif(n % 3, 2) AS flag,
       ('{0, 1, -1, 32767, -32768, 10000, -9999, 2, 181}'::int2[])[n] AS small,
       ('{0, 1, -1, 2147483647, -2147483648, 100000000, -46341, 46341, 65536}'::int4[])[n] AS medium,
       ('{0, 1, -1, 9223372036854775807, -9223372036854775808, 9007199254740993, -3037000500, 3037000500, 4294967296}'::int8[])[n] AS large,
       ('{0, -0, NaN, Infinity, -Infinity, 0.1, 1e-45, 3.4e38, -16777216}'::float4[])[n] AS single
FROM generate_series(1, 10) n;

-- Each row is a group, so an aggregate shows the value of its argument.  Arrays show a float's sign and a numeric's scale too.
CREATE FUNCTION try(expression text, source text) RETURNS text
RETURN compare(format('SELECT id, array_agg(%s) FROM %s GROUP BY id', expression, source), '{forced}');

SELECT expression, try(expression, 'edges')
FROM unnest('{flag::int, small::int4, small::int8, medium::int8, small::float8, medium::float8, large::float8, single::float8,
              medium::numeric, large::numeric, (-small::int4)::int8::numeric}'::text[]) expression;

-- numeric to float8 rounds as stock does, on both sides of what a double holds exactly.
CREATE TABLE decimals AS
SELECT row_number() OVER () AS id, x * sign AS x
FROM (SELECT unnest('{0, 0.000, 0.1, 9007199254740992, 9007199254740993, 900719925474.0993, 1e15, 1e16, 1e23, 1e36, 1e308,
                      1e-20, 1e-21, 1e-320, NaN, Infinity, NULL}'::numeric[])
      UNION ALL SELECT format('%se%s', left(abs(hashint8extended(n, 1))::text, 1 + die(n, 2, 19)), die(n, 3, 34) - 26)::numeric
      FROM generate_series(1, 3000) n) s (x), unnest('{1, -1}'::int[]) sign;
SELECT try('x::float8', 'decimals');
SELECT x, try('x::float8', format('(SELECT 1, %s::numeric OFFSET 0) s (id, x)', x)) FROM unnest('{1e309, 1e-400}'::text[]) x;

-- Arithmetic on every pair, one at a time so that each overflow shows.
CREATE TABLE pairs AS
SELECT a.id * 100 + b.id AS id, a.medium AS a4, b.medium AS b4, a.large AS a8, b.large AS b8 FROM edges a, edges b WHERE b.id NOT IN (1, 6, 9);
SELECT expression, string_agg(format('%s x %s', n, result), ' | ' ORDER BY result COLLATE "C")
FROM (SELECT expression, try(expression, format('pairs WHERE id = %s', id)) AS result, count(*) AS n
      FROM unnest('{a4 + b4, a4 - b4, a4 * b4, a8 + b8, a8 - b8, a8 * b8}'::text[]) expression, pairs WHERE id / 100 IN (3, 4, 5, 8, 10) GROUP BY 1, 2) s
GROUP BY 1 ORDER BY expression COLLATE "C";
SELECT (run(format('SELECT sum(%s) FROM pairs', expression), 'forced')).message FROM unnest('{a4 * b4, a8 + b8}'::text[]) expression;

-- Rows that a condition or a NULL rules out do not overflow.
SELECT compare(query) FROM unnest(ARRAY[
  'SELECT sum(a4 * b4) FILTER (WHERE abs(a4::numeric * b4) < 2e9), sum(CASE WHEN abs(a8::numeric + b8) < 9e18 THEN a8 + b8 END) FROM pairs',
  'SELECT count(nullif(a4, a4) * b4), count(a8 - nullif(b8, b8)) FROM pairs',
  'SELECT (id - 2500) * qty, sum(id::int8 * id * id - code), max(3 - qty) FROM facts WHERE id * 2 + g > 100 GROUP BY 1']) query;

-- Choices.  An argument of COALESCE runs only on the rows that need it.
SELECT expression, try(expression, 'edges, LATERAL (SELECT nullif(id % 3, 0)) s (third)')
FROM unnest(ARRAY['coalesce(third, medium, 7)', 'coalesce(nullif(third, 1), 6 / (id % 3 - 2))', 'coalesce(third::text, flag::text)', 'greatest(small, third, NULL)',
                  'least(large, medium) + coalesce(third, 0)', 'greatest(single, -single)', 'least(-single, single, third)', 'greatest(flag, third = 1)', 'least(id::text, $$5$$)']) expression;

-- Strings.
\set ECHO none
\i test/strings.sql
\set ECHO all
SELECT try(format('%s(s COLLATE %I)', name, sort), 'strings'), count(*)
FROM unnest('{length, char_length, lower, upper}'::text[]) name, unnest('{C, default}'::text[]) sort GROUP BY 1;
SELECT try(format('ARRAY[s LIKE %1$L, s NOT LIKE %1$L, s ILIKE %1$L, s NOT ILIKE %1$L, s ILIKE %1$L COLLATE "C"]::text', pattern), 'strings'), count(*)
FROM patterns GROUP BY 1;
SELECT try($$s LIKE 'a\'$$, 'strings');

-- Moments around changes of offset: by half an hour, across midnight, by a whole day, and from local mean time.
CREATE TABLE moments AS
SELECT row_number() OVER () AS id, ts, ts AT TIME ZONE 'UTC' AS plain, (ts AT TIME ZONE 'UTC')::date AS day
FROM (SELECT start + n * interval '47 minutes 13.5 seconds'
      FROM unnest('{2006-10-28 00:00+00, 2011-12-29 00:00+00, 2018-02-16 12:00+00, 2024-04-05 12:00+00, 1883-11-17 00:00+00, 1999-12-30 12:00+00, 2400-03-10 00:00+00}'::timestamptz[]) start,
           generate_series(1, 100) n
      UNION ALL SELECT unnest('{infinity, -infinity, NULL, 0904-12-01, 3095-03-01, 0100-01-01 BC, 200000-01-01}'::timestamptz[])) m (ts);
CREATE FUNCTION try_in_zone(expression text, zone text) RETURNS text LANGUAGE sql SET timezone = 'UTC'
AS $$ SELECT set_config('timezone', zone, true); SELECT try(expression, 'moments') $$;
SELECT try_in_zone(format('concat_ws($$ $$, %s)', expression), zone), count(*)
FROM unnest('{UTC, America/St_Johns, Pacific/Apia, America/Sao_Paulo, Australia/Lord_Howe, America/New_York}'::text[]) zone,
     (SELECT 'ts::date, plain::date, day::timestamptz, to_char(ts, $$YYYY-MM-DD$$), to_char(plain, $$YYYY Q WW$$), to_char(ts, $$MI$$), extract(dow FROM day)'
      UNION ALL SELECT format('date_trunc(%1$L, ts), date_trunc(%1$L, plain), extract(%1$s FROM ts), date_part(%1$L, plain)', field)
      FROM unnest('{minute, hour, day, week, MONTH, second}'::text[]) field) e (expression) GROUP BY 1;

-- A zone as an argument: by name, by an abbreviation that is fixed or has changed, or by rule, with two changes in a day or a huge offset.
SELECT try_in_zone(format('concat_ws($$ $$, ts AT TIME ZONE %1$L, plain AT TIME ZONE %1$L, date_trunc($$day$$, ts AT TIME ZONE %1$L), %2$s)', zone,
                          (SELECT string_agg(format('date_trunc(%L, ts, %L)', field, zone), ', ') FROM unnest('{minute, hour, day, month}'::text[]) field)),
                   'Asia/Kathmandu'), count(*)
FROM unnest(ARRAY['utc', 'America/St_Johns', 'Pacific/Apia', 'America/Sao_Paulo', 'Australia/Lord_Howe', 'America/New_York', 'EDT', 'MSK', 'LHDT', '+05:45',
                  'AAA3BBB,J365/4,J365/15', 'AAA-70BBB-90,J364,J48']) zone GROUP BY 1;

-- Leap seconds move the start of a day.  Only a server that uses the system's zones may know this one.
SELECT try(format(expression, $$timestamptz '2017-01-01 00:00+00' + id * interval '5 seconds'$$, 'right/UTC'), 'edges') ~ '^(10 rows|error 22023); Aggregate'
FROM unnest(ARRAY['(%s) AT TIME ZONE %L', 'date_trunc($$day$$, %s, %L)']) expression;

-- One that does not exist fails only for a finite moment.
SELECT try(expression, source)
FROM unnest(ARRAY['ts AT TIME ZONE $$Atlantis$$', 'plain AT TIME ZONE $$Atlantis$$']) expression, unnest(ARRAY['moments', 'moments WHERE NOT isfinite(ts)']) source
ORDER BY source COLLATE "C";
SELECT try('date_trunc($$day$$, ts, $$Atlantis$$)', 'moments'), try('date_trunc($$day$$, ts, CASE WHEN id % 2 = 0 THEN $$Pacific/Apia$$ END)', 'moments');
SELECT compare($$SELECT date_trunc('week', ts, 'Pacific/Apia'), count(*) FROM moments WHERE (ts AT TIME ZONE 'America/Sao_Paulo')::time < '12:00' GROUP BY 1$$);

DROP SCHEMA shortcuts CASCADE;
