/*
 * unordered.c
 *	  Sparing a DISTINCT ON the sort that nobody can observe.
 *
 *		SELECT count(*) FROM (SELECT DISTINCT ON (k) * FROM t ORDER BY k, ts DESC) s
 *
 * The ORDER BY is there to choose the rows.  Without its sort, the outer query
 * can also go on in the workers that found them.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "aggregate/aggregate.h"
#include "dedup/dedup.h"
#include "planner/path.h"

static bool
has_order_sensitive_aggregate(Node *node, void *context)
{
	if (node != NULL && IsA(node, Aggref))
		return sfopt_shows_input_order((Aggref *) node);
	return expression_tree_walker(node, has_order_sensitive_aggregate, context);
}

/* Is this a subquery in the FROM of a query that groups or sorts its rows anew? */
static bool
is_order_unobserved(const PlannerInfo *root)
{
	const PlannerInfo *outer = root->parent_root;
	const Query *query;
	Node *results;

	/* Subqueries in expressions and CTEs are planned before the outer query has its relations. */
	if (outer == NULL || outer->simple_rel_array == NULL || root->parse->limitCount != NULL || root->parse->limitOffset != NULL)
		return false;
	query = outer->parse;
	results = (Node *) list_make2(query->targetList, query->havingQual);
	if (query->setOperations != NULL || contain_volatile_functions(results) || has_order_sensitive_aggregate(results, NULL))
		return false;
	return query->hasAggs || query->groupClause != NIL || (query->sortClause != NIL && !query->hasWindowFuncs && !query->hasDistinctOn);
}

/* Lets the paths of a prune-join stand in for sorted ones. */
void
sfopt_offer_unordered(PlannerInfo *root, RelOptInfo *distinct, RelOptInfo *ordered)
{
	PathTarget *target = ((Path *) linitial(ordered->pathlist))->pathtarget;
	Path *partial = ordered->consider_parallel && distinct->partial_pathlist != NIL ? linitial(distinct->partial_pathlist) : NULL;
	Path *best = NULL;
	ListCell *cell;

	if (!root->parse->hasDistinctOn || root->parse->hasTargetSRFs || contain_volatile_functions((Node *) target->exprs))
		return;
	foreach(cell, ordered->pathlist)
	{
		Path *input = sfopt_sorted_input(lfirst(cell));

		if (input != NULL && sfopt_path_uses(input, &sfopt_prune_join_methods))
			best = input;
	}
	if (best == NULL || !is_order_unobserved(root))
		return;

	if (best->parallel_aware)
	{
		double rows = best->rows * sfopt_count_processes(best->parallel_workers);

		best = (Path *) create_gather_path(root, distinct, best, best->pathtarget, NULL, &rows);
	}
	add_path(ordered, (Path *) create_projection_path(root, ordered, best, target));
	if (partial != NULL)
		add_partial_path(ordered, (Path *) create_projection_path(root, ordered, partial, target));
}
