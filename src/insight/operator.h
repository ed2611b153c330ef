/*
 * operator.h
 *	  What one node of an executed plan did.
 */
#ifndef SFOPT_OPERATOR_H
#define SFOPT_OPERATOR_H

#include "nodes/execnodes.h"

typedef struct SfoptEffort
{
	double seconds;
	int64 pages_hit; /* found in shared or local buffers */
	int64 pages_read;
	int64 pages_spilled; /* written to temporary files */
} SfoptEffort;

/* All figures are sums over loops and processes. */
typedef struct SfoptOperator
{
	const char *sfopt_name; /* such as "SfoptAggregate"; NULL if the node is not sfopt's */
	bool has_zones;
	int64 zones_total;
	int64 zones_pruned;
	int64 zones_scanned;

	/* Zero without instrumentation. */
	double loops;
	double output_rows;
	double filtered_rows; /* that its conditions removed */
	SfoptEffort effort;	  /* with that of the nodes that it called */
} SfoptOperator;

extern SfoptOperator sfopt_read_operator(const PlanState *node);
extern SfoptEffort sfopt_read_effort(const Instrumentation *instrument);
extern void sfopt_add_effort(SfoptEffort *sum, SfoptEffort effort, int sign);

#endif
