/*
 * format.h
 *	  What a zone map stores.  README.md draws it.
 *
 * Any change here, or in how values are ordered or hashed, needs a new version.
 */
#ifndef SFOPT_ZONEMAP_FORMAT_H
#define SFOPT_ZONEMAP_FORMAT_H

#include "storage/bufpage.h"

#define SFOPT_ZONEMAP_VERSION 2

#define SFOPT_META_BLOCK 0
#define SFOPT_FIRST_TOP_BLOCK 1
#define SFOPT_NO_BLOCK SFOPT_META_BLOCK /* nothing links to the metapage */

/* One WAL record can change a leaf and all that is above it. */
#define SFOPT_ZONE_LEVELS 3
#define SFOPT_TOP_LEVEL (SFOPT_ZONE_LEVELS - 1)

/* The kinds of page: a level of the tree, or one of these.  Stored with the magic number added. */
#define SFOPT_META_PAGE SFOPT_ZONE_LEVELS
#define SFOPT_FILTER_PAGE (SFOPT_ZONE_LEVELS + 1)
#define SFOPT_PAGE_MAGIC 0x5A4F4E00

/* Follows the standard header on every page. */
typedef struct SfoptZonePage
{
	uint32 checksum;
	uint32 kind;
	uint32 number;	  /* among the pages of its level; for a filter page, that of its leaf */
	BlockNumber link; /* of a top page, the next one; of a leaf, its filter page with room */
} SfoptZonePage;

#define SFOPT_PAGE_DATA_OFFSET (MAXALIGN(SizeOfPageHeaderData) + sizeof(SfoptZonePage))

typedef struct SfoptZoneMeta
{
	uint32 checksum;
	uint32 version;
	uint32 pages_per_zone;
	uint32 entry_size;
	uint32 slot_limit;		 /* the most bytes that a bound may take */
	uint32 collated_columns; /* a bit for each that has a second, bytewise track */
	uint32 order_versions[32];
} SfoptZoneMeta;

StaticAssertDecl(INDEX_MAX_KEYS <= 32, "the metapage describes up to 32 columns");

#define SFOPT_ZONE_BOUNDED 0x01 /* else it is open: it may hold anything */
#define SFOPT_ZONE_EXACT 0x02	/* the summaries were made of just the rows that everybody saw */
#define SFOPT_ZONE_CLAIMED 0x04 /* no row has come since a summarizer began */

/* The entry of a zone, or of all zones on a page of the level below.  All zeros is a valid open entry. */
typedef struct SfoptZone
{
	uint32 checksum;
	uint32 flags;
	uint32 rows;
	union
	{
		uint32 claim; /* counts the summarizers that began */
		BlockNumber child;
	};
	/* A summary of each track follows. */
} SfoptZone;

#define SFOPT_SUMMARY_NO_LOW 0x01 /* that bound is unknown */
#define SFOPT_SUMMARY_NO_HIGH 0x02
#define SFOPT_SUMMARY_UNBOUNDED (SFOPT_SUMMARY_NO_LOW | SFOPT_SUMMARY_NO_HIGH)
#define SFOPT_SUMMARY_LOOSE 0x04 /* a bound is not itself one of the values */
#define SFOPT_SUMMARY_FILTERED 0x08
#define SFOPT_SUMMARY_SUMMED 0x10

/* Ordinal values lie in several intervals, so that a few strays do not spoil a zone. */
#define SFOPT_MAX_INTERVALS 4

/* Where a Bloom filter is.  The place is its zone's for good. */
typedef struct SfoptFilterPlace
{
	BlockNumber page;
	uint16 offset; /* in bytes */
	uint16 nblocks;
} SfoptFilterPlace;

typedef struct SfoptSummary
{
	uint32 nulls; /* unless the zone is exact, only whether this is zero counts */
	uint8 flags;
	uint8 nintervals; /* zero if there is no value */
	uint8 sum_fraction;
	uint8 sum_scale;
	SfoptFilterPlace filter;
	/* The slots of the bounds follow, in ascending order, and then any sum as an int128. */
} SfoptSummary;

#endif
