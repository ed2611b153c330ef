/*
 * assume.h
 *	  What an expression can yield for a row that is far from the front of its partition.
 */
#ifndef SFOPT_ASSUME_H
#define SFOPT_ASSUME_H

#include "nodes/pathnodes.h"

/* What is taken to be known about the row: one of three things. */
typedef struct SfoptAssumption
{
	PlannerInfo *root;

	/* The rank by this function is from lowest to highest, counted from the parameter if there is one. */
	Oid function;
	Param *origin;
	double lowest;
	double highest;

	/* The argument of this window function is NULL, or else compares with its result in this way. */
	WindowFunc *extreme;
	int outcome;

	WindowFunc *not_null;
} SfoptAssumption;

/* Consts among which the value must be, or NIL if it could be anything. */
extern List *sfopt_possible_values(Expr *expr, const SfoptAssumption *assumption);
extern bool sfopt_never_holds(Expr *condition, const SfoptAssumption *assumption);
extern bool sfopt_always_holds(Expr *condition, const SfoptAssumption *assumption);

#endif
