/*
 * create.c
 *	  sfopt.materialize(), and cleaning up after DROP.
 *
 * A definition is an ordinary view and its result an ordinary table, so the
 * server keeps their dependencies, names and dumps.  A virtual step is just the
 * view.  Where a name passes from one relation to another, the views that read it
 * are made to follow.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "commands/defrem.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "access.h"
#include "materialize/capture.h"
#include "materialize/refresh.h"
#include "materialize/relations.h"
#include "scheduler/scheduler.h"
#include "statement.h"
#include "version.h"

PG_FUNCTION_INFO_V1(sfopt_forget_dropped);

/* Those that can change the result of a query. */
static const char *const fixed_settings[] = {"TimeZone", "DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output", "timezone_abbreviations",
											 "lc_monetary", "lc_numeric", "lc_time", "default_text_search_config", "xmlbinary", "xmloption", "array_nulls",
											 "quote_all_identifiers", "gin_fuzzy_search_limit", "standard_conforming_strings", "transform_null_equals"};

enum
{
	ARG_NAME,
	ARG_QUERY,
	ARG_MODE,
	ARG_LAG,
	ARG_COLUMN,
	ARG_LOOKBACK
};

#define text_argument(n) (PG_ARGISNULL(n) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(n)))

typedef struct Request
{
	Oid schema;
	char *name;
	Oid old;			   /* what has the name now */
	const SfoptStep *step; /* if that is a materialization */
	SfoptMode mode;
	Oid definition;
	Oid target;
} Request;

/* Finds and locks what has the name.  That can change while this waits. */
static void
find_old(Request *request, const RangeVar *name)
{
	List *steps = NIL;
	SfoptStep *step;
	ListCell *cell;
	Oid named;

	while ((named = RangeVarGetRelid(name, NoLock, true)) != request->old)
	{
		request->old = named;
		if (!OidIsValid(named))
			return;
		sfopt_check_owner(named);
		if ((step = sfopt_find_step(sfopt_load_steps(), named)) != NULL)
			sfopt_lock_for_fill(step);
		LockRelationOid(named, get_rel_relkind(named) == RELKIND_VIEW ? ShareUpdateExclusiveLock : AccessShareLock);
		steps = sfopt_load_steps();
	}
	request->step = sfopt_find_step(steps, request->old);
	foreach(cell, steps)
		if ((step = lfirst(cell))->definition == request->old && step != request->step)
			ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("\"%s\" is the definition of materialization \"%s\"", name->relname, get_rel_name(step->target)));
}

/* The grants follow the name, and what narrows them would not. */
static void
check_no_exposure(const Request *request)
{
	Relation old = relation_open(request->old, NoLock);

	sfopt_check_owner(request->old);
	if (request->mode == SFOPT_MODE_VIRTUAL && old->rd_rel->relrowsecurity)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("cannot make \"%s\" virtual, because it has row security", request->name));
	if (request->mode != SFOPT_MODE_VIRTUAL && old->rd_rel->relkind == RELKIND_VIEW && RelationHasSecurityInvoker(old))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("cannot store \"%s\", because it is a security_invoker view", request->name),
				errdetail("Its readers would see the rows that its owner sees."));
	relation_close(old, NoLock);
}

static Request
read_request(FunctionCallInfo fcinfo)
{
	RangeVar *name = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(ARG_NAME)));
	Request request = {.name = name->relname, .mode = sfopt_parse_mode(text_argument(ARG_MODE))};

	find_old(&request, name);
	request.schema = OidIsValid(request.old) ? get_rel_namespace(request.old) : RangeVarGetCreationNamespace(name);
	if (isAnyTempNamespace(request.schema))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a materialization cannot be temporary"));
	if (OidIsValid(request.old) && request.step == NULL && (get_rel_relkind(request.old) != RELKIND_VIEW || !PG_ARGISNULL(ARG_QUERY)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE), errmsg("relation \"%s\" already exists, and is not a materialization", request.name),
				get_rel_relkind(request.old) == RELKIND_VIEW ? errhint("To materialize the view itself, give no query.") : 0);
	if (!OidIsValid(request.old) && PG_ARGISNULL(ARG_QUERY))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("there is no view or materialization \"%s\", and no query was given", request.name));
	if (OidIsValid(request.old))
		check_no_exposure(&request);
	return request;
}

