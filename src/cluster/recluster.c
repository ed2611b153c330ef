/*
 * recluster.c
 *	  sfopt.recluster(), and the same in the background.
 *
 * A round sorts the rows of the worst zones, moves them batch by batch, and
 * vacuums.  Each step is a transaction of its own and opens the table anew, so
 * between steps nothing is locked that anybody but a second reclustering wants.
 */
#include "postgres.h"

#include <float.h>

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_publication.h"
#include "commands/progress.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "access.h"
#include "cluster/cluster.h"
#include "cluster/depth.h"
#include "cluster/move.h"
#include "planner/delegation.h"
#include "scheduler/locks.h"
#include "scheduler/scheduler.h"
#include "subtransaction.h"
#include "version.h"

/* Later rounds gather the rows that writers changed during the first. */
#define MAX_ROUNDS 3

/* Writers queue behind a wait for the lock, so it is short, and repeated after ever longer pauses. */
#define LOCK_TIMEOUT "50ms"
#define FIRST_PAUSE_MILLISECONDS 50
#define LONGEST_PAUSE_MILLISECONDS 5000

typedef struct Job
{
	Oid table;
	Oid storage; /* the file that the sorted addresses are in */
	bool automatic;
	uint64 budget; /* in bytes */
	int64 zones;
	bool needs_vacuum;
	SfoptMove move;
} Job;

/* One transaction on the table, as its owner. */
typedef struct Step
{
	Relation table;
	SfoptIdentity caller;
	MemoryContext outer;
} Step;

static int interval = 60 * 1000;
static double depth_threshold = 4;
static int budget_megabytes = 1024;

static void
pause_for(long milliseconds)
{
	WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static void
set_for_step(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

static void
wait_for_writers(void *table)
{
	int settings = NewGUCNestLevel();

	sfopt_set_for_now("lock_timeout", LOCK_TIMEOUT);
	InvalidateCatalogSnapshot();
	LockRelationOid(*(Oid *) table, ExclusiveLock);
	CHECK_FOR_INTERRUPTS();
	AtEOXact_GUC(false, settings);
}

static bool
try_to_lock_out_writers(Oid table)
{
	ErrorData *error = ConditionalLockRelationOid(table, ExclusiveLock) ? NULL : sfopt_attempt(wait_for_writers, &table, SFOPT_KEEP);

	if (error == NULL)
		return true;
	if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	FreeErrorData(error);
	return false;
}

/*
 * Waiting for the weaker lock first makes autovacuum yield, and holds up no writer.  It is not
 * kept, as a writer that went on to DDL would deadlock with it.  Only the background gives up.
 */
static bool
lock_out_writers(const Job *job)
{
	for (long pause = FIRST_PAUSE_MILLISECONDS; !job->automatic || pause < LONGEST_PAUSE_MILLISECONDS; pause = Min(2 * pause, LONGEST_PAUSE_MILLISECONDS))
	{
		sfopt_take_first_lock(job->table, ShareUpdateExclusiveLock);
		UnlockRelationOid(job->table, ShareUpdateExclusiveLock);
		if (try_to_lock_out_writers(job->table))
			return true;
		pause_for(pause);
	}
	return false;
}

/* NULL if it is gone.  DROP EXTENSION and others lock an index before its table, so the indexes come with it, unless theirs is NoLock. */
static Relation
open_table(Oid oid, LOCKMODE lock, LOCKMODE index_lock)
{
	Relation table;
	ListCell *cell;

	sfopt_take_first_lock(oid, lock);
	table = try_table_open(oid, NoLock);
	foreach(cell, table != NULL && index_lock != NoLock ? RelationGetIndexList(table) : NIL)
		sfopt_lock_relation(lfirst_oid(cell), index_lock);
	return table;
}

/* The table is NULL, and no step has begun, if it is gone. */
static Step
begin_step(const Job *job, LOCKMODE lock)
{
	Step step = {.table = open_table(job->table, lock, lock == AccessShareLock ? NoLock : RowExclusiveLock)};

	if (step.table == NULL)
		return step;
	step.outer = MemoryContextSwitchTo(CurTransactionContext);
	step.caller = sfopt_become(step.table->rd_rel->relowner);
	PushActiveSnapshot(GetTransactionSnapshot());
	return step;
}

/* A lost move is no lost row. */
static void
commit(void)
{
	sfopt_commit_and_read_latest();
	set_for_step("synchronous_commit", "off");
}

static void
end_step(Step step)
{
	PopActiveSnapshot();
	sfopt_resume(step.caller);
	table_close(step.table, NoLock);
	MemoryContextSwitchTo(step.outer);
	commit();
}

static void
check_not_published(Relation table)
{
	PublicationDesc publication;

	RelationBuildPublicationDesc(table, &publication);
	if (publication.pubactions.pubinsert || publication.pubactions.pubupdate || publication.pubactions.pubdelete)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot recluster table \"%s\", which is in a publication", RelationGetRelationName(table)),
				errdetail("Subscribers would see its rows deleted and inserted again."));
}

