-- Reads the corpus into a table.  Run from the top of the checkout.
\set entries `cat test/corpus/dedup.sql test/corpus/pivot.sql test/corpus/median.sql`
\set zone_entries `cat test/corpus/prune.sql`
CREATE TABLE entries AS
SELECT row_number() OVER (ORDER BY zones, place) AS n, zones, entry[1] AS name, entry[2] AS expect, entry[3] AS query
FROM (VALUES (false, :'entries'), (true, :'zone_entries')) files (zones, text),
     regexp_split_to_table(text, '(?=-- name: )') WITH ORDINALITY AS c (chunk, place),
     regexp_match(regexp_replace(chunk, '\n--[^\n]*', '', 'g'), '^-- name: (\w+) \| expect: (\w+)(.*);') entry
WHERE chunk LIKE '-- name: %';
