/*
 * call.c
 *	  Choosing the kernel and its arguments for one aggregate in a query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "aggregate/call.h"
#include "batch/expr.h"
#include "batch/ordinal.h"
#include "direct/direct.h"
#include "kernel/stock.h"

/* Can states be saved and merged by the aggregate's own functions, and are they smaller than their input? */
static bool
merges_well(const Aggref *aggref)
{
	FormData_pg_aggregate form = sfopt_aggregate_form(aggref->aggfnoid);

	switch (aggref->aggfnoid)
	{
		case F_ARRAY_AGG_ANYARRAY:
		case F_ARRAY_AGG_ANYNONARRAY:
		case F_STRING_AGG_BYTEA_BYTEA:
		case F_STRING_AGG_TEXT_TEXT:
			return false;
		default:
			break;
	}
	if (!OidIsValid(form.aggcombinefn) || func_parallel(aggref->aggfnoid) != PROPARALLEL_SAFE)
		return false;
	if (aggref->aggtranstype == INTERNALOID)
		return OidIsValid(form.aggserialfn) && OidIsValid(form.aggdeserialfn);
	return aggref->aggtranstype != RECORDOID && aggref->aggtranstype != RECORDARRAYOID;
}

/* Is a row whose first argument is NULL as good as no row? */
static bool
ignores_nulls(const Aggref *aggref)
{
	Oid transition = sfopt_aggregate_form(aggref->aggfnoid).aggtransfn;

	switch (transition)
	{
		case F_BYTEA_STRING_AGG_TRANSFN:
		case F_INT2_ACCUM:
		case F_INT2_SUM:
		case F_INT4_ACCUM:
		case F_INT4_SUM:
		case F_INT8_ACCUM:
		case F_INT8_AVG_ACCUM:
		case F_NUMERIC_ACCUM:
		case F_NUMERIC_AVG_ACCUM:
		case F_STRING_AGG_TRANSFN:
			return true;
		default:
			return func_strict(transition) || aggref->aggfnoid == F_AVG_INTERVAL || aggref->aggfnoid == F_SUM_INTERVAL;
	}
}

void
sfopt_call_set_args(SfoptCall *call, List *args)
{
	call->args = args;
	call->spec.nargs = list_length(args);
	call->spec.type = args != NIL ? exprType(linitial(args)) : InvalidOid;
	call->spec.key_type = list_length(args) > 1 ? exprType(lsecond(args)) : InvalidOid;
}

SfoptCall *
sfopt_copy_call(const SfoptCall *call)
{
	return memcpy(palloc(sizeof(SfoptCall)), call, sizeof(SfoptCall));
}

/* count(*) FILTER (WHERE filter) */
SfoptCall *
sfopt_count_call(Expr *filter)
{
	SfoptCall *call = palloc0(sizeof(SfoptCall));

	call->kernel = &sfopt_count_kernel;
	call->spec.operation = SFOPT_OP_COUNT;
	call->filter = filter;
	return call;
}

/* Any value of an expression that is the same for a whole group. */
SfoptCall *
sfopt_first_call(Expr *value)
{
	SfoptCall *call = palloc0(sizeof(SfoptCall));

	call->kernel = &sfopt_first_kernel;
	sfopt_call_set_args(call, list_make1(value));
	return call;
}

static SfoptOperation
operation_of(Oid aggregate, Oid type)
{
	Oid sortop = sfopt_aggregate_form(aggregate).aggsortop;

	switch (aggregate)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return SFOPT_OP_COUNT;
		case F_SUM_FLOAT4:
		case F_SUM_FLOAT8:
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			return SFOPT_OP_SUM;
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return SFOPT_OP_AVG;
		default:
			break;
	}
	if (aggregate >= FirstGenbkiObjectId || !OidIsValid(sortop))
		return SFOPT_OP_OTHER;
	return sortop == lookup_type_cache(type, TYPECACHE_GT_OPR)->gt_opr ? SFOPT_OP_MAX : SFOPT_OP_MIN;
}

