/*
 * skip_path.c
 *	  Finding a B-tree along which to skip, and what that costs.
 *
 *		CREATE INDEX ON readings (sensor, ts);
 *		SELECT DISTINCT ON (sensor) * FROM readings ORDER BY sensor, ts DESC
 *
 * With few sensors, two descents for each beat reading the table.  The prefix
 * may have more columns than the keys, and the sort columns may be fewer than
 * the sort keys: either way the scan only returns more rows.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/sysattr.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"

#include "dedup/skip.h"
#include "settings.h"

/* In operator calls: starting a scan of the index, and going down from its root. */
#define DESCENT_COST 400

/* Each descent goes through the whole of an IN list. */
#define MAX_ARRAY_LENGTH 100

typedef struct Skip
{
	PlannerInfo *root;
	IndexOptInfo *index;
	PathTarget *target;
	int nprefix;
	int nsort;
	bool backward;
	bool moves_nulls;
	bool keeps_ties;

	/* Conditions that the index tests, in the order of its columns. */
	List *infos;
	List *first_column_infos;
	List *conditions;
	List *comparands;
} Skip;

/* What a key or sort key is in this table, or NULL. */
static Node *
clause_expr(const Skip *skip, const SortGroupClause *clause)
{
	for (int i = 0; i < list_length(skip->target->exprs); i++)
		if (get_pathtarget_sortgroupref(skip->target, i) == clause->tleSortGroupRef)
			return list_nth(skip->target->exprs, i);
	return NULL;
}

static bool
has_collation(const IndexOptInfo *index, int column, Oid collation)
{
	return !OidIsValid(index->indexcollations[column]) || index->indexcollations[column] == collation;
}

/* The strategy by which a column of the index has an operator of a clause, or zero. */
static int
column_strategy(const Skip *skip, int column, const SortGroupClause *clause, Oid opno)
{
	Node *expr = clause_expr(skip, clause);

	if (column >= skip->index->nkeycolumns || expr == NULL || !match_index_to_operand(expr, column, skip->index) ||
		!has_collation(skip->index, column, exprCollation(expr)))
		return 0;
	return get_op_opfamily_strategy(opno, skip->index->opfamily[column]);
}

static bool
match_keys(Skip *skip, List *keys)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		const SortGroupClause *key = lfirst(cell);
		int column = 0;

		while (column_strategy(skip, column, key, key->eqop) != BTEqualStrategyNumber)
			if (++column >= skip->index->nkeycolumns)
				return false;
		skip->nprefix = Max(skip->nprefix, column + 1);
	}
	return true;
}

static void
match_order(Skip *skip, List *order)
{
	const IndexOptInfo *index = skip->index;

	while (skip->nsort < list_length(order) && skip->nprefix + skip->nsort < index->nkeycolumns)
	{
		const SortGroupClause *clause = list_nth(order, skip->nsort);
		int column = skip->nprefix + skip->nsort;
		int strategy = column_strategy(skip, column, clause, clause->sortop);
		bool backward = (strategy == BTGreaterStrategyNumber) != index->reverse_sort[column];
		bool moves_nulls = clause->nulls_first != (index->nulls_first[column] != backward);

		if (skip->nsort > 0 && (strategy == 0 || backward != skip->backward || moves_nulls))
			return;
		if (strategy == 0)
			skip->nprefix++;
		else if (skip->nsort++ == 0)
		{
			skip->backward = backward;
			skip->moves_nulls = moves_nulls;
		}
	}
}

/* Can the values in the index be searched for again? */
static bool
can_search(const IndexOptInfo *index, int column)
{
	Oid type = index->opcintype[column];

	for (int16 strategy = BTLessStrategyNumber; strategy <= BTMaxStrategyNumber; strategy++)
		if (!OidIsValid(get_opfamily_member(index->opfamily[column], type, type, strategy)))
			return false;

	/* A name is stored as a C string. */
	return type != NAMEOID;
}

static bool
is_short_list(const ScalarArrayOpExpr *test, Oid family)
{
	const Const *array = lsecond(test->args);

	return test->useOr && get_op_opfamily_strategy(test->opno, family) == BTEqualStrategyNumber && IsA(array, Const) && !array->constisnull &&
		   ARR_NDIM(DatumGetArrayTypeP(array->constvalue)) == 1 && ARR_DIMS(DatumGetArrayTypeP(array->constvalue))[0] <= MAX_ARRAY_LENGTH;
}

