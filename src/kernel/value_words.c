/*
 * value_words.c
 *	  Storing the values of a group, as 64-bit words of the same order where possible.
 *
 * For integers and floats every item is such a word.  For other types a word is
 * even, and an odd one gives the size of a value that follows in its own form.
 * Everyday numerics and intervals are words; of equal ones that print
 * differently, the lowest bits tell which it was.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/timestamp.h"

#include "batch/decimal.h"
#include "kernel/values.h"

/* A numeric's word holds its weight, four digits and its display scale. */
#define WORD_DIGITS 4
#define WORD_MANTISSA INT64CONST(10000000000000000)
#define MAX_WORD_WEIGHT 12
#define WORD_SCALES 16

#define MAX_WORD_DAYS (1 << 24)

void
sfopt_values_choose_codec(SfoptValues *values, const SfoptKernelSpec *spec)
{
	values->ordinal = sfopt_ordinal_kind(spec->type);
	if (OidIsValid(spec->order))
		values->codec = SFOPT_CODEC_NONE;
	else if (spec->type == FLOAT4OID || spec->type == FLOAT8OID)
		values->codec = SFOPT_CODEC_FLOAT;
	else if (values->ordinal != SFOPT_ORDINAL_NONE)
		values->codec = SFOPT_CODEC_INTEGER;
	else if (spec->type == NUMERICOID)
		values->codec = SFOPT_CODEC_NUMERIC;
	else
		values->codec = spec->type == INTERVALOID ? SFOPT_CODEC_INTERVAL : SFOPT_CODEC_NONE;
}

static bool
has_only_words(const SfoptValues *values)
{
	return values->codec == SFOPT_CODEC_INTEGER || values->codec == SFOPT_CODEC_FLOAT;
}

/* Like the ordinal, but with room for -0 just below 0. */
static inline int64
encode_float(float8 value)
{
	return sfopt_float_ordinal(value) - (signbit(value) && !isnan(value));
}

static inline bool
encode_numeric(Datum value, int64 *word)
{
	SfoptDecimal decimal;
	int ndigits;
	int64 magnitude;

	if (!sfopt_decimal_read(value, &decimal))
		return false;
	ndigits = decimal.integer_digits - decimal.exponent;
	if (ndigits > WORD_DIGITS || abs(decimal.integer_digits) > MAX_WORD_WEIGHT || decimal.scale >= WORD_SCALES)
		return false;
	magnitude = llabs((int64) decimal.digits) * (int64) sfopt_decimal_powers[WORD_DIGITS - ndigits];
	if (magnitude != 0)
		magnitude += (decimal.integer_digits + MAX_WORD_WEIGHT) * WORD_MANTISSA;
	*word = (decimal.digits < 0 ? -magnitude : magnitude) * WORD_SCALES + decimal.scale;
	return true;
}

static Datum
decode_numeric(int64 word)
{
	int scale = (int) (word & (WORD_SCALES - 1));
	int64 number = (word - scale) / WORD_SCALES;
	int integer_digits = (int) llabs(number / WORD_MANTISSA) - MAX_WORD_WEIGHT;

	return sfopt_decimal_to_numeric(number % WORD_MANTISSA, WORD_DIGITS - integer_digits, scale);
}

/* Takes a length in hours alone, or in days and less than a day. */
static inline bool
encode_interval(const Interval *interval, int64 *word)
{
	int64 length;

	if (interval->month != 0 || interval->day > MAX_WORD_DAYS || interval->day < -MAX_WORD_DAYS ||
		interval->time > MAX_WORD_DAYS * USECS_PER_DAY || interval->time < -MAX_WORD_DAYS * USECS_PER_DAY)
		return false;
	length = interval->day * USECS_PER_DAY + interval->time;
	if (interval->day != 0 && interval->day != length / USECS_PER_DAY)
		return false;
	*word = length * 2 + (interval->day != 0);
	return true;
}

static Datum
decode_interval(int64 word)
{
	Interval *interval = palloc0(sizeof(Interval));
	int64 length = (word - (word & 1)) / 2;

	interval->day = (word & 1) ? (int32) (length / USECS_PER_DAY) : 0;
	interval->time = length - interval->day * USECS_PER_DAY;
	return IntervalPGetDatum(interval);
}

/* The value of a word, in the current context. */
Datum
sfopt_values_decode(const SfoptValues *values, int64 word)
{
	switch (values->codec)
	{
		case SFOPT_CODEC_FLOAT:
			if (word == -1)
				return values->ordinal == SFOPT_ORDINAL_FLOAT4 ? Float4GetDatum(-0.0F) : Float8GetDatum(-0.0);
			return sfopt_ordinal_value(values->ordinal, word + (word < 0));
		case SFOPT_CODEC_NUMERIC:
			return decode_numeric(word / 2);
		case SFOPT_CODEC_INTERVAL:
			return decode_interval(word / 2);
		default:
			return Int64GetDatum(word);
	}
}

static inline void
append_word(SfoptKernel *kernel, SfoptCollection *collection, int64 word)
{
	int64 *place = (int64 *) sfopt_collection_append(kernel->host, collection, sizeof(int64));

	*place = word;
	__builtin_prefetch(place + 8, 1);
}

