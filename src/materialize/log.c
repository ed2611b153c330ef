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

#include "batch/deform.h"
#include "batch/record.h"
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

/* A batch takes no more tuples once it has copied this much. */
#define BATCH_BYTES ((Size) 256 * 1024)

/* A pack is a bytea that holds records, one after the other. */
typedef struct Packer
{
	Relation log;
	Datum fields[LOG_COLUMNS];
	SfoptRecordFormat *format; /* whose batch has the table's columns */
} Packer;

/* The rows that an event has added, or those that it has removed. */
typedef struct Side
{
	char kind;
	Tuplestorestate *rows; /* a transition table, or NULL */
	TupleTableSlot *slot;  /* without one, the only row or NULL */
	SfoptDeformer *deformer;
	SfoptBatch batch;
	int ntuples;
	HeapTupleHeader tuples[SFOPT_BATCH_ROWS];
	char *records[SFOPT_BATCH_ROWS];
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

static void
write_pack(Packer *packer, char kind, StringInfo pack)
{
	bool nulls[LOG_COLUMNS] = {false};
	HeapTuple tuple;

	SET_VARSIZE(pack->data, pack->len);
	packer->fields[LOG_KIND] = CharGetDatum(kind);
	packer->fields[LOG_ROWS] = PointerGetDatum(pack->data);
	tuple = heap_form_tuple(RelationGetDescr(packer->log), packer->fields, nulls);
	CatalogTupleInsert(packer->log, tuple);
	heap_freetuple(tuple);
	pack->len = VARHDRSZ;
}

static StringInfoData
empty_pack(void)
{
	StringInfoData pack;

	initStringInfo(&pack);
	pack.len = VARHDRSZ;
	return pack;
}

static void
write_gap(Packer *packer)
{
	StringInfoData pack = empty_pack();

	write_pack(packer, KIND_GAP, &pack);
}

static Side *
open_side(const Packer *packer, char kind, Relation table, Tuplestorestate *rows, TupleTableSlot *row)
{
	Side *side = palloc(sizeof(Side));
	Bitmapset *columns = NULL;

	for (int i = 0; (rows != NULL || row != NULL) && i < packer->format->nfields; i++)
		columns = bms_add_member(columns, packer->format->fields[i].column);
	side->kind = kind;
	side->rows = rows;
	side->slot = row;
	side->deformer = sfopt_deformer_create(RelationGetDescr(table), columns);
	side->batch.columns = palloc(RelationGetNumberOfAttributes(table) * sizeof(SfoptColumn));
	side->pack = empty_pack();
	if (rows != NULL)
	{
		side->slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsMinimalTuple);
		tuplestore_select_read_pointer(rows, tuplestore_alloc_read_pointer(rows, EXEC_FLAG_REWIND));
		tuplestore_rescan(rows);
	}
	return side;
}

static void
close_side(Packer *packer, Side *side)
{
	if (side->pack.len > VARHDRSZ)
		write_pack(packer, side->kind, &side->pack);
	if (side->rows != NULL)
		ExecDropSingleTupleTableSlot(side->slot);
}

/* Adds the next row, if any, to the side's tuples.  Counts the bytes that it has to copy. */
static inline bool
take_tuple(Side *side, Size *copied)
{
	TupleTableSlot *row = side->slot;
	MinimalTuple tuple;

	if (side->rows == NULL)
		side->slot = NULL;
	if (row == NULL || (side->rows != NULL && !tuplestore_gettupleslot(side->rows, true, false, row)))
		return false;
	if (side->rows != NULL && !TTS_SHOULDFREE(row))
		tuple = ((MinimalTupleTableSlot *) row)->mintuple;
	else
	{
		tuple = ExecCopySlotMinimalTuple(row);
		*copied += tuple->t_len;
	}
	side->tuples[side->ntuples++] = (HeapTupleHeader) ((char *) tuple - MINIMAL_TUPLE_OFFSET);
	return true;
}

/* Decodes up to count tuples from first on.  Returns count, or less if their values are bulky. */
static int
decode_tuples(Side *side, int first, int count)
{
	int wanted = side->batch.nrows = Max(0, Min(count, side->ntuples - first));

	if (wanted > 0)
		sfopt_deform(side->deformer, side->tuples + first, &side->batch);
	return side->batch.nrows < wanted ? side->batch.nrows : count;
}

/* The log outlives the toasted values of its table. */
static void
make_records(const SfoptRecordFormat *format, Side *side, int count)
{
	SfoptSelection rows = sfopt_all_rows(side->batch.nrows = Min(side->batch.nrows, count));

	if (rows.count == 0)
		return;
	for (const SfoptRecordField *field = format->fields; field < format->fields + format->nfields; field++)
	{
		SfoptColumn column = side->batch.columns[field->column];

		for (int row = 0; field->length == -1 && row < rows.count; row++)
			if (!column.nulls[row] && VARATT_IS_EXTERNAL(DatumGetPointer(column.values[row])))
				unconstify(Datum *, column.values)[row] = PointerGetDatum(PG_DETOAST_DATUM(column.values[row]));
	}
	sfopt_records_pack(format, side->batch.columns, rows, side->records);
}

static inline void
pack_record(Packer *packer, Side *side, int row)
{
	int size;

	if (row >= side->batch.nrows)
		return;
	size = (int) sfopt_record_size(packer->format, side->records[row]);
	if (side->pack.len > VARHDRSZ && side->pack.len + size > PACK_SIZE)
		write_pack(packer, side->kind, &side->pack);
	appendBinaryStringInfoNT(&side->pack, side->records[row], size);
}

