/*
 * repeats.c
 *	  Advice to materialize a heavy query that runs again and again.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "access.h"
#include "advice/advice.h"
#include "compat.h"
#include "execute.h"
#include "history/history.h"
#include "statement.h"
#include "subtransaction.h"

#define MIN_RUNS 3
#define MIN_BYTES (1024 * 1024)

/* A stored result must be this many times smaller than what the query reads. */
#define GAIN 10

/* What a table takes for a row, beyond its values. */
#define ROW_OVERHEAD 28

typedef struct Runs
{
	const char *sql;
	double count;
	double seconds;
	double bytes; /* scanned, on average */
	double rows;  /* produced, on average */
} Runs;

static void
read_history(void *arg)
{
	Runs *runs = arg;
	SfoptRows rows;

	sfopt_set_for_now("search_path", "pg_catalog, pg_temp");
	rows = sfopt_execute("SELECT count(*)::float8, sum(total_elapsed_time) / 1000, avg(bytes_scanned::float8), avg(rows_produced::float8) "
						 "FROM sfopt.query_history WHERE query_hash = $1 AND database_name = current_database() "
						 "AND execution_status = 'success' AND NOT result_from_cache HAVING count(*) > 0",
						 list_make1(sfopt_argument(INT8OID, UInt64GetDatum(sfopt_history_hash(runs->sql)), false)));
	if (rows.count == 0)
		return;
	runs->count = DatumGetFloat8(sfopt_field(rows, 0, 1, NULL));
	runs->seconds = DatumGetFloat8(sfopt_field(rows, 0, 2, NULL));
	runs->bytes = DatumGetFloat8(sfopt_field(rows, 0, 3, NULL));
	runs->rows = DatumGetFloat8(sfopt_field(rows, 0, 4, NULL));
}

/* There are none if sfopt is not preloaded, or the caller may not read the history. */
static Runs
find_runs(const char *sql)
{
	Runs runs = {.sql = sql};
	ErrorData *error = sfopt_attempt(read_history, &runs, SFOPT_UNDO);

	if (error != NULL && error->sqlerrcode != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE && error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE)
		ReThrowError(error);
	return runs;
}

static bool
can_be_stored(const char *sql, Query *query)
{
	const Node *statement = sfopt_parse_statement(sql)->stmt;

	return IsA(statement, SelectStmt) && ((const SelectStmt *) statement)->intoClause == NULL && !query->hasModifyingCTE && !query->hasForUpdate &&
		   !sfopt_has_parameter((Node *) query, PARAM_EXTERN) && !contain_volatile_functions((Node *) query) && !isQueryUsingTempRelation(query);
}

static bool
has_distinct_names(const Query *query)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);

		if (entry->resjunk)
			continue;
		if (list_member(names, makeString(entry->resname)))
			return false;
		names = lappend(names, makeString(entry->resname));
	}
	return names != NIL;
}

/* The name must be new, or the call would replace another materialization. */
static char *
write_statement(const char *sql, const char *table)
{
	List *schemas = fetch_search_path(false);

	if (schemas == NIL || isAnyTempNamespace(linitial_oid(schemas)))
		return NULL;
	return psprintf("SELECT sfopt.materialize(%s, %s, target_lag => '1 hour');",
					quote_literal_cstr(quote_qualified_identifier(get_namespace_name(linitial_oid(schemas)),
																  ChooseRelationName(table, NULL, "summary", linitial_oid(schemas), false))),
					quote_literal_cstr(sql));
}

List *
sfopt_advise_on_repeats(const char *sql, Query *query, const PlannedStmt *plan)
{
	SfoptAdvice advice = {.pattern = "repeated query", .reason = "the same small result is computed from much data again and again"};
	Runs runs = can_be_stored(sql, query) ? find_runs(sql) : (Runs){0};
	ListCell *cell;

	if (runs.count < MIN_RUNS || runs.bytes < Max(MIN_BYTES, GAIN * runs.rows * (plan->planTree->plan_width + ROW_OVERHEAD)))
		return NIL;
	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW)
			advice.tables = sfopt_add_table_name(advice.tables, rte->relid);
	}
	if (advice.tables == NIL)
		return NIL;

	advice.evidence = psprintf("The history has %.0f runs that took %.1f s in all. On average one read %s and returned %.0f rows.",
							   runs.count, runs.seconds, sfopt_describe_size(runs.bytes), runs.rows);
	if (has_distinct_names(query))
	{
		advice.remedy = "Materialize the query and read that table instead, if the result may be as stale as target_lag.";
		advice.statement = write_statement(sql, strVal(linitial(advice.tables)));
	}
	else
		advice.remedy = "Give each column a name of its own, and materialize the query.";
	return sfopt_add_advice(NIL, NULL, advice);
}
