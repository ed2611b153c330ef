-- A cancel stops each node soon, although no row comes out of it.
\a\t
CREATE SCHEMA interrupts;
SET search_path = interrupts, public;
CREATE TABLE plain WITH (autovacuum_enabled = off) AS SELECT n AS id, n % 5 AS k FROM generate_series(1, 20000) n;
CREATE TABLE zoned WITH (autovacuum_enabled = off) AS TABLE plain;
CREATE TABLE indexed WITH (autovacuum_enabled = off) AS TABLE plain;
CREATE INDEX ON zoned USING zonemap (id) WITH (pages_per_zone = 2);
CREATE INDEX ON indexed (k, id);
ANALYZE plain, zoned, indexed;

-- Built-in functions, which do not look for interrupts themselves, passed off as stable.
CREATE SEQUENCE ticks;
CREATE FUNCTION tick(oid) RETURNS bigint LANGUAGE internal STABLE STRICT AS 'nextval_oid';
CREATE FUNCTION cancel(int) RETURNS bool LANGUAGE internal STABLE STRICT AS 'pg_cancel_backend';

-- "#" is a condition that no row passes, and that cancels the query at its tenth call.
CREATE FUNCTION stops(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  plan jsonb;
BEGIN
  query := replace(query, '#', format('CASE tick((%s + 0 * id)::oid) WHEN 10 THEN NOT cancel(%s + 0 * id) END', 'ticks'::regclass::oid, pg_backend_pid()));
  CALL set_mode('forced');
  EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
  PERFORM setval('ticks', 1);
  BEGIN
    EXECUTE query;
  EXCEPTION WHEN query_canceled THEN
    RETURN (SELECT string_agg(label, ', ') FROM nodes(plan)) || CASE WHEN currval('ticks') < 5000 THEN ': stops' ELSE ': GOES ON' END;
  END;
END $$;
SELECT stops(query) FROM unnest(ARRAY[
  'SELECT count(*) FROM plain WHERE #', 'SELECT count(*) FILTER (WHERE #) FROM plain', 'SELECT max(id) FROM plain GROUP BY id HAVING #',
  'SELECT DISTINCT ON (k) id FROM plain ORDER BY k, #', 'SELECT DISTINCT ON (k) id FROM indexed WHERE # ORDER BY k, id',
  'SELECT id FROM zoned WHERE id > 5 AND #', 'SELECT id FROM zoned WHERE # ORDER BY id LIMIT 1']) query;

SET client_min_messages = warning;
DROP SCHEMA interrupts CASCADE;