static bool
is_unchanged(const SfoptRecordFormat *format, const Side *old, const Side *new, int row)
{
	return row < Min(old->batch.nrows, new->batch.nrows) &&
		   sfopt_record_size(format, old->records[row]) == sfopt_record_size(format, new->records[row]) &&
		   memcmp(old->records[row], new->records[row], sfopt_record_size(format, old->records[row])) == 0;
}

/* Packs the tuples that the sides have taken.  With nets, a row that leaves as it came is no change. */
static void
pack_tuples(Packer *packer, Side *old, Side *new, bool nets)
{
	MemoryContext values = AllocSetContextCreate(CurrentMemoryContext, "sfopt changed values", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(values);
	int total = Max(old->ntuples, new->ntuples);

	for (int first = 0, count; first < total; first += count)
	{
		count = decode_tuples(new, first, decode_tuples(old, first, total - first));
		make_records(packer->format, old, count);
		make_records(packer->format, new, count);
		for (int row = 0; row < count; row++)
		{
			if (nets && is_unchanged(packer->format, old, new, row))
				continue;
			pack_record(packer, old, row);
			pack_record(packer, new, row);
		}
		MemoryContextReset(values);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(values);
}

static void
pack_rows(Packer *packer, Side *old, Side *new, bool nets)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt changed rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = CurrentMemoryContext;

	for (bool more = true; more;)
	{
		Size copied = 0;

		CHECK_FOR_INTERRUPTS();
		old->ntuples = new->ntuples = 0;
		MemoryContextSwitchTo(memory);
		for (int i = 0; more && i < SFOPT_BATCH_ROWS && copied < BATCH_BYTES; i++)
			more = take_tuple(old, &copied) + take_tuple(new, &copied) > 0;
		pack_tuples(packer, old, new, nets);

		/* A slot may hold a tuple that was read from disk into this memory. */
		if (old->rows != NULL)
			ExecClearTuple(old->slot);
		if (new->rows != NULL)
			ExecClearTuple(new->slot);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(memory);
	}
	close_side(packer, old);
	close_side(packer, new);
	MemoryContextDelete(memory);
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
		pack_rows(packer, open_side(packer, KIND_DELETE, table, event->tg_oldtable, before), open_side(packer, KIND_INSERT, table, event->tg_newtable, after),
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

	packer.format = sfopt_record_format(event->tg_trigger->tgnargs, false);
	for (int i = SFOPT_TRIGGER_COLUMNS; i < event->tg_trigger->tgnargs; i++)
	{
		int column = pg_strtoint32(arguments[i]) - 1;

		sfopt_record_add_field(packer.format, column, TupleDescAttr(RelationGetDescr(event->tg_relation), column)->atttypid);
	}
	packer.fields[LOG_STEP] = Int32GetDatum(pg_strtoint32(arguments[SFOPT_TRIGGER_STEP]));
	packer.fields[LOG_SOURCE] = ObjectIdGetDatum(atooid(arguments[SFOPT_TRIGGER_SOURCE]));
	if (event->tg_relation->rd_rel->relhassubclass)
		packer.fields[LOG_LAYOUT] = UInt32GetDatum(sfopt_family_layout(find_all_inheritors(atooid(arguments[SFOPT_TRIGGER_SOURCE]), NoLock, NULL)));

	log_event(&packer, event, pg_strtoint32(arguments[SFOPT_TRIGGER_KEEPS_ROWS]) != 0);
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

static void
store_batch(EphemeralNamedRelation changes, const SfoptBatch *batch)
{
	Datum values[MaxTupleAttributeNumber];
	bool nulls[MaxTupleAttributeNumber];

	for (int row = 0; row < batch->nrows; row++)
	{
		for (int i = 0; i < changes->md.tupdesc->natts; i++)
		{
			values[i] = batch->columns[i].values[row];
			nulls[i] = batch->columns[i].nulls[row];
		}
		tuplestore_putvalues(changes->reldata, changes->md.tupdesc, values, nulls);
	}
	changes->md.enrtuples += batch->nrows;
}

/* A pack that came through a parent while it had other partitions may have rows that have left with one. */
static void
unpack(SfoptWorkspace *workspace, SfoptSourceTable *source, const Datum *fields)
{
	EphemeralNamedRelation changes = sfopt_source_changes(workspace, source);
	TupleDesc descriptor = changes->md.tupdesc;
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt change pack", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	SfoptRecordFormat *format = sfopt_record_format(descriptor->natts, false);
	bytea *pack = DatumGetByteaP(fields[LOG_ROWS]);
	uint32 layout = DatumGetUInt32(fields[LOG_LAYOUT]);

	source->insert_only &= DatumGetChar(fields[LOG_KIND]) == KIND_INSERT && (layout == 0 || layout == sfopt_family_layout(source->members));
	for (int i = 0; i < descriptor->natts; i++)
		sfopt_record_add_field(format, i, TupleDescAttr(descriptor, i)->atttypid);
	for (char *next = VARDATA(pack), *end = (char *) pack + VARSIZE(pack); next < end;)
	{
		char *records[SFOPT_BATCH_ROWS];
		int count = 0;

		for (; next < end && count < SFOPT_BATCH_ROWS; next += sfopt_record_size(format, next))
			records[count++] = next;
		store_batch(changes, sfopt_records_unpack(format, records, count));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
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
		write_gap(&(Packer){.log = log, .fields[LOG_STEP] = Int32GetDatum(step)});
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
