/*
 * map.c
 *	  Deriving the tracks of a zone map from its columns and its metapage.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "zonemap/page.h"

/* Bounds get less room when there are so many that few entries would fit a page. */
#define MAX_SLOT_SIZE 64
#define MIN_SLOT_SIZE 16
#define MIN_GOOD_FANOUT 6

/* Kept in the relation cache, which frees it as one chunk. */
typedef struct Cache
{
	SfoptWriterMemory writer;
	char map[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(MAXIMUM_ALIGNOF);
} Cache;

#define map_size(ntracks) (offsetof(SfoptZoneMap, tracks) + (ntracks) * sizeof(SfoptTrack))

static TypeCacheEntry *
column_type(Relation index, int column)
{
	return lookup_type_cache(getBaseType(TupleDescAttr(RelationGetDescr(index), column)->atttypid),
							 TYPECACHE_BTREE_OPFAMILY | TYPECACHE_CMP_PROC_FINFO | TYPECACHE_LT_OPR |
								 TYPECACHE_GT_OPR | TYPECACHE_EQ_OPR | TYPECACHE_HASH_EXTENDED_PROC_FINFO);
}

/* A hash of the version that the collation library reports now. */
static uint32
collation_version(Oid collation)
{
	LOCAL_FCINFO(call, 1);
	bool is_default = collation == DEFAULT_COLLATION_OID;
	Datum version;

	if (!OidIsValid(collation) || sfopt_collation_is_c(collation))
		return 0;
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(is_default ? MyDatabaseId : collation), false};
	version = is_default ? pg_database_collation_actual_version(call) : pg_collation_actual_version(call);
	if (call->isnull)
		return 0;
	return hash_bytes((unsigned char *) VARDATA_ANY(DatumGetPointer(version)), (int) VARSIZE_ANY_EXHDR(DatumGetPointer(version)));
}

/* Changes when values may sort or hash differently: with a collation, or the fields of a composite type. */
static uint32
order_version(Oid declared, Oid collation, bool *has_fields)
{
	TypeCacheEntry *type = lookup_type_cache(getBaseType(declared), TYPECACHE_RANGE_INFO | TYPECACHE_MULTIRANGE_INFO);
	Oid element = get_element_type(type->type_id);
	uint32 version = 0;
	TupleDesc fields;

	check_stack_depth();
	if (OidIsValid(element))
		return order_version(element, collation, has_fields);
	if (type->typtype == TYPTYPE_MULTIRANGE)
		return order_version(type->rngtype->type_id, InvalidOid, has_fields);
	if (type->typtype == TYPTYPE_RANGE)
		return order_version(type->rngelemtype->type_id, type->rng_collation, has_fields);
	if (type->typtype != TYPTYPE_COMPOSITE)
		return collation_version(type->type_id == JSONBOID ? DEFAULT_COLLATION_OID : collation);

	*has_fields = true;
	fields = lookup_rowtype_tupdesc(type->type_id, -1);
	for (int i = 0; i < fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);

		version = hash_combine(version, field->attisdropped ? 1 : order_version(field->atttypid, field->attcollation, has_fields));
	}
	ReleaseTupleDesc(fields);
	return version;
}

static void
check_order(SfoptTrack *track)
{
	track->outdated = track->order_version != order_version(track->type->type_id, track->collation, &track->has_fields);
}

static void
add_track(SfoptZoneMap *map, const SfoptZoneMeta *meta, int column, Oid collation)
{
	TypeCacheEntry *type = column_type(map->index, column);
	bool is_first = map->ntracks < map->ncolumns;
	bool is_collated = is_first && (meta->collated_columns >> column & 1) != 0;
	SfoptTrack *track = &map->tracks[map->ntracks++];

	*track = (SfoptTrack){
		.column = column,
		.attribute = map->index->rd_index->indkey.values[column],
		.type = type,
		.collation = collation,
		.ordinal = sfopt_ordinal_kind(type->type_id),
		.bytewise = type->type_id == BYTEAOID || (type->btree_opintype == TEXTOID && !is_collated),
		.summable = sfopt_is_integer_type(type->type_id) || type->type_id == NUMERICOID,
		.order_version = is_first ? meta->order_versions[column] : 0,
		.slot_size = MAXALIGN(type->typlen > 0 ? Min((uint32) type->typlen, meta->slot_limit) : meta->slot_limit),
		.offset = (int) map->entry_size,
	};
	check_order(track);
	track->hashable = is_first && (track->ordinal != SFOPT_ORDINAL_NONE || OidIsValid(type->hash_extended_proc));
	map->entry_size += sizeof(SfoptSummary) + (track->summable ? sizeof(int128) : 0) +
					   2 * track->slot_size * (track->ordinal != SFOPT_ORDINAL_NONE ? SFOPT_MAX_INTERVALS : 1);
}

