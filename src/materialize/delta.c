/*
 * delta.c
 *	  Queries over the changed rows of sources.
 *
 * Both kinds are the definition with one reference to a table, the "focus",
 * replaced by that table's changed rows.
 *
 * The exact kind gives the rows that inserts add.  The loose kind tells where the
 * result may differ after any changes.  It undoes grouping and drops what depends
 * on it, and other changed tables stand for their old and new rows together:
 *
 *		SELECT d.name, sum(f.x) FROM f JOIN d USING (k) GROUP BY 1 HAVING count(*) > 9
 *		SELECT d.name, NULL FROM changes_of_f f JOIN (d UNION ALL changes_of_d) d USING (k)
 *
 * Every result row that came or went then agrees with one of its rows in the
 * columns that are still known.  A change can also give or take a row that an
 * outer join fills with NULLs, so each such join has a variant in which it does.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "materialize/delta.h"
#include "materialize/grouping.h"

/* Each doubles the number of queries. */
#define MAX_VARYING_JOINS 5

typedef struct Derivation
{
	const SfoptDefinition *definition;
	SfoptWorkspace *workspace;
	RangeTblEntry *focus;
	bool exact;
	int free_levels; /* exact: how many from the top may group or rank, as the caller will do so again */
	uint32 variant;	 /* loose: a bit for each side of an outer join that is to be NULL */
	int nbits;
	bool all_changed; /* loose: only to learn which columns would be known even then */
	bool failed;
} Derivation;

/* What is known of a part of a query. */
typedef struct Part
{
	bool has_focus;
	bool changed;
	Bitmapset *relids;	/* of a join tree */
	Bitmapset *unknown; /* of a query: its columns that no longer have true values */
	Bitmapset *inexact; /* or have values that only equal the true ones, as 1.0 does 1.00 */
} Part;

typedef struct Level
{
	Derivation *derivation;
	Query *query;
	int depth;
	Part *inputs;	   /* by range table index */
	Bitmapset *nulled; /* by the joins so far */
	bool has_unknown;
} Level;

static Part derive_query(Derivation *derivation, Query *query, int depth);

/* The columns of a table in their places, or NULL where the query has no use for them. */
static char *
select_list(const SfoptSourceTable *source, int ncolumns, bool of_changes)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int attribute = 1; attribute <= ncolumns; attribute++)
	{
		const char *column = "NULL::pg_catalog.int4";
		ListCell *cell;

		foreach(cell, source->columns)
			if (lfirst_int(cell) == attribute)
				column = of_changes ? psprintf("c%d", foreach_current_index(cell) + 1) :
									  quote_identifier(get_attname(source->table, (AttrNumber) attribute, false));
		appendStringInfo(&list, "%s%s", attribute > 1 ? ", " : "", column);
	}
	return list.data;
}

static Part
derive_table(Derivation *derivation, RangeTblEntry *rte)
{
	const SfoptSourceTable *source = sfopt_find_source(derivation->definition, rte->relid);
	int ncolumns = list_length(rte->eref->colnames);
	char *sql;

	if (source->changes == NULL || derivation->all_changed)
		return (Part){.changed = derivation->all_changed};
	sql = psprintf("SELECT %s FROM %s", select_list(source, ncolumns, true), source->changes->md.name);
	if (rte != derivation->focus)
		sql = psprintf("%s UNION ALL SELECT %s FROM %s %s", sql, select_list(source, ncolumns, false), rte->inh ? "" : "ONLY",
					   sfopt_relation_name(rte->relid));
	*rte = (RangeTblEntry){
		.type = T_RangeTblEntry,
		.rtekind = RTE_SUBQUERY,
		.subquery = linitial(pg_analyze_and_rewrite_fixedparams(linitial(pg_parse_query(sql)), sql, NULL, 0, derivation->workspace->environment)),
		.eref = rte->eref,
		.inFromCl = true,
	};
	return (Part){.has_focus = rte == derivation->focus, .changed = true};
}

static Node *
null_like(const Node *expr)
{
	return (Node *) makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
}

void
sfopt_blank_column(TargetEntry *entry)
{
	entry->expr = (Expr *) null_like((Node *) entry->expr);
}

static Node *
apply_nulls(Node *node, Level *level)
{
	if (node != NULL && IsA(node, Var) && bms_is_member(((Var *) node)->varno, level->nulled))
		return null_like(node);
	return expression_tree_mutator(node, apply_nulls, level);
}

