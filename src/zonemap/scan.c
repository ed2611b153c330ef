/*
 * scan.c
 *	  SfoptZoneScan, a heap scan that leaves out what a zone map rules out.
 *
 * Beneath sfopt's own nodes it is read in batches.  Other parents get buffer
 * tuples, and may stop early.  For them only the quals that cannot fail run on
 * batches, and the rest run on each row when it is asked for.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/parallel.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "pgstat.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "version.h"
#include "zonemap/method.h"
#include "zonemap/ordered.h"
#include "zonemap/scan.h"

/* What a join key takes as a value, a range and a hash. */
#define JOIN_KEY_BYTES 64

typedef struct SharedScan
{
	SfoptBlockSupply supply;
	pg_atomic_uint64 fates[SFOPT_ZONE_FATES];
} SharedScan;

typedef struct ZoneScan
{
	SfoptHeapScan heap;
	Relation index;
	ExprState *all_quals;
	SfoptZoneOrder order; /* the key is NULL if there is none */
	int64 fates[SFOPT_ZONE_FATES];

	/* From the first need on, as a query can have thousands of partitions that it never reads. */
	SfoptOperands operands;
	SfoptPredicate *predicate; /* its terms are those of the quals, then those of the join keys */
	List *operand_states;
	SfoptInquiry *inquiry;
	SfoptZoneWalk *walk;
	SfoptOrderedScan *ordered;
	bool finished;

	/* When it returns rows. */
	SfoptScratch *scratch;
	bool has_row_quals;
	const SfoptAddress *addresses;
	int naddresses;
	HeapTupleData tuple;
} ZoneScan;

#define scan_of(pointer) ((ZoneScan *) ((char *) (pointer) -offsetof(ZoneScan, operands)))
#define scan_plan(scan) ((CustomScan *) (scan)->heap.css.ss.ps.plan)
#define scan_private(scan, index) list_nth(scan_plan(scan)->custom_private, index)
#define query_memory(scan) ((scan)->heap.css.ss.ps.state->es_query_cxt)

static bool
evaluate_operand(SfoptOperands *operands, Expr *expr, NullableDatum *result)
{
	ZoneScan *scan = scan_of(operands);
	ExprState *state = NULL;
	ListCell *cell;

	if (IsA(expr, Const))
	{
		*result = (NullableDatum){((Const *) expr)->constvalue, ((Const *) expr)->constisnull};
		return true;
	}
	foreach(cell, scan->operand_states)
		if (((ExprState *) lfirst(cell))->expr == expr)
			state = lfirst(cell);
	if (state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(query_memory(scan));

		/* Without a parent there is no JIT, whose context would belong to the guard's subtransaction. */
		state = ExecInitExprWithParams(expr, operands->estate->es_param_list_info);
		scan->operand_states = lappend(scan->operand_states, state);
		MemoryContextSwitchTo(caller);
	}
	result->value = ExecEvalExpr(state, scan->heap.css.ss.ps.ps_ExprContext, &result->isnull);
	return true;
}

/* Runs the child plan of a term to its end, unless its keys outgrow the memory limit. */
static bool
collect_keys(SfoptOperands *operands, const SfoptTerm *term, Datum **values, int *count)
{
	ZoneScan *scan = scan_of(operands);
	MemoryContext memory = CurrentMemoryContext;
	int position = list_length(scan_plan(scan)->scan.plan.qual);
	Size limit = Min(get_hash_memory_limit(), MaxAllocSize);
	Size used = 0;
	int capacity = 64;
	PlanState *child;
	Form_pg_attribute type;

	while (list_nth(scan->predicate->terms, position) != term)
		position++;
	child = list_nth(scan->heap.css.custom_ps, position - list_length(scan_plan(scan)->scan.plan.qual));
	type = TupleDescAttr(ExecGetResultType(child), 0);
	*values = palloc(capacity * sizeof(Datum));
	for (*count = 0; used <= limit;)
	{
		TupleTableSlot *slot;
		Datum value;
		bool isnull;

		MemoryContextSwitchTo(query_memory(scan));
		slot = ExecProcNode(child);
		MemoryContextSwitchTo(memory);
		if (TupIsNull(slot))
			return true;
		value = slot_getattr(slot, 1, &isnull);
		if (isnull)
			continue;
		if (*count == capacity)
			*values = repalloc(*values, (capacity *= 2) * sizeof(Datum));
		value = type->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value)) : datumCopy(value, type->attbyval, type->attlen);
		(*values)[(*count)++] = value;
		used += JOIN_KEY_BYTES + datumGetSize(value, type->attbyval, type->attlen);
	}
	return false;
}

