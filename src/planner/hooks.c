/*
 * hooks.c
 *	  Where the planner calls sfopt.
 *
 * What runs for every statement is marked hot, here and in the other hooks.  That
 * gathers it on a page or two, and a short lookup pays mostly for fetching code.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "aggregate/aggregate.h"
#include "cache/cache.h"
#include "dedup/dedup.h"
#include "hot.h"
#include "planner/hooks.h"
#include "planner/plan.h"
#include "rewrite/rewrite.h"
#include "settings.h"
#include "version.h"
#include "zonemap/zonemap.h"

static planner_hook_type previous_planner SFOPT_HOT_DATA;
static create_upper_paths_hook_type previous_upper_paths SFOPT_HOT_DATA;
static set_rel_pathlist_hook_type previous_rel_pathlist SFOPT_HOT_DATA;

/* Our plans need finishing, so none is offered to a caller that bypasses the planner hook. */
static bool planning SFOPT_HOT_DATA;

static pg_attribute_hot PlannedStmt *
plan_as_it_is(Query *query, const char *text, int options, ParamListInfo params)
{
	PlannedStmt *statement;

	sfopt_unfinished_plans = NIL;
	statement = (previous_planner != NULL ? previous_planner : standard_planner)(query, text, options, params);
	if (sfopt_unfinished_plans != NIL)
		sfopt_finish_plans(statement);
	return statement;
}

static PlannedStmt *
plan_one_form(Query *query, const char *text, int options, ParamListInfo params)
{
	sfopt_normalize(query);
	return plan_as_it_is(query, text, options, params);
}

static PlannedStmt *
plan_cheaper_form(Query *query, const char *text, int options, ParamListInfo params)
{
	return sfopt_plan_cheaper_form(plan_one_form, query, text, options, params);
}

/* No rewrite applies to a statement on one table that has no subquery, and neither groups nor ranks. */
static bool
is_plain(const Query *query)
{
	return !query->hasAggs && !query->hasWindowFuncs && !query->hasSubLinks && query->groupClause == NIL &&
		   query->distinctClause == NIL && query->cteList == NIL && list_length(query->rtable) == 1 &&
		   linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_RELATION;
}

static pg_attribute_hot PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	List *outer_plans = sfopt_unfinished_plans;
	List **outer_findings = sfopt_findings;
	bool outer_planning = planning;
	bool outer_may_scroll = sfopt_cursor_may_scroll;
	PlannedStmt *statement;

	sfopt_findings = outer_planning ? NULL : outer_findings; /* what a function plans is not the caller's to see */
	planning = sfopt_enabled && (likely(sfopt_versions_agree) || sfopt_is_usable());
	sfopt_cursor_may_scroll = (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) && !(options & CURSOR_OPT_NO_SCROLL);
	PG_TRY();
	{
		if (!planning || (!sfopt_use_cached_result && is_plain(query)))
			statement = plan_as_it_is(query, text, options, params);
		else
			statement = sfopt_plan_unless_cached(plan_cheaper_form, query, text, options, params);
	}
	PG_FINALLY();
	{
		sfopt_unfinished_plans = outer_plans;
		sfopt_findings = outer_findings;
		planning = outer_planning;
		sfopt_cursor_may_scroll = outer_may_scroll;
	}
	PG_END_TRY();
	return statement;
}

static pg_attribute_hot void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output, void *extra)
{
	if (previous_upper_paths != NULL)
		previous_upper_paths(root, stage, input, output, extra);
	if (stage == UPPERREL_FINAL || !planning || output->pathlist == NIL)
		return;

	if (stage == UPPERREL_GROUP_AGG)
		sfopt_note_offer(root, output, sfopt_aggregate_pattern(root), sfopt_match_aggregate(root, input, output, extra));
	else if (stage == UPPERREL_WINDOW)
		sfopt_note_offer(root, output, "top rows per key", sfopt_match_ranking(root, input, output));
	else if (stage == UPPERREL_DISTINCT && root->parse->hasDistinctOn)
		sfopt_note_offer(root, output, "DISTINCT ON", sfopt_match_distinct_on(root, input, output));
	else if (stage == UPPERREL_DISTINCT)
		sfopt_note_offer(root, output, "DISTINCT", sfopt_match_distinct(root, input, output));
	else if (stage == UPPERREL_ORDERED && root->parse->limitCount != NULL && IS_SIMPLE_REL(input))
		sfopt_note_offer(root, output, "first rows", sfopt_match_first_rows(root, input, output));
	else if (stage == UPPERREL_ORDERED)
		sfopt_offer_unordered(root, input, output);
}

static pg_attribute_hot void
add_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	if (previous_rel_pathlist != NULL)
		previous_rel_pathlist(root, rel, rti, rte);
	if (planning && (rel->subroot != NULL || rte->rtekind == RTE_CTE))
		sfopt_correct_ranked_rows(root, rel);
	else if (planning)
		sfopt_add_zone_paths(root, rel, rte);
}

bool
sfopt_follows_another_planner(void)
{
	return previous_planner != NULL;
}

void
sfopt_install_planner_hooks(void)
{
	previous_planner = planner_hook;
	planner_hook = plan_statement;
	previous_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
	previous_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_rel_paths;
}
