/*
 * information.c
 *	  sfopt.clustering_information().
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_statistic.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "access.h"
#include "cluster/depth.h"
#include "version.h"

/* The histogram has a bucket for each depth up to this, and then one for each doubling. */
#define SINGLE_DEPTHS 16
#define BUCKETS (SINGLE_DEPTHS + 29)

#define MAX_USEFUL_COLUMNS 4

typedef struct Information
{
	int64 zones;
	int64 constant_zones;
	double overlaps;
	double depths;
	int64 histogram[BUCKETS];
	bool scanned;
} Information;

static void
add_table(Information *information, Relation table, const SfoptClusterKey *key)
{
	SfoptSurvey *survey = sfopt_survey_begin(table, key);
	SfoptSpans spans = sfopt_find_spans(survey, true);

	sfopt_find_depths(spans);
	for (const SfoptSpan *span = spans.spans; span < spans.spans + spans.count; span++)
	{
		information->zones++;
		information->constant_zones += span->constant;
		information->overlaps += span->overlaps;
		information->depths += span->depth;
		information->histogram[span->depth <= SINGLE_DEPTHS ? span->depth : SINGLE_DEPTHS + pg_ceil_log2_32(span->depth) - pg_ceil_log2_32(SINGLE_DEPTHS)]++;
	}
	information->scanned |= !OidIsValid(key->index);
	sfopt_survey_end(survey);
}

static Datum
describe_histogram(const Information *information)
{
	StringInfoData json;

	initStringInfo(&json);
	for (int bucket = 0; bucket < BUCKETS; bucket++)
		if (bucket <= SINGLE_DEPTHS || information->histogram[bucket] > 0)
			appendStringInfo(&json, "%s\"%05lld\": %lld", bucket == 0 ? "{" : ", ",
							 bucket <= SINGLE_DEPTHS ? bucket : (long long) SINGLE_DEPTHS << (bucket - SINGLE_DEPTHS),
							 (long long) information->histogram[bucket]);
	appendStringInfoChar(&json, '}');
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data));
}

static Datum
describe_key(Relation table, List *exprs)
{
	List *context = deparse_context_for(RelationGetRelationName(table), RelationGetRelid(table));
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, exprs)
		appendStringInfo(&text, "%s%s", text.len == 0 ? "LINEAR(" : ", ", deparse_expression(lfirst(cell), context, false, false));
	appendStringInfoChar(&text, ')');
	return CStringGetTextDatum(text.data);
}

/* The distinct values of a column as ANALYZE found them, or infinity if that is not known. */
static double
count_distinct(Relation table, Expr *expr)
{
	const Var *column = (Var *) sfopt_strip_relabel(expr);
	HeapTuple statistics = !IsA(column, Var) ? NULL :
											   SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(RelationGetRelid(table)), Int16GetDatum(column->varattno),
															   BoolGetDatum(table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE));
	double distinct = statistics != NULL ? ((Form_pg_statistic) GETSTRUCT(statistics))->stadistinct : 0;

	if (statistics != NULL)
		ReleaseSysCache(statistics);
	distinct = distinct < 0 ? -distinct * table->rd_rel->reltuples : distinct;
	return distinct > 0 ? distinct : INFINITY;
}

static char *
write_notes(Relation table, List *exprs, const Information *information)
{
	double first = count_distinct(table, linitial(exprs));
	double distinct = 1;
	StringInfoData notes;
	ListCell *cell;

	initStringInfo(&notes);
	foreach(cell, exprs)
		distinct *= count_distinct(table, lfirst(cell));
	if (information->zones < 2)
		appendStringInfoString(&notes, " The table is too small for its order to matter.");
	else if (2 * distinct < (double) information->zones || 2 * information->constant_zones > information->zones)
		appendStringInfoString(&notes, " The key has too few distinct values to tell the zones apart, so depth stays high; add a finer column.");
	else if (isfinite(first) && first > (double) information->zones * (list_length(exprs) > 1 ? 1 : 100))
		appendStringInfoString(&notes, list_length(exprs) > 1 ?
										   " The first column has too many distinct values for the others to help; put the coarsest first." :
										   " The key has many more distinct values than pruning needs; a coarser one, such as the day of a time, is cheaper to keep.");
	if (list_length(exprs) > MAX_USEFUL_COLUMNS)
		appendStringInfoString(&notes, " Columns after the fourth rarely help.");
	if (information->scanned)
		appendStringInfoString(&notes, " No zone map has this key, so the table was scanned.");
	return notes.len > 0 ? notes.data + 1 : NULL;
}

/* A partition that was attached may have a key of its own besides. */
static void
add_by_stored_key(Information *information, Relation table, List *exprs)
{
	SfoptIdentity caller = sfopt_become(table->rd_rel->relowner);
	const SfoptClusterKey *key = sfopt_stored_key(table);

	add_table(information, table, key != NULL && equal(key->exprs, exprs) ? key : sfopt_make_key(table, exprs));
	sfopt_resume(caller);
}

/*
 * Each partition is taken on its own, by the very expressions whose privileges were
 * checked: the same text might be folded into others.  A stored key runs as the owner.
 */
static void
add_partitions(Information *information, Relation top, List *exprs, bool is_stored)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt clustering", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	foreach(cell, sfopt_leaf_tables(RelationGetRelid(top), AccessShareLock))
	{
		MemoryContext outer = MemoryContextSwitchTo(memory);
		Relation table = sfopt_open_clustered_table(lfirst_oid(cell), NoLock);
		List *own_exprs = map_partition_varattnos(exprs, 1, table, top);

		if (is_stored)
			add_by_stored_key(information, table, own_exprs);
		else
			add_table(information, table, sfopt_make_key(table, own_exprs));
		table_close(table, NoLock);
		MemoryContextReset(MemoryContextSwitchTo(outer));
	}
}

static Datum
report(FunctionCallInfo fcinfo, Relation table, List *exprs, const Information *information)
{
	double zones = (double) Max(information->zones, 1);
	const char *notes = write_notes(table, exprs, information);
	Datum values[] = {describe_key(table, exprs), Int64GetDatum(information->zones), Int64GetDatum(information->constant_zones),
					  Float8GetDatum(rint(1e4 * information->overlaps / zones) / 1e4), Float8GetDatum(rint(1e4 * information->depths / zones) / 1e4),
					  describe_histogram(information), notes != NULL ? CStringGetTextDatum(notes) : 0};
	bool nulls[lengthof(values)] = {[lengthof(values) - 1] = notes == NULL};
	TupleDesc descriptor;

	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls));
}

SFOPT_FUNCTION(sfopt_clustering_information)
{
	ArrayType *columns = PG_ARGISNULL(1) ? NULL : PG_GETARG_ARRAYTYPE_P(1);
	Information information = {0};
	Bitmapset *attributes = NULL;
	Relation table;
	List *exprs;
	Datum row;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	table = sfopt_open_clustered_table(PG_GETARG_OID(0), AccessShareLock);
	exprs = columns != NULL ? sfopt_parse_key(table, columns) : sfopt_require_key(table)->exprs;
	pull_varattnos((Node *) exprs, 1, &attributes);
	sfopt_check_may_see(table, attributes);
	add_partitions(&information, table, exprs, columns == NULL);
	row = report(fcinfo, table, exprs, &information);
	table_close(table, NoLock);
	return row;
}
