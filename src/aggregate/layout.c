/*
 * layout.c
 *	  Giving aggregates their cells, feeds and layers.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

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
	SfoptRouter *router;
	ListCell *cell;

	foreach(cell, layout->routers)
		if (((SfoptRouter *) lfirst(cell))->pivot == pivot)
			return lfirst(cell);

	router = palloc0(sizeof(SfoptRouter));
	router->pivot = pivot;
	router->subject = sfopt_expr_compile(layout->evaluator, pivot->subject, 0);
	router->dictionary = sfopt_dictionary_create(exprType((Node *) pivot->subject), pivot->equality, pivot->collation);
	layout->routers = lappend(layout->routers, router);
	return router;
}

static bool
same_function(const Aggref *a, const Aggref *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return a->aggfnoid == b->aggfnoid && a->inputcollid == b->inputcollid && a->aggvariadic == b->aggvariadic &&
		   equal(a->aggorder, b->aggorder) && equal(a->aggdistinct, b->aggdistinct) &&
		   equal(a->aggdirectargs, b->aggdirectargs);
}

static SfoptFeed *
create_feed(SfoptLayout *layout, const SfoptCall *call)
{
	SfoptFeed *feed = palloc0(sizeof(SfoptFeed));
	Oid input_type = call->args != NIL ? getBaseType(exprType(linitial(call->args))) : InvalidOid;

	feed->call = call;
	feed->kernel = sfopt_kernel_create(call->kernel, call->aggref, input_type, layout->host);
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

		if (feed->call->kernel == call->kernel && same_function(feed->call->aggref, call->aggref) &&
			equal(feed->call->args, call->args) && equal(feed->call->filter, call->filter))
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

/* A cell that sees every row. */
SfoptCell *
sfopt_layout_add_plain(SfoptLayout *layout, const SfoptCall *call)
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

static bool
has_room(const SfoptLayer *layer, List *codes)
{
	ListCell *cell;

	foreach(cell, codes)
		if (lfirst_int(cell) < layer->capacity && layer->cells[lfirst_int(cell)] != NULL)
			return false;
	return true;
}

/* A cell that sees the rows whose subject has one of these codes. */
SfoptCell *
sfopt_layout_add_routed(SfoptLayout *layout, SfoptRouter *router, const SfoptCall *call, List *codes)
{
	SfoptCell *cell = create_cell(find_feed(layout, call), list_length(layout->pivot_cells));
	SfoptLayer *layer = NULL;
	ListCell *item;

	layout->pivot_cells = lappend(layout->pivot_cells, cell);
	for (int i = 0; layer == NULL && i < list_length(router->layers); i++)
		if (has_room(list_nth(router->layers, i), codes))
			layer = list_nth(router->layers, i);
	if (layer == NULL)
	{
		layer = palloc0(sizeof(SfoptLayer));
		layer->only_feed = cell->feed;
		router->layers = lappend(router->layers, layer);
	}

	if (layer->only_feed != cell->feed)
		layer->only_feed = NULL;
	extend_layer(layer, router->dictionary->ncodes);
	foreach(item, codes)
		layer->cells[lfirst_int(item)] = cell;
	return cell;
}

static Size
place_cells(List *cells, Size offset)
{
	ListCell *item;

	foreach(item, cells)
	{
		SfoptCell *cell = lfirst(item);

		cell->offset = offset;
		offset += MAXALIGN(cell->kernel->class->state_size);
	}
	return offset;
}

/* Call when all cells are added. */
void
sfopt_layout_finish(SfoptLayout *layout)
{
	ListCell *router;
	ListCell *layer;

	layout->bitmap_offset = place_cells(layout->plain_cells, 0);
	layout->bitmap_words = (list_length(layout->pivot_cells) + 63) / 64;
	layout->zeroed_size = layout->bitmap_offset + layout->bitmap_words * sizeof(uint64);
	layout->state_size = place_cells(layout->pivot_cells, layout->zeroed_size);

	foreach(router, layout->routers)
		foreach(layer, ((SfoptRouter *) lfirst(router))->layers)
			extend_layer(lfirst(layer), ((SfoptRouter *) lfirst(router))->dictionary->ncodes);
}
