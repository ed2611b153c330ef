-- The aggregates that users call by name, in the node and under the stock executor.
\a\t
CREATE SCHEMA direct;
SET search_path = direct, sfopt, public;
SET client_min_messages = warning;

-- Compares a query under the stock executor with a reference that does without sfopt, and then the node with that.
CREATE FUNCTION try(query text, reference text DEFAULT NULL, show bool DEFAULT false,
                    modes text[] DEFAULT '{forced, small, parallel, small parallel}') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  wanted outcome := run(coalesce(reference, query), 'stock');
  got outcome;
  mode text;
BEGIN
  FOREACH mode IN ARRAY '{stock, stock sorted, stock parallel}'::text[] LOOP
    got := run(query, mode);
    IF difference(wanted, got, false) IS NOT NULL THEN
      RETURN format('MISMATCH (%s): %s', mode, difference(wanted, got, false));
    END IF;
  END LOOP;
  RETURN concat_ws('; ', compare(query, modes, show => show),
                   CASE WHEN got.plan @? '$.** ? (@."Partial Mode" == "Partial")' THEN 'stock combines' END);
END $$;

-- The same for one call, which "@" stands for.
CREATE FUNCTION try_in(template text, call text, reference text) RETURNS text
RETURN try(replace(template, '@', call), replace(template, '@', reference));

-- A call on a few values.
CREATE FUNCTION value_of(call text, type text, items text) RETURNS text
RETURN try(format('SELECT %s FROM (SELECT item::%s, i FROM unnest(%L::text[]) WITH ORDINALITY u (item, i)) s (x, i)', call, type, items),
           show => true, modes => '{forced}');

-- count_if and majority_ratio.
SELECT items, value_of('count_if(x), majority_ratio(x)', 'bool', items) FROM unnest(ARRAY['{t, f, NULL, t}', '{f}', '{NULL}', '{}']) items;

-- median.
SELECT type, items, value_of('median(x), pg_typeof(median(x))::text', type, items) FROM (VALUES
  ('int4', '{20, 1, NULL, 5, 3}'), ('int4', '{10, 20, 25, 30}'), ('int4', '{-1, 0}'), ('int4', '{NULL}'), ('int4', '{}'),
  ('int2', '{32767, 32766}'), ('int2', '{-32768, 7, -9}'), ('int4', '{2147483647, 2147483646}'),
  ('int8', '{9223372036854775807, 9223372036854775806}'), ('int8', '{-9223372036854775808, 9223372036854775807}'),
  ('numeric', '{1.10, 1.30}'), ('numeric', '{1.10, 1.15}'), ('numeric', '{1, 2.000}'), ('numeric', '{0, 1e-20}'), ('numeric', '{1e30, 1}'),
  ('numeric', '{1, NaN, 2.50}'), ('numeric', '{1, NaN}'), ('numeric', '{1, Infinity}'), ('numeric', '{-Infinity, Infinity}'),
  ('float4', '{0.5, 1}'), ('float4', '{0.1}'), ('float8', '{1, 2, 8, NaN}'), ('float8', '{Infinity, Infinity}'), ('float8', '{-0}'),
  ('interval', '{1 day, 2 days}'), ('interval', '{1 mon, 29 days, 1 year}')) v (type, items);

-- max_by and min_by.  The positions are the values, or the keys.
SELECT items, value_of('max_by(i, x), min_by(i, x), max_by(i, x, 2), min_by(i, x, 2147483647), min_by(i, x, 0), max_by(x, i), max_by(x, i, 2)', 'float8', items)
FROM unnest(ARRAY['{3, NaN, -Infinity, 7, NULL}', '{5}', '{NULL}', '{}']) items;

-- The pivot arrays.
SELECT keys, items, value_of(format('pivot_count(x, %1$L::int[]), pivot_sum(x, i, %1$L::int[]), pivot_max(x, i::text, %1$L::int[])', keys), 'int', items)
FROM (VALUES ('{2, 9, NULL, 1, 2, NULL}', '{1, 2, 2, NULL, 3}'), ('[5:6]={1, 2}', '{1, NULL}'), ('{1}', '{2}'), ('{}', '{1}'), ('{1}', '{}')) v (keys, items);

