/*
 * decimal.h
 *	  Numerics of everyday size, as scaled 128-bit integers.
 *
 * This reads and writes numeric's short storage format, which pg_upgrade keeps
 * stable: a 16-bit header with sign, display scale and weight, then digits in
 * base 10,000.  A "fraction" here is a number of such digits after the point.
 */
#ifndef SFOPT_DECIMAL_H
#define SFOPT_DECIMAL_H

#include "batch/batch.h"

#define SFOPT_DECIMAL_BASE 10000
#define SFOPT_DECIMAL_MAX_DIGITS 9 /* an int128 holds any number of this many */
#define SFOPT_DECIMAL_MAX_FRACTION 6

#define SFOPT_DECIMAL_FORMAT_MASK 0xC000
#define SFOPT_DECIMAL_SHORT 0x8000
#define SFOPT_DECIMAL_NEGATIVE 0x2000
#define SFOPT_DECIMAL_SCALE_SHIFT 7
#define SFOPT_DECIMAL_SCALE_MASK 0x3F
#define SFOPT_DECIMAL_WEIGHT_MASK 0x7F

typedef struct SfoptDecimal
{
	int128 digits; /* the number is digits * base^exponent */
	int exponent;
	int integer_digits;
	int scale; /* in decimal places, as displayed */
} SfoptDecimal;

/* A running total.  Starts as zeros. */
typedef struct SfoptDecimalSum
{
	int128 value; /* the total times base^fraction */
	int16 fraction;
	int16 scale; /* at which it is shown */
} SfoptDecimalSum;

extern const int128 sfopt_decimal_powers[SFOPT_DECIMAL_MAX_DIGITS + 1];

extern Datum sfopt_decimal_to_numeric(int128 value, int fraction, int scale);
extern bool sfopt_decimal_sum_rescale(SfoptDecimalSum *sum, int scale);
extern bool sfopt_decimal_sum_merge(SfoptDecimalSum *sum, SfoptDecimalSum other);

static inline int
sfopt_decimal_fraction(int scale)
{
	return (scale + 3) / 4;
}

/* Returns false for NaN, infinities, and numbers that are toasted or too long. */
static pg_attribute_always_inline bool
sfopt_decimal_read(Datum numeric, SfoptDecimal *decimal)
{
	const char *varlena = DatumGetPointer(numeric);
	const char *data = VARDATA_ANY(varlena);
	int ndigits = (int) (VARSIZE_ANY_EXHDR(varlena) / sizeof(int16)) - 1;
	uint16 header;
	uint16 digit;
	uint64 head = 0;
	int i = 1;

	if (unlikely(!sfopt_is_inline(varlena) || ndigits > SFOPT_DECIMAL_MAX_DIGITS))
		return false;
	memcpy(&header, data, sizeof(header));
	if (unlikely((header & SFOPT_DECIMAL_FORMAT_MASK) != SFOPT_DECIMAL_SHORT))
		return false;

	for (; i <= Min(ndigits, 4); i++)
	{
		memcpy(&digit, data + i * sizeof(digit), sizeof(digit));
		head = head * SFOPT_DECIMAL_BASE + digit;
	}
	decimal->digits = head;
	for (; i <= ndigits; i++)
	{
		memcpy(&digit, data + i * sizeof(digit), sizeof(digit));
		decimal->digits = decimal->digits * SFOPT_DECIMAL_BASE + digit;
	}
	if (header & SFOPT_DECIMAL_NEGATIVE)
		decimal->digits = -decimal->digits;

	/* The weight is a seven-bit signed number. */
	decimal->integer_digits = ((int8) (header << 1) >> 1) + 1;
	decimal->exponent = decimal->integer_digits - ndigits;
	decimal->scale = (header >> SFOPT_DECIMAL_SCALE_SHIFT) & SFOPT_DECIMAL_SCALE_MASK;
	return true;
}

/* The number times base^fraction, if that is a whole number that fits. */
static pg_attribute_always_inline bool
sfopt_decimal_scale(const SfoptDecimal *decimal, int fraction, int128 *scaled)
{
	if (unlikely(decimal->exponent + fraction < 0 || decimal->integer_digits + fraction > SFOPT_DECIMAL_MAX_DIGITS))
		return false;
	*scaled = decimal->digits * sfopt_decimal_powers[decimal->exponent + fraction];
	return true;
}

/* Returns false, having added nothing, if the number or the result does not fit. */
static pg_attribute_always_inline bool
sfopt_decimal_sum_add(SfoptDecimalSum *sum, Datum numeric)
{
	SfoptDecimal decimal;
	int128 scaled;
	int128 total = 0;

	if (unlikely(!sfopt_decimal_read(numeric, &decimal) ||
				 (decimal.scale > sum->scale && !sfopt_decimal_sum_rescale(sum, decimal.scale)) ||
				 !sfopt_decimal_scale(&decimal, sum->fraction, &scaled) || __builtin_add_overflow(sum->value, scaled, &total)))
		return false;
	sum->value = total;
	return true;
}

static inline Datum
sfopt_decimal_sum_numeric(const SfoptDecimalSum *sum)
{
	return sfopt_decimal_to_numeric(sum->value, sum->fraction, sum->scale);
}

#endif