static SfoptZoneMap *
lay_out(Relation index, const SfoptZoneMeta *meta)
{
	SfoptZoneMap *map = palloc0(map_size(SFOPT_MAX_TRACKS));

	map->index = index;
	map->pages_per_zone = meta->pages_per_zone;
	map->partial = !heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL);
	map->ncolumns = IndexRelationGetNumberOfKeyAttributes(index);
	map->entry_size = sizeof(SfoptZone);
	for (int column = 0; column < map->ncolumns; column++)
		add_track(map, meta, column, index->rd_indcollation[column]);
	for (int column = 0; column < map->ncolumns; column++)
		if (meta->collated_columns >> column & 1)
			add_track(map, meta, column, C_COLLATION_OID);

	map->fanout = (BLCKSZ - SFOPT_PAGE_DATA_OFFSET) / map->entry_size;
	map->spans[0] = 1;
	for (int level = 1; level <= SFOPT_ZONE_LEVELS; level++)
		map->spans[level] = map->spans[level - 1] * map->fanout;
	return map;
}

/* The metapage for a new index. */
SfoptZoneMeta
sfopt_zonemap_design(Relation index)
{
	const SfoptZoneOptions *options = (SfoptZoneOptions *) index->rd_options;
	SfoptZoneMeta meta = {
		.version = SFOPT_ZONEMAP_VERSION,
		.pages_per_zone = options != NULL ? options->pages_per_zone : SFOPT_DEFAULT_PAGES_PER_ZONE,
		.slot_limit = MAX_SLOT_SIZE,
	};
	SfoptZoneMap *map;

	for (int column = 0; column < IndexRelationGetNumberOfKeyAttributes(index); column++)
	{
		Oid collation = index->rd_indcollation[column];
		const TypeCacheEntry *type = column_type(index, column);
		bool has_fields;

		if (!OidIsValid(type->cmp_proc))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("cannot keep a zone map of type %s", format_type_be(type->type_id)),
					errdetail("The type has no default B-tree ordering."));
		meta.order_versions[column] = order_version(type->type_id, collation, &has_fields);
		if (type->btree_opintype == TEXTOID && !sfopt_collation_is_c(collation))
			meta.collated_columns |= 1U << column;
	}
	while ((map = lay_out(index, &meta))->fanout < MIN_GOOD_FANOUT && meta.slot_limit > MIN_SLOT_SIZE)
		meta.slot_limit -= MAXIMUM_ALIGNOF;
	if (map->fanout < 2)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("zone map \"%s\" has too many columns for this server's page size", RelationGetRelationName(index)));
	meta.entry_size = map->entry_size;
	return meta;
}

static Cache *
get_cache(Relation index)
{
	SfoptZoneMeta meta;
	SfoptZoneMap *map;
	Cache *cache = index->rd_amcache;

	if (likely(cache != NULL))
		return cache;
	meta = sfopt_read_meta(index);
	map = lay_out(index, &meta);
	if (map->entry_size != meta.entry_size)
		sfopt_report_damage(index, "Its entries do not fit the types of its columns.");

	cache = MemoryContextAllocZero(index->rd_indexcxt, sizeof(Cache) + map_size(map->ntracks));
	cache->writer.zone = PG_UINT32_MAX;
	memcpy(cache->map, map, map_size(map->ntracks));
	pfree(map);
	return index->rd_amcache = cache;
}

/* The result is the caller's, and valid while the index is open. */
SfoptZoneMap *
sfopt_zonemap_open(Relation index)
{
	const SfoptZoneMap *cached = (SfoptZoneMap *) get_cache(index)->map;
	SfoptZoneMap *map = memcpy(palloc(map_size(cached->ntracks)), cached, map_size(cached->ntracks));

	map->index = index;
	for (int column = 0; column < map->ncolumns; column++)
		if (map->tracks[column].has_fields)
			check_order(&map->tracks[column]);
	return map;
}

/* For a rebuild in place. */
void
sfopt_zonemap_forget(Relation index)
{
	if (index->rd_amcache != NULL)
		pfree(index->rd_amcache);
	index->rd_amcache = NULL;
}

/* Valid until the next catalog access. */
SfoptWriterMemory *
sfopt_writer_memory(Relation index)
{
	return &get_cache(index)->writer;
}

/* The columns of the table that the index reads, numbered as by pull_varattnos. */
Bitmapset *
sfopt_zonemap_attributes(Relation index)
{
	Bitmapset *attributes = NULL;

	pull_varattnos((Node *) list_make2(RelationGetIndexExpressions(index), RelationGetIndexPredicate(index)), 1, &attributes);
	for (int i = 0; i < index->rd_index->indnatts; i++)
		if (index->rd_index->indkey.values[i] != 0)
			attributes = bms_add_member(attributes, index->rd_index->indkey.values[i] - FirstLowInvalidHeapAttributeNumber);
	return attributes;
}

/* What a column of an index holds, as an expression over range table entry varno. */
Expr *
sfopt_index_expr(Relation index, int column, Index varno)
{
	Form_pg_attribute type = TupleDescAttr(RelationGetDescr(index), column);
	const AttrNumber *attributes = index->rd_index->indkey.values;
	int position = 0;
	Node *expr;

	if (attributes[column] != 0)
		return (Expr *) makeVar((int) varno, attributes[column], type->atttypid, type->atttypmod, index->rd_indcollation[column], 0);
	for (int earlier = 0; earlier < column; earlier++)
		position += attributes[earlier] == 0;
	expr = list_nth(RelationGetIndexExpressions(index), position);
	ChangeVarNodes(expr, 1, (int) varno, 0);
	return (Expr *) expr;
}
