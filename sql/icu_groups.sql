-- Grouping under collations whose order, or even equality, is not that of the bytes.
\a\t
SET client_min_messages = warning;
CREATE SCHEMA icu;
SET search_path = icu, sfopt, public;
\set ECHO none
\i test/collations.sql
\i test/follow.sql
\set ECHO all

-- Compares with stock, and says what the node pivoted on, and what it did with the inputs of percentiles.
CREATE FUNCTION try(query text, show bool DEFAULT false) RETURNS text
RETURN concat_ws('; ', compare(query, show => show),
  (SELECT concat_ws(', ', node ->> 'Pivot Key', 'counts ' || (node ->> 'Percentile Inputs Counted'), 'keeps ' || (node ->> 'Percentile Inputs Kept'))
   FROM nodes((run(query, 'forced')).plan) WHERE node ?| '{Pivot Key, Percentile Inputs Counted, Percentile Inputs Kept}'));

-- Keys, in both nodes.  Any of the equal keys may stand for its group.
SELECT compare(format(query, '(SELECT id, CASE WHEN id % 50 > 0 THEN ' || key || ' END AS x FROM facts WHERE id <= 2000) t'))
FROM unnest(ARRAY[$$(pick(id, 2, '{Fig, fig, FIG}'::text[]) || k) COLLATE case_blind$$, $$ARRAY[pick(id, 2, '{Fig, fig}'::text[]) COLLATE case_blind]$$]) key,
     unnest(ARRAY['SELECT count(*), sum(id), count(DISTINCT x) FROM %s GROUP BY x', 'SELECT DISTINCT ON (x) * FROM %s ORDER BY x, id DESC',
                  'SELECT * FROM (SELECT *, rank() OVER (PARTITION BY id %% 300 ORDER BY x DESC) r FROM %s) s WHERE r <= 2']) query;

-- Conditions and pivots.
SELECT try(format('SELECT g, %s FROM facts GROUP BY g', string_agg(format(
         'count(*) FILTER (WHERE colour %1$s ''RED'' COLLATE case_blind), count(*) FILTER (WHERE ''RED'' COLLATE case_blind %1$s colour)', op), ', ')))
