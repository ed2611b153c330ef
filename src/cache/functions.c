/*
 * functions.c
 *	  Whether a function's result depends on nothing but its arguments and the key.
 *
 * IMMUTABLE is believed only of compiled code.  Users often put it on functions that
 * read tables or settings, so the body of a SQL function is examined like the query
 * itself, and becomes part of the key.  Other languages cannot be looked into.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_type.h"
#include "executor/functions.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/syscache.h"

#include "cache/examine.h"
#include "compat.h"
#include "kernel/stock.h"
#include "subtransaction.h"

/* Only polymorphic functions can recur without end, as others are examined once. */
#define MAX_DEPTH 8

/*
 * Names of built-in functions, where a final "*" stands for any ending.
 * These are stable only because of settings that are in the key.
 */
static const char *const keyed_functions[] = {
	"cash_out", "date", "date_*", "extract", "generate_series", "in_range", "interval_in", "interval_out",
	"interval_pl_timestamptz", "make_timestamptz", "money", "numeric", "overlaps", "time", "timestamp", "timestamp_*",
	"timestamptz", "timestamptz_*", "to_char", "to_date", "to_number", "to_timestamp", NULL};

/* These are stable because they call the output function of any type. */
static const char *const printing_functions[] = {
	"anytextcat", "array_out", "array_to_json", "array_to_string", "concat", "concat_ws", "enum_out", "format",
	"json_agg_*", "json_build_*", "json_object_agg_*", "jsonb_agg_*", "jsonb_build_*", "jsonb_object_agg_*",
	"multirange_out", "quote_literal", "quote_nullable", "range_out", "record_out", "row_to_json", "textanycat",
	"to_json", "to_jsonb", NULL};

/* These read the clock for input such as 'today', or read the state of the server although they are marked immutable. */
static const char *const unsafe_functions[] = {
	"date_in", "timestamp_in", "timestamptz_in", "pg_partition_root", "pg_indexam_progress_phasename", "pg_walfile_*",
	"satisfies_hash_partition", "ts_parse", "ts_token_type", NULL};

/* The symbols of functions in contrib that are marked immutable, and call the input or output function of any type. */
static const char *const unsafe_symbols[] = {"hstore_from_record", "hstore_populate_record", NULL};

typedef struct Body
{
	HeapTuple function;
	const char *source; /* NULL if the body is kept as a tree */
	Node *call;
	List *queries;
} Body;

static bool
is_listed(const char *name, const char *const *patterns)
{
	for (; *patterns != NULL; patterns++)
	{
		Size fixed = name[0] == (*patterns)[0] ? strcspn(*patterns, "*") : 0;

		if (fixed > 0 && strncmp(name, *patterns, fixed) == 0 && ((*patterns)[fixed] == '*' || name[fixed] == '\0'))
			return true;
	}
	return false;
}

/* NULL if the column is. */
static char *
text_column(HeapTuple function, AttrNumber column)
{
	bool isnull;
	Datum value = SysCacheGetAttr(PROCOID, function, column, &isnull);

	return isnull ? NULL : TextDatumGetCString(value);
}

/* A function's text or an aggregate's first state is parsed anew for each query, and with it a constant such as 'today'. */
static bool
may_name_the_time(const char *source)
{
	static const char *const words[] = {"now", "today", "tomorrow", "yesterday"};
	const char *lower = asc_tolower(source, strlen(source));

	/* A letter after it makes another word, such as 'unknown'.  One before it may belong to an escape. */
	for (Size i = 0; i < lengthof(words); i++)
		for (const char *found = strstr(lower, words[i]); found != NULL; found = strstr(found + 1, words[i]))
			if (strspn(found + strlen(words[i]), "abcdefghijklmnopqrstuvwxyz") == 0)
				return true;
	return false;
}

