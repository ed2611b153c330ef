/*
 * readers.c
 *	  How the rows of a query with a window are used.
 *
 * When the planner comes to a subquery, it has flattened the views and CTEs
 * around it, and has given its relation every condition that may filter it,
 * including those from joins and from queries further out.  Nothing is changed
 * here: the outer query still tests what it tested.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "dedup/readers.h"

typedef struct Subquery
{
	PlannerInfo *root;
	const WindowClause *window;
	RelOptInfo *rel; /* in the outer query */
} Subquery;

static RelOptInfo *
first_unplanned_subquery(const PlannerInfo *outer, int relid)
{
	RelOptInfo *rel = outer->simple_rel_array[relid];
	ListCell *cell;

	if (rel == NULL || IS_DUMMY_REL(rel))
		return NULL;
	if (!planner_rt_fetch(relid, outer)->inh)
		return rel->rtekind == RTE_SUBQUERY && rel->subroot == NULL ? rel : NULL;
	foreach(cell, outer->append_rel_list)
	{
		const AppendRelInfo *member = lfirst(cell);

		if (member->parent_relid == (Index) relid && (rel = first_unplanned_subquery(outer, (int) member->child_relid)) != NULL)
			return rel;
	}
	return NULL;
}

/*
 * The relation that this query is in the outer one, or NULL if it is not in a
 * FROM.  The planner records that only afterwards, but it takes the relations in
 * order, and is done with all other subqueries before it lists them.
 */
static RelOptInfo *
find_outer_rel(const PlannerInfo *root)
{
	const PlannerInfo *outer = root->parent_root;
	RelOptInfo *rel = NULL;

	for (int relid = -1; outer != NULL && rel == NULL && (relid = bms_next_member(outer->all_baserels, relid)) >= 0;)
		rel = first_unplanned_subquery(outer, relid);
	Assert(rel == NULL || planner_rt_fetch(rel->relid, outer)->subquery->hasWindowFuncs);
	return rel;
}

/* Puts an expression of the outer query in terms of the subquery.  Other relations become parameters. */
static Node *
translate(Node *node, Subquery *subquery)
{
	const Var *var = (const Var *) node;
	Param *unknown;

	if (node != NULL && IsA(node, PlaceHolderVar))
		return translate((Node *) ((PlaceHolderVar *) node)->phexpr, subquery);
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, translate, subquery);
	if (var->varno == (int) subquery->rel->relid)
		return var->varattno > 0 ? (Node *) get_tle_by_resno(subquery->root->processed_tlist, var->varattno)->expr :
								   (Node *) makeVar(0, 0, var->vartype, var->vartypmod, var->varcollid, 0);
	unknown = makeNode(Param);
	unknown->paramkind = PARAM_SUBLINK;
	unknown->paramtype = var->vartype;
	unknown->paramtypmod = var->vartypmod;
	unknown->paramcollid = var->varcollid;
	return (Node *) unknown;
}

/* Is there no telling two equal values of this expression apart, as one can 1.0 and 1.00? */
bool
sfopt_equal_is_identical(Expr *expr)
{
	TypeCacheEntry *type = lookup_type_cache(getBaseType(exprType((Node *) expr)), TYPECACHE_BTREE_OPFAMILY);
	Oid input = type->btree_opintype;
	Oid collation = exprCollation((Node *) expr);
	Oid test = get_opfamily_proc(type->btree_opf, input, input, BTEQUALIMAGE_PROC);

	if ((input == BPCHAROID && exprTypmod((Node *) expr) < 0) || (OidIsValid(type->typcollation) && !OidIsValid(collation)))
		return false;
	return OidIsValid(test) && DatumGetBool(OidFunctionCall1Coll(test, collation, ObjectIdGetDatum(input)));
}

static bool
is_partition_key(const Subquery *subquery, Node *expr)
{
	return list_member(get_sortgrouplist_exprs(subquery->window->partitionClause, subquery->root->processed_tlist), expr);
}

/* The matcher checks the frames of the window functions. */
static bool
varies_in_partition(Node *node, Subquery *subquery)
{
	if (node == NULL || (is_partition_key(subquery, node) && sfopt_equal_is_identical((Expr *) node)))
		return false;
	if (IsA(node, WindowFunc))
		return ((WindowFunc *) node)->winfnoid != F_FIRST_VALUE && ((WindowFunc *) node)->winfnoid != F_LAST_VALUE;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) || IsA(node, GroupingFunc))
		return true;
	return expression_tree_walker(node, varies_in_partition, subquery);
}

