/*
 * insert.c
 *	  Keeping a zone map true as rows come.
 *
 * A row costs nothing in an open zone, and widens any other.  A writer that keeps
 * widening one zone opens it, and summarizes the open zones that it leaves.
 */
#include "postgres.h"

#include "access/visibilitymap.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rls.h"

#include "zonemap/bloom.h"
#include "zonemap/insert.h"
#include "zonemap/method.h"
#include "zonemap/summarize.h"
#include "zonemap/summary.h"

/* About as much work as summarizing a zone. */
#define MAX_WIDENINGS 8

/* The most zones that one insert summarizes. */
#define MAX_CLOSINGS 32

/* Lasts for a statement. */
typedef struct Writer
{
	/* Rows that were already on their page when its zone was seen to be open. */
	BlockNumber block;
	OffsetNumber next_offset;
	OffsetNumber last_offset;

	SfoptZoneMap *map;
	Relation heap;
	MemoryContext memory; /* for one row */
	SfoptSummarizer *summarizer;
	SfoptZonePath path;
	SfoptZone *entry;
} Writer;

static bool
is_in_filter(const SfoptZoneMap *map, uint32 zone, const SfoptTrack *track, const SfoptSummary *summary, Datum key)
{
	uint64 hash;

	if (!(summary->flags & SFOPT_SUMMARY_FILTERED))
		return true;
	hash = sfopt_bloom_hash(track, key);
	return sfopt_bloom_test(map, zone, summary->filter, &hash, 1);
}

/* Does an entry over this zone allow for this key? */
bool
sfopt_zone_admits(const SfoptZoneMap *map, uint32 zone, const SfoptZone *entry, const SfoptTrack *track, Datum key, bool isnull)
{
	const SfoptSummary *summary = sfopt_summary(track, entry);

	if (!(entry->flags & SFOPT_ZONE_BOUNDED))
		return true;
	if (isnull)
		return summary->nulls > 0;
	if (track->outdated)
		return (summary->flags & (SFOPT_SUMMARY_UNBOUNDED | SFOPT_SUMMARY_FILTERED)) == SFOPT_SUMMARY_UNBOUNDED;
	return sfopt_summary_covers(track, summary, key) && is_in_filter(map, zone, track, summary, key);
}

/* Changes the entry, and the filters on disk.  The leaf is locked. */
static void
widen(Writer *writer, const Datum *keys, const bool *nulls)
{
	const SfoptZoneMap *map = writer->map;

	for (const SfoptTrack *track = map->tracks; track < map->tracks + map->ntracks; track++)
	{
		SfoptSummary *summary = sfopt_summary(track, writer->entry);
		Datum key = keys[track->column];

		if (nulls[track->column])
		{
			summary->nulls = Max(summary->nulls, 1);
			continue;
		}
		sfopt_summary_widen(track, summary, key, key);
		if (!is_in_filter(map, writer->path.zone, track, summary, key))
			sfopt_bloom_add(map, writer->path.zone, summary->filter, sfopt_bloom_hash(track, key));
	}
}

/* Makes the zone allow for a row, and returns whether it is open.  widenings counts the changes. */
static bool
admit_row(Writer *writer, uint32 zone, const Datum *values, const bool *nulls, int *widenings)
{
	const SfoptZoneMap *map = writer->map;
	SfoptZone *entry = writer->entry;
	Datum keys[INDEX_MAX_KEYS] = {0};
	bool admitted = true;
	SfoptZone *old;
	Buffer leaf;

	sfopt_tree_get(map, zone, &writer->path, entry);
	if (entry->flags == 0)
		return true;
	for (int column = 0; column < map->ncolumns; column++)
		if (!nulls[column])
			keys[column] = sfopt_track_key(&map->tracks[column], values[column]);
	for (const SfoptTrack *track = map->tracks; admitted && track < map->tracks + map->ntracks; track++)
		admitted = sfopt_zone_admits(map, zone, entry, track, keys[track->column], nulls[track->column]);
	if (admitted && entry->flags == SFOPT_ZONE_BOUNDED)
		return false;

	old = palloc(map->entry_size);
	leaf = sfopt_tree_lock(map, &writer->path, old);
	memcpy(entry, old, map->entry_size);
	entry->flags &= !admitted && ++*widenings > MAX_WIDENINGS ? 0 : SFOPT_ZONE_BOUNDED;
	if (entry->flags != 0)
		widen(writer, keys, nulls);
	if (memcmp(entry, old, map->entry_size) != 0)
		sfopt_tree_put(map, &writer->path, leaf, entry);
	UnlockReleaseBuffer(leaf);
	return entry->flags == 0;
}

/*
 * COPY fills pages before it tells the index.  Whoever claims the zone from now
 * on will find those rows, so they need not ask again whether it is open.
 */
static void
note_later_rows(Writer *writer, BlockNumber block, OffsetNumber offset)
{
	Buffer buffer = ReadBuffer(writer->heap, block);
	Page page = BufferGetPage(buffer);
	TransactionId inserter = InvalidTransactionId;
	OffsetNumber next;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (next = offset; next <= PageGetMaxOffsetNumber(page) && ItemIdIsNormal(PageGetItemId(page, next)); next++)
	{
		TransactionId xmin = HeapTupleHeaderGetRawXmin((HeapTupleHeader) PageGetItem(page, PageGetItemId(page, next)));

		if (next > offset && xmin != inserter)
			break;
		inserter = xmin;
	}
	UnlockReleaseBuffer(buffer);
	writer->block = block;
	writer->next_offset = offset + 1;
	writer->last_offset = next > offset + 1 ? next - 1 : InvalidOffsetNumber;
}

