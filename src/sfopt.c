/*
 * sfopt.c
 *	  Library entry point: registers settings, plan nodes and hooks.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "aggregate/aggregate.h"
#include "batch/heap_scan.h"
#include "cache/cache.h"
#include "cluster/cluster.h"
#include "dedup/dedup.h"
#include "history/history.h"
#include "materialize/materialize.h"
#include "planner/hooks.h"
#include "scheduler/scheduler.h"
#include "settings.h"
#include "version.h"
#include "zonemap/zonemap.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	sfopt_define_settings();
	sfopt_version_init();
	sfopt_batch_init();
	RegisterCustomScanMethods(&sfopt_heap_scan_methods);
	RegisterCustomScanMethods(&sfopt_prune_join_methods);
	RegisterCustomScanMethods(&sfopt_skip_scan_methods);
	RegisterCustomScanMethods(&sfopt_aggregate_methods);
	sfopt_zonemap_init();
	sfopt_cluster_init();
	sfopt_materialize_init();
	sfopt_cache_init();
	sfopt_scheduler_init();
	sfopt_install_planner_hooks();
	sfopt_history_init();
	MarkGUCPrefixReserved("sfopt");
}
