/*
 * move.c
 *	  Moving rows, in the order of a list, to pages of their own.
 *
 * The list is sorted once and then worked off in short transactions.  A row that
 * has changed meanwhile stays where its writer put it.  A move is a delete and an
 * insert, marked like a move between partitions: a writer whose snapshot still
 * has the old place gets a serialization failure, and does not miss the row.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "cluster/move.h"

/* Writers wait this long.  A batch ends with a zone, unless that takes too long. */
#define BATCH_MILLISECONDS 25
#define MAX_BATCH_MILLISECONDS 100

typedef struct Sorter
{
	int ncolumns;
	TupleTableSlot *slot; /* the key, then the row's address and inserter */
	Tuplesortstate *sort;
} Sorter;

typedef struct Batch
{
	SfoptMove *move;
	Relation table;
	EState *estate;
	ResultRelInfo *indexes;
	TupleTableSlot *old;
	TupleTableSlot *rows[MaxHeapTuplesPerPage];
} Batch;

static void
sort_row(void *arg, TupleTableSlot *row, const NullableDatum *key)
{
	Sorter *sorter = arg;
	TupleTableSlot *slot = ExecClearTuple(sorter->slot);

	for (int i = 0; i < sorter->ncolumns; i++)
	{
		slot->tts_values[i] = key[i].value;
		slot->tts_isnull[i] = key[i].isnull;
	}
	slot->tts_values[sorter->ncolumns] = ItemPointerGetDatum(&row->tts_tid);
	slot->tts_values[sorter->ncolumns + 1] = TransactionIdGetDatum(HeapTupleHeaderGetRawXmin(ExecFetchSlotHeapTuple(row, false, NULL)->t_data));
	slot->tts_isnull[sorter->ncolumns] = slot->tts_isnull[sorter->ncolumns + 1] = false;
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
}

static void
list_group(SfoptMove *move, SfoptSurvey *survey, TupleDesc descriptor, List *zones)
{
	int ncolumns = survey->ncolumns;
	Sorter sorter = {.ncolumns = ncolumns, .slot = MakeSingleTupleTableSlot(descriptor, &TTSOpsVirtual)};
	TupleTableSlot *sorted = MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple);
	AttrNumber columns[INDEX_MAX_KEYS];
	Oid operators[INDEX_MAX_KEYS];
	Oid collations[INDEX_MAX_KEYS];
	bool nulls_first[INDEX_MAX_KEYS] = {false};
	SfoptRowId row = {0};
	ListCell *cell;

	for (int i = 0; i < ncolumns; i++)
	{
		columns[i] = (AttrNumber) (i + 1);
		operators[i] = lookup_type_cache(TupleDescAttr(descriptor, i)->atttypid, TYPECACHE_LT_OPR)->lt_opr;
		collations[i] = TupleDescAttr(descriptor, i)->attcollation;
	}
	sorter.sort = tuplesort_begin_heap(descriptor, ncolumns, columns, operators, collations, nulls_first, maintenance_work_mem, NULL, TUPLESORT_NONE);
	foreach(cell, zones)
		sfopt_survey_visit(survey, lfirst_oid(cell), sort_row, &sorter);
	tuplesort_performsort(sorter.sort);

	BufFileWrite(move->rows, &row, sizeof(row));
	while (tuplesort_gettupleslot(sorter.sort, true, false, sorted, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(sorted);
		row.address = *(ItemPointer) DatumGetPointer(sorted->tts_values[ncolumns]);
		row.inserter = DatumGetTransactionId(sorted->tts_values[ncolumns + 1]);
		BufFileWrite(move->rows, &row, sizeof(row));
		move->listed++;
	}
	ExecDropSingleTupleTableSlot(sorter.slot);
	ExecDropSingleTupleTableSlot(sorted);
	tuplesort_end(sorter.sort);
}

static void
read_next(SfoptMove *move)
{
	move->has_next = BufFileRead(move->rows, &move->next, sizeof(SfoptRowId)) == sizeof(SfoptRowId);
}

