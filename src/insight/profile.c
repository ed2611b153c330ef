/*
 * profile.c
 *	  sfopt.profile(): running a statement, undoing it, and telling what each of
 *	  its nodes did.
 *
 * Names and conditions come from EXPLAIN, so a profile shows no more than that
 * does.  A node's own effort is its total less that of the nodes it called.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "access.h"
#include "compat.h"
#include "insight/profile.h"
#include "insight/subplans.h"
#include "planner/delegation.h"
#include "statement.h"
#include "subtransaction.h"
#include "version.h"

#define INSTRUMENTS (INSTRUMENT_TIMER | INSTRUMENT_BUFFERS)

/* Goes through the executed plan and its EXPLAIN side by side. */
typedef struct Walk
{
	SfoptProfile *profile;
	List *subplans;		 /* the PlanStates of their top nodes */
	List *seen_subplans; /* one that several nodes share is listed under the first */
	SfoptProfileNode *parent;
	JsonbContainer *siblings;
	uint32 next_sibling;
} Walk;

static JsonbValue *
find_field(JsonbContainer *object, const char *name)
{
	return getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL);
}

/* NULL unless EXPLAIN gives the node a string of that name. */
char *
sfopt_profile_attribute(const SfoptProfileNode *node, const char *name)
{
	const JsonbValue *value = find_field(&node->attributes->root, name);

	return value != NULL && value->type == jbvString ? pnstrdup(value->val.string.val, value->val.string.len) : NULL;
}

static char *
first_attribute(const SfoptProfileNode *node, const char *const *names)
{
	char *value = NULL;

	while (value == NULL && *names != NULL)
		value = sfopt_profile_attribute(node, *names++);
	return value;
}

/* The table whose rows a node reads, or InvalidOid. */
Oid
sfopt_scanned_table(const SfoptProfile *profile, const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_SampleScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
		case T_ForeignScan:
		case T_CustomScan:
			return ((const Scan *) plan)->scanrelid > 0 ? rt_fetch(((const Scan *) plan)->scanrelid, profile->plan->rtable)->relid : InvalidOid;
		default:
			return InvalidOid;
	}
}

/* The processes under a Gather work at once, and it waits for the slowest. */
static double
longest_process_seconds(const PlanState *state)
{
	const WorkerInstrumentation *workers = state->worker_instrument;
	double leader = sfopt_read_effort(state->instrument).seconds;
	double longest = 0;

	for (int i = 0; workers != NULL && i < workers->num_workers; i++)
	{
		leader -= workers->instrument[i].total;
		longest = Max(longest, workers->instrument[i].total);
	}
	return Max(leader, longest);
}

static void
attach_to_parent(SfoptProfileNode *node, const PlanState *state, bool is_subplan)
{
	SfoptProfileNode *parent = node->parent;
	SfoptEffort effort = node->total.effort;

	if (!is_subplan)
	{
		parent->inputs = lappend(parent->inputs, node);
		parent->input_rows += node->total.output_rows;
		if (IsA(parent->plan, Gather) || IsA(parent->plan, GatherMerge))
			effort.seconds = longest_process_seconds(state);
	}
	sfopt_add_effort(&parent->own, effort, -1);
}

static SfoptProfileNode *
make_node(Walk *walk, const PlanState *state, JsonbValue *explained)
{
	SfoptProfileNode *node = palloc0(sizeof(SfoptProfileNode));

	walk->profile->nodes = lappend(walk->profile->nodes, node);
	node->id = list_length(walk->profile->nodes);
	node->parent = walk->parent;
	node->plan = state->plan;
	node->attributes = DatumGetJsonbP(DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(JsonbValueToJsonb(explained)), CStringGetTextDatum("Plans")));
	node->name = first_attribute(node, (const char *[]){IsA(state, ModifyTableState) ? "Operation" : "Custom Plan Provider", "Node Type", NULL});
	node->relation = first_attribute(node, (const char *[]){"Relation Name", "Index Name", "CTE Name", "Function Name", NULL});
	node->total = sfopt_read_operator(state);
	node->own = node->total.effort;
	return node;
}

