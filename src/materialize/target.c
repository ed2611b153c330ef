/*
 * target.c
 *	  The ways to bring the table of a materialization up to date.
 *
 * All of them delete the rows of a region and insert what belongs there, in one
 * statement, so readers go on and older snapshots keep their rows.  A region is
 * "each key column has one of these values".  That can be more than has changed,
 * but it needs no join that treats NULLs as equal, and the planner pushes it down
 * to the sources' indexes and zone maps.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/typcache.h"

#include "materialize/delta.h"
#include "materialize/merge.h"
#include "materialize/target.h"
#include "planner/delegation.h"

#define MAX_REGION_COLUMNS 4

/* For the values of one column, each of which also counts as VALUE_OVERHEAD. */
#define MAX_REGION_BYTES (32 * 1024 * 1024)
#define VALUE_OVERHEAD 16

/* The same for a type without a hash function, whose values each row is compared with one by one. */
#define MAX_UNHASHED_BYTES (16 * 1024)

/* Below this, estimates say little and nothing takes long. */
#define MIN_COMPARED_COST 100000

typedef struct Region
{
	List *tests; /* by column: NIL, or what follows its name and whether NULL passes */
	List *arguments;
} Region;

/* The first columns of the table are those of the query, under whatever names. */
SfoptTarget
sfopt_open_target(const SfoptStep *step, const SfoptDefinition *definition, SfoptWorkspace *workspace, SfoptOutcome *outcome)
{
	SfoptTarget target = {step, definition, workspace, outcome, ExecCleanTypeFromTL(definition->query->targetList), "", "", NIL};
	Relation table = table_open(step->target, RowExclusiveLock);

	for (int i = 0; i < RelationGetNumberOfAttributes(table) && list_length(target.names) < target.descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		Form_pg_attribute wanted = TupleDescAttr(target.descriptor, list_length(target.names));
		const char *comma = target.names != NIL ? ", " : "";

		if (column->attisdropped)
			continue;
		if (column->atttypid != wanted->atttypid || column->attcollation != wanted->attcollation)
			break;
		target.names = lappend(target.names, pstrdup(quote_identifier(NameStr(column->attname))));
		target.columns = psprintf("%s%s%s", target.columns, comma, (char *) llast(target.names));
		target.numbered = psprintf("%s%sc%d", target.numbered, comma, list_length(target.names));
	}
	if (list_length(target.names) < target.descriptor->natts)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the columns of \"%s\" are no longer those of its query", RelationGetRelationName(table)),
				errhint("Call sfopt.materialize() for it again."));
	if (check_enable_rls(step->target, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot refresh \"%s\", which forces row security on its owner", RelationGetRelationName(table)));
	sfopt_check_not_delegated(table, "The table of a materialization has to stay a local one.");
	table_close(table, NoLock);
	return target;
}

static TypeCacheEntry *
column_type(const SfoptTarget *target, int column)
{
	return lookup_type_cache(getBaseType(TupleDescAttr(target->descriptor, column - 1)->atttypid), TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR | TYPECACHE_HASH_PROC);
}

