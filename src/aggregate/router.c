/*
 * router.c
 *	  Replacing the subject of a pivot by a small number, its code.
 *
 * Rows with the same code pass the same tests.  Equalities take one hash lookup
 * and ranges one search.  A subject that is costly to compute or to look up is
 * dealt with once for each distinct value of its column, while those are few.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "aggregate/router.h"

#define MEMO_VALUES 2048
#define MEMO_BYTES ((Size) 256 * 1024)

/* The memo is dropped when it has missed this many more rows than it has served. */
#define MEMO_PATIENCE (4 * MEMO_VALUES)

/* Returns false if the constant is NULL, or has no value because the plan is only explained. */
bool
sfopt_evaluate_constant(const SfoptEvaluator *evaluator, Expr *constant, Datum *value)
{
	ExprContext *econtext = evaluator->scratch->econtext;
	bool isnull = true;

	if (IsA(constant, Const))
	{
		*value = ((Const *) constant)->constvalue;
		return !((Const *) constant)->constisnull;
	}
	if (!(econtext->ecxt_estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY))
		*value = ExecEvalExpr(ExecInitExpr(constant, NULL), econtext, &isnull);
	return !isnull;
}

static Oid
type_of(const void *expr)
{
	return getBaseType(exprType(expr));
}

static SfoptBands *
create_bands(const SfoptRouter *router)
{
	const SfoptPivot *pivot = router->pivot;
	SfoptBands *bands = sfopt_bands_create(type_of(pivot->subject), pivot->collation, list_length(pivot->bounds));
	ListCell *item;
	Datum value;

	foreach(item, pivot->bounds)
		if (sfopt_evaluate_constant(router->evaluator, lfirst(item), &value))
			sfopt_bands_add(bands, value, type_of(lfirst(item)));
	sfopt_bands_finish(bands);
	return bands;
}

/* Could a rescan change the value of an expression for the same row? */
static bool
can_change(Node *node, void *context)
{
	return node != NULL && (IsA(node, SubPlan) || (IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN) ||
							expression_tree_walker(node, can_change, context));
}

static void
create_memo(SfoptRouter *router)
{
	Node *subject = (Node *) sfopt_strip_relabel(router->pivot->subject);
	SfoptKeys *keys;
	Oid type;

	if (can_change(subject, NULL) || !bms_get_singleton_member(sfopt_expr_columns(subject, NULL), &router->memo_column))
		return;

	/* Documents and arrays are long, and seldom repeat. */
	type = getBaseType(TupleDescAttr(router->evaluator->slot->tts_tupleDescriptor, router->memo_column)->atttypid);
	if (!get_typbyval(type) && type != TEXTOID && type != VARCHAROID && type != BPCHAROID && type != NUMERICOID)
		return;
	if (IsA(subject, Var) && (get_typbyval(type) || (router->dictionary != NULL && !router->dictionary->table->keys->has_generic)))
		return;

	keys = sfopt_keys_create(1);
	sfopt_keys_add(keys, type, get_typbyval(type) ? Int4EqualOperator : ByteaEqualOperator, InvalidOid, 0);
	router->memo = sfopt_table_create(keys, sizeof(Datum), sizeof(Datum),
									  AllocSetContextCreate(CurrentMemoryContext, "sfopt memo", ALLOCSET_SMALL_SIZES));
	sfopt_table_reset(router->memo, MEMO_VALUES, 0);
}

SfoptRouter *
sfopt_router_create(SfoptEvaluator *evaluator, const SfoptPivot *pivot, SfoptRouter *parent)
{
	SfoptRouter *router = palloc0(sizeof(SfoptRouter));

	router->pivot = pivot;
	router->evaluator = evaluator;
	router->subject = sfopt_expr_compile(evaluator, pivot->subject, 0);
	if (OidIsValid(pivot->equality))
		router->dictionary = sfopt_dictionary_create(exprType((Node *) pivot->subject), pivot->equality, pivot->collation);
	else
		router->bands = create_bands(router);
	router->parent = parent;
	if (parent != NULL)
		router->pairs = sfopt_dictionary_create(INT8OID, lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR)->eq_opr, InvalidOid);
	create_memo(router);
	return router;
}

int
sfopt_router_ncodes(const SfoptRouter *router)
{
	if (router->pairs != NULL)
		return router->pairs->ncodes;
	return router->dictionary != NULL ? router->dictionary->ncodes : sfopt_bands_ncodes(router->bands);
}

static List *
add_value(List *codes, SfoptRouter *router, Datum value, Oid type)
{
	int code = sfopt_dictionary_add(router->dictionary, value, getBaseType(type));

	return code >= 0 ? lappend_int(codes, code) : codes;
}

static List *
add_array(List *codes, SfoptRouter *router, ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	Datum value;
	bool isnull;

	while (array_iterate(iterator, &value, &isnull))
		if (!isnull)
			codes = add_value(codes, router, value, ARR_ELEMTYPE(array));
	return codes;
}

static List *
add_range(List *codes, SfoptRouter *router, List *range)
{
	int ends[2];
	Datum value;

	for (int i = 0; i < 2; i++)
	{
		Expr *bound = list_nth(range, SFOPT_RANGE_LOW + i);

		if (!sfopt_evaluate_constant(router->evaluator, bound, &value))
			return codes;
		ends[i] = sfopt_bands_code(router->bands, value, type_of(bound));
	}
	ends[0] += !boolVal(list_nth(range, SFOPT_RANGE_HAS_LOW));
	ends[1] -= !boolVal(list_nth(range, SFOPT_RANGE_HAS_HIGH));
	for (int code = ends[0]; code <= ends[1]; code++)
		codes = lappend_int(codes, code);
	return codes;
}

