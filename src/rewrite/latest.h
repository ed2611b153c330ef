/*
 * latest.h
 *	  The rewrites of self-joins, subqueries and groupings that find the latest rows.
 */
#ifndef SFOPT_LATEST_H
#define SFOPT_LATEST_H

#include "rewrite/tables.h"

/* The rewriting of one statement. */
typedef struct SfoptRewriting
{
	const Query *top;
	ParamListInfo params;
	int changes;
	int groupings; /* those of the changes that replace aggregates */
} SfoptRewriting;

/* Reports a pattern.  Returns true if there is no reason, and the caller must then rewrite it. */
extern bool sfopt_accept_rewrite(SfoptRewriting *rewriting, const Query *query, const char *pattern, SfoptReason reason);

extern bool sfopt_selects_extreme(const Query *query);
extern void sfopt_rewrite_extremes(SfoptRewriting *rewriting, const SfoptScope *scope);
extern void sfopt_rewrite_anti_joins(SfoptRewriting *rewriting, const SfoptScope *scope);
extern void sfopt_rewrite_correlated(SfoptRewriting *rewriting, const SfoptScope *scope);
extern SfoptOrderTerm *sfopt_order_of_winners(const Query *query);
extern void sfopt_rewrite_winners(SfoptRewriting *rewriting, Query *query);

#endif
