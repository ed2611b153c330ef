-- Keys of every kind, in both nodes.
\a\t
CREATE SCHEMA keys;
SET search_path = keys, public;
SET client_min_messages = warning;

CREATE TYPE mood AS ENUM ('sad', 'happy');
ALTER TYPE mood ADD VALUE 'calm' BEFORE 'happy';
CREATE TYPE pair AS (a numeric, b text);
CREATE DOMAIN label AS varchar(40);
CREATE DOMAIN counter AS int2;

-- Stores an expression of n as x, and uses it as the key, the sort key and the payload.  Of equal
-- keys with different bytes any may stand for its group, so the aggregate shows it only if "exact".
CREATE FUNCTION try(key text, exact bool DEFAULT true, size int DEFAULT 2000) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  DROP TABLE IF EXISTS t;
  EXECUTE format('CREATE TABLE t AS SELECT id, CASE WHEN id %% 50 > 0 THEN %s END AS x
                  FROM generate_series(1, %s) id, die(id, 1, %2$s / 2) n', key, size);
  ANALYZE t;
  RETURN concat_ws(' | ',
    compare(format('SELECT %s count(*), sum(id), count(DISTINCT x) FROM t GROUP BY x', CASE WHEN exact THEN 'x,' END)),
    compare($q$SELECT DISTINCT ON (x) * FROM t ORDER BY x, id DESC$q$, '{forced, small parallel}'),
    compare($q$SELECT * FROM (SELECT *, rank() OVER (PARTITION BY id % 300 ORDER BY x DESC) r FROM (TABLE t OFFSET 0) t) s
               WHERE r <= 2$q$, '{small}'));
END $$;

SELECT key, try(key) FROM unnest(ARRAY[
  'n % 2 = 0', $$(n % 256 - 128)::"char"$$, '(n - 500)::int2', '(n - 500)::int8 << 40', '(-n)::oid', 'n::money', $$date '2000-01-10' - n$$,
  $$to_timestamp(n)$$, $$(lpad(to_hex(n % 30), 16, '0') || lpad(to_hex(n / 30 % 9), 16, '0'))::uuid$$,
  $$left(n % 7 || repeat('é', 30), n % 23)$$, $$repeat('x', n % 35) || n / 35$$, $$decode(repeat('00', n % 20), 'hex')$$,
  'n::text::name', $$pick(n, 1, enum_range(NULL::mood))$$, 'n::text::label', '(n - 3)::counter',
  'ARRAY[n % 30, nullif(n / 30, 1)]', $$ROW(n % 30, nullif(n / 30, 1))::pair$$, 'int4range(n % 40, 40 + n / 40)', $$inet '10.0.0.0' + n$$,
  $$jsonb_build_object('a', n)$$]) key;

-- Equal is not byte-equal.
SELECT key, try(key, exact => false) FROM unnest(ARRAY[
  'round(n / 4.0, 2 + id % 3)', $$pick(id, 2, '{0, -0, NaN, -NaN, Infinity}'::float8[])$$, $$pick(id, 2, '{0, -0, NaN, -NaN}'::float4[])$$,
  $$n * pick(id, 2, '{1 mon, 30 days, 720 hours}'::interval[])$$, $$(n || repeat(' ', id % 3))::bpchar$$,
  $$ROW(round(n, id % 3), 'x')::pair$$]) key;

-- The same strings inline, compressed and out of line.
SELECT try($$CASE n % 3 WHEN 0 THEN noise(n, 5000) WHEN 1 THEN repeat('z', 5000) || n ELSE n::text END$$, size => 200);
ALTER TABLE t ALTER x SET STORAGE EXTERNAL;
INSERT INTO t SELECT -id, x || '' FROM t;
SELECT compare($$SELECT x, count(*), sum(id), max(x), array_agg(x ORDER BY id) FROM t GROUP BY x$$, spill => true);
SELECT compare($$SELECT DISTINCT ON (x) * FROM t ORDER BY x, id$$, spill => true);
SELECT compare(format('SELECT %s FROM t WHERE x <> repeat(%L, 5000) || 4', series($$count(*) FILTER (WHERE x = repeat('z', 5000) || #)$$, 1, 9), 'z'), show => true);

-- NULL differs from zero and from the empty string in each position of a compound key.
SELECT compare($$SELECT a, b, c, d, e, count(*) FROM (
  SELECT nullif(die(id, 1, 3), 2) a, pick(id, 2, '{"", a, NULL, more than sixteen bytes}'::text[]) b, nullif(die(id, 3, 3), 2)::numeric c,
         pick(id, 4, '{00000000000000000000000000000000, NULL}'::uuid[]) d, nullif(die(id, 5, 3), 2) = 1 e FROM facts) s GROUP BY 1, 2, 3, 4, 5$$);
SELECT n, compare(format('SELECT %1$s, count(*) FROM facts WHERE id < 600 GROUP BY %1$s', series('nullif(id % 70, #)', 1, n)))
FROM unnest('{64, 65}'::int[]) n;

-- Anonymous records, which the server does not hash, and whole rows.
SELECT compare($$SELECT count(*) FROM (SELECT ROW(k, colour) r FROM facts OFFSET 0) s GROUP BY r$$, '{forced}');
SELECT compare($$SELECT k, array_agg(ROW(id, note) ORDER BY id)::text, count(DISTINCT (g, qty)) FROM facts GROUP BY k$$);
SELECT compare($$SELECT DISTINCT ON (k) r::text FROM (SELECT k, id, ROW(id, note) r FROM facts OFFSET 0) s ORDER BY k, id$$);
SELECT compare($$SELECT e, count(*) FROM ev e, dims GROUP BY e$$, '{forced}');

-- Every key has the same hash: hashint8 folds the two halves, and the array hashes its element.
CREATE TABLE colliding AS SELECT id, ARRAY[n::int8 << 32 | n] AS x FROM generate_series(1, 1400) id, mod(id, 700) n;
ANALYZE colliding;
SELECT count(DISTINCT hash_array(x)) FROM colliding;
SELECT compare($$SELECT x, sum(id) FROM colliding GROUP BY x$$, '{forced, small parallel}');
SELECT compare($$SELECT DISTINCT ON (x) * FROM colliding ORDER BY x, id$$, '{small}');

-- A lone integer: close together, spreading either way, and at the ends of its type, with NULL beside zero.
SELECT key, compare(format('SELECT %s, count(*), sum(id) FROM facts GROUP BY 1', key))
FROM unnest(ARRAY['nullif(id % 900 - 450, 7)', '-id::int8', 'id * (id % 2 * 2 - 1)', 'CASE WHEN id < 4000 THEN id % 50 ELSE id * id END',
                  'CASE WHEN id > 1500 THEN id % 9 END', '9223372036854775807 - id % 99', '(-9223372036854775808)::int8 + id % 99',
                  $$pick(id, 1, '{9223372036854775807, -9223372036854775808, 0, NULL}'::int8[])$$]) key;

-- Strings are stored in as many words as their usual length suggests.  Others are shorter, longer, padded or compressed.
CREATE FUNCTION around(usual int) RETURNS text LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
  DROP TABLE IF EXISTS strings;
  CREATE TABLE strings WITH (parallel_workers = 2) AS
  SELECT id, g, CASE WHEN id % 50 = 0 THEN NULL
                     ELSE overlay(repeat('x', length) PLACING die(id, 2, 2)::text FROM 1 + die(id, 3, 4) * (length - 1) / 3 FOR 1) END AS x
  FROM facts, LATERAL (SELECT CASE WHEN id % 8 = 0 THEN 1 + die(id, 1, 52) ELSE usual END) l (length);
  ANALYZE strings;
  INSERT INTO strings VALUES (-1, 1, ''), (-2, 1, repeat('x', 9000)), (-3, 1, repeat('x', 9000));
  RETURN concat_ws(' / ', compare('SELECT x, sum(id) FROM strings GROUP BY x'),
                   compare($q$SELECT x || '', g, convert_to(x, 'UTF8'), x, sum(id) FROM strings GROUP BY 1, 2, 3, 4$q$, '{small parallel}'),
                   compare('SELECT DISTINCT ON (x, g) * FROM strings ORDER BY x, g, id DESC', '{small}'));
END $$;
SELECT usual, around(usual) FROM unnest('{8, 15, 23, 31, 36, 47, 52}'::int[]) usual;

DROP SCHEMA keys CASCADE;
