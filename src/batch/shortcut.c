/*
 * shortcut.c
 *	  Choosing a shortcut, and those for numbers.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "batch/decimal.h"
#include "batch/expr.h"
#include "batch/ordinal.h"
#include "batch/shortcut.h"

/* Integers up to this, and powers of ten up to 10^20, are exact as doubles. */
#define MAX_EXACT_INTEGER (INT64CONST(1) << 53)
#define MAX_EXACT_FRACTION 5

#define DEFINE_CAST(name, expression) \
	static int name(SfoptShortcut *shortcut, SfoptOperands operands, SfoptSelection rows, uint16 *rest) \
	{ \
		sfopt_foreach_row(row, rows) \
		{ \
			Datum value = operands.left[row]; \
			operands.out[row] = (expression); \
		} \
		return 0; \
	}

DEFINE_CAST(bool_to_int4, Int32GetDatum(DatumGetBool(value)))
DEFINE_CAST(widen_int2, Int64GetDatum(DatumGetInt16(value)))
DEFINE_CAST(widen_int4, Int64GetDatum(DatumGetInt32(value)))
DEFINE_CAST(int2_to_float8, Float8GetDatum(DatumGetInt16(value)))
DEFINE_CAST(int4_to_float8, Float8GetDatum(DatumGetInt32(value)))
DEFINE_CAST(int8_to_float8, Float8GetDatum((float8) DatumGetInt64(value)))
DEFINE_CAST(float4_to_float8, Float8GetDatum(DatumGetFloat4(value)))
DEFINE_CAST(int4_to_numeric, sfopt_decimal_to_numeric(DatumGetInt32(value), 0, 0))
DEFINE_CAST(int8_to_numeric, sfopt_decimal_to_numeric(DatumGetInt64(value), 0, 0))

/* Stock goes through text.  One division of exact operands rounds the same way. */
static int
numeric_to_float8(SfoptShortcut *shortcut, SfoptOperands operands, SfoptSelection rows, uint16 *rest)
{
	static const float8 divisors[MAX_EXACT_FRACTION + 1] = {1, 1e4, 1e8, 1e12, 1e16, 1e20};
	int nrest = 0;

	sfopt_foreach_row(row, rows)
	{
		SfoptDecimal decimal;
		int128 scaled;

		if (sfopt_decimal_read(operands.left[row], &decimal) && decimal.exponent >= -MAX_EXACT_FRACTION &&
			sfopt_decimal_scale(&decimal, Max(0, -decimal.exponent), &scaled) &&
			scaled <= MAX_EXACT_INTEGER && scaled >= -MAX_EXACT_INTEGER)
			operands.out[row] = Float8GetDatum((float8) (int64) scaled / divisors[Max(0, -decimal.exponent)]);
		else
			rest[nrest++] = row;
	}
	return nrest;
}

#define DEFINE_INTEGER_OPERATOR(name, type, overflows) \
	static int name(SfoptShortcut *shortcut, SfoptOperands operands, SfoptSelection rows, uint16 *rest) \
	{ \
		int nrest = 0; \
		sfopt_foreach_row(row, rows) \
		{ \
			type result; \
			if (unlikely(overflows((type) operands.left[row], (type) operands.right[row], &result))) \
				rest[nrest++] = row; \
			else \
				operands.out[row] = Int64GetDatum(result); \
		} \
		return nrest; \
	}

DEFINE_INTEGER_OPERATOR(add_int4, int32, pg_add_s32_overflow)
DEFINE_INTEGER_OPERATOR(subtract_int4, int32, pg_sub_s32_overflow)
DEFINE_INTEGER_OPERATOR(multiply_int4, int32, pg_mul_s32_overflow)
DEFINE_INTEGER_OPERATOR(add_int8, int64, pg_add_s64_overflow)
DEFINE_INTEGER_OPERATOR(subtract_int8, int64, pg_sub_s64_overflow)
DEFINE_INTEGER_OPERATOR(multiply_int8, int64, pg_mul_s64_overflow)

/* NULL unless the expression is a constant with a value. */
const char *
sfopt_constant_text(Expr *expr)
{
	Const *constant = (Const *) sfopt_strip_relabel(expr);

	return IsA(constant, Const) && !constant->constisnull ? TextDatumGetCString(constant->constvalue) : NULL;
}

SfoptShortcut *
sfopt_find_shortcut(FunctionCallInfo call, List *args)
{
	static struct
	{
		Oid function;
		SfoptShortcut shortcut;
	} shortcuts[] = {
		{F_INT4_BOOL, {bool_to_int4}},
		{F_INT4_INT2, {widen_int2}},
		{F_INT8_INT2, {widen_int2}},
		{F_INT8_INT4, {widen_int4}},
		{F_FLOAT8_INT2, {int2_to_float8}},
		{F_FLOAT8_INT4, {int4_to_float8}},
		{F_FLOAT8_INT8, {int8_to_float8}},
		{F_FLOAT8_FLOAT4, {float4_to_float8}},
		{F_FLOAT8_NUMERIC, {numeric_to_float8}},
		{F_NUMERIC_INT4, {int4_to_numeric}},
		{F_NUMERIC_INT8, {int8_to_numeric}},
		{F_INT4PL, {add_int4}},
		{F_INT4MI, {subtract_int4}},
		{F_INT4MUL, {multiply_int4}},
		{F_INT8PL, {add_int8}},
		{F_INT8MI, {subtract_int8}},
		{F_INT8MUL, {multiply_int8}},
	};
	SfoptShortcut *found;

	for (size_t i = 0; i < lengthof(shortcuts); i++)
		if (shortcuts[i].function == call->flinfo->fn_oid)
			return &shortcuts[i].shortcut;
	found = sfopt_string_shortcut(call, args);
	return found != NULL ? found : sfopt_calendar_shortcut(call, args);
}
