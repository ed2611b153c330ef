/*
 * table.c
 *	  The hash table that maps keys to per-group states.
 *
 * Groups lie in one dense array.  A sparse array of four-byte slots, probed
 * linearly, points into it.  When these outgrow the cache, a lookup
 * prefetches for the rows that follow it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "group/memory.h"
#include "group/table.h"

#define TAG_MASK (~(uint32) SFOPT_MAX_GROUPS)

/* A table of up to this size needs no prefetching. */
#define CACHED_BYTES ((Size) 512 * 1024)

/* Up to this many slots, room is cheaper than the mispredictions of a collision. */
#define SPARSE_SLOTS 16384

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
		uint32 hash = sfopt_hash_words(sfopt_table_key(table, group), table->keys->nwords);
		uint32 slot = hash & (nslots - 1);

		while (table->slots[slot] != 0)
			slot = (slot + 1) & (nslots - 1);
		table->slots[slot] = (hash & TAG_MASK) | (group + 1);
	}
}

/* Empties the table, but keeps its arrays, whose pages are already mapped. */
void
sfopt_table_reset(SfoptTable *table, uint32 max_groups, double expected_groups)
{
	table->ngroups = 0;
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
	return Min(by_slots, table->group_capacity);
}

static void
grow(SfoptTable *table)
{
	/* Trust the estimate in steps, as it may be far too high. */
	uint32 target = Max(2 * table->ngroups, Min(table->expected_groups, 16 * table->ngroups + 1024));

	CHECK_FOR_INTERRUPTS();
	if (table->ngroups == table->group_capacity)
	{
		/* While it is copied the old array counts too, so take the last step early. */
		uint32 capacity = target > table->max_groups / 4 ? table->max_groups : target;
		char *groups = sfopt_allocate_large(table->array_memory, capacity * table->group_size);

		if (table->groups != NULL)
		{
			memcpy(groups, table->groups, table->ngroups * table->group_size);
			pfree(table->groups);
		}
		table->groups = groups;
		table->group_capacity = capacity;
	}
	else
		build_slots(table, slots_for(table, target));
}

/*
 * Prefetches the slot of a later row, and the group of a row between that and
 * this one.  Were this a real function, gcc would drop it as having no effect.
 */
static pg_attribute_always_inline void
prefetch(const uint64 *hashes, int row, const uint32 *slots, uint32 mask, const char *groups, Size group_size)
{
	uint32 hash = hashes[row + SFOPT_PREFETCH_ROWS / 2];
	uint32 slot = hash & mask;
	const char *group;

	__builtin_prefetch(&slots[hashes[row + SFOPT_PREFETCH_ROWS] & mask]);
	while (slots[slot] != 0 && ((slots[slot] ^ hash) & TAG_MASK) != 0)
		slot = (slot + 1) & mask;
	if (slots[slot] == 0)
		return;
	group = groups + ((slots[slot] & SFOPT_MAX_GROUPS) - 1) * group_size;
	__builtin_prefetch(group);
	__builtin_prefetch(group + Min(group_size, 65) - 1);
	if (group_size > 64)
		__builtin_prefetch(group + Min(group_size, 129) - 1);
	if (group_size > 128)
		__builtin_prefetch(group + Min(group_size, 193) - 1);
}

static pg_attribute_always_inline bool
words_equal(const uint64 *left, const uint64 *right, int nwords)
{
	uint64 difference = 0;

	for (int i = 0; i < nwords; i++)
		difference |= left[i] ^ right[i];
	return difference == 0;
}

static pg_attribute_always_inline uint64 *
add_group(SfoptTable *table, int row, int nwords)
{
	const SfoptKeys *keys = table->keys;
	uint64 *group = (uint64 *) (table->groups + table->ngroups++ * table->group_size);

	memcpy(group, keys->words + (Size) row * nwords, nwords * sizeof(uint64));
	memset((char *) group + table->key_size, 0, table->zeroed_size);
	if (keys->has_indirect)
		sfopt_keys_store_indirect(keys, row, group, table->value_memory);
	return group;
}

/* Returns the number of misses, or -1 if the table must grow first. */
static pg_attribute_always_inline int
probe(SfoptTable *table, int nrows, char **states, int nwords, bool has_indirect)
{
	const SfoptKeys *keys = table->keys;
	const uint64 *words = keys->words;
	uint32 *slots = table->slots;
	uint32 mask = table->nslots - 1;
	uint32 full = growth_point(table);
	char *groups = table->groups;
	Size group_size = table->group_size;
	Size key_size = table->key_size;
	bool is_large = sfopt_table_bytes(table) > CACHED_BYTES;
	int misses = 0;

	for (int row = 0; row < nrows; row++, words += nwords)
	{
		uint32 hash = keys->hashes[row];
		uint32 slot = hash & mask;
		uint64 *group = NULL;
		uint32 entry;

		if (is_large)
			prefetch(keys->hashes, row, slots, mask, groups, group_size);
		for (; (entry = slots[slot]) != 0; slot = (slot + 1) & mask)
		{
			group = (uint64 *) (groups + ((entry & SFOPT_MAX_GROUPS) - 1) * group_size);
			if (likely(((entry ^ hash) & TAG_MASK) == 0 && words_equal(group, words, nwords) &&
					   (!has_indirect || sfopt_keys_indirect_equal(keys, row, group))))
				break;
		}
		if (unlikely(entry == 0))
		{
			if (table->ngroups == table->max_groups)
			{
				states[row] = NULL;
				misses++;
				continue;
			}
			if (table->ngroups >= full)
				return -1;
			group = add_group(table, row, nwords);
			slots[slot] = (hash & TAG_MASK) | table->ngroups;
		}
		states[row] = (char *) group + key_size;
	}
	return misses;
}

static int
probe_batch(SfoptTable *table, int nrows, char **states)
{
	int nwords = table->keys->nwords;

	if (table->keys->has_indirect)
		return probe(table, nrows, states, nwords, true);
	switch (nwords)
	{
		case 2:
			return probe(table, nrows, states, 2, false);
		case 3:
			return probe(table, nrows, states, 3, false);
		case 4:
			return probe(table, nrows, states, 4, false);
		default:
			return probe(table, nrows, states, nwords, false);
	}
}

/*
 * Finds or adds the group of each row of a batch whose first columns are the
 * key.  states[row] is set to its state, or to NULL for a miss, and is valid
 * until the next lookup.  If out is given, returns the rows that have a group.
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
		grow(table);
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
