-- Random graphs of materializations under random changes, compared with recomputation.
-- The environment can set SFOPT_SEED and SFOPT_GRAPHS for another or a longer run.
\a\t
\set seed 1
\set graphs 12
\getenv seed SFOPT_SEED
\getenv graphs SFOPT_GRAPHS
SET client_min_messages = warning;
SET jit = off;
CREATE SCHEMA graphs;
SET search_path = graphs, public;

CREATE SEQUENCE dice;
CREATE FUNCTION roll(sides int) RETURNS int LANGUAGE sql RETURN die(nextval('dice'), 0, sides);
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql RETURN choices[1 + roll(cardinality(choices))];

-- Every table and every query has the columns a, b, c and x, so that any can read any other.
CREATE TABLE t1 (a int, b int, c text, x numeric);
CREATE TABLE t2 (x numeric, gone int, c text, b int, a int);
ALTER TABLE t2 DROP gone;
CREATE TABLE t3 (LIKE t1) PARTITION BY LIST (b);
CREATE TABLE t3_low PARTITION OF t3 FOR VALUES IN (0, 1);
CREATE TABLE t3_rest (LIKE t2);
ALTER TABLE t3 ATTACH PARTITION t3_rest DEFAULT;

CREATE FUNCTION random_rows(count int) RETURNS TABLE (a int, b int, c text, x numeric) LANGUAGE sql
AS $$ SELECT nullif(roll(9), 8), nullif(roll(5), 4), one_of('p', 'q', 'r', NULL), one_of('1', '1.0', '1.00', '2.5', '-3', '7', NULL)::numeric
      FROM generate_series(1, count) $$;

CREATE FUNCTION random_test(alias text) RETURNS text LANGUAGE sql
RETURN replace(one_of('@a < 6', '@b IS NULL', '@b IS NOT NULL', '@c <> ''p''', '@x >= 1', '@a <> @b', 'coalesce(@b, 0) < 2', '(@c = ''q'' OR @a > 2)'),
               '@', alias || '.');

CREATE FUNCTION random_join() RETURNS text LANGUAGE sql RETURN one_of('JOIN', 'JOIN', 'LEFT JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN');

CREATE FUNCTION random_condition(l text, r text) RETURNS text LANGUAGE sql
RETURN format(one_of('%s.a = %s.a', '%s.a = %s.a', '%s.b = %s.a', 'coalesce(%s.a, 0) = %s.a', '%s.x = %s.x AND %1$s.b = %2$s.b'), l, r) ||
       one_of('', '', '', ' AND ' || random_test(l), ' AND ' || random_test(r));

CREATE FUNCTION random_columns(VARIADIC aliases text[]) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(format(one_of('%1$s.%3$s', '%1$s.%3$s', 'coalesce(%1$s.%3$s, %2$s.%3$s)') || ' AS %3$s',
                                 one_of(VARIADIC aliases), one_of(VARIADIC aliases), name), ', ')
        FROM unnest('{a, b, c, x}'::text[]) name);

