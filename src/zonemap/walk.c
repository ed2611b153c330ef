/*
 * walk.c
 *	  Going through a zone map in the order of the table.
 *
 * The processes of a scan take turns: each takes the zones of one leaf, or all
 * under an entry that prunes them.  Every entry read after the snapshot was
 * taken covers the rows that it sees, so the copies need not be of one moment.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "zonemap/reader.h"
#include "zonemap/tree.h"
#include "zonemap/walk.h"

#define NO_ENTRY PG_UINT32_MAX
#define MAX_FANOUT (BLCKSZ / sizeof(SfoptZone))

typedef struct Level
{
	uint32 entry; /* the last that was judged, counted across pages */
	SfoptVerdict verdict;
	bool all_visible[MAX_FANOUT]; /* the pages under each entry, just before the copy was made */
	SfoptPageCopy copy;
} Level;

struct SfoptZoneWalk
{
	const SfoptZoneMap *map;
	SfoptPredicate *predicate;
	Relation heap;
	SfoptInquiry *inquiry;
	int64 *fates;
	BlockNumber nblocks;
	Buffer visibility_page;

	/* The zones in hand, and their verdicts.  One that has been answered counts as having no row. */
	uint32 first;
	uint32 next;
	uint32 end;
	uint8 verdicts[MAX_FANOUT];

	Level levels[SFOPT_ZONE_LEVELS];
};

/* With an inquiry, the zones that can answer it do so and are not scanned. */
SfoptZoneWalk *
sfopt_walk_begin(SfoptPredicate *predicate, Relation heap, SfoptInquiry *inquiry, int64 *fates)
{
	SfoptZoneWalk *walk = palloc(sizeof(SfoptZoneWalk));

	memset(walk, 0, offsetof(SfoptZoneWalk, verdicts));
	walk->map = predicate->map;
	walk->predicate = predicate;
	walk->heap = heap;
	walk->inquiry = inquiry;
	walk->fates = fates;
	for (int level = 0; level < SFOPT_ZONE_LEVELS; level++)
	{
		walk->levels[level].entry = NO_ENTRY;
		walk->levels[level].copy.number = SFOPT_NO_COPY;
	}
	return walk;
}

/* For the levels below the top, whose entries can be exact. */
static void
load_page(SfoptZoneWalk *walk, int level, BlockNumber block, uint64 zone)
{
	const SfoptZoneMap *map = walk->map;
	uint64 first = zone - zone % map->spans[level + 1];

	/* VACUUM withdraws a summary before it marks a page again, so this has to come first. */
	for (uint32 slot = 0; slot < map->fanout && walk->inquiry != NULL; slot++, first += map->spans[level])
		walk->levels[level].all_visible[slot] =
			sfopt_pages_are_all_visible(walk->heap, sfopt_zone_start(map, first, walk->nblocks),
										sfopt_zone_start(map, first + map->spans[level], walk->nblocks), &walk->visibility_page);
	sfopt_tree_copy(map, block, level, zone, &walk->levels[level].copy);
}

/* Adds the totals of an entry whose rows all pass, if they are to be had and hold. */
static bool
answer(SfoptZoneWalk *walk, int level, uint32 slot, uint32 zones)
{
	const SfoptZone *entry = sfopt_page_slot(walk->map, walk->levels[level].copy.page.data, slot);

	if (walk->inquiry == NULL || !walk->levels[level].all_visible[slot] || !sfopt_inquiry_fits(walk->inquiry, entry))
		return false;
	sfopt_inquiry_add(walk->inquiry, entry);
	walk->fates[SFOPT_ZONES_ANSWERED] += zones;
	return true;
}

