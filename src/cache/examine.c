/*
 * examine.c
 *	  Whether the result of a query can be cached, and what it depends on.
 *
 * Only known kinds of node pass, so that what a new release adds just runs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "cache/examine.h"
#include "compat.h"
#include "planner/scans.h"

/* A key is made from the printed tree.  These are rough sizes in it. */
#define MAX_PRINTED_BYTES (8 * 1024 * 1024)
#define PRINTED_BYTES_PER_NODE 200
#define PRINTED_BYTES_PER_BYTE 16 /* more than it takes, as it is slow */

static bool examine_type(Oid type, SfoptExamination *examination);

/* All zeros if it is gone. */
static FormData_pg_class
relation_form(Oid relation)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	FormData_pg_class form = {0};

	if (HeapTupleIsValid(tuple))
	{
		memcpy(&form, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
		ReleaseSysCache(tuple);
	}
	return form;
}

static bool
examine_relation(Oid relation, SfoptExamination *examination)
{
	FormData_pg_class form = relation_form(relation);
	bool has_rows = form.relkind != RELKIND_VIEW && form.relkind != RELKIND_PARTITIONED_TABLE;

	if (relation < FirstNormalObjectId)
		return sfopt_refuse(examination, "it reads a system catalog", NULL);
	if (form.relpersistence == RELPERSISTENCE_TEMP)
		return sfopt_refuse(examination, "it reads a temporary table", NULL);
	if (has_rows && (form.relam != HEAP_TABLE_AM_OID || form.relkind == RELKIND_TOASTVALUE))
		return sfopt_refuse(examination, "it reads a sequence, a foreign table or a table that is not a heap", NULL);
	examination->reads_table = true;
	examination->relations = lappend_oid(examination->relations, relation);
	return false;
}

/*
 * A plan leaves out the temporary children of other sessions, and a parent is not
 * invalidated when it loses a child.  Neither happens with partitions.
 */
static bool
examine_children(Oid parent, SfoptExamination *examination)
{
	List *family = find_all_inheritors(parent, AccessShareLock, NULL);
	ListCell *cell;

	examination->trees = lappend(examination->trees, family);
	foreach(cell, family)
		if (examine_relation(lfirst_oid(cell), examination))
			return true;
	return false;
}

/* Tables and views have a relid. */
static bool
examine_entry(const RangeTblEntry *rte, SfoptExamination *examination)
{
	if (rte->rtekind == RTE_NAMEDTUPLESTORE)
		return sfopt_refuse(examination, "it reads a transition table", NULL);

	/* The columns of USING may be cast, and a join that has a name can be read as a whole row. */
	if (rte->rtekind == RTE_JOIN)
		return sfopt_examine_node((Node *) (rte->alias != NULL ? rte->joinaliasvars : list_truncate(list_copy(rte->joinaliasvars), rte->joinmergedcols)),
								  examination);
	if (!OidIsValid(rte->relid))
		return false;
	if (examination->depth > 0)
		return sfopt_refuse(examination, "it calls a function that reads a table", "Read the table in the query itself, or in a view.");
	if (rte->tablesample != NULL)
		return sfopt_refuse(examination, "it has TABLESAMPLE", NULL);
	return examine_relation(rte->relid, examination) ||
		   (rte->inh && rte->relkind == RELKIND_RELATION && has_subclass(rte->relid) && examine_children(rte->relid, examination));
}

/* The names of a composite type's fields show in a result, as in to_json(). */
static bool
examine_fields(Oid type, SfoptExamination *examination)
{
	TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);

	examination->relations = lappend_oid(examination->relations, get_typ_typrelid(type));
	for (int i = 0; i < fields->natts; i++)
		if (!TupleDescAttr(fields, i)->attisdropped && examine_type(TupleDescAttr(fields, i)->atttypid, examination))
			return true;
	return false;
}

/* Can its output function, or the cast that to_json() would use instead, read more than the key holds? */
static bool
is_unprintable(Oid type)
{
	SfoptExamination trial = {0};
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	return sfopt_examine_function(output, &trial) ||
		   (type >= FirstNormalObjectId && SearchSysCacheExists2(CASTSOURCETARGET, ObjectIdGetDatum(type), ObjectIdGetDatum(JSONOID)));
}

