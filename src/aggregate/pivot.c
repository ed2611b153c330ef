/*
 * pivot.c
 *	  Finding the pivots among a query's aggregates.
 *
 * No spelling is matched as such.  Given the tests "subject = constant" in an
 * aggregate, this asks what remains of it if they are all false:
 *
 *		sum(x) FILTER (WHERE e = 'a')					the row does not count
 *		sum(CASE e WHEN 'a' THEN x END)					NULL, which sum ignores
 *		sum(CASE WHEN e IN ('a', 'b') THEN x ELSE 0 END)	the constant 0
 *
 * If the answer does not depend on the row, only rows that pass a test need to
 * visit the aggregate, and one lookup of the subject finds those for all tests.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "aggregate/pivot.h"
#include "batch/expr.h"
#include "batch/ordinal.h"

/* A lookup costs about as much as this many comparisons. */
#define MIN_ORDINAL_CALLS 4
#define MIN_OTHER_CALLS 2

#define CONSTANT_HASH_BITS 4096

/* "subject = comparand" or "subject = ANY (comparand)". */
typedef struct Test
{
	Expr *expr;
	SfoptPivot *pivot;
	Expr *comparand;
	bool is_array;
} Test;

/* What to take for granted while simplifying an expression. */
typedef struct Assumption
{
	List **pivots;	   /* all that are known */
	SfoptPivot *pivot; /* whose tests have the outcome; NULL to only list the tests */
	const Test *only;  /* if set, the one test that has it */
	Const *outcome;
	List *tests; /* out: those that were met */
} Assumption;

static bool
may_hold_null(const Test *test)
{
	const Const *constant = (const Const *) test->comparand;

	return !IsA(constant, Const) || constant->constisnull ||
		   (test->is_array && array_contains_nulls(DatumGetArrayTypeP(constant->constvalue)));
}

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
	return a->equality == b->equality && a->collation == b->collation &&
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

static Test *
as_test(Expr *expr, List **pivots)
{
	bool is_array = IsA(expr, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) expr)->useOr;
	List *args;
	Expr *subject;
	int side;
	Oid equality;
	Oid collation;
	Test *test;

	if (!is_array && !IsA(expr, OpExpr))
		return NULL;
	args = is_array ? ((ScalarArrayOpExpr *) expr)->args : ((OpExpr *) expr)->args;
	if (list_length(args) != 2)
		return NULL;
	side = !is_array && sfopt_is_constant(linitial(args));
	subject = list_nth(args, side);
	if (!sfopt_is_constant(list_nth(args, !side)) || !contain_var_clause((Node *) subject))
		return NULL;

	collation = exprInputCollation((Node *) expr);
	equality = hashable_equality(is_array ? ((ScalarArrayOpExpr *) expr)->opno : ((OpExpr *) expr)->opno,
								 subject, side, collation);
	if (!OidIsValid(equality))
		return NULL;
	test = palloc(sizeof(Test));
	*test = (Test){expr, find_pivot(pivots, subject, equality, collation), list_nth(args, !side), is_array};
	return test;
}

static bool
is_null(const Expr *expr)
{
	return IsA(expr, Const) && ((const Const *) expr)->constisnull;
}

static bool
is_boolean(const Expr *expr, bool value)
{
	return expr != NULL && IsA(expr, Const) && !is_null(expr) && DatumGetBool(((const Const *) expr)->constvalue) == value;
}

static Expr *assume(Expr *expr, bool is_condition, Assumption *assumption);

/* NOT is left alone, so that a mix of false and NULL tests gives no result that neither gives alone. */
static Expr *
assume_in_junction(BoolExpr *junction, bool is_condition, Assumption *assumption)
{
	bool decisive = junction->boolop == OR_EXPR;
	bool decided = false;
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, junction->args)
	{
		Expr *term = assume(lfirst(cell), is_condition, assumption);

		decided |= is_boolean(term, decisive);
		if (!is_boolean(term, !decisive) && !(is_null(term) && list_member(terms, term)))
			terms = lappend(terms, term);
	}
	if (decided || terms == NIL)
		return (Expr *) makeBoolConst(decided == decisive, false);
	return list_length(terms) == 1 ? linitial(terms) : makeBoolExpr(junction->boolop, terms, -1);
}

static Expr *
assume_in_case(CaseExpr *original, bool is_condition, Assumption *assumption)
{
	CaseExpr *result = makeNode(CaseExpr);
	Expr *otherwise = original->defresult;
	ListCell *cell;

	*result = *original;
	result->arg = NULL;
	result->args = NIL;
	foreach(cell, original->args)
	{
		CaseWhen *when = makeNode(CaseWhen);
		Expr *condition = sfopt_case_condition(original, lfirst(cell));

		if (condition == NULL)
			return (Expr *) original;
		when->expr = assume(condition, true, assumption);
		if (is_boolean(when->expr, true))
		{
			otherwise = lfirst_node(CaseWhen, cell)->result;
			break;
		}
		if (!is_boolean(when->expr, false))
		{
			when->result = lfirst_node(CaseWhen, cell)->result;
			result->args = lappend(result->args, when);
		}
	}
	result->defresult = assume(otherwise, is_condition, assumption);
	return result->args != NIL ? (Expr *) result : result->defresult;
}

