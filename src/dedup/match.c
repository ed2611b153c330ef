/*
 * match.c
 *	  Offering a prune-join, and recognising the simplest query that wants one.
 *
 *		SELECT DISTINCT ON (k) * FROM t ORDER BY k, ts DESC
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "dedup/ranking.h"
#include "dedup/skip.h"
#include "settings.h"

SfoptBound
sfopt_constant_bound(Oid function, int limit)
{
	Const *value = makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(limit), false, true);

	return (SfoptBound){.function = function, .value = (Expr *) value, .limit = limit};
}

/* A copy of a relation with other paths, which the planner does not see. */
RelOptInfo *
sfopt_input_with_paths(const RelOptInfo *input, Path *path, Path *partial_path)
{
	RelOptInfo *copy = memcpy(palloc(sizeof(RelOptInfo)), input, sizeof(RelOptInfo));

	copy->cheapest_total_path = path;
	copy->partial_pathlist = partial_path != NULL ? list_make1(partial_path) : NIL;
	return copy;
}

/*
 * The planner takes several keys to be correlated.  If they are not, and few
 * rows are pruned, then a sort above the node leaves it with nothing gained.
 */
static double
most_groups(PlannerInfo *root, const SfoptOffer *offer)
{
	double groups = 1;
	ListCell *cell;

	foreach(cell, offer->keys)
		groups *= sfopt_estimate_groups(root, offer->input, list_make1(lfirst(cell)));
	return groups;
}

/* Makes an offer again, with a skip scan for its input if an index allows one. */
static void
offer_skipping(PlannerInfo *root, SfoptOffer *offer, const SfoptBound *bound)
{
	Path *skipping = sfopt_skipping_path(root, offer->input->cheapest_total_path, offer, bound);

	if (skipping == NULL)
		return;
	offer->input = sfopt_input_with_paths(offer->input, skipping, NULL);
	sfopt_offer(root, offer);
}

/* For a node that needs only one row of each key. */
void
sfopt_offer_skipping_to_keys(PlannerInfo *root, SfoptOffer *offer)
{
	SfoptBound first = sfopt_constant_bound(F_ROW_NUMBER, 1);

	if (sfopt_enable_dedup)
		offer_skipping(root, offer, &first);
}

/* Completes an offer that has its relations, target, keys and order. */
SfoptReason
sfopt_offer_prune_join(PlannerInfo *root, SfoptOffer *offer, const SfoptBound *bound)
{
	double input_rows = offer->input->cheapest_total_path->rows;
	SfoptReason reason = sfopt_check_keys(offer->keys);

	if (reason != NULL)
		return reason;
	if (list_length(offer->order) > SFOPT_MAX_SORT_KEYS)
		return sfopt_decline("there are too many sort keys", "Drop sort keys that break no tie.");

	offer->methods = &sfopt_prune_join_methods;
	offer->exprs = list_make1(bound->value);
	offer->feature_items = list_make3(makeInteger((int) bound->function), makeBoolean(bound->exclusive), makeBoolean(bound->computes_losers));
	offer->groups = sfopt_estimate_groups(root, offer->input, offer->keys);
	offer->rows = Min(input_rows, (offer->wrap != NULL ? most_groups(root, offer) : offer->groups) * (double) bound->limit);
	offer->cost_per_input_row = cpu_operator_cost * (1 + 0.5 * (list_length(offer->keys) + list_length(offer->order)));
	offer->cost_per_output_row = cpu_tuple_cost;
	offer->cost_per_output_page = seq_page_cost / 4;
	sfopt_offer(root, offer);
	offer_skipping(root, offer, bound);
	return NULL;
}

SfoptReason
sfopt_check_dedup(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	if (!sfopt_enable_dedup)
		return sfopt_decline("sfopt.enable_dedup is off", "SET sfopt.enable_dedup = on.");
	return sfopt_check_input(root, input, output);
}

SfoptReason
sfopt_match_distinct_on(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	SfoptBound first = sfopt_constant_bound(F_ROW_NUMBER, 1);
	SfoptOffer offer = {
		.input = input,
		.output = output,
		.target = input->cheapest_total_path->pathtarget,
		.keys = root->parse->distinctClause,
		.parallel_ok = output->consider_parallel,
	};
	SfoptReason reason = sfopt_check_dedup(root, input, output);
	ListCell *cell;

	if (reason != NULL)
		return reason;
	foreach(cell, root->parse->sortClause)
		if (get_sortgroupref_clause_noerr(lfirst_node(SortGroupClause, cell)->tleSortGroupRef, offer.keys) == NULL)
			offer.order = lappend(offer.order, lfirst(cell));
	return sfopt_offer_prune_join(root, &offer, &first);
}

static void
scale_rows(List *paths, double factor)
{
	ListCell *cell;

	foreach(cell, paths)
		((Path *) lfirst(cell))->rows = clamp_row_est(((Path *) lfirst(cell))->rows * factor);
}

static bool
reads_window_function(Node *node, List *columns)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varattno > 0 && contain_window_function((Node *) get_tle_by_resno(columns, ((Var *) node)->varattno));
	return expression_tree_walker(node, reads_window_function, columns);
}

/* The share of a prune-join's rows that pass a test of the window: one in n for "rn = n", and else about all. */
static Selectivity
pruned_selectivity(const OpExpr *test, List *columns)
{
	SfoptOrdinalKind kinds[2];
	bool var_first;
	Var *var;
	Const *constant;

	if (!IsA(test, OpExpr) || list_length(test->args) != 2 || sfopt_ordinal_comparison(test->opno, &kinds[0], &kinds[1]) != SFOPT_EQUAL)
		return 1;
	var_first = IsA(linitial(test->args), Var);
	var = list_nth(test->args, var_first ? 0 : 1);
	constant = list_nth(test->args, var_first ? 1 : 0);
	if (!IsA(var, Var) || !IsA(constant, Const) || constant->constisnull || !IsA(get_tle_by_resno(columns, var->varattno)->expr, WindowFunc))
		return 1;
	return 1.0 / (double) Max(1, sfopt_ordinal(kinds[var_first], constant->constvalue));
}

/* The planner guesses that "rn = 1" passes one row in two hundred.  Above a prune-join, that would lead to nested loops. */
void
sfopt_correct_ranked_rows(PlannerInfo *root, RelOptInfo *subquery)
{
	const PlannerInfo *subroot = subquery->rtekind == RTE_CTE ? sfopt_bounded_cte(root, subquery) : subquery->subroot;
	List *windows = subroot != NULL ? subroot->upper_rels[UPPERREL_WINDOW] : NIL;
	double guessed_rows = subquery->rows;
	ListCell *cell;

	if (windows == NIL || guessed_rows <= 0 ||
		!sfopt_path_uses(((RelOptInfo *) linitial(windows))->cheapest_total_path, &sfopt_prune_join_methods))
		return;

	foreach(cell, subquery->baserestrictinfo)
	{
		RestrictInfo *info = lfirst(cell);
		List *columns = subroot->parse->targetList;

		if (reads_window_function((Node *) info->clause, columns))
			info->norm_selec = pruned_selectivity((OpExpr *) info->clause, columns);
	}

	set_baserel_size_estimates(root, subquery);
	scale_rows(subquery->pathlist, subquery->rows / guessed_rows);
	scale_rows(subquery->partial_pathlist, subquery->rows / guessed_rows);
}
