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
	int32 defined; /* the id of a step that has just been given its definition, whose error is raised as it is */
	Oid last_target;
	int count;
	SfoptOutcome outcomes[FLEXIBLE_ARRAY_MEMBER];
} SfoptUnit;

#define sfopt_unit_size(count) (offsetof(SfoptUnit, outcomes) + (count) * sizeof(SfoptOutcome))

extern void sfopt_refresh_unit(SfoptUnit *unit, bool can_commit);
extern void sfopt_block_step(SfoptOutcome *outcome, const SfoptStep *failed);

/* run.c */
extern void sfopt_lock_for_fill(SfoptStep *step);
extern void sfopt_fill(SfoptStep *step);

#endif
