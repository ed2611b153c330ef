-- How a zone map is built and keeps itself true.  Tables that are vacuumed are
-- temporary, so that no other session can keep their pages from being all-visible.
\set ECHO none
\i test/zone_storage.sql
\set ECHO all
\pset format unaligned
\pset tuples_only on

-- Ten rows fill a page, and twenty a zone.
CREATE TABLE model (a int, b int, pad char(740) DEFAULT '');
ALTER TABLE model ALTER pad SET STORAGE PLAIN;
CREATE TEMP TABLE t (LIKE model INCLUDING ALL);
CREATE INDEX i ON t USING zonemap (a, b) WITH (pages_per_zone = 2);
CREATE TEMP VIEW bounds AS SELECT zone, state, row_count, min_values, max_values, null_counts, sums FROM sfopt.zones('i');
SELECT states('i'), ask('SELECT count(*) FROM t WHERE a = 1');

-- Writers summarize the zones that they leave, and VACUUM the rest.
INSERT INTO t SELECT n, n % 7 FROM generate_series(1, 50) n;
SELECT states('i'), ask('SELECT b FROM t WHERE a = 25');
DO $$ BEGIN FOR n IN 51 .. 90 LOOP INSERT INTO t VALUES (n, 0); END LOOP; END $$;
SELECT states('i'), ask('SELECT b FROM t WHERE a = 65');
ANALYZE t;
SELECT states('i');
VACUUM t;
SELECT states('i'), ask('SELECT count(*), sum(a), max(b) FROM t');
TABLE bounds;

-- A DELETE leaves the bounds, and VACUUM tightens them.
DELETE FROM t WHERE a BETWEEN 15 AND 40;
SELECT states('i'), ask('SELECT count(*), sum(a), max(a) FROM t WHERE a < 70');
VACUUM (INDEX_CLEANUP off) t;
SELECT states('i'), ask('SELECT count(*), sum(a), max(a) FROM t WHERE a < 70');
VACUUM t;
SELECT states('i'), ask('SELECT count(*), sum(a), max(a) FROM t WHERE a < 70');
TABLE bounds LIMIT 2;

-- Refilling widens a zone a few times, and then opens it.
INSERT INTO t VALUES (1000, NULL);
SELECT states('i'), ask('SELECT a FROM t WHERE b IS NULL'), ask('SELECT a FROM t WHERE a > 500');
INSERT INTO t SELECT n, 1 FROM generate_series(1001, 1080) n;
SELECT states('i'), ask('SELECT count(*) FROM t WHERE a > 500');

-- Rolled back rows, and updates that stay on their page.
VACUUM t;
BEGIN;
INSERT INTO t VALUES (-5, -5);
SELECT ask('SELECT b FROM t WHERE a < 0');
ROLLBACK;
SELECT ask('SELECT min(a), count(*) FROM t');
DELETE FROM t WHERE a IN (41, 42, 61);
VACUUM t;
UPDATE t SET a = -43 WHERE a = 43 RETURNING ctid;
UPDATE t SET pad = 'changed' WHERE a = 62 RETURNING ctid;
SELECT states('i'), ask('SELECT b FROM t WHERE a < 0'), ask('SELECT min(a), sum(a), count(*) FROM t');
VACUUM t;
SELECT states('i'), ask('SELECT min(a), sum(a), count(*) FROM t');

CREATE UNIQUE INDEX t_key ON t (a);
INSERT INTO t VALUES (1, 0), (2000, 77) ON CONFLICT (a) DO UPDATE SET b = 99;
INSERT INTO t VALUES (2, 88) ON CONFLICT DO NOTHING;
MERGE INTO t USING (VALUES (3), (3000)) v (a) ON t.a = v.a WHEN MATCHED THEN UPDATE SET b = 55 WHEN NOT MATCHED THEN INSERT VALUES (v.a, 66);
SELECT states('i'), ask('SELECT a, b FROM t WHERE b > 50');
DROP INDEX t_key;

-- VACUUM cuts the table short, in the middle of a zone, and it grows again.
DELETE FROM t WHERE ctid >= '(3,0)';
VACUUM t;
SELECT states('i'), ask('SELECT count(*), max(a) FROM t');
INSERT INTO t SELECT n, 2 FROM generate_series(5001, 5070) n;
SELECT states('i'), ask('SELECT count(*), max(a) FROM t'), ask('SELECT b FROM t WHERE a = 5035');

-- Open, all NULL, partly NULL and empty are four states.
TRUNCATE t;
INSERT INTO t VALUES (NULL, NULL);
CREATE TEMP VIEW nulls AS SELECT states('i'), ask('SELECT count(*) FROM t WHERE a IS NULL') AS is_null,
                                 ask('SELECT count(*) FROM t WHERE a IS NOT NULL') AS not_null, ask('SELECT b FROM t WHERE a = 1');
