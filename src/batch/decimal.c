/*
 * decimal.c
 *	  Numerics of everyday size, as scaled 128-bit integers.
 */
#include "postgres.h"

#include "batch/decimal.h"

#define E16 ((int128) INT64CONST(10000000000000000))

const int128 sfopt_decimal_powers[SFOPT_DECIMAL_MAX_DIGITS + 1] = {
	1, 10000, 100000000, INT64CONST(1000000000000),
	E16, E16 * 10000, E16 * 100000000, E16 *INT64CONST(1000000000000),
	E16 *E16, E16 *E16 * 10000};

/* The numeric value / base^fraction, shown with scale decimal places.  It must need no more. */
Datum
sfopt_decimal_to_numeric(int128 value, int fraction, int scale)
{
	uint16 digits[SFOPT_DECIMAL_MAX_DIGITS + 2];
	uint16 *end = digits + lengthof(digits);
	uint16 *first = end;
	uint128 magnitude = value < 0 ? -(uint128) value : (uint128) value;
	int weight;
	Size size;
	struct varlena *numeric;

	for (; magnitude > PG_UINT64_MAX; magnitude /= SFOPT_DECIMAL_BASE)
		*--first = magnitude % SFOPT_DECIMAL_BASE;
	for (uint64 rest = magnitude; rest > 0; rest /= SFOPT_DECIMAL_BASE)
		*--first = rest % SFOPT_DECIMAL_BASE;
	weight = value == 0 ? 0 : (int) (end - first) - fraction - 1;
	while (end > first && end[-1] == 0)
		end--;
	*--first = SFOPT_DECIMAL_SHORT | (value < 0 ? SFOPT_DECIMAL_NEGATIVE : 0) |
			   scale << SFOPT_DECIMAL_SCALE_SHIFT | (weight & SFOPT_DECIMAL_WEIGHT_MASK);

	size = (end - first) * sizeof(uint16);
	numeric = palloc(VARHDRSZ + size);
	SET_VARSIZE(numeric, VARHDRSZ + size);
	memcpy(VARDATA(numeric), first, size);
	return PointerGetDatum(numeric);
}

/* Makes a sum able to show more decimal places, if it can. */
bool
sfopt_decimal_sum_rescale(SfoptDecimalSum *sum, int scale)
{
	int fraction = sfopt_decimal_fraction(scale);
	int128 limit;

	if (fraction > SFOPT_DECIMAL_MAX_FRACTION)
		return false;
	limit = sfopt_decimal_powers[SFOPT_DECIMAL_MAX_DIGITS - (fraction - sum->fraction)];
	if (fraction > sum->fraction && (sum->value >= limit || sum->value <= -limit))
		return false;
	sum->value *= sfopt_decimal_powers[fraction - sum->fraction];
	sum->fraction = (int16) fraction;
	sum->scale = (int16) scale;
	return true;
}

/* Returns false, having added nothing, if the result does not fit. */
bool
sfopt_decimal_sum_merge(SfoptDecimalSum *sum, SfoptDecimalSum other)
{
	int128 total;

	if ((other.scale > sum->scale && !sfopt_decimal_sum_rescale(sum, other.scale)) ||
		(other.scale < sum->scale && !sfopt_decimal_sum_rescale(&other, sum->scale)) ||
		__builtin_add_overflow(sum->value, other.value, &total))
		return false;
	sum->value = total;
	return true;
}
