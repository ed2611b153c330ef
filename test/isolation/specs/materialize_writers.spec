# No write is lost or counted twice, whenever its transaction begins and ends.

setup { CREATE TABLE src AS SELECT 1 AS v; }
teardown { DROP TABLE IF EXISTS total; DROP TABLE src; }

session writer
step open		{ BEGIN; INSERT INTO src VALUES (10); }
step commit		{ COMMIT; }

session other
step insert		{ INSERT INTO src VALUES (100); }

session owner
step create		{ SELECT sfopt.materialize('total', 'SELECT sum(v) FROM src'); }
step refresh	{ CALL sfopt.refresh(); }
step show		{ SELECT sum, state FROM total, sfopt.materializations; }
step snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM src; }
step end		{ COMMIT; }

# A transaction that commits late.
permutation create open insert refresh show commit show refresh show

# A writer in flight during the creation.
permutation open create commit show insert refresh show

# A write between the snapshot and the triggers, however often that transaction refreshes.
permutation snapshot insert create refresh end show refresh show

# A write that an old snapshot does not see is left for later.
permutation create snapshot insert refresh end show refresh show
