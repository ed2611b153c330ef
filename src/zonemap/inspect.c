/*
 * inspect.c
 *	  sfopt.zones() and sfopt.check_zonemap().
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "access.h"
#include "planner/delegation.h"
#include "version.h"
#include "zonemap/bloom.h"
#include "zonemap/insert.h"
#include "zonemap/inspect.h"
#include "zonemap/method.h"
#include "zonemap/summarize.h"
#include "zonemap/summary.h"

/* The columns of sfopt.zones() that have an element for each column of the index. */
typedef enum Detail
{
	DETAIL_MIN,
	DETAIL_MAX,
	DETAIL_NULLS,
	DETAIL_SUM,
	DETAIL_FILTER,
	DETAILS
} Detail;

#define PLAIN_COLUMNS 5

typedef struct Checker
{
	SfoptSummarizer *summarizer;
	uint32 zone;
	SfoptZone *entries[SFOPT_ZONE_LEVELS];
} Checker;

/* Locks the table first, as everybody does. */
SfoptZoneMap *
sfopt_zonemap_open_for_caller(Oid oid, Relation *heap)
{
	Oid table = IndexGetRelation(oid, true);
	Relation index;

	*heap = OidIsValid(table) ? table_open(table, AccessShareLock) : NULL;
	index = try_relation_open(oid, AccessShareLock);
	if (index == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("there is no index with OID %u", oid));
	if (index->rd_rel->relkind == RELKIND_PARTITIONED_INDEX)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is a partitioned index", RelationGetRelationName(index)),
				errhint("Name the index of a partition; pg_partition_tree() lists them."));
	if (*heap == NULL || !sfopt_is_zonemap(index) || index->rd_index->indrelid != table)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a zone map", RelationGetRelationName(index)));
	sfopt_check_may_see(*heap, sfopt_zonemap_attributes(index));
	if (RELATION_IS_OTHER_TEMP(index) || !index->rd_index->indisvalid || (!RelationIsPermanent(index) && RecoveryInProgress()))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot read zone map \"%s\"", RelationGetRelationName(index)),
				errdetail("It is invalid, or belongs to another session, or is unlogged on a standby."));
	sfopt_check_not_delegated(*heap, "Name the index of a shard on its own server.");
	return sfopt_zonemap_open(index);
}

NullableDatum
sfopt_describe_bound(const SfoptTrack *track, const SfoptSummary *summary, bool high)
{
	Oid output;
	bool is_varlena;
	Datum key;

	if (summary->nintervals == 0 || !sfopt_summary_end(track, summary, high, &key))
		return (NullableDatum){.isnull = true};
	getTypeOutputInfo(track->type->type_id, &output, &is_varlena);
	return (NullableDatum){.value = CStringGetTextDatum(OidOutputFunctionCall(output, sfopt_track_value(track, key)))};
}

static NullableDatum
describe(const SfoptTrack *track, const SfoptZone *entry, Detail detail)
{
	const SfoptSummary *summary = sfopt_summary(track, entry);
	bool is_exact = entry->flags & SFOPT_ZONE_EXACT;
	SfoptDecimalSum sum;

	switch (detail)
	{
		case DETAIL_NULLS:
			return (NullableDatum){Int64GetDatum(summary->nulls), !is_exact && summary->nulls > 0};
		case DETAIL_SUM:
			if (!is_exact || !(summary->flags & SFOPT_SUMMARY_SUMMED) || summary->nintervals == 0)
				return (NullableDatum){.isnull = true};
			sum = sfopt_summary_total(track, summary);
			return (NullableDatum){.value = sfopt_decimal_sum_numeric(&sum)};
		case DETAIL_FILTER:
			return (NullableDatum){.value = Int32GetDatum((summary->flags & SFOPT_SUMMARY_FILTERED) ? summary->filter.nblocks * SFOPT_BLOOM_BLOCK_SIZE : 0)};
		default:
			return sfopt_describe_bound(track, summary, detail == DETAIL_MAX);
	}
}

