-- The loops for the variance, correlation and regression of floats round as stock does.
\a\t
CREATE SCHEMA moments;
SET search_path = moments, public;
SET client_min_messages = warning;

CREATE FUNCTION calls(y text, x text, tail text DEFAULT '') RETURNS text
RETURN (SELECT string_agg(format(call || ' %3$s', y, x, tail), ', ')
        FROM unnest(ARRAY['var_pop(%s)', 'stddev(%2$s)', 'corr(%s, %s)', 'covar_samp(%s, %s)', 'regr_sxx(%s, %s)', 'regr_syy(%s, %s)',
                          'regr_avgx(%s, %s)', 'regr_avgy(%s, %s)', 'regr_slope(%s, %s)']) call);

-- Nothing here adds up exactly.  One process takes the rows in stock's order, so all digits agree.
CREATE TABLE t AS SELECT id, k, g, code, score / 7 + 1e6 AS x, sin(id) * qty AS y, (price / 3)::float4 AS single FROM facts;
SELECT compare(query, '{forced}') FROM unnest(ARRAY[
  format('SELECT %s FROM t', calls('y', 'x')),
  format('SELECT %s FROM t GROUP BY k', calls('y', 'x')),
  format('SELECT %s FROM t GROUP BY g', calls('single', 'single')),
  format('SELECT %s, %s FROM t GROUP BY g', calls('x', 'y', 'FILTER (WHERE code = 1)'), calls('x', 'y', 'FILTER (WHERE code = 2)')),
  format('SELECT %s FROM t', calls('y', 'nullif(x, x)'))]) query;

-- States that were spilled or merged agree but for the last digits.
SELECT compare('SELECT k, round(var_pop(y)::numeric, 6), round(covar_pop(y, x)::numeric, 4) FROM t GROUP BY k', spill => true);

-- Each special value in each place among four rows, and sums that overflow.
CREATE TABLE specials AS
SELECT v, place, n, CASE WHEN n = place THEN v ELSE n * 1.1 END AS x, n * n / 3::float8 AS y
FROM unnest('{NaN, Infinity, -Infinity, -0, 1e-200, 1e150, NULL}'::float8[]) v, generate_series(1, 4) place, generate_series(1, 4) n ORDER BY n;
SELECT compare(format('SELECT v, place, %s, %s FROM specials GROUP BY 1, 2', calls('y', 'x'), calls('x', 'y')), '{forced}');
SELECT compare(format('SELECT %s FROM t', call), '{forced}')
FROM unnest(ARRAY['stddev(y * 1e200)', 'var_pop(x * 1e302)', 'corr(y * 1e200, x)', 'corr(y, x * 1e200)']) call;

DROP SCHEMA moments CASCADE;
