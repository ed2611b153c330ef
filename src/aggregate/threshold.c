/*
 * threshold.c
 *	  Finding the percentiles that are only compared with constants.
 *
 * Those need counts rather than values: see kernel/buckets.c.  By now the
 * planner has turned BETWEEN into two comparisons, and an outer query's filter
 * into a HAVING clause.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "aggregate/compound.h"
#include "batch/decimal.h"

/* Each costs a comparison for every row, and two buckets in every group. */
#define MAX_THRESHOLDS 16

typedef struct Uses
{
	const SfoptCall *call;
	int column;
	List *thresholds;
} Uses;

static bool
is_column(Node *node, int column)
{
	return IsA(node, Var) && ((Var *) node)->varattno == column + 1;
}

/* A parameter is often cast to the percentile's type. */
static bool
is_threshold(Expr *expr)
{
	Oid function = IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->funcid : InvalidOid;

	if (function == F_FLOAT8_INT2 || function == F_FLOAT8_INT4 || function == F_FLOAT8_INT8 || function == F_FLOAT8_NUMERIC ||
		function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8)
		expr = linitial(((FuncExpr *) expr)->args);
	return sfopt_is_constant(expr);
}

/* Does the operator give one answer for all values that the call's order puts on one side of a threshold? */
static bool
follows_order(const OpExpr *op, const SfoptCall *call)
{
	Oid type = call->form == SFOPT_FORM_DISCRETE ? call->spec.type : call->aggref->aggtype;
	SfoptOrdinalKind kinds[2];
	Oid types[2];
	Oid family;

	if (sfopt_ordinal_kind(type) != SFOPT_ORDINAL_NONE)
		return sfopt_ordinal_comparison(op->opno, &kinds[0], &kinds[1]) != 0;
	op_input_types(op->opno, &types[0], &types[1]);
	family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	return types[0] == types[1] && op->inputcollid == call->spec.collation &&
		   (op_in_opfamily(op->opno, family) || op_in_opfamily(get_negator(op->opno), family));
}

static Expr *
make_cast(Oid function, Oid type, Expr *value)
{
	return (Expr *) makeFuncExpr(function, type, list_make1(value), InvalidOid, InvalidOid, COERCE_IMPLICIT_CAST);
}

/* The kernel takes thresholds of one type. */
static Expr *
widen(Expr *threshold)
{
	switch (exprType((Node *) threshold))
	{
		case INT2OID:
			return make_cast(F_INT8_INT2, INT8OID, threshold);
		case INT4OID:
			return make_cast(F_INT8_INT4, INT8OID, threshold);
		case FLOAT4OID:
			return make_cast(F_FLOAT8_FLOAT4, FLOAT8OID, threshold);
		default:
			return threshold;
	}
}

/* Collects the thresholds.  Returns true at any other use of the column. */
static bool
find_other_use(Node *node, Uses *uses)
{
	if (node == NULL)
		return false;
	if (IsA(node, OpExpr) && list_length(((OpExpr *) node)->args) == 2)
	{
		OpExpr *op = (OpExpr *) node;
		int side = is_threshold(linitial(op->args));
		Expr *threshold = list_nth(op->args, !side);

		if (is_column((Node *) sfopt_strip_relabel(list_nth(op->args, side)), uses->column) && is_threshold(threshold))
		{
			uses->thresholds = list_append_unique(uses->thresholds, widen(threshold));
			return !follows_order(op, uses->call);
		}
	}
	if (IsA(node, NullTest) && !((NullTest *) node)->argisrow && is_column((Node *) ((NullTest *) node)->arg, uses->column))
		return false;
	return is_column(node, uses->column) || expression_tree_walker(node, find_other_use, uses);
}

static Const *
float_constant(float8 value)
{
	return makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8), Float8GetDatum(value), false, true);
}

/* A bigint that splits the integers where a numeric threshold does, or NULL if none is known. */
static Expr *
integer_threshold(Expr *threshold)
{
	SfoptDecimal decimal;
	int128 whole;

	if (IsA(threshold, FuncExpr))
		return widen(linitial(((FuncExpr *) threshold)->args));
	if (!IsA(threshold, Const) || ((Const *) threshold)->constisnull ||
		!sfopt_decimal_read(DirectFunctionCall1(numeric_floor, ((Const *) threshold)->constvalue), &decimal) ||
		!sfopt_decimal_scale(&decimal, 0, &whole) || whole != (int64) whole)
		return NULL;
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum((int64) whole), false, true);
}

/* The arguments of the kernel, or NIL if buckets cannot give the mean of two values. */
static List *
interpolating_args(const SfoptCall *call, Expr *value, List *thresholds)
{
	Oid type = call->spec.type;
	ListCell *cell;

	if (call->form == SFOPT_FORM_MEDIAN && sfopt_is_integer_type(type))
	{
		foreach(cell, thresholds)
			lfirst(cell) = integer_threshold(lfirst(cell));
		return list_member_ptr(thresholds, NULL) ? NIL : lcons(value, thresholds);
	}

	/* An interpolated interval can be rounded to just outside the two that it came from, and numerics have no ordinals. */
	if (call->aggref->aggtype != FLOAT8OID)
		return NIL;
	if (sfopt_is_integer_type(type))
	{
		Oid narrow_cast = type == INT4OID ? F_FLOAT8_INT4 : F_FLOAT8_INT2;

		return lcons(make_cast(type == INT8OID ? F_FLOAT8_INT8 : narrow_cast, FLOAT8OID, value), thresholds);
	}

	/*
	 * Interpolating from an infinity, or across zero by more than a float
	 * holds, leaves the range of the two values.  So those get buckets too.
	 */
	return list_concat(lcons(value, thresholds),
					   list_make3(float_constant(-get_float8_infinity()), float_constant(0), float_constant(get_float8_infinity())));
}

/* Switches a percentile, which is the given scan column of the plan, to counting if that gives the same answer. */
void
sfopt_use_thresholds(SfoptCall *call, const Plan *plan, int column)
{
	List *fractions = call->aggref->aggdirectargs;
	Expr *value = linitial(call->args);
	Uses uses = {call, column, NIL};
	List *args;

	if (call->form == SFOPT_FORM_MODE || OidIsValid(call->spec.order) || (fractions != NIL && exprType(linitial(fractions)) != FLOAT8OID))
		return;
	if (find_other_use((Node *) list_make2(plan->targetlist, plan->qual), &uses) || list_length(uses.thresholds) > MAX_THRESHOLDS)
		return;
	args = call->form == SFOPT_FORM_DISCRETE ? lcons(value, uses.thresholds) : interpolating_args(call, value, uses.thresholds);
	if (args == NIL)
		return;
	sfopt_call_set_args(call, args);
	call->spec.type = getBaseType(call->spec.type);
	call->kernel = &sfopt_buckets_kernel;
}