TABLE nulls;
VACUUM t;
TABLE nulls;
INSERT INTO t VALUES (1, 1);
TABLE nulls;
DELETE FROM t;
VACUUM (TRUNCATE off) t;
TABLE nulls;
TABLE bounds;
INSERT INTO t VALUES (NULL, NULL);
INSERT INTO t VALUES (1, 1);
TABLE nulls;

-- COPY fills many pages before the index hears of them.  Like a rewrite, it can leave blank ones at the end.
SELECT current_setting('data_directory') || '/zone_index.data' AS file \gset
COPY (SELECT n, n % 7 FROM generate_series(1, 1210) n) TO :'file';
TRUNCATE t;
COPY t (a, b) FROM :'file';
SELECT left(states('i'), 60), ask('SELECT b FROM t WHERE a = 777');
BEGIN;
TRUNCATE t;
COPY t (a, b) FROM :'file' (FREEZE);
SELECT left(states('i'), 60), ask('SELECT count(*), sum(a) FROM t');
ANALYZE t;
SELECT left(states('i'), 60), ask('SELECT count(*), sum(a) FROM t');
COPY t (a, b) FROM :'file' (FREEZE);
SELECT ask('SELECT count(*), sum(a) FROM t'), ask('SELECT b FROM t WHERE a = 777');
COMMIT;

-- Churn reuses the index's space, filters included.
TRUNCATE t;
INSERT INTO t SELECT die(n, 1, 1000000), n FROM generate_series(1, 400) n;
SELECT unnest(ARRAY['UPDATE t SET a = die(a, 2, 1000000) WHERE b % 2 = 0', 'VACUUM t']) FROM generate_series(1, 2) \gexec
SELECT pg_relation_size('i') AS size \gset
\set ECHO none
SELECT unnest(ARRAY['UPDATE t SET a = die(a, 2, 1000000) WHERE b % 2 = 0', 'VACUUM t']) FROM generate_series(1, 20) \gexec
\set ECHO all
SELECT pg_relation_size('i') = :size, states('i') ~ '^e+$', count(*) > 15 FROM sfopt.zones('i') WHERE bloom_bytes[1] > 0;

-- Rewrites and rebuilds.
TRUNCATE t;
INSERT INTO t SELECT n, -n FROM generate_series(1, 80) n;
CREATE TEMP VIEW probe AS SELECT states('i'::text::regclass), ask('SELECT b FROM t WHERE a = 25');
DELETE FROM t WHERE a <= 20;
VACUUM FULL t;
TABLE probe;
CREATE INDEX t_order ON t (b);
CLUSTER t USING t_order;
DROP INDEX t_order;
TABLE bounds;
SELECT relname, reltuples FROM pg_class WHERE oid IN ('t'::regclass, 'i'::regclass) ORDER BY 1;
ALTER INDEX i SET (pages_per_zone = 1);
TABLE probe;
BEGIN;
REINDEX INDEX i;
INSERT INTO t VALUES (25, 0);
TABLE probe;
ROLLBACK;
INSERT INTO t VALUES (25, 1);
TABLE probe;
DROP VIEW bounds, nulls;
ALTER TABLE t ALTER a TYPE numeric;
SELECT left(states, 7), ask FROM probe;
ALTER TABLE t ADD c int DEFAULT 7, ADD d varchar(5) DEFAULT 'old', ADD ts timestamp DEFAULT '2030-01-01';
CREATE INDEX added ON t USING zonemap (c, d, ts) WITH (pages_per_zone = 2);
ALTER TABLE t DROP pad;
INSERT INTO t VALUES (0, 0, 8, 'New');
SET timezone = 'UTC';
ALTER TABLE t ALTER d TYPE text COLLATE "POSIX", ALTER ts TYPE timestamptz;
VACUUM t;
SELECT states('added'), ask('SELECT sum(c), min(d), max(d), count(ts) FROM t'), ask('SELECT a FROM t WHERE c > 7');
DROP TABLE t;

