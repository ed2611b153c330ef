/*
 * collection.h
 *	  The state of a kernel that has to keep its input: a list of blocks of bytes.
 *
 * An item never spans two blocks.  Blocks come back in the order of writing.
 */
#ifndef SFOPT_COLLECTION_H
#define SFOPT_COLLECTION_H

#include "kernel/kernel.h"

typedef struct SfoptBlock SfoptBlock;

/* Starts as zeros. */
typedef struct SfoptCollection
{
	char *next; /* the free part of the last block */
	char *end;
	SfoptBlock *last; /* the blocks form a ring */
	SfoptBlock *last_shed;
} SfoptCollection;

typedef struct SfoptCollectionReader
{
	SfoptKernelHost *host;
	SfoptCollection *collection;
	SfoptBlock *block;
	char *buffer;
} SfoptCollectionReader;

extern void sfopt_collection_grow(SfoptKernelHost *host, SfoptCollection *collection, Size size);
extern Size sfopt_collection_size(SfoptCollection *collection);
extern char *sfopt_collection_read(SfoptCollectionReader *reader, Size *size);

/* Kernel methods, for a state that starts with a collection. */
extern void sfopt_collection_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer);
extern void sfopt_collection_merge(SfoptKernel *kernel, void *state, const void *piece, Size size);
extern void sfopt_collection_shed(SfoptKernel *kernel, void *state);

/* Returns the place for a new item. */
static inline char *
sfopt_collection_append(SfoptKernelHost *host, SfoptCollection *collection, Size size)
{
	if (unlikely(size > (Size) (collection->end - collection->next)))
		sfopt_collection_grow(host, collection, size);
	collection->next += size;
	return collection->next - size;
}

static inline SfoptCollectionReader
sfopt_collection_reader(SfoptKernelHost *host, SfoptCollection *collection)
{
	return (SfoptCollectionReader){host, collection, NULL, NULL};
}

#endif
