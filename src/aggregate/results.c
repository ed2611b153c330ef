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

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "aggregate/results.h"

typedef struct Output
{
	int column;
	const SfoptCell *cell;

	/* For an ELSE. */
	SfoptRepetition repetition;
	Datum otherwise;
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

static const SfoptCall count_rows = {.kernel = &sfopt_count_kernel};

SfoptResults *
sfopt_results_create(SfoptLayout *layout, int ncolumns)
{
	SfoptResults *results = palloc0(sizeof(SfoptResults));

	results->layout = layout;
	results->ncolumns = ncolumns;
	return results;
}

/* Returns false if the constant is NULL, or has no value because the plan is only explained. */
static bool
evaluate_constant(const SfoptLayout *layout, Expr *constant, Datum *value)
{
	ExprContext *econtext = layout->host->scratch->econtext;
	bool isnull = true;

	if (IsA(constant, Const))
	{
		*value = ((Const *) constant)->constvalue;
		return !((Const *) constant)->constisnull;
	}
	if (!(econtext->ecxt_estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY))
		*value = ExecEvalExpr(ExecInitExpr(constant, NULL), econtext, &isnull);
	return !isnull;
}

static List *
add_code(List *codes, SfoptRouter *router, Datum value, Oid type)
{
	int code = sfopt_dictionary_add(router->dictionary, value, getBaseType(type));

	return code >= 0 ? lappend_int(codes, code) : codes;
}

static List *
codes_of(const SfoptLayout *layout, SfoptRouter *router, const SfoptCall *call)
{
	List *codes = NIL;
	ListCell *item;
	Datum value;

	foreach(item, call->values)
		if (evaluate_constant(layout, lfirst(item), &value))
			codes = add_code(codes, router, value, exprType(lfirst(item)));
	foreach(item, call->arrays)
	{
		ArrayType *array;
		ArrayIterator iterator;
		bool isnull;

		if (!evaluate_constant(layout, lfirst(item), &value))
			continue;
		array = DatumGetArrayTypeP(value);
		iterator = array_create_iterator(array, 0, NULL);
		while (array_iterate(iterator, &value, &isnull))
			if (!isnull)
				codes = add_code(codes, router, value, ARR_ELEMTYPE(array));
	}
	return codes;
}

/* Lays out the cells for a call, whose value will go to the given column. */
void
sfopt_results_add(SfoptResults *results, const SfoptCall *call, int column)
{
	SfoptLayout *layout = results->layout;
	Output *result = palloc0(sizeof(Output));
	SfoptRouter *router;
	List *codes;

	result->column = column;
	if (call->pivot == NULL)
	{
		result->cell = sfopt_layout_add_plain(layout, call);
		results->plain = lappend(results->plain, result);
		return;
	}

	router = sfopt_layout_router(layout, call->pivot);
	codes = codes_of(layout, router, call);
	result->cell = sfopt_layout_add_routed(layout, router, call, codes);
	results->routed = lappend(results->routed, result);
	if (call->otherwise == NULL)
		return;

	result->otherwise = call->otherwise->constvalue;
	result->repetition = call->kernel->repetition(call->aggref, result->otherwise);
	result->hits = sfopt_layout_add_routed(layout, router, &count_rows, codes);
	if (results->rows == NULL)
		results->rows = sfopt_layout_add_plain(layout, &count_rows);
	if (call->skips_null_subject && router->null_count == NULL)
		router->null_count = sfopt_layout_add_routed(layout, router, &count_rows, list_make1_int(SFOPT_CODE_NULL));
	result->null_subjects = call->skips_null_subject ? router->null_count : NULL;
}

/* Computes the value of a cell that saw no row of a group that has some. */
static void
compute_default(SfoptResults *results, const Output *result)
{
	SfoptKernel *kernel = result->cell->kernel;
	SfoptKernelHost lasting = {.memory = CurrentMemoryContext};
	SfoptKernel copy = *kernel;
	void *state = palloc0(kernel->class->state_size);

	copy.host = &lasting;
	if (result->repetition == SFOPT_REPEAT_ONCE)
		sfopt_kernel_add_one(&copy, state, result->otherwise);
	results->default_values[result->column] = kernel->class->finish(&copy, state, &results->default_nulls[result->column]);
}

/* Call after the last sfopt_results_add().  This finishes the layout too. */
void
sfopt_results_complete(SfoptResults *results)
{
	SfoptLayout *layout = results->layout;
	ListCell *item;

	sfopt_layout_finish(layout);
	results->by_bit = palloc0(list_length(layout->pivot_cells) * sizeof(Output *));
	results->with_result = palloc0(layout->bitmap_words * sizeof(uint64));
	results->without_default = palloc0(layout->bitmap_words * sizeof(uint64));
	results->default_values = palloc0(results->ncolumns * sizeof(Datum));
	results->default_nulls = palloc0(results->ncolumns * sizeof(bool));
	foreach(item, results->routed)
	{
		Output *result = lfirst(item);
		int bit = result->cell->bit;

		results->by_bit[bit] = result;
		results->with_result[bit / 64] |= UINT64CONST(1) << (bit % 64);

		/* Somebody else's final function may fail, so it runs only for groups that exist. */
		if (result->cell->kernel->class->is_stock || result->repetition == SFOPT_REPEAT_COUNTED)
			results->without_default[bit / 64] |= UINT64CONST(1) << (bit % 64);
		else
			compute_default(results, result);
	}
}

static inline int64
count_in(const SfoptLayout *layout, char *state, const SfoptCell *cell)
{
	return cell != NULL && sfopt_cell_is_used(layout, state, cell) ? *(int64 *) (state + cell->offset) : 0;
}

static void
add_otherwise(const SfoptResults *results, const Output *result, char *state, void *cell_state)
{
	const SfoptLayout *layout = results->layout;
	SfoptKernel *kernel = result->cell->kernel;
	int64 *hits = sfopt_cell_state(layout, state, result->hits);
	int64 misses = count_in(layout, state, results->rows) - *hits - count_in(layout, state, result->null_subjects);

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
		if (count_in(results->layout, state, results->rows) ==
			count_in(results->layout, state, ((SfoptRouter *) lfirst(item))->null_count))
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