-- Each aggregate beside SQL that means the same.  "?" stands for a FILTER clause.
CREATE FUNCTION cells(cell text, subject text, keys text[], type text) RETURNS text
RETURN (SELECT format('CASE WHEN count(*) ? > 0 THEN ARRAY[%s] END',
                      string_agg(format('%s FILTER (WHERE (? AND %s IS NOT DISTINCT FROM %L::%s))', cell, subject, key, type), ', ' ORDER BY n))
        FROM unnest(keys) WITH ORDINALITY u (key, n));
CREATE FUNCTION ordered(value text, key text, direction text) RETURNS text
RETURN format('(array_agg(%s ORDER BY %s %s) FILTER (WHERE (? AND num_nulls(%2$s) = 0)))', value, key, direction);
CREATE FUNCTION filtered(call text, condition text) RETURNS text
RETURN replace(replace(call, '(? AND', '(' || condition || ' AND'), '?', CASE WHEN condition <> 'true' THEN format('FILTER (WHERE %s)', condition) ELSE '' END);

CREATE TYPE pair AS (a int, b text);
CREATE TABLE calls (call, reference) AS
VALUES ('count_if(qty > 3) ?', 'count(*) FILTER (WHERE (? AND qty > 3))'),
       ('majority_ratio(qty > 3) ?', 'count(*) FILTER (WHERE (? AND qty > 3)) / nullif(count(*) ?, 0)::float8')
UNION ALL
SELECT format('trim_scale(median(%s) ?)', x),
       format('trim_scale((percentile_disc(0.5) WITHIN GROUP (ORDER BY %1$s) ? * 0.5 + percentile_disc(0.5) WITHIN GROUP (ORDER BY %1$s DESC) ? * 0.5))', x)
FROM unnest(ARRAY['qty::int2', 'code', 'hashint8extended(id, 1)', 'price', 'price / 7']) x
UNION ALL
SELECT format('median(%s) ?', x), format('percentile_cont(0.5) WITHIN GROUP (ORDER BY %s) ?', x)
FROM unnest(ARRAY['score', 'price::float4', $$ts - '2030-01-02'$$]) x
UNION ALL
SELECT format('%s_by(%s, %s%s) ?', name, value, key, ', ' || n), ordered(value, key, direction) || coalesce('[:' || n || ']', '[1]')
FROM (VALUES ('max', 'DESC'), ('min', 'ASC')) d (name, direction), unnest('{NULL, 3, 20}'::int[]) n,
     (VALUES ('qty', 'hashint8extended(id + 0 * g, 1)'), ('note', 'id / 3.0'), ('ROW(g, colour)::pair', 'note || id')) v (value, key)
UNION ALL
SELECT format('pivot_count(%s, %L::%s[]) ?', subject, keys, type), cells('count(*)', subject, keys, type)
FROM (VALUES ('code', 'int8', '{3, NULL, 5000000000, 3, 0}'::text[]), ('price', 'numeric', '{1.5, 1.50, -2, 0.001}'),
             ('colour', 'text', '{red, "", NULL, a rather long name for a colour}'),
             ('colour::varchar(5)', 'varchar', '{green}'), ('ts', 'timestamp', '{2030-01-01 05:00}')) v (subject, type, keys)
UNION ALL
SELECT format($$pivot_%s(code, %s, '{4, NULL, 77, 1, 4}') ?$$, name, x), cells(format('%s(%s)', name, x), 'code', '{4, NULL, 77, 1, 4}', 'int')
FROM unnest('{sum, avg, min, max}'::text[]) name,
     unnest(ARRAY['qty::int2', 'qty', 'id * 1e15::int8', 'price', 'price ^ 40', 'qty::float4', 'score', 'ts', 'note', 'repeat(colour, id % 50)']) x
WHERE name ~ '^m' OR x !~ '^(ts|note|repeat)';