static Datum
describe_columns(const SfoptZoneMap *map, const SfoptZone *entry, Detail detail)
{
	static const Oid types[DETAILS] = {TEXTOID, TEXTOID, INT8OID, NUMERICOID, INT4OID};
	ArrayBuildState *array = initArrayResult(types[detail], CurrentMemoryContext, false);

	for (int column = 0; column < map->ncolumns; column++)
	{
		NullableDatum element = describe(&map->tracks[column], entry, detail);

		accumArrayResult(array, element.value, element.isnull, types[detail], CurrentMemoryContext);
	}
	return makeArrayResult(array, CurrentMemoryContext);
}

static const char *
state_name(const SfoptZone *entry)
{
	if (entry->flags & SFOPT_ZONE_EXACT)
		return "exact";
	return (entry->flags & SFOPT_ZONE_BOUNDED) ? "bounded" : "open";
}

SFOPT_FUNCTION(sfopt_zones)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Relation heap;
	const SfoptZoneMap *map = sfopt_zonemap_open_for_caller(PG_GETARG_OID(0), &heap);
	BlockNumber nblocks = RelationGetNumberOfBlocks(heap);
	SfoptZone *entry = palloc(map->entry_size);
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt zone", ALLOCSET_DEFAULT_SIZES);
	SfoptZonePath path = {0};
	Buffer visibility_page = InvalidBuffer;

	InitMaterializedSRF(fcinfo, 0);
	for (uint32 zone = 0; zone < sfopt_zone_count(map, nblocks); zone++)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);
		BlockNumber first = sfopt_zone_start(map, zone, nblocks);
		bool can_answer = sfopt_zone_is_all_visible(map, heap, zone, nblocks, &visibility_page) && !map->partial;
		Datum values[PLAIN_COLUMNS + DETAILS] = {Int64GetDatum(zone), Int64GetDatum(first),
												 Int32GetDatum(sfopt_zone_start(map, (uint64) zone + 1, nblocks) - first)};
		bool nulls[lengthof(values)] = {false};

		CHECK_FOR_INTERRUPTS();
		sfopt_tree_get(map, zone, &path, entry);
		entry->flags &= SFOPT_ZONE_BOUNDED | (can_answer ? SFOPT_ZONE_EXACT : 0);
		values[3] = CStringGetTextDatum(state_name(entry));
		values[4] = Int64GetDatum(entry->rows);
		nulls[4] = !(entry->flags & SFOPT_ZONE_EXACT);
		for (Detail detail = 0; detail < DETAILS; detail++)
			if (!(nulls[PLAIN_COLUMNS + detail] = entry->flags == 0))
				values[PLAIN_COLUMNS + detail] = describe_columns(map, entry, detail);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		MemoryContextReset(MemoryContextSwitchTo(caller));
	}
	if (BufferIsValid(visibility_page))
		ReleaseBuffer(visibility_page);
	index_close(map->index, AccessShareLock);
	table_close(heap, AccessShareLock);
	return (Datum) 0;
}

static void
check_values(void *arg, int column, SfoptColumn values, SfoptSelection rows)
{
	const Checker *checker = arg;
	const SfoptZoneMap *map = checker->summarizer->map;

	for (const SfoptTrack *track = map->tracks; track < map->tracks + map->ntracks; track++)
	{
		if (track->column != column || track->outdated)
			continue;
		sfopt_foreach_row(row, rows)
		{
			Datum key = values.nulls[row] ? 0 : sfopt_track_key(track, values.values[row]);

			for (int level = 0; level < SFOPT_ZONE_LEVELS; level++)
				if (!sfopt_zone_admits(map, checker->zone, checker->entries[level], track, key, values.nulls[row]))
					sfopt_report_damage(map->index, psprintf("Level %d of the map leaves out a value of column %d in zone %u.",
															 level, column + 1, checker->zone));
		}
	}
}

static bool
same_totals(const SfoptTrack *track, const SfoptSummary *stored, const SfoptSummary *fresh)
{
	Datum a;
	Datum b;

	if (stored->nulls != fresh->nulls || (stored->nintervals == 0) != (fresh->nintervals == 0) ||
		((stored->flags & fresh->flags & SFOPT_SUMMARY_SUMMED) &&
		 (*sfopt_summary_sum(track, stored) != *sfopt_summary_sum(track, fresh) || stored->sum_scale != fresh->sum_scale)))
		return false;
	for (int high = 0; high <= 1 && stored->nintervals > 0 && !((stored->flags | fresh->flags) & SFOPT_SUMMARY_LOOSE) && !track->outdated; high++)
		if (sfopt_summary_end(track, stored, high, &a) != sfopt_summary_end(track, fresh, high, &b) || sfopt_track_compare(track, a, b) != 0)
			return false;
	return true;
}

