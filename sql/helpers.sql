-- compare() must notice every kind of difference.  These queries cheat by looking at the settings.
\a\t
SELECT compare($$SELECT current_setting('sfopt.enabled')$$);
SELECT compare($$SELECT 1 FROM generate_series(0, current_setting('sfopt.force')::bool::int)$$);
SELECT compare($$SELECT CASE WHEN current_setting('work_mem') = '64kB' THEN 1.00 ELSE 1.0 END$$);
SELECT compare($$SELECT CASE WHEN current_setting('parallel_setup_cost') = '0' THEN '' END$$);
SELECT compare($$SELECT 1 / current_setting('sfopt.enabled')::bool::int$$);
SELECT compare($$SELECT 1 / (1 - current_setting('sfopt.enabled')::bool::int)$$);
\set flipped 'SELECT g FROM dims ORDER BY CASE WHEN current_setting(''sfopt.force'')::bool THEN -g ELSE g END'
SELECT compare(:'flipped'), compare(:'flipped', ordered => true);
SELECT difference(run('SELECT 1', 'stock'), run('SELECT 1::bigint', 'stock'), false);

-- A mistake in a test is an error, not an agreement.
\set VERBOSITY sqlstate
SELECT compare('SELECT no_such_column FROM ev');
SELECT compare('SELECT 1', '{no such mode}');

-- Only nodes that ran count, and no setting is left behind.
SELECT compare($$SELECT CASE WHEN g < 0 THEN (SELECT sum(id) FROM facts) END FROM dims$$, '{forced}');
SELECT compare($$SELECT sum(ts) FROM ev$$, '{default, forced}');
SELECT current_setting('sfopt.enabled'), current_setting('sfopt.force');
