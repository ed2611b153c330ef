/*
 * store.h
 *	  Partitioned storage for rows: in memory while it lasts, then on disk.
 *
 * A store is first written, then sealed, then read one partition at a time.
 * A partition's rows come back in the order in which each process wrote them.
 */
#ifndef SFOPT_STORE_H
#define SFOPT_STORE_H

#include "batch/record.h"
#include "group/exchange.h"

typedef struct SfoptStore SfoptStore;

typedef struct SfoptStoreOptions
{
	MemoryContext parent;
	SfoptUsage *usage;
	SfoptScratch *scratch;
	SfoptRecordFormat *formats[2];
	Size budget;
	int max_partitions;		 /* a power of two; a small budget gives fewer */
	SfoptExchange *exchange; /* if workers share the store */
} SfoptStoreOptions;

extern SfoptStore *sfopt_store_create(const SfoptStoreOptions *options);
extern int sfopt_store_partitions(const SfoptStore *store);
extern Size sfopt_store_memory(const SfoptStore *store);
extern void sfopt_store_put(SfoptStore *store, int format, const SfoptColumn *columns,
							SfoptSelection rows, const uint8 *partitions);
extern void sfopt_store_seal(SfoptStore *store);
extern void sfopt_store_open(SfoptStore *store, int partition);
extern const SfoptBatch *sfopt_store_next(SfoptStore *store, int *format);
extern void sfopt_store_destroy(SfoptStore *store);

#endif
