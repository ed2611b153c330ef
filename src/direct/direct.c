/*
 * direct.c
 *	  Recognising sfopt's own aggregates, and what their support functions share.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "direct/direct.h"
#include "kernel/stock.h"

static const SfoptDirect aggregates[] = {
	{sfopt_count_if_step, SFOPT_DIRECT_COUNT_IF, SFOPT_OP_COUNT},
	{sfopt_majority_step, SFOPT_DIRECT_RATIO, SFOPT_OP_COUNT},
	{sfopt_median_step, SFOPT_DIRECT_KERNEL, SFOPT_OP_MEDIAN},
	{sfopt_min_by_step, SFOPT_DIRECT_KERNEL, SFOPT_OP_MIN},
	{sfopt_max_by_step, SFOPT_DIRECT_KERNEL, SFOPT_OP_MAX},
	{sfopt_pivot_count_step, SFOPT_DIRECT_PIVOT, SFOPT_OP_COUNT},
	{sfopt_pivot_sum_step, SFOPT_DIRECT_PIVOT, SFOPT_OP_SUM},
	{sfopt_pivot_avg_step, SFOPT_DIRECT_PIVOT, SFOPT_OP_AVG},
	{sfopt_pivot_min_step, SFOPT_DIRECT_PIVOT, SFOPT_OP_MIN},
	{sfopt_pivot_max_step, SFOPT_DIRECT_PIVOT, SFOPT_OP_MAX},
};

/* Goes by the transition function's code, which unlike its name nobody can imitate.  NULL if it is not ours. */
const SfoptDirect *
sfopt_find_direct(Oid transition)
{
	FmgrInfo function;

	if (transition < FirstGenbkiObjectId)
		return NULL;
	fmgr_info(transition, &function);
	for (size_t i = 0; i < lengthof(aggregates); i++)
		if (aggregates[i].step == function.fn_addr)
			return &aggregates[i];
	return NULL;
}

MemoryContext
sfopt_aggregate_memory(FunctionCallInfo fcinfo)
{
	MemoryContext memory;

	if (!AggCheckCallContext(fcinfo, &memory))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("function %s can only be called by an aggregate", get_func_name(fcinfo->flinfo->fn_oid)));
	return memory;
}

static bool
may_be_caller(FunctionCallInfo fcinfo, Oid aggregate, Oid collation, List *args)
{
	if (sfopt_aggregate_form(aggregate).aggtransfn != fcinfo->flinfo->fn_oid || collation != PG_GET_COLLATION())
		return false;
	for (int number = 1; number < PG_NARGS(); number++)
		if (exprType(list_nth(args, number - 1)) != get_fn_expr_argtype(fcinfo->flinfo, number))
			return false;
	return true;
}

/*
 * The expressions of the query that an argument of a transition function may
 * come from.  A window does not say which of its calls is running, so there can
 * be several.
 */
List *
sfopt_argument_sources(FunctionCallInfo fcinfo, int number)
{
	Aggref *aggref = AggGetAggref(fcinfo);
	List *sources = NIL;
	ListCell *cell;

	if (aggref != NULL)
	{
		List *args = get_tlist_exprs(aggref->args, false);

		return may_be_caller(fcinfo, aggref->aggfnoid, aggref->inputcollid, args) ? list_make1(list_nth(args, number - 1)) : NIL;
	}
	foreach(cell, IsA(fcinfo->context, WindowAggState) ? ((WindowAggState *) fcinfo->context)->funcs : NIL)
	{
		const WindowFunc *function = ((WindowFuncExprState *) lfirst(cell))->wfunc;

		if (function->winagg && may_be_caller(fcinfo, function->winfnoid, function->inputcollid, function->args))
			sources = lappend(sources, list_nth(function->args, number - 1));
	}
	return sources;
}

/* That of the call would not do: it is a blend of all arguments, and so lets a value change the order of the keys. */
Oid
sfopt_argument_collation(FunctionCallInfo fcinfo, int number)
{
	List *sources = sfopt_argument_sources(fcinfo, number);
	Oid collation = sources != NIL ? exprCollation(linitial(sources)) : PG_GET_COLLATION();
	ListCell *cell;

	foreach(cell, sources)
		if (exprCollation(lfirst(cell)) != collation)
			ereport(ERROR, errcode(ERRCODE_INDETERMINATE_COLLATION),
					errmsg("cannot tell apart two calls in a window that differ only in the collations of their arguments"),
					errhint("Add a COLLATE clause to the key of each call."));
	return collation;
}

/* A kernel without a host, which lasts as long as the function's cache. */
SfoptKernel *
sfopt_cached_kernel(FunctionCallInfo fcinfo, SfoptKernel **cache, const SfoptKernelSpec *spec)
{
	if (*cache == NULL || memcmp(&(*cache)->spec, spec, sizeof(*spec)) != 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		*cache = sfopt_kernel_create(sfopt_kernel_class(spec), spec, NULL, NULL);
		MemoryContextSwitchTo(caller);
	}
	return *cache;
}
