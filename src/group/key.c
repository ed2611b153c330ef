/*
 * key.c
 *	  Grouping keys, encoded as a few 64-bit words.
 *
 * The encoding follows from the equality operator, not from the type:
 *
 *	integer		one word
 *	uuid		two words
 *	string		two to six words, as its usual length suggests, for bytewise
 *				equality.  They form a varlena with a one-byte header, padded
 *				with zeros.  A string that is too long for that is indirect, and
 *				has zero where that header would be.
 *	generic		one word, always indirect, by the operator's own functions
 *
 * A NULL has zero words.  Integers and uuids can be zero anyway, so they also
 * set a bit in the key's first word.  An integer that is the whole key does
 * without that word, and leaves it to the table to keep NULL apart.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "batch/expr.h"
#include "group/key.h"

#define STRING_BYTES (2 * sizeof(uint64))
#define MAX_STRING_BYTES (3 * STRING_BYTES)

typedef enum KeyEncoding
{
	KEY_INTEGER,
	KEY_UUID,
	KEY_STRING,
	KEY_GENERIC,
} KeyEncoding;

/* A collation that is not deterministic hashes a string by way of its sort key, so recent short ones are remembered. */
#define KNOWN_HASHES 1024

typedef struct KnownHash
{
	uint64 string[2];
	uint32 hash;
} KnownHash;

struct SfoptKeyColumn
{
	KeyEncoding encoding;
	int word; /* not counting the word of NULL flags */
	int nwords;
	int indirect; /* position among the indirect Datums */
	int16 length;
	bool by_value;
	Oid collation;
	FmgrInfo hash;
	FmgrInfo equal;
	Datum *values;	  /* the indirect values of the batch, detoasted */
	KnownHash *known; /* for strings whose hash is costly */
};

SfoptKeys *
sfopt_keys_create(int ncolumns)
{
	SfoptKeys *keys = palloc0(sizeof(SfoptKeys));

	keys->columns = palloc0(ncolumns * sizeof(SfoptKeyColumn));
	keys->words = palloc(0);
	return keys;
}

static KeyEncoding
choose_encoding(Oid function, Oid collation)
{
	bool bytewise = OidIsValid(collation) && get_collation_isdeterministic(collation);

	switch (function)
	{
		case F_BOOLEQ:
		case F_CASH_EQ:
		case F_CHAREQ:
		case F_DATE_EQ:
		case F_ENUM_EQ:
		case F_INT2EQ:
		case F_INT4EQ:
		case F_INT8EQ:
		case F_OIDEQ:
		case F_TIME_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
			return KEY_INTEGER;
		case F_UUID_EQ:
			return KEY_UUID;
		case F_BYTEAEQ:
			return KEY_STRING;
		case F_TEXTEQ:
			return bytewise ? KEY_STRING : KEY_GENERIC;
		default:
			return KEY_GENERIC;
	}
}

static int
count_words(KeyEncoding encoding, int width)
{
	if (encoding == KEY_STRING && width <= (int) MAX_STRING_BYTES)
		return (int) (Max(STRING_BYTES, Min(width + width / 8 + sizeof(uint64), MAX_STRING_BYTES)) / sizeof(uint64));
	return encoding == KEY_UUID || encoding == KEY_STRING ? 2 : 1;
}

