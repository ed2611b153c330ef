/*
 * first_rows.c
 *	  Offering a prune-join without keys for the first rows of a table.
 *
 *		SELECT * FROM t WHERE ... ORDER BY ts LIMIT 10 OFFSET 20
 *
 * The node keeps 30 rows, and a stock Sort and Limit do the rest.  Stock's sort
 * keeps no more than that either, so the gain is mostly the heap reader's.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/selfuncs.h"

#include "dedup/offer.h"
#include "dedup/ranking.h"
#include "settings.h"

/* The planner charges far more than a sort with a limit takes, so the scan itself must cost as much as this many rows. */
#define MIN_SCANNED_ROWS 2000
#define SCANNED_ROWS_PER_WINNER 20

/* Tied rows are logged and read twice.  The planner expects this share of them where it has no statistics. */
#define MAX_TIED_SHARE 0.1

static bool
is_worth_pruning(const PlannerInfo *root, const Path *path)
{
	return sfopt_force || path->total_cost >= (MIN_SCANNED_ROWS + SCANNED_ROWS_PER_WINNER * root->limit_tuples) * cpu_tuple_cost;
}

/* A generic plan is left alone, as its parameter may be too high to prune by.  Its cost makes the server prefer custom ones. */
static bool
has_constant_limit(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return IsA(query->limitCount, Const) && (query->limitOffset == NULL || IsA(query->limitOffset, Const)) &&
		   root->limit_tuples >= 1 && root->limit_tuples <= SFOPT_MAX_RANK;
}

/* Has some sort key neither a common value nor many NULLs? */
static bool
has_few_ties(PlannerInfo *root, double rows)
{
	ListCell *cell;

	foreach(cell, get_sortgrouplist_exprs(root->parse->sortClause, root->processed_tlist))
	{
		Selectivity commonest;
		Selectivity share;

		estimate_hash_bucket_stats(root, lfirst(cell), rows, &commonest, &share);
		if (share + nulltestsel(root, IS_NULL, lfirst(cell), 0, JOIN_INNER, NULL) < MAX_TIED_SHARE)
			return true;
	}
	return false;
}

/* Gives the offer the scans that stock would sort. */
static SfoptReason
find_scans(PlannerInfo *root, RelOptInfo *input, SfoptOffer *offer)
{
	Path *serial = NULL;
	Path *partial = offer->parallel_ok && input->partial_pathlist != NIL ? linitial(input->partial_pathlist) : NULL;
	ListCell *cell;

	foreach(cell, offer->output->pathlist)
	{
		Path *path = sfopt_sorted_input(lfirst(cell));

		if (path == NULL)
			return sfopt_decline("the rows can be read in that order", NULL);
		if (path->parallel_workers == 0 && sfopt_is_read_in_batches(root, path))
			serial = path;
	}
	if (partial != NULL && !sfopt_is_read_in_batches(root, partial))
		partial = NULL;
	if (serial == NULL && partial == NULL)
		return sfopt_decline("the rows do not come from a scan that can be read in batches", NULL);

	/* An offer needs a serial input, even if only its parallel path can win. */
	if (serial == NULL)
		serial = (Path *) create_gather_path(root, input, partial, partial->pathtarget, NULL, &input->rows);
	offer->input = sfopt_input_with_paths(input, serial, partial);
	offer->target = serial->pathtarget;
	return NULL;
}

static Path *
add_sort(PlannerInfo *root, Path *path, void *arg)
{
	path = (Path *) create_sort_path(root, path->parent, path, root->sort_pathkeys, -1);
	return apply_projection_to_path(root, path->parent, path, root->upper_targets[UPPERREL_ORDERED]);
}

SfoptReason
sfopt_match_first_rows(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	const Query *query = root->parse;
	SfoptReason too_small = sfopt_decline("the query reads too few rows for those that it returns", NULL);
	SfoptOffer offer = {.output = output, .order = query->sortClause, .parallel_ok = output->consider_parallel, .wrap = add_sort};
	SfoptBound bound;
	SfoptReason reason;

	if (query->rowMarks != NIL || query->hasTargetSRFs)
		return sfopt_decline("locks or set-returning functions change which rows the LIMIT counts", NULL);
	if (!has_constant_limit(root))
		return sfopt_decline("the LIMIT and OFFSET are not constants that add up to " CppAsString2(SFOPT_MAX_RANK) " at most", NULL);

	/* A lookup is spared the rest. */
	if (!is_worth_pruning(root, linitial(output->pathlist)))
		return too_small;
	if ((reason = find_scans(root, input, &offer)) != NULL || (reason = sfopt_check_dedup(root, offer.input, output)) != NULL)
		return reason;
	if (!is_worth_pruning(root, offer.input->cheapest_total_path))
		return too_small;
	if (query->limitOption == LIMIT_OPTION_WITH_TIES && !sfopt_force && !has_few_ties(root, input->rows))
		return sfopt_decline("many rows may tie", "If few do, ANALYZE the table.");

	bound = sfopt_constant_bound(query->limitOption == LIMIT_OPTION_WITH_TIES ? F_RANK_ : F_ROW_NUMBER, (int) root->limit_tuples);
	bound.computes_losers = true; /* as stock does before it sorts */
	return sfopt_offer_prune_join(root, &offer, &bound);
}
