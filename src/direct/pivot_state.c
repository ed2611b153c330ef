/*
 * pivot_state.c
 *	  pivot_count, pivot_sum, pivot_avg, pivot_min and pivot_max under the stock
 *	  executor.
 *
 * The state is one block that describes itself.  It has an offset for each key,
 * which points to the kernel's saved state if the key has had a row.  Updating a
 * cell loads that piece, adds to it and saves it again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "direct/direct.h"
#include "group/dictionary.h"
#include "version.h"

/* Room for the state of any kernel that a pivot aggregate uses. */
#define KERNEL_STATE_WORDS 8

typedef struct State
{
	int32 vl_len_;
	uint32 used; /* the rest is room to grow */
	uint64 keys_hash;
	SfoptKernelSpec spec;
	int32 nkeys;
	uint32 offsets[FLEXIBLE_ARRAY_MEMBER]; /* of Pieces; zero for none */
} State;

/* The bytes follow. */
typedef struct Piece
{
	uint32 capacity;
	uint32 size;
} Piece;

/* In fn_extra. */
typedef struct Cache
{
	SfoptKernel *kernel;
	SfoptKernelHost host;

	/* The key list last seen, in its own memory. */
	MemoryContext keys_memory;
	bool keys_invariant; /* they cannot differ between the rows of a group */
	Oid keys_collation;
	ArrayType *array;
	uint64 keys_hash;
	int nkeys;
	SfoptDictionary *dictionary;
	int *first_position; /* by code; -1 for none */
	int *next_position;	 /* with an equal key */
} Cache;

/* One cell, loaded. */
typedef struct Cell
{
	SfoptStateWriter writer;
	State *state;
	int position;
	uint64 data[KERNEL_STATE_WORDS];
} Cell;

static Cache *
get_cache(FunctionCallInfo fcinfo)
{
	Cache *cache = fcinfo->flinfo->fn_extra;

	sfopt_aggregate_memory(fcinfo);
	if (cache == NULL)
		cache = fcinfo->flinfo->fn_extra = MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Cache));
	cache->host.memory = CurrentMemoryContext;
	return cache;
}

static SfoptKernel *
get_kernel(FunctionCallInfo fcinfo, Cache *cache, const SfoptKernelSpec *spec)
{
	SfoptKernel *kernel = sfopt_cached_kernel(fcinfo, &cache->kernel, spec);

	Assert(kernel->state_size <= KERNEL_STATE_WORDS * sizeof(uint64));
	kernel->host = &cache->host;
	return kernel;
}

static State *
copy_state(const State *state, Size size, MemoryContext memory)
{
	State *copy = memcpy(MemoryContextAllocZero(memory, size), state, state->used);

	SET_VARSIZE(copy, size);
	return copy;
}

static Piece *
piece_at(const State *state, int position)
{
	return state->offsets[position] != 0 ? (Piece *) ((char *) state + state->offsets[position]) : NULL;
}

static void
save_piece(SfoptStateWriter *writer, const void *data, Size size)
{
	Cell *cell = (Cell *) writer;
	State *old = cell->state;
	Piece *piece = piece_at(old, cell->position);

	/* Doubling bounds both the pieces that are left behind and the copies of the state. */
	if (piece == NULL || size > piece->capacity)
	{
		Size capacity = MAXALIGN(piece == NULL ? size : 2 * size);
		Size used = cell->state->used + sizeof(Piece) + capacity;

		if (used > VARSIZE(cell->state))
		{
			Size total = Max(used, Min(used + used / 2, MaxAllocSize));

			if (!AllocSizeIsValid(total))
				ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("the values of a pivot are too large"));
			cell->state = copy_state(old, total, GetMemoryChunkContext(old));
		}
		cell->state->offsets[cell->position] = cell->state->used;
		cell->state->used = used;
		piece = piece_at(cell->state, cell->position);
		piece->capacity = capacity;
	}
	piece->size = size;
	memcpy(piece + 1, data, size);
	if (cell->state != old)
		pfree(old);
}

static void
merge_piece(SfoptKernel *kernel, Cell *cell, const Piece *piece)
{
	if (piece != NULL)
		kernel->class->merge(kernel, cell->data, piece + 1, piece->size);
}

