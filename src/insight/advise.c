/*
 * advise.c
 *	  sfopt.advise(): which patterns a query has, and what became of them.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "statement.h"
#include "settings.h"
#include "version.h"

static void
add_row(ReturnSetInfo *result, const SfoptFinding *finding)
{
	SfoptReason lost = sfopt_decline("the planner expects the stock plan to cost less",
									 "Run ANALYZE, or see what sfopt.verify() measures under SET sfopt.force = on.");
	SfoptReason reason = finding->used ? NULL : finding->reason != NULL ? finding->reason :
																		  lost;
	bool has_remedy = reason != NULL && reason->remedy != NULL;
	Datum values[] = {CStringGetTextDatum(finding->pattern), sfopt_text_array(finding->tables), BoolGetDatum(finding->used),
					  reason != NULL ? CStringGetTextDatum(reason->why) : 0, has_remedy ? CStringGetTextDatum(reason->remedy) : 0};
	bool nulls[lengthof(values)] = {false, false, false, reason == NULL, !has_remedy};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* The planner may meet a pattern more than once, as it tries a subquery in several ways. */
static bool
is_outdone(const SfoptFinding *finding, List *findings)
{
	bool is_earlier = true;
	ListCell *cell;

	foreach(cell, findings)
	{
		const SfoptFinding *other = lfirst(cell);

		is_earlier &= other != finding;
		if (other != finding && strcmp(other->pattern, finding->pattern) == 0 && equal(other->tables, finding->tables) &&
			other->reason == finding->reason && (other->used == finding->used ? is_earlier : other->used))
			return true;
	}
	return false;
}

SFOPT_FUNCTION(sfopt_advise)
{
	const char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	List *findings;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	sfopt_plan_statement(sfopt_analyze_statement(sql, true), sql, &findings);
	if (!sfopt_enabled)
		add_row((ReturnSetInfo *) fcinfo->resultinfo,
				&(SfoptFinding){.pattern = "any", .reason = sfopt_decline("sfopt.enabled is off", "SET sfopt.enabled = on.")});
	foreach(cell, findings)
		if (!is_outdone(lfirst(cell), findings))
			add_row((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	return (Datum) 0;
}
