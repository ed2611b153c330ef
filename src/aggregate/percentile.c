/*
 * percentile.c
 *	  percentile_cont, percentile_disc, mode and sfopt.median.
 *
 * All percentiles of one input share a cell.  For a group they first say which
 * ranks they need, and the kernel then selects all of those at once.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "aggregate/compound.h"
#include "kernel/values.h"

/* Calls that can share a cell stand close together, and searching all would be quadratic. */
#define RECENT_COMPOUNDS 64

/* Where a fraction falls: at the first rank, or between it and the second. */
typedef struct Position
{
	int64 first;
	int64 second;
	float8 proportion;
} Position;

typedef struct Percentile
{
	const SfoptCall *call;
	int column;
	ExprState *fraction; /* NULL for a mode or a median */
	bool is_array;
	Oid type; /* of one result */
	int16 length;
	bool by_value;
	char alignment;

	/* For the current group. */
	ArrayType *array;
	int nfractions;
	Datum *fractions;
	bool *nulls;
} Percentile;

typedef struct Percentiles
{
	SfoptCompound base;
	const SfoptCell *cell;
	List *members;
} Percentiles;

/* The selected values of a group. */
typedef struct Selected
{
	int64 count; /* of all its values */
	int nranks;
	int64 *ranks;
	Datum *values;
} Selected;

static Position
locate(const SfoptCall *call, float8 fraction, int64 count)
{
	Position position = {0};

	if (call->form == SFOPT_FORM_CONTINUOUS)
	{
		float8 exact = fraction * (float8) (count - 1);

		position = (Position){(int64) floor(exact), (int64) ceil(exact), exact - floor(exact)};
	}
	else
		position.first = position.second = Max(1, (int64) ceil(fraction * (float8) count)) - 1;
	if (call->descending)
		position = (Position){count - 1 - position.first, count - 1 - position.second, position.proportion};
	return position;
}

/* Sets the fractions, of which there are none if the result is NULL.  Raises errors where stock does. */
static void
evaluate_fractions(Percentile *percentile, ExprContext *econtext, int64 count)
{
	bool isnull;
	Datum value = ExecEvalExpr(percentile->fraction, econtext, &isnull);

	percentile->nfractions = 0;
	percentile->array = NULL;
	if (isnull || (percentile->is_array && count == 0))
		return;
	if (percentile->is_array)
	{
		percentile->array = DatumGetArrayTypeP(value);
		deconstruct_array(percentile->array, FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE,
						  &percentile->fractions, &percentile->nulls, &percentile->nfractions);
	}
	else
	{
		percentile->nfractions = 1;
		percentile->fractions = memcpy(palloc(sizeof(Datum)), &value, sizeof(Datum));
		percentile->nulls = palloc0(sizeof(bool));
	}

	for (int i = 0; i < percentile->nfractions; i++)
	{
		float8 fraction = DatumGetFloat8(percentile->fractions[i]);

		if (!percentile->nulls[i] && !(fraction >= 0 && fraction <= 1))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("percentile value %g is not between 0 and 1", fraction));
	}
	if (count == 0)
		percentile->nfractions = 0;
}

static int
compare_ranks(const void *a, const void *b)
{
	return sfopt_outcome(*(const int64 *) a, *(const int64 *) b) - SFOPT_EQUAL;
}

static Selected
select_values(const Percentiles *percentiles, void *state)
{
	SfoptKernel *kernel = percentiles->cell->kernel;
	ExprContext *econtext = percentiles->base.layout->evaluator->parent->ps_ExprContext;
	Selected selected = {.count = kernel->class->count(kernel, state)};
	Size nfractions = 0;
	ListCell *item;

	foreach(item, percentiles->members)
	{
		Percentile *percentile = lfirst(item);

		if (percentile->fraction != NULL)
			evaluate_fractions(percentile, econtext, selected.count);
		nfractions += percentile->nfractions;
	}

	selected.ranks = palloc(2 * nfractions * sizeof(int64));
	selected.values = palloc(2 * nfractions * sizeof(Datum));
	foreach(item, percentiles->members)
	{
		const Percentile *percentile = lfirst(item);

		for (int i = 0; i < percentile->nfractions; i++)
		{
			Position position;

			if (percentile->nulls[i])
				continue;
			position = locate(percentile->call, DatumGetFloat8(percentile->fractions[i]), selected.count);
			selected.ranks[selected.nranks++] = position.first;
			selected.ranks[selected.nranks++] = position.second;
		}
	}
	qsort(selected.ranks, selected.nranks, sizeof(int64), compare_ranks);
	if (selected.nranks > 0)
		kernel->class->select(kernel, state, selected.ranks, selected.nranks, selected.values);
	return selected;
}

