/*
 * expr.c
 *	  Computing a column from other columns.
 *
 * Columns, function calls and the choices of choice.c are evaluated a batch at a
 * time.  Anything else goes row by row through the stock executor.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"

#include "batch/expr.h"
#include "batch/shortcut.h"

typedef struct ColumnExpr
{
	SfoptExpr base;
	int column;
} ColumnExpr;

typedef struct StockExpr
{
	SfoptExpr base;
	SfoptEvaluator *evaluator;
	ExprState *state;
	List *columns;
	int16 length;
	bool by_value;
} StockExpr;

typedef struct CallExpr
{
	SfoptExpr base;
	List *args;
	SfoptColumn *arg_columns;
	SfoptShortcut *shortcut;
	FmgrInfo function;
	FunctionCallInfo call;
	int16 length;
} CallExpr;

SfoptEvaluator *
sfopt_evaluator_create(PlanState *parent, SfoptScratch *scratch, TupleDesc input)
{
	SfoptEvaluator *evaluator = palloc0(sizeof(SfoptEvaluator));

	evaluator->parent = parent;
	evaluator->scratch = scratch;

	/* The slot is never dropped, so it must not pin the descriptor. */
	evaluator->slot = MakeSingleTupleTableSlot(CreateTupleDescCopy(input), &TTSOpsVirtual);
	ExecStoreAllNullTuple(evaluator->slot);
	return evaluator;
}

SfoptVector *
sfopt_expr_register(SfoptEvaluator *evaluator, int number)
{
	while (list_length(evaluator->registers) <= number)
		evaluator->registers = lappend(evaluator->registers, NULL);
	if (list_nth(evaluator->registers, number) == NULL)
		lfirst(list_nth_cell(evaluator->registers, number)) = palloc0(sizeof(SfoptVector));
	return list_nth(evaluator->registers, number);
}

/* Stock checks this privilege whenever it prepares a call. */
void
sfopt_check_execute(Oid function, Oid role)
{
	AclResult result = object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result,
					   get_func_prokind(function) == PROKIND_AGGREGATE ? OBJECT_AGGREGATE : OBJECT_FUNCTION,
					   get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

static bool
check_function(Oid function, void *context)
{
	sfopt_check_execute(function, GetUserId());
	return false;
}

static bool
check_functions(Node *node, void *context)
{
	return node != NULL &&
		   (check_functions_in_node(node, check_function, NULL) || expression_tree_walker(node, check_functions, NULL));
}

/* Checks all calls in an expression, for one that will not run as it is written. */
void
sfopt_check_functions(Node *expr)
{
	check_functions(expr, NULL);
}

static bool
collect_columns(Node *node, Bitmapset **columns)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		*columns = bms_add_member(*columns, ((Var *) node)->varattno - 1);
	return expression_tree_walker(node, collect_columns, columns);
}

/* Adds the batch columns that expr reads. */
Bitmapset *
sfopt_expr_columns(Node *expr, Bitmapset *columns)
{
	collect_columns(expr, &columns);
	return columns;
}

Expr *
sfopt_strip_relabel(Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return expr;
}

/* Is its value known when execution starts, and can getting it not fail? */
bool
sfopt_is_constant(Expr *expr)
{
	ListCell *cell;

	expr = sfopt_strip_relabel(expr);
	if (IsA(expr, ArrayExpr) && !((ArrayExpr *) expr)->multidims)
	{
		foreach(cell, ((ArrayExpr *) expr)->elements)
			if (!sfopt_is_constant(lfirst(cell)))
				return false;
		return true;
	}
	return IsA(expr, Const) || (IsA(expr, Param) && ((Param *) expr)->paramkind == PARAM_EXTERN);
}

static SfoptColumn
evaluate_column(SfoptExpr *expr, const SfoptBatch *batch, SfoptSelection rows)
{
	return batch->columns[((ColumnExpr *) expr)->column];
}

