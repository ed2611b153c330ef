-- The generator behind sql/differential.sql.  It needs the helpers of sql/setup.sql, and so do
-- the scripts that it prints, along with collations.sql.
--
-- Every query has one right answer as a multiset: row_number and ordered aggregates
-- end their order with id, floats add up exactly, and no query shows which of
-- several equal values with different bytes stands for the rest.

CREATE SCHEMA differential;
SET search_path = differential, public;
\ir collations.sql

CREATE FUNCTION below(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION chance(p float8) RETURNS bool RETURN random() < p;
CREATE FUNCTION one_of(VARIADIC items text[]) RETURNS text LANGUAGE plpgsql
AS 'DECLARE i int := 1 + below(cardinality(items)); BEGIN RETURN items[i]; END';

-- value maps a number @ to a value, and may use id to vary its bytes.
CREATE TABLE kinds (position serial, value text, summable bool, exact bool, has_max bool);
INSERT INTO kinds (value, summable, exact, has_max) VALUES
  ('(@ - 3)::int2', true, true, true),
  ('(@ * 1000 - 5000)', true, true, true),
  ('(@ * 1000000000000000 - 1)', true, true, true),
  ('((@ - 2) / 8::float8)', true, true, true),
  ('((@ % 64)::float4)', true, true, true),
  ('((@ - 2) / 4.0)::numeric(10, 2)', true, true, true),
  ('round(@ * 10::numeric ^ (@ % 45), id % 7 * 5)', true, false, false),
  ($$CASE @ WHEN 1 THEN 'NaN' WHEN 2 THEN '-Infinity' ELSE @ * (-1) ^ id * 0 + @ END::float8$$, true, false, false),
  ('(@ % 2 = 0)', false, true, false),
  ($$(date '1999-12-30' + @)$$, false, true, true),
  ('to_timestamp(@)', false, true, true),
  ($$(@ * CASE id % 2 WHEN 0 THEN interval '1 day' ELSE '24 hours' END)$$, false, false, false),
  ('md5(@::text)::uuid', false, true, false),
  ('left(md5(@::text), @ % 33)', false, true, true),
  ($$(repeat('é', @ % 4 * 40) || @)::varchar$$, false, true, true),
  ($$(CASE WHEN @ % 97 = 1 THEN repeat('long', 900) ELSE '' END || @)$$, false, true, true),
  ($$((chr(65 + @ % 2 * 32 + @ % 26) || @) COLLATE english)$$, false, true, true),
  ($$((chr(65 + id % 2 * 32) || @) COLLATE case_blind)$$, false, false, false),
  ($$(@ || repeat(' ', id % 3))::bpchar$$, false, false, false),
  ('ARRAY[@ % 5, nullif(@ / 5, 1)]', false, true, true);

-- The columns of the current table.
CREATE TABLE columns (name text, cardinality int, LIKE kinds);

CREATE FUNCTION any_column(summable bool DEFAULT false, has_max bool DEFAULT false, exact bool DEFAULT false) RETURNS columns LANGUAGE sql AS $$
  SELECT * FROM (SELECT * FROM columns c WHERE c.summable >= $1 AND c.has_max >= $2 AND c.exact >= $3 ORDER BY name OFFSET 0) c
  ORDER BY random() LIMIT 1
$$;

CREATE FUNCTION constant(c columns) RETURNS text
RETURN regexp_replace(replace(c.value, '@', below(least(c.cardinality + 1, 12))::text), '\mid\M', below(9)::text, 'g');

-- Returns the statements that make a table t, in one of several layouts.
CREATE FUNCTION table_script(size int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  targets text := 'id';
  c columns;
BEGIN
  TRUNCATE columns;
  FOR i IN 1..7 LOOP
    -- The first kinds serve every aggregate, so one column is always among them.
    INSERT INTO columns SELECT 'c' || i, one_of('2', '5', '12', '12', '300', '2000', '2000')::int, * FROM kinds
    WHERE position = (SELECT 1 + below(CASE i WHEN 1 THEN 6 ELSE (SELECT count(*)::int FROM kinds) END)) RETURNING * INTO c;
    targets := targets || format(E',\n  CASE WHEN die(id, %s, 100) >= %s THEN %s END AS %s', below(9999), one_of('0', '0', '1', '20', '90'),
      replace(c.value, '@', format(one_of('die(id, %s, %s)', 'die(id, %s, %s)', '(die(id, %1$s, %2$s) / (1 + id %% 7))',
                                          '(id * %2$s / %3$s)'), below(9999), c.cardinality, size + 1)), c.name);
  END LOOP;
  RETURN format(E'DROP TABLE IF EXISTS t, source;\nCREATE TABLE source AS SELECT %s\nFROM generate_series(1, %s) id;\n', targets, size) ||
    one_of('ALTER TABLE source RENAME TO t;', 'ALTER TABLE source RENAME TO t; CREATE INDEX ON t (c1);',
           'ALTER TABLE source RENAME TO t; DELETE FROM t WHERE id % 9 = 0; UPDATE t SET id = id WHERE id % 5 = 0;',
           'CREATE TABLE t (LIKE source) PARTITION BY RANGE (id); CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (' || size / 3 + 2 || ');
            CREATE TABLE t2 PARTITION OF t DEFAULT; INSERT INTO t TABLE source;') ||
    one_of('', '', ' CREATE INDEX ON t (c1, c2 DESC, id); CREATE INDEX ON t (c2, id);', ' CREATE INDEX ON t (c1 DESC NULLS LAST, c2 NULLS FIRST);',
           ' ALTER TABLE t ADD PRIMARY KEY (id);',
           ' CREATE INDEX ON t USING zonemap (id, c1, c2, c3, c4, c5, c6, c7) WITH (pages_per_zone = 1);') || E'\nANALYZE t;\n';
END $$;

CREATE FUNCTION condition(depth int DEFAULT 2) RETURNS text LANGUAGE plpgsql AS $$
DECLARE c columns := any_column();
BEGIN
  IF depth > 0 AND chance(0.35) THEN
    RETURN format(one_of('(%s AND %s)', '(%s OR %s)', '(%s OR %s)', 'NOT (%s AND %s)', '((%s) IS NOT FALSE)'), condition(depth - 1), condition(depth - 1));
  END IF;
  RETURN format(one_of('%s <> %s', '%s >= %s', '%s <= %s', '%2$s < %1$s', '%s IS NOT NULL', '%s IS DISTINCT FROM %s', '%s IN (%s, %s)',
                       '%s NOT IN (%s, %s)', 'id %% 3 > 0'), c.name, constant(c), constant(c));
END $$;

CREATE FUNCTION source() RETURNS text
RETURN one_of('t', 't', 't', 't', '(TABLE t OFFSET 0) t', 't LEFT JOIN dims ON g = id % 5 AND name <> ''two''',
              '(SELECT * FROM t WHERE id % 3 = 0 UNION ALL SELECT * FROM t WHERE id % 3 > 0) t') ||
       CASE WHEN chance(0.4) THEN ' WHERE ' || condition() ELSE '' END;

CREATE FUNCTION keys(n int) RETURNS text[]
RETURN ARRAY(SELECT CASE WHEN chance(0.2) THEN 'id % ' || one_of('3', '1200') ELSE (any_column()).name END FROM generate_series(1, n));

CREATE FUNCTION group_by(keys text[]) RETURNS text
RETURN 'GROUP BY ' || CASE WHEN cardinality(keys) > 0 THEN
  format(CASE WHEN chance(0.7) THEN '%s'
              ELSE one_of('ROLLUP (%s)', 'CUBE (%s)', '%2$s, ROLLUP (%1$s)', 'DISTINCT ROLLUP (%s), ROLLUP (%s)', 'GROUPING SETS ((), (%s), (%s), ())') END,
         array_to_string(keys, ', '), keys[1]) END;

-- The keys whose equal values look alike, and at times which of the keys a row has.
CREATE FUNCTION key_outputs(keys text[]) RETURNS text[]
RETURN ARRAY(SELECT key FROM unnest(keys) key WHERE key NOT IN (SELECT name FROM columns WHERE NOT exact)) ||
       CASE WHEN cardinality(keys) > 0 AND chance(0.3) THEN ARRAY[format('grouping(%s)', array_to_string(keys, ', '))] END;

CREATE FUNCTION sort_keys(n int) RETURNS text[]
RETURN ARRAY(SELECT key || one_of('', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST') FROM unnest(keys(n)) key);

CREATE FUNCTION dedup_query() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  rank text := one_of('row_number', 'row_number', 'rank', 'dense_rank', 'distinct on');
  keys text := array_to_string(keys(below(3) + (rank = 'distinct on')::int), ', ');
  sort text := array_to_string(sort_keys(below(4)) || CASE WHEN rank !~ 'rank' THEN ARRAY[one_of('id', 'id DESC')] END, ', ');
  outputs text := one_of('t.*', 'id', 'id, ' || (any_column()).name);
BEGIN
  -- The columns that a B-tree may have in order.
  IF chance(0.3) THEN
    keys := 'c1';
    sort := 'c2' || one_of('', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST') || CASE WHEN rank !~ 'rank' THEN one_of(', id', ', id DESC') ELSE '' END;
  END IF;
  IF rank = 'distinct on' THEN
    RETURN format('SELECT DISTINCT ON (%s) %s FROM %s ORDER BY %1$s, %4$s', keys, outputs, source(), sort);
  END IF;
  RETURN format('SELECT * FROM (SELECT %s, %s() OVER (%s %s) AS rn FROM %s) s WHERE rn %s',
                outputs || CASE WHEN chance(0.1) THEN format(', rank() OVER (%s %s) AS r', 'PARTITION BY ' || nullif(keys, ''), 'ORDER BY ' || nullif(sort, '')) ELSE '' END,
                rank, 'PARTITION BY ' || nullif(keys, ''), 'ORDER BY ' || nullif(sort, ''), source(),
                one_of('= 1', '= 1', '= 2', '< 3', '<= 3', '<= 8', '<= 9', '< 60', '<= 1000'));
END $$;

-- Distinct rows, or the first rows.
CREATE FUNCTION plain_query() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  keys text[] := keys(1 + below(3));
  sort text := array_to_string(sort_keys(1 + below(2)), ', ');
BEGIN
  IF chance(0.5) THEN
    RETURN format('SELECT %s FROM (SELECT DISTINCT %s FROM %s) s',
                  coalesce((SELECT string_agg('k' || n, ', ') FROM unnest(keys) WITH ORDINALITY k (key, n) WHERE key NOT IN (SELECT name FROM columns WHERE NOT exact)), '1'),
                  (SELECT string_agg(format('%s AS k%s', key, n), ', ') FROM unnest(keys) WITH ORDINALITY k (key, n)), source());
  END IF;
  RETURN format('SELECT %s FROM %s ORDER BY %s', one_of('t.*', 'id', 'id + 1, ' || (any_column()).name), source(),
                format(one_of('%s, t.id LIMIT %s', '%s, t.id DESC LIMIT %s OFFSET 7', '%s FETCH FIRST %s ROWS WITH TIES'), sort, one_of('1', '3', '9', '70', '990')));
END $$;

-- A test of the rank "#", which may or may not bound it.
CREATE FUNCTION rank_test(depth int DEFAULT 2) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  IF depth > 0 AND chance(0.45) THEN
    RETURN format(one_of('(%s AND %s)', '(%s OR %s)', '(%s AND id %% 2 = 0)', '(%s OR id %% 9 = 0)', 'NOT (%s)', '(%s) IS TRUE', '(%s) IS NOT FALSE',
                         'CASE WHEN %s THEN 1 ELSE 0 END = 1', 'CASE WHEN %s THEN 1 ELSE 0 END = 0', 'CASE WHEN %s THEN id END IS NOT NULL',
                         'CASE WHEN id %% 2 = 0 THEN %s ELSE %s END', '(%s)::int > 0', 'coalesce(%s, false)'), rank_test(depth - 1), rank_test(depth - 1));
  END IF;
  RETURN format(one_of('# = %s', '%s = #', '# <= %s', '%s.5 > #', '# IN (%s, %s)', '# IN (%s, NULL)', '# BETWEEN %s AND 2 + %s', '#::int = %s',
                       '#::numeric < %s', '# - 1 = %s', 'NOT # > %s', '# <= (SELECT %s)', '# <= id %% 3', '# > %s', '# <> %s', '# %% 4 = %s'), below(4), below(4));
END $$;

-- A rank that is tested in WHERE, through a flag or in a join clause.
CREATE FUNCTION bound_query() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  rank text := one_of('row_number', 'row_number', 'rank', 'dense_rank');
  call text := format('%s() OVER (%s %s)', rank, 'PARTITION BY ' || nullif(array_to_string(keys(below(3)), ', '), ''),
                      'ORDER BY ' || array_to_string(sort_keys(1 + below(2)) || CASE rank WHEN 'row_number' THEN ARRAY['id'] END, ', '));
  test text := rank_test();
BEGIN
  RETURN format(one_of('SELECT * FROM (SELECT id, %1$s AS rn FROM %2$s) s WHERE %3$s',
                       'SELECT id FROM (SELECT id, %4$s AS flag FROM %2$s) s WHERE flag',
                       'WITH s AS (SELECT id, %1$s AS rn FROM %2$s), f AS (SELECT *, %3$s AS flag FROM s) SELECT * FROM f WHERE flag',
                       'SELECT id, rn, d.g FROM dims d %5$s JOIN (SELECT id, %1$s AS rn FROM %2$s) s ON d.g = id %% 4 AND %3$s',
                       'SELECT id, rn, d.g FROM dims d %5$s JOIN (SELECT id, %1$s AS rn FROM %2$s) s ON d.g = id %% 4 WHERE %3$s',
                       'SELECT count(*) FILTER (WHERE %3$s), max(id) FILTER (WHERE rn = 1) FROM (SELECT id, %1$s AS rn FROM %2$s) s'),
                call, source(), replace(test, '#', 'rn'), replace(test, '#', call), one_of('INNER', 'LEFT', 'RIGHT', 'FULL'));
END $$;

CREATE FUNCTION part_of_t(VARIADIC conditions text[]) RETURNS text
RETURN coalesce('(SELECT * FROM t WHERE ' || nullif(array_to_string(array_remove(conditions, 'true'), ' AND '), '') || ')', 't');

-- The latest rows of each key, without a rank.  Stock takes quadratic time for some, so they get few rows of a large table.
CREATE FUNCTION latest_query(size int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  key text := CASE WHEN chance(0.3) THEN one_of('c1', 'c2') ELSE (any_column()).name END;
  sort text := CASE WHEN chance(0.2) THEN 'id' ELSE (any_column(has_max => true)).name END;
  filter text := CASE WHEN chance(0.7) THEN 'true' ELSE condition(0) END;
  few text := CASE WHEN size > 300 THEN 'id <= 150' ELSE 'true' END;
  newer text := format(one_of('b.%s %s a.%1$s', 'b.%s %s a.%1$s', 'b.%s %s= a.%1$s', '(b.%s, b.id) %s (a.%1$s, a.id)',
                              '(b.%s %s a.%1$s OR b.%1$s = a.%1$s AND b.id > a.id)'), sort, one_of('>', '<'));
BEGIN
  RETURN format(one_of(
    'SELECT id FROM %1$s a JOIN (SELECT %3$s k, %5$s(%4$s) m FROM %2$s b GROUP BY 1) s ON k = %3$s AND m = %4$s',
    'SELECT id, n FROM %1$s a JOIN (SELECT %3$s k, %5$s(%4$s) m, count(*) n FROM %2$s b GROUP BY 1) s ON k = %3$s AND m = %4$s',
    'SELECT id, m IS NULL FROM %1$s a LEFT JOIN (SELECT %3$s k, %5$s(%4$s) m FROM %2$s b GROUP BY 1) s ON k = %3$s AND m = %4$s',
    'SELECT id FROM %1$s a WHERE (%3$s, %4$s) IN (SELECT %3$s, %5$s(%4$s) FROM %2$s b GROUP BY 1)',
    'SELECT id FROM %1$s a WHERE %4$s IN (SELECT %5$s(%4$s) FROM %2$s b GROUP BY %3$s)',
    'SELECT id FROM %1$s a WHERE %4$s = (SELECT %5$s(%4$s) FROM %2$s b WHERE b.%3$s = a.%3$s)',
    'SELECT id, (SELECT %5$s(%4$s) FROM %2$s b WHERE b.%3$s = a.%3$s) FROM %1$s a',
    'SELECT id FROM %1$s a WHERE NOT EXISTS (SELECT FROM %2$s b WHERE b.%3$s = a.%3$s AND %6$s)',
    'SELECT a.id FROM %1$s a LEFT JOIN %2$s b ON b.%3$s = a.%3$s AND %6$s WHERE b.%9$s IS NULL',
    'SELECT id FROM %1$s a WHERE id = (SELECT id FROM %2$s b WHERE b.%3$s = a.%3$s ORDER BY %7$s LIMIT 1)',
    'SELECT id FROM %1$s a WHERE id IN (SELECT id FROM %2$s b WHERE b.%3$s = a.%3$s ORDER BY %7$s LIMIT %8$s)',
    'SELECT id, (SELECT id FROM %2$s b WHERE b.%3$s = a.%3$s ORDER BY %7$s LIMIT 1 OFFSET %8$s - 1) FROM %1$s a',
    'SELECT a.id, s.id FROM %1$s a %10$s JOIN LATERAL (SELECT id FROM %2$s b WHERE b.%3$s = a.%3$s ORDER BY %7$s LIMIT %8$s) s ON true',
    'SELECT id FROM (SELECT id, %4$s s, %5$s(%4$s) OVER (PARTITION BY %3$s) m FROM %1$s a) w WHERE s = m',
    'SELECT DISTINCT first_value(id) OVER w, first_value(%4$s) OVER w FROM %1$s a WINDOW w AS (PARTITION BY %3$s ORDER BY %7$s)',
    'SELECT DISTINCT last_value(id) OVER (PARTITION BY %3$s ORDER BY %7$s %11$s) FROM %1$s a',
    'SELECT (array_agg(id ORDER BY %7$s))[%8$s], (array_agg(id + 1 ORDER BY %7$s) FILTER (WHERE id %% 3 = 0))[1] FROM %1$s a GROUP BY %3$s',
    'SELECT DISTINCT ON (%3$s) id FROM t ORDER BY %3$s, %7$s'),
    part_of_t(few, filter), part_of_t(few, one_of(filter, filter, filter, 'true', condition(0))),
    key, sort, one_of('min', 'max'), newer, sort || one_of('', ' DESC', ' NULLS FIRST', ' DESC NULLS LAST') || ', id', one_of('1', '1', '2', '3'),
    one_of('id', key, 'c7'), one_of('INNER', 'LEFT'), one_of('', 'ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING'));
END $$;

-- An aggregate, most often conditional on the subject.
CREATE FUNCTION cell(subject columns) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  call text := one_of('count(%s)', 'sum(%s)', 'sum(%s)', 'avg(%s)', 'min(%s)', 'max(%s)', 'count(DISTINCT %s)', 'array_agg(%s ORDER BY id)');
  c columns := any_column(summable => call ~ '^(sum|avg)', has_max => call ~ '^m');
  test text := format(one_of('%s = %s', '%s = %s', '%2$s = %1$s', '%s IN (%s, %s)', '%s IN (%s, NULL)', '(%s = %s AND %4$s)', '(%s = %s OR %1$s = %3$s)',
                             '%s BETWEEN %s AND %s', '(%s > %s AND %4$s AND %3$s > %1$s)', '(%s = %s AND id %% 4 = %5$s)', '(%s = %s AND id %% 4 = %5$s)',
                             '(%s >= %s AND %1$s < %3$s)', '%s <> %s', '%s IS NOT DISTINCT FROM %s', '%s IS NULL'),
                      subject.name, constant(subject), constant(subject), condition(0), below(4));
BEGIN
  -- An array of arrays takes no NULL.
  IF c.value ~ '^ARRAY' AND call ~ '^array_agg' THEN
    call := 'count(%s)';
  END IF;
  RETURN CASE below(10)
    WHEN 0 THEN format(call, c.name)
    WHEN 1 THEN format(call, format('CASE WHEN %s THEN %s END', test, c.name))
    WHEN 2 THEN format(call, format('CASE WHEN %s THEN %s ELSE %s END', test, c.name, constant(c)))
    WHEN 3 THEN format(call, format('CASE %s WHEN %s THEN %s WHEN %s THEN %s %s END', subject.name, constant(subject), c.name,
                                    constant(subject), constant(c), one_of('', 'ELSE ' || constant(c))))
    WHEN 4 THEN format(one_of('sum((%s)::int)', 'count(*) FILTER (WHERE %s)', 'bool_or(%s)', 'sum(CASE WHEN %s THEN 1 ELSE 0 END)'), test)
    WHEN 5 THEN format(call || ' FILTER (WHERE %s)', c.name, condition())
    WHEN 6 THEN format(one_of('count(%s OR NULL)', 'count(nullif(%s, false))', 'avg(coalesce(%s, false)::int)', 'count(nullif(%2$s, %3$s))'),
                       test, subject.name, constant(subject))
    WHEN 7 THEN format(one_of('sum(%s * (%s)::int)', 'sum(CASE WHEN %2$s THEN 1 ELSE 0 END * %1$s)'), (any_column(summable => true)).name, test)
    ELSE format(call || ' FILTER (WHERE %s)', c.name, test) END;
END $$;

CREATE FUNCTION pivot_query() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  keys text[] := keys(one_of('0', '1', '1', '1', '2', '3')::int);
  subject columns := any_column();
BEGIN
  RETURN format('SELECT %s FROM %s %s %s',
    array_to_string(key_outputs(keys) ||
                    ARRAY(SELECT cell(CASE WHEN chance(0.85) THEN subject ELSE any_column() END) FROM generate_series(0, below(one_of('16', '16', '60')::int))), ', '),
    source(), group_by(keys),
    CASE WHEN chance(0.15) THEN format('HAVING (%s) IS NOT NULL', cell(subject)) END);
END $$;

-- A percentile or mode, shown or only compared.  Half of the calls have the same input.
CREATE FUNCTION percentile(shared columns, compared bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  c columns := CASE WHEN chance(0.5) THEN shared ELSE any_column() END;
  fraction text := one_of('0.5', '0.5', '0', '1', '0.25', round(random()::numeric, 3)::text);
  call text;
BEGIN
  IF NOT compared AND c.exact AND c.value !~ '^ARRAY' AND chance(0.2) THEN
    fraction := format('ARRAY[%s, NULL, 0.9, 0.1]', fraction);
  END IF;
  call := CASE WHEN chance(0.2) THEN 'mode()'
               ELSE format('percentile_%s(%s)', CASE WHEN c.summable AND chance(0.6) THEN 'cont' ELSE 'disc' END, fraction) END;
  call := format('%s WITHIN GROUP (ORDER BY %s %s) %s', call, c.name, one_of('', '', 'DESC', 'NULLS FIRST'),
                 CASE WHEN chance(0.2) THEN format('FILTER (WHERE %s)', condition(1)) END);
  IF c.summable AND chance(0.2) THEN
    call := format('sfopt.median(%s)', c.name);
  END IF;
  IF c.exact AND NOT compared THEN
    RETURN call;
  END IF;
  RETURN format(one_of('%s < %s', '%s <= %s', '%s = %s', '%s <> %s', '%2$s <= %1$s', '%s > %s', '%s BETWEEN %s AND %s', '%s NOT BETWEEN %s AND %s'),
                call, constant(c), constant(c));
END $$;

-- One of sfopt's own aggregates, which "stock" runs through its support functions.
CREATE FUNCTION direct_call() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  key columns := any_column();
  number text := (any_column(summable => true, exact => true)).name;
BEGIN
  RETURN 'sfopt.' || CASE below(CASE WHEN key.value ~ '^ARRAY' THEN 3 ELSE 5 END)
    WHEN 0 THEN format('%s(%s)', one_of('count_if', 'majority_ratio'), condition(1))
    WHEN 1 THEN format('median(%s)', number)
    WHEN 2 THEN format('%s_by(%s, ROW(%s, id) %s)', one_of('min', 'max'), number, key.name, one_of('', ', 2', ', 30'))
    ELSE format('pivot_%s(%s, %s, ARRAY[%s, NULL, %s, %s])', one_of('sum', 'avg', 'min', 'max'), key.name, number, constant(key), constant(key), constant(key))
    END || CASE WHEN chance(0.2) THEN format(' FILTER (WHERE %s)', condition(1)) ELSE '' END;
END $$;

CREATE FUNCTION percentile_query(compared bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  keys text[] := keys(one_of('0', '1', '1', '1', '2')::int);
  shared columns := any_column();
BEGIN
  RETURN format('SELECT %s FROM %s %s %s',
    array_to_string(key_outputs(keys) ||
                    ARRAY(SELECT percentile(shared, compared) FROM generate_series(0, below(5))) ||
                    ARRAY(SELECT CASE WHEN chance(0.7) THEN direct_call() ELSE cell(shared) END FROM generate_series(1, below(3))), ', '),
    source(), group_by(keys),
    CASE WHEN chance(0.2) THEN 'HAVING ' || percentile(shared, true) END);
END $$;

CREATE TYPE trial AS (family text, query text, mode text, work_mem text, stock outcome, ours outcome);

CREATE FUNCTION new_trial(size int) RETURNS trial LANGUAGE plpgsql AS $$
DECLARE t trial;
BEGIN
  t.family := one_of('dedup', 'bound', 'latest', 'latest', 'pivot', 'pivot', 'percentile', 'threshold', 'plain');
  t.query := CASE t.family WHEN 'dedup' THEN dedup_query() WHEN 'bound' THEN bound_query() WHEN 'latest' THEN latest_query(size)
                           WHEN 'plain' THEN plain_query() WHEN 'pivot' THEN pivot_query() ELSE percentile_query(t.family = 'threshold') END;
  t.mode := one_of('forced', 'forced', 'forced', 'small', 'small', 'small', 'parallel', 'small parallel', 'no workers');
  t.work_mem := one_of('100kB', '300kB', '1MB', '4MB');
  RETURN t;
END $$;

-- Makes one table, of one of the sizes, and runs each query on it under random settings.
-- A run discards all cached plans, so writing, running and judging have a loop each.
CREATE FUNCTION trials(seed int, queries int, sizes text[] DEFAULT '{30, 200, 700, 2500, 2500, 5000}')
RETURNS TABLE (family text, rows int, nodes text[], ran bool, spilled bool, workers bool, pivoted bool, counted bool, reproducer text)
LANGUAGE plpgsql SET sfopt.enabled = off SET client_min_messages = warning SET work_mem = '4MB' AS $$
DECLARE
  size int;
  script text;
  t trial;
  finished trial[];
BEGIN
  PERFORM setseed(seed / 2147483647.0);
  size := one_of(VARIADIC sizes);
  script := table_script(size);
  EXECUTE script;
  FOREACH t IN ARRAY ARRAY(SELECT new_trial(size) FROM generate_series(1, queries)) LOOP
    PERFORM set_config('work_mem', t.work_mem, true);
    t.ours := run(t.query, t.mode);
    t.stock := run(t.query, 'stock');
    finished := finished || t;
  END LOOP;
  FOREACH t IN ARRAY finished LOOP
    family := t.family;
    rows := coalesce(cardinality((t.ours).rows), 0);
    nodes := ARRAY(SELECT DISTINCT node ->> 'Custom Plan Provider' FROM nodes((t.ours).plan));
    SELECT count(*) > 0, bool_or(node -> 'Disk Usage' > '0'), bool_or((node -> 'Parallel Aware')::bool), bool_or(node ? 'Pivot Key'),
           bool_or(node ? 'Percentile Inputs Counted')
    INTO ran, spilled, workers, pivoted, counted FROM nodes((t.ours).plan) WHERE label <> 'HeapScan';
    reproducer := format('-- Table seed %s: ', seed) || difference(t.stock, t.ours, false) ||
                  format(E'\n%sSET work_mem = %L;\nSELECT compare($q$%s$q$, ''{%s}'');', script, t.work_mem, t.query, t.mode);
    RETURN NEXT;
  END LOOP;
END $$;
