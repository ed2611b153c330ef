/*
 * exchange.c
 *	  The shared memory through which parallel workers trade partitions.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/wait_event.h"

#include "group/exchange.h"

Size
sfopt_exchange_size(const ParallelContext *context)
{
	return offsetof(SfoptExchange, shares) + (context->nworkers + 1) * sizeof(SfoptShare);
}

void
sfopt_exchange_initialize(SfoptExchange *exchange, const ParallelContext *context)
{
	memset(exchange, 0, sfopt_exchange_size(context));
	exchange->memory_limit = get_hash_memory_limit();
	exchange->segment = dsm_segment_handle(context->seg);
	exchange->nshares = context->nworkers + 1;
	SharedFileSetInit(&exchange->files, context->seg);
	BarrierInit(&exchange->barrier, 0);
	pg_atomic_init_u32(&exchange->next_partition, 0);
	dsa_pointer_atomic_init(&exchange->common_area, InvalidDsaPointer);
	SpinLockInit(&exchange->mutex);
}

/* Prepares for a rescan.  No worker is running. */
void
sfopt_exchange_reset(SfoptExchange *exchange, dsa_area *area)
{
	for (SfoptShare *share = exchange->shares; share < exchange->shares + exchange->nshares; share++)
	{
		while (DsaPointerIsValid(share->slabs))
		{
			dsa_pointer slab = share->slabs;

			share->slabs = *(dsa_pointer *) dsa_get_address(area, slab);
			dsa_free(area, slab);
		}
		memset(share->last_chunks, 0, sizeof(share->last_chunks));
	}
	if (DsaPointerIsValid(dsa_pointer_atomic_read(&exchange->common_area)))
		dsa_free(area, dsa_pointer_atomic_read(&exchange->common_area));
	dsa_pointer_atomic_write(&exchange->common_area, InvalidDsaPointer);
	SharedFileSetDeleteAll(&exchange->files);
	BarrierInit(&exchange->barrier, 0);
	pg_atomic_write_u32(&exchange->next_partition, 0);
}

void
sfopt_exchange_attach(SfoptExchange *exchange)
{
	SharedFileSetAttach(&exchange->files, dsm_find_mapping(exchange->segment));
}

/* Memory for all processes to use at once.  The first to ask gives its size and its start; the rest of it is zeros. */
void *
sfopt_exchange_common_area(SfoptExchange *exchange, dsa_area *area, const void *start, Size start_size, Size size)
{
	dsa_pointer common = dsa_pointer_atomic_read(&exchange->common_area);

	if (!DsaPointerIsValid(common))
	{
		dsa_pointer own = dsa_allocate_extended(area, size, DSA_ALLOC_HUGE | DSA_ALLOC_ZERO);

		memcpy(dsa_get_address(area, own), start, start_size);
		if (dsa_pointer_atomic_compare_exchange(&exchange->common_area, &common, own))
			common = own;
		else
			dsa_free(area, own);
	}
	pg_read_barrier();
	return dsa_get_address(area, common);
}

/* Returns false if the others have already read all of the input. */
bool
sfopt_exchange_begin_input(SfoptExchange *exchange)
{
	if (BarrierAttach(&exchange->barrier) == 0)
		return true;
	BarrierDetach(&exchange->barrier);
	return false;
}

/* Waits until all shares are complete. */
void
sfopt_exchange_end_input(SfoptExchange *exchange)
{
	BarrierArriveAndWait(&exchange->barrier, PG_WAIT_EXTENSION);
	BarrierDetach(&exchange->barrier);
}

/* A worker hands in its usage, and the leader collects what has been handed in. */
void
sfopt_exchange_settle_usage(SfoptExchange *exchange, SfoptUsage *usage)
{
	SpinLockAcquire(&exchange->mutex);
	if (IsParallelWorker())
		sfopt_usage_add(&exchange->usage, usage);
	else
		sfopt_usage_add(usage, &exchange->usage);
	SpinLockRelease(&exchange->mutex);
}
