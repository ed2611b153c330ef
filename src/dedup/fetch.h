/*
 * fetch.h
 *	  The second pass of a prune-join: reading the winning rows in page order.
 */
#ifndef SFOPT_FETCH_H
#define SFOPT_FETCH_H

#include "group/node.h"

typedef struct SfoptFetch SfoptFetch;

extern SfoptFetch *sfopt_fetch_create(SfoptNode *node, Size budget);
extern void sfopt_fetch_add(SfoptFetch *fetch, const Datum *addresses, const Datum *ranks, int count);
extern const SfoptBatch *sfopt_fetch_next(SfoptFetch *fetch, const Bitmapset *columns, Datum *ranks);
extern void sfopt_fetch_destroy(SfoptFetch *fetch);

#endif
