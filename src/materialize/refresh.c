/*
 * refresh.c
 *	  Refreshing some steps together, from one snapshot.
 *
 * The order is: lock the steps, install their triggers, take the snapshot.  Each
 * step then runs in a subtransaction, as its owner, and its rows, its share of the
 * log and its history commit together.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "access.h"
#include "materialize/capture.h"
#include "materialize/log.h"
#include "materialize/refresh.h"
#include "materialize/target.h"
#include "scheduler/locks.h"
#include "scheduler/scheduler.h"
#include "statement.h"
#include "subtransaction.h"

/* Beyond this share of a source's rows, and this number, a rebuild is cheaper than finding what they affect. */
#define MAX_CHANGED_SHARE 0.3
#define MIN_REBUILD_CHANGES 10000

typedef struct Refresh
{
	const SfoptStep *step;
	SfoptOutcome *outcome;
	const char *asked; /* why it is rebuilt whatever has changed, or NULL */
	bool raises;
	Oid suspect; /* a virtual step to try by itself */
	Snapshot snapshot;
	SfoptDefinition *definition;
	SfoptCapture capture;
	const SfoptTarget *target;
	const char *reason; /* for a rebuild */
} Refresh;

typedef void (*Action)(Refresh *refresh);

typedef struct Attempt
{
	Refresh *refresh;
	Action action;
} Attempt;

static void
set_text(char *field, const char *text)
{
	if (text != NULL)
		strlcpy(field, text, pg_mbcliplen(text, (int) strlen(text), SFOPT_MAX_MESSAGE - 1) + 1);
}

static void
run_as_owner(void *arg)
{
	Refresh *refresh = ((Attempt *) arg)->refresh;
	const SfoptStep *step = refresh->step;
	SfoptIdentity caller;

	sfopt_lock_relations(step);
	caller = sfopt_become(sfopt_relation_owner(step->target));
	ProcessGUCArray(DatumGetArrayTypeP(step->settings), PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE);
	sfopt_set_for_now("row_security", "on");
	PushActiveSnapshot(refresh->snapshot != NULL ? refresh->snapshot : GetTransactionSnapshot());
	((Attempt *) arg)->action(refresh);
	PopActiveSnapshot();
	sfopt_resume(caller);
}

/* Runs an action in a subtransaction, and returns its error if it has one.  A cancel is passed on. */
static ErrorData *
attempt(Refresh *refresh, Action action)
{
	ErrorData *error = sfopt_attempt(run_as_owner, &(Attempt){refresh, action}, SFOPT_KEEP);

	if (error != NULL && (error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE || sfopt_has_given_way(error)))
		ReThrowError(error);
	return error;
}

/* A dump does not have this dependency, by which DROP EXTENSION takes the view along. */
static void
tie_to_extension(Oid definition)
{
	Oid extension = get_extension_oid("sfopt", false);

	if (!list_member_oid(getAutoExtensionsOfObject(RelationRelationId, definition), extension))
		recordDependencyOn(&(ObjectAddress){RelationRelationId, definition, 0}, &(ObjectAddress){ExtensionRelationId, extension, 0}, DEPENDENCY_AUTO_EXTENSION);
}

static void
prepare(Refresh *refresh)
{
	const SfoptStep *step = refresh->step;
	const SfoptDefinition *definition = refresh->definition = sfopt_read_definition(step);
	bool may_follow = step->mode == SFOPT_MODE_AUTO || step->mode == SFOPT_MODE_INCREMENTAL;
	const char *mode = step->mode == SFOPT_MODE_LOOKBACK ? "lookback" : definition->flat != NULL ? "incremental" :
																								   "full";
	List *findings;

	/* Also a refresh that reads only the log needs the privileges to read the sources. */
	sfopt_plan_statement(definition->query, "", &findings);
	tie_to_extension(step->definition);
	refresh->capture = sfopt_install_capture(step, definition);
	sfopt_execute_on_catalog("UPDATE sfopt.materialization SET refresh_mode = $2, reason = $3 "
							 "WHERE id = $1 AND (refresh_mode, reason) IS DISTINCT FROM ($2, $3)",
							 list_make3(sfopt_int_argument(step->id), sfopt_text_argument(mode), sfopt_text_argument(may_follow ? definition->obstacle : NULL)));
}

