-- SfoptAggregate: conditional aggregates, and what may stand beside them.
\a\t
CREATE SCHEMA pivot;
SET search_path = pivot, public;

-- Six columns from one template.
CREATE FUNCTION pivot(template text, key text DEFAULT 'k') RETURNS text
RETURN format('SELECT %s, %s FROM facts GROUP BY 1', key, series(template, 1, 6));

-- Empty cells, in a pivot (n = 4) and out of one.
SELECT cell, n, compare(format('SELECT %s FROM ev %s', series(cell, 9, 8 + n), condition), show => true)
FROM (VALUES ('count(*) FILTER (WHERE k = #)', ''), ('sum(ts) FILTER (WHERE k = #)', ''),
             ('sum(CASE WHEN k = # THEN ts ELSE 0 END)', ''), ('sum(CASE WHEN k = # THEN ts ELSE 0 END)', 'WHERE ts > 99'),
             ('sum(CASE WHEN k = # - 8 THEN ts ELSE 0 END)', $$WHERE v = 'b'$$), ('count(CASE WHEN k = # THEN 1 ELSE 0 END)', '')
     ) v (cell, condition), unnest('{1, 4}'::int[]) n
ORDER BY cell COLLATE "C", condition COLLATE "C", n;
SELECT compare(format('SELECT k, %s FROM ev GROUP BY k', series('max(v) FILTER (WHERE ts = #)', 4, 7)), show => true);

-- Spellings.
SELECT cell, compare(pivot(cell)) FROM unnest(ARRAY[
  'count(*) FILTER (WHERE code = #)', 'sum(qty) FILTER (WHERE # = code)', 'count(CASE WHEN code = # THEN note END)',
  'avg(CASE code WHEN # THEN price END)', 'min(CASE WHEN code = # THEN ts ELSE NULL END)', 'max(CASE code + 1 WHEN # THEN note END)',
  'sum((code = #)::int)', 'avg((code = #)::int::numeric)', 'count(code = # OR NULL)', 'bool_or(code = #)',
  'sum(score) FILTER (WHERE code = #::int8)', 'sum(qty) FILTER (WHERE code::int2 = 65533 + #)',
  'sum(qty) FILTER (WHERE price = #.000)', $$sum(qty) FILTER (WHERE left(note, 1)::varchar = '#')$$,
  'sum(qty) FILTER (WHERE code = # AND g = 2)', 'sum(qty) FILTER (WHERE g < 3 AND code = #)',
  'sum(qty) FILTER (WHERE code = # OR code = # + 3)', 'sum(qty) FILTER (WHERE code = # OR g = 2)',
  'sum(qty) FILTER (WHERE NOT (code = # AND g = 2))', 'sum(qty) FILTER (WHERE code > #)',
  'sum(CASE code WHEN # THEN qty WHEN 3 THEN -qty END)', 'sum(CASE WHEN g = 1 THEN 100 WHEN code = # THEN qty END)',
  'sum(CASE WHEN code = # THEN CASE WHEN g = 1 THEN qty ELSE 2 END END)',
  'sum(CASE WHEN code = # THEN qty ELSE 0 END) FILTER (WHERE g = 1)', 'sum(CASE WHEN code = # THEN qty ELSE g END)']) cell;

