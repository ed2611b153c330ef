/*
 * stock.c
 *	  Calling an aggregate's own support functions, and the kernel made of that.
 *
 * Those functions expect to be called by an Agg node, and ask it for memory
 * and for their Aggref.  They get a stand-in with just those fields set.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/execExpr.h"
#include "miscadmin.h"
#include "parser/parse_agg.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "kernel/stock.h"
#include "batch/expr.h"

struct SfoptStockAggregate
{
	AggState *caller;
	AggStatePerTrans transition; /* has the state's type and initial value */
	int ninputs;
	int16 result_length;

	/* NULL where the aggregate has no such function. */
	FunctionCallInfo advance;
	FunctionCallInfo combine;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
	FunctionCallInfo finish;
};

static HeapTuple
find_in_cache(int cache, Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(aggregate));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	return tuple;
}

/* The fixed part of an aggregate's catalog row. */
FormData_pg_aggregate
sfopt_aggregate_form(Oid aggregate)
{
	HeapTuple tuple = find_in_cache(AGGFNOID, aggregate);
	FormData_pg_aggregate form = *(Form_pg_aggregate) GETSTRUCT(tuple);

	ReleaseSysCache(tuple);
	return form;
}

static Oid
aggregate_owner(Oid aggregate)
{
	HeapTuple tuple = find_in_cache(PROCOID, aggregate);
	Oid owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;

	ReleaseSysCache(tuple);
	return owner;
}

/* The user must be allowed to run the aggregate and its arguments, and its owner the functions it is made of. */
void
sfopt_check_aggregate(const Aggref *aggref)
{
	FormData_pg_aggregate form = sfopt_aggregate_form(aggref->aggfnoid);
	Oid owner = aggregate_owner(aggref->aggfnoid);

	sfopt_check_functions((Node *) aggref);
	sfopt_check_execute(form.aggtransfn, owner);
	if (OidIsValid(form.aggfinalfn))
		sfopt_check_execute(form.aggfinalfn, owner);
}

/* All arguments start as NULL.  call shows a polymorphic function its types. */
static FunctionCallInfo
prepare_call(SfoptStockAggregate *aggregate, Expr *call, int nargs)
{
	Aggref *aggref = aggregate->transition->aggref;
	FunctionCallInfo info = palloc0(SizeForFunctionCallInfo(nargs));
	FmgrInfo *function = palloc(sizeof(FmgrInfo));

	sfopt_check_execute(castNode(FuncExpr, call)->funcid, aggregate_owner(aggref->aggfnoid));
	fmgr_info(castNode(FuncExpr, call)->funcid, function);
	fmgr_info_set_expr((Node *) call, function);
	InitFunctionCallInfoData(*info, function, nargs, aggref->inputcollid, (Node *) aggregate->caller, NULL);
	for (int i = 0; i < nargs; i++)
		info->args[i].isnull = true;
	return info;
}

static void
load_initial_value(Aggref *aggref, AggStatePerTrans transition)
{
	HeapTuple tuple = find_in_cache(AGGFNOID, aggref->aggfnoid);
	Datum literal = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &transition->initValueIsNull);

	if (!transition->initValueIsNull)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(aggref->aggtranstype, &input, &parameter);
		transition->initValue = OidInputFunctionCall(input, TextDatumGetCString(literal), parameter, -1);
	}
	ReleaseSysCache(tuple);
}

