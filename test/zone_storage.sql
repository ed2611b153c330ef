-- What the tests of a zone map's storage share.  They drop the schema at their end.
CREATE SCHEMA storage;
SET search_path = storage, public;

-- Runs a query on stock and with the zone map.  Returns "MISMATCH ...", or else
-- its rows and what became of the zones that were not scanned.
CREATE FUNCTION ask(query text) RETURNS text LANGUAGE sql BEGIN ATOMIC
  SELECT coalesce('MISMATCH: ' || difference(stock, other, false), 'ERROR: ' || other.message,
                  (SELECT concat_ws(' ', coalesce(nullif(array_to_string(other.rows, ' '), ''), 'no rows'),
                                    CASE WHEN count(*) = 0 THEN 'unused' END,
                                    CASE WHEN sum((node -> 'Zones Pruned')::int) > 0 THEN 'pruned' END,
                                    CASE WHEN sum((node -> 'Zones Answered')::int) > 0 THEN 'answered' END)
                   FROM nodes(other.plan) WHERE node ? 'Zone Map'))
  FROM run(query, 'stock') stock, run(query, 'forced') other;
END;

-- Checks an index, and returns a letter for each zone: open, bounded or exact.
CREATE FUNCTION states(index regclass) RETURNS text LANGUAGE sql BEGIN ATOMIC
  SELECT sfopt.check_zonemap(index);
  SELECT coalesce(string_agg(left(state, 1), '' ORDER BY zone), 'none') FROM sfopt.zones(index);
END;

-- Makes a table of four zones from an expression of n, with one index that sees
-- the rows come and one that is built from them.  Then asks both about values
-- from the start, the middle and the end, and sums up what was wrong or not pruned.
CREATE FUNCTION try_type(type text, expression text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  answers text[] := '{}';
  collated text := coalesce(substring(type FROM ' COLLATE .*'), '');
  literal text;
  test text;
BEGIN
  EXECUTE format('CREATE TEMP TABLE t (n int, v %s, pad char(800) DEFAULT '''')', type);
  ALTER TABLE t ALTER pad SET STORAGE PLAIN;
  CREATE INDEX i ON t USING zonemap (v) WITH (pages_per_zone = 1, bloom = on);
  EXECUTE format('INSERT INTO t SELECT n, CASE WHEN n <> 4 THEN (%s)::%s END FROM generate_series(1, 36) n', expression, type);
  FOR round IN 1 .. 2 LOOP
    ASSERT states('i') ~ CASE round WHEN 1 THEN '^b+o$' ELSE '^b+$' END, states('i');
    FOR literal IN SELECT format('%L::%s', v, replace(type, collated, '')) FROM t WHERE n IN (1, 20, 36) LOOP
      FOREACH test IN ARRAY '{<, =, >=}'::text[] LOOP
        answers := answers || ask(format('SELECT n FROM t WHERE v %s %s', test, literal));
      END LOOP;
    END LOOP;
    answers := answers || ask('SELECT n FROM t WHERE v IS NOT DISTINCT FROM NULL');
    REINDEX INDEX i;
  END LOOP;
  -- Short rows still fit their pages, and widen those zones.
  UPDATE t SET v = (SELECT v FROM t WHERE n = 36), pad = NULL WHERE n = 1;
  UPDATE t SET v = NULL, pad = NULL WHERE n = 20;
  PERFORM states('i');
  DROP TABLE t;
  RETURN coalesce((SELECT min(a) FROM unnest(answers) a WHERE a ~ 'MISMATCH|ERROR|unused'),
                  (SELECT count(*) FILTER (WHERE a ~ 'pruned') || ' of ' || count(*) || ' pruned' FROM unnest(answers) a));
END $$;
