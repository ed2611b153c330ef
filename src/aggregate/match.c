/*
 * match.c
 *	  Offering SfoptAggregate for a GROUP BY, for aggregates without one, or for DISTINCT.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "aggregate/aggregate.h"
#include "aggregate/elements.h"
#include "aggregate/metadata.h"
#include "aggregate/pivot.h"
#include "aggregate/sets.h"
#include "dedup/dedup.h"
#include "kernel/stock.h"
#include "settings.h"

/* In operator calls, of which stock charges one for each key and each aggregate. */
#define KEY_COST 0.4
#define KERNEL_COST 0.15
#define VALUES_KERNEL_COST 0.8
#define STOCK_KERNEL_COST 0.9
#define DEFERRED_KERNEL_COST 3.0
#define RESULT_COST 0.1

/* Evaluating an expression for a batch, relative to stock. */
#define EXPRESSION_FACTOR 0.7

/* With no outer query passing values in, any parameter comes from a subquery that runs once. */
static bool
has_fixed_params(const PlannerInfo *root)
{
	while ((root = root->parent_root) != NULL)
		if (root->plan_params != NIL || root->hasRecursion)
			return false;
	return true;
}

/* The node calls an aggregate's functions in another order than stock, and not as often. */
static bool
has_volatile_steps(const Aggref *aggref)
{
	FormData_pg_aggregate form = sfopt_aggregate_form(aggref->aggfnoid);
	Oid steps[] = {form.aggtransfn, form.aggcombinefn, form.aggfinalfn};

	for (size_t i = 0; i < lengthof(steps); i++)
		if (OidIsValid(steps[i]) && func_volatile(steps[i]) == PROVOLATILE_VOLATILE)
			return true;
	return false;
}

/* Sets calls to one for each distinct aggregate. */
static SfoptReason
find_calls(List *exprs, bool fixed_params, List **calls)
{
	Bitmapset *seen = NULL;
	ListCell *item;

	foreach(item, pull_var_clause((Node *) exprs, PVC_INCLUDE_AGGREGATES | PVC_RECURSE_PLACEHOLDERS))
	{
		Aggref *aggref = lfirst(item);
		SfoptCall *call;

		if (!IsA(aggref, Aggref) || bms_is_member(aggref->aggno, seen))
			continue;
		if (contain_volatile_functions((Node *) aggref))
			return sfopt_decline("an aggregate has a volatile argument", "Call the volatile function in a subquery.");
		if (has_volatile_steps(aggref))
			return sfopt_decline("an aggregate is made of volatile functions", "Declare them IMMUTABLE or STABLE if they have no side effects.");
		call = sfopt_call_create(aggref, fixed_params);
		if (call->kernel == NULL)
			return sfopt_decline("an ordered-set aggregate is not a percentile or mode", "Compute that aggregate in a query of its own.");
		seen = bms_add_member(seen, aggref->aggno);
		*calls = lappend(*calls, call);
	}
	return NULL;
}

static bool
is_conditional(const SfoptCall *call)
{
	return call->pivot != NULL || call->form == SFOPT_FORM_ARRAY || call->filter != NULL || (call->args != NIL && IsA(linitial(call->args), CaseExpr));
}

/* What sfopt.advise() calls the grouping of this query. */
const char *
sfopt_aggregate_pattern(PlannerInfo *root)
{
	const char *pattern = "aggregate";
	List *exprs = list_make2(root->processed_tlist, root->parse->havingQual);
	ListCell *item;

	foreach(item, sfopt_findings == NULL ? NIL : pull_var_clause((Node *) exprs, PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS | PVC_RECURSE_PLACEHOLDERS))
	{
		const SfoptCall *call = IsA(lfirst(item), Aggref) ? sfopt_call_create(lfirst(item), false) : NULL;

		if (call != NULL && call->kernel == &sfopt_values_kernel)
			return "percentile";
		if (call != NULL && is_conditional(call))
			pattern = "pivot";
	}
	return pattern;
}

static SfoptReason
check_settings(List *calls)
{
	bool has_median = false;
	bool has_pivot = false;
	ListCell *item;

	foreach(item, calls)
	{
		has_median |= ((SfoptCall *) lfirst(item))->kernel == &sfopt_values_kernel;
		has_pivot |= is_conditional(lfirst(item));
	}
	if (has_median && !sfopt_enable_median)
		return sfopt_decline("sfopt.enable_median is off", "SET sfopt.enable_median = on.");
	if (has_pivot && !sfopt_enable_pivot)
		return sfopt_decline("sfopt.enable_pivot is off", "SET sfopt.enable_pivot = on.");
	return has_median || has_pivot || sfopt_enable_aggregate ? NULL : sfopt_decline("sfopt.enable_aggregate is off", "SET sfopt.enable_aggregate = on.");
}

static bool
is_sorted(const SfoptCall *call)
{
	return call->kernel == &sfopt_deferred_kernel && (call->aggref->aggorder != NIL || call->aggref->aggdistinct != NIL);
}

/* Might a user count on the order in which rows reach this aggregate? */
bool
sfopt_shows_input_order(Aggref *aggref)
{
	const SfoptCall *call = sfopt_call_create(aggref, false);

	return call->spec.operation == SFOPT_OP_OTHER && call->form == SFOPT_FORM_SIMPLE && aggref->aggorder == NIL;
}

static Cost
expression_cost(PlannerInfo *root, void *expr)
{
	QualCost cost;

	cost_qual_eval_node(&cost, expr, root);
	return cost.per_tuple * EXPRESSION_FACTOR;
}

