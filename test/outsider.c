/*
 * outsider.c
 *	  An extension that writes and reads behind the executor's back, for the tests of the result cache.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "nodes/extensible.h"
#include "optimizer/planner.h"
#include "utils/guc.h"
#include "utils/rel.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);
PG_FUNCTION_INFO_V1(outsider_insert);

static Oid deferred_table;
static bool replaces_plans;
static planner_hook_type previous_planner;

/* A row of NULLs.  The lock is gone before the commit. */
static void
insert_row(Oid oid)
{
	Relation table = table_open(oid, RowExclusiveLock);
	TupleTableSlot *slot = table_slot_create(table, NULL);

	simple_table_tuple_insert(table, ExecStoreAllNullTuple(slot));
	ExecDropSingleTupleTableSlot(slot);
	table_close(table, RowExclusiveLock);
}

/* outsider_insert(rel regclass, at_commit bool) */
Datum
outsider_insert(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_BOOL(1))
		deferred_table = PG_GETARG_OID(0);
	else
		insert_row(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if ((event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) && OidIsValid(deferred_table))
		insert_row(deferred_table);
	deferred_table = InvalidOid;
}

static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	return NULL;
}

static void
end_scan(CustomScanState *node)
{
}

static const CustomExecMethods exec_methods = {"Outsider", begin_scan, next_row, end_scan, end_scan};

static Node *
create_state(CustomScan *plan)
{
	CustomScanState *state = makeNode(CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {"Outsider", create_state};

/* With outsider.scan, a query without columns gets its rows, of which there are none, from elsewhere. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	PlannedStmt *statement = previous_planner(query, text, options, params);

	if (replaces_plans && statement->planTree->targetlist == NIL)
	{
		CustomScan *scan = makeNode(CustomScan);

		scan->methods = &scan_methods;
		statement->planTree = &scan->scan.plan;
	}
	return statement;
}

void
_PG_init(void)
{
	DefineCustomBoolVariable("outsider.scan", "Puts a custom scan in the place of a plan.", NULL, &replaces_plans, false, PGC_USERSET, 0, NULL, NULL, NULL);
	RegisterXactCallback(at_transaction_event, NULL);
	previous_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_statement;
}
