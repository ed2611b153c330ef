/*
 * definition.c
 *	  What the query of a materialization reads, and whether it can be followed.
 *
 * Nothing of this is stored.  Each refresh looks again, as the owner, and so
 * notices replaced views and functions, new policies and revoked privileges.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "materialize/definition.h"

typedef struct Examination
{
	SfoptDefinition *definition;
	const char *unfollowable; /* why the result can change unnoticed */
	const char *unsupported;  /* why changes cannot be applied one by one */
} Examination;

SfoptSourceTable *
sfopt_find_source(const SfoptDefinition *definition, Oid table)
{
	ListCell *cell;

	foreach(cell, definition->sources)
		if (((SfoptSourceTable *) lfirst(cell))->table == table)
			return lfirst(cell);
	return NULL;
}

/* Most of the server's stable functions depend only on settings, which a refresh fixes. */
static bool
depends_on_more_than_settings(Form_pg_proc function)
{
	static const char *const prefixes[] = {"pg_", "has_", "current_", "to_reg", "reg", "txid_", "mxid_", "ts_", "obj_", "col_", "shobj_", "row_security"};
	const char *name = NameStr(function->proname);

	for (size_t i = 0; i < lengthof(prefixes); i++)
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return function->oid >= FirstGenbkiObjectId || function->pronargs == 0 || strcmp(name, "age") == 0 || strstr(name, "_to_xml") != NULL;
}

static bool
examine_function(Oid oid, void *context)
{
	Examination *examination = context;
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(oid));
	Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);

	if (function->provolatile == PROVOLATILE_VOLATILE || (function->provolatile == PROVOLATILE_STABLE && depends_on_more_than_settings(function)))
		examination->unfollowable = psprintf("the result of function %s can change by itself", NameStr(function->proname));
	if (oid >= FirstGenbkiObjectId)
		examination->definition->fingerprint = hash_combine64(examination->definition->fingerprint, HeapTupleHeaderGetRawXmin(tuple->t_data));
	ReleaseSysCache(tuple);
	return false;
}

/* Why triggers would miss writes to this table or one of its family, or NULL. */
static const char *
check_member(Oid member, const SfoptSourceTable *source)
{
	char kind = get_rel_relkind(member);
	SfoptRows parents = has_superclass(member) ? sfopt_execute(NULL, "SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = $1", list_make1(sfopt_oid_argument(member))) : (SfoptRows){0};

	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) || IsCatalogRelationOid(member))
		return psprintf("changes of \"%s\", which is not an ordinary table, cannot be followed", get_rel_name(member));
	for (uint64 row = 0; row < parents.count; row++)
		if (!list_member_oid(source->members, DatumGetObjectId(sfopt_field(parents, row, 1, NULL))))
			return psprintf("\"%s\" can be changed through a parent that the query does not read", get_rel_name(member));
	return NULL;
}

static void
add_source(Examination *examination, const RangeTblEntry *rte)
{
	SfoptSourceTable *source = sfopt_find_source(examination->definition, rte->relid);
	const char *problem = NULL;
	ListCell *cell;

	if (source == NULL)
	{
		source = palloc0(sizeof(SfoptSourceTable));
		source->table = rte->relid;
		source->members = find_all_inheritors(rte->relid, AccessShareLock, NULL);
		examination->definition->sources = lappend(examination->definition->sources, source);
		foreach(cell, source->members)
			problem = problem != NULL ? problem : check_member(lfirst_oid(cell), source);
	}
	source->has_extra_rows |= !rte->inh;
	if (problem == NULL && pg_class_aclcheck(rte->relid, GetUserId(), ACL_TRIGGER) != ACLCHECK_OK)
		problem = psprintf("the owner lacks the TRIGGER privilege on \"%s\"", get_rel_name(rte->relid));
	if (rte->securityQuals != NIL)
		problem = psprintf("row security applies to \"%s\"", get_rel_name(rte->relid));
	if (rte->tablesample != NULL)
		problem = "the query takes a sample";
	if (pg_class_aclcheck(rte->relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		examination->unsupported = psprintf("the owner lacks the SELECT privilege on all of \"%s\"", get_rel_name(rte->relid));
	examination->unfollowable = problem != NULL ? problem : examination->unfollowable;
}

static bool
is_table(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW;
}

static const char *
find_unsupported_clause(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->windowClause)
		if (lfirst_node(WindowClause, cell)->partitionClause == NIL)
			return "a window has no PARTITION BY";
	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY && lfirst_node(RangeTblEntry, cell)->lateral)
			return "the query has a LATERAL subquery";
	if (query->limitCount != NULL || query->limitOffset != NULL)
		return "the query has LIMIT or OFFSET";
	if (query->groupingSets != NIL)
		return "the query has grouping sets";
	if (query->hasSubLinks)
		return "the query has a subquery outside FROM";
	if (query->rowMarks != NIL)
		return "the query locks rows";
	return query->hasRecursive ? "the query is recursive" : NULL;
}

