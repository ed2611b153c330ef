/*
 * paths.c
 *	  Offering SfoptZoneScan to the planner.
 *
 * A table with a zone map can get a plain path and a partial one, one in the
 * order that a LIMIT wants, and one for each table that could drive a nested loop.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/genam.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/spccache.h"

#include "planner/path.h"
#include "planner/plan.h"
#include "planner/scans.h"
#include "settings.h"
#include "zonemap/estimate.h"
#include "zonemap/joins.h"
#include "zonemap/method.h"
#include "zonemap/scan.h"
#include "zonemap/walk.h"

/* In operator calls. */
#define STARTUP_OPERATORS 400
#define ENTRY_OPERATORS 6

/* Of stock's cost: a tuple that is listed, and a qual that runs on batches. */
#define TUPLE_FACTOR (1 - SFOPT_HEAP_READER_SAVING)
#define QUAL_FACTOR 0.5

/* Reading another table for its keys is worth this share of a scan, even with no gain in sight. */
#define JOIN_KEYS_GAMBLE 0.03

/* A nested loop that meets more rows than expected suffers much more than a hash join. */
#define EQUIJOIN_LOOP_PENALTY 4

/* The items of a path's custom_private. */
typedef enum PathPrivateIndex
{
	PATH_EXPRS,
	PATH_PLAN_PRIVATE, /* all but the last of its items */
} PathPrivateIndex;

/* One zone map of one table. */
typedef struct Option
{
	PlannerInfo *root;
	RelOptInfo *rel;
	SfoptPredicate *predicate;
	List *unknown_clauses; /* can prune, but only at run time */
	bool can_prune;
} Option;

/* What one path does. */
typedef struct Scheme
{
	SfoptZoneEstimate estimate;
	ParamPathInfo *parameters;
	List *join_keys;
	int workers;
} Scheme;

static Plan *
create_plan_for_path(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses, List *children)
{
	CustomScan *scan = makeNode(CustomScan);
	List *barred = NIL;
	ListCell *cell;

	sfopt_note_use(rel);
	foreach(cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);

		if (clause->pseudoconstant)
			continue;
		if (!restriction_is_securely_promotable(clause, rel))
			barred = lappend_int(barred, list_length(scan->scan.plan.qual));
		scan->scan.plan.qual = lappend(scan->scan.plan.qual, clause->clause);
	}
	scan->methods = &sfopt_zone_scan_methods;
	scan->flags = path->flags;
	scan->scan.scanrelid = rel->relid;
	scan->scan.plan.targetlist = tlist;
	scan->custom_plans = sfopt_join_key_plans(root, path->custom_paths, children);
	scan->custom_exprs = list_nth(path->custom_private, PATH_EXPRS);
	scan->custom_private = lappend(list_copy(list_nth(path->custom_private, PATH_PLAN_PRIVATE)), barred);
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = "SfoptZoneScan",
	.PlanCustomPath = create_plan_for_path,
};

#define plan_private(path) ((List *) list_nth((path)->custom_private, PATH_PLAN_PRIVATE))

/* Is it a zone scan in the table's order?  If so, sets the pages that it is expected to read. */
bool
sfopt_is_zone_path(const Path *path, double *pages)
{
	const CustomPath *custom = (const CustomPath *) path;

	if (!IsA(path, CustomPath) || custom->methods != &path_methods || path->pathkeys != NIL)
		return false;
	*pages = intVal(list_nth(plan_private(custom), SFOPT_ZONE_PAGES));
	return true;
}

