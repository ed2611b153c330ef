/*
 * pages.c
 *	  Finding the visible tuples of a heap, a page at a time.
 *
 * A page is locked only while its tuples are listed.  The pin alone then keeps
 * them in place, because moving a tuple takes a cleanup lock.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"

#include "batch/pages.h"

/* Enough for a page's header and its usual number of line pointers. */
#define PREFETCHED_HEADER_BYTES 640
#define CACHE_LINE_BYTES 64

StaticAssertDecl(MaxHeapTuplesPerPage < (1 << SFOPT_OFFSET_BITS), "line pointer numbers must fit an address");

static SfoptPages *
create_pages(ScanState *scan)
{
	SfoptPages *pages = palloc(sizeof(SfoptPages));

	memset(pages, 0, offsetof(SfoptPages, tuples));
	pages->relation = scan->ss_currentRelation;
	pages->scanrelid = ((Scan *) scan->ps.plan)->scanrelid;
	pages->snapshot = scan->ps.state->es_snapshot;
	pages->visible_inserter = PG_UINT64_MAX;

	/* Pin no more than a fair share of the pool. */
	pages->max_pins = RelationUsesLocalBuffers(pages->relation) ? SFOPT_MAX_PINS / 2 : NBuffers / MaxBackends / 4;
	pages->max_pins = Max(1, Min(pages->max_pins, SFOPT_MAX_PINS));
	return pages;
}

static void
pin_upcoming(SfoptPages *pages)
{
	CHECK_FOR_INTERRUPTS();
	pages->upcoming = sfopt_pinner_next(pages->pinner, &pages->upcoming_passes);
	for (int i = 0; BufferIsValid(pages->upcoming) && i < PREFETCHED_HEADER_BYTES; i += CACHE_LINE_BYTES)
		__builtin_prefetch((char *) BufferGetPage(pages->upcoming) + i);
}

/*
 * Reads the visible tuples of about nblocks blocks, which next_block names.  It
 * marks those whose tuples are all known to pass.
 */
SfoptPages *
sfopt_pages_scan(ScanState *scan, BlockNumber nblocks, SfoptNextBlock next_block, void *arg)
{
	SfoptPages *pages = create_pages(scan);

	PredicateLockRelation(pages->relation, pages->snapshot);
	pages->pinner = sfopt_pinner_begin(pages->relation, nblocks, next_block, arg);
	pin_upcoming(pages);
	return pages;
}

static BlockNumber
next_wanted_block(void *arg, bool *all_pass)
{
	SfoptPages *pages = arg;
	BlockNumber block;

	if (pages->read_ahead == pages->wanted_end)
		return InvalidBlockNumber;
	*all_pass = true;
	block = sfopt_address_block(*pages->read_ahead);
	while (pages->read_ahead < pages->wanted_end && sfopt_address_block(*pages->read_ahead) == block)
		pages->read_ahead++;
	return block;
}

/*
 * Reads the tuples at the given addresses, which are sorted and distinct.  A
 * scan under the same snapshot found them, so they are visible and still there.
 */
SfoptPages *
sfopt_pages_fetch(ScanState *scan, BlockNumber nblocks, const SfoptAddress *addresses, Size count)
{
	SfoptPages *pages = create_pages(scan);

	pages->wanted = pages->read_ahead = addresses;
	pages->wanted_end = addresses + count;
	pages->pinner = sfopt_pinner_begin(pages->relation, nblocks, next_wanted_block, pages);
	pin_upcoming(pages);
	return pages;
}

/*
 * Of a committed tuple that nobody has deleted or locked, all that decides its
 * visibility: its xmin, and whether that is frozen.  Zero for any other tuple.
 */
static inline uint64
sole_inserter(HeapTupleHeader tuple)
{
	uint16 wanted = HEAP_XMIN_COMMITTED | HEAP_XMAX_INVALID;

	if ((tuple->t_infomask & wanted) != wanted)
		return 0;
	return (uint64) (tuple->t_infomask & HEAP_XMIN_FROZEN) << 32 | HeapTupleHeaderGetRawXmin(tuple);
}

static bool
is_visible(SfoptPages *pages, Buffer buffer, OffsetNumber offset, bool all_visible, bool serializable)
{
	Page page = BufferGetPage(buffer);
	ItemId item = PageGetItemId(page, offset);
	HeapTupleData tuple;
	bool visible;

	tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
	tuple.t_len = ItemIdGetLength(item);
	tuple.t_tableOid = RelationGetRelid(pages->relation);
	ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), offset);

	visible = all_visible || HeapTupleSatisfiesVisibility(&tuple, pages->snapshot, buffer);
	if (visible && !serializable && sole_inserter(tuple.t_data) != 0)
		pages->visible_inserter = sole_inserter(tuple.t_data);
	if (serializable)
		HeapCheckForSerializableConflictOut(visible, pages->relation, &tuple, buffer, pages->snapshot);
	return visible;
}

