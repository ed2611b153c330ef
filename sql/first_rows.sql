-- ORDER BY with a LIMIT, as a prune-join without keys.
\a\t
CREATE SCHEMA first_rows;
SET search_path = first_rows, public;
SET client_min_messages = warning;

CREATE FUNCTION try(query text, modes text[] DEFAULT '{forced, small parallel}') RETURNS text RETURN compare(query, modes, ordered => true);

-- Directions, NULLs, expressions and filters, and keys that do not show.
SELECT query, try(query) FROM unnest(ARRAY[
  'SELECT * FROM facts ORDER BY ts, id LIMIT 10',
  'SELECT note FROM facts WHERE g > 1 ORDER BY ts DESC, price NULLS FIRST, id DESC LIMIT 1',
  'SELECT id, qty + 1, qty + 1, 7 FROM facts ORDER BY lower(colour) DESC NULLS LAST, -score, id LIMIT 20 OFFSET 30',
  'SELECT id FROM facts WHERE g = 2 ORDER BY g, note USING ~>~, id LIMIT 999 OFFSET 1',
  'SELECT id FROM facts WHERE id < 5 ORDER BY id LIMIT 10 OFFSET 4',
  'SELECT id FROM facts WHERE id < 0 ORDER BY id LIMIT 10',
  'SELECT id FROM facts ORDER BY id LIMIT 3 OFFSET NULL',
  'SELECT id, noise(id, 40) FROM facts ORDER BY score, id LIMIT 3',
  'SELECT k FROM facts UNION ALL SELECT ts FROM ev ORDER BY 1 DESC NULLS LAST LIMIT 5']) query;

-- Rows that come in order, against it, nearly so, or shuffled, under limits on both sides of those that change how places are kept.
SELECT n, try(format('SELECT id, note FROM facts ORDER BY %s LIMIT %s', sort, n), '{forced}'), count(*)
FROM unnest('{8, 9, 64, 65, 1000}'::int[]) n,
     unnest(ARRAY['id', 'id DESC', 'id + die(id, 1, 90) DESC, id', '(id + die(id, 1, 900))::numeric DESC, id', 'note, id']) sort
GROUP BY 1, 2 ORDER BY 1, 2;

-- All ties of the last row count, also after an OFFSET.
SELECT compare('SELECT id FROM facts ORDER BY ts DESC NULLS LAST FETCH FIRST 3 ROWS WITH TIES');
SELECT compare('SELECT g FROM facts ORDER BY g OFFSET 990 FETCH FIRST 10 ROWS WITH TIES');

-- A table is read from its end in runs so long that few rows take a place for a while.  With ties, such rows show as disk usage.
CREATE FUNCTION logged(sort text) RETURNS int LANGUAGE sql AS $$
  SELECT max((node -> 'Disk Usage')::int)
  FROM nodes((run(format('SELECT id FROM facts ORDER BY %s FETCH FIRST 1000 ROWS WITH TIES', sort), 'small')).plan)
$$;
SELECT logged('-id DESC') = logged('id'), logged('id') < logged('-id');

-- Partitions, and rows that a zone map prunes.
CREATE TABLE parts (LIKE facts) PARTITION BY HASH (id);
CREATE TABLE part0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parts TABLE facts;
CREATE TABLE t AS TABLE facts;
CREATE INDEX ON t USING zonemap (id) WITH (pages_per_zone = 1);
ANALYZE parts, t;
SELECT try('SELECT *, qty * 2 FROM parts ORDER BY price, id LIMIT 7');
SELECT try('SELECT * FROM t WHERE id > 4000 ORDER BY price, id LIMIT 7');

-- A subquery that runs again with other values, and one beneath a join.
SELECT try('SELECT g, ARRAY(SELECT id FROM facts f WHERE f.g > d.g ORDER BY score, id LIMIT 3) FROM dims d ORDER BY g', '{forced}');
SELECT try('SELECT id, name FROM dims JOIN (SELECT id, g FROM facts ORDER BY score, id LIMIT 9) s USING (g) ORDER BY id');

