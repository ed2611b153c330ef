/*
 * key.c
 *	  Clustering keys.
 *
 * A key is an option of a zone map: clustering_key = '2,1' means its second
 * column, then its first.  So the server itself carries a key through renames,
 * dumps, rewrites and new partitions, and drops it with its table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "access.h"
#include "cluster/key.h"
#include "planner/delegation.h"
#include "statement.h"
#include "scheduler/locks.h"
#include "version.h"
#include "zonemap/zonemap.h"

Relation
sfopt_open_clustered_table(Oid oid, LOCKMODE lock)
{
	Relation table = table_open(oid, lock);

	if (table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE &&
		(table->rd_rel->relkind != RELKIND_RELATION || table->rd_tableam != GetHeapamTableAmRoutine() || IsSystemRelation(table)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not an ordinary or partitioned table", RelationGetRelationName(table)));
	if (RELATION_IS_OTHER_TEMP(table))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("\"%s\" is a temporary table of another session", RelationGetRelationName(table)));
	sfopt_check_not_delegated(table, "Name a shard on its own server.  To give all shards a key, create a zone map with the option clustering_key.");
	return table;
}

/* The table itself, or those of its partitions that store rows. */
List *
sfopt_leaf_tables(Oid table, LOCKMODE lock)
{
	List *tables = get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE ? find_all_inheritors(table, lock, NULL) : list_make1_oid(table);
	ListCell *cell;

	foreach(cell, tables)
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_RELATION)
			tables = foreach_delete_current(tables, cell);
	return tables;
}

static Relation
open_index(Oid index)
{
	sfopt_lock_relation(index, AccessShareLock);
	return index_open(index, NoLock);
}

/* Looks also at the indexes that it is a partition of, since one that was attached lacks their options. */
static const char *
find_key_option(Relation index, bool *is_automatic)
{
	const char *option = sfopt_zonemap_key(index, is_automatic);
	ListCell *cell;

	foreach(cell, option == NULL && index->rd_rel->relispartition ? get_partition_ancestors(RelationGetRelid(index)) : NIL)
	{
		Relation parent = open_index(lfirst_oid(cell));
		bool parent_is_automatic = true;

		option = option != NULL ? option : sfopt_zonemap_key(parent, &parent_is_automatic);
		*is_automatic &= parent_is_automatic;
		index_close(parent, AccessShareLock);
	}
	return option;
}

static void
read_key_option(SfoptClusterKey *key, Relation index, const char *option)
{
	List *exprs = sfopt_zonemap_columns(index);
	char *end;

	for (const char *next = option;; next = end + 1)
	{
		long position = strtol(next, &end, 10);

		if (position < 1 || position > list_length(exprs) || list_member_int(key->columns, (int) position - 1) ||
			(*end != ',' && *end != '\0'))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("clustering key \"%s\" does not fit the columns of index \"%s\"", option, RelationGetRelationName(index)),
					errhint("Set it again with sfopt.set_clustering_key()."));
		key->columns = lappend_int(key->columns, (int) position - 1);
		key->exprs = lappend(key->exprs, list_nth(exprs, (int) position - 1));
		if (*end == '\0')
			break;
	}
	key->index = RelationGetRelid(index);
}

/* NULL if the table has none. */
SfoptClusterKey *
sfopt_stored_key(Relation table)
{
	SfoptClusterKey *key = palloc0(sizeof(SfoptClusterKey));
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = open_index(lfirst_oid(cell));
		const char *option = sfopt_zonemap_columns(index) != NIL ? find_key_option(index, &key->is_automatic) : NULL;

		if (option != NULL)
			read_key_option(key, index, option);
		index_close(index, option != NULL ? NoLock : AccessShareLock);
		if (option != NULL)
			return key;
	}
	return NULL;
}

SfoptClusterKey *
sfopt_require_key(Relation table)
{
	SfoptClusterKey *key = sfopt_stored_key(table);

	if (key == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has no clustering key", RelationGetRelationName(table)),
				errhint("Give it one with sfopt.set_clustering_key()."));
	return key;
}

static void
name_item(void *item)
{
	errposition(0);
	errcontext("clustering key item \"%s\"", (char *) item);
}