static void
cost_path(const Option *option, const Scheme *scheme, Path *path)
{
	const RelOptInfo *rel = option->rel;
	const SfoptZoneEstimate *estimate = &scheme->estimate;
	double processes = sfopt_count_processes(scheme->workers);
	double nzones = sfopt_zone_count(option->predicate->map, rel->pages);
	double rows = scheme->parameters != NULL ? scheme->parameters->ppi_rows : rel->rows;
	QualCost quals = {0};
	Cost page_cost;
	ListCell *cell;

	if (scheme->parameters != NULL)
		cost_qual_eval(&quals, scheme->parameters->ppi_clauses, option->root);
	quals.per_tuple += rel->baserestrictcost.per_tuple;
	if (estimate->answered > 0)
		rows *= estimate->scanned / (estimate->scanned + estimate->answered);
	get_tablespace_page_costs(rel->reltablespace, NULL, &page_cost);

	path->rows = clamp_row_est(rows / processes);
	path->startup_cost = STARTUP_OPERATORS * cpu_operator_cost + quals.startup + rel->baserestrictcost.startup + path->pathtarget->cost.startup;
	foreach(cell, scheme->join_keys)
	{
		const SfoptJoinKeys *keys = lfirst(cell);

		path->startup_cost += keys->path->total_cost;
		rows *= Min(1, estimate->scanned + JOIN_KEYS_GAMBLE);
	}
	path->total_cost = path->startup_cost + estimate->scanned * rel->pages * page_cost +
					   (estimate->examined * nzones * ENTRY_OPERATORS * cpu_operator_cost +
						estimate->scanned * rel->tuples * TUPLE_FACTOR * cpu_tuple_cost +
						estimate->filtered * rel->tuples * QUAL_FACTOR * quals.per_tuple +
						Min(rows, estimate->scanned * rel->tuples) * (SFOPT_HEAP_READER_SAVING * cpu_tuple_cost + path->pathtarget->cost.per_tuple)) /
						   processes;
}

static CustomPath *
create_path(const Option *option, const Scheme *scheme)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	RelOptInfo *rel = option->rel;
	List *exprs = NIL;
	ListCell *cell;

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->param_info = scheme->parameters;
	path->parallel_aware = scheme->workers > 0;
	path->parallel_safe = rel->consider_parallel;
	path->parallel_workers = scheme->workers;
	foreach(cell, scheme->join_keys)
	{
		const SfoptJoinKeys *keys = lfirst(cell);

		exprs = lappend(exprs, keys->clause);
		path->parallel_safe &= keys->path->parallel_safe;
	}
	cost_path(option, scheme, path);

	custom->methods = &path_methods;
	custom->custom_paths = sfopt_join_key_paths(rel, scheme->join_keys);
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_private = list_make2(exprs, list_make3(list_make1_oid(RelationGetRelid(option->predicate->map->index)),
														  makeInteger((int) Min(scheme->estimate.scanned * rel->pages, PG_INT32_MAX)), NIL));
	return custom;
}

/* The test of a track that comes first in a term, or NULL. */
static const SfoptTerm *
first_test(const SfoptTerm *term)
{
	const SfoptTerm *test = term->track != NULL ? term : NULL;
	ListCell *cell;

	foreach(cell, term->terms)
		test = test != NULL ? test : first_test(lfirst(cell));
	return test;
}

/* Clauses on one track are taken together, so that the two ends of a range are. */
static void
narrow_by_clauses(const Option *option, SfoptZoneEstimate *estimate, List *clauses)
{
	const SfoptZoneMap *map = option->predicate->map;
	const SfoptTerm *tests[SFOPT_MAX_TRACKS] = {NULL};
	List *by_track[SFOPT_MAX_TRACKS] = {NIL};
	ListCell *cell;

	foreach(cell, clauses)
	{
		const SfoptTerm *test = first_test(sfopt_term_compile(option->predicate, lfirst_node(RestrictInfo, cell)->clause));

		if (test == NULL)
			continue;
		tests[test->track - map->tracks] = test;
		by_track[test->track - map->tracks] = lappend(by_track[test->track - map->tracks], lfirst(cell));
	}
	for (int i = 0; i < map->ntracks; i++)
		if (tests[i] != NULL)
			sfopt_estimate_unknown(estimate, map, option->rel, tests[i],
								   clauselist_selectivity(option->root, by_track[i], (int) option->rel->relid, JOIN_INNER, NULL), 1);
}

static SfoptZoneEstimate
estimate_option(const Option *option, const SfoptInquiry *inquiry)
{
	SfoptZoneEstimate estimate = sfopt_estimate_zones(option->predicate, option->rel->pages, inquiry);

	narrow_by_clauses(option, &estimate, option->unknown_clauses);
	return estimate;
}

