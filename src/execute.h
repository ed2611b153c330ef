/*
 * execute.h
 *	  Running SQL that sfopt has written, and naming objects in it.
 */
#ifndef SFOPT_EXECUTE_H
#define SFOPT_EXECUTE_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "catalog/pg_type.h"
#include "nodes/primnodes.h"
#include "utils/snapshot.h"

/* In the caller's memory. */
typedef struct SfoptRows
{
	uint64 count; /* returned or changed */
	TupleDesc descriptor;
	HeapTuple *tuples;
} SfoptRows;

/* Arguments are Consts. */
extern Const *sfopt_argument(Oid type, Datum value, bool isnull);
extern Const *sfopt_text_argument(const char *value);
extern SfoptRows sfopt_execute_under(Snapshot snapshot, List *sets, const char *sql, List *arguments);
extern Datum sfopt_field(SfoptRows rows, uint64 row, int column, bool *isnull);
extern char *sfopt_text_field(SfoptRows rows, uint64 row, int column);

extern char *sfopt_relation_name(Oid relation);
extern char *sfopt_operator_name(Oid operator);

#define sfopt_execute(sql, arguments) sfopt_execute_under(InvalidSnapshot, NIL, sql, arguments)
#define sfopt_int_argument(value) sfopt_argument(INT4OID, Int32GetDatum(value), false)
#define sfopt_oid_argument(value) sfopt_argument(OIDOID, ObjectIdGetDatum(value), false)

#endif
