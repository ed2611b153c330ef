/*
 * log.c
 *	  The log of changes that materializations have yet to apply.
 *
 * Triggers pack the columns that a query reads into rows of sfopt.change, about
 * a page at a time.  A refresh takes and deletes those that its snapshot sees, so
 * a transaction that commits late is simply left for the next one.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/indexing.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "materialize/log.h"
#include "version.h"

PG_FUNCTION_INFO_V1(sfopt_capture_change);

/* So that a row of the log needs no TOAST. */
#define PACK_SIZE (BLCKSZ - 256)

/* A statement that changes this many rows, and half as many as the table had, is followed by a rebuild anyway. */
#define MIN_UNLOGGED_ROWS 100000

enum
{
	LOG_STEP,
	LOG_SOURCE,
	LOG_KIND,
	LOG_LAYOUT,
	LOG_ROWS,
	LOG_COLUMNS
};

#define KIND_INSERT 'i'
#define KIND_DELETE 'd'
#define KIND_GAP 'g'

/* The rows of a pack are MinimalTuples, each at an aligned offset. */
#define PACK_HEADER_SIZE MAXALIGN(VARHDRSZ)

typedef struct Packer
{
	Relation log;
	Datum fields[LOG_COLUMNS];
	List *columns;
	TupleDesc descriptor;
	MemoryContext memory; /* for one row */
} Packer;

/* The rows that an event has added, or those that it has removed. */
typedef struct Side
{
	char kind;
	Tuplestorestate *rows; /* a transition table, or NULL */
	TupleTableSlot *slot;  /* without one, the only row or NULL */
	StringInfoData pack;
} Side;

/* Tells one set of partitions from another. */
uint32
sfopt_family_layout(List *members)
{
	uint32 layout = 0;
	ListCell *cell;

	foreach(cell, members)
		layout += murmurhash32(lfirst_oid(cell));
	return layout;
}

static TupleDesc
describe_columns(Relation table, List *columns)
{
	TupleDesc descriptor = CreateTemplateTupleDesc(list_length(columns));
	ListCell *cell;

	foreach(cell, columns)
		TupleDescCopyEntry(descriptor, (AttrNumber) (foreach_current_index(cell) + 1), RelationGetDescr(table), (AttrNumber) lfirst_int(cell));
	return descriptor;
}

static Side
open_side(char kind, Relation table, Tuplestorestate *rows, TupleTableSlot *row)
{
	Side side = {.kind = kind, .rows = rows, .slot = row};

	initStringInfo(&side.pack);
	side.pack.len = PACK_HEADER_SIZE;
	memset(side.pack.data, 0, PACK_HEADER_SIZE);
	if (rows != NULL)
	{
		side.slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsMinimalTuple);
		tuplestore_select_read_pointer(rows, tuplestore_alloc_read_pointer(rows, EXEC_FLAG_REWIND));
		tuplestore_rescan(rows);
	}
	return side;
}

static void
write_pack(Packer *packer, Side *side)
{
	MemoryContext caller = MemoryContextSwitchTo(packer->memory);
	bool nulls[LOG_COLUMNS] = {false};

	SET_VARSIZE(side->pack.data, side->pack.len);
	packer->fields[LOG_KIND] = CharGetDatum(side->kind);
	packer->fields[LOG_ROWS] = PointerGetDatum(side->pack.data);
	CatalogTupleInsert(packer->log, heap_form_tuple(RelationGetDescr(packer->log), packer->fields, nulls));
	side->pack.len = PACK_HEADER_SIZE;
	MemoryContextSwitchTo(caller);
}

static void
write_gap(Packer *packer)
{
	Side gap = open_side(KIND_GAP, NULL, NULL, NULL);

	write_pack(packer, &gap);
}

static void
close_side(Packer *packer, Side *side)
{
	if (side->pack.len > (int) PACK_HEADER_SIZE)
		write_pack(packer, side);
	if (side->rows != NULL)
		ExecDropSingleTupleTableSlot(side->slot);
}

