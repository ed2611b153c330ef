/*
 * window.c
 *	  Recognising windows of which only the first few rows of each partition matter.
 *
 * The window's input is pruned to the rows up to some rank.  rank_bound.c and
 * ends.c find that rank, and this file makes the offer.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"

#include "dedup/assume.h"
#include "dedup/window.h"

/* A copy of the input whose paths also return the sort key of an extreme. */
static RelOptInfo *
with_sort_key(const SfoptWindow *window, RelOptInfo *input)
{
	Path *partial = NULL;
	PathTarget *target = copy_pathtarget(input->cheapest_total_path->pathtarget);
	SortGroupClause *order = linitial(window->order);

	order->tleSortGroupRef = 1;
	for (int i = 0; i < list_length(target->exprs); i++)
		order->tleSortGroupRef = Max(order->tleSortGroupRef, get_pathtarget_sortgroupref(target, i) + 1);
	add_column_to_pathtarget(target, linitial(window->extreme->args), order->tleSortGroupRef);
	if (input->partial_pathlist != NIL && is_parallel_safe(window->root, (Node *) target->exprs))
		partial = (Path *) create_projection_path(window->root, input, linitial(input->partial_pathlist), target);
	return sfopt_input_with_paths(input, (Path *) create_projection_path(window->root, input, input->cheapest_total_path, target), partial);
}

/*
 * The node knows the rank that it prunes by.  Where it keeps only first places,
 * a function that returns its argument from the first row returns it from any.
 */
static bool
node_computes_functions(const SfoptWindow *window)
{
	SfoptAssumption kept = {.root = window->root, .function = window->bound.function, .lowest = 1, .highest = window->bound.limit};
	ListCell *cell;

	if (!IsA(window->bound.value, Const) || !sfopt_always_holds(window->run_condition, &kept))
		return false;
	foreach(cell, window->functions)
	{
		WindowFunc *function = lfirst(cell);
		bool is_argument = window->extreme != NULL ? sfopt_equal_is_identical(linitial(function->args)) :
													 (function->winfnoid == F_FIRST_VALUE || function->winfnoid == F_LAST_VALUE) &&
														 window->bound.function == F_ROW_NUMBER && window->bound.limit == 1;

		if (function->winfnoid != window->bound.function &&
			(!is_argument || exprType(linitial(function->args)) != function->wintype ||
			 object_aclcheck(ProcedureRelationId, function->winfnoid, ACL_ID_PUBLIC, ACL_EXECUTE) != ACLCHECK_OK))
			return false;
	}
	return true;
}

/* Puts the stock window, with a sort, on top of the rows that survive pruning. */
static Path *
add_stock_window(PlannerInfo *root, Path *path, void *stock_window)
{
	WindowAggPath *window = makeNode(WindowAggPath);
	Cost per_row;

	*window = *(WindowAggPath *) stock_window;
	per_row = (window->path.total_cost - window->subpath->total_cost) / window->path.rows;
	if (root->window_pathkeys != NIL)
		path = (Path *) create_sort_path(root, window->path.parent, path, root->window_pathkeys, -1);
	window->subpath = path;
	window->path.pathkeys = path->pathkeys;
	window->path.rows = path->rows;
	window->path.startup_cost = path->startup_cost;
	window->path.total_cost = path->total_cost + per_row * path->rows;
	sfopt_set_disabled_nodes(&window->path, sfopt_disabled_nodes(path));
	return &window->path;
}

static Node *
without_window_functions(Node *node, void *context)
{
	if (node != NULL && IsA(node, WindowFunc))
		return (Node *) ((WindowFunc *) node)->args;
	return expression_tree_mutator(node, without_window_functions, context);
}

static SfoptReason
find_bound(SfoptWindow *window)
{
	if (sfopt_find_rank_bound(window))
		return sfopt_allow_for_functions(window);
	if (sfopt_find_end(window))
		return NULL;
	if (!IsA(window->run_condition, Const))
		return sfopt_decline("the bound on the rank is not a parameter or a constant from 1 to " CppAsString2(SFOPT_MAX_RANK), NULL);
	return sfopt_decline("the rank has no upper bound", "If only the first rows are wanted, test the rank with <= or = in the outer query's WHERE.");
}

SfoptReason
sfopt_match_ranking(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	WindowAggPath stock;
	WindowFuncLists *functions;
	SfoptWindow window = {.root = root};
	SfoptOffer offer = {.input = input, .output = output};
	SfoptReason reason;
	bool needs_window;

	if (!IsA(linitial(output->pathlist), WindowAggPath))
		return sfopt_decline("another extension plans the window", NULL);
	if ((reason = sfopt_check_dedup(root, input, output)) != NULL)
		return reason;

	/* A copy, as the planner frees a path that loses. */
	stock = *(WindowAggPath *) linitial(output->pathlist);
	functions = find_window_functions((Node *) stock.path.pathtarget->exprs, list_length(root->parse->windowClause));
	window.clause = stock.winclause;
	window.functions = functions->windowFuncs[stock.winclause->winref];
	if (functions->numWindowFuncs != list_length(window.functions))
		return sfopt_decline("there is more than one window", "Rank in a subquery of its own, and compute the other windows elsewhere.");
	if (contain_volatile_functions((Node *) stock.path.pathtarget->exprs))
		return sfopt_decline("the select list is volatile", "Call the volatile function in the outer query.");

	window.run_condition = make_ands_explicit(sfopt_run_condition(&stock));
	window.readers = sfopt_find_readers(root, window.clause);
	if ((reason = find_bound(&window)) != NULL)
		return reason;

	needs_window = !node_computes_functions(&window);
	offer.keys = window.clause->partitionClause;
	offer.order = window.order;
	offer.target = needs_window ? input->cheapest_total_path->pathtarget : stock.path.pathtarget;
	offer.wrap = needs_window ? add_stock_window : NULL;
	offer.wrap_arg = &stock;
	offer.parallel_ok = input->consider_parallel &&
						is_parallel_safe(root, without_window_functions((Node *) offer.target->exprs, NULL));
	if (window.extreme != NULL)
		offer.input = with_sort_key(&window, input);
	return sfopt_offer_prune_join(root, &offer, &window.bound);
}