static void
add_call_costs(PlannerInfo *root, const SfoptCall *call, SfoptOffer *offer)
{
	/* A row reaches about one cell of a pivot. */
	double reach = call->pivot != NULL ? 1.0 / call->pivot->ncalls : 1.0;
	double group_size = reach * Max(1, list_length(root->parse->groupingSets)) * offer->input->cheapest_total_path->rows / offer->groups;
	double operators = KERNEL_COST;

	if (call->kernel == &sfopt_values_kernel || call->kernel == &sfopt_distinct_count_kernel)
		operators = VALUES_KERNEL_COST;
	else if (call->kernel->is_stock)
		operators = call->kernel == &sfopt_deferred_kernel ? DEFERRED_KERNEL_COST : STOCK_KERNEL_COST;
	offer->cost_per_input_row += reach * (operators * cpu_operator_cost + expression_cost(root, list_make2(call->filter, call->args)));
	offer->cost_per_output_row += RESULT_COST * cpu_operator_cost;
	if (is_sorted(call) && group_size > 1)
		offer->cost_per_output_row += 2 * cpu_operator_cost * group_size * log2(group_size);

	/* Workers would shuffle the input of an aggregate that shows its order. */
	if (call->kernel == &sfopt_deferred_kernel && !is_sorted(call))
		offer->parallel_ok = false;
}

SfoptReason
sfopt_match_aggregate(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output, GroupPathExtraData *extra)
{
	bool fixed_params = has_fixed_params(root);
	SfoptOffer offer = {
		.methods = &sfopt_aggregate_methods,
		.input = input,
		.output = output,
		.target = output->reltarget,
		.keys = sfopt_group_clause(root),
		.quals = (List *) extra->havingQual,
		.parallel_ok = output->consider_parallel,
	};
	int nsets = list_length(root->parse->groupingSets);
	bool grouped = root->parse->groupClause != NIL || nsets > 0;
	List *sets = NIL;
	List *calls = NIL;
	List *pivots;
	List *reads;
	SfoptReason reason;
	ListCell *item;

	if (IS_OTHER_REL(input))
		return sfopt_decline("the input is a single partition", "SET enable_partitionwise_aggregate = off.");
	if ((reason = sfopt_check_input(root, input, output)) != NULL || (reason = sfopt_check_keys(offer.keys)) != NULL ||
		(reason = find_calls(list_concat_copy(offer.target->exprs, offer.quals), fixed_params, &calls)) != NULL)
		return reason;
	reads = sfopt_enable_dedup ? sfopt_elements_read(list_concat_copy(offer.target->exprs, offer.quals)) : NIL;
	foreach(item, calls)
		sfopt_keep_elements_read(lfirst(item), reads);
	pivots = sfopt_find_pivots(calls);
	if ((reason = check_settings(calls)) != NULL)
		return reason;

	if (nsets == 0)
		offer.groups = sfopt_estimate_groups(root, input, offer.keys);
	else if ((reason = sfopt_offer_sets(root, &offer, &sets)) != NULL)
		return reason;

	offer.feature_items = list_make4(makeBoolean(grouped), makeBoolean(fixed_params), sets, reads);
	offer.rows = offer.groups * clauselist_selectivity(root, offer.quals, 0, JOIN_INNER, NULL);
	offer.cost_per_input_row = KEY_COST * cpu_operator_cost * (list_length(offer.keys) + list_length(pivots));
	offer.cost_per_output_row = cpu_tuple_cost;
	foreach(item, pivots)
		offer.cost_per_input_row += expression_cost(root, ((SfoptPivot *) lfirst(item))->subject);
	foreach(item, calls)
		add_call_costs(root, lfirst(item), &offer);
	offer.cost_per_input_row *= Max(1, nsets);
	if (!grouped)
		offer.questions = sfopt_questions_for(calls);
	sfopt_offer(root, &offer);
	return NULL;
}

/* Could stock stop before the end of its input?  If all keys are constants, it may read just one row. */
static bool
may_stop_early(const PlannerInfo *root, const RelOptInfo *input)
{
	ListCell *cell;

	if (root->distinct_pathkeys == NIL)
		return grouping_is_sortable(root->parse->distinctClause);
	foreach(cell, root->tuple_fraction > 0 ? input->pathlist : NIL)
	{
		const Path *path = lfirst(cell);

		/* A Gather Merge may have a sort beneath it.  An index that workers can read has a serial path too. */
		if (!IsA(path, GatherMergePath) && path->pathkeys != NIL && list_member_ptr(root->distinct_pathkeys, linitial(path->pathkeys)))
			return true;
	}
	return false;
}

/* SELECT DISTINCT a, b is GROUP BY a, b. */
SfoptReason
sfopt_match_distinct(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	SfoptOffer offer = {
		.methods = &sfopt_aggregate_methods,
		.input = input,
		.output = output,
		.target = input->cheapest_total_path->pathtarget,
		.keys = root->parse->distinctClause,
		.parallel_ok = output->consider_parallel,
		.cost_per_input_row = KEY_COST * cpu_operator_cost * list_length(root->parse->distinctClause),
		.cost_per_output_row = cpu_tuple_cost,
	};
	SfoptReason reason;

	if ((reason = check_settings(NIL)) != NULL || (reason = sfopt_check_input(root, input, output)) != NULL ||
		(reason = sfopt_check_keys(offer.keys)) != NULL)
		return reason;

	/* Rows that are never read raise no error. */
	if (may_stop_early(root, input))
		return sfopt_decline("the rows come in order, and only the first are wanted", NULL);

	offer.feature_items = list_make4(makeBoolean(true), makeBoolean(false), NIL, NIL);
	offer.groups = offer.rows = sfopt_estimate_groups(root, input, offer.keys);
	sfopt_offer(root, &offer);
	sfopt_offer_skipping_to_keys(root, &offer);
	return NULL;
}
