/*
 * joins.h
 *	  Finding the joins that can prune a table.
 */
#ifndef SFOPT_ZONEMAP_JOINS_H
#define SFOPT_ZONEMAP_JOINS_H

#include "zonemap/predicate.h"

/* The clauses between the table and one other, which could be tested in its scan. */
typedef struct SfoptZoneJoin
{
	RelOptInfo *other;
	ParamPathInfo *parameters;
	List *clauses; /* the RestrictInfos that can prune */
} SfoptZoneJoin;

/* A scan of the other table that gives the values which one equality accepts. */
typedef struct SfoptJoinKeys
{
	RestrictInfo *source;
	const SfoptTerm *term;
	Expr *clause; /* with a NULL for those values */
	Path *path;
} SfoptJoinKeys;

extern List *sfopt_find_zone_joins(PlannerInfo *root, RelOptInfo *rel, const SfoptPredicate *predicate);
extern List *sfopt_find_join_keys(PlannerInfo *root, const SfoptZoneJoin *join, const SfoptPredicate *predicate);
extern List *sfopt_join_key_paths(RelOptInfo *rel, List *join_keys);
extern List *sfopt_join_key_plans(PlannerInfo *root, List *paths, List *plans);

#endif
