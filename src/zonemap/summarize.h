/*
 * summarize.h
 *	  Making the entry of a zone from its rows.
 */
#ifndef SFOPT_ZONEMAP_SUMMARIZE_H
#define SFOPT_ZONEMAP_SUMMARIZE_H

#include "zonemap/reader.h"
#include "zonemap/tree.h"

typedef struct SfoptSummarizer
{
	const SfoptZoneMap *map;
	SfoptZoneReader *reader;
	MemoryContext memory; /* for one zone */
	SfoptZone *entry;
	SfoptZonePath path;
	SfoptZonePath earlier_path;
	struct Tally *tallies; /* by track */
} SfoptSummarizer;

extern SfoptSummarizer *sfopt_summarizer_create(const SfoptZoneMap *map, Relation heap);
extern const SfoptZone *sfopt_zone_measure(SfoptSummarizer *summarizer, uint32 zone, BlockNumber nblocks);
extern void sfopt_zone_summarize(SfoptSummarizer *summarizer, uint32 zone, bool excludes_vacuum);

#endif
