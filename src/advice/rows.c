/*
 * rows.c
 *	  Advice on operators that handle too many rows: late filters, exploding
 *	  joins, and groupings that do not reduce.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "advice/advice.h"
#include "batch/expr.h"
#include "dedup/dedup.h"
#include "execute.h"

/* Fewer rows are not worth a change. */
#define MANY_ROWS 10000

/* A join on a key of either side forms no more pairs than its larger side has rows. */
#define EXPLOSION 5

#define BARELY_REDUCED 0.9

/* Where some columns of an operator come from. */
typedef struct Origin
{
	const SfoptProfileNode *scan; /* NULL unless they are all plain columns of one table */
	List *names;
	bool is_beneath_window;
} Origin;

/* Which rows it passes on depends on the others, so a filter above it is there on purpose. */
static bool
chooses_rows(const Plan *plan)
{
	return IsA(plan, Limit) || IsA(plan, Unique) || IsA(plan, RecursiveUnion) || IsA(plan, SetOp) || IsA(plan, ModifyTable) ||
		   (IsA(plan, WindowAgg) && ((const WindowAgg *) plan)->runCondition != NIL) ||
		   (IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &sfopt_prune_join_methods);
}

static Expr *
column_of(List *targetlist, const Var *var)
{
	return var->varattno > 0 && var->varattno <= list_length(targetlist) ? list_nth_node(TargetEntry, targetlist, var->varattno - 1)->expr : NULL;
}

/* Follows a column, as a node's expressions name it, down to its table.  Adds it to the origin, or returns false. */
static bool
trace(const SfoptProfile *profile, const SfoptProfileNode *node, Expr *expr, Origin *origin)
{
	const Var *var = expr != NULL ? (Var *) sfopt_strip_relabel(expr) : NULL;
	Oid table = sfopt_scanned_table(profile, node->plan);
	const SfoptProfileNode *input;

	check_stack_depth();
	if (var == NULL || !IsA(var, Var) || var->varattno <= 0 || chooses_rows(node->plan))
		return false;
	if (var->varno == INDEX_VAR && IsA(node->plan, IndexOnlyScan))
		return trace(profile, node, column_of(((const IndexOnlyScan *) node->plan)->indextlist, var), origin);
	if (var->varno == INDEX_VAR)
		return node->total.sfopt_name != NULL && trace(profile, node, column_of(((const CustomScan *) node->plan)->custom_scan_tlist, var), origin);
	if (OidIsValid(table))
	{
		bool is_same_table = origin->scan == NULL || origin->scan == node;

		origin->scan = node;
		origin->names = list_append_unique(origin->names, makeString(get_attname(table, var->varattno, false)));
		return is_same_table;
	}
	origin->is_beneath_window |= IsA(node->plan, WindowAgg);
	input = var->varno == INNER_VAR ? lsecond(node->inputs) : sfopt_input_of(profile, node);
	return input != NULL && trace(profile, input, column_of(input->plan->targetlist, var), origin);
}

static Origin
find_origin(const SfoptProfile *profile, const SfoptProfileNode *node, List *columns)
{
	Origin origin = {0};
	ListCell *cell;

	foreach(cell, columns)
		if (!trace(profile, node, lfirst(cell), &origin))
			return (Origin){0};
	return origin;
}

static char *
list_columns(const Origin *origin)
{
	const char *list = NULL;
	ListCell *cell;

	foreach(cell, origin->names)
		list = list == NULL ? quote_identifier(strVal(lfirst(cell))) : psprintf("%s, %s", list, quote_identifier(strVal(lfirst(cell))));
	return pstrdup(list);
}

static bool
shares_its_input(const SfoptProfile *profile, const SfoptProfileNode *scan)
{
	ListCell *cell;

	foreach(cell, IsA(scan->plan, CteScan) ? profile->nodes : NIL)
	{
		const Plan *other = ((SfoptProfileNode *) lfirst(cell))->plan;

		if (other != scan->plan && IsA(other, CteScan) && ((const CteScan *) other)->ctePlanId == ((const CteScan *) scan->plan)->ctePlanId)
			return true;
	}
	return false;
}

