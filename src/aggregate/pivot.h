/*
 * pivot.h
 *	  Finding the pivots among a query's aggregates.
 *
 * The planner uses this to cost the node, and the executor to lay it out.
 */
#ifndef SFOPT_PIVOT_H
#define SFOPT_PIVOT_H

#include "aggregate/kernel.h"

/* An expression that several aggregates compare with constants. */
typedef struct SfoptPivot
{
	Expr *subject;
	Oid equality; /* between two values of the subject's type */
	Oid collation;
	int ncalls;

	/* For choosing among pivots. */
	bool always_evaluated;
	Bitmapset *constants_seen; /* by hash */
} SfoptPivot;

/* One aggregate. */
typedef struct SfoptCall
{
	Aggref *aggref;
	const SfoptKernelClass *kernel;
	List *args;
	Expr *filter;

	/*
	 * With a pivot, the above applies only to rows whose subject is among the
	 * constants: Consts and Params, each a value or an array of values.
	 */
	SfoptPivot *pivot;
	List *values;
	List *arrays;
	Const *otherwise;		 /* the argument for all other rows, or NULL if they do not count */
	bool skips_null_subject; /* "all other rows" leaves out those with a NULL subject */
} SfoptCall;

extern SfoptCall *sfopt_call_create(Aggref *aggref);
extern List *sfopt_find_pivots(List *calls);

#endif