-- An index that is emptied in place, and one that forgets a subtransaction.
BEGIN;
CREATE TABLE t (LIKE model INCLUDING ALL) WITH (autovacuum_enabled = off);
CREATE INDEX i ON t USING zonemap (a) WITH (pages_per_zone = 2);
INSERT INTO t SELECT generate_series(1, 70);
ALTER INDEX i SET (pages_per_zone = 1);
TRUNCATE t;
INSERT INTO t SELECT generate_series(101, 135);
SAVEPOINT s;
TRUNCATE t;
INSERT INTO t SELECT generate_series(201, 290);
ROLLBACK TO s;
INSERT INTO t SELECT generate_series(136, 150);
COMMIT;
SELECT states('i'), ask('SELECT a FROM t WHERE a IN (5, 105, 145, 205)');
ALTER TABLE t SET UNLOGGED;
INSERT INTO t SELECT generate_series(151, 175);
SELECT left(states('i'), 7), ask('SELECT a FROM t WHERE a = 155');
ALTER TABLE t SET LOGGED;
CREATE INDEX CONCURRENTLY j ON t USING zonemap (a) WITH (pages_per_zone = 2);
DROP INDEX CONCURRENTLY i;
REINDEX INDEX CONCURRENTLY j;
SELECT left(states('j'), 4), ask('SELECT a FROM t WHERE a = 155');
DROP TABLE t;

CREATE TEMP TABLE t (LIKE model INCLUDING ALL) ON COMMIT DELETE ROWS;
CREATE INDEX i ON t USING zonemap (a, (a + die(1, 1, 5))) WITH (pages_per_zone = 1) WHERE a > die(1, 1, 1);
BEGIN;
INSERT INTO t SELECT generate_series(1, 35);
COMMIT;
BEGIN;
SELECT states('i');
INSERT INTO t SELECT generate_series(101, 125);
SELECT states('i'), ask('SELECT a FROM t WHERE a IN (5, 105)');
COMMIT;
DROP TABLE t;

-- An expression is not evaluated for a row that is dead, or outside the predicate.
CREATE TEMP TABLE t (LIKE model INCLUDING ALL);
INSERT INTO t SELECT n, n FROM generate_series(0, 38) n;
CREATE INDEX part ON t USING zonemap ((1000 / a)) WITH (pages_per_zone = 1) WHERE a > 0;
SELECT states('part'), ask('SELECT a FROM t WHERE a > 0 AND 1000 / a = 40'), ask('SELECT count(*) FROM t WHERE a > 0');
UPDATE t SET a = 500 WHERE a = 0;
SELECT states('part'), ask('SELECT a FROM t WHERE a > 0 AND 1000 / a = 2');
DROP INDEX part;
CREATE INDEX i ON t USING zonemap ((1000 / a), (t.* IS NOT NULL)) WITH (pages_per_zone = 1);
CREATE INDEX ON t USING zonemap ((1000 / b));
INSERT INTO t VALUES (0);
INSERT INTO t SELECT generate_series(41, 65);
SELECT states('i'), ask('SELECT a FROM t WHERE 1000 / a = 40');
VACUUM t;
SELECT states('i'), min_values[1], max_values[1] FROM sfopt.zones('i') WHERE zone = 0;
DROP TABLE t;

CREATE TABLE t ();
INSERT INTO t DEFAULT VALUES;
CREATE INDEX i ON t USING zonemap ((1));
SELECT min_values FROM sfopt.zones('i');
DROP TABLE t;

-- Partitions and materialized views.
CREATE TEMP TABLE t (LIKE model INCLUDING ALL) PARTITION BY RANGE (b);
CREATE TEMP TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (1);
CREATE INDEX i ON t USING zonemap (a) WITH (pages_per_zone = 1);
CREATE TEMP TABLE t2 (pad char(740), gone int, b int, a int);
ALTER TABLE t2 DROP gone, ALTER pad SET STORAGE PLAIN;
ALTER TABLE t ATTACH PARTITION t2 DEFAULT;
INSERT INTO t SELECT n, n % 2 FROM generate_series(1, 70) n;
UPDATE t SET b = 1 WHERE a = 2;
SELECT states('t1_a_idx'), states('t2_a_idx'), ask('SELECT a, b FROM t WHERE a < 4');
VACUUM t;
SELECT states('t1_a_idx'), states('t2_a_idx'), ask('SELECT count(*), sum(a) FROM t');
SELECT sfopt.zones('i');
DROP TABLE t;

CREATE MATERIALIZED VIEW m WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 600) a WITH NO DATA;
CREATE INDEX i ON m USING zonemap (a) WITH (pages_per_zone = 1);
REFRESH MATERIALIZED VIEW m;
SELECT left(states('i'), 2), ask('SELECT a FROM m WHERE a = 300');
DROP MATERIALIZED VIEW m;

