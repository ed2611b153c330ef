/*
 * exchange.h
 *	  The shared memory through which parallel workers trade partitions.
 *
 * Every process first reads its part of the input into partitions of its own
 * share, which nobody else touches.  After the one barrier all shares are
 * read-only, and each partition is claimed and finished by one process.  Nobody
 * waits after emitting a row, so a full tuple queue cannot cause a deadlock.
 */
#ifndef SFOPT_EXCHANGE_H
#define SFOPT_EXCHANGE_H

#include "access/parallel.h"
#include "storage/barrier.h"
#include "storage/sharedfileset.h"
#include "utils/dsa.h"

#include "group/memory.h"

#define SFOPT_MAX_PARTITIONS 256

/* What one process wrote. */
typedef struct SfoptShare
{
	dsa_pointer slabs; /* each starts with a pointer to the next */
	uint64 last_chunks[SFOPT_MAX_PARTITIONS];
} SfoptShare;

typedef struct SfoptExchange
{
	Size memory_limit; /* the leader's, so that all agree on the partitions */
	dsm_handle segment;
	SharedFileSet files;
	Barrier barrier;
	pg_atomic_uint32 next_partition;
	dsa_pointer_atomic common_area;
	slock_t mutex;	  /* guards usage */
	SfoptUsage usage; /* of the workers that have finished */
	int nshares;
	SfoptShare shares[FLEXIBLE_ARRAY_MEMBER];
} SfoptExchange;

extern Size sfopt_exchange_size(const ParallelContext *context);
extern void sfopt_exchange_initialize(SfoptExchange *exchange, const ParallelContext *context);
extern void sfopt_exchange_reset(SfoptExchange *exchange, dsa_area *area);
extern void sfopt_exchange_attach(SfoptExchange *exchange);
extern void *sfopt_exchange_common_area(SfoptExchange *exchange, dsa_area *area, const void *start, Size start_size, Size size);
extern bool sfopt_exchange_begin_input(SfoptExchange *exchange);
extern void sfopt_exchange_end_input(SfoptExchange *exchange);
extern void sfopt_exchange_settle_usage(SfoptExchange *exchange, SfoptUsage *usage);

static inline int
sfopt_own_share(void)
{
	return ParallelWorkerNumber + 1;
}

#endif
