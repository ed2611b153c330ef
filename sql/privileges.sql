-- The nodes enforce privileges and row security as stock does.
\a\t
CREATE SCHEMA privileges;
SET search_path = privileges, public;
CREATE ROLE regress_sfopt_reader;
CREATE ROLE regress_sfopt_owner;
GRANT ALL ON SCHEMA privileges TO PUBLIC;

SET ROLE regress_sfopt_owner;
CREATE TABLE closed AS TABLE facts;
CREATE TABLE partly AS TABLE facts;
GRANT SELECT (id, g) ON partly TO PUBLIC;
CREATE VIEW summary AS SELECT g, sum(qty) FROM closed GROUP BY g;
CREATE VIEW invoker WITH (security_invoker) AS SELECT g, sum(qty) FROM closed GROUP BY g;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM closed WHERE g = 1;
CREATE TABLE guarded AS TABLE facts;
CREATE TABLE by_subquery AS TABLE facts;
CREATE TABLE by_role AS TABLE facts;
CREATE TABLE parted (LIKE facts) PARTITION BY HASH (id);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parted TABLE facts;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
ALTER TABLE by_subquery ENABLE ROW LEVEL SECURITY;
ALTER TABLE by_role ENABLE ROW LEVEL SECURITY;
ALTER TABLE parted ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON guarded USING (md5(g::text) = md5('1'));
CREATE POLICY visible ON by_subquery USING (g IN (SELECT g FROM dims WHERE name = 'one'));
CREATE POLICY visible ON by_role USING (current_user = 'regress_sfopt_owner');
CREATE POLICY visible ON parted USING (g = 1);
GRANT SELECT ON summary, invoker, barrier, guarded, by_subquery, by_role, parted TO PUBLIC;
ANALYZE closed, partly, guarded, by_subquery, by_role, parted;

CREATE FUNCTION secret(int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS 'BEGIN RETURN $1; END';
CREATE FUNCTION step(int, int) RETURNS int LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS 'BEGIN RETURN $1 + $2; END';
CREATE AGGREGATE open_sum(int) (sfunc = step, stype = int, combinefunc = step, parallel = safe);
CREATE AGGREGATE closed_sum(int) (sfunc = int4pl, stype = int);
REVOKE EXECUTE ON FUNCTION secret, step, closed_sum FROM PUBLIC;

SET ROLE regress_sfopt_reader;
SELECT query, compare(query) FROM unnest(ARRAY[
  'SELECT count(*) FROM closed', 'SELECT DISTINCT ON (g) id FROM closed ORDER BY g, id',
  'SELECT g, max(id) FROM partly GROUP BY g', 'SELECT g, max(qty) FROM partly GROUP BY g',
  'SELECT DISTINCT ON (g) id FROM partly ORDER BY g, id', 'SELECT DISTINCT ON (g) note FROM partly ORDER BY g, id',
  'TABLE summary', 'TABLE invoker', 'SELECT count(*) FROM parted_0']) query;

-- A cheap function that objects to every hidden row never meets one.
CREATE FUNCTION leak(int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE COST 0.0001 AS $$
BEGIN
  IF $1 IS DISTINCT FROM 1 THEN RAISE 'saw a hidden row'; END IF;
  RETURN 1;
END $$;
SELECT compare('SELECT sum(leak(g)) FROM facts', '{forced}');
SELECT source, compare(format('SELECT leak(g), %s FROM %s WHERE leak(g) = 1 AND qty > 2 GROUP BY 1',
                              series('sum(id) FILTER (WHERE code + leak(g) = #)', 1, 2), source)),
       compare(format('SELECT DISTINCT ON (code) id FROM %s WHERE leak(g) = 1 ORDER BY code, leak(g), id', source))
FROM unnest('{guarded, by_subquery, by_role, parted, barrier}'::text[]) source;
SELECT source, compare(format('SELECT DISTINCT code, leak(g) FROM %s WHERE leak(g) = 1', source), '{forced, parallel}'),
       compare(format('SELECT id, leak(g) FROM %s WHERE leak(g) = 1 ORDER BY id DESC LIMIT 5', source), '{forced, parallel}')
FROM unnest('{guarded, by_subquery, by_role, parted, barrier}'::text[]) source;

-- EXECUTE is needed on the functions of a query, even if no row reaches them.  Those of an aggregate run as its owner.
SELECT query, compare(query) FROM unnest(ARRAY[
  'SELECT open_sum(qty) FROM facts', 'SELECT closed_sum(qty) FROM facts', 'SELECT sum(secret(qty)) FROM facts',
  'SELECT count(*) FROM facts WHERE secret(qty) = 1', 'SELECT count(*) FROM facts GROUP BY secret(qty)',
  'SELECT count(*) FILTER (WHERE secret(qty) = 1), count(*) FILTER (WHERE secret(qty) = 2) FROM facts',
  'SELECT DISTINCT ON (g) secret(id) FROM facts ORDER BY g, id',
  'SELECT DISTINCT ON (g) secret(id) FROM facts WHERE id < 0 ORDER BY g, id']) query;
SET ROLE regress_sfopt_owner;
REVOKE EXECUTE ON FUNCTION step FROM regress_sfopt_owner;
SET ROLE regress_sfopt_reader;
SELECT compare('SELECT open_sum(qty) FROM facts');
RESET ROLE;

-- The same goes for built-in functions, although a kernel never calls them.
CREATE FUNCTION without(function text, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
  EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', function);
  SET LOCAL ROLE regress_sfopt_reader;
  result := compare(query, '{forced}');
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN result;
END $$;
SELECT function, without(function, query) FROM (VALUES
  ('sum(float8)', 'SELECT sum(score) FROM facts'),
  ('float8gt', 'SELECT count(*) FROM facts WHERE score > 1'),
  ('float8eq', $$SELECT count(*) FROM facts WHERE score IN (1, 2)$$),
  ('float8eq', 'SELECT count(*) FROM facts GROUP BY score'),
  ('timestamp_eq', 'SELECT DISTINCT ON (ts) ts FROM facts'),
  ('int28eq', format('SELECT %s FROM facts', series('count(*) FILTER (WHERE qty::int2 = #::int8)', 1, 4))),
  ('dense_rank()', 'SELECT * FROM (SELECT dense_rank() OVER (ORDER BY id) r FROM facts) s WHERE r <= 2')) v (function, query);

SET client_min_messages = warning;
DROP SCHEMA privileges CASCADE;
DROP ROLE regress_sfopt_reader, regress_sfopt_owner;
