/*
 * offer.h
 *	  What the matchers of the prune-join share.
 */
#ifndef SFOPT_OFFER_H
#define SFOPT_OFFER_H

#include "dedup/dedup.h"

/* The rows to keep: "function() <= value", or "<" if exclusive. */
typedef struct SfoptBound
{
	Oid function;
	Expr *value; /* a Const or a Param */
	bool exclusive;
	int limit;			  /* the highest rank that passes, or a guess at it */
	bool computes_losers; /* the input's expressions run for the other rows too, as they may fail */
} SfoptBound;

extern SfoptBound sfopt_constant_bound(Oid function, int limit);
extern RelOptInfo *sfopt_input_with_paths(const RelOptInfo *input, Path *path, Path *partial_path);
extern const PlannerInfo *sfopt_bounded_cte(const PlannerInfo *root, const RelOptInfo *rel);
extern SfoptReason sfopt_check_dedup(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output);
extern SfoptReason sfopt_offer_prune_join(PlannerInfo *root, SfoptOffer *offer, const SfoptBound *bound);

#endif
