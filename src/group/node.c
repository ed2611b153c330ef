/*
 * node.c
 *	  The executor callbacks of all plan nodes that group their input.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/ruleutils.h"

#include "group/node.h"
#include "version.h"

static List *
input_targetlist(const SfoptNode *node)
{
	return outerPlan(sfopt_node_plan(node))->targetlist;
}

/* The column of the child's output that a clause in custom_private names. */
int
sfopt_node_column(const SfoptNode *node, const SortGroupClause *clause)
{
	return (int) clause->tleSortGroupRef - 1;
}

static Node *
column_expr(const SfoptNode *node, int column)
{
	return (Node *) list_nth_node(TargetEntry, input_targetlist(node), column)->expr;
}

Oid
sfopt_node_column_type(const SfoptNode *node, int column)
{
	return exprType(column_expr(node, column));
}

Oid
sfopt_node_column_collation(const SfoptNode *node, int column)
{
	return exprCollation(column_expr(node, column));
}

/* A format for batches of ncolumns columns, with the keys as its first fields. */
SfoptRecordFormat *
sfopt_node_key_format(const SfoptNode *node, int ncolumns)
{
	SfoptRecordFormat *format = sfopt_record_format(ncolumns, false);

	for (int i = 0; i < node->nkeys; i++)
		sfopt_record_add_field(format, i, node->key_columns[i] >= 0 ? sfopt_node_column_type(node, node->key_columns[i]) : INT4OID);
	return format;
}

/* Adds a last key, an integer that does not come from the child.  At most once. */
void
sfopt_node_add_number_key(SfoptNode *node)
{
	node->key_columns[node->nkeys++] = -1;
	sfopt_keys_add(node->keys, INT4OID, Int4EqualOperator, InvalidOid, 0);
}

static void
prepare(SfoptNode *node)
{
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);

	node->prepare_again = false;
	node->methods->prepare(node);
	if (node->client != NULL)
		node->grouper = sfopt_grouper_create(node->client, node->keys, node->values, node->scratch, &node->usage);
	MemoryContextSwitchTo(caller);
}

static void
begin(CustomScanState *css, EState *estate, int eflags)
{
	SfoptNode *node = (SfoptNode *) css;
	PlanState *state = &css->ss.ps;
	List *clauses = sfopt_node_private(node, SFOPT_PRIVATE_KEYS);
	List *widths = sfopt_node_private(node, SFOPT_PRIVATE_WIDTHS);
	ListCell *cell;

	outerPlanState(state) = ExecInitNode(outerPlan(state->plan), estate,
										 eflags & ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));

	/* Expressions see the child's rows in the evaluator's slot, never in the child's own. */
	state->outerops = &TTSOpsVirtual;
	state->outeropsset = state->outeropsfixed = true;

	node->scratch = sfopt_scratch_create(estate);
	node->values = CreateWorkExprContext(estate);
	node->source = sfopt_source_create(outerPlanState(state), node->scratch);
	node->keys = sfopt_keys_create(list_length(clauses) + 1);
	node->key_columns = palloc((list_length(clauses) + 1) * sizeof(int));
	foreach(cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		int column = sfopt_node_column(node, clause);

		node->key_columns[node->nkeys++] = column;
		node->input_columns = bms_add_member(node->input_columns, column);
		sfopt_keys_add(node->keys, sfopt_node_column_type(node, column), clause->eqop,
					   sfopt_node_column_collation(node, column), list_nth_int(widths, foreach_current_index(cell)));
	}
	prepare(node);
}

static void
read_input(SfoptNode *node)
{
	const SfoptBatch *batch;

	node->memory_limit = node->exchange != NULL ? node->exchange->memory_limit : get_hash_memory_limit();
	if (!sfopt_grouper_begin(node->grouper, node->memory_limit / 8 * (8 - node->methods->reserved_eighths),
							 intVal(sfopt_node_private(node, SFOPT_PRIVATE_GROUPS)), node->exchange))
		return;

	if (node->methods->begin_input != NULL)
		node->methods->begin_input(node);
	while ((batch = sfopt_source_next(node->source, node->input_columns)) != NULL)
	{
		node->usage.rows_in += batch->nrows;
		node->usage.batches++;
		batch = node->methods->transform(node, batch);
		if (node->methods->add != NULL)
			node->methods->add(node, batch);
		else
			sfopt_grouper_add(node->grouper, batch);
	}
	sfopt_grouper_end_input(node->grouper);
}

static bool
fill_scan_slot(SfoptNode *node, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(node->scratch->memory);

	ExecClearTuple(slot);
	if (!node->started)
	{
		node->running = true;
		if (node->prepare_again)
			prepare(node);
		if (node->grouper != NULL)
			read_input(node);
		node->methods->begin_output(node);
		node->started = true;
	}
	node->finished = node->finished || !node->methods->next_output(node, slot);
	if (!node->finished && TTS_EMPTY(slot))
		ExecStoreVirtualTuple(slot);
	MemoryContextSwitchTo(caller);
	return !node->finished;
}