static bool
is_inexact(const Node *node, const Level *level)
{
	return IsA(node, Var) && bms_is_member(((Var *) node)->varattno, level->inputs[((Var *) node)->varno].inexact);
}

static Oid
default_ordering(const Node *expr)
{
	return lookup_type_cache(exprType(expr), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* An inexact value is good for comparisons, and for nothing else. */
static bool
is_unknown(Node *node, Level *level)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return bms_is_member(((Var *) node)->varattno, level->inputs[((Var *) node)->varno].unknown) || is_inexact(node, level);
	if (!IsA(node, OpExpr))
		return IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, GroupingFunc) || expression_tree_walker(node, is_unknown, level);
	foreach(cell, ((OpExpr *) node)->args)
	{
		Node *operand = lfirst(cell);

		if (is_inexact(operand, level) ? !op_in_opfamily(((OpExpr *) node)->opno, default_ordering(operand)) || ((OpExpr *) node)->inputcollid != exprCollation(operand) :
										 is_unknown(operand, level))
			return true;
	}
	return false;
}

static List *
conjuncts_of(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	if (!is_andclause(condition))
		return condition != NULL ? list_make1(condition) : NIL;
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, conjuncts_of(lfirst(cell)));
	return conjuncts;
}

/* Drops the parts of a condition that can no longer be told.  Returns whether there were any. */
static bool
loosen(Level *level, Node **condition)
{
	List *conjuncts = conjuncts_of(apply_nulls(*condition, level));
	int count = list_length(conjuncts);
	ListCell *cell;

	foreach(cell, conjuncts)
		if (is_unknown(lfirst(cell), level))
			conjuncts = foreach_delete_current(conjuncts, cell);
	*condition = (Node *) make_ands_explicit(conjuncts);
	return list_length(conjuncts) < count;
}

static Part
combine(Part a, Part b)
{
	return (Part){a.has_focus || b.has_focus, a.changed || b.changed, bms_union(a.relids, b.relids),
				  bms_union(a.unknown, b.unknown), bms_union(a.inexact, b.inexact)};
}

static void
vary_side(Level *level, Part side, bool may_flip)
{
	Derivation *derivation = level->derivation;

	derivation->failed |= derivation->exact && side.has_focus;
	if (derivation->exact || !may_flip)
		return;
	derivation->failed |= derivation->nbits == MAX_VARYING_JOINS;
	if (!derivation->failed && (derivation->variant >> derivation->nbits++ & 1))
		level->nulled = bms_add_members(level->nulled, side.relids);
}

static Part derive_join_tree(Level *level, Node *node);

/* Only the rows that meet the focus matter, so the join stops preserving the other side. */
static Part
derive_join(Level *level, JoinExpr *join)
{
	Part left = derive_join_tree(level, join->larg);
	Part right = derive_join_tree(level, join->rarg);
	bool nulls_left = join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL;
	bool nulls_right = join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL;
	bool loses_operands = bms_overlap(level->nulled, bms_union(left.relids, right.relids));
	bool loosened = loosen(level, &join->quals);

	/* The server can only run a full join on an equality. */
	level->derivation->failed |= join->jointype == JOIN_FULL && !left.has_focus && !right.has_focus && (loosened || loses_operands);
	if (nulls_left)
		vary_side(level, left, left.changed || loosened);
	if (nulls_right)
		vary_side(level, right, right.changed || loosened);
	if ((nulls_left && left.has_focus) || (nulls_right && right.has_focus))
	{
		join->jointype = join->jointype != JOIN_FULL ? JOIN_INNER : left.has_focus ? JOIN_LEFT :
																					 JOIN_RIGHT;
		rt_fetch(join->rtindex, level->query->rtable)->jointype = join->jointype;
		sfopt_note_reduced_join(level->query, join->rtindex, join->jointype == JOIN_INNER ? NULL : left.has_focus ? right.relids :
																													left.relids);
	}
	return combine(left, right);
}

