/*
 * batch.h
 *	  Column batches, the form in which rows travel inside sfopt's nodes.
 */
#ifndef SFOPT_BATCH_H
#define SFOPT_BATCH_H

#include "nodes/execnodes.h"

#include "compat.h"

#define SFOPT_BATCH_ROWS 1024

/* A view of one column.  The value of a NULL row is undefined. */
typedef struct SfoptColumn
{
	const Datum *values;
	const bool *nulls; /* sfopt_no_nulls, if it is known that there are none */
} SfoptColumn;

/* Storage for one column. */
typedef struct SfoptVector
{
	Datum values[SFOPT_BATCH_ROWS];
	bool nulls[SFOPT_BATCH_ROWS];
} SfoptVector;

/* Only the columns that the reader asked for are filled in. */
typedef struct SfoptBatch
{
	int nrows;
	SfoptColumn *columns;
} SfoptBatch;

/* Some rows of a batch, in ascending order. */
typedef struct SfoptSelection
{
	int count;
	const uint16 *rows;
} SfoptSelection;

/*
 * Memory that lasts for one batch, shared by all stages of a node.  Detoasted
 * values and function results pile up in it, so batches shrink when their rows
 * turn out to be large.
 */
typedef struct SfoptScratch
{
	ExprContext *econtext;
	MemoryContext memory;
	int row_limit;		 /* the most rows that the next batch may have */
	Size peak;			 /* since the last batch began */
	MemoryContext spare; /* takes the place of memory while that is set aside */
} SfoptScratch;

extern const bool sfopt_no_nulls[SFOPT_BATCH_ROWS];
extern uint16 sfopt_row_numbers[SFOPT_BATCH_ROWS];

/*
 * Where the heap reader's next batch probably lies.  Memory delivers only a few
 * lines at once, so a loop that waits for none asks for one of these with each
 * row.  A wrong or stale address costs nothing but the gain.
 */
extern const char *sfopt_next_input;

#define sfopt_prefetch_input(start, row) __builtin_prefetch((const void *) ((uintptr_t) (start) + (Size) (row) *64), 0, 2)

extern void sfopt_batch_init(void);
extern SfoptScratch *sfopt_scratch_create(EState *estate);
extern void sfopt_scratch_release(SfoptScratch *scratch);
extern void sfopt_scratch_nest(SfoptScratch *scratch);
extern void sfopt_scratch_unnest(SfoptScratch *scratch);
extern void sfopt_scratch_reset(SfoptScratch *scratch);
extern int sfopt_rows_within_bulk(SfoptColumn varlenas, int nrows);
extern SfoptSelection sfopt_selection_minus(SfoptSelection rows, SfoptSelection subset, uint16 *out);
extern SfoptSelection sfopt_select_nulls(SfoptColumn column, bool isnull, SfoptSelection rows, uint16 *out);
extern SfoptColumn sfopt_gather_column(SfoptColumn column, SfoptSelection rows);

#define sfopt_foreach_row(row, selection) \
	for (int row##_index = 0, row = 0; \
		 row##_index < (selection).count && ((row) = (selection).rows[row##_index], true); \
		 row##_index++)

static inline SfoptSelection
sfopt_all_rows(int nrows)
{
	return (SfoptSelection){nrows, sfopt_row_numbers};
}

static inline bool
sfopt_has_nulls(SfoptColumn column)
{
	return column.nulls != sfopt_no_nulls;
}

static inline SfoptColumn
sfopt_vector_column(const SfoptVector *vector, bool has_nulls)
{
	return (SfoptColumn){vector->values, has_nulls ? vector->nulls : sfopt_no_nulls};
}

/* Are the bytes of this varlena right here, uncompressed? */
static inline bool
sfopt_is_inline(const void *varlena)
{
	return !VARATT_IS_EXTERNAL(varlena) && !VARATT_IS_COMPRESSED(varlena);
}

/* Copies 1 to 16 bytes into two zero-padded words. */
static pg_attribute_always_inline void
sfopt_load_padded(const char *bytes, Size size, uint64 *words)
{
#ifdef WORDS_BIGENDIAN
	words[0] = words[1] = 0;
	memcpy(words, bytes, size);
#else
	/* Two overlapping loads cover a range of sizes without reading past the end. */
	if (size >= 8)
	{
		uint64 tail;

		memcpy(&words[0], bytes, 8);
		memcpy(&tail, bytes + size - 8, 8);
		words[1] = tail >> (4 * (16 - size)) >> (4 * (16 - size));
	}
	else if (size >= 4)
	{
		uint32 head;
		uint32 tail;

		memcpy(&head, bytes, 4);
		memcpy(&tail, bytes + size - 4, 4);
		words[0] = head | (uint64) tail << (8 * (size - 4));
		words[1] = 0;
	}
	else
	{
		words[0] = (uint8) bytes[0] | (uint64) (uint8) bytes[size / 2] << (8 * (size / 2)) |
				   (uint64) (uint8) bytes[size - 1] << (8 * (size - 1));
		words[1] = 0;
	}
#endif
}

#endif
