/*
 * heap_scan.c
 *	  SfoptHeapScan, a sequential scan that hands its parent batches.
 *
 * The columns that the quals read are decoded for every tuple, and the output
 * columns only for the tuples that pass.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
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
	int ready; /* the first of the pages' tuples that have passed the quals */
	int nready;
	int unfiltered;
};

static const CustomExecMethods exec_methods;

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
	scan->nready = scan->unfiltered = 0;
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

/* Takes the next tuples of the pages, and leaves those that pass the quals ready. */
static void
filter_tuples(SfoptHeapScan *scan, int limit)
{
	Decoder *decoder = scan->decoder;
	HeapTupleHeader *tuples = scan->pages->tuples + scan->unfiltered;
	SfoptAddress *addresses = scan->pages->addresses + scan->unfiltered;
	uint16 storage[SFOPT_BATCH_ROWS];
	SfoptSelection passed = sfopt_all_rows(Min(scan->pages->ntuples - scan->unfiltered, limit));

	decoder->attributes.nrows = passed.count;
	if (decoder->filter != NULL)
	{
		sfopt_deform(decoder->filter_deformer, tuples, &decoder->attributes);
		passed = sfopt_filter_apply(decoder->filter, &decoder->attributes, sfopt_all_rows(decoder->attributes.nrows), storage);
		for (int i = 0; i < passed.count; i++)
		{
			tuples[i] = tuples[passed.rows[i]];
			addresses[i] = addresses[passed.rows[i]];
		}
		InstrCountFiltered1(scan, decoder->attributes.nrows - passed.count);
	}
	scan->ready = scan->unfiltered;
	scan->nready = passed.count;
	scan->unfiltered += decoder->attributes.nrows;
}

/*
 * Reads the next batch, which may be empty, and returns its rows' addresses.
 * Returns NULL at the end.  The scratch memory must be current.
 */
const SfoptAddress *
sfopt_heap_scan_next(SfoptHeapScan *scan, SfoptScratch *scratch, const Bitmapset *columns, SfoptBatch *batch)
{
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

	if (scan->nready == 0 && scan->unfiltered == scan->pages->ntuples)
	{
		scan->unfiltered = 0;
		if (!sfopt_pages_load(scan->pages))
		{
			end_pass(scan);
			return NULL;
		}
	}
	if (scan->nready == 0)
		filter_tuples(scan, scratch->row_limit);

	decoder->attributes.nrows = scan->nready;
	sfopt_deform(decoder->output_deformer, scan->pages->tuples + scan->ready, &decoder->attributes);
	batch->nrows = decoder->attributes.nrows;
	addresses = scan->pages->addresses + scan->ready;
	scan->ready += batch->nrows;
	scan->nready -= batch->nrows;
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

const CustomScanMethods sfopt_heap_scan_methods = {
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
