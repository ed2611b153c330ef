/*
 * pruning.h
 *	  What a zone map would do for the conditions of a scan.
 */
#ifndef SFOPT_ADVICE_PRUNING_H
#define SFOPT_ADVICE_PRUNING_H

#include "utils/relcache.h"

/* A column or expression that some of the conditions compare with values. */
typedef struct SfoptCandidate
{
	Expr *key;
	List *quals;
	double rows;  /* the share of the rows that pass them */
	double zones; /* the share of the zones that would be read, in the table's present order */
} SfoptCandidate;

extern List *sfopt_find_candidates(Relation table, List *quals, double kept);

#endif
