-- The switches, the planner's own choice, and sfopt.status().
\a\t
SELECT name, setting, context FROM pg_settings WHERE name IN
  ('sfopt.enabled', 'sfopt.enable_dedup', 'sfopt.enable_pivot', 'sfopt.enable_aggregate', 'sfopt.force') ORDER BY name COLLATE "C";
\set VERBOSITY sqlstate
SET sfopt.no_such_setting = on;
\set VERBOSITY default

CREATE TEMP TABLE queries (name, query) AS VALUES
  ('rank', 'SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts DESC, id) rn FROM source) s WHERE rn = 1'),
  ('distinct on', 'SELECT DISTINCT ON (k) * FROM source ORDER BY k, ts DESC, id'),
  ('pivot', format('SELECT k, %s FROM source GROUP BY k', series('sum(CASE WHEN code = # THEN qty ELSE 0 END)', 0, 9))),
  ('plain', 'SELECT k, count(*), sum(qty) FROM source GROUP BY k');
CREATE FUNCTION pg_temp.try(source text, mode text) RETURNS SETOF text LANGUAGE sql
AS $$SELECT name || ': ' || compare(replace(query, 'source', source), ARRAY[mode]) FROM queries$$;

-- Unforced, the nodes take a large input and leave a tiny one alone.
CREATE TEMP TABLE tiny AS SELECT * FROM facts WHERE id <= 10;
CREATE TEMP TABLE large AS SELECT id + 5000 * n AS id, k, ts, code, qty FROM facts, generate_series(0, 5) n;
CREATE INDEX ON large (id);
ANALYZE tiny, large;
SELECT pg_temp.try('large', 'default');
SELECT pg_temp.try('tiny', 'default');
SELECT pg_temp.try('(SELECT * FROM large WHERE id < 5) few', 'default');
SELECT compare('SELECT max(id) FROM large', '{default}');

-- Each switch turns off its own optimization, even a forced one.
SET sfopt.enable_dedup = off;
SELECT pg_temp.try('tiny', 'forced');
RESET sfopt.enable_dedup;
SET sfopt.enable_pivot = off;
SELECT pg_temp.try('tiny', 'forced');
RESET sfopt.enable_pivot;
SET sfopt.enable_aggregate = off;
SELECT pg_temp.try('tiny', 'forced');
SET sfopt.force = on;
SET sfopt.enabled = off;
EXPLAIN (COSTS OFF) SELECT DISTINCT ON (k) v FROM ev;

-- status() reports every switch, to anyone.
SELECT name, value FROM sfopt.status() WHERE name IN ('preloaded', 'sfopt.enabled', 'sfopt.enable_aggregate', 'sfopt.enable_pivot', 'sfopt.force');
RESET ALL;
SELECT value = (SELECT extversion FROM pg_extension WHERE extname = 'sfopt') FROM sfopt.status() WHERE name = 'version';
SET ROLE pg_signal_backend;
SELECT count(*) > 0, bool_and(value IS NOT DISTINCT FROM setting AND description <> '')
FROM pg_settings LEFT JOIN sfopt.status() USING (name) WHERE name LIKE 'sfopt.%' AND vartype = 'bool';
RESET ROLE;

-- Every object of the extension has a comment, but for the types that a table brings along.
SELECT count(*) > 0, string_agg(pg_describe_object(classid, objid, 0), ', ') FILTER (WHERE NOT EXISTS (
         SELECT FROM pg_description WHERE (classoid, objoid) = (classid, objid)))
FROM pg_depend WHERE deptype = 'e' AND classid <> 'pg_type'::regclass
  AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'sfopt');

-- Without the extension the hooks do nothing.
BEGIN;
SET LOCAL client_min_messages = warning;
DROP EXTENSION sfopt CASCADE;
SELECT pg_temp.try('tiny', 'forced');
ROLLBACK;
