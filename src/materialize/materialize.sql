-- A virtual step is its own definition.
CREATE TABLE materialization (
  id serial PRIMARY KEY,
  target regclass NOT NULL UNIQUE,
  definition regclass NOT NULL,
  mode text NOT NULL,
  target_lag interval,
  partition_column smallint,
  lookback text,
  settings text[] NOT NULL,
  refresh_mode text,
  reason text,
  refreshed_at timestamptz,
  attempted_at timestamptz,
  failed boolean NOT NULL DEFAULT false
);
SELECT pg_catalog.pg_extension_config_dump('materialization', '');
SELECT pg_catalog.pg_extension_config_dump('materialization_id_seq', '');
GRANT SELECT ON materialization, materialization_id_seq TO PUBLIC;

COMMENT ON TABLE materialization IS 'the catalog behind the view materializations';
COMMENT ON SEQUENCE materialization_id_seq IS 'numbers materializations';

CREATE TABLE refresh_log (
  id integer NOT NULL,
  started_at timestamptz NOT NULL,
  duration interval NOT NULL,
  mode text NOT NULL,
  reason text,
  rows_inserted bigint,
  rows_deleted bigint,
  error text
);
CREATE INDEX ON refresh_log (id, started_at);
ALTER TABLE refresh_log REPLICA IDENTITY FULL;

COMMENT ON TABLE refresh_log IS 'the table behind the view refresh_history';

-- A crash, a failover and a restore empty these two alike, and the next refresh is then a full one.
CREATE UNLOGGED TABLE capture (id integer PRIMARY KEY, fingerprint bigint NOT NULL, tables bigint[] NOT NULL);
CREATE UNLOGGED TABLE change (id integer NOT NULL, source oid NOT NULL, kind "char" NOT NULL, layout integer NOT NULL, rows bytea NOT NULL)
  WITH (toast_tuple_target = 8160);
ALTER TABLE change ALTER rows SET STORAGE EXTERNAL;
CREATE INDEX change_id_idx ON change (id);

COMMENT ON TABLE capture IS 'what each materialization has been following since its last refresh';
COMMENT ON TABLE change IS 'changes of sources that a materialization has yet to apply';

CREATE FUNCTION capture_change() RETURNS trigger LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_capture_change';
REVOKE ALL ON FUNCTION capture_change() FROM PUBLIC;

COMMENT ON FUNCTION capture_change() IS 'logs changes of a source for a materialization';

CREATE FUNCTION forget_dropped() RETURNS event_trigger LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_forget_dropped';
CREATE EVENT TRIGGER sfopt_forget_dropped ON sql_drop EXECUTE FUNCTION forget_dropped();
ALTER EVENT TRIGGER sfopt_forget_dropped ENABLE ALWAYS;

COMMENT ON FUNCTION forget_dropped() IS 'cleans up after a dropped materialization';
COMMENT ON EVENT TRIGGER sfopt_forget_dropped IS 'cleans up after a dropped materialization';

CREATE FUNCTION materialize(name text, query text DEFAULT NULL, mode text DEFAULT 'auto', target_lag interval DEFAULT NULL,
                            partition_column text DEFAULT NULL, lookback text DEFAULT NULL)
RETURNS regclass LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_materialize';

COMMENT ON FUNCTION materialize(text, text, text, interval, text, text) IS 'creates or changes a table that holds the result of a query';

CREATE PROCEDURE refresh(name text DEFAULT NULL, rebuild boolean DEFAULT false, workers integer DEFAULT NULL)
LANGUAGE C AS 'MODULE_PATHNAME', 'sfopt_refresh';

COMMENT ON PROCEDURE refresh(text, boolean, integer) IS 'brings a materialization and those that it reads, or all, up to date';

CREATE FUNCTION has_changes(id integer) RETURNS boolean LANGUAGE C STABLE STRICT AS 'MODULE_PATHNAME', 'sfopt_has_changes';

COMMENT ON FUNCTION has_changes(integer) IS 'whether the sources of a materialization have changed; NULL if that is not known';

