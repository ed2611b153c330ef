-- Random queries on random tables, compared with stock.  The environment can
-- set SFOPT_SEED and SFOPT_TABLES for another or a longer run.
\a\t
\set seed 1
\set tables 12
\getenv seed SFOPT_SEED
\getenv tables SFOPT_TABLES
\set ECHO none
\i test/differential.sql
\set ECHO all
CREATE TEMP TABLE trials AS SELECT t.* FROM generate_series(1, :tables) n, differential.trials(:seed * 1000 + n, 40) t;

-- Prints a script for each mismatch.
SELECT reproducer FROM trials WHERE reproducer IS NOT NULL;

-- The generator must not drift into queries that are declined, fail or find nothing.  Three families are full of near misses.
SELECT family, avg(ran::int) > CASE WHEN family IN ('bound', 'latest', 'plain') THEN 0.3 ELSE 0.7 END AS ran, avg((rows > 0)::int) > 0.6 AS found_rows,
       bool_or(spilled) AS spilled, bool_or(workers) AS workers, bool_or(pivoted) AS pivoted, avg(counted::int) > 0.7 AS counted
FROM trials GROUP BY family ORDER BY family;

SET client_min_messages = warning;
DROP SCHEMA differential CASCADE;
