/*
 * kernel.c
 *	  Choosing the kernel for an aggregate.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "aggregate/kernel.h"
#include "aggregate/stock.h"
#include "batch/ordinal.h"

/* For a built-in min or max of an ordinal type, SFOPT_LESS or SFOPT_GREATER.  Else zero. */
int
sfopt_extreme_direction(Oid aggregate)
{
	Oid sortop = aggregate < FirstGenbkiObjectId ? sfopt_aggregate_form(aggregate).aggsortop : InvalidOid;
	SfoptOrdinalKind kinds[2];

	return OidIsValid(sortop) ? sfopt_ordinal_comparison(sortop, &kinds[0], &kinds[1]) : 0;
}

/* Can states be saved and merged by the aggregate's own functions, and are they smaller than their input? */
static bool
merges_well(const Aggref *aggref)
{
	FormData_pg_aggregate form = sfopt_aggregate_form(aggref->aggfnoid);

	switch (aggref->aggfnoid)
	{
		case F_ARRAY_AGG_ANYARRAY:
		case F_ARRAY_AGG_ANYNONARRAY:
		case F_STRING_AGG_BYTEA_BYTEA:
		case F_STRING_AGG_TEXT_TEXT:
			return false;
		default:
			break;
	}
	if (!OidIsValid(form.aggcombinefn) || func_parallel(aggref->aggfnoid) != PROPARALLEL_SAFE)
		return false;
	if (aggref->aggtranstype == INTERNALOID)
		return OidIsValid(form.aggserialfn) && OidIsValid(form.aggdeserialfn);
	return aggref->aggtranstype != RECORDOID && aggref->aggtranstype != RECORDARRAYOID;
}

/* NULL if only stock can run the aggregate. */
const SfoptKernelClass *
sfopt_choose_kernel(const Aggref *aggref)
{
	if (aggref->aggkind != AGGKIND_NORMAL)
		return NULL;
	if (aggref->aggorder != NIL || aggref->aggdistinct != NIL)
		return &sfopt_deferred_kernel;

	switch (aggref->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return &sfopt_count_kernel;
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
			return &sfopt_integer_sum_kernel;
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
		case F_SUM_FLOAT4:
		case F_SUM_FLOAT8:
			return &sfopt_float_sum_kernel;
		case F_AVG_NUMERIC:
		case F_SUM_NUMERIC:
			return &sfopt_numeric_sum_kernel;
		case F_MAX_NUMERIC:
		case F_MIN_NUMERIC:
			return &sfopt_numeric_extreme_kernel;
		default:
			break;
	}
	if (sfopt_extreme_direction(aggref->aggfnoid) != 0)
		return &sfopt_ordinal_extreme_kernel;
	return merges_well(aggref) ? &sfopt_stock_kernel : &sfopt_deferred_kernel;
}

/* Is a row whose first argument is NULL as good as no row? */
bool
sfopt_ignores_nulls(const Aggref *aggref)
{
	Oid transition = sfopt_aggregate_form(aggref->aggfnoid).aggtransfn;

	switch (transition)
	{
		case F_BYTEA_STRING_AGG_TRANSFN:
		case F_INT2_ACCUM:
		case F_INT2_SUM:
		case F_INT4_ACCUM:
		case F_INT4_SUM:
		case F_INT8_ACCUM:
		case F_INT8_AVG_ACCUM:
		case F_NUMERIC_ACCUM:
		case F_NUMERIC_AVG_ACCUM:
		case F_STRING_AGG_TRANSFN:
			return true;
		default:
			return func_strict(transition) || aggref->aggfnoid == F_AVG_INTERVAL || aggref->aggfnoid == F_SUM_INTERVAL;
	}
}

/* aggref is NULL for a value that the node needs only for itself. */
SfoptKernel *
sfopt_kernel_create(const SfoptKernelClass *class, Aggref *aggref, Oid input_type, SfoptKernelHost *host)
{
	SfoptKernel *kernel = palloc(sizeof(SfoptKernel));

	*kernel = (SfoptKernel){class, host, aggref != NULL ? aggref->aggfnoid : InvalidOid, input_type, NULL};
	if (class->prepare != NULL)
		kernel->data = class->prepare(kernel, aggref);
	return kernel;
}

void
sfopt_kernel_add_one(SfoptKernel *kernel, void *state, Datum value)
{
	char *states[1] = {state};
	SfoptColumn column = {&value, sfopt_no_nulls};

	kernel->class->add(kernel, (SfoptTargets){states, 0, true}, &column, sfopt_all_rows(1));
}

void
sfopt_kernel_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	if (kernel->class->save != NULL)
		kernel->class->save(kernel, state, writer);
	else
		writer->write(writer, state, kernel->class->state_size);
}

SfoptRepetition
sfopt_repeat_once(const Aggref *aggref, Datum value)
{
	return SFOPT_REPEAT_ONCE;
}

/* Saves a value as one piece. */
void
sfopt_write_datum(SfoptStateWriter *writer, Datum value, bool by_value, int16 length)
{
	if (by_value)
	{
		writer->write(writer, &value, sizeof(value));
		return;
	}
	if (length == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	writer->write(writer, DatumGetPointer(value), datumGetSize(value, false, length));
}

/* A by-reference result points into the piece. */
Datum
sfopt_read_datum(const void *piece, bool by_value)
{
	return by_value ? *(const Datum *) piece : PointerGetDatum(piece);
}
