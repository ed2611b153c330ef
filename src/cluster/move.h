/*
 * move.h
 *	  Moving rows, in the order of a list, to pages of their own.
 */
#ifndef SFOPT_CLUSTER_MOVE_H
#define SFOPT_CLUSTER_MOVE_H

#include "storage/buffile.h"

#include "cluster/survey.h"

/* A row as the sort saw it.  One without a valid address ends a group. */
typedef struct SfoptRowId
{
	ItemPointerData address;
	TransactionId inserter; /* tells it from a later row at that address */
} SfoptRowId;

/* Outlasts transactions. */
typedef struct SfoptMove
{
	BufFile *rows; /* of SfoptRowId */
	bool has_next;
	SfoptRowId next;

	uint32 zone_size;
	List *empty_zones; /* an OidList, the last to be used first */
	BlockNumber block; /* the page to fill */
	BlockNumber end;   /* of its zone */
	int64 listed;
	int64 moved;
} SfoptMove;

extern void sfopt_move_begin(SfoptMove *move, SfoptSurvey *survey, List *groups);
extern bool sfopt_move_some(SfoptMove *move, Relation table);

#endif
