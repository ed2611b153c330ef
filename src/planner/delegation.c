/*
 * delegation.c
 *	  Noticing that another extension has taken over a query or a table.
 *
 * An extension that shards a table, as Citus does, leaves an ordinary heap in
 * the catalogs, which is empty or out of date and sees no writes.  Only a plan
 * shows this: in place of the table's scan it has a node of that extension.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"

#include "access.h"
#include "compat.h"
#include "planner/delegation.h"
#include "planner/hooks.h"
#include "planner/scans.h"

/* Another extension's node that gets rows neither from a relation nor from a plan. */
bool
sfopt_is_delegated_scan(const Plan *plan)
{
	const CustomScan *scan = (const CustomScan *) plan;

	return IsA(plan, CustomScan) && scan->scan.scanrelid == 0 && scan->custom_plans == NIL && plan->lefttree == NULL && !sfopt_is_own_node(plan);
}

/* SELECT FROM ONLY table, without its policies. */
static Query *
make_scan(Relation table)
{
	ParseState *parser = make_parsestate(NULL);
	RangeTblRef *reference = makeNode(RangeTblRef);
	Query *query = makeNode(Query);

	reference->rtindex = addRangeTableEntryForRelation(parser, table, AccessShareLock, NULL, false, true)->p_rtindex;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	query->rtable = parser->p_rtable;
	sfopt_take_privileges(query, parser);
	return query;
}

/* For an ordinary or partitioned table.  Planning can run its index expressions, so that is done as its owner. */
bool
sfopt_is_delegated_table(Oid oid)
{
	Relation table = sfopt_follows_another_planner() ? try_table_open(oid, AccessShareLock) : NULL;
	SfoptIdentity caller;
	bool is_delegated;

	if (table == NULL)
		return false;
	caller = sfopt_become(table->rd_rel->relowner);
	PushActiveSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
	is_delegated = sfopt_has_node(planner(make_scan(table), "", 0, NULL), sfopt_is_delegated_scan);
	PopActiveSnapshot();
	sfopt_resume(caller);
	table_close(table, AccessShareLock);
	return is_delegated;
}

void
sfopt_check_not_delegated(Relation table, const char *hint)
{
	if (sfopt_is_delegated_table(RelationGetRelid(table)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the rows of table \"%s\" are kept by another extension", RelationGetRelationName(table)), errhint("%s", hint));
}
