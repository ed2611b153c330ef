-- Latest rows that are found by a self-join or a subquery.
\a\t
CREATE SCHEMA latest;
SET search_path = latest, public;

-- Every column but id and n has NULLs and ties.  Key 0 has only NULL times.
CREATE TABLE t (id int PRIMARY KEY, gone int, n int NOT NULL, k int, g int, ts timestamp(3), seq int, name varchar(8),
                padded bpchar, amount numeric, extra json);
INSERT INTO t
SELECT i, 0, die(i, 1, 150), nullif(die(i, 2, 30), 29), nullif(die(i, 3, 4), 0),
       CASE WHEN die(i, 2, 30) > 0 THEN timestamp '2030-01-01' + nullif(die(i, 4, 5), 0) * interval '1 day' END,
       nullif(die(i, 5, 4), 0), pick(i, 6, '{a, B, b, c, NULL}'::text[]), pick(i, 7, '{x, "x ", y, "y ", NULL}'::text[]),
       pick(i, 8, '{1, 1.0, 2, 2.00, NULL}'::numeric[]), '{}'
FROM generate_series(1, 400) i;
ALTER TABLE t DROP gone;
CREATE VIEW v AS SELECT id, k, ts, seq FROM t WHERE g > 1;
CREATE TABLE parent (LIKE t INCLUDING ALL);
CREATE TABLE child () INHERITS (parent);
INSERT INTO parent SELECT * FROM t WHERE id <= 200;
INSERT INTO child SELECT * FROM t WHERE id BETWEEN 150 AND 400;
ANALYZE t, parent, child;

CREATE FUNCTION try(query text) RETURNS text LANGUAGE sql RETURN compare(query, '{forced, small parallel}');
CREATE FUNCTION reasons(query text) RETURNS text LANGUAGE sql SET sfopt.force = on AS $$
  SELECT string_agg(reason, '; ') FROM sfopt.advise(query, run => false) WHERE pattern ~ 'min or max|newer|correlated'
$$;
CREATE FUNCTION declined(query text) RETURNS text LANGUAGE sql
RETURN concat_ws('; ', regexp_replace(compare(query, '{forced}'), '; (stock plan|Aggregate, HeapScan)$', ''), reasons(query));

-- Joins to min() or max().
SELECT try($$SELECT t.id, m.* FROM t JOIN (SELECT k, max(ts) AS ts FROM t GROUP BY k) m ON m.k = t.k AND t.ts = m.ts$$);
SELECT try($$SELECT * FROM t JOIN (SELECT min(ts) AS ts, g, k FROM t GROUP BY k, g) m USING (k, g, ts)$$);
SELECT try($$SELECT * FROM (SELECT name, max(ts) AS ts FROM t GROUP BY 1) m NATURAL JOIN t$$);
SELECT try($$SELECT t, to_jsonb(t), m::text FROM t, (SELECT k, max(name) FROM t GROUP BY k) m WHERE m.k = t.k AND m.max = t.name$$);
SELECT try($$WITH m AS (SELECT k, max(ts) AS ts FROM t GROUP BY k), f AS (SELECT id FROM t JOIN m USING (k, ts)) TABLE f$$);
SELECT try($$WITH s AS (SELECT * FROM t WHERE g = 1), m AS (SELECT k, max(ts) AS ts FROM s GROUP BY k),
                  f AS (SELECT id FROM s JOIN m USING (k, ts)) TABLE f$$);
