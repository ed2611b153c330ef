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