static SfoptPredicate *
get_predicate(ZoneScan *scan)
{
	const CustomScan *plan = scan_plan(scan);
	SfoptPredicate *predicate = scan->predicate;
	MemoryContext caller;
	ListCell *cell;

	if (predicate != NULL)
		return predicate;
	caller = MemoryContextSwitchTo(query_memory(scan));
	scan->operands = (SfoptOperands){evaluate_operand, collect_keys, scan->heap.css.ss.ps.state};
	predicate = sfopt_predicate_create(sfopt_zonemap_open(scan->index), plan->scan.scanrelid, &scan->operands);
	foreach(cell, plan->scan.plan.qual)
		predicate->terms = lappend(predicate->terms, list_member_int(scan_private(scan, SFOPT_ZONE_BARRED), foreach_current_index(cell)) ?
														 sfopt_term_unknown() :
														 sfopt_term_compile(predicate, lfirst(cell)));
	for (int i = 0; i < list_length(plan->custom_plans); i++)
	{
		SfoptTerm *term = sfopt_term_compile(predicate, list_nth(plan->custom_exprs, i));

		term->kind = term->kind == SFOPT_TERM_COMPARISON ? SFOPT_TERM_JOIN_KEYS : SFOPT_TERM_UNKNOWN;
		predicate->terms = lappend(predicate->terms, term);
	}
	MemoryContextSwitchTo(caller);
	return scan->predicate = predicate;
}

static bool
next_run(SfoptHeapScan *heap, SfoptBlockRun *run)
{
	ZoneScan *scan = (ZoneScan *) heap;

	if (scan->ordered != NULL)
		return sfopt_ordered_next_run(scan->ordered, run);
	if (scan->walk == NULL && !scan->finished)
	{
		MemoryContext caller = MemoryContextSwitchTo(query_memory(scan));

		pgstat_count_index_scan(scan->index);
		scan->walk = sfopt_walk_begin(get_predicate(scan), heap->css.ss.ss_currentRelation, scan->inquiry, scan->fates);
		MemoryContextSwitchTo(caller);
	}
	if (scan->walk != NULL && !sfopt_walk_next(scan->walk, sfopt_heap_scan_supply(heap), run))
	{
		sfopt_walk_end(scan->walk);
		scan->walk = NULL;
		scan->finished = true;
	}
	return !scan->finished;
}

static bool
is_fallible(Oid function, void *context)
{
	return !get_func_leakproof(function);
}

static bool
has_fallible_call(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, is_fallible, NULL) || expression_tree_walker(node, has_fallible_call, NULL));
}

/* The test for leaks knows which kinds of node are harmless, but overlooks a call that reads no column. */
static bool
cannot_fail(Node *qual)
{
	return sfopt_is_batchable(qual) && !contain_leaked_vars(qual) && !has_fallible_call(qual, NULL);
}