static void
list_visible(SfoptPages *pages, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	SfoptAddress base = sfopt_page_address(pages->scanrelid, BufferGetBlockNumber(buffer));
	OffsetNumber last = Min(PageGetMaxOffsetNumber(page), MaxHeapTuplesPerPage);
	bool serializable = CheckForSerializableConflictOutNeeded(pages->relation, pages->snapshot);
	int first = pages->ntuples;
	int count = first;

	/* On a standby the flag can be ahead of what the snapshot may see. */
	bool all_visible = PageIsAllVisible(page) && !pages->snapshot->takenDuringRecovery;

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);

		if (!ItemIdIsNormal(item))
			continue;
		pages->tuples[count] = (HeapTupleHeader) PageGetItem(page, item);
		__builtin_prefetch(&pages->tuples[count]->t_hoff);
		pages->addresses[count++] = base | offset;
	}

	if (!all_visible || serializable)
	{
		int listed = count;

		count = first;
		for (int i = first; i < listed; i++)
		{
			pages->tuples[count] = pages->tuples[i];
			pages->addresses[count] = pages->addresses[i];
			count += sole_inserter(pages->tuples[i]) == pages->visible_inserter ||
					 is_visible(pages, buffer, sfopt_address_offset(pages->addresses[i]), all_visible, serializable);
		}
	}
	pages->ntuples = count;

	if (pgstat_should_count_relation(pages->relation))
		sfopt_tuples_returned(pages->relation->pgstat_info) += count - first;
}

static void
list_wanted(SfoptPages *pages, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	BlockNumber block = BufferGetBlockNumber(buffer);

	for (; pages->wanted < pages->wanted_end && sfopt_address_block(*pages->wanted) == block; pages->wanted++)
	{
		OffsetNumber offset = sfopt_address_offset(*pages->wanted);
		ItemId item = PageGetItemId(page, offset);

		if (offset > PageGetMaxOffsetNumber(page) || !ItemIdIsNormal(item))
			elog(ERROR, "visible tuple (%u,%u) of \"%s\" has vanished",
				 block, offset, RelationGetRelationName(pages->relation));
		pages->tuples[pages->ntuples] = (HeapTupleHeader) PageGetItem(page, item);
		__builtin_prefetch(&pages->tuples[pages->ntuples]->t_hoff);
		pages->addresses[pages->ntuples++] = *pages->wanted;
	}
}

static void
release_pins(SfoptPages *pages)
{
	while (pages->npins > 0)
		ReleaseBuffer(pages->pins[--pages->npins]);
	pages->ntuples = 0;
}

/* Moves on to about a batch of further tuples.  Returns false if there are none. */
bool
sfopt_pages_load(SfoptPages *pages)
{
	int last_page = 0;

	release_pins(pages);
	while (BufferIsValid(pages->upcoming) && pages->npins < pages->max_pins &&
		   pages->ntuples + last_page < SFOPT_BATCH_ROWS && (pages->ntuples == 0 || pages->upcoming_passes == pages->all_pass))
	{
		int before = pages->ntuples;
		Buffer buffer = pages->upcoming;

		pages->all_pass = pages->upcoming_passes;
		pin_upcoming(pages);
		if (pages->wanted == NULL)
			heap_page_prune_opt(pages->relation, buffer);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		TestForOldSnapshot(pages->snapshot, pages->relation, BufferGetPage(buffer));
		if (pages->wanted == NULL)
			list_visible(pages, buffer);
		else
			list_wanted(pages, buffer);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

		last_page = pages->ntuples - before;
		if (last_page > 0)
			pages->pins[pages->npins++] = buffer;
		else
			ReleaseBuffer(buffer);
	}
	if (BufferIsValid(pages->upcoming))
		sfopt_next_input = BufferGetPage(pages->upcoming);
	return pages->ntuples > 0;
}

/* Shows one of the loaded tuples in a buffer slot.  tuple must last as long as it does. */
void
sfopt_pages_store(const SfoptPages *pages, SfoptAddress address, HeapTuple tuple, TupleTableSlot *slot)
{
	const Buffer *pin = pages->pins;
	ItemId item;

	if (!TTS_EMPTY(slot) && ItemPointerGetBlockNumber(&slot->tts_tid) == sfopt_address_block(address) &&
		BufferIsValid(((BufferHeapTupleTableSlot *) slot)->buffer))
		pin = &((BufferHeapTupleTableSlot *) slot)->buffer;
	else
		while (BufferGetBlockNumber(*pin) != sfopt_address_block(address))
			pin++;
	item = PageGetItemId(BufferGetPage(*pin), sfopt_address_offset(address));
	tuple->t_data = (HeapTupleHeader) PageGetItem(BufferGetPage(*pin), item);
	tuple->t_len = ItemIdGetLength(item);
	tuple->t_tableOid = RelationGetRelid(pages->relation);
	ItemPointerSet(&tuple->t_self, sfopt_address_block(address), sfopt_address_offset(address));
	ExecStoreBufferHeapTuple(tuple, slot, *pin);
}

void
sfopt_pages_end(SfoptPages *pages)
{
	release_pins(pages);
	if (BufferIsValid(pages->upcoming))
		ReleaseBuffer(pages->upcoming);
	sfopt_pinner_end(pages->pinner);
	pfree(pages);
}
