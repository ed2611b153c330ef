-- Clustering keys, depth and reclustering.
\a\t
\set VERBOSITY terse
CREATE SCHEMA clustering;
SET search_path = clustering, public;

CREATE FUNCTION depth(rel regclass, columns text[] DEFAULT NULL) RETURNS text LANGUAGE sql
RETURN (SELECT format('%s zones, %s constant, overlaps %s, depth %s', total_partition_count, total_constant_partition_count,
                      average_overlaps, average_depth) FROM sfopt.clustering_information(rel, columns));
CREATE FUNCTION digest(rel regclass, OUT result text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('SELECT count(*) || '':'' || sum(hashtext(t::text)) FROM %s t', rel) INTO result;
END $$;

-- One zone for each pair: the two rows fill a page.
CREATE TABLE pairs (x int, pad char(3000));
ALTER TABLE pairs ALTER pad SET STORAGE PLAIN;
CREATE INDEX ON pairs USING zonemap (x) WITH (pages_per_zone = 1);
CREATE FUNCTION depth_of(VARIADIC ends int[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  TRUNCATE pairs;
  INSERT INTO pairs SELECT unnest(ends), '';
  RETURN depth('pairs', '{x}');
END $$;
SELECT depth('pairs', '{x}');
SELECT depth_of(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16);
SELECT depth_of(1, 10, 2, 11, 3, 12, 4, 13);
SELECT depth_of(1, 10, 5, 15, 12, 20, 30, 40);
SELECT depth_of(1, 5, 5, 5, 5, 9, NULL, NULL, 20, NULL);

-- Random ranges, against the definitions written in SQL.
SELECT bool_and(got = expected), count(DISTINCT got)
FROM generate_series(1, 20) seed,
LATERAL (SELECT array_agg(die(seed * 1000 + n, 1, 5 * seed) + n * (seed % 4) ORDER BY n) FROM generate_series(1, 80) n) e (ends),
LATERAL (WITH z AS (SELECT least(ends[n], ends[n + 1]) lo, greatest(ends[n], ends[n + 1]) hi FROM generate_series(1, 79, 2) n)
         SELECT format('40 zones, %s constant, overlaps %s, depth %s', count(*) FILTER (WHERE lo = hi),
                       avg((SELECT count(*) - 1 FROM z o WHERE o.lo <= z.hi AND o.hi >= z.lo))::float8,
                       avg((SELECT max((SELECT count(*) FROM z o WHERE p BETWEEN o.lo AND o.hi)) FROM generate_series(lo, hi) p))::float8)
         FROM z) x (expected),
depth_of(VARIADIC ends) got;

-- A key can be judged before it is chosen.
CREATE TABLE "Shuffled" (id int PRIMARY KEY, "Day" date, kind text, junk int, body text);
INSERT INTO "Shuffled" SELECT n, date '2030-01-01' + n / 10, pick(n, 1, '{a, b, c}'::text[]), n, CASE WHEN n % 5000 = 0 THEN noise(n, 9000) END
FROM generate_series(1, 40000) n ORDER BY die(n, 2, 1000000), n;
ALTER TABLE "Shuffled" DROP junk, ADD late int DEFAULT 5;
CREATE INDEX ON "Shuffled" (lower(kind), id) WHERE id % 2 = 0;
CREATE TABLE child (id int REFERENCES "Shuffled" ON DELETE CASCADE);
INSERT INTO child SELECT generate_series(1, 40000, 100);
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'a trigger fired'; END $$;
CREATE TRIGGER refuse BEFORE INSERT OR UPDATE OR DELETE ON "Shuffled" FOR EACH ROW EXECUTE FUNCTION refuse();
SET default_statistics_target = 200;
ANALYZE "Shuffled";
SELECT * FROM sfopt.clustering_information('"Shuffled"', '{Day}');
SELECT cluster_by_keys, notes FROM sfopt.clustering_information('"Shuffled"', '{kind}');
SELECT cluster_by_keys, notes FROM sfopt.clustering_information('"Shuffled"', '{ID, "\"Day\" + 1"}');
SELECT depth('"Shuffled"');

-- Reclustering changes the places of rows and nothing else.
SELECT sfopt.set_clustering_key('"Shuffled"', '{id}');
SELECT indexdef FROM pg_indexes WHERE schemaname = 'clustering' AND indexdef ~ 'clustering_key';
SELECT digest('"Shuffled"') AS before \gset
SELECT depth('"Shuffled"');
CALL outlive_snapshots();
CALL sfopt.recluster('"Shuffled"');
SELECT depth('"Shuffled"'), digest('"Shuffled"') = :'before', (SELECT count(*) FROM child), sfopt.check_zonemap('"Shuffled_id_idx"');
SET enable_seqscan = off;
SELECT count(*), sum(length(body)) FROM "Shuffled" WHERE lower(kind) > '' AND id % 2 = 0;
SELECT count(*) FROM child JOIN "Shuffled" USING (id);
RESET enable_seqscan;
CALL sfopt.recluster('"Shuffled"');
DROP TRIGGER refuse ON "Shuffled";

-- Another key replaces the first, and runs reuse the space that earlier ones freed.
SELECT pg_relation_size('"Shuffled"') AS size \gset
SELECT sfopt.set_clustering_key('"Shuffled"', '{kind, Day}');
CALL sfopt.recluster('"Shuffled"');
SELECT cluster_by_keys, average_depth <= 2 FROM sfopt.clustering_information('"Shuffled"');
CALL sfopt.recluster('"Shuffled"');
SELECT sfopt.set_clustering_key('"Shuffled"', '{"id % 1000", id}');
CALL sfopt.recluster('"Shuffled"');
SELECT sfopt.set_clustering_key('"Shuffled"', '{id}');
CALL sfopt.recluster('"Shuffled"');
SELECT depth('"Shuffled"'), digest('"Shuffled"') = :'before', pg_relation_size('"Shuffled"') <= 1.1 * :size;
SELECT count(*) FILTER (WHERE indexdef ~ 'zonemap'), count(*) FILTER (WHERE indexdef ~ 'clustering_key') FROM pg_indexes WHERE tablename = 'Shuffled';

-- The key follows renames and rewrites, and NULL drops it.
ALTER TABLE "Shuffled" RENAME TO sorted;
ALTER TABLE sorted RENAME id TO number;
VACUUM FULL sorted;
REINDEX TABLE CONCURRENTLY sorted;
SELECT cluster_by_keys FROM sfopt.clustering_information('sorted');
SELECT sfopt.set_clustering_key('sorted', NULL);
CALL sfopt.recluster('sorted');

-- Late rows are sorted among themselves, and merged in only where that is cheap.
CREATE TABLE log (n int, pad char(200) DEFAULT '');
CREATE INDEX ON log USING zonemap (pad, n) WITH (pages_per_zone = 2);
SELECT sfopt.set_clustering_key('log', '{n}');
INSERT INTO log SELECT 2 * n FROM generate_series(1, 13600) n;
INSERT INTO log SELECT 2 * die(n, 3, 13600) + 1 FROM generate_series(1, 680) n;
SELECT average_depth > 8 FROM sfopt.clustering_information('log');
CALL sfopt.recluster('log');
SELECT round(average_depth) FROM sfopt.clustering_information('log');
CALL sfopt.recluster('log');
TRUNCATE log;
INSERT INTO log SELECT 2 * n FROM generate_series(1, 13600) n;
INSERT INTO log SELECT 2 * (n * 37 % 340) + 1 FROM generate_series(1, 340) n;
CALL sfopt.recluster('log');
SELECT depth('log');

-- A budget limits each call, and calls add up.
TRUNCATE log;
INSERT INTO log SELECT n FROM generate_series(1, 2720) n ORDER BY die(n, 4, 1000000), n;
CALL sfopt.recluster('log', 10 * 2 * 8192);
SELECT average_depth BETWEEN 25 AND 35 FROM sfopt.clustering_information('log');
SET client_min_messages = warning;
DO $$ BEGIN FOR i IN 1 .. 20 LOOP CALL sfopt.recluster('log', 10 * 2 * 8192); END LOOP; END $$;
RESET client_min_messages;
SELECT average_depth <= 3, (SELECT count(DISTINCT n) = count(*) AND count(*) = 2720 FROM log) FROM sfopt.clustering_information('log');

-- Few distinct values leave a high depth, but nothing more to move.
TRUNCATE log;
INSERT INTO log SELECT nullif(n % 4, 0) FROM generate_series(1, 2720) n;
CALL sfopt.recluster('log');
CALL sfopt.recluster('log');
SELECT depth('log');

-- Constraints that look at other rows, and columns that are generated, dropped, missing or out of line.
CREATE TABLE various (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, k int, span int4range, twice int GENERATED ALWAYS AS (2 * k) STORED,
                      gone text, body text, EXCLUDE USING gist (span WITH &&)) WITH (fillfactor = 20);
INSERT INTO various (id, k, span, gone, body) SELECT n, die(n, 5, 100000), int4range(n, n + 1), noise(n, 4000), noise(-n, 4000) FROM generate_series(1, 200) n;
ALTER TABLE various DROP gone, ADD late text DEFAULT 'late';
CREATE INDEX ON various USING zonemap (twice) WITH (pages_per_zone = 1, clustering_key = '1');
SELECT digest('various') AS before, pg_table_size('various') AS size \gset
-- A budget counts the values that are out of line.
CALL sfopt.recluster('various', :size / 4);
SELECT pg_table_size('various') BETWEEN 1.1 * :size AND 1.4 * :size;
CALL sfopt.recluster('various');
SELECT digest('various') = :'before', average_depth <= 2, total_partition_count < 20 FROM sfopt.clustering_information('various');

-- Such values can take any time to move, so a batch may end within a page.
CREATE TABLE slow (k int, body text, pad char(2000) DEFAULT '') WITH (toast_tuple_target = 4000);
ALTER TABLE slow ALTER pad SET STORAGE PLAIN;
INSERT INTO slow SELECT n % 3 * 3 + n / 3, noise(n, 9000) FROM generate_series(0, 8) n;
CREATE FUNCTION dawdle(k int) RETURNS int LANGUAGE sql IMMUTABLE
AS $$SELECT k FROM pg_sleep(CASE WHEN current_query() LIKE 'CALL%' AND k = 0 THEN 0.11 ELSE 0 END)$$;
CREATE INDEX ON slow (dawdle(k));
CREATE INDEX ON slow USING zonemap (k) WITH (pages_per_zone = 1, clustering_key = '1');
CALL sfopt.recluster('slow');
SELECT a.ctid, b.ctid, a.xmin = b.xmin FROM slow a, slow b WHERE a.k = 0 AND b.k = 1;

-- Partitions go one at a time, whatever their columns' order, and new ones get the key.
CREATE TABLE parted (part int, v text COLLATE "POSIX") PARTITION BY LIST (part);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
SELECT sfopt.set_clustering_key('parted', '{v}');
CREATE TABLE parted_2 PARTITION OF parted FOR VALUES IN (2);
CREATE TABLE parted_3 (v text COLLATE "POSIX", part int);
CREATE INDEX ON parted_3 USING zonemap (v);
ALTER TABLE parted ATTACH PARTITION parted_3 FOR VALUES IN (3);
INSERT INTO parted SELECT 1 + n % 3, md5(n::text) || repeat('x', 50) FROM generate_series(1, 15000) n;
SELECT depth('parted');
CALL sfopt.recluster('parted');
SELECT depth('parted');
SELECT sfopt.set_clustering_key('parted_3', '{part}');
SELECT sfopt.suspend_recluster('parted');
SELECT relname, reloptions FROM pg_class WHERE relname ~ '^parted.*idx' ORDER BY 1;
SELECT sfopt.resume_recluster('parted'), sfopt.set_clustering_key('parted', NULL);
SELECT count(reloptions) FROM pg_class WHERE relname ~ '^parted.*idx';

-- A table is described by its own key, whatever keys its partitions came with.
ALTER TABLE parted DETACH PARTITION parted_3;
SELECT sfopt.set_clustering_key('parted_3', '{v}'), sfopt.set_clustering_key('parted', '{part}');
ALTER TABLE parted ATTACH PARTITION parted_3 FOR VALUES IN (3);
SELECT depth('parted'), depth('parted', '{parted.part}');

-- A generated column is virtual where the server has those.
DO $$ BEGIN EXECUTE 'ALTER TABLE various ADD half int GENERATED ALWAYS AS (k / 2) ' ||
                    CASE WHEN current_setting('server_version_num')::int < 180000 THEN 'STORED' ELSE 'VIRTUAL' END; END $$;
SELECT depth('various', '{half}') = depth('various', '{k / 2}');

-- What is refused.
CREATE TABLE odd (a int, ts timestamptz, doc json);
CREATE VIEW view AS TABLE odd;
SELECT sfopt.set_clustering_key('odd', '{nothing}');
SELECT sfopt.set_clustering_key('odd', '{doc}');
SELECT sfopt.set_clustering_key('odd', '{ts::date}');
SELECT sfopt.set_clustering_key('odd', '{a + random()}');
SELECT sfopt.set_clustering_key('odd', '{sum(a)}');
SELECT sfopt.set_clustering_key('odd', '{(SELECT 1)}');
SELECT sfopt.set_clustering_key('odd', '{1}');
SELECT sfopt.set_clustering_key('odd', '{a, A}');
SELECT sfopt.set_clustering_key('odd', '{a DESC}');
SELECT sfopt.set_clustering_key('odd', '{"a, ts"}');
SELECT sfopt.set_clustering_key('odd', '{a FROM odd}');
SELECT sfopt.set_clustering_key('odd', '{"a); DROP TABLE odd; --"}');
SELECT sfopt.set_clustering_key('odd', '{""}');
SELECT sfopt.set_clustering_key('odd', '{}');
SELECT sfopt.set_clustering_key('odd', '{a, NULL}');
SELECT sfopt.set_clustering_key('view', '{a}');
SELECT sfopt.set_clustering_key(NULL, '{a}');
SELECT sfopt.suspend_recluster('odd');
CALL sfopt.recluster('log', 0);
BEGIN;
CALL sfopt.recluster('log');
ROLLBACK;
SET client_min_messages = error;
CREATE PUBLICATION everything FOR TABLES IN SCHEMA clustering;
RESET client_min_messages;
CALL sfopt.recluster('log');
DROP PUBLICATION everything;
ALTER INDEX log_pad_n_idx SET (clustering_key = '7');
CALL sfopt.recluster('log');
ALTER INDEX log_pad_n_idx SET (clustering_key = '2,1,2');
CALL sfopt.recluster('log');
SELECT sfopt.set_clustering_key('log', '{n}');

-- This one is false the first time, although it claims to be immutable.
CREATE FUNCTION again() RETURNS bool LANGUAGE plpgsql IMMUTABLE
AS $$ BEGIN RETURN coalesce(current_setting('test.called', true), '') = set_config('test.called', 'yes', true); END $$;
CREATE FUNCTION tell(secret text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RAISE 'a hidden column was read'; END $$;

CREATE ROLE regress_sfopt_reader;
GRANT USAGE ON SCHEMA clustering TO regress_sfopt_reader;
GRANT SELECT (n) ON log TO regress_sfopt_reader;
SET ROLE regress_sfopt_reader;
SELECT depth('log');
SELECT depth('log', '{pad}');
SELECT depth('log', '{CASE WHEN again() THEN tell(pad) ELSE n END}') = depth('log');
SELECT sfopt.set_clustering_key('log', NULL);
SELECT sfopt.suspend_recluster('log');
CALL sfopt.recluster('log');
RESET ROLE;
ALTER TABLE log ENABLE ROW LEVEL SECURITY;
SET ROLE regress_sfopt_reader;
SELECT depth('log');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA clustering CASCADE;
DROP ROLE regress_sfopt_reader;
