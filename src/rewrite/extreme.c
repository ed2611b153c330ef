/*
 * extreme.c
 *	  Rows that equal the min() or max() of their key.
 *
 *		FROM t JOIN (SELECT k, max(ts) AS ts FROM t GROUP BY k) m USING (k, ts)
 *		FROM t WHERE (k, ts) IN (SELECT k, max(ts) FROM t GROUP BY k)
 *		FROM t WHERE ts = (SELECT max(ts) FROM t u WHERE u.k = t.k)
 *
 * all become
 *
 *		FROM (the rows of t with rank 1 by k, ts DESC NULLS LAST) t WHERE k IS NOT NULL AND ts IS NOT NULL
 *
 * If ts is unique it identifies the row, and k need not be compared.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "rewrite/latest.h"
#include "rewrite/rewrite.h"

#define PATTERN "rows equal to their key's min or max"

typedef struct Match
{
	const SfoptScope *scope;
	SfoptSide outer;
	Query *written;
	Query *subquery; /* the same, unwrapped */
	SfoptSide inner;
	List *outputs; /* local; min() or max() is replaced by its argument */
	int extreme;   /* its place among them */
	SfoptBestRows best;
	List *equated; /* the keys and the argument that are found equal in both tables */
} Match;

bool
sfopt_selects_extreme(const Query *query)
{
	Node *argument;
	ListCell *cell;

	if (!query->hasAggs)
		return false;
	foreach(cell, query->targetList)
		if (OidIsValid(sfopt_extreme_order((Node *) lfirst_node(TargetEntry, cell)->expr, &argument)))
			return true;
	return false;
}

/* Reads a subquery that selects one min() or max(), and otherwise only its keys. */
static bool
read_subquery(Match *match)
{
	Query *query = match->subquery;
	ListCell *cell;

	match->best.keys = sfopt_group_keys(query, match->inner);
	if (list_member_ptr(match->best.keys, NULL))
		return false;
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		Node *argument;
		Oid order = sfopt_extreme_order((Node *) entry->expr, &argument);
		Node *local = sfopt_localize(OidIsValid(order) ? argument : sfopt_flatten_group_exprs(query, (Node *) entry->expr), match->inner);

		if (entry->resjunk)
			continue;
		if (local == NULL || (OidIsValid(order) ? match->best.order != NIL : !list_member(match->best.keys, local)))
			return false;
		if (OidIsValid(order))
		{
			match->extreme = list_length(match->outputs);
			match->best.order = list_make1(sfopt_order_term(local, order, false));
		}
		match->outputs = lappend(match->outputs, local);
	}
	foreach(cell, sfopt_conjuncts(query->jointree->quals))
	{
		Node *filter = sfopt_localize(lfirst(cell), match->inner);
		SfoptComparison key;

		if (filter != NULL)
			match->best.filters = lappend(match->best.filters, filter);
		else if (sfopt_read_mirror(lfirst(cell), match->inner, (SfoptSide){match->outer.index, 1}, &key) &&
				 sfopt_is_key_equality(key.op, key.collation, key.left))
		{
			match->best.keys = lappend(match->best.keys, key.left);
			match->equated = lappend(match->equated, key.left);
		}
		else
			return false;
	}
	return match->best.order != NIL && match->best.keys != NIL;
}

/* Sees through "SELECT columns FROM (subquery)", which is how IN reads a CTE. */
static Query *
unwrapped(Query *query)
{
	int index = !query->hasAggs && query->groupClause == NIL && query->limitCount == NULL && query->jointree->quals == NULL ? sfopt_only_table(query) : 0;
	RangeTblEntry *rte = index != 0 ? rt_fetch(index, query->rtable) : NULL;
	List *outputs = NIL;
	Query *inner;
	ListCell *cell;

	if (rte == NULL || rte->subquery == NULL || rte->securityQuals != NIL || !sfopt_selects_extreme(rte->subquery))
		return query;
	inner = copyObject(rte->subquery);
	foreach(cell, query->targetList)
	{
		Var *column = (Var *) sfopt_localize((Node *) lfirst_node(TargetEntry, cell)->expr, (SfoptSide){index, 0});

		if (column == NULL || !IsA(column, Var) || lfirst_node(TargetEntry, cell)->resjunk)
			return query;
		outputs = lappend(outputs, makeTargetEntry(copyObject(get_tle_by_resno(inner->targetList, column->varattno)->expr), 0, NULL, false));
	}
	foreach(cell, inner->targetList)
		lfirst_node(TargetEntry, cell)->resjunk = true;
	inner->targetList = list_concat(outputs, inner->targetList);
	IncrementVarSublevelsUp((Node *) inner, -1, 1);
	return inner;
}

