/*
 * metadata.h
 *	  Aggregates that a zone map can answer for whole zones.
 */
#ifndef SFOPT_METADATA_H
#define SFOPT_METADATA_H

#include "aggregate/layout.h"
#include "group/node.h"

extern List *sfopt_questions_for(List *calls);
extern void sfopt_ask_zone_scans(SfoptNode *node, const SfoptLayout *layout);

#endif
