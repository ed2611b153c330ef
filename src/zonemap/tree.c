/*
 * tree.c
 *	  Finding and changing the entry of a zone.
 *
 * An entry always covers the page below it: one WAL record changes a leaf and
 * its ancestors together.  Pages are locked from the leaf up, and whoever goes
 * down holds one lock at a time.
 */
#include "postgres.h"

#include "zonemap/summary.h"
#include "zonemap/tree.h"

static Buffer
lock_level(const SfoptZoneMap *map, BlockNumber block, int level, uint64 zone, int mode)
{
	return sfopt_lock_page(map->index, block, level, sfopt_tree_page(map, level, zone), mode);
}

void
sfopt_tree_copy(const SfoptZoneMap *map, BlockNumber block, int level, uint64 zone, SfoptPageCopy *copy)
{
	Buffer buffer = lock_level(map, block, level, zone, BUFFER_LOCK_SHARE);

	memcpy(&copy->page, BufferGetPage(buffer), BLCKSZ);
	UnlockReleaseBuffer(buffer);
	copy->number = sfopt_tree_page(map, level, zone);
}

/* Moves a copy on to the top page over a zone.  Returns false if there is none, and so all zones from there on are open. */
bool
sfopt_tree_reach_top(const SfoptZoneMap *map, uint64 zone, SfoptPageCopy *copy)
{
	if (copy->number == SFOPT_NO_COPY)
		sfopt_tree_copy(map, SFOPT_FIRST_TOP_BLOCK, SFOPT_TOP_LEVEL, 0, copy);
	while (copy->number < sfopt_tree_page(map, SFOPT_TOP_LEVEL, zone))
	{
		BlockNumber next = sfopt_page_header(copy->page.data)->link;

		if (next == SFOPT_NO_BLOCK)
			return false;
		sfopt_tree_copy(map, next, SFOPT_TOP_LEVEL, (copy->number + 1) * map->spans[SFOPT_ZONE_LEVELS], copy);
	}
	return true;
}

static void
write_entry(const SfoptZoneMap *map, Page page, uint32 slot, const SfoptZone *entry)
{
	SfoptZone *stored = memmove(sfopt_page_slot(map, page, slot), entry, map->entry_size);

	stored->checksum = sfopt_checksum(stored, map->entry_size);
}

/* Creates the page below a zone's entry, or the next top page. */
static BlockNumber
add_page(const SfoptZoneMap *map, Buffer buffer, int level, uint64 zone, bool down)
{
	GenericXLogState *record = GenericXLogStart(map->index);
	Page page = GenericXLogRegisterBuffer(record, buffer, 0);
	uint32 number = down ? sfopt_tree_page(map, level - 1, zone) : sfopt_tree_page(map, level, zone) + 1;
	uint32 slot = sfopt_tree_slot(map, level, zone);
	Page added;
	Buffer added_buffer = sfopt_add_page(map->index, record, level - down, number, &added);
	BlockNumber block = BufferGetBlockNumber(added_buffer);

	if (down)
	{
		sfopt_page_slot(map, page, slot)->child = block;
		write_entry(map, page, slot, sfopt_page_slot(map, page, slot));
	}
	else
		sfopt_link_page(page, block);
	GenericXLogFinish(record);
	UnlockReleaseBuffer(added_buffer);
	return block;
}

/* Goes down from a zone's entry on a page, or on to the next top page. */
static BlockNumber
follow(const SfoptZoneMap *map, BlockNumber block, int level, uint64 zone, bool down, bool create)
{
	BlockNumber next = SFOPT_NO_BLOCK;

	for (int attempt = 0; attempt <= create && next == SFOPT_NO_BLOCK; attempt++)
	{
		Buffer buffer = lock_level(map, block, level, zone, attempt == 0 ? BUFFER_LOCK_SHARE : BUFFER_LOCK_EXCLUSIVE);
		Page page = BufferGetPage(buffer);

		next = down ? sfopt_page_entry(map, page, sfopt_tree_slot(map, level, zone))->child : sfopt_page_header(page)->link;
		if (next == SFOPT_NO_BLOCK && attempt > 0)
			next = add_page(map, buffer, level, zone, down);
		UnlockReleaseBuffer(buffer);
	}
	return next;
}

