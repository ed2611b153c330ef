/*
 * respell.c
 *	  The user's statement with one thing changed, as text to paste.
 *
 * Each change is made to the statement as written, so that views stay views and
 * no policy of row security appears in the text.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/ruleutils.h"

#include "advice/advice.h"
#include "statement.h"

/* A plan is better if it costs no more than this much of the old one. */
#define BETTER 0.9

typedef struct Fence
{
	const char *name; /* of the CTE or subquery */
	bool is_removed;
} Fence;

static char *
spell(Query *query)
{
	const char *text = pg_get_querydef(query, true);

	return psprintf("%s;", text + strspn(text, " \n"));
}

static bool
remove_offset_zero(Query *query)
{
	const Node *offset = query->limitCount == NULL ? eval_const_expressions(NULL, query->limitOffset) : NULL;

	if (offset == NULL || !IsA(offset, Const) || ((const Const *) offset)->constvalue != 0 || contain_volatile_functions((Node *) query))
		return false;
	query->limitOffset = NULL;
	return true;
}

static bool
remove_fence(Node *node, Fence *fence)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, remove_fence, fence, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_SUBQUERY && strcmp(rte->eref->aliasname, fence->name) == 0)
			fence->is_removed |= remove_offset_zero(rte->subquery);
		return false;
	}
	if (IsA(node, CommonTableExpr) && strcmp(((CommonTableExpr *) node)->ctename, fence->name) == 0)
	{
		((CommonTableExpr *) node)->ctematerialized = CTEMaterializeNever;
		remove_offset_zero(castNode(Query, ((CommonTableExpr *) node)->ctequery));
		fence->is_removed = true;
	}
	return expression_tree_walker(node, remove_fence, fence);
}

/* Lets the planner move filters into what a subquery scan or CTE scan reads.  NULL unless the plan gains. */
char *
sfopt_respell_without_fence(const SfoptProfile *profile, const SfoptProfileNode *scan)
{
	const RangeTblEntry *rte = rt_fetch(((const Scan *) scan->plan)->scanrelid, profile->plan->rtable);
	Fence fence = {.name = IsA(scan->plan, CteScan) ? rte->ctename : rte->eref->aliasname};
	Query *query = sfopt_read_statement(profile->sql, false);
	const PlannedStmt *plan;
	List *findings;
	char *sql;

	remove_fence((Node *) query, &fence);
	if (!fence.is_removed)
		return NULL;
	sql = spell(query);
	plan = sfopt_plan_statement(sfopt_analyze_statement(sql, false), sql, &findings);
	return plan->planTree->total_cost <= BETTER * profile->plan->planTree->total_cost ? sql : NULL;
}

/* The operators of a chain of UNIONs count as one. */
static bool
has_distinct_union(const Node *node)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;

	return node != NULL && IsA(node, SetOperationStmt) &&
		   ((operation->op == SETOP_UNION && !operation->all) || has_distinct_union(operation->larg) || has_distinct_union(operation->rarg));
}

static bool
count_groupings(Node *node, int *count)
{
	const Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, count_groupings, count);

	/* The UNION of a recursive CTE may be what ends it. */
	*count += (query->groupClause != NIL) + (query->distinctClause != NIL) + has_distinct_union(query->setOperations) + query->hasRecursive;
	return query_tree_walker((Query *) node, count_groupings, count, 0);
}

/* How often a query asks for GROUP BY, DISTINCT or UNION. */
static int
number_of_groupings(Query *query)
{
	int count = 0;

	count_groupings((Node *) query, &count);
	return count;
}

static bool
keep_duplicates(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SetOperationStmt) && ((SetOperationStmt *) node)->op == SETOP_UNION)
		((SetOperationStmt *) node)->all = true;
	if (!IsA(node, Query))
		return expression_tree_walker(node, keep_duplicates, NULL);
	if (!((Query *) node)->hasDistinctOn)
		((Query *) node)->distinctClause = NIL;
	return query_tree_walker((Query *) node, keep_duplicates, NULL, 0);
}

/* Without the statement's DISTINCT, or with UNION ALL for its UNION.  NULL unless that is its only grouping. */
char *
sfopt_respell_without_distinct(const SfoptProfile *profile)
{
	Query *query = sfopt_read_statement(profile->sql, false);

	if (number_of_groupings(unconstify(Query *, profile->query)) != 1 || number_of_groupings(query) != 1)
		return NULL;
	keep_duplicates((Node *) query, NULL);
	return number_of_groupings(query) == 0 ? spell(query) : NULL;
}
