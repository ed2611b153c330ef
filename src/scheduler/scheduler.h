/*
 * scheduler.h
 *	  Running tasks in the background, in every database that has the extension.
 */
#ifndef SFOPT_SCHEDULER_H
#define SFOPT_SCHEDULER_H

#include "postmaster/bgworker.h"

typedef struct SfoptTask
{
	const char *name;
	const int *interval; /* a setting: milliseconds between rounds, or zero for none */

	/* A query for the OIDs of what there is to look after.  Both run as a superuser. */
	const char *objects;

	/* Looks after one of those OIDs.  It may call SPI_commit(), and an error ends only this call.  It locks as locks.c says. */
	void (*run)(Oid object);
} SfoptTask;

extern bool sfopt_scheduler_is_running;

extern void sfopt_schedule(const SfoptTask *task);
extern void sfopt_scheduler_init(void);

/* worker.c */
extern BackgroundWorker sfopt_describe_worker(const char *name, const char *function);
extern BackgroundWorkerHandle *sfopt_start_worker(const char *name, const char *function, Datum argument, char extra);
extern void sfopt_worker_connect(Oid database);
extern void sfopt_worker_set_user(Oid role);
extern void sfopt_worker_call(void (*function)(void *), void *arg);
extern void sfopt_commit_and_read_latest(void);

#endif
