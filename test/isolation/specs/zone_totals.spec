# Totals and bounds are right for each snapshot, whatever is deleted and vacuumed.

setup
{
	CREATE FUNCTION gate(a int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		IF a::text = current_setting('test.gate', true) THEN
			PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1);
		END IF;
		RETURN a;
	END $$;
	CREATE TABLE t WITH (autovacuum_enabled = off, fillfactor = 10) AS SELECT generate_series(1, 66) a;
	CREATE INDEX i ON t USING zonemap (a, gate(a)) WITH (pages_per_zone = 1);
	CREATE FUNCTION totals(OUT count int8, OUT sum int8, OUT max int, OUT answered int) LANGUAGE plpgsql STABLE AS $$
	BEGIN
		SELECT count(*), sum(a), max(a) INTO count, sum, max FROM t;
		answered := answered_zones();
	END $$;
	CREATE FUNCTION answered_zones() RETURNS int LANGUAGE plpgsql AS $$
	DECLARE
		plan jsonb;
	BEGIN
		EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) SELECT count(*), sum(a), max(a) FROM t' INTO plan;
		RETURN jsonb_path_query_first(plan, '$.**."Zones Answered"');
	END $$;
}
setup { VACUUM t; }
teardown { DROP TABLE t; DROP FUNCTION gate, totals, answered_zones; }

session reader
setup			{ SET sfopt.force = on; }
step begin		{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step totals		{ SELECT * FROM totals(); }
step find		{ SELECT a FROM t WHERE a > 64; }
step end		{ COMMIT; }

session writer
step start		{ BEGIN; }
step delete		{ DELETE FROM t WHERE a = 66; }
step delete_more { DELETE FROM t WHERE a = 65; }
step update		{ UPDATE t SET a = 0 WHERE a = 66; }
step commit		{ COMMIT; }
step rollback	{ ROLLBACK; }
step close		{ SELECT pg_advisory_lock(1); }
step open		{ SELECT pg_advisory_unlock(1); }

session cleaner
setup			{ SET test.gate = 50; }
step vacuum		{ VACUUM (INDEX_CLEANUP on) t; }

permutation totals start delete totals vacuum totals commit totals vacuum totals
permutation start delete vacuum rollback vacuum totals

# An old snapshot keeps its rows, and gains none.
permutation begin totals delete vacuum totals find end vacuum totals
permutation begin totals update vacuum totals find end vacuum totals

# VACUUM has marked the page all-visible again, but not yet replaced the totals.
permutation delete close vacuum totals open totals

# A row is deleted after VACUUM has counted it.
permutation delete close vacuum delete_more open totals vacuum totals
