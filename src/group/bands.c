/*
 * bands.c
 *	  Giving codes to the stretches into which some bounds cut a type's order.
 *
 * Each bound has a code, and so has each gap beside one, in ascending order.  A
 * range with open or closed ends is thus a run of codes.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/typcache.h"

#include "group/bands.h"

#define FIRST_CODE (SFOPT_CODE_NULL + 1)

SfoptBands *
sfopt_bands_create(Oid type, Oid collation, int max_bounds)
{
	SfoptBands *bands = palloc0(sizeof(SfoptBands));

	bands->kind = sfopt_ordinal_kind(type);
	bands->bounds = palloc(max_bounds * sizeof(Datum));
	bands->order = (SortSupportData){.ssup_cxt = CurrentMemoryContext, .ssup_collation = collation};
	if (bands->kind == SFOPT_ORDINAL_NONE)
		PrepareSortSupportFromOrderingOp(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr, &bands->order);
	return bands;
}

static Datum
comparable(const SfoptBands *bands, Datum value, Oid type)
{
	return bands->kind != SFOPT_ORDINAL_NONE ? Int64GetDatum(sfopt_ordinal(sfopt_ordinal_kind(type), value)) : value;
}

static int
compare(const void *left, const void *right, void *arg)
{
	SfoptBands *bands = arg;

	if (bands->kind != SFOPT_ORDINAL_NONE)
		return sfopt_outcome(*(const int64 *) left, *(const int64 *) right) - SFOPT_EQUAL;
	return ApplySortComparator(*(const Datum *) left, false, *(const Datum *) right, false, &bands->order);
}

/* The bound must stay in place.  Its type may be another integer or float type. */
void
sfopt_bands_add(SfoptBands *bands, Datum bound, Oid type)
{
	bands->bounds[bands->nbounds++] = comparable(bands, bound, type);
}

/* Call when all bounds are added. */
void
sfopt_bands_finish(SfoptBands *bands)
{
	qsort_arg(bands->bounds, bands->nbounds, sizeof(Datum), compare, bands);
	bands->nbounds = (int) qunique_arg(bands->bounds, bands->nbounds, sizeof(Datum), compare, bands);
}

static int
search(SfoptBands *bands, Datum value)
{
	int low = 0;
	int high = bands->nbounds;

	CHECK_FOR_INTERRUPTS();
	while (low < high)
	{
		int middle = (low + high) / 2;
		int sign = compare(&value, &bands->bounds[middle], bands);

		if (sign == 0)
			return FIRST_CODE + 2 * middle + 1;
		if (sign < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return FIRST_CODE + 2 * low;
}

int
sfopt_bands_code(SfoptBands *bands, Datum value, Oid type)
{
	return search(bands, comparable(bands, value, type));
}

/* All rows take each step of the search together, so that no step waits for a load or a branch. */
static void
search_ordinals(const SfoptBands *bands, const int64 *values, int nrows, Datum *codes)
{
	const int64 *bounds = (const int64 *) bands->bounds;

	memset(codes, 0, nrows * sizeof(Datum));
	for (int left = bands->nbounds; left > 1; left -= left / 2)
	{
		Datum half = left / 2;

		for (int row = 0; row < nrows; row++)
			codes[row] += half & -(Datum) (bounds[codes[row] + half] <= values[row]);
	}
	for (int row = 0; row < nrows; row++)
		codes[row] = FIRST_CODE + 2 * codes[row] + (values[row] >= bounds[codes[row]]) + (values[row] > bounds[codes[row]]);
}

void
sfopt_bands_encode(SfoptBands *bands, SfoptColumn values, int nrows, Datum *codes)
{
	bool by_ordinals = bands->kind != SFOPT_ORDINAL_NONE && bands->nbounds > 0;
	int64 ordinals[SFOPT_BATCH_ROWS];

	if (by_ordinals)
		search_ordinals(bands, sfopt_ordinals(bands->kind, values.values, sfopt_all_rows(nrows), ordinals), nrows, codes);
	for (int row = 0; row < nrows; row++)
	{
		if (values.nulls[row])
			codes[row] = SFOPT_CODE_NULL;
		else if (!by_ordinals)
			codes[row] = search(bands, values.values[row]);
	}
}
