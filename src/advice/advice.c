/*
 * advice.c
 *	  What the kinds of advice have in common.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "optimizer/plancat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "advice/advice.h"
#include "aggregate/aggregate.h"
#include "group/node.h"

/* The table itself, or the one at the top of its partitioning. */
Oid
sfopt_whole_table(Oid table)
{
	List *ancestors = get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL;

	return ancestors != NIL ? llast_oid(ancestors) : table;
}

List *
sfopt_add_table_name(List *names, Oid table)
{
	return list_append_unique(names, makeString(get_rel_name(sfopt_whole_table(table))));
}

/* As the planner would estimate them now. */
double
sfopt_table_rows(Oid oid)
{
	Relation table = table_open(oid, AccessShareLock);
	BlockNumber pages;
	double rows;
	double all_visible;

	estimate_rel_size(table, NULL, &pages, &rows, &all_visible);
	table_close(table, NoLock);
	return rows;
}

/* A node's first input, which for the scan of a CTE is that CTE.  NULL if it has none. */
const SfoptProfileNode *
sfopt_input_of(const SfoptProfile *profile, const SfoptProfileNode *node)
{
	ListCell *cell;

	if (!IsA(node->plan, CteScan))
		return node->inputs != NIL ? linitial(node->inputs) : NULL;
	foreach(cell, profile->nodes)
		if (((SfoptProfileNode *) lfirst(cell))->plan == list_nth(profile->plan->subplans, ((const CteScan *) node->plan)->ctePlanId - 1))
			return lfirst(cell);
	return NULL;
}

static List *
tables_beneath(const SfoptProfile *profile, const SfoptProfileNode *top)
{
	List *nodes = list_make1(unconstify(SfoptProfileNode *, top));
	List *names = NIL;
	ListCell *cell;

	foreach(cell, nodes)
	{
		const SfoptProfileNode *node = lfirst(cell);
		const SfoptProfileNode *cte = IsA(node->plan, CteScan) ? sfopt_input_of(profile, node) : NULL;
		Oid table = sfopt_scanned_table(profile, node->plan);

		if (OidIsValid(table))
			names = sfopt_add_table_name(names, table);
		nodes = cte != NULL ? list_append_unique_ptr(nodes, unconstify(SfoptProfileNode *, cte)) : list_concat(nodes, node->inputs);
	}
	return names;
}

List *
sfopt_add_advice(List *list, const SfoptProfile *profile, SfoptAdvice advice)
{
	if (advice.tables == NIL && profile != NULL)
		advice.tables = tables_beneath(profile, advice.node != NULL ? advice.node : linitial(profile->nodes));
	return lappend(list, memcpy(palloc(sizeof(advice)), &advice, sizeof(advice)));
}

char *
sfopt_describe_operator(const SfoptProfileNode *node)
{
	return node->relation != NULL ? psprintf("%s on %s", node->name, quote_identifier(node->relation)) : pstrdup(node->name);
}

char *
sfopt_describe_size(double bytes)
{
	return TextDatumGetCString(DirectFunctionCall1(pg_size_pretty, Int64GetDatum((int64) bytes)));
}

/* Does it make one row of each group of rows with equal keys? */
bool
sfopt_groups_rows(const SfoptProfileNode *node)
{
	const Plan *plan = node->plan;

	if (IsA(plan, CustomScan))
		return ((const CustomScan *) plan)->methods == &sfopt_aggregate_methods &&
			   list_nth(((const CustomScan *) plan)->custom_private, SFOPT_PRIVATE_KEYS) != NIL;
	return IsA(plan, Agg) ? ((const Agg *) plan)->aggstrategy != AGG_PLAIN : IsA(plan, Group) || IsA(plan, Unique);
}
