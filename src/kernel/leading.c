/*
 * leading.c
 *	  The kernel for an ordered aggregate of which only the first few inputs matter.
 *
 * A state holds those inputs in order, and the aggregate runs on them at the end.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "batch/ordinal.h"
#include "kernel/stock.h"

/* One input.  A value passed by reference is an offset from the start, so an entry is saved as it is. */
typedef struct Entry
{
	uint32 size;
	uint32 capacity;
	NullableDatum columns[FLEXIBLE_ARRAY_MEMBER];
} Entry;

typedef struct Entries
{
	int count;
	Entry *sorted[FLEXIBLE_ARRAY_MEMBER];
} Entries;

typedef struct Column
{
	int16 length;
	bool by_value;
} Column;

typedef struct SortKey
{
	int column;
	SfoptOrdinalKind ordinal;
	SortSupportData support;
} SortKey;

typedef struct Leading
{
	int ncolumns; /* the arguments, then any further sort keys */
	Column *columns;
	int nkeys;
	SortKey *keys;
	Column result;
	SfoptStockAggregate *aggregate;
	ExprContext *values;
	ExprContext *temporary;

	/* The input in hand, and the same as a batch of one row. */
	NullableDatum *row;
	SfoptColumn *batch;
} Leading;

static void
prepare_key(SortKey *key, SortGroupClause *clause, List *args)
{
	TargetEntry *entry = get_sortgroupclause_tle(clause, args);
	SfoptOrdinalKind right;

	key->column = entry->resno - 1;
	if (sfopt_ordinal_comparison(clause->sortop, &key->ordinal, &right) == 0)
		key->ordinal = SFOPT_ORDINAL_NONE;
	sfopt_prepare_order(&key->support, InvalidOid, clause->sortop, exprCollation((Node *) entry->expr));
	key->support.ssup_nulls_first = clause->nulls_first;
}

static void *
leading_prepare(SfoptKernel *kernel, Aggref *aggref)
{
	Leading *leading = palloc0(sizeof(Leading));

	leading->ncolumns = list_length(aggref->args);
	leading->columns = palloc(leading->ncolumns * sizeof(Column));
	leading->row = palloc0(leading->ncolumns * sizeof(NullableDatum));
	leading->batch = palloc(leading->ncolumns * sizeof(SfoptColumn));
	for (int i = 0; i < leading->ncolumns; i++)
	{
		get_typlenbyval(exprType((Node *) list_nth_node(TargetEntry, aggref->args, i)->expr),
						&leading->columns[i].length, &leading->columns[i].by_value);
		leading->batch[i] = (SfoptColumn){&leading->row[i].value, &leading->row[i].isnull};
	}

	leading->nkeys = list_length(aggref->aggorder);
	leading->keys = palloc(leading->nkeys * sizeof(SortKey));
	for (int i = 0; i < leading->nkeys; i++)
		prepare_key(&leading->keys[i], list_nth(aggref->aggorder, i), aggref->args);

	leading->values = CreateExprContext(kernel->host->values->ecxt_estate);
	leading->temporary = CreateExprContext(kernel->host->values->ecxt_estate);
	leading->aggregate = sfopt_stock_create(aggref, leading->values, leading->temporary);
	get_typlenbyval(aggref->aggtype, &leading->result.length, &leading->result.by_value);
	kernel->state_size += kernel->spec.limit * sizeof(Entry *);
	return leading;
}

static inline NullableDatum
column_of(const Leading *leading, const Entry *entry, int column)
{
	NullableDatum datum = entry->columns[column];

	if (!leading->columns[column].by_value)
		datum.value += PointerGetDatum(entry);
	return datum;
}

static inline bool
row_precedes(Leading *leading, const Entry *entry)
{
	for (SortKey *key = leading->keys; key < leading->keys + leading->nkeys; key++)
	{
		NullableDatum left = leading->row[key->column];
		NullableDatum right = column_of(leading, entry, key->column);

		if (key->ordinal != SFOPT_ORDINAL_NONE && !left.isnull && !right.isnull)
		{
			int outcome = sfopt_outcome(sfopt_ordinal(key->ordinal, left.value), sfopt_ordinal(key->ordinal, right.value));

			if (outcome != SFOPT_EQUAL)
				return (outcome == SFOPT_LESS) != key->support.ssup_reverse;
		}
		else
		{
			int order = ApplySortComparator(left.value, left.isnull, right.value, right.isnull, &key->support);

			if (order != 0)
				return order < 0;
		}
	}
	return false;
}

