/*
 * path.c
 *	  Offering a grouping node to the planner.
 *
 * A node gets up to three paths: serial, partial, and partial beneath a Gather.
 * The partial one returns finished groups, so an outer query can go on with
 * them in the same workers.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"
#include "utils/spccache.h"

#include "batch/heap_scan.h"
#include "group/key.h"
#include "planner/path.h"
#include "planner/plan.h"
#include "planner/scans.h"
#include "settings.h"
#include "zonemap/zonemap.h"

/* Planning and starting a node takes about as long as this many operator calls. */
#define STARTUP_OPERATORS 1500

/* The cost of a Gather is set for stock nodes, which have more to gain from workers than the heap reader. */
#define EXTRA_PARALLEL_SETUPS 1.0

/* As the server reckons it: the leader helps less the more workers it serves. */
double
sfopt_count_processes(int workers)
{
	return workers + (parallel_leader_participation || workers == 0 ? Max(0, 1 - 0.3 * workers) : 0);
}

/*
 * If the heap reader can run this path, adds up its pages and what that saves,
 * and returns true.  Stock lets workers share only the CPU cost of a scan; once
 * that is this small, reading the pages is most of what they share.
 */
static bool
cost_heap_reader(PlannerInfo *root, Path *path, double *pages, Cost *saving)
{
	List *exprs = path->pathtarget->exprs;
	RelOptInfo *rel = path->parent;
	double scanned = rel->pages;
	bool is_zone_scan;
	double share;
	double page_cost;
	ListCell *cell;

	if (IsA(path, ProjectionPath))
		path = ((ProjectionPath *) path)->subpath;
	if (IsA(path, AppendPath))
	{
		bool all = true;

		foreach(cell, ((AppendPath *) path)->subpaths)
			all &= cost_heap_reader(root, lfirst(cell), pages, saving);
		return all;
	}
	is_zone_scan = sfopt_is_zone_path(path, &scanned);
	if (path->pathtype != T_SeqScan && !is_zone_scan)
		return false;

	exprs = list_copy(exprs);
	foreach(cell, rel->baserestrictinfo)
		exprs = lappend(exprs, lfirst_node(RestrictInfo, cell)->clause);
	if (!sfopt_can_read_heap(root, rel->relid, exprs))
		return false;

	share = path->parallel_aware ? 1 / sfopt_count_processes(path->parallel_workers) : 1.0;
	get_tablespace_page_costs(rel->reltablespace, NULL, &page_cost);
	*pages += scanned;
	*saving += SFOPT_HEAP_READER_SAVING * cpu_tuple_cost * (is_zone_scan ? Min(path->rows, scanned * MaxHeapTuplesPerPage) : rel->tuples * share) +
			   page_cost * scanned * (1 - share);
	return true;
}

/* A condition that reads no column puts a Result between a node and its scan. */
bool
sfopt_is_read_in_batches(PlannerInfo *root, Path *path)
{
	double pages = 0;
	Cost saving = 0;

	return path->param_info == NULL && !root->hasPseudoConstantQuals && sfopt_is_batchable((Node *) path->pathtarget->exprs) &&
		   cost_heap_reader(root, path, &pages, &saving);
}

/* Does a foreign server do the step that this path ends with, for all of its input or for a partition? */
static bool
is_pushed_down(const Path *path)
{
	ListCell *cell;

	if (IsA(path, ProjectionPath))
		return is_pushed_down(((const ProjectionPath *) path)->subpath);
	foreach(cell, IsA(path, AppendPath) ? ((const AppendPath *) path)->subpaths : NIL)
		if (is_pushed_down(lfirst(cell)))
			return true;
	return IsA(path, ForeignPath);
}

/* A node's result finds its input columns by their expressions, and would take two calls of random() for one. */
static bool
repeats_volatile_column(const PathTarget *target)
{
	List *seen = NIL;
	ListCell *cell;

	foreach(cell, target->exprs)
	{
		if (IsA(lfirst(cell), Var) || !contain_volatile_functions(lfirst(cell)))
			continue;
		if (list_member(seen, lfirst(cell)))
			return true;
		seen = lappend(seen, lfirst(cell));
	}
	return false;
}

/* Cheap tests that spare small queries the cost of matching. */
SfoptReason
sfopt_check_input(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
	Path *path = input->cheapest_total_path;
	Cost stock_cost = ((Path *) linitial(output->pathlist))->total_cost;
	bool scans_heap = path->pathtype == T_SeqScan || path->pathtype == T_Append || IsA(path, ProjectionPath) ||
					  IsA(path, CustomPath) || input->partial_pathlist != NIL;

	if (path->param_info != NULL || IS_DUMMY_REL(input))
		return sfopt_decline("the input is empty or parameterized", NULL);

	/* The planner charges too little for fetching all the rows instead, and does not know that sfopt may run there too. */
	if (!sfopt_force && is_pushed_down(linitial(output->pathlist)))
		return sfopt_decline("a foreign server does this step", "Load sfopt on that server.");
	if (!sfopt_force && stock_cost - (scans_heap ? 0 : path->total_cost) < STARTUP_OPERATORS * cpu_operator_cost)
		return sfopt_decline("the input is too small to gain", "If it is not small, ANALYZE its tables.");
	if (repeats_volatile_column(path->pathtarget))
		return sfopt_decline("two columns are the same volatile expression", "Call the volatile function in a subquery.");
	return NULL;
}