/* Quals and projections run only for the rows that the parent asks for. */
static TupleTableSlot *
next_row(CustomScanState *css)
{
	SfoptNode *node = (SfoptNode *) css;
	PlanState *state = &css->ss.ps;
	ExprContext *econtext = state->ps_ExprContext;
	TupleTableSlot *slot = css->ss.ss_ScanTupleSlot;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(econtext);
		if (!fill_scan_slot(node, slot))
			return NULL;
		econtext->ecxt_scantuple = slot;
		if (ExecQual(state->qual, econtext))
			break;
		InstrCountFiltered1(state, 1);
	}
	node->usage.rows_out++;
	return state->ps_ProjInfo != NULL ? ExecProject(state->ps_ProjInfo) : slot;
}

static void
end_output(SfoptNode *node)
{
	if (node->methods->end_output != NULL)
		node->methods->end_output(node);
	node->finished = false;
}

static void
end_run(SfoptNode *node)
{
	end_output(node);
	if (node->started && node->grouper != NULL)
		sfopt_grouper_reset(node->grouper);
	node->started = false;
}

static void
rescan(CustomScanState *css)
{
	SfoptNode *node = (SfoptNode *) css;

	/* Like a hash aggregate, keep a result that is whole and depends on nothing new. */
	if (node->started && node->grouper != NULL && node->grouper->whole && css->ss.ps.chgParam == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(node->scratch->memory);

		end_output(node);
		node->methods->begin_output(node);
		MemoryContextSwitchTo(caller);
		return;
	}
	end_run(node);
	sfopt_source_rescan(node->source);
}

static void
end(CustomScanState *css)
{
	end_run((SfoptNode *) css);
	ExecEndNode(outerPlanState(css));
}

static Size
estimate_shared(CustomScanState *css, ParallelContext *context)
{
	return sfopt_exchange_size(context);
}

static void
initialize_shared(CustomScanState *css, ParallelContext *context, void *shared)
{
	/* Without a segment there are no workers either. */
	if (context->seg == NULL)
		return;
	sfopt_exchange_initialize(shared, context);
	((SfoptNode *) css)->exchange = shared;
}

static void
reinitialize_shared(CustomScanState *css, ParallelContext *context, void *shared)
{
	end_run((SfoptNode *) css);
	if (context->seg != NULL)
		sfopt_exchange_reset(shared, css->ss.ps.state->es_query_dsa);
}

static void
attach_shared(CustomScanState *css, shm_toc *toc, void *shared)
{
	sfopt_exchange_attach(shared);
	((SfoptNode *) css)->exchange = shared;
}

/* The shared memory is about to go away. */
static void
detach_shared(CustomScanState *css)
{
	SfoptNode *node = (SfoptNode *) css;

	if (node->exchange == NULL)
		return;
	end_run(node);
	node->finished = true;
	sfopt_exchange_settle_usage(node->exchange, &node->usage);
	node->exchange = NULL;
}

char *
sfopt_node_describe(Node *expr, List *context, ExplainState *es)
{
	return deparse_expression(expr, context, sfopt_explained_relations(es) > 1 || es->verbose, true);
}

char *
sfopt_node_describe_column(const SfoptNode *node, int column, List *context, ExplainState *es)
{
	return sfopt_node_describe((Node *) makeVarFromTargetEntry(OUTER_VAR, list_nth(input_targetlist(node), column)), context, es);
}

static void
explain_usage(const SfoptUsage *usage, ExplainState *es)
{
	const struct
	{
		const char *label;
		const char *unit;
		int64 value;
	} figures[] = {
		{"Rows In", NULL, usage->rows_in},
		{"Rows Out", NULL, usage->rows_out},
		{"Groups", NULL, usage->groups},
		{"Batches", NULL, usage->batches},
		{"Group Tables", NULL, usage->tables},
		{"Peak Memory Usage", "kB", (usage->peak_memory + 1023) / 1024},
		{"Disk Usage", "kB", (usage->spilled_bytes + 1023) / 1024},
	};

	for (size_t i = 0; i < lengthof(figures); i++)
		ExplainPropertyInteger(figures[i].label, figures[i].unit, figures[i].value, es);
	if (usage->tables_given_up > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("Tables Given Up", NULL, usage->tables_given_up, es);
}

static void
explain(CustomScanState *css, List *ancestors, ExplainState *es)
{
	SfoptNode *node = (SfoptNode *) css;
	List *context = set_deparse_context_plan(es->deparse_cxt, css->ss.ps.plan, ancestors);
	List *keys = NIL;

	for (int i = 0; i < node->nkeys && node->key_columns[i] >= 0; i++)
		keys = lappend(keys, sfopt_node_describe_column(node, node->key_columns[i], context, es));
	if (keys != NIL)
		ExplainPropertyList(node->methods->key_label, keys, es);
	node->methods->explain(node, context, es);
	if (es->analyze)
		explain_usage(&node->usage, es);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "SfoptNode",
	.BeginCustomScan = begin,
	.ExecCustomScan = next_row,
	.EndCustomScan = end,
	.ReScanCustomScan = rescan,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = reinitialize_shared,
	.InitializeWorkerCustomScan = attach_shared,
	.ShutdownCustomScan = detach_shared,
	.ExplainCustomScan = explain,
};

/* For CreateCustomScanState.  size is that of a struct that starts with SfoptNode. */
Node *
sfopt_node_create(Size size, const SfoptNodeMethods *methods)
{
	SfoptNode *node = (SfoptNode *) newNode(size, T_CustomScanState);

	sfopt_check_worker();
	node->css.methods = &exec_methods;
	node->methods = methods;
	return (Node *) node;
}
