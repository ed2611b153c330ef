/*
 * summarize.c
 *	  Making the entry of a zone from its rows.
 *
 * No lock is held while the rows are read.  Instead the zone is claimed first,
 * every insert cancels the claim, and the result is stored only if it stands.
 * A row that was inserted before the claim is in the heap by then, and is read.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "batch/decimal.h"
#include "zonemap/bloom.h"
#include "zonemap/summarize.h"
#include "zonemap/summary.h"

/* Gaps are sought between this many slices of a zone's range. */
#define SLICE_BITS 5

/* A column whose bounds still overlap those of the zone this far back is not clustered. */
#define CLUSTERING_DISTANCE 8

/* Automatic filters have as many bits for each distinct value as fit this share of the zone. */
#define FILTER_SHARE 0.028
#define MIN_FILTER_BITS 8
#define MAX_FILTER_BITS 14
#define USELESS_FILTER_BITS 4

/* What has been seen of one track. */
typedef struct Tally
{
	uint32 nulls;
	int count;
	int capacity;
	uint64 *words; /* for each value its ordinal, or its hash if it has none */
	Datum low;
	Datum high;
	SfoptDecimalSum sum;
	bool unsummed;
	bool loose;
	int distinct; /* zero if there is to be no filter */
} Tally;

static const SfoptZoneOptions *
get_options(const SfoptZoneMap *map)
{
	static const SfoptZoneOptions defaults = {.bloom = SFOPT_FILTERS_AUTO};

	return map->index->rd_options != NULL ? (SfoptZoneOptions *) map->index->rd_options : &defaults;
}

static void
tally_ordinals(const SfoptTrack *track, Tally *tally, const Datum *values, SfoptSelection rows)
{
	int64 storage[SFOPT_BATCH_ROWS];
	const int64 *ordinals = sfopt_ordinals(track->ordinal, values, rows, storage);
	uint64 *words = tally->words + tally->count;
	int64 low = tally->count > 0 ? DatumGetInt64(tally->low) : PG_INT64_MAX;
	int64 high = tally->count > 0 ? DatumGetInt64(tally->high) : PG_INT64_MIN;
	int128 sum = 0;

	sfopt_foreach_row(row, rows)
	{
		int64 ordinal = ordinals[row];

		*words++ = ordinal;
		low = Min(low, ordinal);
		high = Max(high, ordinal);
		sum += ordinal;
	}
	tally->low = Int64GetDatum(low);
	tally->high = Int64GetDatum(high);
	tally->sum.value += sum;

	/* The ordinal of -0 is that of 0. */
	if (track->ordinal == SFOPT_ORDINAL_FLOAT4 || track->ordinal == SFOPT_ORDINAL_FLOAT8)
	{
		sfopt_foreach_row(row, rows)
			tally->loose |= ordinals[row] == 0 && values[row] != 0;
	}
}

static Datum
replace_copy(SfoptSummarizer *summarizer, const SfoptTrack *track, Datum old, Datum key)
{
	MemoryContext caller = MemoryContextSwitchTo(summarizer->memory);

	if (key != old && !track->type->typbyval)
	{
		key = datumCopy(key, false, track->type->typlen);
		if (old != 0)
			pfree(DatumGetPointer(old));
	}
	MemoryContextSwitchTo(caller);
	return key;
}

static void
tally_others(SfoptSummarizer *summarizer, const SfoptTrack *track, Tally *tally, const Datum *values, SfoptSelection rows)
{
	uint64 *words = tally->words + tally->count;
	Datum low = tally->count > 0 ? tally->low : values[rows.rows[0]];
	Datum high = tally->count > 0 ? tally->high : low;

	sfopt_foreach_row(row, rows)
	{
		int order = sfopt_track_compare(track, values[row], high);

		/* A tie replaces both bounds, as in sfopt_summary_widen. */
		if (order >= 0)
			high = values[row];
		if (order <= 0 && sfopt_track_compare(track, values[row], low) <= 0)
			low = values[row];
		if (track->hashable)
			*words++ = sfopt_bloom_hash(track, values[row]);
		if (track->summable)
			tally->unsummed |= !sfopt_decimal_sum_add(&tally->sum, values[row]);
	}
	tally->low = replace_copy(summarizer, track, tally->low, low);
	tally->high = replace_copy(summarizer, track, tally->high, high);
}

static void
tally_column(void *arg, int column, SfoptColumn values, SfoptSelection rows)
{
	SfoptSummarizer *summarizer = arg;
	uint16 storage[SFOPT_BATCH_ROWS];
	SfoptSelection present = sfopt_select_nulls(values, false, rows, storage);

	for (int i = column; i < summarizer->map->ntracks; i++)
	{
		const SfoptTrack *track = &summarizer->map->tracks[i];
		Tally *tally = &summarizer->tallies[i];

		if (track->column != column)
			continue;
		tally->nulls += rows.count - present.count;
		if (present.count == 0)
			continue;
		if (tally->count + present.count > tally->capacity)
		{
			tally->capacity = 2 * (tally->count + present.count);
			tally->words = repalloc(tally->words, tally->capacity * sizeof(uint64));
		}
		if (track->ordinal != SFOPT_ORDINAL_NONE)
			tally_ordinals(track, tally, values.values, present);
		else if (!track->outdated)
			tally_others(summarizer, track, tally, values.values, present);
		tally->count += present.count;
	}
}