-- All of them at once.  A rare condition leaves most states empty, and in a tiny table one worker finds no rows.
CREATE TABLE tiny WITH (parallel_workers = 2) AS SELECT * FROM facts WHERE id <= 12;
CREATE TABLE some_facts WITH (parallel_workers = 2) AS SELECT * FROM facts WHERE id <= 600;
ANALYZE tiny, some_facts;
SELECT template, condition, try_in(template, filtered(string_agg(call, ', '), condition), filtered(string_agg(reference, ', '), condition))
FROM calls, (VALUES
  (1, 'SELECT @ FROM some_facts', 'true'),
  (2, 'SELECT g, @ FROM some_facts GROUP BY g', 'true'),
  (3, 'SELECT id % 150, @ FROM some_facts GROUP BY 1', 'score > 20'),
  (4, 'SELECT g, @ FROM some_facts GROUP BY g', 'id = 599'),
  (5, 'SELECT @ FROM tiny', 'true'),
  (6, 'SELECT @ FROM tiny', 'id < 0'),
  (7, 'SELECT @ FROM tiny WHERE id < 0', 'true'),
  (8, 'SELECT g, qty, @ FROM some_facts GROUP BY CUBE (g, qty)', 'id % 3 > 0')) v (n, template, condition)
GROUP BY n, template, condition ORDER BY n;

-- As window functions.  The reference aggregates each row's frame.
SELECT frame, try(
  format('SELECT id, %s FROM facts WHERE id <= 60 WINDOW w AS (PARTITION BY id %% 2 %s)',
         string_agg(replace(call, '?', 'FILTER (WHERE id % 7 > 0) OVER w'), ', '), frame),
  format('SELECT id, s.* FROM generate_series(1, 60) o (id), LATERAL (SELECT %s FROM some_facts WHERE id <= 60 AND id %% 2 = o.id %% 2 AND %s) s',
         filtered(string_agg(reference, ', '), 'id % 7 > 0'), members), modes => '{forced}')
FROM calls, (VALUES
  (1, '', 'true'),
  (2, 'ORDER BY id', 'id <= o.id'),
  (3, 'ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING', 'id IN (o.id - 4, o.id - 2)'),
  (4, 'ORDER BY id RANGE BETWEEN 6 PRECEDING AND 6 FOLLOWING EXCLUDE CURRENT ROW', 'abs(id - o.id) BETWEEN 1 AND 6')) v (n, frame, members)
GROUP BY n, frame, members ORDER BY n;

-- As the columns of a pivot, with DISTINCT or ORDER BY, and beside a condition that guards an argument.
SELECT call, try_in('SELECT k, @ FROM some_facts GROUP BY k', series(call, 1, 4), series(reference, 1, 4)) FROM (VALUES
  ('count_if(code = #)', 'count(*) FILTER (WHERE code = #)'),
  ('median(score) FILTER (WHERE code = #)', 'percentile_cont(0.5) WITHIN GROUP (ORDER BY score) FILTER (WHERE code = #)'),
  ('max_by(note, id, 2) FILTER (WHERE code = #)', '(array_agg(note ORDER BY id DESC) FILTER (WHERE code = #))[:2]'),
  ('max_by(CASE WHEN code = # THEN qty END, id)', '(array_agg(CASE WHEN code = # THEN qty END ORDER BY id DESC))[1]'),
  ('median(DISTINCT (qty > #)::int)::float8', 'avg(DISTINCT (qty > #)::int)::float8'),
  ('(pivot_count(DISTINCT code, ARRAY[#]))[1]', 'count(DISTINCT code) FILTER (WHERE code = #)'),
  ('min_by(id, qty * # ORDER BY id)', '(array_agg(id ORDER BY qty, id) FILTER (WHERE qty IS NOT NULL))[1]'),
  ('count_if(6 / coalesce(qty, 0) > #) FILTER (WHERE qty <> 0)', 'count(*) FILTER (WHERE 6 / nullif(qty, 0) > #)'),
  ('coalesce((pivot_count(6 / qty, ARRAY[#]) FILTER (WHERE qty <> 0))[1], 0)', 'count(*) FILTER (WHERE 6 / nullif(qty, 0) = #)')) v (call, reference);

