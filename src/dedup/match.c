/*
 * match.c
 *	  Recognising queries that want the first few rows of each key.
 *
 *		SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts DESC) AS rn
 *					   FROM t) s WHERE rn <= 3
 *		SELECT DISTINCT ON (k) * FROM t ORDER BY k, ts DESC
 *
 * The planner has by now carried the bound on rn through views, CTEs and
 * subqueries, and made it the window's run condition.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "dedup/dedup.h"
#include "dedup/ranking.h"
#include "settings.h"

/* What to expect of a bound that is a parameter. */
#define GUESSED_LIMIT 3

/* A condition "function() <= value" or "function() < value". */
typedef struct Bound
{
	Oid function;
	Expr *value;
	bool exclusive;
	int64 limit; /* the highest rank that passes */
} Bound;

/* Completes an offer that has its relations, target, keys and order. */
static SfoptReason
offer_prune_join(PlannerInfo *root, SfoptOffer *offer, const Bound *bound)
{
	double input_rows = offer->input->cheapest_total_path->rows;
	SfoptReason reason = sfopt_check_keys(offer->keys);

	if (reason != NULL)
		return reason;
	if (list_length(offer->order) > SFOPT_MAX_SORT_KEYS)
		return sfopt_decline("there are too many sort keys", "Drop sort keys that break no tie.");

	offer->methods = &sfopt_prune_join_methods;
	offer->exprs = list_make1(bound->value);
	offer->feature_items = list_make2(makeInteger((int) bound->function), makeBoolean(bound->exclusive));
	offer->groups = sfopt_estimate_groups(root, offer->input, offer->keys);
	offer->rows = Min(input_rows, offer->groups * (double) bound->limit);
	offer->cost_per_input_row = cpu_operator_cost * (1 + 0.5 * (list_length(offer->keys) + list_length(offer->order)));
	offer->cost_per_output_row = cpu_tuple_cost;
	offer->cost_per_output_page = seq_page_cost / 4;
	sfopt_offer(root, offer);
	return NULL;
}

static SfoptReason
check_query(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	if (!sfopt_enable_dedup)
		return sfopt_decline("sfopt.enable_dedup is off", "SET sfopt.enable_dedup = on.");
	return sfopt_check_input(root, input, output);
}

SfoptReason
sfopt_match_distinct_on(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	Bound first = {
		.function = F_ROW_NUMBER,
		.value = (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(1), false, true),
		.limit = 1,
	};
	SfoptOffer offer = {
		.input = input,
		.output = output,
		.target = input->cheapest_total_path->pathtarget,
		.keys = root->parse->distinctClause,
		.parallel_ok = output->consider_parallel,
	};
	SfoptReason reason = check_query(root, input, output);
	ListCell *cell;

	if (reason != NULL)
		return reason;
	foreach(cell, root->parse->sortClause)
		if (get_sortgroupref_clause_noerr(lfirst_node(SortGroupClause, cell)->tleSortGroupRef, offer.keys) == NULL)
			offer.order = lappend(offer.order, lfirst(cell));
	return offer_prune_join(root, &offer, &first);
}

static bool
parse_bound(OpExpr *condition, Bound *bound)
{
	bool function_first = IsA(linitial(condition->args), WindowFunc);
	WindowFunc *function = list_nth(condition->args, function_first ? 0 : 1);
	SfoptOrdinalKind kinds[2];
	int accepted = sfopt_ordinal_comparison(condition->opno, &kinds[0], &kinds[1]);
	Const *constant;

	if (!IsA(function, WindowFunc) || (accepted & ~SFOPT_EQUAL) != (function_first ? SFOPT_LESS : SFOPT_GREATER))
		return false;
	bound->function = function->winfnoid;
	bound->value = list_nth(condition->args, function_first ? 1 : 0);
	bound->exclusive = !(accepted & SFOPT_EQUAL);
	bound->limit = GUESSED_LIMIT;
	if (IsA(bound->value, Param))
		return ((Param *) bound->value)->paramkind == PARAM_EXTERN && sfopt_is_integer_type(exprType((Node *) bound->value));

	constant = (Const *) bound->value;
	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	bound->limit = Max(0, sfopt_ordinal(kinds[function_first], constant->constvalue)) - bound->exclusive;
	return bound->limit >= 1 && bound->limit <= SFOPT_MAX_RANK;
}

/*
 * Puts the stock window, with a sort, on top of the rows that survive pruning.
 * A rank depends only on the rows before it, and those survive too.
 */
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
		return (Node *) makeNullConst(INT8OID, -1, InvalidOid);
	return expression_tree_mutator(node, without_window_functions, context);
}

