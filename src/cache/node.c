/*
 * node.c
 *	  The SfoptCachedResult node, and the ticket that it carries from planning to execution.
 *
 * For a hit the node is the whole plan.  A PlannedStmt has no field for an extension,
 * so the ticket travels in such a node too, as a last subplan that nothing calls.
 * That leaves the plan proper as it would be without the cache.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "cache/node.h"
#include "compat.h"
#include "history/history.h"

/* The items of a ticket's custom_private. */
typedef enum TicketIndex
{
	TICKET_SCALARS,
	TICKET_PARAMS,
	TICKET_SESSION_VALUES,
	TICKET_SESSION,
	TICKET_RELATIONS,
	TICKET_QUERY,
} TicketIndex;

/* As a bytea. */
typedef struct Scalars
{
	int32 header;
	int options;
	SfoptVersion definitions;
	SfoptDigest trees;
	bool is_grouped;
} Scalars;

static const CustomExecMethods exec_methods;

static bool
is_cache_node(const Plan *plan)
{
	return plan != NULL && IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &sfopt_cached_result_methods;
}

void
sfopt_attach_ticket(PlannedStmt *statement, const SfoptTicket *ticket)
{
	CustomScan *carrier = makeNode(CustomScan);
	Scalars *scalars = palloc(sizeof(Scalars));

	*scalars = (Scalars){0, ticket->options, ticket->definitions, ticket->query_key.trees, ticket->is_grouped};
	SET_VARSIZE(scalars, sizeof(Scalars));
	carrier->methods = &sfopt_cached_result_methods;
	carrier->custom_private = lappend(list_make5(makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(scalars), false, false),
												 ticket->query_key.params, ticket->query_key.session_values,
												 makeString(ticket->session), ticket->relations),
									  ticket->query);
	statement->subplans = lappend(statement->subplans, carrier);
}

/* False if the statement has none. */
bool
sfopt_read_ticket(const PlannedStmt *statement, SfoptTicket *ticket)
{
	const List *items;
	const Scalars *scalars;

	if (statement->subplans == NIL || !is_cache_node(llast(statement->subplans)))
		return false;
	items = llast_node(CustomScan, statement->subplans)->custom_private;
	scalars = (const Scalars *) DatumGetPointer(list_nth_node(Const, items, TICKET_SCALARS)->constvalue);
	*ticket = (SfoptTicket){
		.query_key = {scalars->trees, list_nth(items, TICKET_PARAMS), list_nth(items, TICKET_SESSION_VALUES)},
		.is_grouped = scalars->is_grouped,
		.session = strVal(list_nth(items, TICKET_SESSION)),
		.relations = list_nth(items, TICKET_RELATIONS),
		.definitions = scalars->definitions,
		.query = list_nth(items, TICKET_QUERY),
		.options = scalars->options,
	};
	return true;
}

/* The targets may be those of the query or of its plan.  Planning can narrow a typmod, so those come from the result. */
Plan *
sfopt_make_result_plan(const List *targets, const SfoptResult *result)
{
	CustomScan *scan = makeNode(CustomScan);
	Plan *plan = &scan->scan.plan;
	ListCell *target;
	ListCell *typmod;

	/* Junk columns come last. */
	forboth(target, targets, typmod, result->typmods)
	{
		TargetEntry *output = flatCopyTargetEntry(lfirst(target));
		Const *value = makeNullConst(exprType((Node *) output->expr), lfirst_int(typmod), exprCollation((Node *) output->expr));
		TargetEntry *column = makeTargetEntry((Expr *) value, output->resno, output->resname, false);

		output->expr = (Expr *) makeVarFromTargetEntry(INDEX_VAR, column);
		scan->custom_scan_tlist = lappend(scan->custom_scan_tlist, column);
		plan->targetlist = lappend(plan->targetlist, output);
	}
	scan->methods = &sfopt_cached_result_methods;
	plan->plan_rows = (double) result->facts.nrows;
	return plan;
}

/* The node of a hit, or else the one with the ticket.  NULL if there is neither. */
SfoptCacheState *
sfopt_cache_state(const QueryDesc *run)
{
	const List *subplans = run->estate->es_subplanstates;
	PlanState *state = subplans != NIL ? llast(subplans) : run->planstate;

	return state != NULL && is_cache_node(state->plan) ? (SfoptCacheState *) state : NULL;
}

static void
begin_node(CustomScanState *node, EState *estate, int flags)
{
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	SfoptCacheState *state = (SfoptCacheState *) node;
	MinimalTuple row;

	CHECK_FOR_INTERRUPTS();
	if (state->result == NULL)
		elog(ERROR, "the result cache's executor hook was bypassed");
	if (state->offset == 0)
		sfopt_history_note_cache_hit();
	if (state->offset == state->result->rows_size)
		return NULL;
	row = (MinimalTuple) (state->result->rows + state->offset);
	state->offset += MAXALIGN(row->t_len);
	ExecForceStoreMinimalTuple(row, node->ss.ss_ScanTupleSlot, false);
	return node->ss.ss_ScanTupleSlot;
}

static void
rescan_node(CustomScanState *node)
{
	((SfoptCacheState *) node)->offset = 0;
}

/* The substitute is about to be freed with the executor's memory. */
static void
end_node(CustomScanState *node)
{
	SfoptCacheState *state = (SfoptCacheState *) node;

	if (state->run != NULL)
		state->run->plannedstmt = state->original;
}

static Node *
create_state(CustomScan *plan)
{
	SfoptCacheState *state = (SfoptCacheState *) newNode(sizeof(SfoptCacheState), T_CustomScanState);

	state->css.methods = &exec_methods;
	return (Node *) state;
}

const CustomScanMethods sfopt_cached_result_methods = {
	.CustomName = "SfoptCachedResult",
	.CreateCustomScanState = create_state,
};

static const CustomExecMethods exec_methods = {
	.CustomName = "SfoptCachedResult",
	.BeginCustomScan = begin_node,
	.ExecCustomScan = next_row,
	.EndCustomScan = end_node,
	.ReScanCustomScan = rescan_node,
};
