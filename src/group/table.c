/*
 * table.c
 *	  The hash table that maps keys to per-group states.
 *
 * Groups lie in one dense array.  A sparse array of four-byte slots, probed
 * linearly, points into it.  When these outgrow the cache, a lookup
 * prefetches for the rows that follow it.
 *
 * Integers that lie close together, as ids do, get a slot for each value in their
 * range, so that a lookup compares nothing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "group/memory.h"
#include "group/table.h"

#define TAG_MASK (~(uint32) SFOPT_MAX_GROUPS)

/* A table of up to this size needs no prefetching. */
#define CACHED_BYTES ((Size) 512 * 1024)

/* In a larger one, a row's group is guessed so many rows ahead. */
#define GUESS_AHEAD (SFOPT_PREFETCH_ROWS / 2)

/* Up to this many slots, room is cheaper than the mispredictions of a collision. */
#define SPARSE_SLOTS 16384

/* A range of integers may take this many slots for each group. */
#define DIRECT_SLOTS_PER_GROUP 8

typedef enum Probing
{
	PROBE_WORDS,
	PROBE_INDIRECT,
	PROBE_INTEGER,
	PROBE_DIRECT,
} Probing;

SfoptTable *
sfopt_table_create(SfoptKeys *keys, Size state_size, Size zeroed_size, MemoryContext value_memory)
{
	SfoptTable *table = palloc0(sizeof(SfoptTable));

	table->keys = keys;
	table->array_memory = CurrentMemoryContext;
	table->value_memory = value_memory;
	table->key_size = sfopt_keys_size(keys);
	table->group_size = Max(table->key_size + MAXALIGN(state_size), MAXIMUM_ALIGNOF);
	table->zeroed_size = MAXALIGN(zeroed_size);
	return table;
}

/* How many groups fit, with up to four slots each.  At least one. */
uint32
sfopt_table_groups_within(const SfoptTable *table, Size bytes)
{
	return Max(1, Min(bytes / (table->group_size + 4 * sizeof(uint32)), SFOPT_MAX_GROUPS));
}

Size
sfopt_table_bytes(const SfoptTable *table)
{
	return table->ngroups * table->group_size + table->nslots * sizeof(uint32);
}

static uint32
slots_for(const SfoptTable *table, uint32 ngroups)
{
	uint32 wanted = Max(2 * ngroups, Min(8 * ngroups, SPARSE_SLOTS));

	return pg_nextpower2_32(Max(2, Min(wanted, 2 * table->max_groups)));
}

static void
build_slots(SfoptTable *table, uint32 nslots)
{
	if (nslots > table->slot_capacity)
	{
		if (table->slots != NULL)
			pfree(table->slots);
		table->slots = sfopt_allocate_large(table->array_memory, nslots * sizeof(uint32));
		table->slot_capacity = nslots;
	}
	table->nslots = nslots;
	memset(table->slots, 0, nslots * sizeof(uint32));

	for (uint32 group = 0; group < table->ngroups; group++)
	{
		const uint64 *key = sfopt_table_key(table, group);
		uint32 hash = sfopt_hash_words(key, table->keys->nwords);
		uint32 slot = (table->is_direct ? *key - table->base : hash) & (nslots - 1);

		if (group + 1 == (table->null_slot & SFOPT_MAX_GROUPS))
			continue;
		while (table->slots[slot] != 0)
			slot = (slot + 1) & (nslots - 1);
		table->slots[slot] = (hash & TAG_MASK) | (group + 1);
	}
}

/* Empties the table, but keeps its arrays, whose pages are already mapped. */
void
sfopt_table_reset(SfoptTable *table, uint32 max_groups, double expected_groups)
{
	table->ngroups = table->null_slot = 0;
	table->is_direct = false;
	table->max_groups = max_groups;
	table->expected_groups = (uint32) Min(expected_groups * 1.1 + 16, max_groups);
	build_slots(table, slots_for(table, Min(table->expected_groups, SPARSE_SLOTS)));
}

/* The number of groups at which an array has to grow. */
static uint32
growth_point(const SfoptTable *table)
{
	uint32 by_slots = table->nslots / 2;

	if (table->nslots < SPARSE_SLOTS && table->nslots < 2 * table->max_groups)
		by_slots = table->nslots / 8;
	return table->is_direct ? table->group_capacity : Min(by_slots, table->group_capacity);
}

/* Gives the integers of the table and of the batch a slot each, if they lie close enough together. */
static bool
build_direct_slots(SfoptTable *table, int nrows)
{
	const SfoptKeys *keys = table->keys;
	uint64 limit = Min(DIRECT_SLOTS_PER_GROUP * Max(table->ngroups, table->expected_groups), 2 * table->max_groups);
	int64 low = PG_INT64_MAX;
	int64 high = PG_INT64_MIN;
	uint64 span = 0;
	uint32 nslots;

	for (uint32 i = 0; i < nrows + table->ngroups && span < limit; i++)
	{
		bool in_batch = i < (uint32) nrows;
		bool isnull = in_batch && keys->lone_nulls[i];
		int64 value = (int64) (in_batch ? keys->words[i] : sfopt_table_value(table, i - nrows, 0, &isnull));

		if (isnull)
			continue;
		low = Min(low, value);
		high = Max(high, value);
		span = (uint64) high - (uint64) low;
	}

	/* Room on both sides keeps rebuilding rare while the range widens. */
	if (low > high || span >= limit || span + span / 2 >= limit)
		return false;
	nslots = pg_nextpower2_32(span + span / 2 + 2);
	table->is_direct = true;
	table->base = (uint64) low - (nslots - span) / 2;
	build_slots(table, nslots);
	return true;
}

