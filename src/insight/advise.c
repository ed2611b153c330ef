/*
 * advise.c
 *	  sfopt.advise(): which patterns a query has, what became of them, and what
 *	  would make it cheaper.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "advice/advice.h"
#include "settings.h"
#include "statement.h"
#include "version.h"

static void
add_row(ReturnSetInfo *result, const SfoptAdvice *advice, NullableDatum rewritten)
{
	NullableDatum columns[] = {
		sfopt_nullable_text(advice->pattern),
		{sfopt_text_array(advice->tables), false},
		rewritten,
		sfopt_nullable_text(advice->reason),
		sfopt_nullable_text(advice->remedy),
		sfopt_nullable_text(advice->evidence),
		sfopt_nullable_text(advice->statement),
		{Int32GetDatum(advice->node != NULL ? advice->node->id : 0), advice->node == NULL},
	};

	sfopt_return_row(result, columns, lengthof(columns));
}

static void
add_finding(ReturnSetInfo *result, const SfoptFinding *finding)
{
	SfoptReason lost = sfopt_decline("the planner expects the stock plan to cost less",
									 "Run ANALYZE, or see what sfopt.verify() measures under SET sfopt.force = on.");
	SfoptReason reason = finding->reason != NULL ? finding->reason : lost;
	SfoptAdvice advice = {.pattern = finding->pattern, .tables = finding->tables};

	if (!finding->used)
	{
		advice.reason = reason->why;
		advice.remedy = reason->remedy;
	}

	/* A remedy that only changes a setting is a statement with a full stop. */
	if (advice.remedy != NULL && strncmp(advice.remedy, "SET ", 4) == 0)
		advice.statement = psprintf("%.*s;", (int) strlen(advice.remedy) - 1, advice.remedy);
	add_row(result, &advice, (NullableDatum){BoolGetDatum(finding->used), false});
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

static int
parse_work_mem(const char *text)
{
	const char *hint;
	int kilobytes;

	if (!parse_int(text, &kilobytes, GUC_UNIT_KB, &hint) || kilobytes < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid value for max_work_mem: \"%s\"", text),
				errhint("Give a size as for work_mem, such as '256MB'."));
	return kilobytes;
}

static List *
advise_from_run(Query *query, const char *sql, int max_work_mem)
{
	const SfoptProfile *profile;
	List *advice;

	if (sfopt_has_parameter((Node *) query, PARAM_EXTERN))
	{
		ereport(NOTICE, errmsg("the statement has parameters, so it was planned but not run"), errhint("Put values in their place for more advice."));
		return NIL;
	}
	profile = sfopt_run_profile(query, sql);
	advice = sfopt_advise_on_scans(profile);
	advice = list_concat(advice, sfopt_advise_on_rows(profile));
	return list_concat(advice, sfopt_advise_on_memory(profile, max_work_mem));
}

SFOPT_FUNCTION(sfopt_advise)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int max_work_mem = parse_work_mem(text_to_cstring(PG_GETARG_TEXT_PP(2)));
	Query *query = sfopt_analyze_statement(sql, true);
	List *findings;
	PlannedStmt *plan = sfopt_plan_statement(query, sql, &findings);
	List *advice = PG_GETARG_BOOL(1) ? advise_from_run(query, sql, max_work_mem) : NIL;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (!sfopt_enabled)
		add_finding(result, &(SfoptFinding){.pattern = "any", .reason = sfopt_decline("sfopt.enabled is off", "SET sfopt.enabled = on.")});
	foreach(cell, findings)
		if (!is_outdone(lfirst(cell), findings))
			add_finding(result, lfirst(cell));
	advice = list_concat(advice, sfopt_advise_on_repeats(sql, query, plan));
	foreach(cell, advice)
		add_row(result, lfirst(cell), (NullableDatum){.isnull = true});
	return (Datum) 0;
}
