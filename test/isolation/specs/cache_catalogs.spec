# A backend that holds its locks already need not hear of DDL.  What it then computes
# from its old catalog caches must not reach others through the result cache.

setup
{
	CREATE TYPE mood AS ENUM ('old');
	CREATE TABLE moods WITH (autovacuum_enabled = off) AS SELECT mood 'old';
}
teardown { DROP TABLE moods; DROP TYPE mood; }

session late
setup
{
	SET sfopt.use_cached_result = on;
	SET sfopt.result_cache_min_duration = 0;
	PREPARE label AS SELECT mood::text FROM moods;
	PREPARE planned (int) AS SELECT mood::text FROM moods LIMIT $1;
	BEGIN;
}
step late_plan		{ EXECUTE planned (1); }
step late_execute	{ EXECUTE label; }
teardown			{ COMMIT; DEALLOCATE ALL; }

session prompt
setup				{ SET sfopt.use_cached_result = on; SET sfopt.result_cache_min_duration = 0; }
step rename			{ ALTER TYPE mood RENAME VALUE 'old' TO 'new'; }
step read			{ SELECT mood::text FROM moods; }
step plan			{ PREPARE planned (int) AS SELECT mood::text FROM moods LIMIT $1; EXECUTE planned (1); }
step hits			{ SELECT hits FROM sfopt.result_cache; }

# Planning catches up, and so may store.
permutation late_plan rename late_plan plan hits

# A plan from before does not, and gives the old label as it would without the cache.
permutation late_execute rename late_execute read hits
