/*
 * window.c
 *	  Recognising windows of which only the first few rows of each partition matter.
 *
 *		SELECT * FROM (SELECT *, row_number() OVER w <= 3 AS recent FROM t) s WHERE recent
 *		SELECT * FROM (SELECT *, max(ts) OVER (PARTITION BY k) AS newest FROM t) s WHERE ts = newest
 *		SELECT k, max(v) FILTER (WHERE rn = 2) FROM (SELECT *, row_number() OVER w AS rn FROM t) s GROUP BY k
 *		SELECT DISTINCT k, first_value(v) OVER w FROM t
 *
 * In each, the window's input can be pruned to the rows up to some rank.  That
 * rank is the lowest beyond which a row provably makes no difference.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

#include "aggregate/call.h"
#include "dedup/assume.h"
#include "dedup/offer.h"
#include "dedup/ranking.h"
#include "dedup/readers.h"
#include "kernel/stock.h"

/* What to expect of a bound that is a parameter. */
#define GUESSED_LIMIT 3

#define NO_LIMIT (SFOPT_MAX_RANK + 1)

typedef struct Window
{
	PlannerInfo *root;
	const WindowClause *clause;
	List *functions;
	Expr *run_condition; /* which the planner has moved here from the outer query */
	SfoptReaders readers;

	/* What the matcher makes of it. */
	SfoptBound bound;
	List *order;
	WindowFunc *extreme; /* whose argument is the one sort key */
} Window;

static const Oid rank_functions[] = {F_ROW_NUMBER, F_RANK_, F_DENSE_RANK_};

static bool
is_rank(Oid function)
{
	return function == F_ROW_NUMBER || function == F_RANK_ || function == F_DENSE_RANK_;
}

static bool
all_calls_are(const Window *window, Oid function)
{
	ListCell *cell;

	foreach(cell, window->functions)
		if (lfirst_node(WindowFunc, cell)->winfnoid != function)
			return false;
	return true;
}

static bool
has_call(const Window *window, Oid function)
{
	ListCell *cell;

	foreach(cell, window->functions)
		if (lfirst_node(WindowFunc, cell)->winfnoid == function)
			return true;
	return false;
}

/* Does every row's frame begin with the first row of the partition? */
static bool
frame_has_first_row(const WindowClause *clause)
{
	return (clause->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING) && !(clause->frameOptions & FRAMEOPTION_EXCLUSION) &&
		   (clause->frameOptions & (FRAMEOPTION_END_CURRENT_ROW | FRAMEOPTION_END_UNBOUNDED_FOLLOWING));
}

