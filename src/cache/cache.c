/*
 * cache.c
 *	  The cache's settings, and its part in execution: serving a result, or storing one.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/timestamp.h"

#include "cache/cache.h"
#include "cache/examine.h"
#include "cache/node.h"
#include "cache/quick.h"
#include "compat.h"
#include "history/text.h"
#include "settings.h"

#define MAX_LIFETIME (SECS_PER_DAY * 1000)
#define MAX_QUERY_TEXT 1024

/* Stands between the executor and the real receiver, and keeps a copy of the rows. */
typedef struct Recorder
{
	DestReceiver methods;
	DestReceiver *receiver;
	MemoryContext row_memory;
	StringInfoData rows;
	int64 nrows;
	bool is_complete; /* so far */
} Recorder;

bool sfopt_cache_has_memory = false;

static int cache_kilobytes = 32 * 1024;
static int entry_kilobytes = 1024;
static int lifetime = MAX_LIFETIME;

static ExecutorStart_hook_type previous_start;
static ExecutorRun_hook_type previous_run;

/* A client can name a portal in WHERE CURRENT OF, which looks for the scan of a table. */
static bool
may_need_scan(const SfoptTicket *ticket)
{
	return !ticket->is_grouped && ActivePortal != NULL && ActivePortal->status == PORTAL_DEFINED &&
		   ActivePortal->visible && ActivePortal->name[0] != '\0';
}

static bool
may_use_cache(const QueryDesc *run, const SfoptTicket *ticket, int flags)
{
	return sfopt_use_cached_result && sfopt_enabled && !(flags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA | EXEC_FLAG_BACKWARD)) &&
		   sfopt_check_transaction(run->snapshot) == NULL && !may_need_scan(ticket);
}

/* It keeps the range table, by which the executor checks privileges. */
static PlannedStmt *
make_hit(const PlannedStmt *original, const SfoptResult *result)
{
	PlannedStmt *statement = memcpy(palloc(sizeof(PlannedStmt)), original, sizeof(PlannedStmt));

	statement->planTree = sfopt_make_result_plan(original->planTree->targetlist, result);
	statement->subplans = NIL;
	statement->parallelModeNeeded = false;
	statement->jitFlags = 0;
	return statement;
}

/* The caller's memory may last for a million executions, so ours goes with the executor's. */
static void
start_with_ticket(QueryDesc *run, const SfoptTicket *ticket, int flags)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt result cache", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PlannedStmt *original = run->plannedstmt;
	SfoptDigest key = {0};
	char *session = may_use_cache(run, ticket, flags) ? sfopt_describe_session() : NULL;
	bool has_key = session != NULL && sfopt_result_key(&ticket->query_key, session, run->params, &key);
	SfoptResult *result = has_key ? sfopt_find_result(&key, run->snapshot, true) : NULL;
	SfoptCacheState *state;

	if (result != NULL)
		run->plannedstmt = make_hit(original, result);
	else if (ticket->query != NULL)
		run->plannedstmt = sfopt_plan_after_all(ticket, run);
	MemoryContextSwitchTo(caller);

	previous_start(run, flags);
	MemoryContextSetParent(memory, run->estate->es_query_cxt);
	state = sfopt_cache_state(run);
	if (state == NULL)
		return;
	state->run = run;
	state->original = original;
	state->result = result;
	state->awaits_rows = has_key && result == NULL;
	state->key = key;
	state->session = session;
}

static void
start_executor(QueryDesc *run, int flags)
{
	SfoptTicket ticket;
	SfoptShape shape;

	if (sfopt_read_ticket(run->plannedstmt, &ticket) &&
		(ticket.query != NULL || !sfopt_read_shape(run->plannedstmt, &shape) || !sfopt_is_quick(shape)))
		start_with_ticket(run, &ticket, flags);
	else
		previous_start(run, flags);
}

