/*
 * history.h
 *	  The latest slow or failed statements, in shared memory.
 */
#ifndef SFOPT_HISTORY_H
#define SFOPT_HISTORY_H

extern void sfopt_history_init(void);

/* For the result cache to call when it answers a query, at any time while that runs.  It sets result_from_cache. */
extern void sfopt_history_note_cache_hit(void);

/*
 * The query_hash that a statement has in sfopt.query_history.  It depends on the
 * text alone, so it is there even if the server computes no query_id.
 */
extern uint64 sfopt_history_hash(const char *sql);

#endif
