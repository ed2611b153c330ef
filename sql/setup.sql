-- The extension, and the helpers and tables that all other tests share.
CREATE EXTENSION sfopt;

-- The settings under which a query can be run.  In "parallel" the leader stays
-- out, as it would otherwise finish a small table before any worker starts.
CREATE VIEW modes (mode, settings) AS
WITH parts (forced, small, workers) AS (VALUES (
  '{"sfopt.force": "on"}'::jsonb,
  '{"work_mem": "64kB"}'::jsonb,
  '{"max_parallel_workers_per_gather": 2, "parallel_setup_cost": 0, "parallel_tuple_cost": 0, "cpu_tuple_cost": 1,
    "min_parallel_table_scan_size": 0, "min_parallel_index_scan_size": 0}'::jsonb))
SELECT mode, '{"sfopt.enabled": "on", "max_parallel_workers_per_gather": 0, "jit": "off"}' || settings
FROM parts, LATERAL (VALUES
  ('stock', '{"sfopt.enabled": "off"}'),
  ('stock sorted', small || '{"sfopt.enabled": "off", "enable_hashagg": "off"}'),
  ('stock parallel', workers || '{"sfopt.enabled": "off", "parallel_leader_participation": "off"}'),
  ('default', '{}'),
  ('forced', forced),
  ('small', forced || small),
  ('parallel', forced || workers || '{"parallel_leader_participation": "off"}'),
  ('small parallel', forced || small || workers),
  ('no workers', forced || small || workers || '{"max_parallel_workers": 0}'),
  ('jit', forced || '{"jit": "on", "jit_above_cost": 0}')) AS m (mode, settings);

-- Applies a mode until the end of the transaction.
CREATE PROCEDURE set_mode(mode text) LANGUAGE plpgsql AS $$
BEGIN
  PERFORM set_config(key, value, true) FROM modes m, jsonb_each_text(settings) WHERE m.mode = set_mode.mode;
  ASSERT FOUND, 'unknown mode';
END $$;

CREATE TYPE outcome AS (rows text[], types text[], plan jsonb, error text, message text);

-- Runs a query or an EXECUTE, and undoes all effects.  The plan is that of the
-- very run that gave the rows; after an error it is a plain EXPLAIN, if any.
CREATE FUNCTION run(query text, mode text) RETURNS outcome LANGUAGE plpgsql SET sfopt.enabled = off AS $$
DECLARE
  result outcome;
  names text;
BEGIN
  -- Outside the handler below, so that a typo does not pass for an error that both sides raise.
  IF query !~ '^EXECUTE' THEN
    EXECUTE format($q$SELECT (SELECT '(' || string_agg('c' || n, ',') || ')'
                              FROM json_object_keys(to_json(r)) WITH ORDINALITY AS k (key, n))
                      FROM (SELECT q.* FROM (SELECT) one LEFT JOIN (%s) q ON false) r$q$, query) INTO names;
  END IF;
  BEGIN
    CALL set_mode(mode);
    BEGIN
      EXECUTE format('EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) CREATE TEMP TABLE answer %s AS %s', names, query)
        INTO result.plan;
    EXCEPTION WHEN OTHERS THEN
      result.error := SQLSTATE;
      result.message := SQLERRM;
      BEGIN
        EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO result.plan;
      EXCEPTION WHEN insufficient_privilege THEN
      END;
    END;
    SET LOCAL sfopt.enabled = off;
    SET LOCAL work_mem = '16MB';
    IF result.error IS NULL THEN
      result.rows := ARRAY(SELECT answer::text FROM pg_temp.answer);
      result.types := ARRAY(SELECT format_type(atttypid, atttypmod) || ' ' || attcollation FROM pg_attribute
                            WHERE attrelid = 'pg_temp.answer'::text::regclass AND attnum > 0 ORDER BY attnum);
    END IF;
    RAISE SQLSTATE 'UNDO0';
  EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN result;
  END;
END $$;

-- The Sfopt nodes of a plan, without those that were never executed.
CREATE FUNCTION nodes(plan jsonb) RETURNS TABLE (label text, node jsonb) LANGUAGE sql AS $$
  SELECT substr(node ->> 'Custom Plan Provider', 6) ||
         coalesce('(' || coalesce(node ->> 'Keep', 'pivot ' || (node ->> 'Pivot Columns')) || ')', ''), node
  FROM jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" starts with "Sfopt")') AS node
  WHERE node -> 'Actual Loops' IS DISTINCT FROM '0'
$$;

-- What became of the zones of all zone scans in a plan, or NULL if none ran.
CREATE FUNCTION fates(plan jsonb, OUT total bigint, OUT pruned bigint, OUT scanned bigint, OUT answered bigint) LANGUAGE sql AS $$
  SELECT sum((node -> 'Zones Total')::int), sum((node -> 'Zones Pruned')::int),
         sum((node -> 'Zones Scanned')::int), sum((node -> 'Zones Answered')::int)
  FROM nodes(plan)
$$;

-- How two outcomes differ, or NULL.  Rows are multisets of text, unless ordered.
CREATE FUNCTION difference(stock outcome, other outcome, ordered bool) RETURNS text LANGUAGE sql AS $$
  SELECT CASE
    WHEN stock.error IS DISTINCT FROM other.error THEN
      format('%s instead of %s', coalesce(other.message, 'success'), coalesce(stock.message, 'success'))
    WHEN stock.types <> other.types THEN format('types %s instead of %s', other.types, stock.types)
    WHEN stock.rows <> other.rows THEN coalesce(nullif(concat_ws(', ',
      (SELECT 'lacks ' || left(min(r), 300) FROM (SELECT unnest(stock.rows) EXCEPT ALL SELECT unnest(other.rows)) s (r)),
      (SELECT 'adds ' || left(min(r), 300) FROM (SELECT unnest(other.rows) EXCEPT ALL SELECT unnest(stock.rows)) s (r))), ''),
      CASE WHEN ordered THEN 'another order' END)
  END
$$;

-- Compares a query in each mode with stock.  Returns "MISMATCH ...", or else
--   the number of rows, the rows themselves (show) or the SQLSTATE of all runs,
--   the Sfopt nodes that ran, or "stock plan"; "?" marks a grouping node that some mode lacks,
--   "workers" if one was parallel in every mode that asks for it,
--   (spill) the modes in which one wrote to disk, and
--   (zones) the zones that were scanned and answered, once for the modes that agree.
CREATE FUNCTION compare(query text, modes text[] DEFAULT '{forced, small, parallel, small parallel}',
                        ordered bool DEFAULT false, show bool DEFAULT false, spill bool DEFAULT false, zones bool DEFAULT false)
RETURNS text LANGUAGE plpgsql SET sfopt.enabled = off AS $$
DECLARE
  stock outcome := run(query, 'stock');
  other outcome;
  mode text;
  problem text;
  labels text[] := '{}';
  spilled text[];
  workers bool;
  counts text[];
  fate text;
BEGIN
  ASSERT NOT EXISTS (SELECT FROM nodes(stock.plan)), 'the stock plan has an Sfopt node';
  FOREACH mode IN ARRAY modes LOOP
    other := run(query, mode);
    problem := difference(stock, other, ordered);
    IF problem IS NOT NULL THEN
      RETURN format('MISMATCH (%s): %s', mode, problem);
    END IF;
    labels := labels || ARRAY(SELECT DISTINCT label FROM nodes(other.plan));
    IF mode LIKE '%parallel' THEN
      workers := workers IS NOT FALSE AND EXISTS (SELECT FROM nodes(other.plan)
                                                  WHERE (node -> 'Parallel Aware')::bool AND label <> 'HeapScan');
    END IF;
    IF spill AND EXISTS (SELECT FROM nodes(other.plan) WHERE node -> 'Disk Usage' > '0') THEN
      spilled := spilled || mode;
    END IF;
    IF zones THEN
      SELECT 'scans ' || scanned || coalesce(', answers ' || nullif(answered, 0), '') || ' of ' || total INTO fate FROM fates(other.plan);
      counts := array_remove(counts, fate) || fate;
    END IF;
  END LOOP;
  RETURN concat_ws('; ',
    CASE WHEN stock.error IS NOT NULL THEN 'error ' || stock.error
         WHEN show THEN (SELECT coalesce(string_agg(r, ' ' ORDER BY r COLLATE "C"), 'no rows') FROM unnest(stock.rows) r)
         ELSE cardinality(stock.rows) || ' rows' END,
    (SELECT coalesce(string_agg(label || CASE WHEN n < cardinality(modes) AND label <> 'HeapScan' THEN '?' ELSE '' END,
                                ', ' ORDER BY label COLLATE "C"),
                     CASE WHEN other.plan IS NULL THEN 'not started' ELSE 'stock plan' END)
     FROM (SELECT label, count(*) FROM unnest(labels) label GROUP BY 1) s (label, n)),
    CASE WHEN workers THEN 'workers' END,
    CASE WHEN spill THEN 'spills: ' || coalesce(array_to_string(spilled, ', '), 'never') END,
    nullif(array_to_string(counts, ' / '), ''));
END $$;

-- The same for tests of zone maps, which mostly need one mode.
CREATE FUNCTION prune(query text, modes text[] DEFAULT '{forced}', ordered bool DEFAULT false, show bool DEFAULT false)
RETURNS text LANGUAGE sql RETURN replace(compare(query, modes, ordered, show, zones => true), '; ZoneScan;', ';');

-- Waits for older snapshots, such as autovacuum's, so that the next VACUUM finds all rows visible.
CREATE PROCEDURE outlive_snapshots() LANGUAGE plpgsql AS $$
BEGIN
  WHILE EXISTS (SELECT FROM pg_stat_activity
                WHERE datname = current_database() AND pid <> pg_backend_pid() AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)) LOOP
    PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
  END LOOP;
