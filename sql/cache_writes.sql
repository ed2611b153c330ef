-- Every kind of change ends a cached result, and other changes leave it alone.
\a\t
CREATE SCHEMA cache_writes;
SET search_path = cache_writes;
SET client_min_messages = warning;
\set ECHO none
\i test/cache.sql
\set ECHO all
SET sfopt.result_cache_min_duration = 0;
SET sfopt.use_cached_result = on;

CREATE TABLE t (k int PRIMARY KEY, v int) WITH (autovacuum_enabled = off);
CREATE TABLE other (k int) WITH (autovacuum_enabled = off);
\set t 'SELECT ask(''SELECT count(*), sum(v) FROM t'');'
:t
INSERT INTO t VALUES (1, 10), (2, 20); :t
UPDATE t SET v = 11 WHERE k = 1; :t
DELETE FROM t WHERE k = 2; :t
INSERT INTO t VALUES (1, 0) ON CONFLICT (k) DO UPDATE SET v = 12; :t
MERGE INTO t USING (VALUES (3)) s (k) ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (3, 30); :t
WITH gone AS (DELETE FROM t WHERE k = 3 RETURNING k) SELECT count(*) FROM gone; :t
COPY t FROM STDIN;
4	40
\.
:t
TRUNCATE t; :t
SET sfopt.use_cached_result = off; INSERT INTO t VALUES (1, 1); SET sfopt.use_cached_result = on; :t
BEGIN; SAVEPOINT a; SAVEPOINT b; UPDATE t SET v = 2; RELEASE b; COMMIT; :t
DO $$ BEGIN UPDATE t SET v = 3; COMMIT; UPDATE t SET v = 4; ROLLBACK; END $$; :t
BEGIN; SET LOCAL track_counts = off; UPDATE t SET v = 5; SET LOCAL track_counts = on; COMMIT; :t
SET track_counts = off; UPDATE t SET v = 6; :t
UPDATE t SET v = 7; RESET track_counts; :t

-- A transaction sees its own writes, and stores none of them.
BEGIN; UPDATE t SET v = 8; :t ROLLBACK; :t

-- These change nothing that the query reads.
INSERT INTO other VALUES (1); :t
UPDATE t SET v = 0 WHERE k = 9; :t
BEGIN; SAVEPOINT a; UPDATE t SET v = 0; ROLLBACK TO a; COMMIT; :t
SELECT k FROM t FOR UPDATE; :t
VACUUM t; :t
CREATE TEMP TABLE scratch (k serial PRIMARY KEY, note text CHECK (note <> '')); ANALYZE scratch; DROP TABLE scratch; :t
ALTER TABLE other ADD w int; :t

-- Writes that the statement does not name.
CREATE TABLE child (k int REFERENCES t ON DELETE CASCADE ON UPDATE SET NULL) WITH (autovacuum_enabled = off);
INSERT INTO t VALUES (2, 2); INSERT INTO child VALUES (1), (2);
SELECT ask('TABLE child');
DELETE FROM t WHERE k = 2; SELECT ask('TABLE child');
UPDATE t SET k = 5; SELECT ask('TABLE child');
CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET v = v + 1; RETURN NULL; END';
CREATE CONSTRAINT TRIGGER bump AFTER INSERT ON other INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION bump(); :t
INSERT INTO other VALUES (2); :t
SELECT ask('TABLE child'); TRUNCATE t CASCADE; SELECT ask('TABLE child');
DROP TABLE child, other;

-- The table's definition.
INSERT INTO t VALUES (1, 1); :t
ALTER TABLE t ALTER v TYPE int USING v + 1; :t
CREATE TABLE next WITH (autovacuum_enabled = off) AS SELECT 7 AS k, 70 AS v;
BEGIN; ALTER TABLE t RENAME TO old; ALTER TABLE next RENAME TO t; COMMIT; :t
SELECT ask('SELECT to_json(t) FROM t');
ALTER TABLE t ADD w int DEFAULT 6; SELECT ask('SELECT to_json(t) FROM t');

-- Partitions.  One that is pruned does not count.
CREATE TABLE parts (k int, v int) PARTITION BY LIST (k);
CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1) WITH (autovacuum_enabled = off);
CREATE TABLE part2 PARTITION OF parts FOR VALUES IN (2, 3) PARTITION BY LIST (k);
CREATE TABLE part22 PARTITION OF part2 FOR VALUES IN (2) WITH (autovacuum_enabled = off);
CREATE TABLE part23 WITH (autovacuum_enabled = off) AS SELECT 3 AS k, 300 AS v;
\set parts 'SELECT ask(''SELECT sum(v) FROM parts''), ask(''SELECT sum(v) FROM parts WHERE k = 1'');'
INSERT INTO parts VALUES (1, 1), (2, 20); :parts
UPDATE part22 SET v = 30; :parts
UPDATE parts SET k = 1 WHERE k = 2; :parts
ALTER TABLE part2 ATTACH PARTITION part23 FOR VALUES IN (3); :parts
ALTER TABLE part2 DETACH PARTITION part23 CONCURRENTLY; :parts
TRUNCATE part1; :parts
INSERT INTO parts VALUES (2, 2); :parts
DROP TABLE part22; :parts

