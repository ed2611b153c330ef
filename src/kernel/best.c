/*
 * best.c
 *	  Kernels for max_by and min_by: the value with the best key, or the best n.
 *
 * The arguments are the value, the key and n.  A lone argument is its own key,
 * which makes a minimum or maximum for any type with an order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/ordinal.h"
#include "kernel/kernel.h"

/* In a log every row replaces the one before it, so a short value should need no allocation. */
#define INLINE_BYTES 16

/* Up to this many entries lie in the state itself, if their number is known beforehand. */
#define MAX_INLINE_ENTRIES 8

typedef enum Holding
{
	HOLDS_NOTHING,
	HOLDS_NULL,
	HOLDS_DATUM,
	HOLDS_BYTES,
} Holding;

typedef struct Entry
{
	Datum key;
	Holding holding;
	union
	{
		Datum datum;
		uint64 words[INLINE_BYTES / sizeof(uint64)];
	} value; /* a lone entry for a by-value type ends after the datum */
} Entry;

/* The best n form a heap with the worst at its root. */
typedef struct Top
{
	Entry *entries; /* unless they follow */
	int32 count;
	int32 capacity;
	int32 limit;
	bool has_limit; /* a row was seen */
	bool has_key;	/* and its key was not NULL */
} Top;

/* A saved state.  Keys and values follow. */
typedef struct Saved
{
	int32 limit;
	int32 count;
	int32 has_key;
	int32 is_flat; /* they follow as entries, which point to nothing */
} Saved;

typedef struct Storage
{
	int16 length;
	bool by_value;
	char alignment;
} Storage;

typedef struct Best
{
	int key_column;
	int direction; /* 1 if the greater key is better */
	SfoptOrdinalKind ordinal;
	SortSupportData support;
	Storage key;
	Storage value;
	bool inline_entries;
} Best;

static void *
prepare(SfoptKernel *kernel, Aggref *aggref)
{
	const SfoptKernelSpec *spec = &kernel->spec;
	Best *best = palloc0(sizeof(Best));
	Oid key_type = getBaseType(spec->nargs > 1 ? spec->key_type : spec->type);

	best->key_column = spec->nargs > 1;
	best->direction = spec->operation == SFOPT_OP_MAX ? 1 : -1;
	best->ordinal = sfopt_ordinal_kind(key_type);
	sfopt_prepare_order(&best->support, key_type, InvalidOid, spec->collation);
	get_typlenbyvalalign(key_type, &best->key.length, &best->key.by_value, &best->key.alignment);
	get_typlenbyvalalign(spec->type, &best->value.length, &best->value.by_value, &best->value.alignment);

	if (spec->nargs < 3 && best->value.by_value)
		kernel->state_size = offsetof(Entry, value) + sizeof(Datum);
	if (spec->nargs == 3 && aggref != NULL && IsA(lthird_node(TargetEntry, aggref->args)->expr, Const))
	{
		uint32 limit = DatumGetInt32(((Const *) lthird_node(TargetEntry, aggref->args)->expr)->constvalue);

		best->inline_entries = limit <= MAX_INLINE_ENTRIES;
		kernel->state_size += best->inline_entries ? limit * sizeof(Entry) : 0;
	}
	return best;
}

/* Positive if the left key is the better. */
static pg_attribute_always_inline int
compare(Best *best, Datum left, Datum right)
{
	int order;

	if (best->ordinal == SFOPT_ORDINAL_INT64)
		order = ((int64) left > (int64) right) - ((int64) left < (int64) right);
	else if (best->ordinal != SFOPT_ORDINAL_NONE)
		order = sfopt_outcome(sfopt_ordinal(best->ordinal, left), sfopt_ordinal(best->ordinal, right)) - SFOPT_EQUAL;
	else
		order = ApplySortComparator(left, false, right, false, &best->support);
	return ((order > 0) - (order < 0)) * best->direction;
}

static Datum
keep(SfoptKernel *kernel, Datum value, Storage storage)
{
	MemoryContext caller = MemoryContextSwitchTo(kernel->host->memory);

	value = datumCopy(value, false, storage.length);
	MemoryContextSwitchTo(caller);
	return value;
}

