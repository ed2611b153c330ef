/*
 * ranking.c
 *	  The state of one key in a prune-join: its best few places.
 *
 * The places form a sorted array, best first and vacant ones last.  A few are
 * stored in the state itself; more go in an array that grows as needed.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "dedup/ranking.h"

#define MAX_INLINE_PLACES 8
#define MAX_MOVED_PLACES 64
#define PREFETCHED_ROWS 32

typedef struct Places
{
	char *array;
	int capacity;
	int slack; /* unused places before the array */
} Places;

SfoptRanking *
sfopt_ranking_create(const SfoptNode *node, Oid function, int limit, List *order)
{
	SfoptRanking *ranking = palloc0(sizeof(SfoptRanking));
	ListCell *cell;

	ranking->function = function;
	ranking->limit = limit;
	ranking->keeps_ties = function != F_ROW_NUMBER;
	ranking->has_addresses = sfopt_source_is_addressable(node->source);
	ranking->all_by_value = ranking->has_addresses || ranking->keeps_ties;
	ranking->keys = palloc0(list_length(order) * sizeof(SfoptSortKey));
	foreach(cell, order)
	{
		SortGroupClause *clause = lfirst(cell);
		SfoptSortKey *key = &ranking->keys[ranking->nkeys++];
		int column = sfopt_node_column(node, clause);
		SfoptOrdinalKind right;
		int accepted = sfopt_ordinal_comparison(clause->sortop, &key->ordinal, &right);

		if (accepted == 0)
			key->ordinal = SFOPT_ORDINAL_NONE;
		key->descending = accepted == SFOPT_GREATER;
		get_typlenbyval(accepted != 0 ? INT8OID : sfopt_node_column_type(node, column), &key->length, &key->by_value);
		ranking->all_by_value &= key->by_value;

		key->support.ssup_cxt = CurrentMemoryContext;
		key->support.ssup_collation = sfopt_node_column_collation(node, column);
		key->support.ssup_nulls_first = clause->nulls_first;
		PrepareSortSupportFromOrderingOp(clause->sortop, &key->support);
	}
	ranking->place_size = offsetof(SfoptPlace, keys) + ranking->nkeys * sizeof(Datum);
	return ranking;
}

/* A state starts as zeros. */
Size
sfopt_ranking_state_size(const SfoptRanking *ranking)
{
	return ranking->limit <= MAX_INLINE_PLACES ? ranking->limit * ranking->place_size : sizeof(Places);
}

/* The form in which a column of a sort key is compared, in the current context. */
SfoptColumn
sfopt_ranking_prepare_key(const SfoptSortKey *key, SfoptColumn input, int nrows)
{
	int64 flip = key->descending ? -1 : 0;
	const int64 *ordinals;
	int64 *prepared;

	if (key->ordinal == SFOPT_ORDINAL_NONE)
		return input;
	prepared = palloc(nrows * sizeof(int64));
	ordinals = sfopt_ordinals(key->ordinal, input.values, sfopt_all_rows(nrows), prepared);
	for (int row = 0; row < nrows; row++)
		prepared[row] = ordinals[row] ^ flip;
	return (SfoptColumn){(const Datum *) prepared, input.nulls};
}

static inline Places
places_of(const SfoptRanking *ranking, char *state)
{
	return ranking->limit <= MAX_INLINE_PLACES ? (Places){state, ranking->limit, 0} : *(Places *) state;
}

static inline SfoptPlace *
place_at(const SfoptRanking *ranking, Places places, int position)
{
	return (SfoptPlace *) (places.array + position * ranking->place_size);
}

/* NULL if the place is vacant. */
SfoptPlace *
sfopt_ranking_place(const SfoptRanking *ranking, char *state, int position)
{
	Places places = places_of(ranking, state);

	if (position >= places.capacity || place_at(ranking, places, position)->rank == 0)
		return NULL;
	return place_at(ranking, places, position);
}

