/*
 * survey.c
 *	  The range of a clustering key in each zone of a table.
 *
 * Ranges come from a zone map as far as it has them, and otherwise from the rows
 * that the active snapshot sees.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "cluster/survey.h"

typedef struct Measurement
{
	SfoptSurvey *survey;
	SfoptZoneBounds *bounds;
	MemoryContext memory;
} Measurement;

int
sfopt_compare_keys(const SfoptSurvey *survey, const NullableDatum *a, const NullableDatum *b, int ncolumns)
{
	int order = 0;

	for (int i = 0; i < ncolumns && order == 0; i++)
		order = ApplySortComparator(a[i].value, a[i].isnull, b[i].value, b[i].isnull, &survey->orders[i]);
	return order;
}

void
sfopt_survey_visit(SfoptSurvey *survey, uint32 zone, SfoptRowVisitor visit, void *arg)
{
	uint64 start = (uint64) zone * survey->zone_size;
	NullableDatum key[INDEX_MAX_KEYS];
	ItemPointerData first;
	ItemPointerData last;

	ItemPointerSet(&first, start, FirstOffsetNumber);
	ItemPointerSet(&last, Min(start + survey->zone_size, survey->nblocks) - 1, MaxOffsetNumber);
	if (survey->scan == NULL)
		survey->scan = table_beginscan_tidrange(survey->table, GetActiveSnapshot(), &first, &last);
	else
		table_rescan_tidrange(survey->scan, &first, &last);

	while (table_scan_getnextslot_tidrange(survey->scan, ForwardScanDirection, survey->slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(survey->econtext->ecxt_per_tuple_memory);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < survey->ncolumns; i++)
			key[i].value = ExecEvalExpr(list_nth(survey->states, i), survey->econtext, &key[i].isnull);
		visit(arg, survey->slot, key);
		MemoryContextReset(MemoryContextSwitchTo(caller));
	}
}

static void
replace_key(const Measurement *measurement, NullableDatum *bound, const NullableDatum *key)
{
	MemoryContext caller = MemoryContextSwitchTo(measurement->memory);

	for (int i = 0; i < measurement->survey->ncolumns; i++)
	{
		Form_pg_attribute type = TupleDescAttr(measurement->survey->descriptor, i);

		if (!measurement->bounds->empty && !type->attbyval && !bound[i].isnull)
			pfree(DatumGetPointer(bound[i].value));
		bound[i] = (NullableDatum){key[i].isnull ? 0 : datumCopy(key[i].value, type->attbyval, type->attlen), key[i].isnull};
	}
	MemoryContextSwitchTo(caller);
}

static void
widen(void *arg, TupleTableSlot *row, const NullableDatum *key)
{
	const Measurement *measurement = arg;
	const SfoptSurvey *survey = measurement->survey;
	SfoptZoneBounds *bounds = measurement->bounds;

	if (bounds->empty || sfopt_compare_keys(survey, key, bounds->low, survey->ncolumns) < 0)
		replace_key(measurement, bounds->low, key);
	if (bounds->empty || sfopt_compare_keys(survey, key, bounds->high, survey->ncolumns) > 0)
		replace_key(measurement, bounds->high, key);
	bounds->empty = false;
}

/* Finds the range of a zone from its rows. */
void
sfopt_survey_measure(SfoptSurvey *survey, uint32 zone)
{
	SfoptZoneBounds *bounds = &survey->zones[zone];
	bool seemed_used = bounds->known && !bounds->empty;

	bounds->known = bounds->current = bounds->empty = true;
	sfopt_survey_visit(survey, zone, widen, &(Measurement){survey, bounds, GetMemoryChunkContext(survey)});
	survey->has_dead_zone |= seemed_used && bounds->empty;
}

/* How many of the first columns have one value in the zone. */
static int
constant_columns(const SfoptSurvey *survey, const SfoptZoneBounds *bounds)
{
	int count = 0;

	while (count < survey->ncolumns && sfopt_compare_keys(survey, bounds->low, bounds->high, count + 1) == 0)
		count++;
	return count;
}

/*
 * A zone map bounds each column on its own.  Where a zone passes from a long run
 * of one leading value to the next, that makes it seem to overlap the whole run.
 * Such zones lie beside one with more constant columns, and are measured.
 */
static void
measure_transitions(SfoptSurvey *survey)
{
	int *constant = palloc0((survey->nzones + 2) * sizeof(int));

	for (uint32 zone = 0; zone < survey->nzones; zone++)
		if (!survey->zones[zone].empty)
			constant[zone + 1] = Min(constant_columns(survey, &survey->zones[zone]), survey->ncolumns - 1);
	for (uint32 zone = 0; zone < survey->nzones; zone++)
		if (!survey->zones[zone].empty && constant[zone + 1] < Max(constant[zone], constant[zone + 2]))
			sfopt_survey_measure(survey, zone);
}

static void
prepare_key(SfoptSurvey *survey, List *exprs)
{
	ListCell *cell;

	survey->ncolumns = list_length(exprs);
	survey->descriptor = ExecTypeFromExprList(exprs);
	survey->orders = palloc0(survey->ncolumns * sizeof(SortSupportData));
	foreach(cell, exprs)
	{
		SortSupport order = &survey->orders[foreach_current_index(cell)];

		order->ssup_cxt = CurrentMemoryContext;
		order->ssup_collation = exprCollation(lfirst(cell));
		PrepareSortSupportFromOrderingOp(lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_LT_OPR)->lt_opr, order);
	}
	survey->states = ExecInitExprList(exprs, NULL);
	survey->econtext = CreateStandaloneExprContext();
	survey->econtext->ecxt_scantuple = survey->slot = table_slot_create(survey->table, NULL);
}

/* Every zone has a range afterwards, but one that is not current may be too wide. */
SfoptSurvey *
sfopt_survey_begin(Relation table, const SfoptClusterKey *key)
{
	SfoptSurvey *survey = palloc0(sizeof(SfoptSurvey));
	Relation index = OidIsValid(key->index) ? index_open(key->index, AccessShareLock) : NULL;
	NullableDatum *keys;

	survey->table = table;
	prepare_key(survey, key->exprs);
	survey->nblocks = RelationGetNumberOfBlocks(table);
	survey->zone_size = index != NULL ? sfopt_zonemap_zone_size(index) : SFOPT_DEFAULT_PAGES_PER_ZONE;
	survey->nzones = ((uint64) survey->nblocks + survey->zone_size - 1) / survey->zone_size;
	survey->zones = palloc_extended(survey->nzones * sizeof(SfoptZoneBounds), MCXT_ALLOC_HUGE);
	keys = palloc_extended((Size) survey->nzones * 2 * survey->ncolumns * sizeof(NullableDatum), MCXT_ALLOC_HUGE);
	for (uint32 zone = 0; zone < survey->nzones; zone++, keys += (Size) 2 * survey->ncolumns)
		survey->zones[zone] = (SfoptZoneBounds){.low = keys, .high = keys + survey->ncolumns};

	if (index != NULL)
		sfopt_zonemap_read_bounds(table, index, key->columns, survey->nblocks, survey->zones);
	for (uint32 zone = 0; zone < survey->nzones; zone++)
		if (!survey->zones[zone].known)
			sfopt_survey_measure(survey, zone);
	if (index != NULL)
	{
		measure_transitions(survey);
		index_close(index, NoLock);
	}
	return survey;
}

void
sfopt_survey_end(SfoptSurvey *survey)
{
	if (survey->scan != NULL)
		table_endscan(survey->scan);
	ExecDropSingleTupleTableSlot(survey->slot);
}