static bool
start_match(Match *match, const SfoptScope *scope, int table, Query *written)
{
	Query *subquery = unwrapped(written);
	int inner = subquery->hasAggs && subquery->limitCount == NULL ? sfopt_only_table(subquery) : 0;

	*match = (Match){scope, {table, 0}, written, subquery, {inner, 0}, .best = {.function = F_RANK_, .limit = 1}};
	return inner != 0 && sfopt_same_rows(scope->query, table, subquery, inner) && read_subquery(match);
}

/* Notes a comparison of the outer table with an output of the subquery, if it equates like with like. */
static bool
equate(Match *match, const SfoptComparison *comparison, int column)
{
	Node *output = column >= 1 && column <= list_length(match->outputs) ? list_nth(match->outputs, column - 1) : NULL;

	if (!sfopt_same_value(output, comparison->left) || !sfopt_is_key_equality(comparison->op, comparison->collation, output))
		return false;
	match->equated = lappend(match->equated, output);
	return true;
}

/* Does a row pass this filter whenever it equals a row that does? */
static bool
follows_from_equality(const Match *match, Node *filter)
{
	List *columns = pull_var_clause(filter, 0);
	ListCell *cell;

	foreach(cell, match->equated)
		if (sfopt_has_one_spelling(lfirst(cell)))
			columns = list_difference(columns, list_make1(sfopt_without_relabeling(lfirst(cell))));
	return columns == NIL;
}

static SfoptReason
check_match(const Match *match)
{
	Query *query = match->scope->query;
	ListCell *cell;

	if (!sfopt_is_unique(rt_fetch(match->outer.index, query->rtable), list_nth(match->outputs, match->extreme)))
	{
		if (list_difference(match->best.keys, match->equated) != NIL)
			return sfopt_decline("a row could match the min or max of another key", "Compare the keys too, or declare the column unique.");
		foreach(cell, match->best.filters)
			if (!follows_from_equality(match, lfirst(cell)) && sfopt_find_condition(match->scope, match->outer.index, lfirst(cell)) == NIL)
				return sfopt_decline("only the subquery has a filter", "Repeat the filter in the outer query, if that is what is meant.");
	}
	return sfopt_check_best_rows(query, match->outer.index, &match->best);
}

static Node *
over_outer_table(const Match *match, Node *local)
{
	local = copyObject(local);
	ChangeVarNodes(local, 1, match->outer.index, 0);
	return local;
}

/* Ranks the table.  The conditions in these slots now only have to reject NULLs. */
static void
apply_match(const Match *match, List *slots)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, match->best.filters)
		slots = list_concat(slots, sfopt_find_condition(match->scope, match->outer.index, lfirst(cell)));
	foreach(cell, slots)
		*(Node **) lfirst(cell) = makeBoolConst(true, false);
	foreach(cell, match->equated)
		tests = lappend(tests, sfopt_null_test(over_outer_table(match, lfirst(cell)), IS_NOT_NULL));
	*(Node **) linitial(slots) = (Node *) make_ands_explicit(tests);

	sfopt_keep_best_rows(match->scope->query, match->outer.index, &match->best);
	sfopt_keep_privilege_checks(match->scope->query, match->written);
}

