/*
 * sieve.h
 *	  Dropping most losing rows of a prune-join before they reach its table.
 */
#ifndef SFOPT_SIEVE_H
#define SFOPT_SIEVE_H

#include "dedup/ranking.h"

typedef struct SfoptSieve SfoptSieve;

extern SfoptSieve *sfopt_sieve_create(SfoptNode *node, const SfoptRanking *ranking, Size budget);
extern SfoptSelection sfopt_sieve_apply(SfoptSieve *sieve, SfoptColumn key, SfoptColumn sort_key, int nrows, uint16 *out);
extern bool sfopt_sieve_leaves_few_losers(const SfoptSieve *sieve);
extern void sfopt_sieve_destroy(SfoptSieve *sieve);

#endif
