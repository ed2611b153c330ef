/*
 * product.c
 *	  Pivots that multiply by a flag.
 *
 *		sum(x * (e = 'a')::int)
 *
 * A row that fails the test adds x * 0, which is not nothing: it has x's scale
 * and sign, it may be NULL, and it is NaN unless x is finite.  But a zero does
 * no harm where x is added as well, so all columns can share one sum of them:
 *
 *		  sum(x * 1) FILTER (WHERE e = 'a')
 *		+ sum(x * 0) FILTER (WHERE x * 0 <> 'NaN')
 *		+ 'NaN', if a row with x * 0 = 'NaN' failed the test
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/typcache.h"

#include "aggregate/test.h"
#include "batch/ordinal.h"

/* The shared sums cost about as much as half this many columns. */
#define MIN_CONSTANTS 8

static bool
is_multiplication(Oid function)
{
	return function == F_INT4MUL || function == F_INT8MUL || function == F_INT24MUL || function == F_INT42MUL ||
		   function == F_INT48MUL || function == F_INT84MUL || function == F_FLOAT8MUL || function == F_FLOAT48MUL ||
		   function == F_FLOAT84MUL || function == F_NUMERIC_MUL;
}

/* The factor that starts with a test, if the call sums such a product.  Else NULL. */
Expr *
sfopt_product_flag(const SfoptCall *call)
{
	OpExpr *product = list_length(call->args) == 1 ? linitial(call->args) : NULL;
	List *pivots = NIL;

	if (call->spec.operation != SFOPT_OP_SUM || call->form != SFOPT_FORM_SIMPLE || call->kernel->is_stock ||
		call->filter != NULL || product == NULL || !IsA(product, OpExpr) || !is_multiplication(product->opfuncid))
		return NULL;
	for (int side = 1; side >= 0; side--)
	{
		Expr *flag = list_nth(product->args, side);

		if (exprType((Node *) flag) != FLOAT4OID && sfopt_leading_test(flag, &pivots) != NULL)
			return flag;
	}
	return NULL;
}

static bool
is_exactly(const Const *constant, int number)
{
	if (constant == NULL || !IsA(constant, Const) || constant->constisnull)
		return false;
	if (constant->consttype == NUMERICOID)
		return datum_image_eq(constant->constvalue, NumericGetDatum(int64_to_numeric(number)), false, -1);
	if (constant->consttype == FLOAT8OID)
		return constant->constvalue == Float8GetDatum(number);
	return sfopt_ordinal(sfopt_ordinal_kind(constant->consttype), constant->constvalue) == number;
}

static Expr *
replace_flag(const SfoptCall *call, Const *value)
{
	OpExpr *product = copyObject(linitial_node(OpExpr, call->args));
	int side = lsecond(linitial_node(OpExpr, call->args)->args) == sfopt_product_flag(call);

	lfirst(list_nth_cell(product->args, side)) = value;
	return (Expr *) product;
}

static Const *
not_a_number(Oid type)
{
	if (type == FLOAT8OID)
		return makeConst(type, -1, InvalidOid, sizeof(float8), Float8GetDatum(get_float8_nan()), false, true);
	return makeConst(type, -1, InvalidOid, -1, DirectFunctionCall1(float8_numeric, Float8GetDatum(get_float8_nan())), false, false);
}

static Expr *
and_compared(Expr *filter, Oid opno, Expr *left, Const *right)
{
	OpExpr *comparison = (OpExpr *) make_opclause(opno, BOOLOID, false, left, (Expr *) right, InvalidOid, InvalidOid);

	set_opfuncid(comparison);
	return (Expr *) make_and_qual((Node *) filter, (Node *) comparison);
}

/* Turns a member of a pivot that sums the flag alone into one for the call's product, if it can. */
bool
sfopt_restore_product(SfoptCall *member, const SfoptCall *call)
{
	const SfoptPivot *pivot = member->pivot;
	int nconstants = 1;
	SfoptCall *zeros;

	for (; pivot != NULL && nconstants < MIN_CONSTANTS; pivot = pivot->parent)
		nconstants *= bms_num_members(pivot->constants_seen);
	if (nconstants < MIN_CONSTANTS || !is_exactly(member->otherwise, 0) || !is_exactly(linitial(member->args), 1))
		return false;

	zeros = sfopt_copy_call(call);
	zeros->args = list_make1(replace_flag(call, member->otherwise));
	if (member->skips_null_subject)
	{
		NullTest *has_subject = makeNode(NullTest);

		has_subject->arg = member->pivot->subject;
		has_subject->nulltesttype = IS_NOT_NULL;
		zeros->filter = (Expr *) has_subject;
	}
	member->args = list_make1(replace_flag(call, linitial(member->args)));
	member->background = zeros;
	member->otherwise = NULL;
	member->skips_null_subject = false;
	if (!sfopt_is_integer_type(call->spec.type))
	{
		Oid equality = lookup_type_cache(call->spec.type, TYPECACHE_EQ_OPR)->eq_opr;

		member->otherwise = not_a_number(call->spec.type);
		member->otherwise_filter = and_compared(zeros->filter, equality, linitial(zeros->args), member->otherwise);
		zeros->filter = and_compared(zeros->filter, get_negator(equality), linitial(zeros->args), member->otherwise);
	}
	return true;
}
