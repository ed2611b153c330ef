/*
 * pivot.c
 *	  Finding the pivots among a query's aggregates.
 *
 * No spelling is matched as such.  Given the tests of one subject against constants
 * in an aggregate, this asks what remains of it if they are all false:
 *
 *		sum(x) FILTER (WHERE e = 'a')					the row does not count
 *		sum(CASE e WHEN 'a' THEN x END)					NULL, which sum ignores
 *		sum(CASE WHEN e IN ('a', 'b') THEN x ELSE 0 END)	the constant 0
 *
 * If the answer does not depend on the row, only rows that pass a test need to
 * visit the aggregate, and one lookup of the subject finds those for all tests.
 * What remains for those rows may hold a further pivot, within the first.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"

#include "aggregate/test.h"
#include "batch/expr.h"
#include "batch/ordinal.h"

/* A lookup costs about as much as this many comparisons. */
#define MIN_ORDINAL_CALLS 4
#define MIN_OTHER_CALLS 2
#define MIN_INNER_CONSTANTS 3

/* Simplifying takes time in proportion to the square of this. */
#define MAX_SIMPLIFIED_TESTS 8

#define CONSTANT_HASH_BITS 4096

static Expr *
first_argument(const SfoptCall *call)
{
	return call->args != NIL ? linitial(call->args) : NULL;
}

static SfoptTest *
first_test(const SfoptCall *call, List **pivots)
{
	return sfopt_leading_test(call->filter != NULL ? call->filter : first_argument(call), pivots);
}

/* Returns all tests of a call, and notes what they tell about their pivots. */
static List *
survey(const SfoptCall *call, List **pivots)
{
	SfoptAssumption nothing = {.pivots = pivots};
	SfoptTest *leading = first_test(call, pivots);
	ListCell *cell;

	/* Within another pivot, each call vouches only for its own rows. */
	if (leading != NULL && call->pivot == NULL)
		leading->pivot->always_evaluated = true;
	sfopt_assume(call->filter, true, &nothing);
	sfopt_assume(first_argument(call), false, &nothing);
	foreach(cell, nothing.tests)
	{
		SfoptTest *test = lfirst(cell);
		Const *constant = test->kind == SFOPT_TEST_RANGE ? linitial((List *) test->comparand) : test->comparand;
		uint32 hash = IsA(constant, Const) && !constant->constisnull ?
						  datum_image_hash(constant->constvalue, constant->constbyval, constant->constlen) :
						  (uint32) bms_num_members(test->pivot->constants_seen);

		test->pivot->constants_seen = bms_add_member(test->pivot->constants_seen, (int) (hash % CONSTANT_HASH_BITS));
	}
	return nothing.tests;
}

/*
 * What a row amounts to if all tests of the pivot have this outcome: a NULL
 * constant if nothing, another constant if it adds that, else no Const at all.
 */
static Expr *
effect_of_row(const SfoptCall *call, SfoptAssumption *assumption)
{
	Expr *argument;

	if (sfopt_is_boolean(sfopt_assume(call->filter, true, assumption), false))
		return (Expr *) makeBoolConst(false, true);
	argument = sfopt_assume(first_argument(call), false, assumption);
	if (argument == NULL || !IsA(argument, Const))
		return NULL;
	if (sfopt_is_null(argument))
		return call->ignores_nulls ? (Expr *) makeBoolConst(false, true) : NULL;
	if (call->filter != NULL || list_length(call->args) != 1 || call->kernel->repetition == NULL ||
		call->kernel->repetition(&call->spec, ((Const *) argument)->constvalue) == SFOPT_REPEAT_IMPOSSIBLE)
		return NULL;
	return argument;
}

static void
add_test(SfoptCall *member, const SfoptTest *test)
{
	if (test->kind == SFOPT_TEST_VALUE)
		member->values = lappend(member->values, test->comparand);
	else if (test->kind == SFOPT_TEST_ARRAY)
		member->arrays = lappend(member->arrays, test->comparand);
	else
	{
		member->ranges = lappend(member->ranges, test->comparand);
		member->pivot->bounds = lappend(member->pivot->bounds, list_nth((List *) test->comparand, SFOPT_RANGE_LOW));
		member->pivot->bounds = lappend(member->pivot->bounds, list_nth((List *) test->comparand, SFOPT_RANGE_HIGH));
	}
}

