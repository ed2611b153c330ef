/*
 * winners.c
 *	  A grouping whose aggregates all take their values from one row.
 *
 *		SELECT k, sfopt.max_by(a, ts), sfopt.max_by(b, ts) FROM t WHERE f GROUP BY k
 *
 *		SELECT k, CASE WHEN ts IS NOT NULL THEN a END, CASE WHEN ts IS NOT NULL THEN b END
 *		FROM <the first row of t for each k, where f, by ts DESC NULLS LAST>
 *
 * The aggregates would decode every value, and copy each one that leads for a
 * while.  The prune-join reads only those of the winners.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "direct/direct.h"
#include "kernel/stock.h"
#include "rewrite/latest.h"
#include "settings.h"

#define argument(call, number) (list_nth_node(TargetEntry, (call)->args, number)->expr)

/* Sets the first aggregate, and returns true on finding one that differs from it in more than the value. */
static bool
has_other_aggregate(Node *node, Aggref **first)
{
	Aggref *call = (Aggref *) node;

	if (node == NULL || !IsA(node, Aggref))
		return node != NULL && (IsA(node, GroupingFunc) || IsA(node, SubLink) || expression_tree_walker(node, has_other_aggregate, first));
	if (*first == NULL)
		*first = call;
	return call->aggfnoid < FirstNormalObjectId || call->aggfnoid != (*first)->aggfnoid || call->agglevelsup != 0 ||
		   list_length(call->args) != 2 || call->aggfilter != NULL || call->aggorder != NIL || call->aggdistinct != NIL ||
		   !equal(argument(call, 1), argument(*first, 1)) || contain_volatile_functions(node) || checkExprHasSubLink(node);
}

/* The order in which the winners come first, or NULL if the query is not of this kind. */
SfoptOrderTerm *
sfopt_order_of_winners(const Query *query)
{
	Aggref *first = NULL;
	const SfoptDirect *direct;
	TypeCacheEntry *type;
	Node *key;

	if (!query->hasAggs || query->groupClause == NIL || query->groupingSets != NIL ||
		has_other_aggregate((Node *) query->targetList, &first) || has_other_aggregate(query->havingQual, &first) || first == NULL)
		return NULL;

	/* The rewritten query has no call whose privilege the executor could check. */
	direct = sfopt_find_direct(sfopt_aggregate_form(first->aggfnoid).aggtransfn);
	if (direct == NULL || direct->kind != SFOPT_DIRECT_KERNEL ||
		object_aclcheck(ProcedureRelationId, first->aggfnoid, ACL_ID_PUBLIC, ACL_EXECUTE) != ACLCHECK_OK)
		return NULL;

	key = (Node *) argument(first, 1);
	type = lookup_type_cache(exprType(key), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	if (!OidIsValid(type->lt_opr) || (type_is_collatable(exprType(key)) && !OidIsValid(exprCollation(key))))
		return NULL;
	return sfopt_order_term(key, direct->operation == SFOPT_OP_MAX ? type->gt_opr : type->lt_opr, false);
}

static bool
has_computed_argument(Node *node, void *context)
{
	QualCost cost;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, has_computed_argument, context);
	cost_qual_eval(&cost, ((Aggref *) node)->args, NULL);
	return cost.per_tuple > 0;
}

static Node *
read_from_winner(Node *node, void *context)
{
	Aggref *call = (Aggref *) node;
	CaseExpr *choice;
	CaseWhen *when;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, read_from_winner, context);
	when = makeNode(CaseWhen);
	when->expr = (Expr *) sfopt_null_test((Node *) argument(call, 1), IS_NOT_NULL);
	when->result = (Expr *) sfopt_as_result_of((Node *) argument(call, 0), node);
	choice = makeNode(CaseExpr);
	choice->casetype = call->aggtype;
	choice->casecollid = call->aggcollid;
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(call->aggtype, -1, call->aggcollid);
	choice->location = when->location = -1;
	return (Node *) choice;
}

/* What is not so simple is left to the aggregates, and so needs no advice. */
void
sfopt_rewrite_winners(SfoptRewriting *rewriting, Query *query)
{
	SfoptOrderTerm *order = sfopt_order_of_winners(query);
	List *from = query->jointree->fromlist;
	SfoptBestRows best = {.order = list_make1(order), .function = F_ROW_NUMBER, .limit = 1};
	SfoptSide side = {0};
	ListCell *cell;

	if (order == NULL || !sfopt_enable_dedup || list_length(from) != 1 || !IsA(linitial(from), RangeTblRef))
		return;

	/* The cheapest condition is tested first, and an aggregate counts as free.  Its argument could put a guard behind what it guards. */
	if (has_computed_argument(query->havingQual, NULL) || (query != rewriting->top && has_computed_argument((Node *) query->targetList, NULL)))
		return;

	side.index = linitial_node(RangeTblRef, from)->rtindex;
	order->expr = sfopt_localize(order->expr, side);
	best.keys = sfopt_group_keys(query, side);
	foreach(cell, sfopt_conjuncts(query->jointree->quals))
		best.filters = lappend(best.filters, sfopt_localize(lfirst(cell), side));
	if (order->expr == NULL || list_member_ptr(best.keys, NULL) || list_member_ptr(best.filters, NULL) ||
		sfopt_check_best_rows(query, side.index, &best) != NULL || !sfopt_accept_rewrite(rewriting, query, "max_by or min_by of one row", NULL))
		return;

	query->targetList = (List *) read_from_winner(sfopt_flatten_group_exprs(query, (Node *) query->targetList), NULL);
	query->jointree->quals = read_from_winner(sfopt_flatten_group_exprs(query, query->havingQual), NULL);
	query->havingQual = NULL;
	query->groupClause = NIL;
	query->hasAggs = false;
	sfopt_forget_groups(query);
	sfopt_keep_best_rows(query, side.index, &best);
	rewriting->groupings++;
}
