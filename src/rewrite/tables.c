/*
 * tables.c
 *	  What is known of an entry in FROM, and how to replace it by its best rows.
 *
 *		FROM t
 *		FROM (SELECT t.* FROM (SELECT t.*, rank() OVER (PARTITION BY keys ORDER BY order) AS rank
 *							   FROM t WHERE filters) t WHERE rank <= limit) t
 *
 * The subquery has the table's columns under their own numbers, so the rest of
 * the query stays as it is.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "rewrite/rewrite.h"
#include "rewrite/tables.h"

/* bigint <= bigint */
#define INT8_LESS_EQUAL_OPERATOR 414

SfoptOrderTerm *
sfopt_order_term(Node *expr, Oid op, bool nulls_first)
{
	SfoptOrderTerm *term = palloc(sizeof(SfoptOrderTerm));

	*term = (SfoptOrderTerm){expr, op, nulls_first};
	return term;
}

/* A copy of an entry for use as entry 1, some levels further down. */
static RangeTblEntry *
moved_entry(const RangeTblEntry *rte, int index, int levels)
{
	RangeTblEntry *copy = (RangeTblEntry *) copyObjectImpl(rte);

	copy->securityQuals = NIL;
	IncrementVarSublevelsUp_rtable(list_make1(copy), levels, 0);
	copy->securityQuals = copyObject(rte->securityQuals);
	ChangeVarNodes((Node *) copy->securityQuals, index, 1, 0);
	return copy;
}

/* Do two entries read the same rows?  The second is in the same query, or one level beneath it. */
bool
sfopt_same_rows(const Query *query, int index, const Query *inner_query, int inner_index)
{
	const RangeTblEntry *outer = rt_fetch(index, query->rtable);
	const RangeTblEntry *inner = rt_fetch(inner_index, inner_query->rtable);

	if (outer->rtekind != inner->rtekind || outer->relid != inner->relid || inner->lateral || inner->tablesample != NULL)
		return false;
	outer = moved_entry(outer, index, inner_query != query);
	inner = moved_entry(inner, inner_index, 0);
	if (!equal(outer->securityQuals, inner->securityQuals))
		return false;
	switch (outer->rtekind)
	{
		case RTE_RELATION:
			/* The user mapping of a foreign table depends on the way to it. */
			return outer->inh == inner->inh && outer->relkind != RELKIND_FOREIGN_TABLE;
		case RTE_CTE:
			return strcmp(outer->ctename, inner->ctename) == 0 && outer->ctelevelsup == inner->ctelevelsup;
		case RTE_SUBQUERY:
			return (OidIsValid(sfopt_view_of(outer)) && sfopt_view_of(outer) == sfopt_view_of(inner)) || equal(outer->subquery, inner->subquery);
		default:
			return false;
	}
}

/* The number of a column whose constraints hold for all rows of the entry, or zero. */
static AttrNumber
constrained_column(const RangeTblEntry *rte, Node *local)
{
	local = sfopt_without_relabeling(local);
	if (!IsA(local, Var) || rte->rtekind != RTE_RELATION)
		return 0;
	if (rte->relkind == RELKIND_PARTITIONED_TABLE || (rte->relkind != RELKIND_FOREIGN_TABLE && !(rte->inh && has_subclass(rte->relid))))
		return ((Var *) local)->varattno;
	return 0;
}

bool
sfopt_is_never_null(const RangeTblEntry *rte, Node *local)
{
	AttrNumber column = constrained_column(rte, local);
	Relation table;
	bool never_null;

	if (column == 0)
		return false;
	table = table_open(rte->relid, NoLock);
	never_null = sfopt_has_valid_not_null(RelationGetDescr(table), column - 1);
	table_close(table, NoLock);
	return never_null;
}

static bool
makes_unique(Relation index, AttrNumber column, Node *local)
{
	Form_pg_index form = index->rd_index;
	Oid opclass = GetDefaultOpClass(exprType(local), BTREE_AM_OID);

	return form->indisunique && form->indimmediate && form->indisvalid && !form->indcheckxmin && form->indnkeyatts == 1 &&
		   form->indkey.values[0] == column && RelationGetIndexPredicate(index) == NIL && OidIsValid(opclass) &&
		   index->rd_opfamily[0] == get_opclass_family(opclass) && index->rd_indcollation[0] == exprCollation(local);
}