static bool
has_rows(Relation heap, BlockNumber block)
{
	Buffer buffer = ReadBuffer(heap, block);
	bool found;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	found = PageGetMaxOffsetNumber(BufferGetPage(buffer)) > 0;
	UnlockReleaseBuffer(buffer);
	return found;
}

/*
 * An invalid index can have rows on which its expressions fail.  And a role that
 * may not read the rows of others must not get them passed to functions.
 */
static bool
may_summarize(const Writer *writer)
{
	Relation index = writer->map->index;
	Oid table = RelationGetRelid(writer->heap);

	return index->rd_index->indisvalid &&
		   ((!writer->map->partial && RelationGetIndexExpressions(index) == NIL) ||
			(pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK && check_enable_rls(table, InvalidOid, true) != RLS_ENABLED));
}

/* Summarizes a zone if it is open and writers have reached its end.  Returns whether it did. */
static bool
close_zone(Writer *writer, uint32 zone)
{
	uint64 last_block = ((uint64) zone + 1) * writer->map->pages_per_zone - 1;

	sfopt_tree_get(writer->map, zone, &writer->path, writer->entry);
	if (writer->entry->flags != 0 || last_block >= RelationGetNumberOfBlocks(writer->heap) || !has_rows(writer->heap, last_block))
		return false;
	if (writer->summarizer == NULL)
	{
		if (!may_summarize(writer))
			return false;
		MemoryContextSwitchTo(MemoryContextGetParent(writer->memory));
		writer->summarizer = sfopt_summarizer_create(writer->map, writer->heap);
		MemoryContextSwitchTo(writer->memory);
	}
	sfopt_zone_summarize(writer->summarizer, zone, false);
	return true;
}

static void
insert_row(Writer *writer, const Datum *values, const bool *nulls, BlockNumber block, OffsetNumber offset)
{
	uint32 zone = block / writer->map->pages_per_zone;
	SfoptWriterMemory last = *sfopt_writer_memory(writer->map->index);
	SfoptWriterMemory now = {.zone = zone, .widenings = zone == last.zone ? last.widenings : 0};

	now.was_open = admit_row(writer, zone, values, nulls, &now.widenings);
	*sfopt_writer_memory(writer->map->index) = now;

	/* A writer whose rows come one by one looks only once on each page. */
	if (now.was_open && (block != writer->block || writer->last_offset != InvalidOffsetNumber))
		note_later_rows(writer, block, offset);

	if (zone == last.zone)
		return;
	if (last.was_open && last.zone != zone - 1)
		close_zone(writer, last.zone);
	if (now.was_open || (last.was_open && last.zone == zone - 1))
		for (int i = 0; i < MAX_CLOSINGS && zone > 0 && close_zone(writer, --zone); i++)
			continue;
}

/* A concurrent build ends by offering every row.  VACUUM has been locked out, so it read those of this page itself. */
static bool
is_already_built(Relation heap, BlockNumber block)
{
	Buffer map_page = InvalidBuffer;
	bool unchanged = VM_ALL_VISIBLE(heap, block, &map_page);

	if (BufferIsValid(map_page))
		ReleaseBuffer(map_page);
	return unchanged;
}

static Writer *
create_writer(Relation index, Relation heap, IndexInfo *info)
{
	MemoryContext caller = MemoryContextSwitchTo(info->ii_Context);
	Writer *writer = palloc0(sizeof(Writer));

	writer->block = InvalidBlockNumber;
	writer->map = sfopt_zonemap_open(index);
	writer->heap = heap;
	writer->memory = AllocSetContextCreate(info->ii_Context, "sfopt zone insert", ALLOCSET_DEFAULT_SIZES);
	writer->entry = palloc(writer->map->entry_size);
	MemoryContextSwitchTo(caller);
	return writer;
}

bool
sfopt_zonemap_insert(Relation index, Datum *values, bool *nulls, ItemPointer tid, Relation heap,
					 IndexUniqueCheck check, bool unchanged, IndexInfo *info)
{
	BlockNumber block = ItemPointerGetBlockNumber(tid);
	OffsetNumber offset = ItemPointerGetOffsetNumber(tid);
	Writer *writer = info->ii_AmCache;
	MemoryContext caller;

	if (writer == NULL)
		writer = info->ii_AmCache = create_writer(index, heap, info);
	if (block == writer->block && offset == writer->next_offset && offset <= writer->last_offset)
	{
		writer->next_offset++;
		return false;
	}
	if (info->ii_Concurrent && is_already_built(heap, block))
	{
		writer->block = block;
		writer->next_offset = offset + 1;
		writer->last_offset = MaxOffsetNumber;
		return false;
	}

	caller = MemoryContextSwitchTo(writer->memory);
	insert_row(writer, values, nulls, block, offset);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->memory);
	return false;
}
