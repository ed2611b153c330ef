/*
 * key.h
 *	  Clustering keys.
 */
#ifndef SFOPT_CLUSTER_KEY_H
#define SFOPT_CLUSTER_KEY_H

#include "utils/array.h"

#include "compat.h"

typedef struct SfoptClusterKey
{
	List *exprs;   /* over range table entry 1 */
	Oid index;	   /* a zone map that has them all, if there is one */
	List *columns; /* their positions in it, from zero */
	bool is_automatic;
} SfoptClusterKey;

extern Relation sfopt_open_clustered_table(Oid oid, LOCKMODE lock);
extern List *sfopt_leaf_tables(Oid table, LOCKMODE lock);
extern SfoptClusterKey *sfopt_stored_key(Relation table);
extern SfoptClusterKey *sfopt_require_key(Relation table);
extern SfoptClusterKey *sfopt_make_key(Relation table, List *exprs);
extern List *sfopt_parse_key(Relation table, ArrayType *columns);

#endif
