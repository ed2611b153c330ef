/*
 * ordered.c
 *	  Returning rows in the order of a track, best zones first.
 *
 * Entries wait in a queue by their best bound.  A round takes as many zones as
 * all rounds before it, and the best bound that is left is the frontier: no
 * unread row comes before it.  The rows up to the frontier are sorted and
 * returned.  Zones with rows beyond it are read again in the next round, so
 * nothing but the sort holds rows, and the scan need not know the LIMIT.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "zonemap/ordered.h"
#include "zonemap/summary.h"
#include "zonemap/tree.h"

/* A place in the order of the output. */
typedef struct Position
{
	Datum value;
	bool isnull;
	int8 beyond; /* -1 before all rows, 1 after them, else 0 */
} Position;

/* The zones under one entry. */
typedef struct Candidate
{
	pairingheap_node node;
	Position best;
	Position worst;
	int level;
	BlockNumber child; /* if there is none, they are read as one */
	uint64 first;
	uint64 end;
	SfoptVerdict verdict;
} Candidate;

struct SfoptOrderedScan
{
	MemoryContext memory;
	SfoptPredicate *predicate;
	const SfoptTrack *track;
	SfoptZoneOrder order;
	SortSupportData comparator;
	SfoptHeapScan *scan;
	SfoptScratch *scratch;
	int64 *fates;
	BlockNumber nblocks;
	uint32 nzones;

	pairingheap *queue;
	uint64 zones_taken;
	List *unfinished; /* of Candidate: read before, but with rows beyond the frontier */
	Position frontier;

	List *reading;
	int next_reading;
	Bitmapset *key_column;
	Tuplesortstate *sort; /* of key and address */
	TupleTableSlot *input;
	TupleTableSlot *output;
};

static int
compare_positions(SfoptOrderedScan *ordered, Position a, Position b)
{
	if (a.beyond != 0 || b.beyond != 0)
		return a.beyond - b.beyond;
	return ApplySortComparator(a.value, a.isnull, b.value, b.isnull, &ordered->comparator);
}

static int
compare_candidates(const pairingheap_node *a, const pairingheap_node *b, void *arg)
{
	return compare_positions(arg, ((const Candidate *) b)->best, ((const Candidate *) a)->best);
}

/* No row under the entry comes before this position, or with "last" after it. */
static Position
find_limit(const SfoptOrderedScan *ordered, const SfoptZone *entry, bool last)
{
	const SfoptTrack *track = ordered->track;
	const SfoptSummary *summary;
	Datum key;

	if (track == NULL || !(entry->flags & SFOPT_ZONE_BOUNDED))
		return (Position){.beyond = last ? 1 : -1};
	summary = sfopt_summary(track, entry);
	if (summary->nintervals == 0 || (summary->nulls > 0 && ordered->order.nulls_first != last))
		return (Position){.isnull = true};
	if (!sfopt_summary_end(track, summary, ordered->order.descending != last, &key))
		return (Position){.beyond = last ? 1 : -1};
	return (Position){.value = datumCopy(sfopt_track_value(track, key), track->type->typbyval, track->type->typlen)};
}

static void
enqueue(SfoptOrderedScan *ordered, Candidate candidate)
{
	candidate.end = Min(candidate.end, ordered->nzones);
	if (candidate.first < candidate.end)
		pairingheap_add(ordered->queue, memcpy(palloc(sizeof(Candidate)), &candidate, sizeof(Candidate)));
}

/* Queues the entries of a page. */
static void
expand(SfoptOrderedScan *ordered, const char *page, int level, uint64 zone, SfoptVerdict whole)
{
	const SfoptZoneMap *map = ordered->predicate->map;

	CHECK_FOR_INTERRUPTS();
	for (uint32 slot = 0; slot < map->fanout && zone < ordered->nzones; slot++, zone += map->spans[level])
	{
		const SfoptZone *entry = sfopt_page_entry(map, page, slot);
		SfoptVerdict verdict = whole == SFOPT_EVERY_ROW ? whole : sfopt_predicate_judge(ordered->predicate, entry, zone);

		if (verdict != SFOPT_NO_ROW)
			enqueue(ordered, (Candidate){
								 .best = find_limit(ordered, entry, false),
								 .worst = find_limit(ordered, entry, true),
								 .level = level,
								 .child = level > 0 ? entry->child : SFOPT_NO_BLOCK,
								 .first = zone,
								 .end = zone + map->spans[level],
								 .verdict = verdict,
							 });
	}
}

