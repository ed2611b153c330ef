-- ROLLUP, CUBE, GROUPING SETS and GROUPING().
\a\t
-- A NULL in the data is not a total.
SELECT compare('SELECT k, grouping(k), count(*), sum(k) FROM ev GROUP BY ROLLUP (k)', show => true);
SELECT compare('SELECT k, g, colour, grouping(colour, k), count(*), sum(price), max(note) FROM facts GROUP BY CUBE (k, g, colour)',
               '{forced, small, small parallel}', spill => true);
SELECT compare('SELECT g, note, code, count(DISTINCT qty), array_agg(id ORDER BY id) FROM facts GROUP BY g, ROLLUP (note, code)');

-- Each empty set has a row even without input, and each repeated set repeats its rows.
SELECT compare($$SELECT g, count(*), sum(CASE code WHEN 1 THEN 1 ELSE 0 END), mode() WITHIN GROUP (ORDER BY k)
                 FROM facts WHERE id < 0 GROUP BY GROUPING SETS ((), (g), ())$$, show => true);
SELECT compare('SELECT count(*) FROM facts GROUP BY GROUPING SETS ((), ())', show => true);
SELECT compare('SELECT k FROM facts WHERE id < 0 GROUP BY GROUPING SETS ((k), (g))');
SELECT compare(format('SELECT g, code, %s FROM facts GROUP BY ROLLUP (g, code), ROLLUP (g)', series('avg(CASE qty WHEN # THEN k ELSE 3 END)', 1, 6)));
SELECT compare('SELECT g, code, count(*) FROM facts GROUP BY DISTINCT ROLLUP (g, code), ROLLUP (g)');

-- Percentiles, whose total outgrows the memory.  A fraction sees the keys of its set.
SELECT compare($$SELECT g, k, percentile_cont(0.75) WITHIN GROUP (ORDER BY score), percentile_disc(coalesce(g, 0) / 5.0) WITHIN GROUP (ORDER BY note)
                 FROM facts GROUP BY GROUPING SETS ((), (g), (k, g))$$, spill => true);
SELECT compare('SELECT k FROM facts GROUP BY ROLLUP (k) HAVING percentile_cont(0.5) WITHIN GROUP (ORDER BY score) > 20');

-- Expressions of keys see NULL outside an aggregate, and the row inside it.
SELECT compare($$SELECT g, g + 1, coalesce(g, -1), upper(colour), length(upper(colour)), sum(g + 1), min(upper(colour))
                 FROM facts GROUP BY CUBE (g, g + 1, upper(colour))$$);
SELECT compare('SELECT g, code, count(*) FROM facts GROUP BY CUBE (g, code) HAVING g IS NULL AND (grouping(code) = 1 OR sum(qty) > 300)');
SELECT compare('SELECT id, count(*) FROM facts GROUP BY ROLLUP (id) HAVING id IS NULL', show => true);
SELECT compare('SELECT g, (SELECT grouping(f.g) + count(*) FROM ev WHERE k = f.g) FROM facts f GROUP BY ROLLUP (g)', '{forced}', show => true);
SELECT compare('SELECT d.g, name, code, count(*) FROM dims d LEFT JOIN facts USING (g) GROUP BY d.g, ROLLUP (code)', '{forced, small}');
SELECT compare('SELECT name, one, sum(qty) FROM facts LEFT JOIN (SELECT *, 1 AS one FROM dims) d USING (g) GROUP BY CUBE (name, one)');
SELECT compare('SELECT g, grouping(g, code) FROM facts WHERE code = 1 GROUP BY g, code');

-- Nodes above, and rescans.
SELECT compare($$SELECT g, code, rank() OVER (PARTITION BY grouping(g, code) ORDER BY sum(qty), g) FROM facts
                 GROUP BY ROLLUP (g, code) ORDER BY grouping(g, code) DESC, g, code LIMIT 20$$, ordered => true);
SELECT compare('SELECT DISTINCT g, generate_series(1, g) FROM facts GROUP BY CUBE (g, code)');
SELECT compare('SELECT * FROM dims d, LATERAL (SELECT code, sum(qty) FROM facts WHERE g = d.g GROUP BY ROLLUP (code)) s (c, total), (SELECT 1) o WHERE total > 0', '{forced, small}');

-- Keys that only their position tells apart get the answer that stock gives.
SELECT compare('SELECT x, y, count(*) FROM (SELECT g AS x, g AS y FROM facts) s GROUP BY CUBE (x, y)') !~ 'MISMATCH';
SELECT compare('SELECT g, g, count(*) FROM facts GROUP BY GROUPING SETS ((1), (2))') !~ 'MISMATCH';
SELECT compare('SELECT 5 AS c, g, count(*) FROM facts GROUP BY CUBE (c, g)') !~ 'MISMATCH';

SET sfopt.force = on;
SET max_parallel_workers_per_gather = 0;
EXPLAIN (VERBOSE, COSTS OFF) SELECT g, grouping(g, code), sum(qty) FROM facts GROUP BY ROLLUP (g, code);