/* Every row that arrives passes one of the tests.  If it does not matter which, none has to be made again. */
static void
simplify_for_hits(SfoptCall *member, List *tests, List **pivots)
{
	SfoptAssumption hit = {.pivots = pivots, .pivot = member->pivot, .outcome = (Const *) makeBoolConst(true, false)};
	List *common = NIL;
	ListCell *cell;

	if (list_length(tests) > MAX_SIMPLIFIED_TESTS)
		return;
	foreach(cell, tests)
	{
		List *parts;

		hit.only = lfirst(cell);
		parts = list_make2(sfopt_assume(member->filter, true, &hit), sfopt_assume(first_argument(member), false, &hit));
		if (common != NIL && !equal(common, parts))
			return;
		common = parts;
	}
	member->filter = sfopt_is_boolean(linitial(common), true) ? NULL : linitial(common);
	if (member->args != NIL)
		member->args = lcons(lsecond(common), list_copy_tail(member->args, 1));
}

/* Returns the call as a member of the pivot, or NULL if it cannot be one. */
static SfoptCall *
join_pivot(const SfoptCall *call, SfoptPivot *pivot, List **pivots)
{
	SfoptAssumption miss = {.pivots = pivots, .pivot = pivot, .outcome = (Const *) makeBoolConst(false, false)};
	SfoptAssumption unknown = {.pivots = pivots, .pivot = pivot, .outcome = (Const *) makeBoolConst(false, true)};
	Expr *on_miss = effect_of_row(call, &miss);
	Expr *on_unknown = effect_of_row(call, &unknown);
	bool nulls_differ = !equal(on_miss, on_unknown);
	List *tests = miss.tests;
	SfoptCall *member;
	ListCell *cell;

	if (on_miss == NULL || tests == NIL)
		return NULL;

	member = sfopt_copy_call(call);
	member->pivot = pivot;
	member->within = call->pivot != NULL ? sfopt_copy_call(call) : NULL;
	member->values = member->arrays = member->ranges = NIL;
	member->otherwise = sfopt_is_null(on_miss) ? NULL : (Const *) on_miss;
	member->skips_null_subject = nulls_differ && call->pivot == NULL && on_unknown != NULL && sfopt_is_null(on_unknown);
	member->matches_null = nulls_differ && !member->skips_null_subject;

	/* A row must come to the same whichever of two pivots it misses. */
	if (call->pivot != NULL && !equal(member->otherwise, call->otherwise))
		return NULL;
	foreach(cell, tests)
	{
		if (!((SfoptTest *) lfirst(cell))->is_regular && (nulls_differ || (miss.inverts && list_length(tests) > 1)))
			return NULL;
		add_test(member, lfirst(cell));
	}

	if (!member->matches_null)
		simplify_for_hits(member, tests, pivots);
	return member;
}

static bool
is_taken(const SfoptPivot *pivot, const SfoptCall *call)
{
	for (; call != NULL && call->pivot != NULL; call = call->within)
		if (call->pivot->equality == pivot->equality && equal(sfopt_strip_relabel(call->pivot->subject), sfopt_strip_relabel(pivot->subject)))
			return true;
	return false;
}

/* Of the pivots that a call can join, the one with the most constants spares the most rows. */
static SfoptCall *
join_best_pivot(const SfoptCall *call, List *tests, List **pivots)
{
	SfoptTest *leading = first_test(call, pivots);
	SfoptCall *best = NULL;
	List *tried = NIL;
	ListCell *cell;

	if (call->form == SFOPT_FORM_RATIO || call->form == SFOPT_FORM_ARRAY)
		return NULL;
	foreach(cell, tests)
	{
		SfoptPivot *pivot = ((SfoptTest *) lfirst(cell))->pivot;
		bool is_evaluated = pivot->always_evaluated || (leading != NULL && leading->pivot == pivot);
		SfoptCall *member;

		if (!is_evaluated || is_taken(pivot, call) || list_member_ptr(tried, pivot) ||
			(best != NULL && bms_num_members(pivot->constants_seen) <= bms_num_members(best->pivot->constants_seen)))
			continue;
		tried = lappend(tried, pivot);
		if ((member = join_pivot(call, pivot, pivots)) != NULL)
			best = member;
	}
	return best;
}

