/*
 * spelling.c
 *	  sfopt's aggregates in terms of stock's.
 *
 *		count_if(c)				count(*) FILTER (WHERE c)
 *		majority_ratio(c)		CASE WHEN count(*) > 0 THEN count(*) FILTER (WHERE c)::float8 / count(*)::float8 END
 *		pivot_sum(k, v, '{1}')	CASE WHEN count(*) > 0 THEN ARRAY[sum(v) FILTER (WHERE k = 1)] END
 *
 * This is for an extension that shards tables.  It knows how to combine stock's
 * aggregates across servers, and each of those runs them as a pivot, in batches.
 * Ours it would call row by row, or not at all if they are polymorphic.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "direct/direct.h"
#include "direct/spelling.h"
#include "kernel/stock.h"
#include "rewrite/clauses.h"

/* Each key costs every shard's query some planning, and every group a column. */
#define MAX_SPELLED_KEYS 1000

typedef struct Spelling
{
	ParamListInfo params;
	bool changed;
} Spelling;

/* NULL unless it is a call that may have a spelling. */
static const SfoptDirect *
find_call(Node *node)
{
	const Aggref *call = (const Aggref *) node;
	const SfoptDirect *direct;

	if (!IsA(node, Aggref) || call->aggfnoid < FirstNormalObjectId || call->aggdistinct != NIL || call->aggorder != NIL)
		return NULL;
	direct = sfopt_find_direct(sfopt_aggregate_form(call->aggfnoid).aggtransfn);
	if (direct == NULL || direct->kind == SFOPT_DIRECT_KERNEL || contain_volatile_functions(node) || contain_subplans(node))
		return NULL;
	return object_aclcheck(ProcedureRelationId, call->aggfnoid, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK ? direct : NULL;
}

static bool
has_call(Node *node, void *context)
{
	return node != NULL && (find_call(node) != NULL || expression_tree_walker(node, has_call, context));
}

/* A quick test, of the query's top level. */
bool
sfopt_can_spell_out(const Query *query)
{
	return query->hasAggs && (has_call((Node *) query->targetList, NULL) || has_call(query->havingQual, NULL));
}

static Expr *
argument(const Aggref *call, int position)
{
	return list_nth_node(TargetEntry, call->args, position)->expr;
}

/* An aggregate of the call's rows that pass a test.  That is not run on rows which the call's own filter rejects. */
static Expr *
make_aggregate(const Aggref *call, Oid function, Expr *value, Expr *test)
{
	Aggref *aggregate = copyObject(unconstify(Aggref *, call));

	aggregate->aggfnoid = function;
	aggregate->aggtype = get_func_rettype(function);
	aggregate->aggcollid = aggregate->inputcollid = value != NULL ? exprCollation((Node *) value) : InvalidOid;
	aggregate->aggstar = value == NULL;
	aggregate->aggargtypes = value != NULL ? list_make1_oid(exprType((Node *) value)) : NIL;
	aggregate->args = value != NULL ? list_make1(makeTargetEntry(copyObject(value), 1, NULL, false)) : NIL;
	aggregate->aggfilter = (Expr *) make_and_qual((Node *) aggregate->aggfilter, (Node *) copyObject(test));
	return (Expr *) aggregate;
}

static Expr *
count_where(const Aggref *call, Expr *test)
{
	return make_aggregate(call, F_COUNT_, NULL, test);
}

static Expr *
to_float8(Oid cast, Expr *value)
{
	return (Expr *) makeFuncExpr(cast, FLOAT8OID, list_make1(value), InvalidOid, InvalidOid, COERCE_EXPLICIT_CAST);
}

static Expr *
null_without_rows(const Aggref *call, Expr *result)
{
	Expr *zero = (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, true);
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = make_opclause(Int8LessOperator, BOOLOID, false, zero, count_where(call, NULL), InvalidOid, InvalidOid);
	when->result = result;
	choice->casetype = call->aggtype;
	choice->casecollid = call->aggcollid;
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(call->aggtype, -1, call->aggcollid);
	return (Expr *) choice;
}

static Expr *
spell_ratio(const Aggref *call)
{
	List *counts = list_make2(to_float8(F_FLOAT8_INT8, count_where(call, argument(call, 0))), to_float8(F_FLOAT8_INT8, count_where(call, NULL)));

	return null_without_rows(call, (Expr *) makeFuncExpr(F_FLOAT8DIV, FLOAT8OID, counts, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

/* Stock's aggregate for a cell, or InvalidOid if none is declared for just this type. */
static Oid
find_cell_aggregate(SfoptOperation operation, Expr *value)
{
	static char *const names[] = {[SFOPT_OP_COUNT] = "count", [SFOPT_OP_SUM] = "sum", [SFOPT_OP_AVG] = "avg", [SFOPT_OP_MIN] = "min", [SFOPT_OP_MAX] = "max"};
	Oid type = exprType((Node *) value);

	return LookupFuncName(list_make2(makeString("pg_catalog"), makeString(names[operation])), value != NULL, &type, true);
}

static Expr *
test_key(Expr *key, const SfoptPivotKeys *keys, int position)
{
	Const *constant = makeConst(keys->type, -1, get_typcollation(keys->type), keys->length, keys->values[position], keys->nulls[position], keys->by_value);

	if (constant->constisnull)
		return (Expr *) sfopt_null_test((Node *) key, IS_NULL);
	return make_opclause(keys->equality, BOOLOID, false, key, (Expr *) constant, InvalidOid, exprCollation((Node *) key));
}

/* NULL if the keys are not known, or the call has to raise an error. */
static Expr *
spell_pivot(const Aggref *call, SfoptOperation operation, ParamListInfo params)
{
	Expr *key = argument(call, 0);
	Expr *value = operation != SFOPT_OP_COUNT ? argument(call, 1) : NULL;
	Const *list = (Const *) sfopt_fold_constants((Node *) argument(call, list_length(call->args) - 1), params);
	ArrayExpr *cells = makeNode(ArrayExpr);
	SfoptPivotKeys keys;
	Oid function;

	/* An average that is split into a sum and a count would be added up in single precision. */
	if (operation == SFOPT_OP_AVG && exprType((Node *) value) == FLOAT4OID)
		value = to_float8(F_FLOAT8_FLOAT4, value);
	function = find_cell_aggregate(operation, value);
	if (!OidIsValid(function) || !IsA(list, Const) || list->constisnull || !sfopt_check_pivot_keys(DatumGetArrayTypeP(list->constvalue), DEBUG2))
		return NULL;
	keys = sfopt_read_pivot_keys(DatumGetArrayTypeP(list->constvalue));
	if (keys.count == 0 || keys.count > MAX_SPELLED_KEYS || type_is_rowtype(keys.type))
		return NULL;

	cells->array_typeid = call->aggtype;
	cells->array_collid = call->aggcollid;
	cells->element_typeid = get_func_rettype(function);
	for (int i = 0; i < keys.count; i++)
		cells->elements = lappend(cells->elements, make_aggregate(call, function, value, test_key(key, &keys, i)));
	return null_without_rows(call, (Expr *) cells);
}

static Node *
spell(Node *node, Spelling *spelling)
{
	const SfoptDirect *direct = node != NULL ? find_call(node) : NULL;
	const Aggref *call = (const Aggref *) node;
	Expr *result;

	if (direct == NULL)
		return expression_tree_mutator(node, spell, spelling);
	if (direct->kind == SFOPT_DIRECT_PIVOT)
		result = spell_pivot(call, direct->operation, spelling->params);
	else
		result = direct->kind == SFOPT_DIRECT_RATIO ? spell_ratio(call) : count_where(call, argument(call, 0));
	spelling->changed |= result != NULL;
	return result != NULL ? (Node *) result : node;
}

/* An average travels as two columns. */
static bool
count_columns(Node *node, int *columns)
{
	if (node == NULL || !(IsA(node, Aggref) || IsA(node, Var)))
		return expression_tree_walker(node, count_columns, columns);
	*columns += IsA(node, Aggref) && strcmp(get_func_name(((Aggref *) node)->aggfnoid), "avg") == 0 ? 2 : 1;
	return false;
}

/* Changes the query's top level.  Returns whether the result is different, and fit to be sent to the shards. */
bool
sfopt_spell_out(Query *query, ParamListInfo params)
{
	Spelling spelling = {.params = params};
	int columns = list_length(query->targetList);

	query->targetList = (List *) spell((Node *) query->targetList, &spelling);
	query->havingQual = spell(query->havingQual, &spelling);
	count_columns((Node *) list_make2(query->targetList, query->havingQual), &columns);
	return spelling.changed && columns <= MaxHeapAttributeNumber;
}