-- Other types of keys and values, and values that are compressed or out of line.
CREATE TYPE size AS ENUM ('small', 'large');
CREATE DOMAIN quantity AS int;
CREATE DOMAIN label AS text;
SELECT type, value_of(format('max_by(x, x), min_by(x, x, 2), pivot_count(x, %1$L::%2$s[]), pivot_max(i %% 2, x, ARRAY[0, 1])', items, type), type, items)
FROM (VALUES ('size', '{large, small, large}'), ('quantity', '{2, 1, NULL}'), ('label', '{b, a, c}'), ('bool', '{t, f}'), ('name', '{b, a}'),
             ('date', '{infinity, -infinity}'), ('pair', '{"(1,a)", "(1,)", "(0,z)"}'), ('bpchar', '{b, "a ", c}'), ('interval', '{1 mon, 29 days}')) v (type, items);
SELECT try('SELECT max_by(ARRAY[id, qty], ROW(qty, id)), min_by(ROW(id, qty), ARRAY[qty, id])::text, max_by(to_json(id), id, 2)::text FROM some_facts', show => true);
CREATE TABLE toasted WITH (parallel_workers = 2) AS
SELECT n AS id, n % 3 AS k, CASE n % 2 WHEN 0 THEN noise(n, 9000) ELSE repeat(md5(n::text), 200) END AS body FROM generate_series(1, 40) n;
SELECT try_in('SELECT k, @ FROM toasted GROUP BY k',
              'max_by(body, body), min_by(body, id, 3), pivot_min(id % 2, body, ARRAY[1]), pivot_count(body, ARRAY[noise(2, 9000)])',
              'max(body), (array_agg(body ORDER BY id))[:3], ARRAY[min(body) FILTER (WHERE id % 2 = 1)], ARRAY[count(*) FILTER (WHERE id = 2)]');