static SfoptFilter *
compile_filter(SfoptHeapScan *heap, SfoptEvaluator *evaluator, Bitmapset **columns)
{
	ZoneScan *scan = (ZoneScan *) heap;
	SfoptPredicate *predicate = get_predicate(scan);
	List *quals = heap->css.ss.ps.plan->qual;
	List *filters = NIL;
	ListCell *cell;

	foreach(cell, predicate->terms)
	{
		SfoptTerm *term = lfirst(cell);
		Expr *qual = foreach_current_index(cell) < list_length(quals) ? list_nth(quals, foreach_current_index(cell)) : NULL;
		SfoptFilter *exact = scan->has_row_quals && qual != NULL && !cannot_fail((Node *) qual) ? NULL : sfopt_filter_compile(evaluator, qual, 0);
		SfoptFilter *filter = sfopt_term_filter(predicate, term, exact);

		if (exact != NULL)
			*columns = sfopt_expr_columns((Node *) qual, *columns);
		if (filter != exact)
			*columns = bms_add_member(*columns, term->track->attribute - 1);
		if (filter != NULL)
			filters = lappend(filters, filter);
	}
	return sfopt_filter_all(filters);
}

static bool
passes_quals(ScanState *node, TupleTableSlot *slot)
{
	ExprContext *econtext = node->ps.ps_ExprContext;

	econtext->ecxt_scantuple = slot;
	return ExecQualAndReset(((ZoneScan *) node)->all_quals, econtext);
}

static bool
read_addresses(ZoneScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->scratch->memory);
	SfoptBatch batch = {0};

	sfopt_scratch_reset(scan->scratch);
	if (!scan->finished || scan->heap.pages != NULL)
		scan->addresses = sfopt_heap_scan_next(&scan->heap, scan->scratch, NULL, &batch);
	scan->naddresses = batch.nrows;
	MemoryContextSwitchTo(caller);
	return scan->heap.pages != NULL;
}

static TupleTableSlot *
next_tuple(ScanState *node)
{
	ZoneScan *scan = (ZoneScan *) node;
	TupleTableSlot *slot = node->ss_ScanTupleSlot;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		while (scan->naddresses == 0)
			if (!read_addresses(scan))
				return ExecClearTuple(slot);
		scan->naddresses--;
		sfopt_pages_store(scan->heap.pages, *scan->addresses++, &scan->tuple, slot);
		if (!scan->has_row_quals || scan->heap.pages->all_pass || passes_quals(node, slot))
			return slot;
		InstrCountFiltered1(node, 1);
	}
}

static TupleTableSlot *
next_ordered_tuple(ScanState *node)
{
	ZoneScan *scan = (ZoneScan *) node;
	ItemPointerData tid;

	if (scan->ordered == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(query_memory(scan));

		pgstat_count_index_scan(scan->index);
		scan->ordered = sfopt_ordered_begin(get_predicate(scan), &scan->order, &scan->heap, scan->scratch, scan->fates);
		MemoryContextSwitchTo(caller);
	}
	while (sfopt_ordered_next(scan->ordered, &tid))
		if (table_tuple_fetch_row_version(node->ss_currentRelation, &tid, node->ps.state->es_snapshot, node->ss_ScanTupleSlot))
			return node->ss_ScanTupleSlot;
	return ExecClearTuple(node->ss_ScanTupleSlot);
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	ZoneScan *scan = (ZoneScan *) node;
	ListCell *cell;

	if (unlikely(scan->scratch == NULL))
	{
		scan->scratch = sfopt_scratch_create(node->ss.ps.state);
		foreach(cell, node->ss.ps.plan->qual)
			scan->has_row_quals |= scan->order.key == NULL && !cannot_fail(lfirst(cell));
	}
	return ExecScan(&node->ss, scan->order.key != NULL ? next_ordered_tuple : next_tuple, passes_quals);
}

/* The server has compiled the expressions for a virtual slot. */
static void
use_buffer_slot(ZoneScan *scan, EState *estate)
{
	ScanState *state = &scan->heap.css.ss;

	state->ps.subPlan = NIL;
	ExecInitScanTupleSlot(estate, state, RelationGetDescr(state->ss_currentRelation), &TTSOpsBufferHeapTuple);
	ExecAssignScanProjectionInfo(state);
	scan->all_quals = ExecInitQual(state->ps.plan->qual, &state->ps);
	state->ps.qual = NULL;
}

