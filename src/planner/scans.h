/*
 * scans.h
 *	  Putting SfoptHeapScan in the place of a node's sequential scans.
 */
#ifndef SFOPT_SCANS_H
#define SFOPT_SCANS_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

typedef bool (*SfoptPlanTest)(const Plan *plan);

extern bool sfopt_can_read_heap(PlannerInfo *root, Index scanrelid, List *exprs);
extern Plan *sfopt_use_heap_scans(PlannerInfo *root, Plan *plan);
extern bool sfopt_has_node(const PlannedStmt *statement, SfoptPlanTest test);
extern bool sfopt_is_own_node(const Plan *plan);

#endif