SELECT try($$SELECT id FROM v JOIN (SELECT k, max(ts) AS ts FROM v GROUP BY k) m USING (k, ts)$$);
SELECT try($$SELECT id, d.name FROM t LEFT JOIN dims d USING (g) JOIN (SELECT k, max(ts) AS ts FROM t GROUP BY k) m USING (k, ts)$$);
SELECT try($$SELECT id, d.name FROM (SELECT k, max(ts) AS ts FROM t GROUP BY k) m JOIN dims d ON d.g = m.k JOIN t USING (k, ts)$$);
SELECT try($$SELECT m.k, count(*) FROM t JOIN (SELECT k, max(ts) AS ts FROM t GROUP BY k) m USING (k, ts) GROUP BY ROLLUP (m.k)$$);
SELECT try($$SELECT t.id, m.k FROM t JOIN (SELECT k, max(id) AS id FROM t WHERE g = 2 GROUP BY k) m USING (id)$$);
SELECT try($$SELECT id FROM parent JOIN (SELECT k, max(ts) AS ts FROM parent GROUP BY k) m USING (k, ts)$$);
SELECT try($$SELECT id FROM t JOIN (SELECT lower(name) AS l, max(n) FROM t GROUP BY 1) m ON l = lower(name) AND n = max$$);

-- Filters outside, on both sides, and on the compared columns.
SELECT try($$SELECT id FROM t JOIN (SELECT k, max(ts) AS ts FROM t GROUP BY k) m USING (k, ts) WHERE g = 1 AND m.k < 20$$);
SELECT try($$SELECT id FROM t JOIN (SELECT k, max(ts) AS ts FROM t WHERE g = 1 GROUP BY k) m USING (k, ts) WHERE g = 1$$);
SELECT try($$SELECT id FROM t JOIN (SELECT k, max(ts) AS ts FROM t WHERE ts < '2030-01-04' GROUP BY k) m USING (k, ts)$$);

-- IN and =.
SELECT try($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k)$$);
SELECT try($$SELECT id FROM t WHERE (padded, amount) IN (SELECT padded, max(amount) FROM t GROUP BY padded)$$);
SELECT try($$SELECT id FROM t WHERE id IN (SELECT max(id) FROM t WHERE seq > 1 GROUP BY k, g)$$);
SELECT try($$SELECT id FROM t WHERE ts = (SELECT max(ts) FROM t u WHERE u.k = t.k)$$);
SELECT try($$SELECT id FROM t WHERE (SELECT min(name) FROM t u WHERE t.k = u.k AND u.g = t.g) = name$$);
SELECT try($$SELECT id FROM t WHERE id = (SELECT max(id) FROM t u WHERE u.k = t.k AND u.g = 1)$$);
SELECT try($$SELECT id FROM t WHERE ts IN (SELECT max(ts) FROM t u WHERE u.k = t.k GROUP BY u.k)$$);
SELECT try($$SELECT g, (SELECT count(*) FROM t WHERE t.g = d.g AND (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k)) FROM dims d$$);
SELECT try($$WITH m AS (SELECT max(ts) AS ts, count(*), k FROM t GROUP BY k) SELECT id FROM t WHERE (k, ts) IN (SELECT k, ts FROM m)$$);
SELECT try($$WITH s AS (TABLE t), m AS (SELECT k, max(ts) FROM s GROUP BY k) SELECT id FROM s WHERE (k, ts) IN (TABLE m)$$);
SELECT try($$SELECT id FROM t JOIN (SELECT ts, k FROM (SELECT k, max(ts) AS ts FROM t GROUP BY k) s) m USING (k, ts)$$);

