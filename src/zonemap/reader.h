/*
 * reader.h
 *	  Reading the indexed columns of every tuple that a zone stores.
 */
#ifndef SFOPT_ZONEMAP_READER_H
#define SFOPT_ZONEMAP_READER_H

#include "batch/deform.h"
#include "zonemap/map.h"

typedef struct SfoptZoneReader SfoptZoneReader;
struct SfoptZoneReader
{
	/* Takes some values of one column, detoasted, in memory that is about to be reset. */
	void (*consume)(void *arg, int column, SfoptColumn values, SfoptSelection rows);
	void *arg;
	BufferAccessStrategy strategy;
	Snapshot snapshot; /* if set, only the tuples that it sees are read */

	/* What the last zone had. */
	uint32 rows;
	uint32 live_rows; /* whether or not they satisfy the index's predicate */
	uint32 unreadable_columns;
	bool all_visible;

	const SfoptZoneMap *map;
	Relation heap;
	bool guards_toast; /* no snapshot keeps the out-of-line values that it needs */
	ExprContext *econtext;
	SfoptDeformer *deformer;
	SfoptBatch batch;
	ExprState *predicate;
	ExprState *exprs[INDEX_MAX_KEYS];
	SfoptVector vector;
};

extern SfoptZoneReader *sfopt_zone_reader_create(const SfoptZoneMap *map, Relation heap);
extern void sfopt_zone_read(SfoptZoneReader *reader, uint32 zone, BlockNumber nblocks);
extern bool sfopt_pages_are_all_visible(Relation heap, BlockNumber block, BlockNumber end, Buffer *map_page);

static inline bool
sfopt_zone_is_all_visible(const SfoptZoneMap *map, Relation heap, uint32 zone, BlockNumber nblocks, Buffer *map_page)
{
	return sfopt_pages_are_all_visible(heap, sfopt_zone_start(map, zone, nblocks), sfopt_zone_start(map, (uint64) zone + 1, nblocks), map_page);
}

#endif