static bool
is_integer_to_float(const Expr *expr)
{
	Oid function = IsA(expr, FuncExpr) ? ((const FuncExpr *) expr)->funcid : InvalidOid;

	return function == F_FLOAT8_INT2 || function == F_FLOAT8_INT4 || function == F_FLOAT8_INT8;
}

static void
choose_for_ordered_set(SfoptCall *call)
{
	Oid sortop = linitial_node(SortGroupClause, call->aggref->aggorder)->sortop;
	Expr *value = linitial(call->args);
	TypeCacheEntry *type = lookup_type_cache(getBaseType(call->spec.type), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	switch (call->aggref->aggfnoid)
	{
		case F_PERCENTILE_CONT_FLOAT8_FLOAT8:
		case F_PERCENTILE_CONT_FLOAT8_INTERVAL:
		case F_PERCENTILE_CONT__FLOAT8_FLOAT8:
		case F_PERCENTILE_CONT__FLOAT8_INTERVAL:
			call->form = SFOPT_FORM_CONTINUOUS;
			break;
		case F_PERCENTILE_DISC_FLOAT8_ANYELEMENT:
		case F_PERCENTILE_DISC__FLOAT8_ANYELEMENT:
			call->form = SFOPT_FORM_DISCRETE;
			break;
		case F_MODE:
			call->form = SFOPT_FORM_MODE;
			break;
		default:
			return;
	}
	call->kernel = &sfopt_values_kernel;
	call->spec.operation = SFOPT_OP_MEDIAN;
	call->ignores_nulls = true;
	call->descending = sortop == type->gt_opr;
	call->spec.order = call->descending || sortop == type->lt_opr ? InvalidOid : sortop;
	call->spec.collation = exprCollation((Node *) value);

	/* The cast keeps the order, so it can wait for the few values that are selected. */
	if (call->form == SFOPT_FORM_CONTINUOUS && !OidIsValid(call->spec.order) && is_integer_to_float(value))
		sfopt_call_set_args(call, ((FuncExpr *) value)->args);
	call->spec.type = getBaseType(call->spec.type);
}

static bool
has_fixed_value(Expr *expr, bool fixed_params)
{
	return sfopt_is_constant(expr) || (fixed_params && IsA(sfopt_strip_relabel(expr), Param));
}

static bool
lacks_collation(const Node *expr)
{
	return type_is_collatable(exprType(expr)) && !OidIsValid(exprCollation(expr));
}

/*
 * Leaves the kernel unset where the aggregate has to run through its own
 * functions.  Those also reject what cannot be compared, but only if a row comes.
 */
static void
choose_for_direct(SfoptCall *call, const SfoptDirect *direct, bool fixed_params)
{
	Expr *first = linitial(call->args);

	if (direct->operation == SFOPT_OP_MIN || direct->operation == SFOPT_OP_MAX)
	{
		Node *compared = lsecond(call->args);

		if (lacks_collation(compared) || !OidIsValid(lookup_type_cache(exprType(compared), TYPECACHE_LT_OPR)->lt_opr))
			return;
		call->spec.collation = exprCollation(compared);
	}
	if (direct->kind == SFOPT_DIRECT_PIVOT)
	{
		/* The key is looked up before the filter runs, which only a column cannot mind. */
		if (!has_fixed_value(llast(call->args), fixed_params) || (call->filter != NULL && !IsA(sfopt_strip_relabel(first), Var)) ||
			lacks_collation((Node *) first))
			return;
		call->form = SFOPT_FORM_ARRAY;
		call->keys = llast(call->args);
		sfopt_call_set_args(call, list_length(call->args) == 3 ? list_make1(lsecond(call->args)) : NIL);
	}
	else if (direct->kind != SFOPT_DIRECT_KERNEL)
	{
		call->form = direct->kind == SFOPT_DIRECT_RATIO ? SFOPT_FORM_RATIO : SFOPT_FORM_SIMPLE;
		call->filter = (Expr *) make_and_qual((Node *) call->filter, (Node *) first);
		sfopt_call_set_args(call, NIL);
	}
	else if (direct->operation == SFOPT_OP_MEDIAN)
		call->form = SFOPT_FORM_MEDIAN;
	call->spec.operation = direct->operation;
	call->kernel = sfopt_kernel_class(&call->spec);
}

static void
choose_for_distinct_count(SfoptCall *call)
{
	Oid type;

	if (call->aggref->aggfnoid != F_COUNT_ANY || call->aggref->aggorder != NIL)
		return;

	/* Comparing the fields of a row may fail, but stock does not try that with only one. */
	type = getBaseType(call->spec.type);
	if (type_is_rowtype(type) || type_is_array(type) || lacks_collation(linitial(call->args)))
		return;
	call->kernel = &sfopt_distinct_count_kernel;
	call->spec.type = type;
	call->spec.collation = exprCollation(linitial(call->args));
}

/* fixed_params says that a subquery's result cannot change during the query. */
SfoptCall *
sfopt_call_create(Aggref *aggref, bool fixed_params)
{
	SfoptCall *call = palloc0(sizeof(SfoptCall));
	const SfoptDirect *direct = sfopt_find_direct(sfopt_aggregate_form(aggref->aggfnoid).aggtransfn);
	List *args = NIL;
	ListCell *cell;

	foreach(cell, aggref->args)
		args = lappend(args, lfirst_node(TargetEntry, cell)->expr);
	sfopt_call_set_args(call, args);
	call->aggref = aggref;
	call->filter = aggref->aggfilter;
	call->spec.collation = aggref->inputcollid;
	call->ignores_nulls = ignores_nulls(aggref) || (direct != NULL && direct->operation == SFOPT_OP_MEDIAN);

	if (aggref->aggkind != AGGKIND_NORMAL)
	{
		choose_for_ordered_set(call);
		return call;
	}
	if (aggref->aggorder != NIL || aggref->aggdistinct != NIL)
	{
		call->spec.operation = aggref->aggdistinct != NIL ? SFOPT_OP_DISTINCT : SFOPT_OP_OTHER;
		call->kernel = &sfopt_deferred_kernel;
		choose_for_distinct_count(call);
		return call;
	}

	if (direct != NULL)
		choose_for_direct(call, direct, fixed_params);
	else
	{
		call->spec.operation = operation_of(aggref->aggfnoid, call->spec.type);
		call->kernel = sfopt_kernel_class(&call->spec);

		/* Among equal values, stock's min and max choose by type. */
		if (call->kernel == &sfopt_best_kernel)
			call->kernel = NULL;
	}
	if (call->kernel == NULL)
		call->kernel = merges_well(aggref) ? &sfopt_stock_kernel : &sfopt_deferred_kernel;
	return call;
}

/* Would the two calls turn the same rows into the same state? */
bool
sfopt_same_computation(const SfoptCall *a, const SfoptCall *b)
{
	if (a->kernel != b->kernel || memcmp(&a->spec, &b->spec, sizeof(a->spec)) != 0)
		return false;
	if (a->kernel->is_stock &&
		(a->aggref->aggfnoid != b->aggref->aggfnoid || a->aggref->aggvariadic != b->aggref->aggvariadic ||
		 !equal(a->aggref->aggorder, b->aggref->aggorder) || !equal(a->aggref->aggdistinct, b->aggref->aggdistinct)))
		return false;
	return equal(a->args, b->args) && equal(a->filter, b->filter);
}

/* Do the two calls get the same rows from their pivots? */
bool
sfopt_same_route(const SfoptCall *a, const SfoptCall *b)
{
	return a->pivot == b->pivot && a->matches_null == b->matches_null && equal(a->values, b->values) &&
		   equal(a->arrays, b->arrays) && equal(a->ranges, b->ranges) && (a->within == NULL || sfopt_same_route(a->within, b->within));
}