CREATE FUNCTION random_input(inputs text[], depth int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  RETURN CASE WHEN depth > 0 AND roll(2) = 0 THEN '(' || random_query(inputs, depth - 1) || ')' ELSE one_of(VARIADIC inputs) END;
END $$;

-- Ties are between equal rows only.
CREATE FUNCTION random_query(inputs text[], depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  input text := random_input(inputs, depth) || ' l';
  filter text := one_of('', '', ' WHERE ' || random_test('l'));
  key text := one_of('a', 'a', 'b', 'c', 'x', 'a, c');
  sort text := one_of('b DESC, a, c, x', 'x NULLS FIRST, c DESC, b, a');
BEGIN
  RETURN CASE roll(16)
    WHEN 0 THEN format('SELECT a, b %% 2 AS b, c, x + 1 AS x FROM %s%s', input, filter)
    WHEN 1 THEN format('SELECT a, %s AS b, %s AS c, %s AS x FROM %s%s GROUP BY a', one_of('max(b)', 'count(*)::int'),
                       one_of('min(c)', '''k''::text'), one_of('sum(x)', 'max(x)', 'round(avg(b), 2)'), input, filter)
    WHEN 2 THEN format('SELECT a, min(b) AS b, c, sum(x) FILTER (WHERE b > 0) AS x FROM %s%s GROUP BY a, c %s', input, filter,
                       one_of('', '', 'HAVING count(*) > 1'))
    WHEN 3 THEN format('SELECT %s AS a, %s AS b, max(c) AS c, x FROM %s GROUP BY x, b', one_of('min(a)', 'percentile_disc(0.5) WITHIN GROUP (ORDER BY a)'),
                       one_of('b', 'coalesce(b, 1)'), input)
    WHEN 4 THEN format('SELECT DISTINCT a, b, c, x FROM %s%s', input, filter)
    WHEN 5 THEN format('SELECT DISTINCT ON (%s) a, b, c, x FROM %s%s ORDER BY %1$s, %4$s', key, input, filter, sort)
    WHEN 6 THEN format('SELECT a, b, c, x FROM (SELECT *, %s() OVER (PARTITION BY %s ORDER BY %s) AS n FROM %s%s) l WHERE n %s',
                       one_of('row_number', 'rank', 'dense_rank'), key, sort, input, filter, one_of('= 1', '= 1', '<= 2', '< 3', '= 2'))
    WHEN 7 THEN format('SELECT a, b, c, sum(x) OVER (PARTITION BY %s %s) AS x FROM %s%s', key, one_of('', 'ORDER BY b'), input, filter)
    WHEN 8 THEN format('SELECT a, b, c, x FROM %s%s %s SELECT a, b, c, x FROM %s r', input, filter,
                       one_of('UNION ALL', 'UNION ALL', 'UNION', 'EXCEPT', 'EXCEPT ALL', 'INTERSECT ALL'), random_input(inputs, depth))
    WHEN 9 THEN format('WITH w AS (SELECT * FROM %s) SELECT a, l.b, r.c, l.x FROM w l %s w r USING (a)%s', input, random_join(), filter)
    WHEN 10 THEN format('SELECT %s FROM %s %s %s m ON %s %s %s r ON %s%s', random_columns('l', 'm', 'r'), input,
                        random_join(), one_of(VARIADIC inputs), random_condition('l', 'm'),
                        random_join(), random_input(inputs, depth), random_condition(one_of('l', 'm'), 'r'), filter)
    WHEN 11 THEN format('SELECT %s FROM %s %s (%s m %s %s r ON %s) ON %s%s', random_columns('l', 'm', 'r'), input, random_join(),
                        one_of(VARIADIC inputs), random_join(), random_input(inputs, depth), random_condition('m', 'r'),
                        random_condition('l', one_of('m', 'r')), filter)
    WHEN 12 THEN format('SELECT a, n AS b, l.c, r.x FROM %s %s %s r USING (a), LATERAL %s f (n)', input, random_join(), one_of(VARIADIC inputs),
                        one_of('generate_series(0, a % 3)', '(VALUES (l.b), (r.b), (a))'))
    WHEN 13 THEN format('SELECT r.a, l.b, l.c, sum(r.x) %s AS x FROM %s %s %s r ON %s %s', CASE WHEN key = 'a' THEN 'OVER (PARTITION BY l.b)' END,
                        input, random_join(), random_input(inputs, depth), random_condition('l', 'r'), CASE WHEN key <> 'a' THEN 'GROUP BY 1, 2, 3' END)
    ELSE format('SELECT %s FROM %s %s %s r ON %s%s', random_columns('l', 'r'), input, random_join(), random_input(inputs, depth),
                random_condition('l', 'r'), filter)
  END;
END $$;

CREATE FUNCTION random_change() RETURNS text LANGUAGE sql
RETURN format(CASE WHEN roll(40) = 0 THEN 'TRUNCATE %1$s; INSERT INTO %1$s (a, b, c, x) SELECT * FROM random_rows(8)' ELSE one_of(
    'INSERT INTO %1$s (a, b, c, x) SELECT * FROM random_rows(1)',
    'INSERT INTO %1$s (a, b, c, x) SELECT * FROM random_rows(3)',
    'INSERT INTO t3_rest (a, c, x) SELECT a, c, x FROM random_rows(1)',
    'DELETE FROM %1$s WHERE a = %2$s',
    'DELETE FROM %1$s WHERE a IS NULL OR (b, c) = (%3$s, ''p'')',
    'UPDATE %1$s SET a = nullif(%3$s, 3) WHERE a = %2$s',
    'UPDATE %1$s SET b = %3$s, x = x + 1 WHERE a = %2$s',
    'MERGE INTO %1$s t USING random_rows(1) n ON t.a = n.a WHEN MATCHED AND t.b = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET c = n.c '
    'WHEN NOT MATCHED THEN INSERT (a, b, c, x) VALUES (n.a, n.b, n.c, n.x)',
    'WITH gone AS (DELETE FROM t3_low WHERE a = %2$s RETURNING *) INSERT INTO %1$s (a, b, c, x) TABLE gone') END,
  one_of('t1', 't2', 't3'), roll(8), roll(4));

-- Which of 1.0 and 1.00 stands for both is open.
CREATE FUNCTION contents(relation text) RETURNS text[] LANGUAGE plpgsql SET sfopt.enabled = off AS $$
DECLARE
  rows text[];
BEGIN
  EXECUTE format('SELECT ARRAY(SELECT (a, b, c, trim_scale(x))::text COLLATE "C" FROM %s r ORDER BY 1)', relation) INTO rows;
  RETURN rows;
END $$;

-- Builds a graph, changes and refreshes it, and undoes all that.  Returns each refresh's mode, and what went wrong.
CREATE FUNCTION trial(seed bigint, OUT modes text[], OUT problem text) LANGUAGE plpgsql AS $$
DECLARE
  inputs text[] := '{t1, t2, t3}';
  queries text[];
  script text := '';
  change text;
BEGIN
  PERFORM setval('dice', seed * 1000000);
  FOREACH change IN ARRAY inputs LOOP
    EXECUTE format('INSERT INTO %1$s (a, b, c, x) SELECT * FROM random_rows(8); ANALYZE %1$s', change);
  END LOOP;
  FOR step IN 1..6 LOOP
    queries[step] := random_query(inputs, 1 + roll(3) / 2);
    script := format(E'%ss%s: %s\n', script, step, queries[step]);
    PERFORM sfopt.materialize('s' || step, queries[step], one_of('auto', 'auto', 'auto', 'incremental', 'incremental', 'incremental', 'virtual', 'full'));
    IF cardinality(contents('s' || step)) BETWEEN 3 AND 30 THEN
      inputs := inputs || ('s' || step);
    END IF;
  END LOOP;
  FOR round IN 1..7 LOOP
    FOR n IN 0..roll(5) / 2 LOOP
      change := random_change();
      script := script || change || E';\n';
      EXECUTE change;
    END LOOP;
    script := script || E'refresh\n';
    CALL sfopt.refresh(workers => 0);
    FOR step IN 1..6 LOOP
      ASSERT contents('s' || step) = contents('(' || queries[step] || ')'), format('s%s is wrong', step);
    END LOOP;
  END LOOP;
  modes := ARRAY(SELECT mode FROM sfopt.refresh_history WHERE name::text ~ '^s\d$' AND coalesce(reason, '') !~ 'followed yet|asked for');
  RAISE SQLSTATE 'UNDO0';
EXCEPTION
  WHEN SQLSTATE 'UNDO0' THEN
  WHEN OTHERS OR assert_failure THEN problem := format(E'seed %s: %s\n%s', seed, SQLERRM, script);
END $$;

-- A transaction for each, so that the dead rows of the catalogs do not pile up.
CREATE TABLE trials (modes text[], problem text);
\set ECHO none
SELECT format('INSERT INTO trials SELECT * FROM trial(%s)', :seed * 1000 + n) FROM generate_series(1, :graphs) n \gexec
\set ECHO all
SELECT problem FROM trials WHERE problem IS NOT NULL;

-- How often each kind of refresh came up, in bounds that hold for any seed.
SELECT mode, low || ' to ' || high || '%', CASE WHEN share BETWEEN low AND high THEN 'yes' ELSE round(share) || '%' END
FROM (SELECT mode, 100 * count(*) / sum(count(*)) OVER () AS share FROM trials, unnest(modes) mode GROUP BY 1) s
FULL JOIN (VALUES ('incremental', 35, 75), ('full', 5, 35), ('skipped', 10, 45)) b (mode, low, high) USING (mode) ORDER BY 1;

DROP SCHEMA graphs CASCADE;
