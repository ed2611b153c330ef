/*
 * versions.c
 *	  Knowing whether relations have changed.
 *
 * Before it commits or is prepared, every transaction stamps a slot for each
 * relation whose rows or definition it has changed.  Relations may share a slot,
 * which costs only misses.  Each slot has its own spinlock.  The README has the proof.
 *
 * Transaction ids here have 64 bits, so they never wrap around.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/sinval.h"
#include "storage/spin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/pgstat_internal.h"
#include "utils/syscache.h"

#include "cache/versions.h"
#include "compat.h"
#include "hot.h"
#include "shmem.h"

#define NSLOTS 65536

/* As a relation, all of a database; as a database, all of the cluster. */
#define ALL InvalidOid

typedef enum Aspect
{
	ROWS,
	DEFINITION
} Aspect;

typedef struct Slot
{
	slock_t mutex;
	bool has_ended; /* the last writer is known to have */
	uint64 stamps;
	uint64 last;	   /* the writer that stamped it last */
	uint64 overlapped; /* the highest earlier writer that may have ended after a later one */
} Slot;

typedef struct Versions
{
	pg_atomic_uint32 has_started;
	pg_atomic_uint64 announced; /* every transaction below this has sent its invalidations */
	Slot slots[NSLOTS];
} Versions;

/* Adds up slots, and asks whether a snapshot sees all their writers. */
typedef struct Reading
{
	Snapshot snapshot; /* NULL not to ask */
	uint64 xmin;
	uint64 xmax;
	SfoptHorizon horizon;
	SfoptVersion version;
	bool is_seen;
} Reading;

static void init_versions(void *memory);

static SfoptSharedArea area = {.name = "sfopt table versions", .size = sizeof(Versions), .init = init_versions};

/* Of the present transaction. */
static List *stamped_slots;
static const PgStat_TableXactStatus *first_stamped_table;
static bool may_have_uncounted_writes SFOPT_HOT_DATA;

static bool knows_start SFOPT_HOT_DATA;

static GucBoolAssignHook previous_track_counts;

static void
init_versions(void *memory)
{
	Versions *versions = memory;

	pg_atomic_init_u32(&versions->has_started, false);
	pg_atomic_init_u64(&versions->announced, SFOPT_NO_HORIZON);
	for (int i = 0; i < NSLOTS; i++)
		SpinLockInit(&versions->slots[i].mutex);
}

/* Neighbouring relations of a database never share a slot. */
static Slot *
find_slot(Oid database, Oid relation, Aspect aspect)
{
	return &((Versions *) area.memory)->slots[(2 * (murmurhash32(database) + relation) + aspect) % NSLOTS];
}

/* A transaction with DDL holds this from before its commit until it has sent its invalidations. */
static LOCKTAG
ddl_lock(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, ExtensionRelationId, InvalidOid, 0);
	return tag;
}

static void
stamp(Slot *slot, uint64 xid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	stamped_slots = lappend(stamped_slots, slot);
	MemoryContextSwitchTo(caller);

	SpinLockAcquire(&slot->mutex);
	if (!slot->has_ended && slot->last != xid)
		slot->overlapped = Max(slot->overlapped, slot->last);
	slot->last = xid;
	slot->has_ended = false;
	slot->stamps++;
	SpinLockRelease(&slot->mutex);
}

/* For writers whose place among the others is unknown: any transaction up to xid may be one. */
static void
stamp_out_of_turn(Slot *slot, uint64 xid)
{
	SpinLockAcquire(&slot->mutex);
	slot->overlapped = Max(slot->overlapped, xid);
	slot->stamps++;
	SpinLockRelease(&slot->mutex);
}

/* Transactions that were prepared before a restart or a promotion have stamped nothing. */
static void
start_once(void)
{
	Versions *versions = area.memory;

	knows_start = pg_atomic_read_u32(&versions->has_started);
	if (knows_start || RecoveryInProgress())
		return;
	stamp_out_of_turn(find_slot(ALL, ALL, DEFINITION), U64FromFullTransactionId(ReadNextFullTransactionId()) - 1);
	pg_write_barrier();
	pg_atomic_write_u32(&versions->has_started, true);
}

