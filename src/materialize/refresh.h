/*
 * refresh.h
 *	  Refreshing some steps together, from one snapshot.
 */
#ifndef SFOPT_MATERIALIZE_REFRESH_H
#define SFOPT_MATERIALIZE_REFRESH_H

#include "materialize/step.h"

/* Steps in an order in which inputs come first.  Plain data. */
typedef struct SfoptUnit
{
	bool rebuild;
	bool logs_skips;
	int count;
	SfoptOutcome outcomes[FLEXIBLE_ARRAY_MEMBER];
} SfoptUnit;

#define sfopt_unit_size(count) (offsetof(SfoptUnit, outcomes) + (count) * sizeof(SfoptOutcome))

extern void sfopt_refresh_unit(SfoptUnit *unit, bool can_commit);
extern void sfopt_block_step(SfoptOutcome *outcome, const SfoptStep *failed);

/* run.c */
extern void sfopt_refresh_alone(const SfoptStep *step);

#endif
