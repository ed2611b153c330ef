/*
 * joins.c
 *	  Finding the joins that can prune a table.
 *
 * A clause may prune if the planner would let a nested loop push it into the
 * scan: the rows that match nothing then have no effect on the result.
 *
 * For an equality the zone scan can instead read the other table once for
 * itself, before the join does.  That works under any kind of join, in any
 * order, and a wrong estimate costs no more than that second read.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/joininfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "zonemap/joins.h"

/* Returns SfoptZoneJoins. */
List *
sfopt_find_zone_joins(PlannerInfo *root, RelOptInfo *rel, const SfoptPredicate *predicate)
{
	RelOptInfo *top = IS_OTHER_REL(rel) ? find_base_rel(root, bms_singleton_member(rel->top_parent_relids)) : rel;
	List *joins = NIL;

	for (int i = -1; (i = bms_next_member(root->all_baserels, i)) >= 0;)
	{
		SfoptZoneJoin join = {.other = find_base_rel(root, i)};
		ListCell *cell;

		if (join.other == top || !bms_is_empty(join.other->lateral_relids) || !have_relevant_joinclause(root, top, join.other))
			continue;
		join.parameters = get_baserel_parampathinfo(root, rel, join.other->relids);
		foreach(cell, join.parameters->ppi_clauses)
		{
			RestrictInfo *clause = lfirst(cell);

			if (join_clause_is_movable_to(clause, rel) && restriction_is_securely_promotable(clause, rel) &&
				sfopt_term_can_prune(sfopt_term_compile(predicate, clause->clause)))
				join.clauses = lappend(join.clauses, clause);
		}
		if (join.clauses != NIL)
			joins = lappend(joins, memcpy(palloc(sizeof(join)), &join, sizeof(join)));
	}
	return joins;
}

static Path *plan_second_scan(PlannerInfo *root, RelOptInfo *rel);

/* All readers of a CTE share its rows.  But one that recurses, or has effects, must run no further than the query takes it. */
static bool
can_read_whole_cte(const PlannerInfo *root, const RangeTblEntry *rte)
{
	ListCell *cell;

	for (Index level = 0; root != NULL; root = root->parent_root, level++)
	{
		if (level < rte->ctelevelsup)
			continue;
		foreach(cell, root->parse->cteList)
			if (lfirst_node(CommonTableExpr, cell)->cterecursive || contain_volatile_functions(lfirst_node(CommonTableExpr, cell)->ctequery))
				return false;
	}
	return true;
}

/* For a table with partitions or children. */
static Path *
plan_second_append(PlannerInfo *root, RelOptInfo *rel)
{
	List *paths = NIL;
	ListCell *cell;

	foreach(cell, root->append_rel_list)
	{
		const AppendRelInfo *member = lfirst(cell);
		RelOptInfo *child = root->simple_rel_array[member->child_relid];
		Path *path;

		if (member->parent_relid != rel->relid || IS_DUMMY_REL(child))
			continue;
		if ((path = plan_second_scan(root, child)) == NULL)
			return NULL;
		paths = IsA(path, AppendPath) ? list_concat(paths, ((AppendPath *) path)->subpaths) : lappend(paths, path);
	}
	return (Path *) create_append_path(root, rel, paths, NIL, NIL, NULL, 0, false, -1);
}

/*
 * A path of our own for a table whose turn may not have come.  NULL unless reading
 * it twice gives the same rows.  The server can finish a subquery's plan only once.
 */
static Path *
plan_second_scan(PlannerInfo *root, RelOptInfo *rel)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	List *values = rte->rtekind == RTE_VALUES ? rte->values_lists : NIL; /* other extensions borrow the field */
	Node *exprs = (Node *) list_make3(extract_actual_clauses(rel->baserestrictinfo, false), values, rte->functions);
	RelOptInfo *scratch;

	if (IS_DUMMY_REL(rel) || rte->tablesample != NULL || contain_volatile_functions(exprs) || contain_subplans(exprs))
		return NULL;
	if (rte->rtekind == RTE_VALUES)
		return create_valuesscan_path(root, rel, NULL);
	if (rte->rtekind == RTE_FUNCTION)
		return create_functionscan_path(root, rel, NIL, NULL);
	if (rte->rtekind == RTE_CTE && can_read_whole_cte(root, rte))
		return create_ctescan_path(root, rel, NIL, NULL);
	if (rte->rtekind != RTE_RELATION || rte->relkind == RELKIND_FOREIGN_TABLE)
		return NULL;
	if (rte->inh)
		return plan_second_append(root, rel);

	/* A bitmap path goes on pointing to this copy. */
	scratch = memcpy(palloc(sizeof(RelOptInfo)), rel, sizeof(RelOptInfo));
	scratch->pathlist = scratch->partial_pathlist = NIL;
	add_path(scratch, create_seqscan_path(root, rel, NULL, 0));
	create_index_paths(root, scratch);
	set_cheapest(scratch);
	return scratch->cheapest_total_path;
}