static void
match_condition(Skip *skip, int column, RestrictInfo *info)
{
	IndexOptInfo *index = skip->index;
	const ScalarArrayOpExpr *list = (const ScalarArrayOpExpr *) info->clause;
	bool is_array = IsA(list, ScalarArrayOpExpr) && column == 0 && skip->nprefix > 0 && is_short_list(list, index->opfamily[0]);
	List *args;
	Node *comparand;
	Oid opno;
	int side;

	if ((!is_array && !is_opclause(info->clause)) || !restriction_is_securely_promotable(info, index->rel))
		return;
	args = is_array ? list->args : ((OpExpr *) info->clause)->args;
	opno = is_array ? list->opno : ((OpExpr *) info->clause)->opno;
	if (list_length(args) != 2)
		return;
	side = !is_array && !match_index_to_operand(linitial(args), column, index);
	comparand = list_nth(args, !side);
	opno = side == 0 ? opno : get_commutator(opno);
	if (!match_index_to_operand(list_nth(args, side), column, index) || !op_in_opfamily(opno, index->opfamily[column]) ||
		!has_collation(index, column, exprInputCollation((Node *) info->clause)) || !is_pseudo_constant_clause(comparand) ||
		contain_subplans(comparand))
		return;

	skip->infos = lappend(skip->infos, info);
	if (column == 0)
		skip->first_column_infos = lappend(skip->first_column_infos, info);
	skip->conditions = lappend(skip->conditions, list_make3_int(column, (int) opno, is_array));
	skip->comparands = lappend(skip->comparands, comparand);
}

static bool
match_index(Skip *skip, const SfoptOffer *offer, const SfoptBound *bound)
{
	const IndexOptInfo *index = skip->index;
	List *order = NIL;
	ListCell *cell;

	if (index->relam != BTREE_AM_OID || index->hypothetical || (index->indpred != NIL && !index->predOK) || !match_keys(skip, offer->keys))
		return false;
	foreach(cell, offer->order)
		if (get_sortgroupref_clause_noerr(lfirst_node(SortGroupClause, cell)->tleSortGroupRef, offer->keys) == NULL)
			order = lappend(order, lfirst(cell));
	match_order(skip, order);
	skip->keeps_ties = bound->function != F_ROW_NUMBER || skip->nsort < list_length(order);
	if (skip->keeps_ties && skip->nsort == 0)
		return false;

	for (int column = 0; column < skip->nprefix + skip->nsort; column++)
	{
		if (!can_search(index, column))
			return false;
		foreach(cell, column <= skip->nprefix ? index->rel->baserestrictinfo : NIL)
			match_condition(skip, column, lfirst(cell));
	}
	return true;
}

/* How many values the first columns have in the whole table, or its size if there are no statistics. */
static double
count_values(const Skip *skip, int ncolumns)
{
	RelOptInfo *rel = skip->index->rel;
	double filtered_rows = rel->rows;
	EstimationInfo estimation;
	List *exprs = NIL;
	double values;

	for (int i = 0; i < ncolumns; i++)
		exprs = lappend(exprs, list_nth_node(TargetEntry, skip->index->indextlist, i)->expr);

	/* The scan comes upon a value whether or not its rows pass the filter. */
	rel->rows = rel->tuples;
	values = estimate_num_groups(skip->root, exprs, Max(1, rel->tuples), NULL, &estimation);
	rel->rows = filtered_rows;
	return estimation.flags & SELFLAG_USED_DEFAULT ? Max(1, rel->tuples) : values;
}

static double
selectivity(const Skip *skip, List *infos)
{
	return clauselist_selectivity(skip->root, infos, 0, JOIN_INNER, NULL);
}

static void
cost_skip(const Skip *skip, int limit, Path *path)
{
	const IndexOptInfo *index = skip->index;
	const RelOptInfo *rel = index->rel;
	double prefixes = count_values(skip, skip->nprefix) * (skip->nprefix > 0 ? selectivity(skip, skip->first_column_infos) : 1) + 1;
	double ties = skip->keeps_ties ? rel->tuples / count_values(skip, skip->nprefix + skip->nsort) : 1;
	double descents = prefixes * (2 + skip->moves_nulls);
	double rejected;
	double fetched;
	double random_cost;

	/* Rows that fail the filter may all belong to the same keys, and then all are read. */
	rejected = index->tuples * selectivity(skip, skip->infos) * (1 - selectivity(skip, list_difference_ptr(index->indrestrictinfo, skip->infos)));
	path->rows = clamp_row_est(Min(rel->rows, prefixes * limit * ties));
	fetched = path->rows + rejected;

	get_tablespace_page_costs(rel->reltablespace, &random_cost, NULL);
	path->startup_cost = rel->baserestrictcost.startup + skip->target->cost.startup;
	path->total_cost = path->startup_cost + descents * DESCENT_COST * cpu_operator_cost +
					   random_cost * (Min(prefixes, index->pages) + index_pages_fetched(fetched, rel->pages, index->pages, skip->root)) +
					   fetched * (cpu_index_tuple_cost + cpu_tuple_cost + rel->baserestrictcost.per_tuple) + path->rows * skip->target->cost.per_tuple;
}

