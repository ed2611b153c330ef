/*
 * store.c
 *	  Partitioned storage for rows: in memory while it lasts, then on disk.
 *
 * A partition is a chain of chunks of records, each pointing to the one before
 * it, so no directory grows with the data.  A full chunk stays where it is if
 * the budget allows a new one.  Otherwise it is appended to the store's file
 * and its memory is filled again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "group/file.h"
#include "group/store.h"

/* Chunks start small, since many partitions get only a few rows. */
#define MIN_CHUNK_SIZE ((Size) 512)
#define MAX_CHUNK_SIZE ((Size) 32 * 1024)
#define MIN_SLAB_SIZE ((Size) 8 * 1024)
#define MAX_SLAB_SIZE ((Size) 16 * 1024 * 1024)

/* Zero for none, an odd number for a file offset, else a pointer or dsa_pointer. */
typedef uint64 Location;

#define file_location(offset) ((offset) << 1 | 1)
#define is_in_file(location) (((location) &1) != 0)

typedef struct Chunk
{
	Location previous;
	uint32 size; /* with this header */
	uint32 format;
} Chunk;

/* The chunk being filled.  SFOPT_RECORD_SLACK bytes follow its end. */
typedef struct OpenChunk
{
	char *next;
	char *end;
	Chunk *chunk;
	Location location;
} OpenChunk;

typedef struct ChunkRef
{
	Location location;
	uint32 size;
	int share;
} ChunkRef;

struct SfoptStore
{
	SfoptStoreOptions options;
	MemoryContext memory;
	dsa_area *area;
	int npartitions;
	Size chunk_size;
	int nshares;
	int own_share;
	SfoptShare *shares;
	SfoptFile *files; /* one for each share */

	/* Writing.  Chunks are cut from slabs. */
	MemoryContext slab_memory;
	Size allocated;
	Location slab_next;
	Size slab_left;
	int format;
	OpenChunk open[SFOPT_MAX_PARTITIONS];

	/* Reading.  The chunks still to come form a stack. */
	ChunkRef *unread;
	Size nunread;
	Size unread_capacity;
	Chunk *buffer;
	Size buffer_size;
	char *read_next;
	char *read_end;
};

SfoptStore *
sfopt_store_create(const SfoptStoreOptions *options)
{
	MemoryContext memory = AllocSetContextCreate(options->parent, "sfopt store", ALLOCSET_DEFAULT_SIZES);
	SfoptStore *store = MemoryContextAllocZero(memory, sizeof(SfoptStore));
	SfoptExchange *exchange = options->exchange;
	Size affordable = pg_prevpower2_size_t(Max(8, options->budget / (4 * MIN_CHUNK_SIZE)));

	store->options = *options;
	store->memory = memory;
	store->slab_memory = AllocSetContextCreate(memory, "sfopt chunks", ALLOCSET_SMALL_SIZES);
	store->npartitions = (int) Min((Size) options->max_partitions, affordable);

	/* The open chunks take at most half of the budget. */
	store->chunk_size = MAXALIGN_DOWN(options->budget / 2 / store->npartitions);
	store->chunk_size = Max(2 * MIN_CHUNK_SIZE, Min(store->chunk_size, MAX_CHUNK_SIZE));

	store->nshares = exchange != NULL ? exchange->nshares : 1;
	store->shares = exchange != NULL ? exchange->shares : MemoryContextAllocZero(memory, sizeof(SfoptShare));
	store->files = MemoryContextAllocZero(memory, store->nshares * sizeof(SfoptFile));
	if (exchange != NULL)
	{
		store->area = options->scratch->econtext->ecxt_estate->es_query_dsa;
		store->own_share = sfopt_own_share();
		for (int i = 0; i < store->nshares; i++)
			store->files[i] = (SfoptFile){.set = &exchange->files.fs, .number = i};
	}
	return store;
}

int
sfopt_store_partitions(const SfoptStore *store)
{
	return store->npartitions;
}

Size
sfopt_store_memory(const SfoptStore *store)
{
	return store->allocated;
}

static Chunk *
chunk_address(const SfoptStore *store, Location location)
{
	return store->area != NULL ? dsa_get_address(store->area, location) : (Chunk *) location;
}

