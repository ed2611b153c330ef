/*
 * key.h
 *	  What tells one result from another.
 */
#ifndef SFOPT_CACHE_KEY_H
#define SFOPT_CACHE_KEY_H

#include "common/sha2.h"
#include "nodes/params.h"
#include "nodes/pg_list.h"

typedef struct SfoptDigest
{
	uint8 bytes[PG_SHA256_DIGEST_LENGTH];
} SfoptDigest;

/* The part of a key that is known once a query is analysed. */
typedef struct SfoptQueryKey
{
	SfoptDigest trees;
	List *params;		  /* the numbers of those that it reads */
	List *session_values; /* SQLValueFunctions */
} SfoptQueryKey;

extern SfoptDigest sfopt_digest_trees(const List *trees);
extern char *sfopt_describe_session(void);
extern bool sfopt_result_key(const SfoptQueryKey *query_key, const char *session, ParamListInfo params, SfoptDigest *key);

#endif
