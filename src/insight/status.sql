CREATE FUNCTION status(OUT name text, OUT value text, OUT description text)
RETURNS SETOF record
LANGUAGE C STABLE PARALLEL RESTRICTED ROWS 10
AS 'MODULE_PATHNAME', 'sfopt_status';

COMMENT ON FUNCTION status() IS 'whether sfopt is preloaded, and which of its optimizations are on';

CREATE FUNCTION advise_preloading() RETURNS void
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_advise_preloading';
SELECT advise_preloading();
DROP FUNCTION advise_preloading();

