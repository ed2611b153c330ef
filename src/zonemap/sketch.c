/*
 * sketch.c
 *	  How a sample of a map's zones overlap, for drawing.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"

#include "zonemap/inspect.h"
#include "zonemap/sketch.h"
#include "zonemap/summary.h"
#include "zonemap/tree.h"

/* The places over which a column's values are spread, if they are numbers. */
#define SCALE 1000

typedef struct End
{
	const SfoptSummary *summary;
	bool high;
	Datum key;
	int *place;
} End;

static int
compare_ends(const void *a, const void *b, void *track)
{
	return sfopt_track_compare(track, ((const End *) a)->key, ((const End *) b)->key);
}

/* Any type has ranks.  They also keep ends apart that an outlier would squeeze together on the scale. */
static void
place_ends(const SfoptTrack *track, const End *ends, int nends)
{
	double first = (double) DatumGetInt64(ends[0].key);
	double extent = track->ordinal != SFOPT_ORDINAL_NONE ? (double) DatumGetInt64(ends[nends - 1].key) - first : 0;
	int rank = 0;

	for (int i = 1; i < nends; i++)
	{
		rank += sfopt_track_compare(track, ends[i - 1].key, ends[i].key) != 0;
		*ends[i].place = rank + (extent > 0 ? (int) (SCALE * ((double) DatumGetInt64(ends[i].key) - first) / extent) : 0);
	}
}

static const char *
describe_end(const SfoptTrack *track, const End *end)
{
	return TextDatumGetCString(sfopt_describe_bound(track, end->summary, end->high).value);
}

static void
sketch_column(const SfoptTrack *track, SfoptZone **entries, int nsamples, SfoptColumnSketch *column)
{
	End ends[2 * SFOPT_SKETCH_ZONES];
	int nends = 0;

	for (int i = 0; i < nsamples; i++)
	{
		const SfoptSummary *summary = sfopt_summary(track, entries[i]);
		bool is_known = (entries[i]->flags & SFOPT_ZONE_BOUNDED) && !track->outdated;
		SfoptSketchRange *range = &column->ranges[i];

		range->is_empty = is_known && summary->nintervals == 0;
		range->is_bounded = is_known && !range->is_empty && !(summary->flags & (SFOPT_SUMMARY_NO_LOW | SFOPT_SUMMARY_NO_HIGH));
		for (int high = 0; range->is_bounded && high <= 1; high++, nends++)
		{
			ends[nends] = (End){summary, high, 0, &range->ends[high]};
			sfopt_summary_end(track, summary, high, &ends[nends].key);
		}
	}
	if (nends == 0)
		return;

	qsort_arg(ends, nends, sizeof(End), compare_ends, unconstify(SfoptTrack *, track));
	place_ends(track, ends, nends);
	for (int i = 0; i < nsamples; i++)
		if (!column->ranges[i].is_bounded)
			column->ranges[i].ends[1] = *ends[nends - 1].place;
	column->min = describe_end(track, &ends[0]);
	column->max = describe_end(track, &ends[nends - 1]);
}

/* Reads a few evenly spaced entries and no rows, so its cost is the same for any table.  It checks the caller's privileges. */
SfoptSketch *
sfopt_zonemap_sketch(Oid index)
{
	Relation heap;
	const SfoptZoneMap *map = sfopt_zonemap_open_for_caller(index, &heap);
	SfoptSketch *sketch = palloc0(offsetof(SfoptSketch, columns) + map->ncolumns * sizeof(SfoptColumnSketch));
	SfoptZone *entries[SFOPT_SKETCH_ZONES];
	SfoptZonePath path = {0};

	CHECK_FOR_INTERRUPTS();
	sketch->nzones = sfopt_zone_count(map, RelationGetNumberOfBlocks(heap));
	sketch->nsamples = (int) Min(sketch->nzones, SFOPT_SKETCH_ZONES);
	sketch->ncolumns = map->ncolumns;
	for (int i = 0; i < sketch->nsamples; i++)
	{
		entries[i] = palloc(map->entry_size);
		sfopt_tree_get(map, (uint64) i * (sketch->nzones - 1) / Max(sketch->nsamples - 1, 1), &path, entries[i]);
	}
	for (int column = 0; column < map->ncolumns; column++)
	{
		sketch->columns[column].name =
			TextDatumGetCString(DirectFunctionCall3(pg_get_indexdef_ext, ObjectIdGetDatum(index), Int32GetDatum(column + 1), BoolGetDatum(true)));
		sketch_column(&map->tracks[column], entries, sketch->nsamples, &sketch->columns[column]);
	}
	index_close(map->index, AccessShareLock);
	table_close(heap, AccessShareLock);
	return sketch;
}
