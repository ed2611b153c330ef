/*
 * correlated.c
 *	  Subqueries that look up the first rows of one key, for each outer row.
 *
 *		(SELECT v FROM t WHERE t.k = d.k ORDER BY ts DESC LIMIT 3)
 *		(SELECT v FROM (the rows of t with row_number <= 3 by k, ts DESC) t WHERE t.k = d.k)
 *
 * The planner can make an ordinary join of the second form if it is LATERAL or
 * under EXISTS.  So a scalar subquery becomes LEFT JOIN LATERAL, and IN becomes
 * EXISTS.  A scalar max(ts) is read as ts ORDER BY ts DESC NULLS LAST LIMIT 1.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "rewrite/latest.h"

#define PATTERN "first rows in a correlated subquery"

/* How a subquery is used. */
typedef enum Use
{
	AS_SCALAR,
	AS_SET,
	AS_SEQUENCE,
} Use;

typedef struct Level
{
	SfoptRewriting *rewriting;
	Query *query;
} Level;

typedef struct Lookup
{
	SfoptSide table;
	SfoptBestRows best;
	List *outputs;
	List *correlations; /* the conditions that stay */
	SfoptReason reason;
} Lookup;

static bool
read_extreme(Lookup *lookup, const Query *subquery)
{
	TargetEntry *output = copyObject(linitial_node(TargetEntry, subquery->targetList));
	Node *argument;
	Oid order = sfopt_extreme_order((Node *) output->expr, &argument);
	Node *local = OidIsValid(order) ? sfopt_localize(argument, lookup->table) : NULL;

	if (local == NULL || (subquery->limitCount != NULL && lookup->best.limit < 1))
		return false;
	if (!sfopt_has_one_spelling(argument))
		lookup->reason = sfopt_decline("the subquery could show one of several equal values, such as 1.0 and 1.00", "Use ORDER BY and LIMIT 1.");
	output->expr = (Expr *) sfopt_as_result_of(argument, (Node *) output->expr);
	lookup->outputs = list_make1(output);
	lookup->best.order = list_make1(sfopt_order_term(local, order, false));
	lookup->best.limit = 1;
	return true;
}

static bool
read_order_by(Lookup *lookup, const Query *subquery)
{
	ListCell *cell;

	foreach(cell, subquery->sortClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *local = sfopt_localize(get_sortgroupclause_expr(clause, subquery->targetList), lookup->table);

		if (local == NULL)
			return false;
		lookup->best.order = lappend(lookup->best.order, sfopt_order_term(local, clause->sortop, clause->nulls_first));
	}
	foreach(cell, subquery->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			lookup->outputs = lappend(lookup->outputs, lfirst(cell));
	if (subquery->limitOption == LIMIT_OPTION_WITH_TIES)
		lookup->best.function = F_RANK_;
	return lookup->best.order != NIL && lookup->best.limit >= 1 && subquery->groupClause == NIL;
}

static void
read_where(Lookup *lookup, const Query *subquery)
{
	ListCell *cell;

	foreach(cell, sfopt_conjuncts(subquery->jointree->quals))
	{
		Node *condition = lfirst(cell);
		Node *filter = sfopt_localize(condition, lookup->table);
		SfoptComparison key;

		if (filter != NULL)
		{
			lookup->best.filters = lappend(lookup->best.filters, filter);
			continue;
		}
		if (sfopt_read_comparison(condition, lookup->table, &key) && !contain_vars_of_level(key.right, 0) &&
			sfopt_is_key_equality(key.op, key.collation, key.left))
			lookup->best.keys = lappend(lookup->best.keys, key.left);
		else if (contain_vars_of_level(condition, 0))
			lookup->reason = sfopt_decline("a condition is neither a plain filter nor the equality of a key", NULL);
		lookup->correlations = lappend(lookup->correlations, condition);
	}
}

/* Does GROUP BY, if there is one, make a single group for each outer row? */
static bool
groups_by_keys(const Lookup *lookup, Query *subquery)
{
	ListCell *cell;

	foreach(cell, sfopt_group_keys(subquery, lookup->table))
		if (!list_member(lookup->best.keys, lfirst(cell)))
			return false;
	return true;
}

/* Takes the ORDER BY and LIMIT out of a subquery, if it can be done. */
static bool
decorrelate(const Level *level, Query *subquery, Use use)
{
	Lookup lookup = {
		.table = {sfopt_only_table(subquery), 0},
		.best = {.function = F_ROW_NUMBER, .limit = sfopt_constant_limit(subquery, level->rewriting->params)},
	};
	Node *source;
	bool one_row;

	if (lookup.table.index == 0 || !contain_vars_of_level(subquery->jointree->quals, 1) ||
		!(subquery->hasAggs ? use == AS_SCALAR && read_extreme(&lookup, subquery) : read_order_by(&lookup, subquery)))
		return false;
	read_where(&lookup, subquery);
	source = (Node *) rt_fetch(lookup.table.index, subquery->rtable)->subquery;
	one_row = lookup.best.limit == 1 && lookup.best.function == F_ROW_NUMBER;
	if (lookup.best.keys == NIL || (use == AS_SCALAR && !one_row) || contain_vars_of_level(source, 2) || !groups_by_keys(&lookup, subquery))
		return false;

	if (use == AS_SEQUENCE && !one_row)
		lookup.reason = sfopt_decline("an aggregate shows the order of the subquery's rows", "Give the aggregate its own ORDER BY.");
	if (sfopt_can_fail((Node *) list_make2(lookup.outputs, lookup.correlations)))
		lookup.reason = sfopt_decline("an output or a key could fail on rows that are skipped now", "Select plain columns, and compute from them in the outer query.");
	if (!sfopt_accept_rewrite(level->rewriting, level->query, PATTERN,
							  lookup.reason != NULL ? lookup.reason : sfopt_check_best_rows(subquery, lookup.table.index, &lookup.best)))
		return false;

	sfopt_keep_best_rows(subquery, lookup.table.index, &lookup.best);
	subquery->targetList = lookup.outputs;
	subquery->jointree->quals = (Node *) make_ands_explicit(lookup.correlations);
	subquery->sortClause = subquery->groupClause = NIL;
	subquery->limitCount = NULL;
	subquery->limitOption = LIMIT_OPTION_COUNT;
	subquery->hasAggs = false;
	sfopt_forget_groups(subquery);
	return true;
}

/* Puts "LEFT JOIN LATERAL (subquery) ON true" after all of FROM, and returns its column. */
static Node *
join_lateral(Query *query, Query *subquery)
{
	RangeTblEntry *lateral = sfopt_make_subquery_entry(subquery, makeAlias("lookup", list_make1(makeString("value"))));
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);
	JoinExpr *join = makeNode(JoinExpr);
	Var *column;

	lateral->lateral = true;
	entry->rtekind = RTE_JOIN;
	entry->eref = makeAlias("unnamed_join", NIL);
	query->rtable = lappend(lappend(query->rtable, lateral), entry);
	reference->rtindex = list_length(query->rtable) - 1;
	join->rtindex = list_length(query->rtable);
	join->jointype = entry->jointype = JOIN_LEFT;
	join->larg = (Node *) makeFromExpr(query->jointree->fromlist, NULL);
	join->rarg = (Node *) reference;
	query->jointree->fromlist = list_make1(join);

	column = makeVarFromTargetEntry(reference->rtindex, linitial(subquery->targetList));
	sfopt_set_nulled_by(column, join->rtindex);
	return (Node *) column;
}

