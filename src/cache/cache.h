/*
 * cache.h
 *	  What the rest of sfopt sees of the result cache.
 */
#ifndef SFOPT_CACHE_H
#define SFOPT_CACHE_H

#include "optimizer/planner.h"

extern void sfopt_cache_init(void);
extern PlannedStmt *sfopt_plan_unless_cached(planner_hook_type planner, Query *query, const char *text, int options, ParamListInfo params);

#endif
