/*
 * values.c
 *	  The kernel that keeps all values of a group, for percentiles, modes and count(DISTINCT).
 *
 * Percentiles are selected: by radix if all values are words, else by
 * comparison.  Modes and distinct values are counted in a hash table.  Only a
 * group that is too large for those two is sorted.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

#include "batch/decimal.h"
#include "group/table.h"
#include "kernel/radix_select.h"
#include "kernel/values.h"

/* A query may have many kernels, so each keeps only a small hash table between groups. */
#define KEPT_COUNTER_BYTES ((Size) 128 * 1024)

/* Reads a state's values a block at a time, in memory that is reset for each. */
typedef struct Replay
{
	SfoptKernel *kernel;
	SfoptCollectionReader reader;
	MemoryContext memory;
	int count;
	Datum values[SFOPT_BATCH_ROWS];
} Replay;

static void *
values_prepare(SfoptKernel *kernel, Aggref *aggref)
{
	SfoptValues *values = palloc0(sizeof(SfoptValues));
	const SfoptKernelSpec *spec = &kernel->spec;

	sfopt_values_choose_codec(values, spec);
	get_typlenbyval(spec->type, &values->length, &values->by_value);
	sfopt_prepare_order(&values->support, spec->type, spec->order, spec->collation);
	values->order = OidIsValid(spec->order) ? spec->order : lookup_type_cache(spec->type, TYPECACHE_LT_OPR)->lt_opr;
	values->memory = CurrentMemoryContext;
	return values;
}

static inline int
compare(SfoptValues *values, Datum left, Datum right)
{
	return ApplySortComparator(left, false, right, false, &values->support);
}

static void
begin_replay(Replay *replay, SfoptKernel *kernel, void *state)
{
	replay->kernel = kernel;
	replay->reader = sfopt_collection_reader(kernel->host, state);
	replay->memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt values", ALLOCSET_DEFAULT_SIZES);
}

static bool
replay_block(Replay *replay)
{
	MemoryContext caller = MemoryContextSwitchTo(replay->memory);

	replay->reader.buffer = NULL;
	MemoryContextReset(replay->memory);
	replay->count = sfopt_values_read(replay->kernel, &replay->reader, replay->values);
	MemoryContextSwitchTo(caller);
	return replay->count > 0;
}

static Tuplesortstate *
sort_values(SfoptKernel *kernel, void *state)
{
	SfoptValues *values = kernel->data;
	Tuplesortstate *sort = tuplesort_begin_datum(kernel->spec.type, values->order, kernel->spec.collation, false,
												 (int) (kernel->host->finish_budget / 1024), NULL, TUPLESORT_NONE);
	Replay replay;

	begin_replay(&replay, kernel, state);
	while (replay_block(&replay))
		for (int i = 0; i < replay.count; i++)
			tuplesort_putdatum(sort, replay.values[i], false);
	MemoryContextDelete(replay.memory);
	tuplesort_performsort(sort);
	return sort;
}

static void
select_by_sorting(SfoptKernel *kernel, void *state, const int64 *ranks, int nranks, Datum *results)
{
	Tuplesortstate *sort = sort_values(kernel, state);
	int64 passed = 0;
	bool isnull;

	for (int i = 0; i < nranks; i++)
	{
		if (i > 0 && ranks[i] == ranks[i - 1])
			results[i] = results[i - 1];
		else if (!tuplesort_skiptuples(sort, ranks[i] - passed, true) ||
				 !tuplesort_getdatum(sort, true, true, &results[i], &isnull, NULL))
			elog(ERROR, "a percentile's value is missing");
		passed = ranks[i] + 1;
	}
	tuplesort_end(sort);
}

/* Moves the values at the given ranks, all within [low, high), to where a sort would put them. */
static void
quickselect(SfoptValues *values, Datum *array, int64 low, int64 high, const int64 *ranks, int nranks, pg_prng_state *random)
{
	while (nranks > 0 && high - low > 1)
	{
		Datum pivot = array[pg_prng_uint64_range(random, low, high - 1)];
		int64 less_end = low;
		int64 greater_start = high;
		int nless = 0;

		for (int64 i = low; i < greater_start;)
		{
			Datum value = array[i];
			int order = compare(values, value, pivot);
			int64 other = order < 0 ? less_end++ : order > 0 ? --greater_start :
															   i;

			array[i] = array[other];
			array[other] = value;
			i += order <= 0;
			CHECK_FOR_INTERRUPTS();
		}

		while (nless < nranks && ranks[nless] < less_end)
			nless++;
		quickselect(values, array, low, less_end, ranks, nless, random);
		for (; nranks > 0 && ranks[0] < greater_start; nranks--)
			ranks++;
		low = greater_start;
	}
}

