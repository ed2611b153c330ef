# A build reports its progress, and a concurrent one misses no writer.
# An index expression holds it in the last zone.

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
}
setup { VACUUM t; }
teardown { DROP TABLE t; DROP FUNCTION gate; }

session keeper
setup			{ SET sfopt.force = on; }
step close		{ SELECT pg_advisory_lock(1); }
step open		{ SELECT pg_advisory_unlock(1); }
step progress	{ SELECT phase, blocks_done, blocks_total FROM pg_stat_progress_create_index WHERE relid = 't'::regclass; }
step zones		{ SELECT state, min_values[1], max_values[1], sfopt.check_zonemap('i') FROM sfopt.zones('i'); }
step totals		{ SELECT count(*), sum(a), (SELECT count(*) FROM t WHERE a = 1000) AS found FROM t; }
step validity	{ SELECT indisready, indisvalid FROM pg_index WHERE indexrelid = 'i'::regclass; }
step inspect	{ SELECT sfopt.check_zonemap('i'); }

session builder
setup			{ SET test.gate = 50; }
step build		{ CREATE INDEX i ON t USING zonemap (a, gate(a)) WITH (pages_per_zone = 1); }
step concurrent	{ CREATE INDEX CONCURRENTLY i ON t USING zonemap (a, gate(a), (1 / a)) WITH (pages_per_zone = 1); }
step rebuild	{ REINDEX INDEX CONCURRENTLY i; }
step finished	{ }

session writer
step change		{ UPDATE t SET a = 1000 WHERE a = 1; DELETE FROM t WHERE a = 30; }
step spoil		{ UPDATE t SET a = 0 WHERE a = 1; }
step fill		{ INSERT INTO t SELECT generate_series(101, 150); }
step vacuum		{ VACUUM (INDEX_CLEANUP on) t; }

permutation close build progress open zones
permutation close concurrent change open finished zones totals vacuum zones totals
permutation build close rebuild change open finished zones totals

# The build fails on a row that came late.  What it leaves gets in nobody's way.
permutation close concurrent spoil open finished validity inspect fill vacuum
