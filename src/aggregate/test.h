/*
 * test.h
 *	  The conditions that a pivot can decide by one lookup, and what follows from their outcome.
 */
#ifndef SFOPT_TEST_H
#define SFOPT_TEST_H

#include "aggregate/pivot.h"

typedef enum SfoptTestKind
{
	SFOPT_TEST_VALUE, /* subject = comparand */
	SFOPT_TEST_ARRAY, /* subject = ANY (comparand) */
	SFOPT_TEST_RANGE, /* the comparand is a List, by SfoptRangeIndex */
} SfoptTestKind;

typedef struct SfoptTest
{
	Expr *expr;
	SfoptPivot *pivot;
	SfoptTestKind kind;
	Node *comparand;
	bool is_regular; /* it is NULL if the subject is, and only then */
} SfoptTest;

/* What to take for granted while simplifying an expression. */
typedef struct SfoptAssumption
{
	List **pivots;		   /* all that are known */
	SfoptPivot *pivot;	   /* whose tests have the outcome; NULL to only list the tests */
	const SfoptTest *only; /* if set, the one test that has it */
	Const *outcome;
	List *tests;  /* out: those that were met */
	bool inverts; /* out: a mix of false and NULL tests might give a result that neither gives alone */
} SfoptAssumption;

/* test.c */
extern SfoptTest *sfopt_as_test(Expr *expr, List **pivots);
extern List *sfopt_pair_bounds(List *conjuncts);

/* moment.c */
extern bool sfopt_is_safe_moment(Expr *expr);
extern Expr *sfopt_widen_moment(Expr *moment, Oid type);

/* assume.c */
extern Expr *sfopt_assume(Expr *expr, bool is_condition, SfoptAssumption *assumption);
extern SfoptTest *sfopt_leading_test(Expr *expr, List **pivots);

/* product.c */
extern Expr *sfopt_product_flag(const SfoptCall *call);
extern bool sfopt_restore_product(SfoptCall *member, const SfoptCall *call);

static inline bool
sfopt_is_null(const Expr *expr)
{
	return IsA(expr, Const) && ((const Const *) expr)->constisnull;
}

static inline bool
sfopt_is_boolean(const Expr *expr, bool value)
{
	return expr != NULL && IsA(expr, Const) && !sfopt_is_null(expr) && DatumGetBool(((const Const *) expr)->constvalue) == value;
}

#endif
