-- The corpus gives stock's answers.  The output also records which entries get a node.
\a\t
CREATE SCHEMA corpus;
SET search_path = corpus, public;
\set stride 11
\set ECHO none
\i test/corpus/fixture.sql
\i test/corpus/entries.sql
\set ECHO all

-- Compares a query in each mode with stock.  The plan is that of the last mode.
CREATE FUNCTION try(query text, modes text[], OUT problem text, OUT rows int, OUT plan jsonb) LANGUAGE plpgsql AS $$
DECLARE
  stock outcome := run(query, 'stock');
  other outcome;
  mode text;
BEGIN
  problem := stock.message;
  FOREACH mode IN ARRAY modes LOOP
    other := run(query, mode);
    problem := coalesce(problem, format('MISMATCH (%s): ', mode) || difference(stock, other, false));
  END LOOP;
  rows := cardinality(stock.rows);
  plan := other.plan;
END $$;

CREATE VIEW results AS
SELECT n, zones, name || '|' || expect || '|' || coalesce(problem, concat_ws('; ', rows || ' rows',
         (SELECT coalesce(string_agg(DISTINCT label COLLATE "C", ', ' ORDER BY label COLLATE "C"), 'stock plan') FROM nodes(plan)),
         (SELECT CASE WHEN answered > 0 THEN 'answered' WHEN pruned > 0 THEN 'pruned' END FROM fates(plan)))) AS result
FROM entries, try(query, '{default, small, parallel, forced}') WHERE name !~ '^icu_';
SELECT result FROM results WHERE NOT zones ORDER BY n;

-- Zone maps.  "pruned" and "answered" say whether any zone was; the thinned tables need small zones.
CREATE INDEX ON events USING zonemap (ts, id, user_id, event) WITH (pages_per_zone = 2);
CREATE INDEX ON events_part USING zonemap (ts, id, user_id, event) WITH (pages_per_zone = 2);
CALL outlive_snapshots();
VACUUM (INDEX_CLEANUP ON) events, events_part;
SELECT result FROM results WHERE zones ORDER BY n;

-- Rows change under the zone maps, which the other tables now get too.
CREATE INDEX ON profiles USING zonemap (id, user_id, account_id, updated_at, plan) WITH (pages_per_zone = 2);
CREATE INDEX ON event_gaps USING zonemap (event_id, user_id, event, gap_s, gap_h) WITH (pages_per_zone = 2);
SET timezone = 'America/New_York';
UPDATE events SET ts = ts - interval '40 days', user_id = 310, event = 'webinar_joined' WHERE id % 1013 = 0;
UPDATE events_part SET ts = ts - interval '40 days', user_id = 310, event = 'webinar_joined' WHERE id % 1013 = 0;
DELETE FROM events WHERE id % 997 = 0 OR id > 204000;
DELETE FROM events_part WHERE id % 997 = 0 OR id > 204000;
UPDATE profiles SET user_id = 7777, account_id = 3, updated_at = updated_at + interval '400 days' WHERE id % 1013 = 0;
DELETE FROM profiles WHERE id % 997 = 0;
UPDATE event_gaps SET gap_s = -gap_s, gap_h = NULL, user_id = 310 WHERE event_id % 1013 = 0;

CREATE FUNCTION summary(queries text, modes text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY EXECUTE format($q$SELECT concat_ws(E'\n', count(*) || ' entries', string_agg(name || ': ' || problem, E'\n'),
                                                  CASE WHEN avg((plan::text LIKE '%%Sfopt%%')::int) < 0.7 THEN 'TOO FEW ran a node' END)
                                 FROM (%s) e (name, query), try(query, $1)$q$, queries) USING modes;
END $$;
SELECT summary('SELECT name, query FROM entries WHERE zones', '{default, small, parallel, forced}');
SELECT summary($$SELECT name, regexp_replace(query, '\mevents\M', 'events_part', 'g') FROM entries WHERE zones$$, '{small parallel}');
SELECT summary('SELECT name, query FROM entries WHERE NOT zones', '{small parallel}');

-- Row security hides a third of each table from every rewrite and node.
CREATE ROLE regress_sfopt_analyst;
GRANT USAGE ON SCHEMA corpus TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA corpus TO PUBLIC;
SELECT format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY; CREATE POLICY most ON %1$s USING (%s %% 3 <> 0)', name, key)
FROM (VALUES ('accounts', 'id'), ('profiles', 'id'), ('events', 'id'), ('events_part', 'id'), ('event_gaps', 'event_id')) v (name, key) \gexec
SET ROLE regress_sfopt_analyst;
SELECT summary('SELECT name, query FROM entries', '{forced}');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA corpus CASCADE;
DROP ROLE regress_sfopt_analyst;