FROM unnest('{<, <=, =, <>, >=, >}'::text[]) op;
SELECT try(format('SELECT g, %s FROM facts GROUP BY g', string_agg(format('count(*) FILTER (WHERE colour COLLATE case_blind = %L)', c), ', ')))
FROM unnest('{red, RED, Blue, A RATHER LONG NAME FOR A COLOUR}'::text[]) c;
SELECT cell, try(format('SELECT %s FROM facts GROUP BY %s', series(cell, 0, 9), key)) FROM (VALUES
  ($$count(*) FILTER (WHERE note COLLATE english BETWEEN '#' AND 'B')$$, 'g'),
  ($$count(*) FILTER (WHERE colour COLLATE case_blind = (ARRAY['RED', 'Blue', ''])[1 + # % 3])$$, 'g'),
  ($$count(DISTINCT CASE WHEN code = # THEN colour COLLATE case_blind ELSE 'RED' END), count(DISTINCT colour COLLATE case_blind)$$, 'ROLLUP (g)')) v (cell, key);

-- Every sequence of three words is a group, and two large groups repeat them.
CREATE TABLE triples WITH (parallel_workers = 2) AS
WITH items (w) AS (SELECT '{apple, Pear, pear, éclair, zebra, "", NULL}'::text[])
SELECT (a * 10 + b) * 10 + c AS k, place, w[(ARRAY[a, b, c])[place]] COLLATE english AS x
FROM items, generate_series(1, 3) place, generate_subscripts(w, 1) a, generate_subscripts(w, 1) b, generate_subscripts(w, 1) c
UNION ALL SELECT -(n % 2), n % 5, pick(n, 1, w) FROM items, generate_series(1, 1500) n;
ANALYZE triples;
SELECT try(format('SELECT k, min(x), max(x), %s FROM triples GROUP BY k', series('min(x) FILTER (WHERE place IN (#, 3)), max(x) FILTER (WHERE place IN (#, 3))', 1, 4)));
SELECT sort, try(format(format('SELECT k, %s, mode() WITHIN GROUP (ORDER BY %%1$s) FROM triples GROUP BY k',
                               series('percentile_disc(# / 6.0) WITHIN GROUP (ORDER BY %1$s)', 0, 6)), sort))
FROM unnest('{x, x DESC, x USING ~<~, x USING ~>~}'::text[]) sort;
SELECT try(format('SELECT k, %s FROM triples GROUP BY k', string_agg(format('percentile_disc(0.5) WITHIN GROUP (ORDER BY %s)', sort), ', ')))
FROM unnest(ARRAY['x', 'x COLLATE "C"', 'x USING ~<~']) sort;
SELECT try($$SELECT mode() WITHIN GROUP (ORDER BY x) = 'fig', percentile_disc(0.5) WITHIN GROUP (ORDER BY x) = 'fig'
             FROM (SELECT unnest('{fig, Fig, FIG, date, date}'::text[]) COLLATE case_blind) s (x)$$, true);
SELECT compare($$SELECT g, (array_agg(repeat(note, 8) ORDER BY colour COLLATE english NULLS FIRST, price DESC, id))[2:4] FROM facts GROUP BY g$$,
               '{forced, small, parallel}', spill => true);

-- Thresholds are counted only under the percentile's own order.
SELECT x, threshold, try(format('SELECT k, %s FROM triples GROUP BY k', (
  SELECT string_agg(format('percentile_disc(%s) WITHIN GROUP (ORDER BY %s %s) %s %L', fraction, x, direction, op, threshold), ', ')
  FROM unnest('{0, 0.5, 0.7, 0.9999999999999999, 1}'::text[]) fraction, unnest('{ASC, DESC}'::text[]) direction, unnest('{<, <=, =, <>, >=, >}'::text[]) op)))
FROM (VALUES ('x', 'pear'), ('x', 'Banana'), ('x COLLATE case_blind', 'PEAR')) v (x, threshold);
SELECT sort, test, try(format('SELECT k FROM facts GROUP BY k HAVING percentile_disc(0.5) WITHIN GROUP (ORDER BY colour COLLATE english %s) %s', sort, test))
FROM (VALUES ('', $$COLLATE "C" < 'blue'$$), ('', $$~<~ 'blue'$$), ('USING ~<~', $$< 'green'$$)) v (sort, test);

-- sfopt's own aggregates compare each argument under its own collation, also under the stock executor.
CREATE TABLE words (plain text COLLATE "C", spoken text COLLATE english, blind text COLLATE case_blind) WITH (parallel_workers = 2);
INSERT INTO words SELECT w, w, w FROM unnest('{apple, Pear, pear, Zebra}'::text[]) w;
\set modes '''{stock sorted, stock parallel}'''
SELECT call, try(query, true), compare(query, :modes), compare(format('SELECT %s OVER () COLLATE "C" FROM words LIMIT 1', call), show => true)
FROM unnest(ARRAY['max_by(plain, spoken)', 'max_by(spoken, plain)', 'min_by(plain COLLATE "C", spoken, 2)',
                  $$pivot_max(blind, plain, '{PEAR}')$$, $$pivot_max(plain, blind, '{PEAR, Pear}')$$]) call,
     format('SELECT %s COLLATE "C" FROM words', call) query;
SELECT try(query, true), compare(query, :modes)
FROM concat($$SELECT g, pivot_count(colour COLLATE case_blind, '{RED, Blue}') = ARRAY[count(*) FILTER (WHERE lower(colour) = 'red'), count(*) FILTER (WHERE colour = 'blue')]
              FROM facts GROUP BY ROLLUP (g)$$) query;
SELECT try(pivot_query('words', '{}', 'blind', 'count'), true);
-- A window does not tell apart two calls that differ in nothing else.
SELECT try(format('SELECT concat_ws($$ $$, max_by(plain, spoken %s) OVER (), max_by(spoken, plain) OVER ()) COLLATE "C" FROM words LIMIT 1', clause), true)
FROM unnest('{"", COLLATE english}'::text[]) clause;

-- The loops for strings.  Turkish has a case of its own for I.
\set ECHO none
\i test/strings.sql
\set ECHO all
SELECT compare(format('SELECT id, array_agg(%s) FROM strings GROUP BY id', expression), '{forced}'), count(*)
FROM (SELECT format('%s(s COLLATE %I)', name, sort) FROM unnest('{length, char_length, lower, upper}'::text[]) name, unnest('{english, case_blind, tr-x-icu}'::text[]) sort
      UNION ALL SELECT format('s ILIKE %L COLLATE "tr-x-icu"', pattern) FROM patterns) e (expression) GROUP BY 1;

-- Keys of a materialization.
SELECT keyed('text COLLATE case_blind', 'A', 'a');

DROP SCHEMA icu CASCADE;