/* Lives as long as the current memory context. */
SfoptSummarizer *
sfopt_summarizer_create(const SfoptZoneMap *map, Relation heap)
{
	SfoptSummarizer *summarizer = palloc0(sizeof(SfoptSummarizer));

	summarizer->map = map;
	summarizer->memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt zone summary", 128 * 1024,
											   ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE);
	summarizer->entry = palloc(map->entry_size);
	summarizer->tallies = palloc0(map->ntracks * sizeof(Tally));
	for (int i = 0; i < map->ntracks; i++)
		summarizer->tallies[i].words = palloc(0);
	summarizer->reader = sfopt_zone_reader_create(map, heap);
	summarizer->reader->consume = tally_column;
	summarizer->reader->arg = summarizer;
	return summarizer;
}

/* Finds wide gaps without sorting: any that spans a slice shows. */
static void
cover_ordinals(const SfoptTrack *track, SfoptSummary *summary, const Tally *tally)
{
	uint64 base = DatumGetUInt64(tally->low);
	int shift = Max(0, pg_leftmost_one_pos64((DatumGetUInt64(tally->high) - base) | 1) + 1 - SLICE_BITS);
	uint64 lows[1 << SLICE_BITS];
	uint64 highs[1 << SLICE_BITS] = {0};

	memset(lows, 0xFF, sizeof(lows));
	for (int i = 0; i < tally->count; i++)
	{
		uint64 distance = tally->words[i] - base;
		int slice = (int) (distance >> shift);

		lows[slice] = Min(lows[slice], distance);
		highs[slice] = Max(highs[slice], distance);
	}
	for (int slice = 0; slice < 1 << SLICE_BITS; slice++)
		if (lows[slice] <= highs[slice])
			sfopt_summary_widen(track, summary, UInt64GetDatum(base + lows[slice]), UInt64GetDatum(base + highs[slice]));
}

static void
finish_summary(const SfoptTrack *track, SfoptSummary *summary, const Tally *tally)
{
	summary->nulls = tally->nulls;
	summary->flags = tally->loose ? SFOPT_SUMMARY_LOOSE : 0;
	if (tally->count > 0 && track->ordinal != SFOPT_ORDINAL_NONE)
		cover_ordinals(track, summary, tally);
	else if (tally->count > 0)
		sfopt_summary_widen(track, summary, tally->low, tally->high);
	if (track->summable && !tally->unsummed)
		sfopt_summary_set_total(track, summary, tally->sum);
}

/* Reads a zone and returns its entry, without filters.  That lasts until the next call. */
const SfoptZone *
sfopt_zone_measure(SfoptSummarizer *summarizer, uint32 zone, BlockNumber nblocks)
{
	const SfoptZoneMap *map = summarizer->map;
	SfoptZone *entry = memset(summarizer->entry, 0, map->entry_size);

	MemoryContextReset(summarizer->memory);
	for (Tally *tally = summarizer->tallies; tally < summarizer->tallies + map->ntracks; tally++)
		*tally = (Tally){.words = tally->words, .capacity = tally->capacity};
	sfopt_zone_read(summarizer->reader, zone, nblocks);

	entry->flags = SFOPT_ZONE_BOUNDED | (summarizer->reader->all_visible && summarizer->reader->unreadable_columns == 0 ? SFOPT_ZONE_EXACT : 0);
	entry->rows = summarizer->reader->rows;
	for (int i = 0; i < map->ntracks; i++)
	{
		const SfoptTrack *track = &map->tracks[i];
		SfoptSummary *summary = sfopt_summary(track, entry);

		finish_summary(track, summary, &summarizer->tallies[i]);
		if (summarizer->reader->unreadable_columns >> track->column & 1)
		{
			sfopt_summary_unbound(track, summary);
			summary->nulls += track->attribute == 0;
		}
	}
	return entry;
}

/* Slightly too few, as hashes collide in the bitmap. */
static int
count_distinct(const uint64 *hashes, int count)
{
	uint64 nbits = pg_nextpower2_64((uint64) Max(count, 4) * 16);
	uint64 *bitmap = palloc0(nbits / BITS_PER_BYTE);

	for (int i = 0; i < count; i++)
		bitmap[(hashes[i] & (nbits - 1)) / 64] |= UINT64CONST(1) << (hashes[i] % 64);
	return (int) pg_popcount((char *) bitmap, (int) (nbits / BITS_PER_BYTE));
}

/* How many ordinals the intervals hold. */
static double
count_covered(const SfoptTrack *track, const SfoptSummary *summary)
{
	double count = 0;

	for (int i = 0; i < summary->nintervals; i++)
		count += (double) (sfopt_summary_bound(track, summary, 2 * i + 1) - sfopt_summary_bound(track, summary, 2 * i)) + 1;
	return count;
}