static inline Datum
pair(Datum parent_code, Datum code)
{
	return parent_code << 32 | code;
}

static List *
pair_codes(SfoptRouter *router, List *parent_codes, List *codes)
{
	List *pairs = NIL;
	ListCell *first;
	ListCell *second;

	foreach(first, parent_codes)
	{
		router->parent_codes = bms_add_member(router->parent_codes, lfirst_int(first));
		foreach(second, codes)
			pairs = lappend_int(pairs, sfopt_dictionary_add(router->pairs, pair(lfirst_int(first), lfirst_int(second)), INT8OID));
	}
	return pairs;
}

/* The codes of the rows that a member of the pivot has to see, each once. */
List *
sfopt_router_codes(SfoptRouter *router, const SfoptCall *call)
{
	List *codes = call->matches_null ? list_make1_int(SFOPT_CODE_NULL) : NIL;
	List *distinct = NIL;
	ListCell *item;
	Datum value;

	foreach(item, call->values)
		if (sfopt_evaluate_constant(router->evaluator, lfirst(item), &value))
			codes = add_value(codes, router, value, exprType(lfirst(item)));
	foreach(item, call->arrays)
		if (sfopt_evaluate_constant(router->evaluator, lfirst(item), &value))
			codes = add_array(codes, router, DatumGetArrayTypeP(value));
	foreach(item, call->ranges)
		codes = add_range(codes, router, lfirst(item));

	list_sort(codes, list_int_cmp);
	foreach(item, codes)
		if (distinct == NIL || llast_int(distinct) != lfirst_int(item))
			distinct = lappend_int(distinct, lfirst_int(item));
	list_free(codes);
	return router->parent != NULL ? pair_codes(router, sfopt_router_codes(router->parent, call->within), distinct) : distinct;
}

static void
look_up(SfoptRouter *router, SfoptColumn subjects, int nrows, Datum *codes)
{
	if (router->dictionary != NULL)
		sfopt_dictionary_encode(router->dictionary, subjects, nrows, codes);
	else
		sfopt_bands_encode(router->bands, subjects, nrows, codes);
}

static void
encode_rows(SfoptRouter *router, const SfoptBatch *batch, SfoptSelection rows, Datum *codes)
{
	SfoptColumn subjects;
	Datum dense_codes[SFOPT_BATCH_ROWS];

	if (rows.count == 0)
		return;
	subjects = sfopt_expr_evaluate(router->subject, batch, rows);
	if (rows.count == batch->nrows)
	{
		look_up(router, subjects, rows.count, codes);
		return;
	}
	look_up(router, sfopt_gather_column(subjects, rows), rows.count, dense_codes);
	for (int i = 0; i < rows.count; i++)
		codes[rows.rows[i]] = dense_codes[i];
}

/* An entry of the memo is the code plus one, or zero while that is not known. */
static void
encode_by_memo(SfoptRouter *router, const SfoptBatch *batch, SfoptSelection rows, Datum *codes)
{
	char *entries[SFOPT_BATCH_ROWS];
	uint16 storage[SFOPT_BATCH_ROWS];
	SfoptSelection unknown = {0, storage};

	sfopt_table_lookup(router->memo, &batch->columns[router->memo_column], batch->nrows, entries, NULL);
	sfopt_foreach_row(row, rows)
	{
		Datum entry = entries[row] != NULL ? *(Datum *) entries[row] : 0;

		codes[row] = entry - 1;
		storage[unknown.count] = row;
		unknown.count += entry == 0;
	}
	encode_rows(router, batch, unknown, codes);
	sfopt_foreach_row(row, unknown)
	{
		if (entries[row] != NULL)
			*(Datum *) entries[row] = codes[row] + 1;
	}

	if (MemoryContextMemAllocated(router->memo->value_memory, false) > MEMO_BYTES)
		sfopt_table_freeze(router->memo);
	router->memo_gain = Min(router->memo_gain + rows.count - 2 * (int64) unknown.count, MEMO_PATIENCE);
	if (router->memo_gain < -MEMO_PATIENCE)
		router->memo = NULL;
}

/* The parent must have had the batch first.  The subject is computed only for rows that it lets through. */
SfoptColumn
sfopt_router_encode(SfoptRouter *router, const SfoptBatch *batch)
{
	Datum *codes = router->codes.values;
	SfoptSelection rows = sfopt_all_rows(batch->nrows);
	uint16 storage[SFOPT_BATCH_ROWS];
	Datum pairs[SFOPT_BATCH_ROWS];

	if (router->parent != NULL)
	{
		rows = (SfoptSelection){0, storage};
		for (int row = 0; row < batch->nrows; row++)
		{
			codes[row] = SFOPT_CODE_OTHER;
			storage[rows.count] = row;
			rows.count += bms_is_member((int) router->parent->codes.values[row], router->parent_codes);
		}
	}
	(router->memo != NULL ? encode_by_memo : encode_rows)(router, batch, rows, codes);
	if (router->parent != NULL)
	{
		for (int row = 0; row < batch->nrows; row++)
			pairs[row] = pair(router->parent->codes.values[row], codes[row]);
		sfopt_dictionary_encode(router->pairs, (SfoptColumn){pairs, sfopt_no_nulls}, batch->nrows, codes);
	}
	return sfopt_vector_column(&router->codes, false);
}
