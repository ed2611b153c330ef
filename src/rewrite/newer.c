/*
 * newer.c
 *	  Rows for which no newer row exists.
 *
 *		FROM t WHERE NOT EXISTS (SELECT FROM t u WHERE u.k = t.k AND u.ts > t.ts)
 *		FROM t LEFT JOIN t u ON u.k = t.k AND u.ts > t.ts WHERE u.k IS NULL
 *
 * The first also as "(SELECT count(*) ...) < n", which is rank() <= n.
 *
 * Nothing is newer than a row with a NULL in k or ts.  Such rows get partitions
 * of their own, in which they all tie:
 *
 *		rank() OVER (PARTITION BY k, k IS NULL OR ts IS NULL
 *					 ORDER BY CASE WHEN NOT (k IS NULL OR ts IS NULL) THEN ts END DESC) = 1
 *
 * A NULL in a column that breaks ties saves a row only from those that it ties
 * with, so such a column ranks the survivors again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/ordinal.h"
#include "rewrite/latest.h"
#include "rewrite/rewrite.h"

#define PATTERN "rows without a newer one"

typedef struct Match
{
	SfoptSide inner;
	SfoptSide outer;
	SfoptBestRows best;
} Match;

static List *read_order(const Match *match, Node *condition);

static bool
is_tie(const Match *match, Node *condition, const SfoptOrderTerm *term)
{
	SfoptComparison tie;

	return sfopt_read_mirror(condition, match->inner, match->outer, &tie) && equal(tie.left, term->expr) &&
		   tie.op == get_equality_op_for_ordering_op(term->op, NULL);
}

/* Reads "a tie in all terms so far AND newer in further ones", and gives those. */
static List *
read_tie_break(const Match *match, List *conditions, List *order)
{
	ListCell *term;
	ListCell *cell;

	foreach(term, order)
	{
		foreach(cell, conditions)
			if (is_tie(match, lfirst(cell), lfirst(term)))
				break;
		if (cell == NULL)
			return NIL;
		conditions = list_delete_cell(conditions, cell);
	}
	return list_length(conditions) == 1 ? read_order(match, linitial(conditions)) : NIL;
}

static int
compare_lengths(const ListCell *a, const ListCell *b)
{
	return list_length(lfirst(a)) - list_length(lfirst(b));
}

static List *
read_alternatives(const Match *match, const BoolExpr *alternatives)
{
	List *arms = NIL;
	List *order = NIL;
	ListCell *cell;

	foreach(cell, alternatives->args)
		arms = lappend(arms, sfopt_conjuncts(lfirst(cell)));
	list_sort(arms, compare_lengths);
	foreach(cell, arms)
	{
		List *further = read_tie_break(match, lfirst(cell), order);

		if (further == NIL)
			return NIL;
		order = list_concat(order, further);
	}
	return order;
}

static List *
read_row_comparison(const Match *match, const RowCompareExpr *rows)
{
	List *order = NIL;

	for (int i = 0; i < list_length(rows->opnos); i++)
	{
		Expr *pair = make_opclause(list_nth_oid(rows->opnos, i), BOOLOID, false, list_nth(rows->largs, i),
								   list_nth(rows->rargs, i), InvalidOid, list_nth_oid(rows->inputcollids, i));
		List *term = read_order(match, (Node *) pair);

		if (term == NIL)
			return NIL;
		order = list_concat(order, term);
	}
	return order;
}

/* The order in which the condition says that the inner row comes strictly first, or NIL. */
static List *
read_order(const Match *match, Node *condition)
{
	SfoptComparison newer;

	if (is_orclause(condition))
		return read_alternatives(match, (BoolExpr *) condition);
	if (IsA(condition, RowCompareExpr))
		return read_row_comparison(match, (RowCompareExpr *) condition);
	if (!sfopt_read_mirror(condition, match->inner, match->outer, &newer) || newer.collation != exprCollation(newer.left) ||
		!OidIsValid(get_equality_op_for_ordering_op(newer.op, NULL)) || !op_strict(newer.op))
		return NIL;
	return list_make1(sfopt_order_term(newer.left, newer.op, false));
}

static bool
read_join_condition(Match *match, Node *condition)
{
	SfoptBestRows *best = &match->best;
	ListCell *cell;

	best->function = F_RANK_;
	foreach(cell, sfopt_conjuncts(condition))
	{
		Node *filter = sfopt_localize(lfirst(cell), match->inner);
		SfoptComparison key;

		if (filter != NULL)
			best->filters = lappend(best->filters, filter);
		else if (sfopt_read_mirror(lfirst(cell), match->inner, match->outer, &key) && sfopt_is_key_equality(key.op, key.collation, key.left))
			best->keys = lappend(best->keys, key.left);
		else if (best->order != NIL || (best->order = read_order(match, lfirst(cell))) == NIL)
			return false;
	}
	return best->order != NIL;
}

