# Refreshes take turns, and readers go on.  A refresh can be held where it writes to "lefty".

setup
{
	CREATE TABLE src AS SELECT 1 AS k, 1 AS v;
	SELECT sfopt.materialize('joined', 'SELECT 1 AS k'), sfopt.materialize('lefty', 'SELECT k, sum(v) AS a FROM src GROUP BY k'),
		   sfopt.materialize('righty', 'SELECT k, sum(v) AS b FROM src GROUP BY k'),
		   sfopt.materialize('joined', 'SELECT * FROM lefty JOIN righty USING (k)'),
		   sfopt.materialize('twin', 'SELECT * FROM righty JOIN lefty USING (k)');
	CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END $$;
	CREATE TRIGGER gate BEFORE INSERT ON lefty FOR EACH ROW EXECUTE FUNCTION pass_gate();
	INSERT INTO src VALUES (1, 10);
}
teardown { DROP TABLE IF EXISTS joined, twin; DROP TABLE lefty, righty, src CASCADE; DROP FUNCTION pass_gate; }

session gate
step close			{ DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step open			{ DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step insert			{ INSERT INTO src VALUES (1, 100); }

session one
setup				{ SET client_min_messages = warning; }
step lefty			{ CALL sfopt.refresh('lefty'); }
step rebuild		{ CALL sfopt.refresh('lefty', rebuild => true); }
step joined			{ CALL sfopt.refresh('joined'); }

session two
setup				{ SET client_min_messages = warning; }
step lefty_too		{ CALL sfopt.refresh('lefty'); }
step twin			{ CALL sfopt.refresh('twin'); }
step replace		{ SELECT sfopt.materialize('twin', 'SELECT k, b, a FROM lefty JOIN righty USING (k)'); }
step drop			{ DROP TABLE joined; }

session reader
setup				{ SET client_min_messages = warning; }
step snapshot		{ BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE lefty; }
step read			{ TABLE lefty; }
step read_both		{ TABLE joined UNION ALL TABLE twin; }
step history		{ SELECT mode FROM sfopt.refresh_history WHERE name::text = 'lefty' ORDER BY started_at; }
step refresh		{ CALL sfopt.refresh('lefty'); }
step end			{ COMMIT; }

# Two refreshes of one table.
permutation close lefty lefty_too(lefty) read open read history

# Overlapping graphs.  A write between the two branches is in neither or in both.
permutation close joined insert twin(joined) read_both open read_both

# A new definition and a DROP wait their turn too.
permutation close joined replace(joined) open read_both
permutation close joined drop(joined) open read

# An older snapshot keeps its rows through a rebuild, and cannot refresh.
permutation snapshot close rebuild read open history read refresh end read