-- Key lists and numbers that are not constants.
SELECT list, try(format('SELECT g, pivot_sum(code, qty, %s) FROM some_facts GROUP BY g', list),
                 format('SELECT g, ARRAY(SELECT (SELECT sum(qty) FROM some_facts WHERE code = key AND g IS NOT DISTINCT FROM f.g) FROM unnest(%s) key)
                         FROM some_facts f GROUP BY g', list))
FROM unnest(ARRAY['(SELECT array_agg(d.g ORDER BY d.g) FROM dims d)', 'ARRAY[coalesce(g, 0), 7]', $$string_to_array(concat(1, ',', 2), ',')::int[]$$]) list;
SELECT try('SELECT g, max_by(id, id, coalesce(g, 0)) FROM some_facts GROUP BY g', show => true);
SELECT try(format('SELECT n, s.* FROM generate_series(1, 3) n, LATERAL (SELECT pivot_count(k, %s), min_by(v, v, n) FROM ev) s', list), show => true)
FROM unnest('{"ARRAY[n]", "(SELECT array_fill(n, ARRAY[n]))"}'::text[]) list;
SET plan_cache_mode = force_generic_plan;
PREPARE counts (int[], int) AS SELECT pivot_count(k, $1), min_by(v, v, $2) FROM ev;
SELECT args, try(format('EXECUTE counts (%s)', args), show => true) FROM unnest(ARRAY[$$'{2, NULL}', 1$$, $$'{7}', 9$$, 'NULL, 1', $$'{{1}}', 1$$, $$'{1}', -1$$]) args;
RESET plan_cache_mode;

-- Bad arguments, which matter only if there are rows.
CREATE TABLE words (plain text COLLATE "C", other text COLLATE "POSIX");
INSERT INTO words SELECT w, w FROM unnest('{apple, Pear, pear, Zebra}'::text[]) w;
SELECT call, try(query), (run(query, 'forced')).message, try(query || ' WHERE id < 0', show => true, modes => '{forced}')
FROM unnest(ARRAY[
  'max_by(id, id, -1)', 'min_by(id, id, NULL)', 'max_by(id, id, id % 2)', 'max_by(id, id, (id > 599)::int)', 'max_by(id, to_json(id))',
  'max_by(id, plain || other)', 'pivot_min(code, to_json(id), ARRAY[1])',
  'pivot_count(code, NULL)', 'pivot_sum(code, qty, (SELECT NULL::int[]))', 'pivot_count(code, CASE WHEN id < 600 THEN ARRAY[1] END)',
  'pivot_count(code, ARRAY[id / 600])', 'pivot_avg(code, qty, CASE WHEN id < 300 THEN ARRAY[1, 2] ELSE ARRAY[2, 1] END)',
  $$pivot_count(code, '{{1}, {2}}')$$, 'pivot_count(code, array_fill(1, ARRAY[1000001]))', $$pivot_count(to_json(id), '{1}')$$,
  $$pivot_count(plain || other, '{a}')$$]) call,
  format('SELECT %s FROM some_facts, words', call) query;

-- 10,000 keys.
CREATE TABLE wide WITH (parallel_workers = 2) AS SELECT n % 4 AS g, die(n, 1, 10100) AS code, n AS qty FROM generate_series(1, 12000) n;
ANALYZE wide;
SELECT type, try(
  format('SELECT g, pivot_count(code::%1$s, %2$s), pivot_sum(code::%1$s, qty, %2$s) FROM wide GROUP BY g', type, format('ARRAY(SELECT generate_series(1, 10000)::%s)', type)),
  'SELECT g, array_agg(coalesce(n, 0) ORDER BY code), array_agg(total ORDER BY code)
   FROM generate_series(0, 3) g CROSS JOIN generate_series(1, 10000) code
        LEFT JOIN (SELECT g, code, count(*) AS n, sum(qty) AS total FROM wide GROUP BY 1, 2) s USING (g, code) GROUP BY g')
FROM unnest('{int, text}'::text[]) type;

-- Repeating a key costs neither time nor room in the states.
SELECT rows, (node -> 'Peak Memory Usage')::int < 500
FROM run('SELECT (pivot_count(g, array_fill(1, ARRAY[200000])))[199999:] FROM wide', 'forced'), nodes(plan) WHERE label = 'Aggregate';

-- Under the stock executor a median that outgrows work_mem goes to disk too.
SELECT try('SELECT n % 2, median(n), median(n / 3.0)::float4 FROM wide, generate_series(qty * 5, qty * 5 + 4) n GROUP BY 1', show => true);
SET temp_file_limit = 0;
SELECT mode, coalesce(error, rows[1]) FROM unnest('{stock, stock sorted}'::text[]) mode, run('SELECT median(qty) FROM wide', mode);
RESET temp_file_limit;

-- Anybody can use the aggregates, but not the functions that trust their states.
CREATE ROLE regress_sfopt_user;
GRANT USAGE ON SCHEMA direct TO PUBLIC;
SET ROLE regress_sfopt_user;
SELECT try('SELECT count_if(k = 1), majority_ratio(k = 1), median(ts), min_by(v, ts), pivot_sum(k, ts, ARRAY[2]) FROM ev', show => true);
SELECT count(*) > 0, string_agg(proname, ', ' ORDER BY proname) FILTER (WHERE has_function_privilege(oid, 'EXECUTE')) FROM pg_proc
WHERE pronamespace = 'sfopt'::regnamespace AND obj_description(oid, 'pg_proc') LIKE 'support function of an aggregate';
RESET ROLE;
\set VERBOSITY sqlstate
SELECT majority_step('{0, 0}', true);
CREATE AGGREGATE stateless(bool) (SFUNC = majority_step, STYPE = bigint[]);
SELECT stateless(true);
\set VERBOSITY default

-- All are parallel safe and can be combined.  Only a state that is checked has a type that users can write.
SELECT proname, bool_and(proparallel = 's' AND aggcombinefn <> 0), string_agg(DISTINCT aggtranstype::regtype::text, ', ')
FROM pg_aggregate JOIN pg_proc ON oid = aggfnoid WHERE pronamespace = 'sfopt'::regnamespace GROUP BY 1 ORDER BY 1;

DROP SCHEMA direct CASCADE;
DROP ROLE regress_sfopt_user;
