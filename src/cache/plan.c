/*
 * plan.c
 *	  The cache's part in planning.
 *
 * A query that can be cached gets a ticket.  If its result is there already, it is not
 * planned.  That decides nothing: the executor has another snapshot, and may come much later.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"

#include "cache/cache.h"
#include "cache/examine.h"
#include "cache/node.h"
#include "cache/quick.h"
#include "compat.h"
#include "rewrite/rewrite.h"
#include "settings.h"

/* Passes through other extensions' planner hooks, far from the server's own options. */
#define CURSOR_OPT_MUST_PLAN (1 << 30)

/* Why the cache is of no use just now, or NULL. */
SfoptReason
sfopt_check_transaction(Snapshot snapshot)
{
	if (RecoveryInProgress() || (snapshot != NULL && snapshot->takenDuringRecovery))
		return sfopt_decline("the server is a standby", NULL);
	if (snapshot == NULL || snapshot->snapshot_type != SNAPSHOT_MVCC || IsInParallelMode())
		return sfopt_decline("it runs inside another operation", NULL);
	if (IsolationIsSerializable())
		return sfopt_decline("the transaction is serializable", "Use REPEATABLE READ.");
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return sfopt_decline("the transaction has written", "Commit first.");
	return NULL;
}

/* Only a caller that means to run a query to its end allows parallelism. */
static bool
is_for_cursor(int options)
{
	return !(options & CURSOR_OPT_PARALLEL_OK) || (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL | CURSOR_OPT_HOLD));
}

static SfoptReason
lacks_memory(void)
{
	static bool has_warned;
	SfoptReason reason = sfopt_decline("the result cache has no shared memory",
									   "Add sfopt to shared_preload_libraries, leave sfopt.result_cache_size above zero, and restart the server.");

	if (!has_warned)
		ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("%s", reason->why), errhint("%s", reason->remedy));
	has_warned = true;
	return reason;
}

/* A hit takes the locks that the plan would, so that TRUNCATE of a partition waits for its transaction. */
static void
add_locks(PlannedStmt *statement, const List *relations)
{
	ListCell *cell;

	foreach(cell, relations)
	{
		RangeTblEntry *rte = makeNode(RangeTblEntry);

		rte->rtekind = RTE_RELATION;
		rte->relid = lfirst_oid(cell);
		rte->relkind = get_rel_relkind(rte->relid);
		rte->rellockmode = AccessShareLock;
		rte->eref = makeAlias("cached", NIL);
		if (rte->relkind == RELKIND_COMPOSITE_TYPE)
			continue;
		LockRelationOid(rte->relid, AccessShareLock);
		statement->rtable = lappend(statement->rtable, rte);
	}
}

/* A statement to stand in for the plan, or NULL if the result is not there. */
static PlannedStmt *
skip_planning(Query *query, SfoptTicket ticket, ParamListInfo params)
{
	SfoptDigest key;
	SfoptResult *result = sfopt_result_key(&ticket.query_key, ticket.session, params, &key) ? sfopt_find_result(&key, GetActiveSnapshot(), false) : NULL;
	PlannedStmt *statement;
	Query flat = {0};

	if (result == NULL)
		return NULL;
	statement = makeNode(PlannedStmt);
	sfopt_keep_privilege_checks(&flat, query);
	sfopt_take_range_table(statement, &flat);

	/* Stock asks no privilege for a part that the planner drops, such as a CTE that nothing reads. */
	if (!sfopt_has_permissions(statement))
		return NULL;
	add_locks(statement, result->relations);

	statement->commandType = CMD_SELECT;
	statement->queryId = query->queryId;
	statement->canSetTag = query->canSetTag;
	statement->stmt_location = query->stmt_location;
	statement->stmt_len = query->stmt_len;
	statement->relationOids = result->relations;
	statement->dependsOnRole = true;
	statement->transientPlan = true; /* so that a prepared statement gets a real plan once there have been writes */
	statement->planTree = sfopt_make_result_plan(query->targetList, result);
	statement->planTree->total_cost = result->facts.cost; /* which is compared with a generic plan's */

	ticket.query = query;
	sfopt_attach_ticket(statement, &ticket);
	return statement;
}