static SfoptColumn
evaluate_stock(SfoptExpr *base, const SfoptBatch *batch, SfoptSelection rows)
{
	StockExpr *expr = (StockExpr *) base;
	ExprContext *econtext = expr->evaluator->scratch->econtext;
	TupleTableSlot *slot = expr->evaluator->slot;
	bool has_nulls = false;

	econtext->ecxt_scantuple = econtext->ecxt_outertuple = slot;
	sfopt_foreach_row(row, rows)
	{
		bool isnull;
		Datum value;

		for (int k = 0; k < list_length(expr->columns); k++)
		{
			int i = list_nth_int(expr->columns, k);

			slot->tts_values[i] = batch->columns[i].values[row];
			slot->tts_isnull[i] = batch->columns[i].nulls[row];
		}
		value = ExecEvalExpr(expr->state, econtext, &isnull);

		/* A subplan's result lasts only until its next run. */
		if (!isnull && !expr->by_value)
			value = datumCopy(value, false, expr->length);
		base->result->values[row] = value;
		base->result->nulls[row] = isnull;
		has_nulls |= isnull;
	}
	return sfopt_vector_column(base->result, has_nulls);
}

static SfoptColumn
evaluate_invariant(SfoptExpr *base, const SfoptBatch *batch, SfoptSelection rows)
{
	StockExpr *expr = (StockExpr *) base;
	Datum *values = base->result->values;
	bool isnull;
	Datum value;

	if (rows.count == 0)
		return sfopt_vector_column(base->result, false);
	value = ExecEvalExpr(expr->state, expr->evaluator->scratch->econtext, &isnull);
	value = MakeExpandedObjectReadOnly(value, isnull, expr->length);
	sfopt_foreach_row(row, rows)
		values[row] = value;
	if (isnull)
	{
		sfopt_foreach_row(row, rows)
			base->result->nulls[row] = true;
	}
	return sfopt_vector_column(base->result, isnull);
}

static SfoptExpr *
compile_stock(SfoptEvaluator *evaluator, Expr *node, int number)
{
	StockExpr *expr = palloc0(sizeof(StockExpr));
	Bitmapset *columns = sfopt_expr_columns((Node *) node, NULL);

	expr->evaluator = evaluator;
	expr->state = ExecInitExpr(node, evaluator->parent);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		expr->columns = lappend_int(expr->columns, i);
	get_typlenbyval(exprType((Node *) node), &expr->length, &expr->by_value);
	expr->base.invariant = expr->columns == NIL;
	expr->base.evaluate = expr->base.invariant ? evaluate_invariant : evaluate_stock;
	expr->base.result = sfopt_expr_register(evaluator, number);
	return &expr->base;
}

/* Returns whether a result is NULL. */
static bool
call_for_rows(CallExpr *expr, SfoptSelection rows)
{
	SfoptExpr *base = &expr->base;
	FunctionCallInfo call = expr->call;
	bool has_nulls = false;

	sfopt_foreach_row(row, rows)
	{
		bool null_argument = false;

		for (int i = 0; i < call->nargs; i++)
		{
			call->args[i].value = expr->arg_columns[i].values[row];
			call->args[i].isnull = expr->arg_columns[i].nulls[row];
			null_argument |= call->args[i].isnull;
		}
		call->isnull = null_argument && expr->function.fn_strict;
		if (!call->isnull)
		{
			Datum value = FunctionCallInvoke(call);

			/* A column can have several readers, so none may change it. */
			base->result->values[row] = MakeExpandedObjectReadOnly(value, call->isnull, expr->length);
		}
		base->result->nulls[row] = call->isnull;
		has_nulls |= call->isnull;
		CHECK_FOR_INTERRUPTS();
	}
	return has_nulls;
}

