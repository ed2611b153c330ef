CREATE FUNCTION executions(OUT id bigint, OUT query_id bigint, OUT query_hash bigint, OUT query_text text,
                           OUT database oid, OUT role oid, OUT pid integer,
                           OUT execution_status text, OUT error_code text, OUT error_message text,
                           OUT start_time timestamptz, OUT end_time timestamptz,
                           OUT total_elapsed_time float8, OUT compilation_time float8, OUT rows_produced bigint,
                           OUT bytes_scanned bigint, OUT percentage_scanned_from_cache float8, OUT bytes_spilled bigint,
                           OUT partitions_total bigint, OUT partitions_pruned bigint, OUT partitions_scanned bigint,
                           OUT rewrites text[], OUT result_from_cache boolean)
RETURNS SETOF record
LANGUAGE C PARALLEL RESTRICTED
AS 'MODULE_PATHNAME', 'sfopt_executions';

COMMENT ON FUNCTION executions() IS 'the function behind the view query_history';

CREATE VIEW query_history AS
SELECT id, query_id, query_hash, query_text, d.datname AS database_name, r.rolname AS role_name, pid,
       execution_status, error_code, error_message, start_time, end_time, total_elapsed_time, compilation_time,
       rows_produced, bytes_scanned, percentage_scanned_from_cache, bytes_spilled,
       partitions_total, partitions_pruned, partitions_scanned, rewrites, result_from_cache
FROM executions() e
LEFT JOIN pg_database d ON d.oid = e.database
LEFT JOIN pg_roles r ON r.oid = e.role;

COMMENT ON VIEW query_history IS 'the latest statements that were slow or failed; times are milliseconds';

CREATE FUNCTION reset_query_history() RETURNS void LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_reset_query_history';
REVOKE ALL ON FUNCTION reset_query_history() FROM PUBLIC;

COMMENT ON FUNCTION reset_query_history() IS 'empties the query history of all databases';

CREATE FUNCTION statement_totals(OUT query_id bigint, OUT query text, OUT database oid, OUT role oid, OUT calls bigint,
                                 OUT plan_time float8, OUT run_time float8, OUT rows_produced bigint,
                                 OUT shared_hit bigint, OUT shared_read bigint, OUT local_hit bigint, OUT local_read bigint,
                                 OUT temp_written bigint)
RETURNS SETOF record
LANGUAGE C PARALLEL RESTRICTED
AS 'MODULE_PATHNAME', 'sfopt_statement_totals';

COMMENT ON FUNCTION statement_totals() IS 'the function behind the view top_queries';

CREATE FUNCTION without_password(query text) RETURNS text
LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'sfopt_without_password';

COMMENT ON FUNCTION without_password(text) IS 'a statement up to where a password may begin';

-- Near the top of a list are its first ten, as far as they have a hundredth of its total.
CREATE VIEW top_queries AS
WITH totals AS (
  SELECT *, plan_time + run_time AS total_elapsed_time,
         (shared_hit + shared_read + local_hit + local_read) * block_size AS bytes_scanned, temp_written * block_size AS bytes_spilled
  FROM statement_totals(), CAST(current_setting('block_size') AS numeric) AS block_size
  WHERE calls > 0),
ranked AS (
  SELECT *,
         CASE WHEN total_elapsed_time > 0 THEN rank() OVER (ORDER BY total_elapsed_time DESC) END AS time_rank,
         CASE WHEN bytes_scanned > 0 THEN rank() OVER (ORDER BY bytes_scanned DESC) END AS scan_rank,
         CASE WHEN bytes_spilled > 0 THEN rank() OVER (ORDER BY bytes_spilled DESC) END AS spill_rank
  FROM totals),
listed AS (
  SELECT *, array_remove(ARRAY[
           CASE WHEN time_rank <= 10 AND 100 * total_elapsed_time >= sum(total_elapsed_time) OVER () THEN 'time' END,
           CASE WHEN scan_rank <= 10 AND 100 * bytes_scanned >= sum(bytes_scanned) OVER () THEN 'scan' END,
           CASE WHEN spill_rank <= 10 AND 100 * bytes_spilled >= sum(bytes_spilled) OVER () THEN 'spill' END], NULL) AS top_lists
  FROM ranked)
SELECT query_id, without_password(query) AS query_text, d.datname AS database_name, r.rolname AS role_name, calls,
       total_elapsed_time, total_elapsed_time / calls AS mean_elapsed_time, rows_produced, bytes_scanned, bytes_spilled,
       time_rank, scan_rank, spill_rank, top_lists, cardinality(top_lists) > 1 AS start_here
FROM listed l
LEFT JOIN pg_database d ON d.oid = l.database
LEFT JOIN pg_roles r ON r.oid = l.role
ORDER BY cardinality(top_lists) DESC, total_elapsed_time DESC;

COMMENT ON VIEW top_queries IS 'the statements of pg_stat_statements, ranked by time, bytes scanned and bytes spilled';

GRANT SELECT ON query_history, top_queries TO PUBLIC;