/* The planner has moved every filter down that it may, so what is left sits on a subquery or a CTE. */
static List *
check_filter(List *list, const SfoptProfile *profile, const SfoptProfileNode *node)
{
	Node *quals = (Node *) node->plan->qual;
	SfoptAdvice advice = {.pattern = "late filter", .node = node, .reason = "rows are computed and then discarded"};
	Origin origin;

	if (node->input_rows < MANY_ROWS || node->total.output_rows > SFOPT_SELECTIVE * node->input_rows || contain_volatile_functions(quals))
		return list;
	origin = find_origin(profile, node, pull_var_clause(quals, PVC_RECURSE_PLACEHOLDERS));
	if (origin.scan == NULL)
		return list;

	advice.statement = origin.is_beneath_window ? NULL : sfopt_respell_without_fence(profile, node);
	if (advice.statement == NULL && (shares_its_input(profile, node) || origin.scan == sfopt_input_of(profile, node)))
		return list;
	advice.evidence = psprintf("%s kept %.0f of %.0f rows, by %s of %s.", sfopt_describe_operator(node), node->total.output_rows, node->input_rows,
							   list_columns(&origin), quote_identifier(origin.scan->relation));
	advice.remedy = origin.is_beneath_window ? "Move the filter into the subquery, if its window functions need not see the other rows." :
					advice.statement == NULL ? "Move the filter to where the table is read." :
					IsA(node->plan, CteScan) ? "Make the CTE NOT MATERIALIZED, so that the planner can move the filter into it." :
											   "Remove OFFSET 0, so that the planner can move the filter into the subquery.";
	return sfopt_add_advice(list, profile, advice);
}

/* The rows on one side of a join, counted once for each run of the join however often they were read. */
static double
side_rows(const SfoptProfile *profile, const SfoptProfileNode *join, const SfoptProfileNode *side)
{
	bool is_probed = side == lsecond(join->inputs) && IsA(join->plan, NestLoop) && ((const NestLoop *) join->plan)->nestParams != NIL;
	bool is_reread = is_probed || (side == lsecond(join->inputs) && IsA(join->plan, MergeJoin));
	double table_rows;
	double rows;
	Oid table;

	while (IsA(side->plan, Material) || IsA(side->plan, Memoize) || IsA(side->plan, Sort) || IsA(side->plan, Hash))
		side = linitial(side->inputs);
	rows = side->total.output_rows * (is_probed ? 1 : join->total.loops / Max(side->total.loops, 1));
	table = sfopt_scanned_table(profile, side->plan);
	table_rows = is_reread && OidIsValid(table) ? sfopt_table_rows(table) : 0;
	return table_rows > 0 ? Min(rows, table_rows * join->total.loops) : rows;
}

/* A query for the keys that repeat most on the inner side, or NULL. */
static char *
find_repeated_keys(const SfoptProfile *profile, const SfoptProfileNode *join)
{
	List *clauses = IsA(join->plan, HashJoin)  ? ((const HashJoin *) join->plan)->hashclauses :
					IsA(join->plan, MergeJoin) ? ((const MergeJoin *) join->plan)->mergeclauses :
												 NIL;
	List *keys = NIL;
	Origin origin;
	ListCell *cell;

	foreach(cell, clauses)
		keys = lappend(keys, get_rightop(lfirst(cell)));
	origin = find_origin(profile, join, keys);
	if (origin.scan == NULL)
		return NULL;
	return psprintf("SELECT %s, count(*) FROM %s GROUP BY %s HAVING count(*) > 1 ORDER BY count(*) DESC LIMIT 10;", list_columns(&origin),
					sfopt_relation_name(sfopt_whole_table(sfopt_scanned_table(profile, origin.scan->plan))), list_columns(&origin));
}

static List *
check_join(List *list, const SfoptProfile *profile, const SfoptProfileNode *node)
{
	double pairs = node->total.output_rows + node->total.filtered_rows;
	SfoptAdvice advice = {.pattern = "exploding join", .node = node};
	bool has_keys = !IsA(node->plan, NestLoop) || ((const NestLoop *) node->plan)->nestParams != NIL;
	double outer;
	double inner;

	if (pairs < MANY_ROWS)
		return list;
	outer = side_rows(profile, node, linitial(node->inputs));
	inner = side_rows(profile, node, lsecond(node->inputs));
	if (pairs < EXPLOSION * Max(outer, inner))
		return list;

	advice.evidence = psprintf("%s formed %.0f pairs from %.0f and %.0f rows, and kept %.0f.", node->name, pairs, outer, inner, node->total.output_rows);
	if (has_keys)
	{
		advice.reason = "the join's keys repeat on both sides";
		advice.remedy = "Join on the whole key, or reduce one side to a row for each key first.";
		advice.statement = find_repeated_keys(profile, node);
	}
	else if (((const Join *) node->plan)->joinqual == NIL)
	{
		advice.reason = "the join has no condition";
		advice.remedy = "Add the condition, unless every pair is wanted.";
	}
	else
	{
		advice.reason = "the join tests every pair of rows";
		advice.remedy = "Add an equality between the two sides, or write an OR of equalities as a UNION. If it has one, run ANALYZE.";
	}
	return sfopt_add_advice(list, profile, advice);
}

