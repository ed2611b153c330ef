-- The life of a materialization: its relations, its privileges and its graph.
\set VERBOSITY terse
\pset tuples_only on
\pset format unaligned
CREATE SCHEMA mart;
CREATE SCHEMA aside;
SET search_path = mart;
SET max_parallel_maintenance_workers = 0;
CREATE VIEW aside.relations AS
SELECT string_agg(relname || ':' || relkind::text, ' ' ORDER BY relname COLLATE "C") FROM pg_class WHERE relnamespace::regnamespace::text = 'mart';
CREATE VIEW aside.remains AS
SELECT (SELECT count(*) FROM sfopt.materialization) AS steps, (SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'sfopt\_capture%') AS triggers,
       (SELECT count(*) FROM sfopt.change) + (SELECT count(*) FROM sfopt.capture) + (SELECT count(*) FROM sfopt.refresh_log) AS rows;
CREATE VIEW aside.states AS SELECT string_agg(name || ':' || state, ' ' ORDER BY name::text COLLATE "C") FROM sfopt.materializations;
CREATE FUNCTION aside.columns(regclass) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped);
CREATE FUNCTION aside.latest(regclass) RETURNS text LANGUAGE sql
RETURN (SELECT concat_ws(': ', mode, reason, error) FROM sfopt.refresh_history WHERE name = $1 ORDER BY started_at DESC LIMIT 1);
CREATE ROLE regress_ann;
CREATE ROLE regress_bob;
GRANT ALL ON SCHEMA mart TO PUBLIC;
GRANT USAGE ON SCHEMA aside TO PUBLIC;
CREATE TABLE src (k int, v int);
INSERT INTO src VALUES (1, 10), (1, 20), (2, 5);

-- Creating, and the views.
SELECT sfopt.materialize('sums', 'SELECT k, sum(v) AS total FROM src GROUP BY k;');
TABLE aside.relations;
SELECT name, mode, refresh_mode, reason, state, staleness, refreshed_at <= now(), query ~ 'GROUP BY' FROM sfopt.materializations;
INSERT INTO src VALUES (3, 1);
SELECT state, staleness > '0' FROM sfopt.materializations;
CALL sfopt.refresh();
CALL sfopt.refresh('sums');
CALL sfopt.refresh('sums', rebuild => true);
SELECT name, mode, reason, rows_inserted, rows_deleted, error, duration > '0' FROM sfopt.refresh_history ORDER BY started_at;
INSERT INTO sfopt.refresh_log SELECT l.* FROM sfopt.refresh_log l, generate_series(1, 30);
CALL sfopt.refresh();
SELECT count(*) FROM sfopt.refresh_history;

-- Replacing keeps the table, its indexes and its grants.
CREATE INDEX by_k ON sums (k);
CREATE INDEX by_total ON sums (total);
GRANT SELECT ON sums TO regress_bob;
CREATE DOMAIN present AS int NOT NULL;
SELECT 'sums'::regclass::oid AS identity \gset
SELECT sfopt.materialize('sums', 'SELECT k, sum(v + 1) AS total FROM src GROUP BY k');
SELECT * FROM sums ORDER BY k;
SELECT sfopt.materialize('sums', 'SELECT k, sum(v) AS total, count(*)::present AS n, max(v) FROM src GROUP BY k'), aside.columns('sums');
SELECT sfopt.materialize('sums', 'SELECT k::text, sum(v) AS total, max(v) FROM src GROUP BY k'), aside.columns('sums');
SELECT sfopt.materialize('sums', 'SELECT k, 1 / (k - 2) AS other FROM src');
SELECT * FROM sums ORDER BY k;
TABLE aside.relations;
SELECT 'sums'::regclass = :identity, has_table_privilege('regress_bob', 'sums', 'SELECT');
SELECT sfopt.materialize('sums', 'SELECT k::text, min(v), sum(v) AS total FROM src GROUP BY k'), aside.columns('sums');
SELECT sfopt.materialize('sums', mode => 'full');
SELECT mode, refresh_mode FROM sfopt.materializations;

-- Readers of a source are not locked out by any of it.
BEGIN;
SELECT sfopt.materialize('sums', 'SELECT k FROM src');
DROP TABLE sums;
SELECT max(mode) FILTER (WHERE mode ~ 'Exclusive'), bool_or(mode = 'AccessExclusiveLock') FROM pg_locks WHERE relation = 'src'::regclass;
COMMIT;
TABLE aside.remains;
TABLE aside.relations;

