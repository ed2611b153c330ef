/*
 * assume.c
 *	  Simplifying an expression, given the outcome of a pivot's tests.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "aggregate/test.h"
#include "batch/expr.h"

/* A range that is all of a conjunction must not come back as its only term. */
static List *
terms_of(const BoolExpr *junction)
{
	return junction->boolop == AND_EXPR && list_length(junction->args) > 2 ? sfopt_pair_bounds(junction->args) : junction->args;
}

static Expr *
assume_in_junction(BoolExpr *junction, bool is_condition, SfoptAssumption *assumption)
{
	bool decisive = junction->boolop == OR_EXPR;
	bool decided = false;
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, terms_of(junction))
	{
		Expr *term = sfopt_assume(lfirst(cell), is_condition, assumption);

		decided |= sfopt_is_boolean(term, decisive);
		if (!sfopt_is_boolean(term, !decisive) && !(sfopt_is_null(term) && list_member(terms, term)))
			terms = lappend(terms, term);
	}
	if (decided || terms == NIL)
		return (Expr *) makeBoolConst(decided == decisive, false);
	return list_length(terms) == 1 ? linitial(terms) : makeBoolExpr(junction->boolop, terms, -1);
}

static Expr *
assume_in_case(CaseExpr *original, bool is_condition, SfoptAssumption *assumption)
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
		when->expr = sfopt_assume(condition, true, assumption);
		if (sfopt_is_boolean(when->expr, true))
		{
			otherwise = lfirst_node(CaseWhen, cell)->result;
			break;
		}
		if (!sfopt_is_boolean(when->expr, false))
		{
			when->result = lfirst_node(CaseWhen, cell)->result;
			result->args = lappend(result->args, when);
		}
	}
	result->defresult = sfopt_assume(otherwise, is_condition, assumption);
	return result->args != NIL ? (Expr *) result : result->defresult;
}

static bool
is_infallible_cast(Oid function)
{
	return function == F_INT4_BOOL || function == F_INT8_INT4 || function == F_NUMERIC_INT4 ||
		   function == F_NUMERIC_INT8 || function == F_FLOAT8_INT4 || function == F_FLOAT8_INT8;
}

static Expr *
assume_in_cast(FuncExpr *cast, SfoptAssumption *assumption)
{
	Expr *arg = sfopt_assume(linitial(cast->args), false, assumption);
	Const *result;

	if (!IsA(arg, Const))
		return (Expr *) makeFuncExpr(cast->funcid, cast->funcresulttype, list_make1(arg), InvalidOid, InvalidOid, cast->funcformat);
	result = makeNullConst(cast->funcresulttype, -1, InvalidOid);
	result->constisnull = sfopt_is_null(arg);
	if (!sfopt_is_null(arg))
		result->constvalue = OidFunctionCall1(cast->funcid, ((Const *) arg)->constvalue);
	return (Expr *) result;
}

static bool
is_infallible_equality(Oid function)
{
	return function == F_BOOLEQ || function == F_INT4EQ || function == F_INT8EQ || function == F_NUMERIC_EQ;
}

/* If the expression is an infallible function of one operand, returns where it keeps that. */
static Expr **
operand_of(Expr *expr)
{
	List *args = NIL;

	if (IsA(expr, BooleanTest))
		return &((BooleanTest *) expr)->arg;
	if (is_notclause(expr))
		return (Expr **) &linitial(((BoolExpr *) expr)->args);
	if (IsA(expr, CoalesceExpr))
		args = ((CoalesceExpr *) expr)->args;
	else if (IsA(expr, NullIfExpr) && is_infallible_equality(((NullIfExpr *) expr)->opfuncid))
		args = ((NullIfExpr *) expr)->args;
	return list_length(args) == 2 && IsA(lsecond(args), Const) ? (Expr **) &linitial(args) : NULL;
}

/* Writes "<>" and IS DISTINCT FROM in terms of "=". */
static Expr *
with_equality(Expr *expr)
{
	OpExpr *op = (OpExpr *) expr;
	BooleanTest *differs;
	Oid opno;
	Expr *equality;

	if ((!IsA(expr, OpExpr) && !IsA(expr, DistinctExpr)) || list_length(op->args) != 2)
		return expr;
	opno = IsA(expr, OpExpr) ? get_negator(op->opno) : op->opno;
	if (!OidIsValid(opno) || get_oprrest(opno) != F_EQSEL || !op_strict(op->opno))
		return expr;
	equality = make_opclause(opno, BOOLOID, false, linitial(op->args), lsecond(op->args), InvalidOid, op->inputcollid);
	set_opfuncid((OpExpr *) equality);
	if (IsA(expr, OpExpr))
		return make_notclause(equality);
	if (!IsA(lsecond(op->args), Const) || sfopt_is_null(lsecond(op->args)))
		return expr;
	differs = makeNode(BooleanTest);
	differs->arg = equality;
	differs->booltesttype = IS_NOT_TRUE;
	return (Expr *) differs;
}

static Expr *
assume_in_operand(Expr *original, SfoptAssumption *assumption)
{
	Expr *expr = with_equality(original);
	int ntests = list_length(assumption->tests);
	Expr *operand;

	if (operand_of(expr) == NULL)
		return original;
	operand = sfopt_assume(*operand_of(expr), false, assumption);
	if (list_length(assumption->tests) == ntests)
		return original;
	assumption->inverts = true;
	expr = copyObject(expr);
	*operand_of(expr) = operand;
	return IsA(operand, Const) ? (Expr *) eval_const_expressions(NULL, (Node *) expr) : expr;
}

/* Simplifies an expression.  In a condition, NULL is as good as false. */
Expr *
sfopt_assume(Expr *expr, bool is_condition, SfoptAssumption *assumption)
{
	SfoptTest *test;

	if (expr == NULL)
		return NULL;
	check_stack_depth();
	test = sfopt_as_test(expr, assumption->pivots);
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

		expr = (Expr *) applyRelabelType((Node *) sfopt_assume(relabel->arg, false, assumption), relabel->resulttype,
										 relabel->resulttypmod, relabel->resultcollid, relabel->relabelformat, -1, false);
	}
	else
		expr = assume_in_operand(expr, assumption);
	return is_condition && sfopt_is_null(expr) ? (Expr *) makeBoolConst(false, false) : expr;
}

/* The test that stock evaluates first, and so for every row, if the expression starts with one. */
SfoptTest *
sfopt_leading_test(Expr *expr, List **pivots)
{
	while (expr != NULL)
	{
		SfoptTest *test = sfopt_as_test(expr, pivots);

		if (test != NULL)
			return test;
		expr = with_equality(expr);
		if (operand_of(expr) != NULL)
			expr = *operand_of(expr);
		else if (IsA(expr, BoolExpr))
			expr = linitial(terms_of((BoolExpr *) expr));
		else if (IsA(expr, CaseExpr))
			expr = sfopt_case_condition((CaseExpr *) expr, linitial(((CaseExpr *) expr)->args));
		else if (IsA(expr, FuncExpr) && ((FuncExpr *) expr)->args != NIL)
			expr = linitial(((FuncExpr *) expr)->args);
		else
			expr = IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg : NULL;
	}
	return NULL;
}
