/*
 * sets.c
 *	  ROLLUP, CUBE and GROUPING SETS.
 *
 *		GROUP BY ROLLUP (a, b)
 *
 * groups each batch three times into one table, with the keys
 *
 *		(a, b, 0), (a, NULL, 1), (NULL, NULL, 2)
 *
 * The last key tells a NULL in the data from a key that the set leaves out.
 * All sets thus share one memory limit, and spill and run in parallel as any
 * other groups do.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"

#include "aggregate/sets.h"

/* Stock tells such keys from other expressions only by their position in the select list. */
static bool
has_ambiguous_key(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
		if (IsA(lfirst(cell), Const))
			return true;
	return list_length(list_union(NIL, exprs)) < list_length(exprs);
}

static double
estimate_groups(PlannerInfo *root, const SfoptOffer *offer)
{
	double groups = 0;
	ListCell *set;
	ListCell *ref;

	foreach(set, root->parse->groupingSets)
	{
		List *keys = NIL;

		foreach(ref, (List *) lfirst(set))
			keys = lappend(keys, get_sortgroupref_clause(lfirst_int(ref), offer->keys));
		groups += sfopt_estimate_groups(root, offer->input, keys);
	}
	return groups;
}

/*
 * The nodes above expect keys that are marked as nullable, while the child has
 * them unmarked, and only a stock Agg may bridge that.  An Append matches its
 * columns by position, and with one child it is dropped from the final plan.
 */
static Path *
restore_marks(PlannerInfo *root, Path *path, void *arg)
{
	return (Path *) create_append_path(root, path->parent, list_make1(path), NIL, NIL, NULL, 0, false, -1);
}

/* Adapts an offer and sets its groups.  The description is the keys' references, and then those of each set. */
SfoptReason
sfopt_offer_sets(PlannerInfo *root, SfoptOffer *offer, List **description)
{
	List *refs = NIL;
	ListCell *cell;

	if (list_length(offer->keys) >= SFOPT_MAX_KEYS)
		return sfopt_decline("there are too many keys", "Drop keys that the others determine.");
	if (has_ambiguous_key(get_sortgrouplist_exprs(offer->keys, root->processed_tlist)))
		return sfopt_decline("a key of the grouping sets is a constant, or repeats another", "Take that key out of the sets.");

	foreach(cell, offer->keys)
		refs = lappend_int(refs, (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
	*description = lcons(refs, copyObject(root->parse->groupingSets));
	offer->groups = estimate_groups(root, offer);
	if (sfopt_marks_grouped_keys(root))
	{
		offer->target = copy_pathtarget(offer->target);
		offer->target->exprs = sfopt_unmark_grouped_keys(root, offer->target->exprs);
		offer->quals = sfopt_unmark_grouped_keys(root, offer->quals);
		offer->wrap = restore_marks;
	}
	return NULL;
}

static void
add_set(SfoptGroupingSets *sets, List *key_refs, List *refs)
{
	SfoptGroupingSet set = {.copies = 1};
	ListCell *cell;

	foreach(cell, key_refs)
	{
		if (!list_member_int(refs, lfirst_int(cell)))
			continue;
		set.refs = bms_add_member(set.refs, lfirst_int(cell));
		set.keys |= UINT64CONST(1) << foreach_current_index(cell);
	}
	for (int i = 0; i < sets->count; i++)
	{
		if (sets->sets[i].keys == set.keys)
		{
			sets->sets[i].copies++;
			return;
		}
	}
	sets->sets[sets->count++] = set;
}

SfoptGroupingSets *
sfopt_sets_create(List *description)
{
	SfoptGroupingSets *sets = palloc0(sizeof(SfoptGroupingSets));
	ListCell *cell;

	sets->nkeys = list_length(linitial(description));
	sets->sets = palloc(list_length(description) * sizeof(SfoptGroupingSet));
	memset(sets->nothing.nulls, true, sizeof(sets->nothing.nulls));
	for_each_from(cell, description, 1)
		add_set(sets, linitial(description), lfirst(cell));
	return sets;
}

/* Turns the key columns of a batch into those for one set. */
void
sfopt_sets_mask(SfoptGroupingSets *sets, int number, int nrows, SfoptColumn *keys)
{
	for (int key = 0; key < sets->nkeys; key++)
		if (!((sets->sets[number].keys >> key) & 1))
			keys[key] = sfopt_vector_column(&sets->nothing, true);
	for (int row = 0; row < nrows; row++)
		sets->number.values[row] = Int32GetDatum(number);
	keys[sets->nkeys] = sfopt_vector_column(&sets->number, false);
}

/* The empty set has its group even if no row comes.  The table must be empty, so that it has room. */
void
sfopt_sets_add_total(SfoptGroupingSets *sets, SfoptTable *table)
{
	SfoptColumn keys[SFOPT_MAX_KEYS];
	char *state;

	for (int i = 0; i < sets->count; i++)
	{
		if (sets->sets[i].keys != 0)
			continue;
		sfopt_sets_mask(sets, i, 1, keys);
		sfopt_table_lookup(table, keys, 1, &state, NULL);
	}
}

const SfoptGroupingSet *
sfopt_set_of_group(const SfoptGroupingSets *sets, const SfoptTable *table, uint32 group)
{
	bool isnull;

	return &sets->sets[DatumGetInt32(sfopt_table_value(table, group, sets->nkeys, &isnull))];
}

/* A plain GROUP BY has no set, and leaves no key out. */
Datum
sfopt_grouping_value(const SfoptGroupingSet *set, const GroupingFunc *function)
{
	int32 bits = 0;
	ListCell *cell;

	foreach(cell, function->refs)
		bits = 2 * bits + (set != NULL && !bms_is_member(lfirst_int(cell), set->refs));
	return Int32GetDatum(bits);
}
