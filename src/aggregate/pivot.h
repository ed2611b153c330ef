/*
 * pivot.h
 *	  Finding the pivots among a query's aggregates.
 *
 * The planner uses this to cost the node, and the executor to lay it out.
 */
#ifndef SFOPT_PIVOT_H
#define SFOPT_PIVOT_H

#include "aggregate/call.h"

/* The items of a range. */
typedef enum SfoptRangeIndex
{
	SFOPT_RANGE_LOW,
	SFOPT_RANGE_HIGH,
	SFOPT_RANGE_HAS_LOW, /* Boolean: the bound itself is in the range */
	SFOPT_RANGE_HAS_HIGH,
} SfoptRangeIndex;

/* An expression that several aggregates compare with constants. */
struct SfoptPivot
{
	Expr *subject;
	Oid equality; /* between two values of the subject's type; none if the tests are ranges */
	Oid collation;
	List *bounds;			  /* of those ranges */
	const SfoptPivot *parent; /* if set, only rows that pass a test of that one come here */
	int ncalls;

	/* For choosing among pivots. */
	bool always_evaluated;
	Bitmapset *constants_seen; /* by hash */
};

extern bool sfopt_same_pivot(const SfoptPivot *a, const SfoptPivot *b);
extern List *sfopt_find_pivots(List *calls);

#endif
