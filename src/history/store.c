/*
 * store.c
 *	  The ring of executions, and the function behind sfopt.query_history.
 *
 * One lock guards the ring.  It is held only to copy one execution in or out.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "encoding.h"
#include "history/store.h"
#include "shmem.h"
#include "statement.h"
#include "version.h"

/* Executions are numbered from one, and number n is in slot n % capacity. */
typedef struct Ring
{
	uint64 newest;
	uint64 forgotten; /* the newest at the time of the last reset */
	SfoptExecution slots[FLEXIBLE_ARRAY_MEMBER];
} Ring;

static int capacity = 1000;
static SfoptSharedArea area = {.name = "sfopt query history"};

/* Call while the library loads.  Returns whether there will be a history. */
bool
sfopt_history_reserve(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return false;
	DefineCustomIntVariable("sfopt.history_size", "Sets the number of statements that the query history holds.", NULL,
							&capacity, capacity, 1, 1000000, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	area.size = add_size(offsetof(Ring, slots), mul_size(capacity, sizeof(SfoptExecution)));
	sfopt_share(&area);
	return true;
}

static void
copy_execution(SfoptExecution *to, const SfoptExecution *from)
{
	memcpy(to, from, offsetof(SfoptExecution, text.data) + from->text.length);
}

/* Neither allocates nor fails. */
void
sfopt_history_add(const SfoptExecution *execution)
{
	Ring *ring = area.memory;

	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	copy_execution(&ring->slots[++ring->newest % capacity], execution);
	LWLockRelease(area.lock);
}

/* False if the execution is no longer there. */
static bool
fetch_execution(uint64 number, SfoptExecution *execution)
{
	const Ring *ring = area.memory;
	bool is_there;

	LWLockAcquire(area.lock, LW_SHARED);
	is_there = number > ring->forgotten && number + capacity > ring->newest;
	if (is_there)
		copy_execution(execution, &ring->slots[number % capacity]);
	LWLockRelease(area.lock);
	return is_there;
}

static const char *
describe_status(int sqlerrcode)
{
	if (sqlerrcode == ERRCODE_QUERY_CANCELED || sqlerrcode == ERRCODE_ADMIN_SHUTDOWN)
		return "cancelled";
	return sqlerrcode != 0 ? "failed" : "success";
}

static Datum
list_rewrites(char *rewrites)
{
	List *names = NIL;

	for (char *end; (end = strchr(rewrites, ' ')) != NULL; rewrites = end + 1)
		names = lappend(names, makeString(pnstrdup(rewrites, end - rewrites)));
	return sfopt_text_array(names);
}

static Datum
convert_text(const SfoptExecution *execution, const char *text, int length, bool is_cut)
{
	return CStringGetTextDatum(psprintf("%s%s", sfopt_convert_leniently(text, length, execution->encoding, GetDatabaseEncoding()),
										is_cut ? "..." : ""));
}

/* The columns are those of executions(). */
static void
add_row(ReturnSetInfo *result, uint64 number, SfoptExecution *execution, bool is_hidden)
{
	const SfoptKeptText *text = &execution->text;
	int64 blocks = execution->blocks_hit + execution->blocks_read;
	bool has_no_zones = execution->zones_total == 0;
	NullableDatum row[] = {
		{UInt64GetDatum(number), false},
		{UInt64GetDatum(execution->query_id), is_hidden || execution->query_id == 0},
		{UInt64GetDatum(text->hash), is_hidden},
		{is_hidden ? CStringGetTextDatum("<insufficient privilege>") : convert_text(execution, text->data, text->length, text->is_cut), false},
		{ObjectIdGetDatum(execution->database), false},
		{ObjectIdGetDatum(execution->role), false},
		{Int32GetDatum(execution->pid), false},
		{CStringGetTextDatum(describe_status(execution->sqlerrcode)), false},
		{CStringGetTextDatum(unpack_sql_state(execution->sqlerrcode)), is_hidden || execution->sqlerrcode == 0},
		{convert_text(execution, execution->message, (int) strlen(execution->message), false), is_hidden || execution->message[0] == '\0'},
		{TimestampTzGetDatum(execution->start), false},
		{TimestampTzGetDatum(execution->end), false},
		{Float8GetDatum((double) execution->elapsed / 1000), false},
		{Float8GetDatum((double) execution->compilation / 1000), false},
		{Int64GetDatum(execution->rows), execution->sqlerrcode != 0},
		{Int64GetDatum(blocks * BLCKSZ), false},
		{Float8GetDatum(100.0 * (double) execution->blocks_hit / (double) Max(blocks, 1)), blocks == 0},
		{Int64GetDatum(execution->blocks_spilled * BLCKSZ), false},
		{Int64GetDatum(execution->zones_total), has_no_zones},
		{Int64GetDatum(execution->zones_pruned), has_no_zones},
		{Int64GetDatum(execution->zones_scanned), has_no_zones},
		{list_rewrites(execution->rewrites), false},
		{BoolGetDatum(execution->from_cache), false},
	};

	sfopt_return_row(result, row, lengthof(row));
}

SFOPT_FUNCTION(sfopt_executions)
{
	bool sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt execution", ALLOCSET_DEFAULT_SIZES);
	SfoptExecution *execution = palloc(sizeof(SfoptExecution));
	uint64 newest;

	sfopt_require_shared(&area);
	InitMaterializedSRF(fcinfo, 0);
	LWLockAcquire(area.lock, LW_SHARED);
	newest = ((Ring *) area.memory)->newest;
	LWLockRelease(area.lock);

	for (uint64 number = newest - Min(newest, (uint64) capacity) + 1; number <= newest; number++)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		CHECK_FOR_INTERRUPTS();
		if (fetch_execution(number, execution))
			add_row((ReturnSetInfo *) fcinfo->resultinfo, number, execution, !sees_all && execution->role != GetUserId());
		MemoryContextReset(MemoryContextSwitchTo(caller));
	}
	return (Datum) 0;
}

SFOPT_FUNCTION(sfopt_reset_query_history)
{
	Ring *ring = area.memory;

	sfopt_require_shared(&area);
	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	ring->forgotten = ring->newest;
	LWLockRelease(area.lock);
	PG_RETURN_VOID();
}
