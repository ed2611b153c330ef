/*
 * test.c
 *	  Recognising the conditions that a pivot can decide by one lookup.
 *
 *		e = 'a'		e IN ('a', 'b')		x >= 10 AND x < 20
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "aggregate/test.h"
#include "batch/expr.h"
#include "batch/ordinal.h"

/* One end of a range. */
typedef struct Bound
{
	Expr *subject;
	Oid collation;
	Expr *value;
	bool is_low;
	bool is_included;
} Bound;

/* The operator by which a hash table of the subject's values can stand in for this one. */
static Oid
hashable_equality(Oid opno, Expr *subject, int subject_side, Oid collation)
{
	Oid types[2];
	SfoptOrdinalKind kinds[2];

	op_input_types(opno, &types[0], &types[1]);
	if (types[0] != types[1])
	{
		if (!sfopt_is_integer_type(types[0]) || sfopt_ordinal_comparison(opno, &kinds[0], &kinds[1]) != SFOPT_EQUAL)
			return InvalidOid;
		return lookup_type_cache(types[subject_side], TYPECACHE_EQ_OPR)->eq_opr;
	}
	if (!op_hashjoinable(opno, exprType((Node *) subject)) || !op_strict(opno) ||
		(!OidIsValid(collation) && type_is_collatable(exprType((Node *) subject))))
		return InvalidOid;
	return opno;
}

bool
sfopt_same_pivot(const SfoptPivot *a, const SfoptPivot *b)
{
	return a->parent == b->parent && a->equality == b->equality && a->collation == b->collation &&
		   equal(sfopt_strip_relabel(a->subject), sfopt_strip_relabel(b->subject));
}

static SfoptPivot *
find_pivot(List **pivots, Expr *subject, Oid equality, Oid collation)
{
	SfoptPivot wanted = {.subject = subject, .equality = equality, .collation = collation};
	SfoptPivot *pivot;

	for (int i = list_length(*pivots) - 1; i >= 0; i--)
		if (sfopt_same_pivot(list_nth(*pivots, i), &wanted))
			return list_nth(*pivots, i);
	pivot = palloc(sizeof(SfoptPivot));
	*pivot = wanted;
	pivot->always_evaluated = IsA(sfopt_strip_relabel(subject), Var);
	*pivots = lappend(*pivots, pivot);
	return pivot;
}

static bool
is_fixed(Expr *expr)
{
	return sfopt_is_constant(expr) || sfopt_is_safe_moment(expr);
}

static bool
has_value(Expr *fixed)
{
	return IsA(fixed, Const) ? !sfopt_is_null(fixed) : !sfopt_is_constant(fixed);
}

/* An empty list is false even for a NULL subject. */
static bool
is_regular_list(const Const *list)
{
	return IsA(list, Const) && !list->constisnull && ARR_NDIM(DatumGetArrayTypeP(list->constvalue)) > 0 &&
		   !array_contains_nulls(DatumGetArrayTypeP(list->constvalue));
}

/* Returns which of two operands depends on the row while the other is fixed, or -1. */
static int
subject_side(List *args)
{
	int side;

	if (list_length(args) != 2)
		return -1;
	side = is_fixed(linitial(args));
	return is_fixed(list_nth(args, !side)) && contain_var_clause(list_nth(args, side)) ? side : -1;
}

static SfoptTest *
as_equality(Expr *expr, Oid opno, List *args, SfoptTestKind kind, List **pivots)
{
	int side = subject_side(args);
	Oid collation = exprInputCollation((Node *) expr);
	Oid equality;
	Node *comparand;
	SfoptTest *test;

	if (side < 0 || (side == 1 && kind == SFOPT_TEST_ARRAY) ||
		!OidIsValid(equality = hashable_equality(opno, list_nth(args, side), side, collation)))
		return NULL;
	comparand = list_nth(args, !side);
	test = palloc(sizeof(SfoptTest));
	*test = (SfoptTest){expr, find_pivot(pivots, list_nth(args, side), equality, collation), kind, comparand,
						kind == SFOPT_TEST_ARRAY ? is_regular_list((Const *) comparand) : has_value((Expr *) comparand)};
	return test;
}

