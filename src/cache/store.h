/*
 * store.h
 *	  The results in shared memory.
 */
#ifndef SFOPT_CACHE_STORE_H
#define SFOPT_CACHE_STORE_H

#include "datatype/timestamp.h"

#include "cache/key.h"
#include "cache/versions.h"

/* The part of a result that has a fixed size. */
typedef struct SfoptResultFacts
{
	Oid role;
	SfoptVersion version; /* of the contents of its relations */
	int64 nrows;
	Cost cost;
	double milliseconds;
	TimestampTz stored_at;
	TimestampTz expires_at;

	/* The store fills these in. */
	Size bytes;
	int64 hits;
	TimestampTz last_hit_at;
} SfoptResultFacts;

typedef struct SfoptResult
{
	SfoptResultFacts facts;
	List *relations;
	List *typmods;
	char *query;
	char *rows; /* MinimalTuples, each at an aligned address */
	int rows_size;
} SfoptResult;

extern void sfopt_reserve_results(int kilobytes);
extern void sfopt_require_results(void);
extern Size sfopt_largest_result(void);
extern void sfopt_store_result(const SfoptDigest *key, const SfoptResult *result);
extern SfoptResult *sfopt_find_result(const SfoptDigest *key, Snapshot snapshot, bool is_hit);
extern List *sfopt_list_results(void);
extern void sfopt_clear_results(void);

#endif
