/*
 * compound.c
 *	  majority_ratio and the pivot arrays, made of ordinary cells.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "aggregate/compound.h"
#include "direct/direct.h"

typedef struct Ratio
{
	SfoptCompound base;
	int column;
	const SfoptCell *matches;
	const SfoptCell *rows;
} Ratio;

typedef struct PivotArray
{
	SfoptCompound base;
	int column;
	const SfoptCell *rows;
	ArrayType *keys;
	bool keys_are_valid;
	SfoptArrayBuilder builder;
	List *repeats;	 /* the positions of keys that stand earlier in the list too */
	List *originals; /* and those earlier positions */
} PivotArray;

static void
compute_ratio(SfoptCompound *compound, char *state, Datum *values, bool *nulls)
{
	const Ratio *ratio = (Ratio *) compound;

	values[ratio->column] = sfopt_ratio(sfopt_cell_count(compound->layout, state, ratio->matches),
										sfopt_cell_count(compound->layout, state, ratio->rows), &nulls[ratio->column]);
}

SfoptCompound *
sfopt_add_ratio(SfoptLayout *layout, const SfoptCall *call, int column)
{
	Ratio *ratio = palloc(sizeof(Ratio));

	*ratio = (Ratio){{compute_ratio, layout, NULL}, column, NULL, NULL};
	ratio->matches = sfopt_layout_add(layout, call);
	ratio->rows = sfopt_layout_row_count(layout, call->aggref->aggfilter);
	return &ratio->base;
}

/* As under the stock executor, no rows give NULL, and bad keys matter only if there are rows. */
static void
compute_pivot_array(SfoptCompound *compound, char *state, Datum *values, bool *nulls)
{
	PivotArray *array = (PivotArray *) compound;
	SfoptArrayBuilder *builder = &array->builder;
	ListCell *repeat;
	ListCell *original;

	nulls[array->column] = sfopt_cell_count(compound->layout, state, array->rows) == 0;
	if (nulls[array->column])
		return;
	if (!array->keys_are_valid)
		sfopt_check_pivot_keys(array->keys, ERROR);
	sfopt_results_compute(compound->parts, state, builder->values, builder->nulls);
	forboth(repeat, array->repeats, original, array->originals)
	{
		builder->values[lfirst_int(repeat)] = builder->values[lfirst_int(original)];
		builder->nulls[lfirst_int(repeat)] = builder->nulls[lfirst_int(original)];
	}
	values[array->column] = sfopt_build_array(builder);
}

/* Equal keys share a cell, as each further one would cost another pass over every batch. */
static void
add_cells(PivotArray *array, const SfoptCall *call, SfoptPivot *pivot, const SfoptPivotKeys *keys)
{
	SfoptDictionary *dictionary = sfopt_layout_router(array->base.layout, pivot)->dictionary;
	Size size = (dictionary->ncodes + keys->count) * sizeof(int);
	int *positions = memset(palloc(size), -1, size);

	for (int i = 0; i < keys->count; i++)
	{
		int code = keys->nulls[i] ? SFOPT_CODE_NULL : sfopt_dictionary_add(dictionary, keys->values[i], keys->type);
		SfoptCall *cell;

		CHECK_FOR_INTERRUPTS();
		if (positions[code] >= 0)
		{
			array->repeats = lappend_int(array->repeats, i);
			array->originals = lappend_int(array->originals, positions[code]);
			continue;
		}
		positions[code] = i;
		cell = sfopt_copy_call(call);
		cell->pivot = pivot;
		cell->matches_null = keys->nulls[i];
		cell->values = list_make1(makeConst(keys->type, -1, InvalidOid, keys->length, keys->values[i], keys->nulls[i], keys->by_value));
		sfopt_results_add(array->base.parts, cell, i);
	}
	pfree(positions);
}

SfoptCompound *
sfopt_add_pivot_array(SfoptLayout *layout, const SfoptCall *call, int column)
{
	PivotArray *array = palloc0(sizeof(PivotArray));
	SfoptPivot *pivot = palloc0(sizeof(SfoptPivot));
	SfoptPivotKeys keys = {0};
	Datum list;

	if (sfopt_evaluate_constant(layout->evaluator, call->keys, &list))
		array->keys = DatumGetArrayTypePCopy(list);
	array->keys_are_valid = sfopt_check_pivot_keys(array->keys, DEBUG2);
	if (array->keys_are_valid)
		keys = sfopt_read_pivot_keys(array->keys);
	array->base = (SfoptCompound){compute_pivot_array, layout, sfopt_results_create(layout, keys.count)};
	array->column = column;
	array->rows = sfopt_layout_row_count(layout, call->filter);
	array->builder = sfopt_array_builder(get_element_type(call->aggref->aggtype), keys.count);

	pivot->subject = linitial_node(TargetEntry, call->aggref->args)->expr;
	pivot->equality = keys.equality;
	pivot->collation = exprCollation((Node *) pivot->subject);
	if (keys.count > 0)
		add_cells(array, call, pivot, &keys);
	return &array->base;
}
