/*
 * sum.c
 *	  Kernels for count, and for sum and avg of integers and floats.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"

#include "batch/decimal.h"
#include "kernel/kernel.h"
#include "batch/ordinal.h"

static void
count_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	uint16 storage[SFOPT_BATCH_ROWS];

	if (kernel->spec.nargs > 0)
		rows = sfopt_select_nulls(args[0], false, rows, storage);
	if (targets.all_same && rows.count > 0)
	{
		*(int64 *) sfopt_target(targets, rows.rows[0]) += rows.count;
		return;
	}
	sfopt_foreach_row(row, rows) * (int64 *) sfopt_target(targets, row) += 1;
}

static SfoptRepetition
count_repetition(const SfoptKernelSpec *spec, Datum value)
{
	return SFOPT_REPEAT_COUNTED;
}

static void
count_add_repeated(SfoptKernel *kernel, void *state, Datum value, int64 times)
{
	*(int64 *) state += times;
}

static void
count_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	*(int64 *) state += *(const int64 *) piece;
}

static Datum
count_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	*isnull = false;
	return Int64GetDatum(*(int64 *) state);
}

const SfoptKernelClass sfopt_count_kernel = {
	.state_size = sizeof(int64),
	.add = count_add,
	.repetition = count_repetition,
	.add_repeated = count_add_repeated,
	.merge = count_merge,
	.finish = count_finish,
};

typedef struct IntegerSum
{
	int128 sum;
	int64 count;
} IntegerSum;

static pg_attribute_always_inline void
add_integers(SfoptOrdinalKind kind, bool has_nulls, SfoptTargets targets, SfoptColumn column, SfoptSelection rows)
{
	IntegerSum total = {0};

	/* A NULL adds zero rather than branching: pivots are full of them, in no pattern. */
	sfopt_foreach_row(row, rows)
	{
		IntegerSum *state = targets.all_same ? &total : sfopt_target(targets, row);
		int64 present = !has_nulls || !column.nulls[row];

		state->sum += sfopt_ordinal(kind, column.values[row]) & -present;
		state->count += present;
	}
	if (targets.all_same)
	{
		IntegerSum *state = sfopt_target(targets, rows.rows[0]);

		state->sum += total.sum;
		state->count += total.count;
	}
}

static pg_attribute_always_inline void
add_integers_of(SfoptOrdinalKind kind, SfoptTargets targets, SfoptColumn column, SfoptSelection rows)
{
	SfoptTargets same = {targets.states, targets.offset, true};
	SfoptTargets different = {targets.states, targets.offset, false};

	if (targets.all_same)
		add_integers(kind, true, same, column, rows);
	else if (sfopt_has_nulls(column))
		add_integers(kind, true, different, column, rows);
	else
		add_integers(kind, false, different, column, rows);
}

static void
integer_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	if (kernel->spec.type == INT8OID)
		add_integers_of(SFOPT_ORDINAL_INT64, targets, args[0], rows);
	else if (kernel->spec.type == INT4OID)
		add_integers_of(SFOPT_ORDINAL_INT32, targets, args[0], rows);
	else
		add_integers_of(SFOPT_ORDINAL_INT16, targets, args[0], rows);
}

static SfoptRepetition
integer_repetition(const SfoptKernelSpec *spec, Datum value)
{
	return spec->operation == SFOPT_OP_SUM && value == 0 ? SFOPT_REPEAT_ONCE : SFOPT_REPEAT_COUNTED;
}

static void
integer_add_repeated(SfoptKernel *kernel, void *state, Datum value, int64 times)
{
	((IntegerSum *) state)->sum += (int128) sfopt_ordinal(sfopt_ordinal_kind(kernel->spec.type), value) * times;
	((IntegerSum *) state)->count += times;
}

static void
integer_add_total(SfoptKernel *kernel, void *state, const SfoptDecimalSum *sum, int64 count)
{
	((IntegerSum *) state)->sum += sum->value;
	((IntegerSum *) state)->count += count;
}

static void
integer_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	((IntegerSum *) state)->sum += ((const IntegerSum *) piece)->sum;
	((IntegerSum *) state)->count += ((const IntegerSum *) piece)->count;
}

static Datum
integer_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	const IntegerSum *total = state;
	Datum sum;

	*isnull = total->count == 0;
	if (*isnull || (kernel->spec.operation == SFOPT_OP_SUM && kernel->spec.type != INT8OID))
		return Int64GetDatum((int64) total->sum);
	sum = sfopt_decimal_to_numeric(total->sum, 0, 0);
	if (kernel->spec.operation == SFOPT_OP_SUM)
		return sum;
	return DirectFunctionCall2(numeric_div, sum, sfopt_decimal_to_numeric(total->count, 0, 0));
}

const SfoptKernelClass sfopt_integer_sum_kernel = {
	.state_size = sizeof(IntegerSum),
	.add = integer_add,
	.repetition = integer_repetition,
	.add_repeated = integer_add_repeated,
	.add_total = integer_add_total,
	.merge = integer_merge,
	.finish = integer_finish,
};

typedef struct FloatSum
{
	float8 sum;
	int64 count;
} FloatSum;

static inline bool
is_float4_sum(const SfoptKernel *kernel)
{
	return kernel->spec.operation == SFOPT_OP_SUM && kernel->spec.type == FLOAT4OID;
}

/* sum(float4) rounds at every step.  Starting from the first value keeps the sign of a lone -0. */
static inline void
add_float(const SfoptKernel *kernel, FloatSum *state, float8 value, int64 count)
{
	if (state->count == 0)
		state->sum = value;
	else if (is_float4_sum(kernel))
		state->sum = float4_pl((float4) state->sum, (float4) value);
	else
		state->sum = float8_pl(state->sum, value);
	state->count += count;
}

static inline float8
float_value(Oid type, Datum value)
{
	return type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value);
}

static void
float_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	uint16 storage[SFOPT_BATCH_ROWS];

	rows = sfopt_select_nulls(args[0], false, rows, storage);
	sfopt_foreach_row(row, rows)
		add_float(kernel, sfopt_target(targets, row), float_value(kernel->spec.type, args[0].values[row]), 1);
}

/* Only zeros add up without rounding. */
static SfoptRepetition
float_repetition(const SfoptKernelSpec *spec, Datum value)
{
	if (value != 0)
		return SFOPT_REPEAT_IMPOSSIBLE;
	return spec->operation == SFOPT_OP_SUM ? SFOPT_REPEAT_ONCE : SFOPT_REPEAT_COUNTED;
}

static void
float_add_repeated(SfoptKernel *kernel, void *state, Datum value, int64 times)
{
	add_float(kernel, state, 0, times);
}

static void
float_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	const FloatSum *other = piece;

	if (other->count > 0)
		add_float(kernel, state, other->sum, other->count);
}

static Datum
float_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	const FloatSum *total = state;

	*isnull = total->count == 0;
	if (is_float4_sum(kernel))
		return Float4GetDatum((float4) total->sum);
	if (*isnull || kernel->spec.operation == SFOPT_OP_SUM)
		return Float8GetDatum(total->sum);

	/* Stock's average starts from zero, and so has no negative sum of zero. */
	return Float8GetDatum((0.0 + total->sum) / (float8) total->count);
}

const SfoptKernelClass sfopt_float_sum_kernel = {
	.state_size = sizeof(FloatSum),
	.add = float_add,
	.repetition = float_repetition,
	.add_repeated = float_add_repeated,
	.merge = float_merge,
	.finish = float_finish,
};
