/*
 * method.c
 *	  The zonemap access method, and its options.
 *
 * It offers the server no index scans: its one operator class takes any type and
 * has no operators.  Queries use it through SfoptZoneScan.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "commands/vacuum.h"
#include "optimizer/cost.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "zonemap/method.h"
#include "zonemap/page.h"

#define MAX_PAGES_PER_ZONE 1024
#define MAX_BLOOM_BITS 32

static relopt_kind option_kind;

void
sfopt_zonemap_define_options(void)
{
	static relopt_enum_elt_def policies[] = {
		{"auto", SFOPT_FILTERS_AUTO}, {"on", SFOPT_FILTERS_ON}, {"off", SFOPT_FILTERS_OFF}, {"true", SFOPT_FILTERS_ON}, {"false", SFOPT_FILTERS_OFF}, {NULL}};

	option_kind = add_reloption_kind();
	add_int_reloption(option_kind, "pages_per_zone", "Table pages in a zone, from the next build on",
					  SFOPT_DEFAULT_PAGES_PER_ZONE, 1, MAX_PAGES_PER_ZONE, AccessExclusiveLock);
	add_enum_reloption(option_kind, "bloom", "Which columns get Bloom filters", policies, SFOPT_FILTERS_AUTO,
					   "Valid values are \"auto\", \"on\" and \"off\".", AccessExclusiveLock);
	add_int_reloption(option_kind, "bloom_bits", "Bits of a Bloom filter for each distinct value, or 0 to choose",
					  0, 0, MAX_BLOOM_BITS, AccessExclusiveLock);
	add_string_reloption(option_kind, "clustering_key", "The positions of the columns by which the table is kept in order",
						 NULL, NULL, ShareUpdateExclusiveLock);
	add_bool_reloption(option_kind, "auto_recluster", "Whether that is done in the background", true, ShareUpdateExclusiveLock);
}

static bytea *
parse_options(Datum options, bool validate)
{
	static const relopt_parse_elt fields[] = {
		{.optname = "pages_per_zone", .opttype = RELOPT_TYPE_INT, .offset = offsetof(SfoptZoneOptions, pages_per_zone)},
		{.optname = "bloom", .opttype = RELOPT_TYPE_ENUM, .offset = offsetof(SfoptZoneOptions, bloom)},
		{.optname = "bloom_bits", .opttype = RELOPT_TYPE_INT, .offset = offsetof(SfoptZoneOptions, bloom_bits)},
		{.optname = "clustering_key", .opttype = RELOPT_TYPE_STRING, .offset = offsetof(SfoptZoneOptions, clustering_key)},
		{.optname = "auto_recluster", .opttype = RELOPT_TYPE_BOOL, .offset = offsetof(SfoptZoneOptions, auto_recluster)},
	};

	return build_reloptions(options, validate, option_kind, sizeof(SfoptZoneOptions), fields, lengthof(fields));
}

static void
build_empty(Relation index)
{
	sfopt_create_fork(index, INIT_FORKNUM);
}

static bool
has_members(int cache, Oid family)
{
	CatCList *members = SearchSysCacheList1(cache, ObjectIdGetDatum(family));
	bool found = members->n_members > 0;

	ReleaseSysCacheList(members);
	return found;
}

/* The order and the hash come from the column's type, so members would be ignored. */
static bool
validate(Oid class)
{
	Oid family = get_opclass_family(class);

	if (!has_members(AMOPSTRATEGY, family) && !has_members(AMPROCNUM, family))
		return true;
	ereport(INFO, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("an operator family of access method zonemap cannot have operators or functions"));
	return false;
}

/* The planner insists on this, but can make no scan from the path. */
void
sfopt_zonemap_cost(struct PlannerInfo *root, struct IndexPath *path, double loops, Cost *startup, Cost *total,
				   Selectivity *selectivity, double *correlation, double *pages)
{
	*startup = *total = disable_cost;
	*selectivity = 1;
	*correlation = *pages = 0;
}

/* No plan leads to these three, but an assertion of the server requires them. */
static IndexScanDesc
begin_scan(Relation index, int nkeys, int norderings)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot run an index scan of zone map \"%s\"", RelationGetRelationName(index)));
}

static void
rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey orderings, int norderings)
{
}

static void
end_scan(IndexScanDesc scan)
{
}

bool
sfopt_is_zonemap(Relation index)
{
	return index->rd_indam != NULL && index->rd_indam->ambuild == sfopt_zonemap_build;
}

PG_FUNCTION_INFO_V1(sfopt_zonemap_handler);

Datum
sfopt_zonemap_handler(PG_FUNCTION_ARGS)
{
	IndexAmRoutine *method = makeNode(IndexAmRoutine);

	method->amcanmulticol = true;
	method->amparallelvacuumoptions = VACUUM_OPTION_NO_PARALLEL;
	sfopt_allow_hot_updates(method);
	method->ambuild = sfopt_zonemap_build;
	method->ambuildempty = build_empty;
	method->aminsert = sfopt_zonemap_insert;
	method->ambulkdelete = sfopt_zonemap_bulk_delete;
	method->amvacuumcleanup = sfopt_zonemap_clean_up;
	method->amcostestimate = sfopt_zonemap_cost;
	method->amoptions = parse_options;
	method->amvalidate = validate;
	method->ambeginscan = begin_scan;
	method->amrescan = rescan;
	method->amendscan = end_scan;
	PG_RETURN_POINTER(method);
}
