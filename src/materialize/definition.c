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
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "kernel/stock.h"
#include "materialize/definition.h"
#include "planner/delegation.h"

#define DEPENDS_ON_TIME "the query depends on the current time"

typedef struct Examination
{
	SfoptDefinition *definition;
	const char *unfollowable; /* why the result can change unnoticed */
	const char *unsupported;  /* why changes cannot be applied one by one */
	bool parses_times;		  /* from text */
	bool names_present;		  /* in a string, such as 'today' */
	bool reads_whole_rows;
} Examination;

static void
add_to_fingerprint(SfoptDefinition *definition, const char *text)
{
	definition->fingerprint = hash_combine64(definition->fingerprint, hash_bytes_extended((const unsigned char *) text, (int) strlen(text), 0));
}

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
	static const char *const prefixes[] = {"pg_", "has_", "current_", "to_reg", "reg", "txid_", "mxid_", "ts_", "obj_", "col_", "shobj_", "row_security",
										   "format_type", "acl", "age"};
	const char *name = NameStr(function->proname);

	for (size_t i = 0; i < lengthof(prefixes); i++)
		if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return function->oid >= FirstGenbkiObjectId || function->pronargs == 0 || strstr(name, "_to_xml") != NULL || function->prorettype == TIMETZOID;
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

	/* An aggregate calls itself immutable, whatever it is made of.  sfopt's own can be trusted. */
	if (oid >= FirstGenbkiObjectId && function->prokind == PROKIND_AGGREGATE && function->pronamespace != get_namespace_oid("sfopt", false))
	{
		FormData_pg_aggregate aggregate = sfopt_aggregate_form(oid);

		examine_function(aggregate.aggtransfn, context);
		if (OidIsValid(aggregate.aggfinalfn))
			examine_function(aggregate.aggfinalfn, context);
	}
	ReleaseSysCache(tuple);
	return false;
}

/* The labels of an enum can be renamed. */
static void
examine_type(Oid type, Examination *examination)
{
	Oid element = get_base_element_type(type);
	CatCList *labels;

	if (type < FirstNormalObjectId)
		return;
	labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(getBaseType(OidIsValid(element) ? element : type)));
	for (int i = 0; i < labels->n_members; i++)
		add_to_fingerprint(examination->definition, psprintf("%u %s", ((Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple))->oid,
															 NameStr(((Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple))->enumlabel)));
	ReleaseSysCacheList(labels);
}

static bool
names_present(const Const *constant)
{
	return !constant->constisnull && (constant->consttype == TEXTOID || constant->consttype == VARCHAROID || constant->consttype == BPCHAROID) &&
		   DatumGetBool(DirectFunctionCall2Coll(texticregexeq, C_COLLATION_OID, constant->constvalue, CStringGetTextDatum("\\m(now|today|tomorrow|yesterday)\\M")));
}

/* DDL can change generated values and whole rows without firing a trigger. */
static void
examine_columns(Oid oid, Examination *examination)
{
	Relation table = table_open(oid, NoLock);

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (examination->reads_whole_rows)
			add_to_fingerprint(examination->definition, NameStr(column->attname));
		if (column->attgenerated != '\0' && !column->attisdropped)
			add_to_fingerprint(examination->definition, nodeToString(build_column_default(table, i + 1)));
	}
	table_close(table, NoLock);
}

/* Why triggers would miss writes to this table or one of its family, or NULL. */
static const char *
check_member(Oid member, const SfoptSourceTable *source)
{
	char kind = get_rel_relkind(member);
	SfoptRows parents = has_superclass(member) ? sfopt_execute("SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = $1", list_make1(sfopt_oid_argument(member))) : (SfoptRows){0};

	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) || IsCatalogRelationOid(member))
		return psprintf("changes of \"%s\", which is not an ordinary table, cannot be followed", get_rel_name(member));
	if (sfopt_is_delegated_table(member))
		return psprintf("changes of \"%s\", whose rows are kept by another extension, cannot be followed", get_rel_name(member));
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
	if (rte->securityQuals != NIL || check_enable_rls(rte->relid, InvalidOid, true) == RLS_ENABLED)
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

/* Does a subquery only compute rows from its arguments, as a function does? */
static bool
is_like_function(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (is_table(rte) || rte->rtekind == RTE_CTE || (rte->rtekind == RTE_SUBQUERY && !is_like_function(rte->subquery)))
			return false;
	}
	return true;
}

static const char *
find_unsupported_clause(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->windowClause)
		if (lfirst_node(WindowClause, cell)->partitionClause == NIL)
			return "a window has no PARTITION BY";
	foreach(cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY && lfirst_node(RangeTblEntry, cell)->lateral &&
			!is_like_function(lfirst_node(RangeTblEntry, cell)->subquery))
			return "a LATERAL subquery reads a table";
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
	if (IsA(node, SQLValueFunction))
		examination->unfollowable = ((SQLValueFunction *) node)->op <= SVFOP_LOCALTIMESTAMP_N ? DEPENDS_ON_TIME : "the query depends on the session";
	if (IsA(node, Var) || IsA(node, Const) || IsA(node, FieldSelect) || IsA(node, CoerceViaIO))
		examine_type(exprType(node), examination);
	examination->parses_times |= IsA(node, CoerceViaIO) && TypeCategory(exprType(node)) == TYPCATEGORY_DATETIME;
	examination->names_present |= IsA(node, Const) && names_present((Const *) node);
	examination->reads_whole_rows |= IsA(node, Var) && ((Var *) node)->varattno == 0;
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

		if (rte->rtekind == RTE_SUBQUERY && !rte->lateral)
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

		if (rte->rtekind == RTE_SUBQUERY && !rte->lateral)
			find_columns(definition, rte->subquery);
		exprs = lappend(exprs, sfopt_flatten_join_aliases(query, (Node *) list_make4(rte->functions, rte->tablefunc, rte->values_lists, rte->lateral ? rte->subquery : NULL)));
	}
	foreach(cell, pull_vars_of_level((Node *) exprs, 0))
	{
		const Var *var = lfirst(cell);
		const RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);
		SfoptSourceTable *source = is_table(rte) ? sfopt_find_source(definition, rte->relid) : NULL;

		if (source == NULL)
			continue;
		source->columns = list_append_unique_int(source->columns, var->varattno);
		if (get_attgenerated(source->table, var->varattno) != '\0' && get_attgenerated(source->table, var->varattno) != ATTRIBUTE_GENERATED_STORED)
			definition->obstacle = "the query reads a virtual generated column, which triggers do not see";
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
	ListCell *cell;

	definition->query = read_view(step->definition);
	add_to_fingerprint(definition, psprintf("%d %s", step->mode, nodeToString(definition->query)));
	if (step->mode == SFOPT_MODE_LOOKBACK)
		return definition;

	examine((Node *) definition->query, &examination);
	foreach(cell, definition->sources)
		examine_columns(((SfoptSourceTable *) lfirst(cell))->table, &examination);
	if (examination.parses_times && examination.names_present)
		examination.unfollowable = DEPENDS_ON_TIME;
	definition->is_followed = examination.unfollowable == NULL;
	definition->obstacle = !definition->is_followed ? examination.unfollowable : examination.unsupported;
	if (!definition->is_followed)
		definition->sources = NIL;
	if (definition->obstacle == NULL && step->mode != SFOPT_MODE_FULL)
	{
		definition->flat = copyObject(definition->query);
		flatten(definition->flat, NIL);
		find_columns(definition, definition->flat);
		definition->flat = definition->obstacle == NULL ? definition->flat : NULL;
	}
	return definition;
}
