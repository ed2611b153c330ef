/*
 * grouping.h
 *	  What the rows have in common that GROUP BY, DISTINCT or a window brings together.
 */
#ifndef SFOPT_MATERIALIZE_GROUPING_H
#define SFOPT_MATERIALIZE_GROUPING_H

#include "nodes/parsenodes.h"

extern bool sfopt_survives_grouping(Node *expr);
extern bool sfopt_varies(Node *node, List *keys);
extern List *sfopt_find_groupings(const Query *query);
extern bool sfopt_combines_rows(const Query *query);

#endif