static Plan *
create_skip_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses, List *children)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->methods = &sfopt_skip_scan_methods;
	scan->flags = path->flags;
	scan->scan.scanrelid = rel->relid;
	scan->scan.plan.targetlist = tlist;
	scan->scan.plan.qual = extract_actual_clauses(clauses, false);
	scan->custom_exprs = linitial(path->custom_private);
	scan->custom_private = lsecond(path->custom_private);
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = "SfoptSkipScan",
	.PlanCustomPath = create_skip_plan,
};

static Path *
create_skip_path(const Skip *skip, const Path *input, const SfoptBound *bound)
{
	CustomPath *custom = makeNode(CustomPath);
	int items[] = {
		[SFOPT_SKIP_INDEX] = (int) skip->index->indexoid,
		[SFOPT_SKIP_PREFIX_COLUMNS] = skip->nprefix,
		[SFOPT_SKIP_SORT_COLUMNS] = skip->nsort,
		[SFOPT_SKIP_BACKWARD] = skip->backward,
		[SFOPT_SKIP_MOVES_NULLS] = skip->moves_nulls,
		[SFOPT_SKIP_LIMIT] = bound->limit,
		[SFOPT_SKIP_KEEPS_TIES] = skip->keeps_ties,
		[SFOPT_SKIP_DENSE] = bound->function == F_DENSE_RANK_,
	};
	List *list = NIL;

	for (int i = 0; i < (int) lengthof(items); i++)
		list = lappend_int(list, items[i]);
	custom->path.pathtype = T_CustomScan;
	custom->path.parent = input->parent;
	custom->path.pathtarget = input->pathtarget;
	custom->path.parallel_safe = input->parallel_safe;
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->methods = &path_methods;
	custom->custom_private = list_make2(skip->comparands, lcons(list, skip->conditions));
	cost_skip(skip, bound->limit, &custom->path);
	return &custom->path;
}

/* The scan reads fewer rows than a query asks for, and has none of the system columns of a heap tuple's header. */
static bool
can_evaluate(const Path *input)
{
	Node *exprs = (Node *) list_concat(extract_actual_clauses(input->parent->baserestrictinfo, false), input->pathtarget->exprs);
	Bitmapset *columns = NULL;

	pull_varattnos(exprs, input->parent->relid, &columns);
	for (int column = MaxCommandIdAttributeNumber; column <= MinTransactionIdAttributeNumber; column++)
		if (bms_is_member(column - FirstLowInvalidHeapAttributeNumber, columns))
			return false;
	return !contain_volatile_functions(exprs);
}

/* Each partition skips if it can, and is read in full if not. */
static Path *
skip_in_partitions(PlannerInfo *root, const AppendPath *input, const SfoptOffer *offer, const SfoptBound *bound)
{
	AppendPath *append = makeNode(AppendPath);
	bool any = false;
	ListCell *cell;

	*append = *input;
	append->subpaths = list_copy(input->subpaths);
	append->path.pathkeys = NIL;
	append->path.rows = append->path.startup_cost = append->path.total_cost = 0;
	foreach(cell, append->subpaths)
	{
		Path *path = lfirst(cell);
		Path *skipping = sfopt_skipping_path(root, path, offer, bound);

		if (skipping != NULL && (sfopt_force || skipping->total_cost < path->total_cost))
		{
			lfirst(cell) = path = skipping;
			any = true;
		}
		append->path.rows += path->rows;
		append->path.total_cost += path->total_cost + path->rows * cpu_tuple_cost / 2;
	}
	return any ? &append->path : NULL;
}

Path *
sfopt_skipping_path(PlannerInfo *root, Path *input, const SfoptOffer *offer, const SfoptBound *bound)
{
	const RelOptInfo *rel = input->parent;
	Path *best = NULL;
	ListCell *cell;

	if (!enable_indexscan || !IsA(bound->value, Const) || !IS_SIMPLE_REL(rel) || rel->rtekind != RTE_RELATION)
		return NULL;
	if (IsA(input, AppendPath))
		return skip_in_partitions(root, (AppendPath *) input, offer, bound);
	if (rel->indexlist == NIL || planner_rt_fetch(rel->relid, root)->inh || planner_rt_fetch(rel->relid, root)->tablesample != NULL ||
		root->parse->hasTargetSRFs || !can_evaluate(input))
		return NULL;

	foreach(cell, rel->indexlist)
	{
		Skip skip = {.root = root, .index = lfirst(cell), .target = input->pathtarget};
		Path *path = match_index(&skip, offer, bound) ? create_skip_path(&skip, input, bound) : NULL;

		if (path != NULL && (best == NULL || path->total_cost < best->total_cost))
			best = path;
	}
	return best;
}