static int
compare_fully(const SfoptRanking *ranking, const SfoptColumn *columns, int row, const SfoptPlace *place)
{
	for (int i = 0; i < ranking->nkeys; i++)
	{
		SfoptSortKey *key = &ranking->keys[i];
		Datum value = columns[i].values[row];
		bool row_isnull = columns[i].nulls[row];
		bool place_isnull = (place->nulls >> i) & 1;
		int order;

		if (key->ordinal != SFOPT_ORDINAL_NONE && !row_isnull && !place_isnull)
			order = ((int64) value > (int64) place->keys[i]) - ((int64) value < (int64) place->keys[i]);
		else
			order = ApplySortComparator(value, row_isnull, place->keys[i], place_isnull, &key->support);
		if (order != 0)
			return order;
	}
	if (ranking->keeps_ties)
		return 0;

	/* The lower address wins a tie, or else the row that came first. */
	return ranking->has_addresses && columns[ranking->nkeys].values[row] < place->row ? -1 : 1;
}

/* Negative if the row belongs before the place.  Most rows are decided by an ordinal first key. */
static pg_attribute_always_inline int
compare(const SfoptRanking *ranking, const SfoptColumn *columns, int row, const SfoptPlace *place, bool ordinal_first)
{
	if (place->rank == 0)
		return -1;
	if (ordinal_first && likely(!columns[0].nulls[row] && !(place->nulls & 1) && columns[0].values[row] != place->keys[0]))
		return (int64) columns[0].values[row] < (int64) place->keys[0] ? -1 : 1;
	return compare_fully(ranking, columns, row, place);
}