/* Matches "(k, ts) IN (subquery)" and "ts = (subquery)". */
static bool
match_sublink(Match *match, const SfoptScope *scope, int table, Node *condition)
{
	SubLink *link = (SubLink *) condition;
	SfoptComparison comparison;
	ListCell *cell;

	if (IsA(condition, SubLink) && link->subLinkType == ANY_SUBLINK)
	{
		if (!start_match(match, scope, table, (Query *) link->subselect))
			return false;
		foreach(cell, sfopt_conjuncts(link->testexpr))
		{
			Param *output;

			if (!sfopt_read_comparison(lfirst(cell), match->outer, &comparison))
				return false;
			output = (Param *) sfopt_without_relabeling(comparison.right);
			if (!IsA(output, Param) || output->paramkind != PARAM_SUBLINK || !equate(match, &comparison, output->paramid))
				return false;
		}
		return true;
	}
	if (!sfopt_read_comparison(condition, (SfoptSide){table, 0}, &comparison))
		return false;

	/* With GROUP BY, a scalar subquery can have too many rows, which must remain an error. */
	link = (SubLink *) sfopt_without_relabeling(comparison.right);
	return IsA(link, SubLink) && link->subLinkType == EXPR_SUBLINK && start_match(match, scope, table, (Query *) link->subselect) &&
		   list_difference(match->best.keys, match->equated) == NIL && equate(match, &comparison, 1);
}

/* The slots of the conditions that join the table to the subquery, or NIL if its min() or max() is not among them. */
static List *
match_join(Match *match, int subquery_index)
{
	List *slots = NIL;
	bool has_extreme = false;
	ListCell *cell;

	foreach(cell, match->scope->conditions)
	{
		SfoptComparison comparison;
		Var *output;

		if (!sfopt_read_comparison(*(Node **) lfirst(cell), match->outer, &comparison))
			continue;
		output = (Var *) sfopt_without_relabeling(sfopt_localize(comparison.right, (SfoptSide){subquery_index, 0}));
		if (output == NULL || !IsA(output, Var) || !equate(match, &comparison, output->varattno))
			continue;
		slots = lappend(slots, lfirst(cell));
		has_extreme |= output->varattno - 1 == match->extreme;
	}
	return has_extreme ? slots : NIL;
}

/* The joined subquery becomes LATERAL (SELECT t.k, t.ts), which the planner dissolves. */
static void
rewrite_join(SfoptRewriting *rewriting, const SfoptScope *scope, int table, int joined, bool table_is_first)
{
	RangeTblEntry *rte = rt_fetch(joined, scope->query->rtable);
	List *outputs = NIL;
	List *slots;
	Match match;
	SfoptReason reason;
	ListCell *cell;

	if (rte->rtekind != RTE_SUBQUERY || rte->lateral || rte->security_barrier || rte->securityQuals != NIL ||
		!start_match(&match, scope, table, rte->subquery) || (slots = match_join(&match, joined)) == NIL)
		return;
	reason = check_match(&match);
	if (!table_is_first && scope->has_outer_joins)
		reason = sfopt_decline("the subquery comes before the table, and there is an outer join", "Name the table first in FROM.");
	foreach(cell, match.outputs)
	{
		Node *written = (Node *) list_nth_node(TargetEntry, rte->subquery->targetList, foreach_current_index(cell))->expr;

		if (!sfopt_has_one_spelling(lfirst(cell)))
			reason = sfopt_decline("the subquery could show one of several equal values, such as 1.0 and 1.00", "Write the join as (key, value) IN (subquery).");
		outputs = lappend(outputs, sfopt_as_result_of(over_outer_table(&match, lfirst(cell)), written));
	}
	if (!sfopt_accept_rewrite(rewriting, scope->query, PATTERN, reason))
		return;

	apply_match(&match, slots);
	IncrementVarSublevelsUp((Node *) outputs, 1, 0);
	rte->subquery = sfopt_make_select(outputs);
	rte->lateral = true;
}

void
sfopt_rewrite_extremes(SfoptRewriting *rewriting, const SfoptScope *scope)
{
	ListCell *table;
	ListCell *cell;

	foreach(table, scope->tables)
	{
		foreach(cell, scope->tables)
			if (cell != table)
				rewrite_join(rewriting, scope, lfirst_int(table), lfirst_int(cell), table < cell);
		foreach(cell, scope->conditions)
		{
			Match match;

			if (match_sublink(&match, scope, lfirst_int(table), *(Node **) lfirst(cell)) &&
				sfopt_accept_rewrite(rewriting, scope->query, PATTERN, check_match(&match)))
				apply_match(&match, list_make1(lfirst(cell)));
		}
	}
}
