/*
 * dedup.h
 *	  The prune-join, which finds the first few rows of each key.
 */
#ifndef SFOPT_DEDUP_H
#define SFOPT_DEDUP_H

#include "planner/path.h"

extern const CustomScanMethods sfopt_prune_join_methods;
extern const CustomScanMethods sfopt_skip_scan_methods;

extern SfoptReason sfopt_match_ranking(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output);
extern SfoptReason sfopt_match_distinct_on(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output);
extern SfoptReason sfopt_match_first_rows(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output);
extern void sfopt_offer_skipping_to_keys(PlannerInfo *root, SfoptOffer *offer);
extern void sfopt_bound_shared_ctes(Query *query);
extern void sfopt_offer_unordered(PlannerInfo *root, RelOptInfo *distinct, RelOptInfo *ordered);
extern void sfopt_correct_ranked_rows(PlannerInfo *root, RelOptInfo *subquery);

#endif
