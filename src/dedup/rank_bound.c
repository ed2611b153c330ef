/*
 * rank_bound.c
 *	  The lowest rank beyond which a row provably makes no difference.
 *
 *		SELECT * FROM (SELECT *, row_number() OVER w <= 3 AS recent FROM t) s WHERE recent
 *		SELECT k, max(v) FILTER (WHERE rn = 2) FROM (SELECT *, row_number() OVER w AS rn FROM t) s GROUP BY k
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "aggregate/call.h"
#include "dedup/assume.h"
#include "dedup/window.h"
#include "kernel/stock.h"

/* What to expect of a bound that is a parameter. */
#define GUESSED_LIMIT 3

static const Oid rank_functions[] = {F_ROW_NUMBER, F_RANK_, F_DENSE_RANK_};

bool
sfopt_is_rank(Oid function)
{
	return function == F_ROW_NUMBER || function == F_RANK_ || function == F_DENSE_RANK_;
}

static bool
has_call(const SfoptWindow *window, Oid function)
{
	ListCell *cell;

	foreach(cell, window->functions)
		if (lfirst_node(WindowFunc, cell)->winfnoid == function)
			return true;
	return false;
}

static SfoptAssumption
beyond(const SfoptWindow *window, Oid function, int limit)
{
	return (SfoptAssumption){.root = window->root, .function = function, .lowest = limit + 1, .highest = INFINITY};
}

typedef bool (*RankTest)(const SfoptWindow *window, void *subject, const SfoptAssumption *assumption);

/* The lowest limit from low on beyond which a test holds, or SFOPT_NO_LIMIT. */
static int
lowest_limit(const SfoptWindow *window, Oid function, int low, RankTest test, void *subject)
{
	int high = SFOPT_NO_LIMIT;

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
is_rejected(const SfoptWindow *window, void *condition, const SfoptAssumption *assumption)
{
	return sfopt_never_holds(condition, assumption);
}

/* The highest rank that a row can have and meet a condition, or SFOPT_NO_LIMIT. */
int
sfopt_limit_by_condition(PlannerInfo *root, Oid function, Expr *condition)
{
	return lowest_limit(&(SfoptWindow){.root = root}, function, 1, is_rejected, condition);
}

static bool
list_parameters(Node *node, List **parameters)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN && sfopt_is_integer_type(exprType(node)))
		*parameters = list_append_unique(*parameters, node);
	return expression_tree_walker(node, list_parameters, parameters);
}

/* The bound that the conditions put on a rank, with SFOPT_NO_LIMIT if there is none. */
static SfoptBound
bound_by_conditions(const SfoptWindow *window, Oid function)
{
	Expr *condition = make_andclause(list_make2(window->run_condition, window->readers.condition));
	int limit = sfopt_limit_by_condition(window->root, function, condition);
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
				return (SfoptBound){function, lfirst(cell), above == 0, GUESSED_LIMIT, false};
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
ignores_rows(const SfoptWindow *window, void *subject, const SfoptAssumption *assumption)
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
needs_one_row(const SfoptWindow *window, void *subject, const SfoptAssumption *assumption)
{
	const SfoptCall *call = subject;
	const Const *input = only_input(call, assumption);

	if (input == NULL || list_length(call->args) != 1 || (call->filter != NULL && !sfopt_always_holds(call->filter, assumption)))
		return false;
	return ignores_repeats(call) || (call->spec.operation == SFOPT_OP_SUM && !input->constisnull && is_zero(input));
}

/* The first row of a partition makes its groups exist, and the others matter only if an aggregate takes them. */
int
sfopt_limit_by_aggregates(const SfoptWindow *window, Oid function)
{
	int ignored = 1;
	int repeated = 0;
	ListCell *cell;

	if (!window->readers.merges_partitions || (has_call(window, F_FIRST_VALUE) && !sfopt_frame_has_first_row(window->clause)))
		return SFOPT_NO_LIMIT;
	foreach(cell, window->readers.aggregates)
	{
		SfoptCall *call = sfopt_call_create(lfirst(cell), false);
		int limit;

		/* These have inputs that the call does not show. */
		if (call->form == SFOPT_FORM_RATIO || call->form == SFOPT_FORM_ARRAY)
			return SFOPT_NO_LIMIT;
		limit = lowest_limit(window, function, ignored, ignores_rows, call);

		/* After ties, rank() skips numbers, so there is no telling which the next row has. */
		if (limit < SFOPT_NO_LIMIT)
			ignored = limit;
		else if (function == F_RANK_ || (repeated = lowest_limit(window, function, Max(1, repeated), needs_one_row, call)) == SFOPT_NO_LIMIT)
			return SFOPT_NO_LIMIT;
	}
	return Max(ignored, repeated + 1);
}

bool
sfopt_find_rank_bound(SfoptWindow *window)
{
	window->order = window->clause->orderClause;
	window->bound.limit = SFOPT_NO_LIMIT;
	for (int i = 0; i < (int) lengthof(rank_functions); i++)
	{
		SfoptBound bound;

		if (!has_call(window, rank_functions[i]))
			continue;
		bound = bound_by_conditions(window, rank_functions[i]);
		if (bound.limit == SFOPT_NO_LIMIT && !has_call(window, F_LAST_VALUE))
			bound = sfopt_constant_bound(rank_functions[i], sfopt_limit_by_aggregates(window, rank_functions[i]));
		if (bound.limit < window->bound.limit)
			window->bound = bound;
	}
	return window->bound.limit < SFOPT_NO_LIMIT;
}

/* How many rows after a row a function reads for it, or SFOPT_NO_LIMIT. */
static int
look_ahead(const SfoptWindow *window, const WindowFunc *function)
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
			if (sfopt_is_rank(function->winfnoid) || (function->winfnoid == F_FIRST_VALUE && sfopt_frame_has_first_row(window->clause)))
				return 0;
			if (!function->winagg && function->winfnoid != F_NTH_VALUE)
				return SFOPT_NO_LIMIT;
			return (options & FRAMEOPTION_END_CURRENT_ROW) && ((options & FRAMEOPTION_ROWS) || window->bound.function != F_ROW_NUMBER) ? 0 : SFOPT_NO_LIMIT;
	}
	if (offset != NULL && (!IsA(offset, Const) || offset->constisnull))
		return SFOPT_NO_LIMIT;
	rows *= offset != NULL ? DatumGetInt32(offset->constvalue) : 1;
	return (int) Max(0, Min(rows, SFOPT_NO_LIMIT));
}

/* Widens the bound to the rows that the other window functions read. */
SfoptReason
sfopt_allow_for_functions(SfoptWindow *window)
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
		int limit = sfopt_limit_by_condition(window->root, F_ROW_NUMBER, window->run_condition) + 1 + ahead;

		window->bound = sfopt_constant_bound(F_ROW_NUMBER, limit);
		if (limit < SFOPT_NO_LIMIT)
			return NULL;
	}
	return sfopt_decline("a window function other than a rank needs every row", "Compute that function in another subquery, and join it.");
}