static void
begin(CustomScanState *node, EState *estate, int eflags)
{
	ZoneScan *scan = (ZoneScan *) node;
	CustomScan *plan = scan_plan(scan);
	List *order = scan_private(scan, SFOPT_ZONE_ORDER);
	ListCell *cell;

	sfopt_heap_scan_begin(node, estate, eflags);
	use_buffer_slot(scan, estate);
	scan->index = index_open(linitial_oid(scan_private(scan, SFOPT_ZONE_INDEX)), exec_rt_fetch(plan->scan.scanrelid, estate)->rellockmode);
	foreach(cell, plan->custom_plans)
		node->custom_ps = lappend(node->custom_ps, ExecInitNode(lfirst(cell), estate, eflags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK)));

	scan->heap.offers_batches = order == NIL && sfopt_is_batchable((Node *) list_make2(plan->scan.plan.qual, scan->heap.outputs));
	scan->heap.quals = NIL;
	scan->heap.expected_blocks = intVal(scan_private(scan, SFOPT_ZONE_PAGES));
	scan->heap.next_run = next_run;
	scan->heap.compile_filter = compile_filter;
	if (order != NIL)
	{
		scan->order = (SfoptZoneOrder){llast(plan->custom_exprs), linitial_oid(order), lsecond_oid(order), lthird_oid(order)};
		scan->heap.outputs = list_make1(scan->order.key);
	}
}

/* From now on, zones that can answer all of the questions do so instead of giving their rows. */
void
sfopt_zone_scan_ask(SfoptHeapScan *heap, List *questions, SfoptAnswerReceiver receive, void *arg)
{
	ZoneScan *scan = (ZoneScan *) heap;

	if (!sfopt_is_zone_plan(heap->css.ss.ps.plan))
		return;
	scan->inquiry = sfopt_inquiry_create(get_predicate(scan), questions, heap->outputs);
	if (scan->inquiry != NULL)
	{
		scan->inquiry->receive = receive;
		scan->inquiry->arg = arg;
	}
}

static void
stop(ZoneScan *scan)
{
	sfopt_heap_scan_rescan(&scan->heap.css);
	if (scan->walk != NULL)
		sfopt_walk_end(scan->walk);
	if (scan->ordered != NULL)
		sfopt_ordered_end(scan->ordered);
	scan->walk = NULL;
	scan->ordered = NULL;
	scan->naddresses = 0;
	scan->finished = false;
}

static void
rescan(CustomScanState *node)
{
	ZoneScan *scan = (ZoneScan *) node;
	ListCell *cell;

	ExecScanReScan(&node->ss);
	stop(scan);
	if (node->ss.ps.chgParam == NULL || scan->predicate == NULL)
		return;
	sfopt_predicate_reset(scan->predicate);
	foreach(cell, node->custom_ps)
	{
		UpdateChangedParamSet(lfirst(cell), node->ss.ps.chgParam);
		ExecReScan(lfirst(cell));
	}
}

static void
end(CustomScanState *node)
{
	ListCell *cell;

	stop((ZoneScan *) node);
	foreach(cell, node->custom_ps)
		ExecEndNode(lfirst(cell));
	index_close(((ZoneScan *) node)->index, NoLock);
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SharedScan);
}

static void
initialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	sfopt_heap_scan_share(node, context, shared);
	for (int fate = 0; fate < SFOPT_ZONE_FATES; fate++)
		pg_atomic_init_u64(&((SharedScan *) shared)->fates[fate], 0);
}

/*
 * Workers hand their counts to the leader, as the shared memory is about to go
 * away.  A scan that each worker does whole has none, and uses two counters of
 * the instrumentation that EXPLAIN ignores for a custom scan.
 */
