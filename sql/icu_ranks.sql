-- First rows under collations whose order, or even equality, is not that of the bytes.
\a\t
SET client_min_messages = warning;
CREATE SCHEMA icu;
SET search_path = icu, sfopt, public;
\set ECHO none
\i test/collations.sql
\set ECHO all

CREATE TABLE t WITH (parallel_workers = 2) AS SELECT *, colour COLLATE case_blind AS blind FROM facts WHERE id <= 600;
ANALYZE t;
CREATE FUNCTION top(spec text, source text DEFAULT 't') RETURNS text
RETURN format('SELECT * FROM (SELECT *, rank() OVER (%s) AS rn FROM %s) s WHERE rn <= 2', spec, source);

SELECT spec, compare(top(spec, 'facts')) FROM unnest(ARRAY[
  'PARTITION BY g ORDER BY note COLLATE english DESC NULLS LAST', 'PARTITION BY g ORDER BY colour COLLATE case_blind NULLS FIRST, qty DESC']) spec;

-- Other spellings.  The last two compare under another collation than they group or order by.
SELECT compare(query, '{forced, small parallel}') FROM unnest(ARRAY[
  'SELECT g, colour, min_by(id, id), min_by(note COLLATE english, id) FROM facts WHERE note IS NOT NULL GROUP BY 1, 2',
  'SELECT id FROM t WHERE (blind, price) IN (SELECT blind, max(price) FROM t GROUP BY blind)',
  'SELECT id FROM t WHERE NOT EXISTS (SELECT 1 FROM t u WHERE u.g = t.g AND u.note > t.note AND u.blind = t.blind)',
  'SELECT t.id, u.* FROM t LEFT JOIN t u ON u.note > t.note AND u.blind = t.blind AND t.g = u.g WHERE u.g IS NULL AND t.g > 1',
  'SELECT blind COLLATE "C", max(id) FILTER (WHERE rn = 1) FROM (SELECT *, row_number() OVER (PARTITION BY blind ORDER BY id) AS rn FROM t) s GROUP BY 1',
  'SELECT id FROM t WHERE (colour COLLATE case_blind, qty) IN (SELECT colour, max(qty) FROM t GROUP BY colour)',
  'SELECT * FROM (SELECT id, colour, max(colour COLLATE "C") OVER (PARTITION BY g) AS m FROM t) s WHERE colour COLLATE case_blind = m']) query;

-- A skip scan needs an index of the query's collation.
CREATE INDEX ON t (colour COLLATE case_blind, id);
CREATE INDEX ON t (g, colour COLLATE "C");
SELECT spec, compare(top(spec), '{forced, small parallel}'),
       (SELECT 'skips to ' || (node -> 'Actual Rows')::numeric::int FROM nodes((run(top(spec), 'forced')).plan) WHERE label = 'SkipScan')
FROM unnest(ARRAY['PARTITION BY colour COLLATE case_blind ORDER BY id', 'PARTITION BY colour ORDER BY id', 'PARTITION BY g ORDER BY colour COLLATE english']) spec;

DROP SCHEMA icu CASCADE;