SfoptReason
sfopt_match_ranking(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	WindowAggPath stock;
	WindowFuncLists *functions;
	SfoptOffer offer = {.input = input, .output = output};
	SfoptReason reason;
	Bound tightest = {0};
	bool needs_window = false;
	ListCell *cell;

	if (!IsA(linitial(output->pathlist), WindowAggPath))
		return sfopt_decline("another extension plans the window", NULL);

	/* A copy, as the planner frees a path that loses. */
	stock = *(WindowAggPath *) linitial(output->pathlist);
	if (sfopt_run_condition(&stock) == NIL)
		return sfopt_decline("the rank has no upper bound", "If only the first rows are wanted, test the rank with <= or = in the outer query's WHERE.");
	if ((reason = check_query(root, input, output)) != NULL)
		return reason;

	functions = find_window_functions((Node *) stock.path.pathtarget->exprs, list_length(root->parse->windowClause));
	if (functions->numWindowFuncs != list_length(functions->windowFuncs[stock.winclause->winref]))
		return sfopt_decline("there is more than one window", "Rank in a subquery of its own, and compute the other windows elsewhere.");

	foreach(cell, sfopt_run_condition(&stock))
	{
		Bound bound;

		if (!parse_bound(lfirst_node(OpExpr, cell), &bound))
			needs_window = true;
		else
		{
			needs_window |= !IsA(bound.value, Const);
			if (tightest.value == NULL || bound.limit < tightest.limit)
				tightest = bound;
		}
	}
	if (tightest.value == NULL)
		return sfopt_decline("the bound on the rank is not a parameter or a constant from 1 to " CppAsString2(SFOPT_MAX_RANK), NULL);

	foreach(cell, functions->windowFuncs[stock.winclause->winref])
	{
		Oid function = lfirst_node(WindowFunc, cell)->winfnoid;

		if (function != F_ROW_NUMBER && function != F_RANK_ && function != F_DENSE_RANK_)
			return sfopt_decline("a window function other than a rank needs every row", "Compute that function in another subquery, and join it.");
		needs_window |= function != tightest.function;
	}
	if (contain_volatile_functions((Node *) stock.path.pathtarget->exprs))
		return sfopt_decline("the select list is volatile", "Call the volatile function in the outer query.");

	offer.keys = stock.winclause->partitionClause;
	offer.order = stock.winclause->orderClause;
	offer.target = needs_window ? input->cheapest_total_path->pathtarget : stock.path.pathtarget;
	offer.wrap = needs_window ? add_stock_window : NULL;
	offer.wrap_arg = &stock;
	offer.parallel_ok = input->consider_parallel &&
						is_parallel_safe(root, without_window_functions((Node *) offer.target->exprs, NULL));
	return offer_prune_join(root, &offer, &tightest);
}

static void
scale_rows(List *paths, double factor)
{
	ListCell *cell;

	foreach(cell, paths)
		((Path *) lfirst(cell))->rows = clamp_row_est(((Path *) lfirst(cell))->rows * factor);
}

/*
 * The planner guesses that "rn = n" passes one row in two hundred.  Above a
 * prune-join it passes one in n, and the guess would lead to nested loops.
 */
void
sfopt_correct_ranked_rows(PlannerInfo *root, RelOptInfo *subquery)
{
	List *windows = subquery->subroot->upper_rels[UPPERREL_WINDOW];
	double guessed_rows = subquery->rows;
	ListCell *cell;

	if (windows == NIL || guessed_rows <= 0 ||
		!sfopt_path_uses(((RelOptInfo *) linitial(windows))->cheapest_total_path, &sfopt_prune_join_methods))
		return;

	foreach(cell, subquery->baserestrictinfo)
	{
		RestrictInfo *info = lfirst(cell);
		OpExpr *test = (OpExpr *) info->clause;
		SfoptOrdinalKind kinds[2];
		bool var_first;
		Var *var;
		Const *constant;

		if (!IsA(test, OpExpr) || sfopt_ordinal_comparison(test->opno, &kinds[0], &kinds[1]) != SFOPT_EQUAL)
			continue;
		var_first = IsA(linitial(test->args), Var);
		var = list_nth(test->args, var_first ? 0 : 1);
		constant = list_nth(test->args, var_first ? 1 : 0);
		if (IsA(var, Var) && var->varattno > 0 && IsA(constant, Const) && !constant->constisnull &&
			IsA(get_tle_by_resno(subquery->subroot->parse->targetList, var->varattno)->expr, WindowFunc))
			info->norm_selec = 1.0 / (double) Max(1, sfopt_ordinal(kinds[var_first], constant->constvalue));
	}

	set_baserel_size_estimates(root, subquery);
	scale_rows(subquery->pathlist, subquery->rows / guessed_rows);
	scale_rows(subquery->partial_pathlist, subquery->rows / guessed_rows);
}
