# The table of a materialization is reclustered while a refresh, which has its
# snapshot, is held up at an earlier step.

setup
{
  CREATE TABLE src AS SELECT n * 37 % 200 AS k, repeat('x', 200) AS pad FROM generate_series(1, 200) n;
  SELECT sfopt.materialize('head', 'SELECT count(*) FROM src'),
         sfopt.materialize('tail', 'SELECT k, pad, count FROM src, head', mode => 'full');
  CREATE INDEX ON tail USING zonemap (k) WITH (pages_per_zone = 1, clustering_key = '1');
  CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
  CREATE TRIGGER gate BEFORE INSERT ON head EXECUTE FUNCTION pass_gate();
  INSERT INTO src VALUES (200, '');
}
teardown { DROP TABLE tail, head, src CASCADE; DROP FUNCTION pass_gate; }

session gate
step close { SELECT FROM pg_advisory_lock(1); }
step open { SELECT FROM pg_advisory_unlock(1); }
step read { SELECT count(*), min(count) FROM tail; }

session refresher
setup { SET client_min_messages = warning; }
step refresh { CALL sfopt.refresh('tail'); }

session mover
setup { SET client_min_messages = warning; }
step recluster { CALL sfopt.recluster('tail'); }

permutation close refresh recluster(refresh) open read
