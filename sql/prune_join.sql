-- SfoptPruneJoin: bounded ranks and DISTINCT ON.
\a\t
CREATE SCHEMA prune_join;
SET search_path = prune_join, public;

CREATE FUNCTION top(rank text, bound text, spec text, columns text DEFAULT '*', source text DEFAULT 'facts') RETURNS text
RETURN format('SELECT * FROM (SELECT %s, %s() OVER (%s) AS rn FROM %s) s WHERE %s', columns, rank, spec, source, bound);

-- NULL keys, sort keys and payloads; one whole row wins.
SELECT compare($$SELECT DISTINCT ON (k) * FROM ev ORDER BY k, ts DESC, v$$, show => true);
SELECT compare(top('row_number', 'rn = 1', 'PARTITION BY k ORDER BY ts DESC', 'k, ts', 'ev'), show => true);
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY k ORDER BY ts DESC', '*', 'ev'), show => true);

-- Empty input invents no row, and a filter above the window stays above it.
SELECT compare(top('row_number', 'rn = 1', 'ORDER BY ts', '*', 'ev WHERE ts > 99'));
SELECT compare(top('row_number', $$rn = 1 AND v = 'c'$$, 'PARTITION BY k ORDER BY ts DESC', '*', 'ev'));
SELECT compare(top('row_number', 'rn = 1', 'PARTITION BY k ORDER BY ts DESC', '*', $$ev WHERE v = 'c'$$));

-- Each function and size of bound, with many groups and with few.
SELECT rank, n, compare(top(rank, 'rn <= ' || n, format('PARTITION BY %s ORDER BY %s', key, sort)))
FROM (VALUES ('row_number', 'ts DESC, id'), ('rank', 'ts DESC, qty'), ('dense_rank', 'price')) f (rank, sort),
     (VALUES (1, 'k'), (3, 'k'), (8, 'g'), (9, 'k'), (100, 'g'), (1000, 'k = 7'), (1001, 'k = 7')) b (n, key)
ORDER BY 1, 2;

-- Spellings of the bound.
SELECT bound, compare(top('row_number', bound, 'PARTITION BY g ORDER BY id DESC'), '{forced, small parallel}')
FROM unnest('{rn = 1, 1 = rn, rn = 4, rn < 2, 3 >= rn, 4 > rn, rn <= 2::int2, rn <= 2::int8, rn < 1001,
              rn BETWEEN 3 AND 5, rn <= 5 AND rn < 3, rn <= 5000 AND rn <= 2, rn <= 3 AND rn <> 2}'::text[]) bound;

-- Bounds that leave no row, or nothing to prune by.
SELECT bound, compare(top('row_number', bound, 'PARTITION BY g ORDER BY id DESC'), '{forced}')
FROM unnest('{rn < 1, rn <= 0, rn = -1, rn <= NULL, rn < -9223372036854775808, rn <= 9223372036854775807, rn > 1,
              rn <> 1, rn = 1 OR qty = 3, rn <= qty, rn <= (SELECT 2)}'::text[]) bound;

-- Keys and sort keys.
SELECT spec, compare(top('rank', 'rn <= 2', spec))
FROM unnest(ARRAY[
  'ORDER BY score DESC', 'PARTITION BY g', '',
  'PARTITION BY k ORDER BY ts NULLS FIRST', 'PARTITION BY k ORDER BY ts DESC NULLS LAST',
  'PARTITION BY g ORDER BY note DESC NULLS LAST',
  'PARTITION BY g ORDER BY colour NULLS FIRST, qty DESC',
  'PARTITION BY g ORDER BY colour USING ~>~, price DESC NULLS LAST',
  'PARTITION BY g, colour, code ORDER BY qty > 3, ts::date DESC, score::float4 NULLS FIRST',
  'PARTITION BY k % 10, lower(colour) ORDER BY nullif(id % 100, 3) DESC, qty * price',
  'PARTITION BY g, g, 1::int + 1 ORDER BY g DESC, ts, ts DESC',
  'PARTITION BY id ORDER BY ts',
  'PARTITION BY g ORDER BY ts ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING EXCLUDE TIES']) spec;
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY g, k ORDER BY code, ts', '*', 'facts WHERE g = 2 AND code = 3'));
SELECT keys, sorts, compare(top('rank', 'rn = 1', format('PARTITION BY %s ORDER BY %s', series('nullif(g, #)', 1, keys),
                                series('nullif(code, 40 - #)', 1, sorts)), 'id', 'facts WHERE id < 500'))
FROM (VALUES (64, 32), (65, 1), (1, 33)) v (keys, sorts);