/* The predicate gets the terms that are known now. */
static Option *
create_option(PlannerInfo *root, RelOptInfo *rel, Relation index)
{
	Option *option = palloc(sizeof(Option));
	SfoptPredicate *predicate = sfopt_predicate_create(sfopt_zonemap_open(index), rel->relid, sfopt_planner_operands(root));
	ListCell *cell;

	*option = (Option){root, rel, predicate, .can_prune = predicate->map->partial};
	foreach(cell, rel->baserestrictinfo)
	{
		RestrictInfo *clause = lfirst(cell);
		SfoptTerm *term = restriction_is_securely_promotable(clause, rel) ? sfopt_term_compile(predicate, clause->clause) : sfopt_term_unknown();

		if (clause->pseudoconstant)
			continue;
		option->can_prune |= sfopt_term_can_prune(term);
		if (sfopt_term_can_prune(term) && !sfopt_term_is_known(predicate, term))
			option->unknown_clauses = lappend(option->unknown_clauses, clause);
		else
			predicate->terms = lappend(predicate->terms, term);
	}
	return option;
}

/* The server also lets a join imply an index's predicate, but the rows that it then drops would come out of order. */
static bool
has_all_rows(const IndexOptInfo *index)
{
	return index->indpred == NIL || (index->predOK && predicate_implied_by(index->indpred, index->rel->baserestrictinfo, false));
}

/* An Option for each zone map that the table can use.  Their indexes are open. */
static List *
open_options(PlannerInfo *root, RelOptInfo *rel)
{
	List *options = NIL;
	ListCell *cell;

	if (!sfopt_enable_zonemap || !IS_SIMPLE_REL(rel) || rel->indexlist == NIL)
		return NIL;
	foreach(cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);
		const RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);

		if (index->amcostestimate == sfopt_zonemap_cost && !index->hypothetical && has_all_rows(index) &&
			!rte->inh && rte->tablesample == NULL && bms_is_empty(rel->lateral_relids) && !IS_DUMMY_REL(rel) &&
			(sfopt_may_skip_zones() || sfopt_force))
			options = lappend(options, create_option(root, rel, index_open(index->indexoid, NoLock)));
	}
	return options;
}

static void
close_options(List *options)
{
	ListCell *cell;

	foreach(cell, options)
	{
		SfoptPredicate *predicate = ((Option *) lfirst(cell))->predicate;

		sfopt_predicate_reset(predicate);
		index_close(predicate->map->index, NoLock);
	}
}

/* Adds the keys of the joins that promise a gain, or cost next to nothing. */
static void
choose_join_keys(const Option *option, List *joins, Scheme *scheme)
{
	ListCell *join;
	ListCell *cell;

	foreach(join, joins)
	{
		const RelOptInfo *other = ((SfoptZoneJoin *) lfirst(join))->other;

		foreach(cell, sfopt_find_join_keys(option->root, lfirst(join), option->predicate))
		{
			SfoptJoinKeys *keys = lfirst(cell);
			Cost scan_cost = create_path(option, scheme)->path.total_cost;
			Selectivity selectivity = clause_selectivity(option->root, (Node *) keys->source, (int) option->rel->relid, JOIN_INNER, NULL);
			SfoptZoneEstimate narrowed = scheme->estimate;
			bool is_filtered = other->baserestrictinfo != NIL || other->rows * selectivity < 0.5;

			sfopt_estimate_unknown(&narrowed, option->predicate->map, option->rel, keys->term, selectivity, other->rows);
			if (is_filtered)
				narrowed.scanned = Min(narrowed.scanned, scheme->estimate.scanned * (1 - 2 * JOIN_KEYS_GAMBLE));
			if (sfopt_force || keys->path->total_cost < 0.5 * scan_cost * (1 - narrowed.scanned / Max(scheme->estimate.scanned, DBL_MIN)))
			{
				scheme->estimate = narrowed;
				scheme->join_keys = lappend(scheme->join_keys, keys);
			}
		}
	}
}

