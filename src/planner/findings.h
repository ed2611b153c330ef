/*
 * findings.h
 *	  What the matchers have to say about a query, for sfopt.advise().
 */
#ifndef SFOPT_FINDINGS_H
#define SFOPT_FINDINGS_H

#include "nodes/pathnodes.h"

typedef struct SfoptRefusal
{
	const char *why;	/* a lowercase phrase */
	const char *remedy; /* a sentence; NULL if the user can do nothing */
} SfoptRefusal;

/* A matcher returns NULL if it did its work, and otherwise its reason for leaving the query to stock. */
typedef const SfoptRefusal *SfoptReason;

#define sfopt_decline(why, remedy) __extension__({ static const SfoptRefusal refusal = {why, remedy}; &refusal; })

typedef struct SfoptFinding
{
	const char *pattern;
	List *tables; /* the names in the FROM clause that it concerns */
	SfoptReason reason;
	const RelOptInfo *rel; /* that got a path, if that is what the matcher made */
	bool used;
} SfoptFinding;

/* Where findings are added, or NULL if nobody wants them. */
extern List **sfopt_findings;

/* A pattern for which a path was offered for rel, unless there is a reason. */
extern void sfopt_note_offer(const PlannerInfo *root, const RelOptInfo *rel, const char *pattern, SfoptReason reason);

/* A pattern that was rewritten in the query itself, unless there is a reason. */
extern void sfopt_note_rewrite(const Query *query, const char *pattern, SfoptReason reason);

/* The planner has chosen the offer for rel. */
extern void sfopt_note_use(const RelOptInfo *rel);

#endif
