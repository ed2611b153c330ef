/*
 * results.c
 *	  Turning the state of a group into the values of its aggregates.
 *
 * Most cells of a wide pivot see no row, and have the same value in every group.
 * So a result starts as a copy of those values, and only the used cells are
 * computed.  The constant of an ELSE is added here, for the rows that a cell
 * did not see.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "aggregate/results.h"

typedef struct Output
{
	int column;
	const SfoptCell *cell;
	const SfoptCell *background;

	/* For an ELSE. */
	SfoptRepetition repetition;
	Datum otherwise;
	const SfoptCell *rows; /* the hits and the misses */
	const SfoptCell *hits;
	const SfoptCell *null_subjects; /* rows that are neither hits nor misses */
} Output;

struct SfoptResults
{
	SfoptLayout *layout;
	int ncolumns;
	List *plain;
	List *routed;
	const SfoptCell *rows; /* counts a group's rows, if an ELSE needs that */

	/* Set by sfopt_results_complete(). */
	Output **by_bit;
	uint64 *with_result; /* bitmaps of pivot cells */
	uint64 *without_default;
	Datum *default_values;
	bool *default_nulls;
};

SfoptResults *
sfopt_results_create(SfoptLayout *layout, int ncolumns)
{
	SfoptResults *results = palloc0(sizeof(SfoptResults));

	results->layout = layout;
	results->ncolumns = ncolumns;
	return results;
}

/* Counts the rows that reach a call of a pivot, or else those with a NULL subject. */
static SfoptCell *
add_counter(SfoptLayout *layout, const SfoptCall *call, bool of_nulls)
{
	SfoptCall *counter = sfopt_count_call(of_nulls ? NULL : call->otherwise_filter);

	counter->pivot = call->pivot;
	counter->values = of_nulls ? NIL : call->values;
	counter->arrays = of_nulls ? NIL : call->arrays;
	counter->ranges = of_nulls ? NIL : call->ranges;
	counter->matches_null = of_nulls || call->matches_null;
	counter->within = call->within;
	return sfopt_layout_add(layout, counter);
}

/* Lays out the cells for a call, whose value will go to the given column. */
void
sfopt_results_add(SfoptResults *results, const SfoptCall *call, int column)
{
	SfoptLayout *layout = results->layout;
	Output *result = palloc0(sizeof(Output));

	result->column = column;
	result->cell = sfopt_layout_add(layout, call);
	if (call->pivot == NULL)
		results->plain = lappend(results->plain, result);
	else
		results->routed = lappend(results->routed, result);
	if (call->background != NULL)
		result->background = sfopt_layout_share(layout, call->background);
	if (call->otherwise == NULL)
		return;

	result->otherwise = call->otherwise->constvalue;
	result->repetition = call->background != NULL ? SFOPT_REPEAT_ONCE : call->kernel->repetition(&call->spec, result->otherwise);
	result->hits = add_counter(layout, call, false);
	result->rows = sfopt_layout_row_count(layout, call->otherwise_filter);
	if (call->otherwise_filter == NULL)
		results->rows = result->rows;
	if (call->skips_null_subject)
	{
		SfoptRouter *router = sfopt_layout_router(layout, call->pivot);

		if (router->null_count == NULL)
			router->null_count = add_counter(layout, call, true);
		result->null_subjects = router->null_count;
	}
}

/* Computes the value of a cell that saw no row of a group that has some. */
static void
compute_default(SfoptResults *results, const Output *result)
{
	SfoptKernel *kernel = result->cell->kernel;
	SfoptKernelHost lasting = {.memory = CurrentMemoryContext};
	SfoptKernel copy = *kernel;
	void *state = palloc0(kernel->state_size);

	copy.host = &lasting;
	if (result->repetition == SFOPT_REPEAT_ONCE)
		sfopt_kernel_add_one(&copy, state, result->otherwise);
	results->default_values[result->column] = kernel->class->finish(&copy, state, &results->default_nulls[result->column]);
}