/* Decides which columns get a filter, hashes their values, and returns the bits for each distinct one. */
static double
plan_filters(SfoptSummarizer *summarizer, uint32 zone)
{
	const SfoptZoneMap *map = summarizer->map;
	SfoptZoneOptions options = *get_options(map);
	bool automatic = options.bloom == SFOPT_FILTERS_AUTO;
	SfoptZone *earlier = palloc0(map->entry_size);
	double distinct = 1;

	if (automatic && zone > 0)
		sfopt_tree_get(map, zone - Min(zone, CLUSTERING_DISTANCE), &summarizer->earlier_path, earlier);
	for (int i = 0; i < map->ncolumns && options.bloom != SFOPT_FILTERS_OFF; i++)
	{
		const SfoptTrack *track = &map->tracks[i];
		const SfoptSummary *summary = sfopt_summary(track, summarizer->entry);
		const SfoptSummary *earlier_summary = sfopt_summary(track, earlier);
		Tally *tally = &summarizer->tallies[i];

		if (!track->hashable || track->outdated || tally->count == 0 || (summarizer->reader->unreadable_columns >> i & 1) ||
			((earlier->flags & SFOPT_ZONE_BOUNDED) && earlier_summary->nintervals > 0 &&
			 !sfopt_summaries_overlap(track, summary, earlier_summary)))
			continue;
		for (int j = 0; j < tally->count && track->ordinal != SFOPT_ORDINAL_NONE; j++)
			tally->words[j] = sfopt_bloom_mix(tally->words[j]);
		tally->distinct = count_distinct(tally->words, tally->count);

		/* Nothing is gained where most values within the bounds are there. */
		if (automatic && track->ordinal != SFOPT_ORDINAL_NONE && count_covered(track, summary) < 1.5 * tally->distinct)
			tally->distinct = 0;
		distinct += tally->distinct;
	}
	if (options.bloom_bits > 0)
		return options.bloom_bits;
	return Max(MIN_FILTER_BITS, Min(MAX_FILTER_BITS, FILTER_SHARE * map->pages_per_zone * BLCKSZ * BITS_PER_BYTE / distinct));
}

static void
write_filters(SfoptSummarizer *summarizer, Buffer leaf, const SfoptZone *old, double bits)
{
	const int block_bits = SFOPT_BLOOM_BLOCK_SIZE * BITS_PER_BYTE;

	for (int i = 0; i < summarizer->map->ncolumns; i++)
	{
		const SfoptTrack *track = &summarizer->map->tracks[i];
		const Tally *tally = &summarizer->tallies[i];
		SfoptSummary *summary = sfopt_summary(track, summarizer->entry);

		summary->filter = sfopt_summary(track, old)->filter;
		if (tally->distinct == 0 || tally->distinct * USELESS_FILTER_BITS > SFOPT_BLOOM_MAX_BLOCKS * block_bits)
			continue;
		sfopt_bloom_write(summarizer->map, leaf, &summary->filter,
						  Min((int) (tally->distinct * bits / block_bits) + 1, SFOPT_BLOOM_MAX_BLOCKS), tally->words, tally->count);
		summary->flags |= SFOPT_SUMMARY_FILTERED;
	}
}

/*
 * Gives a zone the tightest entry that its rows allow, unless an insert comes
 * between.  It can be exact only if the caller's lock keeps VACUUM out, which
 * would otherwise remove rows unnoticed.
 */
void
sfopt_zone_summarize(SfoptSummarizer *summarizer, uint32 zone, bool excludes_vacuum)
{
	const SfoptZoneMap *map = summarizer->map;
	MemoryContext caller = MemoryContextSwitchTo(summarizer->memory);
	SfoptZone *entry = summarizer->entry;
	SfoptZone *old;
	uint32 claim;
	double bits;
	Buffer leaf;

	sfopt_tree_find(map, zone, true, &summarizer->path);
	leaf = sfopt_tree_lock(map, &summarizer->path, entry);
	entry->flags |= SFOPT_ZONE_CLAIMED;
	claim = ++entry->claim;
	sfopt_tree_put(map, &summarizer->path, leaf, entry);
	UnlockReleaseBuffer(leaf);

	/* Only now is the length sure to include the page of any row that saw no claim. */
	sfopt_zone_measure(summarizer, zone, RelationGetNumberOfBlocks(summarizer->reader->heap));
	bits = plan_filters(summarizer, zone);
	entry->claim = claim;
	if (!excludes_vacuum)
		entry->flags &= ~SFOPT_ZONE_EXACT;

	old = palloc(map->entry_size);
	leaf = sfopt_tree_lock(map, &summarizer->path, old);
	if ((old->flags & SFOPT_ZONE_CLAIMED) && old->claim == claim &&
		(summarizer->reader->unreadable_columns == 0 || !(old->flags & SFOPT_ZONE_BOUNDED)))
	{
		write_filters(summarizer, leaf, old, bits);
		sfopt_tree_put(map, &summarizer->path, leaf, entry);
	}
	UnlockReleaseBuffer(leaf);
	MemoryContextSwitchTo(caller);
}
