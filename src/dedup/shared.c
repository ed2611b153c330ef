/*
 * shared.c
 *	  Bounding the rank in a CTE that is materialized for its readers.
 *
 *		WITH r AS (SELECT *, row_number() OVER w AS rn FROM t)
 *		SELECT * FROM r a LEFT JOIN r b ON b.k = a.k AND b.rn = 2 WHERE a.rn = 1
 *
 * gets
 *
 *		WITH r AS (SELECT k, ..., rn FROM (SELECT *, row_number() OVER w AS rn,
 *												  row_number() OVER w < 3 AS wanted FROM t) s WHERE wanted)
 *
 * The test is a flag so that a stock window, if it stays, runs as it did.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "dedup/window.h"
#include "rewrite/rewrite.h"
#include "settings.h"

#define BOUNDED_ALIAS "sfopt_ranked"

typedef struct Search
{
	const CommonTableExpr *cte;
	Oid function;
	Index depth; /* of the level in hand, below the one that has the CTE */
	int limit;	 /* the highest of the readers so far */
} Search;

/* One mention of the CTE in a FROM clause. */
typedef struct Reader
{
	const Query *cte;
	int relid;
	bool is_nullable; /* a missing row has by now become a row of NULLs, which a condition might accept */
	List *conditions;
} Reader;

static Node *
in_terms_of_cte(Node *node, Reader *reader)
{
	const Var *var = (const Var *) node;

	if (node != NULL && IsA(node, Var) && var->varno == reader->relid && var->varlevelsup == 0 && var->varattno > 0)
		return (Node *) get_tle_by_resno(reader->cte->targetList, var->varattno)->expr;
	return expression_tree_mutator(node, in_terms_of_cte, reader);
}

static void
add_condition(Reader *reader, Node *condition)
{
	if (condition != NULL && !reader->is_nullable)
		reader->conditions = lappend(reader->conditions, in_terms_of_cte(condition, reader));
}

/* Collects what filters the reader's rows, and returns whether it is in this part of the FROM clause. */
static bool
find_conditions(Node *node, Reader *reader)
{
	const JoinExpr *join = (const JoinExpr *) node;
	JoinType filtering;
	ListCell *cell;

	if (IsA(node, RangeTblRef))
		return ((RangeTblRef *) node)->rtindex == reader->relid;
	if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
		{
			if (find_conditions(lfirst(cell), reader))
			{
				add_condition(reader, ((FromExpr *) node)->quals);
				return true;
			}
		}
		return false;
	}

	if (find_conditions(join->larg, reader))
		filtering = JOIN_RIGHT;
	else if (find_conditions(join->rarg, reader))
		filtering = JOIN_LEFT;
	else
		return false;
	if (join->jointype == JOIN_INNER || join->jointype == filtering)
		add_condition(reader, join->quals);
	reader->is_nullable |= join->jointype == JOIN_FULL || join->jointype == filtering;
	return true;
}

static int
limit_of_reader(const Query *query, int relid, const Search *search)
{
	Reader reader = {.cte = (const Query *) search->cte->ctequery, .relid = relid};

	/* The condition of a MERGE is that of an outer join. */
	if (query->commandType == CMD_MERGE || !find_conditions((Node *) query->jointree, &reader) ||
		contain_volatile_functions((Node *) query->jointree))
		return SFOPT_NO_LIMIT;
	return sfopt_limit_by_condition(NULL, search->function, make_ands_explicit(reader.conditions));
}

/* Stops at the first reader that needs all rows. */
static bool
search_readers(Node *node, Search *search)
{
	Query *query = (Query *) node;
	bool stop;
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, search_readers, search);
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);
		int limit = 0;

		if (rte->rtekind == RTE_CTE && rte->ctelevelsup == search->depth && strcmp(rte->ctename, search->cte->ctename) == 0)
			limit = limit_of_reader(query, foreach_current_index(cell) + 1, search);
		search->limit = Max(search->limit, limit);
	}
	search->depth++;
	stop = search->limit == SFOPT_NO_LIMIT || query_tree_walker(query, search_readers, search, 0);
	search->depth--;
	return stop;
}

static Query *
with_bound(Query *ranked, WindowFunc *rank, int limit)
{
	Expr *end = (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(limit + 1), false, true);
	Expr *test = make_opclause(Int8LessOperator, BOOLOID, false, (Expr *) copyObject(rank), end, InvalidOid, InvalidOid);
	TargetEntry *flag = makeTargetEntry(test, 0, "wanted", false);
	RangeTblRef *reference = makeNode(RangeTblRef);
	Query *query = makeNode(Query);
	ListCell *cell;

	foreach(cell, ranked->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (!entry->resjunk)
			query->targetList = lappend(query->targetList, makeTargetEntry((Expr *) makeVarFromTargetEntry(1, entry), entry->resno, entry->resname, false));
	}
	ranked->targetList = list_insert_nth(ranked->targetList, list_length(query->targetList), flag);
	foreach(cell, ranked->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	IncrementVarSublevelsUp((Node *) ranked, 1, 1);

	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->rtable = list_make1(addRangeTableEntryForSubquery(make_parsestate(NULL), ranked, makeAlias(BOUNDED_ALIAS, NIL), false, true)->p_rte);
	query->jointree = makeFromExpr(list_make1(reference), (Node *) makeVarFromTargetEntry(1, flag));
	return query;
}

static bool
is_materialized(const CommonTableExpr *cte)
{
	return cte->ctematerialized == CTEMaterializeAlways || (cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount > 1);
}

static bool
find_rank(Node *node, WindowFunc **rank)
{
	if (node == NULL || !IsA(node, WindowFunc) || !sfopt_is_rank(((WindowFunc *) node)->winfnoid))
		return expression_tree_walker(node, find_rank, rank);
	*rank = (WindowFunc *) node;
	return true;
}

void
sfopt_bound_shared_ctes(Query *query)
{
	ListCell *cell;

	foreach(cell, sfopt_enable_dedup ? query->cteList : NIL)
	{
		CommonTableExpr *cte = lfirst(cell);
		Query *ranked = castNode(Query, cte->ctequery);
		Search search = {.cte = cte};
		WindowFunc *rank;

		if (!ranked->hasWindowFuncs || !is_materialized(cte) || list_length(ranked->windowClause) != 1 || ranked->distinctClause != NIL ||
			list_length(ranked->targetList) >= MaxTupleAttributeNumber || !find_rank((Node *) ranked->targetList, &rank))
			continue;
		search.function = rank->winfnoid;
		if (!search_readers((Node *) query, &search) && search.limit > 0)
			cte->ctequery = (Node *) with_bound(ranked, rank, search.limit);
	}
}

/* If a relation reads a CTE that was given a bound, the planner's state for the query with the window. */
const PlannerInfo *
sfopt_bounded_cte(const PlannerInfo *root, const RelOptInfo *rel)
{
	const RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	ListCell *cell;
	ListCell *plan_id;

	for (Index level = 0; level < rte->ctelevelsup; level++)
		root = root->parent_root;
	forboth(cell, root->parse->cteList, plan_id, root->cte_plan_ids)
	{
		const PlannerInfo *cte;

		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) != 0)
			continue;
		cte = list_nth(root->glob->subroots, lfirst_int(plan_id) - 1);
		if (cte->simple_rel_array_size == 2 && cte->simple_rel_array[1] != NULL &&
			strcmp(planner_rt_fetch(1, cte)->eref->aliasname, BOUNDED_ALIAS) == 0)
			return cte->simple_rel_array[1]->subroot;
	}
	return NULL;
}