/* The scan's one output must be the key. */
SfoptOrderedScan *
sfopt_ordered_begin(SfoptPredicate *predicate, const SfoptZoneOrder *order, SfoptHeapScan *scan, SfoptScratch *scratch, int64 *fates)
{
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "sfopt ordered scan", ALLOCSET_DEFAULT_SIZES));
	SfoptOrderedScan *ordered = palloc(sizeof(SfoptOrderedScan));
	TypeCacheEntry *type = lookup_type_cache(exprType((Node *) order->key), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	TupleDesc columns = CreateTemplateTupleDesc(2);
	SfoptPageCopy top;
	uint64 zone = 0;

	TupleDescInitEntry(columns, 1, NULL, type->type_id, -1, 0);
	TupleDescInitEntry(columns, 2, NULL, INT8OID, -1, 0);
	*ordered = (SfoptOrderedScan){
		.memory = CurrentMemoryContext,
		.predicate = predicate,
		.track = sfopt_find_track(predicate, order->key, order->collation),
		.order = *order,
		.comparator = {.ssup_cxt = CurrentMemoryContext, .ssup_collation = order->collation, .ssup_nulls_first = order->nulls_first},
		.scan = scan,
		.scratch = scratch,
		.fates = fates,
		.nblocks = sfopt_heap_scan_supply(scan)->nblocks,
		.queue = pairingheap_allocate(compare_candidates, ordered),
		.frontier = {.beyond = -1},
		.key_column = bms_make_singleton(0),
		.input = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual),
		.output = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple),
	};
	PrepareSortSupportFromOrderingOp(order->descending ? type->gt_opr : type->lt_opr, &ordered->comparator);
	ordered->nzones = sfopt_zone_count(predicate->map, ordered->nblocks);
	fates[SFOPT_ZONES_TOTAL] += ordered->nzones;
	fates[SFOPT_ZONES_PRUNED] += ordered->nzones;

	top.number = SFOPT_NO_COPY;
	for (; zone < ordered->nzones && sfopt_may_skip_zones() && sfopt_tree_reach_top(predicate->map, zone, &top); zone += predicate->map->spans[SFOPT_ZONE_LEVELS])
		expand(ordered, top.page.data, SFOPT_TOP_LEVEL, zone, SFOPT_SOME_ROWS);
	enqueue(ordered, (Candidate){.best.beyond = -1, .worst.beyond = 1, .first = zone, .end = ordered->nzones, .verdict = SFOPT_SOME_ROWS});
	MemoryContextSwitchTo(caller);
	return ordered;
}

/* Takes the zones of the next round, and finds the frontier after them. */
static List *
take_zones(SfoptOrderedScan *ordered, Position *frontier)
{
	uint64 wanted = Max(1, 2 * ordered->zones_taken);
	List *taken = NIL;

	*frontier = (Position){.beyond = 1};
	while (!pairingheap_is_empty(ordered->queue))
	{
		Candidate *candidate = (Candidate *) pairingheap_first(ordered->queue);
		int64 count = (int64) (candidate->end - candidate->first);

		if (ordered->zones_taken >= wanted && candidate->best.beyond == 0)
		{
			*frontier = candidate->best;
			break;
		}
		pairingheap_remove_first(ordered->queue);
		if (candidate->child != SFOPT_NO_BLOCK)
		{
			SfoptPageCopy child;

			sfopt_tree_copy(ordered->predicate->map, candidate->child, candidate->level - 1, candidate->first, &child);
			expand(ordered, child.page.data, candidate->level - 1, candidate->first, candidate->verdict);
			continue;
		}
		taken = lappend(taken, candidate);
		ordered->zones_taken += count;
		ordered->fates[SFOPT_ZONES_SCANNED] += count;
		ordered->fates[SFOPT_ZONES_PRUNED] -= count;
	}
	return taken;
}

bool
sfopt_ordered_next_run(SfoptOrderedScan *ordered, SfoptBlockRun *run)
{
	const Candidate *candidate;

	if (ordered->next_reading == list_length(ordered->reading))
		return false;
	candidate = list_nth(ordered->reading, ordered->next_reading++);
	*run = (SfoptBlockRun){sfopt_zone_start(ordered->predicate->map, candidate->first, ordered->nblocks),
						   sfopt_zone_start(ordered->predicate->map, candidate->end, ordered->nblocks), candidate->verdict == SFOPT_EVERY_ROW};
	return true;
}

