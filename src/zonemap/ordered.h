/*
 * ordered.h
 *	  Returning rows in the order of a track, best zones first.
 */
#ifndef SFOPT_ZONEMAP_ORDERED_H
#define SFOPT_ZONEMAP_ORDERED_H

#include "zonemap/walk.h"

typedef struct SfoptZoneOrder
{
	Expr *key;
	Oid collation;
	bool descending;
	bool nulls_first;
} SfoptZoneOrder;

typedef struct SfoptOrderedScan SfoptOrderedScan;

extern SfoptOrderedScan *sfopt_ordered_begin(SfoptPredicate *predicate, const SfoptZoneOrder *order, SfoptHeapScan *scan,
											 SfoptScratch *scratch, int64 *fates);
extern bool sfopt_ordered_next(SfoptOrderedScan *ordered, ItemPointer tid);
extern bool sfopt_ordered_next_run(SfoptOrderedScan *ordered, SfoptBlockRun *run);
extern void sfopt_ordered_end(SfoptOrderedScan *ordered);

#endif