/* The columns as a scan gives them, before any outer join. */
static Node *
as_scanned(Node *node, void *context)
{
	const Var *var = (Var *) node;

	if (node != NULL && IsA(node, Var))
		return (Node *) makeVar(var->varno, var->varattno, var->vartype, var->vartypmod, var->varcollid, 0);
	return expression_tree_mutator(node, as_scanned, context);
}

/* Does it read only columns, and give NULL for a row that an outer join has made up? */
static bool
is_plain_key(Node *key)
{
	ListCell *cell;

	foreach(cell, pull_var_clause(key, PVC_INCLUDE_PLACEHOLDERS))
		if (!IsA(lfirst(cell), Var))
			return false;
	return !contain_nonstrict_functions(key) && (IsA(sfopt_strip_relabel((Expr *) key), Var) || !contain_leaked_vars(key));
}

/* Returns SfoptJoinKeys. */
List *
sfopt_find_join_keys(PlannerInfo *root, const SfoptZoneJoin *join, const SfoptPredicate *predicate)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, join->clauses)
	{
		SfoptJoinKeys keys = {.source = lfirst(cell)};
		OpExpr *clause = (OpExpr *) copyObject(keys.source->clause);
		PathTarget *target = create_empty_pathtarget();
		Node *key;

		keys.term = sfopt_term_compile(predicate, keys.source->clause);
		key = (Node *) keys.term->operand;
		if (!IsA(clause, OpExpr) || keys.term->kind != SFOPT_TERM_COMPARISON || keys.term->accepted != SFOPT_EQUAL || keys.term->negated ||
			!is_plain_key(key) || (keys.path = plan_second_scan(root, join->other)) == NULL)
			continue;
		if (equal(linitial(clause->args), key))
			CommuteOpExpr(clause);
		lsecond(clause->args) = makeNullConst(exprType(key), exprTypmod(key), exprCollation(key));
		if (!bms_equal(pull_varnos(root, (Node *) clause), bms_make_singleton((int) predicate->varno)))
			continue;

		add_column_to_pathtarget(target, (Expr *) as_scanned(key, NULL), 0);
		keys.clause = (Expr *) clause;
		keys.path = (Path *) create_projection_path(root, join->other, keys.path, set_pathtarget_cost_width(root, target));
		found = lappend(found, memcpy(palloc(sizeof(keys)), &keys, sizeof(keys)));
	}
	return found;
}

static Plan *
hide_outer_tables(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses, List *children)
{
	path->custom_private = list_make1(root->curOuterRels);
	root->curOuterRels = NULL;
	return (Plan *) makeNode(CustomScan);
}

/*
 * The children of a zone scan's path, for some SfoptJoinKeys.  If a nested loop has their
 * table on its outer side, the server would turn the columns in their index conditions
 * into its parameters.  So they follow a dummy child, which hides the loop from them.
 */
List *
sfopt_join_key_paths(RelOptInfo *rel, List *join_keys)
{
	static const CustomPathMethods methods = {.CustomName = "SfoptJoinKeys", .PlanCustomPath = hide_outer_tables};
	CustomPath *dummy;
	List *paths;
	ListCell *cell;

	if (join_keys == NIL)
		return NIL;
	dummy = makeNode(CustomPath);
	dummy->path.pathtype = T_CustomScan;
	dummy->path.parent = rel;
	dummy->path.pathtarget = create_empty_pathtarget();
	dummy->methods = &methods;

	paths = list_make1(dummy);
	foreach(cell, join_keys)
		paths = lappend(paths, ((SfoptJoinKeys *) lfirst(cell))->path);
	return paths;
}

/* Takes the plans made of those paths, undoes what the dummy did, and returns the others. */
List *
sfopt_join_key_plans(PlannerInfo *root, List *paths, List *plans)
{
	if (paths == NIL)
		return NIL;
	root->curOuterRels = linitial(linitial_node(CustomPath, paths)->custom_private);
	return list_delete_first(plans);
}
