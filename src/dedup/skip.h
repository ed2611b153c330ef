/*
 * skip.h
 *	  SfoptSkipScan, which reads the first rows of each key from a B-tree.
 *
 * The index's first columns are its "prefix", and the next are its "sort
 * columns".  The scan returns at least those rows of each prefix that are within
 * a bound on their rank, and a prune-join above it makes the exact choice.
 */
#ifndef SFOPT_SKIP_H
#define SFOPT_SKIP_H

#include "dedup/offer.h"

/* custom_private is a list of these integers, then one of SfoptSkipConditionIndex for each of custom_exprs. */
typedef enum SfoptSkipIndex
{
	SFOPT_SKIP_INDEX,
	SFOPT_SKIP_PREFIX_COLUMNS,
	SFOPT_SKIP_SORT_COLUMNS,
	SFOPT_SKIP_BACKWARD,
	SFOPT_SKIP_MOVES_NULLS, /* the first sort column has its NULLs at the wrong end */
	SFOPT_SKIP_LIMIT,
	SFOPT_SKIP_KEEPS_TIES, /* on the sort columns */
	SFOPT_SKIP_DENSE,	   /* tied rows count as one */
} SfoptSkipIndex;

/* "column operator expression", which the index tests. */
typedef enum SfoptSkipConditionIndex
{
	SFOPT_CONDITION_COLUMN,
	SFOPT_CONDITION_OPERATOR,
	SFOPT_CONDITION_IS_ARRAY,
} SfoptSkipConditionIndex;

/* A path that returns enough of the offer's input, or NULL if no index has the order. */
extern Path *sfopt_skipping_path(PlannerInfo *root, Path *input, const SfoptOffer *offer, const SfoptBound *bound);

#endif
