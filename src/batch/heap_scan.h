/*
 * heap_scan.h
 *	  SfoptHeapScan, a sequential scan that hands its parent batches.
 *
 * A node that knows better which blocks to read starts with this struct, and
 * shares its callbacks.
 */
#ifndef SFOPT_HEAP_SCAN_H
#define SFOPT_HEAP_SCAN_H

#include "nodes/extensible.h"

#include "batch/expr.h"
#include "batch/pages.h"

/* The blocks of a scan, in shared memory if it is parallel. */
typedef struct SfoptBlockSupply
{
	BlockNumber nblocks;
	pg_atomic_uint64 next; /* the first that no process has taken */
} SfoptBlockSupply;

typedef struct SfoptBlockRun
{
	BlockNumber next;
	BlockNumber end;
	bool all_pass; /* every visible row passes the quals */
} SfoptBlockRun;

typedef struct SfoptHeapScan SfoptHeapScan;
struct SfoptHeapScan
{
	CustomScanState css;
	bool offers_batches;
	List *outputs;				 /* expressions, by column of a batch */
	List *quals;				 /* those that run on batches */
	BlockNumber expected_blocks; /* if not all */
	bool from_end;				 /* the reader prefers the last blocks first */
	BlockNumber min_run;		 /* and at least this many in a row */

	/* Sets the next blocks to read, at least one, or returns false. */
	bool (*next_run)(SfoptHeapScan *scan, SfoptBlockRun *run);

	/* Optional: stands in for compiling the quals.  Adds the columns that it reads. */
	SfoptFilter *(*compile_filter)(SfoptHeapScan *scan, SfoptEvaluator *evaluator, Bitmapset **columns);

	SfoptBlockSupply *shared;
	SfoptBlockSupply local;
	SfoptBlockRun run;

	/* These exist only during a pass, as a query can have thousands of partitions. */
	MemoryContext memory;
	SfoptPages *pages;
	struct Decoder *decoder;
	int ready; /* the first of the pages' tuples that have passed the quals */
	int nready;
	int unfiltered;
};

extern const CustomScanMethods sfopt_heap_scan_methods;

extern bool sfopt_is_batchable(Node *exprs);
extern SfoptHeapScan *sfopt_as_heap_scan(PlanState *node);
extern SfoptBlockSupply *sfopt_heap_scan_supply(SfoptHeapScan *scan);
extern void sfopt_heap_scan_fetch(SfoptHeapScan *scan, const SfoptAddress *addresses, Size count);
extern const SfoptAddress *sfopt_heap_scan_next(SfoptHeapScan *scan, SfoptScratch *scratch,
												const Bitmapset *columns, SfoptBatch *batch);

extern void sfopt_heap_scan_begin(CustomScanState *node, EState *estate, int eflags);
extern void sfopt_heap_scan_rescan(CustomScanState *node);
extern void sfopt_heap_scan_end(CustomScanState *node);
extern void sfopt_heap_scan_share(CustomScanState *node, struct ParallelContext *context, void *shared);
extern void sfopt_heap_scan_attach(CustomScanState *node, struct shm_toc *toc, void *shared);

#endif