static bool
is_infallible_cast(Oid function)
{
	return function == F_INT4_BOOL || function == F_INT8_INT4 || function == F_NUMERIC_INT4 ||
		   function == F_NUMERIC_INT8 || function == F_FLOAT8_INT4 || function == F_FLOAT8_INT8;
}

static Expr *
assume_in_cast(FuncExpr *cast, Assumption *assumption)
{
	Expr *arg = assume(linitial(cast->args), false, assumption);
	Const *result;

	if (!IsA(arg, Const))
		return (Expr *) makeFuncExpr(cast->funcid, cast->funcresulttype, list_make1(arg), InvalidOid, InvalidOid, cast->funcformat);
	result = makeNullConst(cast->funcresulttype, -1, InvalidOid);
	result->constisnull = is_null(arg);
	if (!is_null(arg))
		result->constvalue = OidFunctionCall1(cast->funcid, ((Const *) arg)->constvalue);
	return (Expr *) result;
}

/* Simplifies an expression.  In a condition, NULL is as good as false. */
static Expr *
assume(Expr *expr, bool is_condition, Assumption *assumption)
{
	Test *test;

	if (expr == NULL)
		return NULL;
	check_stack_depth();
	test = as_test(expr, assumption->pivots);
	if (test != NULL && (assumption->pivot == NULL || assumption->pivot == test->pivot))
	{
		assumption->tests = lappend(assumption->tests, test);
		if (assumption->pivot != NULL && (assumption->only == NULL || equal(assumption->only->expr, expr)))
			expr = (Expr *) assumption->outcome;
	}
	else if (is_andclause(expr) || is_orclause(expr))
		expr = assume_in_junction((BoolExpr *) expr, is_condition, assumption);
	else if (IsA(expr, CaseExpr))
		expr = assume_in_case((CaseExpr *) expr, is_condition, assumption);
	else if (IsA(expr, FuncExpr) && is_infallible_cast(((FuncExpr *) expr)->funcid))
		expr = assume_in_cast((FuncExpr *) expr, assumption);
	else if (IsA(expr, RelabelType))
	{
		RelabelType *relabel = (RelabelType *) expr;

		expr = (Expr *) applyRelabelType((Node *) assume(relabel->arg, false, assumption), relabel->resulttype,
										 relabel->resulttypmod, relabel->resultcollid, relabel->relabelformat, -1, false);
	}
	return is_condition && is_null(expr) ? (Expr *) makeBoolConst(false, false) : expr;
}

/* The test that stock evaluates first, and so for every row, if the expression starts with one. */
static Test *
leading_test(Expr *expr, List **pivots)
{
	while (expr != NULL)
	{
		Test *test = as_test(expr, pivots);

		if (test != NULL)
			return test;
		if (IsA(expr, BoolExpr))
			expr = linitial(((BoolExpr *) expr)->args);
		else if (IsA(expr, CaseExpr))
			expr = sfopt_case_condition((CaseExpr *) expr, linitial(((CaseExpr *) expr)->args));
		else if (IsA(expr, FuncExpr) && ((FuncExpr *) expr)->args != NIL)
			expr = linitial(((FuncExpr *) expr)->args);
		else
			expr = IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg : NULL;
	}
	return NULL;
}

static Expr *
first_argument(const SfoptCall *call)
{
	return call->args != NIL ? linitial(call->args) : NULL;
}