/* Zero for a value that needs no bytes of its own. */
static inline Size
value_size(Column column, NullableDatum datum)
{
	if (column.by_value || datum.isnull)
		return 0;
	return column.length == -1 ? VARSIZE_ANY(DatumGetPointer(datum.value)) : datumGetSize(datum.value, false, column.length);
}

/* In a log every row replaces the one before it, so the entry that drops out is used again. */
static Entry *
store_row(SfoptKernel *kernel, Entry *entry)
{
	Leading *leading = kernel->data;
	Size offset = offsetof(Entry, columns) + leading->ncolumns * sizeof(NullableDatum);
	Size size = offset;

	for (int i = 0; i < leading->ncolumns; i++)
	{
		NullableDatum *datum = &leading->row[i];

		if (leading->columns[i].length == -1 && !datum->isnull && VARATT_IS_EXTERNAL(DatumGetPointer(datum->value)) &&
			!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(datum->value)))
			datum->value = PointerGetDatum(PG_DETOAST_DATUM(datum->value));
		size += MAXALIGN(value_size(leading->columns[i], *datum));
	}
	if (entry == NULL || entry->capacity < size)
	{
		if (entry != NULL)
			pfree(entry);
		entry = MemoryContextAllocZero(kernel->host->memory, size);
		entry->capacity = (uint32) size;
	}

	entry->size = (uint32) size;
	for (int i = 0; i < leading->ncolumns; i++)
	{
		Size bytes = value_size(leading->columns[i], leading->row[i]);

		entry->columns[i] = leading->row[i];
		if (bytes == 0)
			continue;
		memcpy((char *) entry + offset, DatumGetPointer(leading->row[i].value), bytes);
		entry->columns[i].value = offset;
		offset += MAXALIGN(bytes);
	}
	return entry;
}

static inline void
offer_row(SfoptKernel *kernel, Entries *entries)
{
	int last = Min(entries->count, kernel->spec.limit - 1);
	Entry *spare = entries->sorted[last];
	int position = 0;

	if (spare != NULL && !row_precedes(kernel->data, spare))
		return;
	for (int end = last; position < end;)
	{
		int middle = (position + end) / 2;

		if (row_precedes(kernel->data, entries->sorted[middle]))
			end = middle;
		else
			position = middle + 1;
	}
	for (int i = last; i > position; i--)
		entries->sorted[i] = entries->sorted[i - 1];
	entries->sorted[position] = store_row(kernel, spare);
	entries->count = last + 1;
}

static void
leading_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	Leading *leading = kernel->data;

	/* The states are in the cache by now, but their entries are not. */
	sfopt_foreach_row(row, rows)
		__builtin_prefetch(((Entries *) sfopt_target(targets, row))->sorted[kernel->spec.limit - 1]);
	sfopt_foreach_row(row, rows)
	{
		for (int i = 0; i < leading->ncolumns; i++)
			leading->row[i] = (NullableDatum){args[i].values[row], args[i].nulls[row]};
		offer_row(kernel, sfopt_target(targets, row));
	}
}

static void
load_row(Leading *leading, const Entry *entry)
{
	for (int i = 0; i < leading->ncolumns; i++)
		leading->row[i] = column_of(leading, entry, i);
}

static void
leading_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	const Entries *entries = state;

	for (int i = 0; i < entries->count; i++)
		writer->write(writer, entries->sorted[i], entries->sorted[i]->size);
}

static void
leading_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	load_row(kernel->data, piece);
	offer_row(kernel, state);
}

static Datum
leading_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	Leading *leading = kernel->data;
	const Entries *entries = state;
	MemoryContext caller = MemoryContextSwitchTo(leading->temporary->ecxt_per_tuple_memory);
	SfoptStockState total = {0};
	Datum result;

	for (int i = 0; i < entries->count; i++)
	{
		load_row(leading, entries->sorted[i]);
		sfopt_stock_advance(leading->aggregate, &total, leading->batch, 0);
	}
	result = sfopt_stock_finish(leading->aggregate, &total, isnull);
	MemoryContextSwitchTo(caller);
	if (!*isnull)
		result = datumCopy(result, leading->result.by_value, leading->result.length);
	ResetExprContext(leading->temporary);
	ReScanExprContext(leading->values);
	return result;
}

const SfoptKernelClass sfopt_leading_kernel = {
	.state_size = offsetof(Entries, sorted),
	.is_stock = true,
	.prepare = leading_prepare,
	.add = leading_add,
	.save = leading_save,
	.merge = leading_merge,
	.finish = leading_finish,
};
