/*
 * values.c
 *	  The kernel that keeps all values of a group, for percentiles and modes.
 *
 * Percentiles are selected: by radix if all values are words, else by
 * comparison.  Only a group that is too large for the latter is sorted.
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
#include "kernel/radix_select.h"
#include "kernel/values.h"

void *
sfopt_values_prepare(SfoptKernel *kernel, Aggref *aggref)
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

void
sfopt_replay_begin(SfoptReplay *replay, SfoptKernel *kernel, void *state)
{
	replay->kernel = kernel;
	replay->reader = sfopt_collection_reader(kernel->host, state);
	replay->memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt values", ALLOCSET_DEFAULT_SIZES);
}

/* Returns false at the end. */
bool
sfopt_replay_next(SfoptReplay *replay)
{
	MemoryContext caller = MemoryContextSwitchTo(replay->memory);

	replay->reader.buffer = NULL;
	MemoryContextReset(replay->memory);
	replay->count = sfopt_values_read(replay->kernel, &replay->reader, replay->values);
	MemoryContextSwitchTo(caller);
	return replay->count > 0;
}

Tuplesortstate *
sfopt_values_sort(SfoptKernel *kernel, void *state)
{
	SfoptValues *values = kernel->data;
	Tuplesortstate *sort = tuplesort_begin_datum(kernel->spec.type, values->order, kernel->spec.collation, false,
												 (int) (kernel->host->finish_budget / 1024), NULL, TUPLESORT_NONE);
	SfoptReplay replay;

	sfopt_replay_begin(&replay, kernel, state);
	while (sfopt_replay_next(&replay))
		for (int i = 0; i < replay.count; i++)
			tuplesort_putdatum(sort, replay.values[i], false);
	MemoryContextDelete(replay.memory);
	tuplesort_performsort(sort);
	return sort;
}

static void
select_by_sorting(SfoptKernel *kernel, void *state, const int64 *ranks, int nranks, Datum *results)
{
	Tuplesortstate *sort = sfopt_values_sort(kernel, state);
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
			int order = sfopt_values_compare(values, value, pivot);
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
	.prepare = sfopt_values_prepare,
	.add = sfopt_values_add,
	.save = sfopt_values_save,
	.merge = sfopt_values_merge,
	.shed = sfopt_collection_shed,
	.finish = sfopt_median_finish,
	.count = values_count,
	.select = values_select,
};
