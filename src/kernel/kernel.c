/*
 * kernel.c
 *	  Choosing and creating kernels, and what they have in common.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "batch/ordinal.h"
#include "kernel/kernel.h"

#define MAX_ROW_ARGS 3

static const SfoptKernelClass *
sum_class(Oid type)
{
	if (sfopt_is_integer_type(type))
		return &sfopt_integer_sum_kernel;
	if (type == FLOAT4OID || type == FLOAT8OID)
		return &sfopt_float_sum_kernel;
	return type == NUMERICOID ? &sfopt_numeric_sum_kernel : NULL;
}

/* Minimum and maximum take a value, perhaps a key to compare instead, and perhaps a number of results. */
static const SfoptKernelClass *
extreme_class(const SfoptKernelSpec *spec)
{
	if (spec->nargs == 1 && spec->type == NUMERICOID)
		return &sfopt_numeric_extreme_kernel;
	if (spec->nargs == 1 && sfopt_ordinal_kind(spec->type) != SFOPT_ORDINAL_NONE)
		return &sfopt_ordinal_extreme_kernel;
	return spec->nargs <= 2 ? &sfopt_best_kernel : &sfopt_top_kernel;
}

/* The kernel that needs none of the aggregate's own functions, or NULL if there is none. */
const SfoptKernelClass *
sfopt_kernel_class(const SfoptKernelSpec *spec)
{
	switch (spec->operation)
	{
		case SFOPT_OP_COUNT:
			return &sfopt_count_kernel;
		case SFOPT_OP_SUM:
		case SFOPT_OP_AVG:
			return sum_class(spec->type);
		case SFOPT_OP_MIN:
		case SFOPT_OP_MAX:
			return extreme_class(spec);
		case SFOPT_OP_MEDIAN:
			return &sfopt_values_kernel;
		default:
			return NULL;
	}
}

/* Only a class that calls stock's functions needs the aggref. */
SfoptKernel *
sfopt_kernel_create(const SfoptKernelClass *class, const SfoptKernelSpec *spec, Aggref *aggref, SfoptKernelHost *host)
{
	SfoptKernel *kernel = palloc(sizeof(SfoptKernel));

	*kernel = (SfoptKernel){class, host, *spec, class->state_size, NULL};
	if (class->prepare != NULL)
		kernel->data = class->prepare(kernel, aggref);
	return kernel;
}

/* Call when the host's states and memory go away. */
void
sfopt_kernel_host_reset(SfoptKernelHost *host)
{
	sfopt_file_close(&host->file);
	memset(&host->slabs, 0, sizeof(host->slabs));
}

void
sfopt_kernel_add_row(SfoptKernel *kernel, void *state, const NullableDatum *args)
{
	char *states[1] = {state};
	SfoptColumn columns[MAX_ROW_ARGS];

	Assert(kernel->spec.nargs <= MAX_ROW_ARGS);
	for (int i = 0; i < kernel->spec.nargs; i++)
		columns[i] = (SfoptColumn){&args[i].value, args[i].isnull ? &args[i].isnull : sfopt_no_nulls};
	kernel->class->add(kernel, (SfoptTargets){states, 0, false}, columns, sfopt_all_rows(1));
}

void
sfopt_kernel_add_one(SfoptKernel *kernel, void *state, Datum value)
{
	NullableDatum args[MAX_ROW_ARGS] = {{value, false}};

	sfopt_kernel_add_row(kernel, state, args);
}

void
sfopt_kernel_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	if (kernel->class->save != NULL)
		kernel->class->save(kernel, state, writer);
	else
		writer->write(writer, state, kernel->state_size);
}

typedef struct Merger
{
	SfoptStateWriter writer;
	SfoptKernel *kernel;
	void *state;
} Merger;

static void
merge_piece(SfoptStateWriter *writer, const void *data, Size size)
{
	Merger *merger = (Merger *) writer;

	merger->kernel->class->merge(merger->kernel, merger->state, memcpy(palloc(size), data, size), size);
}

void
sfopt_kernel_add_state(SfoptKernel *kernel, void *state, void *other)
{
	Merger merger = {{merge_piece}, kernel, state};

	sfopt_kernel_save(kernel, other, &merger.writer);
}

SfoptRepetition
sfopt_repeat_once(const SfoptKernelSpec *spec, Datum value)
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

/* Sets up comparisons by the given operator, or else by the type's "<". */
void
sfopt_prepare_order(SortSupport support, Oid type, Oid order, Oid collation)
{
	if (!OidIsValid(order))
		order = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
	if (!OidIsValid(order))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("could not identify an ordering operator for type %s", format_type_be(type)));
	*support = (SortSupportData){.ssup_cxt = CurrentMemoryContext, .ssup_collation = collation};
	PrepareSortSupportFromOrderingOp(order, support);
}