static int64
values_count(SfoptKernel *kernel, void *state)
{
	bool all_words;

	return sfopt_values_survey(kernel, state, &all_words);
}

static void
values_select(SfoptKernel *kernel, void *state, const int64 *ranks, int nranks, Datum *results)
{
	SfoptCollection *collection = state;
	bool all_words;
	int64 count = sfopt_values_survey(kernel, collection, &all_words);

	if (all_words)
	{
		sfopt_radix_select(kernel->host, collection, ranks, nranks, (int64 *) results);
		for (int i = 0; i < nranks; i++)
			results[i] = sfopt_values_decode(kernel->data, (int64) results[i]);
	}
	else if (collection->last_shed == NULL && 2 * count * sizeof(Datum) <= kernel->host->finish_budget)
	{
		SfoptCollectionReader reader = sfopt_collection_reader(kernel->host, collection);
		Datum *array = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(Datum));
		pg_prng_state random;

		for (int64 filled = 0; filled < count;)
			filled += sfopt_values_read(kernel, &reader, array + filled);
		pg_prng_seed(&random, count);
		quickselect(kernel->data, array, 0, count, ranks, nranks, &random);
		for (int i = 0; i < nranks; i++)
			results[i] = array[ranks[i]];
		pfree(array);
	}
	else
		select_by_sorting(kernel, state, ranks, nranks, results);
}

/* The commonest value so far. */
typedef struct Commonest
{
	bool descending;
	int64 count;
	Datum value;
	int64 distinct; /* values seen */
} Commonest;

/* Of equally common values, the first in the requested order wins. */
static bool
improves_mode(SfoptValues *values, const Commonest *mode, Datum value, int64 count)
{
	return count > mode->count || (count == mode->count && (compare(values, value, mode->value) > 0) == mode->descending);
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

		sfopt_keys_add(keys, kernel->spec.type, equality, kernel->spec.collation);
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
	Size budget = kernel->host->finish_budget / 2;
	bool fits = true;
	Replay replay;

	if (table == NULL)
		return NULL;
	MemoryContextReset(table->value_memory);
	sfopt_table_reset(table, sfopt_table_groups_within(table, budget), (double) Min(sfopt_collection_size(state) / sizeof(int64), SFOPT_BATCH_ROWS));
	begin_replay(&replay, kernel, state);
	while (fits && replay_block(&replay))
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
mode_from_counts(SfoptValues *values, const SfoptTable *table, Commonest *mode)
{
	for (uint32 group = 0; group < table->ngroups; group++)
	{
		int64 count = *(int64 *) sfopt_table_state(table, group);
		bool isnull;
		Datum value = sfopt_keys_decode(table->keys, sfopt_table_key(table, group), 0, &isnull);

		if (improves_mode(values, mode, value, count))
			*mode = (Commonest){mode->descending, count, value, 0};
	}
	mode->value = datumCopy(mode->value, values->by_value, values->length);
}

static void
mode_by_sorting(SfoptKernel *kernel, void *state, Commonest *mode)
{
	SfoptValues *values = kernel->data;
	Tuplesortstate *sort = sort_values(kernel, state);
	Datum run;
	bool isnull;
	bool more = tuplesort_getdatum(sort, true, true, &run, &isnull, NULL);

	while (more)
	{
		Datum loser = run;
		Datum next = 0;
		int64 count = 1;

		for (; (more = tuplesort_getdatum(sort, true, true, &next, &isnull, NULL)) && compare(values, run, next) == 0; count++)
			if (!values->by_value)
				pfree(DatumGetPointer(next));
		if (improves_mode(values, mode, run, count))
		{
			loser = mode->value;
			*mode = (Commonest){mode->descending, count, run, mode->distinct};
		}
		mode->distinct++;
		if (!values->by_value && loser != 0)
			pfree(DatumGetPointer(loser));
		run = next;
		CHECK_FOR_INTERRUPTS();
	}
	tuplesort_end(sort);
}

Datum
sfopt_values_mode(SfoptKernel *kernel, void *state, bool descending, bool *isnull)
{
	Commonest mode = {.descending = descending};
	SfoptTable *table;

	*isnull = ((SfoptCollection *) state)->last == NULL;
	if (*isnull)
		return 0;
	if ((table = count_values(kernel, state)) != NULL)
		mode_from_counts(kernel->data, table, &mode);
	else
		mode_by_sorting(kernel, state, &mode);
	trim_counter(kernel->data);
	return mode.value;
}

static Datum
distinct_count_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	Commonest mode = {0};
	SfoptTable *table;

	*isnull = false;
	if (((SfoptCollection *) state)->last == NULL)
		return Int64GetDatum(0);
	if ((table = count_values(kernel, state)) != NULL)
		mode.distinct = table->ngroups;
	else
		mode_by_sorting(kernel, state, &mode);
	trim_counter(kernel->data);
	return Int64GetDatum(mode.distinct);
}

