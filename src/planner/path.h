/*
 * path.h
 *	  Offering a grouping node to the planner.
 */
#ifndef SFOPT_PATH_H
#define SFOPT_PATH_H

#include "nodes/extensible.h"

#include "compat.h"
#include "planner/findings.h"

/* The part of a sequential scan's cost per tuple that batches save. */
#define SFOPT_HEAP_READER_SAVING 0.6

/* What a matcher found.  Costs are for doing all of the work in one process. */
typedef struct SfoptOffer
{
	const CustomScanMethods *methods;
	RelOptInfo *input;
	RelOptInfo *output;
	PathTarget *target;
	List *keys;	 /* SortGroupClauses */
	List *order; /* SortGroupClauses */
	List *quals;
	List *exprs;		 /* for custom_exprs */
	List *feature_items; /* for custom_private; must hold no expressions */
	List *questions;	 /* SfoptQuestions, if totals are all that the node needs of its input */
	bool parallel_ok;	 /* workers can run the node and compute its target */

	double groups;
	double rows;
	Cost cost_per_input_row;
	Cost cost_per_output_row;
	Cost cost_per_output_page; /* for reading heap rows a second time */

	/* Optional: puts further nodes on top of a path, which is then never partial. */
	Path *(*wrap)(PlannerInfo *root, Path *path, void *arg);
	void *wrap_arg;
} SfoptOffer;

extern double sfopt_count_processes(int workers);
extern bool sfopt_is_read_in_batches(PlannerInfo *root, Path *path);
extern SfoptReason sfopt_check_input(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output);
extern SfoptReason sfopt_check_keys(List *keys);
extern double sfopt_estimate_groups(PlannerInfo *root, RelOptInfo *input, List *keys);
extern void sfopt_offer(PlannerInfo *root, const SfoptOffer *offer);
extern bool sfopt_path_uses(const Path *path, const CustomScanMethods *methods);
extern Path *sfopt_sorted_input(const Path *path);

#endif
