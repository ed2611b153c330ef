-- Which conditions prune, and that those which must not do not.
\a\t
\set ECHO none
\i test/zones.sql
\set ECHO all
CREATE FUNCTION quals(source text, VARIADIC quals text[]) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT qual || ' => ' || prune(format('SELECT ctid FROM %s WHERE %s', source, qual)) FROM unnest(quals) qual
$$;
SELECT count(*), min(row_count), max(row_count), bool_and(state = 'exact') FROM sfopt.zones('t_zones');
\set ECHO none

\echo -- Comparisons, also across types
SELECT quals('t', 'id = 1000', 'id < 11', 'id <= 11', 'id > 1990', '1990 <= id', 'id BETWEEN 995 AND 1024', 'id BETWEEN 9 AND 3',
  'id NOT BETWEEN 11 AND 1990', 'small <> 5', 'id = 4294967396', 'id < 4294967396', 'id > -4294967396', 'small = 65543', 'small = 7::bigint',
  'small < 65543', 'big = 50000000000', 'big < 5', 'big > 9223372036854775807', 'big >= -9223372036854775808', 'id > 1989.5', 'id = 7.5',
  'id = 7.0', $$id < 'NaN'::numeric$$, 'id < 20.5::float8', 'id::bigint = 77', 'id::oid < 20', 'num = 100', 'num > 497.50', 'f8 = 100::float4',
  'f8 < 2', $$day = timestamp '2030-01-05'$$, $$day = timestamp '2030-01-05 01:00'$$, $$day < timestamptz '2030-01-03 12:00+00'$$,
  $$ts < date '2030-01-02'$$, $$ts > timestamp '2030-03-24'$$, 'id = small', 'id + 0 = 5', 'id = 5 AND plain = 5', 'plain = 9');

\echo -- Bloom filters
SELECT quals('t', 'scattered = die(777, 1, 100000)', 'scattered = die(777, 1, 100000)::bigint', 'scattered = 50000',
  'scattered IN (die(7, 1, 100000), die(1777, 1, 100000))', 'scattered = die(777, 1, 100000)::numeric', 'scattered <> 50000');

\echo -- Lists, NULLs and negation
SELECT quals('t', 'id IN (5, 1000, 1001, 5)', 'id IN (5, NULL)', $$id = ANY ('{5, 4294967301}'::bigint[])$$, $$id = ANY ('{{5}, {500}}')$$,
  $$id = ANY ('{}')$$, 'id = ANY ((SELECT NULL::int[])::int[])', $$gappy = ALL ('{}')$$, $$gappy <> ALL ('{}')$$, $$id = ALL ('{5, 5}')$$,
  $$id <> ANY ('{5, 6}')$$, $$id < ANY ('{5, 25}')$$, 'id NOT IN (5, NULL)', 'gappy NOT IN (5, 6)', 'id <> ALL ((SELECT NULL::int[])::int[])',
  $$name IN ('n0005', 'n1500', 'x')$$, 'num IN (1, 400.0)', 'gappy IS NULL', 'gappy IS NOT NULL', 'gappy <> 0', 'gappy > 0',
  'NOT (gappy > 10)', '(gappy > 4) IS NULL', '(gappy > 10) IS NOT TRUE', '(gappy > 10) IS FALSE', '(gappy < 11) IS TRUE',
  'gappy IS DISTINCT FROM 5', 'CASE WHEN gappy > 10 THEN false ELSE true END', 'coalesce(gappy, 0) < 5', 'id = (SELECT NULL::int)',
  'id <> (SELECT NULL::int)', 'flag', 'NOT flag', 'flag IS NOT FALSE', 'flag IS NOT TRUE', 'flag IS UNKNOWN', 'id < 11 OR id > 1990',
  'id < 11 OR plain = 3', 'id < 11 OR (flag AND plain = 3)', 'gappy IS NULL OR id = 1', 'NOT (id > 10 AND id < 1991)', 't IS NULL');

