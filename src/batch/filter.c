/*
 * filter.c
 *	  Finding the rows of a batch for which a condition is true.
 *
 * AND and OR narrow the selection as they go, so a later term never sees a
 * row that an earlier one decided.  Common comparisons run without a function
 * call, and without a branch that depends on the data.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/expr.h"
#include "batch/ordinal.h"

/* Stock searches longer IN lists by hash, which beats trying each value. */
#define MAX_SHORT_LIST 16

typedef struct Filter
{
	SfoptFilter base;
	List *terms; /* of AND and OR */
	SfoptExpr *left;
	SfoptExpr *right;
	SfoptOrdinalKind left_kind;
	SfoptOrdinalKind right_kind;
	int accepted; /* the outcomes of a comparison that pass */
	bool negated;
	int nvalues; /* of IN */
	int64 values[MAX_SHORT_LIST];
} Filter;

static SfoptSelection
apply_and(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, ((Filter *) base)->terms)
		rows = sfopt_filter_apply(lfirst(cell), batch, rows, out);
	return rows;
}

/* Applies the filters in turn.  NULL if there are none. */
SfoptFilter *
sfopt_filter_all(List *filters)
{
	Filter *filter = palloc0(sizeof(Filter));

	filter->base.apply = apply_and;
	filter->terms = filters;
	return filters != NIL ? &filter->base : NULL;
}

static SfoptSelection
apply_or(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	uint16 passed[SFOPT_BATCH_ROWS];
	uint16 undecided_storage[SFOPT_BATCH_ROWS];
	SfoptSelection undecided = rows;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, ((Filter *) base)->terms)
		undecided = sfopt_selection_minus(undecided,
										  sfopt_filter_apply(lfirst(cell), batch, undecided, passed),
										  undecided_storage);
	return sfopt_selection_minus(rows, undecided, out);
}

static SfoptSelection
apply_null_test(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	Filter *filter = (Filter *) base;

	return sfopt_select_nulls(sfopt_expr_evaluate(filter->left, batch, rows), !filter->negated, rows, out);
}

static SfoptSelection
apply_boolean(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	Filter *filter = (Filter *) base;
	SfoptColumn column = sfopt_expr_evaluate(filter->left, batch, rows);
	int count = 0;

	rows = sfopt_select_nulls(column, false, rows, out);
	sfopt_foreach_row(row, rows)
	{
		out[count] = row;
		count += DatumGetBool(column.values[row]) != filter->negated;
	}
	return (SfoptSelection){count, out};
}

/* Evaluates an invariant right operand once.  Returns false if it is NULL. */
static bool
evaluate_scalar(Filter *filter, const SfoptBatch *batch, SfoptSelection rows, Datum *value)
{
	SfoptColumn column = sfopt_expr_evaluate(filter->right, batch, (SfoptSelection){1, rows.rows});

	*value = column.values[rows.rows[0]];
	return !column.nulls[rows.rows[0]];
}

/* Any comparison with a scalar asks whether a value is in a range that may wrap around. */
static pg_attribute_always_inline SfoptSelection
select_range(SfoptOrdinalKind kind, const Datum *values, uint64 low, uint64 span,
			 SfoptSelection rows, uint16 *out)
{
	int count = 0;

	sfopt_foreach_row(row, rows)
	{
		out[count] = row;
		count += (uint64) sfopt_ordinal(kind, values[row]) - low <= span;
	}
	return (SfoptSelection){count, out};
}

static SfoptSelection
apply_scalar_comparison(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	Filter *filter = (Filter *) base;
	SfoptColumn left = sfopt_expr_evaluate(filter->left, batch, rows);
	Datum value;
	int64 scalar;
	uint64 low;
	uint64 high;

	if (!evaluate_scalar(filter, batch, rows, &value))
		return (SfoptSelection){0, out};
	scalar = sfopt_ordinal(filter->right_kind, value);
	if ((filter->accepted == SFOPT_LESS && scalar == PG_INT64_MIN) ||
		(filter->accepted == SFOPT_GREATER && scalar == PG_INT64_MAX))
		return (SfoptSelection){0, out};

	low = (uint64) scalar + !(filter->accepted & SFOPT_EQUAL);
	high = (uint64) scalar - !(filter->accepted & SFOPT_EQUAL);
	if ((filter->accepted & ~SFOPT_EQUAL) == SFOPT_LESS)
		low = PG_INT64_MIN;
	if ((filter->accepted & ~SFOPT_EQUAL) == SFOPT_GREATER)
		high = PG_INT64_MAX;

	rows = sfopt_select_nulls(left, false, rows, out);
	if (filter->left_kind == SFOPT_ORDINAL_INT64)
		return select_range(SFOPT_ORDINAL_INT64, left.values, low, high - low, rows, out);
	if (filter->left_kind == SFOPT_ORDINAL_INT32)
		return select_range(SFOPT_ORDINAL_INT32, left.values, low, high - low, rows, out);
	return select_range(filter->left_kind, left.values, low, high - low, rows, out);
}

static SfoptSelection
apply_comparison(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	Filter *filter = (Filter *) base;
	SfoptColumn left = sfopt_expr_evaluate(filter->left, batch, rows);
	SfoptColumn right = sfopt_expr_evaluate(filter->right, batch, rows);
	int count = 0;

	rows = sfopt_select_nulls(left, false, rows, out);
	rows = sfopt_select_nulls(right, false, rows, out);
	sfopt_foreach_row(row, rows)
	{
		out[count] = row;
		count += (filter->accepted & sfopt_outcome(sfopt_ordinal(filter->left_kind, left.values[row]),
												   sfopt_ordinal(filter->right_kind, right.values[row]))) != 0;
	}
	return (SfoptSelection){count, out};
}