/* Call when the layout is finished. */
void
sfopt_results_complete(SfoptResults *results)
{
	SfoptLayout *layout = results->layout;
	ListCell *item;

	results->by_bit = palloc0(list_length(layout->pivot_cells) * sizeof(Output *));
	results->with_result = palloc0(layout->bitmap_words * sizeof(uint64));
	results->without_default = palloc0(layout->bitmap_words * sizeof(uint64));
	results->default_values = palloc0(results->ncolumns * sizeof(Datum));
	results->default_nulls = palloc0(results->ncolumns * sizeof(bool));
	foreach(item, results->routed)
	{
		Output *result = lfirst(item);

		/* With an ELSE, a row that a kernel ignores still makes a difference. */
		int bit = (result->hits != NULL ? result->hits : result->cell)->bit;

		results->by_bit[bit] = result;
		results->with_result[bit / 64] |= UINT64CONST(1) << (bit % 64);

		/* Somebody else's final function may fail, so it runs only for groups that exist. */
		if (result->cell->kernel->class->is_stock || result->repetition == SFOPT_REPEAT_COUNTED || result->background != NULL)
			results->without_default[bit / 64] |= UINT64CONST(1) << (bit % 64);
		else
			compute_default(results, result);
	}
}

static void
add_otherwise(const SfoptResults *results, const Output *result, char *state, void *cell_state)
{
	const SfoptLayout *layout = results->layout;
	SfoptKernel *kernel = result->cell->kernel;
	int64 *hits = sfopt_cell_state(layout, state, result->hits);
	int64 misses = sfopt_cell_count(layout, state, result->rows) - *hits - sfopt_cell_count(layout, state, result->null_subjects);

	if (misses == 0)
		return;
	if (kernel->class->add_repeated != NULL && (result->repetition == SFOPT_REPEAT_COUNTED || result->otherwise == 0))
		kernel->class->add_repeated(kernel, cell_state, result->otherwise, misses);
	else
		sfopt_kernel_add_one(kernel, cell_state, result->otherwise);

	/* A rescan comes here again. */
	*hits += misses;
}

static inline void
compute(const SfoptResults *results, const Output *result, char *state, Datum *values, bool *nulls)
{
	SfoptKernel *kernel = result->cell->kernel;
	void *cell_state = sfopt_cell_state(results->layout, state, result->cell);

	if (result->hits != NULL)
		add_otherwise(results, result, state, cell_state);
	if (result->background != NULL)
		sfopt_kernel_add_state(kernel, cell_state, state + result->background->offset);
	values[result->column] = kernel->class->finish(kernel, cell_state, &nulls[result->column]);
}

/* The defaults assume that every unused cell with an ELSE missed at least one row. */
static bool
defaults_apply(const SfoptResults *results, char *state)
{
	ListCell *item;

	if (results->rows == NULL)
		return true;
	foreach(item, results->layout->routers)
		if (sfopt_cell_count(results->layout, state, results->rows) ==
			sfopt_cell_count(results->layout, state, ((SfoptRouter *) lfirst(item))->null_count))
			return false;
	return true;
}

/* Sets the columns of all calls, and may overwrite the others.  Allocates in the current context. */
void
sfopt_results_compute(const SfoptResults *results, char *state, Datum *values, bool *nulls)
{
	const SfoptLayout *layout = results->layout;
	ListCell *item;

	if (results->routed != NIL)
	{
		const uint64 *always = defaults_apply(results, state) ? results->without_default : results->with_result;

		/* The used cells are far apart, and a table of wide groups is larger than the cache. */
		for (int word = 0; word < layout->bitmap_words; word++)
			for (uint64 bits = sfopt_cell_bitmap(layout, state)[word] & results->with_result[word]; bits != 0; bits &= bits - 1)
				__builtin_prefetch(state + results->by_bit[word * 64 + pg_rightmost_one_pos64(bits)]->cell->offset);
		memcpy(values, results->default_values, results->ncolumns * sizeof(Datum));
		memcpy(nulls, results->default_nulls, results->ncolumns * sizeof(bool));
		for (int word = 0; word < layout->bitmap_words; word++)
		{
			uint64 bits = (sfopt_cell_bitmap(layout, state)[word] & results->with_result[word]) | always[word];

			for (; bits != 0; bits &= bits - 1)
				compute(results, results->by_bit[word * 64 + pg_rightmost_one_pos64(bits)], state, values, nulls);
		}
	}
	foreach(item, results->plain)
		compute(results, lfirst(item), state, values, nulls);
}