/* Judges the entries above a zone.  Finds its leaf, if it has one, and the end of the zones that the verdict is for. */
static SfoptVerdict
descend(SfoptZoneWalk *walk, uint32 zone, BlockNumber *leaf, uint64 *end)
{
	const SfoptZoneMap *map = walk->map;
	SfoptVerdict verdict = SFOPT_SOME_ROWS;
	bool has_page = sfopt_may_skip_zones() && sfopt_tree_reach_top(map, zone, &walk->levels[SFOPT_TOP_LEVEL].copy);

	*leaf = SFOPT_NO_BLOCK;
	*end = (zone / map->spans[1] + 1) * map->spans[1];
	for (int number = SFOPT_TOP_LEVEL; number > 0 && has_page; number--)
	{
		Level *level = &walk->levels[number];
		const SfoptZone *entry;

		if (level->copy.number != sfopt_tree_page(map, number, zone))
			load_page(walk, number, *leaf, zone);
		entry = sfopt_page_entry(map, level->copy.page.data, sfopt_tree_slot(map, number, zone));
		if (level->entry != zone / map->spans[number])
			level->verdict = verdict == SFOPT_EVERY_ROW ? verdict : sfopt_predicate_judge(walk->predicate, entry, zone);
		level->entry = zone / map->spans[number];
		verdict = level->verdict;
		*leaf = entry->child;
		has_page = *leaf != SFOPT_NO_BLOCK && verdict != SFOPT_NO_ROW;
		if (verdict == SFOPT_NO_ROW)
			*end = (level->entry + 1) * map->spans[number];
	}
	return verdict;
}

/* Judges the zones in hand, given the verdict on them all. */
static void
judge_leaf(SfoptZoneWalk *walk, BlockNumber leaf, SfoptVerdict whole)
{
	load_page(walk, 0, leaf, walk->first);
	for (uint32 i = 0; i < walk->end - walk->first; i++)
	{
		const SfoptZone *entry = sfopt_page_entry(walk->map, walk->levels[0].copy.page.data, i);
		SfoptVerdict verdict = whole == SFOPT_EVERY_ROW ? whole : sfopt_predicate_judge(walk->predicate, entry, walk->first + i);

		walk->fates[SFOPT_ZONES_PRUNED] += verdict == SFOPT_NO_ROW;
		walk->verdicts[i] = verdict == SFOPT_EVERY_ROW && answer(walk, 0, i, 1) ? SFOPT_NO_ROW : verdict;
	}
}

/* Takes the next zones that no process has.  Returns false if there are none. */
static bool
take_zones(SfoptZoneWalk *walk, SfoptBlockSupply *supply)
{
	uint32 nzones = sfopt_zone_count(walk->map, supply->nblocks);
	uint64 first = pg_atomic_read_u64(&supply->next);
	SfoptVerdict verdict;
	BlockNumber leaf;
	uint64 end;

	walk->nblocks = supply->nblocks;
	do
	{
		CHECK_FOR_INTERRUPTS();
		if (first >= nzones)
			return false;
		verdict = descend(walk, first, &leaf, &end);
		end = Min(end, nzones);
	} while (!pg_atomic_compare_exchange_u64(&supply->next, &first, end));

	walk->fates[SFOPT_ZONES_TOTAL] += first == 0 ? nzones : 0;
	walk->first = walk->next = first;
	walk->end = end;
	if (verdict == SFOPT_NO_ROW)
	{
		walk->fates[SFOPT_ZONES_PRUNED] += (int64) (end - first);
		walk->next = end;
	}
	else if (leaf == SFOPT_NO_BLOCK || (verdict == SFOPT_EVERY_ROW && walk->inquiry == NULL))
		memset(walk->verdicts, (int) verdict, end - first);
	else if (verdict == SFOPT_EVERY_ROW && answer(walk, 1, sfopt_tree_slot(walk->map, 1, first), end - first))
		walk->next = end;
	else
		judge_leaf(walk, leaf, verdict);
	if (walk->inquiry != NULL)
		sfopt_inquiry_deliver(walk->inquiry);
	return true;
}

/* Finds the next zone to scan.  The supply counts zones here, not blocks. */
bool
sfopt_walk_next(SfoptZoneWalk *walk, SfoptBlockSupply *supply, SfoptBlockRun *run)
{
	do
	{
		while (walk->next < walk->end)
		{
			uint64 zone = walk->next++;
			SfoptVerdict verdict = walk->verdicts[zone - walk->first];

			if (verdict == SFOPT_NO_ROW)
				continue;
			walk->fates[SFOPT_ZONES_SCANNED]++;
			*run = (SfoptBlockRun){sfopt_zone_start(walk->map, zone, supply->nblocks),
								   sfopt_zone_start(walk->map, zone + 1, supply->nblocks), verdict == SFOPT_EVERY_ROW};
			return true;
		}
	} while (take_zones(walk, supply));
	return false;
}

void
sfopt_walk_end(SfoptZoneWalk *walk)
{
	if (BufferIsValid(walk->visibility_page))
		ReleaseBuffer(walk->visibility_page);
	pfree(walk);
}