-- A view becomes a table, and a view again.  Its readers and the right to read follow, whoever owns them.
CREATE VIEW tops AS SELECT k, max(v) AS top FROM src GROUP BY k;
GRANT ALL ON tops TO regress_ann;
GRANT SELECT (k) ON tops TO regress_bob WITH GRANT OPTION;
CREATE VIEW reader WITH (security_barrier) AS SELECT k, top + float8 '0.30000000000000004' AS x FROM tops;
ALTER VIEW reader OWNER TO regress_ann;
SET extra_float_digits = -10;
SELECT sfopt.materialize('tops');
RESET extra_float_digits;
SELECT pg_get_viewdef('reader') ~ '0.30000000000000004', reloptions FROM pg_class WHERE oid = 'reader'::regclass;
CREATE VIEW aside.rights AS
SELECT relname, has_table_privilege('regress_ann', oid, 'SELECT') AS reads, has_table_privilege('regress_ann', oid, 'INSERT, TRIGGER') AS writes,
       has_column_privilege('regress_bob', oid, 'k', 'SELECT WITH GRANT OPTION') AS k, has_column_privilege('regress_bob', oid, 'top', 'SELECT') AS top
FROM pg_class WHERE relname LIKE 'tops%' ORDER BY relname;
TABLE aside.rights;
SELECT sfopt.materialize('below', 'SELECT sum(top) FROM tops');
INSERT INTO src VALUES (4, 100);
SELECT count(*) FROM reader;
SELECT sfopt.materialize('tops', mode => 'virtual');
SELECT count(*) FROM reader;
TABLE aside.rights;
TABLE aside.relations;
CALL sfopt.refresh();
TABLE below;
SELECT sfopt.materialize('tops', 'SELECT k, min(v) AS top FROM src GROUP BY k', 'virtual');
SELECT sfopt.materialize('tops', 'SELECT k, min(v)::numeric AS top FROM src GROUP BY k', 'virtual');
ALTER DEFAULT PRIVILEGES IN SCHEMA mart GRANT ALL ON TABLES TO regress_bob;
SELECT sfopt.materialize('tops', mode => 'incremental');
ALTER DEFAULT PRIVILEGES IN SCHEMA mart REVOKE ALL ON TABLES FROM regress_bob;
TABLE aside.rights;
DELETE FROM src WHERE k = 4;
CALL sfopt.refresh();
TABLE below;
ALTER TABLE tops ENABLE ROW LEVEL SECURITY;
SELECT sfopt.materialize('tops', mode => 'virtual');
CREATE VIEW mine WITH (security_invoker) AS TABLE src;
SELECT sfopt.materialize('mine');
DROP VIEW mine;
DROP TABLE tops CASCADE;
TABLE aside.relations;
TABLE aside.remains;
TABLE below;
DROP TABLE below;

-- Names.
SELECT sfopt.materialize('Folded', 'TABLE src'), sfopt.materialize('"Mixed; ""Case"""', 'SELECT k AS "a b", v AS "select" FROM src'),
       sfopt.materialize('aside.' || repeat('x', 70), 'TABLE folded');
ALTER TABLE folded RENAME TO renamed;
ALTER TABLE renamed SET SCHEMA aside;
ALTER TABLE src RENAME v TO w;
ALTER TABLE src RENAME TO source;
INSERT INTO source VALUES (5, 5);
CALL sfopt.refresh();
SELECT sfopt.materialize('aside.renamed', mode => 'virtual');
SELECT sfopt.mermaid();
SELECT * FROM sfopt.lineage ORDER BY name::text COLLATE "C";
DROP VIEW aside.renamed CASCADE;
DROP TABLE aside.xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx;
DROP VIEW "Mixed; ""Case""_definition";
SELECT count(*) FROM "Mixed; ""Case""";
DROP TABLE "Mixed; ""Case""";
ALTER TABLE source RENAME TO src;
ALTER TABLE src RENAME w TO v;
DELETE FROM src WHERE k = 5;
TABLE aside.remains;