\echo -- Row comparisons
SELECT quals('t', '(small, id) < (2, 22)', '(small, id) <= (2, 20)', '(small, id) > (198, 1990)', '(2, 22) > (small, id)',
  '(small, plain) < (2, 3)', '(plain, id) < (0, 30)', '(small, gappy) < (51, 9999) AND id > 490', '(small, id) < (2, NULL)',
  '(small, id) < (NULL, 5)', '(small, 5) < (2, id)', '(small, day, id) >= (199, date ''2030-03-24'', 1999)', '(small, id) = (2, 22)');

\echo -- Extreme values, two zones for each
CREATE TABLE edges (i bigint, f float8, r float4, n numeric, ts timestamptz, d date, pad char(1900) DEFAULT '');
INSERT INTO edges SELECT i::bigint, f::float8, f::float4, n::numeric, ts::timestamptz, ts::date FROM (VALUES
  ('-9223372036854775808', '-Infinity', '-Infinity', '-infinity'), ('-1', '-0', '-0.0', '4713-01-01 BC'), ('0', '0', '0.00', '0001-01-01'),
  ('1', '0.1', '0.1', '2030-01-01'), ('9223372036854775806', 'Infinity', 'Infinity', '12000-06-01'),
  ('9223372036854775807', 'NaN', 'NaN', 'infinity'), (NULL, NULL, NULL, NULL)) v (i, f, n, ts), generate_series(1, 8) g ORDER BY 1;
CREATE INDEX ON edges USING zonemap (i, f, r, n, ts, d) WITH (pages_per_zone = 1, bloom = on);
SELECT quals('edges', 'i = 9223372036854775807', 'i > 9223372036854775806', 'i <= -9223372036854775808', 'i < -9223372036854775808',
  'i <> 9223372036854775807', 'i > 9223372036854775806.5', 'i = 9223372036854775807::float8', 'f > 1e300', $$f = 'NaN'$$, $$f > 'Infinity'$$,
  $$f < 'NaN'$$, $$f > 'NaN'$$, 'f = 0', $$f = '-0'$$, 'f < 0', $$f IN ('-0', 'NaN')$$, 'r = 0.1::float8', 'r = 0.1::float4', 'r > 0.1::float8',
  'f = 0.1::float4', $$r = 'NaN'::float8$$, 'r < 1e300::float8', 'n = 0', $$n = 'NaN'$$, 'n > 1e1000', $$ts = 'infinity'$$, $$ts < date '0001-01-01'$$,
  $$ts >= date 'infinity'$$, $$d > timestamp '11000-01-01'$$, $$d = timestamptz '-infinity'$$, $$ts::date = '12000-06-01'$$,
  $$ts::date = 'infinity'$$, $$ts::date < '0001-01-01'$$, 'extract(year FROM ts) = 12000', 'extract(year FROM ts) > 2030', 'extract(year FROM d) < 1',
  $$extract(year FROM ts) = '-Infinity'$$, $$date_part('epoch', ts) < 'Infinity'$$, $$date_trunc('year', ts) = '2030-01-01'$$,
  $$date_trunc('year', ts) <> '2030-01-01'$$, 'i IS NULL');

\echo -- Strings
CREATE DOMAIN code AS varchar(200) CHECK (VALUE <> '');
CREATE TABLE words (c text COLLATE "C", v code COLLATE "C", p char(8) COLLATE "C", pad char(1500) DEFAULT '') WITH (toast_tuple_target = 8160);
INSERT INTO words SELECT w, w, left(w, 8)
FROM unnest(ARRAY['apple', 'Apple', 'Pear', 'a_b', 'a%b', 'a\b', 'axb', 'é', repeat('z', 70) || 'a', repeat('z', 70) || 'b']) WITH ORDINALITY u (w, n),
     generate_series(1, 8) g ORDER BY n;