static bool
examine_type(Oid type, SfoptExamination *examination)
{
	char kind;

	if (list_member_oid(examination->seen_types, type))
		return false;
	examination->seen_types = lappend_oid(examination->seen_types, type);
	kind = get_typtype(type);
	if (kind == TYPTYPE_PSEUDO)
		return false;
	if (kind == TYPTYPE_DOMAIN)
		return examine_type(getBaseType(type), examination);
	if (kind == TYPTYPE_COMPOSITE)
		return examine_fields(type, examination);
	if (type_is_array(type))
		return examine_type(get_element_type(type), examination);
	examination->has_unprintable_type |= is_unprintable(type);
	if (kind == TYPTYPE_MULTIRANGE)
		return examine_type(get_multirange_range(type), examination);
	return kind == TYPTYPE_RANGE && examine_type(get_range_subtype(type), examination);
}

/* Can one value have another text in another session or at another time, or one text another value? */
bool
sfopt_has_unsteady_text(Oid type)
{
	SfoptExamination trial = {0};

	return examine_type(type, &trial) || trial.has_unprintable_type;
}

/*
 * The text of a function is parsed for each run, while a prepared statement keeps its
 * key.  A change to what a name of text search means ends all results anyway.
 */
static bool
may_name_another_object(const Const *constant)
{
	return !constant->constisnull && constant->consttype != REGCONFIGOID && constant->consttype != REGDICTIONARYOID &&
		   sfopt_has_unsteady_text(constant->consttype);
}

static bool
examine_session_value(SQLValueFunction *function, SfoptExamination *examination)
{
	if (function->op != SVFOP_CURRENT_DATE && (function->type != NAMEOID || function->op == SVFOP_CURRENT_SCHEMA))
		return sfopt_refuse(examination, "it depends on the time of day or on the session", "Use CURRENT_DATE, or pass the value in.");
	examination->session_values = list_append_unique(examination->session_values, function);
	return false;
}

static Oid
branch_column_type(const Query *query, Node *branch, int column)
{
	if (IsA(branch, SetOperationStmt))
		return list_nth_oid(((SetOperationStmt *) branch)->colTypes, column);
	query = rt_fetch(castNode(RangeTblRef, branch)->rtindex, query->rtable)->subquery;
	return exprType((Node *) list_nth_node(TargetEntry, query->targetList, column)->expr);
}

/* It is the planner that casts the branches of a set operation to their common types. */
static bool
examine_branch(const Query *query, Node *branch, const List *types, SfoptExamination *examination)
{
	const SetOperationStmt *operation = IsA(branch, SetOperationStmt) ? (SetOperationStmt *) branch : NULL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, types)
	{
		CaseTestExpr *column = makeNode(CaseTestExpr);

		column->typeId = branch_column_type(query, branch, foreach_current_index(cell));
		column->typeMod = -1;
		if (column->typeId != lfirst_oid(cell) &&
			sfopt_examine_node(coerce_to_target_type(NULL, (Node *) column, column->typeId, lfirst_oid(cell), -1, COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1), examination))
			return true;
	}
	return operation != NULL && (examine_branch(query, operation->larg, operation->colTypes, examination) ||
								 examine_branch(query, operation->rarg, operation->colTypes, examination));
}

