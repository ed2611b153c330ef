/*
 * bounds.c
 *	  The bounds of zones, for those who keep a table in order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"

#include "zonemap/method.h"
#include "zonemap/reader.h"
#include "zonemap/summary.h"
#include "zonemap/tree.h"
#include "zonemap/zonemap.h"

/* The columns of a valid zone map of a whole table, over range table entry 1.  NIL for any other index. */
List *
sfopt_zonemap_columns(Relation index)
{
	List *columns = NIL;

	if (!sfopt_is_zonemap(index) || !index->rd_index->indisvalid || RelationGetIndexPredicate(index) != NIL)
		return NIL;
	for (int column = 0; column < IndexRelationGetNumberOfKeyAttributes(index); column++)
	{
		Node *expr = (Node *) sfopt_index_expr(index, column, 1);

		columns = lappend(columns, applyRelabelType(expr, exprType(expr), exprTypmod(expr), index->rd_indcollation[column], COERCE_IMPLICIT_CAST, -1, false));
	}
	return columns;
}

/* The clustering_key option of an index, or NULL.  If it is a zone map, sets its auto_recluster option. */
const char *
sfopt_zonemap_key(Relation index, bool *is_automatic)
{
	const SfoptZoneOptions *options = sfopt_is_zonemap(index) ? (SfoptZoneOptions *) index->rd_options : NULL;

	*is_automatic = options == NULL || options->auto_recluster;
	return options != NULL && options->clustering_key != 0 ? pstrdup((const char *) options + options->clustering_key) : NULL;
}

/* NULL is the highest value.  Returns false if a bound is not that of a row. */
static bool
read_column(const SfoptTrack *track, const SfoptSummary *summary, NullableDatum *low, NullableDatum *high)
{
	low->isnull = summary->nintervals == 0;
	high->isnull = summary->nulls > 0;
	if (track->outdated || (summary->flags & SFOPT_SUMMARY_LOOSE))
		return false;
	for (int side = 0; side <= 1 && summary->nintervals > 0; side++)
	{
		Datum key;

		sfopt_summary_end(track, summary, side, &key);
		(side ? high : low)->value = datumCopy(sfopt_track_value(track, key), track->type->typbyval, track->type->typlen);
	}
	return true;
}

uint32
sfopt_zonemap_zone_size(Relation index)
{
	return sfopt_zonemap_open(index)->pages_per_zone;
}

/* Fills in the zones of a table of nblocks pages, whose arrays have room for these columns of the index. */
void
sfopt_zonemap_read_bounds(Relation heap, Relation index, List *columns, BlockNumber nblocks, SfoptZoneBounds *zones)
{
	const SfoptZoneMap *map = sfopt_zonemap_open(index);
	SfoptZone *entry = palloc(map->entry_size);
	SfoptZonePath path = {0};
	Buffer visibility_page = InvalidBuffer;

	for (uint32 zone = 0; zone < sfopt_zone_count(map, nblocks); zone++)
	{
		SfoptZoneBounds *bounds = &zones[zone];
		bool all_visible = sfopt_zone_is_all_visible(map, heap, zone, nblocks, &visibility_page);
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		sfopt_tree_get(map, zone, &path, entry);
		bounds->known = entry->flags & SFOPT_ZONE_BOUNDED;
		bounds->empty = sfopt_zone_is_empty(map, entry);
		bounds->current = bounds->empty || (all_visible && (entry->flags & SFOPT_ZONE_EXACT));
		foreach(cell, columns)
		{
			const SfoptTrack *track = &map->tracks[lfirst_int(cell)];
			int i = foreach_current_index(cell);

			bounds->known = bounds->known && read_column(track, sfopt_summary(track, entry), &bounds->low[i], &bounds->high[i]);
		}
	}
	if (BufferIsValid(visibility_page))
		ReleaseBuffer(visibility_page);
}
