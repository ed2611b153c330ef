/*
 * pick.c
 *	  Kernels that pick one of their inputs: min and max of ordinal types, and
 *	  the first value, for a column that the group key determines.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "kernel/kernel.h"
#include "batch/ordinal.h"

typedef struct Extreme
{
	uint64 score; /* the highest wins, and none is below zero */
	Datum value;
	bool found;
} Extreme;

/* As in stock, the later of two equal values wins: they can be 0 and -0. */
static inline void
challenge(Extreme *state, uint64 score, Datum value)
{
	uint64 wins = -(uint64) (score >= state->score);

	state->score ^= (state->score ^ score) & wins;
	state->value ^= (state->value ^ value) & wins;
	state->found = true;
}

static void
extreme_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	uint64 flip = kernel->spec.operation == SFOPT_OP_MAX ? (uint64) PG_INT64_MIN : PG_INT64_MAX;
	const Datum *values = args[0].values;
	uint16 row_storage[SFOPT_BATCH_ROWS];
	int64 ordinal_storage[SFOPT_BATCH_ROWS];
	const int64 *ordinals;

	rows = sfopt_select_nulls(args[0], false, rows, row_storage);
	ordinals = sfopt_ordinals(sfopt_ordinal_kind(kernel->spec.type), values, rows, ordinal_storage);
	if (targets.all_same && rows.count > 0)
	{
		Extreme best = {0};

		sfopt_foreach_row(row, rows)
			challenge(&best, ordinals[row] ^ flip, values[row]);
		challenge(sfopt_target(targets, rows.rows[0]), best.score, best.value);
		return;
	}
	sfopt_foreach_row(row, rows)
		challenge(sfopt_target(targets, row), ordinals[row] ^ flip, values[row]);
}

static void
extreme_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	const Extreme *other = piece;

	if (other->found)
		challenge(state, other->score, other->value);
}

static Datum
extreme_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	*isnull = !((Extreme *) state)->found;
	return ((Extreme *) state)->value;
}

const SfoptKernelClass sfopt_ordinal_extreme_kernel = {
	.state_size = sizeof(Extreme),
	.add = extreme_add,
	.repetition = sfopt_repeat_once,
	.merge = extreme_merge,
	.finish = extreme_finish,
};

typedef struct First
{
	Datum value;
	bool found;
} First;

typedef struct Storage
{
	int16 length;
	bool by_value;
} Storage;

static void *
first_prepare(SfoptKernel *kernel, Aggref *aggref)
{
	Storage *storage = palloc(sizeof(Storage));

	get_typlenbyval(kernel->spec.type, &storage->length, &storage->by_value);
	return storage;
}

/* All rows of a group have the same value, so a NULL can count as none. */
static void
first_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	const Storage *storage = kernel->data;
	MemoryContext caller = MemoryContextSwitchTo(kernel->host->memory);

	sfopt_foreach_row(row, rows)
	{
		First *state = sfopt_target(targets, row);

		if (!state->found && !args[0].nulls[row])
			*state = (First){datumCopy(args[0].values[row], storage->by_value, storage->length), true};
	}
	MemoryContextSwitchTo(caller);
}

static void
first_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	const Storage *storage = kernel->data;

	if (((First *) state)->found)
		sfopt_write_datum(writer, ((First *) state)->value, storage->by_value, storage->length);
}

static void
first_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	sfopt_kernel_add_one(kernel, state, sfopt_read_datum(piece, ((Storage *) kernel->data)->by_value));
}

static Datum
first_finish(SfoptKernel *kernel, void *state, bool *isnull)
{
	*isnull = !((First *) state)->found;
	return ((First *) state)->value;
}

const SfoptKernelClass sfopt_first_kernel = {
	.state_size = sizeof(First),
	.prepare = first_prepare,
	.add = first_add,
	.save = first_save,
	.merge = first_merge,
	.finish = first_finish,
};
