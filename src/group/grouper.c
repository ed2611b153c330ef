/*
 * grouper.c
 *	  Grouping a stream of batches within a memory limit, alone or in parallel.
 *
 * A pass reads rows into the table.  Once that is full it is frozen: its groups
 * go on absorbing their rows, and all other rows overflow into partitions by
 * hash.  Each partition then gets a pass of its own, which may overflow again.
 *
 * A pass that evicts its table exports the states to the partitions too, and
 * has no result itself.  That happens when the states outgrow the memory, when
 * the frozen table takes few rows, and always at the end of a parallel first
 * pass, whose groups are not complete.
 * What a process writes for one group stays in the order of its input.
 *
 * The table gets half of the memory.  The first pass's partitions get three
 * eighths, and those of deeper passes share what is left.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "group/grouper.h"

/* Partitions use the upper half of a hash, and the table the lower. */
#define PARTITION_HASH_BITS 32
#define DEEP_PARTITIONS 32

/*
 * Beyond these sizes, partitioning beats a larger table even if memory allows
 * one.  A wide state is much larger than the rows that feed it, and a worker's
 * first table has to be exported in the end anyway.
 */
#define WIDE_GROUP_SIZE 512
#define WIDE_FIRST_TABLE ((Size) 8 * 1024 * 1024)
#define WIDE_TABLE ((Size) 32 * 1024 * 1024)
#define PARALLEL_FIRST_TABLE ((Size) 64 * 1024 * 1024)

/* A frozen table is given up once it has missed this many rows, unless one in so many was a hit. */
#define TRIAL_MISSES (16 * SFOPT_BATCH_ROWS)
#define WORTHWHILE_HIT_RATE 8

struct SfoptLevel
{
	SfoptLevel *parent;
	SfoptStore *store;
	int hash_bits; /* used by this level and those above it */
	int next_partition;
};

SfoptGrouper *
sfopt_grouper_create(SfoptGroupClient *client, SfoptKeys *keys, ExprContext *values, SfoptScratch *scratch, SfoptUsage *usage)
{
	SfoptGrouper *grouper = palloc0(sizeof(SfoptGrouper));

	grouper->client = client;
	grouper->scratch = scratch;
	grouper->usage = usage;
	grouper->memory = CurrentMemoryContext;
	grouper->values = values;
	grouper->table = sfopt_table_create(keys, client->state_size, client->zeroed_size,
										grouper->values->ecxt_per_tuple_memory);
	grouper->table->owner_prefetches = client->prefetches_states;
	return grouper;
}

static bool
is_parallel_first_pass(const SfoptGrouper *grouper)
{
	return grouper->exchange != NULL && grouper->levels == NULL;
}

static int
used_hash_bits(const SfoptGrouper *grouper)
{
	return grouper->levels != NULL ? grouper->levels->hash_bits : 0;
}

/* Keys whose hashes agree this far cannot be told apart by partitioning. */
static bool
can_partition(const SfoptGrouper *grouper)
{
	return used_hash_bits(grouper) < PARTITION_HASH_BITS;
}

static Size
table_budget(const SfoptGrouper *grouper)
{
	return grouper->limit / 2;
}

static uint32
max_groups(const SfoptGrouper *grouper)
{
	Size bytes = table_budget(grouper) / 4 * 3;

	if (!can_partition(grouper))
		return SFOPT_MAX_GROUPS;
	if (grouper->table->group_size > WIDE_GROUP_SIZE)
		bytes = Min(bytes, grouper->levels == NULL ? WIDE_FIRST_TABLE : WIDE_TABLE);
	if (is_parallel_first_pass(grouper))
		bytes = Min(bytes, PARALLEL_FIRST_TABLE);
	return sfopt_table_groups_within(grouper->table, bytes);
}

static void
empty_table(SfoptGrouper *grouper, double expected_groups)
{
	if (grouper->client->forget_table != NULL)
		grouper->client->forget_table(grouper->client);
	ReScanExprContext(grouper->values);
	grouper->trial_hits = grouper->trial_misses = 0;
	sfopt_table_reset(grouper->table, max_groups(grouper), expected_groups);
	sfopt_charge(grouper->usage, &grouper->charged, 0);
}