-- Near misses.
SELECT declined($$SELECT id FROM t WHERE k IN (SELECT k FROM (SELECT k, max(ts) FROM t GROUP BY k) m)$$);
SELECT declined($$SELECT id FROM t WHERE n IN (SELECT max(n) FROM t GROUP BY k)$$);
SELECT declined($$SELECT id FROM parent WHERE id IN (SELECT max(id) FROM parent GROUP BY k)$$);
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t WHERE g = 1 GROUP BY k)$$);
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k, g)$$);
SELECT declined($$SELECT id FROM t WHERE (g, ts) IN (SELECT k, max(ts) FROM t GROUP BY k)$$);
SELECT declined($$SELECT id FROM t WHERE (k, ts) NOT IN (SELECT k, max(ts) FROM t GROUP BY k)$$);
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k) OR g = 1$$);
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FILTER (WHERE g = 1) FROM t GROUP BY k)$$);
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k HAVING count(*) > 13)$$);
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k ORDER BY k LIMIT 3)$$);
SELECT declined($$SELECT id FROM t WHERE ts = (SELECT max(ts) FROM t u WHERE u.k = t.k GROUP BY u.g)$$);
SELECT declined($$SELECT id FROM parent WHERE (k, ts) IN (SELECT k, max(ts) FROM ONLY parent GROUP BY k)$$);
SELECT declined($$SELECT ctid FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k)$$);
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k) FOR UPDATE$$);
SELECT declined($$SELECT id FROM t LEFT JOIN (SELECT k, max(ts) AS ts FROM t GROUP BY k) m USING (k, ts)$$);
SELECT declined($$SELECT id, c FROM t JOIN (SELECT k, max(ts) AS ts, count(*) AS c FROM t GROUP BY k) m USING (k, ts)$$);
SELECT declined($$SELECT id FROM t JOIN (SELECT k, max(amount) AS amount FROM t GROUP BY k) m USING (k, amount)$$);
SELECT declined($$SELECT id FROM (SELECT k, max(ts) AS ts FROM t GROUP BY k) m LEFT JOIN dims d ON d.g = m.k JOIN t USING (k, ts)$$);
SELECT declined($$SELECT id FROM dims LEFT JOIN t USING (g) WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k)$$);

-- No newer row, in both spellings.  seq can be NULL, and n and id cannot.
SELECT newer, try(format('SELECT id FROM t WHERE NOT EXISTS (SELECT 1 FROM t u WHERE u.k = t.k AND (%s) LIMIT 1)', newer)),
       try(format('SELECT t.id, u.* FROM t LEFT JOIN t u ON (%s) AND t.k = u.k WHERE u.id IS NULL AND t.g > 1', newer))
FROM unnest(ARRAY['u.ts > t.ts', 't.n > u.n', 'u.name > t.name AND u.padded = t.padded', 'u.amount > t.amount',
                  '(u.ts, u.id) > (t.ts, t.id)', '(t.ts, t.seq, t.g) < (u.ts, u.seq, u.g)',
                  'u.ts > t.ts OR u.ts = t.ts AND u.seq < t.seq',
                  'u.seq < t.seq AND u.ts = t.ts OR u.ts > t.ts OR u.ts = t.ts AND u.seq = t.seq AND u.id > t.id',
                  'u.ts > t.ts OR u.ts = t.ts AND (u.n / 50 > t.n / 50)',
                  'u.ts > t.ts OR u.ts = t.ts AND (u.seq > t.seq OR u.seq = t.seq AND u.n > t.n)',
                  'u.ts >= t.ts', '(u.ts, u.id) >= (t.ts, t.id)', 'u.ts > t.ts OR u.seq > t.seq', 'u.ts > t.ts AND u.seq > t.seq',
                  'u.ts > t.ts OR u.seq = t.seq AND u.id > t.id', 'u.ts > t.ts AND u.g = 1', 'u.ts > t.ts AND t.g = 1',
                  'u.n > t.id']) newer;
