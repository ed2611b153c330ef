/*
 * deferred.c
 *	  The kernel that keeps an aggregate's input, and runs it at the end.
 *
 * It serves aggregates with ORDER BY or DISTINCT, and those whose state could
 * not be spilled, such as array_agg.  The input keeps its order.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "kernel/collection.h"
#include "kernel/stock.h"
#include "batch/record.h"

/* Unpacking a block takes this many rows at a time, to bound the copies that it makes. */
#define REPLAY_ROWS 128

typedef struct Deferred
{
	Aggref *aggref;
	int ncolumns; /* the arguments, then any further sort keys */
	SfoptRecordFormat *format;
	SfoptStockAggregate *aggregate;
	ExprContext *values;
	ExprContext *temporary;
	int16 result_length;
	bool result_by_value;

	/* For ORDER BY and DISTINCT. */
	int nsort_keys;
	AttrNumber *sort_columns;
	Oid *sort_operators;
	Oid *collations;
	bool *nulls_first;
	TupleTableSlot *unsorted;
	TupleTableSlot *sorted[2]; /* a row and the one before it */
	ExprState *same_row;
	SfoptColumn *row;
} Deferred;

static void
prepare_sort(Deferred *deferred, List *clauses)
{
	Aggref *aggref = deferred->aggref;
	TupleDesc descriptor = ExecTypeFromTL(aggref->args);
	int count = list_length(clauses);
	Oid *equalities = palloc(count * sizeof(Oid));

	deferred->nsort_keys = count;
	deferred->sort_columns = palloc(count * sizeof(AttrNumber));
	deferred->sort_operators = palloc(count * sizeof(Oid));
	deferred->collations = palloc(count * sizeof(Oid));
	deferred->nulls_first = palloc(count * sizeof(bool));
	for (int i = 0; i < count; i++)
	{
		SortGroupClause *clause = list_nth(clauses, i);
		TargetEntry *entry = get_sortgroupclause_tle(clause, aggref->args);

		deferred->sort_columns[i] = entry->resno;
		deferred->sort_operators[i] = clause->sortop;
		deferred->collations[i] = exprCollation((Node *) entry->expr);
		deferred->nulls_first[i] = clause->nulls_first;
		equalities[i] = clause->eqop;
	}

	deferred->unsorted = MakeSingleTupleTableSlot(descriptor, &TTSOpsVirtual);
	deferred->sorted[0] = MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple);
	deferred->sorted[1] = MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple);
	deferred->row = palloc(deferred->ncolumns * sizeof(SfoptColumn));
	if (aggref->aggdistinct != NIL)
		deferred->same_row = execTuplesMatchPrepare(descriptor, count, deferred->sort_columns, equalities,
													deferred->collations, NULL);
}

static void *
deferred_prepare(SfoptKernel *kernel, Aggref *aggref)
{
	EState *estate = kernel->host->values->ecxt_estate;
	Deferred *deferred = palloc0(sizeof(Deferred));
	ListCell *cell;

	deferred->aggref = aggref;
	deferred->ncolumns = list_length(aggref->args);
	deferred->format = sfopt_record_format(deferred->ncolumns, false);
	foreach(cell, aggref->args)
		sfopt_record_add_field(deferred->format, foreach_current_index(cell),
							   exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	deferred->values = CreateExprContext(estate);
	deferred->temporary = CreateExprContext(estate);
	deferred->aggregate = sfopt_stock_create(aggref, deferred->values, deferred->temporary);
	get_typlenbyval(aggref->aggtype, &deferred->result_length, &deferred->result_by_value);

	/* The parser starts the DISTINCT list with the ORDER BY list. */
	if (aggref->aggdistinct != NIL || aggref->aggorder != NIL)
		prepare_sort(deferred, aggref->aggdistinct != NIL ? aggref->aggdistinct : aggref->aggorder);
	return deferred;
}

static void
deferred_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	Deferred *deferred = kernel->data;
	char *records[SFOPT_BATCH_ROWS];

	sfopt_records_pack(deferred->format, args, rows, records);
	for (int i = 0; i < rows.count; i++)
	{
		Size size = sfopt_record_size(deferred->format, records[i]);

		memcpy(sfopt_collection_append(kernel->host, sfopt_target(targets, rows.rows[i]), size), records[i], size);
	}
}

static SfoptRepetition
deferred_repetition(const SfoptKernelSpec *spec, Datum value)
{
	return spec->operation == SFOPT_OP_DISTINCT ? SFOPT_REPEAT_ONCE : SFOPT_REPEAT_IMPOSSIBLE;
}

