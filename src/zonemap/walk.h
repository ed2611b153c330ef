/*
 * walk.h
 *	  Going through a zone map in the order of the table.
 */
#ifndef SFOPT_ZONEMAP_WALK_H
#define SFOPT_ZONEMAP_WALK_H

#include "access/xact.h"

#include "zonemap/answers.h"

typedef struct SfoptZoneWalk SfoptZoneWalk;

extern SfoptZoneWalk *sfopt_walk_begin(SfoptPredicate *predicate, Relation heap, SfoptInquiry *inquiry, int64 *fates);
extern bool sfopt_walk_next(SfoptZoneWalk *walk, SfoptBlockSupply *supply, SfoptBlockRun *run);
extern void sfopt_walk_end(SfoptZoneWalk *walk);

/*
 * SERIALIZABLE has to meet the rows of concurrent writers, which may not have
 * reached the index yet, and a snapshot that is too old learns so from the pages.
 */
static inline bool
sfopt_may_skip_zones(void)
{
	return !IsolationIsSerializable() && !OldSnapshotThresholdActive();
}

#endif