-- Ordinary views are seen through.
CREATE VIEW lineage AS
WITH RECURSIVE reads (name, source, is_definition) AS (
  SELECT target, definition::oid, true FROM materialization
  UNION
  SELECT r.name, d.refobjid, false
  FROM reads r
  JOIN pg_class c ON c.oid = r.source AND c.relkind = 'v'
  JOIN pg_rewrite w ON w.ev_class = c.oid AND w.ev_type = '1'
  JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
                  AND d.refobjid <> c.oid
  WHERE r.is_definition OR NOT EXISTS (SELECT FROM materialization WHERE target = r.source))
SELECT r.name, r.source::regclass AS source, m.mode AS source_mode
FROM reads r
JOIN pg_class c ON c.oid = r.source
LEFT JOIN materialization m ON m.target = r.source
WHERE NOT r.is_definition AND (m.id IS NOT NULL OR c.relkind IN ('r', 'p', 'm', 'f'));

COMMENT ON VIEW lineage IS 'the tables and materializations that each materialization reads';

CREATE VIEW materializations AS
WITH RECURSIVE edges AS (SELECT name, source FROM lineage WHERE source_mode IS NOT NULL),
upstream (name, step) AS (
  SELECT target, target FROM materialization
  UNION
  SELECT u.name, e.source FROM upstream u JOIN edges e ON e.name = u.step),
own AS MATERIALIZED (SELECT target, has_changes(id) AS changed FROM materialization WHERE mode <> 'virtual'),
overall AS (SELECT name, bool_or(changed) AS changed, bool_or(changed IS NULL) AS unknown
            FROM upstream JOIN own ON target = step GROUP BY name)
SELECT target AS name, mode, refresh_mode, reason, state, target_lag, refreshed_at,
       CASE WHEN state = 'fresh' THEN interval '0' ELSE greatest(statement_timestamp(), refreshed_at) - refreshed_at END AS staleness,
       pg_get_viewdef(definition) AS query
FROM materialization
LEFT JOIN overall o ON o.name = target,
LATERAL (SELECT CASE WHEN mode = 'virtual' THEN 'virtual' WHEN failed THEN 'failed' WHEN o.changed THEN 'stale'
                     WHEN o.unknown THEN 'unknown' ELSE 'fresh' END) AS s (state);

COMMENT ON VIEW materializations IS 'each materialization, how it is refreshed and how stale it is';

CREATE VIEW refresh_history WITH (security_barrier) AS
SELECT m.target AS name, l.started_at, l.duration, l.mode, l.reason, l.rows_inserted, l.rows_deleted, l.error
FROM refresh_log l
JOIN materialization m USING (id)
JOIN pg_class c ON c.oid = m.target
WHERE pg_has_role(c.relowner, 'USAGE');

COMMENT ON VIEW refresh_history IS 'the latest refreshes of the materializations that the caller owns';

GRANT SELECT ON lineage, materializations, refresh_history TO PUBLIC;

CREATE FUNCTION mermaid() RETURNS text LANGUAGE sql STABLE
BEGIN ATOMIC
  WITH nodes AS (
    SELECT rel, mode, 'n' || row_number() OVER (ORDER BY rel::text COLLATE "C") AS node,
           (SELECT string_agg(CASE WHEN letter ~ '[[:alnum:]_. ]' THEN letter ELSE '#' || ascii(letter) || ';' END, '' ORDER BY place)
            FROM string_to_table(rel::text, NULL) WITH ORDINALITY AS l (letter, place)) AS label
    FROM (SELECT target, mode FROM materialization UNION SELECT source, source_mode FROM lineage) AS r (rel, mode))
  SELECT concat_ws(E'\n', 'flowchart LR',
    (SELECT string_agg(format(CASE WHEN mode IS NULL THEN '  %s[("%s")]' WHEN mode = 'virtual' THEN '  %s(["%s"])' ELSE '  %s["%s"]' END,
                              node, label), E'\n' ORDER BY rel::text COLLATE "C") FROM nodes),
    (SELECT string_agg(format('  %s --> %s', s.node, t.node), E'\n' ORDER BY s.node, t.node)
     FROM lineage JOIN nodes s ON s.rel = source JOIN nodes t ON t.rel = name));
END;

COMMENT ON FUNCTION mermaid() IS 'the graph of materializations as a Mermaid flowchart';

