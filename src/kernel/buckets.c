/*
 * buckets.c
 *	  The kernel for a percentile that is only compared with thresholds.
 *
 * Its arguments are the value and the thresholds.  These cut the values into
 * buckets: below, at and above each.  All values of a bucket compare alike, so
 * any can stand in for the percentile, and a bucket needs only a count.  Where
 * percentile_cont interpolates between two buckets, it takes the highest value
 * of one and the lowest of the next, so ordinal buckets keep those two.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "batch/ordinal.h"
#include "kernel/kernel.h"

/* The bounds are stored so that zero is the neutral start of a maximum. */
#define SIGN_BIT (UINT64CONST(1) << 63)

typedef struct Bucket
{
	int64 count;
	uint64 highest; /* or, without ordinals, a Datum of any of its values */
	uint64 lowest;
} Bucket;

/* A saved bucket of a type without ordinals.  The value follows. */
typedef struct SavedBucket
{
	int64 number;
	int64 count;
} SavedBucket;

typedef struct Buckets
{
	int nbuckets;
	SfoptOrdinalKind ordinal;
	int16 length;
	bool by_value;
	SortSupportData support;
} Buckets;

static void *
buckets_prepare(SfoptKernel *kernel, Aggref *aggref)
{
	Buckets *buckets = palloc0(sizeof(Buckets));

	buckets->nbuckets = 2 * (kernel->spec.nargs - 1) + 1;
	buckets->ordinal = OidIsValid(kernel->spec.order) ? SFOPT_ORDINAL_NONE : sfopt_ordinal_kind(kernel->spec.type);
	get_typlenbyval(kernel->spec.type, &buckets->length, &buckets->by_value);
	sfopt_prepare_order(&buckets->support, kernel->spec.type, kernel->spec.order, kernel->spec.collation);
	kernel->state_size = buckets->nbuckets * sizeof(Bucket);
	return buckets;
}

static inline void
widen(Bucket *bucket, Bucket other)
{
	bucket->count += other.count;
	bucket->highest = Max(bucket->highest, other.highest);
	bucket->lowest = Max(bucket->lowest, other.lowest);
}

static void
add_sample(SfoptKernel *kernel, Bucket *bucket, Datum value, int64 count)
{
	const Buckets *buckets = kernel->data;

	if (bucket->count == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(kernel->host->memory);

		bucket->highest = datumCopy(value, buckets->by_value, buckets->length);
		MemoryContextSwitchTo(caller);
	}
	bucket->count += count;
}

/* A value's bucket is the number of thresholds that it reaches plus the number that it exceeds. */
static void
buckets_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows)
{
	Buckets *buckets = kernel->data;
	int any_row = rows.rows[0];
	uint16 row_storage[SFOPT_BATCH_ROWS];
	int64 ordinal_storage[SFOPT_BATCH_ROWS];
	uint16 numbers[SFOPT_BATCH_ROWS] = {0};
	const int64 *ordinals = NULL;

	rows = sfopt_select_nulls(args[0], false, rows, row_storage);
	if (buckets->ordinal != SFOPT_ORDINAL_NONE)
		ordinals = sfopt_ordinals(buckets->ordinal, args[0].values, rows, ordinal_storage);

	for (const SfoptColumn *threshold = args + 1; threshold < args + kernel->spec.nargs; threshold++)
	{
		if (threshold->nulls[any_row])
			continue;
		if (ordinals != NULL)
		{
			int64 ordinal = sfopt_ordinal(sfopt_ordinal_kind(kernel->spec.key_type), threshold->values[any_row]);

			sfopt_foreach_row(row, rows)
				numbers[row] += (ordinals[row] >= ordinal) + (ordinals[row] > ordinal);
			continue;
		}
		sfopt_foreach_row(row, rows)
		{
			int order = ApplySortComparator(args[0].values[row], false, threshold->values[any_row], false, &buckets->support);

			numbers[row] += (order >= 0) + (order > 0);
		}
	}

	sfopt_foreach_row(row, rows)
	{
		Bucket *bucket = (Bucket *) sfopt_target(targets, row) + numbers[row];

		if (ordinals != NULL)
			widen(bucket, (Bucket){1, ordinals[row] ^ SIGN_BIT, ordinals[row] ^ ~SIGN_BIT});
		else
			add_sample(kernel, bucket, args[0].values[row], 1);
	}
}

static void
buckets_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer)
{
	const Buckets *buckets = kernel->data;

	if (buckets->ordinal != SFOPT_ORDINAL_NONE)
	{
		writer->write(writer, state, kernel->state_size);
		return;
	}
	for (int i = 0; i < buckets->nbuckets; i++)
	{
		Bucket bucket = ((Bucket *) state)[i];
		Size size;
		SavedBucket *saved;
		char *cursor;

		if (bucket.count == 0)
			continue;
		size = sizeof(SavedBucket) + datumEstimateSpace(bucket.highest, false, buckets->by_value, buckets->length);
		saved = palloc(size);
		*saved = (SavedBucket){i, bucket.count};
		cursor = (char *) (saved + 1);
		datumSerialize(bucket.highest, false, buckets->by_value, buckets->length, &cursor);
		writer->write(writer, saved, size);
	}
}

static void
buckets_merge(SfoptKernel *kernel, void *state, const void *piece, Size size)
{
	const Buckets *buckets = kernel->data;
	const SavedBucket *saved = piece;
	char *cursor = (char *) (saved + 1);
	bool isnull;

	if (buckets->ordinal == SFOPT_ORDINAL_NONE)
	{
		add_sample(kernel, (Bucket *) state + saved->number, datumRestore(&cursor, &isnull), saved->count);
		return;
	}
	for (int i = 0; i < buckets->nbuckets; i++)
		widen((Bucket *) state + i, ((const Bucket *) piece)[i]);
}

static int64
buckets_count(SfoptKernel *kernel, void *state)
{
	int64 count = 0;

	for (int i = 0; i < ((Buckets *) kernel->data)->nbuckets; i++)
		count += ((Bucket *) state)[i].count;
	return count;
}

/* Exact for the first and last rank of an ordinal bucket, and otherwise a value of the right bucket. */
static void
buckets_select(SfoptKernel *kernel, void *state, const int64 *ranks, int nranks, Datum *values)
{
	SfoptOrdinalKind ordinal = ((Buckets *) kernel->data)->ordinal;
	const Bucket *bucket = state;
	int64 end = bucket->count;

	for (int i = 0; i < nranks; i++)
	{
		while (ranks[i] >= end)
			end += (++bucket)->count;
		if (ordinal == SFOPT_ORDINAL_NONE)
			values[i] = bucket->highest;
		else
			values[i] = sfopt_ordinal_value(ordinal, (int64) (ranks[i] == end - 1 ? bucket->highest ^ SIGN_BIT : bucket->lowest ^ ~SIGN_BIT));
	}
}

const SfoptKernelClass sfopt_buckets_kernel = {
	.prepare = buckets_prepare,
	.add = buckets_add,
	.save = buckets_save,
	.merge = buckets_merge,
	.count = buckets_count,
	.select = buckets_select,
};
