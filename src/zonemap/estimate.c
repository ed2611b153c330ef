/*
 * estimate.c
 *	  How much of a table a zone scan will read.
 *
 * Where the planner knows the operands, the index itself is asked, going down
 * into a few of the entries that leave doubt.  Where it does not, the estimate
 * comes from how much some zones overlap.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "optimizer/optimizer.h"

#include "zonemap/estimate.h"
#include "zonemap/reader.h"
#include "zonemap/summary.h"
#include "zonemap/tree.h"

/* Enough for both ends of a range and the end of the table. */
#define SAMPLED_ENTRIES 4
#define FULLY_SAMPLED_TOP_PAGES 2

#define SAMPLED_ZONES 8
#define FALSE_POSITIVE_RATE 0.01

typedef struct PlannerOperands
{
	SfoptOperands base;
	PlannerInfo *root;
} PlannerOperands;

typedef struct Survey
{
	SfoptPredicate *predicate;
	const SfoptInquiry *inquiry;
	Relation heap;
	BlockNumber nblocks;
	uint32 nzones;
	Buffer visibility_page;
	int samples;
	SfoptZoneEstimate zones; /* not yet as fractions */
} Survey;

static bool
estimate_operand(SfoptOperands *operands, Expr *expr, NullableDatum *result)
{
	Const *constant = (Const *) estimate_expression_value(((PlannerOperands *) operands)->root, (Node *) expr);

	if (IsA(constant, Const))
		*result = (NullableDatum){constant->constvalue, constant->constisnull};
	return IsA(constant, Const);
}

SfoptOperands *
sfopt_planner_operands(PlannerInfo *root)
{
	PlannerOperands *operands = palloc(sizeof(PlannerOperands));

	*operands = (PlannerOperands){{.evaluate = estimate_operand}, root};
	return &operands->base;
}

static void
count_scanned(Survey *survey, SfoptVerdict verdict, double zones)
{
	survey->zones.scanned += zones;
	survey->zones.filtered += verdict == SFOPT_SOME_ROWS ? zones : 0;
}

static double
zones_under(const Survey *survey, int level, uint64 first)
{
	return (double) Min(survey->predicate->map->spans[level], survey->nzones - first);
}

static void survey_page(Survey *survey, const char *page, int level, uint64 first, SfoptVerdict whole, double weight);

/* Goes down into some of the entries that have one verdict, and lets them stand for the rest. */
static void
survey_sample(Survey *survey, const char *page, int level, uint64 first, List *slots, SfoptVerdict verdict, double weight)
{
	const SfoptZoneMap *map = survey->predicate->map;
	int count = Min(list_length(slots), survey->samples);

	for (int i = 0; i < count; i++)
	{
		int slot = list_nth_int(slots, (2 * i + 1) * list_length(slots) / (2 * count));
		uint64 zone = first + slot * map->spans[level];
		SfoptPageCopy child;

		sfopt_tree_copy(map, sfopt_page_slot(map, page, slot)->child, level - 1, zone, &child);
		survey_page(survey, child.page.data, level - 1, zone, verdict, weight * list_length(slots) / count);
	}
}

static void
survey_page(Survey *survey, const char *page, int level, uint64 first, SfoptVerdict whole, double weight)
{
	const SfoptZoneMap *map = survey->predicate->map;
	List *slots[SFOPT_EVERY_ROW + 1] = {NIL};
	uint64 zone = first;

	for (int slot = 0; slot < (int) map->fanout && zone < survey->nzones; slot++, zone += map->spans[level])
	{
		const SfoptZone *entry = sfopt_page_entry(map, page, slot);
		SfoptVerdict verdict = whole == SFOPT_EVERY_ROW ? whole : sfopt_predicate_judge(survey->predicate, entry, zone);
		bool may_answer = verdict == SFOPT_EVERY_ROW && survey->inquiry != NULL;

		survey->zones.examined += level == 0 ? weight : 0;
		if (verdict == SFOPT_NO_ROW)
			continue;
		if (level > 0 && entry->child != SFOPT_NO_BLOCK && (verdict == SFOPT_SOME_ROWS || may_answer))
			slots[verdict] = lappend_int(slots[verdict], slot);
		else if (level == 0 && may_answer && sfopt_inquiry_fits(survey->inquiry, entry) &&
				 sfopt_zone_is_all_visible(map, survey->heap, zone, survey->nblocks, &survey->visibility_page))
			survey->zones.answered += weight;
		else
			count_scanned(survey, verdict, weight * zones_under(survey, level, zone));
	}
	survey_sample(survey, page, level, first, slots[SFOPT_SOME_ROWS], SFOPT_SOME_ROWS, weight);
	survey_sample(survey, page, level, first, slots[SFOPT_EVERY_ROW], SFOPT_EVERY_ROW, weight);
}