static bool
examine(Node *node, Examination *examination)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (is_table((RangeTblEntry *) node))
			add_source(examination, (RangeTblEntry *) node);
		return false;
	}
	if (IsA(node, Query))
	{
		const char *clause = find_unsupported_clause((Query *) node);

		examination->unsupported = clause != NULL ? clause : examination->unsupported;
		return query_tree_walker((Query *) node, examine, examination, QTW_EXAMINE_RTES_BEFORE);
	}
	if (IsA(node, SQLValueFunction) && ((SQLValueFunction *) node)->op <= SVFOP_LOCALTIMESTAMP_N)
		examination->unfollowable = "the query depends on the current time";
	if (IsA(node, Var) && ((Var *) node)->varattno <= 0)
		examination->unsupported = "the query uses a whole row or a system column";
	if (IsA(node, Var) && ((Var *) node)->varattno < 0)
		examination->unfollowable = "the query uses a system column";
	check_functions_in_node(node, examine_function, examination);
	return expression_tree_walker(node, examine, examination);
}

/* Puts a copy of each CTE where it is read.  scopes are the queries around this one, innermost first. */
static void
flatten(Query *query, List *scopes)
{
	ListCell *cell;
	ListCell *cte;

	check_stack_depth();
	scopes = lcons(query, list_copy(scopes));
	foreach(cell, query->cteList)
		flatten((Query *) lfirst_node(CommonTableExpr, cell)->ctequery, scopes);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY)
			flatten(rte->subquery, scopes);
		if (rte->rtekind != RTE_CTE)
			continue;
		foreach(cte, ((Query *) list_nth(scopes, (int) rte->ctelevelsup))->cteList)
			if (strcmp(lfirst_node(CommonTableExpr, cte)->ctename, rte->ctename) == 0)
				rte->subquery = (Query *) copyObject(lfirst_node(CommonTableExpr, cte)->ctequery);
		*rte = (RangeTblEntry){.type = T_RangeTblEntry, .rtekind = RTE_SUBQUERY, .subquery = rte->subquery, .eref = rte->eref, .inFromCl = true};
	}
	query->cteList = NIL;
	query->targetList = (List *) sfopt_flatten_join_aliases(query, sfopt_flatten_group_exprs(query, (Node *) query->targetList));
	query->havingQual = sfopt_flatten_join_aliases(query, sfopt_flatten_group_exprs(query, query->havingQual));
	sfopt_forget_groups(query);
	query->jointree = (FromExpr *) sfopt_flatten_join_aliases(query, (Node *) query->jointree);
}

/* The range table entries of a flat query's tables, at all levels, always in the same order. */
List *
sfopt_table_references(Query *flat)
{
	List *references = NIL;
	ListCell *cell;

	foreach(cell, flat->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (is_table(rte))
			references = lappend(references, rte);
		else if (rte->rtekind == RTE_SUBQUERY)
			references = list_concat(references, sfopt_table_references(rte->subquery));
	}
	return references;
}

static void
find_columns(SfoptDefinition *definition, Query *query)
{
	List *exprs = list_make3(query->targetList, query->havingQual, query->jointree);
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY)
			find_columns(definition, rte->subquery);
		exprs = lappend(exprs, sfopt_flatten_join_aliases(query, (Node *) list_make3(rte->functions, rte->tablefunc, rte->values_lists)));
	}
	foreach(cell, pull_vars_of_level((Node *) exprs, 0))
	{
		const Var *var = lfirst(cell);
		const RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);
		SfoptSourceTable *source = is_table(rte) ? sfopt_find_source(definition, rte->relid) : NULL;

		if (source != NULL)
			source->columns = list_append_unique_int(source->columns, var->varattno);
	}
}

static Query *
read_view(Oid oid)
{
	Relation view = table_open(oid, AccessShareLock);
	Query *query = copyObject(get_view_query(view));

	table_close(view, NoLock);
	AcquireRewriteLocks(query, true, false);
	return linitial(QueryRewrite(query));
}

/* Call as the owner. */
SfoptDefinition *
sfopt_read_definition(const SfoptStep *step)
{
	SfoptDefinition *definition = palloc0(sizeof(SfoptDefinition));
	Examination examination = {.definition = definition};
	const char *tree;

	definition->query = read_view(step->definition);
	tree = psprintf("%d %s", step->mode, nodeToString(definition->query));
	definition->fingerprint = hash_bytes_extended((const unsigned char *) tree, (int) strlen(tree), 0);
	if (step->mode == SFOPT_MODE_LOOKBACK)
		return definition;

	examine((Node *) definition->query, &examination);
	definition->is_followed = examination.unfollowable == NULL;
	definition->obstacle = !definition->is_followed ? examination.unfollowable : examination.unsupported;
	if (!definition->is_followed)
		definition->sources = NIL;
	if (definition->obstacle == NULL && step->mode != SFOPT_MODE_FULL)
	{
		definition->flat = copyObject(definition->query);
		flatten(definition->flat, NIL);
		find_columns(definition, definition->flat);
	}
	return definition;
}