/* Moves a path to a zone.  Returns false if the zone has no leaf, and so is open. */
bool
sfopt_tree_find(const SfoptZoneMap *map, uint32 zone, bool create, SfoptZonePath *path)
{
	BlockNumber *top = &path->blocks[SFOPT_TOP_LEVEL];
	bool onward = *top != SFOPT_NO_BLOCK && zone > path->zone;
	BlockNumber block = onward ? *top : SFOPT_FIRST_TOP_BLOCK;
	uint32 known = onward ? path->zone : 0;

	for (int level = 0; level < SFOPT_ZONE_LEVELS && zone != path->zone; level++)
		if (sfopt_tree_page(map, level, zone) != sfopt_tree_page(map, level, path->zone))
			path->blocks[level] = SFOPT_NO_BLOCK;
	path->zone = zone;

	if (*top == SFOPT_NO_BLOCK)
	{
		uint64 span = map->spans[SFOPT_ZONE_LEVELS];

		for (uint64 first = known - known % span; first + span <= zone && block != SFOPT_NO_BLOCK; first += span)
			block = follow(map, block, SFOPT_TOP_LEVEL, first, false, create);
		*top = block;
	}
	for (int level = SFOPT_TOP_LEVEL; level > 0 && path->blocks[level] != SFOPT_NO_BLOCK; level--)
		if (path->blocks[level - 1] == SFOPT_NO_BLOCK)
			path->blocks[level - 1] = follow(map, path->blocks[level], level, zone, true, create);
	return path->blocks[0] != SFOPT_NO_BLOCK;
}

static Buffer
lock_and_copy(const SfoptZoneMap *map, const SfoptZonePath *path, int mode, SfoptZone *entry)
{
	Buffer leaf = lock_level(map, path->blocks[0], 0, path->zone, mode);

	memcpy(entry, sfopt_page_entry(map, BufferGetPage(leaf), sfopt_tree_slot(map, 0, path->zone)), map->entry_size);
	return leaf;
}

/* Moves the path to a zone, and copies its entry. */
void
sfopt_tree_get(const SfoptZoneMap *map, uint32 zone, SfoptZonePath *path, SfoptZone *entry)
{
	if (sfopt_tree_find(map, zone, false, path))
		UnlockReleaseBuffer(lock_and_copy(map, path, BUFFER_LOCK_SHARE, entry));
	else
		memset(entry, 0, map->entry_size);
}

/* Locks the leaf of a path for a change, and copies the zone's entry. */
Buffer
sfopt_tree_lock(const SfoptZoneMap *map, const SfoptZonePath *path, SfoptZone *entry)
{
	return lock_and_copy(map, path, BUFFER_LOCK_EXCLUSIVE, entry);
}

/* Gives the entry over a page of exact entries their totals. */
static void
add_totals(const SfoptZoneMap *map, Page page, const SfoptTrack *track, SfoptSummary *cover)
{
	SfoptDecimalSum sum = {0};
	bool summed = track->summable;

	cover->nulls = 0;
	for (uint32 slot = 0; slot < map->fanout; slot++)
	{
		const SfoptSummary *summary = sfopt_summary(track, sfopt_page_slot(map, page, slot));

		cover->nulls += summary->nulls;
		summed = summed && (summary->flags & SFOPT_SUMMARY_SUMMED) && sfopt_decimal_sum_merge(&sum, sfopt_summary_total(track, summary));
	}
	if (summed)
		sfopt_summary_set_total(track, cover, sum);
}