/* A term whose operands are unknown counts as leaving every zone in doubt. */
SfoptZoneEstimate
sfopt_estimate_zones(SfoptPredicate *predicate, BlockNumber nblocks, const SfoptInquiry *inquiry)
{
	const SfoptZoneMap *map = predicate->map;
	Survey survey = {predicate, inquiry, table_open(map->index->rd_index->indrelid, NoLock), nblocks, .nzones = sfopt_zone_count(map, nblocks)};
	SfoptPageCopy top;
	double nzones = Max(survey.nzones, 1);
	uint64 zone = 0;

	for (top.number = SFOPT_NO_COPY; zone < survey.nzones && sfopt_tree_reach_top(map, zone, &top); zone += map->spans[SFOPT_ZONE_LEVELS])
	{
		survey.samples = top.number < FULLY_SAMPLED_TOP_PAGES ? SAMPLED_ENTRIES : 1;
		survey_page(&survey, top.page.data, SFOPT_TOP_LEVEL, zone, SFOPT_SOME_ROWS, 1);
	}
	count_scanned(&survey, SFOPT_SOME_ROWS, Max(0, (double) survey.nzones - (double) zone));
	if (BufferIsValid(survey.visibility_page))
		ReleaseBuffer(survey.visibility_page);
	table_close(survey.heap, NoLock);
	return (SfoptZoneEstimate){Min(1, survey.zones.examined / nzones), Min(1, survey.zones.scanned / nzones),
							   Min(1, survey.zones.filtered / nzones), Min(1, survey.zones.answered / nzones)};
}

/* Finds the share of distant zones that overlap, and that of zones with a filter. */
static void
sample_track(const SfoptZoneMap *map, const SfoptTrack *track, uint32 nzones, double *overlap, double *filtered)
{
	SfoptZone *entries[2] = {palloc(map->entry_size), palloc(map->entry_size)};
	int count = (int) Min(nzones, SAMPLED_ZONES);
	SfoptZonePath path = {0};

	*overlap = *filtered = 0;
	for (int i = 0; i < count; i++)
	{
		SfoptZone *entry = entries[i % 2];
		const SfoptZone *previous = entries[1 - i % 2];

		sfopt_tree_get(map, (uint64) nzones * (2 * i + 1) / (2 * (uint64) count), &path, entry);
		if ((entry->flags & SFOPT_ZONE_BOUNDED) && (sfopt_summary(track, entry)->flags & SFOPT_SUMMARY_FILTERED))
			*filtered += 1.0 / count;
		if (i > 0 && (!(entry->flags & previous->flags & SFOPT_ZONE_BOUNDED) ||
					  sfopt_summaries_overlap(track, sfopt_summary(track, entry), sfopt_summary(track, previous))))
			*overlap += 1.0 / (count - 1);
	}
}

/* Narrows an estimate by a term that is looked up for some unknown values, each of this selectivity. */
void
sfopt_estimate_unknown(SfoptZoneEstimate *estimate, const SfoptZoneMap *map, const RelOptInfo *rel, const SfoptTerm *term,
					   Selectivity selectivity, double lookups)
{
	double nzones = Max(1, sfopt_zone_count(map, rel->pages));
	double overlap;
	double filtered;
	double passing = 1;
	double edges;
	double share;

	sample_track(map, term->track, sfopt_zone_count(map, rel->pages), &overlap, &filtered);
	if (term->accepted == SFOPT_EQUAL && !term->negated && term->wrappers == NIL)
		passing += filtered * (FALSE_POSITIVE_RATE - pow(1 - selectivity, rel->tuples / nzones));
	edges = lookups * (2 / nzones + overlap * passing);
	share = Min(1, lookups * selectivity + edges);

	estimate->examined *= Min(1, share + overlap);
	estimate->scanned *= share;
	estimate->answered *= share;
	estimate->filtered = Min(estimate->scanned, estimate->filtered * share + edges);
}
