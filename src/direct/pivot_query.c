/*
 * pivot_query.c
 *	  sfopt.pivot_query(), which writes the SQL of a pivot with named columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "access.h"
#include "compat.h"
#include "execute.h"
#include "version.h"

typedef enum Argument
{
	ARG_SOURCE,
	ARG_GROUP_BY,
	ARG_PIVOT_ON,
	ARG_AGGREGATE,
	ARG_VALUE,
	ARG_KEYS,
} Argument;

typedef struct Column
{
	char *name;
	Oid type;
} Column;

/* The elements as C strings, and NULL for a NULL. */
static List *
strings_in(ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	List *strings = NIL;
	Datum value;
	bool isnull;

	while (array_iterate(iterator, &value, &isnull))
		strings = lappend(strings, isnull ? NULL : TextDatumGetCString(value));
	return strings;
}

/* Takes a column's exact name, or its name as it would be written in SQL. */
static Column
find_column(Oid relation, const char *name)
{
	AttrNumber number;
	List *parsed;

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("a column name must not be null"));
	number = strlen(name) < NAMEDATALEN ? get_attnum(relation, name) : InvalidAttrNumber;
	if (number == InvalidAttrNumber && SplitIdentifierString(pstrdup(name), ',', &parsed) && list_length(parsed) == 1)
		number = get_attnum(relation, linitial(parsed));
	if (number == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of relation \"%s\" does not exist", name, get_rel_name(relation)));
	return (Column){get_attname(relation, number, false), get_atttype(relation, number)};
}

static char *
aggregate_call(Oid relation, const char *aggregate, const char *value)
{
	static const char *const names[] = {"avg", "count", "max", "min", "sum"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (pg_strcasecmp(aggregate, names[i]) != 0)
			continue;
		if (value == NULL && strcmp(names[i], "count") != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("aggregate %s needs a value column", names[i]));
		return psprintf("%s(%s)", names[i], value == NULL ? "*" : quote_identifier(find_column(relation, value).name));
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("cannot pivot with aggregate \"%s\"", aggregate),
			errhint("Use avg, count, max, min or sum."));
	return NULL;
}

/* Makes values print in full, and so that any session reads them alike.  Returns the level for AtEOXact_GUC(). */
static int
use_exact_output(void)
{
	static const char *const settings[][2] = {{"datestyle", "ISO"}, {"intervalstyle", "postgres"}, {"extra_float_digits", "1"}};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		sfopt_set_for_now(settings[i][0], settings[i][1]);
	return level;
}

