/*
 * assume.c
 *	  What an expression can yield for a row that is far from the front of its partition.
 *
 * If the rank is 2 or more, then "rn = 1" is false, so "CASE WHEN rn = 1 AND
 * NOT deleted THEN 1 ELSE 0 END" is 0, and comparing that with 1 fails.  No
 * spelling is matched as such.  The planner's constant folding will not do
 * for this, as it could raise an error for a row that does not exist.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "batch/expr.h"
#include "batch/ordinal.h"
#include "dedup/assume.h"

/* Arithmetic in doubles is exact on integers below this. */
#define MAX_OPERAND 1e7

#define MAX_COMBINATIONS 64

/* Sets of truth values. */
#define MAY_FAIL 1
#define MAY_HOLD 2
#define MAY_BE_NULL 4
#define MAY_BE_ANY (MAY_FAIL | MAY_HOLD | MAY_BE_NULL)

/* ranks * rank + origins * origin + constant */
typedef struct Sum
{
	double ranks;
	double origins;
	double constant;
} Sum;

static bool as_sum(Expr *expr, const SfoptAssumption *assumption, Sum *sum);

/* What a plan without FROM returns in a column, or NULL for any other plan. */
static Expr *
sole_value(const PlannerInfo *root, int plan_id, AttrNumber column)
{
	Plan *plan = list_nth(root->glob->subplans, plan_id - 1);
	Expr *value;

	if (plan == NULL || plan->qual != NIL || plan->lefttree != NULL || column < 1)
		return NULL;
	value = get_tle_by_resno(plan->targetlist, column)->expr;
	if (IsA(plan, CteScan) && IsA(value, Var))
		return sole_value(root, ((CteScan *) plan)->ctePlanId, ((Var *) value)->varattno);
	return IsA(plan, Result) && ((Result *) plan)->resconstantqual == NULL ? value : NULL;
}

/* Sees through "(SELECT page_size FROM settings)", where settings is a CTE of constants. */
static Expr *
subquery_value(const PlannerInfo *root, const Param *param)
{
	ListCell *cell;

	for (; root != NULL && param->paramkind == PARAM_EXEC; root = root->parent_root)
	{
		foreach(cell, root->init_plans)
		{
			SubPlan *subplan = lfirst(cell);

			if (subplan->subLinkType == EXPR_SUBLINK && list_member_int(subplan->setParam, param->paramid))
				return sole_value(root, subplan->plan_id, 1);
		}
	}
	return NULL;
}

static bool
as_number(Datum value, Oid type, double *number)
{
	if (sfopt_is_integer_type(type))
		*number = (double) sfopt_ordinal(sfopt_ordinal_kind(type), value);
	else if (type == NUMERICOID)
		*number = DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
	else if (type == FLOAT8OID)
		*number = DatumGetFloat8(value);
	else
		return false;
	return !isnan(*number);
}

static bool
is_exact_cast(const FuncExpr *cast)
{
	return cast->funcid < FirstGenbkiObjectId && list_length(cast->args) == 1 && sfopt_is_integer_type(exprType(linitial(cast->args))) &&
		   (sfopt_is_integer_type(cast->funcresulttype) || cast->funcresulttype == NUMERICOID || cast->funcresulttype == FLOAT8OID) &&
		   (cast->funcformat == COERCE_EXPLICIT_CAST || cast->funcformat == COERCE_IMPLICIT_CAST);
}

static bool
arithmetic_as_sum(const OpExpr *operation, const SfoptAssumption *assumption, Sum *sum)
{
	const char *name;
	Sum left;
	Sum right;
	int sign;

	if (operation->opno >= FirstGenbkiObjectId || !sfopt_is_integer_type(operation->opresulttype) || list_length(operation->args) != 2 ||
		!as_sum(linitial(operation->args), assumption, &left) || !as_sum(lsecond(operation->args), assumption, &right) ||
		fabs(left.constant) > MAX_OPERAND || fabs(right.constant) > MAX_OPERAND)
		return false;
	name = get_opname(operation->opno);
	if (strcmp(name, "*") == 0)
	{
		*sum = (Sum){.constant = left.constant * right.constant};
		return left.ranks == 0 && left.origins == 0 && right.ranks == 0 && right.origins == 0;
	}
	sign = (strcmp(name, "+") == 0) - (strcmp(name, "-") == 0);
	*sum = (Sum){left.ranks + sign * right.ranks, left.origins + sign * right.origins, left.constant + sign * right.constant};
	return sign != 0;
}

