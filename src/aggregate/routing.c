/*
 * routing.c
 *	  Taking the rows of a batch to the cells that they feed.
 *
 * A row costs one step for each cell that it reaches, however many others
 * there are.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "aggregate/layout.h"

/* Most pivots have so few layers that dropping rows between them would not pay. */
#define LAYERS_PER_CHECK 4

typedef struct Routing
{
	const SfoptLayout *layout;
	const SfoptBatch *batch;
	SfoptColumn *args;
	char **states; /* of the rows' groups */
} Routing;

/* Returns the rows that pass a feed's filter, with their arguments computed. */
static SfoptSelection
evaluate_feed(const Routing *routing, const SfoptFeed *feed, SfoptSelection rows, uint16 *out)
{
	CHECK_FOR_INTERRUPTS();
	rows = sfopt_filter_apply(feed->filter, routing->batch, rows, out);
	if (rows.count > 0)
		sfopt_expr_evaluate_list(feed->args, routing->batch, rows, routing->args);
	return rows;
}

/* Finds each row's cell in its group, and clears the cells that are new. */
static pg_attribute_always_inline void
open_cells(const Routing *routing, SfoptCell *const *cells, SfoptSelection rows, Size size, char **targets)
{
	Size bitmap_offset = routing->layout->bitmap_offset;

	sfopt_foreach_row(row, rows)
	{
		char *state = routing->states[row];
		uint32 bit = cells[row]->bit;
		uint64 *word = (uint64 *) (state + bitmap_offset) + bit / 64;
		uint64 mask = UINT64CONST(1) << (bit % 64);
		uint64 unused[8];

		/* Clearing something else instead saves a branch that would be hard to predict. */
		targets[row] = state + cells[row]->offset;
		if (size <= sizeof(unused))
			memset((*word & mask) ? (char *) unused : targets[row], 0, size);
		else if (!(*word & mask))
			memset(targets[row], 0, size);
		*word |= mask;
	}
}

static void
feed_cells(const Routing *routing, const SfoptFeed *feed, SfoptCell *const *cells, SfoptSelection rows)
{
	Size size = feed->kernel->state_size;
	uint16 storage[SFOPT_BATCH_ROWS];
	char *targets[SFOPT_BATCH_ROWS];

	rows = evaluate_feed(routing, feed, rows, storage);
	if (rows.count == 0)
		return;
	if (size == 8)
		open_cells(routing, cells, rows, 8, targets);
	else if (size == 24)
		open_cells(routing, cells, rows, 24, targets);
	else if (size == 32)
		open_cells(routing, cells, rows, 32, targets);
	else
		open_cells(routing, cells, rows, size, targets);
	feed->kernel->class->add(feed->kernel, (SfoptTargets){targets, 0, false}, routing->args, rows);
}

/* Chains the rows of each feed together, and then runs the feeds that got any. */
static void
feed_mixed_cells(const Routing *routing, SfoptCell *const *cells, SfoptSelection rows)
{
	SfoptFeed *feeds[SFOPT_BATCH_ROWS];
	int16 next_row[SFOPT_BATCH_ROWS];
	uint16 storage[SFOPT_BATCH_ROWS];
	int nfeeds = 0;

	for (int i = rows.count - 1; i >= 0; i--)
	{
		SfoptFeed *feed = cells[rows.rows[i]]->feed;

		feeds[nfeeds] = feed;
		nfeeds += feed->first_row < 0;
		next_row[rows.rows[i]] = (int16) feed->first_row;
		feed->first_row = rows.rows[i];
	}
	for (int i = 0; i < nfeeds; i++)
	{
		int count = 0;

		for (int row = feeds[i]->first_row; row >= 0; row = next_row[row])
			storage[count++] = row;
		feeds[i]->first_row = -1;
		feed_cells(routing, feeds[i], cells, (SfoptSelection){count, storage});
	}
}

static void
route_layer(const Routing *routing, const SfoptLayer *layer, const Datum *codes, SfoptSelection rows)
{
	SfoptCell *cells[SFOPT_BATCH_ROWS];
	uint16 storage[SFOPT_BATCH_ROWS];
	int count = 0;

	sfopt_foreach_row(row, rows)
	{
		cells[row] = codes[row] < (Datum) layer->capacity ? layer->cells[codes[row]] : NULL;
		storage[count] = row;
		count += cells[row] != NULL;
	}
	if (layer->only_feed != NULL)
		feed_cells(routing, layer->only_feed, cells, (SfoptSelection){count, storage});
	else
		feed_mixed_cells(routing, cells, (SfoptSelection){count, storage});
}

/* A row leaves once it has passed the last layer that has a cell for its code. */
static void
route_layers(const Routing *routing, const SfoptRouter *router, const Datum *codes, SfoptSelection rows)
{
	uint16 storage[SFOPT_BATCH_ROWS];

	for (int number = 0; number < list_length(router->layers) && rows.count > 0; number++)
	{
		int count = 0;

		if (number % LAYERS_PER_CHECK == LAYERS_PER_CHECK - 1)
		{
			sfopt_foreach_row(row, rows)
			{
				storage[count] = row;
				count += list_nth_int(router->depths, (int) codes[row]) > number;
			}
			rows = (SfoptSelection){count, storage};
		}
		route_layer(routing, list_nth(router->layers, number), codes, rows);
	}
}

/* batch has the columns of the child, and codes one column for each router. */
void
sfopt_route_rows(const SfoptLayout *layout, const SfoptBatch *batch, const SfoptColumn *codes,
				 SfoptSelection rows, char **states, bool one_group)
{
	Routing routing = {layout, batch, palloc(layout->max_args * sizeof(SfoptColumn)), states};
	uint16 storage[SFOPT_BATCH_ROWS];
	ListCell *item;

	foreach(item, layout->plain_cells)
	{
		const SfoptCell *cell = lfirst(item);
		SfoptSelection passed = evaluate_feed(&routing, cell->feed, rows, storage);

		if (passed.count > 0)
			cell->kernel->class->add(cell->kernel, (SfoptTargets){states, cell->offset, one_group}, routing.args, passed);
	}
	foreach(item, layout->routers)
		route_layers(&routing, lfirst(item), codes[foreach_current_index(item)].values, rows);
}