/* It returns the rows of its inputs. */
static bool
only_passes_rows_on(const Plan *plan)
{
	return IsA(plan, Sort) || IsA(plan, IncrementalSort) || IsA(plan, Gather) || IsA(plan, GatherMerge) || IsA(plan, Append) ||
		   IsA(plan, MergeAppend) || IsA(plan, Hash) || IsA(plan, Material);
}

/* The rows that a grouping took in.  Where it has two stages, as in parallel, they are those of the first. */
static double
rows_before_grouping(const SfoptProfileNode *node, bool is_in_workers, List **first_stages)
{
	double rows = 0;
	ListCell *cell;

	check_stack_depth();
	is_in_workers |= IsA(node->plan, Gather) || IsA(node->plan, GatherMerge);
	foreach(cell, node->inputs)
	{
		SfoptProfileNode *input = lfirst(cell);
		bool is_partial = IsA(input->plan, Agg) && ((const Agg *) input->plan)->aggsplit == AGGSPLIT_INITIAL_SERIAL;
		bool is_first_stage = sfopt_groups_rows(input) && (is_in_workers || is_partial);

		if (is_first_stage)
			*first_stages = lappend(*first_stages, input);
		rows += is_first_stage || only_passes_rows_on(input->plan) ? rows_before_grouping(input, is_in_workers, first_stages) : input->total.output_rows;
	}
	return rows;
}

static bool
has_sublink(Node *node, void *context)
{
	if (node != NULL && IsA(node, Query))
		return ((Query *) node)->hasSubLinks || query_tree_walker((Query *) node, has_sublink, NULL, 0);
	return expression_tree_walker(node, has_sublink, NULL);
}

static bool
is_join(const Plan *plan)
{
	return IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
}

/* The planner groups one side of a join of its own accord for IN and EXISTS. */
static bool
may_be_for_semijoin(const SfoptProfile *profile, const SfoptProfileNode *node)
{
	const SfoptProfileNode *reader = node->parent;

	while (reader != NULL && only_passes_rows_on(reader->plan))
		reader = reader->parent;
	return reader != NULL && is_join(reader->plan) && node->total.sfopt_name == NULL && !contain_agg_clause((Node *) node->plan->targetlist) &&
		   has_sublink((Node *) unconstify(Query *, profile->query), NULL);
}

static int
count_grouping_nodes(const SfoptProfile *profile)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, profile->nodes)
		count += sfopt_groups_rows(lfirst(cell));
	return count;
}

static List *
check_grouping(List *list, const SfoptProfile *profile, const SfoptProfileNode *node, List **first_stages)
{
	double rows = rows_before_grouping(node, false, first_stages);
	SfoptAdvice advice = {.pattern = "needless grouping", .node = node, .reason = "grouping leaves nearly as many rows as it takes"};

	/* Grouping sets can make more rows than they take, on purpose. */
	if (rows < MANY_ROWS || node->total.output_rows < BARELY_REDUCED * rows || node->total.output_rows > rows || may_be_for_semijoin(profile, node))
		return list;
	advice.evidence = psprintf("%s made %.0f groups of %.0f rows.", node->name, node->total.output_rows, rows);
	if (node->total.output_rows == rows && count_grouping_nodes(profile) == 1 + list_length(*first_stages))
		advice.statement = sfopt_respell_without_distinct(profile);
	advice.remedy = advice.statement != NULL ? "If there can never be duplicates, leave out DISTINCT, or write UNION ALL for UNION." :
											   "Group by fewer or coarser columns, or not at all if the key is unique.";
	return sfopt_add_advice(list, profile, advice);
}

List *
sfopt_advise_on_rows(const SfoptProfile *profile)
{
	List *list = NIL;
	List *first_stages = NIL;
	ListCell *cell;

	foreach(cell, profile->nodes)
	{
		const SfoptProfileNode *node = lfirst(cell);

		if (IsA(node->plan, SubqueryScan) || IsA(node->plan, CteScan))
			list = check_filter(list, profile, node);
		else if (is_join(node->plan))
			list = check_join(list, profile, node);
		else if (sfopt_groups_rows(node) && !list_member_ptr(first_stages, node))
			list = check_grouping(list, profile, node, &first_stages);
	}
	return list;
}
