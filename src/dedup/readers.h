/*
 * readers.h
 *	  How the rows of a query with a window are used.
 */
#ifndef SFOPT_READERS_H
#define SFOPT_READERS_H

#include "nodes/pathnodes.h"

/* Expressions are in the terms of the window's query, so they contain its window functions. */
typedef struct SfoptReaders
{
	Expr *condition; /* a row that fails it is dropped */

	/*
	 * Rows of one partition all fall into the same groups, and can differ only
	 * in what they give these aggregates.
	 */
	bool merges_partitions;
	List *aggregates;
} SfoptReaders;

extern SfoptReaders sfopt_find_readers(PlannerInfo *root, const WindowClause *window);
extern bool sfopt_is_same_in_partition(PlannerInfo *root, const WindowClause *window, Expr *expr);
extern bool sfopt_equal_is_identical(Expr *expr);

#endif
