-- Ways to write a pivot besides CASE or FILTER on one equality.
\a\t
CREATE FUNCTION spelled(cell text, source text DEFAULT 'facts GROUP BY g', modes text[] DEFAULT '{forced}', last int DEFAULT 9) RETURNS text
RETURN (SELECT compare(query, modes) || coalesce('; ' || (SELECT node ->> 'Pivot Key' FROM nodes((run(query, 'forced')).plan) WHERE node ? 'Pivot Key'), '')
        FROM format('SELECT %s FROM %s', series(cell, 0, last), source) query);

-- Ranges: open and closed, overlapping, empty, commuted, apart, and of other types than the subject.
SELECT cell, spelled(cell) FROM unnest(ARRAY[
  'count(*) FILTER (WHERE k >= # * 100 AND k < # * 100 + 100)', 'sum(qty) FILTER (WHERE k BETWEEN # AND # * 7)',
  'sum(CASE WHEN # < code AND 8 >= code THEN price ELSE 0 END)', 'max(id) FILTER (WHERE code < # + 2 AND qty <> 3 AND code > #)',
  'avg((code BETWEEN # AND 5000000000 * (# % 2))::int)', 'bool_or(score > # AND score <= (# + 0.5)::float4)',
  'count(*) FILTER (WHERE score BETWEEN # AND ''NaN'')', 'count(*) FILTER (WHERE price >= #.00 AND price < #.5)',
  'count(*) FILTER (WHERE note >= ''#'' AND note < ''#c'')',
  'count(*) FILTER (WHERE code BETWEEN SYMMETRIC 5 AND #)', 'sum(qty) FILTER (WHERE k BETWEEN 0 AND # OR k BETWEEN # * 99 AND 1000)',
  'array_agg(id) FILTER (WHERE k BETWEEN # AND 20 - #)', 'percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FILTER (WHERE code BETWEEN # AND 7)',
  'count(*) FILTER (WHERE ts >= ''2030-01-01 0#:00'' AND ts < ''2030-01-01 1#:00'')',
  'count(*) FILTER (WHERE ts >= date ''2029-12-30'' + # AND ts < date ''2029-12-31'' + #)',
  'count(*) FILTER (WHERE ts::timestamptz BETWEEN date ''2029-12-30'' + # AND timestamptz ''2030-01-02'' + interval ''# hours'')',
  'count(*) FILTER (WHERE now() - id * interval ''1 hour'' BETWEEN now() - interval ''1# days'' AND date_trunc(''day'', now()) - interval ''# days'')',
  'count(*) FILTER (WHERE current_date - k BETWEEN current_date - 1# AND current_date - #)']) cell;

-- Not ranges: one end, two subjects, two lower bounds, and a bound that fails where no row reaches it.
SELECT cell, spelled(cell) FROM unnest(ARRAY[
  'count(*) FILTER (WHERE k < #)', 'count(*) FILTER (WHERE k > # AND code < #)', 'count(*) FILTER (WHERE k > # AND # + 1 <= k)',
  'count(*) FILTER (WHERE ts::date BETWEEN timestamp ''2030-01-01 0#:00'' AND timestamp ''2030-01-02'')']) cell;
SELECT spelled('count(*) FILTER (WHERE ts::timestamptz BETWEEN now() AND now() + interval ''30000# years'')', 'facts WHERE id < 0');

PREPARE ranges(int, int) AS
SELECT ARRAY[count(*) FILTER (WHERE k BETWEEN $1 AND 9), count(*) FILTER (WHERE k BETWEEN 3 AND $2), count(*) FILTER (WHERE k BETWEEN $1 AND $2),
             sum(CASE WHEN k > $2 AND k < 99 THEN 1 ELSE 0 END), sum((k > $1 AND k < $2)::int)] FROM facts;
SET plan_cache_mode = force_generic_plan;
SELECT compare('EXECUTE ranges' || args, '{forced}', show => true) FROM unnest('{"(5, 50)", "(NULL, 50)", "(NULL, NULL)"}'::text[]) args;
RESET plan_cache_mode;

-- Several columns.  A later subject is computed only where stock computes it.
SELECT cell, spelled(cell, modes => '{forced, small parallel}', last => 23) FROM unnest(ARRAY[
  'sum(CASE WHEN code = # / 4 AND qty = # % 4 THEN price ELSE 0 END)', 'count(*) FILTER (WHERE code = # / 9 AND qty = # / 3 % 3 AND k % 3 = # % 3)',
  'avg(id) FILTER (WHERE qty IN (# / 4, 7) AND k BETWEEN # % 4 * 100 AND 900)', 'count(*) FILTER (WHERE qty = 1 + # / 4 AND 12 / qty = # % 4)',
  'sum(CASE WHEN code = # / 4 THEN CASE WHEN qty = # % 4 THEN 1 ELSE 2 END ELSE 0 END)', 'sum((code = # / 4 AND qty = # % 4)::int)',
  'bool_and(NOT (code = # / 4 AND qty IN (# % 4, 7)) IS TRUE)', 'bool_or(code = # / 4 AND qty = # % 4)']) cell;