/* False if there is no room.  A TOAST pointer would not outlast its table's next VACUUM. */
static bool
record_row(Recorder *recorder, TupleTableSlot *slot)
{
	TupleDesc columns = slot->tts_tupleDescriptor;
	Datum *values = palloc(columns->natts * sizeof(Datum));
	Size limit = Min((Size) entry_kilobytes * 1024, sfopt_largest_result());
	Size size = recorder->rows.len;
	MinimalTuple row;

	slot_getallattrs(slot);
	for (int i = 0; i < columns->natts; i++)
	{
		values[i] = slot->tts_values[i];
		if (slot->tts_isnull[i] || TupleDescAttr(columns, i)->attlen != -1)
			continue;
		size += toast_datum_size(values[i]);
		if (size > limit)
			return false;
		if (VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));
	}
	row = sfopt_form_minimal_tuple(columns, values, slot->tts_isnull);
	if (recorder->rows.len + MAXALIGN(row->t_len) > limit)
		return false;
	appendBinaryStringInfo(&recorder->rows, (const char *) row, (int) row->t_len);
	appendStringInfoSpaces(&recorder->rows, (int) (MAXALIGN(row->t_len) - row->t_len));
	recorder->nrows++;
	return true;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	Recorder *recorder = (Recorder *) self;
	bool wants_more;

	if (recorder->is_complete)
	{
		MemoryContext caller = MemoryContextSwitchTo(recorder->row_memory);

		recorder->is_complete = record_row(recorder, slot);
		MemoryContextReset(MemoryContextSwitchTo(caller));
	}
	wants_more = recorder->receiver->receiveSlot(slot, recorder->receiver);
	recorder->is_complete &= wants_more;
	return wants_more;
}

static void
start_receiving(DestReceiver *self, int operation, TupleDesc columns)
{
	DestReceiver *receiver = ((Recorder *) self)->receiver;

	receiver->rStartup(receiver, operation, columns);
}

static void
stop_receiving(DestReceiver *self)
{
	DestReceiver *receiver = ((Recorder *) self)->receiver;

	receiver->rShutdown(receiver);
}

/* Some callers pass a text that is not the one from which the statement was parsed. */
static char *
statement_text(const QueryDesc *run)
{
	const PlannedStmt *statement = run->plannedstmt;
	const char *start = run->sourceText + strnlen(run->sourceText, Max(statement->stmt_location, 0));
	SfoptSlice text = sfopt_statement_text(start, 0, (int) strnlen(start, Max(statement->stmt_len, 0)));

	text.length = pg_mbcliplen(text.data, text.length, MAX_QUERY_TEXT);
	return pnstrdup(text.data, sfopt_length_before_secret(text));
}

/*
 * A plan has functions folded into it, under the role, the settings and the catalogs of its day.
 * If those have changed, the statement's next execution gets a plan whose result can be stored.
 */
static bool
is_plan_current(const SfoptTicket *ticket, const char *session, Snapshot snapshot)
{
	SfoptVersion definitions = sfopt_definitions_version(ticket->relations, snapshot, SFOPT_ANY_HORIZON);

	if (definitions == SFOPT_NO_VERSION)
		return false;
	if (definitions == ticket->definitions && strcmp(session, ticket->session) == 0)
		return true;
	ResetPlanCache();
	return false;
}

static void
store(const QueryDesc *run, const SfoptCacheState *state, const Recorder *recorder, double milliseconds)
{
	TimestampTz now = GetCurrentTimestamp();
	SfoptTicket ticket;
	SfoptResult result = {.rows = recorder->rows.data, .rows_size = recorder->rows.len};

	/* A later planner hook may have changed the plan, and a client its session between starting and running a portal. */
	if (!sfopt_read_ticket(run->plannedstmt, &ticket) || sfopt_has_foreign_scan(run->plannedstmt) ||
		strcmp(state->session, sfopt_describe_session()) != 0)
		return;
	result.facts = (SfoptResultFacts){
		.role = GetUserId(),
		.version = sfopt_contents_version(ticket.relations, run->snapshot),
		.nrows = recorder->nrows,
		.cost = run->plannedstmt->planTree->total_cost,
		.milliseconds = milliseconds,
		.stored_at = now,
		.expires_at = TimestampTzPlusMilliseconds(now, lifetime),
	};
	if (!is_plan_current(&ticket, state->session, run->snapshot) || result.facts.version == SFOPT_NO_VERSION)
		return;
	result.relations = ticket.relations;
	result.query = statement_text(run);
	for (int i = 0; i < run->tupDesc->natts; i++)
		result.typmods = lappend_int(result.typmods, TupleDescAttr(run->tupDesc, i)->atttypmod);
	sfopt_store_result(&state->key, &result);
}

