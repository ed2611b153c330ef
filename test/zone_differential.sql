-- Random tables, changes and queries for sql/zone_differential.sql.  All choices follow from a number.
CREATE SCHEMA zone_trials;
SET search_path = zone_trials, public;
SET jit = off;
\ir collations.sql

-- Each column is a rising function of a position from 0 to 1000, which stands for "#".
CREATE TABLE kinds (name text, type text, value text, other text, wrapped text[]);
INSERT INTO kinds VALUES
  ('a', 'int', '# - 500', '#::bigint - 500', '{@::numeric, @::float8}'),
  ('b', 'bigint', '(# - 500) * 18000000000000000', '(# - 500) * 1.8e16', '{@::numeric}'),
  ('f', 'float8', $$CASE WHEN # > 990 THEN 'NaN' ELSE (# - 500) / 7::float8 END$$, '((# - 500) / 7.0)::float4', '{@}'),
  ('n', 'numeric', 'round(# / 8.0, 2)', '# / 8', '{@}'),
  ('s', 'text COLLATE english', $$repeat('x', # / 500 * 70) || to_char(#, 'FM0000')$$, $$to_char(#, 'FM0000')$$, '{@ COLLATE \"C\"}'),
  ('ts', 'timestamptz', $$timestamptz '2024-10-30 00:00+00' + # * interval '13 minutes'$$, $$timestamp '2024-10-30' + # * interval '13 minutes'$$,
   ARRAY['@::date', '@::timestamp', $$date_trunc('hour', @)$$, $$(@ AT TIME ZONE 'America/Havana')$$, 'extract(epoch FROM @)']),
  ('d', 'date', $$date '2024-10-01' + # / 10$$, $$timestamptz '2024-10-01' + # * interval '144 minutes'$$, ARRAY[$$date_trunc('week', @)$$]);

CREATE FUNCTION at(template text, place text) RETURNS text LANGUAGE sql RETURN '(' || replace(template, '#', '(' || place || ')') || ')';
CREATE FUNCTION kind(n bigint) RETURNS kinds LANGUAGE sql AS 'SELECT * FROM kinds ORDER BY name OFFSET die(n, 1, 7) LIMIT 1';
CREATE FUNCTION fork(n bigint, salt int) RETURNS bigint LANGUAGE sql RETURN hashint8extended(n, -salt);

-- Values for row g: rising, falling, with strays, scattered or in steps, and with NULLs here and there or in runs.
CREATE FUNCTION row_values(n bigint) RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(at(value, format('CASE WHEN %s THEN %s END',
    pick(fork(n, ascii(name)), 1, ARRAY['true', 'true', 'die(g, 2, 40) > 0', 'g / 60 % 5 > 0']),
    pick(fork(n, ascii(name)), 2, ARRAY['g', '1000 - g', 'CASE WHEN die(g, 3, 30) = 0 THEN die(g, 4, 1000) ELSE g END', 'die(g, 5, 1000)', 'g / 100 * 100']))),
    ', ' ORDER BY name) FROM kinds
$$;

CREATE FUNCTION condition(n bigint, depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  k kinds := kind(n);
  wrapper text := CASE WHEN die(n, 2, 3) = 0 THEN pick(n, 3, k.wrapped) ELSE '@' END;
  subject text := replace(wrapper, '@', k.name);
  bound text := CASE WHEN wrapper = '@' AND die(n, 4, 3) = 0 THEN k.other ELSE replace(wrapper, '@', '(' || k.value || ')') END;
  x text := at(bound, die(n, 5, 1000)::text);
  y text := at(bound, least(1000, die(n, 5, 1000) + die(n, 6, 200))::text);
  op text := pick(n, 7, '{<, <=, =, <>, >=, >}'::text[]);
BEGIN
  IF depth > 0 AND die(n, 8, 2) = 0 THEN
    RETURN format(pick(n, 9, ARRAY['(%s AND %s)', '(%s AND %s)', '(%s OR %s)', 'NOT (%s OR %s)']),
                  condition(fork(n, 1), depth - 1), condition(fork(n, 2), depth - 1));
  END IF;
  RETURN format(pick(n, 10, ARRAY['%1$s %2$s %3$s', '%3$s %2$s %1$s', '%1$s %2$s (SELECT %3$s)', '%1$s BETWEEN %3$s AND %4$s', '%1$s BETWEEN %3$s AND %4$s',
    '%1$s IN (%3$s, %4$s)', '%1$s NOT IN (%3$s, %4$s)', '(%1$s, a) %2$s (%3$s, 0)', '%1$s IS NULL', '%1$s IS NOT NULL', 's LIKE ''0%5$s%%''']),
    subject, op, x, y, die(n, 11, 5));
END $$;

CREATE FUNCTION query(n bigint, family text) RETURNS text LANGUAGE sql AS $$
  SELECT CASE family
    WHEN 'rows' THEN format('SELECT ctid FROM z WHERE %s', c)
    WHEN 'totals' THEN format('SELECT count(*), count(%1$s), min(%1$s), max(%1$s), sum(b), avg(n) FROM z WHERE %2$s', k.name, c)
    WHEN 'top' THEN format('SELECT ctid FROM z WHERE %s ORDER BY %s %s, ctid LIMIT %s', c, k.name,
                           pick(n, 2, '{ASC, DESC, NULLS FIRST, DESC NULLS LAST}'::text[]), 1 + die(n, 3, 80))
    WHEN 'join' THEN format('SELECT z.ctid, g FROM generate_series(%s, 1000, 170) g %s JOIN z ON %s = %s AND %s', die(n, 2, 1000),
                            pick(n, 3, '{INNER, LEFT}'::text[]), k.name, at(k.value, 'g'), c)
  END FROM kind(n) k, condition(fork(n, 9), 2) c
$$;

CREATE TABLE trials (seed bigint, family text, rows int, nodes text[], pruned bigint, answered bigint, problem text);
CREATE PROCEDURE try(seed bigint, n bigint) LANGUAGE sql AS $$
  WITH runs AS MATERIALIZED (
    SELECT family, query, mode, run(query, 'stock') AS stock, run(query, mode) AS other
    FROM unnest('{rows, totals, top, join}'::text[]) family, generate_series(1, 4) i, fork(n, i * 100 + length(family) + ascii(family)) m,
         query(m, family) query, pick(m, 20, '{forced, forced, forced, forced, forced, small, default, small parallel}'::text[]) mode)
  INSERT INTO trials
  SELECT seed, family, cardinality((stock).rows), ARRAY(SELECT DISTINCT node ->> 'Custom Plan Provider' FROM nodes((other).plan)), pruned, answered,
         format('-- At the CALL for %s in script(%s): ', n, seed) || coalesce(difference(stock, other, family = 'top'), (stock).message) ||
         format(E'\nSELECT compare($q$%s$q$, ''{%s}'');', query, mode)
  FROM runs, fates((other).plan)
$$;

-- The statements that make one table, change it in turns, and query it after each.
CREATE FUNCTION script(n bigint) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  m bigint;
  k kinds;
BEGIN
  RETURN NEXT format('SET timezone = %L', pick(n, 1, '{UTC, America/New_York, America/Havana}'::text[]));
  RETURN NEXT format('CREATE TABLE z (%s) WITH (fillfactor = 15, parallel_workers = 2, autovacuum_enabled = off)',
                     (SELECT string_agg(name || ' ' || type, ', ' ORDER BY name) FROM kinds));
  RETURN NEXT format('CREATE INDEX ON z USING zonemap (a, b, d, f, n, s, ts) WITH (pages_per_zone = %s, bloom = %s)',
                     1 + die(n, 2, 3), pick(n, 3, '{auto, on, off}'::text[]));
  RETURN NEXT format('INSERT INTO z SELECT %s FROM generate_series(0, 1000) g', row_values(n));
  FOR turn IN 1 .. 4 LOOP
    m := fork(n, turn);
    k := kind(m);
    RETURN NEXT format('CALL try(%s, %s)', n, m);
    EXIT WHEN turn = 4;
    RETURN NEXT format(pick(m, 2, ARRAY['DELETE FROM z WHERE %s AND die(a, 1, 20) = 0', 'UPDATE z SET %2$s = %3$s WHERE %1$s AND die(a, 2, 20) = 0',
                                        'INSERT INTO z SELECT %4$s FROM generate_series(0, 1000, 9) g']),
                       condition(m, 1), k.name, at(k.value, die(m, 3, 1000)::text), row_values(m));
    IF turn = 1 OR die(m, 4, 2) = 0 THEN
      RETURN NEXT 'CALL outlive_snapshots()';
      RETURN NEXT 'VACUUM (ANALYZE, INDEX_CLEANUP ON) z';
    END IF;
  END LOOP;
  RETURN NEXT 'DROP TABLE z';
END $$;
