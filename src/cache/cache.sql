CREATE FUNCTION cached_results(OUT role regrole, OUT query text, OUT relations regclass[], OUT rows bigint, OUT bytes bigint,
                               OUT run_ms float8, OUT hits bigint, OUT stored_at timestamptz, OUT last_hit_at timestamptz,
                               OUT expires_at timestamptz)
RETURNS SETOF record
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_cached_results';

COMMENT ON FUNCTION cached_results() IS 'the rows of sfopt.result_cache';

CREATE VIEW result_cache AS SELECT * FROM cached_results();
GRANT SELECT ON result_cache TO PUBLIC;

COMMENT ON VIEW result_cache IS 'the cached results of this database that are still true, and their hits';

CREATE FUNCTION clear_result_cache() RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_clear_result_cache';
REVOKE EXECUTE ON FUNCTION clear_result_cache() FROM PUBLIC;

COMMENT ON FUNCTION clear_result_cache() IS 'forgets the cached results of this database';