/* All rows of a new partition count as changed, though some may be in the log as well. */
static void
add_new_table(SfoptWorkspace *workspace, SfoptSourceTable *source, Oid table)
{
	char *columns = "";
	const char *sql;
	ListCell *cell;

	foreach(cell, source->columns)
		columns = psprintf("%s%s%s", columns, columns[0] != '\0' ? ", " : "", quote_identifier(get_attname(source->table, (AttrNumber) lfirst_int(cell), false)));
	sql = psprintf("SELECT %s FROM ONLY %s", columns, sfopt_relation_name(table));
	sfopt_workspace_run(workspace, sfopt_analyze_statement(sql, false), sfopt_source_changes(workspace, source));
	source->insert_only = false;
}

static bool
has_changed_much(const SfoptSourceTable *source)
{
	double rows = 0;
	ListCell *cell;

	foreach(cell, source->changes != NULL ? source->members : NIL)
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		rows += table->rd_rel->relkind == RELKIND_RELATION ? Max(table->rd_rel->reltuples, RelationGetNumberOfBlocks(table)) : 0;
		table_close(table, NoLock);
	}
	return source->changes != NULL && source->changes->md.enrtuples > Max(MIN_REBUILD_CHANGES, MAX_CHANGED_SHARE * rows);
}

/* Leaves a reason if it does not apply them. */
static void
apply_changes(Refresh *refresh)
{
	SfoptWorkspace *workspace = refresh->target->workspace;
	int nsets = list_length(workspace->sets);
	ListCell *cell;

	if (!sfopt_merge_inserts(refresh->target))
	{
		foreach(cell, refresh->definition->sources)
			if (has_changed_much(lfirst(cell)))
				refresh->reason = "a large part of a source has changed";
		if (refresh->reason == NULL)
			refresh->reason = sfopt_recompute_keys(refresh->target);
	}
	sfopt_workspace_release(workspace, nsets);
}

/* Takes the changes since the last refresh.  Returns whether there are any, and leaves a reason if they call for a rebuild. */
static bool
collect_changes(Refresh *refresh, SfoptWorkspace *workspace)
{
	SfoptDefinition *definition = refresh->definition;
	List *new_tables = NIL;
	SfoptLogState state;
	ListCell *source;
	ListCell *cell;

	refresh->reason = refresh->asked != NULL   ? refresh->asked :
					  !definition->is_followed ? definition->obstacle :
												 sfopt_compare_capture(refresh->step, definition, refresh->capture, &new_tables);
	state = sfopt_consume_log(refresh->step->id, definition, workspace, refresh->reason == NULL && definition->flat != NULL);
	if (refresh->reason != NULL || (state == SFOPT_LOG_EMPTY && new_tables == NIL))
		return refresh->reason != NULL;

	if (definition->flat == NULL)
		refresh->reason = refresh->step->mode == SFOPT_MODE_FULL ? "its mode is full" : definition->obstacle;
	else if (state == SFOPT_LOG_HAS_GAP)
		refresh->reason = "a source was truncated, or a statement changed a large part of it";
	foreach(source, refresh->reason == NULL ? definition->sources : NIL)
	{
		foreach(cell, new_tables)
		{
			if (!list_member_oid(((SfoptSourceTable *) lfirst(source))->members, lfirst_oid(cell)))
				continue;
			if (pg_class_aclcheck(lfirst_oid(cell), GetUserId(), ACL_SELECT) == ACLCHECK_OK)
				add_new_table(workspace, lfirst(source), lfirst_oid(cell));
			else
				refresh->reason = "a source has a new partition, which the owner cannot read by itself";
		}
	}
	return true;
}

static const char *
follow_changes(Refresh *refresh, SfoptWorkspace *workspace)
{
	int nsets;
	ErrorData *error;

	if (!collect_changes(refresh, workspace))
		return "skipped";
	if (refresh->reason != NULL)
		return "full";

	/* Old and new rows that never were there together can make an expression fail. */
	nsets = list_length(workspace->sets);
	error = attempt(refresh, apply_changes);
	sfopt_workspace_forget(workspace, nsets);
	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_PLPGSQL_ERROR &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		ReThrowError(error);
	if (error != NULL)
		refresh->reason = psprintf("applying the changes failed: %s", error->message);
	return refresh->reason != NULL ? "full" : "incremental";
}