/* The logged columns of the next row, or NULL. */
static MinimalTuple
next_row(Packer *packer, Side *side)
{
	TupleTableSlot *row = side->slot;
	Datum values[MaxTupleAttributeNumber];
	bool nulls[MaxTupleAttributeNumber];
	MemoryContext caller;
	MinimalTuple tuple;

	if (side->rows == NULL)
		side->slot = NULL;
	if (row == NULL || (side->rows != NULL && !tuplestore_gettupleslot(side->rows, true, false, row)))
		return NULL;
	caller = MemoryContextSwitchTo(packer->memory);
	for (int i = 0; i < list_length(packer->columns); i++)
	{
		values[i] = slot_getattr(row, list_nth_int(packer->columns, i), &nulls[i]);
		if (TupleDescAttr(packer->descriptor, i)->attlen == -1 && !nulls[i] && VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
	}
	tuple = sfopt_form_minimal_tuple(packer->descriptor, values, nulls);
	MemoryContextSwitchTo(caller);
	return tuple;
}

static void
pack_row(Packer *packer, Side *side, MinimalTuple tuple)
{
	StringInfo pack = &side->pack;

	if (tuple == NULL)
		return;
	if (pack->len > (int) PACK_HEADER_SIZE && pack->len + tuple->t_len > PACK_SIZE)
		write_pack(packer, side);
	enlargeStringInfo(pack, (int) MAXALIGN(tuple->t_len));
	memset(pack->data + pack->len + MAXALIGN(tuple->t_len) - MAXIMUM_ALIGNOF, 0, MAXIMUM_ALIGNOF);
	memcpy(pack->data + pack->len, tuple, tuple->t_len);
	pack->len += (int) MAXALIGN(tuple->t_len);
}

/* With nets, a row that leaves as it came is no change. */
static void
pack_rows(Packer *packer, Side old, Side new, bool nets)
{
	for (bool more = true; more; MemoryContextReset(packer->memory))
	{
		MinimalTuple before = next_row(packer, &old);
		MinimalTuple after = next_row(packer, &new);

		CHECK_FOR_INTERRUPTS();
		more = before != NULL || after != NULL;
		if (nets && before != NULL && after != NULL && before->t_len == after->t_len && memcmp(before, after, before->t_len) == 0)
			continue;
		pack_row(packer, &old, before);
		pack_row(packer, &new, after);
	}
	close_side(packer, &old);
	close_side(packer, &new);
}

static bool
is_too_many(Relation table, Tuplestorestate *rows)
{
	return rows != NULL && table->rd_rel->relkind == RELKIND_RELATION &&
		   (double) tuplestore_tuple_count(rows) > Max(MIN_UNLOGGED_ROWS, table->rd_rel->reltuples / 2);
}

static void
log_event(Packer *packer, const TriggerData *event, bool keeps_rows)
{
	Relation table = event->tg_relation;
	bool is_row = TRIGGER_FIRED_FOR_ROW(event->tg_event);
	TupleTableSlot *before = is_row && !TRIGGER_FIRED_BY_INSERT(event->tg_event) ? event->tg_trigslot : NULL;
	TupleTableSlot *after = is_row && before == NULL ? event->tg_trigslot : event->tg_newslot;

	/* A row that moves to a partition without triggers must be logged, as it can then vanish unseen. */
	if (!keeps_rows || TRIGGER_FIRED_BY_TRUNCATE(event->tg_event) || is_too_many(table, event->tg_oldtable) || is_too_many(table, event->tg_newtable))
		write_gap(packer);
	else
		pack_rows(packer, open_side(KIND_DELETE, table, event->tg_oldtable, before), open_side(KIND_INSERT, table, event->tg_newtable, after),
				  table->rd_rel->relkind == RELKIND_RELATION);
}

/* Logical replication fires only row triggers, and everybody else is served by the statement triggers. */
Datum
sfopt_capture_change(PG_FUNCTION_ARGS)
{
	const TriggerData *event = (TriggerData *) fcinfo->context;
	Packer packer = {0};
	char **arguments;

	if (!CALLED_AS_TRIGGER(fcinfo) || !event->tg_trigger->tgisinternal)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED), errmsg("only sfopt itself can use this function"));
	if (!TRIGGER_FIRED_BY_TRUNCATE(event->tg_event) && (TRIGGER_FIRED_FOR_ROW(event->tg_event) != 0) != IsLogicalWorker())
		return PointerGetDatum(NULL);

	/* The lock waits for an update that changes the log.  The next refresh rebuilds after a gap. */
	arguments = event->tg_trigger->tgargs;
	packer.log = table_open(sfopt_catalog_relation("change"), RowExclusiveLock);
	if (!sfopt_is_usable())
	{
		sfopt_execute_on_catalog("INSERT INTO sfopt.change (id, source, kind, layout, rows) VALUES ($1, 0, 'g', 0, '')",
								 list_make1(sfopt_int_argument(pg_strtoint32(arguments[SFOPT_TRIGGER_STEP]))));
		table_close(packer.log, NoLock);
		return PointerGetDatum(NULL);
	}

	for (int i = SFOPT_TRIGGER_COLUMNS; i < event->tg_trigger->tgnargs; i++)
		packer.columns = lappend_int(packer.columns, pg_strtoint32(arguments[i]));
	packer.descriptor = describe_columns(event->tg_relation, packer.columns);
	packer.memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt change pack", 4 * BLCKSZ, ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE);
	packer.fields[LOG_STEP] = Int32GetDatum(pg_strtoint32(arguments[SFOPT_TRIGGER_STEP]));
	packer.fields[LOG_SOURCE] = ObjectIdGetDatum(atooid(arguments[SFOPT_TRIGGER_SOURCE]));
	if (event->tg_relation->rd_rel->relhassubclass)
		packer.fields[LOG_LAYOUT] = UInt32GetDatum(sfopt_family_layout(find_all_inheritors(atooid(arguments[SFOPT_TRIGGER_SOURCE]), NoLock, NULL)));

	log_event(&packer, event, pg_strtoint32(arguments[SFOPT_TRIGGER_KEEPS_ROWS]) != 0);
	MemoryContextDelete(packer.memory);
	table_close(packer.log, NoLock);
	return PointerGetDatum(NULL);
}

