/*
 * quick.h
 *	  Sparing the cache's work for kinds of query that are too quick to be stored.
 */
#ifndef SFOPT_CACHE_QUICK_H
#define SFOPT_CACHE_QUICK_H

#include "nodes/plannodes.h"

/* A hash of a query without its constants. */
typedef uint32 SfoptShape;

/* In milliseconds. */
extern int sfopt_cache_min_duration;

extern SfoptShape sfopt_query_shape(Query *query);
extern void sfopt_mark_shape(PlannedStmt *statement, SfoptShape shape, bool went_past);
extern bool sfopt_read_shape(const PlannedStmt *statement, SfoptShape *shape);
extern bool sfopt_is_quick(SfoptShape shape);
extern void sfopt_note_run(const PlannedStmt *statement, double milliseconds);

#endif
