/*
 * ranking.h
 *	  The state of one key in a prune-join: its best few places.
 */
#ifndef SFOPT_RANKING_H
#define SFOPT_RANKING_H

#include "utils/sortsupport.h"

#include "batch/ordinal.h"
#include "group/node.h"

/* A row takes time in proportion to the limit, so beyond this a sort is the safer plan. */
#define SFOPT_MAX_RANK 1000
#define SFOPT_MAX_SORT_KEYS 32

/* The items that a prune-join adds to custom_private.  custom_exprs holds the bound. */
typedef enum SfoptPruneJoinIndex
{
	SFOPT_PRUNE_FUNCTION = SFOPT_PRIVATE_FEATURE, /* Integer: row_number, rank or dense_rank */
	SFOPT_PRUNE_EXCLUSIVE,						  /* Boolean: the rank must stay below the bound */
	SFOPT_PRUNE_COMPUTES_LOSERS,				  /* Boolean: SfoptBound.computes_losers */
} SfoptPruneJoinIndex;

/*
 * Under row_number a place holds one row.  Under rank and dense_rank it stands
 * for all rows with its sort key, and only counts them: there is no limit to
 * how many rows can tie.
 */
typedef struct SfoptPlace
{
	Datum row;	  /* an address, a packed row, or the number of tied rows */
	uint32 nulls; /* one bit for each sort key */
	uint32 rank;  /* zero if the place is vacant */
	Datum keys[FLEXIBLE_ARRAY_MEMBER];
} SfoptPlace;

typedef struct SfoptSortKey
{
	SfoptOrdinalKind ordinal; /* if it has one, values are ordinals that sort ascending */
	bool descending;
	bool by_value;
	int16 length;
	SortSupportData support;
} SfoptSortKey;

typedef struct SfoptRanking
{
	Oid function;
	int limit;
	bool keeps_ties;
	bool has_addresses;
	int nkeys;
	SfoptSortKey *keys;
	bool all_by_value;
	Size place_size;
} SfoptRanking;

extern SfoptRanking *sfopt_ranking_create(const SfoptNode *node, Oid function, int limit, List *order);
extern Size sfopt_ranking_state_size(const SfoptRanking *ranking);
extern SfoptColumn sfopt_ranking_prepare_key(const SfoptSortKey *key, SfoptColumn input, int nrows);

/* In these, columns are the prepared sort keys followed by the row. */
extern SfoptSelection sfopt_ranking_add(const SfoptRanking *ranking, const SfoptColumn *columns, SfoptSelection rows,
										char **states, MemoryContext memory, uint16 *out);
extern uint32 sfopt_ranking_find(const SfoptRanking *ranking, char *state, const SfoptColumn *columns, int row);

extern SfoptPlace *sfopt_ranking_place(const SfoptRanking *ranking, char *state, int position);
extern void sfopt_ranking_number(const SfoptRanking *ranking, char *state);

#endif
