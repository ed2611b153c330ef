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

extern bool sfopt_tree_find(const SfoptZoneMap *map, uint32 zone, bool create, SfoptZonePath *path);
extern void sfopt_tree_get(const SfoptZoneMap *map, uint32 zone, SfoptZonePath *path, SfoptZone *entry);
extern Buffer sfopt_tree_lock(const SfoptZoneMap *map, const SfoptZonePath *path, SfoptZone *entry);
extern void sfopt_tree_put(const SfoptZoneMap *map, const SfoptZonePath *path, Buffer leaf, const SfoptZone *entry);
extern bool sfopt_tree_leaf_is_covered(const SfoptZoneMap *map, const SfoptZonePath *path);
extern void sfopt_tree_copy(const SfoptZoneMap *map, BlockNumber block, int level, uint64 zone, PGAlignedBlock *copy);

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