static pg_attribute_always_inline void
set_entry(SfoptKernel *kernel, Entry *entry, Datum key, NullableDatum value)
{
	const Best *best = kernel->data;
	const char *bytes = DatumGetPointer(value.value);
	Size size;

	if (!best->key.by_value && entry->holding != HOLDS_NOTHING)
		pfree(DatumGetPointer(entry->key));
	if (!best->value.by_value && entry->holding == HOLDS_DATUM)
		pfree(DatumGetPointer(entry->value.datum));

	entry->key = best->key.by_value ? key : keep(kernel, key, best->key);
	entry->value.datum = value.value;
	entry->holding = value.isnull ? HOLDS_NULL : HOLDS_DATUM;
	if (value.isnull || best->value.by_value)
		return;

	size = best->value.length == -1 ? VARSIZE_ANY(bytes) : datumGetSize(value.value, false, best->value.length);
	if (size <= INLINE_BYTES && !(best->value.length == -1 && VARATT_IS_EXTERNAL(bytes)))
	{
		sfopt_load_padded(bytes, size, entry->value.words);
		entry->holding = HOLDS_BYTES;
	}
	else
		entry->value.datum = keep(kernel, value.value, best->value);
}

static Datum
value_of(const Entry *entry, bool *isnull)
{
	*isnull = entry->holding == HOLDS_NOTHING || entry->holding == HOLDS_NULL;
	return entry->holding == HOLDS_BYTES ? PointerGetDatum(entry->value.words) : entry->value.datum;
}

static void
save_entries(const Best *best, Saved header, const Entry *entries, SfoptStateWriter *writer)
{
	Size size = sizeof(Saved);
	char *piece;
	char *cursor;
	bool isnull;

	header.is_flat = best->key.by_value && header.count <= MAX_INLINE_ENTRIES;
	for (int i = 0; i < header.count; i++)
		header.is_flat &= best->value.by_value || entries[i].holding != HOLDS_DATUM;
	if (header.is_flat)
	{
		struct
		{
			Saved header;
			Entry entries[MAX_INLINE_ENTRIES];
		} flat;

		flat.header = header;
		for (int i = 0; i < header.count; i++)
			flat.entries[i] = entries[i];
		writer->write(writer, &flat, sizeof(Saved) + header.count * sizeof(Entry));
		return;
	}

	for (int i = 0; i < header.count; i++)
	{
		Datum value = value_of(&entries[i], &isnull);

		size += datumEstimateSpace(entries[i].key, false, best->key.by_value, best->key.length) +
				datumEstimateSpace(value, isnull, best->value.by_value, best->value.length);
	}
	piece = palloc0(size);
	*(Saved *) piece = header;
	cursor = piece + sizeof(Saved);
	for (int i = 0; i < header.count; i++)
	{
		Datum value = value_of(&entries[i], &isnull);

		datumSerialize(entries[i].key, false, best->key.by_value, best->key.length, &cursor);
		datumSerialize(value, isnull, best->value.by_value, best->value.length, &cursor);
	}
	writer->write(writer, piece, size);
}

static pg_attribute_always_inline void
merge_entries(SfoptKernel *kernel, void *state, const Saved *saved,
			  void (*offer)(SfoptKernel *, void *, Datum, NullableDatum))
{
	char *cursor = (char *) (saved + 1);

	for (int i = 0; i < saved->count; i++)
	{
		NullableDatum value;
		Datum key;

		if (saved->is_flat)
		{
			key = ((const Entry *) cursor)[i].key;
			value.value = value_of((const Entry *) cursor + i, &value.isnull);
		}
		else
		{
			key = datumRestore(&cursor, &value.isnull);
			value.value = datumRestore(&cursor, &value.isnull);
		}
		offer(kernel, state, key, value);
	}
}

static pg_attribute_always_inline void
best_offer(SfoptKernel *kernel, void *state, Datum key, NullableDatum value)
{
	Entry *entry = state;

	if (entry->holding == HOLDS_NOTHING || compare(kernel->data, key, entry->key) > 0)
		set_entry(kernel, entry, key, value);
}

static void
best_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	const Best *best = kernel->data;
	SfoptColumn values = args[0];
	SfoptColumn keys = args[best->key_column];
	int64 flip = best->direction < 0 ? -1 : 0;
	uint16 storage[SFOPT_BATCH_ROWS];

	rows = sfopt_select_nulls(keys, false, rows, storage);
	if (best->ordinal != SFOPT_ORDINAL_INT64 || !best->value.by_value)
	{
		sfopt_foreach_row(row, rows)
			best_offer(kernel, sfopt_target(targets, row), keys.values[row], (NullableDatum){values.values[row], values.nulls[row]});
		return;
	}

	/* The usual case, a number by a timestamp, has nothing to copy or free. */
	sfopt_foreach_row(row, rows)
	{
		Entry *entry = sfopt_target(targets, row);

		if (entry->holding != HOLDS_NOTHING && ((int64) keys.values[row] ^ flip) <= ((int64) entry->key ^ flip))
			continue;
		entry->key = keys.values[row];
		entry->holding = values.nulls[row] ? HOLDS_NULL : HOLDS_DATUM;
		entry->value.datum = values.values[row];
	}
}

