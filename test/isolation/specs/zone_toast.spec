# VACUUM's snapshot does not keep out-of-line values, so it reads them only
# while nobody can delete them.  The expression holds it at the first row.

setup
{
	CREATE FUNCTION gate(v text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		IF current_setting('test.gate', true) = 'on' THEN
			PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1);
		END IF;
		RETURN right(v, 1);
	END $$;
	CREATE TABLE t (a int, v text) WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off);
	ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
	CREATE INDEX i ON t USING zonemap (a, gate(v));
	INSERT INTO t SELECT n, repeat(n::text, 9000) FROM generate_series(1, 3) n;
}
teardown { DROP TABLE t; DROP FUNCTION gate; }

session keeper
step close		{ SELECT pg_advisory_lock(1); }
step open		{ SELECT pg_advisory_unlock(1); }
step zones		{ SELECT state, min_values, max_values, sfopt.check_zonemap('i') FROM sfopt.zones('i'); }

session cleaner
setup			{ SET test.gate = on; }
step vacuum		{ VACUUM (PROCESS_TOAST off) t; }

session writer
step begin		{ BEGIN; }
step delete		{ DELETE FROM t WHERE a = 3; }
step commit		{ COMMIT; }

permutation close vacuum delete(vacuum) open zones

# With a writer at work, VACUUM does not wait, and does without that column.
permutation begin delete vacuum zones commit
