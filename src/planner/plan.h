/*
 * plan.h
 *	  Turning the path of a grouping node into its plan.
 */
#ifndef SFOPT_PLAN_H
#define SFOPT_PLAN_H

#include "planner/path.h"

/* The nodes made by the planner call in progress, which sfopt_finish_plans() completes. */
extern List *sfopt_unfinished_plans;

/* That call is for a cursor that has not renounced going backward. */
extern bool sfopt_cursor_may_scroll;

extern void sfopt_describe_plan(PlannerInfo *root, CustomPath *path, const SfoptOffer *offer, double groups);
extern const CustomScanMethods *sfopt_path_methods(const Path *path);
extern void sfopt_finish_plans(PlannedStmt *statement);

#endif