/* States will point into the per-tuple memory of values. */
SfoptStockAggregate *
sfopt_stock_create(Aggref *aggref, ExprContext *values, ExprContext *temporary)
{
	SfoptStockAggregate *aggregate = palloc0(sizeof(SfoptStockAggregate));
	FormData_pg_aggregate form = sfopt_aggregate_form(aggref->aggfnoid);
	AggStatePerTrans transition = palloc0(sizeof(AggStatePerTransData));
	Oid types[FUNC_MAX_ARGS];
	Expr *call;

	transition->aggref = aggref;
	get_typlenbyval(aggref->aggtranstype, &transition->transtypeLen, &transition->transtypeByVal);
	load_initial_value(aggref, transition);

	aggregate->transition = transition;
	aggregate->ninputs = get_aggregate_argtypes(aggref, types);
	aggregate->result_length = get_typlen(aggref->aggtype);
	aggregate->caller = makeNode(AggState);
	aggregate->caller->ss.ps.state = values->ecxt_estate;
	aggregate->caller->curaggcontext = values;
	aggregate->caller->tmpcontext = temporary;
	aggregate->caller->curpertrans = transition;

	build_aggregate_transfn_expr(types, aggregate->ninputs, 0, aggref->aggvariadic, aggref->aggtranstype,
								 aggref->inputcollid, form.aggtransfn, InvalidOid, &call, NULL);
	aggregate->advance = prepare_call(aggregate, call, 1 + aggregate->ninputs);
	if (aggregate->advance->flinfo->fn_strict && transition->initValueIsNull &&
		(aggregate->ninputs == 0 || !IsBinaryCoercible(types[0], aggref->aggtranstype)))
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("aggregate %s cannot take its first input as its state", get_func_name(aggref->aggfnoid)));

	if (OidIsValid(form.aggfinalfn))
	{
		int nargs = 1 + (form.aggfinalextra ? aggregate->ninputs : 0);

		build_aggregate_finalfn_expr(types, nargs, aggref->aggtranstype, aggref->aggtype, aggref->inputcollid,
									 form.aggfinalfn, &call);
		aggregate->finish = prepare_call(aggregate, call, nargs);
	}
	return aggregate;
}

static Datum
copy_to_state(SfoptStockAggregate *aggregate, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(aggregate->caller->curaggcontext->ecxt_per_tuple_memory);

	value = datumCopy(value, aggregate->transition->transtypeByVal, aggregate->transition->transtypeLen);
	MemoryContextSwitchTo(caller);
	return value;
}

static inline void
start(SfoptStockAggregate *aggregate, SfoptStockState *state)
{
	if (likely(state->started))
		return;
	state->started = true;
	state->isnull = state->awaits_first = aggregate->transition->initValueIsNull;
	if (!state->isnull)
		state->value = copy_to_state(aggregate, aggregate->transition->initValue);
}

/* Calls a transition or combine function whose other arguments are set. */
static inline void
transform_state(SfoptStockAggregate *aggregate, SfoptStockState *state, FunctionCallInfo call, bool has_null_input)
{
	Datum value;

	start(aggregate, state);
	if (call->flinfo->fn_strict && (has_null_input || state->isnull))
	{
		if (!has_null_input && state->awaits_first)
			*state = (SfoptStockState){.value = copy_to_state(aggregate, call->args[1].value), .started = true};
		return;
	}

	call->args[0] = (NullableDatum){state->value, state->isnull};
	call->isnull = false;
	value = FunctionCallInvoke(call);
	if (!aggregate->transition->transtypeByVal && value != state->value)
	{
		MemoryContext caller = CurrentMemoryContext;

		value = ExecAggCopyTransValue(aggregate->caller, aggregate->transition, value, call->isnull, state->value, state->isnull);
		MemoryContextSwitchTo(caller);
	}
	*state = (SfoptStockState){.value = value, .started = true, .isnull = call->isnull};
}

void
sfopt_stock_advance(SfoptStockAggregate *aggregate, SfoptStockState *state, const SfoptColumn *args, int row)
{
	bool has_null_input = false;

	for (int i = 0; i < aggregate->ninputs; i++)
	{
		aggregate->advance->args[1 + i] = (NullableDatum){args[i].values[row], args[i].nulls[row]};
		has_null_input |= args[i].nulls[row];
	}
	transform_state(aggregate, state, aggregate->advance, has_null_input);
	CHECK_FOR_INTERRUPTS();
}

/* Calls a function of the state, or returns the state if there is none. */
static Datum
apply_to_state(SfoptStockAggregate *aggregate, FunctionCallInfo call, SfoptStockState *state, bool *isnull)
{
	Datum value = MakeExpandedObjectReadOnly(state->value, state->isnull, aggregate->transition->transtypeLen);

	*isnull = state->isnull;
	if (call == NULL)
		return value;
	call->args[0] = (NullableDatum){value, state->isnull};
	call->isnull = call->flinfo->fn_strict && (state->isnull || call->nargs > 1);
	value = call->isnull ? 0 : FunctionCallInvoke(call);
	*isnull = call->isnull;
	return value;
}