-- Extreme sort keys, which no sentinel may stand for.
SELECT type, compare(top('dense_rank', 'rn <= 9', 'ORDER BY x ' || direction, '*', format('unnest(%L::%s[]) x', items, type)), '{forced}')
FROM (VALUES ('int8', '{9223372036854775807, -9223372036854775808, 0, -1, NULL}'), ('int2', '{32767, -32768, 0, -1, NULL}'),
             ('float8', '{NaN, -NaN, Infinity, -Infinity, 0, -0, 5e-324, -1, NULL}'), ('float4', '{NaN, -NaN, Infinity, 0, -0, -1, NULL}'),
             ('date', '{infinity, -infinity, 1999-12-31, 2000-01-01}'), ('interval', '{1 mon, 30 days, -1 day, NULL}'),
             ('numeric', '{1.0, 1.00, NaN, Infinity, -1e100}'), ('oid', '{4294967295, 0, 1}')) v (type, items),
     unnest('{ASC, DESC}'::text[]) direction
ORDER BY 1, direction;

-- Several ranks over one window.
SELECT bound, compare($$SELECT * FROM (SELECT g, ts, row_number() OVER w AS rn, rank() OVER w AS r, dense_rank() OVER w AS d
                        FROM facts WINDOW w AS (PARTITION BY g ORDER BY ts)) s WHERE $$ || bound)
FROM unnest('{rn <= 40, r <= 40, d = 2, d <= 3 AND rn <= 30, d <= 30 AND rn <= 3}'::text[]) bound;
SELECT compare(top('rank', 'rn <= 2', 'PARTITION BY g ORDER BY id', 'id, 10 * rank() OVER (PARTITION BY g ORDER BY id) + qty'));

-- Other window functions see every row.
SELECT compare(top('row_number', 'rn = 1', 'PARTITION BY k ORDER BY v', 'k, count(*) OVER (PARTITION BY k)', 'ev'), show => true);
SELECT compare(top('row_number', 'rn = 1', 'PARTITION BY g ORDER BY id', f || ' OVER (PARTITION BY g ORDER BY id)'), '{forced}')
FROM unnest('{lead(id), percent_rank(), ntile(3)}'::text[]) f;
SELECT compare(top('row_number', 'rn = 1', 'PARTITION BY g ORDER BY id', 'rank() OVER (ORDER BY ts)'), '{forced}');
SELECT compare(top('percent_rank', 'rn <= 0.01', 'ORDER BY id'), '{forced}');
SELECT compare($$SELECT * FROM (SELECT id, count(*) OVER (ORDER BY id) n FROM facts) s WHERE n <= 3$$, '{forced}');

-- Views, CTEs, and what may stand around the window.
CREATE VIEW numbered AS SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts DESC, id) AS rn FROM facts;
SELECT compare($$SELECT note FROM numbered WHERE rn = 1$$, spill => true);
SELECT compare($$WITH a AS (SELECT * FROM numbered), b AS (SELECT * FROM a WHERE k < 100) SELECT b::text FROM b WHERE rn < 3$$);
SELECT compare($$SELECT count(*) FROM numbered WHERE rn <= 2$$, show => true);
SELECT compare($$SELECT id, name FROM numbered JOIN dims USING (g) WHERE rn = 1$$);
SELECT compare($$SELECT id FROM numbered WHERE rn = 1 UNION ALL SELECT id FROM numbered WHERE rn = 2$$);
SELECT compare($$SELECT a.id, b.id FROM numbered a JOIN numbered b USING (k) WHERE a.rn = 1 AND b.rn = 2$$);
SELECT compare($$SELECT k, id FROM numbered WHERE rn <= 2 ORDER BY k, ts DESC, id$$, ordered => true);
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY g ORDER BY id', 'g, generate_series(1, g)'));
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY g ORDER BY id', 'g, (SELECT name FROM dims WHERE dims.g = facts.g)'));
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY g ORDER BY id', 'g, random() < 2'), '{forced}');
SELECT compare(top('rank', 'rn <= 2', 'PARTITION BY g ORDER BY id', '*', 'facts ORDER BY id DESC LIMIT 4000'), '{forced}');

-- Input without row addresses.
SELECT rank, compare(top(rank, 'rn <= 2', 'PARTITION BY k ORDER BY ' || sort, '*', 'facts LEFT JOIN dims USING (g)'), spill => true)
FROM (VALUES ('row_number', 'note, id'), ('rank', 'name'), ('dense_rank', 'ts DESC')) v (rank, sort);
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY g ORDER BY count(*) DESC', 'g, code, sum(qty)', 'facts GROUP BY g, code'));
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY g ORDER BY count(*)', 'g, GROUPING(code)', 'facts GROUP BY ROLLUP (g, code)'));
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY k ORDER BY ts', '*', '(SELECT k, ts, v FROM ev UNION ALL SELECT g, id, note FROM facts) u'));
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY k ORDER BY ts', '*', $$(TABLE ev UNION ALL VALUES (1, 0, 'z')) u$$));
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY g ORDER BY id', '*', $$(SELECT *, 1 FROM facts UNION ALL SELECT *, 2 FROM facts) u$$));

