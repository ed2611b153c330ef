/*
 * key.h
 *	  Grouping keys, encoded as a few 64-bit words.
 *
 * Equal keys have equal words, so hashing and most comparing need know nothing
 * of types.  A value that does not fit its words is "indirect": the words hold
 * its hash, and the value itself settles equality.
 */
#ifndef SFOPT_KEY_H
#define SFOPT_KEY_H

#include "batch/batch.h"

/* The NULL flags of a key share one word. */
#define SFOPT_MAX_KEYS 64

/* How far a lookup reads ahead in the hashes, past the end of the batch if need be. */
#define SFOPT_PREFETCH_ROWS 48

typedef struct SfoptKeyColumn SfoptKeyColumn;

typedef struct SfoptKeys
{
	int ncolumns;
	SfoptKeyColumn *columns;
	int nwords;
	int nindirect; /* a stored key has this many Datums after its words */
	bool has_null_word;
	bool is_lone_integer; /* one word, which is zero for NULL too */
	bool has_generic;	  /* some column is hashed by its type's own function */

	/* The batch last encoded. */
	uint64 *words;
	uint64 hashes[SFOPT_BATCH_ROWS + SFOPT_PREFETCH_ROWS];
	bool has_indirect;
	const bool *lone_nulls; /* of a lone integer */
} SfoptKeys;

extern SfoptKeys *sfopt_keys_create(int ncolumns);
extern void sfopt_keys_add(SfoptKeys *keys, Oid type, Oid equality, Oid collation, int width);
extern void sfopt_keys_encode(SfoptKeys *keys, const SfoptColumn *columns, int nrows);
extern void sfopt_keys_hash(SfoptKeys *keys, int nrows);
extern bool sfopt_keys_indirect_equal(const SfoptKeys *keys, int row, const uint64 *stored);
extern void sfopt_keys_store_indirect(const SfoptKeys *keys, int row, uint64 *stored, MemoryContext memory);
extern Datum sfopt_keys_decode(const SfoptKeys *keys, const uint64 *stored, int number, bool *isnull);

static inline Size
sfopt_keys_size(const SfoptKeys *keys)
{
	return (keys->nwords + keys->nindirect) * sizeof(uint64);
}

/* Folds the two halves of a wide product, so that all bits of the result are usable. */
static pg_attribute_always_inline uint64
sfopt_hash_words(const uint64 *words, int nwords)
{
	uint64 hash = UINT64CONST(0x2D358DCCAA6C78A5);

	for (int i = 0; i < nwords; i++)
	{
		uint128 product = (uint128) (hash ^ words[i]) * UINT64CONST(0x9E3779B97F4A7C15);

		hash = (uint64) product ^ (uint64) (product >> 64);
	}
	return hash;
}

#endif