-- Inheritance, where a parent without columns hears nothing of losing a child.
CREATE TABLE parent ();
\set parent 'SELECT ask(''SELECT count(*) FROM parent'');'
:parent
ALTER TABLE part23 INHERIT parent; :parent
INSERT INTO part23 VALUES (3, 3); :parent
ALTER TABLE part23 NO INHERIT parent; :parent

-- Views, and tables that only a subquery reads.
CREATE VIEW v AS SELECT k FROM t;
CREATE MATERIALIZED VIEW m WITH (autovacuum_enabled = off) AS TABLE v;
CREATE UNIQUE INDEX ON m (k);
\set views 'SELECT ask(''TABLE v''), ask(''TABLE m''), ask(''SELECT (WITH c AS (TABLE v) SELECT max(k) FROM c)'');'
:views
UPDATE t SET k = 8; :views
REFRESH MATERIALIZED VIEW m; :views
CREATE OR REPLACE VIEW v AS SELECT k + 1 AS k FROM t; :views
REFRESH MATERIALIZED VIEW CONCURRENTLY m; :views
REFRESH MATERIALIZED VIEW m WITH NO DATA; :views

-- Functions, wherever they hide.
CREATE TYPE boxed AS (n int);
CREATE FUNCTION leaf(n int) RETURNS int IMMUTABLE RETURN n + 1;
CREATE FUNCTION branch(a int, b int DEFAULT 0) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT leaf(a) + b FROM generate_series(1, 1)';
CREATE FUNCTION wrap(n int) RETURNS boxed IMMUTABLE RETURN ROW(leaf(n))::boxed;
CREATE OPERATOR ## (LEFTARG = int, RIGHTARG = int, FUNCTION = branch);
CREATE CAST (int AS boxed) WITH FUNCTION wrap;
CREATE AGGREGATE total(int) (SFUNC = branch, STYPE = int, INITCOND = 0);
CREATE VIEW calls AS SELECT leaf(k), branch(k), k ## 1 AS operator, k::boxed AS cast, total(k) OVER () FROM t;
SELECT ask('TABLE calls');
CREATE OR REPLACE FUNCTION leaf(n int) RETURNS int IMMUTABLE RETURN n + 100; SELECT ask('TABLE calls');
CREATE OR REPLACE AGGREGATE total(int) (SFUNC = branch, STYPE = int, INITCOND = 5); SELECT ask('TABLE calls');
CREATE OR REPLACE FUNCTION branch(a int, b int DEFAULT 2) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT leaf(a) + b FROM generate_series(1, 1)';
SELECT ask('TABLE calls');
ALTER FUNCTION leaf VOLATILE; SELECT ask('TABLE calls');

-- Types.
CREATE TYPE mood AS ENUM ('low');
CREATE TYPE pair AS (a int, b mood);
CREATE DOMAIN pairs AS pair[];
CREATE DOMAIN small AS int;
CREATE TABLE typed WITH (autovacuum_enabled = off) AS SELECT ARRAY[(1, 'low')::pair]::pairs AS p, 5::small AS s;
\set typed 'SELECT ask(''SELECT to_json(p), s FROM typed'');'
:typed
ALTER TYPE mood RENAME VALUE 'low' TO 'blue'; :typed
ALTER TYPE pair RENAME ATTRIBUTE a TO first; :typed
ALTER TYPE pair ADD ATTRIBUTE c int; :typed
SELECT ask('SELECT (s + 10)::small FROM typed');
ALTER DOMAIN small ADD CHECK (VALUE < 10); SELECT ask('SELECT (s + 10)::small FROM typed');

-- sfopt's own writers.
CREATE TABLE events WITH (autovacuum_enabled = off) AS SELECT n * 7919 % 20000 AS ts FROM generate_series(1, 20000) n;
CREATE INDEX ON events USING zonemap (ts) WITH (pages_per_zone = 2);
SELECT sfopt.set_clustering_key('events', '{ts}');
SELECT ask('SELECT count(*), sum(ts) FROM events');
CALL sfopt.recluster('events'); SELECT ask('SELECT count(*), sum(ts) FROM events');
SELECT FROM sfopt.materialize('totals', 'SELECT k, sum(v) FROM t GROUP BY k');
SELECT ask('TABLE totals');
INSERT INTO t VALUES (8, 1); CALL sfopt.refresh('totals'); SELECT ask('TABLE totals');

RESET ALL;
SET client_min_messages = warning;
DROP SCHEMA cache_writes CASCADE;
