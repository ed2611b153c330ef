/*
 * scan.h
 *	  The plan of an SfoptZoneScan.
 *
 * custom_exprs has, for each child plan, the join clause whose keys that plan
 * gives, with NULL in their place.  The sort key follows, if there is one.
 */
#ifndef SFOPT_ZONEMAP_SCAN_H
#define SFOPT_ZONEMAP_SCAN_H

#include "nodes/extensible.h"

/* The items of custom_private. */
typedef enum SfoptZonePrivateIndex
{
	SFOPT_ZONE_INDEX,  /* an OidList: the index */
	SFOPT_ZONE_PAGES,  /* Integer: how many the planner expects to be read */
	SFOPT_ZONE_ORDER,  /* an OidList, if ordered: collation, whether descending, whether NULLs come first */
	SFOPT_ZONE_BARRED, /* an IntList: the quals that row security keeps from pruning */
} SfoptZonePrivateIndex;

extern const CustomScanMethods sfopt_zone_scan_methods;

#endif