static void
append_value(SfoptKernel *kernel, SfoptCollection *collection, Datum value)
{
	const SfoptValues *values = kernel->data;
	Size size;
	int64 *item;

	if (values->length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	size = values->by_value ? sizeof(Datum) : datumGetSize(value, false, values->length);
	item = (int64 *) sfopt_collection_append(kernel->host, collection, sizeof(int64) + TYPEALIGN(sizeof(int64), size));
	item[TYPEALIGN(sizeof(int64), size) / sizeof(int64)] = 0;
	item[0] = (int64) TYPEALIGN(sizeof(int64), size) + 1;
	memcpy(item + 1, values->by_value ? (char *) &value : DatumGetPointer(value), size);
}

void
sfopt_values_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	const SfoptValues *values = kernel->data;
	const Datum *input = args[0].values;
	uint16 row_storage[SFOPT_BATCH_ROWS];
	int64 word_storage[SFOPT_BATCH_ROWS];
	int64 word;

	rows = sfopt_select_nulls(args[0], false, rows, row_storage);
	if (values->codec == SFOPT_CODEC_INTEGER)
	{
		const int64 *words = sfopt_ordinals(values->ordinal, input, rows, word_storage);

		sfopt_foreach_row(row, rows)
			append_word(kernel, sfopt_target(targets, row), words[row]);
		return;
	}
	sfopt_foreach_row(row, rows)
	{
		if (values->codec == SFOPT_CODEC_FLOAT)
			append_word(kernel, sfopt_target(targets, row),
						encode_float(values->ordinal == SFOPT_ORDINAL_FLOAT4 ? DatumGetFloat4(input[row]) : DatumGetFloat8(input[row])));
		else if ((values->codec == SFOPT_CODEC_NUMERIC && encode_numeric(input[row], &word)) ||
				 (values->codec == SFOPT_CODEC_INTERVAL && encode_interval(DatumGetIntervalP(input[row]), &word)))
			append_word(kernel, sfopt_target(targets, row), word * 2);
		else
			append_value(kernel, sfopt_target(targets, row), input[row]);
	}
}

/*
 * A block of words that all fit in 32 bits is saved at that width.  It gets an
 * extra byte, by which its size tells it from a block that is saved as it is.
 */
void
sfopt_values_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	SfoptCollectionReader reader = sfopt_collection_reader(kernel->host, state);
	const int64 *words;
	Size size;

	while ((words = (const int64 *) sfopt_collection_read(&reader, &size)) != NULL)
	{
		int32 narrow[SFOPT_BATCH_ROWS + 1];
		Size count = size / sizeof(int64);
		uint64 lost = ((SfoptValues *) kernel->data)->codec != SFOPT_CODEC_INTEGER;

		for (Size i = 0, end = lost ? 0 : count; i < end; i++)
		{
			narrow[i] = (int32) words[i];
			lost |= narrow[i] ^ words[i];
		}
		if (lost != 0)
			writer->write(writer, words, size);
		else
		{
			narrow[count] = 0;
			writer->write(writer, narrow, count * sizeof(int32) + 1);
		}
	}
}

void
sfopt_values_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	Size count = size / sizeof(int32);
	int64 *words;

	if (size % sizeof(int32) == 0)
	{
		sfopt_collection_merge(kernel, state, piece, size);
		return;
	}
	words = (int64 *) sfopt_collection_append(kernel->host, state, count * sizeof(int64));
	for (Size i = 0; i < count; i++)
		words[i] = ((const int32 *) piece)[i];
}

static inline const int64 *
next_item(const int64 *item)
{
	return item + 1 + ((*item & 1) ? *item / (int64) sizeof(int64) : 0);
}

/* Returns the number of values, and tells whether all of them are words. */
int64
sfopt_values_survey(SfoptKernel *kernel, SfoptCollection *collection, bool *all_words)
{
	SfoptCollectionReader reader = sfopt_collection_reader(kernel->host, collection);
	int64 nwords = (int64) (sfopt_collection_size(collection) / sizeof(int64));
	int64 count = has_only_words(kernel->data) ? nwords : 0;
	const char *block;
	Size size;

	while (!has_only_words(kernel->data) && (block = sfopt_collection_read(&reader, &size)) != NULL)
		for (const int64 *item = (const int64 *) block; item < (const int64 *) (block + size); item = next_item(item))
			count++;
	*all_words = count == nwords;
	return count;
}

/*
 * Reads the next block's values, at most a batch, and returns their number or
 * zero at the end.  They point into the block, or into the current context.
 */
int
sfopt_values_read(SfoptKernel *kernel, SfoptCollectionReader *reader, Datum *out)
{
	const SfoptValues *values = kernel->data;
	Size size = 0;
	const char *block = sfopt_collection_read(reader, &size);
	int count = 0;

	if (block == NULL)
		return 0;
	for (const int64 *item = (const int64 *) block; item < (const int64 *) (block + size);)
	{
		bool is_word = has_only_words(values) || !(*item & 1);

		out[count++] = is_word ? sfopt_values_decode(values, *item) : sfopt_read_datum(item + 1, values->by_value);
		item = is_word ? item + 1 : next_item(item);
	}
	return count;
}
