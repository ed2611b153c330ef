/*
 * pivot_query.c
 *	  sfopt.pivot_query(), which writes the SQL of a pivot with named columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "compat.h"

PG_FUNCTION_INFO_V1(sfopt_pivot_query);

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

/* The values of the column that the caller may see, in order.  Stops after one too many. */
static List *
find_keys(const char *source, const char *column)
{
	MemoryContext caller = CurrentMemoryContext;
	List *keys = NIL;

	SPI_connect();
	if (SPI_execute(psprintf("SELECT %s FROM %s GROUP BY 1 ORDER BY 1 LIMIT %d", column, source, MaxTupleAttributeNumber + 1),
					true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not find the keys of a pivot");
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
		keys = lappend(keys, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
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
key_condition(Column column, const char *key)
{
	const char *name = quote_identifier(column.name);

	/* A row has no literal without a type, and one whose fields are NULL would pass IS NULL. */
	if (type_is_rowtype(column.type))
		return key == NULL ? psprintf("num_nulls(%s) = 1", name) :
							 psprintf("%s = %s::%s", name, quote_literal_cstr(key), format_type_be_qualified(column.type));
	return key == NULL ? psprintf("%s IS NULL", name) : psprintf("%s = %s", name, quote_literal_cstr(key));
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

Datum
sfopt_pivot_query(PG_FUNCTION_ARGS)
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
	source = quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(relation)), get_rel_name(relation));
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
		char *name = unique_name(names, key == NULL ? "NULL" : key[0] == '\0' ? "''" :
																				key);

		appendStringInfo(&query, "%s%s FILTER (WHERE %s) AS %s", names != NIL ? ",\n       " : "", call,
						 key_condition(pivot_on, key), quote_identifier(name));
		names = lappend(names, name);
	}
	appendStringInfo(&query, "\nFROM %s\nGROUP BY %s", source, groups.len > 0 ? groups.data : "()");
	PG_RETURN_TEXT_P(cstring_to_text_with_len(query.data, query.len));
}
