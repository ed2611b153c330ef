/*
 * plan.c
 *	  Turning the path of a grouping node into its plan.
 *
 * The plan goes through the planner's last steps looking like a stock Agg or
 * WindowAgg: its target list holds the aggregates or window functions, and its
 * scan tuple is the child's row.  So the planner itself tracks the parameters
 * and dependencies in their arguments, and no step is quadratic in their number.
 * The executor takes such functions only in its own nodes, so afterwards they
 * move into the scan tuple, which gives the shape that group/node.h describes.
 */
#include "postgres.h"

#include "catalog/pg_statistic.h"
#include "jit/jit.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "hot.h"
#include "planner/plan.h"
#include "planner/scans.h"

/* Compiling takes milliseconds per column, in each node above that handles the columns. */
#define MAX_JIT_COLUMNS 50

/* The items of a path's custom_private. */
typedef enum PathPrivateIndex
{
	PATH_PLAN_NAME,
	PATH_QUALS,
	PATH_EXPRS,
	PATH_PLAN_PRIVATE,
} PathPrivateIndex;

typedef struct Hoisting
{
	List *scan_tlist;
	List *by_column; /* the Var that replaces each column of the child */
	List *by_aggregate;
} Hoisting;

List *sfopt_unfinished_plans SFOPT_HOT_DATA = NIL;
bool sfopt_cursor_may_scroll SFOPT_HOT_DATA = false;

static int
compare_qual_costs(const ListCell *a, const ListCell *b)
{
	const List *left = lfirst(a);
	const List *right = lfirst(b);
	double difference = floatVal(linitial(left)) - floatVal(linitial(right));

	return difference != 0 ? (difference > 0) - (difference < 0) : intVal(lsecond(left)) - intVal(lsecond(right));
}

/* Stock runs cheaper quals first, and a query may count on one of them to guard another. */
static List *
order_quals(PlannerInfo *root, List *quals)
{
	List *ordered = NIL;
	ListCell *cell;

	foreach(cell, quals)
	{
		QualCost cost;

		cost_qual_eval_node(&cost, lfirst(cell), root);
		ordered = lappend(ordered, list_make3(makeFloat(psprintf("%.17g", cost.per_tuple)),
											  makeInteger(foreach_current_index(cell)), lfirst(cell)));
	}
	list_sort(ordered, compare_qual_costs);
	foreach(cell, ordered)
		lfirst(cell) = lthird((List *) lfirst(cell));
	return ordered;
}

static Plan *
create_custom_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses, List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	Plan *child = sfopt_use_heap_scans(root, linitial(children));

	sfopt_note_use(rel);
	scan->methods = sfopt_path_methods(&path->path);
	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = order_quals(root, list_nth(path->custom_private, PATH_QUALS));
	scan->custom_exprs = list_nth(path->custom_private, PATH_EXPRS);
	scan->custom_scan_tlist = copyObject(child->targetlist);
	scan->custom_private = list_nth(path->custom_private, PATH_PLAN_PRIVATE);
	outerPlan(scan) = child;
	sfopt_unfinished_plans = lappend(sfopt_unfinished_plans, scan);
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = "SfoptNode",
	.PlanCustomPath = create_custom_plan,
};

/* The methods of the plan that a path of ours will become, or NULL for any other path. */
const CustomScanMethods *
sfopt_path_methods(const Path *path)
{
	const CustomPath *custom = (const CustomPath *) path;

	if (!IsA(path, CustomPath) || custom->methods != &path_methods)
		return NULL;
	return GetCustomScanMethods(strVal(list_nth(custom->custom_private, PATH_PLAN_NAME)), false);
}

/* Copies clauses, making them refer to columns of the input by number. */
static List *
number_clauses(List *clauses, const PathTarget *input)
{
	ListCell *cell;

	clauses = copyObject(clauses);
	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		int column = 0;

		while (column < list_length(input->exprs) && get_pathtarget_sortgroupref(input, column) != clause->tleSortGroupRef)
			column++;
		if (column == list_length(input->exprs))
			elog(ERROR, "key is missing from the input of an sfopt node");
		clause->tleSortGroupRef = column + 1;
	}
	return clauses;
}

/* Unlike the planner's own widths, these are never guessed from a type. */
static List *
measured_widths(PlannerInfo *root, List *keys, const PathTarget *input)
{
	List *widths = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		VariableStatData column;

		examine_variable(root, list_nth(input->exprs, lfirst_node(SortGroupClause, cell)->tleSortGroupRef - 1), 0, &column);
		widths = lappend_int(widths, HeapTupleIsValid(column.statsTuple) ? ((Form_pg_statistic) GETSTRUCT(column.statsTuple))->stawidth : 0);
		ReleaseVariableStats(column);
	}
	return widths;
}