static void
load_cell(SfoptKernel *kernel, State *state, int position, Cell *cell)
{
	*cell = (Cell){{save_piece}, state, position, {0}};
	merge_piece(kernel, cell, piece_at(state, position));
}

/* Returns the state, which may have moved. */
static State *
save_cell(SfoptKernel *kernel, Cell *cell)
{
	sfopt_kernel_save(kernel, cell->data, &cell->writer);
	return cell->state;
}

static void
index_keys(FunctionCallInfo fcinfo, Cache *cache, const ArrayType *array)
{
	MemoryContext caller;
	SfoptPivotKeys keys;

	sfopt_check_pivot_keys(array, ERROR);
	if (cache->keys_memory == NULL)
	{
		Node *lists = (Node *) sfopt_argument_sources(fcinfo, PG_NARGS() - 1);

		cache->keys_invariant = lists != NULL && !contain_var_clause(lists) && !contain_volatile_functions(lists);
		cache->keys_collation = sfopt_argument_collation(fcinfo, 1);
		cache->keys_memory = AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "sfopt pivot keys", ALLOCSET_DEFAULT_SIZES);
	}
	cache->array = NULL;
	MemoryContextReset(cache->keys_memory);
	caller = MemoryContextSwitchTo(cache->keys_memory);

	array = memcpy(palloc(VARSIZE(array)), array, VARSIZE(array));
	keys = sfopt_read_pivot_keys((ArrayType *) array);
	cache->nkeys = keys.count;
	cache->dictionary = sfopt_dictionary_create(keys.type, keys.equality, cache->keys_collation);
	cache->first_position = memset(palloc((keys.count + 2) * sizeof(int)), -1, (keys.count + 2) * sizeof(int));
	cache->next_position = palloc(keys.count * sizeof(int));
	cache->keys_hash = keys.count;
	for (int i = 0; i < keys.count; i++)
	{
		int code = keys.nulls[i] ? SFOPT_CODE_NULL : sfopt_dictionary_add(cache->dictionary, keys.values[i], keys.type);

		cache->next_position[i] = cache->first_position[code];
		cache->first_position[code] = i;
		cache->keys_hash = hash_combine64(cache->keys_hash, keys.nulls[i] ? 0 : sfopt_hash_words(cache->dictionary->table->keys->words, cache->dictionary->table->keys->nwords));
	}
	cache->array = (ArrayType *) array;
	MemoryContextSwitchTo(caller);
}

static void
check_same_keys(const State *state, int nkeys, uint64 hash)
{
	if (state->nkeys != nkeys || state->keys_hash != hash)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the key list of a pivot must be the same for all rows of a group"));
}

static State *
create_state(FunctionCallInfo fcinfo, const Cache *cache, SfoptOperation operation)
{
	Size size = MAXALIGN(offsetof(State, offsets) + cache->nkeys * sizeof(uint32));
	State *state = MemoryContextAllocZero(sfopt_aggregate_memory(fcinfo), size);

	SET_VARSIZE(state, size);
	state->used = size;
	state->keys_hash = cache->keys_hash;
	state->nkeys = cache->nkeys;
	state->spec = (SfoptKernelSpec){.operation = operation};
	if (cache->kernel != NULL)
		state->spec = cache->kernel->spec;
	else if (operation != SFOPT_OP_COUNT)
	{
		state->spec.nargs = 1;
		state->spec.type = get_fn_expr_argtype(fcinfo->flinfo, 2);
		state->spec.collation = sfopt_argument_collation(fcinfo, 2);
	}
	return state;
}

