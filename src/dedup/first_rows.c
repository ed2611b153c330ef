/*
 * first_rows.c
 *	  Offering a prune-join without keys for the first rows of a table.
 *
 *		SELECT * FROM t WHERE ... ORDER BY ts LIMIT 10 OFFSET 20
 *
 * The node keeps 30 rows, and a stock Sort and Limit do the rest.  Stock's sort
 * keeps no more than that either, so all of the gain is the heap reader's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/fmgroids.h"

#include "batch/expr.h"
#include "dedup/offer.h"
#include "dedup/ranking.h"
#include "settings.h"

/* What to expect of a limit that is a parameter. */
#define GUESSED_LIMIT 100

/* The planner charges a sort far more than one with a limit takes, so a scan must cost as much as this many rows. */
#define MIN_SCANNED_ROWS 2000
#define SCANNED_ROWS_PER_WINNER 20

static Node *
bigint(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false, true);
}

/* LEAST or GREATEST, which give the bound for a NULL. */
static Node *
clamp(MinMaxOp op, Node *value, int64 bound)
{
	MinMaxExpr *extreme = makeNode(MinMaxExpr);

	extreme->minmaxtype = INT8OID;
	extreme->op = op;
	extreme->args = list_make2(value, bigint(bound));
	extreme->location = -1;
	return (Node *) extreme;
}

static bool
is_known_at_start(Node *count)
{
	const FuncExpr *cast = (const FuncExpr *) count;

	if (IsA(count, FuncExpr) && (cast->funcid == F_INT8_INT4 || cast->funcid == F_INT8_INT2))
		count = linitial(cast->args);
	return sfopt_is_constant((Expr *) count);
}

/* The sum of LIMIT and OFFSET, or anything above SFOPT_MAX_RANK.  It cannot fail, as bad values are for the Limit to reject. */
static Expr *
rows_wanted(Node *count, Node *offset)
{
	List *terms = list_make2(clamp(IS_LEAST, count, SFOPT_MAX_RANK + 1), clamp(IS_LEAST, clamp(IS_GREATEST, offset, 0), SFOPT_MAX_RANK + 1));

	return (Expr *) eval_const_expressions(NULL, (Node *) makeFuncExpr(F_INT8PL, INT8OID, terms, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

static SfoptReason
find_bound(const Query *query, SfoptBound *bound)
{
	Node *offset = query->limitOffset != NULL ? query->limitOffset : bigint(0);
	int64 limit = GUESSED_LIMIT;

	if (!is_known_at_start(query->limitCount) || !is_known_at_start(offset))
		return sfopt_decline("the LIMIT or OFFSET is not a constant or a parameter", NULL);
	bound->function = query->limitOption == LIMIT_OPTION_WITH_TIES ? F_RANK_ : F_ROW_NUMBER;
	bound->value = rows_wanted(query->limitCount, offset);
	if (IsA(bound->value, Const))
		limit = DatumGetInt64(((Const *) bound->value)->constvalue);
	if (limit < 1 || limit > SFOPT_MAX_RANK)
		return sfopt_decline("the LIMIT and OFFSET do not add up to a number from 1 to " CppAsString2(SFOPT_MAX_RANK), NULL);
	bound->limit = (int) limit;
	return NULL;
}

/* Stock computes these for every row before it sorts, and any row may raise an error. */
static List *
computed_columns(const PathTarget *target)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, target->exprs)
		if (!IsA(lfirst(cell), Var))
			columns = lappend_int(columns, foreach_current_index(cell));
	return columns;
}

/* What a path sorts, or NULL if it gets its order, or the start of it, in another way. */
static Path *
sorted_input(const Path *path)
{
	if (IsA(path, ProjectionPath))
		return sorted_input(((const ProjectionPath *) path)->subpath);
	if (IsA(path, GatherMergePath))
		return sorted_input(((const GatherMergePath *) path)->subpath);
	return IsA(path, SortPath) ? ((const SortPath *) path)->subpath : NULL;
}

/*
 * Gives the offer the scans that stock would sort.  By now the input's own list
 * of paths may point to freed ones, so they are found beneath the sorts.
 */
static SfoptReason
find_scans(PlannerInfo *root, RelOptInfo *input, SfoptOffer *offer)
{
	Path *serial = NULL;
	Path *partial = offer->parallel_ok && input->partial_pathlist != NIL ? linitial(input->partial_pathlist) : NULL;
	ListCell *cell;

	foreach(cell, offer->output->pathlist)
	{
		Path *path = sorted_input(lfirst(cell));

		if (path == NULL)
			return sfopt_decline("the rows can be read in that order", NULL);
		if (path->parallel_workers == 0 && sfopt_is_read_in_batches(root, path))
			serial = path;
	}
	if (partial != NULL && !sfopt_is_read_in_batches(root, partial))
		partial = NULL;
	if (serial == NULL && partial == NULL)
		return sfopt_decline("the rows do not come from a scan that can be read in batches", NULL);
	if (serial == NULL)
		serial = (Path *) create_gather_path(root, input, partial, partial->pathtarget, NULL, &input->rows);
	offer->input = sfopt_input_with_paths(input, serial, partial);
	offer->target = serial->pathtarget;
	return NULL;
}

/* Workers sort as they do on stock, since a parameter may turn out too high to prune by. */
static Path *
add_sort(PlannerInfo *root, Path *path, void *input)
{
	RelOptInfo *ordered = path->parent;
	bool is_parallel = IsA(path, GatherPath);
	double rows = path->rows;

	if (is_parallel)
		path = ((GatherPath *) path)->subpath;
	path = (Path *) create_sort_path(root, ordered, path, root->sort_pathkeys, -1);
	if (is_parallel)
		path = (Path *) create_gather_merge_path(root, ordered, path, path->pathtarget, root->sort_pathkeys, NULL, &rows);

	/* What the planner expects of the Limit follows from this, and must not depend on our guess. */
	path->rows = ((RelOptInfo *) input)->rows;
	return apply_projection_to_path(root, ordered, path, root->upper_targets[UPPERREL_ORDERED]);
}

SfoptReason
sfopt_match_first_rows(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	const Query *query = root->parse;
	SfoptOffer offer = {.output = output, .order = query->sortClause, .parallel_ok = output->consider_parallel, .wrap = add_sort, .wrap_arg = input};
	SfoptBound bound = {0};
	SfoptReason reason;
	double winners;

	if (query->rowMarks != NIL || query->hasTargetSRFs)
		return sfopt_decline("locks or set-returning functions change which rows the LIMIT counts", NULL);
	if ((reason = find_scans(root, input, &offer)) != NULL || (reason = sfopt_check_dedup(root, offer.input, output)) != NULL ||
		(reason = find_bound(query, &bound)) != NULL)
		return reason;

	winners = bound.limit + (bound.function == F_RANK_ ? input->rows / sfopt_estimate_groups(root, offer.input, offer.order) : 0);
	if (!sfopt_force && offer.input->cheapest_total_path->total_cost < (MIN_SCANNED_ROWS + SCANNED_ROWS_PER_WINNER * winners) * cpu_tuple_cost)
		return sfopt_decline("the query returns too many of the rows that it reads", NULL);

	bound.computed = computed_columns(offer.target);
	return sfopt_offer_prune_join(root, &offer, &bound);
}
