-- The corpus gives stock's answers.  The output also records which entries get a node.
\a\t
CREATE SCHEMA corpus;
SET search_path = corpus, public;
\set stride 11
\set ECHO none
\i test/corpus/fixture.sql
\set entries `cat test/corpus/dedup.sql test/corpus/pivot.sql test/corpus/median.sql`
\set ECHO all

SELECT entry[1], entry[2], replace(compare(entry[3], '{forced, small parallel}'), '; workers', '')
FROM regexp_split_to_table(:'entries', '(?=-- name: )') chunk,
     regexp_match(regexp_replace(chunk, '\n--[^\n]*', '', 'g'), '^-- name: (\w+) \| expect: (\w+)(.*);') entry
WHERE chunk LIKE '-- name: %';

-- Zone maps.  "pruned" and "answered" say whether any zone was; the thinned table needs small zones.
\set ECHO none
\set entries `cat test/corpus/prune.sql`
CREATE TABLE entries AS
SELECT n, entry[1] AS name, entry[2] AS expect, entry[3] AS query
FROM regexp_split_to_table(:'entries', '(?=-- name: )') WITH ORDINALITY AS c (chunk, n),
     regexp_match(regexp_replace(chunk, '\n--[^\n]*', '', 'g'), '^-- name: (\w+) \| expect: (\w+)(.*);') entry
WHERE chunk LIKE '-- name: %';
\set ECHO all
CREATE INDEX ON events USING zonemap (ts, id, user_id, event) WITH (pages_per_zone = 2);
CREATE INDEX ON events_part USING zonemap (ts, id, user_id, event) WITH (pages_per_zone = 2);
CALL outlive_snapshots();
VACUUM (INDEX_CLEANUP ON) events, events_part;
SELECT name, expect, CASE WHEN answered > 0 THEN 'answered' WHEN pruned > 0 THEN 'pruned' END
FROM entries, fates((run(query, 'forced')).plan) ORDER BY n;

CREATE VIEW mismatches AS
SELECT source, count(*) AS entries, string_agg(name || ': ' || result, ', ') FILTER (WHERE result LIKE 'MISMATCH%' OR result LIKE 'error%')
FROM (SELECT source, name, compare(regexp_replace(query, '\mevents\M', source, 'g'), ARRAY[mode]) AS result
      FROM entries, (VALUES ('events', 'forced'), ('events_part', 'small parallel')) v (source, mode) OFFSET 0) s
GROUP BY source ORDER BY source;
TABLE mismatches;
SET timezone = 'America/New_York';
UPDATE events SET ts = ts - interval '40 days', user_id = 310, event = 'webinar_joined' WHERE id % 1013 = 0;
UPDATE events_part SET ts = ts - interval '40 days', user_id = 310, event = 'webinar_joined' WHERE id % 1013 = 0;
DELETE FROM events WHERE id % 997 = 0 OR id > 204000;
DELETE FROM events_part WHERE id % 997 = 0 OR id > 204000;
TABLE mismatches;

SET client_min_messages = warning;
DROP SCHEMA corpus CASCADE;
