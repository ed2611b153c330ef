/*
 * layout.c
 *	  Giving aggregates their cells, feeds and layers.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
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
		if (sfopt_same_pivot(((SfoptRouter *) lfirst(cell))->pivot, pivot))
			return lfirst(cell);

	router = palloc0(sizeof(SfoptRouter));
	router->pivot = pivot;
	router->subject = sfopt_expr_compile(layout->evaluator, pivot->subject, 0);
	router->dictionary = sfopt_dictionary_create(exprType((Node *) pivot->subject), pivot->equality, pivot->collation);
	layout->routers = lappend(layout->routers, router);
	return router;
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

static bool
has_room(const SfoptLayer *layer, List *codes)
{
	ListCell *cell;

	foreach(cell, codes)
		if (lfirst_int(cell) < layer->capacity && layer->cells[lfirst_int(cell)] != NULL)
			return false;
	return true;
}

static SfoptCell *
add_routed_cell(SfoptLayout *layout, SfoptRouter *router, const SfoptCall *call, List *codes)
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

/* Returns false if the constant is NULL, or has no value because the plan is only explained. */
bool
sfopt_layout_evaluate(const SfoptLayout *layout, Expr *constant, Datum *value)
{
	ExprContext *econtext = layout->host->scratch->econtext;
	bool isnull = true;

	if (IsA(constant, Const))
	{
		*value = ((Const *) constant)->constvalue;
		return !((Const *) constant)->constisnull;
	}
	if (!(econtext->ecxt_estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY))
		*value = ExecEvalExpr(ExecInitExpr(constant, NULL), econtext, &isnull);
	return !isnull;
}

static List *
add_code(List *codes, SfoptRouter *router, Datum value, Oid type)
{
	int code = sfopt_dictionary_add(router->dictionary, value, getBaseType(type));

	return code >= 0 ? lappend_int(codes, code) : codes;
}

static List *
codes_of(const SfoptLayout *layout, SfoptRouter *router, const SfoptCall *call)
{
	List *codes = call->matches_null ? list_make1_int(SFOPT_CODE_NULL) : NIL;
	ListCell *item;
	Datum value;

	foreach(item, call->values)
		if (sfopt_layout_evaluate(layout, lfirst(item), &value))
			codes = add_code(codes, router, value, exprType(lfirst(item)));
	foreach(item, call->arrays)
	{
		ArrayType *array;
		ArrayIterator iterator;
		bool isnull;

		if (!sfopt_layout_evaluate(layout, lfirst(item), &value))
			continue;
		array = DatumGetArrayTypeP(value);
		iterator = array_create_iterator(array, 0, NULL);
		while (array_iterate(iterator, &value, &isnull))
			if (!isnull)
				codes = add_code(codes, router, value, ARR_ELEMTYPE(array));
	}
	return codes;
}

/* Adds a cell that sees the rows that the call's pivot gives it, or all rows if it has none. */
SfoptCell *
sfopt_layout_add(SfoptLayout *layout, const SfoptCall *call)
{
	SfoptRouter *router;

	if (call->pivot == NULL)
		return add_plain_cell(layout, call);
	router = sfopt_layout_router(layout, call->pivot);
	return add_routed_cell(layout, router, call, codes_of(layout, router, call));
}

/* A cell that counts the rows of a group, or those that pass a filter. */
SfoptCell *
sfopt_layout_row_count(SfoptLayout *layout, Expr *filter)
{
	if (filter != NULL)
		return sfopt_layout_add(layout, sfopt_count_call(filter));
	if (layout->row_count == NULL)
		layout->row_count = sfopt_layout_add(layout, sfopt_count_call(NULL));
	return layout->row_count;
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
	ListCell *layer;

	layout->bitmap_offset = place_cells(layout->plain_cells, 0);
	layout->bitmap_words = (list_length(layout->pivot_cells) + 63) / 64;
	layout->zeroed_size = layout->bitmap_offset + layout->bitmap_words * sizeof(uint64);
	layout->state_size = place_cells(layout->pivot_cells, layout->zeroed_size);

	foreach(router, layout->routers)
		foreach(layer, ((SfoptRouter *) lfirst(router))->layers)
			extend_layer(lfirst(layer), ((SfoptRouter *) lfirst(router))->dictionary->ncodes);
}
