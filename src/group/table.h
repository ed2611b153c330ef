/*
 * table.h
 *	  The hash table that maps keys to per-group states.
 */
#ifndef SFOPT_TABLE_H
#define SFOPT_TABLE_H

#include "group/key.h"

/* A slot holds a group's number in its low bits, and some of its hash above them. */
#define SFOPT_GROUP_BITS 24
#define SFOPT_MAX_GROUPS ((1 << SFOPT_GROUP_BITS) - 1)

typedef struct SfoptTable
{
	SfoptKeys *keys;
	MemoryContext array_memory;
	MemoryContext value_memory; /* for indirect keys; the owner resets it */
	Size key_size;
	Size group_size;
	Size zeroed_size; /* the leading part of a state that starts as zeros */

	uint32 max_groups; /* beyond this number, new keys are misses */
	uint32 expected_groups;
	uint32 ngroups;

	char *groups; /* key, then state, in the order of arrival */
	char *group_allocation;
	uint32 group_capacity;
	uint32 *slots;
	uint32 nslots;
	uint32 slot_capacity;

	/* If the key is a lone integer: */
	uint32 null_slot;
	bool is_direct; /* a key's slot is at its distance from base */
	uint64 base;
	bool owner_prefetches; /* the states, as it works on others, so a direct lookup need not wait for them */
} SfoptTable;

extern SfoptTable *sfopt_table_create(SfoptKeys *keys, Size state_size, Size zeroed_size,
									  MemoryContext value_memory);
extern void sfopt_table_reset(SfoptTable *table, uint32 max_groups, double expected_groups);
extern SfoptSelection sfopt_table_lookup(SfoptTable *table, const SfoptColumn *columns, int nrows,
										 char **states, uint16 *out);
extern uint32 sfopt_table_groups_within(const SfoptTable *table, Size bytes);
extern Size sfopt_table_bytes(const SfoptTable *table);

/* From now on, new keys are misses. */
static inline void
sfopt_table_freeze(SfoptTable *table)
{
	table->max_groups = table->ngroups;
}

static inline bool
sfopt_table_is_frozen(const SfoptTable *table)
{
	return table->ngroups == table->max_groups;
}

static inline const uint64 *
sfopt_table_key(const SfoptTable *table, uint32 group)
{
	return (const uint64 *) (table->groups + group * table->group_size);
}

/* One column of a group's key.  A by-reference result lives as long as the group stays in place. */
static inline Datum
sfopt_table_value(const SfoptTable *table, uint32 group, int column, bool *isnull)
{
	Datum value = sfopt_keys_decode(table->keys, sfopt_table_key(table, group), column, isnull);

	*isnull |= group + 1 == (table->null_slot & SFOPT_MAX_GROUPS);
	return value;
}

static inline char *
sfopt_table_state(const SfoptTable *table, uint32 group)
{
	return table->groups + group * table->group_size + table->key_size;
}

#endif
