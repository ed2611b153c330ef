/*
 * merge.c
 *	  Queries whose result can take in new rows without their history.
 *
 * The query is run on the new rows alone, and its top is then run again over both
 * results.  That works for aggregates that can add up their own results, and for
 * the first rows of each key:
 *
 *		SELECT day, count(*), max(x) FROM t GROUP BY day
 *		SELECT c1, sum(c2), max(c3) FROM parts GROUP BY c1
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "batch/expr.h"
#include "batch/ordinal.h"
#include "direct/direct.h"
#include "kernel/stock.h"
#include "materialize/grouping.h"
#include "materialize/merge.h"

/* The result as seen from a level beneath those that only pass rows on. */
typedef struct Descent
{
	Query *query;
	int levels;
	List *outputs; /* for each column of the result, its expression over this level's FROM */
	List *tests;   /* likewise, the conditions of the levels above */
} Descent;

static Node *
substitute(Node *node, List *targets)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) copyObject(get_tle_by_resno(targets, ((Var *) node)->varattno)->expr);
	return expression_tree_mutator(node, substitute, targets);
}

/* The subquery, if this level does nothing but read it. */
static Query *
only_input(const Query *query)
{
	const RangeTblEntry *rte;

	if (query->setOperations != NULL || sfopt_combines_rows(query) || query->hasTargetSRFs || list_length(query->jointree->fromlist) != 1 ||
		!IsA(linitial(query->jointree->fromlist), RangeTblRef))
		return NULL;
	rte = rt_fetch(linitial_node(RangeTblRef, query->jointree->fromlist)->rtindex, query->rtable);
	return rte->rtekind == RTE_SUBQUERY && !rte->lateral ? rte->subquery : NULL;
}

static Descent
descend(Query *query)
{
	Descent descent = {query, 1, get_tlist_exprs(query->targetList, false), NIL};

	for (Query *input; (input = only_input(descent.query)) != NULL; descent.query = input, descent.levels++)
	{
		descent.tests = list_concat(descent.tests, make_ands_implicit((Expr *) descent.query->jointree->quals));
		descent.tests = (List *) substitute((Node *) descent.tests, input->targetList);
		descent.outputs = (List *) substitute((Node *) descent.outputs, input->targetList);
	}
	return descent;
}

/* The column of the result, from 1, that a clause is about, or zero. */
static int
find_column(const Descent *descent, SortGroupClause *clause)
{
	Node *expr = get_sortgroupclause_expr(clause, descent->query->targetList);
	ListCell *cell;

	foreach(cell, descent->outputs)
		if (equal(lfirst(cell), expr))
			return foreach_current_index(cell) + 1;
	return 0;
}

/* Lists the clauses as SQL, and adds their columns to keys.  NULL if one is not in the result, or has an operator of its own. */
static char *
list_clauses(const Descent *descent, List *clauses, bool with_order, Bitmapset **keys)
{
	StringInfoData list;
	ListCell *cell;

	initStringInfo(&list);
	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		int column = find_column(descent, clause);
		const TypeCacheEntry *type = lookup_type_cache(exprType(get_sortgroupclause_expr(clause, descent->query->targetList)),
													   TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		if (column == 0 || clause->eqop != type->eq_opr || (with_order && clause->sortop != type->lt_opr && clause->sortop != type->gt_opr))
			return NULL;
		appendStringInfo(&list, "%sc%d", list.len > 0 ? ", " : "", column);
		if (with_order)
			appendStringInfo(&list, " %s NULLS %s", clause->sortop == type->lt_opr ? "ASC" : "DESC", clause->nulls_first ? "FIRST" : "LAST");
		if (keys != NULL)
			*keys = bms_add_member(*keys, column);
	}
	return list.data;
}

/* The aggregate that combines results of this one, or NULL. */
static const char *
find_combiner(Node *expr)
{
	const Aggref *aggref = (Aggref *) expr;
	const SfoptDirect *direct;
	const char *name;

	if (!IsA(expr, Aggref) || aggref->aggkind != AGGKIND_NORMAL)
		return NULL;
	name = get_func_name(aggref->aggfnoid);
	direct = sfopt_find_direct(sfopt_aggregate_form(aggref->aggfnoid).aggtransfn);
	if (aggref->aggfnoid >= FirstGenbkiObjectId)
		return direct != NULL && strcmp(name, "count_if") == 0 && aggref->aggdistinct == NIL ? "sum" : NULL;
	if (OidIsValid(sfopt_aggregate_form(aggref->aggfnoid).aggsortop) || strcmp(name, "bit_or") == 0 || strcmp(name, "bit_and") == 0)
		return name;
	return (strcmp(name, "sum") == 0 || strcmp(name, "count") == 0) && aggref->aggdistinct == NIL ? "sum" : NULL;
}

