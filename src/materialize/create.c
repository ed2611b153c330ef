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
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/event_trigger.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "access.h"
#include "materialize/capture.h"
#include "materialize/refresh.h"
#include "scheduler/scheduler.h"
#include "statement.h"

PG_FUNCTION_INFO_V1(sfopt_materialize);
PG_FUNCTION_INFO_V1(sfopt_forget_dropped);

/* Those that can change the result of a query. */
static const char *const fixed_settings[] = {"TimeZone", "DateStyle", "IntervalStyle", "extra_float_digits", "bytea_output", "timezone_abbreviations",
											 "lc_monetary", "lc_numeric", "lc_time", "default_text_search_config", "xmlbinary", "xmloption", "array_nulls"};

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

static void
run(const char *sql)
{
	sfopt_execute(NULL, sql, NIL);
}

static char *
spare_name(const Request *request, const char *label)
{
	return ChooseRelationName(request->name, NULL, label, request->schema, false);
}

static void
rename_to(Oid relation, const char *name)
{
	run(psprintf("ALTER TABLE %s RENAME TO %s", sfopt_relation_name(relation), quote_identifier(name)));
}

static void
drop(Oid relation)
{
	run(psprintf("DROP %s %s", get_rel_relkind(relation) == RELKIND_VIEW ? "VIEW" : "TABLE", sfopt_relation_name(relation)));
}

/* The query is parsed by itself, and never becomes part of other SQL. */
static Oid
create_definition(const Request *request, const char *query)
{
	List *statements = pg_parse_query(query);
	ViewStmt *view = makeNode(ViewStmt);
	Oid definition;

	if (list_length(statements) != 1 || !IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the query of a materialization must be one SELECT"));
	view->view = makeRangeVar(get_namespace_name(request->schema), spare_name(request, "definition"), -1);
	view->query = linitial_node(RawStmt, statements)->stmt;
	sfopt_run_utility((Node *) view, query);
	if (!OidIsValid(definition = get_relname_relid(view->view->relname, request->schema)) || get_attname(definition, 1, true) == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("the query of a materialization must have columns"));
	return definition;
}

static Oid
create_table(const Request *request)
{
	const char *name = spare_name(request, "rows");
	const char *table = quote_qualified_identifier(get_namespace_name(request->schema), name);

	/* A table in a publication needs an identity to be deleted from. */
	run(psprintf("CREATE TABLE %s AS TABLE %s WITH NO DATA", table, sfopt_relation_name(request->definition)));
	run(psprintf("ALTER TABLE %s REPLICA IDENTITY FULL", table));
	return get_relname_relid(name, request->schema);
}

/* Keeps the table, and those of its first columns that still fit. */
static void
adapt_table(const Request *request)
{
	SfoptRows change = sfopt_execute(
		NULL,
		"WITH columns AS (SELECT attrelid, row_number() OVER (PARTITION BY attrelid ORDER BY attnum) AS place, attname, atttypid, atttypmod, attcollation "
		"                 FROM pg_attribute WHERE attrelid IN ($1, $2) AND attnum > 0 AND NOT attisdropped), "
		"first AS (SELECT min(n.place) AS place FROM columns n WHERE n.attrelid = $2 AND NOT EXISTS ("
		"            SELECT FROM columns o WHERE o.attrelid = $1 AND (o.place, o.attname, o.atttypid, o.atttypmod, o.attcollation) = "
		"                                                            (n.place, n.attname, n.atttypid, n.atttypmod, n.attcollation))) "
		"SELECT string_agg(CASE WHEN attrelid = $1 THEN format('DROP %I', attname) "
		"                       ELSE format('ADD %I %s', attname, format_type(atttypid, atttypmod)) || "
		"                            coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, '') END, ', ' ORDER BY attrelid = $2, c.place) "
		"FROM columns c, first WHERE c.place >= coalesce(first.place, (SELECT count(*) + 1 FROM columns WHERE attrelid = $2))",
		list_make2(sfopt_oid_argument(request->target), sfopt_oid_argument(request->definition)));

	if (sfopt_text_field(change, 0, 1) != NULL)
		run(psprintf("ALTER TABLE %s %s", sfopt_relation_name(request->target), sfopt_text_field(change, 0, 1)));
}

static void
copy_grants(Oid from, Oid to)
{
	SfoptRows grants = sfopt_execute(
		NULL,
		"SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, '(' || quote_ident(name) || ')', $2::regclass, "
		"              CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) "
		"FROM (SELECT NULL, relacl FROM pg_class WHERE oid = $1 UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = $1 AND "
		"      attname IN (SELECT attname FROM pg_attribute WHERE attrelid = $2)) AS a (name, acl), aclexplode(acl)",
		list_make2(sfopt_oid_argument(from), sfopt_oid_argument(to)));

	for (uint64 row = 0; row < grants.count; row++)
		run(sfopt_text_field(grants, row, 1));
}

/* Gives the target the name, and with it the readers and grants of what had it. */
static void
pass_name(const Request *request)
{
	SfoptRows readers = sfopt_execute(NULL,
									  "SELECT DISTINCT ev_class, pg_get_viewdef(ev_class) FROM pg_depend d JOIN pg_rewrite w ON w.oid = objid "
									  "JOIN pg_class c ON c.oid = ev_class AND relkind = 'v' WHERE classid = 'pg_rewrite'::regclass AND "
									  "refclassid = 'pg_class'::regclass AND refobjid = $1 AND ev_class <> $1 AND ev_type = '1'",
									  list_make1(sfopt_oid_argument(request->old)));

	if (OidIsValid(request->old))
	{
		copy_grants(request->old, request->target);
		rename_to(request->old, spare_name(request, "definition"));
	}
	rename_to(request->target, request->name);
	for (uint64 row = 0; row < readers.count; row++)
	{
		Oid reader = DatumGetObjectId(sfopt_field(readers, row, 1, NULL));
		const char *query = sfopt_text_field(readers, row, 2);
		SfoptRows options = sfopt_execute(NULL, "SELECT 'WITH (' || array_to_string(reloptions, ', ') || ')' FROM pg_class WHERE oid = $1",
										  list_make1(sfopt_oid_argument(reader)));

		if (reader == request->definition)
			ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION), errmsg("materialization \"%s\" would depend on itself", request->name));
		run(psprintf("CREATE OR REPLACE VIEW %s %s AS %s", sfopt_relation_name(reader),
					 sfopt_text_field(options, 0, 1) != NULL ? sfopt_text_field(options, 0, 1) : "", query));
	}
}

