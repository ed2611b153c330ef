/*
 * summary.c
 *	  The bounds of one track in one entry.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/datum.h"

#include "zonemap/summary.h"

/* How often to raise the last character of a shortened upper bound, before dropping it. */
#define MAX_INCREMENTS 4

Datum
sfopt_track_key(const SfoptTrack *track, Datum value)
{
	if (track->ordinal != SFOPT_ORDINAL_NONE)
		return Int64GetDatum(sfopt_ordinal(track->ordinal, value));
	return track->type->typlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_PACKED(value)) : value;
}

static int
compare_bound(const SfoptTrack *track, const SfoptSummary *summary, int bound, Datum key)
{
	return sfopt_track_compare(track, sfopt_summary_bound(track, summary, bound), key);
}

static bool
starts_by(const SfoptTrack *track, const SfoptSummary *summary, int interval, Datum key)
{
	return (summary->flags & SFOPT_SUMMARY_NO_LOW) || compare_bound(track, summary, 2 * interval, key) <= 0;
}

static bool
reaches(const SfoptTrack *track, const SfoptSummary *summary, int interval, Datum key)
{
	return (summary->flags & SFOPT_SUMMARY_NO_HIGH) || compare_bound(track, summary, 2 * interval + 1, key) >= 0;
}

bool
sfopt_summary_covers(const SfoptTrack *track, const SfoptSummary *summary, Datum key)
{
	for (int i = 0; i < summary->nintervals; i++)
		if (reaches(track, summary, i, key))
			return starts_by(track, summary, i, key);
	return false;
}

bool
sfopt_summaries_overlap(const SfoptTrack *track, const SfoptSummary *a, const SfoptSummary *b)
{
	for (int i = 0; i < a->nintervals; i++)
		for (int j = 0; j < b->nintervals; j++)
			if (((b->flags & SFOPT_SUMMARY_NO_LOW) || reaches(track, a, i, sfopt_summary_bound(track, b, 2 * j))) &&
				((b->flags & SFOPT_SUMMARY_NO_HIGH) || starts_by(track, a, i, sfopt_summary_bound(track, b, 2 * j + 1))))
				return true;
	return false;
}

/* Adds an interval, and closes the narrowest gap if that makes one too many. */
static void
widen_ordinals(int64 *bounds, uint8 *nintervals, int64 low, int64 high)
{
	int64 merged[2 * (SFOPT_MAX_INTERVALS + 1)];
	int end = 2 * *nintervals;
	int count = 0;
	int next = 0;
	int narrowest = 1;

	for (; next < end && bounds[next + 1] < low; next += 2, count += 2)
		memcpy(merged + count, bounds + next, 2 * sizeof(int64));
	for (; next < end && bounds[next] <= high; next += 2)
	{
		low = Min(low, bounds[next]);
		high = Max(high, bounds[next + 1]);
	}
	merged[count++] = low;
	merged[count++] = high;
	for (; next < end; next++)
		merged[count++] = bounds[next];

	if (count > 2 * SFOPT_MAX_INTERVALS)
	{
		for (int gap = 3; gap < count - 1; gap += 2)
			if ((uint64) merged[gap + 1] - merged[gap] < (uint64) merged[narrowest + 1] - merged[narrowest])
				narrowest = gap;
		count -= 2;
		memmove(merged + narrowest, merged + narrowest + 2, (count - narrowest) * sizeof(int64));
	}
	memcpy(bounds, merged, count * sizeof(int64));
	*nintervals = count / 2;
}

static bool
increment_byte(unsigned char *byte, int length)
{
	return ++*byte != 0;
}

/*
 * Puts in the slot a short string that sorts at or beyond the key.  A collation
 * promises nothing about prefixes, so each candidate is put to the test.
 */
static bool
shorten(const SfoptTrack *track, char *slot, Datum key, bool upward)
{
	bool is_text = track->type->type_id != BYTEAOID;
	mbcharacter_incrementer increment = is_text ? pg_database_encoding_character_incrementer() : increment_byte;
	const char *string = VARDATA_ANY(DatumGetPointer(key));
	int length = track->slot_size - VARHDRSZ;

	if (is_text)
		length = pg_mbcliplen(string, (int) VARSIZE_ANY_EXHDR(DatumGetPointer(key)), length);
	while (length > 0)
	{
		int last = is_text ? pg_mbcliplen(string, length, length - 1) : length - 1;

		SET_VARSIZE(slot, VARHDRSZ + length);
		memcpy(VARDATA(slot), string, length);
		if (!upward && sfopt_track_compare(track, PointerGetDatum(slot), key) <= 0)
			return true;
		for (int i = 0; upward && i < MAX_INCREMENTS && increment((unsigned char *) VARDATA(slot) + last, length - last); i++)
			if (sfopt_track_compare(track, PointerGetDatum(slot), key) >= 0)
				return true;
		length = last;
	}
	return false;
}

