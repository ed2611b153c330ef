-- The sieve of a prune-join drops only rows that cannot win.
\a\t
CREATE SCHEMA sieve;
SET search_path = sieve, public;

CREATE TABLE log WITH (parallel_workers = 2, autovacuum_enabled = off) AS
SELECT n AS id,
       die(n, 1, 300) AS dense,
       nullif(die(n, 1, 300) - 150, 0)::smallint AS signed,
       n / 40 + die(n, 2, 100) AS drifting,
       9223372036854775807 - die(n, 1, 300) AS highest,
       CASE WHEN n % 2 = 0 THEN 9223372036854775807 - die(n, 1, 50) ELSE -9223372036854775808 + die(n, 1, 50) END AS both_ends,
       CASE WHEN n % 3001 = 0 THEN n * 1000000000::bigint ELSE die(n, 1, 300) END AS outlying,
       date '2030-01-01' + die(n, 1, 300) AS day,
       hashint8extended(die(n, 1, 300), 0) AS sparse,
       timestamp '2030-01-01' + (n + die(n, 3, 50)) * interval '1 minute' AS ts,
       CASE die(n, 4, 200) WHEN 0 THEN 'infinity' WHEN 1 THEN '-infinity' WHEN 2 THEN NULL
            ELSE timestamp '2030-01-01' + n * interval '1 minute' END AS odd_ts,
       -n AS falling,
       hashint8extended(n, 5) AS anything,
       nullif(die(n, 6, 8), 0) AS tied,
       CASE die(n, 7, 100) WHEN 0 THEN 'NaN' WHEN 1 THEN '-0' ELSE (die(n, 8, 20000) - 10000) / 8::float8 END AS score
FROM generate_series(1, 12000) n;
CREATE TABLE parted (LIKE log) PARTITION BY RANGE (id);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES FROM (0) TO (4000);
CREATE TABLE parted_2 PARTITION OF parted FOR VALUES FROM (4000) TO (8000);
CREATE TABLE parted_3 PARTITION OF parted FOR VALUES FROM (8000) TO (MAXVALUE);
INSERT INTO parted SELECT * FROM log;
CREATE VIEW joined AS SELECT log.*, name FROM log LEFT JOIN dims ON g = tied;
VACUUM ANALYZE log, parted;

CREATE FUNCTION ranked(key text, ordering text, bound int DEFAULT 1, function text DEFAULT 'rank', input text DEFAULT 'log')
RETURNS text LANGUAGE sql
RETURN format('SELECT id, r FROM (SELECT id, %s() OVER (PARTITION BY %s ORDER BY %s) r FROM %s) s WHERE r <= %s',
              function, key, ordering || CASE WHEN function = 'row_number' THEN ', id' ELSE '' END, input, bound);
CREATE FUNCTION dropped(query text, mode text) RETURNS int LANGUAGE sql
AS $$ SELECT max((node -> 'Rows Removed by Sieve')::int) FROM nodes((run(query, mode)).plan) $$;

SELECT name, compare(query), ARRAY(SELECT CASE WHEN n > 6000 THEN 'most' WHEN n > 0 THEN 'some' WHEN n = 0 THEN 'none' END
                                   FROM unnest('{forced, parallel}'::text[]) mode, dropped(query, mode) n)
FROM (VALUES
  ('newest', ranked('dense', 'ts DESC')),
  ('oldest', ranked('dense', 'ts')),
  ('shuffled', ranked('dense', 'anything')),
  ('top three', ranked('dense', 'ts DESC', 3, 'row_number')),
  ('ties', ranked('dense', 'tied DESC NULLS LAST', 2, 'dense_rank')),
  ('infinities', ranked('dense', 'odd_ts DESC')),
  ('NULL keys', ranked('signed', 'ts DESC')),
  ('the highest keys', ranked('highest', 'ts DESC')),
  ('partitions', ranked('dense', 'ts DESC', input => 'parted')),
  ('a join', ranked('dense', 'ts', 1, 'row_number', 'joined')),
  ('sparse keys', ranked('sparse', 'ts DESC')),
  ('two keys', ranked('dense, day', 'ts DESC')),
  ('a high bound', ranked('dense', 'ts DESC', 17))) q (name, query);

-- Any key with any order.
CREATE TABLE cases AS
SELECT n, ranked(pick(n, 1, '{dense, signed, drifting, highest, both_ends, outlying, day, tied}'::text[]),
                 pick(n, 2, '{ts, odd_ts, falling, anything, tied, score}'::text[]) ||
                 pick(n, 3, '{"", " DESC", " NULLS FIRST", " DESC NULLS LAST"}'::text[]),
                 pick(n, 4, '{1, 1, 1, 2, 3, 16}'::int[]),
                 pick(n, 5, '{row_number, rank, dense_rank}'::text[]),
                 pick(n, 6, '{log, log, parted, joined}'::text[])) AS query
FROM generate_series(1, 100) n;
SELECT query, outcome FROM cases, compare(query, ARRAY['forced', pick(n, 7, '{small, parallel, small parallel}'::text[])]) outcome
WHERE outcome !~ '^\d+ rows; .*PruneJoin\([^)]*\)(;|,|$)';
SELECT count(*) FILTER (WHERE dropped(query, 'forced') > 0) > 50 FROM cases;

-- A rescan starts with an empty sieve, also one that workers share.
SELECT compare($$SELECT last, (SELECT sum(id) FROM (SELECT DISTINCT ON (dense) id FROM log WHERE id <= last ORDER BY dense, ts DESC, id) s)
                 FROM (VALUES (12000), (6000), (3000)) v (last)$$, '{forced, small}', show => true);
SET enable_material = off;
SELECT compare(format('SELECT n, id FROM generate_series(1, 3) n LEFT JOIN (%s) s ON id > n', ranked('dense', 'ts DESC')));
RESET enable_material;

SET client_min_messages = warning;
DROP SCHEMA sieve CASCADE;
