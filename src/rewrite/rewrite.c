/*
 * rewrite.c
 *	  Changing a query before it is planned.
 *
 * Many spellings of one idea are turned into the one that a matcher knows.
 * Every statement comes through here, so a normalization starts with a test of
 * a flag or a list's length.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "dedup/dedup.h"
#include "rewrite/rewrite.h"

typedef struct Visit
{
	SfoptLevelVisitor visit;
	void *context;
} Visit;

static bool
visit_sublinks(Node *node, Visit *visit)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, visit_sublinks, visit);
	sfopt_visit_levels((Query *) node, visit->visit, visit->context);
	return false;
}

/* Visits a query after its subqueries, CTEs and sublinks.  Expressions are walked only if they hold a sublink. */
void
sfopt_visit_levels(Query *query, SfoptLevelVisitor visit, void *context)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->cteList)
		sfopt_visit_levels(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery), visit, context);
	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			sfopt_visit_levels(lfirst_node(RangeTblEntry, cell)->subquery, visit, context);
	if (query->hasSubLinks)
		query_tree_walker(query, visit_sublinks, (&(Visit){visit, context}), QTW_IGNORE_RC_SUBQUERIES);
	visit(query, context);
}

/* Each normalization that never makes a plan worse is called from here. */
static void
normalize_level(Query *query, void *context)
{
	sfopt_bound_shared_ctes(query);
}

/* Changes the query in place, as the planner itself does. */
void
sfopt_normalize(Query *query)
{
	sfopt_visit_levels(query, normalize_level, NULL);
}
