CREATE FUNCTION profile(query text,
                        OUT operator_id integer, OUT parent_id integer, OUT operator text, OUT relation text,
                        OUT loops bigint, OUT input_rows bigint, OUT output_rows bigint, OUT row_ratio float8,
                        OUT own_ms float8, OUT percentage_of_time float8,
                        OUT bytes_scanned bigint, OUT percentage_scanned_from_cache float8, OUT bytes_spilled bigint,
                        OUT partitions_scanned bigint, OUT partitions_total bigint, OUT attributes jsonb)
RETURNS SETOF record
LANGUAGE C STRICT ROWS 10
AS 'MODULE_PATHNAME', 'sfopt_profile';

COMMENT ON FUNCTION profile(text) IS 'runs a statement, rolls it back, and tells what each operator of its plan did';