static bool
add_node(PlanState *state, Walk *walk)
{
	bool is_subplan = list_member_ptr(walk->subplans, state);
	JsonbValue *explained;
	JsonbValue *children;
	SfoptProfileNode *node;
	Walk inner;

	if (is_subplan && list_member_ptr(walk->seen_subplans, state))
		return false;
	if (is_subplan)
		walk->seen_subplans = lappend(walk->seen_subplans, state);
	explained = walk->siblings != NULL ? getIthJsonbValueFromContainer(walk->siblings, walk->next_sibling++) : NULL;
	if (explained == NULL)
		elog(ERROR, "EXPLAIN lacks plan node %d", state->plan->plan_node_id);
	if (walk->parent == NULL)
		explained = find_field(explained->val.binary.data, "Plan");
	node = make_node(walk, state, explained);
	if (walk->parent != NULL)
		attach_to_parent(node, state, is_subplan);

	children = find_field(explained->val.binary.data, "Plans");
	inner = (Walk){walk->profile, walk->subplans, walk->seen_subplans, node, children != NULL ? children->val.binary.data : NULL, 0};
	planstate_tree_walker(state, add_node, &inner);
	walk->seen_subplans = inner.seen_subplans;

	/* The children of a table's scan only tell it where to look. */
	if (node->inputs == NIL || OidIsValid(sfopt_scanned_table(walk->profile, node->plan)))
		node->input_rows = node->total.output_rows + node->total.filtered_rows;
	return false;
}

static bool
find_delegated_scans(PlanState *state, List **scans)
{
	if (sfopt_is_delegated_scan(state->plan))
		*scans = list_append_unique_ptr(*scans, state);
	return planstate_tree_walker(state, find_delegated_scans, scans);
}

/* A delegated scan would add the plans of other servers, in whichever format the last EXPLAIN statement had. */
static void
print_local_plan(ExplainState *es, QueryDesc *run)
{
	List *scans = NIL;
	List *originals = NIL;
	ListCell *cell;
	ListCell *original;

	find_delegated_scans(run->planstate, &scans);
	foreach(cell, scans)
	{
		CustomScanState *scan = lfirst(cell);
		CustomExecMethods *silent = memcpy(palloc(sizeof(*silent)), scan->methods, sizeof(*silent));

		originals = lappend(originals, unconstify(CustomExecMethods *, scan->methods));
		silent->ExplainCustomScan = NULL;
		scan->methods = silent;
	}
	ExplainPrintPlan(es, run);
	forboth(cell, scans, original, originals)
		((CustomScanState *) lfirst(cell))->methods = lfirst(original);
}

static Jsonb *
explain(QueryDesc *run)
{
	ExplainState *es = NewExplainState();

	es->format = EXPLAIN_FORMAT_JSON;

	/* For a MERGE into several tables, the server's JSON is not valid with its counts in it. */
	es->analyze = run->plannedstmt->commandType != CMD_MERGE && !run->plannedstmt->hasModifyingCTE;

	/* The walk meets even a Gather that was only added to test the server. */
	if (IsA(run->planstate, GatherState))
		((Gather *) run->planstate->plan)->invisible = false;
	ExplainBeginOutput(es);
	ExplainOpenGroup("Query", NULL, true, es);
	print_local_plan(es, run);
	ExplainCloseGroup("Query", NULL, true, es);
	ExplainEndOutput(es);
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(es->str->data)));
}

/* So far, all of a subplan's effort has been taken from the node that it is listed under. */
static void
charge_caller(const SfoptProfile *profile, const SfoptSubplanUse *use)
{
	ListCell *cell;

	foreach(cell, profile->nodes)
	{
		SfoptProfileNode *node = lfirst(cell);

		if (node->plan == use->subplan->plan)
			sfopt_add_effort(&node->parent->own, use->effort, 1);
		if (node->plan == use->caller->plan)
			sfopt_add_effort(&node->own, use->effort, -1);
	}
}

static void
settle_effort(SfoptProfileNode *node)
{
	SfoptEffort *own = &node->own;

	/* A join that rewinds its inner side writes out the last page of that side's file. */
	if (IsA(node->plan, NestLoop) || IsA(node->plan, MergeJoin))
	{
		SfoptProfileNode *inner = lsecond(node->inputs);

		if (inner->own.pages_spilled > 0)
		{
			inner->own.pages_spilled += own->pages_spilled;
			own->pages_spilled = 0;
		}
	}
	*own = (SfoptEffort){Max(own->seconds, 0), Max(own->pages_hit, 0), Max(own->pages_read, 0), Max(own->pages_spilled, 0)};
}

