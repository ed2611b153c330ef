/*
 * subtransaction.h
 *	  Running a function so that its error, or all that it did, can be undone.
 */
#ifndef SFOPT_SUBTRANSACTION_H
#define SFOPT_SUBTRANSACTION_H

/* What becomes of a function's work if it succeeds. */
typedef enum SfoptEnding
{
	SFOPT_KEEP,
	SFOPT_UNDO,
} SfoptEnding;

extern ErrorData *sfopt_attempt(void (*function)(void *), void *arg, SfoptEnding ending);
extern bool sfopt_is_circumstance(const ErrorData *error);

#endif