SELECT try($$SELECT id FROM t WHERE g = 1 AND NOT EXISTS (SELECT FROM t u WHERE u.k = t.k AND u.ts > t.ts AND u.g = 1)$$);
SELECT try($$SELECT id FROM t WHERE NOT EXISTS (SELECT FROM t u WHERE u.ts > t.ts)$$);
SELECT try($$SELECT id FROM t WHERE NOT EXISTS (SELECT FROM t u WHERE u.n = t.n AND u.id > t.id)$$);
SELECT try($$SELECT v.id FROM v LEFT JOIN v u ON u.k = v.k AND (u.ts, u.id) > (v.ts, v.id) WHERE u.ts IS NULL$$);
SELECT declined($$SELECT t.id FROM t LEFT JOIN t u ON u.k = t.k AND (u.ts, u.seq) > (t.ts, t.seq) WHERE u.seq IS NULL$$);
SELECT declined($$SELECT id FROM t WHERE NOT EXISTS (SELECT count(*) FROM t u WHERE u.k = t.k AND u.ts > t.ts)$$);
SELECT declined($$SELECT id FROM t WHERE NOT EXISTS (SELECT FROM t u WHERE u.k = t.k AND u.ts > t.ts LIMIT 0)$$);
SELECT declined($$SELECT id FROM t WHERE NOT EXISTS (SELECT FROM t u WHERE u.k = t.k AND u.ts > t.ts OFFSET 1)$$);

-- Counting the newer rows.
SELECT test, try(format('SELECT id FROM t WHERE ' || test, format('(SELECT count(*) FROM t u WHERE u.k = t.k AND %s)', newer)))
FROM (VALUES ('%s < 3', 'u.ts > t.ts'), ('2 >= %s', '(u.ts, u.id) > (t.ts, t.id)'), ('%s = 0', '(u.ts, u.seq) > (t.ts, t.seq)'),
             ('%s < 3', '(u.ts, u.seq) > (t.ts, t.seq)'), ('%s = 1', 'u.n > t.n'), ('%s > 1', 'u.n > t.n'), ('%s < 0', 'u.n > t.n'),
             ('%s <> 0', 'u.n > t.n')) s (test, newer);

-- Correlated subqueries.
SELECT try($$SELECT id FROM t WHERE n = (SELECT n FROM t u WHERE u.k = t.k ORDER BY ts DESC, id LIMIT 1)$$);
SELECT try($$SELECT id FROM t WHERE id IN (SELECT id FROM t u WHERE u.k = t.k ORDER BY ts DESC NULLS LAST, id LIMIT 3)$$);
SELECT try($$SELECT id FROM t WHERE ts < (SELECT max(ts) FROM t u WHERE u.k = t.k AND u.g = 1) OR g IS NULL$$);
SELECT try($$SELECT g, (SELECT name FROM t WHERE t.g = d.g::bigint ORDER BY ts, id LIMIT 1), (SELECT max(ts) FROM t WHERE t.g = d.g),
                    coalesce((SELECT 1 FROM v WHERE v.k = d.g AND v.seq = d.g ORDER BY id LIMIT 1), 0) FROM dims d$$);
SELECT try($$SELECT a.g, b.g, (SELECT coalesce(seq, -1) FROM t WHERE t.g = b.g AND a.g < 3 ORDER BY id LIMIT 1), rank() OVER (ORDER BY a.g)
             FROM dims a FULL JOIN dims b ON a.g = b.g + 1$$);
SELECT try($$SELECT g, count(*) FROM t WHERE id = (SELECT id FROM t u WHERE u.k = t.k ORDER BY n, id LIMIT 1) GROUP BY g$$);
SELECT try($$WITH s AS (TABLE t) SELECT (SELECT min(n) FROM s WHERE s.g = d.g), (SELECT max(name) FROM s WHERE s.g = d.g) FROM dims d$$);
SELECT try($$SELECT * FROM dims d LEFT JOIN LATERAL (SELECT id, 1 AS one, ts IS NULL AS untimed FROM t WHERE t.g = d.g AND seq > 1
                                                     ORDER BY ts DESC, id LIMIT 3) r ON id > 50$$);
