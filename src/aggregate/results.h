/*
 * results.h
 *	  Turning the state of a group into the values of its aggregates.
 */
#ifndef SFOPT_RESULTS_H
#define SFOPT_RESULTS_H

#include "aggregate/layout.h"

typedef struct SfoptResults SfoptResults;

extern SfoptResults *sfopt_results_create(SfoptLayout *layout, int ncolumns);
extern void sfopt_results_add(SfoptResults *results, const SfoptCall *call, int column);
extern void sfopt_results_complete(SfoptResults *results);
extern void sfopt_results_compute(const SfoptResults *results, char *state, Datum *values, bool *nulls);

#endif
