/*
 * subplans.h
 *	  Finding out which nodes of a plan wait for its subplans.
 */
#ifndef SFOPT_SUBPLANS_H
#define SFOPT_SUBPLANS_H

#include "executor/execdesc.h"

#include "insight/operator.h"

/* What the top node of a subplan did in the leader, on behalf of one node. */
typedef struct SfoptSubplanUse
{
	const PlanState *subplan;
	const PlanState *caller;
	SfoptEffort effort;
} SfoptSubplanUse;

extern List *sfopt_run_watching_subplans(QueryDesc *run, Instrumentation *finish);

#endif