SELECT try($$SELECT d.g, r.* FROM dims d, LATERAL (SELECT * FROM t WHERE t.g = d.g ORDER BY n FETCH FIRST 4 ROWS WITH TIES) r$$);
SELECT declined($$SELECT d.g, array_agg(id) FROM dims d, LATERAL (SELECT id FROM t WHERE t.g = d.g ORDER BY n, id LIMIT 4) r GROUP BY 1$$);
SELECT declined($$SELECT (SELECT id FROM t WHERE t.g = d.g ORDER BY id LIMIT 2) FROM dims d$$);
SELECT declined($$SELECT (SELECT id FROM t WHERE t.g = d.g ORDER BY id LIMIT 1 OFFSET 1) FROM dims d$$);
SELECT declined($$SELECT (SELECT id FROM t WHERE t.g = d.g AND t.k < d.g ORDER BY id LIMIT 1) FROM dims d$$);
SELECT declined($$SELECT (SELECT id FROM t WHERE t.g = d.g ORDER BY 1 / (t.g - 2), id LIMIT 1) FROM dims d WHERE g <> 2$$);
SELECT declined($$SELECT (SELECT 6 / (t.g - 2) FROM t WHERE t.g = d.g ORDER BY id LIMIT 1) FROM dims d WHERE g <> 2$$);
SELECT declined($$SELECT (SELECT id FROM t WHERE t.g = d.g AND random() < 2 ORDER BY id LIMIT 1) FROM dims d$$);
SELECT declined($$SELECT (SELECT id FROM t WHERE t.g = d.g ORDER BY id LIMIT 1), count(*) FROM dims d GROUP BY ROLLUP (g)$$);
SELECT declined($$SELECT id FROM t WHERE id NOT IN (SELECT seq FROM t u WHERE u.k = t.k ORDER BY id LIMIT 3)$$);
SELECT try($$SELECT (SELECT max(ts) FROM t WHERE t.g = d.g GROUP BY t.g LIMIT 1) FROM dims d$$);
SELECT declined($$SELECT (SELECT max(ts) FROM t WHERE t.g = d.g GROUP BY t.k) FROM dims d$$);

-- An expression in a view or CTE that fails for another key.
SELECT declined(format('WITH s AS %s (SELECT g, id, 6 / (g - 2) AS risky FROM t)
                        SELECT (SELECT %s FROM s WHERE s.g = d.g ORDER BY id LIMIT 1) %s FROM dims d WHERE g <> 2', how, output, again))
FROM (VALUES ('', 'risky', ''), ('', 'id', ''), ('NOT MATERIALIZED', 'risky', ', (SELECT count(*) FROM s)')) s (how, output, again);

-- Partitions, a view of the max, a key that determines other columns, recursion, and a lookup within a lookup.
CREATE TABLE parted (LIKE t) PARTITION BY HASH (id);
CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE part1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parted TABLE t;
CREATE VIEW newest AS SELECT k, max(ts) AS ts FROM t GROUP BY k;
SELECT try($$SELECT a FROM parted a LEFT JOIN parted b ON b.k = a.k AND (b.ts, b.id) > (a.ts, a.id) WHERE b.id IS NULL$$);
SELECT try($$SELECT t.id, t.name, count(*) FROM t JOIN newest USING (k, ts) GROUP BY t.id$$);
SELECT try($$WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT (SELECT id FROM t WHERE t.k = r.n ORDER BY id LIMIT 1) FROM r) TABLE r$$);
SELECT try($$SELECT (SELECT (SELECT id FROM t WHERE t.k = u.k AND t.g = d.g ORDER BY n, id LIMIT 1) FROM t u WHERE u.id = d.g) FROM dims d$$);
SELECT try($$SELECT d.g, s.* FROM dims d LEFT JOIN (SELECT g, (SELECT max(ts) FROM t WHERE t.k = e.g) FROM dims e) s ON s.g = d.g + 1$$);
SELECT try($$SELECT a.g, r.* FROM dims a LEFT JOIN (dims b LEFT JOIN LATERAL (SELECT id, a.g AS outer_g FROM t WHERE t.g = b.g AND t.k = a.g
                                                                              ORDER BY id LIMIT 2) r ON true) ON b.g >= a.g$$);

-- A parameter as the limit, and a plan that relies on a constraint.
PREPARE top (int) AS SELECT id FROM dims d, LATERAL (SELECT id FROM t WHERE t.g = d.g ORDER BY id LIMIT $1) r;
SELECT try('EXECUTE top(2)'), compare('EXECUTE top(NULL)', '{forced}');
SET sfopt.force = on;
PREPARE by_id AS SELECT count(*) FROM t WHERE id IN (SELECT max(id) FROM t GROUP BY k);
EXECUTE by_id;
BEGIN;
ALTER TABLE t DROP CONSTRAINT t_pkey;
INSERT INTO t (id, n, k) VALUES (400, 0, 0), (400, 0, 0), (399, 0, 0);
EXECUTE by_id;
SET LOCAL sfopt.enabled = off;
EXECUTE by_id;
ROLLBACK;

-- Statements that change rows.
BEGIN;
WITH gone AS (DELETE FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k) RETURNING id) SELECT count(*) FROM gone;
ROLLBACK;
BEGIN;
WITH gone AS (DELETE FROM t WHERE id IN (SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k)) RETURNING id)
SELECT count(*) FROM gone;
ROLLBACK;
RESET sfopt.force;