/* For advise, whose plans never use the cache. */
static PlannedStmt *
plan_and_advise(planner_hook_type planner, Query *query, const char *text, int options, ParamListInfo params)
{
	Query *unplanned = copyObject(query);
	SfoptExamination examination = {.reason = sfopt_cache_has_memory ? NULL : lacks_memory()};
	PlannedStmt *statement;

	if (examination.reason == NULL)
		sfopt_examine_query(unplanned, &examination);
	statement = planner(query, text, options, params);
	if (examination.reason == NULL)
		sfopt_examine_plan(statement, &examination);
	sfopt_note_rewrite(unplanned, "result cache", examination.reason != NULL ? examination.reason : sfopt_check_transaction(GetActiveSnapshot()));
	return statement;
}

static PlannedStmt *
plan_with_ticket(planner_hook_type planner, Query *query, const char *text, int options, ParamListInfo params)
{
	Snapshot snapshot = ActiveSnapshotSet() ? GetActiveSnapshot() : NULL;
	bool is_usable = sfopt_check_transaction(snapshot) == NULL;
	SfoptHorizon horizon = is_usable ? sfopt_catch_up_with_ddl() : SFOPT_NO_HORIZON;
	SfoptExamination examination = {0};
	SfoptTicket ticket;
	PlannedStmt *statement;

	sfopt_examine_query(query, &examination);
	if (examination.reason != NULL)
		return planner(query, text, options, params);

	ticket = (SfoptTicket){
		.query_key = {sfopt_digest_trees(examination.trees), examination.params, copyObject(examination.session_values)},
		.is_grouped = query->hasAggs || query->groupClause != NIL,
		.session = sfopt_describe_session(),
		.options = options,
	};
	statement = is_usable && !(options & CURSOR_OPT_MUST_PLAN) ? skip_planning(query, ticket, params) : NULL;
	if (statement != NULL)
		return statement;

	statement = planner(query, text, options, params);
	sfopt_examine_plan(statement, &examination);
	if (examination.reason != NULL)
		return statement;
	ticket.relations = examination.relations;
	ticket.definitions = is_usable ? sfopt_definitions_version(ticket.relations, snapshot, horizon) : SFOPT_NO_VERSION;
	sfopt_attach_ticket(statement, &ticket);
	return statement;
}

/* Call only where sfopt is enabled and usable. */
PlannedStmt *
sfopt_plan_unless_cached(planner_hook_type planner, Query *query, const char *text, int options, ParamListInfo params)
{
	if (likely(!sfopt_use_cached_result) || query->commandType != CMD_SELECT || IsInParallelMode() ||
		(query->rtable == NIL && !query->hasSubLinks))
		return planner(query, text, options, params);
	if (sfopt_findings != NULL)
		return plan_and_advise(planner, query, text, options, params);
	if (!sfopt_cache_has_memory)
		(void) lacks_memory();
	else if (!is_for_cursor(options) && !RecoveryInProgress())
	{
		SfoptShape shape = sfopt_query_shape(query);
		bool is_quick = sfopt_is_quick(shape);
		PlannedStmt *statement = is_quick ? planner(query, text, options, params) : plan_with_ticket(planner, query, text, options, params);

		sfopt_hook_executor();
		sfopt_mark_shape(statement, shape, is_quick);
		return statement;
	}
	return planner(query, text, options, params);
}

/* The plan that was skipped.  It always has a ticket, if only one that stores nothing. */
PlannedStmt *
sfopt_plan_after_all(const SfoptTicket *skipped, const QueryDesc *run)
{
	PlannedStmt *statement = pg_plan_query(copyObject(skipped->query), run->sourceText, skipped->options | CURSOR_OPT_MUST_PLAN, run->params);
	SfoptTicket ticket = *skipped;

	ticket.query = NULL;
	if (!sfopt_read_ticket(statement, &ticket))
		sfopt_attach_ticket(statement, &ticket);
	return statement;
}
