CREATE FUNCTION clustering_information(rel regclass, columns text[] DEFAULT NULL,
                                       OUT cluster_by_keys text, OUT total_partition_count bigint,
                                       OUT total_constant_partition_count bigint, OUT average_overlaps float8,
                                       OUT average_depth float8, OUT partition_depth_histogram jsonb, OUT notes text)
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_clustering_information';

COMMENT ON FUNCTION clustering_information(regclass, text[]) IS 'how much the zones of a table overlap in a key';

CREATE FUNCTION set_clustering_key(rel regclass, columns text[]) RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_set_clustering_key';

COMMENT ON FUNCTION set_clustering_key(regclass, text[]) IS 'sets the order in which a table is kept, or drops it if NULL';

CREATE FUNCTION suspend_recluster(rel regclass) RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_suspend_recluster';

COMMENT ON FUNCTION suspend_recluster(regclass) IS 'stops the reclustering of a table in the background';

CREATE FUNCTION resume_recluster(rel regclass) RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_resume_recluster';

COMMENT ON FUNCTION resume_recluster(regclass) IS 'lets a table be reclustered in the background again';

CREATE PROCEDURE recluster(rel regclass, max_bytes bigint DEFAULT NULL)
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_recluster';

COMMENT ON PROCEDURE recluster(regclass, bigint) IS 'sorts the zones of a table that overlap most, while it stays in use';

