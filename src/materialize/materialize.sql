-- The two trigger functions run under the definitions of any version.  So an update keeps the columns of change, each
-- column named id, target or definition, and the first argument of a capture trigger; a new column needs a default.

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
  failed boolean NOT NULL DEFAULT false,
  had_rows boolean NOT NULL DEFAULT false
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

CREATE FUNCTION capture_is_whole(id integer, definition regclass) RETURNS boolean
LANGUAGE C STABLE STRICT AS 'MODULE_PATHNAME', 'sfopt_capture_is_whole';

COMMENT ON FUNCTION capture_is_whole(integer, regclass) IS 'whether every write to the sources of a materialization has been noticed';

-- Ordinary views are seen through.  These two are functions because the estimates of a recursive query would set off JIT.
CREATE FUNCTION direct_sources(OUT name regclass, OUT source regclass) RETURNS SETOF record LANGUAGE sql STABLE ROWS 100 SET jit = off
BEGIN ATOMIC
  WITH RECURSIVE reads (target, source, is_definition) AS (
    SELECT target, definition::oid, true FROM materialization
    UNION
    SELECT r.target, d.refobjid, false
    FROM reads r
    JOIN pg_class c ON c.oid = r.source AND c.relkind = 'v'
    JOIN pg_rewrite w ON w.ev_class = c.oid AND w.ev_type = '1'
    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
                    AND d.refobjid <> c.oid
    WHERE r.is_definition OR r.source NOT IN (SELECT target FROM materialization))
  SELECT r.target, r.source
  FROM reads r JOIN pg_class c ON c.oid = r.source
  WHERE NOT r.is_definition AND (r.source IN (SELECT target FROM materialization) OR c.relkind IN ('r', 'p', 'm', 'f'));
END;

CREATE FUNCTION upstream_changes(OUT name regclass, OUT changed boolean) RETURNS SETOF record LANGUAGE sql STABLE ROWS 100 SET jit = off
BEGIN ATOMIC
  WITH RECURSIVE edges AS MATERIALIZED (SELECT * FROM direct_sources()),
  upstream (name, step) AS (
    SELECT target, target FROM materialization
    UNION
    SELECT u.name, e.source FROM upstream u JOIN edges e ON e.name = u.step),
  own AS MATERIALIZED (SELECT target, has_changes(id) OR nullif(NOT capture_is_whole(id, definition), true) AS changed
                       FROM materialization WHERE mode <> 'virtual')
  SELECT u.name, true = ANY (array_agg(own.changed)) FROM upstream u JOIN own ON target = step GROUP BY u.name;
END;

COMMENT ON FUNCTION direct_sources() IS 'the function behind the view lineage';
COMMENT ON FUNCTION upstream_changes() IS 'whether anything above each materialization has changed; NULL if that is not known';

CREATE VIEW lineage AS SELECT name, source, mode AS source_mode FROM direct_sources() LEFT JOIN materialization ON target = source;

COMMENT ON VIEW lineage IS 'the tables and materializations that each materialization reads';

CREATE VIEW materializations AS
SELECT target AS name, mode, refresh_mode, reason, state, target_lag, refreshed_at,
       CASE WHEN state = 'fresh' THEN interval '0' ELSE greatest(statement_timestamp(), refreshed_at) - refreshed_at END AS staleness,
       pg_get_viewdef(definition) AS query
FROM materialization
LEFT JOIN upstream_changes() o ON o.name = target,
LATERAL (SELECT CASE WHEN mode = 'virtual' THEN 'virtual' WHEN failed THEN 'failed' WHEN o.changed THEN 'stale'
                     WHEN o.changed IS NULL THEN 'unknown' ELSE 'fresh' END) AS s (state);

COMMENT ON VIEW materializations IS 'each materialization, how it is refreshed and how stale it is';

CREATE VIEW refresh_history WITH (security_barrier) AS
SELECT m.target AS name, l.started_at, l.duration, l.mode, l.reason, l.rows_inserted, l.rows_deleted, l.error
FROM refresh_log l
JOIN materialization m USING (id)
JOIN pg_class c ON c.oid = m.target
WHERE pg_has_role(c.relowner, 'USAGE');

COMMENT ON VIEW refresh_history IS 'the latest refreshes of the materializations that the caller owns';

GRANT SELECT ON lineage, materializations, refresh_history TO PUBLIC;

CREATE FUNCTION mermaid() RETURNS text LANGUAGE sql STABLE SET jit = off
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

