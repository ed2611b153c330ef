/*
 * verdict.c
 *	  Judging zones, and single rows, by the ranges that terms accept.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "zonemap/bloom.h"
#include "zonemap/ranges.h"
#include "zonemap/summary.h"

/* With more keys than this in its bounds, a zone's filter would let one of them through anyway. */
#define MAX_FILTER_PROBES 2000

typedef struct RangeFilter
{
	SfoptFilter base;
	SfoptPredicate *predicate;
	SfoptTerm *term;
	SfoptFilter *exact;
} RangeFilter;

static inline int
compare_with_end(const SfoptTerm *term, Datum key, Datum end)
{
	if (term->track->ordinal != SFOPT_ORDINAL_NONE)
		return sfopt_compare_ordinals(key, end);
	if (term->kind == SFOPT_TERM_LIKE || term->kind == SFOPT_TERM_STARTS_WITH)
		return sfopt_compare_bytes(key, end, true);
	return DatumGetInt32(FunctionCall2Coll(&term->ranges->compare, term->track->collation, key, end));
}

static inline bool
is_below(const SfoptTerm *term, Datum key, const SfoptRange *range)
{
	return range->low_kind != SFOPT_END_NONE && compare_with_end(term, key, range->low) < (range->low_kind == SFOPT_END_EXCLUDED);
}

static inline bool
is_above(const SfoptTerm *term, Datum key, const SfoptRange *range)
{
	return range->high_kind != SFOPT_END_NONE && compare_with_end(term, key, range->high) > -(range->high_kind == SFOPT_END_EXCLUDED);
}

/* How many of the ranges end before the key, or else how many start by it. */
static inline int
count_ranges(const SfoptTerm *term, SfoptRangeSet set, Datum key, bool by_start)
{
	int first = 0;

	while (set.count > 0)
	{
		int half = set.count / 2;
		const SfoptRange *middle = &set.ranges[first + half];
		bool counts = by_start ? !is_below(term, key, middle) : is_above(term, key, middle);

		first += counts ? half + 1 : 0;
		set.count = counts ? set.count - half - 1 : half;
	}
	return first;
}

static SfoptVerdict
judge_interval(const SfoptPredicate *predicate, const SfoptTerm *term, const SfoptSummary *summary, int interval, uint32 zone)
{
	const SfoptRanges *ranges = term->ranges;
	bool has_low = !(summary->flags & SFOPT_SUMMARY_NO_LOW);
	bool has_high = !(summary->flags & SFOPT_SUMMARY_NO_HIGH);
	Datum low = sfopt_summary_bound(term->track, summary, 2 * interval);
	Datum high = sfopt_summary_bound(term->track, summary, 2 * interval + 1);
	int first = has_low ? count_ranges(term, ranges->maybe, low, false) : 0;
	int end = has_high && first < ranges->maybe.count ? count_ranges(term, ranges->maybe, high, true) : ranges->maybe.count;

	if (first >= end)
		return SFOPT_NO_ROW;
	if (has_low && has_high)
	{
		int sure = ranges->surely.ranges == ranges->maybe.ranges ? first : count_ranges(term, ranges->surely, low, false);

		if (sure < ranges->surely.count && !is_below(term, low, &ranges->surely.ranges[sure]) &&
			!is_above(term, high, &ranges->surely.ranges[sure]))
			return SFOPT_EVERY_ROW;
	}
	if (ranges->hashes != NULL && (summary->flags & SFOPT_SUMMARY_FILTERED) && end - first <= MAX_FILTER_PROBES &&
		!sfopt_bloom_test(predicate->map, zone, summary->filter, ranges->hashes + first, end - first))
		return SFOPT_NO_ROW;
	return SFOPT_SOME_ROWS;
}

static SfoptVerdict
judge_test(SfoptPredicate *predicate, SfoptTerm *term, const SfoptZone *entry, uint32 zone)
{
	const SfoptRanges *ranges = sfopt_term_ranges(predicate, term);
	const SfoptSummary *summary;
	SfoptVerdict verdict = SFOPT_NO_ROW;

	if (ranges->unknown)
		return SFOPT_SOME_ROWS;
	if (ranges->is_constant)
		return ranges->value ? SFOPT_EVERY_ROW : SFOPT_NO_ROW;

	summary = sfopt_summary(term->track, entry);
	for (int i = 0; i < summary->nintervals; i++)
	{
		SfoptVerdict part = judge_interval(predicate, term, summary, i, zone);

		part = term->negated ? SFOPT_EVERY_ROW - part : part;
		if (part == SFOPT_SOME_ROWS || (i > 0 && part != verdict))
			return SFOPT_SOME_ROWS;
		verdict = part;
	}
	return summary->nulls > 0 ? Min(verdict, SFOPT_SOME_ROWS) : verdict;
}

static SfoptVerdict judge_term(SfoptPredicate *predicate, SfoptTerm *term, const SfoptZone *entry, uint32 zone);

static SfoptVerdict
judge_terms(SfoptPredicate *predicate, List *terms, SfoptVerdict decisive, const SfoptZone *entry, uint32 zone)
{
	SfoptVerdict verdict = SFOPT_EVERY_ROW - decisive;
	ListCell *cell;

	foreach(cell, terms)
	{
		SfoptVerdict part = judge_term(predicate, lfirst(cell), entry, zone);

		if (part == decisive)
			return part;
		if (part == SFOPT_SOME_ROWS)
			verdict = part;
	}
	return verdict;
}