-- Other ways to go.
CREATE SCHEMA doomed CREATE TABLE t (k int);
SELECT sfopt.materialize('doomed.m', 'TABLE src'), sfopt.materialize('orphan', 'SELECT count(*) FROM doomed.t'), sfopt.materialize('needed', 'TABLE src');
CREATE VIEW needs AS TABLE needed_definition;
DROP TABLE doomed.t;
DROP SCHEMA doomed CASCADE;
DROP TABLE needed;
TABLE aside.remains;
TABLE aside.relations;
DROP TABLE orphan;
DROP VIEW needs, needed_definition;
BEGIN;
SET LOCAL client_min_messages = warning;
SELECT sfopt.materialize('step', 'TABLE src', 'virtual'), sfopt.materialize('kept', 'TABLE step');
DROP EXTENSION sfopt CASCADE;
INSERT INTO src VALUES (0, 0);
TABLE aside.relations;
SELECT count(*), (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'src'::regclass) FROM kept;
ROLLBACK;

-- Bad arguments.
SELECT sfopt.materialize(NULL, 'TABLE src');
SELECT sfopt.materialize('', 'TABLE src');
SELECT sfopt.materialize('nowhere.m', 'TABLE src');
SELECT sfopt.materialize('pg_temp.m', 'TABLE src');
SELECT sfopt.materialize('src', 'SELECT 1');
SELECT sfopt.materialize('aside.states', 'SELECT 1');
SELECT sfopt.materialize('m');
SELECT sfopt.materialize('m', '');
SELECT sfopt.materialize('m', 'SELEC 1');
SELECT sfopt.materialize('m', 'SELECT 1; DROP TABLE src');
SELECT sfopt.materialize('m', 'DELETE FROM src RETURNING *');
SELECT sfopt.materialize('m', 'WITH d AS (DELETE FROM src RETURNING *) TABLE d');
SELECT sfopt.materialize('m', 'SELECT FROM src');
SELECT sfopt.materialize('m', 'SELECT k, k FROM src');
SELECT sfopt.materialize('m', 'TABLE missing');
SELECT sfopt.materialize('m', 'TABLE src', NULL);
SELECT sfopt.materialize('m', 'TABLE src', 'fast');
SELECT sfopt.materialize('m', 'TABLE src LIMIT 1', 'incremental');
SELECT sfopt.materialize('m', 'TABLE src', target_lag => '0');
SELECT sfopt.materialize('m', 'TABLE src', 'virtual', '1 min');
SELECT sfopt.materialize('m', 'TABLE src', 'lookback');
SELECT sfopt.materialize('m', 'TABLE src', partition_column => 'k', lookback => '1');
SELECT sfopt.materialize('m', 'TABLE src', 'lookback', NULL, 'z', '1');
SELECT sfopt.materialize('m', 'TABLE src', 'lookback', NULL, 'k', '0');
SELECT sfopt.materialize('m', 'TABLE src', 'lookback', NULL, 'k', '1 day');
SELECT sfopt.materialize('m', 'SELECT point(k, v) AS p FROM src', 'lookback', NULL, 'p', '1');
CREATE TEMP TABLE scratch (k int);
SELECT sfopt.materialize('m', 'TABLE scratch');
CALL sfopt.refresh('missing');
CALL sfopt.refresh('src');
CALL sfopt.refresh(workers => -1);
BEGIN READ ONLY;
CALL sfopt.refresh();
ROLLBACK;
TABLE aside.relations;

-- A graph, made in another order than it is refreshed in.
SELECT sfopt.materialize('joined', 'SELECT 1 AS k, 1 AS a, 1 AS b'), sfopt.materialize('base', 'TABLE src'),
       sfopt.materialize('ratio', 'SELECT k, 100 / v AS r FROM base', 'virtual'), sfopt.materialize('passed', 'TABLE ratio', 'virtual'),
       sfopt.materialize('lefty', 'SELECT k, max(r) AS a FROM passed GROUP BY k'), sfopt.materialize('righty', 'SELECT k, min(v) AS b FROM base GROUP BY k'),
       sfopt.materialize('apart', 'SELECT count(*) FROM src');
INSERT INTO src VALUES (6, 50);
CALL sfopt.refresh('lefty');
TABLE aside.states;
-- Its first filling does not combine the new left with the old right.
SELECT sfopt.materialize('joined', 'SELECT * FROM lefty FULL JOIN righty USING (k)');
SELECT * FROM joined WHERE k = 6;
SELECT sfopt.mermaid();
SELECT sfopt.materialize('joined_definition');

-- Cycles.
SELECT sfopt.materialize('base', 'TABLE base');
SELECT sfopt.materialize('base', 'SELECT k, a AS v FROM joined');
SELECT sfopt.materialize('ratio', 'TABLE ratio', 'virtual');
SELECT sfopt.materialize('ratio', 'TABLE passed', 'virtual');
CREATE OR REPLACE VIEW base_definition AS SELECT k, a AS v FROM joined;
CALL sfopt.refresh();
SELECT sfopt.materialize('base', 'TABLE src');