static void
advance(Deferred *deferred, SfoptStockState *state, const SfoptColumn *columns, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(deferred->temporary->ecxt_per_tuple_memory);

	sfopt_stock_advance(deferred->aggregate, state, columns, row);
	MemoryContextSwitchTo(caller);
	ResetExprContext(deferred->temporary);
}

static void
add_to_sort(Deferred *deferred, Tuplesortstate *sort, const SfoptColumn *columns, int row)
{
	TupleTableSlot *slot = ExecClearTuple(deferred->unsorted);

	for (int i = 0; i < deferred->ncolumns; i++)
	{
		slot->tts_values[i] = columns[i].values[row];
		slot->tts_isnull[i] = columns[i].nulls[row];
	}
	tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
}

/* Passes the collected rows to the sort if there is one, and else to the aggregate. */
static void
replay(SfoptKernel *kernel, SfoptCollection *collection, Tuplesortstate *sort, SfoptStockState *state)
{
	Deferred *deferred = kernel->data;
	SfoptCollectionReader reader = sfopt_collection_reader(kernel->host, collection);
	char *next;
	Size size;

	while ((next = sfopt_collection_read(&reader, &size)) != NULL)
	{
		for (const char *end = next + size; next < end;)
		{
			MemoryContext caller = MemoryContextSwitchTo(kernel->host->scratch->memory);
			char *records[REPLAY_ROWS];
			const SfoptBatch *batch;
			int count = 0;

			for (; next < end && count < REPLAY_ROWS; next += sfopt_record_size(deferred->format, next))
				records[count++] = next;
			batch = sfopt_records_unpack(deferred->format, records, count);
			MemoryContextSwitchTo(caller);

			for (int row = 0; row < count; row++)
			{
				if (sort != NULL)
					add_to_sort(deferred, sort, batch->columns, row);
				else
					advance(deferred, state, batch->columns, row);
			}
			sfopt_scratch_release(kernel->host->scratch);
		}
	}
}

static void
advance_sorted(Deferred *deferred, Tuplesortstate *sort, SfoptStockState *state)
{
	bool distinct = deferred->same_row != NULL;
	int current = 0;

	tuplesort_performsort(sort);
	while (tuplesort_gettupleslot(sort, true, distinct, deferred->sorted[current], NULL))
	{
		TupleTableSlot *slot = deferred->sorted[current];

		deferred->temporary->ecxt_outertuple = slot;
		deferred->temporary->ecxt_innertuple = deferred->sorted[!current];
		if (!TupIsNull(deferred->sorted[!current]) && ExecQualAndReset(deferred->same_row, deferred->temporary))
			continue;

		slot_getallattrs(slot);
		for (int i = 0; i < deferred->ncolumns; i++)
			deferred->row[i] = (SfoptColumn){&slot->tts_values[i], &slot->tts_isnull[i]};
		advance(deferred, state, deferred->row, 0);
		current ^= distinct;
	}
	ExecClearTuple(deferred->sorted[!current]);
}

/* This resets the scratch memory, which therefore must not be current. */
static Datum
deferred_finish(SfoptKernel *kernel, void *collection, bool *isnull)
{
	Deferred *deferred = kernel->data;
	SfoptStockState state = {0};
	Datum result;

	if (deferred->nsort_keys == 0 || ((SfoptCollection *) collection)->last == NULL)
		replay(kernel, collection, NULL, &state);
	else
	{
		Tuplesortstate *sort = tuplesort_begin_heap(deferred->unsorted->tts_tupleDescriptor, deferred->nsort_keys,
													deferred->sort_columns, deferred->sort_operators, deferred->collations,
													deferred->nulls_first, (int) (kernel->host->finish_budget / 1024),
													NULL, TUPLESORT_NONE);

		replay(kernel, collection, sort, &state);
		advance_sorted(deferred, sort, &state);
		tuplesort_end(sort);
	}

	result = sfopt_stock_finish(deferred->aggregate, &state, isnull);
	if (!*isnull)
		result = datumCopy(result, deferred->result_by_value, deferred->result_length);
	ReScanExprContext(deferred->values);
	return result;
}

const SfoptKernelClass sfopt_deferred_kernel = {
	.state_size = sizeof(SfoptCollection),
	.is_stock = true,
	.prepare = deferred_prepare,
	.add = deferred_add,
	.repetition = deferred_repetition,
	.save = sfopt_collection_save,
	.merge = sfopt_collection_merge,
	.shed = sfopt_collection_shed,
	.finish = deferred_finish,
};