-- DISTINCT ON.
SELECT compare($$SELECT DISTINCT ON (k) * FROM facts ORDER BY k DESC, score DESC, id$$, ordered => true, spill => true);
SELECT compare($$SELECT DISTINCT ON (g, code) id FROM facts ORDER BY code NULLS FIRST, g DESC, note, id OFFSET 3 LIMIT 20$$, ordered => true);
SELECT compare($$SELECT DISTINCT ON (g, code) g, code FROM facts ORDER BY g$$);
SELECT compare($$SELECT DISTINCT ON (k / 10) k / 10 FROM facts$$);
SELECT compare($$SELECT DISTINCT ON (g) id FROM facts WHERE g = 1 ORDER BY g, id DESC$$, show => true);
SELECT compare($$SELECT DISTINCT ON (g) g, code, count(*) FROM facts GROUP BY 1, 2 ORDER BY 1, 3 DESC, 2$$);
SELECT compare($$SELECT DISTINCT ON (g) id, sum(qty) OVER (PARTITION BY code) FROM facts ORDER BY g, 2, id$$);
SELECT compare($$SELECT DISTINCT ON (g) g, generate_series(1, qty) FROM facts ORDER BY g, 2 DESC$$);
SELECT compare($$SELECT DISTINCT ON (g) id, extra FROM facts JOIN dims USING (g) ORDER BY g, id$$);
SELECT compare($$SELECT DISTINCT ON (g) id, random() < 2 FROM facts ORDER BY g, id$$);
SELECT compare($$SELECT DISTINCT ON (qty::bit(3)) id FROM facts ORDER BY qty::bit(3), id$$, '{forced}');

-- On a heap, the lowest ctid wins a tie in every mode.
SELECT mode, n, coalesce(difference(
         run(top('row_number', 'rn <= ' || n, 'PARTITION BY k ORDER BY g, ctid'), 'stock'), ours, false), 'same'),
       ARRAY(SELECT label FROM nodes(ours.plan) ORDER BY 1)
FROM unnest('{forced, small, parallel, small parallel}'::text[]) mode, unnest('{1, 20}'::int[]) n,
     run(top('row_number', 'rn <= ' || n, 'PARTITION BY k ORDER BY g'), mode) ours
ORDER BY 1, 2;

-- Massive ties, and an input in which every row beats all before it.
CREATE TABLE tied AS SELECT n AS id, n % 2 AS k, n / 19000 AS ts FROM generate_series(1, 20000) n;
ANALYZE tied;
SELECT compare(top('rank', 'rn = 1', 'PARTITION BY k ORDER BY ts', '*', 'tied'), spill => true);
SELECT compare(top('rank', 'rn <= 5', 'PARTITION BY k ORDER BY ts DESC', '*', '(TABLE tied OFFSET 0) t'), spill => true);
SELECT compare(top('dense_rank', 'rn <= 5', 'PARTITION BY k ORDER BY id DESC', '*', 'tied'));

-- The bound as a parameter of a generic plan.
SET plan_cache_mode = force_generic_plan;
SELECT 'PREPARE at_most (bigint) AS ' || top('row_number', 'rn <= $1', 'PARTITION BY g ORDER BY id', 'id'),
       'PREPARE below (int) AS ' || top('rank', '$1 > rn', 'PARTITION BY g ORDER BY ts', 'id', 'facts LEFT JOIN dims USING (g)'),
       'PREPARE exactly (int2) AS ' || top('dense_rank', 'rn = $1', 'PARTITION BY g ORDER BY ts', 'id'),
       'PREPARE both_bounds (int) AS ' || top('row_number', 'rn <= $1 AND rn <= 5', 'PARTITION BY g ORDER BY id', 'id') \gexec
SELECT n, compare(format('EXECUTE at_most(%s)', n))
FROM unnest('{2, 1000, 1001, 0, -1, "NULL", 9223372036854775807, -9223372036854775808}'::text[]) n;
SELECT call, compare('EXECUTE ' || call)
FROM unnest('{below(1), below(2), below(1001), below(1002), below(NULL), exactly(3), exactly(0),
              both_bounds(2), both_bounds(9), both_bounds(5000)}'::text[]) call;

SET client_min_messages = warning;
DROP SCHEMA prune_join CASCADE;