/* percentile_cont's arithmetic for float8 and interval, step for step, so that it rounds and overflows alike. */
Datum
sfopt_interpolate(Oid type, Datum first, Datum second, float8 proportion)
{
	if (type == INTERVALOID)
	{
		Datum step = DirectFunctionCall2(interval_mul, DirectFunctionCall2(interval_mi, second, first), Float8GetDatum(proportion));

		return DirectFunctionCall2(interval_pl, step, first);
	}
	return Float8GetDatum(DatumGetFloat8(first) + proportion * (DatumGetFloat8(second) - DatumGetFloat8(first)));
}

/* Exact, with one more decimal place than the inputs only if it needs that. */
static Datum
numeric_midpoint(Datum first, Datum second)
{
	Datum sum = DirectFunctionCall2(numeric_add, first, second);
	Datum half = DirectFunctionCall2(numeric_mul, sum, sfopt_decimal_to_numeric(SFOPT_DECIMAL_BASE / 2, 1, 1));

	/* A sum has the larger scale of its terms, so adding a zero of the inputs' scale pads the result. */
	if (numeric_is_nan(DatumGetNumeric(sum)) || numeric_is_inf(DatumGetNumeric(sum)))
		return sum;
	return DirectFunctionCall2(numeric_add, DirectFunctionCall1(numeric_trim_scale, half), DirectFunctionCall2(numeric_sub, sum, sum));
}

/* sfopt.median(): a numeric for integers, a float8 for floats, and otherwise the input's type.  For any kernel that selects. */
Datum
sfopt_median_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	Oid type = kernel->spec.type;
	int64 count = kernel->class->count(kernel, state);
	int64 ranks[2] = {(count - 1) / 2, count / 2};
	Datum middle[2];

	*isnull = count == 0;
	if (*isnull)
		return 0;
	kernel->class->select(kernel, state, ranks, 2, middle);
	for (int i = 0; i < 2; i++)
	{
		if (sfopt_is_integer_type(type))
			middle[i] = sfopt_decimal_to_numeric(DatumGetInt64(middle[i]), 0, 0);
		else if (type == FLOAT4OID)
			middle[i] = Float8GetDatum(DatumGetFloat4(middle[i]));
	}
	if (count % 2 == 1)
		return middle[0];
	if (type == NUMERICOID || sfopt_is_integer_type(type))
		return numeric_midpoint(middle[0], middle[1]);
	return sfopt_interpolate(type, middle[0], middle[1], 0.5);
}

const SfoptKernelClass sfopt_values_kernel = {
	.state_size = sizeof(SfoptCollection),
	.prepare = values_prepare,
	.add = sfopt_values_add,
	.save = sfopt_values_save,
	.merge = sfopt_values_merge,
	.shed = sfopt_collection_shed,
	.finish = sfopt_median_finish,
	.count = values_count,
	.select = values_select,
};

const SfoptKernelClass sfopt_distinct_count_kernel = {
	.state_size = sizeof(SfoptCollection),
	.prepare = values_prepare,
	.add = sfopt_values_add,
	.repetition = sfopt_repeat_once,
	.save = sfopt_values_save,
	.merge = sfopt_values_merge,
	.shed = sfopt_collection_shed,
	.finish = distinct_count_finish,
};
