/*
 * vacuum.c
 *	  Passes over all zones: the build, and the two steps of VACUUM.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "commands/progress.h"
#include "commands/vacuum.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "zonemap/method.h"
#include "zonemap/summarize.h"

typedef struct Pass
{
	MemoryContext caller;
	Relation heap;
	BufferAccessStrategy strategy;
	SfoptZoneMap *map;
	BlockNumber nblocks;
	uint32 nzones;
	SfoptSummarizer *summarizer;
	SfoptZonePath path;
	SfoptZone *entry;
	Buffer visibility_page;
} Pass;

/* The caller has locked the table. */
static Pass
begin_pass(Relation index, BufferAccessStrategy strategy)
{
	Pass pass = {
		.caller = MemoryContextSwitchTo(AllocSetContextCreate(CurrentMemoryContext, "sfopt zone pass", ALLOCSET_DEFAULT_SIZES)),
		.heap = table_open(index->rd_index->indrelid, NoLock),
		.strategy = strategy,
	};

	pass.map = sfopt_zonemap_open(index);
	pass.nblocks = RelationGetNumberOfBlocks(pass.heap);
	pass.nzones = sfopt_zone_count(pass.map, pass.nblocks);
	pass.entry = palloc(pass.map->entry_size);
	return pass;
}

static void
end_pass(Pass *pass)
{
	if (BufferIsValid(pass->visibility_page))
		ReleaseBuffer(pass->visibility_page);
	table_close(pass->heap, NoLock);
	MemoryContextDelete(MemoryContextSwitchTo(pass->caller));
}

static uint32
zone_flags(Pass *pass, uint32 zone)
{
	sfopt_vacuum_delay_point();
	sfopt_tree_get(pass->map, zone, &pass->path, pass->entry);
	return pass->entry->flags;
}

static bool
is_all_visible(Pass *pass, uint32 zone)
{
	return sfopt_zone_is_all_visible(pass->map, pass->heap, zone, pass->nblocks, &pass->visibility_page);
}

/* ON COMMIT DELETE ROWS rebuilds an empty index at a time when no function of a user may run. */
static void
summarize(Pass *pass, uint32 zone)
{
	if (pass->summarizer == NULL)
	{
		pass->summarizer = sfopt_summarizer_create(pass->map, pass->heap);
		pass->summarizer->reader->strategy = pass->strategy;
	}
	sfopt_zone_summarize(pass->summarizer, zone, true);
}

IndexBuildResult *
sfopt_zonemap_build(Relation heap, Relation index, IndexInfo *info)
{
	IndexBuildResult *result = palloc0(sizeof(IndexBuildResult));
	BufferAccessStrategy strategy = GetAccessStrategy(BAS_BULKREAD);
	Pass pass;

	if (heap->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot keep a zone map of table \"%s\"", RelationGetRelationName(heap)),
				errdetail("Only tables with the heap access method are supported."));
	sfopt_zonemap_forget(index);
	sfopt_create_fork(index, MAIN_FORKNUM);

	pass = begin_pass(index, strategy);
	pgstat_progress_update_param(PROGRESS_SCAN_BLOCKS_TOTAL, pass.nblocks);
	for (uint32 zone = 0; zone < pass.nzones; zone++)
	{
		summarize(&pass, zone);
		result->heap_tuples += pass.summarizer->reader->live_rows;
		pgstat_progress_update_param(PROGRESS_SCAN_BLOCKS_DONE, sfopt_zone_start(pass.map, (uint64) zone + 1, pass.nblocks));
	}
	result->index_tuples = pass.nzones;
	end_pass(&pass);
	FreeAccessStrategy(strategy);
	return result;
}

/*
 * A DELETE does not tell the index, and VACUUM is about to hide its traces.  The
 * callback is never called: a concurrent build would take that row as indexed.
 */
IndexBulkDeleteResult *
sfopt_zonemap_bulk_delete(IndexVacuumInfo *info, IndexBulkDeleteResult *result, IndexBulkDeleteCallback callback, void *arg)
{
	Pass pass = begin_pass(info->index, info->strategy);

	for (uint32 zone = 0; zone < pass.nzones; zone++)
	{
		if ((zone_flags(&pass, zone) & SFOPT_ZONE_EXACT) && !is_all_visible(&pass, zone))
		{
			Buffer leaf = sfopt_tree_lock(pass.map, &pass.path, pass.entry);

			pass.entry->flags &= ~SFOPT_ZONE_EXACT;
			sfopt_tree_put(pass.map, &pass.path, leaf, pass.entry);
			UnlockReleaseBuffer(leaf);
		}
	}
	end_pass(&pass);
	return result != NULL ? result : palloc0(sizeof(IndexBulkDeleteResult));
}

/* Summarizes the zones that are open, can become exact, or may have lost rows.  ANALYZE calls this too. */
IndexBulkDeleteResult *
sfopt_zonemap_clean_up(IndexVacuumInfo *info, IndexBulkDeleteResult *result)
{
	Pass pass = begin_pass(info->index, info->strategy);

	/* An invalid index can have rows on which its expressions fail. */
	for (uint32 zone = 0; zone < pass.nzones && info->index->rd_index->indisvalid; zone++)
	{
		uint32 flags = zone_flags(&pass, zone);

		if (!(flags & SFOPT_ZONE_EXACT) && (result != NULL || !(flags & SFOPT_ZONE_BOUNDED) || is_all_visible(&pass, zone)))
			summarize(&pass, zone);
	}
	end_pass(&pass);

	if (result == NULL)
		result = palloc0(sizeof(IndexBulkDeleteResult));
	result->num_pages = RelationGetNumberOfBlocks(info->index);
	result->num_index_tuples = pass.nzones;
	return result;
}