/* Makes the entry that stands for a page.  Only that of a leaf can be exact. */
static void
cover_page(const SfoptZoneMap *map, Page page, int level, BlockNumber block, SfoptZone *cover)
{
	memset(cover, 0, map->entry_size);
	cover->child = block;
	cover->flags = SFOPT_ZONE_BOUNDED | (level == 0 ? SFOPT_ZONE_EXACT : 0);
	for (uint32 slot = 0; slot < map->fanout; slot++)
		cover->flags &= sfopt_page_slot(map, page, slot)->flags;
	for (uint32 slot = 0; slot < map->fanout && cover->flags != 0; slot++)
	{
		const SfoptZone *entry = sfopt_page_entry(map, page, slot);

		cover->rows += (cover->flags & SFOPT_ZONE_EXACT) ? entry->rows : 0;
		for (const SfoptTrack *track = map->tracks; track < map->tracks + map->ntracks; track++)
			sfopt_summary_merge(track, sfopt_summary(track, cover), sfopt_summary(track, entry));
	}
	for (int i = 0; i < map->ntracks && (cover->flags & SFOPT_ZONE_EXACT); i++)
		add_totals(map, page, &map->tracks[i], sfopt_summary(&map->tracks[i], cover));
	cover->checksum = sfopt_checksum(cover, map->entry_size);
}

/* Is the entry over the leaf of a path the one that its zones make? */
bool
sfopt_tree_leaf_is_covered(const SfoptZoneMap *map, const SfoptZonePath *path)
{
	SfoptZone *cover = palloc(map->entry_size);
	Buffer leaf = lock_level(map, path->blocks[0], 0, path->zone, BUFFER_LOCK_SHARE);
	Buffer branch = lock_level(map, path->blocks[1], 1, path->zone, BUFFER_LOCK_SHARE);
	bool same;

	cover_page(map, BufferGetPage(leaf), 0, path->blocks[0], cover);
	same = memcmp(cover, sfopt_page_slot(map, BufferGetPage(branch), sfopt_tree_slot(map, 1, path->zone)), map->entry_size) == 0;
	UnlockReleaseBuffer(branch);
	UnlockReleaseBuffer(leaf);
	pfree(cover);
	return same;
}

/* Stores the entry of a zone, whose leaf the caller has locked. */
void
sfopt_tree_put(const SfoptZoneMap *map, const SfoptZonePath *path, Buffer leaf, const SfoptZone *entry)
{
	GenericXLogState *record = GenericXLogStart(map->index);
	Page page = GenericXLogRegisterBuffer(record, leaf, 0);
	const SfoptZone *old = sfopt_page_slot(map, page, sfopt_tree_slot(map, 0, path->zone));
	bool changed = ((old->flags ^ entry->flags) & ~SFOPT_ZONE_CLAIMED) || old->rows != entry->rows ||
				   memcmp(old + 1, entry + 1, map->entry_size - sizeof(SfoptZone)) != 0;
	SfoptZone *cover = palloc(map->entry_size);
	Buffer ancestors[SFOPT_TOP_LEVEL];
	int level = 0;

	write_entry(map, page, sfopt_tree_slot(map, 0, path->zone), entry);
	for (; changed && level < SFOPT_TOP_LEVEL; level++)
	{
		uint32 slot = sfopt_tree_slot(map, level + 1, path->zone);

		cover_page(map, page, level, path->blocks[level], cover);
		ancestors[level] = lock_level(map, path->blocks[level + 1], level + 1, path->zone, BUFFER_LOCK_EXCLUSIVE);
		changed = memcmp(cover, sfopt_page_slot(map, BufferGetPage(ancestors[level]), slot), map->entry_size) != 0;
		if (changed)
		{
			page = GenericXLogRegisterBuffer(record, ancestors[level], 0);
			write_entry(map, page, slot, cover);
		}
	}
	GenericXLogFinish(record);
	while (level > 0)
		UnlockReleaseBuffer(ancestors[--level]);
	pfree(cover);
}
