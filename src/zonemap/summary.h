/*
 * summary.h
 *	  The bounds of one track in one entry.
 */
#ifndef SFOPT_ZONEMAP_SUMMARY_H
#define SFOPT_ZONEMAP_SUMMARY_H

#include "batch/decimal.h"
#include "zonemap/map.h"

extern Datum sfopt_track_key(const SfoptTrack *track, Datum value);
extern bool sfopt_summary_covers(const SfoptTrack *track, const SfoptSummary *summary, Datum key);
extern bool sfopt_summaries_overlap(const SfoptTrack *track, const SfoptSummary *a, const SfoptSummary *b);
extern void sfopt_summary_widen(const SfoptTrack *track, SfoptSummary *summary, Datum low, Datum high);
extern void sfopt_summary_unbound(const SfoptTrack *track, SfoptSummary *summary);
extern void sfopt_summary_merge(const SfoptTrack *track, SfoptSummary *summary, const SfoptSummary *other);

static inline SfoptSummary *
sfopt_summary(const SfoptTrack *track, const SfoptZone *entry)
{
	return (SfoptSummary *) ((char *) entry + track->offset);
}

static inline char *
sfopt_summary_slot(const SfoptTrack *track, const SfoptSummary *summary, int slot)
{
	return (char *) (summary + 1) + (Size) slot * track->slot_size;
}

/* Interval i has the bounds 2i and 2i + 1.  Check the flags first. */
static inline Datum
sfopt_summary_bound(const SfoptTrack *track, const SfoptSummary *summary, int bound)
{
	const char *slot = sfopt_summary_slot(track, summary, bound);

	return track->type->typbyval ? *(const Datum *) slot : PointerGetDatum(slot);
}

/* The highest bound or the lowest, of a summary that has values.  Returns false if it is unknown. */
static inline bool
sfopt_summary_end(const SfoptTrack *track, const SfoptSummary *summary, bool high, Datum *key)
{
	*key = sfopt_summary_bound(track, summary, high ? 2 * summary->nintervals - 1 : 0);
	return !(summary->flags & (high ? SFOPT_SUMMARY_NO_HIGH : SFOPT_SUMMARY_NO_LOW));
}

static inline int128 *
sfopt_summary_sum(const SfoptTrack *track, const SfoptSummary *summary)
{
	return (int128 *) sfopt_summary_slot(track, summary, track->ordinal != SFOPT_ORDINAL_NONE ? 2 * SFOPT_MAX_INTERVALS : 2);
}

static inline SfoptDecimalSum
sfopt_summary_total(const SfoptTrack *track, const SfoptSummary *summary)
{
	return (SfoptDecimalSum){*sfopt_summary_sum(track, summary), summary->sum_fraction, summary->sum_scale};
}

static inline void
sfopt_summary_set_total(const SfoptTrack *track, SfoptSummary *summary, SfoptDecimalSum sum)
{
	summary->flags |= SFOPT_SUMMARY_SUMMED;
	summary->sum_fraction = sum.fraction;
	summary->sum_scale = sum.scale;
	*sfopt_summary_sum(track, summary) = sum.value;
}

/* Is it bounded, and without any row? */
static inline bool
sfopt_zone_is_empty(const SfoptZoneMap *map, const SfoptZone *entry)
{
	const SfoptSummary *summary = sfopt_summary(&map->tracks[0], entry);

	return (entry->flags & SFOPT_ZONE_BOUNDED) && summary->nintervals == 0 && summary->nulls == 0;
}

static inline Datum
sfopt_track_value(const SfoptTrack *track, Datum key)
{
	return track->ordinal != SFOPT_ORDINAL_NONE ? sfopt_ordinal_value(track->ordinal, DatumGetInt64(key)) : key;
}

static inline int
sfopt_compare_ordinals(Datum a, Datum b)
{
	return (DatumGetInt64(a) > DatumGetInt64(b)) - (DatumGetInt64(a) < DatumGetInt64(b));
}

/* With as_prefix, a string that starts with b equals it. */
static inline int
sfopt_compare_bytes(Datum a, Datum b, bool as_prefix)
{
	int a_length = (int) VARSIZE_ANY_EXHDR(DatumGetPointer(a));
	int b_length = (int) VARSIZE_ANY_EXHDR(DatumGetPointer(b));
	int order = memcmp(VARDATA_ANY(DatumGetPointer(a)), VARDATA_ANY(DatumGetPointer(b)), Min(a_length, b_length));

	if (order != 0)
		return order;
	return as_prefix && a_length > b_length ? 0 : a_length - b_length;
}

static inline int
sfopt_track_compare(const SfoptTrack *track, Datum a, Datum b)
{
	if (track->ordinal != SFOPT_ORDINAL_NONE)
		return sfopt_compare_ordinals(a, b);
	if (track->bytewise)
		return sfopt_compare_bytes(a, b, false);
	return DatumGetInt32(FunctionCall2Coll(&track->type->cmp_proc_finfo, track->collation, a, b));
}

#endif
