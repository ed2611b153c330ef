/*
 * sql.c
 *	  The workspace of a refresh, and sfopt's own tables.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "access.h"
#include "materialize/sql.h"
#include "statement.h"

/* For fixed statements on sfopt's own tables, which only their owner may change. */
SfoptRows
sfopt_execute_on_catalog(const char *sql, List *arguments)
{
	SfoptIdentity caller = sfopt_become(sfopt_relation_owner(sfopt_catalog_relation("materialization")));
	SfoptRows rows;

	sfopt_set_for_now("jit", "off");
	rows = sfopt_execute(sql, arguments);
	sfopt_resume(caller);
	return rows;
}

SfoptWorkspace *
sfopt_workspace_create(Snapshot snapshot)
{
	SfoptWorkspace *workspace = palloc(sizeof(SfoptWorkspace));

	*workspace = (SfoptWorkspace){snapshot, create_queryEnv(), NIL};
	return workspace;
}

SfoptRows
sfopt_workspace_execute(const SfoptWorkspace *workspace, const char *sql, List *arguments)
{
	return sfopt_execute_under(workspace->snapshot, workspace->sets, sql, arguments);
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
	return sfopt_execute(psprintf("SELECT FROM ONLY %s LIMIT 1", sfopt_relation_name(table)), NIL).count == 0;
}

Oid
sfopt_catalog_relation(const char *name)
{
	return get_relname_relid(name, get_namespace_oid("sfopt", true));
}
