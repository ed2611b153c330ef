/*
 * shmem.c
 *	  Areas of shared memory, which exist only under shared_preload_libraries.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "shmem.h"

static shmem_request_hook_type previous_request;
static shmem_startup_hook_type previous_startup;

static List *areas;

static void
request_areas(void)
{
	ListCell *cell;

	if (previous_request != NULL)
		previous_request();
	foreach(cell, areas)
	{
		const SfoptSharedArea *area = lfirst(cell);

		RequestAddinShmemSpace(area->size);
		RequestNamedLWLockTranche(area->name, 1);
	}
}

static void
attach_areas(void)
{
	ListCell *cell;

	if (previous_startup != NULL)
		previous_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	foreach(cell, areas)
	{
		SfoptSharedArea *area = lfirst(cell);
		bool found;

		area->memory = ShmemInitStruct(area->name, area->size, &found);
		area->lock = &GetNamedLWLockTranche(area->name)->lock;
		if (found)
			continue;
		memset(area->memory, 0, area->size);
		if (area->init != NULL)
			area->init(area->memory);
	}
	LWLockRelease(AddinShmemInitLock);
}

/* Call while the library loads, with an area that lasts.  It does nothing unless the postmaster is preloading. */
void
sfopt_share(SfoptSharedArea *area)
{
	MemoryContext caller;

	if (!process_shared_preload_libraries_in_progress)
		return;
	if (areas == NIL)
	{
		previous_request = shmem_request_hook;
		shmem_request_hook = request_areas;
		previous_startup = shmem_startup_hook;
		shmem_startup_hook = attach_areas;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	areas = lappend(areas, area);
	MemoryContextSwitchTo(caller);
}

void
sfopt_require_shared(const SfoptSharedArea *area)
{
	if (area->memory == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the %s needs shared memory", area->name),
				errhint("Add sfopt to shared_preload_libraries and restart the server."));
}