static bool
as_sum(Expr *expr, const SfoptAssumption *assumption, Sum *sum)
{
	*sum = (Sum){0};
	if (expr == NULL)
		return false;
	check_stack_depth();
	switch (nodeTag(expr))
	{
		case T_WindowFunc:
			sum->ranks = 1;
			return ((WindowFunc *) expr)->winfnoid == assumption->function;
		case T_Const:
			return !((Const *) expr)->constisnull && as_number(((Const *) expr)->constvalue, ((Const *) expr)->consttype, &sum->constant);
		case T_Param:
			sum->origins = 1;
			return equal(expr, assumption->origin) || as_sum(subquery_value(assumption->root, (Param *) expr), assumption, sum);
		case T_FuncExpr:
			return is_exact_cast((FuncExpr *) expr) && as_sum(linitial(((FuncExpr *) expr)->args), assumption, sum);
		case T_OpExpr:
			return arithmetic_as_sum((OpExpr *) expr, assumption, sum);
		default:
			return false;
	}
}

static int
mirrored(int outcomes)
{
	return (outcomes & SFOPT_EQUAL) | (outcomes & SFOPT_LESS ? SFOPT_GREATER : 0) | (outcomes & SFOPT_GREATER ? SFOPT_LESS : 0);
}

/* The outcomes that comparing the rank with a number can have, or zero if that is not what these are. */
static int
compare_rank(Sum rank, Sum number, const SfoptAssumption *assumption)
{
	double threshold = number.constant - rank.constant;

	if (rank.ranks != 1 || number.ranks != 0 || number.origins - rank.origins != (assumption->origin != NULL))
		return 0;
	return (assumption->lowest < threshold ? SFOPT_LESS : 0) | (assumption->highest > threshold ? SFOPT_GREATER : 0) |
		   (assumption->lowest <= threshold && threshold <= assumption->highest ? SFOPT_EQUAL : 0);
}

