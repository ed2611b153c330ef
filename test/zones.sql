-- The table of the zone map's query tests: 200 zones of one page and 10 rows.
-- Its many columns leave room for few entries on a page, so the index has several top pages.
CREATE SCHEMA zone_test;
SET search_path = zone_test, public;
SET jit = off;
CREATE TABLE t (id int, big bigint, small smallint, ts timestamptz, day date, num numeric, f8 float8, name text COLLATE "C",
                scattered int, gappy int, flag bool, plain int, pad char(640) DEFAULT '')
WITH (parallel_workers = 2, autovacuum_enabled = off);
INSERT INTO t
SELECT n, n * 10000000000, n / 10, timestamptz '2030-01-01 00:00+00' + n * interval '1 hour', date '2030-01-01' + n / 24, n / 4.0, n / 8.0,
       'n' || to_char(n, 'FM0000'), die(n, 1, 100000), CASE WHEN n NOT BETWEEN 501 AND 525 THEN n END, n > 1900, n % 7
FROM generate_series(1, 2000) n;
CREATE INDEX t_zones ON t USING zonemap (id, big, small, ts, day, num, f8, name, scattered, gappy, flag) WITH (pages_per_zone = 1);

CREATE TABLE dim (id int PRIMARY KEY, kind text, name text COLLATE "C", day date) WITH (autovacuum_enabled = off);
INSERT INTO dim SELECT n * 50, CASE WHEN n IN (3, 30) THEN 'rare' ELSE 'common' END, 'n' || to_char(n * 50, 'FM0000'), date '2030-01-01' + n
FROM generate_series(1, 50) n;

-- The same rows.  One partition has other columns and another order of them, and one is partitioned again.
CREATE TABLE parts (id int, ts timestamptz, gappy int, plain int, pad char(700) DEFAULT '') PARTITION BY RANGE (id);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES FROM (1) TO (701);
CREATE TABLE parts_2 (dropped int, plain int, gappy int, ts timestamptz, id int, pad char(700));
ALTER TABLE parts_2 DROP dropped;
ALTER TABLE parts ATTACH PARTITION parts_2 FOR VALUES FROM (701) TO (1401);
CREATE TABLE parts_3 PARTITION OF parts DEFAULT PARTITION BY RANGE (id);
CREATE TABLE parts_3_1 PARTITION OF parts_3 DEFAULT;
INSERT INTO parts SELECT id, ts, gappy, plain FROM t;
CREATE INDEX ON parts USING zonemap (id, ts, gappy) WITH (pages_per_zone = 1);

CALL outlive_snapshots();
VACUUM ANALYZE t, dim, parts;