-- Privileges are checked for the reference that is no longer read, and policies apply.
CREATE ROLE regress_latest;
GRANT USAGE ON SCHEMA latest TO regress_latest;
GRANT SELECT (id, k) ON t, v TO regress_latest;
CREATE VIEW spellings (query) AS
SELECT format(template, source) FROM unnest('{t, v}'::text[]) source, unnest(ARRAY[
  'SELECT id FROM %1$s WHERE id IN (SELECT max(id) FROM %1$s GROUP BY k, seq)',
  'SELECT id FROM %1$s a WHERE NOT EXISTS (SELECT seq FROM %1$s b WHERE b.k = a.k AND b.id > a.id)',
  'SELECT a.id, b.seq FROM %1$s a LEFT JOIN %1$s b ON b.k = a.k AND b.id > a.id WHERE b.id IS NULL',
  'SELECT (SELECT seq FROM %1$s WHERE k = d.g ORDER BY id LIMIT 1) FROM dims d']) template;
GRANT SELECT ON spellings TO regress_latest;
SET sfopt.force = on;
SET ROLE regress_latest;
\set VERBOSITY terse
SELECT query FROM spellings \gexec
RESET ROLE;
RESET sfopt.force;
GRANT SELECT ON t, v TO regress_latest;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON t USING (n < 100 AND g IN (SELECT g FROM dims WHERE name IS NOT NULL));
CREATE VIEW all_rows AS TABLE t;
GRANT SELECT ON all_rows TO regress_latest;
SET ROLE regress_latest;
SELECT try(query) FROM spellings;
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM all_rows GROUP BY k)$$);
RESET ROLE;

-- Costs decide: an index serves a few keys better, and the switch is obeyed.
CREATE TABLE log AS SELECT i AS id, i % 2000 AS k, i / 7 AS ts FROM generate_series(1, 40000) i;
CREATE INDEX ON log (k, ts);
ANALYZE log;
SELECT compare($$SELECT id FROM log WHERE ts = (SELECT max(ts) FROM log u WHERE u.k = log.k)$$, '{default}');
SELECT compare($$SELECT id FROM log WHERE k = 5 AND ts = (SELECT max(ts) FROM log u WHERE u.k = log.k)$$, '{default}');
SELECT compare($$SELECT (SELECT id FROM log WHERE k = f.id ORDER BY ts DESC LIMIT 1) FROM facts f WHERE id < 200$$, '{default}');
SET sfopt.enable_dedup = off;
SELECT declined($$SELECT id FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k)$$);
RESET sfopt.enable_dedup;

SET client_min_messages = warning;
DROP SCHEMA latest CASCADE;
DROP ROLE regress_latest;
