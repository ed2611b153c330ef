# A summary covers the rows that come while it is made, and those not yet committed.
# An index expression holds a session at the row whose value is in test.gate.

setup
{
	CREATE FUNCTION gate(a int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		IF a::text = current_setting('test.gate', true) THEN
			PERFORM pg_advisory_lock_shared(1), pg_advisory_unlock_shared(1);
		END IF;
		RETURN a;
	END $$;
	CREATE TABLE t (a int) WITH (autovacuum_enabled = off, fillfactor = 10);
	CREATE INDEX first ON t (gate(-a));
	CREATE INDEX i ON t USING zonemap (gate(a)) WITH (pages_per_zone = 1);
	CREATE INDEX plain ON t USING zonemap (a) WITH (pages_per_zone = 1);
	INSERT INTO t SELECT generate_series(1, 10);
}
teardown { DROP TABLE t; DROP FUNCTION gate; }

session keeper
setup			{ SET sfopt.force = on; }
step close		{ SELECT pg_advisory_lock(1); }
step open		{ SELECT pg_advisory_unlock(1); }
step zones		{ SELECT index, state, min_values, max_values, sfopt.check_zonemap(index) FROM unnest(ARRAY['i', 'plain']::regclass[]) index, sfopt.zones(index) WHERE zone = 0; }
step find		{ SELECT (SELECT count(*) FROM t WHERE gate(a) = 1000) AS by_i, (SELECT count(*) FROM t WHERE a = 1000) AS by_plain; }

session summarizer
setup			{ SET test.gate = 5; }
step vacuum		{ VACUUM t; }
step pass		{ SET test.gate = 0; }
step fill		{ INSERT INTO t SELECT 7 FROM generate_series(1, 20); }

session writer
setup			{ SET test.gate = -1000; }
step insert		{ INSERT INTO t VALUES (1000); }
step insert_now	{ BEGIN; SET LOCAL test.gate = 0; INSERT INTO t VALUES (1000); }
step update_now	{ BEGIN; SET LOCAL test.gate = 0; UPDATE t SET a = 1000 WHERE ctid = '(0,1)'; }
step commit		{ COMMIT; }

# A row that comes after the page was read cancels the claim, and the zone stays open.
permutation close vacuum insert_now commit open zones find

# So it does for a writer that summarizes the zone it has left.
permutation close fill update_now commit open zones find

# The row is in the table, but has not reached the index.
permutation close insert pass vacuum open zones find

# No expression is evaluated for the uncommitted row of another, so that bound is unknown.
permutation insert_now vacuum zones commit find