static SfoptReason
check_match(const SfoptScope *scope, const Match *match)
{
	ListCell *cell;

	for_each_from(cell, match->best.order, 1)
		if (match->best.limit > 1 && !sfopt_is_never_null(rt_fetch(match->outer.index, scope->query->rtable), ((SfoptOrderTerm *) lfirst(cell))->expr))
			return sfopt_decline("newer rows are counted, and a column that breaks ties can be NULL", "Declare that column NOT NULL.");
	foreach(cell, match->best.filters)
		if (sfopt_find_condition(scope, match->outer.index, lfirst(cell)) == NIL)
			return sfopt_decline("only the newer rows have a filter", "Repeat the filter in the outer query, if that is what is meant.");
	return sfopt_check_best_rows(scope->query, match->outer.index, &match->best);
}

static Node *
unless(Expr *condition, Node *expr)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *arm = makeNode(CaseWhen);

	arm->expr = make_notclause(condition);
	arm->result = (Expr *) expr;
	choice->casetype = exprType(expr);
	choice->casecollid = exprCollation(expr);
	choice->args = list_make1(arm);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, exprTypmod(expr), choice->casecollid);
	choice->location = arm->location = -1;
	return (Node *) choice;
}

/* Ranks by some terms of the order, keeping the rows that pass any of the tests. */
static void
rank_stage(Query *query, int table, SfoptBestRows stage, List *null_tests)
{
	ListCell *cell;

	if (null_tests != NIL)
	{
		Expr *has_null = list_length(null_tests) > 1 ? make_orclause(null_tests) : linitial(null_tests);

		stage.keys = lappend(list_copy(stage.keys), has_null);
		foreach(cell, stage.order)
			((SfoptOrderTerm *) lfirst(cell))->expr = unless(has_null, ((SfoptOrderTerm *) lfirst(cell))->expr);
	}
	sfopt_keep_best_rows(query, table, &stage);
}

static void
apply_match(const SfoptScope *scope, const Match *match)
{
	int table = match->outer.index;
	const RangeTblEntry *rte = rt_fetch(table, scope->query->rtable);
	SfoptBestRows stage = match->best;
	List *null_tests = NIL;
	ListCell *cell;
	ListCell *slot;

	foreach(cell, stage.filters)
		foreach(slot, sfopt_find_condition(scope, table, lfirst(cell)))
			*(Node **) lfirst(slot) = makeBoolConst(true, false);
	foreach(cell, stage.keys)
		if (!sfopt_is_never_null(rte, lfirst(cell)))
			null_tests = lappend(null_tests, sfopt_null_test(lfirst(cell), IS_NULL));

	stage.order = NIL;
	foreach(cell, match->best.order)
	{
		SfoptOrderTerm *term = lfirst(cell);

		if (!sfopt_is_never_null(rte, term->expr))
		{
			if (stage.order != NIL)
			{
				rank_stage(scope->query, table, stage, null_tests);
				stage.order = stage.filters = NIL;
			}
			null_tests = lappend(null_tests, sfopt_null_test(term->expr, IS_NULL));
		}
		stage.order = lappend(stage.order, term);
	}
	rank_stage(scope->query, table, stage, null_tests);
}

/* For "count(*) < n" or the like, the highest rank that passes.  Otherwise zero. */
static int64
read_count_bound(OpExpr *test, Query **subquery)
{
	bool count_first = IsA(linitial(test->args), SubLink);
	SubLink *link = list_nth(test->args, !count_first);
	Const *bound = count_first ? llast(test->args) : linitial(test->args);
	SfoptOrdinalKind kinds[2];
	int accepted;
	Aggref *count;
	int64 value;

	if (!IsA(link, SubLink) || link->subLinkType != EXPR_SUBLINK || !IsA(bound, Const) || bound->constisnull || bound->consttype != INT4OID)
		return 0;
	*subquery = (Query *) link->subselect;
	count = (Aggref *) linitial_node(TargetEntry, (*subquery)->targetList)->expr;
	if (!IsA(count, Aggref) || count->aggfnoid != F_COUNT_ || count->aggfilter != NULL || (*subquery)->groupClause != NIL)
		return 0;
	accepted = sfopt_ordinal_comparison(count_first ? test->opno : get_commutator(test->opno), &kinds[0], &kinds[1]);
	value = DatumGetInt32(bound->constvalue);
	if (accepted == SFOPT_EQUAL)
		return value == 0;
	return (accepted & ~SFOPT_EQUAL) == SFOPT_LESS ? value + (accepted != SFOPT_LESS) : 0;
}