static bool
has_only_batchable_quals(const Option *option)
{
	return sfopt_is_batchable((Node *) extract_actual_clauses(option->rel->baserestrictinfo, false));
}

/* The expression of the table that the query's first sort key is, if a track has its order. */
static Expr *
find_sort_key(const Option *option, const PathKey *pathkey)
{
	const SfoptPredicate *predicate = option->predicate;
	List *exprs = list_copy(option->rel->reltarget->exprs);
	ListCell *cell;

	for (int i = 0; i < predicate->map->ncolumns; i++)
		if (predicate->map->tracks[i].attribute == 0)
			exprs = lappend(exprs, predicate->track_exprs[i]);
	foreach(cell, exprs)
	{
		const SfoptTrack *track = sfopt_find_track(predicate, lfirst(cell), pathkey->pk_eclass->ec_collation);

		if (track != NULL && !track->has_fields && track->type->btree_opf == pathkey->pk_opfamily && sfopt_is_batchable(lfirst(cell)) &&
			lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_BTREE_OPFAMILY)->btree_opf == pathkey->pk_opfamily &&
			find_ec_member_matching_expr(pathkey->pk_eclass, lfirst(cell), option->rel->relids) != NULL)
			return lfirst(cell);
	}
	return NULL;
}

/* Zones are read twice on average, and each row is sorted and fetched again. */
static Path *
create_ordered_path(const Option *option, const Scheme *scheme)
{
	PlannerInfo *root = option->root;
	PathKey *pathkey = root->query_pathkeys != NIL ? linitial(root->query_pathkeys) : NULL;
	double zones = Max(1, scheme->estimate.scanned * sfopt_zone_count(option->predicate->map, option->rel->pages));
	CustomPath *custom;
	Expr *key;
	Cost run_cost;

	if (pathkey == NULL || root->tuple_fraction <= 0 || (root->parse->limitCount == NULL && root->tuple_fraction < 1) ||
		!has_only_batchable_quals(option) || (key = find_sort_key(option, pathkey)) == NULL)
		return NULL;
	custom = create_path(option, scheme);
	custom->path.pathkeys = list_make1(pathkey);
	lfirst(list_nth_cell(custom->custom_private, PATH_EXPRS)) = lappend(list_nth(custom->custom_private, PATH_EXPRS), key);
	lfirst(list_nth_cell(plan_private(custom), SFOPT_ZONE_PAGES)) = makeInteger(0);
	lfirst(list_nth_cell(plan_private(custom), SFOPT_ZONE_ORDER)) =
		list_make3_oid(pathkey->pk_eclass->ec_collation, sfopt_is_descending(pathkey), pathkey->pk_nulls_first);

	run_cost = 2 * (custom->path.total_cost - custom->path.startup_cost) +
			   custom->path.rows * (4 * cpu_tuple_cost + 2 * cpu_operator_cost * log2(custom->path.rows + 1));
	custom->path.total_cost = custom->path.startup_cost + run_cost;
	custom->path.startup_cost += run_cost / zones;
	return &custom->path;
}

static Path *
create_loop_path(const Option *option, const SfoptZoneJoin *join, SfoptZoneEstimate estimate)
{
	Scheme scheme = {.estimate = estimate, .parameters = join->parameters};
	Path *path;
	ListCell *cell;

	narrow_by_clauses(option, &scheme.estimate, join->clauses);
	path = &create_path(option, &scheme)->path;
	foreach(cell, join->clauses)
	{
		if (lfirst_node(RestrictInfo, cell)->mergeopfamilies != NIL)
		{
			path->total_cost *= EQUIJOIN_LOOP_PENALTY;
			break;
		}
	}
	return path;
}

/* A cursor can go backward without saying SCROLL, if its plan can.  An ordered scan would take the place of a Sort that can. */
static bool
may_have_to_scroll(const PlannerInfo *root, bool is_ordered)
{
	const Query *query = root->parse;
	bool ends_in_scan = !query->hasAggs && !query->hasWindowFuncs && query->groupClause == NIL && query->distinctClause == NIL &&
						root->sort_pathkeys == NIL && bms_membership(root->all_baserels) == BMS_SINGLETON;

	return sfopt_cursor_may_scroll && query->rowMarks == NIL && (is_ordered || ends_in_scan);
}

