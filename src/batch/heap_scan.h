/*
 * heap_scan.h
 *	  SfoptHeapScan, a sequential scan that hands its parent batches.
 */
#ifndef SFOPT_HEAP_SCAN_H
#define SFOPT_HEAP_SCAN_H

#include "nodes/extensible.h"

#include "batch/pages.h"

typedef struct SfoptHeapScan SfoptHeapScan;

extern const CustomScanMethods sfopt_heap_scan_methods;

/* columns are positions in the target list. */
extern SfoptHeapScan *sfopt_as_heap_scan(PlanState *node);
extern BlockNumber sfopt_heap_scan_blocks(SfoptHeapScan *scan);
extern void sfopt_heap_scan_fetch(SfoptHeapScan *scan, const SfoptAddress *addresses, Size count);
extern const SfoptAddress *sfopt_heap_scan_next(SfoptHeapScan *scan, SfoptScratch *scratch,
												const Bitmapset *columns, SfoptBatch *batch);

#endif
