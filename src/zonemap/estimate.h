/*
 * estimate.h
 *	  How much of a table a zone scan will read.
 */
#ifndef SFOPT_ZONEMAP_ESTIMATE_H
#define SFOPT_ZONEMAP_ESTIMATE_H

#include "zonemap/answers.h"

/* Each is a fraction of all zones. */
typedef struct SfoptZoneEstimate
{
	double examined; /* their entries are read */
	double scanned;
	double filtered; /* of the former, those whose rows must be tested */
	double answered;
} SfoptZoneEstimate;

extern SfoptOperands *sfopt_planner_operands(PlannerInfo *root);
extern SfoptZoneEstimate sfopt_estimate_zones(SfoptPredicate *predicate, BlockNumber nblocks, const SfoptInquiry *inquiry);
extern void sfopt_estimate_unknown(SfoptZoneEstimate *estimate, const SfoptZoneMap *map, const RelOptInfo *rel,
								   const SfoptTerm *term, Selectivity selectivity, double lookups);

#endif
