/*
 * aggregate.h
 *	  Batched aggregation: pivots and plain GROUP BY.
 */
#ifndef SFOPT_AGGREGATE_H
#define SFOPT_AGGREGATE_H

#include "group/node.h"
#include "planner/path.h"

/* In custom_private, a Boolean: the query has GROUP BY, even if no key is left of it. */
#define SFOPT_AGGREGATE_GROUPED SFOPT_PRIVATE_FEATURE

extern const CustomScanMethods sfopt_aggregate_methods;

extern SfoptReason sfopt_match_aggregate(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output,
										 GroupPathExtraData *extra);

#endif
