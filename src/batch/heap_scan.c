/*
 * heap_scan.c
 *	  SfoptHeapScan, a sequential scan that hands its parent batches.
 *
 * It takes the place of a finished SeqScan plan, so the choice of partitions,
 * the order of the quals (security quals first) and the privilege checks are
 * stock's own.  The columns that the quals read are decoded for every tuple,
 * and the output columns only for the tuples that pass.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"

#include "batch/deform.h"
#include "batch/expr.h"
#include "batch/heap_scan.h"

/* Processes take runs of blocks: long for read-ahead, many for an even finish. */
#define MAX_RUN_BLOCKS 512
#define MIN_RUNS 256

/* The blocks of a scan, in shared memory if it is parallel. */
typedef struct BlockSupply
{
	BlockNumber nblocks;
	pg_atomic_uint64 next;
} BlockSupply;

/* What it takes to turn tuples into one set of output columns. */
typedef struct Decoder
{
	const Bitmapset *columns;
	SfoptDeformer *filter_deformer;
	SfoptFilter *filter;
	SfoptDeformer *output_deformer;
	List *outputs; /* of SfoptExpr, one for each member of columns */
	SfoptBatch attributes;
} Decoder;

struct SfoptHeapScan
{
	CustomScanState css;
	BlockSupply *shared;
	BlockSupply local;
	BlockNumber run_next;
	BlockNumber run_end;

	/* These exist only during a pass, as a query can have thousands of partitions. */
	MemoryContext memory;
	SfoptPages *pages;
	Decoder *decoder;
	int next_tuple;
};

static const CustomScanMethods plan_methods;
static const CustomExecMethods exec_methods;

static bool
has_special_var(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0;
	return expression_tree_walker(node, has_special_var, context);
}

/* Can this table be read in batches, computing these quals and outputs? */
bool
sfopt_heap_scan_supports(PlannerInfo *root, Index scanrelid, List *exprs)
{
	Relation relation = table_open(planner_rt_fetch(scanrelid, root)->relid, NoLock);
	bool is_heap = relation->rd_tableam == GetHeapamTableAmRoutine();

	table_close(relation, NoLock);
	return is_heap && !has_special_var((Node *) exprs, NULL) &&
		   !contain_volatile_functions((Node *) exprs) && !contain_subplans((Node *) exprs);
}

/* Replaces the sequential scans that a batch source will read directly. */
Plan *
sfopt_heap_scan_substitute(PlannerInfo *root, Plan *plan)
{
	ListCell *cell;

	if (IsA(plan, Append) && ((Append *) plan)->nasyncplans == 0)
	{
		foreach(cell, ((Append *) plan)->appendplans)
			lfirst(cell) = sfopt_heap_scan_substitute(root, lfirst(cell));
	}
	else if (IsA(plan, SeqScan) &&
			 sfopt_heap_scan_supports(root, ((Scan *) plan)->scanrelid, list_make2(plan->qual, plan->targetlist)))
	{
		CustomScan *scan = makeNode(CustomScan);

		scan->scan = *(Scan *) plan;
		NodeSetTag(scan, T_CustomScan);
		scan->custom_relids = bms_make_singleton((int) scan->scan.scanrelid);
		scan->methods = &plan_methods;
		return &scan->scan.plan;
	}
	return plan;
}

SfoptHeapScan *
sfopt_as_heap_scan(PlanState *node)
{
	if (IsA(node, CustomScanState) && ((CustomScanState *) node)->methods == &exec_methods)
		return (SfoptHeapScan *) node;
	return NULL;
}

BlockNumber
sfopt_heap_scan_blocks(SfoptHeapScan *scan)
{
	if (scan->shared != NULL)
		return scan->shared->nblocks;
	if (scan->local.nblocks == InvalidBlockNumber)
		scan->local.nblocks = RelationGetNumberOfBlocks(scan->css.ss.ss_currentRelation);
	return scan->local.nblocks;
}