bool
sfopt_is_unique(const RangeTblEntry *rte, Node *local)
{
	AttrNumber column = constrained_column(rte, local);
	Relation table;
	bool unique = false;
	ListCell *cell;

	if (column == 0)
		return false;
	table = table_open(rte->relid, NoLock);
	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), rte->rellockmode);

		unique |= makes_unique(index, column, local);
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	return unique;
}

typedef struct Reading
{
	SfoptSide side;
	List **columns;
} Reading;

static bool
list_columns(Node *node, Reading *reading)
{
	Var *var = (Var *) node;

	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, list_columns, (&(Reading){{reading->side.index, reading->side.levels_up + 1}, reading->columns}), QTW_IGNORE_JOINALIASES);
	if (node != NULL && IsA(node, Var) && var->varno == reading->side.index && var->varlevelsup == reading->side.levels_up)
		*reading->columns = list_append_unique_int(*reading->columns, var->varattno);
	return expression_tree_walker(node, list_columns, reading);
}

/* Could these outputs of a subquery, where zero means all, fail on a row that an outer condition would skip? */
static bool
subquery_can_fail(Query *subquery, List *columns)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, subquery->targetList)
		if ((list_member_int(columns, 0) || list_member_int(columns, lfirst_node(TargetEntry, cell)->resno)) && sfopt_can_fail(lfirst(cell)))
			return true;
	foreach(cell, subquery->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY ? subquery_can_fail(rte->subquery, list_make1_int(0)) : rte->lateral)
			return true;
	}
	return sfopt_can_fail((Node *) list_make2(subquery->jointree, subquery->havingQual));
}

/* The reason why sfopt_keep_best_rows() must not be called, if any. */
SfoptReason
sfopt_check_best_rows(Query *query, int index, const SfoptBestRows *best)
{
	RangeTblEntry *rte = rt_fetch(index, query->rtable);
	List *exprs = list_concat_copy(best->filters, best->keys);
	List *columns = NIL;
	ListCell *cell;

	if ((rte->rtekind != RTE_RELATION && rte->rtekind != RTE_SUBQUERY && rte->rtekind != RTE_CTE) || rte->lateral ||
		rte->self_reference || rte->tablesample != NULL)
		return sfopt_decline("the rows do not come from a whole table, a view, a subquery or a CTE", NULL);
	if (contain_volatile_functions((Node *) list_make2(rte->subquery, rte->securityQuals)))
		return sfopt_decline("the view, subquery or policy is volatile", NULL);
	foreach(cell, best->order)
		exprs = lappend(exprs, ((SfoptOrderTerm *) lfirst(cell))->expr);
	query_tree_walker(query, list_columns, (&(Reading){{index, 0}, &columns}), QTW_IGNORE_JOINALIASES);
	foreach(cell, columns)
		if (lfirst_int(cell) < 0)
			return sfopt_decline("a system column is used", "Rank the rows with a window function instead.");
	foreach(cell, pull_var_clause((Node *) exprs, 0))
		columns = lappend_int(columns, lfirst_node(Var, cell)->varattno);
	if (rte->subquery != NULL && subquery_can_fail(rte->subquery, columns))
		return sfopt_decline("the view or subquery could fail on rows that are skipped now", "Rank the rows with a window function instead.");
	if (sfopt_can_fail((Node *) exprs))
		return sfopt_decline("a key, an order or a filter could fail on rows that are skipped now", "Rank the rows with a window function instead.");
	return NULL;
}

/* A query without FROM. */
Query *
sfopt_make_select(List *exprs)
{
	Query *query = makeNode(Query);
	ListCell *cell;

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	foreach(cell, exprs)
		query->targetList = lappend(query->targetList, makeTargetEntry(copyObject((Expr *) lfirst(cell)), (AttrNumber) (foreach_current_index(cell) + 1), NULL, false));
	return query;
}

RangeTblEntry *
sfopt_make_subquery_entry(Query *subquery, const Alias *names)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = subquery;
	rte->eref = copyObjectImpl(names);
	rte->inFromCl = true;
	return rte;
}

