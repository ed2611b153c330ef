/*
 * merge.h
 *	  Queries whose result can take in new rows without their history.
 */
#ifndef SFOPT_MATERIALIZE_MERGE_H
#define SFOPT_MATERIALIZE_MERGE_H

#include "materialize/definition.h"

typedef struct SfoptMerge
{
	int levels;		 /* of the query, from the top, that it does again */
	Bitmapset *keys; /* the columns, from 1, in which rows that merge are equal */
	char *select;	 /* over "parts", which has rows of two results as columns c1, c2 and so on */
} SfoptMerge;

extern SfoptMerge *sfopt_find_merge(Query *flat);

#endif