static void
add_option_paths(const Option *option, List **paths, List **partial_paths)
{
	RelOptInfo *rel = option->rel;
	List *joins = sfopt_find_zone_joins(option->root, rel, option->predicate);
	Scheme scheme = {.estimate = {.scanned = 1, .filtered = 1}};
	Path *ordered;
	ListCell *cell;

	if (option->can_prune)
		scheme.estimate = estimate_option(option, NULL);
	foreach(cell, joins)
		*paths = lappend(*paths, create_loop_path(option, lfirst(cell), scheme.estimate));
	choose_join_keys(option, joins, &scheme);

	if (!may_have_to_scroll(option->root, true) && (ordered = create_ordered_path(option, &scheme)) != NULL)
	{
		*paths = lappend(*paths, ordered);
		if (sfopt_force)
			return;
	}
	if ((!option->can_prune && scheme.join_keys == NIL) || may_have_to_scroll(option->root, false))
		return;
	*paths = lappend(*paths, create_path(option, &scheme));

	scheme.workers = compute_parallel_worker(rel, sfopt_force ? rel->pages : scheme.estimate.scanned * rel->pages, -1, max_parallel_workers_per_gather);
	if (scheme.workers > 0 && ((Path *) llast(*paths))->parallel_safe)
		*partial_paths = lappend(*partial_paths, create_path(option, &scheme));
}

static bool
has_current_of(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
		if (IsA(lfirst_node(RestrictInfo, cell)->clause, CurrentOfExpr))
			return true;
	return false;
}

pg_attribute_hot void
sfopt_add_zone_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte)
{
	List *paths = NIL;
	List *partial_paths = NIL;
	List *options;
	ListCell *cell;

	/* A lookup through another index that beats reading one zone is left alone. */
	if (rel->indexlist == NIL || rel->pathlist == NIL || has_current_of(rel) ||
		(!sfopt_force && ((Path *) linitial(rel->pathlist))->param_info == NULL &&
		 ((Path *) linitial(rel->pathlist))->total_cost < SFOPT_DEFAULT_PAGES_PER_ZONE * seq_page_cost))
		return;
	options = open_options(root, rel);
	foreach(cell, options)
		add_option_paths(lfirst(cell), &paths, &partial_paths);
	close_options(options);
	if (options != NIL && (paths != NIL || rel->baserestrictinfo != NIL))
		sfopt_note_offer(root, rel, "zone map",
						 paths != NIL ? NULL :
										sfopt_decline("no condition compares a column of the zone map in a way that can prune",
													  "Add the filtered column to the zone map, and compare it bare."));

	foreach(cell, paths)
		if (sfopt_force && ((Path *) lfirst(cell))->param_info == NULL)
			rel->pathlist = rel->partial_pathlist = NIL;
	foreach(cell, paths)
		add_path(rel, lfirst(cell));
	foreach(cell, partial_paths)
		add_partial_path(rel, lfirst(cell));
}

/* The path, or a cheaper zone scan of its table that can answer the questions. */
Path *
sfopt_answering_scan(PlannerInfo *root, Path *path, List *questions)
{
	List *options = open_options(root, path->parent);
	Path *best = path;
	ListCell *cell;

	foreach(cell, options)
	{
		const Option *option = lfirst(cell);
		SfoptInquiry *inquiry = sfopt_inquiry_create(option->predicate, questions, NIL);
		Scheme scheme = {.workers = path->parallel_aware ? path->parallel_workers : 0};
		Path *answering;

		if (inquiry == NULL || !has_only_batchable_quals(option))
			continue;
		scheme.estimate = estimate_option(option, inquiry);
		answering = &create_path(option, &scheme)->path;
		answering->pathtarget = path->pathtarget;
		if ((sfopt_force && best == path) || (scheme.estimate.answered > 0 && answering->total_cost < best->total_cost))
			best = answering;
	}
	close_options(options);
	if (best != path)
		sfopt_note_offer(root, path->parent, "totals from a zone map", NULL);
	return best;
}