static int
compare_places(const ListCell *a, const ListCell *b)
{
	return ((Candidate *) lfirst(a))->first < ((Candidate *) lfirst(b))->first ? -1 : 1;
}

/* Sorts the rows of some zones that come after one position, and not after another. */
static void
read_zones(SfoptOrderedScan *ordered, List *candidates, Position after, Position until)
{
	SfoptColumn keys;
	SfoptBatch batch = {.columns = &keys};
	const SfoptAddress *addresses;

	if (candidates == NIL || compare_positions(ordered, after, until) >= 0)
		return;
	list_sort(candidates, compare_places);
	ordered->reading = candidates;
	ordered->next_reading = 0;
	MemoryContextSwitchTo(ordered->scratch->memory);
	while ((addresses = sfopt_heap_scan_next(ordered->scan, ordered->scratch, ordered->key_column, &batch)) != NULL)
	{
		for (int row = 0; row < batch.nrows; row++)
		{
			Position key = {.value = keys.values[row], .isnull = keys.nulls[row]};

			if (compare_positions(ordered, key, until) > 0 || compare_positions(ordered, key, after) <= 0)
				continue;
			ExecClearTuple(ordered->input);
			ordered->input->tts_values[0] = key.value;
			ordered->input->tts_isnull[0] = key.isnull;
			ordered->input->tts_values[1] = UInt64GetDatum(addresses[row]);
			ordered->input->tts_isnull[1] = false;
			tuplesort_puttupleslot(ordered->sort, ExecStoreVirtualTuple(ordered->input));
		}
		sfopt_scratch_reset(ordered->scratch);
	}
	MemoryContextSwitchTo(ordered->memory);
}

static void
run_round(SfoptOrderedScan *ordered)
{
	TypeCacheEntry *type = lookup_type_cache(exprType((Node *) ordered->order.key), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid operator= ordered->order.descending ? type->gt_opr : type->lt_opr;
	AttrNumber column = 1;
	Position frontier;
	List *fresh = take_zones(ordered, &frontier);
	List *unfinished = NIL;
	ListCell *cell;

	/* A zone may have been widened since its parent was read. */
	if (compare_positions(ordered, frontier, ordered->frontier) < 0)
		frontier = ordered->frontier;
	if (ordered->sort != NULL)
		tuplesort_end(ordered->sort);
	ordered->sort = tuplesort_begin_heap(ordered->input->tts_tupleDescriptor, 1, &column, &operator, & ordered->order.collation,
										 &ordered->order.nulls_first, work_mem, NULL, TUPLESORT_NONE);
	read_zones(ordered, ordered->unfinished, ordered->frontier, frontier);
	read_zones(ordered, fresh, (Position){.beyond = -1}, frontier);
	tuplesort_performsort(ordered->sort);

	foreach(cell, list_concat(ordered->unfinished, fresh))
		if (compare_positions(ordered, ((Candidate *) lfirst(cell))->worst, frontier) > 0)
			unfinished = lappend(unfinished, lfirst(cell));
	ordered->unfinished = unfinished;
	ordered->frontier = frontier;
}

bool
sfopt_ordered_next(SfoptOrderedScan *ordered, ItemPointer tid)
{
	MemoryContext caller = MemoryContextSwitchTo(ordered->memory);
	bool found;
	bool isnull;

	while (!(found = ordered->sort != NULL && tuplesort_gettupleslot(ordered->sort, true, false, ordered->output, NULL)) &&
		   ordered->frontier.beyond != 1)
		run_round(ordered);
	if (found)
	{
		SfoptAddress address = DatumGetUInt64(slot_getattr(ordered->output, 2, &isnull));

		ItemPointerSet(tid, sfopt_address_block(address), sfopt_address_offset(address));
	}
	MemoryContextSwitchTo(caller);
	return found;
}

void
sfopt_ordered_end(SfoptOrderedScan *ordered)
{
	if (ordered->sort != NULL)
		tuplesort_end(ordered->sort);
	MemoryContextDelete(ordered->memory);
}