CREATE INDEX ON words USING zonemap (c, v, p) WITH (pages_per_zone = 1, bloom = off);
SELECT quals('words', $$c < 'a'$$, $$c = 'apple' COLLATE "POSIX"$$,
  $$v = 'Pear'$$, $$v IN ('Pear', 'é')$$, $$v = 'Pear'::code$$, $$v::bpchar = 'Pear  '$$, $$c = 'Pear'::name$$, $$p = 'Pear '$$, $$p::text = 'Pear '$$,
  $$p LIKE 'Pear %'$$, $$c ~<~ 'a'$$, $$c LIKE 'app%'$$, $$v LIKE 'a%'$$, $$c LIKE 'a_b'$$, $$c LIKE 'a\_%'$$, $$c LIKE 'a\%%'$$,
  $$c LIKE 'a\\%'$$, $$c LIKE 'a#_%' ESCAPE '#'$$, $$c LIKE 'a\%' ESCAPE ''$$, $$c LIKE 'app'$$, $$c LIKE 'a%e'$$, $$c LIKE '%b'$$, $$c LIKE '%'$$,
  $$c LIKE ''$$, $$c LIKE 'é%'$$, $$c NOT LIKE 'a%'$$, $$c ILIKE 'app%'$$, $$'apple' LIKE c$$,
  $$starts_with(c, 'a_')$$, $$c ^@ 'a%'$$, $$c = repeat('z', 70) || 'b'$$, $$c LIKE repeat('z', 70) || 'a%'$$, $$c > repeat('z', 70) || 'a'$$);

\echo -- Wrapped columns
SET timezone = 'UTC';
SELECT quals('t', $$ts::date = '2030-02-01'$$, $$ts::date IN ('2030-02-01', '2030-03-01')$$, $$ts::date <> '2030-02-01'$$,
  $$date_trunc('month', ts) = '2030-02-01'$$, $$date_trunc('month', ts) = '2030-02-02'$$, $$date_trunc('week', day) < '2030-01-08'$$,
  $$date_trunc('day', ts, 'Asia/Seoul') > '2030-03-23'$$, 'extract(year FROM ts) = 2031', 'extract(year FROM day) = 2030',
  'extract(month FROM ts) = 2', 'extract(hour FROM ts) = 2', 'extract(epoch FROM ts) < 1893500000', $$date_part('year', ts) < 2030$$,
  $$(ts AT TIME ZONE 'Asia/Seoul')::date = '2030-02-01'$$, $$ts AT TIME ZONE (SELECT NULL::text) > '2030-02-01'$$,
  $$ts AT TIME ZONE (SELECT NULL::text) <> ALL ('{}')$$, $$ts + interval '1 day' < '2030-01-03'$$, $$ts + interval '1 month' < '2030-02-03'$$,
  $$to_timestamp(id) < '1970-01-01 00:00:20'$$, $$to_timestamp(f8)::date > '1970-01-01'$$, $$date_trunc('eon', ts) = '2030-02-01'$$,
  $$plain = 9 AND date_trunc('eon', ts) = '2030-02-01'$$, $$plain = 9 AND ts AT TIME ZONE 'Nowhere/Land' > '2030-02-01'$$);

\echo -- Around changes of the clock: the number of queries, of those that found rows and of those that pruned, and any mismatch
CREATE TABLE changes (zone text, at timestamptz);
INSERT INTO changes VALUES ('America/New_York', '2024-11-03 06:00+00'), ('America/New_York', '2024-03-10 07:00+00'),
  ('America/Havana', '2024-11-03 05:00+00'), ('America/Sao_Paulo', '2017-10-15 03:00+00'), ('America/St_Johns', '2009-11-01 02:31+00'),
  ('Australia/Lord_Howe', '2024-04-06 15:00+00'), ('Australia/Lord_Howe', '2024-10-05 15:30+00'), ('Pacific/Apia', '2011-12-30 10:00+00'),
  ('America/Juneau', '1867-10-19 00:31:13+00'), ('Europe/Oslo', '12000-10-29 01:00+00');