static Request
read_request(FunctionCallInfo fcinfo)
{
	RangeVar *name = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(ARG_NAME)));
	Request request = {.name = name->relname, .mode = sfopt_parse_mode(text_argument(ARG_MODE))};

	request.old = RangeVarGetRelid(name, NoLock, true);
	request.schema = OidIsValid(request.old) ? get_rel_namespace(request.old) : RangeVarGetCreationNamespace(name);
	if (isAnyTempNamespace(request.schema))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a materialization cannot be temporary"));
	if (OidIsValid(request.old))
	{
		sfopt_check_owner(request.old);
		if ((request.step = sfopt_find_step(sfopt_load_steps(), request.old)) != NULL)
		{
			sfopt_lock_step(request.step->id);
			request.step = sfopt_find_step(sfopt_load_steps(), request.old);
		}
	}
	if (OidIsValid(request.old) && request.step == NULL && (get_rel_relkind(request.old) != RELKIND_VIEW || !PG_ARGISNULL(ARG_QUERY)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE), errmsg("relation \"%s\" already exists, and is not a materialization", request.name),
				get_rel_relkind(request.old) == RELKIND_VIEW ? errhint("To materialize the view itself, give no query.") : 0);
	if (!OidIsValid(request.old) && PG_ARGISNULL(ARG_QUERY))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("there is no view or materialization \"%s\", and no query was given", request.name));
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
															   !DatumGetBool(sfopt_field(sfopt_execute(NULL, "SELECT $1::interval > '0'", list_make1(sfopt_text_argument(lookback))), 0, 1, NULL)))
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
forget_changes(int32 id)
{
	sfopt_execute_on_catalog("WITH captures AS (DELETE FROM sfopt.capture WHERE id = $1) DELETE FROM sfopt.change WHERE id = $1", list_make1(sfopt_int_argument(id)));
}

static void
check_supported(const SfoptStep *step)
{
	const char *obstacle = step->mode == SFOPT_MODE_INCREMENTAL ? sfopt_read_definition(step)->obstacle : NULL;

	if (obstacle != NULL)
		ereport(ERROR, errcode(strstr(obstacle, "privilege") != NULL ? ERRCODE_INSUFFICIENT_PRIVILEGE : ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot refresh \"%s\" incrementally: %s", get_rel_name(step->target), obstacle), errhint("Use mode auto, full or lookback."));
}

/* Makes the relations what the request says.  Names in the SQL here are qualified. */
static void
rearrange(Request *request, FunctionCallInfo fcinfo)
{
	int column = check_lookback(request, text_argument(ARG_COLUMN), text_argument(ARG_LOOKBACK));
	bool was_stored = request->step != NULL && request->step->mode != SFOPT_MODE_VIRTUAL;

	request->target = request->mode == SFOPT_MODE_VIRTUAL ? request->definition : was_stored ? request->old :
																							   create_table(request);
	if (OidIsValid(request->old) && sfopt_relation_owner(request->old) != GetUserId())
		for (int i = 0; i < 2; i++)
			run(psprintf("ALTER TABLE %s OWNER TO %s", sfopt_relation_name(i == 0 ? request->definition : request->target),
						 quote_identifier(GetUserNameFromId(sfopt_relation_owner(request->old), false))));
	store(request, fcinfo, column);
	if (request->target != request->old)
		pass_name(request);
	if (request->step != NULL && request->step->definition != request->definition)
		drop(request->step->definition);
	if (was_stored && request->target != request->old)
		drop(request->old);
	else if (was_stored)
		adapt_table(request);
}

Datum
sfopt_materialize(PG_FUNCTION_ARGS)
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

	request.definition = !PG_ARGISNULL(ARG_QUERY) ? create_definition(&request, text_argument(ARG_QUERY)) :
						 request.step != NULL	  ? request.step->definition :
													request.old;
	caller = sfopt_become(GetUserId());
	rearrange(&request, fcinfo);
	sfopt_resume(caller);

	step = sfopt_find_step(sfopt_load_steps(), request.target);
	sfopt_with_upstream(list_make1(step), false);
	caller = sfopt_become(sfopt_relation_owner(step->target));
	check_supported(step);
	sfopt_resume(caller);
	if (step->mode != SFOPT_MODE_VIRTUAL)
		sfopt_refresh_alone(step);
	else
	{
		sfopt_install_capture(step, &(SfoptDefinition){0});
		forget_changes(step->id);
	}
	PG_RETURN_OID(step->target);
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

		if (OidIsValid(sfopt_relation_owner(definition)))
			performDeletion(&(ObjectAddress){RelationRelationId, definition, 0}, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		forget_changes(DatumGetInt32(sfopt_field(gone, row, 1, NULL)));
	}
	PG_RETURN_VOID();
}