SfoptReason
sfopt_check_keys(List *keys)
{
	if (!grouping_is_hashable(keys))
		return sfopt_decline("a key's type has no hash function", "Cast the key to a type that has one, such as text.");
	if (list_length(keys) > SFOPT_MAX_KEYS)
		return sfopt_decline("there are too many keys", "Drop keys that the others determine.");
	return NULL;
}

double
sfopt_estimate_groups(PlannerInfo *root, RelOptInfo *input, List *keys)
{
	return estimate_num_groups(root, get_sortgrouplist_exprs(keys, root->processed_tlist),
							   input->cheapest_total_path->rows, NULL, NULL);
}

/* share is the fraction of the work that one process does. */
static Path *
create_path(PlannerInfo *root, const SfoptOffer *offer, Path *input, double share, bool partial)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	double pages = 0;
	Cost saving = 0;
	Cost per_input_row = offer->cost_per_input_row;
	bool reads_heap = cost_heap_reader(root, input, &pages, &saving);
	QualCost quals;

	if (!reads_heap)
		per_input_row += cpu_operator_cost * (0.75 + 0.1 * list_length(input->pathtarget->exprs));
	cost_qual_eval(&quals, offer->quals, root);

	path->pathtype = T_CustomScan;
	path->parent = offer->output;
	path->pathtarget = offer->target;
	path->parallel_aware = partial;
	path->parallel_safe = offer->output->consider_parallel && input->parallel_safe;
	path->parallel_workers = input->parallel_workers;
	path->rows = clamp_row_est(offer->rows * share);
	path->startup_cost = input->total_cost - Min(saving, 0.9 * input->total_cost) + input->rows * per_input_row +
						 STARTUP_OPERATORS * cpu_operator_cost + quals.startup + offer->target->cost.startup;
	if (partial && reads_heap)
		path->startup_cost += EXTRA_PARALLEL_SETUPS * parallel_setup_cost;
	path->total_cost = path->startup_cost + Min(path->rows, pages * share) * offer->cost_per_output_page +
					   path->rows * (offer->cost_per_output_row + quals.per_tuple + offer->target->cost.per_tuple);
	sfopt_set_disabled_nodes(path, sfopt_disabled_nodes(input));

	custom->custom_paths = list_make1(input);
	sfopt_describe_plan(root, custom, offer, Min(offer->groups, input->rows));
	return path;
}

static void
add_complete_path(PlannerInfo *root, const SfoptOffer *offer, Path *path)
{
	add_path(offer->output, offer->wrap != NULL ? offer->wrap(root, path, offer->wrap_arg) : path);
}

void
sfopt_offer(PlannerInfo *root, const SfoptOffer *offer)
{
	RelOptInfo *output = offer->output;
	Path *serial = sfopt_answering_path(root, offer->input->cheapest_total_path, offer->questions);

	if (sfopt_force)
		output->pathlist = output->partial_pathlist = NIL;
	add_complete_path(root, offer, create_path(root, offer, serial, 1.0, false));

	if (offer->parallel_ok && offer->input->partial_pathlist != NIL && (sfopt_force || serial->total_cost > parallel_setup_cost))
	{
		Path *input = sfopt_answering_path(root, linitial(offer->input->partial_pathlist), offer->questions);
		double share = Min(1.0, input->rows / serial->rows);
		double rows = clamp_row_est(offer->rows);

		/* Stock rules out workers for any window function, but ours are computed once per group. */
		output->consider_parallel = true;

		/* add_partial_path may free the path that it is given, so each use has its own. */
		add_complete_path(root, offer, (Path *) create_gather_path(root, output, create_path(root, offer, input, share, true), offer->target, NULL, &rows));

		/* Set-returning functions would be put on a partial path whether or not workers can run them. */
		if (offer->keys != NIL && offer->wrap == NULL && !root->parse->hasTargetSRFs)
			add_partial_path(output, create_path(root, offer, input, share, true));
	}
}

/* Is this one of the paths that were offered with these methods? */
bool
sfopt_path_uses(const Path *path, const CustomScanMethods *methods)
{
	if (IsA(path, GatherPath))
		path = ((const GatherPath *) path)->subpath;
	return sfopt_path_methods(path) == methods;
}

/*
 * What a path sorts, or NULL if it gets its order, or the start of it, in another way.
 * Once the sorts are added, the list of the paths beneath them may point to freed ones.
 */
Path *
sfopt_sorted_input(const Path *path)
{
	if (IsA(path, ProjectionPath))
		return sfopt_sorted_input(((const ProjectionPath *) path)->subpath);
	if (IsA(path, GatherMergePath))
		return sfopt_sorted_input(((const GatherMergePath *) path)->subpath);
	return IsA(path, SortPath) ? ((const SortPath *) path)->subpath : NULL;
}
