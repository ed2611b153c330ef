CREATE FUNCTION zonemap_handler(internal) RETURNS index_am_handler
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_zonemap_handler';

COMMENT ON FUNCTION zonemap_handler(internal) IS 'handler of the zonemap access method';

CREATE ACCESS METHOD zonemap TYPE INDEX HANDLER zonemap_handler;

COMMENT ON ACCESS METHOD zonemap IS 'bounds, totals and Bloom filters of runs of table pages';

CREATE OPERATOR CLASS any_ops DEFAULT FOR TYPE anyelement USING zonemap AS STORAGE anyelement;

COMMENT ON OPERATOR CLASS any_ops USING zonemap IS 'any type with a default B-tree ordering';
COMMENT ON OPERATOR FAMILY any_ops USING zonemap IS 'any type with a default B-tree ordering';

CREATE FUNCTION zones(index regclass,
                      OUT zone bigint, OUT first_page bigint, OUT pages integer, OUT state text, OUT row_count bigint,
                      OUT min_values text[], OUT max_values text[], OUT null_counts bigint[], OUT sums numeric[],
                      OUT bloom_bytes integer[])
RETURNS SETOF record
LANGUAGE C STRICT PARALLEL RESTRICTED
AS 'MODULE_PATHNAME', 'sfopt_zones';

COMMENT ON FUNCTION zones(regclass) IS 'the zones of a zone map, with an array element for each of its columns';

CREATE FUNCTION check_zonemap(index regclass) RETURNS void
LANGUAGE C STRICT
AS 'MODULE_PATHNAME', 'sfopt_check_zonemap';

COMMENT ON FUNCTION check_zonemap(regclass) IS 'raises an error unless a zone map agrees with its table';