/* A domain over an enum has no operators, so values are compared as their base type. */
static char *
as_base_type(const SfoptTarget *target, int column, const char *name)
{
	Oid base = column_type(target, column)->type_id;

	if (base == TupleDescAttr(target->descriptor, column - 1)->atttypid)
		return pstrdup(name);
	return psprintf("%s::%s", name, format_type_extended(base, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
}

/* The region as a condition on the table's columns, or on numbered ones. */
static char *
describe_region(const SfoptTarget *target, Region region, bool numbered)
{
	char *condition = "true";
	ListCell *cell;

	foreach(cell, region.tests)
	{
		const char *name = numbered ? psprintf("c%d", foreach_current_index(cell) + 1) : list_nth(target->names, foreach_current_index(cell));
		const List *test = lfirst(cell);

		if (test != NIL)
			condition = psprintf("%s AND (%s %s%s)", condition, as_base_type(target, foreach_current_index(cell) + 1, name), strVal(linitial(test)),
								 boolVal(lsecond(test)) ? psprintf(" OR %s IS NULL", name) : "");
	}
	return condition;
}

static void
restrict_region(Region *region, int column, char *comparison, Const *operand, bool with_null)
{
	while (list_length(region->tests) < column)
		region->tests = lappend(region->tests, NIL);
	region->arguments = lappend(region->arguments, operand);
	lfirst(list_nth_cell(region->tests, column - 1)) =
		list_make2(makeString(psprintf("%s ($%d)", comparison, list_length(region->arguments))), makeBoolean(with_null));
}

/* The new rows are a SELECT, which can read the deleted ones as "old" if it asks to keep them. */
static void
replace(const SfoptTarget *target, Region region, const char *rows, bool keeps_old)
{
	const char *table = sfopt_relation_name(target->step->target);
	SfoptRows counts = sfopt_workspace_execute(
		target->workspace,
		psprintf("WITH old AS (DELETE FROM ONLY %s WHERE %s RETURNING %s), deleted AS (SELECT count(*) FROM old), "
				 "new AS (INSERT INTO %s (%s) SELECT * FROM (%s) AS rows WHERE (TABLE deleted) >= 0 RETURNING 1) "
				 "SELECT count(*), (TABLE deleted) FROM new",
				 table, describe_region(target, region, false), keeps_old ? target->columns : "1", table, target->columns, rows),
		region.arguments);

	target->outcome->inserted = DatumGetInt64(sfopt_field(counts, 0, 1, NULL));
	target->outcome->deleted = DatumGetInt64(sfopt_field(counts, 0, 2, NULL));
}

static void
recompute(const SfoptTarget *target, Region region)
{
	replace(target, region,
			psprintf("SELECT * FROM %s AS definition (%s) WHERE %s", sfopt_relation_name(target->step->definition), target->numbered,
					 describe_region(target, region, true)),
			false);
}

static void
append(const SfoptTarget *target, EphemeralNamedRelation rows)
{
	target->outcome->inserted = (int64) sfopt_workspace_execute(target->workspace,
																psprintf("INSERT INTO %s (%s) SELECT * FROM %s", sfopt_relation_name(target->step->target),
																		 target->columns, rows->md.name),
																NIL)
									.count;
}

void
sfopt_rebuild(const SfoptTarget *target)
{
	replace(target, (Region){0}, psprintf("SELECT * FROM %s", sfopt_workspace_run(target->workspace, target->definition->query, NULL)->md.name), false);
}

/* A few of the candidates, short types first, that can be looked up in an array. */
static Bitmapset *
choose_columns(const SfoptTarget *target, const Bitmapset *candidates)
{
	Bitmapset *chosen = NULL;

	for (int pass = 0; pass < 2; pass++)
	{
		for (int column = -1; (column = bms_next_member(candidates, column)) >= 0 && bms_num_members(chosen) < MAX_REGION_COLUMNS;)
		{
			const TypeCacheEntry *type = column_type(target, column);

			if ((type->typlen > 0) == (pass == 0) && OidIsValid(type->lt_opr) && OidIsValid(get_array_type(type->type_id)) && type->typtype != TYPTYPE_COMPOSITE)
				chosen = bms_add_member(chosen, column);
		}
	}
	return chosen;
}

/* The region of the values that some rows have in these columns.  A column with too many is left open. */
static Region
find_region(const SfoptTarget *target, EphemeralNamedRelation rows, const Bitmapset *columns)
{
	Region region = {0};

	for (int column = -1; (column = bms_next_member(columns, column)) >= 0;)
	{
		const TypeCacheEntry *type = column_type(target, column);
		SfoptRows found = sfopt_workspace_execute(
			target->workspace,
			psprintf("SELECT coalesce(array_agg(%s) FILTER (WHERE c IS NOT NULL AND fits), '{}'), count(*) > count(c), bool_and(fits) "
					 "FROM (SELECT c, sum(%d + %s) OVER (ROWS UNBOUNDED PRECEDING) <= %d FROM (SELECT c%d FROM %s GROUP BY 1) AS keys (c)) AS sized (c, fits)",
					 as_base_type(target, column, "c"), VALUE_OVERHEAD, type->typlen > 0 ? "0" : "coalesce(octet_length(c::text), 0)",
					 OidIsValid(type->hash_proc) ? MAX_REGION_BYTES : MAX_UNHASHED_BYTES, column, rows->md.name),
			NIL);

		if (DatumGetBool(sfopt_field(found, 0, 3, NULL)))
			restrict_region(&region, column, psprintf("%s ANY", sfopt_operator_name(type->eq_opr)),
							sfopt_argument(get_array_type(type->type_id), sfopt_field(found, 0, 1, NULL), false), DatumGetBool(sfopt_field(found, 0, 2, NULL)));
	}
	return region;
}

/* Applies the changes without reading the source that had them.  Returns false if they are not of that kind. */
bool
sfopt_merge_inserts(const SfoptTarget *target)
{
	const SfoptMerge *merge = sfopt_find_merge(target->definition->flat);
	Query *query = sfopt_query_on_inserts(target->definition, target->workspace, merge != NULL ? merge->levels : 0);
	EphemeralNamedRelation rows = query != NULL ? sfopt_workspace_run(target->workspace, query, NULL) : NULL;

	if (rows == NULL || rows->md.enrtuples == 0)
		return rows != NULL;
	if (merge == NULL)
	{
		append(target, rows);
		return true;
	}
	replace(target, find_region(target, rows, choose_columns(target, merge->keys)),
			psprintf("WITH parts (%s) AS (TABLE old UNION ALL SELECT * FROM %s) %s", target->numbered, rows->md.name, merge->select), true);
	return true;
}

static Cost
planned_cost(const Query *query)
{
	return pg_plan_query(copyObject(unconstify(Query *, query)), "", 0, NULL)->planTree->total_cost;
}

/* Computes again the part of the result that the changes can affect.  Returns why not, if a rebuild would do as well. */
const char *
sfopt_recompute_keys(const SfoptTarget *target)
{
	Bitmapset *unknown;
	List *queries = sfopt_queries_for_keys(target->definition, target->workspace, &unknown);
	Bitmapset *known = bms_difference(bms_add_range(NULL, 1, target->descriptor->natts), unknown);
	Bitmapset *steady = choose_columns(target, bms_difference(known, sfopt_unsteady_columns(target->definition)));
	Bitmapset *columns = steady != NULL ? steady : choose_columns(target, known);
	EphemeralNamedRelation rows = NULL;
	Cost cost = 0;
	Region region;
	ListCell *cell;
	ListCell *entry;

	if (queries == NIL || columns == NULL)
		return "no column of the result tells which rows these changes affect";
	foreach(cell, queries)
	{
		foreach(entry, lfirst_node(Query, cell)->setOperations == NULL ? lfirst_node(Query, cell)->targetList : NIL)
			if (!bms_is_member(lfirst_node(TargetEntry, entry)->resno, columns) && !expression_returns_set(lfirst(entry)))
				sfopt_blank_column(lfirst(entry));
		cost += planned_cost(lfirst(cell));
	}
	if (cost > MIN_COMPARED_COST && cost > planned_cost(target->definition->query))
		return "finding the rows that the changes affect would cost more";

	foreach(cell, queries)
		rows = sfopt_workspace_run(target->workspace, lfirst(cell), rows);
	if (rows == NULL || rows->md.enrtuples == 0)
		return NULL;
	region = find_region(target, rows, columns);
	if (region.tests == NIL)
		return "the changes affect too many keys";
	recompute(target, region);
	return NULL;
}

/* Replaces the latest part of the table.  Returns false if it has none. */
bool
sfopt_look_back(const SfoptTarget *target)
{
	const SfoptStep *step = target->step;
	const TypeCacheEntry *type = column_type(target, step->partition_column);
	const char *column = list_nth(target->names, step->partition_column - 1);
	const char *table = sfopt_relation_name(step->target);
	bool counts_values = step->lookback[strspn(step->lookback, "0123456789")] == '\0';
	const char *counted = "true";
	const char *sql;
	Region region = {0};
	SfoptRows first;

	/* A stray row in the future must not take the window with it. */
	if (type->type_id == DATEOID || type->type_id == TIMESTAMPOID || type->type_id == TIMESTAMPTZOID)
		counted = psprintf("%s <= now() OR (SELECT min(%s) > now() FROM ONLY %s)", column, column, table);
	if (counts_values)
		sql = psprintf("SELECT DISTINCT %s FROM ONLY %s WHERE %s IS NOT NULL AND (%s) ORDER BY 1 DESC OFFSET $1::bigint - 1 LIMIT 1", column, table, column, counted);
	else
		sql = psprintf("SELECT (latest - $1::interval)::%s FROM (SELECT max(%s) FROM ONLY %s WHERE %s <= now()) AS past (latest) WHERE latest IS NOT NULL",
					   format_type_be(type->type_id), column, table, column);
	first = sfopt_workspace_execute(target->workspace, sql, list_make1(sfopt_text_argument(step->lookback)));
	if (first.count == 0)
		return false;
	restrict_region(&region, step->partition_column,
					sfopt_operator_name(get_opfamily_member(type->btree_opf, type->btree_opintype, type->btree_opintype, BTGreaterEqualStrategyNumber)),
					sfopt_argument(type->type_id, sfopt_field(first, 0, 1, NULL), false), true);
	recompute(target, region);
	return true;
}
