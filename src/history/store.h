/*
 * store.h
 *	  The ring of executions.
 */
#ifndef SFOPT_HISTORY_STORE_H
#define SFOPT_HISTORY_STORE_H

#include "datatype/timestamp.h"

#include "history/text.h"

#define SFOPT_HISTORY_MESSAGE_SIZE 256

typedef struct SfoptExecution
{
	Oid database;
	Oid role;
	int pid;
	int encoding;
	uint64 query_id;

	TimestampTz start;
	TimestampTz end;
	int64 elapsed; /* microseconds, without those spent waiting for the client's next message */
	int64 compilation;

	int64 rows;
	int64 blocks_hit;
	int64 blocks_read;
	int64 blocks_spilled;
	int64 zones_total;
	int64 zones_pruned;
	int64 zones_scanned;
	bool from_cache;
	int sqlerrcode;

	char rewrites[2 * NAMEDATALEN]; /* node names, each with a space after it */
	char message[SFOPT_HISTORY_MESSAGE_SIZE];
	SfoptKeptText text;
} SfoptExecution;

extern bool sfopt_history_reserve(void);
extern void sfopt_history_add(const SfoptExecution *execution);

#endif
