/*
 * shmem.h
 *	  Areas of shared memory, which exist only under shared_preload_libraries.
 */
#ifndef SFOPT_SHMEM_H
#define SFOPT_SHMEM_H

#include "storage/lwlock.h"

typedef struct SfoptSharedArea
{
	const char *name; /* as in "sfopt query history"; also the name of its lock */
	Size size;
	void (*init)(void *memory); /* for zeroed memory, at each start and after a crash; may be NULL */

	/* Both stay NULL unless the server preloads sfopt. */
	void *memory;
	LWLock *lock;
} SfoptSharedArea;

extern void sfopt_share(SfoptSharedArea *area);
extern void sfopt_require_shared(const SfoptSharedArea *area);

#endif
