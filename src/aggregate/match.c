/*
 * match.c
 *	  Offering SfoptAggregate for a GROUP BY, or for aggregates without one.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "aggregate/aggregate.h"
#include "aggregate/pivot.h"
#include "settings.h"

/* In operator calls, of which stock charges one for each key and each aggregate. */
#define KEY_COST 0.4
#define KERNEL_COST 0.15
#define STOCK_KERNEL_COST 0.9
#define DEFERRED_KERNEL_COST 3.0
#define RESULT_COST 0.1

/* Evaluating an expression for a batch, relative to stock. */
#define EXPRESSION_FACTOR 0.7

/* Sets calls to one for each distinct aggregate. */
static SfoptReason
find_calls(List *exprs, List **calls)
{
	Bitmapset *seen = NULL;
	ListCell *item;

	foreach(item, pull_var_clause((Node *) exprs, PVC_INCLUDE_AGGREGATES | PVC_RECURSE_PLACEHOLDERS))
	{
		Aggref *aggref = lfirst(item);
		SfoptCall *call;

		if (IsA(aggref, GroupingFunc))
			return "the query calls GROUPING";
		if (!IsA(aggref, Aggref) || bms_is_member(aggref->aggno, seen))
			continue;
		if (contain_volatile_functions((Node *) aggref))
			return "an aggregate has a volatile argument";
		call = sfopt_call_create(aggref);
		if (call->kernel == NULL)
			return "an ordered-set aggregate needs its own sort";
		seen = bms_add_member(seen, aggref->aggno);
		*calls = lappend(*calls, call);
	}
	return NULL;
}

static bool
is_conditional(const SfoptCall *call)
{
	return call->pivot != NULL || call->filter != NULL || (call->args != NIL && IsA(linitial(call->args), CaseExpr));
}

static SfoptReason
check_settings(List *calls)
{
	ListCell *item;

	foreach(item, calls)
		if (is_conditional(lfirst(item)))
			return sfopt_enable_pivot ? NULL : "sfopt.enable_pivot is off";
	return sfopt_enable_aggregate ? NULL : "sfopt.enable_aggregate is off";
}

static bool
is_sorted(const SfoptCall *call)
{
	return call->aggref->aggorder != NIL || call->aggref->aggdistinct != NIL;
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
	double group_size = reach * offer->input->cheapest_total_path->rows / offer->groups;
	double operators = KERNEL_COST;

	if (call->kernel->is_stock)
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
	SfoptOffer offer = {
		.methods = &sfopt_aggregate_methods,
		.input = input,
		.output = output,
		.target = output->reltarget,
		.keys = sfopt_group_clause(root),
		.quals = (List *) extra->havingQual,
		.feature_items = list_make1(makeBoolean(root->parse->groupClause != NIL)),
		.parallel_ok = output->consider_parallel,
	};
	List *calls = NIL;
	List *pivots;
	SfoptReason reason;
	ListCell *item;

	if (root->parse->groupingSets != NIL)
		return "the query has grouping sets";
	if (IS_OTHER_REL(input))
		return "the input is a single partition";
	if ((reason = sfopt_check_input(root, input, output)) != NULL || (reason = sfopt_check_keys(offer.keys)) != NULL ||
		(reason = find_calls(list_concat_copy(offer.target->exprs, offer.quals), &calls)) != NULL)
		return reason;
	pivots = sfopt_find_pivots(calls);
	if ((reason = check_settings(calls)) != NULL)
		return reason;

	offer.rows = offer.groups = sfopt_estimate_groups(root, input, offer.keys);
	offer.rows *= clauselist_selectivity(root, offer.quals, 0, JOIN_INNER, NULL);
	offer.cost_per_input_row = KEY_COST * cpu_operator_cost * (list_length(offer.keys) + list_length(pivots));
	offer.cost_per_output_row = cpu_tuple_cost;
	foreach(item, pivots)
		offer.cost_per_input_row += expression_cost(root, ((SfoptPivot *) lfirst(item))->subject);
	foreach(item, calls)
		add_call_costs(root, lfirst(item), &offer);
	sfopt_offer(root, &offer);
	return NULL;
}
