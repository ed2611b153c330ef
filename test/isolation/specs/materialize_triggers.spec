# Refreshes that make triggers on the same tables, as after a restore, do not deadlock.

setup
{
	CREATE TABLE a AS SELECT 1 AS v;
	CREATE TABLE b AS SELECT 2 AS v;
	SELECT sfopt.materialize('ab', 'TABLE a UNION ALL TABLE b'), sfopt.materialize('ba', 'TABLE b UNION ALL TABLE a');
	ALTER TABLE a DISABLE TRIGGER ALL;
	ALTER TABLE b DISABLE TRIGGER ALL;
}
teardown { DROP TABLE ab, ba, a, b CASCADE; }

session writer
step write		{ BEGIN; INSERT INTO a VALUES (10); }
step commit		{ COMMIT; }

session reader
step read		{ SELECT (SELECT sum(v) FROM b) AS b, (SELECT sum(v) FROM ab) AS ab, (SELECT sum(v) FROM ba) AS ba; }

session one
setup			{ SET client_min_messages = warning; }
step ab			{ CALL sfopt.refresh('ab'); }

session two
setup			{ SET client_min_messages = warning; }
step ba			{ CALL sfopt.refresh('ba'); }

permutation write ab ba(ab) read commit read
