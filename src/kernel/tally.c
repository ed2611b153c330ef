/*
 * tally.c
 *	  Modes and count(DISTINCT), from all the values of a group.
 *
 * The values are counted in a hash table.  If too many differ for that, they are
 * split by hash and each part is counted alone.  Only values that cannot be
 * hashed or split are sorted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "group/table.h"
#include "kernel/values.h"

/* A query may have many kernels, so each keeps only a small hash table between groups. */
#define KEPT_COUNTER_BYTES ((Size) 128 * 1024)

/* Splitting beats a table that is larger than the cache. */
#define MAX_COUNTER_BYTES ((Size) 16 * 1024 * 1024)

/* Parts use the upper half of a hash, and the table the lower. */
#define PART_HASH_BITS 32
#define MAX_PARTS 64

/* Repeats are sought among so many values, and after a batch with few, not at all for a while. */
#define RECENT_VALUES 256
#define PAUSED_BATCHES 32

/* What has been found so far. */
typedef struct Tally
{
	int64 distinct;
	bool wants_mode;
	bool descending;
	int64 count; /* of the commonest value */
	Datum value;
} Tally;

static void tally_values(SfoptKernel *kernel, void *state, Tally *tally, int used_bits, Size room);

/* Of equally common values, the first in the requested order wins. */
static bool
improves_mode(SfoptValues *values, const Tally *tally, Datum value, int64 count)
{
	return count > tally->count || (count == tally->count && (sfopt_values_compare(values, value, tally->value) > 0) == tally->descending);
}

