# Reclustering beside readers, writers and old snapshots.  The index on held()
# stops a batch, with its lock in hand, for as long as "holder" has advisory lock 1.

setup
{
  CREATE FUNCTION held(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
  BEGIN
    PERFORM pg_advisory_xact_lock_shared(1) WHERE current_setting('application_name') LIKE '%/mover';
    RETURN n;
  END $$;
  CREATE TABLE accounts (id int PRIMARY KEY, balance int, pad char(200) DEFAULT '') WITH (fillfactor = 90);
  CREATE INDEX ON accounts (held(id));
  CREATE INDEX ON accounts USING zonemap (id) WITH (pages_per_zone = 1, clustering_key = '1');
  CREATE TABLE notes AS SELECT 0 AS n;
  INSERT INTO accounts SELECT n * 37 % 200, 10 FROM generate_series(1, 200) n;
}
teardown { DROP TABLE accounts, notes; DROP FUNCTION held; }

session mover
setup { SET client_min_messages = warning; }
step recluster { CALL sfopt.recluster('accounts'); }
step depth { SELECT average_depth <= 2 AS sorted FROM sfopt.clustering_information('accounts'); }

session holder
step hold { SELECT FROM pg_advisory_lock(1); }
step progress { SELECT phase, heap_tuples_scanned FROM pg_stat_progress_cluster WHERE relid = 'accounts'::regclass; }
step release { SELECT FROM pg_advisory_unlock(1); }
step cancel { SELECT FROM pg_stat_activity WHERE application_name LIKE '%/mover' AND pg_cancel_backend(pid); }

session user
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; }
step read { SELECT count(*), count(DISTINCT id) AS ids, sum(balance) FROM accounts; }
step write { UPDATE accounts SET balance = balance + 1 WHERE id = 74; }
step end { COMMIT; }
step lock { SELECT balance FROM accounts WHERE id = 74 FOR UPDATE; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; SET LOCAL sfopt.enabled = off; SELECT 1; }
step look { SELECT balance FROM accounts WHERE id = 111; }
step open { INSERT INTO accounts VALUES (1000, 0); }
step note { UPDATE notes SET n = n + 1; }

session other
step skew { BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE notes; UPDATE accounts SET balance = 0 WHERE id = 111; COMMIT; }

# A reader goes on during a batch.  A writer waits for it, and then finds its row.
permutation hold recluster progress read write release read depth
permutation hold recluster lock release

# An old snapshot sees every row once, and its write fails instead of getting lost.
# It also keeps the old places in use, until a later call.
permutation snapshot recluster read write end read depth recluster depth

# Write skew is found, whether the row is read before or after it moves.
permutation serializable look recluster skew note end
permutation serializable recluster look skew note end

# A batch alone fails no serializable transaction that leaves moved rows alone.
permutation serializable recluster look open note end

# A cancel undoes the batch in hand.
permutation hold recluster(cancel) cancel release read depth
