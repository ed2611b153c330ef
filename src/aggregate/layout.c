/*
 * layout.c
 *	  Giving aggregates their cells, feeds and layers.
 */
#include "postgres.h"

#include "aggregate/layout.h"

/* Aggregates that can share a feed stand close together, and searching all would be quadratic. */
#define RECENT_FEEDS 64

SfoptLayout *
sfopt_layout_create(SfoptKernelHost *host, SfoptEvaluator *evaluator)
{
	SfoptLayout *layout = palloc0(sizeof(SfoptLayout));

	layout->host = host;
	layout->evaluator = evaluator;
	return layout;
}

SfoptRouter *
sfopt_layout_router(SfoptLayout *layout, const SfoptPivot *pivot)
{
	SfoptRouter *parent;
	ListCell *cell;

	foreach(cell, layout->routers)
		if (sfopt_same_pivot(((SfoptRouter *) lfirst(cell))->pivot, pivot))
			return lfirst(cell);

	parent = pivot->parent != NULL ? sfopt_layout_router(layout, pivot->parent) : NULL;
	layout->routers = lappend(layout->routers, sfopt_router_create(layout->evaluator, pivot, parent));
	return llast(layout->routers);
}

static SfoptFeed *
create_feed(SfoptLayout *layout, const SfoptCall *call)
{
	SfoptFeed *feed = palloc0(sizeof(SfoptFeed));

	feed->call = call;
	feed->kernel = sfopt_kernel_create(call->kernel, &call->spec, call->aggref, layout->host);
	feed->filter = sfopt_filter_compile(layout->evaluator, call->filter, 0);
	feed->args = sfopt_expr_compile_list(layout->evaluator, call->args, 0);
	feed->first_row = -1;
	layout->columns = sfopt_expr_columns((Node *) list_make2(call->filter, call->args), layout->columns);
	layout->max_args = Max(layout->max_args, list_length(call->args));
	return feed;
}

static SfoptFeed *
find_feed(SfoptLayout *layout, const SfoptCall *call)
{
	int count = list_length(layout->feeds);

	for (int i = count - 1; i >= Max(0, count - RECENT_FEEDS); i--)
	{
		SfoptFeed *feed = list_nth(layout->feeds, i);

		if (sfopt_same_computation(feed->call, call))
			return feed;
	}
	layout->feeds = lappend(layout->feeds, create_feed(layout, call));
	return llast(layout->feeds);
}

static SfoptCell *
create_cell(SfoptFeed *feed, int bit)
{
	SfoptCell *cell = palloc(sizeof(SfoptCell));

	*cell = (SfoptCell){feed, feed->kernel, 0, bit};
	return cell;
}

static SfoptCell *
add_plain_cell(SfoptLayout *layout, const SfoptCall *call)
{
	layout->plain_cells = lappend(layout->plain_cells, create_cell(create_feed(layout, call), -1));
	return llast(layout->plain_cells);
}

static void
extend_layer(SfoptLayer *layer, int ncodes)
{
	int capacity = Max(ncodes, 2 * layer->capacity);
	SfoptCell **cells;

	if (ncodes <= layer->capacity)
		return;
	cells = palloc0(capacity * sizeof(SfoptCell *));
	if (layer->cells != NULL)
	{
		memcpy(cells, layer->cells, layer->capacity * sizeof(SfoptCell *));
		pfree(layer->cells);
	}
	layer->cells = cells;
	layer->capacity = capacity;
}

static void
extend_depths(SfoptRouter *router)
{
	while (list_length(router->depths) < sfopt_router_ncodes(router))
		router->depths = lappend_int(router->depths, 0);
}

static void
place_in_layer(SfoptRouter *router, int number, int code, SfoptCell *cell)
{
	SfoptLayer *layer;

	if (number == list_length(router->layers))
	{
		layer = palloc0(sizeof(SfoptLayer));
		layer->only_feed = cell->feed;
		router->layers = lappend(router->layers, layer);
	}
	layer = list_nth(router->layers, number);
	if (layer->only_feed != cell->feed)
		layer->only_feed = NULL;
	extend_layer(layer, code + 1);
	layer->cells[code] = cell;
	lfirst_int(list_nth_cell(router->depths, code)) = number + 1;
}

static SfoptCell *
add_routed_cell(SfoptLayout *layout, SfoptRouter *router, const SfoptCall *call)
{
	SfoptCell *cell = create_cell(find_feed(layout, call), list_length(layout->pivot_cells));
	List *codes = sfopt_router_codes(router, call);
	int first_layer = 0;
	ListCell *item;

	layout->pivot_cells = lappend(layout->pivot_cells, cell);
	extend_depths(router);

	/* Rows keep their order only within one layer. */
	if (call->kernel->is_stock)
		foreach(item, codes)
			first_layer = Max(first_layer, list_nth_int(router->depths, lfirst_int(item)));
	foreach(item, codes)
		place_in_layer(router, Max(first_layer, list_nth_int(router->depths, lfirst_int(item))), lfirst_int(item), cell);
	list_free(codes);
	return cell;
}

/* Adds a cell that sees the rows that the call's pivot gives it, or all rows if it has none. */
SfoptCell *
sfopt_layout_add(SfoptLayout *layout, const SfoptCall *call)
{
	if (call->pivot == NULL)
		return add_plain_cell(layout, call);
	return add_routed_cell(layout, sfopt_layout_router(layout, call->pivot), call);
}

/* The one cell for all calls like this one, which has no pivot. */
SfoptCell *
sfopt_layout_share(SfoptLayout *layout, const SfoptCall *call)
{
	ListCell *item;

	foreach(item, layout->shared_cells)
		if (sfopt_same_computation(((SfoptCell *) lfirst(item))->feed->call, call))
			return lfirst(item);
	layout->shared_cells = lappend(layout->shared_cells, add_plain_cell(layout, call));
	return llast(layout->shared_cells);
}

/* A cell that counts the rows of a group, or those that pass a filter. */
SfoptCell *
sfopt_layout_row_count(SfoptLayout *layout, Expr *filter)
{
	return sfopt_layout_share(layout, sfopt_count_call(filter));
}

static Size
place_cells(List *cells, Size offset)
{
	ListCell *item;

	foreach(item, cells)
	{
		SfoptCell *cell = lfirst(item);

		cell->offset = offset;
		offset += MAXALIGN(cell->kernel->state_size);
	}
	return offset;
}

/* Call when all cells are added. */
void
sfopt_layout_finish(SfoptLayout *layout)
{
	ListCell *router;

	layout->bitmap_offset = place_cells(layout->plain_cells, 0);
	layout->bitmap_words = (list_length(layout->pivot_cells) + 63) / 64;
	layout->zeroed_size = layout->bitmap_offset + layout->bitmap_words * sizeof(uint64);
	layout->state_size = place_cells(layout->pivot_cells, layout->zeroed_size);

	foreach(router, layout->routers)
		extend_depths(lfirst(router));
}