/* Sorts each group of zones.  The move's file is new, and what it keeps goes in the same memory. */
void
sfopt_move_begin(SfoptMove *move, SfoptSurvey *survey, List *groups)
{
	TupleDesc descriptor = CreateTemplateTupleDesc(survey->ncolumns + 2);
	MemoryContext caller;
	ListCell *cell;

	for (int column = 1; column <= survey->ncolumns; column++)
		TupleDescCopyEntry(descriptor, (AttrNumber) column, survey->descriptor, (AttrNumber) column);
	TupleDescInitEntry(descriptor, (AttrNumber) (survey->ncolumns + 1), NULL, TIDOID, -1, 0);
	TupleDescInitEntry(descriptor, (AttrNumber) (survey->ncolumns + 2), NULL, XIDOID, -1, 0);
	foreach(cell, groups)
		list_group(move, survey, descriptor, lfirst(cell));
	if (BufFileSeek(move->rows, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind the list of rows to move"));
	read_next(move);

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(move->rows));
	move->zone_size = survey->zone_size;
	move->block = move->end = 0;
	move->empty_zones = NIL;
	for (uint32 zone = survey->nzones; zone-- > 0;)
		if (survey->zones[zone].empty)
			move->empty_zones = lappend_oid(move->empty_zones, zone);
	MemoryContextSwitchTo(caller);
}

/* The bytes that rows may take on a page, which is added if need be.  Sets whether it has none. */
static int
prepare_page(Relation table, BlockNumber block, bool *is_empty)
{
	int room = BLCKSZ - SizeOfPageHeaderData;
	Buffer buffer;
	Page page;

	for (BlockNumber nblocks = RelationGetNumberOfBlocks(table); nblocks <= block; nblocks++)
	{
		LockRelationForExtension(table, ExclusiveLock);
		ReleaseBuffer(ReadBuffer(table, P_NEW));
		UnlockRelationForExtension(table, ExclusiveLock);
	}
	buffer = ReadBuffer(table, block);
	page = BufferGetPage(buffer);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	*is_empty = PageIsNew(page) || PageGetMaxOffsetNumber(page) == 0 ||
				(PageGetMaxOffsetNumber(page) == 1 && !ItemIdIsUsed(PageGetItemId(page, FirstOffsetNumber)));
	if (!PageIsNew(page))
		room = (int) PageGetExactFreeSpace(page);
	UnlockReleaseBuffer(buffer);
	return room - (int) RelationGetTargetPageFreeSpace(table, HEAP_DEFAULT_FILLFACTOR);
}

/* Has VACUUM cleared this zone, and nobody used it since? */
static bool
is_free(Relation table, BlockNumber first, BlockNumber end)
{
	bool is_empty = end <= RelationGetNumberOfBlocks(table);

	for (BlockNumber block = first; block < end && is_empty; block++)
		prepare_page(table, block, &is_empty);
	return is_empty;
}

/* Rows get whole zones: one that is empty, or else a new one. */
static BlockNumber
find_free_zone(SfoptMove *move, Relation table)
{
	uint32 size = move->zone_size;

	while (move->empty_zones != NIL)
	{
		BlockNumber first = llast_oid(move->empty_zones) * size;

		move->empty_zones = list_delete_last(move->empty_zones);
		if (is_free(table, first, first + size))
			return first;
	}
	return (RelationGetNumberOfBlocks(table) + size - 1) / size * size;
}

/*
 * Finds the next row of the group that is still as the sort saw it.  Nobody else
 * is writing, and this snapshot leaves no predicate locks for others to fail on.
 */
static HeapTuple
peek_row(Batch *batch, BlockNumber nblocks)
{
	SfoptMove *move = batch->move;

	for (; move->has_next && ItemPointerIsValid(&move->next.address); read_next(move))
	{
		CHECK_FOR_INTERRUPTS();
		if (ItemPointerGetBlockNumber(&move->next.address) < nblocks &&
			table_tuple_fetch_row_version(batch->table, &move->next.address, SnapshotSelf, batch->old) &&
			HeapTupleHeaderGetRawXmin(ExecFetchSlotHeapTuple(batch->old, false, NULL)->t_data) == move->next.inserter)
			return ExecFetchSlotHeapTuple(batch->old, false, NULL);
	}
	return NULL;
}

static bool
is_toasted(TupleTableSlot *row)
{
	return HeapTupleHasExternal(ExecFetchSlotHeapTuple(row, false, NULL));
}

/* Deletes the next rows, as many as fit, and keeps copies.  One with out-of-line values, which can take long, is the last. */
static int
take_rows(Batch *batch, int room, bool at_least_one)
{
	BlockNumber nblocks = RelationGetNumberOfBlocks(batch->table);
	HeapTuple tuple;
	int count = 0;

	while (count < MaxHeapTuplesPerPage && (count == 0 || !is_toasted(batch->rows[count - 1])) &&
		   (tuple = peek_row(batch, nblocks)) != NULL &&
		   ((room -= (int) (MAXALIGN(tuple->t_len) + sizeof(ItemIdData))) >= 0 || (count == 0 && at_least_one)))
	{
		TM_FailureData failure;

		if (batch->rows[count] == NULL)
			batch->rows[count] = ExecInitExtraTupleSlot(batch->estate, RelationGetDescr(batch->table), &TTSOpsHeapTuple);
		ExecCopySlot(batch->rows[count], batch->old);
		count += table_tuple_delete(batch->table, &batch->move->next.address, batch->estate->es_output_cid, GetActiveSnapshot(),
									InvalidSnapshot, true, &failure, true) == TM_Ok;
		read_next(batch->move);
	}
	return count;
}

/* Returns false if the page may take more. */
static bool
fill_page(Batch *batch, BlockNumber block)
{
	bool is_empty;
	int room = prepare_page(batch->table, block, &is_empty);
	int count = take_rows(batch, room, is_empty);

	RelationSetTargetBlock(batch->table, block);
	if (count > 0)
		table_multi_insert(batch->table, batch->rows, count, batch->estate->es_output_cid, TABLE_INSERT_SKIP_FSM, NULL);
	for (int i = 0; i < count; i++)
	{
		list_free(sfopt_insert_index_entries(batch->indexes, batch->rows[i], batch->estate));
		ResetPerTupleExprContext(batch->estate);
	}
	batch->move->moved += count;
	return count == 0 || !is_toasted(batch->rows[count - 1]) || ItemPointerGetBlockNumber(&batch->rows[count - 1]->tts_tid) != block;
}

/*
 * Moves rows for a moment, and returns whether any are left.  The caller has an
 * ExclusiveLock, and an active snapshot that it took afterwards.
 */
bool
sfopt_move_some(SfoptMove *move, Relation table)
{
	TimestampTz start = GetCurrentTimestamp();
	Batch batch = {.move = move, .table = table, .estate = CreateExecutorState(), .indexes = makeNode(ResultRelInfo)};

	batch.estate->es_output_cid = GetCurrentCommandId(true);
	batch.estate->es_snapshot = GetActiveSnapshot();
	batch.old = table_slot_create(table, &batch.estate->es_tupleTable);
	InitResultRelInfo(batch.indexes, table, 0, NULL, 0);
	ExecOpenIndices(batch.indexes, false);

	while (move->has_next && !TimestampDifferenceExceeds(start, GetCurrentTimestamp(), move->block == move->end ? BATCH_MILLISECONDS : MAX_BATCH_MILLISECONDS))
	{
		if (!ItemPointerIsValid(&move->next.address))
		{
			move->block = move->end;
			read_next(move);
			continue;
		}
		if (move->block == move->end || move->block > RelationGetNumberOfBlocks(table))
		{
			move->block = find_free_zone(move, table);
			move->end = move->block + move->zone_size;
		}
		if (fill_page(&batch, move->block))
			move->block++;
	}

	RelationSetTargetBlock(table, InvalidBlockNumber);
	ExecCloseIndices(batch.indexes);
	ExecResetTupleTable(batch.estate->es_tupleTable, false);
	FreeExecutorState(batch.estate);
	return move->has_next;
}