/* Slabs grow with the store, but stay small beside its budget. */
static Size
slab_size(const SfoptStore *store, Size chunk_size)
{
	Size size = Min(Min(store->allocated / 2, store->options.budget / 16), MAX_SLAB_SIZE);

	return Max(MAXALIGN(Max(size, MIN_SLAB_SIZE)), chunk_size + sizeof(dsa_pointer));
}

static void
open_chunk(SfoptStore *store, OpenChunk *open, Size size)
{
	if (size > store->slab_left)
	{
		SfoptShare *share = &store->shares[store->own_share];
		Size new_size = slab_size(store, size);
		Location slab;

		if (store->area != NULL)
			slab = dsa_allocate_extended(store->area, new_size, DSA_ALLOC_HUGE);
		else
			slab = (Location) sfopt_allocate_large(store->slab_memory, new_size);
		*(dsa_pointer *) chunk_address(store, slab) = share->slabs;
		share->slabs = slab;
		store->slab_next = slab + sizeof(dsa_pointer);
		store->slab_left = new_size - sizeof(dsa_pointer);
		sfopt_charge(store->options.usage, &store->allocated, store->allocated + new_size);
	}
	open->location = store->slab_next;
	open->chunk = chunk_address(store, open->location);
	open->next = (char *) (open->chunk + 1);
	open->end = (char *) open->chunk + size - SFOPT_RECORD_SLACK;
	store->slab_next += size;
	store->slab_left -= size;
}

/* Adds the open chunk to its partition's chain.  One that goes to disk is left empty. */
static void
close_chunk(SfoptStore *store, int partition, OpenChunk *open, bool to_disk)
{
	Location *last = &store->shares[store->own_share].last_chunks[partition];

	if (open->chunk == NULL || open->next == (char *) (open->chunk + 1))
		return;
	*open->chunk = (Chunk){*last, open->next - (char *) open->chunk, store->format};
	if (to_disk)
	{
		*last = file_location(sfopt_file_append(&store->files[store->own_share], open->chunk,
												open->chunk->size, store->options.usage));
		open->next = (char *) (open->chunk + 1);
	}
	else
	{
		*last = open->location;
		*open = (OpenChunk){0};
	}
}

/* Does the budget allow this chunk, and still a full-size open one for every partition? */
static bool
can_afford(const SfoptStore *store, Size size)
{
	return store->files[store->own_share].size == 0 &&
		   store->allocated + slab_size(store, size) + store->npartitions * store->chunk_size <= store->options.budget;
}

static void
put_in_new_chunk(SfoptStore *store, int partition, const char *record, Size record_size)
{
	OpenChunk *open = &store->open[partition];
	Size old_size = open->chunk == NULL ? 0 : open->end + SFOPT_RECORD_SLACK - (char *) open->chunk;
	Size needed = MAXALIGN(sizeof(Chunk) + record_size + SFOPT_RECORD_SLACK);
	Size size = Max(needed, Min(Max(2 * old_size, MIN_CHUNK_SIZE), store->chunk_size));
	bool in_memory = can_afford(store, size);

	close_chunk(store, partition, open, !in_memory);
	if (in_memory)
		open_chunk(store, open, size);
	else if (needed > store->chunk_size)
	{
		OpenChunk large = {.chunk = MemoryContextAllocHuge(CurrentMemoryContext, needed)};

		large.next = (char *) memcpy(large.chunk + 1, record, record_size) + record_size;
		close_chunk(store, partition, &large, true);
		pfree(large.chunk);
		return;
	}
	else if (open->chunk == NULL || old_size < store->chunk_size)
		open_chunk(store, open, store->chunk_size);
	memcpy(open->next, record, record_size);
	open->next += record_size;
}

/* Adds each row to partitions[row], or to partition zero if that is NULL.  Uses scratch memory. */
void
sfopt_store_put(SfoptStore *store, int format_number, const SfoptColumn *columns,
				SfoptSelection rows, const uint8 *partitions)
{
	const SfoptRecordFormat format = *store->options.formats[format_number];
	char *records[SFOPT_BATCH_ROWS];

	if (rows.count == 0)
		return;
	if (format_number != store->format)
	{
		for (int i = 0; i < store->npartitions; i++)
			close_chunk(store, i, &store->open[i], !can_afford(store, 0));
		store->format = format_number;
	}

	sfopt_records_pack(&format, columns, rows, records);
	for (int i = 0; i < rows.count; i++)
	{
		int partition = partitions != NULL ? partitions[rows.rows[i]] : 0;
		OpenChunk *open = &store->open[partition];
		Size size = sfopt_record_size(&format, records[i]);
		char *next = open->next;

		if (unlikely(next == NULL || size > (Size) (open->end - next)))
		{
			put_in_new_chunk(store, partition, records[i], size);
			continue;
		}
		if (size <= SFOPT_RECORD_SLACK)
			memcpy(next, records[i], SFOPT_RECORD_SLACK);
		else
			memcpy(next, records[i], size);
		open->next = next + size;
		__builtin_prefetch(next + PG_CACHE_LINE_SIZE, 1);
	}
	pfree(records[0]);
}