static Node *
replace_scalars(Node *node, Level *level)
{
	SubLink *link = (SubLink *) node;

	if (node != NULL && IsA(node, SubLink) && link->subLinkType == EXPR_SUBLINK && decorrelate(level, (Query *) link->subselect, AS_SCALAR))
		return join_lateral(level->query, (Query *) link->subselect);
	return expression_tree_mutator(node, replace_scalars, level);
}

static Node *
replace_outputs(Node *node, Query *subquery)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return (Node *) copyObject(get_tle_by_resno(subquery->targetList, (AttrNumber) ((Param *) node)->paramid)->expr);
	return expression_tree_mutator(node, replace_outputs, subquery);
}

/* As a condition that rows must pass, IN may give false in place of NULL. */
static void
rewrite_in(const Level *level, SubLink *link)
{
	Query *subquery = (Query *) link->subselect;

	if (sfopt_can_fail(link->testexpr) || !decorrelate(level, subquery, AS_SET))
		return;
	IncrementVarSublevelsUp(link->testexpr, 1, 0);
	subquery->jointree->quals = make_and_qual(subquery->jointree->quals, replace_outputs(link->testexpr, subquery));
	link->subLinkType = EXISTS_SUBLINK;
	link->testexpr = NULL;
	link->operName = NIL;
}

/* Finds an aggregate such as array_agg(), whose result can grow, without an ORDER BY of its own. */
static bool
lists_rows(Node *node, void *context)
{
	Aggref *call = (Aggref *) node;
	Node *argument;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, lists_rows, context);
	return call->aggorder == NIL && get_typlen(call->aggtype) < 0 && call->aggtype != NUMERICOID && !OidIsValid(sfopt_extreme_order(node, &argument));
}

void
sfopt_rewrite_correlated(SfoptRewriting *rewriting, const SfoptScope *scope)
{
	Query *query = scope->query;
	Level level = {rewriting, query};
	Use lateral_use = lists_rows((Node *) list_make2(query->targetList, query->havingQual), NULL) ? AS_SEQUENCE : AS_SET;
	ListCell *cell;

	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY && lfirst_node(RangeTblEntry, cell)->lateral)
			decorrelate(&level, lfirst_node(RangeTblEntry, cell)->subquery, lateral_use);
	if (!query->hasSubLinks || query->jointree->fromlist == NIL)
		return;

	foreach(cell, scope->conditions)
	{
		SubLink *link = *(SubLink **) lfirst(cell);

		if (IsA(link, SubLink) && link->subLinkType == ANY_SUBLINK)
			rewrite_in(&level, link);
	}
	query->jointree->quals = replace_scalars(query->jointree->quals, &level);

	/* A grouped query runs its select list for groups, not for the rows of its FROM. */
	if (!query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL && query->havingQual == NULL)
		query->targetList = (List *) replace_scalars((Node *) query->targetList, &level);
}
