/*
 * worker.c
 *	  Background workers that act as a procedure would.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "scheduler/locks.h"
#include "scheduler/scheduler.h"

BackgroundWorker
sfopt_describe_worker(const char *name, const char *function)
{
	BackgroundWorker worker = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "sfopt",
	};

	snprintf(worker.bgw_name, BGW_MAXLEN, "sfopt %s", name);
	strlcpy(worker.bgw_type, worker.bgw_name, BGW_MAXLEN);
	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	return worker;
}

/* NULL if no slot is free.  The caller's latch is set when the worker starts or stops. */
BackgroundWorkerHandle *
sfopt_start_worker(const char *name, const char *function, Datum argument, char extra)
{
	BackgroundWorker worker = sfopt_describe_worker(name, function);
	BackgroundWorkerHandle *handle = NULL;

	worker.bgw_main_arg = argument;
	worker.bgw_notify_pid = MyProcPid;
	worker.bgw_extra[0] = extra;
	RegisterDynamicBackgroundWorker(&worker, &handle);
	return handle;
}

/* As a superuser, who has to become the owner of whatever it runs. */
void
sfopt_worker_connect(Oid database)
{
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);

	/* The database's owner chooses its settings. */
	SetConfigOption("search_path", "pg_catalog, pg_temp", PGC_SUSET, PGC_S_OVERRIDE);

	/* Citus would hide its shards from a task's query of the catalogs. */
	SetConfigOption("citus.override_table_visibility", "off", PGC_USERSET, PGC_S_SESSION);
	PortalContext = AllocSetContextCreate(TopMemoryContext, "sfopt task", ALLOCSET_DEFAULT_SIZES);
	pgstat_report_activity(STATE_RUNNING, MyBgworkerEntry->bgw_name);
}

/* Makes a role the session's user, whom a policy or a function may ask for.  It takes a transaction, and lasts if that commits. */
void
sfopt_worker_set_user(Oid role)
{
	SetConfigOption("session_authorization", GetUserNameFromId(role, false), PGC_SUSET, PGC_S_SESSION);
}

static void
report_error(void)
{
	ErrorData *error;

	MemoryContextSwitchTo(PortalContext);
	error = CopyErrorData();
	if (sfopt_has_given_way(error))
		ereport(LOG, errcode(error->sqlerrcode), errmsg("%s gave way: %s", MyBgworkerEntry->bgw_name, error->message), errhidecontext(true));
	else
		EmitErrorReport();
}

/* Gives a function a transaction that it may commit.  Its error is logged, and ends only this call. */
void
sfopt_worker_call(void (*function)(void *), void *arg)
{
	PG_TRY();
	{
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		SPI_connect_ext(SPI_OPT_NONATOMIC);
		function(arg);
		SPI_finish();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		report_error();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextReset(PortalContext);
}

/* Commits.  The next transaction takes a snapshot whenever it asks for one, whatever the session's default. */
void
sfopt_commit_and_read_latest(void)
{
	SPI_commit();
	set_config_option("transaction_isolation", "read committed", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}
