/*
 * tables.h
 *	  What is known of an entry in FROM, and how to replace it by its best rows.
 */
#ifndef SFOPT_TABLES_H
#define SFOPT_TABLES_H

#include "planner/findings.h"
#include "rewrite/clauses.h"

/* Which rows of a table to keep.  All expressions are local. */
typedef struct SfoptBestRows
{
	List *filters;
	List *keys;
	List *order; /* from sfopt_order_term() */
	Oid function;
	int64 limit;
} SfoptBestRows;

typedef struct SfoptOrderTerm
{
	Node *expr;
	Oid op;
	bool nulls_first;
} SfoptOrderTerm;

extern SfoptOrderTerm *sfopt_order_term(Node *expr, Oid op, bool nulls_first);

extern bool sfopt_same_rows(const Query *query, int index, const Query *inner_query, int inner_index);
extern bool sfopt_is_never_null(const RangeTblEntry *rte, Node *local);
extern bool sfopt_is_unique(const RangeTblEntry *rte, Node *local);

extern SfoptReason sfopt_check_best_rows(Query *query, int index, const SfoptBestRows *best);
extern void sfopt_keep_best_rows(Query *query, int index, const SfoptBestRows *best);
extern Query *sfopt_make_select(List *exprs);
extern RangeTblEntry *sfopt_make_subquery_entry(Query *subquery, const Alias *names);

#endif
