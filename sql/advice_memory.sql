-- The work_mem that sfopt.advise() gives is enough, and not much more.
\a\t
\set VERBOSITY terse
SET max_parallel_workers_per_gather = 0;
SET jit = off;

CREATE TABLE bulk AS SELECT n AS id, n / 2 AS pair, md5(n::text) AS note FROM generate_series(1, 12000) n;
ANALYZE bulk;

CREATE FUNCTION spills(query text) RETURNS bool LANGUAGE sql RETURN (SELECT sum(bytes_spilled) > 0 FROM sfopt.profile(query));

-- Half of the advised memory must be too little, without workers as the advice assumes.
CREATE FUNCTION follow(query text, mode text DEFAULT 'stock', multiplier text DEFAULT '2') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  advice record;
  result text;
BEGIN
  CALL set_mode(mode);
  PERFORM set_config('work_mem', '64kB', true), set_config('hash_mem_multiplier', multiplier, true);
  SELECT * INTO STRICT advice FROM sfopt.advise(query) WHERE pattern = 'spill';
  ASSERT current_setting('work_mem') = '64kB' AND current_setting('temp_file_limit') = '-1';
  EXECUTE replace(advice.statement, 'SET', 'SET LOCAL');
  result := format('%s; enough: %s', split_part(advice.evidence, ' spilled', 1), NOT spills(query));
  PERFORM set_config('work_mem', (setting::int / 2)::text, true), set_config('max_parallel_workers', '0', true) FROM pg_settings WHERE name = 'work_mem';
  RETURN format('%s, half is not: %s', result, spills(query));
END $$;

SELECT follow('SELECT * FROM bulk ORDER BY note');
SELECT follow('SELECT * FROM bulk ORDER BY note', 'stock parallel');
SELECT follow('SELECT max(note) OVER () FROM bulk');
SELECT follow('WITH b AS MATERIALIZED (TABLE bulk) SELECT max(note) FROM b');
SELECT follow('SELECT (SELECT mode() WITHIN GROUP (ORDER BY id) FROM bulk WHERE id > n) FROM generate_series(1, 2) n');
SELECT follow('SELECT note, count(*) FROM bulk GROUP BY note', 'forced');
SELECT follow('SELECT note, count(*) FROM bulk GROUP BY note', 'parallel');
SELECT follow('SELECT DISTINCT ON (pair) id FROM bulk ORDER BY pair, note', 'forced') ~ 'enough: t, half is not: t';
SET enable_sort = off;
SELECT follow('SELECT note, count(*) FROM bulk GROUP BY note');
SELECT follow('SELECT note, count(*) FROM bulk GROUP BY note', multiplier => '8');
SELECT substring(follow('SELECT FROM bulk a JOIN bulk b USING (note)', multiplier => '1') FROM 'enough.*');
SELECT substring(follow('SELECT FROM bulk a JOIN bulk b USING (note)', 'stock parallel') FROM 'enough.*');
RESET enable_sort;

-- No trial takes more than it is allowed, and each is rolled back.  It takes no privilege.
SET work_mem = '64kB';
SELECT tables, remedy, statement FROM sfopt.advise('SELECT * FROM bulk ORDER BY note', max_work_mem => '256kB');
SELECT sfopt.advise('SELECT 1', max_work_mem => 'plenty');
CREATE TABLE sink (n bigint);
CREATE SEQUENCE writes;
SELECT statement IS NOT NULL FROM sfopt.advise('INSERT INTO sink SELECT nextval(''writes'') FROM bulk ORDER BY note');
SELECT count(*), currval('writes') / 12000 AS whole_runs FROM sink;
-- So does one that writes through a function.
CREATE FUNCTION store() RETURNS void BEGIN ATOMIC INSERT INTO sink VALUES (nextval('writes')); END;
ALTER SEQUENCE writes RESTART;
SELECT statement IS NOT NULL FROM sfopt.advise('SELECT store() FROM (SELECT * FROM bulk ORDER BY note OFFSET 11999) last');
SELECT count(*), currval('writes') AS whole_runs FROM sink;
DROP FUNCTION store;
CREATE ROLE regress_sfopt_spiller;
GRANT SELECT ON bulk, modes TO regress_sfopt_spiller;
SET ROLE regress_sfopt_spiller;
SELECT follow('SELECT * FROM bulk ORDER BY note', 'stock parallel');
RESET ROLE;

-- Far too much is pointed out, where the statement uses any.
SET work_mem = '64MB';
SELECT count(*) FROM sfopt.advise('SELECT * FROM bulk ORDER BY note');
SET work_mem = '1GB';
SELECT count(*) FROM sfopt.advise('SELECT * FROM bulk');
SELECT pattern, evidence, statement FROM sfopt.advise('SELECT * FROM bulk ORDER BY note');
\set wide 'SELECT repeat(note, 20), id FROM bulk ORDER BY 1'
SELECT statement FROM sfopt.advise(:'wide') \gexec
SELECT spills(:'wide'), count(*) FROM sfopt.advise(:'wide');
RESET work_mem;

DROP TABLE bulk, sink;
DROP SEQUENCE writes;
DROP FUNCTION spills, follow;
DROP OWNED BY regress_sfopt_spiller;
DROP ROLE regress_sfopt_spiller;