/* The number of rows in a subquery that makes the condition false, or zero. */
static int64
read_absence(Node *condition, Query **subquery)
{
	SubLink *link = is_notclause(condition) ? (SubLink *) get_notclausearg(condition) : NULL;

	if (IsA(condition, OpExpr) && list_length(((OpExpr *) condition)->args) == 2)
		return read_count_bound((OpExpr *) condition, subquery);
	if (link == NULL || !IsA(link, SubLink) || link->subLinkType != EXISTS_SUBLINK)
		return 0;
	*subquery = (Query *) link->subselect;
	return !(*subquery)->hasAggs;
}

static void
rewrite_sublink(SfoptRewriting *rewriting, const SfoptScope *scope, int table, Node **slot)
{
	Query *subquery = NULL;
	Match match = {.outer = {table, 1}, .best.limit = read_absence(*slot, &subquery)};

	if (match.best.limit < 1 || (match.inner.index = sfopt_only_table(subquery)) == 0 ||
		(subquery->limitCount != NULL && sfopt_constant_limit(subquery, rewriting->params) < 1) ||
		!sfopt_same_rows(scope->query, table, subquery, match.inner.index) || !read_join_condition(&match, subquery->jointree->quals) ||
		!sfopt_accept_rewrite(rewriting, scope->query, PATTERN, check_match(scope, &match)))
		return;

	/* The planner drops the outputs of an EXISTS without checking the tables in them. */
	subquery->targetList = NIL;
	apply_match(scope, &match);
	sfopt_keep_privilege_checks(scope->query, subquery);
	*slot = makeBoolConst(true, false);
}

/* Is this "u.x IS NULL", of a column that is not NULL in any row that joins? */
static bool
tests_for_no_match(const Match *match, const RangeTblEntry *joined, Node *condition)
{
	NullTest *test = (NullTest *) condition;
	Node *column;
	ListCell *cell;

	if (!IsA(condition, NullTest) || test->nulltesttype != IS_NULL || test->argisrow)
		return false;
	column = sfopt_localize((Node *) test->arg, match->inner);
	if (column == NULL || !IsA(column, Var))
		return false;
	foreach(cell, match->best.keys)
		if (sfopt_same_value(column, lfirst(cell)))
			return true;
	return sfopt_same_value(column, ((SfoptOrderTerm *) linitial(match->best.order))->expr) || sfopt_is_never_null(joined, column);
}

/* The join stays, ON false, to supply its NULLs. */
static void
rewrite_left_join(SfoptRewriting *rewriting, const SfoptScope *scope, int table, JoinExpr *join)
{
	Match match = {{IsA(join->rarg, RangeTblRef) ? ((RangeTblRef *) join->rarg)->rtindex : 0, 0}, {table, 0}, {.limit = 1}};
	RangeTblEntry *joined = match.inner.index != 0 ? rt_fetch(match.inner.index, scope->query->rtable) : NULL;
	ListCell *cell;

	if (joined == NULL || !sfopt_same_rows(scope->query, table, scope->query, match.inner.index) || !read_join_condition(&match, join->quals))
		return;
	foreach(cell, scope->conditions)
		if (tests_for_no_match(&match, joined, *(Node **) lfirst(cell)))
			break;
	if (!sfopt_accept_rewrite(rewriting, scope->query, PATTERN,
							  cell != NULL ? check_match(scope, &match) :
											 sfopt_decline("no condition keeps just the rows without a match", "Test the joined table's key with IS NULL.")))
		return;
	apply_match(scope, &match);
	*(Node **) lfirst(cell) = makeBoolConst(true, false);
	join->quals = makeBoolConst(false, false);
}

void
sfopt_rewrite_anti_joins(SfoptRewriting *rewriting, const SfoptScope *scope)
{
	ListCell *table;
	ListCell *cell;

	foreach(table, scope->tables)
	{
		foreach(cell, scope->conditions)
			rewrite_sublink(rewriting, scope, lfirst_int(table), lfirst(cell));
		foreach(cell, scope->left_joins)
			rewrite_left_join(rewriting, scope, lfirst_int(table), lfirst(cell));
	}
}