/* The values of the column that the caller may see, in order.  Stops after one too many. */
static List *
find_keys(const char *source, const char *column)
{
	MemoryContext caller = CurrentMemoryContext;
	List *keys = NIL;
	int level;

	SPI_connect();
	if (SPI_execute(psprintf("SELECT %s FROM %s GROUP BY 1 ORDER BY 1 LIMIT %d", column, source, MaxTupleAttributeNumber + 1),
					true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not find the keys of a pivot");
	MemoryContextSwitchTo(caller);
	level = use_exact_output();
	for (uint64 i = 0; i < SPI_processed; i++)
		keys = lappend(keys, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
	AtEOXact_GUC(true, level);
	SPI_finish();
	return keys;
}

static bool
is_taken(List *names, const char *name)
{
	ListCell *cell;

	foreach(cell, names)
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	return false;
}

static const char *
name_of_key(const char *key)
{
	if (key == NULL)
		return "NULL";
	return key[0] == '\0' ? "''" : key;
}

/* Cuts a name to what the server keeps of it, and numbers it if that is taken. */
static char *
unique_name(List *taken, const char *wanted)
{
	/* Numbering a clash by its position keeps many of them from trying the same numbers. */
	for (int number = list_length(taken);; number++)
	{
		char *suffix = number == list_length(taken) ? "" : psprintf("_%d", number);
		int length = pg_mbcliplen(wanted, (int) strlen(wanted), NAMEDATALEN - 1 - (int) strlen(suffix));
		char *name = psprintf("%.*s%s", length, wanted, suffix);

		if (!is_taken(taken, name))
			return name;
		CHECK_FOR_INTERRUPTS();
	}
}

static char *
operator_name(Oid operator)
{
	List *name;
	List *types;

	if (OperatorIsVisible(operator))
		return get_opname(operator);
	format_operator_parts(operator, & name, &types, false);
	return psprintf("OPERATOR(%s.%s)", quote_identifier(linitial(name)), (char *) lsecond(name));
}

/* Compares by the operator that GROUP BY uses, in the shortest form that the parser resolves to it. */
static char *
key_condition(Column column, const char *key)
{
	const char *name = quote_identifier(column.name);
	Oid type = getBaseType(column.type);
	Oid equality = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
	char *cast = psprintf("::%s", format_type_extended(type, -1, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	Oid left;
	Oid right;

	/* A row whose fields are NULL would pass IS NULL. */
	if (key == NULL)
		return type_is_rowtype(type) ? psprintf("num_nulls(%s) = 1", name) : psprintf("%s IS NULL", name);
	if (!OidIsValid(equality))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("could not identify an equality operator for type %s", format_type_be(column.type)));
	op_input_types(equality, &left, &right);
	return psprintf("%s%s %s %s%s", name, type != column.type && type_is_enum(type) ? cast : "", operator_name(equality),
					quote_literal_cstr(key), right == type || right == TEXTOID ? "" : cast);
}

static void
check_arguments(FunctionCallInfo fcinfo)
{
	static const char *const required[] = {[ARG_SOURCE] = "source", [ARG_PIVOT_ON] = "pivot_on", [ARG_AGGREGATE] = "aggregate"};

	for (size_t i = 0; i < lengthof(required); i++)
		if (required[i] != NULL && PG_ARGISNULL(i))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("argument \"%s\" must not be null", required[i]));
	if (get_rel_name(PG_GETARG_OID(ARG_SOURCE)) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u does not exist", PG_GETARG_OID(ARG_SOURCE)));
}

SFOPT_FUNCTION(sfopt_pivot_query)
{
	Oid relation = PG_GETARG_OID(ARG_SOURCE);
	char *source;
	char *call;
	Column pivot_on;
	List *keys;
	List *names = NIL;
	StringInfoData groups;
	StringInfoData query;
	ListCell *cell;

	check_arguments(fcinfo);
	source = sfopt_relation_name(relation);
	pivot_on = find_column(relation, TextDatumGetCString(PG_GETARG_DATUM(ARG_PIVOT_ON)));
	call = aggregate_call(relation, TextDatumGetCString(PG_GETARG_DATUM(ARG_AGGREGATE)),
						  PG_ARGISNULL(ARG_VALUE) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(ARG_VALUE)));

	initStringInfo(&groups);
	foreach(cell, PG_ARGISNULL(ARG_GROUP_BY) ? NIL : strings_in(PG_GETARG_ARRAYTYPE_P(ARG_GROUP_BY)))
	{
		char *name = find_column(relation, lfirst(cell)).name;

		if (is_taken(names, name))
			continue;
		appendStringInfo(&groups, "%s%s", names != NIL ? ", " : "", quote_identifier(name));
		names = lappend(names, name);
	}

	keys = PG_ARGISNULL(ARG_KEYS) ? find_keys(source, quote_identifier(pivot_on.name)) : strings_in(PG_GETARG_ARRAYTYPE_P(ARG_KEYS));
	if (list_length(names) + list_length(keys) > MaxTupleAttributeNumber)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("a pivot on \"%s\" would have more than %d columns", pivot_on.name, MaxTupleAttributeNumber),
				errhint("sfopt.pivot_count, pivot_sum, pivot_avg, pivot_min and pivot_max return one array for each group instead."));

	initStringInfo(&query);
	appendStringInfo(&query, "SELECT %s", groups.data);
	foreach(cell, keys)
	{
		const char *key = lfirst(cell);
		char *name = unique_name(names, name_of_key(key));

		appendStringInfo(&query, "%s%s FILTER (WHERE %s) AS %s", names != NIL ? ",\n       " : "", call,
						 key_condition(pivot_on, key), quote_identifier(name));
		names = lappend(names, name);
	}
	appendStringInfo(&query, "\nFROM %s", source);

	/* "()" is a grouping set, which SfoptAggregate does not take, so it stands only where no aggregate makes the one row. */
	if (groups.len > 0 || keys == NIL)
		appendStringInfo(&query, "\nGROUP BY %s", groups.len > 0 ? groups.data : "()");
	PG_RETURN_TEXT_P(cstring_to_text_with_len(query.data, query.len));
}