/* Adds a column that is compared by a hashable equality operator.  width is that of its usual value, or zero. */
void
sfopt_keys_add(SfoptKeys *keys, Oid type, Oid equality, Oid collation, int width)
{
	SfoptKeyColumn *column = &keys->columns[keys->ncolumns++];
	Oid function = get_opcode(equality);
	bool has_flag;
	bool needs_null_word;

	sfopt_check_execute(function, GetUserId());
	get_typlenbyval(type, &column->length, &column->by_value);
	column->encoding = choose_encoding(function, collation);
	column->collation = collation;
	column->word = keys->nwords - keys->has_null_word;
	has_flag = column->encoding == KEY_INTEGER || column->encoding == KEY_UUID;
	needs_null_word = keys->has_null_word || keys->is_lone_integer || has_flag;
	keys->is_lone_integer = keys->ncolumns == 1 && column->encoding == KEY_INTEGER;
	keys->has_null_word = needs_null_word && !keys->is_lone_integer;
	column->nwords = count_words(column->encoding, width);
	keys->nwords = keys->has_null_word + column->word + column->nwords;

	/* A lookup by a lone integer reads ahead. */
	pfree(keys->words);
	keys->words = palloc_extended(keys->nwords * sizeof(uint64) * (SFOPT_BATCH_ROWS + SFOPT_PREFETCH_ROWS),
								  keys->is_lone_integer ? MCXT_ALLOC_ZERO : 0);
	if (has_flag)
		return;

	column->indirect = keys->nindirect++;
	column->values = palloc(SFOPT_BATCH_ROWS * sizeof(Datum));
	fmgr_info(function, &column->equal);
	if (column->encoding == KEY_GENERIC)
	{
		Oid hash;

		if (!get_op_hash_functions(equality, &hash, NULL))
			elog(ERROR, "operator %u has no hash function", equality);
		fmgr_info(hash, &column->hash);
		keys->has_generic = true;
		if (column->length == -1 && OidIsValid(collation) && !get_collation_isdeterministic(collation))
			column->known = palloc0(KNOWN_HASHES * sizeof(KnownHash));
	}
}

static void
encode_integers(const SfoptKeyColumn *column, const Datum *values, int nrows, uint64 *words, int stride)
{
	int unused_bits = 64 - 8 * column->length;

	/* The bits above a narrow value depend on where its Datum was made. */
	for (int row = 0; row < nrows; row++, words += stride)
		*words = (int64) (values[row] << unused_bits) >> unused_bits;
}

static void
encode_uuids(SfoptColumn input, int nrows, uint64 *words, int stride)
{
	for (int row = 0; row < nrows; row++, words += stride)
		if (!input.nulls[row])
			memcpy(words, DatumGetPointer(input.values[row]), UUID_LEN);
}

static uint64
hash_long_string(const char *bytes, Size length)
{
	uint64 block[3] = {length};

	for (Size done = 0; done < length; done += STRING_BYTES)
	{
		memcpy(&block[1], bytes + Min(done, length - STRING_BYTES), STRING_BYTES);
		block[1] ^= block[0];
		block[0] = sfopt_hash_words(&block[1], 2);
	}
	return block[0];
}

/* Handles any string.  Returns whether it is indirect. */
static bool
encode_string(const SfoptKeyColumn *column, int row, Datum datum, uint64 *words)
{
	struct varlena *string = PG_DETOAST_DATUM_PACKED(datum);
	Size length = VARSIZE_ANY_EXHDR(string);

	words[0] = words[1] = 0;
	if (length + VARHDRSZ_SHORT <= column->nwords * sizeof(uint64))
	{
		SET_VARSIZE_SHORT(words, length + VARHDRSZ_SHORT);
		memcpy(VARDATA_SHORT(words), VARDATA_ANY(string), length);
		return false;
	}
	words[1] = hash_long_string(VARDATA_ANY(string), length) | 1;
	column->values[row] = PointerGetDatum(string);
	return true;
}

/* Copies more than STRING_BYTES, in three pieces that may overlap. */
static inline void
copy_medium_string(const char *string, Size size, uint64 *words)
{
	Size last = size - STRING_BYTES;
	Size middle = Min(last, STRING_BYTES);

	memcpy(words, string, STRING_BYTES);
	memcpy((char *) words + middle, string + middle, STRING_BYTES);
	memcpy((char *) words + last, string + last, STRING_BYTES);
}