/* Only built-in comparisons will do, as the bounds are also compared with each other. */
static bool
as_bound(Expr *expr, Bound *bound)
{
	OpExpr *op = (OpExpr *) expr;
	int side = IsA(expr, OpExpr) && op->opno < FirstGenbkiObjectId ? subject_side(op->args) : -1;
	Oid types[2];
	int outcomes;

	if (side < 0)
		return false;
	*bound = (Bound){.subject = list_nth(op->args, side), .collation = op->inputcollid, .value = list_nth(op->args, !side)};
	op_input_types(op->opno, &types[side], &types[!side]);
	if (types[0] != exprType((Node *) bound->subject) || types[1] != exprType((Node *) bound->value) ||
		type_is_rowtype(types[0]) || (type_is_collatable(types[0]) && !OidIsValid(bound->collation)))
		return false;
	if (types[0] != types[1] && !sfopt_compares_as_ordinals(types[0], types[1]))
		bound->value = sfopt_widen_moment(bound->value, types[0]);

	outcomes = sfopt_comparison_outcomes(op->opno, lookup_type_cache(types[0], TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	bound->is_included = (outcomes & SFOPT_EQUAL) != 0;
	outcomes &= ~SFOPT_EQUAL;
	bound->is_low = (outcomes == SFOPT_GREATER) == (side == 0);
	return bound->value != NULL && (outcomes == SFOPT_LESS || outcomes == SFOPT_GREATER);
}

/* Sets the low bound and the high one, if that is what the two conditions are. */
static bool
as_bounds(Expr *first, Expr *second, Bound *low, Bound *high)
{
	Bound a;
	Bound b;

	if (!as_bound(first, &a) || !as_bound(second, &b))
		return false;
	*low = a.is_low ? a : b;
	*high = a.is_low ? b : a;
	return a.is_low != b.is_low && a.collation == b.collation && equal(a.subject, b.subject);
}

static SfoptTest *
as_range(BoolExpr *both, List **pivots)
{
	Bound low;
	Bound high;
	SfoptTest *test;

	if (list_length(both->args) != 2 || !as_bounds(linitial(both->args), lsecond(both->args), &low, &high))
		return NULL;
	test = palloc(sizeof(SfoptTest));
	*test = (SfoptTest){(Expr *) both, find_pivot(pivots, low.subject, InvalidOid, low.collation), SFOPT_TEST_RANGE,
						(Node *) list_make4(low.value, high.value, makeBoolean(low.is_included), makeBoolean(high.is_included)),
						has_value(low.value) && has_value(high.value)};
	return test;
}

/* Returns NULL if the expression is no test.  Adds the test's pivot to the list if it is new. */
SfoptTest *
sfopt_as_test(Expr *expr, List **pivots)
{
	ScalarArrayOpExpr *list = (ScalarArrayOpExpr *) expr;

	if (IsA(expr, OpExpr))
		return as_equality(expr, ((OpExpr *) expr)->opno, ((OpExpr *) expr)->args, SFOPT_TEST_VALUE, pivots);
	if (IsA(expr, ScalarArrayOpExpr) && list->useOr)
		return as_equality(expr, list->opno, list->args, SFOPT_TEST_ARRAY, pivots);
	return is_andclause(expr) ? as_range((BoolExpr *) expr, pivots) : NULL;
}

/* Makes one term of the two ends of each range, where the first stood.  The second cannot fail if the first did not. */
List *
sfopt_pair_bounds(List *conjuncts)
{
	List *terms = list_copy(conjuncts);
	Bound low;
	Bound high;

	for (int i = 0; i < list_length(terms); i++)
	{
		for (int j = i + 1; j < list_length(terms) && IsA(list_nth(terms, i), OpExpr); j++)
		{
			if (!as_bounds(list_nth(terms, i), list_nth(terms, j), &low, &high))
				continue;
			lfirst(list_nth_cell(terms, i)) = make_andclause(list_make2(list_nth(terms, i), list_nth(terms, j)));
			terms = list_delete_nth_cell(terms, j);
		}
	}
	return terms;
}