CREATE TABLE clock (ts timestamptz, wall timestamp, day date) WITH (fillfactor = 10);
INSERT INTO clock SELECT ts, ts AT TIME ZONE 'UTC', ts::date
FROM (SELECT DISTINCT at + n * interval '15 minutes' FROM changes, generate_series(-110, 110) n ORDER BY 1) s (ts);
CREATE INDEX ON clock USING zonemap (ts, wall, day) WITH (pages_per_zone = 1);
CREATE FUNCTION around(zone text, at timestamptz, OUT queries int, OUT nonempty int, OUT pruned int, OUT mismatch text)
LANGUAGE plpgsql SET timezone = 'UTC' SET datestyle = ISO SET sfopt.force = on SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
  subject text;
  qual text;
  bounds text[];
  plan jsonb;
  expected int;
BEGIN
  PERFORM set_config('timezone', zone, true);
  SELECT 0, 0, 0 INTO queries, nonempty, pruned;
  FOREACH subject IN ARRAY ARRAY['ts::date', 'ts::timestamp', 'wall::timestamptz', 'day::timestamptz', 'ts AT TIME ZONE #', 'wall AT TIME ZONE #',
      $s$date_trunc('hour', ts)$s$, $s$date_trunc('day', ts)$s$, $s$date_trunc('month', ts, #)$s$, $s$ts + interval '1 day'$s$,
      $s$date_trunc('hour', ts AT TIME ZONE #) AT TIME ZONE #$s$, 'wall', 'day'] LOOP
    subject := replace(subject, '#', quote_literal(zone));
    EXECUTE format('SELECT array_agg(DISTINCT format($f$%%L::%%s$f$, v, pg_typeof(v)))
                    FROM (SELECT %s FROM (SELECT ts, ts::timestamp, ts::date FROM unnest($1) ts) c (ts, wall, day)) s (v)',
                   CASE WHEN subject IN ('wall', 'day') THEN 'ts' ELSE subject END)
      INTO bounds USING ARRAY[at - interval '24.5 hours', at - interval '30 seconds', at, at + interval '15 minutes'];
    FOR qual IN SELECT format('%s %s %s', subject, op, bound) FROM unnest(bounds) bound, unnest('{=, >}'::text[]) op LOOP
      EXECUTE format('SELECT count(*) FROM (SELECT * FROM clock WHERE ts BETWEEN $1 - interval ''9 days'' AND $1 + interval ''9 days'' OFFSET 0) c
                      WHERE %s', qual) INTO expected USING at;
      EXECUTE format('EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT FROM clock WHERE %s', qual) INTO plan;
      IF qual LIKE '% > %' THEN
        expected := expected + (SELECT count(*) FROM clock WHERE ts > at + interval '9 days');
      END IF;
      queries := queries + 1;
      nonempty := nonempty + (expected > 0)::int;
      pruned := pruned + (plan #> '{0, Plan, Zones Pruned}' > '0')::int;
      mismatch := coalesce(mismatch, CASE WHEN (plan #> '{0, Plan, Actual Rows}')::numeric <> expected THEN qual END);
    END LOOP;
  END LOOP;
END $$;
SELECT zone, a.* FROM changes, around(zone, at) a;
RESET timezone;

\echo -- Expression and partial indexes
DROP INDEX t_zones;
CREATE INDEX ON t USING zonemap ((id * 2), upper(name), (gappy > 1000)) WITH (pages_per_zone = 1);
CREATE INDEX ON t USING zonemap (big) WITH (pages_per_zone = 1) WHERE plain = 3 AND id < 1000;
SELECT quals('t', 'id * 2 = 100', '2 * id = 100', $$upper(name) LIKE 'N012%'$$, 'gappy > 1000', '(gappy > 1000) IS NULL', 'big < 1e12::bigint',
  'big < 1e12::bigint AND plain = 3 AND id < 500', 'plain = 3 AND id < 1000');
\set ECHO all

SET client_min_messages = warning;
DROP SCHEMA zone_test CASCADE;
