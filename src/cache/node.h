/*
 * node.h
 *	  The SfoptCachedResult node, and the ticket that it carries from planning to execution.
 */
#ifndef SFOPT_CACHE_NODE_H
#define SFOPT_CACHE_NODE_H

#include "executor/execdesc.h"
#include "nodes/extensible.h"

#include "cache/store.h"
#include "planner/findings.h"

typedef struct SfoptTicket
{
	SfoptQueryKey query_key;
	bool is_grouped;

	/* What the plan was made under.  Without a version, its result cannot be stored. */
	char *session;
	List *relations;
	SfoptVersion definitions;

	/* Set if planning was skipped, so that it can be made up for. */
	Query *query;
	int options;
} SfoptTicket;

typedef struct SfoptCacheState
{
	CustomScanState css;

	/* If the statement was exchanged for another, to put it back at the end. */
	QueryDesc *run;
	PlannedStmt *original;

	/* For a hit. */
	const SfoptResult *result;
	int offset;

	/* For a miss whose result is to be stored. */
	bool awaits_rows; /* until the first run, as only that sees them all */
	SfoptDigest key;
	const char *session;
} SfoptCacheState;

extern const CustomScanMethods sfopt_cached_result_methods;

extern void sfopt_attach_ticket(PlannedStmt *statement, const SfoptTicket *ticket);
extern bool sfopt_read_ticket(const PlannedStmt *statement, SfoptTicket *ticket);
extern Plan *sfopt_make_result_plan(const List *targets, const SfoptResult *result);
extern SfoptCacheState *sfopt_cache_state(const QueryDesc *run);

/* In plan.c. */
extern SfoptReason sfopt_check_transaction(Snapshot snapshot);
extern PlannedStmt *sfopt_plan_after_all(const SfoptTicket *skipped, const QueryDesc *run);

/* In cache.c. */
extern bool sfopt_cache_has_memory;
extern void sfopt_hook_executor(void);

#endif