static void
update_target(Refresh *refresh)
{
	const SfoptStep *step = refresh->step;
	SfoptWorkspace *workspace = sfopt_workspace_create(refresh->snapshot);
	SfoptTarget target = sfopt_open_target(step, refresh->definition, workspace, refresh->outcome);
	const char *mode = "lookback";
	bool is_captured = refresh->definition->is_followed && !refresh->capture.is_partial;

	refresh->target = &target;
	if (step->mode != SFOPT_MODE_LOOKBACK)
		mode = follow_changes(refresh, workspace);
	else if (refresh->asked != NULL || !sfopt_look_back(&target))
		refresh->reason = refresh->asked != NULL ? refresh->asked : "the table has too few rows to look back from";
	if (refresh->reason != NULL)
	{
		sfopt_rebuild(&target);
		set_text(refresh->outcome->message, refresh->reason);
	}
	strlcpy(refresh->outcome->mode, refresh->reason != NULL ? "full" : mode, NAMEDATALEN);
	refresh->outcome->is_emptied = refresh->outcome->inserted == 0 && refresh->outcome->deleted > 0 && sfopt_is_empty(step->target);
	sfopt_remember_capture(step, refresh->definition, is_captured ? &refresh->capture : NULL);
	sfopt_workspace_release(workspace, 0);
	refresh->target = NULL;
}

static void
try_suspect(Refresh *refresh)
{
	Query *query = sfopt_analyze_statement(psprintf("TABLE %s", sfopt_relation_name(refresh->suspect)), false);

	/* It is to see what the steps before have written. */
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	sfopt_end_statement(sfopt_run_statement(sfopt_plan_statement(query, "", &(List *){NIL}), "", None_Receiver, NULL));
	PopActiveSnapshot();
}

/* The first of the virtual steps within this one that fails alike by itself, or NULL. */
static const SfoptStep *
find_culprit(Refresh *refresh, const SfoptStep *step, const ErrorData *fault)
{
	ListCell *cell;

	foreach(cell, step->inputs)
	{
		const SfoptStep *input = lfirst(cell);
		const ErrorData *error;

		refresh->suspect = input->target;
		error = input->mode == SFOPT_MODE_VIRTUAL ? attempt(refresh, try_suspect) : NULL;
		if (error != NULL && error->sqlerrcode == fault->sqlerrcode &&
			(error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE || strcmp(error->message, fault->message) == 0))
		{
			const SfoptStep *culprit = find_culprit(refresh, input, fault);

			return culprit != NULL ? culprit : input;
		}
	}
	return NULL;
}

static void
note_failure(Refresh *refresh, ErrorData *error)
{
	const SfoptStep *culprit = sfopt_is_circumstance(error) ? NULL : find_culprit(refresh, refresh->step, error);

	if (culprit != NULL)
		error->message = psprintf("in virtual step \"%s\": %s", get_rel_name(culprit->target), error->message);
	if (refresh->raises)
		ReThrowError(error);
	refresh->outcome->error_code = error->sqlerrcode;
	strlcpy(refresh->outcome->mode, "failed", NAMEDATALEN);
	set_text(refresh->outcome->message, error->message);
	set_text(refresh->outcome->detail, error->detail);
	set_text(refresh->outcome->hint, error->hint);
}

void
sfopt_block_step(SfoptOutcome *outcome, const SfoptStep *failed)
{
	outcome->error_code = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
	outcome->blocked = outcome->done = true;
	strlcpy(outcome->mode, "failed", NAMEDATALEN);
	set_text(outcome->message, psprintf("it reads \"%s\", which could not be refreshed", get_rel_name(failed->target)));
}

/* NULL if it is gone, or is no longer stored. */
static const SfoptStep *
hold_step(List *steps, int32 id)
{
	const SfoptStep *step = NULL;
	ListCell *cell;

	foreach(cell, steps)
		if (((SfoptStep *) lfirst(cell))->id == id && ((SfoptStep *) lfirst(cell))->mode != SFOPT_MODE_VIRTUAL)
			step = lfirst(cell);

	/* The relations come before the row, as they do for DROP.  No row may be reclustered once there is a snapshot. */
	if (step != NULL)
		sfopt_lock_for_refresh(step);

	/* This fails if the transaction's snapshot is older than the last refresh. */
	return sfopt_execute_on_catalog("SELECT FROM sfopt.materialization WHERE id = $1 FOR NO KEY UPDATE", list_make1(sfopt_int_argument(id))).count > 0 ? step : NULL;
}

