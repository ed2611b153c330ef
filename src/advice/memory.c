/*
 * memory.c
 *	  Advice on work_mem.
 *
 * What an operator needs cannot be told from what it spilled, and more memory
 * may bring another plan.  So a value is advised only after the statement has
 * run with it.  Temporary files are forbidden in such a trial, which ends one
 * that fails at its first spill.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/dest.h"
#include "utils/guc.h"

#include "access.h"
#include "advice/advice.h"
#include "statement.h"
#include "subtransaction.h"

/* Sizes are in kilobytes, as work_mem is. */
#define MEGABYTE INT64CONST(1024)
#define LEAST_WORK_MEM INT64CONST(64)
#define DEFAULT_WORK_MEM (4 * MEGABYTE)

/* work_mem is excessive if it is above this, and this many times what would do. */
#define MODEST_WORK_MEM (256 * MEGABYTE)
#define EXCESS 16

#define COST_TOLERANCE 1.02

typedef struct Trial
{
	const SfoptProfile *profile;
	int64 work_mem;
	bool without_workers;
	Cost max_cost; /* zero for any */

	bool has_run;
	bool is_parallel;
} Trial;

static char *
setting_text(int64 size)
{
	return size % (1024 * MEGABYTE) == 0 ? psprintf(INT64_FORMAT "GB", size / (1024 * MEGABYTE)) :
		   size % MEGABYTE == 0			 ? psprintf(INT64_FORMAT "MB", size / MEGABYTE) :
										   psprintf(INT64_FORMAT "kB", size);
}

static char *
set_statement(int64 size)
{
	return psprintf("SET work_mem = '%s';", setting_text(size));
}

static void
run_trial(void *arg)
{
	Trial *trial = arg;
	PlannedStmt *plan;

	/* Only a superuser may raise this limit, but lowering it gives nobody anything. */
	set_config_option("temp_file_limit", "0", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	sfopt_set_for_now("work_mem", setting_text(trial->work_mem));
	if (trial->without_workers)
		sfopt_set_for_now("max_parallel_workers", "0");
	plan = sfopt_begin_trial(trial->profile->query, trial->profile->sql);
	if (trial->max_cost > 0 && plan->planTree->total_cost > trial->max_cost)
		return;
	trial->is_parallel = plan->parallelModeNeeded;
	sfopt_end_statement(sfopt_run_statement(plan, trial->profile->sql, None_Receiver, NULL));
	trial->has_run = true;
}

static bool
passes(Trial *trial)
{
	ErrorData *error = sfopt_attempt(run_trial, trial, SFOPT_UNDO);

	if (error != NULL && error->sqlerrcode != ERRCODE_CONFIGURATION_LIMIT_EXCEEDED)
		ReThrowError(error);
	return trial->has_run;
}

/* 64kB, 96kB, 128kB, 192kB and so on. */
static int64
step_size(int step)
{
	return (LEAST_WORK_MEM + step % 2 * LEAST_WORK_MEM / 2) << (step / 2);
}

static int
first_step_above(int64 size)
{
	int step = 0;

	while (step_size(step) <= size)
		step++;
	return step;
}

/*
 * Returns zero if no step up to the maximum is enough.  Workers may be scarce
 * or late, so it must be enough for one process to do everything.  A statement
 * that writes is tried from below, so that it gets to its end only once.
 */
static int64
least_work_mem(const SfoptProfile *profile, int max_work_mem)
{
	int end = first_step_above(max_work_mem);
	int low = first_step_above(work_mem);
	int high = end;
	bool writes = profile->plan->commandType != CMD_SELECT || profile->plan->hasModifyingCTE || profile->took_xid;
	bool is_parallel = false;

	while (low < high)
	{
		int middle = writes ? low : (low + high) / 2;
		Trial trial = {.profile = profile, .work_mem = step_size(middle), .without_workers = true};

		if (passes(&trial))
		{
			high = middle;
			is_parallel = trial.is_parallel;
		}
		else
			low = middle + 1;
	}
	while (high < end && is_parallel && !passes(&(Trial){.profile = profile, .work_mem = step_size(high)}))
		high++;
	return high < end ? step_size(high) : 0;
}

static List *
advise_more(const SfoptProfile *profile, const SfoptProfileNode *worst, int64 all_pages, int max_work_mem)
{
	int64 enough = least_work_mem(profile, max_work_mem);
	SfoptAdvice advice = {
		.pattern = "spill",
		.node = worst,
		.reason = "an operator ran out of memory and wrote to disk",
		.evidence = psprintf("%s spilled %s%s with work_mem at %s.", sfopt_describe_operator(worst),
							 sfopt_describe_size((double) worst->own.pages_spilled * BLCKSZ),
							 all_pages == worst->own.pages_spilled ?
								 "" :
								 psprintf(", and other operators %s,", sfopt_describe_size((double) (all_pages - worst->own.pages_spilled) * BLCKSZ)),
							 setting_text(work_mem)),
	};

	if (enough > 0)
	{
		advice.evidence = psprintf("%s With %s nothing spilled.", advice.evidence, setting_text(enough));
		advice.remedy = "Raise work_mem for this statement.";
		advice.statement = set_statement(enough);
	}
	else
		advice.remedy = psprintf("No work_mem up to %s was found to be enough. Pass fewer or narrower rows to the operator, "
								 "or raise max_work_mem if the server has the memory.",
								 setting_text(max_work_mem));
	return sfopt_add_advice(NIL, profile, advice);
}

static bool
uses_work_mem(const SfoptProfileNode *node)
{
	const Plan *plan = node->plan;

	return node->total.loops > 0 &&
		   (IsA(plan, Sort) || IsA(plan, IncrementalSort) || IsA(plan, Hash) || IsA(plan, Material) || IsA(plan, WindowAgg) ||
			IsA(plan, CteScan) || sfopt_groups_rows(node) || (node->total.sfopt_name != NULL && ((const Scan *) plan)->scanrelid == 0));
}

/* With less, the planner might avoid a spill by choosing a worse plan. */
static List *
advise_less(const SfoptProfile *profile, int max_work_mem)
{
	for (int64 size = DEFAULT_WORK_MEM; size <= Min(work_mem / EXCESS, max_work_mem); size *= 4)
	{
		Trial trial = {.profile = profile, .work_mem = size, .without_workers = true, .max_cost = profile->plan->planTree->total_cost * COST_TOLERANCE};

		if (!passes(&trial))
			continue;
		return sfopt_add_advice(NIL, profile,
								(SfoptAdvice){
									.pattern = "excess memory",
									.reason = "work_mem is far above what the statement needs",
									.evidence = psprintf("work_mem is %s. With %s nothing spilled, and the plan was no worse.",
														 setting_text(work_mem), setting_text(size)),
									.remedy = "Lower work_mem, which every operator of every process may take if its input grows.",
									.statement = set_statement(size),
								});
	}
	return NIL;
}

List *
sfopt_advise_on_memory(const SfoptProfile *profile, int max_work_mem)
{
	const SfoptProfileNode *worst = linitial(profile->nodes);
	int64 all_pages = 0;
	bool uses_memory = false;
	ListCell *cell;

	foreach(cell, profile->nodes)
	{
		const SfoptProfileNode *node = lfirst(cell);

		worst = node->own.pages_spilled > worst->own.pages_spilled ? node : worst;
		all_pages += node->own.pages_spilled;
		uses_memory |= uses_work_mem(node);
	}
	if (all_pages > 0)
		return advise_more(profile, worst, all_pages, max_work_mem);
	return uses_memory && work_mem > MODEST_WORK_MEM ? advise_less(profile, max_work_mem) : NIL;
}
