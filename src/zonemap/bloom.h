/*
 * bloom.h
 *	  The Bloom filters of zones.
 */
#ifndef SFOPT_ZONEMAP_BLOOM_H
#define SFOPT_ZONEMAP_BLOOM_H

#include "zonemap/page.h"

/* A key has one bit in each of the eight words of one block, so a test reads one cache line. */
#define SFOPT_BLOOM_WORDS 8
#define SFOPT_BLOOM_BLOCK_SIZE (SFOPT_BLOOM_WORDS * sizeof(uint32))
#define SFOPT_BLOOM_MAX_BLOCKS ((int) ((BLCKSZ - SFOPT_PAGE_DATA_OFFSET) / SFOPT_BLOOM_BLOCK_SIZE))

extern bool sfopt_bloom_test(const SfoptZoneMap *map, uint32 zone, SfoptFilterPlace place, const uint64 *hashes, int count);
extern void sfopt_bloom_add(const SfoptZoneMap *map, uint32 zone, SfoptFilterPlace place, uint64 hash);
extern void sfopt_bloom_write(const SfoptZoneMap *map, Buffer leaf, SfoptFilterPlace *place, int nblocks,
							  const uint64 *hashes, int count);

/* Part of the format.  Types that compare as ordinals, such as all integers, hash alike. */
static inline uint64
sfopt_bloom_mix(uint64 word)
{
	word = (word ^ word >> 32) * UINT64CONST(0x9E3779B97F4A7C15) + 1;
	word = (word ^ word >> 29) * UINT64CONST(0xD1342543DE82EF95);
	return word ^ word >> 32;
}

/* Hash partitioning depends on a type's extended hash function too, so that never changes. */
static inline uint64
sfopt_bloom_hash(const SfoptTrack *track, Datum key)
{
	if (track->ordinal == SFOPT_ORDINAL_NONE)
		key = FunctionCall2Coll(&track->type->hash_extended_proc_finfo, track->collation, key, UInt64GetDatum(0));
	return sfopt_bloom_mix(DatumGetUInt64(key));
}

#endif
