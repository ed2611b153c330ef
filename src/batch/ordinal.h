/*
 * ordinal.h
 *	  Types whose values map to 64-bit integers of the same order.
 *
 * One integer loop can then compare, rank and select all of them.
 */
#ifndef SFOPT_ORDINAL_H
#define SFOPT_ORDINAL_H

#include "utils/float.h"

#include "batch/batch.h"

typedef enum SfoptOrdinalKind
{
	SFOPT_ORDINAL_NONE,
	SFOPT_ORDINAL_BOOL,
	SFOPT_ORDINAL_INT16,
	SFOPT_ORDINAL_INT32,
	SFOPT_ORDINAL_INT64,
	SFOPT_ORDINAL_FLOAT4,
	SFOPT_ORDINAL_FLOAT8,
} SfoptOrdinalKind;

/* What a comparison operator accepts, as a set of these. */
#define SFOPT_LESS 1
#define SFOPT_EQUAL 2
#define SFOPT_GREATER 4

extern SfoptOrdinalKind sfopt_ordinal_kind(Oid type);
extern bool sfopt_is_integer_type(Oid type);
extern bool sfopt_compares_as_ordinals(Oid left_type, Oid right_type);
extern int sfopt_comparison_outcomes(Oid opno, Oid family);
extern int sfopt_ordinal_comparison(Oid opno, SfoptOrdinalKind *left, SfoptOrdinalKind *right);
extern const int64 *sfopt_ordinals(SfoptOrdinalKind kind, const Datum *values,
								   SfoptSelection rows, int64 *out);

/* As in SQL, the two zeros are equal, and all NaNs are one value above the rest. */
static inline int64
sfopt_float_ordinal(float8 value)
{
	int64 bits;

	if (isnan(value))
		return PG_INT64_MAX;
	memcpy(&bits, &value, sizeof(bits));
	return bits < 0 ? PG_INT64_MIN - bits : bits;
}

static pg_attribute_always_inline int64
sfopt_ordinal(SfoptOrdinalKind kind, Datum value)
{
	switch (kind)
	{
		case SFOPT_ORDINAL_BOOL:
			return DatumGetBool(value);
		case SFOPT_ORDINAL_INT16:
			return DatumGetInt16(value);
		case SFOPT_ORDINAL_INT32:
			return DatumGetInt32(value);
		case SFOPT_ORDINAL_FLOAT4:
			return sfopt_float_ordinal(DatumGetFloat4(value));
		case SFOPT_ORDINAL_FLOAT8:
			return sfopt_float_ordinal(DatumGetFloat8(value));
		default:
			return DatumGetInt64(value);
	}
}

/* A value that has this ordinal. */
static inline Datum
sfopt_ordinal_value(SfoptOrdinalKind kind, int64 ordinal)
{
	int64 bits = ordinal < 0 ? PG_INT64_MIN - ordinal : ordinal;
	float8 number;

	if (kind != SFOPT_ORDINAL_FLOAT4 && kind != SFOPT_ORDINAL_FLOAT8)
		return Int64GetDatum(ordinal);
	memcpy(&number, &bits, sizeof(number));
	if (ordinal == PG_INT64_MAX)
		number = get_float8_nan();
	return kind == SFOPT_ORDINAL_FLOAT4 ? Float4GetDatum((float4) number) : Float8GetDatum(number);
}

/* SFOPT_LESS, SFOPT_EQUAL or SFOPT_GREATER. */
static inline int
sfopt_outcome(int64 left, int64 right)
{
	return 1 << ((left >= right) + (left > right));
}

#endif
