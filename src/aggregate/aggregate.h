/*
 * aggregate.h
 *	  Batched aggregation: pivots, percentiles and plain GROUP BY.
 */
#ifndef SFOPT_AGGREGATE_H
#define SFOPT_AGGREGATE_H

#include "group/node.h"
#include "planner/path.h"

/* The items that the node adds to custom_private. */
typedef enum SfoptAggregateIndex
{
	SFOPT_AGGREGATE_GROUPED = SFOPT_PRIVATE_FEATURE, /* Boolean: there is a GROUP BY, even if no key is left of it */
	SFOPT_AGGREGATE_FIXED_PARAMS,					 /* Boolean: no parameter can change during the query */
	SFOPT_AGGREGATE_SETS,							 /* List: from sfopt_offer_sets(), or NIL */
	SFOPT_AGGREGATE_READS,							 /* List: from sfopt_elements_read() */
} SfoptAggregateIndex;

extern const CustomScanMethods sfopt_aggregate_methods;

extern const char *sfopt_aggregate_pattern(PlannerInfo *root);
extern bool sfopt_shows_input_order(Aggref *aggref);
extern SfoptReason sfopt_match_aggregate(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output,
										 GroupPathExtraData *extra);
extern SfoptReason sfopt_match_distinct(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output);

#endif
