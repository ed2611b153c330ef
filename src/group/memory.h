/*
 * memory.h
 *	  Counting what a node uses, and allocating its large arrays.
 */
#ifndef SFOPT_MEMORY_H
#define SFOPT_MEMORY_H

/* What EXPLAIN ANALYZE shows of a node. */
typedef struct SfoptUsage
{
	int64 rows_in;
	int64 rows_sieved;
	int64 rows_out;
	int64 groups;
	int64 batches;
	int64 tables; /* grouping tables finished */
	int64 tables_given_up;
	int64 spilled_bytes;
	int64 memory;
	int64 peak_memory;
} SfoptUsage;

extern void *sfopt_allocate_large(MemoryContext context, Size size);
extern void sfopt_usage_add(SfoptUsage *total, const SfoptUsage *usage);

/* Changes one owner's part of the node's memory from *charged to size. */
static inline void
sfopt_charge(SfoptUsage *usage, Size *charged, Size size)
{
	usage->memory += (int64) size - (int64) *charged;
	usage->peak_memory = Max(usage->peak_memory, usage->memory);
	*charged = size;
}

#endif