/* The first position whose place the row beats or ties, or the capacity if there is none. */
static pg_attribute_always_inline int
search(const SfoptRanking *ranking, Places places, const SfoptColumn *columns, int row, bool ordinal_first, bool *tied)
{
	int low = 0;
	int high = places.capacity;

	/* Most rows lose to the last place or, in a log that grows at its end, beat the first. */
	for (int step = 0; low < high; step++)
	{
		int middle = step == 0 ? high - 1 : step == 1 ? low :
														(low + high) / 2;
		int order = compare(ranking, columns, row, place_at(ranking, places, middle), ordinal_first);

		*tied = order == 0;
		if (order == 0)
			return middle;
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

static void
free_values(const SfoptRanking *ranking, const SfoptPlace *place)
{
	if (place->rank == 0)
		return;
	for (int i = 0; i < ranking->nkeys; i++)
		if (!ranking->keys[i].by_value && !((place->nulls >> i) & 1))
			pfree(DatumGetPointer(place->keys[i]));
	if (!ranking->has_addresses && !ranking->keeps_ties)
		pfree(DatumGetPointer(place->row));
}

static void
copy_values(const SfoptRanking *ranking, SfoptPlace *place, MemoryContext memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);

	for (int i = 0; i < ranking->nkeys; i++)
		if (!ranking->keys[i].by_value && !((place->nulls >> i) & 1))
			place->keys[i] = datumCopy(place->keys[i], false, ranking->keys[i].length);
	if (!ranking->has_addresses && !ranking->keeps_ties)
		place->row = datumCopy(place->row, false, -1);
	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
}

/* Only a long array that has stopped growing gets any. */
static inline int
full_slack(const SfoptRanking *ranking, int capacity)
{
	return ranking->limit > MAX_MOVED_PLACES && capacity == ranking->limit ? capacity / 4 : 0;
}

/* Makes sure that the last place is vacant, unless the limit is reached. */
static void
make_room(const SfoptRanking *ranking, Places *places, MemoryContext memory)
{
	Places grown;

	if (places->capacity == ranking->limit ||
		(places->capacity > 0 && place_at(ranking, *places, places->capacity - 1)->rank == 0))
		return;
	grown.capacity = Min(ranking->limit, Max(2, 2 * places->capacity));
	grown.slack = full_slack(ranking, grown.capacity);
	grown.array = MemoryContextAllocZero(memory, (grown.slack + grown.capacity) * ranking->place_size);
	grown.array += grown.slack * ranking->place_size;
	if (places->capacity > 0)
	{
		memcpy(grown.array, places->array, places->capacity * ranking->place_size);
		pfree(places->array);
	}
	*places = grown;
}

/* Opens a position by moving the places before it.  In a log that grows at its end, those are few for every row. */
static SfoptPlace *
open_early_place(const SfoptRanking *ranking, Places *places, int position)
{
	Size size = ranking->place_size;

	if (places->slack == 0)
	{
		places->slack = full_slack(ranking, places->capacity);
		places->array = memmove(places->array + places->slack * size, places->array, places->capacity * size);
	}
	places->slack--;
	places->array = memmove(places->array - size, places->array, position * size);
	return place_at(ranking, *places, position);
}

static pg_attribute_always_inline SfoptSelection
add_rows(const SfoptRanking *ranking, const SfoptColumn *columns, SfoptSelection rows, char **states,
		 MemoryContext memory, uint16 *out, bool ordinal_first)
{
	int count = 0;

	sfopt_foreach_row(row, rows)
	{
		bool tied = false;
		Places places;
		SfoptPlace *place;
		int position;
		const char *later = states[rows.rows[Min(row_index + PREFETCHED_ROWS, rows.count - 1)]];

		__builtin_prefetch(later, 1);
		if (ranking->limit > 1)
			__builtin_prefetch(later + sfopt_ranking_state_size(ranking) - 1, 1);
		if (ranking->limit > MAX_INLINE_PLACES)
			make_room(ranking, (Places *) states[row], memory);
		places = places_of(ranking, states[row]);
		position = search(ranking, places, columns, row, ordinal_first, &tied);
		if (position == places.capacity)
			continue;

		out[count++] = row;
		place = place_at(ranking, places, position);
		if (tied)
		{
			place->row++;
			continue;
		}

		if (!ranking->all_by_value)
			free_values(ranking, place_at(ranking, places, places.capacity - 1));
		if (full_slack(ranking, places.capacity) > 0 && position < places.capacity / 2)
			place = open_early_place(ranking, (Places *) states[row], position);
		else if (position < places.capacity - 1)
			memmove(place_at(ranking, places, position + 1), place, (places.capacity - 1 - position) * ranking->place_size);
		place->row = ranking->keeps_ties ? 1 : columns[ranking->nkeys].values[row];
		place->rank = 1;
		place->nulls = 0;
		for (int i = 0; i < ranking->nkeys; i++)
		{
			place->keys[i] = columns[i].values[row];
			place->nulls |= (uint32) columns[i].nulls[row] << i;
		}
		if (!ranking->all_by_value)
			copy_values(ranking, place, memory);
	}
	return (SfoptSelection){count, out};
}

/* Ranks each row within states[row].  Returns the rows that won or tied a place. */
SfoptSelection
sfopt_ranking_add(const SfoptRanking *ranking, const SfoptColumn *columns, SfoptSelection rows,
				  char **states, MemoryContext memory, uint16 *out)
{
	if (ranking->nkeys == 0 || ranking->keys[0].ordinal == SFOPT_ORDINAL_NONE)
		return add_rows(ranking, columns, rows, states, memory, out, false);

	/* The latest row by one timestamp or number gets a loop with all of this known. */
	if (ranking->limit == 1 && ranking->nkeys == 1 && ranking->has_addresses && !ranking->keeps_ties)
	{
		const SfoptColumn two_columns[2] = {columns[0], columns[1]};
		const SfoptRanking latest = {
			.limit = 1,
			.has_addresses = true,
			.nkeys = 1,
			.keys = ranking->keys,
			.all_by_value = true,
		};

		return add_rows(&latest, two_columns, rows, states, memory, out, true);
	}
	return add_rows(ranking, columns, rows, states, memory, out, true);
}

/* Gives the places their ranks, once all rows are added.  Those beyond the limit get limit + 1. */
void
sfopt_ranking_number(const SfoptRanking *ranking, char *state)
{
	uint64 rank = 1;
	SfoptPlace *place;

	for (int i = 0; (place = sfopt_ranking_place(ranking, state, i)) != NULL; i++)
	{
		place->rank = Min(rank, (uint64) ranking->limit + 1);
		rank += ranking->function == F_RANK_ ? place->row : 1;
	}
}

/* The rank of a row that was added to a numbered state that keeps ties, or zero if it is beyond the limit. */
uint32
sfopt_ranking_find(const SfoptRanking *ranking, char *state, const SfoptColumn *columns, int row)
{
	Places places = places_of(ranking, state);
	bool tied = false;
	int position = search(ranking, places, columns, row, false, &tied);
	uint32 rank = tied ? place_at(ranking, places, position)->rank : 0;

	return rank <= (uint32) ranking->limit ? rank : 0;
}
