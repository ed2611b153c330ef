/*
 * neighbour.c
 *	  A second planner extension, for the test of hook chains.
 *
 * It reports each call of its hooks.  With neighbour.bypass it goes straight to
 * the standard planner, around the extensions that were loaded before it.
 */
#include "postgres.h"

#include "fmgr.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

static bool bypass;
static planner_hook_type previous_planner;
static create_upper_paths_hook_type previous_upper_paths;
static set_rel_pathlist_hook_type previous_rel_pathlist;

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	elog(NOTICE, "neighbour: planner");
	return (previous_planner != NULL && !bypass ? previous_planner : standard_planner)(query, text, options, params);
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output, void *extra)
{
	if (previous_upper_paths != NULL)
		previous_upper_paths(root, stage, input, output, extra);
	if (stage == UPPERREL_FINAL)
		elog(NOTICE, "neighbour: upper");
}

static void
add_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	if (previous_rel_pathlist != NULL)
		previous_rel_pathlist(root, rel, rti, rte);
	elog(NOTICE, "neighbour: relation");
}

void
_PG_init(void)
{
	DefineCustomBoolVariable("neighbour.bypass", "Skips the earlier planner hooks.", NULL, &bypass, false, PGC_USERSET, 0, NULL, NULL, NULL);
	previous_planner = planner_hook;
	planner_hook = plan_statement;
	previous_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
	previous_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_rel_paths;
}
