/*
 * ends.c
 *	  Windows without a rank, of which only one end of each partition matters.
 *
 *		SELECT DISTINCT k, first_value(v) OVER w FROM t
 *		SELECT * FROM (SELECT *, max(ts) OVER (PARTITION BY k) AS newest FROM t) s WHERE ts = newest
 *		SELECT * FROM (SELECT *, lead(ts) OVER (PARTITION BY k ORDER BY ts) AS until FROM t) s WHERE until IS NULL
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "batch/ordinal.h"
#include "dedup/assume.h"
#include "dedup/window.h"
#include "kernel/stock.h"

static bool
all_calls_are(const SfoptWindow *window, Oid function)
{
	ListCell *cell;

	foreach(cell, window->functions)
		if (lfirst_node(WindowFunc, cell)->winfnoid != function)
			return false;
	return true;
}

static bool
frame_is_partition(const WindowClause *clause)
{
	return sfopt_frame_has_first_row(clause) && ((clause->frameOptions & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ||
												 (clause->orderClause == NIL && !(clause->frameOptions & FRAMEOPTION_ROWS)));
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
find_representative(SfoptWindow *window)
{
	bool last = all_calls_are(window, F_LAST_VALUE) && frame_is_partition(window->clause);
	ListCell *cell;

	if ((!last && !all_calls_are(window, F_FIRST_VALUE)) || sfopt_limit_by_aggregates(window, F_ROW_NUMBER) != 1)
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
order_of_extreme(const SfoptWindow *window, const WindowFunc *function)
{
	SortGroupClause *order;

	if (function->winfnoid == F_FIRST_VALUE && window->clause->orderClause != NIL && sfopt_frame_has_first_row(window->clause))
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
find_extreme(SfoptWindow *window)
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

/*
 * Only rows whose neighbour lacks the first sort key matter.  If NULLs sort to
 * that side, such rows have a NULL themselves, or else the nearest value.
 */
static bool
find_open_end(SfoptWindow *window)
{
	bool leads = all_calls_are(window, F_LEAD_ANYELEMENT);
	SortGroupClause *order;
	ListCell *cell;

	if (window->clause->orderClause == NIL || (!leads && !all_calls_are(window, F_LAG_ANYELEMENT)))
		return false;
	order = leads ? reversed(linitial(window->clause->orderClause)) : linitial(window->clause->orderClause);
	foreach(cell, order->nulls_first && OidIsValid(order->sortop) ? window->functions : NIL)
	{
		SfoptAssumption assumption = {.root = window->root, .not_null = lfirst(cell)};

		if (equal(linitial(assumption.not_null->args), get_sortgroupclause_expr(order, window->root->processed_tlist)) &&
			sfopt_never_holds(window->readers.condition, &assumption))
		{
			window->bound = sfopt_constant_bound(F_DENSE_RANK_, 2);
			window->order = list_make1(order);
			return true;
		}
	}
	return false;
}

bool
sfopt_find_end(SfoptWindow *window)
{
	return find_representative(window) || find_extreme(window) || find_open_end(window);
}
