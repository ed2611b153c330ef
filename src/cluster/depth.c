/*
 * depth.c
 *	  How the ranges of zones overlap.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "cluster/depth.h"

typedef struct End
{
	const NullableDatum *key;
	uint32 zone;
	bool is_high;
	bool constant;
	int turn; /* among ends with equal keys */
} End;

static int
compare_ends(const void *left, const void *right, void *survey)
{
	const End *a = left;
	const End *b = right;
	int order = sfopt_compare_keys(survey, a->key, b->key, ((SfoptSurvey *) survey)->ncolumns);

	CHECK_FOR_INTERRUPTS();
	if (order != 0 || a->turn != b->turn)
		return order != 0 ? order : a->turn - b->turn;
	return a->zone != b->zone ? (a->zone > b->zone) - (a->zone < b->zone) : a->is_high - b->is_high;
}

/*
 * Zones that only share an end overlap for a query, but no sort would part them.
 * Without ends_overlap they follow one another, any constant zones in between.
 */
SfoptSpans
sfopt_find_spans(const SfoptSurvey *survey, bool ends_overlap)
{
	End *ends = palloc_extended((Size) 2 * survey->nzones * sizeof(End), MCXT_ALLOC_HUGE);
	uint32 *span_of = palloc_extended(survey->nzones * sizeof(uint32), MCXT_ALLOC_HUGE);
	SfoptSpans result = {0, palloc_extended(survey->nzones * sizeof(SfoptSpan), MCXT_ALLOC_HUGE)};
	uint32 count = 0;

	for (uint32 zone = 0; zone < survey->nzones; zone++)
	{
		const SfoptZoneBounds *bounds = &survey->zones[zone];
		bool constant = !bounds->empty && sfopt_compare_keys(survey, bounds->low, bounds->high, survey->ncolumns) == 0;
		int low_turn = ends_overlap ? -1 : !constant;

		if (bounds->empty)
			continue;
		ends[count++] = (End){bounds->low, zone, false, constant, low_turn};
		ends[count++] = (End){bounds->high, zone, true, constant, -low_turn};
	}
	qsort_arg(ends, count, sizeof(End), compare_ends, unconstify(SfoptSurvey *, survey));

	for (uint32 place = 0; place < count; place++)
	{
		if (ends[place].is_high)
			result.spans[span_of[ends[place].zone]].high = place;
		else
			result.spans[span_of[ends[place].zone] = result.count++] = (SfoptSpan){ends[place].zone, place, .constant = ends[place].constant};
	}
	pfree(ends);
	pfree(span_of);
	return result;
}

/* The highest depth in the range of a span that ends at the present place. */
static uint32
deepest_since(const uint32 *peaks, uint32 npeaks, const uint32 *depths, uint32 low)
{
	while (npeaks > 1)
	{
		uint32 half = npeaks / 2;
		bool is_later = peaks[half - 1] < low;

		peaks += is_later ? half : 0;
		npeaks = is_later ? npeaks - half : half;
	}
	return depths[*peaks];
}

/* Sets the depth and overlaps of the spans that are not chosen, among themselves. */
void
sfopt_find_depths(SfoptSpans spans)
{
	Size nplaces = (Size) 2 * spans.count;
	SfoptSpan **owners = palloc_extended(nplaces * sizeof(SfoptSpan *), MCXT_ALLOC_HUGE);
	uint32 *depths = palloc_extended(nplaces * sizeof(uint32), MCXT_ALLOC_HUGE);
	uint32 *peaks = palloc_extended(nplaces * sizeof(uint32), MCXT_ALLOC_HUGE); /* the places deeper than all later ones */
	uint32 npeaks = 0;
	uint32 begun = 0;
	uint32 ended = 0;

	for (SfoptSpan *span = spans.spans; span < spans.spans + spans.count; span++)
		owners[span->low] = owners[span->high] = span;
	for (uint32 place = 0; place < nplaces; place++)
	{
		SfoptSpan *span = owners[place];

		if (span->chosen)
			continue;
		if (place == span->high)
		{
			span->depth = deepest_since(peaks, npeaks, depths, span->low);
			span->overlaps = begun - span->overlaps - 1;
			ended++;
			continue;
		}
		span->overlaps = ended;
		depths[place] = ++begun - ended;
		while (npeaks > 0 && depths[peaks[npeaks - 1]] <= depths[place])
			npeaks--;
		peaks[npeaks++] = place;
	}
	pfree(owners);
	pfree(depths);
	pfree(peaks);
}

double
sfopt_average_depth(const SfoptSurvey *survey)
{
	SfoptSpans spans = sfopt_find_spans(survey, true);
	double total = 0;

	sfopt_find_depths(spans);
	for (uint32 i = 0; i < spans.count; i++)
		total += spans.spans[i].depth;
	return total / Max(spans.count, 1);
}