static BlockNumber
next_block(ReadStream *stream, void *arg, void *per_buffer)
{
	SfoptHeapScan *scan = arg;

	if (scan->run_next == scan->run_end)
	{
		BlockSupply *supply = scan->shared != NULL ? scan->shared : &scan->local;
		uint64 length = Min(supply->nblocks / MIN_RUNS + 1, MAX_RUN_BLOCKS);
		uint64 start = pg_atomic_fetch_add_u64(&supply->next, (int64) length);

		if (start >= supply->nblocks)
			return InvalidBlockNumber;
		scan->run_next = start;
		scan->run_end = Min(start + length, supply->nblocks);
	}
	return scan->run_next++;
}

static Decoder *
create_decoder(SfoptHeapScan *scan, SfoptScratch *scratch, const Bitmapset *columns, List *quals)
{
	TupleDesc descriptor = RelationGetDescr(scan->css.ss.ss_currentRelation);
	SfoptEvaluator *evaluator = sfopt_evaluator_create(NULL, scratch, descriptor);
	Decoder *decoder = palloc0(sizeof(Decoder));
	List *outputs = NIL;

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		outputs = lappend(outputs, list_nth_node(TargetEntry, scan->css.ss.ps.plan->targetlist, i)->expr);

	decoder->columns = columns;
	decoder->outputs = sfopt_expr_compile_list(evaluator, outputs, 0);
	decoder->output_deformer = sfopt_deformer_create(descriptor, sfopt_expr_columns((Node *) outputs, NULL));
	if (quals != NIL)
	{
		decoder->filter = sfopt_filter_compile(evaluator, make_ands_explicit(quals), 0);
		decoder->filter_deformer = sfopt_deformer_create(descriptor, sfopt_expr_columns((Node *) quals, NULL));
	}
	decoder->attributes.columns = palloc0(descriptor->natts * sizeof(SfoptColumn));
	return decoder;
}

static void
end_pass(SfoptHeapScan *scan)
{
	if (scan->pages != NULL)
		sfopt_pages_end(scan->pages);
	if (scan->memory != NULL)
		MemoryContextDelete(scan->memory);
	scan->memory = NULL;
	scan->pages = NULL;
	scan->decoder = NULL;
	scan->next_tuple = 0;
}

static MemoryContext
begin_pass(SfoptHeapScan *scan)
{
	end_pass(scan);
	scan->memory = AllocSetContextCreate(scan->css.ss.ps.state->es_query_cxt, "sfopt heap scan",
										 ALLOCSET_DEFAULT_SIZES);
	return MemoryContextSwitchTo(scan->memory);
}

/* Makes the next batches hold the rows at these addresses, in this order. */
void
sfopt_heap_scan_fetch(SfoptHeapScan *scan, const SfoptAddress *addresses, Size count)
{
	MemoryContext caller = begin_pass(scan);

	scan->pages = sfopt_pages_fetch(&scan->css.ss, sfopt_heap_scan_blocks(scan), addresses, count);
	MemoryContextSwitchTo(caller);
}

/* Moves the tuples that pass the quals to the front, and returns their number. */
static int
filter_tuples(SfoptHeapScan *scan, HeapTupleHeader *tuples, SfoptAddress *addresses, int count)
{
	Decoder *decoder = scan->decoder;
	uint16 storage[SFOPT_BATCH_ROWS];
	SfoptSelection passed;

	decoder->attributes.nrows = count;
	sfopt_deform(decoder->filter_deformer, tuples, &decoder->attributes);
	passed = sfopt_filter_apply(decoder->filter, &decoder->attributes, sfopt_all_rows(count), storage);
	for (int i = 0; i < passed.count; i++)
	{
		tuples[i] = tuples[passed.rows[i]];
		addresses[i] = addresses[passed.rows[i]];
	}
	InstrCountFiltered1(scan, count - passed.count);
	return passed.count;
}

/*
 * Reads the next batch, which may be empty, and returns its rows' addresses.
 * Returns NULL at the end.  The scratch memory must be current.
 */