/* Returns the number of the partition column, if there is one. */
static int
check_lookback(const Request *request, const char *column, const char *lookback)
{
	AttrNumber number = column != NULL ? get_attnum(request->definition, column) : InvalidAttrNumber;
	Oid type;

	if ((request->mode == SFOPT_MODE_LOOKBACK) != (column != NULL) || (column != NULL) != (lookback != NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("mode lookback, partition_column and lookback go only together"));
	if (column == NULL)
		return 0;
	if (number <= 0 && (number = get_attnum(request->definition, strVal(llast(textToQualifiedNameList(cstring_to_text(column)))))) <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("the query has no column \"%s\"", column));

	type = getBaseType(get_atttype(request->definition, number));
	if (!OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION), errmsg("cannot look back by column \"%s\", whose type has no ordering", column));
	if (lookback[strspn(lookback, "0123456789")] == '\0' ? pg_strtoint32(lookback) < 1 :
														   (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID) ||
															   !DatumGetBool(sfopt_field(sfopt_execute("SELECT $1::interval > '0'", list_make1(sfopt_text_argument(lookback))), 0, 1, NULL)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("lookback must be a positive number of values, or a positive interval for a date or timestamp column"));
	return number;
}

static Const *
current_settings(void)
{
	List *settings = NIL;

	for (size_t i = 0; i < lengthof(fixed_settings); i++)
		settings = lappend(settings, makeString(psprintf("%s=%s", fixed_settings[i], GetConfigOption(fixed_settings[i], false, false))));
	return sfopt_argument(TEXTARRAYOID, sfopt_text_array(settings), false);
}

/* The catalog comes first, so that the relations that are dropped afterwards no longer count as a materialization. */
static void
store(const Request *request, FunctionCallInfo fcinfo, int column)
{
	List *arguments = list_make5(sfopt_oid_argument(request->target), sfopt_oid_argument(request->definition),
								 sfopt_text_argument(sfopt_mode_names[request->mode]), sfopt_argument(INTERVALOID, PG_GETARG_DATUM(ARG_LAG), PG_ARGISNULL(ARG_LAG)),
								 sfopt_argument(INT2OID, Int16GetDatum(column), column == 0));

	arguments = list_concat(arguments, list_make3(sfopt_text_argument(text_argument(ARG_LOOKBACK)),
												  request->step != NULL && PG_ARGISNULL(ARG_QUERY) ? sfopt_argument(TEXTARRAYOID, request->step->settings, false) : current_settings(),
												  sfopt_int_argument(request->step != NULL ? request->step->id : 0)));
	sfopt_execute_on_catalog("WITH old AS (DELETE FROM sfopt.materialization WHERE id = $8 OR target = $1 RETURNING 1) "
							 "INSERT INTO sfopt.materialization (id, target, definition, mode, target_lag, partition_column, lookback, settings) "
							 "SELECT coalesce(nullif($8, 0), nextval('sfopt.materialization_id_seq')), $1, $2, $3, $4, $5, $6, $7 FROM (SELECT count(*) FROM old) AS done",
							 arguments);
}

static void
check_supported(const SfoptStep *step)
{
	const char *obstacle = step->mode == SFOPT_MODE_INCREMENTAL ? sfopt_read_definition(step)->obstacle : NULL;

	if (obstacle != NULL)
		ereport(ERROR, errcode(strstr(obstacle, "privilege") != NULL ? ERRCODE_INSUFFICIENT_PRIVILEGE : ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot refresh \"%s\" incrementally: %s", get_rel_name(step->target), obstacle), errhint("Use mode auto, full or lookback."));
}

/* Makes the relations what the request says. */
static void
rearrange(Request *request, FunctionCallInfo fcinfo)
{
	const SfoptStep *step = request->step;
	int column = check_lookback(request, text_argument(ARG_COLUMN), text_argument(ARG_LOOKBACK));
	bool was_stored = step != NULL && step->mode != SFOPT_MODE_VIRTUAL;
	bool is_replaced = step != NULL && step->definition != request->definition;
	Oid owner = OidIsValid(request->old) ? sfopt_relation_owner(request->old) : GetUserId();

	if (get_attname(request->definition, 1, true) == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("the query of a materialization must have columns"));
	if (!PG_ARGISNULL(ARG_QUERY))
		sfopt_set_owner(request->definition, owner);
	else if (step != NULL)
		sfopt_lock_relations(step);
	if (request->mode == SFOPT_MODE_VIRTUAL)
		request->target = request->definition;
	else
		request->target = was_stored ? request->old : sfopt_create_table(request->schema, request->name, request->definition);
	sfopt_set_owner(request->target, owner);
	store(request, fcinfo, column);

	if (was_stored && (is_replaced || request->target != request->old))
		sfopt_remove_capture(step->id, step->definition);
	if (!OidIsValid(request->old))
		sfopt_rename_relation(request->target, request->name);
	else if (request->target != request->old)
		sfopt_pass_name(request->old, request->target);
	if (is_replaced)
		sfopt_drop_relation(step->definition);
	if (was_stored && request->target != request->old)
		sfopt_drop_relation(request->old);
	else if (was_stored)
		sfopt_adapt_table(request->target, request->definition);
}

/* Who may no longer read the table must not find its rows in the definition. */
static void
tidy_definition(const Request *request)
{
	char *name = makeObjectName(request->name, NULL, "definition");

	if (request->mode == SFOPT_MODE_VIRTUAL)
	{
		deleteDependencyRecordsForClass(RelationRelationId, request->definition, ExtensionRelationId, DEPENDENCY_AUTO_EXTENSION);
		return;
	}
	sfopt_revoke_grants(request->definition);
	if (get_rel_namespace(request->definition) == request->schema && !OidIsValid(get_relname_relid(name, request->schema)))
		sfopt_rename_relation(request->definition, name);
}

SFOPT_FUNCTION(sfopt_materialize)
{
	Request request;
	SfoptIdentity caller;
	SfoptStep *step;

	PreventCommandIfReadOnly("sfopt.materialize()");
	if (PG_ARGISNULL(ARG_NAME) || PG_ARGISNULL(ARG_MODE))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the name and the mode of a materialization must not be NULL"));
	if (!PG_ARGISNULL(ARG_LAG) && DatumGetBool(DirectFunctionCall2(interval_le, PG_GETARG_DATUM(ARG_LAG), PointerGetDatum(&(Interval){0}))))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("target_lag must be positive"));
	request = read_request(fcinfo);
	if (!PG_ARGISNULL(ARG_LAG) && request.mode == SFOPT_MODE_VIRTUAL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("a virtual step is never stale, and takes no target_lag"));
	if (!PG_ARGISNULL(ARG_LAG) && !sfopt_scheduler_is_running)
		ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("target_lag has no effect until sfopt is in shared_preload_libraries"));

	request.definition = !PG_ARGISNULL(ARG_QUERY) ? sfopt_create_definition(request.schema, request.name, text_argument(ARG_QUERY)) :
						 request.step != NULL	  ? request.step->definition :
													request.old;
	caller = sfopt_become(GetUserId());
	rearrange(&request, fcinfo);
	tidy_definition(&request);
	sfopt_resume(caller);

	step = sfopt_find_step(sfopt_load_steps(), request.target);
	sfopt_with_upstream(list_make1(step), false);
	caller = sfopt_become(sfopt_relation_owner(step->target));
	check_supported(step);
	sfopt_resume(caller);
	if (step->mode != SFOPT_MODE_VIRTUAL)
		sfopt_fill(step);
	PG_RETURN_OID(step->target);
}