static SfoptSelection
apply_short_list(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	Filter *filter = (Filter *) base;
	SfoptColumn left = sfopt_expr_evaluate(filter->left, batch, rows);
	int count = 0;

	rows = sfopt_select_nulls(left, false, rows, out);
	sfopt_foreach_row(row, rows)
	{
		int64 value = sfopt_ordinal(filter->left_kind, left.values[row]);
		bool found = false;

		for (int i = 0; i < filter->nvalues; i++)
			found |= filter->values[i] == value;
		out[count] = row;
		count += found != filter->negated;
	}
	return (SfoptSelection){count, out};
}

static SfoptSelection
apply_text_equality(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	Filter *filter = (Filter *) base;
	SfoptColumn left = sfopt_expr_evaluate(filter->left, batch, rows);
	Datum value;
	text *wanted;
	Size length;
	int count = 0;

	if (!evaluate_scalar(filter, batch, rows, &value))
		return (SfoptSelection){0, out};
	wanted = DatumGetTextPP(value);
	length = VARSIZE_ANY_EXHDR(wanted);

	rows = sfopt_select_nulls(left, false, rows, out);
	sfopt_foreach_row(row, rows)
	{
		text *string = (text *) DatumGetPointer(left.values[row]);

		if (unlikely(!sfopt_is_inline(string)))
			string = toast_raw_datum_size(left.values[row]) == length + VARHDRSZ ?
						 DatumGetTextPP(left.values[row]) :
						 NULL;
		out[count] = row;
		count += (string != NULL && VARSIZE_ANY_EXHDR(string) == length &&
				  memcmp(VARDATA_ANY(string), VARDATA_ANY(wanted), length) == 0) != filter->negated;
	}
	return (SfoptSelection){count, out};
}

/* These two leave the filter without a method if they have no loop for the case. */
static void
compile_operator(Filter *filter, SfoptEvaluator *evaluator, OpExpr *op, int number)
{
	bool is_text = (op->opfuncid == F_TEXTEQ || op->opfuncid == F_TEXTNE) &&
				   OidIsValid(op->inputcollid) && get_collation_isdeterministic(op->inputcollid) &&
				   sfopt_expr_columns(lsecond(op->args), NULL) == NULL;

	filter->accepted = sfopt_ordinal_comparison(op->opno, &filter->left_kind, &filter->right_kind);
	if (filter->accepted == 0 && !is_text)
		return;

	sfopt_check_execute(op->opfuncid, GetUserId());
	filter->left = sfopt_expr_compile(evaluator, linitial(op->args), number);
	filter->right = sfopt_expr_compile(evaluator, lsecond(op->args), number + 1);
	filter->negated = op->opfuncid == F_TEXTNE;
	if (is_text)
		filter->base.apply = apply_text_equality;
	else
		filter->base.apply = filter->right->invariant ? apply_scalar_comparison : apply_comparison;
}

/* IN and NOT IN with a few constants. */
static void
compile_short_list(Filter *filter, SfoptEvaluator *evaluator, ScalarArrayOpExpr *op, int number)
{
	Const *list = lsecond(op->args);
	ArrayType *array;
	ArrayIterator iterator;
	Datum value;
	bool isnull;

	if (!IsA(list, Const) || list->constisnull ||
		sfopt_ordinal_comparison(op->opno, &filter->left_kind, &filter->right_kind) !=
			(op->useOr ? SFOPT_EQUAL : SFOPT_LESS | SFOPT_GREATER))
		return;
	array = DatumGetArrayTypeP(list->constvalue);
	if (ARR_NDIM(array) != 1 || ARR_DIMS(array)[0] > MAX_SHORT_LIST || ARR_HASNULL(array))
		return;

	sfopt_check_execute(op->opfuncid, GetUserId());
	iterator = array_create_iterator(array, 0, NULL);
	while (array_iterate(iterator, &value, &isnull))
		filter->values[filter->nvalues++] = sfopt_ordinal(filter->right_kind, value);
	filter->left = sfopt_expr_compile(evaluator, linitial(op->args), number);
	filter->negated = !op->useOr;
	filter->base.apply = apply_short_list;
}

/* A NULL condition gives a NULL filter, which passes every row. */
SfoptFilter *
sfopt_filter_compile(SfoptEvaluator *evaluator, Expr *condition, int first_register)
{
	Filter *filter;
	ListCell *cell;

	if (condition == NULL)
		return NULL;
	check_stack_depth();
	filter = palloc0(sizeof(Filter));

	if (is_andclause(condition) || is_orclause(condition))
	{
		foreach(cell, ((BoolExpr *) condition)->args)
			filter->terms = lappend(filter->terms, sfopt_filter_compile(evaluator, lfirst(cell), first_register));
		filter->base.apply = is_andclause(condition) ? apply_and : apply_or;
	}
	else if (IsA(condition, NullTest) && !((NullTest *) condition)->argisrow)
	{
		filter->left = sfopt_expr_compile(evaluator, ((NullTest *) condition)->arg, first_register);
		filter->negated = ((NullTest *) condition)->nulltesttype == IS_NOT_NULL;
		filter->base.apply = apply_null_test;
	}
	else if (IsA(condition, OpExpr))
		compile_operator(filter, evaluator, (OpExpr *) condition, first_register);
	else if (IsA(condition, ScalarArrayOpExpr))
		compile_short_list(filter, evaluator, (ScalarArrayOpExpr *) condition, first_register);

	if (filter->base.apply == NULL)
	{
		filter->negated = is_notclause(condition);
		filter->left = sfopt_expr_compile(evaluator, filter->negated ? get_notclausearg(condition) : condition,
										  first_register);
		filter->base.apply = apply_boolean;
	}
	return &filter->base;
}
