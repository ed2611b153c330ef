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

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "materialize/capture.h"
#include "materialize/log.h"
#include "scheduler/locks.h"
#include "planner/delegation.h"
#include "version.h"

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

enum
{
	TRIGGER_TABLE = 1,
	TRIGGER_OID,
	TRIGGER_XMIN,
	TRIGGER_SIGNATURE /* of its table: a hash of the triggers' versions and of the table's place in its family */
};

/* The triggers of a definition, in the order of their tables. */
static SfoptRows
list_triggers(Oid definition)
{
	return sfopt_execute_on_catalog(
		"SELECT tgrelid, t.oid, t.xmin, hashtext(string_agg(t.oid || ' ' || t.xmin, ' ') OVER whole || "
		"       coalesce((SELECT string_agg(xmin::text, ' ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = tgrelid), '')) "
		"FROM pg_depend d JOIN pg_trigger t ON t.oid = d.objid "
		"WHERE classid = 'pg_trigger'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = $1 AND tgisinternal "
		"WINDOW whole AS (PARTITION BY tgrelid ORDER BY t.oid ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) ORDER BY tgrelid",
		list_make1(sfopt_oid_argument(definition)));
}

#define trigger_field(triggers, row, column) DatumGetUInt32(sfopt_field(triggers, row, column, NULL))

