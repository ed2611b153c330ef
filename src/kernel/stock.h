/*
 * stock.h
 *	  Calling an aggregate's own support functions.
 */
#ifndef SFOPT_STOCK_H
#define SFOPT_STOCK_H

#include "catalog/pg_aggregate.h"
#include "executor/nodeAgg.h"

#include "kernel/kernel.h"

#define SFOPT_PREFETCHED_STATES 8

/* Starts as zeros. */
typedef struct SfoptStockState
{
	Datum value;
	bool started;
	bool isnull;
	bool awaits_first; /* a strict function takes its first input as the state */
} SfoptStockState;

typedef struct SfoptStockAggregate SfoptStockAggregate;

extern FormData_pg_aggregate sfopt_aggregate_form(Oid aggregate);
extern void sfopt_check_aggregate(const Aggref *aggref);

extern SfoptStockAggregate *sfopt_stock_create(Aggref *aggref, ExprContext *values, ExprContext *temporary);
extern void sfopt_stock_advance(SfoptStockAggregate *aggregate, SfoptStockState *state, const SfoptColumn *args, int row);
extern Datum sfopt_stock_finish(SfoptStockAggregate *aggregate, SfoptStockState *state, bool *isnull);

/* moments.c */
extern bool sfopt_add_moments(SfoptStockAggregate *aggregate, Oid transition, SfoptTargets targets, const SfoptColumn *args,
							  SfoptSelection rows);

/* A state is mostly a pointer, and prefetching any other value does no harm. */
static pg_attribute_always_inline void
sfopt_stock_prefetch(SfoptTargets targets, SfoptSelection rows, int position)
{
	const SfoptStockState *later = sfopt_target(targets, rows.rows[Min(position + SFOPT_PREFETCHED_STATES, rows.count - 1)]);

	__builtin_prefetch(DatumGetPointer(later->value));
	__builtin_prefetch(DatumGetPointer(later->value + 63));
}

#endif