/* The set of a source's changed rows, which starts empty. */
EphemeralNamedRelation
sfopt_source_changes(SfoptWorkspace *workspace, SfoptSourceTable *source)
{
	if (source->changes == NULL)
	{
		Relation table = table_open(source->table, NoLock);

		source->changes = sfopt_workspace_add(workspace, describe_columns(table, source->columns));
		source->insert_only = !source->has_extra_rows;
		table_close(table, NoLock);
	}
	return source->changes;
}

/* A pack that came through a parent while it had other partitions may have rows that have left with one. */
static void
unpack(SfoptWorkspace *workspace, SfoptSourceTable *source, const Datum *fields)
{
	EphemeralNamedRelation changes = sfopt_source_changes(workspace, source);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(changes->md.tupdesc, &TTSOpsMinimalTuple);
	char *pack = (char *) PG_DETOAST_DATUM_COPY(fields[LOG_ROWS]);
	uint32 layout = DatumGetUInt32(fields[LOG_LAYOUT]);

	source->insert_only &= DatumGetChar(fields[LOG_KIND]) == KIND_INSERT && (layout == 0 || layout == sfopt_family_layout(source->members));
	for (char *next = pack + PACK_HEADER_SIZE; next < pack + VARSIZE(pack); next += MAXALIGN(((MinimalTuple) next)->t_len))
	{
		tuplestore_puttupleslot(changes->reldata, ExecStoreMinimalTuple((MinimalTuple) next, slot, false));
		changes->md.enrtuples++;
	}
	ExecDropSingleTupleTableSlot(slot);
	pfree(pack);
}

static SysScanDesc
scan_log(Relation log, int32 step, Snapshot snapshot)
{
	ScanKeyData key;

	ScanKeyInit(&key, LOG_STEP + 1, BTEqualStrategyNumber, F_INT4EQ, Int32GetDatum(step));
	return systable_beginscan(log, sfopt_catalog_relation("change_id_idx"), true, snapshot, 1, &key);
}

/* Is the caller, such as a trigger, inside a statement that may have changed a source and not yet logged it? */
static bool
is_amid_write(const SfoptDefinition *definition)
{
	bool found = false;
	ListCell *source;
	ListCell *cell;

	foreach(source, definition->sources)
	{
		foreach(cell, ((SfoptSourceTable *) lfirst(source))->members)
		{
			Relation table = table_open(lfirst_oid(cell), AccessShareLock);

			found |= table->rd_refcnt > 1 && CheckRelationLockedByMe(table, RowExclusiveLock, false);
			table_close(table, NoLock);
		}
	}
	return found;
}

/* Deletes the changes that the workspace's snapshot sees.  If their rows are wanted, the sources get them. */
SfoptLogState
sfopt_consume_log(int32 step, SfoptDefinition *definition, SfoptWorkspace *workspace, bool wants_rows)
{
	Relation log = table_open(sfopt_catalog_relation("change"), RowExclusiveLock);
	SfoptLogState state = SFOPT_LOG_EMPTY;
	SysScanDesc scan;
	HeapTuple tuple;

	CommandCounterIncrement();
	PushCopiedSnapshot(workspace->snapshot);
	UpdateActiveSnapshotCommandId();
	scan = scan_log(log, step, GetActiveSnapshot());
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Datum fields[LOG_COLUMNS];
		bool nulls[LOG_COLUMNS];
		SfoptSourceTable *source;

		CHECK_FOR_INTERRUPTS();
		heap_deform_tuple(tuple, RelationGetDescr(log), fields, nulls);
		source = wants_rows ? sfopt_find_source(definition, DatumGetObjectId(fields[LOG_SOURCE])) : NULL;
		state = state == SFOPT_LOG_HAS_GAP || source == NULL || DatumGetChar(fields[LOG_KIND]) == KIND_GAP ? SFOPT_LOG_HAS_GAP : SFOPT_LOG_HAS_ROWS;
		if (state == SFOPT_LOG_HAS_ROWS)
			unpack(workspace, source, fields);
		simple_heap_delete(log, &tuple->t_self);
	}
	systable_endscan(scan);
	PopActiveSnapshot();

	/* This refresh may see rows that the next one will find in the log, so both rebuild. */
	if (is_amid_write(definition))
	{
		write_gap(&(Packer){.log = log, .fields[LOG_STEP] = Int32GetDatum(step), .memory = CurrentMemoryContext});
		state = SFOPT_LOG_HAS_GAP;
	}
	table_close(log, NoLock);
	return state;
}

SFOPT_FUNCTION(sfopt_has_changes)
{
	SfoptRows rows = RecoveryInProgress() ?
						 (SfoptRows){0} :
						 sfopt_execute_on_catalog("SELECT EXISTS (SELECT FROM sfopt.change WHERE id = $1) FROM sfopt.capture WHERE id = $1",
												  list_make1(sfopt_int_argument(PG_GETARG_INT32(0))));

	if (rows.count == 0)
		PG_RETURN_NULL();
	return sfopt_field(rows, 0, 1, NULL);
}