static bool
is_worthwhile(const SfoptPivot *pivot, const SfoptPivot *parent)
{
	Expr *subject = sfopt_strip_relabel(pivot->subject);
	bool is_cheap = IsA(subject, Var) && sfopt_ordinal_kind(exprType((Node *) subject)) != SFOPT_ORDINAL_NONE;

	if (parent != NULL && bms_num_members(pivot->constants_seen) < MIN_INNER_CONSTANTS)
		return false;
	return pivot->ncalls >= (is_cheap || parent != NULL ? MIN_ORDINAL_CALLS : MIN_OTHER_CALLS);
}

/* Makes the calls that gain by it members of pivots within the parent, and returns those and any within them. */
static List *
assign_pivots(List *calls, SfoptPivot *parent)
{
	List *pivots = NIL;
	List *tests = NIL;
	List *members = NIL;
	List *chosen = NIL;
	ListCell *cell;
	ListCell *other;
	ListCell *item;

	check_stack_depth();
	foreach(cell, calls)
		tests = lappend(tests, survey(lfirst(cell), &pivots));
	forboth(cell, calls, other, tests)
	{
		SfoptCall *member = join_best_pivot(lfirst(cell), lfirst(other), &pivots);

		if (member != NULL)
			member->pivot->ncalls++;
		members = lappend(members, member);
	}
	foreach(item, pivots)
	{
		SfoptPivot *pivot = lfirst(item);
		List *inner = NIL;

		if (!is_worthwhile(pivot, parent))
			continue;
		pivot->parent = parent;
		if (parent != NULL)
			parent->ncalls -= pivot->ncalls;
		forboth(cell, calls, other, members)
		{
			SfoptCall *member = lfirst(other);

			if (member == NULL || member->pivot != pivot)
				continue;
			*(SfoptCall *) lfirst(cell) = *member;
			if (!member->skips_null_subject)
				inner = lappend(inner, lfirst(cell));
		}
		chosen = list_concat(lappend(chosen, pivot), assign_pivots(inner, pivot));
	}
	return chosen;
}

/* count(NULLIF(x, c)) is count(NULLIF(x = c, true)), which has a test. */
static Expr *
counted_test(const SfoptCall *call)
{
	NullIfExpr *original = (NullIfExpr *) first_argument(call);
	NullIfExpr *result;
	OpExpr *test;

	if (call->kernel != &sfopt_count_kernel || original == NULL || !IsA(original, NullIfExpr) || original->opfuncid == F_BOOLEQ ||
		!IsA(lsecond(original->args), Const) || sfopt_is_null(lsecond(original->args)) || !IsA(sfopt_strip_relabel(linitial(original->args)), Var))
		return NULL;
	test = (OpExpr *) make_opclause(original->opno, BOOLOID, false, linitial(original->args), lsecond(original->args),
									InvalidOid, original->inputcollid);
	result = (NullIfExpr *) make_opclause(BooleanEqualOperator, BOOLOID, false, (Expr *) test, (Expr *) makeBoolConst(true, false),
										  InvalidOid, InvalidOid);
	set_opfuncid(test);
	set_opfuncid(result);
	NodeSetTag(result, T_NullIfExpr);
	return (Expr *) result;
}

/* Makes the calls that gain by it members of pivots, and returns those pivots. */
List *
sfopt_find_pivots(List *calls)
{
	List *candidates = NIL;
	List *pivots;
	ListCell *cell;
	ListCell *other;

	foreach(cell, calls)
	{
		SfoptCall *candidate = sfopt_copy_call(lfirst(cell));
		Expr *stand_in;

		if ((stand_in = sfopt_product_flag(candidate)) != NULL || (stand_in = counted_test(candidate)) != NULL)
			candidate->args = list_make1(stand_in);
		candidates = lappend(candidates, candidate);
	}
	pivots = assign_pivots(candidates, NULL);
	forboth(cell, calls, other, candidates)
	{
		SfoptCall *member = lfirst(other);

		if (member->pivot == NULL)
			continue;
		if (sfopt_product_flag(lfirst(cell)) == NULL || sfopt_restore_product(member, lfirst(cell)))
			*(SfoptCall *) lfirst(cell) = *member;
		else
			member->pivot->ncalls--;
	}
	return pivots;
}