static SfoptStore *
overflow_store(SfoptGrouper *grouper)
{
	SfoptStoreOptions options;

	if (grouper->overflow != NULL)
		return grouper->overflow;

	options = (SfoptStoreOptions){
		.parent = grouper->memory,
		.usage = grouper->usage,
		.scratch = grouper->scratch,
		.formats = {grouper->client->formats[SFOPT_ROWS], grouper->client->formats[SFOPT_STATES]},
		.budget = grouper->limit / 8 * 3,
		.max_partitions = SFOPT_MAX_PARTITIONS,
		.exchange = grouper->exchange,
	};
	if (grouper->levels != NULL)
	{
		options.budget = grouper->limit - table_budget(grouper);
		for (SfoptLevel *level = grouper->levels; level != NULL; level = level->parent)
			options.budget -= Min(options.budget, sfopt_store_memory(level->store));
		options.max_partitions = DEEP_PARTITIONS;
		options.exchange = NULL;
	}
	grouper->overflow = sfopt_store_create(&options);
	return grouper->overflow;
}

/* Partitions rows of the batch whose keys were encoded last. */
static void
overflow_rows(SfoptGrouper *grouper, SfoptContent content, const SfoptColumn *columns, SfoptSelection rows)
{
	SfoptStore *store = overflow_store(grouper);
	const uint64 *hashes = grouper->table->keys->hashes;
	int used_bits = used_hash_bits(grouper);
	int shift = 64 - pg_leftmost_one_pos32(sfopt_store_partitions(store));
	uint8 partitions[SFOPT_BATCH_ROWS];

	sfopt_foreach_row(row, rows)
		partitions[row] = hashes[row] << used_bits >> shift;
	sfopt_store_put(store, content, columns, rows, partitions);
}

/* Sends the selected rows, out of nrows that all have a key, to their partitions. */
void
sfopt_grouper_export(SfoptGrouper *grouper, SfoptContent content, const SfoptColumn *columns,
					 int nrows, SfoptSelection rows)
{
	CHECK_FOR_INTERRUPTS();
	sfopt_keys_encode(grouper->table->keys, columns, nrows);
	sfopt_keys_hash(grouper->table->keys, nrows);
	overflow_rows(grouper, content, columns, rows);
}

/* Makes the key columns of a batch to export, in the current context. */
void
sfopt_grouper_key_columns(SfoptGrouper *grouper, const uint32 *groups, int count, SfoptColumn *out)
{
	const SfoptTable *table = grouper->table;

	for (int column = 0; column < table->keys->ncolumns; column++)
	{
		Datum *values = palloc(count * sizeof(Datum));
		bool *nulls = palloc(count);

		for (int i = 0; i < count; i++)
			values[i] = sfopt_table_value(table, groups[i], column, &nulls[i]);
		out[column] = (SfoptColumn){values, memchr(nulls, true, count) ? nulls : sfopt_no_nulls};
	}
}

static void
evict(SfoptGrouper *grouper)
{
	SfoptTable *table = grouper->table;

	/* Keys that froze one table would freeze the next as well. */
	grouper->bypassed |= sfopt_table_is_frozen(table) && table->keys->ncolumns > 0;
	grouper->evicted = true;
	grouper->client->export_table(grouper->client);
	empty_table(grouper, table->ngroups);
}

static void
enforce_budget(SfoptGrouper *grouper)
{
	SfoptTable *table = grouper->table;
	Size values = MemoryContextMemAllocated(table->value_memory, true);

	sfopt_charge(grouper->usage, &grouper->charged, sfopt_table_bytes(table) + values);
	if (grouper->charged <= table_budget(grouper) || values <= table_budget(grouper) / 4 || !can_partition(grouper))
		return;

	if (table->ngroups > 1 || grouper->evicted || is_parallel_first_pass(grouper))
		evict(grouper);
	else
	{
		/* No partitioning can make one group smaller. */
		sfopt_table_freeze(table);
		if (grouper->client->shed != NULL)
			grouper->client->shed(grouper->client);
	}
}

/*
 * Looking up every row does not pay for the few that a frozen table may take.  Nor does evicting a large one early.
 * Batches without a miss count too: those of a coarse grouping set have none.
 */
static void
judge_frozen_table(SfoptGrouper *grouper, int hits, int misses)
{
	grouper->trial_hits += hits;
	grouper->trial_misses += misses;
	if (grouper->trial_misses < Max(TRIAL_MISSES, grouper->table->ngroups))
		return;
	if (grouper->trial_hits < grouper->trial_misses / WORTHWHILE_HIT_RATE && grouper->table->ngroups > 1)
	{
		evict(grouper);
		grouper->usage->tables_given_up++;
	}
	grouper->trial_hits = grouper->trial_misses = 0;
}

