/*
 * call.h
 *	  What the node makes of one aggregate in a query.
 */
#ifndef SFOPT_CALL_H
#define SFOPT_CALL_H

#include "kernel/kernel.h"

typedef struct SfoptPivot SfoptPivot;

/* How the result comes from the cells. */
typedef enum SfoptForm
{
	SFOPT_FORM_SIMPLE,	   /* the kernel finishes one cell */
	SFOPT_FORM_RATIO,	   /* majority_ratio: one count over another */
	SFOPT_FORM_ARRAY,	   /* pivot_sum and its kin: a cell for each key */
	SFOPT_FORM_CONTINUOUS, /* percentile_cont */
	SFOPT_FORM_DISCRETE,   /* percentile_disc */
	SFOPT_FORM_MODE,
	SFOPT_FORM_MEDIAN, /* sfopt.median */
} SfoptForm;

typedef struct SfoptCall
{
	Aggref *aggref; /* NULL for what the node needs only for itself */
	SfoptForm form;
	const SfoptKernelClass *kernel; /* NULL if only stock can run it */
	SfoptKernelSpec spec;
	List *args;
	Expr *filter;
	bool ignores_nulls; /* a row whose first argument is NULL is as good as none */
	bool descending;	/* a percentile counts from the end of the kernel's order */
	Expr *keys;			/* of SFOPT_FORM_ARRAY */

	/*
	 * With a pivot, the above applies only to rows whose subject is among these
	 * constants: Consts and Params, each a value or an array of values.
	 */
	SfoptPivot *pivot;
	List *values;
	List *arrays;
	bool matches_null;
	Const *otherwise;		 /* the argument for all other rows, or NULL if they do not count */
	bool skips_null_subject; /* "all other rows" leaves out those with a NULL subject */
} SfoptCall;

extern SfoptCall *sfopt_call_create(Aggref *aggref, bool fixed_params);
extern SfoptCall *sfopt_count_call(Expr *filter);
extern SfoptCall *sfopt_first_call(Expr *value);
extern void sfopt_call_set_args(SfoptCall *call, List *args);
extern bool sfopt_same_computation(const SfoptCall *a, const SfoptCall *b);

#endif
