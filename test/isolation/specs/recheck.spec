# An UPDATE that waited for a row computes it anew, with its own copy of the plan.

setup
{
	CREATE TABLE log AS SELECT n % 3 AS k, n AS ts FROM generate_series(1, 9) n;
	CREATE TABLE state AS SELECT 1 AS k, 0::bigint AS total, 0 AS latest;
}
teardown { DROP TABLE log, state; }

session writer
step move		{ BEGIN; UPDATE state SET k = 2; }
step touch		{ BEGIN; UPDATE state SET total = 100; }
step commit		{ COMMIT; }

session updater
setup			{ SET sfopt.force = on; }
step explain	{ EXPLAIN (COSTS OFF) SELECT sum(ts) FROM log; EXPLAIN (COSTS OFF) SELECT DISTINCT ON (k) ts FROM log; }
step by_subplans
{
	UPDATE state SET total = (SELECT sum(ts) FROM log WHERE log.k = state.k),
					 latest = (SELECT DISTINCT ON (k) ts FROM log WHERE log.k = state.k ORDER BY k, ts DESC)
	RETURNING *;
}
step by_join
{
	UPDATE state SET total = total + sum, latest = ts
	FROM (SELECT k, sum(ts) FROM log GROUP BY k) a JOIN (SELECT DISTINCT ON (k) * FROM log ORDER BY k, ts DESC) b USING (k)
	WHERE state.k = a.k RETURNING state.*;
}

permutation explain move by_subplans commit
permutation touch by_join commit