/* The heap counts every row that it writes, whoever asks it to.  The table that was first written last comes first. */
static const PgStat_TableXactStatus *
written_tables(void)
{
	return pgstat_get_xact_stack_level(1)->first;
}

static void
stamp_rows(uint64 xid)
{
	first_stamped_table = written_tables();
	for (const PgStat_TableXactStatus *table = first_stamped_table; table != NULL; table = table->next)
		stamp(find_slot(MyDatabaseId, sfopt_counted_table(table->parent), ROWS), xid);
	if (may_have_uncounted_writes)
		stamp(find_slot(MyDatabaseId, ALL, ROWS), xid);
}

/* Another extension may write in a callback that comes after ours. */
static void
stamp_late_rows(uint64 xid)
{
	for (const PgStat_TableXactStatus *table = written_tables(); table != first_stamped_table; table = table->next)
		stamp_out_of_turn(find_slot(MyDatabaseId, sfopt_counted_table(table->parent), ROWS), xid);
}

/*
 * These catalogs change in the course of ordinary work, as with each temporary table.  What they
 * hold either belongs to a relation, which is then invalidated too, or acts before a query gets
 * its key, or has no bearing on results.
 */
static bool
is_harmless(int cache)
{
	switch (cache)
	{
		case ATTNAME:
		case ATTNUM:
		case CONSTROID:
		case INDEXRELID:
		case NAMESPACENAME:
		case NAMESPACEOID:
		case PARTRELID:
		case RELNAMENSP:
		case RELOID:
		case REPLORIGIDENT:
		case REPLORIGNAME:
		case RULERELNAME:
		case SEQRELID:
		case STATEXTDATASTXOID:
		case STATEXTNAMENSP:
		case STATEXTOID:
		case STATRELATTINH:
		case SUBSCRIPTIONNAME:
		case SUBSCRIPTIONOID:
		case SUBSCRIPTIONRELMAP:
		case TYPENAMENSP:
		case TYPEOID:
			return true;
		default:
			return false;
	}
}

static Slot *
find_invalidated_slot(const SharedInvalidationMessage *message)
{
	if (message->id == SHAREDINVALRELCACHE_ID)
		return find_slot(message->rc.dbId, message->rc.relId, DEFINITION);
	return message->id >= 0 && !is_harmless(message->id) ? find_slot(message->cc.dbId, ALL, DEFINITION) : NULL;
}

static void
stamp_definitions(uint64 xid)
{
	SharedInvalidationMessage *messages;
	bool changes_init_file;
	int count = xactGetCommittedInvalidationMessages(&messages, &changes_init_file);
	LOCKTAG lock = ddl_lock();

	if (count > 0)
		LockAcquire(&lock, RowExclusiveLock, false, false);
	for (int i = 0; i < count; i++)
	{
		Slot *slot = find_invalidated_slot(&messages[i]);

		if (slot != NULL)
			stamp(slot, xid);
	}
}

static void
note_end(uint64 xid)
{
	ListCell *cell;

	foreach(cell, stamped_slots)
	{
		Slot *slot = lfirst(cell);

		SpinLockAcquire(&slot->mutex);
		slot->has_ended |= slot->last == xid;
		SpinLockRelease(&slot->mutex);
	}
}

static pg_noinline void
follow_transaction(XactEvent event)
{
	uint64 xid = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	bool has_written = xid != 0;

	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
	{
		start_once();
		if (has_written)
		{
			stamp_rows(xid);
			stamp_definitions(xid);
		}
		return;
	}
	if (has_written && (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE))
		stamp_late_rows(xid);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		note_end(xid);
	stamped_slots = NIL;
	first_stamped_table = NULL;
	may_have_uncounted_writes = !pgstat_track_counts;
}

/* A transaction that has only read leaves nothing to do. */
static pg_attribute_hot void
at_transaction_event(XactEvent event, void *arg)
{
	if (!knows_start || may_have_uncounted_writes || TransactionIdIsValid(GetTopTransactionIdIfAny()))
		follow_transaction(event);
}