static bool
frame_is_partition(const WindowClause *clause)
{
	return frame_has_first_row(clause) && ((clause->frameOptions & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ||
										   (clause->orderClause == NIL && !(clause->frameOptions & FRAMEOPTION_ROWS)));
}

static SfoptAssumption
beyond(const Window *window, Oid function, int limit)
{
	return (SfoptAssumption){.root = window->root, .function = function, .lowest = limit + 1, .highest = INFINITY};
}

typedef bool (*RankTest)(const Window *window, void *subject, const SfoptAssumption *assumption);

/* The lowest limit from low on beyond which a test holds, or NO_LIMIT. */
static int
lowest_limit(const Window *window, Oid function, int low, RankTest test, void *subject)
{
	int high = NO_LIMIT;

	/* Nearly always the answer is the first, or there is none. */
	for (int step = 0; low < high; step++)
	{
		int middle = step == 0 ? low : step == 1 ? high - 1 :
												   (low + high) / 2;
		SfoptAssumption assumption = beyond(window, function, middle);

		if (test(window, subject, &assumption))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static bool
is_rejected(const Window *window, void *condition, const SfoptAssumption *assumption)
{
	return sfopt_never_holds(condition, assumption);
}

static bool
list_parameters(Node *node, List **parameters)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN && sfopt_is_integer_type(exprType(node)))
		*parameters = list_append_unique(*parameters, node);
	return expression_tree_walker(node, list_parameters, parameters);
}

/* The bound that the conditions put on a rank, with NO_LIMIT if there is none. */
static SfoptBound
bound_by_conditions(const Window *window, Oid function)
{
	Expr *condition = make_andclause(list_make2(window->run_condition, window->readers.condition));
	int limit = lowest_limit(window, function, 1, is_rejected, condition);
	List *parameters = NIL;
	ListCell *cell;

	if (limit > GUESSED_LIMIT)
		list_parameters((Node *) condition, &parameters);
	foreach(cell, parameters)
	{
		SfoptAssumption assumption = beyond(window, function, 0);

		assumption.origin = lfirst(cell);
		for (int above = 0; above <= 1; above++)
		{
			assumption.lowest = above;
			if (sfopt_never_holds(condition, &assumption))
				return (SfoptBound){function, lfirst(cell), above == 0, GUESSED_LIMIT};
		}
	}
	return sfopt_constant_bound(function, limit);
}

static bool
ignores_repeats(const SfoptCall *call)
{
	Oid aggregate = call->aggref->aggfnoid;

	return call->aggref->aggdistinct != NIL || (aggregate < FirstGenbkiObjectId && OidIsValid(sfopt_aggregate_form(aggregate).aggsortop));
}

/* What an aggregate is given, if that is certain. */
static Const *
only_input(const SfoptCall *call, const SfoptAssumption *assumption)
{
	List *values = call->args != NIL ? sfopt_possible_values(linitial(call->args), assumption) : NIL;

	return list_length(values) == 1 ? linitial(values) : NULL;
}

/* Would the aggregate be the same without these rows? */
static bool
ignores_rows(const Window *window, void *subject, const SfoptAssumption *assumption)
{
	const SfoptCall *call = subject;
	const Const *input;

	if (call->filter != NULL && sfopt_never_holds(call->filter, assumption))
		return true;
	if (ignores_repeats(call) && sfopt_is_same_in_partition(window->root, window->clause, (Expr *) lappend(list_copy(call->args), call->filter)))
		return true;
	return call->ignores_nulls && (input = only_input(call, assumption)) != NULL && input->constisnull;
}

static bool
is_zero(const Const *number)
{
	if (number->consttype == NUMERICOID)
		return DatumGetBool(DirectFunctionCall2(numeric_eq, number->constvalue, NumericGetDatum(int64_to_numeric(0))));
	return sfopt_ordinal(sfopt_ordinal_kind(number->consttype), number->constvalue) == 0;
}

/* Would it be the same with one of these rows in place of all?  The 0 of an ELSE can turn a NULL sum into 0. */
static bool
needs_one_row(const Window *window, void *subject, const SfoptAssumption *assumption)
{
	const SfoptCall *call = subject;
	const Const *input = only_input(call, assumption);

	if (input == NULL || list_length(call->args) != 1 || (call->filter != NULL && !sfopt_always_holds(call->filter, assumption)))
		return false;
	return ignores_repeats(call) || (call->spec.operation == SFOPT_OP_SUM && !input->constisnull && is_zero(input));
}

/* The first row of a partition makes its groups exist, and the others matter only if an aggregate takes them. */
static int
limit_by_aggregates(const Window *window, Oid function)
{
	int ignored = 1;
	int repeated = 0;
	ListCell *cell;

	if (!window->readers.merges_partitions || (has_call(window, F_FIRST_VALUE) && !frame_has_first_row(window->clause)))
		return NO_LIMIT;
	foreach(cell, window->readers.aggregates)
	{
		SfoptCall *call = sfopt_call_create(lfirst(cell), false);
		int limit;

		/* These have inputs that the call does not show. */
		if (call->form == SFOPT_FORM_RATIO || call->form == SFOPT_FORM_ARRAY)
			return NO_LIMIT;
		limit = lowest_limit(window, function, ignored, ignores_rows, call);

		/* After ties, rank() skips numbers, so there is no telling which the next row has. */
		if (limit < NO_LIMIT)
			ignored = limit;
		else if (function == F_RANK_ || (repeated = lowest_limit(window, function, Max(1, repeated), needs_one_row, call)) == NO_LIMIT)
			return NO_LIMIT;
	}
	return Max(ignored, repeated + 1);
}

static void
find_rank_bound(Window *window)
{
	window->order = window->clause->orderClause;
	window->bound.limit = NO_LIMIT;
	for (int i = 0; i < (int) lengthof(rank_functions); i++)
	{
		SfoptBound bound;

		if (!has_call(window, rank_functions[i]))
			continue;
		bound = bound_by_conditions(window, rank_functions[i]);
		if (bound.limit == NO_LIMIT && !has_call(window, F_LAST_VALUE))
			bound = sfopt_constant_bound(rank_functions[i], limit_by_aggregates(window, rank_functions[i]));
		if (bound.limit < window->bound.limit)
			window->bound = bound;
	}
}

/* How many rows after a row a function reads for it, or NO_LIMIT. */
static int
look_ahead(const Window *window, const WindowFunc *function)
{
	int options = window->clause->frameOptions;
	const Const *offset = list_length(function->args) > 1 ? lsecond(function->args) : NULL;
	int64 rows;

	switch (function->winfnoid)
	{
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			rows = -1;
			break;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			rows = 1;
			break;
		default:
			if (is_rank(function->winfnoid) || (function->winfnoid == F_FIRST_VALUE && frame_has_first_row(window->clause)))
				return 0;
			if (!function->winagg && function->winfnoid != F_NTH_VALUE)
				return NO_LIMIT;
			return (options & FRAMEOPTION_END_CURRENT_ROW) && ((options & FRAMEOPTION_ROWS) || window->bound.function != F_ROW_NUMBER) ? 0 : NO_LIMIT;
	}
	if (offset != NULL && (!IsA(offset, Const) || offset->constisnull))
		return NO_LIMIT;
	rows *= offset != NULL ? DatumGetInt32(offset->constvalue) : 1;
	return (int) Max(0, Min(rows, NO_LIMIT));
}

/* Widens the bound to the rows that the other window functions read. */
static SfoptReason
allow_for_functions(Window *window)
{
	int ahead = 0;
	ListCell *cell;

	foreach(cell, window->functions)
		ahead = Max(ahead, look_ahead(window, lfirst(cell)));
	if (ahead == 0)
		return NULL;

	/* The last rows get wrong values, so nothing may be computed from them.  A run condition stops after one row too many. */
	if (window->bound.function == F_ROW_NUMBER && IsA(window->bound.value, Const))
	{
		int limit = lowest_limit(window, F_ROW_NUMBER, 1, is_rejected, window->run_condition) + 1 + ahead;

		window->bound = sfopt_constant_bound(F_ROW_NUMBER, limit);
		if (limit < NO_LIMIT)
			return NULL;
	}
	return sfopt_decline("a window function other than a rank needs every row", "Compute that function in another subquery, and join it.");
}

static SortGroupClause *
reversed(SortGroupClause *clause)
{
	SortGroupClause *reverse = copyObject(clause);

	reverse->sortop = get_commutator(clause->sortop);
	reverse->nulls_first = !clause->nulls_first;
	return reverse;
}

/* One row stands for its partition if it is read only through first_value(), or only through last_value(). */
static bool
find_representative(Window *window)
{
	bool last = all_calls_are(window, F_LAST_VALUE) && frame_is_partition(window->clause);
	ListCell *cell;

	if ((!last && !all_calls_are(window, F_FIRST_VALUE)) || limit_by_aggregates(window, F_ROW_NUMBER) != 1)
		return false;
	window->bound = sfopt_constant_bound(F_ROW_NUMBER, 1);
	window->order = NIL;
	foreach(cell, window->clause->orderClause)
	{
		window->order = lappend(window->order, last ? reversed(lfirst(cell)) : lfirst(cell));
		if (!OidIsValid(llast_node(SortGroupClause, window->order)->sortop))
			return false;
	}
	return true;
}

/* The order in which a function's result is the first of its arguments, or NULL. */
static SortGroupClause *
order_of_extreme(const Window *window, const WindowFunc *function)
{
	SortGroupClause *order;

	if (function->winfnoid == F_FIRST_VALUE && window->clause->orderClause != NIL && frame_has_first_row(window->clause))
	{
		order = linitial(window->clause->orderClause);
		return equal(get_sortgroupclause_expr(order, window->root->processed_tlist), linitial(function->args)) ? copyObject(order) : NULL;
	}
	if (!function->winagg || function->winfnoid >= FirstGenbkiObjectId || function->aggfilter != NULL || !frame_is_partition(window->clause))
		return NULL;
	order = makeNode(SortGroupClause);
	order->sortop = sfopt_aggregate_form(function->winfnoid).aggsortop;
	return OidIsValid(order->sortop) ? order : NULL;
}

/* Only rows that hold the maximum or minimum matter, which are those of rank 1 in its order. */
static bool
find_extreme(Window *window)
{
	WindowFunc *function = linitial(window->functions);
	SortGroupClause *order = order_of_extreme(window, function);
	SfoptAssumption assumption = {.root = window->root, .extreme = function};
	TypeCacheEntry *type;

	if (order == NULL || list_length(list_union(NIL, window->functions)) > 1 ||
		(type_is_collatable(function->wintype) && !OidIsValid(function->inputcollid)))
		return false;
	type = lookup_type_cache(exprType(linitial(function->args)), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	assumption.outcome = order->sortop == type->gt_opr ? SFOPT_LESS : SFOPT_GREATER;
	if ((order->sortop != type->gt_opr && order->sortop != type->lt_opr) || !sfopt_never_holds(window->readers.condition, &assumption))
		return false;
	window->bound = sfopt_constant_bound(F_RANK_, 1);
	window->order = list_make1(order);
	window->extreme = function;
	return true;
}

/* A copy of the input whose paths also return the sort key of an extreme. */
static RelOptInfo *
with_sort_key(const Window *window, RelOptInfo *input)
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
node_computes_functions(const Window *window)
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
find_bound(Window *window)
{
	find_rank_bound(window);
	if (window->bound.limit < NO_LIMIT)
		return allow_for_functions(window);
	if (find_representative(window) || find_extreme(window))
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
	Window window = {.root = root};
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
