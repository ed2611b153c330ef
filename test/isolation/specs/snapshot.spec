# The heap reader sees what its snapshot sees, on pages that were all-visible too.

setup
{
	CREATE TABLE log WITH (autovacuum_enabled = off) AS SELECT n % 3 AS k, n AS ts FROM generate_series(1, 900) n;
	CREATE VIEW latest AS SELECT DISTINCT ON (k) k, ts FROM log ORDER BY k, ts DESC;
	CREATE VIEW totals AS SELECT count(*), sum(ts) FROM log;
}
teardown { DROP TABLE log CASCADE; }

session reader
setup				{ SET sfopt.force = on; SET max_parallel_workers_per_gather = 0; }
step explain		{ EXPLAIN (COSTS OFF) TABLE latest; EXPLAIN (COSTS OFF) TABLE totals; }
step repeatable		{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step use_workers
{
	SET LOCAL max_parallel_workers_per_gather = 2;
	SET LOCAL parallel_leader_participation = off;
	SET LOCAL min_parallel_table_scan_size = 0;
	SET LOCAL parallel_setup_cost = 0;
	SET LOCAL parallel_tuple_cost = 0;
	EXPLAIN (COSTS OFF) TABLE totals;
}
step read			{ SELECT * FROM latest, totals ORDER BY k; }
step end			{ COMMIT; }

session writer
step write
{
	BEGIN;
	INSERT INTO log VALUES (0, 1000);
	DELETE FROM log WHERE ts = 898;
	UPDATE log SET ts = 0 WHERE ts = 899;
}
step commit			{ COMMIT; }
step abort			{ ROLLBACK; }

session cleaner
step vacuum			{ VACUUM (ANALYZE) log; }

permutation vacuum explain write read commit read
permutation vacuum write read abort read vacuum read
permutation vacuum repeatable read write commit vacuum read use_workers read end read
