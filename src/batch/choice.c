/*
 * choice.c
 *	  Expressions that choose among others: CASE, COALESCE, GREATEST and LEAST.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "batch/expr.h"
#include "batch/ordinal.h"

typedef struct ChoiceExpr
{
	SfoptExpr base;
	List *results;
	List *conditions;	   /* of CASE, each an SfoptFilter; NULL for ELSE */
	SfoptOrdinalKind kind; /* of GREATEST and LEAST */
	int64 flip;			   /* makes the better ordinal the greater */
} ChoiceExpr;

static inline void
take_rows(SfoptVector *result, SfoptColumn column, SfoptSelection rows)
{
	sfopt_foreach_row(row, rows)
	{
		result->values[row] = column.values[row];
		result->nulls[row] = column.nulls[row];
	}
}

static SfoptColumn
evaluate_case(SfoptExpr *base, const SfoptBatch *batch, SfoptSelection rows)
{
	ChoiceExpr *expr = (ChoiceExpr *) base;
	uint16 taken_storage[SFOPT_BATCH_ROWS];
	uint16 left_storage[SFOPT_BATCH_ROWS];
	bool has_nulls = false;
	ListCell *condition;
	ListCell *result;

	check_stack_depth();
	forboth(condition, expr->conditions, result, expr->results)
	{
		SfoptSelection taken = sfopt_filter_apply(lfirst(condition), batch, rows, taken_storage);
		SfoptColumn column;

		if (taken.count == 0)
			continue;
		column = sfopt_expr_evaluate(lfirst(result), batch, taken);
		has_nulls |= sfopt_has_nulls(column);
		take_rows(base->result, column, taken);
		if (taken.count == rows.count)
			break;
		rows = sfopt_selection_minus(rows, taken, left_storage);
	}
	return sfopt_vector_column(base->result, has_nulls);
}

/*
 * The condition of a CASE arm, standing alone: "CASE x WHEN 1" gives "x = 1".
 * NULL if the comparison is not a plain operator call.
 */
Expr *
sfopt_case_condition(CaseExpr *expr, CaseWhen *when)
{
	OpExpr *comparison;
	Node **operand;

	if (expr->arg == NULL || IsA(when->expr, Const))
		return when->expr;
	if (!IsA(when->expr, OpExpr))
		return NULL;

	comparison = (OpExpr *) copyObject(when->expr);
	operand = (Node **) &linitial(comparison->args);
	if (IsA(*operand, RelabelType))
		operand = (Node **) &((RelabelType *) *operand)->arg;
	if (!IsA(*operand, CaseTestExpr))
		return NULL;
	*operand = (Node *) expr->arg;
	return (Expr *) comparison;
}

static SfoptExpr *
compile_case(SfoptEvaluator *evaluator, CaseExpr *node, int number)
{
	ChoiceExpr *expr = palloc0(sizeof(ChoiceExpr));
	List *results = NIL;
	ListCell *cell;

	/* Each arm would compute the operand anew, which only a column does for free. */
	if (node->arg != NULL && !IsA(sfopt_strip_relabel(node->arg), Var))
		return NULL;
	foreach(cell, node->args)
		if (sfopt_case_condition(node, lfirst(cell)) == NULL)
			return NULL;

	foreach(cell, node->args)
	{
		Expr *condition = sfopt_case_condition(node, lfirst(cell));

		expr->conditions = lappend(expr->conditions, sfopt_filter_compile(evaluator, condition, number + 1));
		results = lappend(results, lfirst_node(CaseWhen, cell)->result);
	}
	expr->conditions = lappend(expr->conditions, NULL);
	results = lappend(results, node->defresult);
	foreach(cell, results)
		expr->results = lappend(expr->results, sfopt_expr_compile(evaluator, lfirst(cell), number + 1));

	expr->base.evaluate = evaluate_case;
	expr->base.result = sfopt_expr_register(evaluator, number);
	return &expr->base;
}

static SfoptColumn
evaluate_coalesce(SfoptExpr *base, const SfoptBatch *batch, SfoptSelection rows)
{
	uint16 storage[SFOPT_BATCH_ROWS];
	ListCell *cell;

	check_stack_depth();
	foreach(cell, ((ChoiceExpr *) base)->results)
	{
		SfoptColumn column = sfopt_expr_evaluate(lfirst(cell), batch, rows);

		take_rows(base->result, column, rows);
		rows = sfopt_select_nulls(column, true, rows, storage);
		if (rows.count == 0)
			break;
	}
	return sfopt_vector_column(base->result, rows.count > 0);
}

/* NULLs are passed over, and of equal values the first stays. */
static SfoptColumn
evaluate_extreme(SfoptExpr *base, const SfoptBatch *batch, SfoptSelection rows)
{
	const ChoiceExpr *expr = (ChoiceExpr *) base;
	SfoptVector *best = base->result;
	uint16 storage[SFOPT_BATCH_ROWS];
	bool has_nulls = true;
	ListCell *cell;

	check_stack_depth();
	sfopt_foreach_row(row, rows)
		best->nulls[row] = true;
	foreach(cell, expr->results)
	{
		SfoptColumn column = sfopt_expr_evaluate(lfirst(cell), batch, rows);
		SfoptSelection present = sfopt_select_nulls(column, false, rows, storage);

		has_nulls &= sfopt_has_nulls(column);
		sfopt_foreach_row(row, present)
		{
			if (best->nulls[row] || (sfopt_ordinal(expr->kind, column.values[row]) ^ expr->flip) > (sfopt_ordinal(expr->kind, best->values[row]) ^ expr->flip))
				best->values[row] = column.values[row];
			best->nulls[row] = false;
		}
	}
	return sfopt_vector_column(best, has_nulls);
}

/* NULL if the expression is of another kind, or must be left to stock. */
SfoptExpr *
sfopt_choice_compile(SfoptEvaluator *evaluator, Expr *expr, int first_register)
{
	const MinMaxExpr *extreme = IsA(expr, MinMaxExpr) ? (MinMaxExpr *) expr : NULL;
	ChoiceExpr *choice;
	ListCell *cell;

	if (IsA(expr, CaseExpr))
		return compile_case(evaluator, (CaseExpr *) expr, first_register);
	if (extreme != NULL ? sfopt_ordinal_kind(extreme->minmaxtype) == SFOPT_ORDINAL_NONE : !IsA(expr, CoalesceExpr))
		return NULL;

	choice = palloc0(sizeof(ChoiceExpr));
	foreach(cell, extreme != NULL ? extreme->args : ((CoalesceExpr *) expr)->args)
		choice->results = lappend(choice->results, sfopt_expr_compile(evaluator, lfirst(cell), first_register + 1));
	choice->base.evaluate = extreme != NULL ? evaluate_extreme : evaluate_coalesce;
	choice->base.result = sfopt_expr_register(evaluator, first_register);
	choice->kind = sfopt_ordinal_kind(exprType((Node *) expr));
	choice->flip = extreme != NULL && extreme->op == IS_LEAST ? -1 : 0;
	return &choice->base;
}
