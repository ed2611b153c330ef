/*
 * step.c
 *	  Materializations as the catalog has them, and their graph.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "materialize/step.h"
#include "scheduler/locks.h"

#define HISTORY_LENGTH 100

enum
{
	UNVISITED,
	VISITING,
	VISITED
};

const char *const sfopt_mode_names[SFOPT_MODES] = {"auto", "full", "incremental", "lookback", "virtual"};

SfoptMode
sfopt_parse_mode(const char *name)
{
	for (SfoptMode mode = 0; mode < SFOPT_MODES; mode++)
		if (pg_strcasecmp(name, sfopt_mode_names[mode]) == 0)
			return mode;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown materialization mode \"%s\"", name),
			errhint("The modes are auto, full, incremental, lookback and virtual."));
}

SfoptStep *
sfopt_find_step(List *steps, Oid target)
{
	ListCell *cell;

	foreach(cell, steps)
		if (((SfoptStep *) lfirst(cell))->target == target)
			return lfirst(cell);
	return NULL;
}

/* All of them, in the order of their ids. */
List *
sfopt_load_steps(void)
{
	SfoptRows rows = sfopt_execute_on_catalog(
		"SELECT id, target, definition, mode, partition_column, lookback, settings FROM sfopt.materialization "
		"WHERE target IN (SELECT oid FROM pg_class) AND definition IN (SELECT oid FROM pg_class WHERE relkind = 'v') ORDER BY id",
		NIL);
	List *steps = NIL;

	for (uint64 row = 0; row < rows.count; row++)
	{
		SfoptStep *step = palloc(sizeof(SfoptStep));

		*step = (SfoptStep){
			.id = DatumGetInt32(sfopt_field(rows, row, 1, NULL)),
			.target = DatumGetObjectId(sfopt_field(rows, row, 2, NULL)),
			.definition = DatumGetObjectId(sfopt_field(rows, row, 3, NULL)),
			.mode = sfopt_parse_mode(sfopt_text_field(rows, row, 4)),
			.partition_column = DatumGetInt16(sfopt_field(rows, row, 5, NULL)),
			.lookback = sfopt_text_field(rows, row, 6),
			.settings = sfopt_field(rows, row, 7, NULL),
		};
		steps = lappend(steps, step);
	}

	rows = sfopt_execute_on_catalog("SELECT name, source FROM sfopt.direct_sources() ORDER BY 1, 2", NIL);
	for (uint64 row = 0; row < rows.count; row++)
	{
		SfoptStep *step = sfopt_find_step(steps, DatumGetObjectId(sfopt_field(rows, row, 1, NULL)));
		Oid source = DatumGetObjectId(sfopt_field(rows, row, 2, NULL));
		SfoptStep *input = sfopt_find_step(steps, source);

		if (step != NULL && input != NULL)
			step->inputs = lappend(step->inputs, input);
		else if (step != NULL)
			step->tables = lappend_oid(step->tables, source);
	}
	return steps;
}

static void
visit(SfoptStep *step, bool owned_only, List **ordered)
{
	ListCell *cell;

	check_stack_depth();
	if (step->visit == VISITING)
		ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION),
				errmsg("materialization \"%s\" would depend on itself", get_rel_name(step->target)));
	if (step->visit == VISITED ||
		(owned_only && step->mode != SFOPT_MODE_VIRTUAL && !has_privs_of_role(GetUserId(), sfopt_relation_owner(step->target))))
		return;
	step->visit = VISITING;
	foreach(cell, step->inputs)
		visit(lfirst(cell), owned_only, ordered);
	step->visit = VISITED;
	*ordered = lappend(*ordered, step);
}

/* The steps and all that they read, inputs first.  With owned_only, other roles' stored steps count as plain tables. */
List *
sfopt_with_upstream(List *steps, bool owned_only)
{
	List *ordered = NIL;
	ListCell *cell;

	foreach(cell, steps)
		visit(lfirst(cell), owned_only, &ordered);
	foreach(cell, ordered)
		((SfoptStep *) lfirst(cell))->visit = UNVISITED;
	return ordered;
}

/* The stored steps that a step reads, directly or through virtual ones.  Adds the plain tables to tables. */
List *
sfopt_stored_inputs(const SfoptStep *step, List **tables)
{
	List *stored = NIL;
	ListCell *cell;

	check_stack_depth();
	*tables = list_concat_unique_oid(*tables, step->tables);
	foreach(cell, step->inputs)
	{
		SfoptStep *input = lfirst(cell);

		stored = list_concat_unique_ptr(stored, input->mode == SFOPT_MODE_VIRTUAL ? sfopt_stored_inputs(input, tables) : list_make1(input));
	}
	return stored;
}

