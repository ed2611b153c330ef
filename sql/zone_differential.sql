-- Random queries on zone maps of random, changing tables, compared with stock.  The
-- environment can set SFOPT_SEED and SFOPT_TABLES for another or a longer run.
\a\t
\set seed 1
\set tables 8
\getenv seed SFOPT_SEED
\getenv tables SFOPT_TABLES
\set ECHO none
\i test/zone_differential.sql
SELECT script(:seed * 1000 + n) FROM generate_series(1, :tables) n \gexec
\set ECHO all
SELECT problem FROM trials WHERE problem IS NOT NULL;

-- The generator must not drift into queries that find nothing or prune nothing.
SELECT family, avg((rows > 0)::int) > 0.5 AS found_rows, avg(coalesce(pruned > 0, false)::int) > 0.4 AS pruned, bool_or(answered > 0) AS answered
FROM trials GROUP BY family ORDER BY family;

SET client_min_messages = warning;
DROP SCHEMA zone_trials CASCADE;