static Query *
select_from(List *exprs, RangeTblEntry *rte, List *conditions)
{
	Query *query = sfopt_make_select(exprs);
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = 1;
	query->rtable = list_make1(rte);
	query->jointree = makeFromExpr(list_make1(reference), conditions != NIL ? (Node *) make_ands_explicit(copyObject(conditions)) : NULL);
	return query;
}

/* Adds a hidden column to sort by. */
static SortGroupClause *
add_sort_column(Query *query, const SfoptOrderTerm *term)
{
	TargetEntry *entry = makeTargetEntry((Expr *) copyObject(term->expr), (AttrNumber) (list_length(query->targetList) + 1), NULL, true);
	SortGroupClause *clause = makeNode(SortGroupClause);
	bool descending;

	query->targetList = lappend(query->targetList, entry);
	clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
	clause->sortop = term->op;
	clause->eqop = get_equality_op_for_ordering_op(term->op, &descending);
	clause->nulls_first = term->nulls_first;
	clause->hashable = op_hashjoinable(clause->eqop, exprType(term->expr));
	sfopt_set_reverse_sort(clause, descending);
	return clause;
}

/* The rank follows the columns. */
static Query *
select_with_rank(List *columns, RangeTblEntry *rte, const SfoptBestRows *best)
{
	WindowFunc *rank = makeNode(WindowFunc);
	WindowClause *window = makeNode(WindowClause);
	Query *query;
	ListCell *cell;

	rank->winfnoid = best->function;
	rank->wintype = INT8OID;
	rank->winref = window->winref = 1;
	rank->location = -1;
	query = select_from(lappend(list_copy(columns), rank), rte, best->filters);
	query->hasWindowFuncs = true;
	query->hasSubLinks = checkExprHasSubLink((Node *) rte->securityQuals);
	query->windowClause = list_make1(window);

	window->frameOptions = FRAMEOPTION_DEFAULTS;
	foreach(cell, best->keys)
	{
		SfoptOrderTerm key = {lfirst(cell), lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_LT_OPR)->lt_opr, false};

		window->partitionClause = lappend(window->partitionClause, add_sort_column(query, &key));
	}
	foreach(cell, best->order)
		window->orderClause = lappend(window->orderClause, add_sort_column(query, lfirst(cell)));
	return query;
}

void
sfopt_keep_best_rows(Query *query, int index, const SfoptBestRows *best)
{
	RangeTblEntry *rte = moved_entry(rt_fetch(index, query->rtable), index, 2);
	Alias *names = makeAlias(rte->eref->aliasname, NIL);
	List *columns;
	Query *ranked;
	Expr *bound;
	RangeTblEntry *ranked_entry;

	sfopt_expand_entry(rte, 1, &names->colnames, &columns);
	ranked = select_with_rank(columns, rte, best);
	sfopt_move_privileges(rte, query, ranked);
	ranked_entry = sfopt_make_subquery_entry(ranked, names);
	ranked_entry->eref->colnames = lappend(ranked_entry->eref->colnames, makeString("rank"));

	bound = make_opclause(INT8_LESS_EQUAL_OPERATOR, BOOLOID, false,
						  (Expr *) makeVarFromTargetEntry(1, list_nth(ranked->targetList, list_length(columns))),
						  (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(best->limit), false, true),
						  InvalidOid, InvalidOid);
	lfirst(list_nth_cell(query->rtable, index - 1)) = sfopt_make_subquery_entry(select_from(columns, ranked_entry, list_make1(bound)), names);
}

static void
keep_checks_of_level(Query *dropped, void *query)
{
	ListCell *cell;

	foreach(cell, dropped->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (!OidIsValid(rte->relid))
			continue;
		rte = memcpy(palloc(sizeof(RangeTblEntry)), rte, sizeof(RangeTblEntry));
		rte->rtekind = RTE_RELATION;
		rte->subquery = NULL;
		rte->securityQuals = NIL;
		rte->inh = false;
		sfopt_move_privileges(rte, dropped, query);
		((Query *) query)->rtable = lappend(((Query *) query)->rtable, rte);
	}
}

/* The tables of a subquery that is no longer run stay in the range table, where the server checks and locks them. */
void
sfopt_keep_privilege_checks(Query *query, Query *dropped)
{
	sfopt_visit_levels(dropped, keep_checks_of_level, query);
}
