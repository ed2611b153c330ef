/*
 * map.h
 *	  An open zone map: its tracks, and the shape of its tree.
 */
#ifndef SFOPT_ZONEMAP_MAP_H
#define SFOPT_ZONEMAP_MAP_H

#include "utils/typcache.h"

#include "batch/ordinal.h"
#include "zonemap/format.h"
#include "zonemap/zonemap.h"

#define SFOPT_MAX_TRACKS (2 * INDEX_MAX_KEYS)

typedef enum SfoptFilterPolicy
{
	SFOPT_FILTERS_AUTO,
	SFOPT_FILTERS_ON,
	SFOPT_FILTERS_OFF,
} SfoptFilterPolicy;

typedef struct SfoptZoneOptions
{
	int32 varlena_header;
	int pages_per_zone;
	SfoptFilterPolicy bloom;
	int bloom_bits;		/* zero for automatic */
	int clustering_key; /* the offset of a string, or zero */
	bool auto_recluster;
} SfoptZoneOptions;

/*
 * One column in one order.  Its values appear as "keys": the ordinal if the type
 * has one, and otherwise the detoasted value.
 */
typedef struct SfoptTrack
{
	int column;			  /* of the index, from zero */
	AttrNumber attribute; /* of the table; zero for an expression */
	TypeCacheEntry *type; /* beneath any domain */
	Oid collation;
	SfoptOrdinalKind ordinal;
	bool bytewise; /* a string that memcmp orders */
	bool hashable;
	bool summable;
	bool has_fields; /* it is or contains a composite type, which can change unannounced */
	bool outdated;	 /* its order has changed since the build: readers ignore it, and writers leave it unbounded */
	uint32 order_version;
	int slot_size;
	int offset; /* of its summary in an entry */
} SfoptTrack;

typedef struct SfoptZoneMap
{
	Relation index;
	uint32 pages_per_zone;
	uint32 entry_size;
	uint32 fanout;						 /* entries on a page */
	uint64 spans[SFOPT_ZONE_LEVELS + 1]; /* the zones under one entry of each level */
	bool partial;
	int ncolumns;
	int ntracks;
	SfoptTrack tracks[FLEXIBLE_ARRAY_MEMBER]; /* one for each column, then the bytewise ones */
} SfoptZoneMap;

/* What a process remembers of its own inserts.  It may be forgotten at any time. */
typedef struct SfoptWriterMemory
{
	uint32 zone;
	bool was_open;
	int widenings;
} SfoptWriterMemory;

extern SfoptZoneMeta sfopt_zonemap_design(Relation index);
extern SfoptZoneMap *sfopt_zonemap_open(Relation index);
extern void sfopt_zonemap_forget(Relation index);
extern SfoptWriterMemory *sfopt_writer_memory(Relation index);
extern Bitmapset *sfopt_zonemap_attributes(Relation index);
extern Expr *sfopt_index_expr(Relation index, int column, Index varno);

static inline uint32
sfopt_zone_count(const SfoptZoneMap *map, BlockNumber nblocks)
{
	return ((uint64) nblocks + map->pages_per_zone - 1) / map->pages_per_zone;
}

/* The first page of a zone, in a table of nblocks pages. */
static inline BlockNumber
sfopt_zone_start(const SfoptZoneMap *map, uint64 zone, BlockNumber nblocks)
{
	return Min(zone * map->pages_per_zone, nblocks);
}

#endif