static bool
has_unsteady_start(Oid aggregate, AttrNumber column, Oid type)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	bool isnull;
	Datum state;
	bool is_unsteady;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	state = SysCacheGetAttr(AGGFNOID, tuple, column, &isnull);
	is_unsteady = !isnull && (may_name_the_time(TextDatumGetCString(state)) || sfopt_has_unsteady_text(type));
	ReleaseSysCache(tuple);
	return is_unsteady;
}

static bool
examine_aggregate(Oid aggregate, SfoptExamination *examination)
{
	FormData_pg_aggregate form = sfopt_aggregate_form(aggregate);
	Oid functions[] = {form.aggtransfn, form.aggfinalfn, form.aggcombinefn, form.aggserialfn,
					   form.aggdeserialfn, form.aggmtransfn, form.aggminvtransfn, form.aggmfinalfn};

	if (has_unsteady_start(aggregate, Anum_pg_aggregate_agginitval, form.aggtranstype) ||
		has_unsteady_start(aggregate, Anum_pg_aggregate_aggminitval, form.aggmtranstype))
		return sfopt_refuse(examination, "it calls an aggregate whose initial state may be the time of day or a name to look up", NULL);
	for (Size i = 0; i < lengthof(functions); i++)
	{
		examination->call = NULL;
		if (OidIsValid(functions[i]) && sfopt_examine_function(functions[i], examination))
			return true;
	}
	return false;
}

/* The arguments as the planner will pass them: in order, with the defaults, and those cast to the types of this call. */
static List *
passed_arguments(const FuncExpr *call, HeapTuple function)
{
	return expand_function_arguments(list_copy(call->args), false, call->funcresulttype, function);
}

/* The types of polymorphic arguments come from the call. */
static void
analyze_source(Body *body, Node *call)
{
	SQLFunctionParseInfoPtr signature = prepare_sql_fn_parse_info(body->function, call, call != NULL ? exprInputCollation(call) : InvalidOid);
	ListCell *cell;

	foreach(cell, pg_parse_query(body->source))
	{
		ParseState *parser = make_parsestate(NULL);

		parser->p_sourcetext = body->source;
		sql_fn_parser_setup(parser, signature);
		body->queries = lappend(body->queries, transformTopLevelStmt(parser, lfirst(cell)));
		free_parsestate(parser);
	}
}

/* Adds the casts to the declared result, which the body does not spell out. */
static void
analyze_body(void *argument)
{
	Body *body = argument;
	Node *call = copyObject(body->call);
	Oid type;
	TupleDesc columns;

	if (call != NULL && IsA(call, FuncExpr))
		((FuncExpr *) call)->args = passed_arguments((FuncExpr *) call, body->function);
	if (body->source != NULL)
		analyze_source(body, call);
	if (call != NULL && (IsA(call, FuncExpr) || IsA(call, OpExpr)))
		(void) get_expr_result_type(call, &type, &columns);
	else
		(void) get_func_result_type(((Form_pg_proc) GETSTRUCT(body->function))->oid, &type, &columns);
	(void) sfopt_cast_function_result(list_make1(body->queries), type, columns);
}

/* An error in the body is stock's to raise, if the call is ever reached. */
static bool
examine_body(HeapTuple function, SfoptExamination *examination)
{
	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(function);
	const char *parsed = text_column(function, Anum_pg_proc_prosqlbody);
	Body body = {function, parsed == NULL ? text_column(function, Anum_pg_proc_prosrc) : NULL, examination->call, NIL};
	bool is_refused;

	if (form->prosecdef || !heap_attisnull(function, Anum_pg_proc_proconfig, NULL))
		return sfopt_refuse(examination, "it calls a function that has SECURITY DEFINER or a SET clause", NULL);
	if (form->prorettype == RECORDOID && build_function_result_tupdesc_t(function) == NULL)
		return sfopt_refuse(examination, "it calls a function that returns an anonymous record", "Give the function OUT parameters.");
	if (parsed != NULL)
	{
		Node *tree = stringToNode(parsed);

		body.queries = IsA(tree, List) ? linitial((List *) tree) : list_make1(tree);
	}
	if ((body.source != NULL && (may_name_the_time(body.source) || examination->depth >= MAX_DEPTH)) ||
		sfopt_attempt(analyze_body, &body, SFOPT_UNDO) != NULL)
		return sfopt_refuse(examination, "it calls a function whose text may mean something else the next time",
							"Give the function a RETURN or BEGIN ATOMIC body.");

	examination->trees = lappend(examination->trees, body.queries);
	examination->depth++;
	is_refused = sfopt_examine_node((Node *) body.queries, examination);
	examination->depth--;
	examination->call = body.call;
	return is_refused;
}