static void
absorb(SfoptGrouper *grouper, SfoptContent content, const SfoptBatch *batch)
{
	SfoptSelection all = sfopt_all_rows(batch->nrows);
	char *states[SFOPT_BATCH_ROWS];
	uint16 hit_storage[SFOPT_BATCH_ROWS];
	uint16 miss_storage[SFOPT_BATCH_ROWS];
	SfoptSelection hits;

	if (grouper->bypassed)
	{
		sfopt_grouper_export(grouper, content, batch->columns, batch->nrows, all);
		return;
	}

	hits = sfopt_table_lookup(grouper->table, batch->columns, batch->nrows, states, hit_storage);
	if (hits.count < all.count)
		overflow_rows(grouper, content, batch->columns, sfopt_selection_minus(all, hits, miss_storage));
	if (hits.count > 0)
		grouper->client->absorb(grouper->client, content, batch, hits, states);
	if (sfopt_table_is_frozen(grouper->table))
		judge_frozen_table(grouper, hits.count, all.count - hits.count);
	enforce_budget(grouper);
}

static void
end_pass(SfoptGrouper *grouper)
{
	if (grouper->evicted || is_parallel_first_pass(grouper))
		evict(grouper);
	if (grouper->overflow != NULL)
	{
		SfoptLevel *level = MemoryContextAlloc(grouper->memory, sizeof(SfoptLevel));

		sfopt_store_seal(grouper->overflow);
		*level = (SfoptLevel){
			.parent = grouper->levels,
			.store = grouper->overflow,
			.hash_bits = used_hash_bits(grouper) + pg_leftmost_one_pos32(sfopt_store_partitions(grouper->overflow)),
		};
		grouper->levels = level;
		grouper->overflow = NULL;
	}
	grouper->evicted = grouper->bypassed = false;
	grouper->usage->groups += grouper->table->ngroups;
	grouper->usage->tables += grouper->table->ngroups > 0;
}

/*
 * Starts a run.  Returns whether this process should add its input and then end
 * it: a worker may come too late for that.
 */
bool
sfopt_grouper_begin(SfoptGrouper *grouper, Size limit, double expected_groups, SfoptExchange *exchange)
{
	grouper->limit = limit;
	grouper->exchange = exchange;
	empty_table(grouper, expected_groups);
	if (exchange == NULL)
		return true;

	overflow_store(grouper);
	if (sfopt_exchange_begin_input(exchange))
		return true;
	end_pass(grouper);
	return false;
}

void
sfopt_grouper_add(SfoptGrouper *grouper, const SfoptBatch *batch)
{
	absorb(grouper, SFOPT_ROWS, batch);
}

/* Afterwards the table holds finished groups, though perhaps none. */
void
sfopt_grouper_end_input(SfoptGrouper *grouper)
{
	end_pass(grouper);
	grouper->whole = grouper->levels == NULL;
	if (grouper->exchange != NULL)
		sfopt_exchange_end_input(grouper->exchange);
}

static void
drop_level(SfoptGrouper *grouper)
{
	SfoptLevel *level = grouper->levels;

	grouper->levels = level->parent;
	sfopt_store_destroy(level->store);
	pfree(level);
}

/* Fills the table with further finished groups.  Returns false if there are no more. */
bool
sfopt_grouper_next_table(SfoptGrouper *grouper)
{
	while (grouper->levels != NULL)
	{
		SfoptLevel *level = grouper->levels;
		const SfoptBatch *batch;
		int content;
		int partition;

		if (grouper->exchange != NULL && level->parent == NULL)
			partition = (int) pg_atomic_fetch_add_u32(&grouper->exchange->next_partition, 1);
		else
			partition = level->next_partition++;
		if (partition >= sfopt_store_partitions(level->store))
		{
			drop_level(grouper);
			continue;
		}

		empty_table(grouper, Min(grouper->table->ngroups, 4096));
		sfopt_store_open(level->store, partition);
		while ((batch = sfopt_store_next(level->store, &content)) != NULL)
			absorb(grouper, content, batch);
		end_pass(grouper);
		if (grouper->table->ngroups > 0)
			return true;
	}
	return false;
}

/* Abandons the run, without touching shared memory. */
void
sfopt_grouper_reset(SfoptGrouper *grouper)
{
	while (grouper->levels != NULL)
		drop_level(grouper);
	if (grouper->overflow != NULL)
		sfopt_store_destroy(grouper->overflow);
	grouper->overflow = NULL;
	grouper->exchange = NULL;
	grouper->whole = grouper->evicted = grouper->bypassed = false;
	empty_table(grouper, 0);
}
