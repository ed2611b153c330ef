/*
 * expr.h
 *	  Evaluating expressions over batches.
 *
 * A Var stands for the batch column at varattno - 1.  An expression runs only
 * on the rows selected, and a part of it only on the rows on which the stock
 * executor would run that part, so it raises no error that stock does not.
 * Expressions must not be volatile.
 */
#ifndef SFOPT_EXPR_H
#define SFOPT_EXPR_H

#include "batch/batch.h"

/*
 * What the expressions over one kind of batch share.  That includes the
 * vectors they compute into, so a result is valid only until the evaluator is
 * used again.
 */
typedef struct SfoptEvaluator
{
	PlanState *parent; /* owns any subplans; may be NULL if there are none */
	SfoptScratch *scratch;
	TupleTableSlot *slot; /* shows one row to the stock executor */
	List *registers;	  /* of SfoptVector */
} SfoptEvaluator;

typedef struct SfoptExpr SfoptExpr;
struct SfoptExpr
{
	SfoptColumn (*evaluate)(SfoptExpr *expr, const SfoptBatch *batch, SfoptSelection rows);
	SfoptVector *result;
	bool invariant; /* the same for all rows of a batch */
};

/* Finds the rows for which a condition is true.  out may be the storage of rows. */
typedef struct SfoptFilter SfoptFilter;
struct SfoptFilter
{
	SfoptSelection (*apply)(SfoptFilter *filter, const SfoptBatch *batch,
							SfoptSelection rows, uint16 *out);
};

extern SfoptEvaluator *sfopt_evaluator_create(PlanState *parent, SfoptScratch *scratch, TupleDesc input);

/* Registers below first_register keep their contents when the result runs. */
extern SfoptExpr *sfopt_expr_compile(SfoptEvaluator *evaluator, Expr *expr, int first_register);
extern SfoptFilter *sfopt_filter_compile(SfoptEvaluator *evaluator, Expr *condition, int first_register);
extern SfoptFilter *sfopt_filter_all(List *filters);

extern SfoptExpr *sfopt_choice_compile(SfoptEvaluator *evaluator, Expr *expr, int first_register);
extern SfoptVector *sfopt_expr_register(SfoptEvaluator *evaluator, int number);
extern List *sfopt_expr_compile_list(SfoptEvaluator *evaluator, List *exprs, int first_register);
extern void sfopt_expr_evaluate_list(List *exprs, const SfoptBatch *batch, SfoptSelection rows,
									 SfoptColumn *out);
extern Bitmapset *sfopt_expr_columns(Node *expr, Bitmapset *columns);
extern Expr *sfopt_strip_relabel(Expr *expr);
extern bool sfopt_is_constant(Expr *expr);
extern Expr *sfopt_case_condition(CaseExpr *expr, CaseWhen *when);
extern void sfopt_check_execute(Oid function, Oid role);
extern void sfopt_check_functions(Node *expr);

/* Call these with the scratch memory current. */
static inline SfoptColumn
sfopt_expr_evaluate(SfoptExpr *expr, const SfoptBatch *batch, SfoptSelection rows)
{
	return expr->evaluate(expr, batch, rows);
}

static inline SfoptSelection
sfopt_filter_apply(SfoptFilter *filter, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	return filter == NULL || rows.count == 0 ? rows : filter->apply(filter, batch, rows, out);
}

#endif