const SfoptAddress *
sfopt_heap_scan_next(SfoptHeapScan *scan, SfoptScratch *scratch, const Bitmapset *columns, SfoptBatch *batch)
{
	HeapTupleHeader *tuples;
	SfoptAddress *addresses;
	Decoder *decoder;
	ListCell *cell;
	int column = -1;

	if (scan->pages == NULL)
	{
		begin_pass(scan);
		scan->pages = sfopt_pages_scan(&scan->css.ss, sfopt_heap_scan_blocks(scan), next_block, scan);
	}
	MemoryContextSwitchTo(scan->memory);
	if (scan->decoder == NULL)
		scan->decoder = create_decoder(scan, scratch, columns,
									   scan->pages->wanted == NULL ? scan->css.ss.ps.plan->qual : NIL);
	MemoryContextSwitchTo(scratch->memory);
	decoder = scan->decoder;

	if (scan->next_tuple == scan->pages->ntuples)
	{
		scan->next_tuple = 0;
		if (!sfopt_pages_load(scan->pages))
		{
			end_pass(scan);
			return NULL;
		}
	}
	tuples = scan->pages->tuples + scan->next_tuple;
	addresses = scan->pages->addresses + scan->next_tuple;
	batch->nrows = Min(scan->pages->ntuples - scan->next_tuple, scratch->row_limit);
	scan->next_tuple += batch->nrows;

	if (decoder->filter != NULL)
		batch->nrows = filter_tuples(scan, tuples, addresses, batch->nrows);
	decoder->attributes.nrows = batch->nrows;
	sfopt_deform(decoder->output_deformer, tuples, &decoder->attributes);
	foreach(cell, decoder->outputs)
	{
		column = bms_next_member(decoder->columns, column);
		batch->columns[column] = sfopt_expr_evaluate(lfirst(cell), &decoder->attributes,
													 sfopt_all_rows(batch->nrows));
	}
	return addresses;
}

static void
rescan(CustomScanState *node)
{
	SfoptHeapScan *scan = (SfoptHeapScan *) node;

	end_pass(scan);
	scan->run_next = scan->run_end = 0;
	scan->local.nblocks = InvalidBlockNumber;
	pg_atomic_init_u64(&scan->local.next, 0);
}

static void
begin(CustomScanState *node, EState *estate, int eflags)
{
	if (((Scan *) node->ss.ps.plan)->scanrelid > SFOPT_MAX_SCANRELID)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many range table entries"));
	rescan(node);
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	elog(ERROR, "SfoptHeapScan returns only batches");
	return NULL;
}

static void
end(CustomScanState *node)
{
	end_pass((SfoptHeapScan *) node);
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(BlockSupply);
}

static void
attach_shared(CustomScanState *node, shm_toc *toc, void *shared)
{
	((SfoptHeapScan *) node)->shared = shared;
}

static void
initialize_shared(CustomScanState *node, ParallelContext *context, void *shared)
{
	BlockSupply *supply = shared;

	supply->nblocks = RelationGetNumberOfBlocks(node->ss.ss_currentRelation);
	pg_atomic_init_u64(&supply->next, 0);
	attach_shared(node, context->toc, shared);
}

static Node *
create_state(CustomScan *plan)
{
	SfoptHeapScan *scan = (SfoptHeapScan *) newNode(sizeof(SfoptHeapScan), T_CustomScanState);

	scan->css.methods = &exec_methods;
	return (Node *) scan;
}

static const CustomScanMethods plan_methods = {
	.CustomName = "SfoptHeapScan",
	.CreateCustomScanState = create_state,
};

static const CustomExecMethods exec_methods = {
	.CustomName = "SfoptHeapScan",
	.BeginCustomScan = begin,
	.ExecCustomScan = next_row,
	.EndCustomScan = end,
	.ReScanCustomScan = rescan,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = initialize_shared,
	.InitializeWorkerCustomScan = attach_shared,
};

void
sfopt_heap_scan_register(void)
{
	RegisterCustomScanMethods(&plan_methods);
}