/* Stores in a path, whose child is set, what its plan needs to know. */
void
sfopt_describe_plan(PlannerInfo *root, CustomPath *path, const SfoptOffer *offer, double groups)
{
	const PathTarget *input = ((Path *) linitial(path->custom_paths))->pathtarget;
	List *keys = number_clauses(offer->keys, input);
	List *plan_private = list_make4(makeInteger((int) Min(groups, PG_INT32_MAX)), keys, measured_widths(root, keys, input),
									number_clauses(offer->order, input));

	path->methods = &path_methods;
	path->custom_private = list_make4(makeString(pstrdup(offer->methods->CustomName)), offer->quals, offer->exprs,
									  list_concat(plan_private, offer->feature_items));
}

static Node *
refer_to_child(Node *node, void *context)
{
	if (node != NULL && IsA(node, Var))
	{
		Var *var = (Var *) copyObject(node);

		var->varno = OUTER_VAR;
		return (Node *) var;
	}
	return expression_tree_mutator(node, refer_to_child, context);
}

static Node *
add_scan_column(Hoisting *hoisting, Node *expr)
{
	TargetEntry *entry = makeTargetEntry((Expr *) refer_to_child(expr, NULL),
										 (AttrNumber) (list_length(hoisting->scan_tlist) + 1), NULL, false);

	hoisting->scan_tlist = lappend(hoisting->scan_tlist, entry);
	return (Node *) makeVarFromTargetEntry(INDEX_VAR, entry);
}

static Node *
add_scan_column_once(Hoisting *hoisting, List **known, int number, Node *expr)
{
	while (list_length(*known) <= number)
		*known = lappend(*known, NULL);
	if (list_nth(*known, number) == NULL)
		lfirst(list_nth_cell(*known, number)) = add_scan_column(hoisting, expr);
	return copyObject(list_nth(*known, number));
}

static Node *hoist(Node *node, Hoisting *hoisting);

/* Direct arguments are computed once for a group, and so from the scan tuple. */
static Node *
hoist_aggregate(Aggref *aggref, Hoisting *hoisting)
{
	List *direct_args = (List *) hoist((Node *) aggref->aggdirectargs, hoisting);
	Var *var = (Var *) add_scan_column_once(hoisting, &hoisting->by_aggregate, aggref->aggno, (Node *) aggref);

	((Aggref *) list_nth_node(TargetEntry, hoisting->scan_tlist, var->varattno - 1)->expr)->aggdirectargs = direct_args;
	return (Node *) var;
}

static Node *
hoist(Node *node, Hoisting *hoisting)
{
	if (node == NULL)
		return NULL;

	/* A subplan that the planner dropped still has its original Vars. */
	if (IsA(node, Var) && ((Var *) node)->varno == INDEX_VAR)
		return add_scan_column_once(hoisting, &hoisting->by_column, ((Var *) node)->varattno, node);
	if (IsA(node, Aggref))
		return hoist_aggregate((Aggref *) node, hoisting);
	if (IsA(node, GroupingFunc))
		return add_scan_column(hoisting, node);

	/* A prune-join takes on first_value() or max() only where each row holds the result. */
	if (IsA(node, WindowFunc) && ((WindowFunc *) node)->args != NIL)
		return hoist(linitial(((WindowFunc *) node)->args), hoisting);
	if (IsA(node, WindowFunc))
	{
		/* EXPLAIN can print a window function only beneath a WindowAgg. */
		WindowFunc *function = (WindowFunc *) node;

		return add_scan_column(hoisting, (Node *) makeFuncExpr(function->winfnoid, function->wintype, NIL, InvalidOid,
															   InvalidOid, COERCE_EXPLICIT_CALL));
	}
	return expression_tree_mutator(node, hoist, hoisting);
}

/* The part of a node's cost that compiled expressions could not reduce. */
static Cost
batched_cost(const Plan *plan)
{
	const Plan *child = outerPlan(plan);
	const Plan *first = IsA(child, Append) ? linitial(((const Append *) child)->appendplans) : child;

	return plan->total_cost - (IsA(first, CustomScan) ? 0 : child->total_cost);
}

/* Call when the planner is done with the statement. */
void
sfopt_finish_plans(PlannedStmt *statement)
{
	Cost unbatched_cost = statement->planTree->total_cost;
	ListCell *cell;

	foreach(cell, sfopt_unfinished_plans)
	{
		CustomScan *scan = lfirst(cell);
		Plan *plan = &scan->scan.plan;
		Hoisting hoisting = {0};

		plan->targetlist = (List *) hoist((Node *) plan->targetlist, &hoisting);
		plan->qual = (List *) hoist((Node *) plan->qual, &hoisting);
		scan->custom_scan_tlist = hoisting.scan_tlist;

		unbatched_cost -= batched_cost(plan);
		if (unbatched_cost <= jit_above_cost || list_length(hoisting.scan_tlist) > MAX_JIT_COLUMNS)
			statement->jitFlags = PGJIT_NONE;
	}
}