static bool
has_dependents(Oid view)
{
	return sfopt_execute_on_catalog("SELECT FROM pg_depend WHERE (refclassid, refobjid) IN (('pg_class'::regclass, $1), "
									"  ('pg_type'::regclass, (SELECT reltype FROM pg_class WHERE oid = $1))) AND deptype = 'n' "
									"AND (classid, objid) NOT IN (SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = $1)",
									list_make1(sfopt_oid_argument(view)))
			   .count > 0;
}

/* By a statement if the caller may give it, as an extension that has copied the view to other servers has to see that. */
static void
drop_definition(Oid view)
{
	if (object_ownercheck(RelationRelationId, view, GetUserId()) &&
		DatumGetBool(DirectFunctionCall2(has_schema_privilege_id, ObjectIdGetDatum(get_rel_namespace(view)), CStringGetTextDatum("USAGE"))))
		sfopt_drop_relation(view);
	else
		performDeletion(&(ObjectAddress){RelationRelationId, view, 0}, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

/* A table whose definition is dropped, as by CASCADE from a source, stays as a plain table. */
Datum
sfopt_forget_dropped(PG_FUNCTION_ARGS)
{
	SfoptRows gone;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED), errmsg("this function must be called as an event trigger"));
	if (!OidIsValid(sfopt_catalog_relation("materialization")))
		PG_RETURN_VOID();
	gone = sfopt_execute_on_catalog("WITH gone AS (DELETE FROM sfopt.materialization USING pg_event_trigger_dropped_objects() "
									"              WHERE classid = 'pg_class'::regclass AND objsubid = 0 AND objid IN (target, definition) RETURNING id, definition), "
									"history AS (DELETE FROM sfopt.refresh_log WHERE id IN (SELECT id FROM gone)) TABLE gone",
									NIL);
	for (uint64 row = 0; row < gone.count; row++)
	{
		Oid definition = DatumGetObjectId(sfopt_field(gone, row, 2, NULL));

		sfopt_remove_capture(DatumGetInt32(sfopt_field(gone, row, 1, NULL)), definition);
		if (OidIsValid(sfopt_relation_owner(definition)) && !has_dependents(definition))
			drop_definition(definition);
	}
	PG_RETURN_VOID();
}
