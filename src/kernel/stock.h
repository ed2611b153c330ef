/*
 * stock.h
 *	  Calling an aggregate's own support functions.
 */
#ifndef SFOPT_STOCK_H
#define SFOPT_STOCK_H

#include "catalog/pg_aggregate.h"
#include "executor/nodeAgg.h"

#include "kernel/kernel.h"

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

#endif
