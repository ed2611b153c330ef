/*
 * rewrite.h
 *	  Changing a query before it is planned.
 */
#ifndef SFOPT_REWRITE_H
#define SFOPT_REWRITE_H

#include "optimizer/planner.h"

/* Gets one level of a query, and may change it in place. */
typedef void (*SfoptLevelVisitor)(Query *query, void *context);

extern void sfopt_visit_levels(Query *query, SfoptLevelVisitor visit, void *context);
extern void sfopt_keep_privilege_checks(Query *query, Query *dropped);
extern void sfopt_normalize(Query *query);
extern PlannedStmt *sfopt_plan_cheaper_form(planner_hook_type plan, Query *query, const char *text, int options, ParamListInfo params);

#endif