/* DROP TRIGGER would lock out readers, who have no use for a trigger that no dump shows. */
static void
drop_trigger(Oid table, Oid trigger)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	LockRelationOid(table, ShareRowExclusiveLock);
	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(trigger));
	scan = systable_beginscan(catalog, TriggerOidIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
	{
		CatalogTupleDelete(catalog, &tuple->t_self);
		deleteDependencyRecordsFor(TriggerRelationId, trigger, false);
		CacheInvalidateRelcacheByRelid(table);
	}
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* Is a statement of this session changing the table?  Its rows can then be seen before they are logged. */
static bool
is_being_written(Oid oid)
{
	Relation table = table_open(oid, AccessShareLock);
	bool is_open = table->rd_refcnt > 1 && CheckRelationLockedByMe(table, RowExclusiveLock, false);

	table_close(table, NoLock);
	return is_open || AfterTriggerPendingOnRel(oid);
}

static SfoptCapture
describe_capture(Oid definition)
{
	SfoptRows triggers = list_triggers(definition);
	SfoptCapture capture = {0};

	for (uint64 row = 0; row < triggers.count; row++)
	{
		/* A snapshot from before the triggers does not have all the rows that they missed. */
		capture.is_partial |= IsolationUsesXactSnapshot() && TransactionIdIsCurrentTransactionId(trigger_field(triggers, row, TRIGGER_XMIN));
		if (capture.tables != NIL && llast_oid(capture.tables) == trigger_field(triggers, row, TRIGGER_TABLE))
			continue;
		capture.tables = lappend_oid(capture.tables, trigger_field(triggers, row, TRIGGER_TABLE));
		capture.signatures = lappend_oid(capture.signatures, trigger_field(triggers, row, TRIGGER_SIGNATURE));
	}
	return capture;
}

/* A table that needs triggers. */
typedef struct Lack
{
	Oid table;
	int count;
	List *arguments;
} Lack;

/* Gives the sources just the triggers that they need.  A change waits for writers and keeps them out until the commit. */
SfoptCapture
sfopt_install_capture(const SfoptStep *step, const SfoptDefinition *definition)
{
	SfoptRows before = list_triggers(step->definition);
	List *kept = NIL;
	List *lacks = NIL;
	List *changed = NIL;
	List *busy = NIL;
	SfoptCapture capture;
	ListCell *source;
	ListCell *cell;

	foreach(source, definition->sources)
	{
		foreach(cell, ((SfoptSourceTable *) lfirst(source))->members)
		{
			Lack *lack = palloc(sizeof(Lack));
			List *sound;

			*lack = (Lack){lfirst_oid(cell), (int) lengthof(events) - (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE),
						   trigger_arguments(step, definition, lfirst(source), lfirst_oid(cell))};
			sound = find_sound_triggers(lack->table, lack->arguments);
			if (list_length(sound) == lack->count)
				kept = list_concat(kept, sound);
			else
			{
				lacks = lappend(lacks, lack);
				changed = lappend_oid(changed, lack->table);
			}
		}
	}
	for (uint64 row = 0; row < before.count; row++)
		if (!list_member_oid(kept, trigger_field(before, row, TRIGGER_OID)))
			changed = lappend_oid(changed, trigger_field(before, row, TRIGGER_TABLE));

	/* In one order, as workers that refresh after a restore want the same tables. */
	list_sort(changed, list_oid_cmp);
	foreach(cell, changed)
		if (!sfopt_try_lock_relation(lfirst_oid(cell), ShareRowExclusiveLock))
			busy = lappend_oid(busy, lfirst_oid(cell));
	for (uint64 row = 0; changed != NIL && row < before.count; row++)
		if (!list_member_oid(kept, trigger_field(before, row, TRIGGER_OID)) && !list_member_oid(busy, trigger_field(before, row, TRIGGER_TABLE)))
			drop_trigger(trigger_field(before, row, TRIGGER_TABLE), trigger_field(before, row, TRIGGER_OID));
	foreach(cell, lacks)
		for (int i = 0; i < ((Lack *) lfirst(cell))->count && !list_member_oid(busy, ((Lack *) lfirst(cell))->table); i++)
			create_trigger(step, ((Lack *) lfirst(cell))->table, events[i], ((Lack *) lfirst(cell))->arguments, definition->flat != NULL);

	capture = describe_capture(step->definition);
	capture.is_changed = changed != NIL;
	capture.busy = busy != NIL ? linitial_oid(busy) : InvalidOid;
	foreach(source, definition->sources)
		foreach(cell, ((SfoptSourceTable *) lfirst(source))->members)
			capture.is_partial |= is_being_written(lfirst_oid(cell));
	return capture;
}

/* Drops the triggers of a definition, and what they have logged. */
void
sfopt_remove_capture(int32 id, Oid definition)
{
	SfoptRows triggers = list_triggers(definition);

	for (uint64 row = 0; row < triggers.count; row++)
		drop_trigger(trigger_field(triggers, row, TRIGGER_TABLE), trigger_field(triggers, row, TRIGGER_OID));
	sfopt_execute_on_catalog("WITH captures AS (DELETE FROM sfopt.capture WHERE id = $1) DELETE FROM sfopt.change WHERE id = $1", list_make1(sfopt_int_argument(id)));
}

static int64
table_and_signature(SfoptCapture capture, int position)
{
	return (int64) ((uint64) list_nth_oid(capture.tables, position) << 32 | list_nth_oid(capture.signatures, position));
}

static Const *
capture_argument(SfoptCapture capture)
{
	ArrayBuildState *tables = initArrayResult(INT8OID, CurrentMemoryContext, false);

	for (int i = 0; i < list_length(capture.tables); i++)
		accumArrayResult(tables, Int64GetDatum(table_and_signature(capture, i)), false, INT8OID, CurrentMemoryContext);
	return sfopt_argument(INT8ARRAYOID, makeArrayResult(tables, CurrentMemoryContext), false);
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
	if (capture == NULL)
		sfopt_execute_on_catalog("DELETE FROM sfopt.capture WHERE id = $1", list_make1(sfopt_int_argument(step->id)));
	else
		sfopt_execute_on_catalog("INSERT INTO sfopt.capture VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET fingerprint = $2, tables = $3",
								 list_make3(sfopt_int_argument(step->id), sfopt_argument(INT8OID, UInt64GetDatum(definition->fingerprint), false),
											capture_argument(*capture)));
}

/* Are the triggers as they were at the last refresh, and on every partition, and do writes still reach them? */
SFOPT_FUNCTION(sfopt_capture_is_whole)
{
	SfoptCapture capture;
	ListCell *cell;

	if (RecoveryInProgress())
		PG_RETURN_BOOL(false);
	capture = describe_capture(PG_GETARG_OID(1));
	foreach(cell, capture.tables)
		if (sfopt_is_delegated_table(lfirst_oid(cell)))
			PG_RETURN_BOOL(false);
	PG_RETURN_BOOL(sfopt_execute_on_catalog("WITH followed (rel) AS (SELECT (unnest($2) >> 32 & 4294967295)::oid) "
											"SELECT FROM sfopt.capture WHERE id = $1 AND tables = $2 AND NOT EXISTS ("
											"  SELECT FROM pg_inherits WHERE inhparent IN (TABLE followed) AND inhrelid NOT IN (TABLE followed))",
											list_make2(sfopt_int_argument(PG_GETARG_INT32(0)), capture_argument(capture)))
					   .count > 0);
}
