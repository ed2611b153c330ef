/*
 * ranges.h
 *	  The keys that a term accepts, once its operands are known.
 */
#ifndef SFOPT_ZONEMAP_RANGES_H
#define SFOPT_ZONEMAP_RANGES_H

#include "zonemap/predicate.h"

typedef enum SfoptEndKind
{
	SFOPT_END_INCLUDED,
	SFOPT_END_EXCLUDED,
	SFOPT_END_NONE,
} SfoptEndKind;

/* Ranges of ordinals include both ends. */
typedef struct SfoptRange
{
	Datum low;
	Datum high;
	SfoptEndKind low_kind : 8;
	SfoptEndKind high_kind : 8;
} SfoptRange;

/* Disjoint and ascending. */
typedef struct SfoptRangeSet
{
	int count;
	SfoptRange *ranges;
} SfoptRangeSet;

typedef struct SfoptRanges
{
	bool unknown;		  /* an operand was not to be had */
	bool is_constant;	  /* the term is true for all rows or for none */
	bool value;			  /* which */
	SfoptRangeSet maybe;  /* no key outside these passes */
	SfoptRangeSet surely; /* every key inside these does */
	uint64 *hashes;		  /* of each of the former, if they are single keys */
	FmgrInfo compare;	  /* a key with an end, unless the track has a quicker way */
} SfoptRanges;

extern SfoptRanges *sfopt_resolve_term(SfoptPredicate *predicate, SfoptTerm *term);

static inline const SfoptRanges *
sfopt_term_ranges(SfoptPredicate *predicate, SfoptTerm *term)
{
	return likely(term->ranges != NULL) ? term->ranges : sfopt_resolve_term(predicate, term);
}

#endif