/* Returns all tests of a call, and notes what they tell about their pivots. */
static List *
survey(const SfoptCall *call, List **pivots)
{
	Assumption nothing = {.pivots = pivots};
	Test *leading = leading_test(call->filter != NULL ? call->filter : first_argument(call), pivots);
	ListCell *cell;

	if (leading != NULL)
		leading->pivot->always_evaluated = true;
	assume(call->filter, true, &nothing);
	assume(first_argument(call), false, &nothing);
	foreach(cell, nothing.tests)
	{
		Test *test = lfirst(cell);
		Const *constant = (Const *) test->comparand;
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
effect_of_row(const SfoptCall *call, Assumption *assumption)
{
	Expr *argument;

	if (is_boolean(assume(call->filter, true, assumption), false))
		return (Expr *) makeBoolConst(false, true);
	argument = assume(first_argument(call), false, assumption);
	if (argument == NULL || !IsA(argument, Const))
		return NULL;
	if (is_null(argument))
		return call->ignores_nulls ? (Expr *) makeBoolConst(false, true) : NULL;
	if (call->filter != NULL || list_length(call->args) != 1 || call->kernel->repetition == NULL ||
		call->kernel->repetition(&call->spec, ((Const *) argument)->constvalue) == SFOPT_REPEAT_IMPOSSIBLE)
		return NULL;
	return argument;
}

/* Returns the call as a member of the pivot, or NULL if it cannot be one. */
static SfoptCall *
join_pivot(const SfoptCall *call, SfoptPivot *pivot, List **pivots)
{
	Assumption miss = {pivots, pivot, NULL, (Const *) makeBoolConst(false, false), NIL};
	Assumption unknown = {pivots, pivot, NULL, (Const *) makeBoolConst(false, true), NIL};
	Expr *on_miss = effect_of_row(call, &miss);
	Expr *on_unknown = effect_of_row(call, &unknown);
	bool nulls_differ = !equal(on_miss, on_unknown);
	SfoptCall *member;
	ListCell *cell;

	if (on_miss == NULL || on_unknown == NULL || miss.tests == NIL || (nulls_differ && !is_null(on_unknown)))
		return NULL;

	member = palloc(sizeof(SfoptCall));
	*member = *call;
	member->pivot = pivot;
	member->otherwise = is_null(on_miss) ? NULL : (Const *) on_miss;
	member->skips_null_subject = nulls_differ;
	foreach(cell, miss.tests)
	{
		Test *test = lfirst(cell);

		/* Such a test is NULL for some rows that have a subject, and an empty list is false for those without. */
		if (nulls_differ && (may_hold_null(test) || test->is_array))
			return NULL;
		if (test->is_array)
			member->arrays = lappend(member->arrays, test->comparand);
		else
			member->values = lappend(member->values, test->comparand);
	}

	/* A lone test is known to hold for every row that arrives. */
	if (list_length(miss.tests) == 1)
	{
		Assumption hit = {pivots, pivot, linitial(miss.tests), (Const *) makeBoolConst(true, false), NIL};

		member->filter = assume(call->filter, true, &hit);
		if (is_boolean(member->filter, true))
			member->filter = NULL;
		if (call->args != NIL)
			member->args = lcons(assume(linitial(call->args), false, &hit), list_copy_tail(call->args, 1));
	}
	return member;
}

/* Of the pivots that a call can join, the one with the most constants spares the most rows. */
static SfoptCall *
join_best_pivot(const SfoptCall *call, List *tests, List **pivots)
{
	SfoptCall *best = NULL;
	List *tried = NIL;
	ListCell *cell;

	if (call->form == SFOPT_FORM_RATIO || call->form == SFOPT_FORM_ARRAY)
		return NULL;
	foreach(cell, tests)
	{
		SfoptPivot *pivot = ((Test *) lfirst(cell))->pivot;
		SfoptCall *member;

		if (!pivot->always_evaluated || list_member_ptr(tried, pivot) ||
			(best != NULL && bms_num_members(pivot->constants_seen) <= bms_num_members(best->pivot->constants_seen)))
			continue;
		tried = lappend(tried, pivot);
		if ((member = join_pivot(call, pivot, pivots)) != NULL)
			best = member;
	}
	return best;
}

static bool
is_worthwhile(const SfoptPivot *pivot)
{
	Expr *subject = sfopt_strip_relabel(pivot->subject);
	bool is_cheap = IsA(subject, Var) && sfopt_ordinal_kind(exprType((Node *) subject)) != SFOPT_ORDINAL_NONE;

	return pivot->ncalls >= (is_cheap ? MIN_ORDINAL_CALLS : MIN_OTHER_CALLS);
}

/* Makes the calls that gain by it members of pivots, and returns those pivots. */
List *
sfopt_find_pivots(List *calls)
{
	List *pivots = NIL;
	List *tests = NIL;
	List *members = NIL;
	ListCell *cell;
	ListCell *other;

	foreach(cell, calls)
		tests = lappend(tests, survey(lfirst(cell), &pivots));
	forboth(cell, calls, other, tests)
	{
		SfoptCall *member = join_best_pivot(lfirst(cell), lfirst(other), &pivots);

		if (member != NULL)
			member->pivot->ncalls++;
		members = lappend(members, member);
	}
	forboth(cell, calls, other, members)
		if (lfirst(other) != NULL && is_worthwhile(((SfoptCall *) lfirst(other))->pivot))
			*(SfoptCall *) lfirst(cell) = *(SfoptCall *) lfirst(other);
	foreach(cell, pivots)
		if (!is_worthwhile(lfirst(cell)))
			pivots = foreach_delete_current(pivots, cell);
	return pivots;
}