-- Options: a is clustered, and b is scattered.
CREATE TEMP TABLE t AS SELECT n AS a, die(n, 1, 1000000) AS b FROM generate_series(1, 2260) n;
CREATE INDEX automatic ON t USING zonemap (a, b) WITH (pages_per_zone = 1);
CREATE INDEX always ON t USING zonemap (a, b) WITH (pages_per_zone = 1, bloom, bloom_bits = 32);
CREATE INDEX never ON t USING zonemap (a, b) WITH (pages_per_zone = 1, bloom = off);
SELECT index, bloom_bytes FROM unnest('{automatic, always, never}'::regclass[]) index, sfopt.zones(index) WHERE zone = 9;
CREATE INDEX ON t USING zonemap (a) WITH (pages_per_zone = 0);
CREATE INDEX ON t USING zonemap (a) WITH (pages_per_zone = 1025);
CREATE INDEX ON t USING zonemap (a) WITH (bloom = maybe);
CREATE INDEX ON t USING zonemap (a) WITH (bloom_bits = 33);
ALTER INDEX never SET (fillfactor = 50);

-- What the method cannot do.
CREATE UNIQUE INDEX ON t USING zonemap (a);
CREATE INDEX ON t USING zonemap (a) INCLUDE (b);
CREATE INDEX ON t USING zonemap (a DESC);
CREATE INDEX ON t USING zonemap (a NULLS FIRST);
CREATE INDEX ON t USING zonemap (a sfopt.any_ops (size = 1));
ALTER TABLE t ADD EXCLUDE USING zonemap (a WITH =);
CLUSTER t USING never;
SELECT pg_get_indexdef('always'::regclass) ~ 'USING zonemap \(a, b\) WITH';
SELECT p, pg_indexam_has_property(am.oid, p), pg_index_has_property('never', p), pg_index_column_has_property('never', 1, p)
FROM pg_am am, unnest('{can_order, can_unique, can_multi_col, can_exclude, can_include, clusterable, index_scan, bitmap_scan,
                        backward_scan, asc, orderable, distance_orderable, returnable, search_array, search_nulls}'::text[]) p
WHERE amname = 'zonemap';
SELECT pg_indexam_progress_phasename(oid, 2) IS NULL FROM pg_am WHERE amname = 'zonemap';
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'any_ops';
BEGIN;
CREATE OPERATOR CLASS int_ops FOR TYPE int USING zonemap AS OPERATOR 3 =;
SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'int_ops' AND opcnamespace = 'storage'::regnamespace;
CREATE INDEX ON t USING zonemap (a int_ops);
SET LOCAL sfopt.enabled = off;
SET LOCAL enable_seqscan = off;
SELECT a FROM t WHERE a = 5;
ROLLBACK;
DROP TABLE t;

-- Looking inside takes the right to read the columns.
CREATE TABLE t (LIKE model INCLUDING ALL) WITH (autovacuum_enabled = off);
CREATE INDEX plain ON t USING zonemap (a) WITH (pages_per_zone = 1);
CREATE INDEX computed ON t USING zonemap ((a + b)) WITH (pages_per_zone = 1);
CREATE INDEX part ON t USING zonemap (a) WITH (pages_per_zone = 1) WHERE b > 0;
CREATE INDEX tree ON t (a);
SELECT sfopt.zones('t');
SELECT sfopt.zones('tree');
SELECT sfopt.check_zonemap('modes');
SELECT sfopt.check_zonemap(0);
CREATE ROLE regress_zone_user;
GRANT USAGE ON SCHEMA storage TO regress_zone_user;
GRANT INSERT, SELECT (a) ON t TO regress_zone_user;
SET ROLE regress_zone_user;
INSERT INTO t SELECT n, n FROM generate_series(1, 25) n;
SELECT states('plain');
SELECT sfopt.zones('computed');
SELECT sfopt.check_zonemap('part');
RESET ROLE;

-- This role's writes have not passed the rows of others to an expression.
SELECT states('computed'), states('part');
GRANT SELECT ON t TO regress_zone_user;
SET ROLE regress_zone_user;
INSERT INTO t SELECT n, n FROM generate_series(1, 10) n;
SELECT states('computed'), states('part');
RESET ROLE;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON t USING (a > 100);
SET ROLE regress_zone_user;
INSERT INTO t SELECT n, n FROM generate_series(101, 110) n;
SELECT sfopt.zones('plain');
SELECT sfopt.check_zonemap('plain');
RESET ROLE;
SELECT states('plain'), states('computed');

-- The check runs expressions as the owner, so the caller's search path does not apply.
CREATE FUNCTION path_of(a int) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RAISE NOTICE '%', current_setting('search_path');
  RETURN '';
END $$;
TRUNCATE t;
CREATE INDEX paths ON t USING zonemap (path_of(a));
INSERT INTO t VALUES (1);
SELECT sfopt.check_zonemap('paths');
SHOW search_path;

SET client_min_messages = warning;
DROP SCHEMA storage CASCADE;
DROP ROLE regress_zone_user;
