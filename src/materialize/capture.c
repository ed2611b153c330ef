/*
 * capture.c
 *	  The triggers that follow the sources of a materialization.
 *
 * They are internal triggers, which no dump has and DISABLE TRIGGER USER leaves
 * alone.  A refresh makes any that are missing, and trusts the log only if all
 * have stood unchanged since the last.  Statement triggers fire just on the table
 * that a statement names, so each partition has its own.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "materialize/capture.h"
#include "materialize/log.h"

#define ROW_EVENTS (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)

/* The last is a row trigger, which a partitioned table does without. */
static const int16 events[] = {TRIGGER_TYPE_INSERT, TRIGGER_TYPE_UPDATE, TRIGGER_TYPE_DELETE, TRIGGER_TYPE_TRUNCATE, ROW_EVENTS};

static Oid
trigger_function(void)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum("capture_change"),
						   PointerGetDatum(buildoidvector(NULL, 0)), ObjectIdGetDatum(get_namespace_oid("sfopt", false)));
}

static List *
trigger_arguments(const SfoptStep *step, const SfoptDefinition *definition, const SfoptSourceTable *source, Oid member)
{
	List *arguments = list_make3(makeString(psprintf("%d", step->id)), makeString(psprintf("%u", source->table)),
								 makeString(definition->flat != NULL ? "1" : "0"));
	ListCell *cell;

	foreach(cell, source->columns)
		arguments = lappend(arguments, makeString(psprintf("%d", get_attnum(member, get_attname(source->table, (AttrNumber) lfirst_int(cell), false)))));
	return arguments;
}

static List *
add_transition(List *transitions, char *name, bool is_new)
{
	TriggerTransition *transition = makeNode(TriggerTransition);

	transition->name = name;
	transition->isNew = is_new;
	transition->isTable = true;
	return lappend(transitions, transition);
}

/* It goes silently when the definition or the extension does. */
static void
create_trigger(const SfoptStep *step, Oid table, int16 event, List *arguments, bool keeps_rows)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);
	ObjectAddress trigger;

	statement->trigname = "sfopt_capture";
	statement->relation = makeRangeVar(NULL, get_rel_name(table), -1);
	statement->args = arguments;
	statement->row = event == ROW_EVENTS;
	statement->timing = TRIGGER_TYPE_AFTER;
	statement->events = event;
	if (keeps_rows && (event == TRIGGER_TYPE_UPDATE || event == TRIGGER_TYPE_DELETE))
		statement->transitionRels = add_transition(statement->transitionRels, "old_rows", false);
	if (keeps_rows && (event == TRIGGER_TYPE_UPDATE || event == TRIGGER_TYPE_INSERT))
		statement->transitionRels = add_transition(statement->transitionRels, "new_rows", true);
	trigger = CreateTriggerFiringOn(statement, NULL, table, InvalidOid, InvalidOid, InvalidOid, trigger_function(), InvalidOid, NULL,
									true, false, statement->row ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ALWAYS);
	recordDependencyOn(&trigger, &(ObjectAddress){RelationRelationId, step->definition, 0}, DEPENDENCY_AUTO);
	recordDependencyOn(&trigger, &(ObjectAddress){ProcedureRelationId, trigger_function(), 0}, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

static bool
has_arguments(const Trigger *trigger, List *arguments)
{
	bool same = trigger->tgnargs == list_length(arguments);

	for (int i = 0; same && i < trigger->tgnargs; i++)
		same = strcmp(trigger->tgargs[i], strVal(list_nth(arguments, i))) == 0;
	return same;
}

/* The OIDs of the triggers on a table that are as wanted. */
static List *
find_sound_triggers(Oid oid, List *arguments)
{
	Relation table = table_open(oid, AccessShareLock);
	Oid function = trigger_function();
	List *found = NIL;

	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (trigger->tgfoid == function && has_arguments(trigger, arguments) &&
			trigger->tgenabled == (TRIGGER_FOR_ROW(trigger->tgtype) ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ALWAYS))
			found = lappend_oid(found, trigger->tgoid);
	}
	table_close(table, NoLock);
	return found;
}

/* For each table with triggers of a definition: its OID, theirs, and a hash of their versions and of its place in its family. */
static SfoptRows
list_triggers(const SfoptStep *step)
{
	return sfopt_execute_on_catalog(
		"SELECT tgrelid, array_agg(t.oid), hashtext(string_agg(t.oid || ' ' || t.xmin, ' ' ORDER BY t.oid) || "
		"       coalesce((SELECT string_agg(xmin::text, ' ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = tgrelid), '')) "
		"FROM pg_depend d JOIN pg_trigger t ON t.oid = d.objid "
		"WHERE classid = 'pg_trigger'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = $1 AND tgisinternal "
		"GROUP BY tgrelid ORDER BY tgrelid",
		list_make1(sfopt_oid_argument(step->definition)));
}

