/*
 * collection.c
 *	  The state of a kernel that has to keep its input: a list of blocks of bytes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "kernel/collection.h"

/* With their headers, blocks have sizes that the allocator does not round up. */
#define MIN_BLOCK_SIZE ((Size) 64)
#define MAX_BLOCK_SIZE ((Size) 8192)

/* Slabs are for the sake of huge pages, so they grow to hold several. */
#define MIN_SLAB_SIZE ((Size) 256 * 1024)
#define MAX_SLAB_SIZE ((Size) 16 * 1024 * 1024)

struct SfoptBlock
{
	SfoptBlock *next;
	uint32 size; /* of the data, which follows; for the last block, set on demand */
	bool in_slab;
	bool on_disk; /* if so, the data's offset in the file follows instead */
};

#define block_data(block) ((char *) ((block) + 1))
#define block_offset(block) (*(uint64 *) block_data(block))

static void
measure_last_block(SfoptCollection *collection)
{
	if (collection->last != NULL)
		collection->last->size = collection->next - block_data(collection->last);
}

static SfoptBlock *
cut_block(SfoptKernelHost *host)
{
	SfoptBlock *block = host->slabs.free_blocks;

	if (block != NULL)
	{
		host->slabs.free_blocks = block->next;
		return block;
	}
	if (host->slabs.next == host->slabs.end)
	{
		Size size = Min(Max(4 * host->slabs.allocated, MIN_SLAB_SIZE), Min(host->max_slab_size, MAX_SLAB_SIZE));

		size = TYPEALIGN_DOWN(MAX_BLOCK_SIZE, size);
		host->slabs.next = sfopt_allocate_large(host->memory, size);
		host->slabs.end = host->slabs.next + size;
		host->slabs.allocated += size;
	}
	host->slabs.next += MAX_BLOCK_SIZE;
	return (SfoptBlock *) (host->slabs.next - MAX_BLOCK_SIZE);
}

/* Starts a new block with room for at least size bytes. */
void
sfopt_collection_grow(SfoptKernelHost *host, SfoptCollection *collection, Size size)
{
	SfoptBlock *last = collection->last;
	Size block_size = last == NULL ? MIN_BLOCK_SIZE : 4 * (Size) (collection->end - (char *) last);
	SfoptBlock *block;
	bool in_slab;

	block_size = Max(Min(block_size, MAX_BLOCK_SIZE), sizeof(SfoptBlock) + size);
	if (block_size < MAX_BLOCK_SIZE)
		block_size = pg_nextpower2_size_t(block_size);
	in_slab = block_size == MAX_BLOCK_SIZE && host->max_slab_size >= MIN_SLAB_SIZE;
	block = in_slab ? cut_block(host) : MemoryContextAlloc(host->memory, block_size);

	measure_last_block(collection);
	*block = (SfoptBlock){last != NULL ? last->next : block, 0, in_slab, false};
	if (last != NULL)
		last->next = block;
	collection->last = block;
	collection->next = block_data(block);
	collection->end = (char *) block + block_size;
}

/* The total size of the items. */
Size
sfopt_collection_size(SfoptCollection *collection)
{
	SfoptBlock *block = collection->last;
	Size size = 0;

	measure_last_block(collection);
	while (block != NULL)
	{
		size += block->size;
		block = block->next != collection->last ? block->next : NULL;
	}
	return size;
}

/* The items of the next block, which are aligned and last until the next call, or NULL at the end. */
char *
sfopt_collection_read(SfoptCollectionReader *reader, Size *size)
{
	SfoptCollection *collection = reader->collection;

	CHECK_FOR_INTERRUPTS();
	if (reader->buffer != NULL)
		pfree(reader->buffer);
	reader->buffer = NULL;
	if (reader->block == collection->last)
		return NULL;

	measure_last_block(collection);
	reader->block = (reader->block != NULL ? reader->block : collection->last)->next;
	*size = reader->block->size;
	if (!reader->block->on_disk)
		return block_data(reader->block);
	reader->buffer = palloc(*size);
	sfopt_file_read(&reader->host->file, block_offset(reader->block), reader->buffer, *size);
	return reader->buffer;
}

void
sfopt_collection_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	SfoptCollectionReader reader = sfopt_collection_reader(kernel->host, state);
	const char *items;
	Size size;

	while ((items = sfopt_collection_read(&reader, &size)) != NULL)
		writer->write(writer, items, size);
}

void
sfopt_collection_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	memcpy(sfopt_collection_append(kernel->host, state, size), piece, size);
}

/* Moves all blocks but the last to disk, and leaves stubs in their place. */
void
sfopt_collection_shed(SfoptKernel *kernel, void *state)
{
	SfoptKernelHost *host = kernel->host;
	SfoptCollection *collection = state;
	SfoptBlock *previous = collection->last_shed != NULL ? collection->last_shed : collection->last;

	while (previous != NULL && previous->next != collection->last)
	{
		SfoptBlock *block = previous->next;
		SfoptBlock *stub = MemoryContextAlloc(host->memory, sizeof(SfoptBlock) + sizeof(uint64));

		*stub = (SfoptBlock){block->next, block->size, false, true};
		block_offset(stub) = sfopt_file_append(&host->file, block_data(block), block->size, host->usage);
		if (block->in_slab)
		{
			block->next = host->slabs.free_blocks;
			host->slabs.free_blocks = block;
		}
		else
			pfree(block);
		previous->next = stub;
		previous = collection->last_shed = stub;
	}
}
