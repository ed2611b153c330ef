/*
 * kernel_state.c
 *	  median, max_by and min_by under the stock executor: a kernel's state as an
 *	  aggregate's.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "direct/direct.h"
#include "version.h"

/* A state that has outgrown work_mem goes to disk each time it has taken this many more bytes. */
#define SHED_INTERVAL ((Size) 32 * 1024)

typedef struct State
{
	SfoptKernel kernel;
	SfoptKernelHost host;
	Size added; /* roughly, in bytes */
	Size shed;
	uint64 data[FLEXIBLE_ARRAY_MEMBER];
} State;

typedef struct Merger
{
	SfoptStateWriter writer;
	FunctionCallInfo fcinfo;
	State *target;
} Merger;

typedef struct Serializer
{
	SfoptStateWriter writer;
	StringInfoData buffer;
} Serializer;

static State *
create_state(FunctionCallInfo fcinfo, const SfoptKernelSpec *spec, MemoryContext memory)
{
	static SfoptUsage unreported;
	SfoptKernel *kernel = sfopt_cached_kernel(fcinfo, (SfoptKernel **) &fcinfo->flinfo->fn_extra, spec);
	State *state = MemoryContextAllocZero(memory, offsetof(State, data) + kernel->state_size);

	state->kernel = *kernel;
	state->kernel.host = &state->host;
	state->host = (SfoptKernelHost){.memory = memory, .usage = &unreported, .finish_budget = (Size) work_mem * 1024};
	return state;
}

static void
close_file(Datum state)
{
	sfopt_file_close(&((State *) DatumGetPointer(state))->host.file);
}

/* A window has no way to close a file, so there the state stays in memory. */
static void
note_growth(FunctionCallInfo fcinfo, State *state, Size size)
{
	state->added += size;
	if (state->kernel.class->shed == NULL || state->added < Max(state->shed + SHED_INTERVAL, state->host.finish_budget) ||
		AggCheckCallContext(fcinfo, NULL) != AGG_CONTEXT_AGGREGATE)
		return;
	if (state->shed == 0)
		AggRegisterCallback(fcinfo, close_file, PointerGetDatum(state));
	state->shed = state->added;
	state->kernel.class->shed(&state->kernel, state->data);
}

static SfoptKernelSpec
describe_call(FunctionCallInfo fcinfo, SfoptOperation operation)
{
	const SfoptKernel *known = fcinfo->flinfo->fn_extra;

	if (known != NULL)
		return known->spec;
	return (SfoptKernelSpec){
		.operation = operation,
		.nargs = PG_NARGS() - 1,
		.type = get_fn_expr_argtype(fcinfo->flinfo, 1),
		.key_type = PG_NARGS() > 2 ? get_fn_expr_argtype(fcinfo->flinfo, 2) : InvalidOid,
		.collation = PG_NARGS() > 2 ? sfopt_argument_collation(fcinfo, 2) : InvalidOid,
	};
}

static Datum
step(FunctionCallInfo fcinfo, SfoptOperation operation)
{
	State *state = PG_ARGISNULL(0) ? NULL : (State *) PG_GETARG_POINTER(0);

	if (state == NULL)
	{
		MemoryContext memory = sfopt_aggregate_memory(fcinfo);
		SfoptKernelSpec spec = describe_call(fcinfo, operation);

		state = create_state(fcinfo, &spec, memory);
	}
	sfopt_kernel_add_row(&state->kernel, state->data, fcinfo->args + 1);
	note_growth(fcinfo, state, sizeof(Datum));
	PG_RETURN_POINTER(state);
}

SFOPT_FUNCTION(sfopt_median_step)
{
	return step(fcinfo, SFOPT_OP_MEDIAN);
}

SFOPT_FUNCTION(sfopt_min_by_step)
{
	return step(fcinfo, SFOPT_OP_MIN);
}

SFOPT_FUNCTION(sfopt_max_by_step)
{
	return step(fcinfo, SFOPT_OP_MAX);
}

static void
merge_piece(SfoptStateWriter *writer, const void *piece, Size size)
{
	State *target = ((Merger *) writer)->target;

	target->kernel.class->merge(&target->kernel, target->data, piece, size);
	note_growth(((Merger *) writer)->fcinfo, target, size);
}

SFOPT_FUNCTION(sfopt_state_combine)
{
	Merger merger = {{merge_piece}, fcinfo, PG_ARGISNULL(0) ? NULL : (State *) PG_GETARG_POINTER(0)};

	if (!PG_ARGISNULL(1))
	{
		State *other = (State *) PG_GETARG_POINTER(1);

		if (merger.target == NULL)
			merger.target = create_state(fcinfo, &other->kernel.spec, sfopt_aggregate_memory(fcinfo));
		sfopt_kernel_save(&other->kernel, other->data, &merger.writer);
	}
	fcinfo->isnull = merger.target == NULL;
	PG_RETURN_POINTER(merger.target);
}

static void
serialize_piece(SfoptStateWriter *writer, const void *piece, Size size)
{
	pq_sendint32(&((Serializer *) writer)->buffer, size);
	pq_sendbytes(&((Serializer *) writer)->buffer, piece, (int) size);
}

/* The spec, then each piece after its size. */
SFOPT_FUNCTION(sfopt_state_serialize)
{
	State *state = (State *) PG_GETARG_POINTER(0);
	Serializer serializer = {.writer = {serialize_piece}};

	pq_begintypsend(&serializer.buffer);
	pq_sendbytes(&serializer.buffer, (const char *) &state->kernel.spec, sizeof(SfoptKernelSpec));
	sfopt_kernel_save(&state->kernel, state->data, &serializer.writer);
	PG_RETURN_BYTEA_P(pq_endtypsend(&serializer.buffer));
}

SFOPT_FUNCTION(sfopt_state_deserialize)
{
	bytea *saved = PG_GETARG_BYTEA_PP(0);
	StringInfoData input = {.data = VARDATA_ANY(saved), .len = VARSIZE_ANY_EXHDR(saved)};
	SfoptKernelSpec spec;
	State *state;

	pq_copymsgbytes(&input, (char *) &spec, sizeof(spec));
	state = create_state(fcinfo, &spec, CurrentMemoryContext);
	while (input.cursor < input.len)
	{
		int size = (int) pq_getmsgint(&input, 4);
		char *piece = palloc(size);

		pq_copymsgbytes(&input, piece, size);
		state->kernel.class->merge(&state->kernel, state->data, piece, size);
		pfree(piece);
	}
	PG_RETURN_POINTER(state);
}

SFOPT_FUNCTION(sfopt_state_final)
{
	State *state;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	state = (State *) PG_GETARG_POINTER(0);
	return state->kernel.class->finish(&state->kernel, state->data, &fcinfo->isnull);
}