static bool
encode_strings(const SfoptKeyColumn *column, SfoptColumn input, int nrows, uint64 *words, int stride)
{
	Size capacity = column->nwords * sizeof(uint64);
	bool has_indirect = false;

	for (int word = 2; word < column->nwords; word++)
		for (int row = 0; row < nrows; row++)
			words[row * stride + word] = 0;
	for (int row = 0; row < nrows; row++, words += stride)
	{
		const char *string = DatumGetPointer(input.values[row]);

		if (input.nulls[row])
			continue;

		/* A TOAST pointer looks like a short varlena of size zero. */
		if (likely(VARATT_IS_SHORT(string) && (Size) VARSIZE_SHORT(string) - 1 < STRING_BYTES))
			sfopt_load_padded(string, VARSIZE_SHORT(string), words);
		else if (VARATT_IS_SHORT(string) && (Size) VARSIZE_SHORT(string) - 1 < capacity)
			copy_medium_string(string, VARSIZE_SHORT(string), words);
		else
			has_indirect |= encode_string(column, row, input.values[row], words);
	}
	return has_indirect;
}

static uint32
hash_generic(SfoptKeyColumn *column, Datum value)
{
	const char *bytes = DatumGetPointer(value);
	uint64 string[2];
	KnownHash *known;

	if (column->known == NULL || !VARATT_IS_SHORT(bytes) || VARSIZE_SHORT(bytes) > STRING_BYTES)
		return DatumGetUInt32(FunctionCall1Coll(&column->hash, column->collation, value));
	sfopt_load_padded(bytes, VARSIZE_SHORT(bytes), string);
	known = &column->known[sfopt_hash_words(string, 2) % KNOWN_HASHES];
	if (memcmp(known->string, string, sizeof(string)) != 0)
		*known = (KnownHash){{string[0], string[1]}, DatumGetUInt32(FunctionCall1Coll(&column->hash, column->collation, value))};
	return known->hash;
}

static void
encode_generic(SfoptKeyColumn *column, SfoptColumn input, int nrows, uint64 *words, int stride)
{
	for (int row = 0; row < nrows; row++, words += stride)
	{
		Datum value = input.values[row];

		if (input.nulls[row])
			continue;
		if (column->length == -1)
			value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
		column->values[row] = value;
		*words = (uint64) hash_generic(column, value) << 1 | 1;
		CHECK_FOR_INTERRUPTS();
	}
}

static void
encode_nulls(SfoptKeys *keys, int number, const bool *nulls, int nrows)
{
	const SfoptKeyColumn *column = &keys->columns[number];
	int first = column->word + keys->has_null_word;
	int last = first + (column->nwords > 1); /* any further words are zero already */
	uint64 flag = keys->has_null_word ? UINT64CONST(1) << number : 0;
	int stride = keys->nwords;
	uint64 *key = keys->words;

	for (int row = 0; row < nrows; row++, key += stride)
	{
		uint64 keep = (uint64) nulls[row] - 1;

		key[first] &= keep;
		key[last] &= keep;
		key[0] |= flag & ~keep;
	}
}

static pg_attribute_always_inline void
hash_keys(SfoptKeys *keys, int nwords, int nrows)
{
	const uint64 *words = keys->words;

	for (int row = 0; row < nrows; row++, words += nwords)
		keys->hashes[row] = sfopt_hash_words(words, nwords);
}

/* Sets the hashes of the batch that was encoded last. */
void
sfopt_keys_hash(SfoptKeys *keys, int nrows)
{
	if (keys->nwords == 1)
		hash_keys(keys, 1, nrows);
	else if (keys->nwords == 2)
		hash_keys(keys, 2, nrows);
	else
		hash_keys(keys, keys->nwords, nrows);
}

