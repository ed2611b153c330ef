/*
 * run.c
 *	  sfopt.refresh(), and the same in the background.
 *
 * Steps are gathered into units, each of which is one transaction.  A step with
 * several inputs shares a unit with all that is above it, so that it sees one
 * state of the sources.  Units that do not wait for one another run in workers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "access.h"
#include "materialize/materialize.h"
#include "materialize/refresh.h"
#include "scheduler/locks.h"
#include "scheduler/scheduler.h"
#include "version.h"

PGDLLEXPORT void sfopt_refresh_worker_main(Datum handle);

/* What a worker gets. */
typedef struct Assignment
{
	Oid database;
	Oid user;
	int work_mem;
	char unit[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(MAXIMUM_ALIGNOF);
} Assignment;

typedef struct Job
{
	List *steps;
	SfoptUnit *unit;
	bool started;
	bool finished;
	dsm_segment *segment;
	BackgroundWorkerHandle *worker;
} Job;

typedef struct Run
{
	List *jobs;
	bool can_commit;
	bool reports;
	int max_workers;
	int nrunning;
	int nsteps;
	int nreported;
} Run;

static int interval = 5000;

static Job *
find_job(List *jobs, const SfoptStep *step, SfoptOutcome **outcome)
{
	ListCell *cell;
	ListCell *member;

	foreach(cell, jobs)
	{
		Job *job = lfirst(cell);

		foreach(member, job->steps)
		{
			if (lfirst(member) != step)
				continue;
			if (outcome != NULL)
				*outcome = &job->unit->outcomes[foreach_current_index(member)];
			return job;
		}
	}
	return NULL;
}

/* The steps come inputs first, and so do those of each job, and the jobs. */
static List *
gather_jobs(List *steps, bool as_one)
{
	List *jobs = NIL;
	ListCell *cell;
	ListCell *above;

	foreach(cell, steps)
	{
		SfoptStep *step = lfirst(cell);
		Job *job;

		if (step->mode == SFOPT_MODE_VIRTUAL)
			continue;
		job = palloc0(sizeof(Job));
		foreach(above, as_one ? steps : sfopt_has_several_inputs(step) ? sfopt_with_upstream(list_make1(step), false) :
																		 NIL)
		{
			Job *other = find_job(jobs, lfirst(above), NULL);

			if (other == NULL)
				continue;
			job->steps = list_concat(job->steps, other->steps);
			jobs = list_delete_ptr(jobs, other);
		}
		job->steps = lappend(job->steps, step);
		jobs = lappend(jobs, job);
	}
	return jobs;
}

static Run
plan_run(List *steps, bool rebuild, bool can_commit, bool reports)
{
	Run run = {.jobs = gather_jobs(steps, !can_commit), .can_commit = can_commit, .reports = reports};
	ListCell *cell;
	ListCell *member;

	foreach(cell, run.jobs)
	{
		Job *job = lfirst(cell);

		job->unit = palloc0(sfopt_unit_size(list_length(job->steps)));
		job->unit->rebuild = rebuild;
		job->unit->logs_skips = reports;
		job->unit->last_target = ((SfoptStep *) llast(job->steps))->target;
		foreach(member, job->steps)
			job->unit->outcomes[job->unit->count++].id = ((SfoptStep *) lfirst(member))->id;
		run.nsteps += job->unit->count;
	}
	return run;
}

/* Have the jobs above it finished?  Marks its steps that read a failed one. */
static bool
is_ready(const Run *run, const Job *job)
{
	ListCell *member;
	ListCell *input;

	foreach(member, job->steps)
	{
		List *tables = NIL;

		foreach(input, sfopt_stored_inputs(lfirst(member), &tables))
		{
			SfoptOutcome *outcome = NULL;
			const Job *other = find_job(run->jobs, lfirst(input), &outcome);

			if (other == NULL || other == job)
				continue;
			if (!other->finished)
				return false;
			if (outcome->error_code != 0)
				sfopt_block_step(&job->unit->outcomes[foreach_current_index(member)], lfirst(input));
		}
	}
	return true;
}

static void
finish_job(Run *run, Job *job)
{
	ListCell *cell;

	job->finished = true;
	foreach(cell, job->steps)
	{
		SfoptOutcome *outcome = &job->unit->outcomes[foreach_current_index(cell)];
		const char *name = get_rel_name(((SfoptStep *) lfirst(cell))->target);

		if (!outcome->done)
			*outcome = (SfoptOutcome){.error_code = ERRCODE_OPERATOR_INTERVENTION, .message = "its worker was stopped; see the server log"};
		run->nreported++;
		if (!run->reports || name == NULL || (outcome->error_code == 0 && outcome->mode[0] == '\0'))
			continue;
		if (outcome->error_code != 0)
			ereport(NOTICE, errmsg("[%d/%d] %s: failed", run->nreported, run->nsteps, name));
		else
			ereport(NOTICE, errmsg("[%d/%d] %s: %s, %lld rows inserted, %lld deleted", run->nreported, run->nsteps, name, outcome->mode,
								   (long long) outcome->inserted, (long long) outcome->deleted));
	}
}

static bool
start_worker(Job *job)
{
	Size size = sfopt_unit_size(job->unit->count);
	Assignment *assignment;

	job->segment = dsm_create(sizeof(Assignment) + size, 0);
	dsm_pin_mapping(job->segment);
	assignment = dsm_segment_address(job->segment);
	*assignment = (Assignment){MyDatabaseId, GetSessionUserId(), work_mem};
	memcpy(assignment->unit, job->unit, size);
	job->worker = sfopt_start_worker("refresh", "sfopt_refresh_worker_main", UInt32GetDatum(dsm_segment_handle(job->segment)), 0);
	if (job->worker == NULL)
		dsm_detach(job->segment);
	return job->worker != NULL;
}

static void
refresh_in_worker(void *assignment)
{
	sfopt_check_worker();
	sfopt_worker_set_user(((Assignment *) assignment)->user);
	sfopt_refresh_unit((SfoptUnit *) ((Assignment *) assignment)->unit, true);
}

void
sfopt_refresh_worker_main(Datum handle)
{
	dsm_segment *segment = dsm_attach(DatumGetUInt32(handle));
	Assignment *assignment = segment != NULL ? dsm_segment_address(segment) : NULL;

	if (assignment == NULL)
		return;
	sfopt_worker_connect(assignment->database);
	SetConfigOption("work_mem", psprintf("%d", assignment->work_mem), PGC_USERSET, PGC_S_SESSION);
	sfopt_worker_call(refresh_in_worker, assignment);
}

/* Returns whether any had stopped. */
static bool
collect_workers(Run *run)
{
	int before = run->nrunning;
	ListCell *cell;
	pid_t pid;

	foreach(cell, run->jobs)
	{
		Job *job = lfirst(cell);

		if (job->worker == NULL || GetBackgroundWorkerPid(job->worker, &pid) != BGWH_STOPPED)
			continue;
		memcpy(job->unit, ((Assignment *) dsm_segment_address(job->segment))->unit, sfopt_unit_size(job->unit->count));
		dsm_detach(job->segment);
		job->worker = NULL;
		run->nrunning--;
		finish_job(run, job);
	}
	return run->nrunning < before;
}

static void
stop_workers(int code, Datum run)
{
	ListCell *cell;

	foreach(cell, ((Run *) DatumGetPointer(run))->jobs)
	{
		Job *job = lfirst(cell);

		if (job->worker == NULL)
			continue;
		TerminateBackgroundWorker(job->worker);
		if (!proc_exit_inprogress)
			dsm_detach(job->segment);
	}
}

/* Hands jobs to workers, and does one itself if it is the only one or there is no worker.  Returns false if it began none. */
static bool
start_jobs(Run *run)
{
	List *ready = NIL;
	int before = run->nrunning;
	ListCell *cell;

	foreach(cell, run->jobs)
		if (!((Job *) lfirst(cell))->started && is_ready(run, lfirst(cell)))
			ready = lappend(ready, lfirst(cell));
	foreach(cell, run->nrunning + list_length(ready) > 1 ? ready : NIL)
		if (run->nrunning < run->max_workers && (((Job *) lfirst(cell))->started = start_worker(lfirst(cell))))
			run->nrunning++;
	if (run->nrunning == 0 && ready != NIL)
	{
		Job *job = linitial(ready);

		job->started = true;
		sfopt_refresh_unit(job->unit, run->can_commit);
		finish_job(run, job);
		return true;
	}
	return run->nrunning > before;
}

static void
raise_first_failure(const Run *run)
{
	ListCell *cell;
	ListCell *member;

	foreach(cell, run->jobs)
	{
		const Job *job = lfirst(cell);

		foreach(member, job->steps)
		{
			const SfoptOutcome *outcome = &job->unit->outcomes[foreach_current_index(member)];

			if (outcome->error_code != 0 && !outcome->blocked)
				ereport(ERROR, errcode(outcome->error_code),
						errmsg("could not refresh \"%s\": %s", get_rel_name(((SfoptStep *) lfirst(member))->target), outcome->message),
						outcome->detail[0] != '\0' ? errdetail_internal("%s", outcome->detail) : 0, outcome->hint[0] != '\0' ? errhint("%s", outcome->hint) : 0);
		}
	}
}

static void
execute_run(Run *run)
{
	/* Workers must not wait for a lock of this process, which waits for them. */
	if (run->can_commit)
		SPI_commit();
	PG_ENSURE_ERROR_CLEANUP(stop_workers, PointerGetDatum(run));
	while (run->nreported < run->nsteps)
	{
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (collect_workers(run) || start_jobs(run))
			continue;
		InvalidateCatalogSnapshot();
		WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
	}
	PG_END_ENSURE_ERROR_CLEANUP(stop_workers, PointerGetDatum(run));
	raise_first_failure(run);
}

/* A step that combines inputs needs them to be of one moment.  Any other takes its input as it is. */
static List *
steps_to_fill(SfoptStep *step)
{
	return sfopt_has_several_inputs(step) ? sfopt_with_upstream(list_make1(step), true) : list_make1(step);
}

/* Before a step is changed.  Those that its filling may refresh are locked with it, to keep the order of locks. */
void
sfopt_lock_for_fill(SfoptStep *step)
{
	List *steps = list_make1(step);
	List *ids = NIL;

	/* This walk ends on a cycle, which the new definition may be the cure for. */
	for (int i = 0; i < list_length(steps); i++)
	{
		const SfoptStep *next = list_nth(steps, i);

		if (i == 0 || (next->mode != SFOPT_MODE_VIRTUAL && has_privs_of_role(GetUserId(), sfopt_relation_owner(next->target))))
			ids = lappend_int(ids, next->id);
		steps = list_concat_unique_ptr(steps, next->inputs);
	}
	sfopt_lock_step_ids(ids);
}

/* Builds a step that has just been defined, in the current transaction. */
void
sfopt_fill(SfoptStep *step)
{
	Run run = plan_run(steps_to_fill(step), false, false, false);

	((Job *) linitial(run.jobs))->unit->defined = step->id;
	execute_run(&run);
}

static List *
choose_steps(text *name)
{
	List *steps = sfopt_load_steps();
	Oid target = name != NULL ? RangeVarGetRelid(makeRangeVarFromNameList(textToQualifiedNameList(name)), NoLock, false) : InvalidOid;
	SfoptStep *step = sfopt_find_step(steps, target);

	if (name != NULL && step == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a materialization", get_rel_name(target)));
	if (name != NULL)
		sfopt_check_owner(target);
	return sfopt_with_upstream(name != NULL ? list_make1(step) : steps, true);
}

SFOPT_FUNCTION(sfopt_refresh)
{
	bool can_commit = !castNode(CallContext, fcinfo->context)->atomic && !IsSubTransaction();
	Run run;

	PreventCommandIfReadOnly("sfopt.refresh()");
	if (!PG_ARGISNULL(2) && PG_GETARG_INT32(2) < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the number of workers must not be negative"));
	SPI_connect_ext(can_commit ? SPI_OPT_NONATOMIC : 0);
	run = plan_run(choose_steps(PG_ARGISNULL(0) ? NULL : PG_GETARG_TEXT_PP(0)), !PG_ARGISNULL(1) && PG_GETARG_BOOL(1), can_commit, true);
	run.max_workers = Min(PG_ARGISNULL(2) ? max_parallel_maintenance_workers : PG_GETARG_INT32(2), max_parallel_workers);
	run.max_workers = run.max_workers > 1 ? run.max_workers : 0;
	execute_run(&run);
	SPI_finish();
	PG_RETURN_VOID();
}

/* A restore brings the catalog and each table's rows at different times, and no history.  Rows put in before would be there twice. */
static bool
awaits_its_rows(const SfoptStep *step)
{
	SfoptIdentity caller;
	bool is_empty;

	if (sfopt_execute_on_catalog("SELECT FROM sfopt.materialization m WHERE id = $1 AND had_rows AND NOT EXISTS (SELECT FROM sfopt.refresh_log WHERE id = m.id)",
								 list_make1(sfopt_int_argument(step->id)))
			.count == 0)
		return false;
	sfopt_lock_for_refresh(step);
	sfopt_lock_relations(step);
	caller = sfopt_become(sfopt_relation_owner(step->target));
	is_empty = sfopt_is_empty(step->target);
	sfopt_resume(caller);
	return is_empty;
}

/* As if its owner had called for it. */
static void
refresh_in_background(Oid target)
{
	SfoptStep *step;
	List *steps;
	ListCell *cell;
	Run run;

	sfopt_hold_extension();
	if ((step = sfopt_find_step(sfopt_load_steps(), target)) == NULL)
		return;
	sfopt_worker_set_user(sfopt_relation_owner(target));
	steps = sfopt_with_upstream(list_make1(step), true);
	foreach(cell, steps)
		if (awaits_its_rows(lfirst(cell)))
			return;
	run = plan_run(steps, false, true, false);
	execute_run(&run);
}

void
sfopt_materialize_init(void)
{
	static const SfoptTask task = {
		.name = "refresh",
		.interval = &interval,
		.objects = "SELECT target::oid FROM sfopt.materialization "
				   "WHERE target_lag IS NOT NULL AND coalesce(2 * (now() - attempted_at) >= target_lag, true) ORDER BY target_lag",
		.run = refresh_in_background,
	};

	DefineCustomIntVariable("sfopt.refresh_interval", "Time between looks at the materializations that have a target lag.", "Zero turns them off.",
							&interval, interval, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_MS, NULL, NULL, NULL);
	sfopt_schedule(&task);
}