static void
report_progress(const Job *job, int phase)
{
	const int fields[] = {PROGRESS_CLUSTER_COMMAND, PROGRESS_CLUSTER_PHASE, PROGRESS_CLUSTER_HEAP_TUPLES_SCANNED,
						  PROGRESS_CLUSTER_HEAP_TUPLES_WRITTEN, PROGRESS_CLUSTER_TOTAL_HEAP_BLKS};
	const int64 values[] = {PROGRESS_CLUSTER_COMMAND_CLUSTER, phase, job->move.listed, job->move.moved, job->zones * job->move.zone_size};

	pgstat_progress_start_command(PROGRESS_COMMAND_CLUSTER, job->table);
	pgstat_progress_update_multi_param(lengthof(fields), fields, values);
}

/* A move writes the rows' out-of-line values anew, so a zone has its share of those. */
static uint64
bytes_per_zone(const SfoptSurvey *survey)
{
	Oid oid = survey->table->rd_rel->reltoastrelid;
	uint64 blocks = survey->zone_size;

	if (OidIsValid(oid))
	{
		Relation toast;

		sfopt_lock_relation(oid, AccessShareLock);
		toast = table_open(oid, NoLock);
		blocks += blocks * RelationGetNumberOfBlocks(toast) / Max(survey->nblocks, 1);
		table_close(toast, NoLock);
	}
	return blocks * BLCKSZ;
}

/* Lists the rows to move.  Returns false if there are none. */
static bool
sort_worst_zones(Job *job)
{
	Step step = begin_step(job, AccessShareLock);
	SfoptClusterKey *key = step.table != NULL ? sfopt_stored_key(step.table) : NULL;
	List *groups = NIL;
	ListCell *cell;

	if (key != NULL && (key->is_automatic || !job->automatic))
	{
		SfoptSurvey *survey = sfopt_survey_begin(step.table, key);
		uint64 zone_bytes = bytes_per_zone(survey);

		report_progress(job, PROGRESS_CLUSTER_PHASE_SORT_TUPLES);
		if (!job->automatic || sfopt_average_depth(survey) > depth_threshold)
			groups = sfopt_choose_zones(survey, job->budget / zone_bytes);
		if (!job->automatic || groups != NIL)
			check_not_published(step.table);
		foreach(cell, groups)
		{
			job->zones += list_length(lfirst(cell));
			job->budget -= list_length(lfirst(cell)) * zone_bytes;
		}
		job->needs_vacuum = survey->has_dead_zone;
		sfopt_move_begin(&job->move, survey, groups);
		sfopt_survey_end(survey);
		job->storage = step.table->rd_rel->relfilenode;
	}
	if (step.table != NULL)
		end_step(step);
	return groups != NIL;
}

/*
 * A serializable reader of a row's old place and a writer of its new one never
 * meet.  Each meets the batch, so the server finds their conflict if that takes part.
 */
static Step
begin_batch(const Job *job)
{
	PreventCommandIfReadOnly("sfopt.recluster()");
	if (!lock_out_writers(job))
		return (Step){NULL};
	set_for_step("transaction_isolation", "serializable");
	return begin_step(job, ExclusiveLock);
}

/* Returns false when there is no more to do, or no more can be done. */
static bool
move_batch(Job *job)
{
	Step step = begin_batch(job);
	TimestampTz start = GetCurrentTimestamp();
	const SfoptClusterKey *key;
	bool more = false;
	bool is_awaited;

	if (step.table == NULL)
		return false;
	report_progress(job, PROGRESS_CLUSTER_PHASE_WRITE_NEW_HEAP);
	check_not_published(step.table);
	key = sfopt_stored_key(step.table);
	if (step.table->rd_rel->relfilenode == job->storage && key != NULL && (key->is_automatic || !job->automatic))
		more = sfopt_move_some(&job->move, step.table);
	is_awaited = LockHasWaitersRelation(step.table, ExclusiveLock);
	end_step(step);

	/* Writers get at least half of the time. */
	if (is_awaited)
		pause_for(TimestampDifferenceMilliseconds(start, GetCurrentTimestamp()));
	return more;
}

/* Frees the old places and tightens their zones.  Truncating would block readers. */
static void
vacuum_table(const Job *job)
{
	Step step = begin_step(job, ShareUpdateExclusiveLock);
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_VACUUM);
	VacuumParams parameters = {
		.options = VACOPT_VACUUM,
		.freeze_min_age = -1,
		.freeze_table_age = -1,
		.multixact_freeze_min_age = -1,
		.multixact_freeze_table_age = -1,
		.log_min_duration = -1,
		.index_cleanup = VACOPTVALUE_ENABLED,
		.truncate = VACOPTVALUE_DISABLED,
		.nworkers = -1,
	};

	if (step.table == NULL)
		return;
	table_relation_vacuum(step.table, &parameters, strategy);
	if (OidIsValid(step.table->rd_rel->reltoastrelid) && sfopt_try_lock_relation(step.table->rd_rel->reltoastrelid, ShareUpdateExclusiveLock))
	{
		Relation toast = table_open(step.table->rd_rel->reltoastrelid, NoLock);

		table_relation_vacuum(toast, &parameters, strategy);
		table_close(toast, NoLock);
	}
	end_step(step);
}

