# Under SERIALIZABLE the heap reader takes predicate locks (a read before the
# other's write) and looks for conflicts (a read after it), so one side must fail.

setup
{
	CREATE TABLE shifts AS SELECT n AS doctor, n <= 2 AS on_call FROM generate_series(1, 9) n;
}
teardown { DROP TABLE shifts; }

session a
setup			{ BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL sfopt.force = on; }
step a_explain	{ EXPLAIN (COSTS OFF) SELECT count(*) FROM shifts WHERE on_call; }
step a_read		{ SELECT count(*) FROM shifts WHERE on_call; }
step a_write	{ INSERT INTO shifts VALUES (10, true); }
step a_commit	{ COMMIT; }

session b
setup			{ BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL sfopt.force = on; }
step b_explain	{ EXPLAIN (COSTS OFF) SELECT DISTINCT ON (on_call) doctor FROM shifts WHERE on_call ORDER BY on_call, doctor DESC; }
step b_read		{ SELECT DISTINCT ON (on_call) doctor FROM shifts WHERE on_call ORDER BY on_call, doctor DESC; }
step b_write	{ INSERT INTO shifts VALUES (11, true); }
step b_commit	{ COMMIT; }

permutation a_explain b_explain a_read b_read a_write b_write a_commit b_commit
permutation a_write b_write a_read b_read a_commit b_commit

# Without a cycle, both succeed.
permutation a_read b_write a_write a_commit b_commit