/* Sets the words for a batch whose first columns are the key. */
void
sfopt_keys_encode(SfoptKeys *keys, const SfoptColumn *columns, int nrows)
{
	int stride = keys->nwords;

	keys->has_indirect = false;
	if (keys->has_null_word)
	{
		uint64 *key = keys->words;

		for (int row = 0; row < nrows; row++, key += stride)
			*key = 0;
	}

	for (int i = 0; i < keys->ncolumns; i++)
	{
		SfoptKeyColumn *column = &keys->columns[i];
		uint64 *words = keys->words + keys->has_null_word + column->word;

		switch (column->encoding)
		{
			case KEY_INTEGER:
				encode_integers(column, columns[i].values, nrows, words, stride);
				break;
			case KEY_UUID:
				encode_uuids(columns[i], nrows, words, stride);
				break;
			case KEY_STRING:
				keys->has_indirect |= encode_strings(column, columns[i], nrows, words, stride);
				break;
			case KEY_GENERIC:
				encode_generic(column, columns[i], nrows, words, stride);
				keys->has_indirect = true;
				break;
		}
		if (sfopt_has_nulls(columns[i]))
			encode_nulls(keys, i, columns[i].nulls, nrows);
	}
	if (keys->is_lone_integer)
		keys->lone_nulls = columns[0].nulls;
}

static inline bool
is_indirect(const SfoptKeys *keys, const SfoptKeyColumn *column, const uint64 *key)
{
	const uint64 *words = key + keys->has_null_word + column->word;

	if (column->encoding == KEY_STRING)
		return words[0] == 0 && words[1] != 0;
	return column->encoding == KEY_GENERIC && words[0] != 0;
}

/* For varlenas that are not toasted. */
static inline bool
same_bytes(const char *left, const char *right)
{
	return VARSIZE_ANY_EXHDR(left) == VARSIZE_ANY_EXHDR(right) && memcmp(VARDATA_ANY(left), VARDATA_ANY(right), VARSIZE_ANY_EXHDR(left)) == 0;
}

/* Given that their words are equal, does this row of the batch have the stored key? */
bool
sfopt_keys_indirect_equal(const SfoptKeys *keys, int row, const uint64 *stored)
{
	for (SfoptKeyColumn *column = keys->columns; column < keys->columns + keys->ncolumns; column++)
	{
		Datum left;
		Datum right;

		if (!is_indirect(keys, column, stored))
			continue;
		left = stored[keys->nwords + column->indirect];
		right = column->values[row];

		/* Identical values are equal under any operator that can group. */
		if (column->length == -1 ? same_bytes(DatumGetPointer(left), DatumGetPointer(right)) : datumIsEqual(left, right, column->by_value, column->length))
			continue;
		if (!DatumGetBool(FunctionCall2Coll(&column->equal, column->collation, left, right)))
			return false;
	}
	return true;
}

/* Completes a stored key whose words were copied from this row of the batch. */
void
sfopt_keys_store_indirect(const SfoptKeys *keys, int row, uint64 *stored, MemoryContext memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);

	for (SfoptKeyColumn *column = keys->columns; column < keys->columns + keys->ncolumns; column++)
		if (is_indirect(keys, column, stored))
			stored[keys->nwords + column->indirect] = datumCopy(column->values[row], column->by_value, column->length);
	MemoryContextSwitchTo(caller);
}

/* For sfopt_table_value(), which knows the NULL of a lone integer. */
Datum
sfopt_keys_decode(const SfoptKeys *keys, const uint64 *stored, int number, bool *isnull)
{
	const SfoptKeyColumn *column = &keys->columns[number];
	const uint64 *words = stored + keys->has_null_word + column->word;

	if (column->encoding == KEY_INTEGER || column->encoding == KEY_UUID)
	{
		*isnull = keys->has_null_word && (stored[0] >> number) & 1;
		return column->by_value ? words[0] : PointerGetDatum(words);
	}
	*isnull = false;
	if (is_indirect(keys, column, stored))
		return stored[keys->nwords + column->indirect];
	*isnull = words[0] == 0;
	return PointerGetDatum(words);
}
