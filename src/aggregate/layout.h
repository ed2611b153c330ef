/*
 * layout.h
 *	  Where the aggregates of a group keep their states, and how rows reach them.
 *
 * A group's state is
 *
 *		plain cells | one bit for each pivot cell | pivot cells
 *
 * Only the first two parts start as zeros.  A pivot cell is cleared when its bit
 * is set, so the work for a group follows its rows and not the number of cells.
 */
#ifndef SFOPT_LAYOUT_H
#define SFOPT_LAYOUT_H

#include "aggregate/router.h"

/* One computation over a batch, for one plain cell or for many pivot cells. */
typedef struct SfoptFeed
{
	const SfoptCall *call; /* the first that it serves */
	SfoptKernel *kernel;
	SfoptFilter *filter;
	List *args;	   /* of SfoptExpr */
	int first_row; /* while a batch is routed */
} SfoptFeed;

struct SfoptCell
{
	SfoptFeed *feed;
	SfoptKernel *kernel;
	uint32 offset;
	int bit; /* -1 for a plain cell */
};

/* Sends each code of a pivot to at most one cell.  Overlapping cells take further layers. */
typedef struct SfoptLayer
{
	int capacity;
	SfoptCell **cells;	  /* by code; NULL for none */
	SfoptFeed *only_feed; /* if all of its cells have the same */
} SfoptLayer;

typedef struct SfoptLayout
{
	SfoptKernelHost *host;
	SfoptEvaluator *evaluator;
	Bitmapset *columns; /* of the child, that the feeds read */
	List *feeds;
	List *routers;
	List *plain_cells;
	List *pivot_cells;	/* by bit */
	List *shared_cells; /* the plain cells that several results use */
	int max_args;

	/* Set by sfopt_layout_finish(). */
	Size bitmap_offset;
	int bitmap_words;
	Size zeroed_size;
	Size state_size;
} SfoptLayout;

extern SfoptLayout *sfopt_layout_create(SfoptKernelHost *host, SfoptEvaluator *evaluator);
extern SfoptRouter *sfopt_layout_router(SfoptLayout *layout, const SfoptPivot *pivot);
extern SfoptCell *sfopt_layout_add(SfoptLayout *layout, const SfoptCall *call);
extern SfoptCell *sfopt_layout_row_count(SfoptLayout *layout, Expr *filter);
extern SfoptCell *sfopt_layout_share(SfoptLayout *layout, const SfoptCall *call);
extern void sfopt_layout_finish(SfoptLayout *layout);

/* routing.c */
extern void sfopt_route_rows(const SfoptLayout *layout, const SfoptBatch *batch, const SfoptColumn *codes,
							 SfoptSelection rows, char **states, bool one_group);

static inline uint64 *
sfopt_cell_bitmap(const SfoptLayout *layout, char *state)
{
	return (uint64 *) (state + layout->bitmap_offset);
}

static inline bool
sfopt_cell_is_used(const SfoptLayout *layout, char *state, const SfoptCell *cell)
{
	return cell->bit < 0 || ((sfopt_cell_bitmap(layout, state)[cell->bit / 64] >> (cell->bit % 64)) & 1) != 0;
}

/* A cell's state within a group's, ready for use. */
static inline void *
sfopt_cell_state(const SfoptLayout *layout, char *state, const SfoptCell *cell)
{
	if (!sfopt_cell_is_used(layout, state, cell))
	{
		sfopt_cell_bitmap(layout, state)[cell->bit / 64] |= UINT64CONST(1) << (cell->bit % 64);
		memset(state + cell->offset, 0, cell->kernel->state_size);
	}
	return state + cell->offset;
}

/* The value of a cell that counts, if there is one. */
static inline int64
sfopt_cell_count(const SfoptLayout *layout, char *state, const SfoptCell *cell)
{
	return cell != NULL && sfopt_cell_is_used(layout, state, cell) ? *(int64 *) (state + cell->offset) : 0;
}

#endif