/* Ends the writing. */
void
sfopt_store_seal(SfoptStore *store)
{
	/* A budget too small for even the open chunks has put all others on disk. */
	bool release = store->area == NULL && store->npartitions * store->chunk_size > store->options.budget;

	for (int i = 0; i < store->npartitions; i++)
		close_chunk(store, i, &store->open[i], release);
	if (release)
	{
		MemoryContextReset(store->slab_memory);
		sfopt_charge(store->options.usage, &store->allocated, 0);
	}
}

/* Starts to read a partition. */
void
sfopt_store_open(SfoptStore *store, int partition)
{
	store->nunread = 0;
	store->read_next = store->read_end = NULL;
	for (int share = 0; share < store->nshares; share++)
	{
		Chunk header;

		for (Location at = store->shares[share].last_chunks[partition]; at != 0; at = header.previous)
		{
			CHECK_FOR_INTERRUPTS();
			if (is_in_file(at))
				sfopt_file_read(&store->files[share], at >> 1, &header, sizeof(header));
			else
				header = *chunk_address(store, at);

			if (store->nunread == store->unread_capacity)
			{
				store->unread_capacity = Max(64, 2 * store->unread_capacity);
				store->unread = store->unread == NULL ?
									MemoryContextAlloc(store->memory, store->unread_capacity * sizeof(ChunkRef)) :
									repalloc_huge(store->unread, store->unread_capacity * sizeof(ChunkRef));
			}
			store->unread[store->nunread++] = (ChunkRef){at, header.size, share};
		}
	}
}

static void
load_chunk(SfoptStore *store, ChunkRef ref)
{
	Chunk *chunk;

	if (is_in_file(ref.location))
	{
		if (ref.size > store->buffer_size)
		{
			if (store->buffer != NULL)
				pfree(store->buffer);
			store->buffer_size = Max(ref.size, store->chunk_size);
			store->buffer = MemoryContextAllocHuge(store->memory, store->buffer_size);
		}
		chunk = store->buffer;
		sfopt_file_read(&store->files[ref.share], ref.location >> 1, chunk, ref.size);
	}
	else
		chunk = chunk_address(store, ref.location);
	store->format = (int) chunk->format;
	store->read_next = (char *) (chunk + 1);
	store->read_end = (char *) chunk + ref.size;
}

/*
 * The next batch of the partition, or NULL at its end.  This resets the scratch
 * memory, which must be current.
 */
const SfoptBatch *
sfopt_store_next(SfoptStore *store, int *format_number)
{
	char *records[SFOPT_BATCH_ROWS];
	SfoptRecordFormat *format;
	const SfoptBatch *batch;
	char *next;
	int limit;
	int count = 0;

	CHECK_FOR_INTERRUPTS();
	sfopt_scratch_reset(store->options.scratch);
	if (store->read_next == store->read_end)
	{
		if (store->nunread == 0)
			return NULL;
		load_chunk(store, store->unread[--store->nunread]);
	}

	format = store->options.formats[store->format];
	limit = store->options.scratch->row_limit;
	for (next = store->read_next; next < store->read_end && count < limit; next += sfopt_record_size(format, next))
		records[count++] = next;
	if (format_number != NULL)
		*format_number = store->format;
	batch = sfopt_records_unpack(format, records, count);
	sfopt_records_limit_bulk(format);
	store->read_next = batch->nrows < count ? records[batch->nrows] : next;
	return batch;
}

/* What a shared store wrote stays, for the other workers. */
void
sfopt_store_destroy(SfoptStore *store)
{
	for (int i = 0; i < store->nshares; i++)
		sfopt_file_close(&store->files[i]);
	sfopt_charge(store->options.usage, &store->allocated, 0);
	MemoryContextDelete(store->memory);
}