/* The exact name of a column, or else one expression.  The result is not yet analyzed. */
static Node *
parse_item(Relation table, char *item)
{
	ColumnRef *column = makeNode(ColumnRef);
	SelectStmt *bare = makeNode(SelectStmt);
	SelectStmt *select;

	column->fields = list_make1(makeString(item));
	column->location = -1;
	if (get_attnum(RelationGetRelid(table), item) != InvalidAttrNumber)
		return (Node *) column;

	select = (SelectStmt *) linitial_node(RawStmt, raw_parser(item, RAW_PARSE_PLPGSQL_EXPR))->stmt;
	bare->targetList = select->targetList;
	bare->limitOption = select->limitOption;
	if (list_length(select->targetList) != 1 || linitial_node(ResTarget, select->targetList)->name != NULL || !equal(select, bare))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a clustering key item must be one column or expression"));
	return linitial_node(ResTarget, select->targetList)->val;
}

static Node *
analyze_item(Relation table, Node *raw)
{
	ParseState *parser = make_parsestate(NULL);
	Node *expr;

	addNSItemToQuery(parser, addRangeTableEntryForRelation(parser, table, AccessShareLock, NULL, false, true), false, true, true);
	expr = transformExpr(parser, copyObject(raw), EXPR_KIND_INDEX_EXPRESSION);
	assign_expr_collations(parser, expr);
	expr = (Node *) expression_planner((Expr *) expand_generated_columns_in_expr(expr, table, 1));

	if (!contain_var_clause(expr) || contain_volatile_functions(expr))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg("a clustering key must depend on the table's columns alone"));
	if (!OidIsValid(lookup_type_cache(exprType(expr), TYPECACHE_LT_OPR)->lt_opr))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION), errmsg("cannot cluster by type %s, which has no ordering", format_type_be(exprType(expr))));
	return expr;
}

/* Returns the analyzed expressions, and adds an IndexElem for each to elements. */
static List *
parse_items(Relation table, ArrayType *columns, List **elements)
{
	ArrayIterator iterator = array_create_iterator(columns, 0, NULL);
	int count = ArrayGetNItems(ARR_NDIM(columns), ARR_DIMS(columns));
	List *exprs = NIL;
	Datum item;
	bool isnull;

	if (count == 0 || count > INDEX_MAX_KEYS || array_contains_nulls(columns))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a clustering key must have from 1 to %d items, none of them NULL", INDEX_MAX_KEYS));
	while (array_iterate(iterator, &item, &isnull))
	{
		ErrorContextCallback context = {error_context_stack, name_item, TextDatumGetCString(item)};
		IndexElem *element = makeNode(IndexElem);

		error_context_stack = &context;
		element->expr = parse_item(table, context.arg);
		exprs = list_append_unique(exprs, analyze_item(table, element->expr));
		*elements = lappend(*elements, element);
		if (list_length(exprs) < list_length(*elements))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN), errmsg("a clustering key cannot have an item twice"));
		error_context_stack = context.previous;
	}
	return exprs;
}

/* Finds a zone map that has all of the key's expressions. */
static void
find_index(Relation table, SfoptClusterKey *key)
{
	ListCell *index_cell;
	ListCell *wanted;
	ListCell *column;

	foreach(index_cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(index_cell), AccessShareLock);
		List *exprs = sfopt_zonemap_columns(index);

		index_close(index, NoLock);
		key->columns = NIL;
		foreach(wanted, key->exprs)
			foreach(column, exprs)
				if (list_length(key->columns) == foreach_current_index(wanted) && exprCollation(lfirst(wanted)) == exprCollation(lfirst(column)) &&
					equal(sfopt_strip_relabel(lfirst(wanted)), sfopt_strip_relabel(lfirst(column))))
					key->columns = lappend_int(key->columns, foreach_current_index(column));
		if (list_length(key->columns) == list_length(key->exprs))
		{
			key->index = lfirst_oid(index_cell);
			return;
		}
	}
}

SfoptClusterKey *
sfopt_make_key(Relation table, List *exprs)
{
	SfoptClusterKey *key = palloc0(sizeof(SfoptClusterKey));

	key->exprs = exprs;
	find_index(table, key);
	return key;
}

/* The expressions of a key that a user has written. */
List *
sfopt_parse_key(Relation table, ArrayType *columns)
{
	List *elements = NIL;

	return parse_items(table, columns, &elements);
}

