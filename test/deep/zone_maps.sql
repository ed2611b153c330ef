-- Gives each new table a zone map on all the columns that can have one.
SET client_min_messages = warning;
CREATE FUNCTION sfopt.add_zone_maps() RETURNS event_trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog SET client_min_messages = error AS $$
DECLARE
  statement text;
BEGIN
  FOR statement IN
    SELECT format('CREATE INDEX ON %s USING zonemap (%s) WITH (pages_per_zone = 1)', c.oid::regclass, string_agg(quote_ident(attname), ', ' ORDER BY attnum))
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE c.oid IN (SELECT objid FROM pg_event_trigger_ddl_commands() WHERE classid = 'pg_class'::regclass) AND relkind IN ('r', 'm')
      AND attnum BETWEEN 1 AND 32 AND (atttypid = 'varchar'::regtype OR atttypid IN (
        SELECT opcintype FROM pg_opclass JOIN pg_am am ON am.oid = opcmethod WHERE amname = 'btree' AND opcdefault))
    GROUP BY c.oid
  LOOP
    BEGIN
      EXECUTE statement;
    EXCEPTION WHEN feature_not_supported OR indeterminate_collation OR object_in_use THEN
    END;
  END LOOP;
END $$;
CREATE EVENT TRIGGER add_zone_maps ON ddl_command_end
WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE MATERIALIZED VIEW')
EXECUTE FUNCTION sfopt.add_zone_maps();
