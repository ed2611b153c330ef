CREATE FUNCTION report() RETURNS text LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_report';

COMMENT ON FUNCTION report() IS 'an HTML page of the top queries, the load, the zone maps and the materializations';

CREATE FUNCTION report(query text) RETURNS text LANGUAGE C STRICT AS 'MODULE_PATHNAME', 'sfopt_report_query';

COMMENT ON FUNCTION report(text) IS 'an HTML page that draws the profile of a statement as a tree';

