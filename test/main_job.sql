-- What a new user does with an installed sfopt, for a throwaway server.  It fails unless
-- sfopt's nodes run and give stock's answers.
\set ON_ERROR_STOP on
ALTER DATABASE postgres SET session_preload_libraries = 'sfopt';
CREATE EXTENSION sfopt;
\connect

CREATE TABLE events AS SELECT n AS ts, n % 1000 AS user_id, n % 23 AS code FROM generate_series(1, 100000) n;
ANALYZE events;
CREATE VIEW latest AS
SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY user_id ORDER BY ts DESC) AS rn FROM events) AS e WHERE rn = 1;
SELECT format('CREATE VIEW pivot AS SELECT user_id, %s FROM events GROUP BY user_id',
              string_agg(format('sum(ts) FILTER (WHERE code = %1$s) AS c%1$s', code), ', '))
FROM generate_series(0, 22) code \gexec

CREATE FUNCTION checked_plan(query text, wanted text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  line text;
  plan text;
BEGIN
  FOR line IN EXECUTE 'EXPLAIN (COSTS OFF) ' || query LOOP
    plan := concat_ws(E'\n', plan, line);
  END LOOP;
  ASSERT plan ~ wanted, plan;
  ASSERT (SELECT same AND sfopt_rows = 1000 FROM sfopt.verify(query)), 'the answer is not that of stock';
  RETURN plan;
END $$;
SELECT checked_plan('TABLE latest', 'SfoptPruneJoin');
SELECT checked_plan('TABLE pivot', 'SfoptAggregate.*Pivot Columns');
