/*
 * choose.c
 *	  Which zones are worth sorting together.
 *
 * A few late zones can overlap a whole table.  Merging them into it would move
 * every row, while sorting them among themselves leaves a depth of two.  So the
 * wide zones are chosen, and the narrow ones beneath them only if they are few.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "cluster/depth.h"

#define GOOD_DEPTH 2

/* The ends of other zones that one can hold at that depth: of its neighbours, and of two zones of a second run. */
#define MAX_NARROW_ENDS 4

/* Narrow zones are merged in if there are at most this many for each wide one. */
#define MERGE_RATIO 2

static uint32
ends_inside(const SfoptSpan *span)
{
	return span->high - span->low - 1;
}

static void
choose_wide_and_deep(SfoptSpans spans)
{
	for (SfoptSpan *span = spans.spans; span < spans.spans + spans.count; span++)
		span->chosen = ends_inside(span) > MAX_NARROW_ENDS;
	sfopt_find_depths(spans);
	for (SfoptSpan *span = spans.spans; span < spans.spans + spans.count; span++)
		span->chosen |= span->depth > GOOD_DEPTH;
}

/* The widest first, and among those of like width neighbours, which merge into the narrowest zones. */
static int
compare_urgency(const ListCell *left, const ListCell *right)
{
	const SfoptSpan *a = lfirst(left);
	const SfoptSpan *b = lfirst(right);
	int wider = pg_leftmost_one_pos32(ends_inside(b) + 1) - pg_leftmost_one_pos32(ends_inside(a) + 1);

	return wider != 0 ? wider : (a->low > b->low) - (a->low < b->low);
}

/* Collects the chosen spans that overlap the one at *next, directly or not, and the others among them if that is cheap. */
static List *
take_group(SfoptSpans spans, uint32 *next, List **waiting)
{
	List *group = NIL;
	List *narrow = NIL;
	uint32 low = spans.spans[*next].low;
	uint32 high = spans.spans[*next].high;
	ListCell *cell;

	foreach(cell, *waiting)
		if (((SfoptSpan *) lfirst(cell))->high > low)
			narrow = lappend(narrow, lfirst(cell));
	for (; *next < spans.count && spans.spans[*next].low < high; (*next)++)
	{
		SfoptSpan *span = &spans.spans[*next];

		if (span->chosen)
		{
			group = lappend(group, span);
			high = Max(high, span->high);
		}
		else
			narrow = lappend(narrow, span);
	}
	*waiting = NIL;
	return list_length(narrow) <= MERGE_RATIO * list_length(group) ? list_concat(group, narrow) : group;
}

/* Returns lists of SfoptSpans. */
static List *
find_groups(SfoptSpans spans, uint64 max_zones)
{
	List *groups = NIL;
	List *waiting = NIL; /* the narrow spans since the last group */

	choose_wide_and_deep(spans);
	for (uint32 next = 0; next < spans.count && max_zones > 1;)
	{
		List *group;

		if (!spans.spans[next].chosen)
		{
			waiting = lappend(waiting, &spans.spans[next++]);
			continue;
		}
		group = take_group(spans, &next, &waiting);
		if (list_length(group) < 2)
			continue;
		list_sort(group, compare_urgency);
		groups = lappend(groups, list_truncate(group, (int) Min(max_zones, PG_INT32_MAX)));
		max_zones -= list_length(llast(groups));
	}
	return groups;
}

/*
 * Returns groups of zones, as OidLists in the table's order, with no more than
 * max_zones in all.  The stored range of a zone may include rows that have left
 * it, so a zone is measured before it is finally chosen.
 */
List *
sfopt_choose_zones(SfoptSurvey *survey, uint64 max_zones)
{
	for (;;)
	{
		SfoptSpans spans = sfopt_find_spans(survey, false);
		List *groups = find_groups(spans, max_zones);
		bool all_current = true;
		ListCell *group;
		ListCell *cell;

		foreach(group, groups)
		{
			List *zones = NIL;

			foreach(cell, (List *) lfirst(group))
				zones = lappend_oid(zones, ((SfoptSpan *) lfirst(cell))->zone);
			list_sort(zones, list_oid_cmp);
			lfirst(group) = zones;
			foreach(cell, zones)
			{
				all_current &= survey->zones[lfirst_oid(cell)].current;
				if (!survey->zones[lfirst_oid(cell)].current)
					sfopt_survey_measure(survey, lfirst_oid(cell));
			}
		}
		pfree(spans.spans);
		if (all_current)
			return groups;
	}
}
