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
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "batch/deform.h"
#include "batch/heap_scan.h"
#include "version.h"

/* Processes take runs of blocks: long for read-ahead, many for an even finish. */
#define MAX_RUN_BLOCKS 512
#define MIN_RUNS 256
#define MIN_BACKWARD_RUNS 24 /* as the read-ahead of the system starts anew in each */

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

/* Can these expressions over a table be computed for whole batches? */
bool
sfopt_is_batchable(Node *exprs)
{
	return !has_special_var(exprs, NULL) && !contain_volatile_functions(exprs) && !contain_subplans(exprs);
}

/* The scan, if this node can be read in batches.  All such nodes attach to shared memory alike. */
SfoptHeapScan *
sfopt_as_heap_scan(PlanState *node)
{
	if (IsA(node, CustomScanState) && ((CustomScanState *) node)->methods->InitializeWorkerCustomScan == sfopt_heap_scan_attach &&
		((SfoptHeapScan *) node)->offers_batches)
		return (SfoptHeapScan *) node;
	return NULL;
}

SfoptBlockSupply *
sfopt_heap_scan_supply(SfoptHeapScan *scan)
{
	if (scan->shared != NULL)
		return scan->shared;
	if (scan->local.nblocks == InvalidBlockNumber)
		scan->local.nblocks = RelationGetNumberOfBlocks(scan->css.ss.ss_currentRelation);
	return &scan->local;
}

static bool
next_sequential_run(SfoptHeapScan *scan, SfoptBlockRun *run)
{
	SfoptBlockSupply *supply = sfopt_heap_scan_supply(scan);
	uint64 length = Min(Max(supply->nblocks / (scan->from_end ? MIN_BACKWARD_RUNS : MIN_RUNS) + 1, scan->min_run), MAX_RUN_BLOCKS);
	uint64 start = pg_atomic_fetch_add_u64(&supply->next, (int64) length);

	if (run->end == 0)
		pgstat_count_heap_scan(scan->css.ss.ss_currentRelation);
	if (start >= supply->nblocks)
		return false;
	*run = (SfoptBlockRun){start, Min(start + length, supply->nblocks), false};
	if (scan->from_end)
		*run = (SfoptBlockRun){supply->nblocks - run->end, supply->nblocks - run->next, false};
	return true;
}

static BlockNumber
next_block(void *arg, bool *all_pass)
{
	SfoptHeapScan *scan = arg;

	if (scan->run.next == scan->run.end && !scan->next_run(scan, &scan->run))
		return InvalidBlockNumber;
	*all_pass = scan->run.all_pass;
	return scan->run.next++;
}

static Decoder *
create_decoder(SfoptHeapScan *scan, SfoptScratch *scratch, const Bitmapset *columns, bool filters)
{
	TupleDesc descriptor = RelationGetDescr(scan->css.ss.ss_currentRelation);
	SfoptEvaluator *evaluator = sfopt_evaluator_create(NULL, scratch, descriptor);
	Decoder *decoder = palloc0(sizeof(Decoder));
	List *outputs = NIL;
	Bitmapset *filtered = sfopt_expr_columns((Node *) scan->quals, NULL);

	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		outputs = lappend(outputs, list_nth(scan->outputs, i));

	decoder->columns = columns;
	decoder->outputs = sfopt_expr_compile_list(evaluator, outputs, 0);
	decoder->output_deformer = sfopt_deformer_create(descriptor, sfopt_expr_columns((Node *) outputs, NULL));
	if (filters && scan->compile_filter != NULL)
		decoder->filter = scan->compile_filter(scan, evaluator, &filtered);
	else if (filters && scan->quals != NIL)
		decoder->filter = sfopt_filter_compile(evaluator, make_ands_explicit(scan->quals), 0);
	if (decoder->filter != NULL)
		decoder->filter_deformer = sfopt_deformer_create(descriptor, filtered);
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

	scan->pages = sfopt_pages_fetch(&scan->css.ss, sfopt_heap_scan_supply(scan)->nblocks, addresses, count);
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
	if (decoder->filter != NULL && !scan->pages->all_pass)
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
		scan->pages = sfopt_pages_scan(&scan->css.ss, Min(sfopt_heap_scan_supply(scan)->nblocks, scan->expected_blocks),
									   next_block, scan);
	}
	MemoryContextSwitchTo(scan->memory);
	if (scan->decoder == NULL)
		scan->decoder = create_decoder(scan, scratch, columns, scan->pages->wanted == NULL);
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

void
sfopt_heap_scan_rescan(CustomScanState *node)
{
	SfoptHeapScan *scan = (SfoptHeapScan *) node;

	end_pass(scan);
	scan->run = (SfoptBlockRun){0};
	scan->local.nblocks = InvalidBlockNumber;
	pg_atomic_init_u64(&scan->local.next, 0);
}

void
sfopt_heap_scan_begin(CustomScanState *node, EState *estate, int eflags)
{
	SfoptHeapScan *scan = (SfoptHeapScan *) node;

	if (((Scan *) node->ss.ps.plan)->scanrelid > SFOPT_MAX_SCANRELID)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many range table entries"));
	scan->offers_batches = true;
	scan->outputs = get_tlist_exprs(node->ss.ps.plan->targetlist, true);
	scan->quals = node->ss.ps.plan->qual;
	scan->expected_blocks = MaxBlockNumber;
	scan->next_run = next_sequential_run;
	sfopt_heap_scan_rescan(node);
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	elog(ERROR, "SfoptHeapScan returns only batches");
	return NULL;
}

void
sfopt_heap_scan_end(CustomScanState *node)
{
	end_pass((SfoptHeapScan *) node);
}

static Size
estimate_shared(CustomScanState *node, ParallelContext *context)
{
	return sizeof(SfoptBlockSupply);
}

void
sfopt_heap_scan_attach(CustomScanState *node, shm_toc *toc, void *shared)
{
	((SfoptHeapScan *) node)->shared = shared;
}

void
sfopt_heap_scan_share(CustomScanState *node, ParallelContext *context, void *shared)
{
	SfoptBlockSupply *supply = shared;

	supply->nblocks = RelationGetNumberOfBlocks(node->ss.ss_currentRelation);
	pg_atomic_init_u64(&supply->next, 0);
	sfopt_heap_scan_attach(node, context->toc, shared);
}

static Node *
create_state(CustomScan *plan)
{
	SfoptHeapScan *scan = (SfoptHeapScan *) newNode(sizeof(SfoptHeapScan), T_CustomScanState);

	sfopt_check_worker();
	scan->css.methods = &exec_methods;
	return (Node *) scan;
}

const CustomScanMethods sfopt_heap_scan_methods = {
	.CustomName = "SfoptHeapScan",
	.CreateCustomScanState = create_state,
};

static const CustomExecMethods exec_methods = {
	.CustomName = "SfoptHeapScan",
	.BeginCustomScan = sfopt_heap_scan_begin,
	.ExecCustomScan = next_row,
	.EndCustomScan = sfopt_heap_scan_end,
	.ReScanCustomScan = sfopt_heap_scan_rescan,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = sfopt_heap_scan_share,
	.ReInitializeDSMCustomScan = sfopt_heap_scan_share,
	.InitializeWorkerCustomScan = sfopt_heap_scan_attach,
};
