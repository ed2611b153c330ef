/*
 * sets.h
 *	  ROLLUP, CUBE and GROUPING SETS.
 */
#ifndef SFOPT_SETS_H
#define SFOPT_SETS_H

#include "group/node.h"
#include "planner/path.h"

typedef struct SfoptGroupingSet
{
	Bitmapset *refs; /* of its keys, as GROUPING() names them */
	uint64 keys;	 /* the same, by position */
	int copies;		 /* how often the query lists it */
} SfoptGroupingSet;

typedef struct SfoptGroupingSets
{
	int nkeys; /* without the number of the set */
	int count;
	SfoptGroupingSet *sets;
	SfoptVector number;
	SfoptVector nothing;
} SfoptGroupingSets;

/* For the planner. */
extern SfoptReason sfopt_offer_sets(PlannerInfo *root, SfoptOffer *offer, List **description);

/* For the executor. */
extern SfoptGroupingSets *sfopt_sets_create(List *description);
extern void sfopt_sets_mask(SfoptGroupingSets *sets, int number, int nrows, SfoptColumn *keys);
extern void sfopt_sets_add_total(SfoptGroupingSets *sets, SfoptTable *table);
extern const SfoptGroupingSet *sfopt_set_of_group(const SfoptGroupingSets *sets, const SfoptTable *table, uint32 group);
extern Datum sfopt_grouping_value(const SfoptGroupingSet *set, const GroupingFunc *function);

#endif
