# A cached result is served only to a snapshot that would compute it.

setup
{
	CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
	CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1, 2) WITH (autovacuum_enabled = off);
	CREATE TABLE t3 WITH (autovacuum_enabled = off) AS SELECT 3 AS k, 1000 AS v;
	CREATE TABLE elsewhere (k int);
	INSERT INTO t VALUES (1, 1);
	CREATE FUNCTION scaled(n bigint) RETURNS bigint IMMUTABLE RETURN n;
	CREATE FUNCTION total(OUT sum bigint, OUT hit bool) LANGUAGE plpgsql AS $$
	DECLARE
		before numeric := (SELECT coalesce(sum(hits), 0) FROM sfopt.result_cache);
	BEGIN
		EXECUTE 'SELECT scaled(sum(v)) FROM t' INTO sum;
		hit := (SELECT coalesce(sum(hits), 0) FROM sfopt.result_cache) > before;
	END $$;
}
teardown { DROP TABLE t, t3, elsewhere; DROP FUNCTION total, scaled; }

session old
setup				{ SET sfopt.use_cached_result = on; SET sfopt.result_cache_min_duration = 0; }
step old_begin		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step old_read		{ SELECT * FROM total(); }
step old_end		{ COMMIT; }

session new
setup				{ SET sfopt.use_cached_result = on; SET sfopt.result_cache_min_duration = 0; }
step read			{ SELECT * FROM total(); }

session first
step first_begin	{ BEGIN; INSERT INTO elsewhere VALUES (1); }
step first_write	{ INSERT INTO t VALUES (1, 10); }
step first_commit	{ COMMIT; }
step first_abort	{ ROLLBACK; }

session second
step second_write	{ INSERT INTO t VALUES (2, 100); }
step truncate		{ TRUNCATE t1; }
step attach			{ ALTER TABLE t ATTACH PARTITION t3 FOR VALUES IN (3); }
step replace		{ CREATE OR REPLACE FUNCTION scaled(n bigint) RETURNS bigint IMMUTABLE RETURN -n; }

# The write comes before the table is ever cached, and counts only once it commits.
permutation first_begin first_write read read first_commit read read
permutation first_begin first_write read first_abort read

# An old snapshot gets no new result, and leaves no old one behind.
permutation old_begin second_write read old_read old_read read old_end old_read
permutation read old_begin old_read second_write old_read read old_end

# The writer with the lower transaction id commits last.  While it is open, it holds up nothing.
permutation first_begin first_write second_write read old_begin old_read first_commit read old_read read old_end

# A hit locks the partitions.
permutation read old_begin old_read truncate old_read old_end read

# Definitions change under an open transaction.
permutation read old_begin old_read attach old_read read read old_read old_end
permutation read old_begin old_read replace read read old_end old_read