/* Returns the milliseconds that it took. */
static double
run_timed(SFOPT_EXECUTOR_RUN_PARAMETERS)
{
	TimestampTz start = GetCurrentTimestamp();

	previous_run(SFOPT_EXECUTOR_RUN_ARGUMENTS);
	return (double) Max(GetCurrentTimestamp() - start, 0) / 1000;
}

/* The same, and stores the rows if it reaches their end. */
static double
run_recorded(const SfoptCacheState *state, SFOPT_EXECUTOR_RUN_PARAMETERS)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	Recorder recorder = {
		.methods = {receive_row, start_receiving, stop_receiving, NULL, query->dest->mydest},
		.receiver = query->dest,
		.row_memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt cached row", ALLOCSET_DEFAULT_SIZES),
		.is_complete = true,
	};
	volatile double milliseconds = 0;

	initStringInfo(&recorder.rows);
	query->dest = &recorder.methods;
	PG_TRY();
	{
		milliseconds = run_timed(SFOPT_EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		query->dest = recorder.receiver;
	}
	PG_END_TRY();
	if (milliseconds >= sfopt_cache_min_duration && recorder.is_complete && (count == 0 || (uint64) recorder.nrows < count))
		store(query, state, &recorder, milliseconds);
	MemoryContextSwitchTo(caller);
	return milliseconds;
}

static void
run_executor(SFOPT_EXECUTOR_RUN_PARAMETERS)
{
	SfoptCacheState *state;
	SfoptShape shape;
	bool may_store = false;
	double milliseconds;

	if (!sfopt_read_shape(query->plannedstmt, &shape))
	{
		previous_run(SFOPT_EXECUTOR_RUN_ARGUMENTS);
		return;
	}
	state = sfopt_cache_state(query);
	if (state != NULL && state->awaits_rows)
	{
		state->awaits_rows = false;
		may_store = ScanDirectionIsForward(direction) && sfopt_check_transaction(query->snapshot) == NULL;
	}
	milliseconds = may_store ? run_recorded(state, SFOPT_EXECUTOR_RUN_ARGUMENTS) : run_timed(SFOPT_EXECUTOR_RUN_ARGUMENTS);
	sfopt_note_run(query->plannedstmt, state != NULL && state->result != NULL ? Max(state->result->facts.milliseconds, sfopt_cache_min_duration) : milliseconds);
}

/* Call before a plan that is made for the cache can run.  Until then, a connection is spared these hooks. */
void
sfopt_hook_executor(void)
{
	if (previous_start != NULL)
		return;
	previous_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
	previous_run = ExecutorRun_hook != NULL ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run_executor;
}

void
sfopt_cache_init(void)
{
	DefineCustomIntVariable("sfopt.result_cache_entry_size", "Sets the size of the largest result that is cached.", NULL,
							&entry_kilobytes, entry_kilobytes, 1, 512 * 1024, PGC_SUSET, GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomIntVariable("sfopt.result_cache_min_duration", "Sets the run time from which a result is cached.", NULL,
							&sfopt_cache_min_duration, sfopt_cache_min_duration, 0, INT_MAX, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("sfopt.result_cache_lifetime", "Sets how long a cached result is kept.", NULL,
							&lifetime, lifetime, 1, MAX_LIFETIME, PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
	if (!process_shared_preload_libraries_in_progress)
		return;
	DefineCustomIntVariable("sfopt.result_cache_size", "Sets the shared memory for cached results.", "Zero turns the cache off.",
							&cache_kilobytes, cache_kilobytes, 0, MAX_KILOBYTES, PGC_POSTMASTER, GUC_UNIT_KB, NULL, NULL, NULL);
	sfopt_reserve_results(cache_kilobytes);
	sfopt_cache_has_memory = cache_kilobytes > 0;
	if (!sfopt_cache_has_memory)
		return;

	sfopt_versions_init();
	RegisterCustomScanMethods(&sfopt_cached_result_methods);
}