-- A failure stops what is below it, and no more.
INSERT INTO src VALUES (7, 0);
CALL sfopt.refresh();
TABLE aside.states;
SELECT aside.latest('lefty'), aside.latest('joined');
SELECT (SELECT count(*) FROM joined WHERE k = 7), (SELECT count(*) FROM righty WHERE k = 7);
SELECT sfopt.materialize('m', 'TABLE passed');
UPDATE src SET v = 1 WHERE k = 7;
CALL sfopt.refresh();
SELECT * FROM joined WHERE k = 7;
SET client_min_messages = warning;
DROP TABLE base, lefty, righty, joined CASCADE;
RESET client_min_messages;

-- Inside a transaction block, a function and a handler.
BEGIN;
INSERT INTO src VALUES (8, 8);
CALL sfopt.refresh();
TABLE apart;
ROLLBACK;
TABLE apart;
CREATE FUNCTION add_and_refresh() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN INSERT INTO src VALUES (8, 8); CALL sfopt.refresh(); RETURN count FROM apart; END $$;
SELECT add_and_refresh();
DO $$ BEGIN INSERT INTO src VALUES (8, 8); CALL sfopt.refresh(); EXCEPTION WHEN division_by_zero THEN END $$;
TABLE apart;

-- A trigger that refreshes sees rows that are not logged yet, which must not count twice.
CREATE FUNCTION rebuild() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN CALL sfopt.refresh(rebuild => true); RETURN NEW; END $$;
CREATE TRIGGER early AFTER INSERT ON src EXECUTE FUNCTION rebuild();
INSERT INTO src VALUES (8, 8);
CALL sfopt.refresh();
CREATE OR REPLACE TRIGGER early BEFORE INSERT ON src FOR EACH ROW EXECUTE FUNCTION rebuild();
INSERT INTO src VALUES (8, 8), (8, 8);
DROP TRIGGER early ON src;
CALL sfopt.refresh();
SELECT count = (SELECT count(*) FROM src) FROM apart;

-- Writes that ordinary triggers miss.
SET session_replication_role = replica;
INSERT INTO src VALUES (9, 9);
RESET session_replication_role;
ALTER TABLE src DISABLE TRIGGER USER;
INSERT INTO src VALUES (9, 9);
CALL sfopt.refresh();
ALTER TABLE src DISABLE TRIGGER ALL;
INSERT INTO src VALUES (9, 9);
TABLE aside.states;
ALTER TABLE src ENABLE TRIGGER ALL;
CALL sfopt.refresh();
SELECT count = (SELECT count(*) FROM src), aside.latest('apart') FROM apart;
CREATE TABLE child () INHERITS (src);
TABLE aside.states;
DROP TABLE child;

-- In a publication.
SET client_min_messages = error;
CREATE PUBLICATION everything FOR ALL TABLES;
RESET client_min_messages;
INSERT INTO src VALUES (9, 9);
CALL sfopt.refresh();
DROP TABLE apart;
DROP PUBLICATION everything;
DELETE FROM src WHERE k > 3;

-- Settings are those of the definition, and temporary objects hide nothing.
SET TimeZone = 'Asia/Seoul';
SELECT sfopt.materialize('days', $$SELECT (timestamptz '2031-03-01 23:30+00' + k * interval '1 s')::date::text AS day, count(*) FROM src GROUP BY 1$$);
RESET TimeZone;
CREATE TEMP TABLE src (k int, v int);
CREATE TEMP TABLE pg_class (oid oid);
CREATE TEMP TABLE pg_trigger (oid oid);
INSERT INTO mart.src VALUES (3, 3);
CALL sfopt.refresh();
TABLE days;
DISCARD TEMP;
DROP TABLE days;