static void
set_bound(const SfoptTrack *track, SfoptSummary *summary, bool high, Datum key)
{
	const TypeCacheEntry *type = track->type;
	char *slot = sfopt_summary_slot(track, summary, high);
	Size size = type->typlen == -1 ? VARHDRSZ + VARSIZE_ANY_EXHDR(DatumGetPointer(key)) : datumGetSize(key, type->typbyval, type->typlen);

	memset(slot, 0, track->slot_size);
	if (type->typbyval)
		*(Datum *) slot = key;
	else if (size > (Size) track->slot_size)
	{
		bool is_string = type->btree_opintype == TEXTOID || type->type_id == BPCHAROID || type->type_id == BYTEAOID;

		summary->flags |= SFOPT_SUMMARY_LOOSE;
		if (!is_string || !shorten(track, slot, key, high))
			summary->flags |= high ? SFOPT_SUMMARY_NO_HIGH : SFOPT_SUMMARY_NO_LOW;
	}
	else if (type->typlen == -1)
	{
		SET_VARSIZE(slot, size);
		memcpy(VARDATA(slot), VARDATA_ANY(DatumGetPointer(key)), size - VARHDRSZ);
	}
	else
		memcpy(slot, DatumGetPointer(key), size);
}

/* Makes the summary cover all keys from low to high. */
void
sfopt_summary_widen(const SfoptTrack *track, SfoptSummary *summary, Datum low, Datum high)
{
	if (track->ordinal != SFOPT_ORDINAL_NONE)
	{
		widen_ordinals((int64 *) (summary + 1), &summary->nintervals, DatumGetInt64(low), DatumGetInt64(high));
		return;
	}
	if (track->outdated)
		sfopt_summary_unbound(track, summary);

	/* Of equal values such as 1.0 and 1.00, min and max return the last. */
	if (summary->nintervals == 0 || (!(summary->flags & SFOPT_SUMMARY_NO_LOW) && compare_bound(track, summary, 0, low) >= 0))
		set_bound(track, summary, false, low);
	if (summary->nintervals == 0 || (!(summary->flags & SFOPT_SUMMARY_NO_HIGH) && compare_bound(track, summary, 1, high) <= 0))
		set_bound(track, summary, true, high);
	summary->nintervals = 1;
}

/* Makes the summary cover every key. */
void
sfopt_summary_unbound(const SfoptTrack *track, SfoptSummary *summary)
{
	if (track->ordinal != SFOPT_ORDINAL_NONE)
		sfopt_summary_widen(track, summary, Int64GetDatum(PG_INT64_MIN), Int64GetDatum(PG_INT64_MAX));
	summary->nintervals = 1;
	summary->flags = SFOPT_SUMMARY_UNBOUNDED | SFOPT_SUMMARY_LOOSE;
}

/* Makes the summary cover all that the other does. */
void
sfopt_summary_merge(const SfoptTrack *track, SfoptSummary *summary, const SfoptSummary *other)
{
	uint8 unknown = other->flags & SFOPT_SUMMARY_UNBOUNDED;

	summary->nulls = summary->nulls > 0 || other->nulls > 0;
	if (unknown == SFOPT_SUMMARY_UNBOUNDED)
	{
		sfopt_summary_unbound(track, summary);
		return;
	}

	/* The bound that is known stands in for one that is not. */
	for (int i = 0; i < other->nintervals; i++)
		sfopt_summary_widen(track, summary, sfopt_summary_bound(track, other, 2 * i + (unknown == SFOPT_SUMMARY_NO_LOW)),
							sfopt_summary_bound(track, other, 2 * i + (unknown != SFOPT_SUMMARY_NO_HIGH)));
	summary->flags |= unknown | (other->flags & SFOPT_SUMMARY_LOOSE);
}