static Part
derive_join_tree(Level *level, Node *node)
{
	Part part = {0};
	RangeTblEntry *rte;
	ListCell *cell;
	int index;

	if (IsA(node, JoinExpr))
		return derive_join(level, (JoinExpr *) node);
	if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			part = combine(part, derive_join_tree(level, lfirst(cell)));
		loosen(level, &((FromExpr *) node)->quals);
		return part;
	}

	index = castNode(RangeTblRef, node)->rtindex;
	rte = rt_fetch(index, level->query->rtable);
	if (rte->rtekind == RTE_RELATION)
		part = derive_table(level->derivation, rte);
	else if (rte->lateral)
		level->derivation->failed |= level->has_unknown || level->nulled != NULL;
	else if (rte->rtekind == RTE_SUBQUERY)
		part = derive_query(level->derivation, rte->subquery, level->depth + 1);
	level->inputs[index] = part;
	level->has_unknown |= part.unknown != NULL || part.inexact != NULL;
	part.relids = bms_make_singleton(index);
	return part;
}

/* A column is known if a changed input row has the same value in it as all the output rows that it affects. */
static void
judge_column(Level *level, const TargetEntry *entry, List *groupings, Part *part)
{
	Node *expr = (Node *) entry->expr;
	bool inexact = is_inexact(expr, level);
	bool unknown = !inexact && is_unknown(expr, level);
	ListCell *cell;

	foreach(cell, groupings)
	{
		if (list_member(lfirst(cell), expr))
			inexact |= !sfopt_survives_grouping(expr);
		else
			unknown |= sfopt_varies(expr, lfirst(cell));
	}
	if (unknown)
		part->unknown = bms_add_member(part->unknown, entry->resno);
	else if (inexact)
		part->inexact = bms_add_member(part->inexact, entry->resno);
}

static void
undo_grouping(Level *level, Part *part)
{
	Query *query = level->query;
	bool drops_sets = false;
	List *groupings = sfopt_find_groupings(query);
	ListCell *cell;

	level->derivation->failed |= query->groupClause == NIL && (query->hasAggs || query->havingQual != NULL);
	part->unknown = part->inexact = NULL;
	foreach(cell, query->targetList)
	{
		judge_column(level, lfirst(cell), groupings, part);
		drops_sets |= bms_is_member(lfirst_node(TargetEntry, cell)->resno, part->unknown) && expression_returns_set(lfirst(cell));
	}
	query->targetList = (List *) apply_nulls((Node *) query->targetList, level);
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		/* Functions that return sets pad each other with NULLs, so they stay or go together. */
		if (bms_is_member(entry->resno, part->unknown) || (drops_sets && expression_returns_set((Node *) entry)))
		{
			part->unknown = bms_add_member(part->unknown, entry->resno);
			part->inexact = bms_del_member(part->inexact, entry->resno);
			sfopt_blank_column(entry);
		}
	}
	query->hasAggs = query->hasWindowFuncs = query->hasDistinctOn = false;
	query->groupClause = query->windowClause = query->distinctClause = query->sortClause = NIL;
	query->havingQual = NULL;
	query->hasTargetSRFs = expression_returns_set((Node *) query->targetList);
}

/* Lists the branches.  A set operation can only leave out rows of their UNION ALL, which is what it becomes. */
static List *
find_branches(Node *node, bool convert, bool *is_union_all)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	if (IsA(node, RangeTblRef))
		return list_make1_int(((RangeTblRef *) node)->rtindex);
	*is_union_all &= operation->op == SETOP_UNION && operation->all;
	if (convert)
	{
		operation->op = SETOP_UNION;
		operation->all = true;
		operation->groupClauses = NIL;
	}
	return list_concat(find_branches(operation->larg, convert, is_union_all), find_branches(operation->rarg, convert, is_union_all));
}

