/*
 * grouper.h
 *	  Grouping a stream of batches within a memory limit, alone or in parallel.
 */
#ifndef SFOPT_GROUPER_H
#define SFOPT_GROUPER_H

#include "group/store.h"
#include "group/table.h"

/* What a batch holds after its key columns. */
typedef enum SfoptContent
{
	SFOPT_ROWS,	  /* input rows */
	SFOPT_STATES, /* pieces of states that the client exported */
} SfoptContent;

/*
 * What to keep per group.  The methods run with scratch memory current, and
 * allocate what a state points to in the table's value_memory.
 */
typedef struct SfoptGroupClient SfoptGroupClient;
struct SfoptGroupClient
{
	SfoptRecordFormat *formats[2]; /* by SfoptContent */
	Size state_size;
	Size zeroed_size;
	bool prefetches_states; /* in absorb() */

	/* Adds the selected rows of a batch to states[row]. */
	void (*absorb)(SfoptGroupClient *client, SfoptContent content, const SfoptBatch *batch,
				   SfoptSelection rows, char **states);

	/* Passes everything in the table to sfopt_grouper_export(). */
	void (*export_table)(SfoptGroupClient *client);

	/* Optional: moves what it can of the table's only state to disk. */
	void (*shed)(SfoptGroupClient *client);

	/* Optional: the table is about to be emptied. */
	void (*forget_table)(SfoptGroupClient *client);
};

typedef struct SfoptLevel SfoptLevel;

typedef struct SfoptGrouper
{
	SfoptGroupClient *client;
	SfoptTable *table;
	ExprContext *values; /* owns the table's value_memory */
	SfoptScratch *scratch;
	SfoptUsage *usage;
	MemoryContext memory;

	/* One run over the input. */
	Size limit;
	SfoptExchange *exchange;
	SfoptLevel *levels; /* the partitions still to do, deepest first */
	bool whole;			/* the table holds the entire result */

	/* One pass, over the input or over a partition. */
	SfoptStore *overflow; /* takes what the table does not */
	bool evicted;
	bool bypassed;
	int64 trial_hits; /* of a frozen table, since it was last judged */
	int64 trial_misses;
	Size charged;
} SfoptGrouper;

extern SfoptGrouper *sfopt_grouper_create(SfoptGroupClient *client, SfoptKeys *keys,
										  ExprContext *values, SfoptScratch *scratch, SfoptUsage *usage);
extern bool sfopt_grouper_begin(SfoptGrouper *grouper, Size limit, double expected_groups, SfoptExchange *exchange);
extern void sfopt_grouper_add(SfoptGrouper *grouper, const SfoptBatch *batch);
extern void sfopt_grouper_end_input(SfoptGrouper *grouper);
extern bool sfopt_grouper_next_table(SfoptGrouper *grouper);
extern void sfopt_grouper_export(SfoptGrouper *grouper, SfoptContent content,
								 const SfoptColumn *columns, int nrows, SfoptSelection rows);
extern void sfopt_grouper_key_columns(SfoptGrouper *grouper, const uint32 *groups, int count, SfoptColumn *out);
extern void sfopt_grouper_reset(SfoptGrouper *grouper);

#endif
