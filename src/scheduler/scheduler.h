/*
 * scheduler.h
 *	  Running tasks in the background, in every database that has the extension.
 */
#ifndef SFOPT_SCHEDULER_H
#define SFOPT_SCHEDULER_H

typedef struct SfoptTask
{
	const char *name;
	const int *interval; /* a setting: milliseconds between rounds, or zero for none */

	/* A query for the OIDs of what there is to look after.  Both run as a superuser. */
	const char *objects;

	/* Looks after one of those OIDs.  It may call SPI_commit(), and an error ends only this call. */
	void (*run)(Oid object);
} SfoptTask;

extern void sfopt_schedule(const SfoptTask *task);
extern void sfopt_scheduler_init(void);

#endif