static void
best_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	Entry entry = {0};

	memcpy(&entry, state, kernel->state_size);
	if (entry.holding != HOLDS_NOTHING)
		save_entries(kernel->data, (Saved){.count = 1}, &entry, writer);
}

static void
best_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	merge_entries(kernel, state, piece, best_offer);
}

static Datum
best_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	return value_of(state, isnull);
}

const SfoptKernelClass sfopt_best_kernel = {
	.state_size = sizeof(Entry),
	.prepare = prepare,
	.add = best_add,
	.save = best_save,
	.merge = best_merge,
	.finish = best_finish,
};

static inline void
set_limit(Top *top, int32 limit, bool isnull)
{
	if (isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the number of values to return must not be null"));
	if (limit < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the number of values to return must not be negative"));
	if (top->has_limit && limit != top->limit)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the number of values to return must be the same for all rows of a group"));
	top->limit = limit;
	top->has_limit = true;
}

static inline Entry *
entries_of(const Best *best, Top *top)
{
	return best->inline_entries ? (Entry *) (top + 1) : top->entries;
}

static inline void
swap_entries(Entry *a, Entry *b)
{
	Entry saved = *a;

	*a = *b;
	*b = saved;
}

static void
sift_down(Best *best, Entry *entries, int64 count)
{
	for (int64 parent = 0, child = 1; child < count; parent = child, child = 2 * child + 1)
	{
		child += child + 1 < count && compare(best, entries[child + 1].key, entries[child].key) < 0;
		if (compare(best, entries[child].key, entries[parent].key) >= 0)
			break;
		swap_entries(&entries[child], &entries[parent]);
	}
}

static pg_attribute_always_inline void
top_offer(SfoptKernel *kernel, void *state, Datum key, NullableDatum value)
{
	Best *best = kernel->data;
	Top *top = state;
	Entry *entries = entries_of(best, top);
	int child = top->count;

	top->has_key = true;
	if (top->count == top->limit)
	{
		if (top->count == 0 || compare(best, key, entries[0].key) <= 0)
			return;
		set_entry(kernel, &entries[0], key, value);
		sift_down(best, entries, top->count);
		return;
	}

	if (!best->inline_entries && top->count == top->capacity)
	{
		top->capacity = (int32) Min(top->limit, Max(4, 2 * (int64) top->capacity));
		top->entries = top->entries == NULL ? MemoryContextAlloc(kernel->host->memory, top->capacity * sizeof(Entry)) :
											  repalloc_huge(top->entries, top->capacity * sizeof(Entry));
		entries = top->entries;
	}
	entries[top->count++].holding = HOLDS_NOTHING;
	set_entry(kernel, &entries[child], key, value);
	for (; child > 0 && compare(best, entries[child].key, entries[(child - 1) / 2].key) < 0; child = (child - 1) / 2)
		swap_entries(&entries[child], &entries[(child - 1) / 2]);
}

static void
top_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	sfopt_foreach_row(row, rows)
	{
		Top *top = sfopt_target(targets, row);

		set_limit(top, DatumGetInt32(args[2].values[row]), args[2].nulls[row]);
		if (!args[1].nulls[row])
			top_offer(kernel, top, args[1].values[row], (NullableDatum){args[0].values[row], args[0].nulls[row]});
	}
}

static void
top_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	const Top *top = state;

	if (top->has_limit)
		save_entries(kernel->data, (Saved){top->limit, top->count, top->has_key, false}, entries_of(kernel->data, state), writer);
}

static void
top_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	const Saved *saved = piece;

	set_limit(state, saved->limit, false);
	((Top *) state)->has_key |= saved->has_key;
	merge_entries(kernel, state, saved, top_offer);
}

static Datum
top_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	Best *best = kernel->data;
	const Top *top = state;
	int count = top->count;
	int lower_bound = 1;
	Entry *sorted = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(Entry));
	Datum *values = palloc(count * sizeof(Datum));
	bool *nulls = palloc(count * sizeof(bool));

	*isnull = !top->has_key;
	if (count > 0)
		memcpy(sorted, entries_of(best, state), count * sizeof(Entry));
	for (int last = count - 1; last >= 0; last--)
	{
		swap_entries(&sorted[0], &sorted[last]);
		sift_down(best, sorted, last);
		values[last] = value_of(&sorted[last], &nulls[last]);
		CHECK_FOR_INTERRUPTS();
	}
	return PointerGetDatum(construct_md_array(values, nulls, 1, &count, &lower_bound, kernel->spec.type,
											  best->value.length, best->value.by_value, best->value.alignment));
}

const SfoptKernelClass sfopt_top_kernel = {
	.state_size = sizeof(Top),
	.prepare = prepare,
	.add = top_add,
	.save = top_save,
	.merge = top_merge,
	.finish = top_finish,
};
