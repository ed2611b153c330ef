/*
 * numeric.c
 *	  Kernels for sum, avg, min and max of numerics.
 *
 * A state is a scaled integer as far as that goes.  Whatever does not fit, NaN
 * and the infinities included, is kept as a real numeric, by stock's arithmetic.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "batch/decimal.h"
#include "kernel/kernel.h"

/* Extremes are compared at this fraction, which leaves 20 decimal digits before the point. */
#define EXTREME_FRACTION 4

typedef struct NumericState
{
	SfoptDecimalSum small;
	int64 count;
	Numeric large; /* a sum adds this to small; an extreme has it instead */
} NumericState;

static void
set_large(SfoptKernel *kernel, NumericState *state, Datum value)
{
	Numeric old = state->large;
	MemoryContext caller = MemoryContextSwitchTo(kernel->host->memory);

	state->large = DatumGetNumericCopy(value);
	MemoryContextSwitchTo(caller);
	if (old != NULL)
		pfree(old);
}

static Datum
sum_numeric(const NumericState *state)
{
	if (state->large == NULL)
		return sfopt_decimal_sum_numeric(&state->small);
	return DirectFunctionCall2(numeric_add, NumericGetDatum(state->large), sfopt_decimal_sum_numeric(&state->small));
}

static pg_noinline void
add_large(SfoptKernel *kernel, NumericState *state, Datum value)
{
	set_large(kernel, state, state->large == NULL ? value : DirectFunctionCall2(numeric_add, NumericGetDatum(state->large), value));
}

static pg_attribute_always_inline void
add_to_sum(SfoptKernel *kernel, NumericState *state, Datum value, int64 count)
{
	state->count += count;
	if (unlikely(!sfopt_decimal_sum_add(&state->small, value)))
		add_large(kernel, state, value);
}

static void
sum_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	uint16 storage[SFOPT_BATCH_ROWS];

	rows = sfopt_select_nulls(args[0], false, rows, storage);
	sfopt_foreach_row(row, rows)
		add_to_sum(kernel, sfopt_target(targets, row), args[0].values[row], 1);
}

static SfoptRepetition
sum_repetition(const SfoptKernelSpec *spec, Datum value)
{
	SfoptDecimal decimal;

	if (!sfopt_decimal_read(value, &decimal))
		return SFOPT_REPEAT_IMPOSSIBLE;
	return spec->operation == SFOPT_OP_SUM && decimal.digits == 0 ? SFOPT_REPEAT_ONCE : SFOPT_REPEAT_COUNTED;
}

static void
sum_add_repeated(SfoptKernel *kernel, void *state, Datum value, int64 times)
{
	add_to_sum(kernel, state, DirectFunctionCall2(numeric_mul, value, sfopt_decimal_to_numeric(times, 0, 0)), times);
}

static void
sum_add_total(SfoptKernel *kernel, void *state, const SfoptDecimalSum *sum, int64 count)
{
	add_to_sum(kernel, state, sfopt_decimal_sum_numeric(sum), count);
}

/* Saves the count and then the value, as one piece. */
static void
save_state(const NumericState *state, Datum value, SfoptStateWriter *writer)
{
	Size size = sizeof(int64) + VARSIZE(DatumGetPointer(value));
	int64 *piece = palloc(size);

	piece[0] = state->count;
	memcpy(piece + 1, DatumGetPointer(value), size - sizeof(int64));
	writer->write(writer, piece, size);
}

static void
sum_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	save_state(state, sum_numeric(state), writer);
}

static void
sum_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	add_to_sum(kernel, state, PointerGetDatum((const int64 *) piece + 1), *(const int64 *) piece);
}

static Datum
sum_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	const NumericState *total = state;

	*isnull = total->count == 0;
	if (*isnull)
		return 0;
	if (kernel->spec.operation == SFOPT_OP_SUM)
		return sum_numeric(total);
	return DirectFunctionCall2(numeric_div, sum_numeric(total), sfopt_decimal_to_numeric(total->count, 0, 0));
}

const SfoptKernelClass sfopt_numeric_sum_kernel = {
	.state_size = sizeof(NumericState),
	.add = sum_add,
	.repetition = sum_repetition,
	.add_repeated = sum_add_repeated,
	.add_total = sum_add_total,
	.save = sum_save,
	.merge = sum_merge,
	.finish = sum_finish,
};

static Datum
extreme_numeric(const NumericState *state)
{
	return state->large != NULL ? NumericGetDatum(state->large) : sfopt_decimal_sum_numeric(&state->small);
}

/* As in stock, the later of two equal values wins, with its own scale. */
static pg_attribute_always_inline void
add_to_extreme(SfoptKernel *kernel, NumericState *state, Datum value)
{
	int direction = kernel->spec.operation == SFOPT_OP_MAX ? 1 : -1;
	SfoptDecimal decimal = {0};
	int128 scaled = 0;
	bool is_small = sfopt_decimal_read(value, &decimal) && sfopt_decimal_scale(&decimal, EXTREME_FRACTION, &scaled);

	if (state->count > 0)
	{
		int order = likely(is_small && state->large == NULL) ?
						(scaled > state->small.value) - (scaled < state->small.value) :
						DatumGetInt32(DirectFunctionCall2(numeric_cmp, value, extreme_numeric(state)));

		if (order * direction < 0)
			return;
	}
	if (unlikely(!is_small))
		set_large(kernel, state, value);
	else if (unlikely(state->large != NULL))
		pfree(state->large);
	*state = (NumericState){{scaled, EXTREME_FRACTION, (int16) decimal.scale}, 1, is_small ? NULL : state->large};
}

static void
extreme_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	uint16 storage[SFOPT_BATCH_ROWS];

	rows = sfopt_select_nulls(args[0], false, rows, storage);
	sfopt_foreach_row(row, rows)
		add_to_extreme(kernel, sfopt_target(targets, row), args[0].values[row]);
}

static void
extreme_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	if (((NumericState *) state)->count > 0)
		save_state(state, extreme_numeric(state), writer);
}

static void
extreme_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	add_to_extreme(kernel, state, PointerGetDatum((const int64 *) piece + 1));
}

static Datum
extreme_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	*isnull = ((NumericState *) state)->count == 0;
	return *isnull ? 0 : extreme_numeric(state);
}

const SfoptKernelClass sfopt_numeric_extreme_kernel = {
	.state_size = sizeof(NumericState),
	.add = extreme_add,
	.repetition = sfopt_repeat_once,
	.save = extreme_save,
	.merge = extreme_merge,
	.finish = extreme_finish,
};
