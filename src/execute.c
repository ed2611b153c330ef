/*
 * execute.c
 *	  Running SQL that sfopt has written, and naming objects in it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "execute.h"

Const *
sfopt_argument(Oid type, Datum value, bool isnull)
{
	return makeConst(type, -1, InvalidOid, get_typlen(type), value, isnull, get_typbyval(type));
}

Const *
sfopt_text_argument(const char *value)
{
	return sfopt_argument(TEXTOID, value != NULL ? CStringGetTextDatum(value) : 0, value == NULL);
}

/* The statement can read the sets, which are EphemeralNamedRelations.  Without a snapshot it takes one as any other does. */
SfoptRows
sfopt_execute_under(Snapshot snapshot, List *sets, const char *sql, List *arguments)
{
	MemoryContext caller = CurrentMemoryContext;
	int count = list_length(arguments);
	Oid *types = palloc(count * sizeof(Oid));
	Datum *values = palloc(count * sizeof(Datum));
	char *nulls = palloc(count);
	SfoptRows rows = {0};
	ListCell *cell;

	for (int i = 0; i < count; i++)
	{
		const Const *argument = list_nth(arguments, i);

		types[i] = argument->consttype;
		values[i] = argument->constvalue;
		nulls[i] = argument->constisnull ? 'n' : ' ';
	}
	SPI_connect();
	foreach(cell, sets)
		SPI_register_relation(lfirst(cell));
	PushActiveSnapshot(snapshot != InvalidSnapshot ? snapshot : GetTransactionSnapshot());
	if (SPI_execute_snapshot(SPI_prepare(sql, count, types), values, nulls, snapshot, InvalidSnapshot, false, true, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	PopActiveSnapshot();

	MemoryContextSwitchTo(caller);
	rows.count = SPI_processed;
	if (SPI_tuptable != NULL)
	{
		rows.descriptor = CreateTupleDescCopy(SPI_tuptable->tupdesc);
		rows.tuples = palloc(rows.count * sizeof(HeapTuple));
		for (uint64 row = 0; row < rows.count; row++)
			rows.tuples[row] = heap_copytuple(SPI_tuptable->vals[row]);
	}
	SPI_finish();
	return rows;
}

/* Columns count from 1.  isnull may be NULL, and a NULL is then zero. */
Datum
sfopt_field(SfoptRows rows, uint64 row, int column, bool *isnull)
{
	bool ignored;

	return SPI_getbinval(rows.tuples[row], rows.descriptor, column, isnull != NULL ? isnull : &ignored);
}

char *
sfopt_text_field(SfoptRows rows, uint64 row, int column)
{
	return SPI_getvalue(rows.tuples[row], rows.descriptor, column);
}

/* Qualified and quoted. */
char *
sfopt_relation_name(Oid relation)
{
	char *name = get_rel_name(relation);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u has been dropped", relation));
	return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(relation)), name);
}

char *
sfopt_operator_name(Oid operator)
{
	HeapTuple tuple = SearchSysCache1(OPEROID, ObjectIdGetDatum(operator));
	Form_pg_operator form = (Form_pg_operator) GETSTRUCT(tuple);
	char *name = psprintf("OPERATOR(%s.%s)", quote_identifier(get_namespace_name(form->oprnamespace)), NameStr(form->oprname));

	ReleaseSysCache(tuple);
	return name;
}
