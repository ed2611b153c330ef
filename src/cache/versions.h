/*
 * versions.h
 *	  Knowing whether relations have changed.
 */
#ifndef SFOPT_CACHE_VERSIONS_H
#define SFOPT_CACHE_VERSIONS_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* Grows with every change to a set of relations. */
typedef uint64 SfoptVersion;

/* Stands for the version when a snapshot may not see every change.  No real version equals it. */
#define SFOPT_NO_VERSION 0

/* This backend's caches know the DDL that its active snapshot sees, if that came from a transaction below this. */
typedef uint64 SfoptHorizon;

#define SFOPT_NO_HORIZON 0
#define SFOPT_ANY_HORIZON PG_UINT64_MAX

extern void sfopt_versions_init(void);
extern SfoptHorizon sfopt_catch_up_with_ddl(void);
extern SfoptVersion sfopt_definitions_version(const List *relations, Snapshot snapshot, SfoptHorizon horizon);
extern SfoptVersion sfopt_contents_version(const List *relations, Snapshot snapshot);

#endif