static bool
has_outdated_track(const SfoptZoneMap *map)
{
	for (int i = 0; i < map->ntracks; i++)
		if (map->tracks[i].outdated)
			return true;
	return false;
}

/* Goes as a query would: the visibility map, then the entries, and only then the rows. */
static void
check_zone(Checker *checker, SfoptZoneReader *reader, BlockNumber nblocks, Buffer *visibility_page)
{
	const SfoptZoneMap *map = reader->map;
	SfoptZonePath *path = &checker->summarizer->path;
	bool all_visible = sfopt_zone_is_all_visible(map, reader->heap, checker->zone, nblocks, visibility_page);
	const SfoptZone *stored = checker->entries[0];
	const SfoptZone *fresh;
	bool same;

	sfopt_tree_find(map, checker->zone, false, path);
	for (int level = 0; level < SFOPT_ZONE_LEVELS; level++)
	{
		SfoptPageCopy copy = {0};

		if (path->blocks[level] != SFOPT_NO_BLOCK)
			sfopt_tree_copy(map, path->blocks[level], level, checker->zone, &copy);
		memcpy(checker->entries[level], sfopt_page_entry(map, copy.page.data, sfopt_tree_slot(map, level, checker->zone)), map->entry_size);
	}
	sfopt_zone_read(reader, checker->zone, nblocks);
	if ((checker->entries[1]->flags & SFOPT_ZONE_EXACT) && sfopt_tree_slot(map, 0, checker->zone) == 0 && !has_outdated_track(map) &&
		!sfopt_tree_leaf_is_covered(map, path))
		sfopt_report_damage(map->index, psprintf("The totals over zone %u differ from those of its leaf.", checker->zone));
	if (!all_visible || !(stored->flags & SFOPT_ZONE_EXACT) || map->partial)
		return;

	fresh = sfopt_zone_measure(checker->summarizer, checker->zone, nblocks);
	same = stored->rows == fresh->rows;
	for (const SfoptTrack *track = map->tracks; track < map->tracks + map->ntracks; track++)
		same = same && same_totals(track, sfopt_summary(track, stored), sfopt_summary(track, fresh));
	if (!same)
		sfopt_report_damage(map->index, psprintf("The totals of zone %u differ from those of its rows.", checker->zone));
}

/* Index expressions run as the table's owner, as they do in VACUUM, so the caller must not choose the search path. */
SFOPT_FUNCTION(sfopt_check_zonemap)
{
	Relation heap;
	const SfoptZoneMap *map = sfopt_zonemap_open_for_caller(PG_GETARG_OID(0), &heap);
	BlockNumber nblocks = RelationGetNumberOfBlocks(heap);
	Buffer visibility_page = InvalidBuffer;
	SfoptZoneReader *reader;
	Checker checker;
	SfoptIdentity caller = sfopt_become(heap->rd_rel->relowner);

	checker.summarizer = sfopt_summarizer_create(map, heap);
	for (int level = 0; level < SFOPT_ZONE_LEVELS; level++)
		checker.entries[level] = palloc(map->entry_size);
	reader = sfopt_zone_reader_create(map, heap);
	reader->consume = check_values;
	reader->arg = &checker;
	reader->snapshot = checker.summarizer->reader->snapshot = GetActiveSnapshot();
	reader->strategy = checker.summarizer->reader->strategy = GetAccessStrategy(BAS_BULKREAD);

	for (checker.zone = 0; checker.zone < sfopt_zone_count(map, nblocks); checker.zone++)
		check_zone(&checker, reader, nblocks, &visibility_page);

	sfopt_resume(caller);
	if (BufferIsValid(visibility_page))
		ReleaseBuffer(visibility_page);
	index_close(map->index, AccessShareLock);
	table_close(heap, AccessShareLock);
	PG_RETURN_VOID();
}