static void
grow(SfoptTable *table, int nrows)
{
	/* Trust the estimate in steps, as it may be far too high. */
	uint32 target = Max(2 * table->ngroups, Min(table->expected_groups, 16 * table->ngroups + 1024));
	bool lacks_slots = table->ngroups < table->group_capacity;

	CHECK_FOR_INTERRUPTS();
	if (!lacks_slots)
	{
		/* While it is copied the old array counts too, so take the last step early. */
		uint32 capacity = target > table->max_groups / 4 ? table->max_groups : target;
		char *allocation = sfopt_allocate_large(table->array_memory, capacity * table->group_size + PG_CACHE_LINE_SIZE);
		char *groups = (char *) CACHELINEALIGN(allocation);

		if (table->groups != NULL)
		{
			memcpy(groups, table->groups, table->ngroups * table->group_size);
			pfree(table->group_allocation);
		}
		table->group_allocation = allocation;
		table->groups = groups;
		table->group_capacity = capacity;
	}
	if ((lacks_slots || table->ngroups == 0) && table->keys->is_lone_integer && build_direct_slots(table, nrows))
		return;
	if (lacks_slots)
	{
		table->is_direct = false;
		build_slots(table, slots_for(table, target));
	}
}

/* Were these real functions, gcc would drop them as having no effect. */
static pg_attribute_always_inline void
prefetch_group(const char *group, Size group_size)
{
	__builtin_prefetch(group);
	__builtin_prefetch(group + Min(group_size, 65) - 1);
	if (group_size > 64)
		__builtin_prefetch(group + Min(group_size, 129) - 1);
	if (group_size > 128)
		__builtin_prefetch(group + Min(group_size, 193) - 1);
}

static pg_attribute_always_inline char *
group_of(const SfoptTable *table, uint32 entry)
{
	return table->groups + ((entry & SFOPT_MAX_GROUPS) - 1) * table->group_size;
}

/* The first entry that a hash might belong to, or zero. */
static pg_attribute_always_inline uint32
likely_entry(const SfoptTable *table, uint32 hash)
{
	uint32 slot = hash & (table->nslots - 1);

	while (table->slots[slot] != 0 && ((table->slots[slot] ^ hash) & TAG_MASK) != 0)
		slot = (slot + 1) & (table->nslots - 1);
	return table->slots[slot];
}

/* Prefetches the slot of a later row, the group of a nearer one, and the indirect value of the nearest. */
static pg_attribute_always_inline void
prefetch(const SfoptTable *table, const uint64 *hashes, uint32 *guesses, bool has_indirect)
{
	uint32 entry = guesses[GUESS_AHEAD] = likely_entry(table, hashes[GUESS_AHEAD]);

	__builtin_prefetch(&table->slots[hashes[SFOPT_PREFETCH_ROWS] & (table->nslots - 1)]);
	prefetch_group(group_of(table, entry | (entry == 0)), table->group_size);
	if (has_indirect && guesses[GUESS_AHEAD / 2] != 0)
		prefetch_group(((const char **) group_of(table, guesses[GUESS_AHEAD / 2]))[table->keys->nwords], PG_CACHE_LINE_SIZE);
}

static pg_attribute_always_inline bool
words_equal(const uint64 *left, const uint64 *right, int nwords)
{
	uint64 difference = 0;

	for (int i = 0; i < nwords; i++)
		difference |= left[i] ^ right[i];
	return difference == 0;
}

static pg_attribute_always_inline void
add_group(SfoptTable *table, int row, int nwords)
{
	const SfoptKeys *keys = table->keys;
	uint64 *group = (uint64 *) (table->groups + table->ngroups++ * table->group_size);

	memcpy(group, keys->words + (Size) row * nwords, nwords * sizeof(uint64));
	memset((char *) group + table->key_size, 0, table->zeroed_size);
	if (keys->has_indirect)
		sfopt_keys_store_indirect(keys, row, group, table->value_memory);
}

static pg_attribute_always_inline bool
is_group_of_row(const SfoptTable *table, uint32 entry, int row, const uint64 *words, int nwords, bool has_indirect)
{
	const uint64 *group = (const uint64 *) group_of(table, entry);

	return words_equal(group, words, nwords) && (!has_indirect || sfopt_keys_indirect_equal(table->keys, row, group));
}

