-- What the tests of incremental refreshes share.

CREATE FUNCTION contents(relation text) RETURNS text[] LANGUAGE plpgsql SET sfopt.enabled = off SET TimeZone = 'UTC' AS $$
DECLARE
  rows text[];
BEGIN
  EXECUTE format('SELECT ARRAY(SELECT r::text COLLATE "C" FROM %s r ORDER BY 1)', relation) INTO rows;
  RETURN rows;
END $$;

CREATE FUNCTION scans(source regclass) RETURNS numeric LANGUAGE sql
RETURN (SELECT pg_stat_get_xact_numscans(source) + coalesce(sum(pg_stat_get_xact_numscans(relid)), 0) FROM pg_partition_tree(source));

-- Materializes a query as m, refreshes it after each write, and undoes all that.  Tells of each refresh
--   "log" if it was incremental and did not read the watched table, "keys" if it did, or else its mode,
--   "=" if the result was to stay as it was, and "WRONG" if it is not that of the query.
CREATE FUNCTION follow(query text, writes text[], watched regclass DEFAULT NULL, why bool DEFAULT false, OUT report text) LANGUAGE plpgsql AS $$
DECLARE
  write text;
  before text[];
  scanned numeric;
  last record;
BEGIN
  watched := coalesce(watched, to_regclass('sales'));
  PERFORM sfopt.materialize('m', query);
  FOREACH write IN ARRAY writes LOOP
    before := contents('m');
    EXECUTE write;
    scanned := scans(watched);
    CALL sfopt.refresh('m', workers => 0);
    SELECT CASE WHEN mode <> 'incremental' THEN mode WHEN scans(watched) = scanned THEN 'log' ELSE 'keys' END AS mode, reason INTO last
    FROM sfopt.refresh_history WHERE name::text = 'm' ORDER BY started_at DESC LIMIT 1;
    report := concat_ws(' ', report, last.mode || CASE WHEN contents('m') <> contents('(' || query || ')') THEN ' WRONG'
                                                       WHEN contents('m') = before THEN '=' ELSE '' END,
                        CASE WHEN why THEN '(' || last.reason || ')' END);
  END LOOP;
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

-- The same for a type of key.  The first value comes and goes beside the second, which is there from the start.
CREATE FUNCTION keyed(type text, first text, second text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  writes text[] := ARRAY[format('INSERT INTO typed VALUES (%L, 3), (NULL, 4), (%L, 5)', first, second), 'DELETE FROM typed WHERE v IN (1, 2, 5)'];
  report text;
BEGIN
  EXECUTE format('CREATE TABLE typed (k %s, v int); INSERT INTO typed VALUES (%L, 1), (NULL, 2)', type, second);
  report := concat_ws(', ', follow('SELECT k, sum(v) FROM typed GROUP BY 1', writes, 'typed'),
                      follow('SELECT k, v FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY k DESC, v) AS n FROM typed) s WHERE n = 1', writes, 'typed'));
  DROP TABLE typed;
  RETURN report;
END $$;
