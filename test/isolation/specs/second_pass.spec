# A prune-join holds only the addresses of its winners.  They must still be there
# after their rows are updated, deleted and vacuumed between two fetches.

setup
{
	CREATE TABLE log WITH (autovacuum_enabled = off) AS
	SELECT n % 3000 AS k, n AS ts, repeat('old', 30) AS payload FROM generate_series(1, 9000) n;

	-- Dead rows among the winners, so that vacuum compacts their pages.
	DELETE FROM log WHERE ts > 6000 AND ts % 2 = 0;

	CREATE VIEW latest AS
	SELECT k, ts, payload FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts DESC) rn FROM log) s WHERE rn = 1;

	CREATE FUNCTION fetch_rows(wanted int, OUT rows int, OUT total bigint, OUT unchanged bool) LANGUAGE plpgsql AS $$
	DECLARE
		c refcursor := 'c';
		r record;
	BEGIN
		SELECT 0, 0, true INTO rows, total, unchanged;
		WHILE rows < wanted LOOP
			FETCH c INTO r;
			EXIT WHEN NOT FOUND;
			rows := rows + 1;
			unchanged := unchanged AND r.payload = repeat('old', 30) AND r.ts % 3000 = r.k;
			total := total + r.ts;
		END LOOP;
		INSERT INTO fetched VALUES (total);
		total := (SELECT sum(f.total) FROM fetched f);
	END $$;
	CREATE TABLE fetched (total bigint);
}
teardown { DROP TABLE log, fetched CASCADE; DROP FUNCTION fetch_rows; }

session reader
setup			{ SET sfopt.force = on; SET max_parallel_workers_per_gather = 0; }
step small		{ SET work_mem = '64kB'; }
step open		{ BEGIN; DECLARE c NO SCROLL CURSOR FOR TABLE latest; EXPLAIN (COSTS OFF) TABLE latest; }
step fetch_some	{ SELECT rows, unchanged FROM fetch_rows(700); }
step fetch_rest	{ SELECT * FROM fetch_rows(9000); COMMIT; RESET work_mem; }

session writer
setup			{ SET sfopt.enabled = off; }
step stock		{ SELECT count(*), sum(ts) FROM latest; }
step update		{ UPDATE log SET payload = 'new', ts = -ts; }
step delete		{ DELETE FROM log; }
step vacuum		{ VACUUM (TRUNCATE off) log; }
step refill		{ INSERT INTO log SELECT n, n, 'new' FROM generate_series(1, 9000) n; }

permutation stock open fetch_some update vacuum fetch_some delete vacuum refill fetch_rest
permutation stock small open update fetch_some vacuum refill fetch_some delete vacuum fetch_rest