/* The slot of a row's group, or the empty one where it belongs. */
static pg_attribute_always_inline uint32 *
find_slot(const SfoptTable *table, int row, const uint64 *words, int nwords, bool has_indirect)
{
	uint32 hash = table->keys->hashes[row];
	uint32 slot = hash & (table->nslots - 1);

	for (uint32 entry; (entry = table->slots[slot]) != 0; slot = (slot + 1) & (table->nslots - 1))
		if (likely(((entry ^ hash) & TAG_MASK) == 0 && is_group_of_row(table, entry, row, words, nwords, has_indirect)))
			break;
	return &table->slots[slot];
}

/* Returns the number of misses, or -1 if the table must grow first. */
static pg_attribute_always_inline int
probe_rows(SfoptTable *table, int nrows, char **states, int nwords, Probing probing, bool is_large)
{
	const SfoptTable layout = *table; /* which can stay in registers */
	const SfoptKeys *keys = table->keys;
	const uint64 *words = keys->words;
	const bool *nulls = keys->lone_nulls;
	uint32 full = growth_point(table);
	uint32 guesses[SFOPT_BATCH_ROWS + GUESS_AHEAD];
	const char *next_input = sfopt_next_input;
	int misses = 0;

	memset(guesses, 0, GUESS_AHEAD * sizeof(uint32));
	for (int row = 0; row < nrows; row++, words += nwords)
	{
		uint32 *slot;

		if (!is_large)
			sfopt_prefetch_input(next_input, row);
		else if (probing == PROBE_DIRECT)
			__builtin_prefetch(&layout.slots[(words[SFOPT_PREFETCH_ROWS] - layout.base) & (layout.nslots - 1)]);
		else
			prefetch(&layout, keys->hashes + row, guesses + row, probing == PROBE_INDIRECT);

		if (probing >= PROBE_INTEGER && unlikely(nulls[row]))
			slot = &table->null_slot;
		else if (probing == PROBE_DIRECT)
			slot = likely(*words - layout.base < layout.nslots) ? &layout.slots[*words - layout.base] : NULL;
		else if (is_large && guesses[row] != 0 && is_group_of_row(&layout, guesses[row], row, words, nwords, probing == PROBE_INDIRECT))
			slot = &guesses[row];
		else
			slot = find_slot(&layout, row, words, nwords, probing == PROBE_INDIRECT);

		if (unlikely(slot == NULL || *slot == 0))
		{
			if (sfopt_table_is_frozen(table))
			{
				states[row] = NULL;
				misses++;
				continue;
			}
			if (slot == NULL || table->ngroups >= full)
				return -1;
			add_group(table, row, nwords);
			*slot = (probing == PROBE_DIRECT ? 0 : (uint32) keys->hashes[row] & TAG_MASK) | table->ngroups;
		}
		states[row] = group_of(&layout, *slot) + layout.key_size;
		if (is_large && probing == PROBE_DIRECT && !layout.owner_prefetches)
			prefetch_group(states[row], layout.group_size - layout.key_size);
	}
	return misses;
}

static pg_attribute_always_inline int
probe(SfoptTable *table, int nrows, char **states, int nwords, Probing probing)
{
	if (sfopt_table_bytes(table) > CACHED_BYTES)
		return probe_rows(table, nrows, states, nwords, probing, true);
	return probe_rows(table, nrows, states, nwords, probing, false);
}

static int
probe_batch(SfoptTable *table, int nrows, char **states)
{
	int nwords = table->keys->nwords;

	if (table->is_direct)
		return probe(table, nrows, states, 1, PROBE_DIRECT);
	sfopt_keys_hash(table->keys, nrows);
	if (table->keys->is_lone_integer)
		return probe(table, nrows, states, 1, PROBE_INTEGER);
	if (table->keys->has_indirect)
		return probe(table, nrows, states, nwords, PROBE_INDIRECT);
	switch (nwords)
	{
		case 2:
			return probe(table, nrows, states, 2, PROBE_WORDS);
		case 3:
			return probe(table, nrows, states, 3, PROBE_WORDS);
		case 4:
			return probe(table, nrows, states, 4, PROBE_WORDS);
		default:
			return probe(table, nrows, states, nwords, PROBE_WORDS);
	}
}

/*
 * Finds or adds the group of each row of a batch whose first columns are the
 * key.  states[row] is set to its state, or to NULL for a miss, and is valid
 * until the next lookup.  If out is given, returns the rows that have a group.
 * After a miss, the table's keys hold the hashes of the batch.
 */
SfoptSelection
sfopt_table_lookup(SfoptTable *table, const SfoptColumn *columns, int nrows, char **states, uint16 *out)
{
	int nprobes = table->keys->ncolumns == 0 ? 1 : nrows;
	int misses;
	int count = 0;

	sfopt_keys_encode(table->keys, columns, nprobes);

	/* Growing moves the groups, so the batch starts over. */
	while ((misses = probe_batch(table, nprobes, states)) < 0)
		grow(table, nprobes);
	if (table->is_direct && misses > 0)
		sfopt_keys_hash(table->keys, nprobes);
	for (int row = nprobes; row < nrows; row++)
		states[row] = states[0];

	if (misses == 0 || out == NULL)
		return sfopt_all_rows(nrows);
	for (int row = 0; row < nrows; row++)
	{
		out[count] = row;
		count += states[row] != NULL;
	}
	return (SfoptSelection){count, out};
}