SELECT spelled('count(*) FILTER (WHERE code = # % 5 AND (code <> # % 5 OR qty > 0) AND 12 / qty = # % 3)', 'facts WHERE code IS NOT NULL');

-- Lists that overlap, and tests under NULLIF, COALESCE, NOT and IS.
SELECT cell, spelled(cell) FROM unnest(ARRAY[
  'sum(qty) FILTER (WHERE k IN (7, #, # + 1, 7))', 'string_agg(note, '''') FILTER (WHERE code IN (#, 3, 9 - #))', 'sum((code IN (#, 3))::int)',
  'count(code = # OR NULL)', 'count(nullif(code = #, false))', 'count(nullif(code <> #, true))', 'sum(nullif((code = #)::int, 0))', 'count(nullif(code, #))',
  'sum(coalesce(CASE WHEN code = # THEN qty END, 0))', 'sum(coalesce(code = #, false)::int)', 'bool_and(code <> #)', 'bool_or(code = #)',
  'count(*) FILTER (WHERE (code = #) IS TRUE)', 'count(*) FILTER (WHERE code IS NOT DISTINCT FROM #)', 'sum(CASE WHEN code <> # THEN 0 ELSE qty END)',
  'sum(CASE WHEN code = # OR code = # + 1 THEN qty END)', 'sum(CASE WHEN code = # THEN qty WHEN code = # + 1 THEN k END)',
  'count(DISTINCT CASE WHEN code = # THEN k END)', 'count(*) FILTER (WHERE to_jsonb(code) ->> 0 = ''#'')']) cell;

-- Distinct values, counted by hash, or by a sort when they are too many.  Equal values may differ in their bytes.
SELECT value, spelled(format('count(DISTINCT CASE WHEN code = # THEN %1$s ELSE %2$s END), count(DISTINCT %1$s)', value, otherwise),
                      'facts GROUP BY ROLLUP (g)', '{forced, small, small parallel}', 4)
FROM (VALUES ('id', '7'), ('note', 'NULL'), ('round(price, id % 3 + 2)', '0'), ('qty * (-1) ^ id::float8', 'NULL'),
             ('ARRAY[qty]', 'NULL'), ('qty::bit(3)', 'NULL')) v (value, otherwise);

-- A list with a NULL, or with nothing, does not follow its subject.
SELECT cell, spelled(cell) FROM unnest(ARRAY[
  'sum((code IN (#, NULL))::int)', 'sum((code = ANY (''{}'') OR code = #)::int)',
  'count(*) FILTER (WHERE (code = #) IS FALSE AND (code IN (3, NULL)) IS UNKNOWN)']) cell;

-- A product keeps the scale, the sign of zero, the NULL and the NaN of rows that miss.
CREATE TABLE odd AS
SELECT n / 2 AS g, nullif(die(n, 1, 11), 10) AS code, pick(n, 2, '{1, -2.50, 3.125, NULL, NULL, NaN, Infinity, -Infinity}'::numeric[]) AS exact,
       pick(n, 3, '{1, -2.5, -0, NULL, NULL, NaN, Infinity, -Infinity}'::float8[]) AS inexact, nullif(n % 3, 0) AS whole
FROM generate_series(1, 3000) n;
SELECT cell, spelled(cell, 'odd GROUP BY ROLLUP (g), ROLLUP (g)', '{forced, small parallel}') FROM unnest(ARRAY[
  'sum(exact * (code = #)::int)', 'sum((code = #)::int * inexact)', 'sum(whole::int8 * (code BETWEEN # AND 8)::int)',
  'sum(inexact::float4 * CASE WHEN code = # THEN 1 ELSE 0 END)', 'sum(exact * CASE WHEN code = # THEN 1 ELSE 0.0 END)',
  'sum(whole * CASE WHEN code = # THEN NULL ELSE 0 END)', 'avg(whole * (code = #)::int)']) cell;

-- Subjects that are worked out once for each value, until there are too many values.
SELECT cell, spelled(cell) FROM unnest(ARRAY[
  'count(*) FILTER (WHERE coalesce(length(colour), 9) = #)', 'count(*) FILTER (WHERE left(note, 1) = ''#'')']) cell;
SELECT spelled('count(*) FILTER (WHERE n % 11 = #)', '(SELECT generate_series(1, 30000) AS n) s');
SELECT compare(format('SELECT (SELECT ARRAY[%s] FROM facts) FROM dims d', series('count(*) FILTER (WHERE code + d.g = #)', 1, 9)), '{forced}');

DROP TABLE odd;
DROP FUNCTION spelled;
