/*
 * fetch.c
 *	  The second pass of a prune-join: reading the winning rows in page order.
 *
 * The winners' addresses are partitioned by ranges of pages, and each range is
 * sorted when its turn comes.  So however many there are, the heap is read in
 * one sweep.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "dedup/fetch.h"

#define MIN_RANGE_PAGES 64
#define MAX_SORTED_WINNERS ((Size) 1024 * 1024)

/* Winners in two parallel arrays. */
typedef struct Winners
{
	SfoptAddress *addresses;
	uint16 *ranks;
} Winners;

#define WINNER_SIZE (sizeof(SfoptAddress) + sizeof(uint16))

struct SfoptFetch
{
	SfoptNode *node;
	MemoryContext memory;
	SfoptStore *store;
	int range_shift; /* from a page number to its range */
	int next_range;
	bool range_open;

	/* The winners being fetched: a range, or as much of it as fits. */
	Size capacity;
	Winners sorted;
	Winners spare;
	Size nfetched;
	Size charged;
};

SfoptFetch *
sfopt_fetch_create(SfoptNode *node, Size budget)
{
	MemoryContext memory = AllocSetContextCreate(node->grouper->memory, "sfopt fetch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	SfoptFetch *fetch = palloc0(sizeof(SfoptFetch));
	SfoptRecordFormat *format = sfopt_record_format(2, false);
	uint64 npages = Max(1, sfopt_source_pages(node->source));
	uint64 nranges = Min(pg_nextpower2_64(npages / MIN_RANGE_PAGES + 1), SFOPT_MAX_PARTITIONS);

	sfopt_record_add_field(format, 0, INT8OID);
	sfopt_record_add_field(format, 1, INT2OID);
	fetch->node = node;
	fetch->memory = memory;
	fetch->store = sfopt_store_create(&(SfoptStoreOptions){
		.parent = memory,
		.usage = &node->usage,
		.scratch = node->scratch,
		.formats = {format},
		.budget = budget / 2,
		.max_partitions = (int) nranges,
	});
	fetch->range_shift = (int) pg_ceil_log2_64(npages / sfopt_store_partitions(fetch->store) + 1);

	fetch->capacity = Min(Min(budget / 4 / WINNER_SIZE, MAX_SORTED_WINNERS), npages * MaxHeapTuplesPerPage) + SFOPT_BATCH_ROWS;
	fetch->sorted = (Winners){palloc(fetch->capacity * sizeof(SfoptAddress)), palloc(fetch->capacity * sizeof(uint16))};
	fetch->spare = (Winners){palloc(fetch->capacity * sizeof(SfoptAddress)), palloc(fetch->capacity * sizeof(uint16))};
	sfopt_source_fetch(node->source, NULL, 0);
	MemoryContextSwitchTo(caller);
	return fetch;
}

void
sfopt_fetch_add(SfoptFetch *fetch, const Datum *addresses, const Datum *ranks, int count)
{
	SfoptColumn columns[2] = {{addresses, sfopt_no_nulls}, {ranks, sfopt_no_nulls}};
	uint64 last_range = sfopt_store_partitions(fetch->store) - 1;
	uint8 ranges[SFOPT_BATCH_ROWS];

	for (int i = 0; i < count; i++)
	{
		uint64 range = sfopt_source_page_number(fetch->node->source, addresses[i]) >> fetch->range_shift;

		ranges[i] = Min(range, last_range);
	}
	sfopt_store_put(fetch->store, 0, columns, sfopt_all_rows(count), ranges);
}

/* A radix sort that skips the bytes in which all addresses agree, which within a range are most. */
static void
sort_winners(SfoptFetch *fetch, Size count)
{
	uint64 varying = 0;

	for (Size i = 0; i < count; i++)
		varying |= fetch->sorted.addresses[i] ^ fetch->sorted.addresses[0];

	while (varying != 0)
	{
		int shift = pg_rightmost_one_pos64(varying);
		Winners from = fetch->sorted;
		Winners to = fetch->spare;
		uint32 starts[257] = {0};

		for (Size i = 0; i < count; i++)
			starts[(uint8) (from.addresses[i] >> shift) + 1]++;
		for (int digit = 1; digit < 256; digit++)
			starts[digit] += starts[digit - 1];
		for (Size i = 0; i < count; i++)
		{
			uint32 position = starts[(uint8) (from.addresses[i] >> shift)]++;

			to.addresses[position] = from.addresses[i];
			to.ranks[position] = from.ranks[i];
		}
		fetch->sorted = to;
		fetch->spare = from;
		varying &= ~(UINT64CONST(0xFF) << shift);
	}
}

/* Starts on the next winners.  Returns false if there are none. */
static bool
load_winners(SfoptFetch *fetch)
{
	Size count = 0;

	if (fetch->next_range == 0)
		sfopt_store_seal(fetch->store);
	while (count + SFOPT_BATCH_ROWS <= fetch->capacity)
	{
		const SfoptBatch *batch = fetch->range_open ? sfopt_store_next(fetch->store, NULL) : NULL;

		if (batch == NULL)
		{
			fetch->range_open = count == 0 && fetch->next_range < sfopt_store_partitions(fetch->store);
			if (!fetch->range_open)
				break;
			sfopt_store_open(fetch->store, fetch->next_range++);
			continue;
		}
		for (int row = 0; row < batch->nrows; row++, count++)
		{
			fetch->sorted.addresses[count] = batch->columns[0].values[row];
			fetch->sorted.ranks[count] = batch->columns[1].values[row];
		}
	}

	sfopt_charge(&fetch->node->usage, &fetch->charged, Max(fetch->charged, 2 * count * WINNER_SIZE));
	sort_winners(fetch, count);
	sfopt_source_fetch(fetch->node->source, fetch->sorted.addresses, count);
	fetch->nfetched = 0;
	return count > 0;
}

/* The next batch of winners with their ranks, or NULL at the end.  No more can be added then. */
const SfoptBatch *
sfopt_fetch_next(SfoptFetch *fetch, const Bitmapset *columns, Datum *ranks)
{
	const SfoptBatch *batch;

	while ((batch = sfopt_source_next_fetched(fetch->node->source, columns)) == NULL)
		if (!load_winners(fetch))
			return NULL;
	for (int row = 0; row < batch->nrows; row++)
		ranks[row] = fetch->sorted.ranks[fetch->nfetched++];
	return batch;
}

void
sfopt_fetch_destroy(SfoptFetch *fetch)
{
	sfopt_store_destroy(fetch->store);
	sfopt_charge(&fetch->node->usage, &fetch->charged, 0);
	MemoryContextDelete(fetch->memory);
}
