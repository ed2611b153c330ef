/*
 * scheduler.c
 *	  Running tasks in the background, in every database that has the extension.
 *
 * The scheduler connects to no database.  When a task is due it starts a worker
 * for each database in turn, so a task takes one worker slot and holds up no
 * other task.  Nothing is shared or remembered: workers find their work in the
 * catalogs.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "scheduler/locks.h"
#include "scheduler/scheduler.h"
#include "version.h"

#define RESTART_SECONDS 10

/* Where one task stands. */
typedef struct Round
{
	const SfoptTask *task;
	TimestampTz began;
	List *databases; /* still to visit */
	BackgroundWorkerHandle *worker;
} Round;

PGDLLEXPORT void sfopt_scheduler_main(Datum argument);
PGDLLEXPORT void sfopt_worker_main(Datum database);

bool sfopt_scheduler_is_running = false;

static List *rounds;

/* Call while the library loads, so that every process numbers the tasks alike. */
void
sfopt_schedule(const SfoptTask *task)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Round *round = palloc0(sizeof(Round));

	round->task = task;
	rounds = lappend(rounds, round);
	MemoryContextSwitchTo(caller);
}

void
sfopt_scheduler_init(void)
{
	BackgroundWorker scheduler = sfopt_describe_worker("scheduler", "sfopt_scheduler_main");

	scheduler.bgw_restart_time = RESTART_SECONDS;
	sfopt_scheduler_is_running = process_shared_preload_libraries_in_progress && !IsBinaryUpgrade;
	if (sfopt_scheduler_is_running)
		RegisterBackgroundWorker(&scheduler);
}

/* A template is left alone, as a connection to it would hold up CREATE DATABASE. */
static List *
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *databases = NIL;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext transaction = MemoryContextSwitchTo(caller);

		if (database->datallowconn && !database->datistemplate && !database_is_invalid_form(database))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(transaction);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return databases;
}

/* Starts what is due.  Returns the milliseconds until more may be, if no worker stops before. */
static long
advance(Round *round, int number)
{
	int interval = *round->task->interval;
	TimestampTz now = GetCurrentTimestamp();
	pid_t pid;

	if (round->worker != NULL && GetBackgroundWorkerPid(round->worker, &pid) != BGWH_STOPPED)
		return INT_MAX;
	if (round->worker != NULL)
		pfree(round->worker);
	round->worker = NULL;
	if (interval == 0)
		return INT_MAX;
	if (round->databases == NIL && TimestampDifferenceExceeds(round->began, now, interval))
	{
		round->began = now;
		round->databases = list_databases();
	}
	if (round->databases == NIL)
		return Max(1, TimestampDifferenceMilliseconds(now, TimestampTzPlusMilliseconds(round->began, interval)));

	round->worker = sfopt_start_worker(round->task->name, "sfopt_worker_main", ObjectIdGetDatum(linitial_oid(round->databases)), (char) number);
	if (round->worker == NULL)
	{
		ereport(LOG, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED), errmsg("sfopt could not start a %s worker", round->task->name),
				errhint("Raise max_worker_processes."));
		return interval;
	}
	round->databases = list_delete_first(round->databases);
	return INT_MAX;
}

void
sfopt_scheduler_main(Datum argument)
{
	ListCell *cell;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);
	foreach(cell, rounds)
		((Round *) lfirst(cell))->began = GetCurrentTimestamp();

	for (;;)
	{
		long timeout = INT_MAX;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		foreach(cell, rounds)
		{
			long wait = advance(lfirst(cell), foreach_current_index(cell));

			timeout = Min(timeout, wait);
		}
		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout, PG_WAIT_EXTENSION);
	}
}

typedef struct Visit
{
	const SfoptTask *task;
	List *objects;
} Visit;

static void
list_objects(void *arg)
{
	Visit *visit = arg;
	bool isnull;

	if (!sfopt_is_usable() || XactReadOnly)
		return;
	sfopt_hold_extension();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_execute(visit->task->objects, true, 0);
	PopActiveSnapshot();
	MemoryContextSwitchTo(TopMemoryContext);
	for (uint64 row = 0; row < SPI_processed; row++)
		visit->objects = lappend_oid(visit->objects, DatumGetObjectId(SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1, &isnull)));
}

static void
run_first_object(void *arg)
{
	((Visit *) arg)->task->run(linitial_oid(((Visit *) arg)->objects));
}

void
sfopt_worker_main(Datum database)
{
	Visit visit = {((Round *) list_nth(rounds, MyBgworkerEntry->bgw_extra[0]))->task, NIL};

	sfopt_worker_connect(DatumGetObjectId(database));
	sfopt_begin_giving_way();
	sfopt_worker_call(list_objects, &visit);
	for (; visit.objects != NIL; visit.objects = list_delete_first(visit.objects))
		sfopt_worker_call(run_first_object, &visit);
}