/* A transaction can turn the counting off, write, and turn it on again. */
static void
assign_track_counts(bool is_on, void *extra)
{
	may_have_uncounted_writes |= !is_on || !pgstat_track_counts;
	if (previous_track_counts != NULL)
		previous_track_counts(is_on, extra);
}

/* Call only while the postmaster preloads. */
void
sfopt_versions_init(void)
{
	struct config_bool *track_counts = (struct config_bool *) sfopt_find_setting("track_counts");

	previous_track_counts = track_counts->assign_hook;
	track_counts->assign_hook = assign_track_counts;
	may_have_uncounted_writes = !pgstat_track_counts;
	RegisterXactCallback(at_transaction_event, NULL);
	sfopt_share(&area);
}

static Reading
begin_reading(Snapshot snapshot, SfoptHorizon horizon)
{
	Reading reading = {.snapshot = snapshot, .horizon = horizon, .version = SFOPT_NO_VERSION + 1};

	reading.is_seen = pg_atomic_read_u32(&((Versions *) area.memory)->has_started);
	pg_read_barrier();
	if (snapshot != NULL)
	{
		uint64 next = U64FromFullTransactionId(ReadNextFullTransactionId());

		reading.xmin = next - (TransactionId) (next - snapshot->xmin);
		reading.xmax = next - (TransactionId) (next - snapshot->xmax);
	}
	return reading;
}

static bool
sees_writers(const Reading *reading, const Slot *slot)
{
	if (slot->overlapped >= reading->xmin || Max(slot->last, slot->overlapped) >= reading->horizon)
		return false;
	return slot->last < reading->xmin || (slot->last < reading->xmax && !XidInMVCCSnapshot((TransactionId) slot->last, reading->snapshot));
}

static void
read_slot(Reading *reading, Slot *slot)
{
	Slot copy;

	SpinLockAcquire(&slot->mutex);
	copy = *slot;
	SpinLockRelease(&slot->mutex);

	reading->version += copy.stamps;
	reading->is_seen = reading->is_seen && (reading->snapshot == NULL || sees_writers(reading, &copy));
}

/* Reads one aspect of the relations, and every aspect that follows it. */
static SfoptVersion
read_version(const List *relations, Aspect first, Snapshot snapshot, SfoptHorizon horizon)
{
	Reading reading = begin_reading(snapshot, horizon);
	ListCell *cell;

	read_slot(&reading, find_slot(ALL, ALL, DEFINITION));
	for (Aspect aspect = first; aspect <= DEFINITION; aspect++)
	{
		read_slot(&reading, find_slot(MyDatabaseId, ALL, aspect));
		foreach(cell, relations)
			read_slot(&reading, find_slot(MyDatabaseId, lfirst_oid(cell), aspect));
	}
	return reading.is_seen ? reading.version : SFOPT_NO_VERSION;
}

/* DDL is visible a moment before other backends can hear of it.  Call with an active snapshot, before reading catalogs. */
SfoptHorizon
sfopt_catch_up_with_ddl(void)
{
	Versions *versions = area.memory;
	SfoptHorizon horizon = pg_atomic_read_u64(&versions->announced);
	LOCKTAG lock = ddl_lock();

	if (LockAcquire(&lock, ShareLock, false, true) != LOCKACQUIRE_NOT_AVAIL)
	{
		uint64 xmin;

		LockRelease(&lock, ShareLock, false);
		xmin = begin_reading(GetActiveSnapshot(), SFOPT_ANY_HORIZON).xmin;
		if (xmin > horizon)
			pg_atomic_write_u64(&versions->announced, xmin);
		horizon = SFOPT_ANY_HORIZON;
	}
	AcceptInvalidationMessages();
	return horizon;
}

/* Of the definitions of the relations, and of everything else in the catalogs that a result can depend on. */
SfoptVersion
sfopt_definitions_version(const List *relations, Snapshot snapshot, SfoptHorizon horizon)
{
	return read_version(relations, DEFINITION, snapshot, horizon);
}

/* The same, together with their rows.  The snapshot may be NULL. */
SfoptVersion
sfopt_contents_version(const List *relations, Snapshot snapshot)
{
	return read_version(relations, ROWS, snapshot, SFOPT_ANY_HORIZON);
}