static bool
merge_groups(const Descent *descent, List *clauses, SfoptMerge *merge)
{
	const char *keys = list_clauses(descent, clauses, false, &merge->keys);
	StringInfoData select;
	ListCell *cell;

	if (keys == NULL || descent->tests != NIL)
		return false;
	initStringInfo(&select);
	foreach(cell, descent->outputs)
	{
		int column = foreach_current_index(cell) + 1;
		const char *combiner = find_combiner(lfirst(cell));

		if (combiner == NULL && !bms_is_member(column, merge->keys))
			return false;
		appendStringInfo(&select, "%s%s(c%d)", column == 1 ? "SELECT " : ", ", combiner != NULL ? combiner : "", column);
	}
	merge->select = psprintf("%s FROM parts %s %s", select.data, clauses != NIL ? "GROUP BY" : "", keys);
	return true;
}

/* The highest rank that a test lets through along with all lower ones, or zero. */
static int64
find_bound(Node *test, WindowFunc **rank)
{
	OpExpr *op = (OpExpr *) test;
	SfoptOrdinalKind kinds[2];
	int accepted = IsA(op, OpExpr) ? sfopt_ordinal_comparison(op->opno, &kinds[0], &kinds[1]) : 0;
	const Const *constant = accepted != 0 ? lsecond(op->args) : NULL;
	int64 bound;

	if (constant == NULL || !IsA(constant, Const) || constant->constisnull || !IsA(linitial(op->args), WindowFunc))
		return 0;
	*rank = linitial(op->args);
	bound = sfopt_ordinal(kinds[1], constant->constvalue);
	if (((*rank)->winfnoid != F_ROW_NUMBER && (*rank)->winfnoid != F_RANK_ && (*rank)->winfnoid != F_DENSE_RANK_) || bound < 1)
		return 0;
	return accepted == SFOPT_LESS ? bound - 1 : accepted == (SFOPT_LESS | SFOPT_EQUAL) || (accepted == SFOPT_EQUAL && bound == 1) ? bound :
																																	0;
}

static bool
merge_first_rows(const Descent *descent, List *partition, List *order, const WindowFunc *rank, int64 bound, SfoptMerge *merge)
{
	const char *keys = list_clauses(descent, partition, false, &merge->keys);
	const char *sort = list_clauses(descent, order, true, NULL);
	StringInfoData select;
	ListCell *cell;

	if (keys == NULL || sort == NULL || bound == 0)
		return false;
	initStringInfo(&select);
	foreach(cell, descent->outputs)
	{
		appendStringInfoString(&select, foreach_current_index(cell) == 0 ? "SELECT " : ", ");
		if (equal(lfirst(cell), rank))
			appendStringInfoString(&select, "place");
		else if (contain_window_function(lfirst(cell)))
			return false;
		else
			appendStringInfo(&select, "c%d", foreach_current_index(cell) + 1);
	}
	merge->select = psprintf("%s FROM (SELECT *, %s() OVER (PARTITION BY %s %s %s) AS place FROM parts) AS ranked WHERE place <= " INT64_FORMAT,
							 select.data, rank != NULL ? get_func_name(rank->winfnoid) : "row_number", keys, order != NIL ? "ORDER BY" : "", sort, bound);
	return true;
}

static bool
merge_ranked(const Descent *descent, SfoptMerge *merge)
{
	WindowFunc *rank = NULL;
	int64 bound = list_length(descent->tests) == 1 ? find_bound(linitial(descent->tests), &rank) : 0;
	const WindowClause *window = linitial(descent->query->windowClause);

	return list_length(descent->query->windowClause) == 1 && merge_first_rows(descent, window->partitionClause, window->orderClause, rank, bound, merge);
}

/* NULL if the result cannot be merged. */
SfoptMerge *
sfopt_find_merge(Query *flat)
{
	Descent descent = descend(flat);
	const Query *query = descent.query;
	SfoptMerge *merge = palloc0(sizeof(SfoptMerge));
	bool groups = query->hasAggs || query->groupClause != NIL;
	bool found;

	merge->levels = descent.levels;
	if (query->havingQual != NULL || query->hasTargetSRFs || descent.outputs == NIL ||
		groups + query->hasWindowFuncs + (query->distinctClause != NIL) != 1)
		return NULL;
	if (query->hasWindowFuncs)
		found = merge_ranked(&descent, merge);
	else if (query->hasDistinctOn)
		found = descent.tests == NIL && merge_first_rows(&descent, query->distinctClause, query->sortClause, NULL, 1, merge);
	else
		found = merge_groups(&descent, groups ? query->groupClause : query->distinctClause, merge);
	return found ? merge : NULL;
}