-- A row that is not returned raises its errors, unless stock too computes the column after the sort.
CREATE FUNCTION costly(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS 'BEGIN RETURN 1 / n; END';
SELECT try(format('SELECT %s FROM %s ORDER BY id LIMIT 3', output, source))
FROM unnest(ARRAY['1 / (id - 4000)', 'costly(id - 4000)']) output, unnest('{facts, parts}'::text[]) source ORDER BY output COLLATE "C", source;
SELECT try('SELECT id, qty FROM parts UNION ALL SELECT id, 1 / (id - 4000) FROM facts ORDER BY id LIMIT 3');

-- A volatile column is computed once for each row that the Limit reads.
CREATE SEQUENCE counter;
SET sfopt.force = on;
SELECT id, nextval('counter') FROM facts ORDER BY id DESC LIMIT 2 OFFSET 3;

-- A cursor can go backward.
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM facts ORDER BY id DESC LIMIT 3;
FETCH ALL FROM c;
FETCH BACKWARD 2 FROM c;
COMMIT;
RESET sfopt.force;

-- Parameters, also after the five runs that let the server try a generic plan.  Bad values are for the Limit to reject.
PREPARE page (int, bigint) AS SELECT id FROM facts ORDER BY score, id LIMIT $1 OFFSET $2;
SELECT count(*) FROM generate_series(1, 7) n, nodes((run(format('EXECUTE page (%s, 0)', n), 'default')).plan) WHERE label LIKE 'PruneJoin%';
SELECT arguments, try(format('EXECUTE page (%s)', arguments))
FROM unnest(ARRAY['5, 0', '5, 995', '5, 996', '0, 0', 'NULL, 3', '5, NULL', '-1, 0', '5, -1', '5, 9223372036854775800']) arguments;
SET plan_cache_mode = force_generic_plan;
SELECT try('EXECUTE page (5, 0)');
RESET plan_cache_mode;

-- What keeps the stock plan even if forced.
CREATE FUNCTION reason(query text) RETURNS text
RETURN (SELECT coalesce(reason, 'used') FROM sfopt.advise(query, run => false) WHERE pattern = 'first rows');
CREATE INDEX ON t (score);
SET sfopt.force = on;
SELECT try(query, '{forced}'), reason(query) FROM unnest(ARRAY[
  'SELECT score FROM t ORDER BY score DESC LIMIT 3',
  'SELECT id FROM t ORDER BY score, id LIMIT 3',
  'SELECT id FROM t ORDER BY id LIMIT 3',
  'SELECT g FROM facts WHERE g = 1 ORDER BY g LIMIT 3',
  'SELECT id FROM facts ORDER BY id LIMIT 1000 OFFSET 1',
  'SELECT id FROM facts ORDER BY id LIMIT ALL',
  'SELECT id FROM facts ORDER BY id LIMIT (SELECT 3)',
  'SELECT id, generate_series(1, id % 5 - 3) FROM facts ORDER BY id LIMIT 3',
  'SELECT id FROM facts ORDER BY id + floor(random()) LIMIT 3',
  'SELECT id FROM facts WHERE now() IS NOT NULL ORDER BY id LIMIT 3',
  'SELECT id FROM (TABLE facts OFFSET 0) s ORDER BY id LIMIT 3',
  'SELECT id FROM facts JOIN dims USING (g) ORDER BY id LIMIT 3']) query;
SELECT try('SELECT id FROM facts ORDER BY id LIMIT 3 FOR UPDATE', '{forced}');
RESET sfopt.force;

-- By cost: a few rows of many, but not a small table, a large share of it, or many ties.
SELECT reason(query) FROM unnest(ARRAY[
  'SELECT * FROM facts ORDER BY ts LIMIT 10', 'SELECT * FROM ev ORDER BY ts LIMIT 1', 'SELECT * FROM facts ORDER BY ts LIMIT 1000',
  'SELECT * FROM facts ORDER BY g, id FETCH FIRST ROW WITH TIES', 'SELECT * FROM facts ORDER BY k FETCH FIRST ROW WITH TIES',
  'SELECT * FROM facts ORDER BY id * 0 FETCH FIRST ROW WITH TIES']) query;
SET sfopt.enable_dedup = off;
SELECT reason('SELECT * FROM facts ORDER BY ts LIMIT 10');

DROP SCHEMA first_rows CASCADE;