static bool
examine_level(Query *query, SfoptExamination *examination)
{
	if (query->commandType != CMD_SELECT || query->hasModifyingCTE || query->rowMarks != NIL)
		return sfopt_refuse(examination, "it changes or locks rows", NULL);
	if (query->setOperations != NULL && examine_branch(query, query->setOperations, NIL, examination))
		return true;
	return query_tree_walker(query, sfopt_examine_node, examination, QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
}

static bool
examine_expression(Node *node, SfoptExamination *examination)
{
	examination->call = node;
	return check_functions_in_node(node, sfopt_examine_function, examination) || examine_type(exprType(node), examination) ||
		   expression_tree_walker(node, sfopt_examine_node, examination);
}

bool
sfopt_examine_node(Node *node, SfoptExamination *examination)
{
	if (node == NULL)
		return false;
	examination->printed_bytes += PRINTED_BYTES_PER_NODE;
	if (IsA(node, Const) && !((Const *) node)->constisnull)
		examination->printed_bytes += PRINTED_BYTES_PER_BYTE * datumGetSize(((Const *) node)->constvalue, ((Const *) node)->constbyval, ((Const *) node)->constlen);
	if (examination->printed_bytes > MAX_PRINTED_BYTES)
		return sfopt_refuse(examination, "it is too long", "Put long lists and values in a table.");

	switch (nodeTag(node))
	{
		case T_Query:
			return examine_level((Query *) node, examination);
		case T_RangeTblEntry:
			return examine_entry((RangeTblEntry *) node, examination);
		case T_SQLValueFunction:
			return examine_session_value((SQLValueFunction *) node, examination);
		case T_CoerceToDomain:
			return sfopt_refuse(examination, "it checks a value against a domain", "Cast to the domain's base type.");

		case T_Var:
			/* A row lock changes xmax without being a write. */
			if (((Var *) node)->varattno < 0 && ((Var *) node)->varattno != TableOidAttributeNumber)
				return sfopt_refuse(examination, "it reads a system column", NULL);
			return examine_expression(node, examination);

		case T_Const:
			if (examination->depth > 0 && may_name_another_object((Const *) node))
				return sfopt_refuse(examination, "it calls a function that looks up a name, as a regclass constant does", "Pass the value in.");
			return examine_expression(node, examination);

		case T_Param:
			if (((Param *) node)->paramkind == PARAM_EXTERN && examination->depth == 0)
				examination->params = list_append_unique_int(examination->params, ((Param *) node)->paramid);
			return examine_expression(node, examination);

		case T_Aggref:
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_ConvertRowtypeExpr:
		case T_DistinctExpr:
		case T_FieldSelect:
		case T_FuncExpr:
		case T_GroupingFunc:
		case T_MinMaxExpr:
		case T_NamedArgExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_RowExpr:
		case T_ScalarArrayOpExpr:
		case T_SubLink:
		case T_SubscriptingRef:
		case T_WindowFunc:
			return examine_expression(node, examination);

		case T_CommonTableExpr:
		case T_CTECycleClause:
		case T_CTESearchClause:
		case T_FromExpr:
		case T_JoinExpr:
		case T_List:
		case T_RangeTblFunction:
		case T_RangeTblRef:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_TargetEntry:
			return expression_tree_walker(node, sfopt_examine_node, examination);

		default:
			return sfopt_refuse(examination, "it has XML, SQL/JSON or another kind of expression that the cache does not know", NULL);
	}
}

/* Call before planning, which changes the query. */
void
sfopt_examine_query(Query *query, SfoptExamination *examination)
{
	ListCell *cell;

	examination->trees = list_make1(query);
	if (examine_level(query, examination))
		return;
	if (!examination->reads_table)
		examination->reason = sfopt_decline("it reads no table", NULL);
	else if (examination->prints_values && examination->has_unprintable_type)
		examination->reason = sfopt_decline("it may turn a value into text that depends on the session, as that of a regclass does", NULL);
	foreach(cell, query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk && get_typtype(exprType((Node *) lfirst_node(TargetEntry, cell)->expr)) == TYPTYPE_PSEUDO)
			examination->reason = sfopt_decline("it returns an anonymous record or another pseudo-type", "Select the fields, or cast to a named type.");
}

/* An extension's index may give only some of the nearest rows, as many as its own settings say. */
static bool
may_be_approximate(Oid index, const List *orderings)
{
	return orderings != NIL && relation_form(index).relam >= FirstNormalObjectId;
}

/* The rows of such a scan are another extension's to choose, although its table looks like a heap. */
static bool
is_foreign_scan(const Plan *plan)
{
	if (IsA(plan, IndexScan))
		return may_be_approximate(((const IndexScan *) plan)->indexid, ((const IndexScan *) plan)->indexorderby);
	if (IsA(plan, IndexOnlyScan))
		return may_be_approximate(((const IndexOnlyScan *) plan)->indexid, ((const IndexOnlyScan *) plan)->indexorderby);
	return IsA(plan, ForeignScan) || (IsA(plan, CustomScan) && !sfopt_is_own_node(plan));
}

bool
sfopt_has_foreign_scan(const PlannedStmt *statement)
{
	return sfopt_has_node(statement, is_foreign_scan);
}

/* Adds the partitions that are left after pruning. */
void
sfopt_examine_plan(const PlannedStmt *statement, SfoptExamination *examination)
{
	ListCell *cell;

	foreach(cell, statement->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION && examine_relation(lfirst_node(RangeTblEntry, cell)->relid, examination))
			return;
	if (sfopt_has_foreign_scan(statement))
		examination->reason = sfopt_decline("another extension supplies some of its rows", NULL);
	list_sort(examination->relations, list_oid_cmp);
	list_deduplicate_oid(examination->relations);
}
