# Under SERIALIZABLE a zone scan conflicts with writes to zones that it could
# have pruned or answered, whether they come before the read or after it.

setup
{
	CREATE TABLE t WITH (autovacuum_enabled = off, fillfactor = 10) AS SELECT generate_series(1, 66) a;
	CREATE INDEX ON t USING zonemap (a) WITH (pages_per_zone = 1);
}
setup { VACUUM t; }
teardown { DROP TABLE t; }

session a
setup			{ BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL sfopt.force = on; }
step a_explain	{ EXPLAIN (COSTS OFF) SELECT a FROM t WHERE a = 200; }
step a_read		{ SELECT a FROM t WHERE a = 200; }
step a_write	{ INSERT INTO t VALUES (100); }
step a_commit	{ COMMIT; }

session b
setup			{ BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL sfopt.force = on; }
step b_read		{ SELECT count(*), max(a) FROM t; }
step b_write	{ INSERT INTO t VALUES (200); }
step b_commit	{ COMMIT; }

permutation a_explain a_read b_read a_write b_write a_commit b_commit
permutation a_write b_write a_read b_read a_commit b_commit

# Without a cycle, both succeed.
permutation a_read b_write a_write a_commit b_commit
