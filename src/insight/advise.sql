CREATE FUNCTION advise(query text, run boolean DEFAULT true, max_work_mem text DEFAULT '1GB',
                       OUT pattern text, OUT tables text[], OUT rewritten boolean, OUT reason text, OUT remedy text,
                       OUT evidence text, OUT statement text, OUT operator_id integer)
RETURNS SETOF record
LANGUAGE C STRICT ROWS 5
AS 'MODULE_PATHNAME', 'sfopt_advise';

COMMENT ON FUNCTION advise(text, boolean, text) IS 'runs a statement, rolls it back, and tells what sfopt makes of it and what would make it cheaper';

CREATE FUNCTION verify(query text,
                       OUT same boolean, OUT rewrites text[], OUT stock_ms float8, OUT sfopt_ms float8,
                       OUT stock_rows bigint, OUT sfopt_rows bigint, OUT only_stock text[], OUT only_sfopt text[],
                       OUT note text)
LANGUAGE C STRICT
AS 'MODULE_PATHNAME', 'sfopt_verify';

COMMENT ON FUNCTION verify(text) IS 'runs a query with and without sfopt in one snapshot, and compares rows and times';