/* Does it combine inputs, which must then all be of one moment? */
bool
sfopt_has_several_inputs(const SfoptStep *step)
{
	List *tables = NIL;
	int count = list_length(sfopt_stored_inputs(step, &tables));

	return count + list_length(tables) > 1;
}

/* Keeps out other refreshes and changes until the transaction ends.  All take them in one order. */
void
sfopt_lock_step_ids(List *ids)
{
	ListCell *cell;

	list_sort(ids, list_int_cmp);
	foreach(cell, ids)
		sfopt_lock_object(sfopt_catalog_relation("materialization"), (Oid) lfirst_int(cell), ExclusiveLock);
}

/* A relation, what it reads if it is a view, and their partitions and indexes. */
static void
lock_with_parts(Oid relation, LOCKMODE mode)
{
	SfoptRows rows = sfopt_execute_on_catalog(
		"WITH RECURSIVE parts (part) AS (SELECT $1 UNION SELECT next.* FROM parts, LATERAL ("
		"  SELECT refobjid FROM pg_class c JOIN pg_rewrite w ON ev_class = c.oid JOIN pg_depend ON objid = w.oid "
		"  WHERE c.oid = part AND relkind = 'v' AND classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass "
		"  UNION ALL SELECT inhrelid FROM pg_inherits WHERE inhparent = part "
		"  UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = part) next) "
		"TABLE parts",
		list_make1(sfopt_oid_argument(relation)));

	for (uint64 row = 0; row < rows.count; row++)
		sfopt_lock_relation(DatumGetObjectId(sfopt_field(rows, row, 1, NULL)), mode);
}

/* A worker that gives way takes now what the statements of a refresh would wait for. */
void
sfopt_lock_for_refresh(const SfoptStep *step)
{
	sfopt_lock_relation(step->target, RowExclusiveLock);
	sfopt_lock_relation(step->definition, AccessShareLock);
	if (!sfopt_gives_way)
		return;
	lock_with_parts(step->target, RowExclusiveLock);
	lock_with_parts(step->definition, AccessShareLock);
}

/* Holds the table and its definition, which must have one owner: the code of one role is not to run as another. */
void
sfopt_lock_relations(const SfoptStep *step)
{
	sfopt_lock_relation(step->target, AccessShareLock);
	sfopt_lock_relation(step->definition, AccessShareLock);
	if (!OidIsValid(sfopt_relation_owner(step->target)) || sfopt_relation_owner(step->definition) != sfopt_relation_owner(step->target))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s and its definition %s have different owners", sfopt_relation_name(step->target), sfopt_relation_name(step->definition)),
				errhint("Give both the same owner."));
}

/* as_of is the time that the new contents are true for. */
void
sfopt_record_outcome(const SfoptOutcome *outcome, TimestampTz started, TimestampTz as_of, bool logs_skips)
{
	bool failed = outcome->error_code != 0;
	bool skipped = !failed && strcmp(outcome->mode, "skipped") == 0;
	const char *message = outcome->message[0] != '\0' ? outcome->message : NULL;
	Const *start = sfopt_argument(TIMESTAMPTZOID, TimestampTzGetDatum(started), false);
	Const *mode = sfopt_text_argument(outcome->mode);
	Const *inserted = sfopt_argument(INT8OID, Int64GetDatum(outcome->inserted), failed);
	Const *deleted = sfopt_argument(INT8OID, Int64GetDatum(outcome->deleted), failed);

	sfopt_execute_on_catalog("UPDATE sfopt.materialization SET attempted_at = $2, failed = $3 IS NULL, refreshed_at = coalesce($3, refreshed_at), "
							 "had_rows = CASE WHEN $4 > 0 THEN true WHEN $5 > 0 THEN NOT $6 ELSE had_rows END WHERE id = $1",
							 list_concat(list_make4(sfopt_int_argument(outcome->id), start, sfopt_argument(TIMESTAMPTZOID, TimestampTzGetDatum(as_of), failed), inserted),
										 list_make2(deleted, sfopt_argument(BOOLOID, BoolGetDatum(outcome->is_emptied), false))));
	if (skipped && !logs_skips)
		return;
	sfopt_execute_on_catalog("WITH old AS (DELETE FROM sfopt.refresh_log WHERE ctid IN (SELECT ctid FROM sfopt.refresh_log WHERE id = $1 "
							 "             ORDER BY started_at DESC OFFSET $8 - 1)) "
							 "INSERT INTO sfopt.refresh_log VALUES ($1, $2, clock_timestamp() - $2, $3, $4, $5, $6, $7)",
							 list_concat(list_make4(sfopt_int_argument(outcome->id), start, mode, sfopt_text_argument(failed ? NULL : message)),
										 list_make4(inserted, deleted, sfopt_text_argument(failed ? message : NULL), sfopt_int_argument(HISTORY_LENGTH))));
}
