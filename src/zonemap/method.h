/*
 * method.h
 *	  The callbacks of the access method.
 */
#ifndef SFOPT_ZONEMAP_METHOD_H
#define SFOPT_ZONEMAP_METHOD_H

#include "access/amapi.h"
#include "nodes/execnodes.h"

extern void sfopt_zonemap_define_options(void);
extern bool sfopt_is_zonemap(Relation index);
extern void sfopt_zonemap_cost(struct PlannerInfo *root, struct IndexPath *path, double loops, Cost *startup, Cost *total,
							   Selectivity *selectivity, double *correlation, double *pages);

/* insert.c */
extern bool sfopt_zonemap_insert(Relation index, Datum *values, bool *nulls, ItemPointer tid, Relation heap,
								 IndexUniqueCheck check, bool unchanged, IndexInfo *info);

/* vacuum.c */
extern IndexBuildResult *sfopt_zonemap_build(Relation heap, Relation index, IndexInfo *info);
extern IndexBulkDeleteResult *sfopt_zonemap_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *result,
														IndexBulkDeleteCallback callback, void *arg);
extern IndexBulkDeleteResult *sfopt_zonemap_clean_up(IndexVacuumInfo *info, IndexBulkDeleteResult *result);

#endif