END $$;

-- A list made from a template, with "#" replaced by each number.
CREATE FUNCTION series(template text, first int, last int) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(replace(template, '#', n::text), ', ' ORDER BY n) FROM generate_series(first, last) n);

-- A repeatable number from 0 to sides - 1, and a repeatable choice.
CREATE FUNCTION die(n bigint, salt int, sides int) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (hashint8extended(n, salt) & 2147483647) % sides;
CREATE FUNCTION pick(n bigint, salt int, choices anyarray) RETURNS anyelement LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS 'SELECT choices[1 + die(n, salt, cardinality(choices))]';

-- Text that does not compress.
CREATE FUNCTION noise(n bigint, length int) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT left(string_agg(md5(n || '.' || i), '' ORDER BY i), length) FROM generate_series(0, length / 32) i);

CREATE TABLE ev (k int, ts int, v text) WITH (parallel_workers = 2);
INSERT INTO ev VALUES (1, 5, 'a'), (1, NULL, 'b'), (2, 7, NULL), (2, 3, 'c'), (NULL, 4, 'd'), (NULL, 4, 'e');

-- Large enough to spill in the small modes.  All but id have NULLs and ties;
-- k has one large group, and scores add up exactly in any order.
CREATE TABLE facts AS
SELECT n AS id,
       CASE WHEN n % 5 = 0 THEN 7 ELSE nullif(die(n, 1, 1500), 0) END AS k,
       nullif(die(n, 2, 5), 0) AS g,
       timestamp '2030-01-01' + nullif(die(n, 3, 40), 0) * interval '1 hour' AS ts,
       pick(n, 4, '{red, green, blue, Red, "", a rather long name for a colour, NULL}'::text[]) AS colour,
       nullif(die(n, 5, 11), 10) AS code,
       nullif(die(n, 6, 9), 8) AS qty,
       (nullif(die(n, 7, 2000), 0) / 100.0 - 5)::numeric(8, 2) AS price,
       nullif(die(n, 8, 400), 0) / 8::float8 AS score,
       nullif(left(md5(n::text), die(n, 9, 33)), '') AS note
FROM generate_series(1, 5000) n;

CREATE TABLE dims (g int PRIMARY KEY, name text, extra json);
INSERT INTO dims VALUES (1, 'one', '{}'), (2, 'two', '[2]'), (3, NULL, NULL), (9, 'nine', '9');

VACUUM ANALYZE ev, facts, dims;
GRANT SELECT ON modes, ev, facts, dims TO PUBLIC;
