-- The planner hooks: nesting, errors, and sessions that outlive the extension.
\a\t
CREATE SCHEMA hooks;
SET search_path = hooks, public;
SET client_min_messages = warning;
\set latest 'SELECT DISTINCT ON (k) id FROM facts ORDER BY k, id'

-- Folding these calls plans and runs other queries in the middle of a plan, after a node was chosen for the CTE.
CREATE FUNCTION nested(query text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  n int;
BEGIN
  EXECUTE format('SELECT count(*) FROM (%s) s', query) INTO n;
  RETURN n;
END $$;
CREATE FUNCTION caught(query text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN nested(query);
EXCEPTION WHEN division_by_zero THEN
  RETURN 1000;
END $$;
CREATE FUNCTION stock(query text) RETURNS int LANGUAGE plpgsql IMMUTABLE SET sfopt.enabled = off AS 'BEGIN RETURN nested(query); END';
CREATE FUNCTION around(call text) RETURNS text
RETURN format('WITH w AS MATERIALIZED (SELECT DISTINCT ON (k) g, id FROM facts ORDER BY k, id) SELECT g, sum(id) FROM w WHERE id < %s GROUP BY g', call);
SELECT name, compare(around(call), '{forced}', show => true) FROM (VALUES
  ('nested', format('nested(%L)', :'latest')), ('switched off', format('stock(%L)', :'latest')),
  ('caught', format('caught(%L)', around('1 / 0'))), ('twice', format('nested(%L) * 200', around(format('caught(%L)', around('1 / 0')))))) v (name, call);

-- An error that leaves the planner leaves nothing behind.
SET sfopt.force = on;
\set VERBOSITY sqlstate
SELECT nested(around(format('nested(%L)', around('1 / 0'))));
\set VERBOSITY default
SELECT compare(:'latest', '{forced}'), count(*) > 0 FROM sfopt.advise(:'latest');

-- A node tells the planner of as many rows as stock does, give or take.
SELECT query, compare(query, '{forced}'),
       ((run(query, 'forced')).plan #>> '{0, Plan, Plan Rows}')::numeric / cardinality((run(query, 'stock')).rows) BETWEEN 0.5 AND 2
FROM unnest(ARRAY[:'latest', 'SELECT k, count(*) FROM facts GROUP BY k',
                  'SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY g ORDER BY id) r FROM facts) s WHERE r <= 30']) query;

-- The extension goes, and comes back with other OIDs, under a prepared statement.
CREATE TABLE zoned WITH (autovacuum_enabled = off) AS TABLE facts;
CREATE INDEX ON zoned USING zonemap (id);
CREATE TABLE queries (query) AS VALUES
  ('SELECT sum(id) FROM zoned WHERE id < 9'), ('SELECT (array_agg(id ORDER BY id))[2] FROM zoned'),
  ('SELECT count(*) FROM (SELECT row_number() OVER (PARTITION BY g ORDER BY id) = 1 AS first FROM zoned) s WHERE first'),
  ('SELECT count(*) FROM zoned a WHERE id = (SELECT max(id) FROM zoned b WHERE b.g = a.g) AND id > 4990');
CREATE VIEW answers AS SELECT regexp_replace(compare(query, '{forced}', show => true), '; (?!stock plan).*', '; sfopt') FROM queries;
PREPARE survivor AS SELECT (array_agg(id ORDER BY id))[2], count(*) FROM zoned WHERE id < 9;
BEGIN;
TABLE answers;
EXECUTE survivor;
DROP EXTENSION sfopt CASCADE;
TABLE answers;
EXECUTE survivor;
CREATE EXTENSION sfopt;
CREATE INDEX ON zoned USING zonemap (id);
TABLE answers;
EXECUTE survivor;
ROLLBACK;
EXECUTE survivor;

-- No query and no DDL needs a right on the extension's schema.
CREATE ROLE regress_sfopt_bystander;
GRANT ALL ON SCHEMA hooks TO PUBLIC;
GRANT SELECT ON zoned, queries, answers TO PUBLIC;
BEGIN;
REVOKE ALL ON SCHEMA sfopt FROM PUBLIC;
SET ROLE regress_sfopt_bystander;
TABLE answers;
CREATE TABLE own AS :latest;
ALTER TABLE own ADD PRIMARY KEY (id), ALTER id TYPE bigint;
SELECT count(*) FROM own;
DROP TABLE own;
ROLLBACK;
DROP ROLE regress_sfopt_bystander;

DROP SCHEMA hooks CASCADE;
