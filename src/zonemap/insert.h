/*
 * insert.h
 *	  Keeping a zone map true as rows come.
 */
#ifndef SFOPT_ZONEMAP_INSERT_H
#define SFOPT_ZONEMAP_INSERT_H

#include "zonemap/map.h"

extern bool sfopt_zone_admits(const SfoptZoneMap *map, uint32 zone, const SfoptZone *entry, const SfoptTrack *track,
							  Datum key, bool isnull);

#endif