static int
accepted_outcomes(Oid opno, Expr *operand)
{
	Oid family = lookup_type_cache(exprType((Node *) operand), TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	return OidIsValid(family) ? sfopt_comparison_outcomes(opno, family) : 0;
}

/* The truth of "left op right", given its accepted outcomes, if left is the rank or the argument of the extreme. */
static int
test_operands(int accepted, Oid collation, Expr *left, Expr *right, const SfoptAssumption *assumption)
{
	const WindowFunc *extreme = assumption->extreme;
	Sum sums[2];
	int outcomes;

	if (accepted == 0)
		return MAY_BE_ANY;
	if (extreme != NULL)
	{
		if (!equal(right, extreme) || collation != extreme->inputcollid ||
			!equal(sfopt_strip_relabel(left), sfopt_strip_relabel(linitial(extreme->args))))
			return MAY_BE_ANY;
		return MAY_BE_NULL | (accepted & assumption->outcome ? MAY_HOLD : MAY_FAIL);
	}
	if (!as_sum(left, assumption, &sums[0]) || !as_sum(right, assumption, &sums[1]) ||
		(outcomes = compare_rank(sums[0], sums[1], assumption)) == 0)
		return MAY_BE_ANY;
	return (outcomes & accepted ? MAY_HOLD : 0) | (outcomes & ~accepted ? MAY_FAIL : 0);
}

static int
test_comparison(Oid opno, Oid collation, Expr *left, Expr *right, const SfoptAssumption *assumption)
{
	int accepted = accepted_outcomes(opno, left);

	return test_operands(accepted, collation, left, right, assumption) &
		   test_operands(mirrored(accepted), collation, right, left, assumption);
}

static int
negation(int truth)
{
	return (truth & MAY_BE_NULL) | (truth & MAY_HOLD ? MAY_FAIL : 0) | (truth & MAY_FAIL ? MAY_HOLD : 0);
}

static int
conjunction(int left, int right)
{
	bool may_be_null = ((left & MAY_BE_NULL) && right != MAY_FAIL) || ((right & MAY_BE_NULL) && left != MAY_FAIL);

	return (left & right & MAY_HOLD) | ((left | right) & MAY_FAIL) | (may_be_null ? MAY_BE_NULL : 0);
}

/* Adds an operand to an AND or an OR. */
static int
connect_truth(bool is_or, int so_far, int operand)
{
	return is_or ? negation(conjunction(negation(so_far), negation(operand))) : conjunction(so_far, operand);
}

/* Returns false if the elements are not at hand. */
static bool
list_elements(Expr *array, List **elements)
{
	ArrayType *value;
	ArrayIterator iterator;
	Datum element;
	bool isnull;

	if (IsA(array, ArrayExpr) && !((ArrayExpr *) array)->multidims)
	{
		*elements = ((ArrayExpr *) array)->elements;
		return true;
	}
	if (!IsA(array, Const) || ((Const *) array)->constisnull)
		return false;
	value = DatumGetArrayTypeP(((Const *) array)->constvalue);
	if (!get_typbyval(ARR_ELEMTYPE(value)))
		return false;
	iterator = array_create_iterator(value, 0, NULL);
	while (array_iterate(iterator, &element, &isnull))
		*elements = lappend(*elements, makeConst(ARR_ELEMTYPE(value), -1, InvalidOid, get_typlen(ARR_ELEMTYPE(value)), element, isnull, true));
	return true;
}

static int
test_array(const ScalarArrayOpExpr *test, const SfoptAssumption *assumption)
{
	int truth = test->useOr ? MAY_FAIL : MAY_HOLD;
	List *elements = NIL;

	if (!contain_window_function(linitial(test->args)) || !list_elements(lsecond(test->args), &elements))
		return MAY_BE_ANY;
	for (int i = 0; i < list_length(elements) && truth != MAY_BE_ANY; i++)
		truth = connect_truth(test->useOr, truth,
							  test_comparison(test->opno, test->inputcollid, linitial(test->args), list_nth(elements, i), assumption));
	return truth;
}

static int
truth_of(Expr *condition, const SfoptAssumption *assumption)
{
	int truth = 0;
	ListCell *cell;

	foreach(cell, sfopt_possible_values(condition, assumption))
	{
		const Const *value = lfirst(cell);

		if (value->constisnull)
			truth |= MAY_BE_NULL;
		else
			truth |= DatumGetBool(value->constvalue) ? MAY_HOLD : MAY_FAIL;
	}
	return truth != 0 ? truth : MAY_BE_ANY;
}

static List *
truth_values(int truth)
{
	List *values = NIL;

	for (int bit = MAY_FAIL; bit <= MAY_BE_NULL; bit <<= 1)
		if (truth & bit)
			values = lappend(values, makeBoolConst(bit == MAY_HOLD, bit == MAY_BE_NULL));
	return values;
}

static int
test_connective(const BoolExpr *connective, const SfoptAssumption *assumption)
{
	bool is_or = connective->boolop == OR_EXPR;
	int truth = is_or ? MAY_FAIL : MAY_HOLD;
	ListCell *cell;

	foreach(cell, connective->args)
		truth = connect_truth(is_or, truth, truth_of(lfirst(cell), assumption));
	return connective->boolop == NOT_EXPR ? negation(truth) : truth;
}

static List *
case_values(CaseExpr *choice, const SfoptAssumption *assumption)
{
	List *results = NIL;
	List *values = NIL;
	int truth = MAY_FAIL;
	ListCell *cell;

	for (int i = 0; i < list_length(choice->args) && truth != MAY_HOLD; i++)
	{
		CaseWhen *when = list_nth(choice->args, i);
		Expr *condition = sfopt_case_condition(choice, when);

		truth = condition != NULL ? truth_of(condition, assumption) : MAY_BE_ANY;
		if (truth & MAY_HOLD)
			results = lappend(results, when->result);
	}
	foreach(cell, truth == MAY_HOLD ? results : lappend(results, choice->defresult))
	{
		List *more = sfopt_possible_values(lfirst(cell), assumption);

		if (more == NIL)
			return NIL;
		values = list_concat_unique(values, more);
	}
	return values;
}

static List *
coalesce_values(const CoalesceExpr *coalesce, const SfoptAssumption *assumption)
{
	List *values = NIL;
	Const *null = NULL;
	ListCell *argument;
	ListCell *cell;

	foreach(argument, coalesce->args)
	{
		List *more = sfopt_possible_values(lfirst(argument), assumption);

		null = NULL;
		foreach(cell, more)
		{
			if (((Const *) lfirst(cell))->constisnull)
				null = lfirst(cell);
			else
				values = list_append_unique(values, lfirst(cell));
		}
		if (null == NULL)
			return more == NIL ? NIL : values;
	}
	return lappend(values, null);
}

/* Is this a function of its operands that raises no error? */
static bool
cannot_fail(Expr *expr)
{
	Oid function;

	if (IsA(expr, NullTest) || IsA(expr, BooleanTest) || IsA(expr, RelabelType))
		return true;
	if (IsA(expr, FuncExpr))
		function = ((FuncExpr *) expr)->funcid;
	else if (IsA(expr, OpExpr) || IsA(expr, DistinctExpr) || IsA(expr, NullIfExpr))
		function = get_opcode(((OpExpr *) expr)->opno);
	else if (IsA(expr, ScalarArrayOpExpr))
		function = get_opcode(((ScalarArrayOpExpr *) expr)->opno);
	else
		return false;
	return function < FirstGenbkiObjectId && (function == F_INT4_BOOL || get_func_leakproof(function));
}

/* Goes through the combinations of the possible operands of one node. */
typedef struct Combination
{
	const SfoptAssumption *assumption;
	bool has_collation; /* or needs none */
	List *operands;		/* the possible values of each */
	int count;
	int remaining; /* of the combination's number, as each operand takes a digit */
	int next;
} Combination;

static bool
list_operands(Node *operand, Combination *combination)
{
	List *values;

	if (IsA(operand, List))
		return expression_tree_walker(operand, list_operands, combination);
	if (!combination->has_collation && type_is_collatable(exprType(operand)))
		return true;
	values = sfopt_possible_values((Expr *) operand, combination->assumption);
	combination->operands = lappend(combination->operands, values);
	combination->count *= list_length(values);
	return values == NIL || combination->count > MAX_COMBINATIONS;
}

static Node *
choose_operand(Node *operand, Combination *combination)
{
	List *values;
	int digit;

	if (IsA(operand, List))
		return expression_tree_mutator(operand, choose_operand, combination);
	values = list_nth(combination->operands, combination->next++);
	Assert(values != NIL && values->length > 0);
	digit = combination->remaining % list_length(values);
	combination->remaining /= list_length(values);
	return list_nth(values, digit);
}

static List *
function_values(Expr *expr, const SfoptAssumption *assumption)
{
	Combination combination = {.assumption = assumption, .count = 1};
	List *values = NIL;

	combination.has_collation = IsA(expr, NullTest) || IsA(expr, RelabelType) || OidIsValid(exprInputCollation((Node *) expr));
	if (!cannot_fail(expr) || expression_tree_walker((Node *) expr, list_operands, &combination))
		return NIL;
	for (int i = 0; i < combination.count; i++)
	{
		Node *value;

		combination.remaining = i;
		combination.next = 0;
		value = eval_const_expressions(NULL, expression_tree_mutator((Node *) expr, choose_operand, &combination));
		if (!IsA(value, Const))
			return NIL;
		values = list_append_unique(values, value);
	}
	return values;
}

List *
sfopt_possible_values(Expr *expr, const SfoptAssumption *assumption)
{
	const OpExpr *test = (const OpExpr *) expr;
	int truth = MAY_BE_ANY;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (IsA(expr, Const))
		return list_make1(expr);
	if (IsA(expr, CaseExpr))
		return case_values((CaseExpr *) expr, assumption);
	if (IsA(expr, CoalesceExpr))
		return coalesce_values((CoalesceExpr *) expr, assumption);
	if (IsA(expr, BoolExpr))
		return truth_values(test_connective((BoolExpr *) expr, assumption));

	if (IsA(expr, NullTest) && !((NullTest *) expr)->argisrow && equal(((NullTest *) expr)->arg, assumption->not_null))
		truth = ((NullTest *) expr)->nulltesttype == IS_NULL ? MAY_FAIL : MAY_HOLD;
	else if (IsA(expr, ScalarArrayOpExpr))
		truth = test_array((ScalarArrayOpExpr *) expr, assumption);
	else if ((IsA(expr, OpExpr) || IsA(expr, DistinctExpr)) && list_length(test->args) == 2)
		truth = test_comparison(test->opno, test->inputcollid, linitial(test->args), lsecond(test->args), assumption);
	if (truth == MAY_BE_ANY)
		return function_values(expr, assumption);

	/* A rank is never NULL, and a row without the extreme is not NULL along with it. */
	return truth_values(IsA(expr, DistinctExpr) ? negation(truth & ~MAY_BE_NULL) : truth);
}

bool
sfopt_never_holds(Expr *condition, const SfoptAssumption *assumption)
{
	return !(truth_of(condition, assumption) & MAY_HOLD);
}

bool
sfopt_always_holds(Expr *condition, const SfoptAssumption *assumption)
{
	return truth_of(condition, assumption) == MAY_HOLD;
}
