CREATE FUNCTION advise(query text,
                       OUT pattern text, OUT tables text[], OUT rewritten boolean, OUT reason text, OUT remedy text)
RETURNS SETOF record
LANGUAGE C STRICT ROWS 5
AS 'MODULE_PATHNAME', 'sfopt_advise';

COMMENT ON FUNCTION advise(text) IS 'the patterns that sfopt finds in a query, and why any is left to the stock plan';

CREATE FUNCTION verify(query text,
                       OUT same boolean, OUT rewrites text[], OUT stock_ms float8, OUT sfopt_ms float8,
                       OUT stock_rows bigint, OUT sfopt_rows bigint, OUT only_stock text[], OUT only_sfopt text[],
                       OUT note text)
LANGUAGE C STRICT
AS 'MODULE_PATHNAME', 'sfopt_verify';

COMMENT ON FUNCTION verify(text) IS 'runs a query with and without sfopt in one snapshot, and compares rows and times';

