/*
 * reader.c
 *	  Reading the indexed columns of every tuple that a zone stores.
 *
 * Deleted tuples count, as a standby may still see them, and so do those that
 * others are still inserting.  Such tuples are not "trusted": their out-of-line
 * values can vanish, and an index expression can fail on them.  Where that
 * matters, the column is reported as unreadable.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/sysattr.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"

#include "zonemap/reader.h"

typedef struct StoredTuples
{
	int count;
	HeapTupleHeader headers[MaxHeapTuplesPerPage];
	uint16 lengths[MaxHeapTuplesPerPage];
	bool trusted[MaxHeapTuplesPerPage];
} StoredTuples;

static bool
reads_varlena(Relation index, Relation heap)
{
	Bitmapset *attributes = sfopt_zonemap_attributes(index);

	for (int i = -1; (i = bms_next_member(attributes, i)) >= 0;)
		if (i + FirstLowInvalidHeapAttributeNumber <= 0 ||
			TupleDescAttr(RelationGetDescr(heap), i + FirstLowInvalidHeapAttributeNumber - 1)->attlen == -1)
			return true;
	return false;
}

/* Lives as long as the current memory context. */
SfoptZoneReader *
sfopt_zone_reader_create(const SfoptZoneMap *map, Relation heap)
{
	SfoptZoneReader *reader = palloc0(sizeof(SfoptZoneReader));
	Bitmapset *attributes = NULL;

	reader->map = map;
	reader->heap = heap;
	reader->guards_toast = (MyProc->statusFlags & PROC_IN_VACUUM) && reads_varlena(map->index, heap);
	reader->econtext = CreateStandaloneExprContext();
	reader->predicate = ExecInitQual(RelationGetIndexPredicate(map->index), NULL);
	for (int column = 0; column < map->ncolumns; column++)
	{
		if (map->tracks[column].attribute != 0)
			attributes = bms_add_member(attributes, map->tracks[column].attribute - 1);
		else
			reader->exprs[column] = ExecInitExpr(sfopt_index_expr(map->index, column, 1), NULL);
	}

	/* The slot is never dropped, so it must not pin the descriptor. */
	reader->econtext->ecxt_scantuple = MakeSingleTupleTableSlot(CreateTupleDescCopyConstr(RelationGetDescr(heap)), &TTSOpsHeapTuple);
	reader->deformer = sfopt_deformer_create(reader->econtext->ecxt_scantuple->tts_tupleDescriptor, attributes);
	reader->batch.columns = palloc0(Max(RelationGetNumberOfAttributes(heap), 1) * sizeof(SfoptColumn));
	return reader;
}

/* Returns false for a tuple that nobody will ever see. */
static bool
examine_tuple(SfoptZoneReader *reader, HeapTuple tuple, Buffer buffer, bool *trusted)
{
	TransactionId deleter;

	if (reader->snapshot != NULL)
		return HeapTupleSatisfiesVisibility(tuple, reader->snapshot, buffer);
	switch (HeapTupleSatisfiesVacuumHorizon(tuple, buffer, &deleter))
	{
		case HEAPTUPLE_LIVE:
			return true;
		case HEAPTUPLE_INSERT_IN_PROGRESS:
			*trusted = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data));
			return true;
		case HEAPTUPLE_DELETE_IN_PROGRESS:
			*trusted = !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(tuple->t_data));
			return true;
		case HEAPTUPLE_RECENTLY_DEAD:
			*trusted = false;
			return true;
		default:
			return false;
	}
}

static void
list_tuples(SfoptZoneReader *reader, Buffer buffer, StoredTuples *tuples)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);
	bool all_visible = PageIsAllVisible(page) && (reader->snapshot == NULL || !reader->snapshot->takenDuringRecovery);
	HeapTupleData tuple = {.t_tableOid = RelationGetRelid(reader->heap)};
	TransactionId trusted_inserter = InvalidTransactionId;
	int count = 0;

	ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), FirstOffsetNumber);
	reader->all_visible &= all_visible;
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		bool trusted = true;

		if (!ItemIdIsNormal(item))
			continue;
		tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
		tuple.t_len = ItemIdGetLength(item);
		__builtin_prefetch(&tuple.t_data->t_hoff);

		/* Tuples that one transaction inserted and nobody touched have one fate. */
		if (!all_visible && !((tuple.t_data->t_infomask & HEAP_XMAX_INVALID) && TransactionIdIsValid(trusted_inserter) &&
							  HeapTupleHeaderGetXmin(tuple.t_data) == trusted_inserter))
		{
			ItemPointerSetOffsetNumber(&tuple.t_self, offset);
			if (!examine_tuple(reader, &tuple, buffer, &trusted))
				continue;
			if (trusted && reader->snapshot == NULL && (tuple.t_data->t_infomask & HEAP_XMAX_INVALID))
				trusted_inserter = HeapTupleHeaderGetXmin(tuple.t_data);
		}
		tuples->headers[count] = tuple.t_data;
		tuples->lengths[count] = tuple.t_len;
		tuples->trusted[count++] = trusted;
		reader->live_rows += trusted;
	}
	tuples->count = count;
}

static Datum
evaluate(SfoptZoneReader *reader, ExprState *expr, const StoredTuples *tuples, int position, bool *isnull)
{
	HeapTuple tuple = palloc0(sizeof(HeapTupleData));

	tuple->t_data = tuples->headers[position];
	tuple->t_len = tuples->lengths[position];
	ExecStoreHeapTuple(tuple, reader->econtext->ecxt_scantuple, false);
	return ExecEvalExpr(expr, reader->econtext, isnull);
}