static void
drop_other_triggers(SfoptRows rows, List *kept)
{
	for (uint64 row = 0; row < rows.count; row++)
	{
		ArrayIterator triggers = array_create_iterator(DatumGetArrayTypeP(sfopt_field(rows, row, 2, NULL)), 0, NULL);
		Datum trigger;
		bool isnull;

		while (array_iterate(triggers, &trigger, &isnull))
			if (!list_member_oid(kept, DatumGetObjectId(trigger)))
				performDeletion(&(ObjectAddress){TriggerRelationId, DatumGetObjectId(trigger), 0}, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
}

/* Gives the sources just the triggers that they need.  Making one waits for writers and keeps them out until the commit. */
SfoptCapture
sfopt_install_capture(const SfoptStep *step, const SfoptDefinition *definition)
{
	SfoptRows before = list_triggers(step);
	SfoptCapture capture = {0};
	List *kept = NIL;
	SfoptRows after;
	ListCell *source;
	ListCell *cell;

	foreach(source, definition->sources)
	{
		foreach(cell, ((SfoptSourceTable *) lfirst(source))->members)
		{
			List *arguments = trigger_arguments(step, definition, lfirst(source), lfirst_oid(cell));
			List *sound = find_sound_triggers(lfirst_oid(cell), arguments);
			int wanted = (int) lengthof(events) - (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE);

			if (list_length(sound) == wanted)
				kept = list_concat(kept, sound);
			for (int i = 0; i < wanted && list_length(sound) != wanted; i++)
				create_trigger(step, lfirst_oid(cell), events[i], arguments, definition->flat != NULL);
			capture.is_new |= list_length(sound) != wanted;
		}
	}
	drop_other_triggers(before, kept);

	after = list_triggers(step);
	for (uint64 row = 0; row < after.count; row++)
	{
		capture.tables = lappend_oid(capture.tables, DatumGetObjectId(sfopt_field(after, row, 1, NULL)));
		capture.signatures = lappend_oid(capture.signatures, DatumGetUInt32(sfopt_field(after, row, 3, NULL)));
	}
	return capture;
}

static int64
table_and_signature(SfoptCapture capture, int position)
{
	return (int64) ((uint64) list_nth_oid(capture.tables, position) << 32 | list_nth_oid(capture.signatures, position));
}

/* Why the log cannot be trusted, or NULL.  Sets the tables that have joined their families since the last refresh. */
const char *
sfopt_compare_capture(const SfoptStep *step, const SfoptDefinition *definition, SfoptCapture capture, List **new_tables)
{
	SfoptRows rows = sfopt_execute_on_catalog("SELECT fingerprint, tables FROM sfopt.capture WHERE id = $1", list_make1(sfopt_int_argument(step->id)));
	const int64 *known;
	ArrayType *array;
	int count;
	int next = 0;

	if (rows.count == 0)
		return "no changes have been followed yet, as after a creation, a restore or a crash";
	if (DatumGetUInt64(sfopt_field(rows, 0, 1, NULL)) != definition->fingerprint)
		return "the definition, or a view or function in it, has changed";

	array = DatumGetArrayTypeP(sfopt_field(rows, 0, 2, NULL));
	known = (const int64 *) ARR_DATA_PTR(array);
	count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	*new_tables = NIL;
	for (int i = 0; i < list_length(capture.tables); i++)
	{
		if (next < count && known[next] == table_and_signature(capture, i))
			next++;
		else
			*new_tables = lappend_oid(*new_tables, list_nth_oid(capture.tables, i));
	}
	return next < count ? "a partition has left a source, or a source's triggers were disabled" : NULL;
}

/* With no capture, the next refresh will be a full one. */
void
sfopt_remember_capture(const SfoptStep *step, const SfoptDefinition *definition, const SfoptCapture *capture)
{
	ArrayBuildState *tables = initArrayResult(INT8OID, CurrentMemoryContext, false);

	if (capture == NULL)
	{
		sfopt_execute_on_catalog("DELETE FROM sfopt.capture WHERE id = $1", list_make1(sfopt_int_argument(step->id)));
		return;
	}
	for (int i = 0; i < list_length(capture->tables); i++)
		accumArrayResult(tables, Int64GetDatum(table_and_signature(*capture, i)), false, INT8OID, CurrentMemoryContext);
	sfopt_execute_on_catalog("INSERT INTO sfopt.capture VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET fingerprint = $2, tables = $3",
							 list_make3(sfopt_int_argument(step->id), sfopt_argument(INT8OID, UInt64GetDatum(definition->fingerprint), false),
										sfopt_argument(INT8ARRAYOID, makeArrayResult(tables, CurrentMemoryContext), false)));
}
