/*
 * depth.h
 *	  How the ranges of zones overlap.
 */
#ifndef SFOPT_CLUSTER_DEPTH_H
#define SFOPT_CLUSTER_DEPTH_H

#include "cluster/survey.h"

/* A zone that has rows.  Its ends are places in the order of all ends, so no two are equal. */
typedef struct SfoptSpan
{
	uint32 zone;
	uint32 low;
	uint32 high;
	uint32 depth;	 /* the most spans that cover one of its points */
	uint32 overlaps; /* the other spans that it meets */
	bool constant;
	bool chosen;
} SfoptSpan;

/* In the order of their low ends. */
typedef struct SfoptSpans
{
	uint32 count;
	SfoptSpan *spans;
} SfoptSpans;

extern SfoptSpans sfopt_find_spans(const SfoptSurvey *survey, bool ends_overlap);
extern void sfopt_find_depths(SfoptSpans spans);
extern double sfopt_average_depth(const SfoptSurvey *survey);

/* choose.c */
extern List *sfopt_choose_zones(SfoptSurvey *survey, uint64 max_zones);

#endif