static SfoptTable *
get_counter(SfoptKernel *kernel)
{
	SfoptValues *values = kernel->data;
	Oid equality;

	if (values->counter != NULL)
		return values->counter;
	equality = get_equality_op_for_ordering_op(values->order, NULL);
	if (op_hashjoinable(equality, kernel->spec.type))
	{
		MemoryContext memory = AllocSetContextCreate(values->memory, "sfopt counter", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(memory);
		SfoptKeys *keys = sfopt_keys_create(1);

		sfopt_keys_add(keys, kernel->spec.type, equality, kernel->spec.collation, 0);
		values->counter = sfopt_table_create(keys, sizeof(int64), sizeof(int64),
											 AllocSetContextCreate(memory, "sfopt counted values", ALLOCSET_SMALL_SIZES));
		MemoryContextSwitchTo(caller);
	}
	return values->counter;
}

static void
trim_counter(SfoptValues *values)
{
	if (values->counter == NULL || MemoryContextMemAllocated(values->counter->array_memory, true) <= KEPT_COUNTER_BYTES)
		return;
	MemoryContextDelete(values->counter->array_memory);
	values->counter = NULL;
}

/* Returns a table of each value's count, or NULL if the values cannot be hashed or too many differ. */
static SfoptTable *
count_values(SfoptKernel *kernel, void *state)
{
	SfoptTable *table = get_counter(kernel);
	Size budget = Min(kernel->host->finish_budget / 2, MAX_COUNTER_BYTES);
	bool fits = true;
	SfoptReplay replay;

	if (table == NULL)
		return NULL;
	MemoryContextReset(table->value_memory);
	sfopt_table_reset(table, sfopt_table_groups_within(table, budget), (double) Min(sfopt_collection_size(state) / sizeof(int64), SFOPT_BATCH_ROWS));
	sfopt_replay_begin(&replay, kernel, state);
	while (fits && sfopt_replay_next(&replay))
	{
		MemoryContext caller = MemoryContextSwitchTo(replay.memory);
		SfoptColumn column = {replay.values, sfopt_no_nulls};
		char *counts[SFOPT_BATCH_ROWS];
		uint16 storage[SFOPT_BATCH_ROWS];

		fits = sfopt_table_lookup(table, &column, replay.count, counts, storage).count == replay.count &&
			   MemoryContextMemAllocated(table->value_memory, false) <= budget;
		for (int i = 0; fits && i < replay.count; i++)
			*(int64 *) counts[i] += 1;
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(replay.memory);
	return fits ? table : NULL;
}

static void
tally_counts(SfoptValues *values, const SfoptTable *table, Tally *tally)
{
	Datum before = tally->value;

	tally->distinct += table->ngroups;
	for (uint32 group = 0; tally->wants_mode && group < table->ngroups; group++)
	{
		int64 count = *(int64 *) sfopt_table_state(table, group);
		bool isnull;
		Datum value = sfopt_table_value(table, group, 0, &isnull);

		if (improves_mode(values, tally, value, count))
		{
			tally->count = count;
			tally->value = value;
		}
	}
	if (tally->value != before)
		tally->value = datumCopy(tally->value, values->by_value, values->length);
}

static void
tally_by_sorting(SfoptKernel *kernel, void *state, Tally *tally)
{
	SfoptValues *values = kernel->data;
	Tuplesortstate *sort = sfopt_values_sort(kernel, state);
	Datum run;
	bool isnull;
	bool more = tuplesort_getdatum(sort, true, true, &run, &isnull, NULL);

	while (more)
	{
		Datum loser = run;
		Datum next = 0;
		int64 count = 1;

		for (; (more = tuplesort_getdatum(sort, true, true, &next, &isnull, NULL)) && sfopt_values_compare(values, run, next) == 0; count++)
			if (!values->by_value)
				pfree(DatumGetPointer(next));
		if (improves_mode(values, tally, run, count))
		{
			loser = tally->value;
			tally->count = count;
			tally->value = run;
		}
		tally->distinct++;
		if (!values->by_value && loser != 0)
			pfree(DatumGetPointer(loser));
		run = next;
		CHECK_FOR_INTERRUPTS();
	}
	tuplesort_end(sort);
}

/* Deals a state's values to parts that belong to the host of another kernel, and go to its file when they take more than room. */
static void
split_values(SfoptKernel *kernel, void *state, SfoptKernel *splitter, SfoptCollection *parts, int nparts, int used_bits, Size room)
{
	SfoptKeys *keys = get_counter(kernel)->keys;
	int shift = 64 - pg_leftmost_one_pos32(nparts);
	SfoptReplay replay;

	sfopt_replay_begin(&replay, kernel, state);
	while (sfopt_replay_next(&replay))
	{
		MemoryContext caller = MemoryContextSwitchTo(replay.memory);
		SfoptColumn column = {replay.values, sfopt_no_nulls};
		char *targets[SFOPT_BATCH_ROWS];

		sfopt_keys_encode(keys, &column, replay.count);
		sfopt_keys_hash(keys, replay.count);
		for (int i = 0; i < replay.count; i++)
			targets[i] = (char *) &parts[keys->hashes[i] << used_bits >> shift];
		sfopt_values_add(splitter, (SfoptTargets){targets, 0, false}, &column, sfopt_all_rows(replay.count));
		for (int i = 0; i < nparts && MemoryContextMemAllocated(splitter->host->memory, false) > room; i++)
			sfopt_collection_shed(splitter, &parts[i]);
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(replay.memory);
}

static void
tally_by_parts(SfoptKernel *kernel, void *state, Tally *tally, int used_bits, Size room)
{
	SfoptKernelHost host = {
		.memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt tally", 0, ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_INITSIZE),
		.usage = kernel->host->usage,
		.finish_budget = kernel->host->finish_budget,
	};
	SfoptKernel splitter = *kernel;
	SfoptCollection parts[MAX_PARTS] = {0};
	int nparts = (int) pg_prevpower2_32(Max(4, Min(room / (2 * BLCKSZ), MAX_PARTS)));
	Size size = sfopt_collection_size(state);

	splitter.host = &host;
	split_values(kernel, state, &splitter, parts, nparts, used_bits, room);
	for (int i = 0; i < nparts; i++)
	{
		/* Values that stayed together are few but long, or have one hash. */
		bool is_whole = sfopt_collection_size(&parts[i]) == size;

		tally_values(&splitter, &parts[i], tally, is_whole ? PART_HASH_BITS : used_bits + pg_leftmost_one_pos32(nparts), room / 2);
	}
	sfopt_kernel_host_reset(&host);
	MemoryContextDelete(host.memory);
}

/* The values agree in used_bits of their hashes.  room is the memory for their parts, and as much again is for parts of those. */
static void
tally_values(SfoptKernel *kernel, void *state, Tally *tally, int used_bits, Size room)
{
	SfoptTable *table;

	if (((SfoptCollection *) state)->last == NULL)
		return;
	if ((table = count_values(kernel, state)) != NULL)
		tally_counts(kernel->data, table, tally);
	else if (get_counter(kernel) != NULL && used_bits < PART_HASH_BITS)
		tally_by_parts(kernel, state, tally, used_bits, room);
	else
		tally_by_sorting(kernel, state, tally);
}

static Tally
tally_state(SfoptKernel *kernel, void *state, Tally tally)
{
	tally_values(kernel, state, &tally, 0, kernel->host->finish_budget / 4);
	trim_counter(kernel->data);
	return tally;
}

Datum
sfopt_values_mode(SfoptKernel *kernel, void *state, bool descending, bool *isnull)
{
	Tally tally = tally_state(kernel, state, (Tally){.wants_mode = true, .descending = descending});

	*isnull = tally.distinct == 0;
	return tally.value;
}

/* Leaves out the short values that recur for one state within the batch, as most do in a column of few values. */
static SfoptSelection
drop_repeats(const SfoptValues *values, SfoptTargets targets, SfoptColumn column, SfoptSelection rows, uint16 *out)
{
	uint64 seen[RECENT_VALUES][3] = {0};
	int count = 0;

	sfopt_foreach_row(row, rows)
	{
		const char *bytes = DatumGetPointer(column.values[row]);
		uint64 words[3] = {(uintptr_t) sfopt_target(targets, row), column.values[row]};
		uint64 *recent;

		out[count] = row;
		if (!values->by_value && (values->length != -1 || !VARATT_IS_SHORT(bytes) || (Size) VARSIZE_SHORT(bytes) - 1 >= 2 * sizeof(uint64)))
		{
			count++;
			continue;
		}
		if (!values->by_value)
			sfopt_load_padded(bytes, VARSIZE_SHORT(bytes), words + 1);
		recent = seen[sfopt_hash_words(words, 3) % RECENT_VALUES];
		count += ((recent[0] ^ words[0]) | (recent[1] ^ words[1]) | (recent[2] ^ words[2])) != 0;
		memcpy(recent, words, sizeof(words));
	}
	return (SfoptSelection){count, out};
}

static void
distinct_count_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	SfoptValues *values = kernel->data;
	uint16 storage[SFOPT_BATCH_ROWS];

	if (rows.count >= RECENT_VALUES && values->batches_to_pause-- <= 0)
	{
		SfoptSelection present = sfopt_select_nulls(args[0], false, rows, storage);

		rows = drop_repeats(values, targets, args[0], present, storage);
		values->batches_to_pause = rows.count > present.count / 4 * 3 ? PAUSED_BATCHES : 0;
	}
	sfopt_values_add(kernel, targets, args, rows);
}

static Datum
distinct_count_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	*isnull = false;
	return Int64GetDatum(tally_state(kernel, state, (Tally){0}).distinct);
}

const SfoptKernelClass sfopt_distinct_count_kernel = {
	.state_size = sizeof(SfoptCollection),
	.prepare = sfopt_values_prepare,
	.add = distinct_count_add,
	.repetition = sfopt_repeat_once,
	.save = sfopt_values_save,
	.merge = sfopt_values_merge,
	.shed = sfopt_collection_shed,
	.finish = distinct_count_finish,
};
