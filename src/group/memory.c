/*
 * memory.c
 *	  Counting what a node uses, and allocating its large arrays.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "group/memory.h"

#define HUGE_PAGE_SIZE ((Size) 2 * 1024 * 1024)

/* Page faults and TLB misses cost as much as the work on a large array, so ask for huge pages. */
void *
sfopt_allocate_large(MemoryContext context, Size size)
{
	char *memory = MemoryContextAllocHuge(context, size);

#ifdef MADV_HUGEPAGE
	uintptr_t start = TYPEALIGN(HUGE_PAGE_SIZE, memory);
	uintptr_t end = TYPEALIGN_DOWN(HUGE_PAGE_SIZE, memory + size);

	if (start < end)
		(void) madvise((void *) start, end - start, MADV_HUGEPAGE);
#endif
	return memory;
}

/* Adds the usage of another process.  The memory limit is per process, and so is the peak. */
void
sfopt_usage_add(SfoptUsage *total, const SfoptUsage *usage)
{
	total->rows_in += usage->rows_in;
	total->rows_sieved += usage->rows_sieved;
	total->rows_out += usage->rows_out;
	total->groups += usage->groups;
	total->batches += usage->batches;
	total->tables += usage->tables;
	total->tables_given_up += usage->tables_given_up;
	total->spilled_bytes += usage->spilled_bytes;
	total->peak_memory = Max(total->peak_memory, usage->peak_memory);
}
