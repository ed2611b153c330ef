-- Runs :queries random queries, a fifth of them on zone maps, and reports on them.
\i test/differential.sql
\i test/zone_differential.sql
CREATE TABLE public.results (family text, rows int, nodes text[], spilled bool, workers bool, reproducer text);

-- Each run of a query leaves the dead catalog rows of a temporary table.
\set tidy 'VACUUM pg_class, pg_attribute, pg_type, pg_depend, pg_statistic'
SET search_path = differential, public;
SELECT format('INSERT INTO results SELECT family, rows, nodes, spilled, workers, reproducer FROM trials(%s, 80, %L)',
              :seed * 1000000 + n, '{0, 5, 30, 30, 100, 100, 100, 200, 200, 300, 700, 2500}'), :'tidy'
FROM generate_series(1, ceil(:queries * 0.8 / 80)::int) n \gexec

-- A script has 64 queries.
SET search_path = zone_trials, public;
SELECT statement FROM generate_series(1, ceil(:queries * 0.2 / 64)::int) n,
     unnest(ARRAY(SELECT script(:seed * 1000000 + n)) || :'tidy'::text) statement \gexec
INSERT INTO results (family, rows, nodes, reproducer)
SELECT 'zone ' || family, rows, nodes, problem || E'\n-- The script:\n' || (SELECT string_agg(s, E';\n') FROM script(seed) s WHERE problem IS NOT NULL) || ';'
FROM trials;

\pset tuples_only on
\pset format unaligned
SELECT E'\n' || reproducer FROM results WHERE reproducer IS NOT NULL ORDER BY length(reproducer) LIMIT 20;
\pset tuples_only off
\pset format aligned
SELECT coalesce(family, 'all') AS family, count(*) AS queries, count(reproducer) AS mismatches, count(*) FILTER (WHERE rows > 0) AS "found rows",
       count(*) FILTER (WHERE nodes = '{}') AS "stock plan", sum(spilled::int) AS spilled, sum(workers::int) AS parallel
FROM results GROUP BY ROLLUP (family) ORDER BY results.family;
SELECT node, count(*) AS "ran in" FROM results, unnest(nodes) node GROUP BY node ORDER BY node;

DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM results WHERE reproducer IS NOT NULL), 'some answers differ from stock''s'; END $$;
