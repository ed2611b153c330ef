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

SET client_min_messages = warning;
DROP SCHEMA corpus CASCADE;
