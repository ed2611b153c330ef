/*
 * operator.c
 *	  What one node of an executed plan did.
 */
#include "postgres.h"

#include "insight/operator.h"
#include "planner/scans.h"
#include "zonemap/zonemap.h"

/* Includes the loop in progress. */
SfoptEffort
sfopt_read_effort(const Instrumentation *instrument)
{
	const BufferUsage *pages = &instrument->bufusage;

	return (SfoptEffort){
		.seconds = instrument->total + INSTR_TIME_GET_DOUBLE(instrument->counter),
		.pages_hit = pages->shared_blks_hit + pages->local_blks_hit,
		.pages_read = pages->shared_blks_read + pages->local_blks_read,
		.pages_spilled = pages->temp_blks_written,
	};
}

void
sfopt_add_effort(SfoptEffort *sum, SfoptEffort effort, int sign)
{
	sum->seconds += sign * effort.seconds;
	sum->pages_hit += sign * effort.pages_hit;
	sum->pages_read += sign * effort.pages_read;
	sum->pages_spilled += sign * effort.pages_spilled;
}

static void
read_custom_scan(const PlanState *node, SfoptOperator *result)
{
	int64 fates[SFOPT_ZONE_FATES];

	if (sfopt_is_own_node(node->plan))
		result->sfopt_name = ((const CustomScan *) node->plan)->methods->CustomName;
	if (!sfopt_is_zone_plan(node->plan))
		return;
	sfopt_zone_scan_fates(node, fates);
	result->has_zones = true;
	result->zones_total = fates[SFOPT_ZONES_TOTAL];
	result->zones_pruned = fates[SFOPT_ZONES_PRUNED];
	result->zones_scanned = fates[SFOPT_ZONES_SCANNED];
}

/*
 * Call before ExecutorEnd().  It changes nothing, allocates nothing and cannot
 * fail.  Workers count once the plan has run to its end.
 */
SfoptOperator
sfopt_read_operator(const PlanState *node)
{
	const Instrumentation *instrument = node->instrument;
	SfoptOperator result = {0};

	if (IsA(node, CustomScanState))
		read_custom_scan(node, &result);
	if (instrument == NULL)
		return result;
	result.loops = instrument->nloops + instrument->running;
	result.output_rows = instrument->ntuples + instrument->tuplecount;
	result.filtered_rows = instrument->nfiltered1 + (result.has_zones ? 0 : instrument->nfiltered2);
	result.effort = sfopt_read_effort(instrument);
	return result;
}
