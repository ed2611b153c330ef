/*
 * sql.h
 *	  Running SQL and query trees for materializations.
 */
#ifndef SFOPT_MATERIALIZE_SQL_H
#define SFOPT_MATERIALIZE_SQL_H

#include "catalog/pg_type.h"
#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "compat.h"

/* In the caller's memory. */
typedef struct SfoptRows
{
	uint64 count; /* returned or changed */
	TupleDesc descriptor;
	HeapTuple *tuples;
} SfoptRows;

/* Statements that share a snapshot, and sets of rows that they can read by name. */
typedef struct SfoptWorkspace
{
	Snapshot snapshot;
	QueryEnvironment *environment;
	List *sets; /* of EphemeralNamedRelation */
} SfoptWorkspace;

/* Arguments are Consts. */
extern Const *sfopt_argument(Oid type, Datum value, bool isnull);
extern Const *sfopt_text_argument(const char *value);
extern SfoptRows sfopt_execute(const SfoptWorkspace *workspace, const char *sql, List *arguments);
extern SfoptRows sfopt_execute_on_catalog(const char *sql, List *arguments);
extern Datum sfopt_field(SfoptRows rows, uint64 row, int column, bool *isnull);
extern char *sfopt_text_field(SfoptRows rows, uint64 row, int column);

extern SfoptWorkspace *sfopt_workspace_create(Snapshot snapshot);
extern EphemeralNamedRelation sfopt_workspace_add(SfoptWorkspace *workspace, TupleDesc descriptor);
extern EphemeralNamedRelation sfopt_workspace_run(SfoptWorkspace *workspace, Query *query, EphemeralNamedRelation set);
extern void sfopt_workspace_forget(SfoptWorkspace *workspace, int kept);
extern void sfopt_workspace_release(SfoptWorkspace *workspace, int kept);

extern char *sfopt_relation_name(Oid relation);
extern Oid sfopt_relation_owner(Oid relation);
extern bool sfopt_is_empty(Oid table);
extern Oid sfopt_catalog_relation(const char *name);
extern char *sfopt_operator_name(Oid operator);

#define sfopt_int_argument(value) sfopt_argument(INT4OID, Int32GetDatum(value), false)
#define sfopt_oid_argument(value) sfopt_argument(OIDOID, ObjectIdGetDatum(value), false)

#endif
