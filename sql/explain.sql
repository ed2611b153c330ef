-- What EXPLAIN shows.
\a\t
SET sfopt.force = on;
SET max_parallel_workers_per_gather = 0;

-- Leaves out what differs between versions and machines.
CREATE FUNCTION pg_temp.explain(options text, query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE line text;
BEGIN
  FOR line IN EXECUTE format('EXPLAIN (COSTS OFF, BUFFERS OFF, SUMMARY OFF, %s) %s', options, query) LOOP
    CONTINUE WHEN line ~ '^ *(Window|Storage|Run Condition|Sort Method|Query Identifier):';
    RETURN NEXT regexp_replace(regexp_replace(line, '(rows=\d+)\.00', '\1'), '(Peak Memory Usage:) [1-9]\d*', '\1 N');
  END LOOP;
END $$;

\set latest 'SELECT k, v, rn FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY ts DESC NULLS LAST, lower(v) NULLS FIRST) rn FROM ev WHERE v > ''a'') s WHERE rn <= 2'
\set pivot 'SELECT k, count(*) FILTER (WHERE v = ''a''), sum(CASE v WHEN ''c'' THEN ts ELSE 0 END) + 1 AS c FROM ev WHERE ts > 0 GROUP BY k HAVING max(ts) > 4'
SELECT pg_temp.explain('ANALYZE, TIMING OFF', :'latest');
SELECT pg_temp.explain('VERBOSE', :'latest');
SELECT pg_temp.explain('ANALYZE, TIMING OFF', :'pivot');
SELECT pg_temp.explain('VERBOSE', :'pivot');
SELECT pg_temp.explain('VERBOSE', 'SELECT DISTINCT ON (k, ts + 1) v FROM ev');
SELECT pg_temp.explain('VERBOSE', 'SELECT DISTINCT ON (n) k, n FROM (SELECT k, count(*) n FROM ev GROUP BY k) s ORDER BY n, k DESC');

-- A stock window finishes what the node cannot.
SELECT pg_temp.explain('ANALYZE OFF', 'SELECT * FROM (SELECT rank() OVER w r, dense_rank() OVER w d FROM ev WINDOW w AS (ORDER BY ts)) s WHERE d <= 2');

BEGIN;
CALL set_mode('parallel');
SELECT pg_temp.explain('ANALYZE OFF', 'SELECT g, count(*) FROM facts GROUP BY g');
ROLLBACK;

-- The figures are totals over all processes.
SELECT mode, label, node -> 'Rows In', node -> 'Rows Out', node -> 'Groups', node -> 'Group Tables' > '1', node -> 'Disk Usage' > '0'
FROM unnest('{forced, small, parallel, small parallel}'::text[]) mode,
     unnest(ARRAY['SELECT k, max(note) FROM facts GROUP BY k HAVING count(*) > 2',
                  'SELECT * FROM (SELECT *, rank() OVER (PARTITION BY k ORDER BY note, id) r FROM facts) s WHERE r <= 2']) query,
     nodes((run(query, mode)).plan)
WHERE label <> 'HeapScan' ORDER BY 2, 1;

-- Every format and option, also where the nodes' expressions refer to other nodes.
SELECT format, count(*) FILTER (WHERE EXISTS (SELECT FROM pg_temp.explain('ANALYZE, VERBOSE, SETTINGS, WAL, FORMAT ' || format, query) line
                                              WHERE line ~ 'Sfopt(Aggregate|PruneJoin)'))
FROM unnest('{text, json, xml, yaml}'::text[]) format, unnest(ARRAY[:'latest', :'pivot',
  'SELECT (SELECT max(ts + g) FILTER (WHERE k = g) FROM ev GROUP BY k + g ORDER BY 1 LIMIT 1) FROM dims',
  'SELECT k, (SELECT name FROM dims WHERE g = max(ev.ts)) FROM ev GROUP BY k HAVING min(ts) > (SELECT 1) ORDER BY count(*)',
  'SELECT (r).v, n FROM (SELECT DISTINCT ON (k) e AS r, count(*) OVER () n FROM ev e ORDER BY k) s',
  'SELECT (r).f1 FROM (SELECT DISTINCT ON (k) ROW(k, v) r FROM ev ORDER BY k) s',
  'SELECT * FROM dims JOIN (SELECT k, rank() OVER (PARTITION BY k ORDER BY ts) r FROM (TABLE ev UNION ALL TABLE ev) u) s ON g = r WHERE r < 3']) query
GROUP BY 1 ORDER BY 1;
