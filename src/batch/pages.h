/*
 * pages.h
 *	  Finding the visible tuples of a heap, a page at a time.
 */
#ifndef SFOPT_PAGES_H
#define SFOPT_PAGES_H

#include "access/htup_details.h"

#include "batch/batch.h"
#include "batch/pinner.h"

/*
 * Where a row is stored: range table index, block and line pointer.  Addresses
 * sort in physical order, and mean the same in every process of a query.
 */
typedef uint64 SfoptAddress;

#define SFOPT_OFFSET_BITS 11
#define SFOPT_MAX_SCANRELID ((1 << (32 - SFOPT_OFFSET_BITS)) - 1)

static inline SfoptAddress
sfopt_page_address(Index scanrelid, BlockNumber block)
{
	return ((uint64) scanrelid << 32 | block) << SFOPT_OFFSET_BITS;
}

#define sfopt_address_scanrelid(address) ((Index) ((address) >> (32 + SFOPT_OFFSET_BITS)))
#define sfopt_address_block(address) ((BlockNumber) ((address) >> SFOPT_OFFSET_BITS))
#define sfopt_address_offset(address) ((OffsetNumber) ((address) & ((1 << SFOPT_OFFSET_BITS) - 1)))

#define SFOPT_MAX_PINS 16

/* The tuples of a few pages, which stay pinned until the next load. */
typedef struct SfoptPages
{
	Relation relation;
	Index scanrelid;
	Snapshot snapshot;
	uint64 visible_inserter; /* the last one found: a load gives many rows the same */
	SfoptPinner *pinner;
	Buffer upcoming; /* pinned one step early, while the CPU fetches its header */
	bool upcoming_passes;
	bool all_pass; /* the source of the blocks vouches for the quals of these tuples */

	/* When fetching rather than scanning: the rows that are still to come. */
	const SfoptAddress *wanted;
	const SfoptAddress *wanted_end;
	const SfoptAddress *read_ahead;

	int max_pins;
	int npins;
	Buffer pins[SFOPT_MAX_PINS];

	int ntuples;
	HeapTupleHeader tuples[SFOPT_BATCH_ROWS + MaxHeapTuplesPerPage];
	SfoptAddress addresses[SFOPT_BATCH_ROWS + MaxHeapTuplesPerPage];
} SfoptPages;

extern SfoptPages *sfopt_pages_scan(ScanState *scan, BlockNumber nblocks,
									SfoptNextBlock next_block, void *arg);
extern SfoptPages *sfopt_pages_fetch(ScanState *scan, BlockNumber nblocks,
									 const SfoptAddress *addresses, Size count);
extern bool sfopt_pages_load(SfoptPages *pages);
extern void sfopt_pages_store(const SfoptPages *pages, SfoptAddress address, HeapTuple tuple, TupleTableSlot *slot);
extern void sfopt_pages_end(SfoptPages *pages);

#endif