static Part
derive_set_operation(Level *level)
{
	Query *query = level->query;
	bool is_union_all = true;
	List *others = NIL;
	Part whole = {0};
	Part focus = {0};
	ListCell *cell;

	foreach(cell, find_branches(query->setOperations, false, &is_union_all))
	{
		Query *branch = rt_fetch(lfirst_int(cell), query->rtable)->subquery;
		Part part = derive_query(level->derivation, branch, level->depth + 1);

		for (int column = 0; (column = bms_next_member(part.inexact, column)) >= 0 && column <= list_length(query->targetList);)
		{
			const Node *own = (Node *) get_tle_by_resno(branch->targetList, (AttrNumber) column)->expr;
			const Node *common = (Node *) get_tle_by_resno(query->targetList, (AttrNumber) column)->expr;

			if (exprType(own) != exprType(common) || exprCollation(own) != exprCollation(common))
				part.unknown = bms_add_member(part.unknown, column);
		}
		whole = combine(whole, part);
		if (part.has_focus)
			focus = part;
		else
			others = lappend(others, branch);
	}
	if (!whole.changed)
		return whole;

	foreach(cell, focus.has_focus ? others : NIL)
		((Query *) lfirst(cell))->limitCount = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, true);
	whole = focus.has_focus ? focus : whole;
	level->derivation->failed |= level->derivation->exact && !is_union_all;
	find_branches(query->setOperations, true, &is_union_all);
	foreach(cell, is_union_all ? NIL : query->targetList)
		if (!sfopt_survives_grouping((Node *) lfirst_node(TargetEntry, cell)->expr))
			whole.inexact = bms_add_member(whole.inexact, lfirst_node(TargetEntry, cell)->resno);
	whole.inexact = bms_difference(whole.inexact, whole.unknown);
	query->sortClause = NIL;
	return whole;
}

static bool
reads_changes(const SfoptDefinition *definition, Query *query)
{
	ListCell *cell;

	foreach(cell, sfopt_table_references(query))
		if (sfopt_find_source(definition, lfirst_node(RangeTblEntry, cell)->relid)->changes != NULL)
			return true;
	return false;
}

static Part
derive_query(Derivation *derivation, Query *query, int depth)
{
	Level level = {.derivation = derivation, .query = query, .depth = depth, .inputs = palloc0((list_length(query->rtable) + 1) * sizeof(Part))};
	Part part = {0};

	check_stack_depth();
	if (!derivation->all_changed && !reads_changes(derivation->definition, query))
		return part;
	if (query->setOperations != NULL)
		return derive_set_operation(&level);

	part = derive_join_tree(&level, (Node *) query->jointree);
	if (derivation->exact)
		derivation->failed |= depth >= derivation->free_levels && sfopt_combines_rows(query);
	else
		undo_grouping(&level, &part);
	return part;
}

/* The positions among the table references of those that have changed. */
static List *
changed_references(const SfoptDefinition *definition)
{
	List *positions = NIL;
	ListCell *cell;

	foreach(cell, sfopt_table_references(definition->flat))
		if (sfopt_find_source(definition, lfirst_node(RangeTblEntry, cell)->relid)->changes != NULL)
			positions = lappend_int(positions, foreach_current_index(cell));
	return positions;
}

/* NULL unless one reference has changed, by inserts alone, and each of them just adds rows beneath the free levels. */
Query *
sfopt_query_on_inserts(const SfoptDefinition *definition, SfoptWorkspace *workspace, int free_levels)
{
	List *positions = changed_references(definition);
	Query *query = copyObject(definition->flat);
	Derivation derivation = {definition, workspace, .exact = true, .free_levels = free_levels};

	if (list_length(positions) != 1)
		return NULL;
	derivation.focus = list_nth(sfopt_table_references(query), linitial_int(positions));
	if (!sfopt_find_source(definition, derivation.focus->relid)->insert_only)
		return NULL;
	derive_query(&derivation, query, 0);
	return derivation.failed ? NULL : query;
}

/* The columns of the result that come from aggregates or ranks.  With ties or floats, they can differ from run to run. */
Bitmapset *
sfopt_unsteady_columns(const SfoptDefinition *definition)
{
	return derive_query(&(Derivation){definition, .all_changed = true}, copyObject(definition->flat), 0).unknown;
}

/* The loose queries for all changes, or NIL if there can be none.  Sets the columns that any of them does not know. */
List *
sfopt_queries_for_keys(const SfoptDefinition *definition, SfoptWorkspace *workspace, Bitmapset **unknown)
{
	List *queries = NIL;
	ListCell *cell;

	*unknown = NULL;
	foreach(cell, changed_references(definition))
	{
		int nbits = 0;

		for (uint32 variant = 0; variant < 1U << nbits; variant++)
		{
			Query *query = copyObject(definition->flat);
			Derivation derivation = {definition, workspace, list_nth(sfopt_table_references(query), lfirst_int(cell)), .variant = variant};

			*unknown = bms_union(*unknown, derive_query(&derivation, query, 0).unknown);
			if (derivation.failed)
				return NIL;
			nbits = Max(nbits, derivation.nbits);
			queries = lappend(queries, query);
		}
	}
	return queries;
}
