/*
 * settings.c
 *	  The sfopt.* configuration parameters.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/plancache.h"

#include "hot.h"
#include "settings.h"

bool sfopt_enabled SFOPT_HOT_DATA = true;
bool sfopt_enable_dedup = true;
bool sfopt_enable_pivot = true;
bool sfopt_enable_median = true;
bool sfopt_enable_aggregate = true;
bool sfopt_enable_zonemap = true;
bool sfopt_force SFOPT_HOT_DATA = false;
bool sfopt_use_cached_result SFOPT_HOT_DATA = false;

const SfoptSwitch sfopt_switches[] = {
	{"sfopt.enabled", &sfopt_enabled,
	 "Enables all of sfopt's query optimizations."},
	{"sfopt.enable_dedup", &sfopt_enable_dedup,
	 "Enables the prune-join for latest-row and top-N-per-key queries."},
	{"sfopt.enable_pivot", &sfopt_enable_pivot,
	 "Enables batched execution of conditional aggregates."},
	{"sfopt.enable_median", &sfopt_enable_median,
	 "Enables percentiles and modes without sorting."},
	{"sfopt.enable_aggregate", &sfopt_enable_aggregate,
	 "Enables batched execution of plain aggregates."},
	{"sfopt.enable_zonemap", &sfopt_enable_zonemap,
	 "Enables the use of zone maps by queries."},
	{"sfopt.force", &sfopt_force,
	 "Takes every legal sfopt plan whatever its cost, for tests."},
	{"sfopt.use_cached_result", &sfopt_use_cached_result,
	 "Answers a repeated query from its stored rows while its tables are unchanged."},
	{NULL, NULL, NULL},
};

/* A switch must also reach prepared statements and PL/pgSQL functions. */
static void
replan_cached_statements(bool newval, void *extra)
{
	ResetPlanCache();
}

void
sfopt_define_settings(void)
{
	for (const SfoptSwitch *option = sfopt_switches; option->name != NULL; option++)
		DefineCustomBoolVariable(option->name, option->description, NULL, option->variable, *option->variable,
								 PGC_USERSET, GUC_EXPLAIN, NULL, replan_cached_statements, NULL);
}
