-- What sqlsmith draws on.  It writes no GROUP BY, DISTINCT ON or bound on a rank itself,
-- so each entry of the corpus is a view for it to filter, join and nest.
CREATE EXTENSION sfopt;
CREATE ROLE smith LOGIN;
GRANT SET ON PARAMETER log_statement, auto_explain.log_min_duration TO smith;
GRANT CREATE ON SCHEMA public TO smith;
SET ROLE smith;

\set stride 401
\i test/corpus/fixture.sql
\i test/corpus/entries.sql
DO $$
DECLARE
  e entries;
  names text;
BEGIN
  FOR e IN SELECT * FROM entries WHERE length(query) < 3000 ORDER BY n LOOP
    EXECUTE format($q$SELECT string_agg('c' || k.n, ',') FROM (SELECT q.* FROM (SELECT) one LEFT JOIN (%s) q ON false) r,
                      json_object_keys(to_json(r)) WITH ORDINALITY AS k (key, n)$q$, e.query) INTO names;
    EXECUTE format('CREATE VIEW %I (%s) AS %s', e.name, names, e.query);
  END LOOP;
END $$;
DROP TABLE entries;

SELECT format('CREATE INDEX ON %s USING zonemap (%s) WITH (pages_per_zone = 1)', attrelid::regclass, string_agg(quote_ident(attname), ', '))
FROM pg_attribute
WHERE attrelid = ANY ('{accounts, calendar, profiles, events, events_part, event_gaps}'::regclass[]) AND attnum > 0
  AND NOT attisdropped AND atttypid <> 'json'::regtype
GROUP BY attrelid \gexec
CREATE INDEX ON profiles (account_id, updated_at DESC);
RESET ROLE;
VACUUM ANALYZE;
