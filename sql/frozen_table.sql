-- A frozen table that takes few rows is given up.  Its groups go on in the partitions, with their rows in order.
\a\t
CREATE SCHEMA frozen_table;
SET search_path = frozen_table, public;

-- So many rows that one of three processes misses enough of them.  A key comes about three times, far apart.
-- Only the rare groups get states that grow, or the table would be evicted for its size first.
CREATE TABLE t WITH (parallel_workers = 2, autovacuum_enabled = off) AS
SELECT n AS id, nullif(die(n, 1, 20000), 0) AS k, die(n, 2, 2) AS a, die(n, 3, 2) AS b, nullif(die(n, 4, 3), 0) AS tied,
       die(n, 1, 20000) % 16 = 0 AS rare, sin(n) AS x, round(1, n % 4) AS one
FROM generate_series(1, 60000) n;
ANALYZE t;

CREATE FUNCTION try(query text, modes text[] DEFAULT '{small, small parallel}') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  digest text := format('SELECT count(*), sum(hashtext(s::text)) FROM (%s OFFSET 0) s', query);
  stock outcome := run(digest, 'stock');
BEGIN
  ASSERT stock.error IS NULL, stock.message;
  RETURN (SELECT string_agg(coalesce('MISMATCH: ' || difference(stock, other, false), fate), ' / ' ORDER BY n)
          FROM unnest(modes) WITH ORDINALITY m (mode, n), run(digest, mode) other,
               LATERAL (SELECT concat(CASE WHEN max((node -> 'Tables Given Up')::int) = 0 THEN 'kept'
                                           WHEN max((node -> 'Tables Given Up')::int) > 1 AND mode = 'small' THEN 'given up again'
                                           WHEN max((node -> 'Tables Given Up')::int) > 0 THEN 'given up' END,
                                      CASE WHEN bool_or((node -> 'Parallel Aware')::bool) THEN ' by workers' END)
                        FROM nodes(other.plan) WHERE node -> 'Rows In' > '50000') f (fate));
END $$;

SELECT name, try(query) FROM (VALUES
  ('plain', 'SELECT k, count(*), sum(id), max(x), sum(id) FILTER (WHERE a = 0), sum(id) FILTER (WHERE a = 1) FROM t GROUP BY k'),
  ('sorted input', 'SELECT k::text, array_agg(id ORDER BY tied, id DESC) FILTER (WHERE rare), count(DISTINCT tied) FILTER (WHERE rare),
                           percentile_disc(0.5) WITHIN GROUP (ORDER BY x) FILTER (WHERE rare) FROM t GROUP BY 1'),
  ('distinct', 'SELECT DISTINCT k, a FROM t'),
  ('grouping sets', 'SELECT k, tied, grouping(tied), sum(id) FROM t GROUP BY k, ROLLUP (tied)'),
  ('latest', 'SELECT DISTINCT ON (k, a) id FROM t ORDER BY k, a, tied DESC, id'),
  ('ties', 'SELECT * FROM (SELECT id, rank() OVER (PARTITION BY k::text ORDER BY tied) r FROM t) s WHERE r <= 2'),
  ('ties from a join', 'SELECT * FROM (SELECT id, name, dense_rank() OVER (PARTITION BY k, a ORDER BY g) r
                                       FROM t LEFT JOIN dims ON g = tied) s WHERE r = 1')) q (name, query);

-- In one process the order of the input shows as in stock's hash table: in lists, in rounding, and in which of equal values wins.
SET enable_sort = off;
SET work_mem = '64MB';
SELECT call, try(format('SELECT k, sum(x), %s FILTER (WHERE rare) FROM t GROUP BY k', call), '{small}')
FROM unnest(ARRAY['array_agg(id)', 'string_agg(id::text, $$-$$)', 'corr(x, id)', 'max(one)']) call;
RESET enable_sort;
RESET work_mem;

-- The grand total is among the groups that are evicted, and a partition's table is given up in turn.
SELECT try('SELECT count(*), sum(id) FROM t GROUP BY GROUPING SETS ((), id, (id, a), (id, b), (id, k), (k, a), (k, b), (k, tied), (k, a, b), (k, a, tied), k)',
           '{small}');

-- A table that takes a fair share of the rows stays, even if they come in batches of their own.
SELECT name, try(query, '{small}') FROM (VALUES
  ('a common key', 'SELECT count(*) FROM t GROUP BY k * a'),
  ('coarse sets', 'SELECT count(*) FROM t GROUP BY ROLLUP (a, k)')) q (name, query);

SET client_min_messages = warning;
DROP SCHEMA frozen_table CASCADE;