Datum
sfopt_stock_finish(SfoptStockAggregate *aggregate, SfoptStockState *state, bool *isnull)
{
	Datum value;

	start(aggregate, state);
	value = apply_to_state(aggregate, aggregate->finish, state, isnull);
	return MakeExpandedObjectReadOnly(value, *isnull, aggregate->result_length);
}

static void *
kernel_prepare(SfoptKernel *kernel, Aggref *aggref)
{
	SfoptStockAggregate *aggregate = sfopt_stock_create(aggref, kernel->host->values, kernel->host->scratch->econtext);
	FormData_pg_aggregate form = sfopt_aggregate_form(aggref->aggfnoid);
	Expr *call;

	build_aggregate_transfn_expr(&aggref->aggtranstype, 1, 0, false, aggref->aggtranstype, aggref->inputcollid,
								 form.aggcombinefn, InvalidOid, &call, NULL);
	aggregate->combine = prepare_call(aggregate, call, 2);
	if (aggref->aggtranstype == INTERNALOID)
	{
		build_aggregate_serialfn_expr(form.aggserialfn, &call);
		aggregate->serialize = prepare_call(aggregate, call, 1);
		build_aggregate_deserialfn_expr(form.aggdeserialfn, &call);
		aggregate->deserialize = prepare_call(aggregate, call, 2);
	}
	return aggregate;
}

static void
kernel_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	SfoptStockAggregate *aggregate = kernel->data;

	/* A user's aggregate can have the same function with any state. */
	if (aggregate->transition->aggref->aggfnoid < FirstGenbkiObjectId &&
		sfopt_add_moments(aggregate, aggregate->advance->flinfo->fn_oid, targets, args, rows))
		return;
	sfopt_foreach_row(row, rows)
	{
		sfopt_stock_prefetch(targets, rows, row_index);
		sfopt_stock_advance(aggregate, sfopt_target(targets, row), args, row);
	}
}

static SfoptRepetition
kernel_repetition(const SfoptKernelSpec *spec, Datum value)
{
	return spec->operation == SFOPT_OP_MIN || spec->operation == SFOPT_OP_MAX ? SFOPT_REPEAT_ONCE : SFOPT_REPEAT_IMPOSSIBLE;
}

/* A NULL state is saved as an empty piece. */
static void
kernel_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	SfoptStockAggregate *aggregate = kernel->data;
	bool isnull;
	Datum value;

	if (!((SfoptStockState *) state)->started)
		return;
	value = apply_to_state(aggregate, aggregate->serialize, state, &isnull);
	if (isnull)
		writer->write(writer, "", 0);
	else if (aggregate->serialize != NULL)
		sfopt_write_datum(writer, value, false, -1);
	else
		sfopt_write_datum(writer, value, aggregate->transition->transtypeByVal, aggregate->transition->transtypeLen);
}

static void
kernel_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	SfoptStockAggregate *aggregate = kernel->data;
	FunctionCallInfo deserialize = aggregate->deserialize;
	NullableDatum other = {0, size == 0};

	if (!other.isnull)
		other.value = sfopt_read_datum(piece, deserialize == NULL && aggregate->transition->transtypeByVal);
	if (deserialize != NULL && !(other.isnull && deserialize->flinfo->fn_strict))
	{
		deserialize->args[0] = other;
		deserialize->args[1] = (NullableDatum){0, false};
		deserialize->isnull = false;
		other.value = FunctionCallInvoke(deserialize);
		other.isnull = deserialize->isnull;
	}
	aggregate->combine->args[1] = other;
	transform_state(aggregate, state, aggregate->combine, other.isnull);
}

static Datum
kernel_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	return sfopt_stock_finish(kernel->data, state, isnull);
}

const SfoptKernelClass sfopt_stock_kernel = {
	.state_size = sizeof(SfoptStockState),
	.is_stock = true,
	.prepare = kernel_prepare,
	.add = kernel_add,
	.repetition = kernel_repetition,
	.save = kernel_save,
	.merge = kernel_merge,
	.finish = kernel_finish,
};