/* Sets an option of an index and its partitions, or resets it.  ALTER INDEX refuses a partitioned one. */
static void
set_option(Oid index, char *name, char *value)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	List *change = list_make1(makeDefElem(name, value != NULL ? (Node *) makeString(value) : NULL, -1));
	ListCell *cell;

	/* It is the lock on its table that keeps VACUUM from changing an index's row meanwhile. */
	sfopt_leaf_tables(IndexGetRelation(index, false), ShareUpdateExclusiveLock);
	LockRelationOid(index, ShareUpdateExclusiveLock);
	foreach(cell, find_all_inheritors(index, ShareUpdateExclusiveLock, NULL))
	{
		HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));
		int attribute = Anum_pg_class_reloptions;
		bool isnull;
		Datum options = heap_getattr(tuple, attribute, RelationGetDescr(catalog), &isnull);

		options = transformRelOptions(isnull ? 0 : options, change, NULL, NULL, false, value == NULL);
		isnull = options == 0;
		tuple = heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &attribute, &options, &isnull);
		CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	}
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

static void
drop_keys(Oid oid)
{
	ListCell *cell;

	foreach(cell, get_rel_relkind(oid) == RELKIND_PARTITIONED_TABLE ? find_all_inheritors(oid, ShareUpdateExclusiveLock, NULL) : list_make1_oid(oid))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);
		ListCell *index_cell;

		foreach(index_cell, RelationGetIndexList(table))
		{
			Relation index = index_open(lfirst_oid(index_cell), AccessShareLock);
			bool is_automatic;
			bool has_key = sfopt_zonemap_key(index, &is_automatic) != NULL;

			index_close(index, NoLock);
			if (has_key)
				set_option(lfirst_oid(index_cell), "clustering_key", NULL);
		}
		table_close(table, NoLock);
	}
}

static void
create_index(Oid table, List *elements)
{
	IndexStmt *index = makeNode(IndexStmt);

	index->relation = makeRangeVar(get_namespace_name(get_rel_namespace(table)), get_rel_name(table), -1);
	index->accessMethod = "zonemap";
	index->indexParams = elements;
	sfopt_run_utility((Node *) index, "CREATE INDEX USING zonemap");
}

static Relation
open_for_change(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the table must not be NULL"));
	PreventCommandIfReadOnly("a change of a clustering key");
	sfopt_check_owner(PG_GETARG_OID(0));
	return sfopt_open_clustered_table(PG_GETARG_OID(0), ShareUpdateExclusiveLock);
}

SFOPT_FUNCTION(sfopt_set_clustering_key)
{
	Relation table = open_for_change(fcinfo);
	Oid oid = RelationGetRelid(table);
	List *elements = NIL;
	SfoptClusterKey *key = PG_ARGISNULL(1) ? NULL : sfopt_make_key(table, parse_items(table, PG_GETARG_ARRAYTYPE_P(1), &elements));
	StringInfoData option;
	ListCell *cell;

	drop_keys(oid);
	if (sfopt_stored_key(table) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("partition \"%s\" has the clustering key of its parent", RelationGetRelationName(table)));
	if (key != NULL && !OidIsValid(key->index))
	{
		table_close(table, NoLock);
		create_index(oid, elements);
		find_index(table = table_open(oid, NoLock), key);
	}
	table_close(table, NoLock);
	if (key == NULL)
		PG_RETURN_VOID();
	if (!OidIsValid(key->index))
		elog(ERROR, "the new zone map of \"%s\" lacks its clustering key", get_rel_name(oid));

	initStringInfo(&option);
	foreach(cell, key->columns)
		appendStringInfo(&option, "%s%d", option.len > 0 ? "," : "", lfirst_int(cell) + 1);
	set_option(key->index, "clustering_key", option.data);
	PG_RETURN_VOID();
}

static Datum
set_automatic(FunctionCallInfo fcinfo, char *value)
{
	Relation table = open_for_change(fcinfo);

	set_option(sfopt_require_key(table)->index, "auto_recluster", value);
	table_close(table, NoLock);
	PG_RETURN_VOID();
}

SFOPT_FUNCTION(sfopt_suspend_recluster)
{
	return set_automatic(fcinfo, "off");
}

SFOPT_FUNCTION(sfopt_resume_recluster)
{
	return set_automatic(fcinfo, NULL);
}