/* Returns whether rows were moved.  It also vacuums for an earlier round that an old snapshot held up. */
static bool
run_round(Job *job)
{
	int64 before = job->move.moved;

	job->move.rows = BufFileCreateTemp(true);
	PG_TRY();
	{
		for (bool more = sort_worst_zones(job); more;)
			more = move_batch(job);
	}
	PG_FINALLY();
	{
		BufFileClose(job->move.rows);
	}
	PG_END_TRY();
	if (job->move.moved == before && !job->needs_vacuum)
		return false;

	/* A page becomes all-visible only once the commits are on disk. */
	XLogFlush(XactLastCommitEnd);
	vacuum_table(job);
	return job->move.moved > before;
}

/* For a table that stores rows.  An abort releases the lock that keeps out a second reclustering. */
static void
recluster_table(Job *job)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, job->table, 1);
	commit();
	if (LockAcquire(&tag, ExclusiveLock, true, job->automatic) == LOCKACQUIRE_NOT_AVAIL)
		return;
	for (int round = 0; round < MAX_ROUNDS && run_round(job); round++)
		continue;
	pgstat_progress_end_command();
	LockRelease(&tag, ExclusiveLock, true);
}

/* The tables under this one that have a key.  A partitioned table needs none of its own. */
static List *
find_keyed_tables(Oid oid)
{
	Relation top = sfopt_open_clustered_table(oid, AccessShareLock);
	List *tables = sfopt_leaf_tables(oid, AccessShareLock);
	ListCell *cell;

	foreach(cell, tables)
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		if (sfopt_stored_key(table) == NULL)
			tables = foreach_delete_current(tables, cell);
		table_close(table, NoLock);
	}
	if (tables == NIL)
		sfopt_require_key(top);
	table_close(top, NoLock);
	return tables;
}

SFOPT_FUNCTION(sfopt_recluster)
{
	uint64 budget = PG_ARGISNULL(1) ? PG_UINT64_MAX : (uint64) PG_GETARG_INT64(1);
	ListCell *cell;

	if (PG_ARGISNULL(0) || (!PG_ARGISNULL(1) && PG_GETARG_INT64(1) <= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the table must not be NULL, and max_bytes must be positive"));
	PreventCommandIfReadOnly("sfopt.recluster()");
	sfopt_check_owner(PG_GETARG_OID(0));
	if (castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION), errmsg("sfopt.recluster() cannot run inside a transaction block or a function"),
				errdetail("It commits after each batch of rows."));

	SPI_connect_ext(SPI_OPT_NONATOMIC);
	foreach(cell, find_keyed_tables(PG_GETARG_OID(0)))
	{
		Job job = {.table = lfirst_oid(cell), .budget = budget};

		recluster_table(&job);
		budget = job.budget;
		if (job.move.moved > 0)
			ereport(NOTICE, errmsg("moved %lld rows of table \"%s\"", (long long) job.move.moved, get_rel_name(job.table)));
	}

	/* The caller's transaction gets its own settings back. */
	SPI_commit();
	SPI_finish();
	PG_RETURN_VOID();
}

static void
recluster_in_background(Oid oid)
{
	Relation table = get_rel_relkind(oid) == RELKIND_RELATION ? open_table(oid, AccessShareLock, AccessShareLock) : NULL;

	if (table == NULL)
		return;
	table_close(table, NoLock);
	if (!sfopt_is_delegated_table(oid))
		recluster_table(&(Job){.table = oid, .automatic = true, .budget = (uint64) budget_megabytes * 1024 * 1024});
}

void
sfopt_cluster_init(void)
{
	static const SfoptTask task = {
		.name = "recluster",
		.interval = &interval,
		.objects = "SELECT DISTINCT indrelid FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam "
				   "WHERE amname = 'zonemap' AND relkind = 'i' AND relpersistence <> 't' AND (relispartition OR reloptions IS NOT NULL)",
		.run = recluster_in_background,
	};

	DefineCustomIntVariable("sfopt.recluster_interval", "Time between looks at the tables that have a clustering key.", "Zero turns them off.",
							&interval, interval, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomRealVariable("sfopt.recluster_depth", "Average depth above which a table is reclustered in the background.", NULL,
							 &depth_threshold, depth_threshold, 1, DBL_MAX, PGC_SUSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("sfopt.recluster_budget", "The most of a table that one background reclustering rewrites.", NULL,
							&budget_megabytes, budget_megabytes, 1, INT_MAX, PGC_SUSET, GUC_UNIT_MB, NULL, NULL, NULL);
	sfopt_schedule(&task);
}
