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
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "aggregate/compound.h"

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
	SfoptOrdinalKind kinds[2];
	Oid types[2];
	Oid family;

	if (call->form == SFOPT_FORM_CONTINUOUS || sfopt_ordinal_kind(call->spec.type) != SFOPT_ORDINAL_NONE)
		return sfopt_ordinal_comparison(op->opno, &kinds[0], &kinds[1]) != 0;
	op_input_types(op->opno, &types[0], &types[1]);
	family = lookup_type_cache(call->spec.type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	return types[0] == types[1] && op->inputcollid == call->spec.collation &&
		   (op_in_opfamily(op->opno, family) || op_in_opfamily(get_negator(op->opno), family));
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
			uses->thresholds = list_append_unique(uses->thresholds, threshold);
			return !follows_order(op, uses->call) || exprType((Node *) threshold) != exprType(linitial(uses->thresholds));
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

/* Switches a percentile, which is the given scan column of the plan, to counting if that gives the same answer. */
void
sfopt_use_thresholds(SfoptCall *call, const Plan *plan, int column)
{
	Uses uses = {call, column, NIL};
	Oid type = call->spec.type;
	Expr *value = linitial(call->args);

	/* An interpolated interval can be rounded to just outside the two that it came from. */
	if (call->form == SFOPT_FORM_MODE || OidIsValid(call->spec.order) ||
		(call->form == SFOPT_FORM_CONTINUOUS && type == INTERVALOID) ||
		exprType(linitial(call->aggref->aggdirectargs)) != FLOAT8OID)
		return;
	if (find_other_use((Node *) list_make2(plan->targetlist, plan->qual), &uses) || list_length(uses.thresholds) > MAX_THRESHOLDS)
		return;

	if (call->form == SFOPT_FORM_CONTINUOUS)
	{
		if (uses.thresholds != NIL && exprType(linitial(uses.thresholds)) != FLOAT8OID)
			return;

		/*
		 * Interpolating from an infinity, or across zero by more than a float
		 * holds, leaves the range of the two values.  So those get buckets too.
		 */
		if (type == FLOAT8OID)
			uses.thresholds = list_concat(uses.thresholds, list_make3(float_constant(-get_float8_infinity()), float_constant(0),
																	  float_constant(get_float8_infinity())));
		else
		{
			Oid cast = type == INT8OID ? F_FLOAT8_INT8 : type == INT4OID ? F_FLOAT8_INT4 :
																		   F_FLOAT8_INT2;

			value = (Expr *) makeFuncExpr(cast, FLOAT8OID, list_make1(value), InvalidOid, InvalidOid, COERCE_IMPLICIT_CAST);
		}
		type = FLOAT8OID;
	}
	sfopt_call_set_args(call, lcons(value, uses.thresholds));
	call->spec.type = type;
	call->kernel = &sfopt_buckets_kernel;
}
