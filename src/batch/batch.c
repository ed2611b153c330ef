/*
 * batch.c
 *	  Selections and per-batch memory.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "executor/executor.h"
#include "utils/memutils.h"

#include "batch/batch.h"

/* Batches are sized so that their scratch memory stays near this. */
#define SCRATCH_TARGET ((Size) 1024 * 1024)

/* Nothing is known about the first rows, so start with few. */
#define FIRST_ROW_LIMIT 32

const bool sfopt_no_nulls[SFOPT_BATCH_ROWS] = {false};
uint16 sfopt_row_numbers[SFOPT_BATCH_ROWS];
const char *sfopt_next_input = (const char *) sfopt_row_numbers;

void
sfopt_batch_init(void)
{
	for (int row = 0; row < SFOPT_BATCH_ROWS; row++)
		sfopt_row_numbers[row] = row;
}

SfoptScratch *
sfopt_scratch_create(EState *estate)
{
	SfoptScratch *scratch = palloc0(sizeof(SfoptScratch));

	scratch->econtext = CreateExprContext(estate);
	scratch->memory = scratch->econtext->ecxt_per_tuple_memory;
	scratch->row_limit = FIRST_ROW_LIMIT;
	return scratch;
}

/* Frees the memory in the middle of a batch's work. */
void
sfopt_scratch_release(SfoptScratch *scratch)
{
	scratch->peak = Max(scratch->peak, MemoryContextMemAllocated(scratch->memory, true));
	MemoryContextReset(scratch->memory);
}

static void
swap_memory(SfoptScratch *scratch)
{
	MemoryContext other = scratch->spare;

	scratch->spare = scratch->memory;
	scratch->memory = scratch->econtext->ecxt_per_tuple_memory = other;
	MemoryContextSwitchTo(other);
}

/* Sets the memory aside, so that what it holds outlasts a release, and makes an empty one current. */
void
sfopt_scratch_nest(SfoptScratch *scratch)
{
	if (scratch->spare == NULL)
		scratch->spare = AllocSetContextCreate(scratch->econtext->ecxt_per_query_memory, "sfopt nested scratch", ALLOCSET_DEFAULT_SIZES);
	swap_memory(scratch);
}

void
sfopt_scratch_unnest(SfoptScratch *scratch)
{
	sfopt_scratch_release(scratch);
	swap_memory(scratch);
}

/* Forgets the last batch, and sizes the next by what that one took. */
void
sfopt_scratch_reset(SfoptScratch *scratch)
{
	sfopt_scratch_release(scratch);
	if (scratch->peak > SCRATCH_TARGET)
		scratch->row_limit = Max(1, (int) (scratch->row_limit * SCRATCH_TARGET / scratch->peak));
	else if (scratch->peak <= SCRATCH_TARGET / 2)
		scratch->row_limit = Min(SFOPT_BATCH_ROWS, scratch->row_limit * 2);
	scratch->peak = 0;
}

/* How many of the first rows, at least one, a batch can take if it has to detoast them. */
int
sfopt_rows_within_bulk(SfoptColumn varlenas, int nrows)
{
	Size bulk = 0;

	for (int row = 0; row < nrows; row++)
		if (!varlenas.nulls[row] && unlikely(!sfopt_is_inline(DatumGetPointer(varlenas.values[row]))) &&
			(bulk += toast_raw_datum_size(varlenas.values[row])) > SCRATCH_TARGET)
			return row + 1;
	return nrows;
}

/* The rows that are not in subset.  out may be the storage of rows. */
SfoptSelection
sfopt_selection_minus(SfoptSelection rows, SfoptSelection subset, uint16 *out)
{
	bool drop[SFOPT_BATCH_ROWS] = {false};

	sfopt_foreach_row(row, subset)
		drop[row] = true;
	return sfopt_select_nulls((SfoptColumn){NULL, drop}, false, rows, out);
}

/* The rows that are NULL, or those that are not.  out may be the storage of rows. */
SfoptSelection
sfopt_select_nulls(SfoptColumn column, bool isnull, SfoptSelection rows, uint16 *out)
{
	int count = 0;

	if (!sfopt_has_nulls(column))
		return isnull ? (SfoptSelection){0, out} : rows;

	sfopt_foreach_row(row, rows)
	{
		out[count] = row;
		count += column.nulls[row] == isnull;
	}
	return (SfoptSelection){count, out};
}

/* A column of just the selected rows, in the current context. */
SfoptColumn
sfopt_gather_column(SfoptColumn column, SfoptSelection rows)
{
	Datum *values = palloc(rows.count * sizeof(Datum));
	bool *nulls;

	for (int i = 0; i < rows.count; i++)
		values[i] = column.values[rows.rows[i]];
	if (!sfopt_has_nulls(column))
		return (SfoptColumn){values, sfopt_no_nulls};

	nulls = palloc(rows.count);
	for (int i = 0; i < rows.count; i++)
		nulls[i] = column.nulls[rows.rows[i]];
	return (SfoptColumn){values, nulls};
}