-- ELSE constants count for each row that misses, and show in a numeric's scale.
SELECT cell, compare(pivot(cell)) FROM unnest(ARRAY[
  'sum(CASE WHEN code = # THEN qty ELSE 0 END)', 'sum(CASE WHEN code = # THEN qty ELSE -# END)',
  'avg(CASE WHEN code = # THEN qty ELSE 0 END)', 'count(CASE WHEN code = # THEN qty ELSE 0 END)',
  'sum(CASE WHEN code = # THEN NULL ELSE 9223372036854775807 END)', 'sum(CASE WHEN code = # THEN price ELSE 0 END)',
  'sum(CASE WHEN code = # THEN price ELSE 0.0000 END)', 'avg(CASE WHEN code = # THEN price ELSE 1.125 END)',
  $$sum(CASE WHEN code = # THEN price ELSE 'NaN' END)$$, 'sum(CASE WHEN code = # THEN score ELSE 0 END)',
  'avg(CASE WHEN code = # THEN score ELSE 0 END)', 'sum(CASE WHEN code = # THEN score ELSE 0.5 END)',
  'max(CASE WHEN code = # THEN qty ELSE 3 END)', 'min(CASE WHEN code = # THEN price ELSE 0.005 END)',
  $$max(CASE WHEN code = # THEN note ELSE '8' END)$$, 'count(DISTINCT CASE WHEN code = # THEN qty ELSE 0 END)',
  'stddev(CASE WHEN code = # THEN qty ELSE 0 END)', 'sum(CASE code WHEN # THEN qty WHEN 3 THEN NULL ELSE 1 END)']) cell;

-- A cell whose rows all hit with a NULL takes no ELSE, also after its state has travelled.
SELECT x, compare(format('SELECT k, %s FROM facts GROUP BY k', series(format(
            'min(CASE WHEN code = # THEN %1$s ELSE ''1'' END), max(CASE WHEN code IN (#, 9) THEN %1$s ELSE ''0'' END)',
            format('CASE WHEN id < 0 THEN %s END', x)), 1, 2)))
FROM unnest('{qty, price, score, note}'::text[]) x;

-- Lists that overlap, repeat a value, hold NULL or are empty.
SELECT cell, compare(pivot(cell)) FROM unnest(ARRAY[
  'sum(qty) FILTER (WHERE code IN (#, # + 1, 3))', 'count(*) FILTER (WHERE code IN (#, #, NULL))',
  'sum(CASE WHEN code IN (#, 3, 5000000000) THEN qty ELSE 1 END)', 'sum((code IN (#, NULL))::int)',
  $$sum((code = ANY (CASE # WHEN 1 THEN '{}' WHEN 2 THEN NULL ELSE '{{#, 1}, {2, 3}}'::int[] END))::int)$$,
  $$count(*) FILTER (WHERE code = ANY (CASE # WHEN 1 THEN '{}' WHEN 2 THEN NULL ELSE '{{#, 1}, {2, 3}}'::int[] END))$$,
  'count(*) FILTER (WHERE code NOT IN (#, 3))', $$count(*) FILTER (WHERE code = ALL ('{#, 3}'))$$]) cell;

-- Constants are compared by the operator, not by their bytes.
SELECT subject, compare(format('SELECT g, %s FROM facts GROUP BY g',
                        (SELECT string_agg(format('count(*) FILTER (WHERE %s = %L)', subject, c), ', ') FROM unnest(constants) c)))
FROM (VALUES ('colour', '{red, Red, RED, "", a rather long name for a colour, a rather long name for a colouR}'::text[]),
             ('colour::char(6)', '{red, "red  ", " red", ""}'), ('colour::name', '{red, Red}'),
             ('price', '{1, 1.0, 1.000, NaN}'), ('(score - 1) * 0', '{0, -0, NaN}'),
             ($$ts - '2030-01-01'$$, '{1 day, 24 hours, 1 hour}'), ('ts::date', '{2030-01-01, 2030-01-02, infinity}'),
             ('ARRAY[g, qty]', '{"{1,2}", "{1,NULL}"}'), ('to_jsonb(qty)', '{1, 1.0, 2}')) v (subject, constants);

-- Aggregates without a kernel.  Those that keep NULLs tell CASE from FILTER.
CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric, initcond = 1, combinefunc = numeric_mul, parallel = safe);
CREATE FUNCTION keep_least(anyelement, anyelement) RETURNS anyelement LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT least($1, $2)';
CREATE AGGREGATE smallest(anyelement) (sfunc = keep_least, stype = anyelement, combinefunc = keep_least, parallel = safe);
CREATE AGGREGATE gather(anycompatible) (sfunc = array_append, stype = anycompatiblearray, initcond = '{}');
CREATE FUNCTION count_null(int, text) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN $1 + ($2 IS NULL)::int;
CREATE AGGREGATE nulls(text) (sfunc = count_null, stype = int, initcond = 0, combinefunc = int4pl, parallel = safe);
CREATE AGGREGATE tally(*) (sfunc = int8inc, stype = int8, initcond = 0);
SELECT cell, compare(pivot(cell, 'k / 4')) FROM unnest(ARRAY[
  'count(DISTINCT qty) FILTER (WHERE code = #)', 'sum(DISTINCT CASE WHEN code = # THEN price END)',
  $$string_agg(CASE WHEN code = # THEN note END, '-' ORDER BY ts DESC, id)$$,
  'array_agg(qty ORDER BY id) FILTER (WHERE code = #)', 'array_agg(CASE WHEN code = # THEN qty END ORDER BY id)',
  'array_agg(DISTINCT colour ORDER BY colour DESC NULLS LAST) FILTER (WHERE code = #)',
  'jsonb_object_agg(id, note) FILTER (WHERE code = #)', 'var_samp(price) FILTER (WHERE code = #)',
  'regr_count(CASE WHEN code = # THEN score END, qty)', $$avg(CASE WHEN code = # THEN ts - '2030-01-01' END)$$,
  'bit_xor(id) FILTER (WHERE code = #)', 'product(qty) FILTER (WHERE code = #)', 'smallest(CASE WHEN code = # THEN note END)',
  'smallest(ARRAY[qty, g]) FILTER (WHERE code = #)', 'gather(note ORDER BY id) FILTER (WHERE code = #)',
  'nulls(CASE WHEN code = # THEN note END)', 'nulls(note) FILTER (WHERE code = #)', 'tally(*) FILTER (WHERE code = #)']) cell;

-- Sorted input stays in order, also through a spill.
SELECT compare($$SELECT k, array_agg(id), string_agg(note, ','), json_agg(qty), gather(g)
                 FROM (SELECT * FROM facts ORDER BY k, ts, id DESC) s GROUP BY k$$, spill => true);

-- Two pivots, plain aggregates, and aggregates that are nearly alike.
SELECT compare(format($$SELECT k, count(*), sum(qty), sum(DISTINCT qty), avg(qty), count(qty), sum(qty) + 1, %s, %s FROM facts GROUP BY k$$,
  series('sum(qty) FILTER (WHERE code = #), avg(qty) FILTER (WHERE code = #), sum(CASE WHEN code = # THEN qty ELSE 0 END)', 1, 4),
  series('max(price) FILTER (WHERE g = #), count(*) FILTER (WHERE g = #)', 1, 4)), spill => true);

-- HAVING, ORDER BY and expressions around the aggregates.
SELECT compare(pivot('sum(qty) FILTER (WHERE code = #)') || ' HAVING count(*) FILTER (WHERE code = 9) > 1 OR k IS NULL');
SELECT compare(pivot('coalesce(sum(qty) FILTER (WHERE code = #), 0) * 100 / count(*)') || ' ORDER BY max(id) DESC LIMIT 7', ordered => true);
SELECT compare($$SELECT g, sum(qty) FROM facts GROUP BY g HAVING min(id) IN (SELECT g FROM dims) OR sum(qty) < (SELECT 0)$$);
SELECT compare($$SELECT g, (SELECT name || max(facts.id) FROM dims WHERE dims.g = facts.g) FROM facts GROUP BY g$$);
SELECT compare($$SELECT g, max((SELECT name FROM dims WHERE dims.g = qty)), count(*) FILTER (WHERE qty IN (SELECT g FROM dims)),
                        sum(qty * (SELECT max(ts) FROM ev)) FROM facts GROUP BY g$$);
SELECT compare($$SELECT g, generate_series(1, min(qty) + 2), sum(sum(qty)) OVER (ORDER BY g) FROM facts GROUP BY g$$);
SELECT compare($$SELECT g + 1, (g + 1) * 2, sum(g + 1), sum(g), 'x' FROM facts GROUP BY g + 1, 5$$);
SELECT compare($$SELECT one, count(one) FROM facts LEFT JOIN (SELECT g, coalesce(name, '') FROM dims) d (g, one) USING (g) GROUP BY one$$);
SELECT compare($$SELECT d.*, sum(qty) FROM dims d JOIN facts USING (g) GROUP BY d.g$$);
SELECT compare($$SELECT n, count(*) FROM (SELECT count(*) n FROM facts GROUP BY k) s GROUP BY n$$);
SELECT compare($$SELECT k, g FROM facts GROUP BY k, g$$);

-- Without GROUP BY there is always one group, and with a constant key there may be none.
SELECT rest, compare('SELECT count(*), sum(qty), array_agg(DISTINCT g) FROM facts ' || rest, show => true)
FROM unnest('{WHERE id < 0, WHERE id < 0 GROUP BY (), HAVING count(*) = 0, WHERE g = 1 GROUP BY g, WHERE g = 8 GROUP BY g,
              WHERE id < 0 GROUP BY 1 + 1, WHERE false, HAVING now() IS NULL}'::text[]) rest;

-- Declined.
SELECT query, compare(query, '{forced}') FROM unnest(ARRAY[
  'SELECT g, count(*) FILTER (WHERE random() < 2) FROM facts GROUP BY g', 'SELECT g, rank(3) WITHIN GROUP (ORDER BY qty) FROM facts GROUP BY g',
  'SELECT qty::bit(3), count(*) FROM facts GROUP BY 1']) query;

-- Constants as parameters of a generic plan.
SET plan_cache_mode = force_generic_plan;
PREPARE cells (int, bigint, int[], text) AS
SELECT g, sum(qty) FILTER (WHERE code = $1) a, sum(CASE WHEN code = $2 THEN qty ELSE 1 END) b, count(*) FILTER (WHERE code = ANY ($3)) c,
       count(*) FILTER (WHERE code IN ($1, 4)) d, sum((code = $1)::int) e, max(CASE code WHEN 2 THEN qty ELSE $1 END) f,
       sum($1) FILTER (WHERE code = 3) h, count(*) FILTER (WHERE colour = $4) i, count(*) FILTER (WHERE colour IN ($4, 'red')) j
FROM facts GROUP BY g;
SELECT compare(format('EXECUTE cells(%s)', args))
FROM unnest(ARRAY[$$1, 2, '{3, 4}', 'blue'$$, $$4, 4, '{4, 4, NULL}', 'red'$$, $$NULL, NULL, NULL, NULL$$, $$-1, 4294967297, '{}', ''$$]) args;

-- A thousand columns, and more constants than a two-byte code holds.
SELECT cell, compare(format('SELECT k %% 100, %s FROM facts WHERE id <= 1500 GROUP BY 1', series(cell, 1, 1000)), spill => true)
FROM unnest(ARRAY['sum(CASE WHEN id % 1100 = # THEN qty ELSE 0 END)', $$max(note) FILTER (WHERE k::text = '#')$$]) cell;
SELECT compare(format('SELECT k, %s FROM facts GROUP BY k', string_agg(format('count(*) FILTER (WHERE id * 9 = ANY (%L))', list), ', ')))
FROM (SELECT array_agg(n) FROM generate_series(1, 40000) n GROUP BY n % 4) s (list);

SET client_min_messages = warning;
DROP SCHEMA pivot CASCADE;
