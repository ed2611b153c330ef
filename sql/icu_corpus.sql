-- The entries of the corpus whose rows or nodes depend on ICU.
\a\t
CREATE SCHEMA corpus;
SET search_path = corpus, public;
\set stride 11
\set ECHO none
\i test/corpus/fixture.sql
\i test/corpus/entries.sql
\set ECHO all

CREATE INDEX ON events USING zonemap (ts, id, user_id, event) WITH (pages_per_zone = 2);
SELECT name, compare(query, '{default, small, parallel, forced}') FROM entries WHERE name ~ '^icu_' ORDER BY n;

SET client_min_messages = warning;
DROP SCHEMA corpus CASCADE;
