/*
 * alternative.c
 *	  Planning a statement as written and as rewritten, and keeping the cheaper.
 *
 * Ranking reads the whole table.  That loses to a self-join or a subquery when
 * an index serves those and few keys are wanted, which only the planner knows.
 *
 * If another extension takes the statement over, its costs say nothing, and it may
 * be unable to run the ranked form.  The servers that it sends the work to choose.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "aggregate/aggregate.h"
#include "direct/spelling.h"
#include "planner/delegation.h"
#include "planner/hooks.h"
#include "planner/scans.h"
#include "rewrite/latest.h"
#include "rewrite/rewrite.h"
#include "settings.h"

/* A plan that costs less than this many operator calls is done before another could be made. */
#define PLANNING_OPERATORS 40000

/* The planner charges a random read for each page of each index probe, although repeated probes find most in memory. */
#define PROBE_OVERESTIMATE 10

/* It charges nothing for the values that an aggregate decodes and copies. */
#define COPYING_UNDERESTIMATE 2

typedef struct Survey
{
	const Query *top;
	bool promising;
	bool unsuitable;
} Survey;

static bool
could_be_anti_join(Query *query)
{
	ListCell *cell;

	if (!query->hasSubLinks && list_length(query->rtable) < 3)
		return false;
	foreach(cell, sfopt_conjuncts(query->jointree->quals))
	{
		Node *condition = lfirst(cell);

		if (is_notclause(condition) ? IsA(get_notclausearg(condition), SubLink) :
									  IsA(condition, NullTest) && ((NullTest *) condition)->nulltesttype == IS_NULL)
			return true;
	}
	return false;
}

/* Spares most statements the copy. */
static void
survey_level(Query *query, void *context)
{
	Survey *survey = context;
	ListCell *cell;

	/* The references to a CTE that is copied for each of them hide expressions that could fail. */
	foreach(cell, query->cteList)
		survey->unsuitable |= lfirst_node(CommonTableExpr, cell)->ctematerialized == CTEMaterializeNever && lfirst_node(CommonTableExpr, cell)->cterefcount > 1;
	survey->unsuitable |= query->rowMarks != NIL;
	survey->promising |= could_be_anti_join(query) || sfopt_order_of_winners(query) != NULL ||
						 (query != survey->top && ((query->sortClause != NIL && query->limitCount != NULL) || sfopt_selects_extreme(query) ||
												   (query->hasAggs && contain_vars_of_level(query->jointree->quals, 1))));
}

typedef struct Inlining
{
	CommonTableExpr *cte;
	Index depth;
} Inlining;

static bool
inline_cte(Node *node, Inlining *inlining)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, inline_cte, (&(Inlining){inlining->cte, inlining->depth + 1}), QTW_EXAMINE_RTES_AFTER);
	if (node == NULL || !IsA(node, RangeTblEntry))
		return expression_tree_walker(node, inline_cte, inlining);
	if (rte->rtekind != RTE_CTE || rte->ctelevelsup != inlining->depth || strcmp(rte->ctename, inlining->cte->ctename) != 0)
		return false;
	*rte = *sfopt_make_subquery_entry((Query *) copyObject(inlining->cte->ctequery), rte->eref);
	IncrementVarSublevelsUp((Node *) rte->subquery, (int) inlining->depth, 1);
	return true;
}

/* Inlines the CTEs that the planner would, so that the matchers see into them.  The others are computed in full. */
static void
inline_ctes(Query *query, void *context)
{
	ListCell *cell;

	foreach(cell, query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);

		if (cte->cterefcount == 1 && cte->ctematerialized != CTEMaterializeAlways && !cte->cterecursive &&
			castNode(Query, cte->ctequery)->commandType == CMD_SELECT && !contain_volatile_functions(cte->ctequery) &&
			query_tree_walker(query, inline_cte, (&(Inlining){cte, 0}), QTW_EXAMINE_RTES_AFTER))
			query->cteList = foreach_delete_current(query->cteList, cell);
	}
}

bool
sfopt_accept_rewrite(SfoptRewriting *rewriting, const Query *query, const char *pattern, SfoptReason reason)
{
	if (reason == NULL && !sfopt_enable_dedup)
		reason = sfopt_decline("sfopt.enable_dedup is off", "SET sfopt.enable_dedup = on.");
	else if (reason == NULL && query->commandType != CMD_SELECT)
		reason = sfopt_decline("the pattern is in the clauses of a statement that changes rows", "Choose the rows in a subquery or a CTE.");
	sfopt_note_rewrite(query, pattern, reason);
	rewriting->changes += reason == NULL;
	return reason == NULL;
}

