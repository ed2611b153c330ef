/*
 * inspect.h
 *	  Showing a zone map to a user.
 */
#ifndef SFOPT_ZONEMAP_INSPECT_H
#define SFOPT_ZONEMAP_INSPECT_H

#include "zonemap/map.h"

extern SfoptZoneMap *sfopt_zonemap_open_for_caller(Oid oid, Relation *heap);
extern NullableDatum sfopt_describe_bound(const SfoptTrack *track, const SfoptSummary *summary, bool high);

#endif
