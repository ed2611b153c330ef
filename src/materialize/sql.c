/*
 * sql.c
 *	  Running SQL and query trees for materializations.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "access.h"
#include "materialize/sql.h"
#include "statement.h"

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

/* Without a workspace the statement takes a snapshot as any other does. */
SfoptRows
sfopt_execute(const SfoptWorkspace *workspace, const char *sql, List *arguments)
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
	foreach(cell, workspace != NULL ? workspace->sets : NIL)
		SPI_register_relation(lfirst(cell));
	PushActiveSnapshot(workspace != NULL ? workspace->snapshot : GetTransactionSnapshot());
	if (SPI_execute_snapshot(SPI_prepare(sql, count, types), values, nulls, workspace != NULL ? workspace->snapshot : InvalidSnapshot,
							 InvalidSnapshot, false, true, 0) < 0)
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

/* For fixed statements on sfopt's own tables, which only their owner may change. */
SfoptRows
sfopt_execute_on_catalog(const char *sql, List *arguments)
{
	SfoptIdentity caller = sfopt_become(sfopt_relation_owner(sfopt_catalog_relation("materialization")));
	SfoptRows rows;

	sfopt_set_for_now("jit", "off");
	rows = sfopt_execute(NULL, sql, arguments);
	sfopt_resume(caller);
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

SfoptWorkspace *
sfopt_workspace_create(Snapshot snapshot)
{
	SfoptWorkspace *workspace = palloc(sizeof(SfoptWorkspace));

	*workspace = (SfoptWorkspace){snapshot, create_queryEnv(), NIL};
	return workspace;
}

/* An empty set of rows, whose columns are named c1, c2 and so on. */
EphemeralNamedRelation
sfopt_workspace_add(SfoptWorkspace *workspace, TupleDesc descriptor)
{
	EphemeralNamedRelation set = palloc0(sizeof(EphemeralNamedRelationData));

	set->md.name = psprintf("sfopt_rows_%d", list_length(workspace->sets) + 1);
	set->md.tupdesc = CreateTupleDescCopy(descriptor);
	set->md.enrtype = ENR_NAMED_TUPLESTORE;
	set->reldata = tuplestore_begin_heap(false, false, work_mem);
	for (int i = 0; i < descriptor->natts; i++)
		namestrcpy(&TupleDescAttr(set->md.tupdesc, i)->attname, psprintf("c%d", i + 1));
	register_ENR(workspace->environment, set);
	workspace->sets = lappend(workspace->sets, set);
	return set;
}

/* Adds the rows of a rewritten query to a set, or to a new one.  Unlike INSERT, this can use workers. */
EphemeralNamedRelation
sfopt_workspace_run(SfoptWorkspace *workspace, Query *query, EphemeralNamedRelation set)
{
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);
	List *findings;

	if (set == NULL)
		set = sfopt_workspace_add(workspace, ExecCleanTypeFromTL(query->targetList));
	SetTuplestoreDestReceiverParams(receiver, set->reldata, CurrentMemoryContext, false, NULL, NULL);
	CommandCounterIncrement();
	PushCopiedSnapshot(workspace->snapshot);
	UpdateActiveSnapshotCommandId();
	sfopt_end_statement(sfopt_run_statement(sfopt_plan_statement(query, "", &findings), "", receiver, workspace->environment));
	PopActiveSnapshot();
	set->md.enrtuples = (double) tuplestore_tuple_count(set->reldata);
	return set;
}

/* Drops all but the first sets, whose files an abort has closed. */
void
sfopt_workspace_forget(SfoptWorkspace *workspace, int kept)
{
	for (; list_length(workspace->sets) > kept; workspace->sets = list_delete_last(workspace->sets))
		unregister_ENR(workspace->environment, ((EphemeralNamedRelation) llast(workspace->sets))->md.name);
}

/* Frees all but the first sets. */
void
sfopt_workspace_release(SfoptWorkspace *workspace, int kept)
{
	ListCell *cell;

	for_each_from(cell, workspace->sets, kept)
		tuplestore_end(((EphemeralNamedRelation) lfirst(cell))->reldata);
	sfopt_workspace_forget(workspace, kept);
}

/* Qualified and quoted. */
char *
sfopt_relation_name(Oid relation)
{
	char *name = get_rel_name(relation);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("relation with OID %u has been dropped", relation));
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relation)), name);
}

/* InvalidOid if there is no such relation. */
Oid
sfopt_relation_owner(Oid relation)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	Oid owner = tuple != NULL ? ((Form_pg_class) GETSTRUCT(tuple))->relowner : InvalidOid;

	if (tuple != NULL)
		ReleaseSysCache(tuple);
	return owner;
}

/* Call as the owner, whose code planning can run. */
bool
sfopt_is_empty(Oid table)
{
	return sfopt_execute(NULL, psprintf("SELECT FROM ONLY %s LIMIT 1", sfopt_relation_name(table)), NIL).count == 0;
}

Oid
sfopt_catalog_relation(const char *name)
{
	return get_relname_relid(name, get_namespace_oid("sfopt", true));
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
