/*
 * tree.h
 *	  Finding and changing the entry of a zone.
 */
#ifndef SFOPT_ZONEMAP_TREE_H
#define SFOPT_ZONEMAP_TREE_H

#include "zonemap/page.h"

/* The pages from a zone's leaf up.  Pages never move, so this stays true.  Starts as zeros. */
typedef struct SfoptZonePath
{
	uint32 zone;
	BlockNumber blocks[SFOPT_ZONE_LEVELS];
} SfoptZonePath;

#define SFOPT_NO_COPY PG_UINT32_MAX

/* For readers, who then need no lock while they call the functions of a query. */
typedef struct SfoptPageCopy
{
	uint32 number; /* among the pages of its level, or SFOPT_NO_COPY */
	PGAlignedBlock page;
} SfoptPageCopy;

extern bool sfopt_tree_find(const SfoptZoneMap *map, uint32 zone, bool create, SfoptZonePath *path);
extern void sfopt_tree_get(const SfoptZoneMap *map, uint32 zone, SfoptZonePath *path, SfoptZone *entry);
extern Buffer sfopt_tree_lock(const SfoptZoneMap *map, const SfoptZonePath *path, SfoptZone *entry);
extern void sfopt_tree_put(const SfoptZoneMap *map, const SfoptZonePath *path, Buffer leaf, const SfoptZone *entry);
extern bool sfopt_tree_leaf_is_covered(const SfoptZoneMap *map, const SfoptZonePath *path);
extern void sfopt_tree_copy(const SfoptZoneMap *map, BlockNumber block, int level, uint64 zone, SfoptPageCopy *copy);
extern bool sfopt_tree_reach_top(const SfoptZoneMap *map, uint64 zone, SfoptPageCopy *copy);

/* Which page of a level has a zone under it, and which entry of that page. */
static inline uint32
sfopt_tree_page(const SfoptZoneMap *map, int level, uint64 zone)
{
	return zone / map->spans[level + 1];
}

static inline uint32
sfopt_tree_slot(const SfoptZoneMap *map, int level, uint64 zone)
{
	return zone / map->spans[level] % map->fanout;
}

#endif
