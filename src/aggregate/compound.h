/*
 * compound.h
 *	  Results that are not one finished cell.
 */
#ifndef SFOPT_COMPOUND_H
#define SFOPT_COMPOUND_H

#include "aggregate/results.h"

typedef struct SfoptCompound SfoptCompound;
struct SfoptCompound
{
	/* Sets its columns from a group's state, in the current context. */
	void (*compute)(SfoptCompound *compound, char *state, Datum *values, bool *nulls);
	SfoptLayout *layout;
	SfoptResults *parts; /* optional; to be completed with the layout */
};

/* compound.c */
extern SfoptCompound *sfopt_add_ratio(SfoptLayout *layout, const SfoptCall *call, int column);
extern SfoptCompound *sfopt_add_pivot_array(SfoptLayout *layout, const SfoptCall *call, int column);

/* percentile.c */
extern List *sfopt_add_percentile(List *compounds, SfoptLayout *layout, const SfoptCall *call, int column);
extern void sfopt_explain_percentiles(List *compounds, ExplainState *es);

/* threshold.c */
extern void sfopt_use_thresholds(SfoptCall *call, const Plan *plan, int column);

#endif