bool
sfopt_is_same_in_partition(PlannerInfo *root, const WindowClause *window, Expr *expr)
{
	return !varies_in_partition((Node *) expr, &(Subquery){root, window, NULL});
}

/* A result may be any one of a key's equal values. */
static bool
result_varies(Node *result, Subquery *subquery)
{
	return !is_partition_key(subquery, result) && varies_in_partition(result, subquery);
}

static bool
distinct_merges_partitions(Subquery *subquery)
{
	List *clauses = list_concat_copy(subquery->root->parse->distinctClause, subquery->root->parse->sortClause);
	ListCell *cell;

	foreach(cell, subquery->root->processed_tlist)
	{
		TargetEntry *entry = lfirst(cell);

		/* The window's sort keys are in the list too. */
		if ((!entry->resjunk || get_sortgroupref_clause_noerr(entry->ressortgroupref, clauses) != NULL) &&
			result_varies((Node *) entry->expr, subquery))
			return false;
	}
	return true;
}

static bool
joins_vary(Subquery *subquery)
{
	const RelOptInfo *rel = subquery->rel;

	/* Relation 0 stands for the select list and HAVING. */
	for (int column = rel->min_attr; column <= rel->max_attr; column++)
		if (bms_next_member(rel->attr_needed[column - rel->min_attr], 0) > 0 &&
			(column <= 0 || varies_in_partition((Node *) get_tle_by_resno(subquery->root->processed_tlist, (AttrNumber) column)->expr, subquery)))
			return true;
	return false;
}

/* Sets aggregates if the outer query groups the rows by no more than their partition. */
static bool
outer_merges_partitions(Subquery *subquery, List **aggregates)
{
	const PlannerInfo *outer = subquery->root->parent_root;
	const Query *query = outer->parse;
	List *results = list_copy((List *) query->havingQual);
	ListCell *result;
	ListCell *cell;

	if (!query->hasAggs && query->groupClause == NIL && (query->distinctClause == NIL || query->hasWindowFuncs))
		return false;
	if (subquery->rel->reloptkind != RELOPT_BASEREL || outer->placeholder_list != NIL || outer->hasLateralRTEs || joins_vary(subquery) ||
		contain_volatile_functions((Node *) list_make3(outer->processed_tlist, query->havingQual, query->jointree)))
		return false;

	foreach(cell, outer->processed_tlist)
		results = lappend(results, lfirst_node(TargetEntry, cell)->expr);
	foreach(result, results)
	{
		foreach(cell, pull_var_clause(lfirst(result), PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS))
		{
			Node *item = translate(lfirst(cell), subquery);

			if (IsA(lfirst(cell), Aggref))
				*aggregates = lappend(*aggregates, item);
			else if (IsA(lfirst(cell), Var) && (IsA(lfirst(result), Var) ? result_varies : varies_in_partition)(item, subquery))
				return false;
		}
	}
	return true;
}

SfoptReaders
sfopt_find_readers(PlannerInfo *root, const WindowClause *window)
{
	const Query *query = root->parse;
	Subquery subquery = {root, window, find_outer_rel(root)};
	SfoptReaders readers = {.condition = (Expr *) makeBoolConst(true, false)};
	List *conditions = NIL;
	ListCell *cell;

	if ((subquery.rel == NULL && query->distinctClause == NIL) || contain_volatile_functions((Node *) root->processed_tlist))
		return readers;
	readers.merges_partitions = query->distinctClause != NIL && distinct_merges_partitions(&subquery);

	/* These choose among the rows before the outer query sees them. */
	if (readers.merges_partitions || subquery.rel == NULL || query->limitCount != NULL || query->limitOffset != NULL || query->hasDistinctOn)
		return readers;

	foreach(cell, subquery.rel->baserestrictinfo)
		conditions = lappend(conditions, translate((Node *) lfirst_node(RestrictInfo, cell)->clause, &subquery));
	if (contain_volatile_functions((Node *) conditions))
		return readers;
	readers.condition = make_ands_explicit(conditions);
	readers.merges_partitions = !varies_in_partition((Node *) conditions, &subquery) && outer_merges_partitions(&subquery, &readers.aggregates);
	return readers;
}