/* Passes on one column of the rows, whose tuples start at first. */
static void
read_column(SfoptZoneReader *reader, const SfoptTrack *track, const StoredTuples *tuples, int first, SfoptSelection rows)
{
	SfoptColumn stored = reader->batch.columns[Max(track->attribute - 1, 0)];
	SfoptVector *vector = &reader->vector;
	uint16 readable[MaxHeapTuplesPerPage];
	int count = 0;

	if (track->attribute != 0 && track->type->typlen != -1)
	{
		reader->consume(reader->arg, track->column, stored, rows);
		return;
	}
	sfopt_foreach_row(row, rows)
	{
		if (!tuples->trusted[first + row] &&
			(track->attribute == 0 || (!stored.nulls[row] && VARATT_IS_EXTERNAL(DatumGetPointer(stored.values[row])))))
		{
			reader->unreadable_columns |= 1U << track->column;
			continue;
		}
		if (track->attribute == 0)
			vector->values[row] = evaluate(reader, reader->exprs[track->column], tuples, first + row, &vector->nulls[row]);
		else
		{
			vector->values[row] = stored.values[row];
			vector->nulls[row] = stored.nulls[row];
		}
		if (track->type->typlen == -1 && !vector->nulls[row] && !sfopt_is_inline(DatumGetPointer(vector->values[row])))
			vector->values[row] = PointerGetDatum(PG_DETOAST_DATUM(vector->values[row]));
		readable[count++] = row;
	}
	reader->consume(reader->arg, track->column, sfopt_vector_column(vector, true), (SfoptSelection){count, readable});
}

static void
read_tuples(SfoptZoneReader *reader, const StoredTuples *tuples)
{
	for (int first = 0; first < tuples->count; first += reader->batch.nrows)
	{
		uint16 indexed[MaxHeapTuplesPerPage];
		SfoptSelection rows;

		reader->batch.nrows = tuples->count - first;
		sfopt_deform(reader->deformer, tuples->headers + first, &reader->batch);
		rows = sfopt_all_rows(reader->batch.nrows);
		if (reader->predicate != NULL)
		{
			rows = (SfoptSelection){0, indexed};
			for (int row = 0; row < reader->batch.nrows; row++)
			{
				bool isnull;

				if (!tuples->trusted[first + row] || DatumGetBool(evaluate(reader, reader->predicate, tuples, first + row, &isnull)))
					indexed[rows.count++] = row;
			}
		}
		reader->rows += rows.count;
		for (int column = 0; column < reader->map->ncolumns; column++)
			read_column(reader, &reader->map->tracks[column], tuples, first, rows);
		ResetExprContext(reader->econtext);
	}
}

/* Returns whether there were any. */
static bool
distrust_toasted_tuples(StoredTuples *tuples)
{
	bool found = false;

	for (int i = 0; i < tuples->count; i++)
	{
		if (tuples->trusted[i] && (tuples->headers[i]->t_infomask & HEAP_HASEXTERNAL))
		{
			tuples->trusted[i] = false;
			found = true;
		}
	}
	return found;
}

/*
 * Nobody keeps rows for VACUUM's snapshot, so a live tuple could lose its
 * out-of-line values at any moment.  They are read only if those who might delete
 * them can be kept waiting, for the time that one page takes.
 */
static void
read_page(SfoptZoneReader *reader, Buffer buffer)
{
	Oid toast = reader->heap->rd_rel->reltoastrelid;
	StoredTuples tuples;
	bool locked = false;

	for (;;)
	{
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		list_tuples(reader, buffer, &tuples);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		if (locked || !reader->guards_toast || !distrust_toasted_tuples(&tuples) || !ConditionalLockRelationOid(toast, ShareLock))
			break;
		locked = true;
	}
	read_tuples(reader, &tuples);
	if (locked)
		UnlockRelationOid(toast, ShareLock);
}

void
sfopt_zone_read(SfoptZoneReader *reader, uint32 zone, BlockNumber nblocks)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->econtext->ecxt_per_tuple_memory);
	BlockNumber end = sfopt_zone_start(reader->map, (uint64) zone + 1, nblocks);

	reader->rows = reader->live_rows = reader->unreadable_columns = 0;
	reader->all_visible = true;
	for (BlockNumber block = sfopt_zone_start(reader->map, zone, nblocks); block < end; block++)
	{
		Buffer buffer = ReadBufferExtended(reader->heap, MAIN_FORKNUM, block, RBM_NORMAL, reader->strategy);

		read_page(reader, buffer);
		ReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Asks the visibility map, as an index-only scan does, but for many pages at a
 * time.  Its format is as stable as pg_upgrade: two bits for each page, from
 * the low end of a byte up.  The caller releases map_page.
 */
bool
sfopt_pages_are_all_visible(Relation heap, BlockNumber block, BlockNumber end, Buffer *map_page)
{
	const uint32 per_byte = BITS_PER_BYTE / BITS_PER_HEAPBLOCK;
	const uint32 per_page = (BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * per_byte;
	const uint8 all_four = VISIBILITYMAP_ALL_VISIBLE * 0x55;

	while (block < end)
	{
		const char *bytes;
		uint64 page_end = Min(end, ((uint64) block / per_page + 1) * per_page);

		if (!VM_ALL_VISIBLE(heap, block, map_page))
			return false;
		if (block % per_byte != 0 || page_end - block < per_byte)
		{
			block++;
			continue;
		}
		bytes = PageGetContents(BufferGetPage(*map_page)) + block % per_page / per_byte;
		for (; page_end - block >= per_byte; block += per_byte)
			if ((*bytes++ & all_four) != all_four)
				return false;
	}
	return true;
}
