/*
 * subplans.c
 *	  Finding out which nodes of a plan wait for its subplans.
 *
 * An InitPlan or a CTE hangs on the top node of its query, but runs inside the
 * first node that needs a value or the next row of it.  The instrumentation of
 * that node includes the subplan's work, and does not tell how much it is.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "insight/subplans.h"

/* The main plan or subplan that is running. */
typedef struct Frame
{
	PlanState *top;
	PlanState *last_caller;
} Frame;

typedef struct Watch
{
	MemoryContext memory;
	Frame frame;
	List *uses;
} Watch;

static Watch *watch;

static TupleTableSlot *run_subplan(PlanState *node);

static bool
is_running(const PlanState *node)
{
	return !INSTR_TIME_IS_ZERO(node->instrument->starttime);
}

static bool
find_innermost(PlanState *node, PlanState **innermost)
{
	if (node->ExecProcNode == run_subplan || !is_running(node))
		return false;
	*innermost = node;
	planstate_tree_walker(node, find_innermost, innermost);
	return true;
}

static SfoptSubplanUse *
find_use(const PlanState *subplan, Frame *frame)
{
	MemoryContext outer;
	SfoptSubplanUse *use;

	if (!is_running(frame->last_caller))
		frame->last_caller = frame->top;
	planstate_tree_walker(frame->last_caller, find_innermost, &frame->last_caller);
	for (int i = list_length(watch->uses); i-- > 0;)
	{
		use = list_nth(watch->uses, i);
		if (use->subplan == subplan && use->caller == frame->last_caller)
			return use;
	}

	outer = MemoryContextSwitchTo(watch->memory);
	use = palloc(sizeof(SfoptSubplanUse));
	*use = (SfoptSubplanUse){.subplan = subplan, .caller = frame->last_caller};
	watch->uses = lappend(watch->uses, use);
	MemoryContextSwitchTo(outer);
	return use;
}

/* Takes the place of the executor's own wrapper for an instrumented node. */
static TupleTableSlot *
run_subplan(PlanState *node)
{
	SfoptSubplanUse *use = find_use(node, &watch->frame);
	Frame outer = watch->frame;
	TupleTableSlot *slot;

	check_stack_depth();
	watch->frame = (Frame){node, node};
	sfopt_add_effort(&use->effort, sfopt_read_effort(node->instrument), -1);
	InstrStartNode(node->instrument);
	slot = node->ExecProcNodeReal(node);
	InstrStopNode(node->instrument, TupIsNull(slot) ? 0 : 1);
	sfopt_add_effort(&use->effort, sfopt_read_effort(node->instrument), 1);
	watch->frame = outer;
	return slot;
}

/*
 * Runs and finishes a plan that was started with timing, and returns its
 * SfoptSubplanUses.  The finish, where AFTER triggers fire, is measured apart.
 */
List *
sfopt_run_watching_subplans(QueryDesc *run, Instrumentation *finish)
{
	Watch *outer = watch;
	Watch own = {.memory = CurrentMemoryContext, .frame = {run->planstate, run->planstate}};
	ListCell *cell;

	foreach(cell, run->estate->es_subplanstates)
		if (lfirst(cell) != NULL)
			((PlanState *) lfirst(cell))->ExecProcNode = run_subplan;
	watch = &own;
	PG_TRY();
	{
		sfopt_executor_run(run);
		InstrStartNode(finish);
		ExecutorFinish(run);
		InstrStopNode(finish, 0);
	}
	PG_FINALLY();
	{
		watch = outer;
	}
	PG_END_TRY();
	return own.uses;
}