static bool
is_polymorphic(const FormData_pg_proc *form)
{
	for (int i = 0; i < form->pronargs; i++)
		if (IsPolymorphicType(form->proargtypes.values[i]))
			return true;
	return false;
}

/* The planner puts them into the call. */
static bool
examine_defaults(HeapTuple function, const Node *node, SfoptExamination *examination)
{
	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(function);
	const FuncExpr *call = node != NULL && IsA(node, FuncExpr) ? (const FuncExpr *) node : NULL;

	if (form->pronargdefaults == 0)
		return false;
	if (call != NULL && call->funcid == form->oid && is_polymorphic(form))
		return sfopt_examine_node((Node *) list_difference_ptr(passed_arguments(call, function), call->args), examination);
	return sfopt_examine_node(stringToNode(text_column(function, Anum_pg_proc_proargdefaults)), examination);
}

static bool
examine_definition(HeapTuple function, SfoptExamination *examination)
{
	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(function);
	const char *name = NameStr(form->proname);
	bool is_built_in = form->oid < FirstUnpinnedObjectId;
	bool is_immutable = form->provolatile == PROVOLATILE_IMMUTABLE;

	if (form->prokind == PROKIND_AGGREGATE)
		return examine_aggregate(form->oid, examination);
	if (form->provolatile == PROVOLATILE_VOLATILE)
		return sfopt_refuse(examination, "it calls a volatile function", "If the function is not really volatile, mark it IMMUTABLE.");
	if (is_built_in && is_listed(name, unsafe_functions))
		return sfopt_refuse(examination, "it converts text to a date or time, or asks about the server", "For dates, use to_date() or to_timestamp().");
	if (is_built_in && (is_immutable || is_listed(name, keyed_functions)))
		return false;
	if (is_built_in && is_listed(name, printing_functions))
	{
		examination->prints_values = true;
		return false;
	}
	if (form->prolang == SQLlanguageId)
		return examine_body(function, examination);
	if (form->prolang != INTERNALlanguageId && form->prolang != ClanguageId)
		return sfopt_refuse(examination, "it calls a function in a procedural language, which could read anything", "Write the function in SQL.");
	if (!is_immutable || is_listed(text_column(function, Anum_pg_proc_prosrc), unsafe_symbols))
		return sfopt_refuse(examination, "it calls a function that is only stable, such as now() or current_setting()",
							"Use CURRENT_DATE, or pass the value in.");

	/* Another name for a built-in function does not make that immutable. */
	return form->prolang == INTERNALlanguageId &&
		   sfopt_examine_function(fmgr_internal_function(text_column(function, Anum_pg_proc_prosrc)), examination);
}

bool
sfopt_examine_function(Oid function, void *context)
{
	SfoptExamination *examination = context;
	const Node *call = examination->call;
	HeapTuple tuple;
	Form_pg_proc form;
	bool is_refused;

	if (list_member_oid(examination->seen_functions, function))
		return false;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return sfopt_refuse(examination, "it calls a function that no longer exists", NULL);
	form = (Form_pg_proc) GETSTRUCT(tuple);
	if ((form->prolang != SQLlanguageId && form->pronargdefaults == 0) || !is_polymorphic(form))
		examination->seen_functions = lappend_oid(examination->seen_functions, function);
	is_refused = examine_definition(tuple, examination) || examine_defaults(tuple, call, examination);
	ReleaseSysCache(tuple);
	return is_refused;
}