static void
detach_shared(CustomScanState *node)
{
	ZoneScan *scan = (ZoneScan *) node;
	SharedScan *shared = (SharedScan *) scan->heap.shared;

	if (IsParallelWorker() && !node->ss.ps.plan->parallel_aware && node->ss.ps.instrument != NULL)
	{
		node->ss.ps.instrument->ntuples2 = (double) scan->fates[SFOPT_ZONES_TOTAL];
		node->ss.ps.instrument->nfiltered2 = (double) scan->fates[SFOPT_ZONES_SCANNED];
	}
	for (int fate = 0; shared != NULL && fate < SFOPT_ZONE_FATES; fate++)
	{
		if (IsParallelWorker())
			pg_atomic_fetch_add_u64(&shared->fates[fate], scan->fates[fate]);
		else
			scan->fates[fate] += (int64) pg_atomic_read_u64(&shared->fates[fate]);
	}
	scan->heap.shared = NULL;
}

/* Sets a count for each SfoptZoneFate, over all loops and workers. */
void
sfopt_zone_scan_fates(const PlanState *node, int64 *fates)
{
	memcpy(fates, ((const ZoneScan *) node)->fates, SFOPT_ZONE_FATES * sizeof(int64));
	if (node->worker_instrument == NULL)
		return;
	fates[SFOPT_ZONES_TOTAL] += (int64) node->instrument->ntuples2;
	fates[SFOPT_ZONES_SCANNED] += (int64) node->instrument->nfiltered2;
	fates[SFOPT_ZONES_PRUNED] += (int64) (node->instrument->ntuples2 - node->instrument->nfiltered2);
}

static char *
describe_order(const SfoptZoneOrder *order, List *context, ExplainState *es)
{
	const char *nulls = order->nulls_first ? " NULLS FIRST" : " NULLS LAST";

	return psprintf("%s%s%s", deparse_expression((Node *) order->key, context, es->verbose, false),
					order->descending ? " DESC" : "", order->nulls_first == order->descending ? "" : nulls);
}

static void
explain(CustomScanState *node, List *ancestors, ExplainState *es)
{
	static const char *const labels[SFOPT_ZONE_FATES] = {"Zones Total", "Zones Pruned", "Zones Scanned", "Zones Answered"};
	ZoneScan *scan = (ZoneScan *) node;
	List *context = set_deparse_context_plan(es->deparse_cxt, node->ss.ps.plan, ancestors);
	List *join_keys = NIL;
	int64 fates[SFOPT_ZONE_FATES];

	ExplainPropertyText("Zone Map", RelationGetRelationName(scan->index), es);
	for (int i = 0; i < list_length(node->custom_ps); i++)
		join_keys = lappend(join_keys, deparse_expression(linitial(list_nth_node(OpExpr, scan_plan(scan)->custom_exprs, i)->args),
														  context, es->verbose, false));
	if (join_keys != NIL)
		ExplainPropertyList("Join Key", join_keys, es);
	if (scan->order.key != NULL)
		ExplainPropertyText("Order By", describe_order(&scan->order, context, es), es);
	sfopt_zone_scan_fates(&node->ss.ps, fates);
	for (int fate = 0; es->analyze && fate < SFOPT_ZONE_FATES; fate++)
		ExplainPropertyInteger(labels[fate], NULL, fates[fate], es);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "SfoptZoneScan",
	.BeginCustomScan = begin,
	.ExecCustomScan = next_row,
	.EndCustomScan = end,
	.ReScanCustomScan = rescan,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = sfopt_heap_scan_share,
	.InitializeWorkerCustomScan = sfopt_heap_scan_attach,
	.ShutdownCustomScan = detach_shared,
	.ExplainCustomScan = explain,
};

static Node *
create_state(CustomScan *plan)
{
	ZoneScan *scan = (ZoneScan *) newNode(sizeof(ZoneScan), T_CustomScanState);

	sfopt_check_worker();
	scan->heap.css.methods = &exec_methods;
	return (Node *) scan;
}

const CustomScanMethods sfopt_zone_scan_methods = {
	.CustomName = "SfoptZoneScan",
	.CreateCustomScanState = create_state,
};

bool
sfopt_is_zone_plan(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &sfopt_zone_scan_methods;
}

void
sfopt_zonemap_init(void)
{
	sfopt_zonemap_define_options();
	RegisterCustomScanMethods(&sfopt_zone_scan_methods);
}
