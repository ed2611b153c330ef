/*
 * scans.c
 *	  Putting SfoptHeapScan in the place of a node's sequential scans.
 *
 * It replaces a finished SeqScan plan, so the choice of partitions, the order of
 * the quals (security quals first) and the privilege checks are stock's own.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "batch/heap_scan.h"
#include "planner/scans.h"
#include "zonemap/zonemap.h"

/* Can this table be read in batches, computing these quals and outputs? */
bool
sfopt_can_read_heap(PlannerInfo *root, Index scanrelid, List *exprs)
{
	Relation relation = table_open(planner_rt_fetch(scanrelid, root)->relid, NoLock);
	bool is_heap = relation->rd_tableam == GetHeapamTableAmRoutine();

	table_close(relation, NoLock);
	return is_heap && sfopt_is_batchable((Node *) exprs);
}

static bool
is_append_of_scans(const Plan *plan)
{
	ListCell *cell;

	if (plan == NULL || !IsA(plan, Append))
		return false;
	foreach(cell, ((const Append *) plan)->appendplans)
		if (!IsA(lfirst(cell), SeqScan) && !sfopt_is_zone_plan(lfirst(cell)))
			return false;
	return true;
}

/* Rewrites an expression over an Append's output in terms of one child.  plans holds those two. */
static Node *
translate(Node *node, List *plans)
{
	TargetEntry *entry;

	if (node == NULL)
		return NULL;
	entry = tlist_member((Expr *) node, ((Plan *) linitial(plans))->targetlist);
	if (entry != NULL)
		return (Node *) copyObject(list_nth_node(TargetEntry, ((Plan *) lsecond(plans))->targetlist, entry->resno - 1)->expr);
	return expression_tree_mutator(node, translate, plans);
}

/* The planner projects above an inheritance tree or a UNION ALL, but a batch is best projected in its scan. */
static Plan *
push_projection(Plan *plan)
{
	Plan *append = outerPlan(plan);
	ListCell *cell;

	if (!IsA(plan, Result) || !is_append_of_scans(append) || ((Result *) plan)->resconstantqual != NULL ||
		plan->qual != NIL || plan->initPlan != NIL || !sfopt_is_batchable((Node *) plan->targetlist))
		return plan;
	foreach(cell, ((Append *) append)->appendplans)
		if (!sfopt_is_batchable((Node *) ((Plan *) lfirst(cell))->targetlist))
			return plan;

	foreach(cell, ((Append *) append)->appendplans)
		((Plan *) lfirst(cell))->targetlist = (List *) translate((Node *) plan->targetlist, list_make2(append, lfirst(cell)));
	append->targetlist = plan->targetlist;
	return append;
}

/* Replaces the sequential scans that a batch source will read directly. */
Plan *
sfopt_use_heap_scans(PlannerInfo *root, Plan *plan)
{
	ListCell *cell;

	plan = push_projection(plan);
	if (IsA(plan, Append) && ((Append *) plan)->nasyncplans == 0)
	{
		foreach(cell, ((Append *) plan)->appendplans)
			lfirst(cell) = sfopt_use_heap_scans(root, lfirst(cell));
	}
	else if (IsA(plan, SeqScan) &&
			 sfopt_can_read_heap(root, ((Scan *) plan)->scanrelid, list_make2(plan->qual, plan->targetlist)))
	{
		CustomScan *scan = makeNode(CustomScan);

		scan->scan = *(Scan *) plan;
		NodeSetTag(scan, T_CustomScan);
		scan->custom_relids = bms_make_singleton((int) scan->scan.scanrelid);
		scan->methods = &sfopt_heap_scan_methods;
		return &scan->scan.plan;
	}
	return plan;
}

/* The plans that give a node its rows, of which some may be NULL. */
static List *
children_of(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((const Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((const MergeAppend *) plan)->mergeplans;
		case T_SubqueryScan:
			return list_make1(((const SubqueryScan *) plan)->subplan);
		case T_CustomScan:
			return lcons(plan->lefttree, list_copy(((const CustomScan *) plan)->custom_plans));
		default:
			return list_make2(plan->lefttree, plan->righttree);
	}
}

static bool
find_node(List *plans, SfoptPlanTest test)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plans)
		if (lfirst(cell) != NULL && (test(lfirst(cell)) || find_node(children_of(lfirst(cell)), test)))
			return true;
	return false;
}

bool
sfopt_has_node(const PlannedStmt *statement, SfoptPlanTest test)
{
	return find_node(list_make1(statement->planTree), test) || find_node(statement->subplans, test);
}

bool
sfopt_is_own_node(const Plan *plan)
{
	return IsA(plan, CustomScan) && strncmp(((const CustomScan *) plan)->methods->CustomName, "Sfopt", strlen("Sfopt")) == 0;
}
