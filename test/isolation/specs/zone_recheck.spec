# A zone scan that waited for a row tests its new version, even in a zone whose rows all matched.

setup
{
	CREATE TABLE t WITH (autovacuum_enabled = off, fillfactor = 10) AS SELECT generate_series(1, 66) a, 0 AS b;
	CREATE INDEX ON t USING zonemap (a) WITH (pages_per_zone = 1);
}
teardown { DROP TABLE t; }

session writer
step move_out	{ BEGIN; UPDATE t SET a = 1000 WHERE a = 2; }
step move_within { BEGIN; UPDATE t SET a = 3, b = 10 WHERE a = 2; }
step commit		{ COMMIT; }

session waiter
setup			{ SET sfopt.force = on; }
step explain	{ EXPLAIN (COSTS OFF) UPDATE t SET b = b + 1 WHERE a <= 30; }
step update		{ WITH u AS (UPDATE t SET b = b + 1 WHERE a <= 30 RETURNING *) SELECT count(*), sum(a), sum(b) FROM u; }
step delete		{ WITH d AS (DELETE FROM t WHERE a <= 30 RETURNING *) SELECT count(*), sum(a) FROM d; }
step lock		{ SELECT * FROM t WHERE a <= 30 ORDER BY a LIMIT 3 FOR UPDATE; }

permutation explain move_out update commit
permutation move_within update commit
permutation move_out delete commit
permutation move_out lock commit