/*
 * Plans a statement that is to run in a subtransaction that will be undone, and
 * sets a snapshot.  Memory is then the subtransaction's, so an error frees it.
 */
PlannedStmt *
sfopt_begin_trial(const Query *query, const char *sql)
{
	List *findings;
	PlannedStmt *plan;

	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
	sfopt_set_for_now("sfopt.use_cached_result", "off");
	plan = sfopt_plan_statement(query, sql, &findings);
	MemoryContextSwitchTo(CurTransactionContext);
	return plan;
}

static void
measure(void *arg)
{
	SfoptProfile *profile = arg;
	MemoryContext caller = CurrentMemoryContext;
	Instrumentation *finish = InstrAlloc(1, INSTRUMENTS, false);
	QueryDesc *run;
	Jsonb *explained;
	List *uses;
	ListCell *cell;

	profile->plan = sfopt_begin_trial(profile->query, profile->sql);
	run = CreateQueryDesc(profile->plan, profile->sql, GetActiveSnapshot(), InvalidSnapshot, None_Receiver, NULL, NULL, INSTRUMENTS);
	ExecutorStart(run, 0);
	uses = sfopt_run_watching_subplans(run, finish);
	profile->took_xid = TransactionIdIsValid(GetCurrentTransactionIdIfAny());
	explained = explain(run);

	MemoryContextSwitchTo(caller);
	add_node(run->planstate, &(Walk){.profile = profile, .subplans = run->estate->es_subplanstates, .siblings = &explained->root});
	sfopt_add_effort(&((SfoptProfileNode *) linitial(profile->nodes))->own, sfopt_read_effort(finish), 1);
	foreach(cell, uses)
		charge_caller(profile, lfirst(cell));
	foreach(cell, profile->nodes)
		settle_effort(lfirst(cell));
	sfopt_end_statement(run);
}

SfoptProfile *
sfopt_run_profile(const Query *query, const char *sql)
{
	SfoptProfile *profile = palloc(sizeof(SfoptProfile));
	ErrorData *error;

	*profile = (SfoptProfile){.query = query, .sql = sql};
	error = sfopt_attempt(measure, profile, SFOPT_UNDO);
	if (error != NULL)
		ReThrowError(error);
	return profile;
}

static NullableDatum
quotient(double dividend, double divisor)
{
	return (NullableDatum){Float8GetDatum(divisor > 0 ? dividend / divisor : 0), divisor <= 0};
}

static void
add_row(ReturnSetInfo *result, const SfoptProfileNode *node, double all_seconds)
{
	const SfoptOperator *total = &node->total;
	int64 pages = node->own.pages_hit + node->own.pages_read;

	/* The executor does not count what these two put out. */
	bool is_uncounted = IsA(node->plan, BitmapAnd) || IsA(node->plan, BitmapOr);
	NullableDatum columns[] = {
		{Int32GetDatum(node->id), false},
		{Int32GetDatum(node->parent != NULL ? node->parent->id : 0), node->parent == NULL},
		sfopt_nullable_text(node->name),
		sfopt_nullable_text(node->relation),
		{Int64GetDatum((int64) total->loops), false},
		{Int64GetDatum((int64) node->input_rows), false},
		{Int64GetDatum((int64) total->output_rows), is_uncounted},
		quotient(total->output_rows, is_uncounted ? 0 : node->input_rows),
		{Float8GetDatum(1000 * node->own.seconds), false},
		quotient(100 * node->own.seconds, all_seconds),
		{Int64GetDatum(pages * BLCKSZ), false},
		quotient(100 * (double) node->own.pages_hit, (double) pages),
		{Int64GetDatum(node->own.pages_spilled * BLCKSZ), false},
		{Int64GetDatum(total->zones_scanned), !total->has_zones},
		{Int64GetDatum(total->zones_total), !total->has_zones},
		{JsonbPGetDatum(node->attributes), false},
	};

	sfopt_return_row(result, columns, lengthof(columns));
}

SFOPT_FUNCTION(sfopt_profile)
{
	const char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	const SfoptProfile *profile;
	double all_seconds = 0;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	profile = sfopt_run_profile(sfopt_analyze_statement(sql, false), sql);
	foreach(cell, profile->nodes)
		all_seconds += ((SfoptProfileNode *) lfirst(cell))->own.seconds;
	foreach(cell, profile->nodes)
		add_row((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell), all_seconds);
	return (Datum) 0;
}