static Datum
value_at(const Percentile *percentile, const Selected *selected, int64 rank)
{
	const int64 *found = bsearch(&rank, selected->ranks, selected->nranks, sizeof(int64), compare_ranks);
	Datum value = selected->values[found - selected->ranks];

	if (percentile->type == FLOAT8OID && percentile->call->spec.type != FLOAT8OID)
		return Float8GetDatum((float8) DatumGetInt64(value));
	return value;
}

/* Replaces the fractions by their values. */
static Datum
finish_percentile(Percentile *percentile, const Selected *selected, bool *isnull)
{
	const ArrayType *shape = percentile->array;
	Datum *values = percentile->fractions;

	for (int i = 0; i < percentile->nfractions; i++)
	{
		Position position;

		if (percentile->nulls[i])
			continue;
		position = locate(percentile->call, DatumGetFloat8(values[i]), selected->count);
		values[i] = value_at(percentile, selected, position.first);
		if (position.second != position.first)
			values[i] = sfopt_interpolate(percentile->type, values[i], value_at(percentile, selected, position.second),
										  position.proportion);
	}

	*isnull = shape == NULL && percentile->nfractions == 0;
	if (shape == NULL)
		return *isnull ? 0 : values[0];
	return PointerGetDatum(construct_md_array(values, percentile->nulls, ARR_NDIM(shape), ARR_DIMS(shape), ARR_LBOUND(shape),
											  percentile->type, percentile->length, percentile->by_value, percentile->alignment));
}

static void
compute_percentiles(SfoptCompound *compound, char *group, Datum *values, bool *nulls)
{
	const Percentiles *percentiles = (Percentiles *) compound;
	SfoptKernel *kernel = percentiles->cell->kernel;
	void *state = sfopt_cell_state(compound->layout, group, percentiles->cell);
	Selected selected = select_values(percentiles, state);
	ListCell *item;

	foreach(item, percentiles->members)
	{
		Percentile *percentile = lfirst(item);
		int column = percentile->column;

		if (percentile->call->form == SFOPT_FORM_MODE)
			values[column] = sfopt_values_mode(kernel, state, percentile->call->descending, &nulls[column]);
		else if (percentile->call->form == SFOPT_FORM_MEDIAN)
			values[column] = sfopt_median_finish(kernel, state, &nulls[column]);
		else
			values[column] = finish_percentile(percentile, &selected, &nulls[column]);
	}
}

static Percentiles *
find_shared(List *compounds, const SfoptCall *call)
{
	for (int i = list_length(compounds) - 1; i >= Max(0, list_length(compounds) - RECENT_COMPOUNDS); i--)
	{
		Percentiles *percentiles = list_nth(compounds, i);
		const SfoptCall *other;

		if (percentiles->base.compute != compute_percentiles)
			continue;
		other = ((Percentile *) linitial(percentiles->members))->call;
		if (sfopt_same_computation(other, call) && sfopt_same_route(other, call))
			return percentiles;
	}
	return NULL;
}

/* Adds a call to the compound that has its input, or to a new one. */
List *
sfopt_add_percentile(List *compounds, SfoptLayout *layout, const SfoptCall *call, int column)
{
	Percentiles *percentiles = find_shared(compounds, call);
	Percentile *percentile = palloc0(sizeof(Percentile));

	percentile->call = call;
	percentile->column = column;
	if (call->aggref->aggdirectargs != NIL)
	{
		Expr *fraction = linitial(call->aggref->aggdirectargs);

		percentile->fraction = ExecInitExpr(fraction, layout->evaluator->parent);
		percentile->is_array = type_is_array_domain(exprType((Node *) fraction));
		percentile->type = percentile->is_array ? get_element_type(call->aggref->aggtype) : call->aggref->aggtype;
		get_typlenbyvalalign(percentile->type, &percentile->length, &percentile->by_value, &percentile->alignment);
	}

	if (percentiles == NULL)
	{
		percentiles = palloc(sizeof(Percentiles));
		*percentiles = (Percentiles){{compute_percentiles, layout, NULL}, sfopt_layout_add(layout, call), NIL};
		compounds = lappend(compounds, percentiles);
	}
	percentiles->members = lappend(percentiles->members, percentile);
	return compounds;
}

void
sfopt_explain_percentiles(List *compounds, ExplainState *es)
{
	int nkept = 0;
	int ncounted = 0;
	ListCell *item;

	foreach(item, compounds)
	{
		const Percentiles *percentiles = lfirst(item);

		if (percentiles->base.compute != compute_percentiles)
			continue;
		nkept += percentiles->cell->kernel->class == &sfopt_values_kernel;
		ncounted += percentiles->cell->kernel->class == &sfopt_buckets_kernel;
	}
	if (nkept > 0)
		ExplainPropertyInteger("Percentile Inputs Kept", NULL, nkept, es);
	if (ncounted > 0)
		ExplainPropertyInteger("Percentile Inputs Counted", NULL, ncounted, es);
}
