/*
 * window.h
 *	  A window, and how far into each partition its query needs to look.
 */
#ifndef SFOPT_WINDOW_H
#define SFOPT_WINDOW_H

#include "dedup/offer.h"
#include "dedup/ranking.h"
#include "dedup/readers.h"

#define SFOPT_NO_LIMIT (SFOPT_MAX_RANK + 1)

typedef struct SfoptWindow
{
	PlannerInfo *root;
	const WindowClause *clause;
	List *functions;
	Expr *run_condition; /* which the planner has moved here from the outer query */
	SfoptReaders readers;

	/* What the matcher makes of it. */
	SfoptBound bound;
	List *order;
	WindowFunc *extreme; /* whose argument is the one sort key */
} SfoptWindow;

/* Does every row's frame begin with the first row of the partition? */
static inline bool
sfopt_frame_has_first_row(const WindowClause *clause)
{
	return (clause->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING) && !(clause->frameOptions & FRAMEOPTION_EXCLUSION) &&
		   (clause->frameOptions & (FRAMEOPTION_END_CURRENT_ROW | FRAMEOPTION_END_UNBOUNDED_FOLLOWING));
}

/* These set the bound and the order if they return true. */
extern bool sfopt_find_rank_bound(SfoptWindow *window);
extern bool sfopt_find_end(SfoptWindow *window);

extern SfoptReason sfopt_allow_for_functions(SfoptWindow *window);
extern int sfopt_limit_by_aggregates(const SfoptWindow *window, Oid function);
extern int sfopt_limit_by_condition(PlannerInfo *root, Oid function, Expr *condition);
extern bool sfopt_is_rank(Oid function);

#endif
