-- A grouping whose max_by or min_by calls share their key runs as a prune-join.
\a\t
CREATE SCHEMA winners;
SET search_path = winners, public, sfopt;
SET client_min_messages = warning;

-- The stamps have no ties.  All of those of one group are NULL.
CREATE DOMAIN amount AS numeric(8, 2) NOT NULL;
CREATE TABLE log AS
SELECT id, k, g, colour, note::varchar(40), coalesce(price, 0)::amount AS price, ARRAY[qty, code] AS pair,
       CASE WHEN g <> 2 AND id % 7 <> 0 THEN hashint8extended(id, 0) END AS stamp
FROM facts;
ANALYZE log;
CREATE VIEW recent AS SELECT * FROM log WHERE id > 2000;

SELECT compare(query) FROM unnest(ARRAY[
  'SELECT k, max_by(note, stamp), max_by(price, stamp), max_by(pair, stamp), max_by(id + 1, stamp) FROM log GROUP BY k',
  'SELECT g, colour, min_by(id, stamp), min_by(note COLLATE "POSIX", stamp) FROM log WHERE id > 100 AND note IS NOT NULL GROUP BY 1, 2',
  'SELECT g, max_by(id, stamp) FROM log GROUP BY g',
  'SELECT min_by(id, stamp) FROM recent GROUP BY k HAVING min_by(price, stamp) > 0 AND k < 700',
  'SELECT k, rank() OVER (ORDER BY max_by(price, stamp)) FROM log GROUP BY k ORDER BY 2, 1 LIMIT 9',
  'WITH last AS (SELECT k, max_by(colour, id) AS colour FROM log GROUP BY k) SELECT colour, count(*) FROM last GROUP BY 1',
  'SELECT n, (SELECT sum(v) FROM (SELECT max_by(coalesce(k, n), stamp) FROM log GROUP BY g) s (v)) FROM generate_series(1, 3) n',
  'SELECT id, max_by(note, 1) FROM log GROUP BY id',
  'SELECT k, max_by(id, stamp) FROM log WHERE id < 0 GROUP BY k']) query;

-- These need more than one row of a group, or have a row without any.
SELECT compare(query) FROM unnest(ARRAY[
  'SELECT k, max_by(note, stamp), min_by(note, stamp) FROM log GROUP BY k',
  'SELECT k, max_by(note, stamp), max_by(note, id) FROM log GROUP BY k',
  'SELECT k, max_by(note, stamp) FROM log GROUP BY k HAVING count(*) > 2',
  'SELECT k, max_by(note, stamp) FILTER (WHERE g = 1) FROM log GROUP BY k',
  'SELECT k, max_by(note, stamp, 2) FROM log GROUP BY k',
  'SELECT g, max_by(note, stamp) FROM log GROUP BY ROLLUP (g)',
  'SELECT g, max_by(note, stamp), (SELECT count(log.id)) FROM log GROUP BY g',
  'SELECT max_by(note, stamp) FROM log WHERE id < 0']) query;

-- A condition on a computed value still runs before the one that it guards.
SELECT compare(query, '{forced}') FROM unnest(ARRAY[
  'SELECT k FROM log GROUP BY k HAVING max_by(abs(k * k - 4), id) > 0 AND 1 / (max_by(k, id) - 2) = 0',
  'SELECT k FROM (SELECT k, max_by(abs(k * k - 4), id), max_by(k, id) FROM log GROUP BY k) s (k, a, b) WHERE a > 0 AND 1 / (b - 2) = 0']) query;

-- The call's privilege is still checked.
CREATE ROLE regress_winners;
GRANT USAGE ON SCHEMA winners TO regress_winners;
GRANT SELECT ON log TO regress_winners;
BEGIN;
REVOKE EXECUTE ON ALL FUNCTIONS IN SCHEMA sfopt FROM PUBLIC;
SET ROLE regress_winners;
SELECT (run('SELECT g, max_by(id, stamp) FROM log GROUP BY g', 'forced')).message;
ROLLBACK;

DROP SCHEMA winners CASCADE;
DROP ROLE regress_winners;