/* The same by a shortcut, which is for a strict function whose arguments after the second are constants. */
static bool
take_shortcut(CallExpr *expr, SfoptSelection rows)
{
	SfoptColumn first = expr->arg_columns[0];
	SfoptColumn second = expr->arg_columns[expr->call->nargs > 1];
	SfoptVector *result = expr->base.result;
	bool has_nulls = sfopt_has_nulls(first) || sfopt_has_nulls(second);
	uint16 storage[SFOPT_BATCH_ROWS];
	int nrest;

	if (has_nulls)
	{
		sfopt_foreach_row(row, rows)
			result->nulls[row] = first.nulls[row] | second.nulls[row];
		rows = sfopt_select_nulls(sfopt_vector_column(result, true), false, rows, storage);
	}
	nrest = expr->shortcut->loop(expr->shortcut, (SfoptOperands){first.values, second.values, result->values}, rows, storage);
	if (nrest > 0 && !has_nulls)
	{
		sfopt_foreach_row(row, rows)
			result->nulls[row] = false;
	}
	return call_for_rows(expr, (SfoptSelection){nrest, storage}) || has_nulls;
}

static SfoptColumn
evaluate_call(SfoptExpr *base, const SfoptBatch *batch, SfoptSelection rows)
{
	CallExpr *expr = (CallExpr *) base;

	check_stack_depth();
	sfopt_expr_evaluate_list(expr->args, batch, rows, expr->arg_columns);
	return sfopt_vector_column(base->result, expr->shortcut != NULL ? take_shortcut(expr, rows) : call_for_rows(expr, rows));
}

static SfoptExpr *
compile_call(SfoptEvaluator *evaluator, Expr *node, Oid function, List *args, int number)
{
	CallExpr *expr = palloc0(sizeof(CallExpr));
	int nargs = list_length(args);

	sfopt_check_execute(function, GetUserId());
	fmgr_info(function, &expr->function);
	fmgr_info_set_expr((Node *) node, &expr->function);

	/* Leave the bookkeeping of track_functions to stock. */
	if (pgstat_track_functions > expr->function.fn_stats)
		return compile_stock(evaluator, node, number);

	expr->args = sfopt_expr_compile_list(evaluator, args, number);
	expr->arg_columns = palloc(nargs * sizeof(SfoptColumn));
	expr->call = palloc0(SizeForFunctionCallInfo(nargs));
	InitFunctionCallInfoData(*expr->call, &expr->function, nargs,
							 exprInputCollation((Node *) node), NULL, NULL);
	expr->shortcut = sfopt_find_shortcut(expr->call, args);
	expr->length = get_typlen(exprType((Node *) node));
	expr->base.evaluate = evaluate_call;
	expr->base.result = sfopt_expr_register(evaluator, number);
	return &expr->base;
}

SfoptExpr *
sfopt_expr_compile(SfoptEvaluator *evaluator, Expr *expr, int first_register)
{
	SfoptExpr *choice;

	check_stack_depth();
	expr = sfopt_strip_relabel(expr);

	if (IsA(expr, Var))
	{
		ColumnExpr *column = palloc0(sizeof(ColumnExpr));

		column->base.evaluate = evaluate_column;
		column->column = ((Var *) expr)->varattno - 1;
		return &column->base;
	}
	if (contain_var_clause((Node *) expr))
	{
		if (IsA(expr, FuncExpr))
			return compile_call(evaluator, expr, ((FuncExpr *) expr)->funcid,
								((FuncExpr *) expr)->args, first_register);
		if (IsA(expr, OpExpr))
			return compile_call(evaluator, expr, ((OpExpr *) expr)->opfuncid,
								((OpExpr *) expr)->args, first_register);
		if ((choice = sfopt_choice_compile(evaluator, expr, first_register)) != NULL)
			return choice;
	}
	return compile_stock(evaluator, expr, first_register);
}

/* Compiles expressions so that their results can be used together. */
List *
sfopt_expr_compile_list(SfoptEvaluator *evaluator, List *exprs, int first_register)
{
	List *compiled = NIL;
	ListCell *cell;

	foreach(cell, exprs)
	{
		SfoptExpr *expr = sfopt_expr_compile(evaluator, lfirst(cell), first_register);

		compiled = lappend(compiled, expr);
		first_register += expr->result != NULL;
	}
	return compiled;
}

void
sfopt_expr_evaluate_list(List *exprs, const SfoptBatch *batch, SfoptSelection rows, SfoptColumn *out)
{
	ListCell *cell;

	foreach(cell, exprs)
		*out++ = sfopt_expr_evaluate(lfirst(cell), batch, rows);
}