-- Privileges on the sources.
SET ROLE regress_ann;
SELECT sfopt.materialize('hers', 'TABLE src');
SELECT sfopt.materialize('aside.hers', 'SELECT 1');
RESET ROLE;
GRANT SELECT ON src TO regress_ann;
SET ROLE regress_ann;
SELECT sfopt.materialize('hers', 'TABLE src', 'incremental');
SELECT sfopt.materialize('hers', 'TABLE src');
SELECT refresh_mode, reason, state FROM sfopt.materializations;
RESET ROLE;
GRANT TRIGGER ON src TO regress_ann;
CALL sfopt.refresh();
REVOKE SELECT ON src FROM regress_ann;
INSERT INTO src VALUES (4, 4);
CALL sfopt.refresh();
GRANT SELECT ON src TO regress_ann;
ALTER TABLE src ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON src USING (k = 1);
SET row_security = off;
CALL sfopt.refresh();
RESET row_security;
SELECT * FROM hers ORDER BY v;
ALTER TABLE src DISABLE ROW LEVEL SECURITY;

-- A stranger.
SET ROLE regress_bob;
CALL sfopt.refresh();
CALL sfopt.refresh('hers');
SELECT sfopt.materialize('hers', 'SELECT 1');
SELECT count(*) FROM sfopt.refresh_history;
TABLE sfopt.refresh_log;
TABLE sfopt.change;
UPDATE sfopt.materialization SET mode = 'full';
CREATE TABLE his (k int);
CREATE TRIGGER forged AFTER INSERT ON his EXECUTE FUNCTION sfopt.capture_change('1', '1', '0');
ALTER TABLE his DROP k;
DROP TABLE his;
RESET ROLE;

-- Another's step counts as a table.
GRANT SELECT, TRIGGER ON hers TO regress_bob;
SET ROLE regress_bob;
SELECT sfopt.materialize('his', 'SELECT count(*) FROM hers');
CALL sfopt.refresh('his');
RESET ROLE;
DROP TABLE his;

-- Whatever the owner has written runs as the owner, and leaves nothing behind, when a superuser does the work.
SET ROLE regress_ann;
CREATE FUNCTION as_ann(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN ASSERT current_user = 'regress_ann', 'ran as another role'; RETURN $1; END $$;
CREATE DOMAIN checked AS int CHECK (as_ann(VALUE) IS DISTINCT FROM -1);
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN PERFORM mart.as_ann(1), set_config('search_path', 'aside', false); RETURN NEW; END $$;
SELECT sfopt.materialize('hers', 'SELECT as_ann(k) AS k, v FROM src WHERE as_ann(1) = 1');
ALTER TABLE hers ADD extra int DEFAULT as_ann(1), ADD CHECK (as_ann(k) > 0);
CREATE INDEX ON hers (as_ann(k));
CREATE TRIGGER meddle BEFORE INSERT ON hers FOR EACH ROW EXECUTE FUNCTION meddle();
CREATE VIEW her_reader AS SELECT k, '{1}'::checked[] FROM hers;
RESET ROLE;
INSERT INTO src VALUES (5, 5);
CALL sfopt.refresh();
SHOW search_path;
SELECT sfopt.materialize('hers', 'SELECT k, v::checked, k::checked AS c FROM src');
SELECT sfopt.materialize('hers', mode => 'virtual');
SELECT sfopt.materialize('hers');
SELECT DISTINCT relowner::regrole FROM pg_class WHERE relname LIKE 'hers%';
SET ROLE regress_ann;
CREATE CONSTRAINT TRIGGER late AFTER INSERT ON hers INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION meddle();
RESET ROLE;
CALL sfopt.refresh(rebuild => true);
DROP TRIGGER late ON hers;
SET ROLE regress_ann;
CREATE OR REPLACE VIEW hers_definition AS SELECT k, v::checked, length(set_config('role', 'none', false))::checked AS c FROM src;
RESET ROLE;
CALL sfopt.refresh();

-- Her definition does not run as the table's next owner.
ALTER TABLE hers OWNER TO regress_bob;
\set VERBOSITY default
CALL sfopt.refresh();
\set VERBOSITY terse
SELECT sfopt.materialize('hers');
DROP TABLE hers CASCADE;

-- Workers have the caller's session user.
SET SESSION AUTHORIZATION regress_ann;
SET client_min_messages = warning;
SELECT sfopt.materialize('who_' || n, 'SELECT session_user AS s, current_user AS c, pg_backend_pid() AS pid') FROM generate_series(1, 2) n;
CALL sfopt.refresh(workers => 2);
SELECT s, c, pid <> pg_backend_pid() FROM (TABLE who_1 UNION ALL TABLE who_2) AS w;
RESET SESSION AUTHORIZATION;

DROP SCHEMA mart CASCADE;
TABLE aside.remains;
DROP SCHEMA aside CASCADE;
DROP ROLE regress_ann, regress_bob;
