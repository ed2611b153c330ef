-- An imagined release, whose definitions would crash this library.
ALTER TABLE change ADD note text NOT NULL DEFAULT 'other';
ALTER TABLE materialization ALTER settings TYPE text;
CREATE FUNCTION advise(number integer) RETURNS text LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_advise';
