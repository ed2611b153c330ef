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

typedef struct SfoptCall SfoptCall;
struct SfoptCall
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
	 * constants, or in these ranges, and that "within" applies to as well.
	 */
	SfoptPivot *pivot;
	List *values;
	List *arrays;
	List *ranges;
	bool matches_null;
	const SfoptCall *within;	 /* a member of the pivot's parent */
	Const *otherwise;			 /* the argument for all other rows, or NULL if they do not count */
	bool skips_null_subject;	 /* "all other rows" leaves out those with a NULL subject */
	Expr *otherwise_filter;		 /* it leaves out those that fail this, too */
	const SfoptCall *background; /* has no pivot, and its state is added to this call's */
};

extern SfoptCall *sfopt_call_create(Aggref *aggref, bool fixed_params);
extern SfoptCall *sfopt_count_call(Expr *filter);
extern SfoptCall *sfopt_first_call(Expr *value);
extern SfoptCall *sfopt_copy_call(const SfoptCall *call);
extern void sfopt_call_set_args(SfoptCall *call, List *args);
extern bool sfopt_same_computation(const SfoptCall *a, const SfoptCall *b);
extern bool sfopt_same_route(const SfoptCall *a, const SfoptCall *b);

#endif
