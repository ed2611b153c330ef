/*
 * predicate.h
 *	  What a zone map can tell about the quals of a scan.
 */
#ifndef SFOPT_ZONEMAP_PREDICATE_H
#define SFOPT_ZONEMAP_PREDICATE_H

#include "batch/expr.h"
#include "zonemap/map.h"

/* Which rows of a zone pass.  AND takes the least of its terms, and OR the greatest. */
typedef enum SfoptVerdict
{
	SFOPT_NO_ROW,
	SFOPT_SOME_ROWS, /* or nothing is known */
	SFOPT_EVERY_ROW,
} SfoptVerdict;

typedef enum SfoptTermKind
{
	SFOPT_TERM_UNKNOWN,
	SFOPT_TERM_AND,
	SFOPT_TERM_OR,
	SFOPT_TERM_CONSTANT, /* the operand is the condition */
	SFOPT_TERM_IS_NULL,

	/* The rest accept some ranges of a track's keys. */
	SFOPT_TERM_COMPARISON,
	SFOPT_TERM_LIST,	  /* equal to an element of an array */
	SFOPT_TERM_JOIN_KEYS, /* equal to one of some values that the scan collects */
	SFOPT_TERM_LIKE,
	SFOPT_TERM_STARTS_WITH,
} SfoptTermKind;

/* What keeps an error in computing a term's operands from ending the query. */
typedef enum SfoptGuard
{
	SFOPT_GUARD_UNDECIDED,
	SFOPT_GUARD_NONE,
	SFOPT_GUARD_CATCH,
	SFOPT_GUARD_SUBTRANSACTION,
} SfoptGuard;

typedef struct SfoptTerm
{
	SfoptTermKind kind;
	List *terms;
	const SfoptTrack *track;
	bool negated; /* except that a comparison accepts NULL neither way */

	List *wrappers; /* around the track, outermost first */
	int accepted;	/* the outcomes of comparing with the operand */
	Oid family;
	Oid left_type;
	Oid right_type;
	Expr *operand;

	/* Operands are computed on first need, as a condition before them may be their guard. */
	struct SfoptRanges *ranges;
	SfoptGuard needed_guard;
} SfoptTerm;

/* Where the values of operands come from.  Both return false if they are not to be had. */
typedef struct SfoptOperands SfoptOperands;
struct SfoptOperands
{
	bool (*evaluate)(SfoptOperands *operands, Expr *expr, NullableDatum *result);
	bool (*collect)(SfoptOperands *operands, const SfoptTerm *term, Datum **values, int *count);
	const EState *estate; /* NULL in the planner */
};

typedef struct SfoptPredicate
{
	const SfoptZoneMap *map;
	Index varno;
	Expr *track_exprs[SFOPT_MAX_TRACKS];
	List *terms;	/* all must hold */
	List *resolved; /* the terms that have ranges */
	SfoptOperands *operands;
	MemoryContext memory; /* for those */
} SfoptPredicate;

/* predicate.c */
extern SfoptPredicate *sfopt_predicate_create(const SfoptZoneMap *map, Index varno, SfoptOperands *operands);
extern SfoptTerm *sfopt_term_compile(const SfoptPredicate *predicate, Expr *clause);
extern SfoptTerm *sfopt_term_unknown(void);
extern bool sfopt_term_can_prune(const SfoptTerm *term);
extern const SfoptTrack *sfopt_find_track(const SfoptPredicate *predicate, Expr *expr, Oid collation);

/* guard.c */
extern SfoptGuard sfopt_choose_guard(const SfoptOperands *operands, SfoptTerm *term);

/* ranges.c */
extern void sfopt_predicate_reset(SfoptPredicate *predicate);

/* verdict.c */
extern SfoptVerdict sfopt_predicate_judge(SfoptPredicate *predicate, const SfoptZone *entry, uint32 zone);
extern bool sfopt_term_is_known(SfoptPredicate *predicate, SfoptTerm *term);
extern SfoptFilter *sfopt_term_filter(SfoptPredicate *predicate, SfoptTerm *term, SfoptFilter *exact);

#endif
