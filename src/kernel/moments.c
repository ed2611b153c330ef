/*
 * moments.c
 *	  Loops for the variance, correlation and regression of floats.
 *
 * They work on stock's own state, an array of running sums in the manner of
 * Youngs and Cramer, and round as stock does.  A group's first row, and any row
 * that makes a sum infinite or NaN, goes to stock's function instead.  Merging
 * and finishing are stock's as well.
 */
#include "postgres.h"

#include <math.h>

#include "utils/array.h"
#include "utils/fmgroids.h"

#include "kernel/stock.h"

/* Where multiplying and adding can be one instruction, the compiler decides how a formula rounds. */
#if defined(__x86_64__) && !defined(__FMA__)
#define ROUNDS_AS_WRITTEN true
#else
#define ROUNDS_AS_WRITTEN false
#endif

typedef struct Variable
{
	float8 sum;
	float8 squares; /* of the distances from the mean */
} Variable;

/* The elements of the array.  With one variable it ends after x. */
typedef struct Moments
{
	float8 count;
	Variable x;
	Variable y;
	float8 products;
} Moments;

/* These return false, and change nothing, if the row is one for stock. */
static inline bool
add_value(Moments *moments, float8 x)
{
	float8 count = moments->count + 1;
	float8 sum = moments->x.sum + x;
	float8 distance = x * count - sum;
	float8 squares = moments->x.squares + distance * distance / (count * moments->count);

	if (!isfinite(squares))
		return false;
	moments->count = count;
	moments->x = (Variable){sum, squares};
	return true;
}

static inline bool
add_pair(Moments *moments, float8 x, float8 y)
{
	Moments next = {moments->count + 1, {moments->x.sum + x, 0}, {moments->y.sum + y, 0}, 0};
	float8 x_distance = x * next.count - next.x.sum;
	float8 y_distance = y * next.count - next.y.sum;
	float8 weight = 1 / (next.count * moments->count);

	next.x.squares = moments->x.squares + x_distance * x_distance * weight;
	next.y.squares = moments->y.squares + y_distance * y_distance * weight;
	next.products = moments->products + x_distance * y_distance * weight;
	if (!isfinite(next.x.squares + next.y.squares + next.products))
		return false;
	*moments = next;
	return true;
}

/* The aggregates of two variables take y first. */
static pg_attribute_always_inline bool
add_row(Oid transition, Moments *moments, const SfoptColumn *args, int row)
{
	if (transition == F_FLOAT8_REGR_ACCUM)
		return add_pair(moments, DatumGetFloat8(args[1].values[row]), DatumGetFloat8(args[0].values[row]));
	return add_value(moments, transition == F_FLOAT4_ACCUM ? DatumGetFloat4(args[0].values[row]) : DatumGetFloat8(args[0].values[row]));
}

static pg_attribute_always_inline void
add_rows(SfoptStockAggregate *aggregate, Oid transition, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	uint16 storage[SFOPT_BATCH_ROWS];

	rows = sfopt_select_nulls(args[0], false, rows, storage);
	if (transition == F_FLOAT8_REGR_ACCUM)
		rows = sfopt_select_nulls(args[1], false, rows, storage);
	sfopt_foreach_row(row, rows)
	{
		SfoptStockState *state = sfopt_target(targets, row);

		sfopt_stock_prefetch(targets, rows, row_index);
		if (unlikely(!state->started || !add_row(transition, (Moments *) (DatumGetPointer(state->value) + ARR_OVERHEAD_NONULLS(1)), args, row)))
			sfopt_stock_advance(aggregate, state, args, row);
	}
}

/* For a built-in aggregate.  Returns false if there is no loop for its transition function. */
bool
sfopt_add_moments(SfoptStockAggregate *aggregate, Oid transition, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	switch (ROUNDS_AS_WRITTEN ? transition : InvalidOid)
	{
		case F_FLOAT4_ACCUM:
			add_rows(aggregate, F_FLOAT4_ACCUM, targets, args, rows);
			return true;
		case F_FLOAT8_ACCUM:
			add_rows(aggregate, F_FLOAT8_ACCUM, targets, args, rows);
			return true;
		case F_FLOAT8_REGR_ACCUM:
			add_rows(aggregate, F_FLOAT8_REGR_ACCUM, targets, args, rows);
			return true;
		default:
			return false;
	}
}