/* The arguments are the state, the key, the value unless counting, and the key list. */
static Datum
step(FunctionCallInfo fcinfo, SfoptOperation operation)
{
	Cache *cache = get_cache(fcinfo);
	SfoptColumn key = {&fcinfo->args[1].value, &fcinfo->args[1].isnull};
	SfoptKernel *kernel;
	State *state;
	Datum code;

	if (PG_ARGISNULL(PG_NARGS() - 1))
		sfopt_check_pivot_keys(NULL, ERROR);
	if (PG_ARGISNULL(0) || cache->array == NULL || !cache->keys_invariant)
	{
		ArrayType *array = PG_GETARG_ARRAYTYPE_P(PG_NARGS() - 1);

		if (cache->array == NULL || VARSIZE(array) != VARSIZE(cache->array) || memcmp(array, cache->array, VARSIZE(array)) != 0)
			index_keys(fcinfo, cache, array);
	}
	state = PG_ARGISNULL(0) ? create_state(fcinfo, cache, operation) : (State *) PG_GETARG_POINTER(0);
	check_same_keys(state, cache->nkeys, cache->keys_hash);
	kernel = get_kernel(fcinfo, cache, &state->spec);

	sfopt_dictionary_encode(cache->dictionary, key, 1, &code);
	for (int position = cache->first_position[code]; position >= 0; position = cache->next_position[position])
	{
		Cell cell;

		load_cell(kernel, state, position, &cell);
		sfopt_kernel_add_row(kernel, cell.data, fcinfo->args + 2);
		state = save_cell(kernel, &cell);
	}
	PG_RETURN_POINTER(state);
}

SFOPT_FUNCTION(sfopt_pivot_count_step)
{
	return step(fcinfo, SFOPT_OP_COUNT);
}

SFOPT_FUNCTION(sfopt_pivot_sum_step)
{
	return step(fcinfo, SFOPT_OP_SUM);
}

SFOPT_FUNCTION(sfopt_pivot_avg_step)
{
	return step(fcinfo, SFOPT_OP_AVG);
}

SFOPT_FUNCTION(sfopt_pivot_min_step)
{
	return step(fcinfo, SFOPT_OP_MIN);
}

SFOPT_FUNCTION(sfopt_pivot_max_step)
{
	return step(fcinfo, SFOPT_OP_MAX);
}

SFOPT_FUNCTION(sfopt_pivot_combine)
{
	State *state = PG_ARGISNULL(0) ? NULL : (State *) PG_GETARG_POINTER(0);
	const State *other = PG_ARGISNULL(1) ? NULL : (State *) PG_GETARG_POINTER(1);
	SfoptKernel *kernel;

	fcinfo->isnull = state == NULL && other == NULL;
	if (other == NULL)
		PG_RETURN_POINTER(state);
	if (state == NULL)
		PG_RETURN_POINTER(copy_state(other, other->used, sfopt_aggregate_memory(fcinfo)));

	kernel = get_kernel(fcinfo, get_cache(fcinfo), &state->spec);
	check_same_keys(state, other->nkeys, other->keys_hash);
	for (int position = 0; position < other->nkeys; position++)
	{
		Cell cell;

		if (piece_at(other, position) == NULL)
			continue;
		load_cell(kernel, state, position, &cell);
		merge_piece(kernel, &cell, piece_at(other, position));
		state = save_cell(kernel, &cell);
	}
	PG_RETURN_POINTER(state);
}

SFOPT_FUNCTION(sfopt_pivot_serialize)
{
	const State *state = (State *) PG_GETARG_POINTER(0);

	PG_RETURN_POINTER(copy_state(state, state->used, CurrentMemoryContext));
}

/* A bytea in a tuple is not aligned for a State. */
SFOPT_FUNCTION(sfopt_pivot_deserialize)
{
	PG_RETURN_POINTER(PG_GETARG_BYTEA_P_COPY(0));
}

SFOPT_FUNCTION(sfopt_pivot_final)
{
	State *state;
	SfoptKernel *kernel;
	SfoptArrayBuilder builder;
	Oid type = get_func_rettype(fcinfo->flinfo->fn_oid);
	bool isnull;
	Datum empty;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	state = (State *) PG_GETARG_POINTER(0);
	kernel = get_kernel(fcinfo, get_cache(fcinfo), &state->spec);
	builder = sfopt_array_builder(get_element_type(IsPolymorphicType(type) ? get_fn_expr_rettype(fcinfo->flinfo) : type), state->nkeys);
	empty = kernel->class->finish(kernel, palloc0(kernel->state_size), &isnull);

	for (int position = 0; position < state->nkeys; position++)
	{
		Cell *cell;

		builder.values[position] = empty;
		builder.nulls[position] = isnull;
		if (piece_at(state, position) == NULL)
			continue;

		/* A result may point into its cell. */
		cell = palloc(sizeof(Cell));
		load_cell(kernel, state, position, cell);
		builder.values[position] = kernel->class->finish(kernel, cell->data, &builder.nulls[position]);
	}
	return sfopt_build_array(&builder);
}