static void
rewrite_level(Query *query, void *rewriting)
{
	SfoptScope scope;

	/* First, as it takes the groups off the end of the range table, and the others add to that. */
	sfopt_rewrite_winners(rewriting, query);
	scope = sfopt_scope(query);
	sfopt_rewrite_extremes(rewriting, &scope);
	sfopt_rewrite_anti_joins(rewriting, &scope);
	sfopt_rewrite_correlated(rewriting, &scope);
}

/* A rewritten copy, or NULL. */
static Query *
make_alternative(Query *query, int options, SfoptRewriting *rewriting)
{
	Survey survey = {.top = query};

	/* A cursor wants its first row soon, and WHERE CURRENT OF needs the table's own scan. */
	if (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL))
		return NULL;
	sfopt_visit_levels(query, survey_level, &survey);
	if (!survey.promising || survey.unsuitable)
		return NULL;
	rewriting->top = query = copyObject(query);
	sfopt_visit_levels(query, inline_ctes, NULL);
	sfopt_visit_levels(query, rewrite_level, rewriting);
	return rewriting->changes > 0 ? query : NULL;
}

static bool
is_index_probe(const Plan *plan)
{
	return (IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) || IsA(plan, BitmapHeapScan)) && !plan->parallel_aware && !bms_is_empty(plan->extParam);
}

/* The least that a plan may really cost. */
static Cost
optimistic_cost(const PlannedStmt *statement)
{
	return statement->planTree->total_cost / (sfopt_has_node(statement, is_index_probe) ? PROBE_OVERESTIMATE : 1);
}

/* Removes and returns the findings that came after the first so many. */
static List *
take_findings(int kept)
{
	List *taken;

	if (sfopt_findings == NULL)
		return NIL;
	taken = list_copy_tail(*sfopt_findings, kept);
	*sfopt_findings = list_truncate(*sfopt_findings, kept);
	return taken;
}

static void
restore_findings(List *rewrites, List *offers, bool rewritten)
{
	ListCell *cell;

	foreach(cell, rewrites)
	{
		SfoptFinding *finding = lfirst(cell);

		finding->used &= rewritten;
	}
	if (sfopt_findings != NULL)
		*sfopt_findings = list_concat(list_concat(*sfopt_findings, rewrites), offers);
}

/* These were made on tables that only stand in for the real ones. */
static void
restore_delegated_findings(List *findings)
{
	ListCell *cell;

	foreach(cell, findings)
	{
		SfoptFinding *finding = lfirst(cell);

		finding->used = false;
		finding->reason = sfopt_decline("another extension runs the query where its rows are", "See in EXPLAIN which nodes run there.");
		if (finding->tables != NIL)
			*sfopt_findings = lappend(*sfopt_findings, finding);
	}
}

static bool
is_aggregation(const Plan *plan)
{
	return IsA(plan, Agg) || (IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &sfopt_aggregate_methods);
}

PlannedStmt *
sfopt_plan_cheaper_form(planner_hook_type plan, Query *query, const char *text, int options, ParamListInfo params)
{
	int earlier = sfopt_findings != NULL ? list_length(*sfopt_findings) : 0;
	SfoptRewriting rewriting = {.params = params};
	Query *alternative = make_alternative(query, options, &rewriting);
	Query *spelled = sfopt_follows_another_planner() && sfopt_can_spell_out(query) ? copyObject(query) : NULL;
	List *rewrites = take_findings(earlier);
	PlannedStmt *written = plan(query, text, options, params);
	List *offers = take_findings(earlier);

	if ((alternative != NULL || spelled != NULL || offers != NIL || rewrites != NIL) && sfopt_has_node(written, sfopt_is_delegated_scan))
	{
		/* Without an aggregation here, each group is finished where its rows are. */
		if (spelled != NULL && sfopt_has_node(written, is_aggregation) && sfopt_spell_out(spelled, params))
			written = plan(spelled, text, options, params);
		take_findings(earlier);
		restore_delegated_findings(list_concat(rewrites, offers));
		return written;
	}
	if (alternative != NULL && (sfopt_force || optimistic_cost(written) > PLANNING_OPERATORS * cpu_operator_cost))
	{
		PlannedStmt *rewritten = plan(alternative, text, options, params);
		List *other_offers = take_findings(earlier);

		if (sfopt_force || rewritten->planTree->total_cost < optimistic_cost(written) * (rewriting.groupings == rewriting.changes ? COPYING_UNDERESTIMATE : 1))
		{
			restore_findings(rewrites, other_offers, true);
			return rewritten;
		}
	}
	restore_findings(rewrites, offers, false);
	return written;
}