/* Returns NULL if it sets a table whose triggers have to wait, and with stops_at_triggers as soon as it has changed any. */
static Refresh *
lock_and_prepare(SfoptUnit *unit, bool stops_at_triggers, Oid *busy)
{
	Refresh *refreshes = palloc0(unit->count * sizeof(Refresh));
	List *ids = NIL;
	List *steps;

	for (int i = 0; i < unit->count; i++)
		ids = lappend_int(ids, unit->outcomes[i].id);
	sfopt_hold_extension();
	sfopt_lock_step_ids(ids);
	steps = sfopt_load_steps();
	for (int i = 0; i < unit->count; i++)
	{
		Refresh *refresh = &refreshes[i];
		ErrorData *error;

		refresh->outcome = &unit->outcomes[i];
		refresh->step = hold_step(steps, refresh->outcome->id);
		refresh->raises = refresh->outcome->id == unit->defined;
		if (refresh->raises || unit->rebuild)
			refresh->asked = refresh->raises ? "it has just been defined" : "a rebuild was asked for";
		if (refresh->step != NULL && refresh->outcome->error_code == 0 && (error = attempt(refresh, prepare)) != NULL)
			note_failure(refresh, error);
		*busy = refresh->capture.busy;
		if (OidIsValid(*busy) || (stops_at_triggers && refresh->capture.is_changed))
			return NULL;
	}
	return refreshes;
}

static void
check_inputs(Refresh *refresh, const Refresh *first)
{
	List *tables = NIL;
	List *inputs = sfopt_stored_inputs(refresh->step, &tables);

	for (const Refresh *earlier = first; earlier < refresh; earlier++)
		if (earlier->outcome->error_code != 0 && list_member_ptr(inputs, earlier->step) && refresh->outcome->error_code == 0)
			sfopt_block_step(refresh->outcome, earlier->step);
}

/*
 * Fills in the outcomes.  With can_commit, new triggers commit first, so that
 * writers are not kept waiting, and the results commit at the end.
 */
void
sfopt_refresh_unit(SfoptUnit *unit, bool can_commit)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt refresh", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Refresh *refreshes = NULL;
	Oid busy = InvalidOid;
	TimestampTz as_of;
	Snapshot snapshot;

	for (int round = 0; refreshes == NULL;)
	{
		if (can_commit)
			sfopt_commit_and_read_latest();
		MemoryContextReset(memory);
		if (OidIsValid(busy))
		{
			/* A round just for this table's triggers. */
			sfopt_take_first_lock(busy, ShareRowExclusiveLock);
			lock_and_prepare(unit, true, &busy);
			continue;
		}

		/* A reclustering leaves a gap only for those who wait. */
		if (sfopt_gives_way)
			sfopt_take_first_lock(unit->last_target, RowExclusiveLock);
		refreshes = lock_and_prepare(unit, can_commit && round++ < unit->count, &busy);
	}
	as_of = IsolationUsesXactSnapshot() ? GetCurrentTransactionStartTimestamp() : GetCurrentTimestamp();
	snapshot = RegisterSnapshot(GetTransactionSnapshot());
	for (Refresh *refresh = refreshes; refresh < refreshes + unit->count; refresh++)
	{
		TimestampTz started = GetCurrentTimestamp();
		ErrorData *error;

		if (refresh->step == NULL)
			continue;
		refresh->snapshot = snapshot;
		check_inputs(refresh, refreshes);
		if (refresh->outcome->error_code == 0 && (error = attempt(refresh, update_target)) != NULL)
			note_failure(refresh, error);
		sfopt_record_outcome(refresh->outcome, started, as_of, unit->logs_skips);
	}
	UnregisterSnapshot(snapshot);
	if (can_commit)
		SPI_commit();
	for (int i = 0; i < unit->count; i++)
		unit->outcomes[i].done = true;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