static SfoptVerdict
judge_term(SfoptPredicate *predicate, SfoptTerm *term, const SfoptZone *entry, uint32 zone)
{
	const SfoptSummary *summary;

	switch (term->kind)
	{
		case SFOPT_TERM_UNKNOWN:
			return SFOPT_SOME_ROWS;
		case SFOPT_TERM_AND:
		case SFOPT_TERM_OR:
			check_stack_depth();
			return judge_terms(predicate, term->terms, term->kind == SFOPT_TERM_AND ? SFOPT_NO_ROW : SFOPT_EVERY_ROW, entry, zone);
		case SFOPT_TERM_IS_NULL:
			summary = sfopt_summary(term->track, entry);
			if (summary->nulls > 0 && summary->nintervals > 0)
				return SFOPT_SOME_ROWS;
			return (summary->nulls > 0) != term->negated ? SFOPT_EVERY_ROW : SFOPT_NO_ROW;
		default:
			return judge_test(predicate, term, entry, zone);
	}
}

/* Judges an entry at any level, whose first zone is given. */
SfoptVerdict
sfopt_predicate_judge(SfoptPredicate *predicate, const SfoptZone *entry, uint32 zone)
{
	SfoptVerdict verdict;

	if (!(entry->flags & SFOPT_ZONE_BOUNDED))
		return predicate->terms == NIL && !predicate->map->partial ? SFOPT_EVERY_ROW : SFOPT_SOME_ROWS;
	if (sfopt_zone_is_empty(predicate->map, entry))
		return SFOPT_NO_ROW;
	verdict = judge_terms(predicate, predicate->terms, SFOPT_NO_ROW, entry, zone);

	/* A partial index does not speak for the other rows of a zone. */
	return predicate->map->partial ? Min(verdict, SFOPT_SOME_ROWS) : verdict;
}

/* Were the values of all its operands to be had? */
bool
sfopt_term_is_known(SfoptPredicate *predicate, SfoptTerm *term)
{
	ListCell *cell;

	foreach(cell, term->terms)
		if (!sfopt_term_is_known(predicate, lfirst(cell)))
			return false;
	return term->operand == NULL || !sfopt_term_ranges(predicate, term)->unknown;
}

static inline bool
has_ordinal(SfoptRangeSet set, int64 ordinal)
{
	const SfoptRange *range = set.ranges;

	for (int count = set.count; count > 1; count -= count / 2)
		range += DatumGetInt64(range[count / 2].low) <= ordinal ? count / 2 : 0;
	return set.count > 0 && ordinal >= DatumGetInt64(range->low) && ordinal <= DatumGetInt64(range->high);
}

static SfoptSelection
apply_ranges(SfoptFilter *base, const SfoptBatch *batch, SfoptSelection rows, uint16 *out)
{
	RangeFilter *filter = (RangeFilter *) base;
	const SfoptRanges *ranges = sfopt_term_ranges(filter->predicate, filter->term);
	SfoptColumn column = batch->columns[filter->term->track->attribute - 1];
	int64 ordinal_storage[SFOPT_BATCH_ROWS];
	uint16 doubtful_storage[SFOPT_BATCH_ROWS];
	uint16 passed_storage[SFOPT_BATCH_ROWS];
	SfoptSelection doubtful = {0, doubtful_storage};
	const int64 *ordinals;
	int count = 0;

	if (ranges->unknown || ranges->is_constant)
		return sfopt_filter_apply(filter->exact, batch, rows, out);
	rows = sfopt_select_nulls(column, false, rows, out);
	ordinals = sfopt_ordinals(filter->term->track->ordinal, column.values, rows, ordinal_storage);
	sfopt_foreach_row(row, rows)
	{
		out[count] = row;
		count += has_ordinal(ranges->maybe, ordinals[row]);
	}
	rows = (SfoptSelection){count, out};
	if (filter->exact == NULL || ranges->surely.ranges == ranges->maybe.ranges)
		return rows;

	sfopt_foreach_row(row, rows)
	{
		doubtful_storage[doubtful.count] = row;
		doubtful.count += !has_ordinal(ranges->surely, ordinals[row]);
	}
	doubtful = sfopt_selection_minus(doubtful, sfopt_filter_apply(filter->exact, batch, doubtful, passed_storage), doubtful_storage);
	return sfopt_selection_minus(rows, doubtful, out);
}

/*
 * A filter that decides most rows by the ranges, and leaves the rest to the exact
 * one; without that, they pass.  Returns exact where the ranges would not help.
 */
SfoptFilter *
sfopt_term_filter(SfoptPredicate *predicate, SfoptTerm *term, SfoptFilter *exact)
{
	RangeFilter *filter;

	if (term->kind < SFOPT_TERM_COMPARISON || term->negated || term->track->ordinal == SFOPT_ORDINAL_NONE ||
		term->track->attribute == 0)
		return exact;
	filter = palloc(sizeof(RangeFilter));
	*filter = (RangeFilter){{apply_ranges}, predicate, term, exact};
	return &filter->base;
}
