/*
 * report.c
 *	  sfopt.report(): gathers, as JSON, what report.js draws.
 *
 * All of it is read with the caller's rights, through the views and checks that it could use itself.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/json.h"
#include "utils/memutils.h"

#include "access.h"
#include "report/page.h"
#include "subtransaction.h"
#include "version.h"
#include "zonemap/sketch.h"

/* A report is wanted most when something is stuck. */
#define LOCK_TIMEOUT "50ms"

static const char about[] =
	"SELECT pg_catalog.json_build_object('database', pg_catalog.current_database(), 'role', current_user, 'time', pg_catalog.statement_timestamp())";

static const char top_queries[] =
	"SELECT json_agg(q) FROM ("
	"  SELECT left(coalesce(query_text, ''), 4000) AS query_text, database_name, role_name, calls,"
	"         total_elapsed_time, bytes_scanned, bytes_spilled, start_here"
	"  FROM sfopt.top_queries ORDER BY cardinality(top_lists) DESC, total_elapsed_time DESC LIMIT 50) q";

/* Stands in for the above where there is no pg_stat_statements. */
static const char recent_queries[] =
	"SELECT json_agg(q) FROM ("
	"  SELECT min(query_text) AS query_text, database_name, role_name, count(*) AS calls,"
	"         sum(total_elapsed_time) AS total_elapsed_time, sum(bytes_scanned) AS bytes_scanned, sum(bytes_spilled) AS bytes_spilled"
	"  FROM sfopt.query_history GROUP BY query_hash, database_name, role_name ORDER BY 5 DESC LIMIT 50) q";

/* The average number of statements running in each of 60 buckets.  A statement's time is spread evenly from its start to its end. */
static const char load[] =
	"WITH runs AS MATERIALIZED ("
	"  SELECT date_part('epoch', start_time) AS began, date_part('epoch', end_time) AS ended, total_elapsed_time / 1000 AS busy,"
	"         rewrites <> '{}' AS rewritten, execution_status <> 'success' AS failed"
	"  FROM sfopt.query_history), "
	"span AS (SELECT min(began) AS start, 60 AS count, greatest(max(ended) - min(began), 6) / 59.99 AS step FROM runs HAVING count(*) > 0), "
	"buckets AS ("
	"  SELECT number, sum(running * rewritten::int) AS rewritten, sum(running * (NOT rewritten)::int) AS other,"
	"         count(*) FILTER (WHERE failed AND number + 1 > high) AS failures"
	"  FROM runs, span,"
	"       LATERAL (SELECT (began - start) / step, (greatest(began, ended) - start) / step + 1e-9) AS place (low, high),"
	"       generate_series(floor(low)::int, floor(high)::int) AS number,"
	"       LATERAL (SELECT busy / step * (least(high, number + 1) - greatest(low, number)) / (high - low)) AS share (running)"
	"  GROUP BY number) "
	"SELECT to_json(l) FROM (SELECT *, (SELECT json_agg(b ORDER BY number) FROM buckets b) AS buckets FROM span) l";

static const char steps[] =
	"SELECT json_agg(s ORDER BY name COLLATE \"C\") FROM ("
	"  SELECT name::text, state, 1000 * date_part('epoch', staleness) AS staleness, 1000 * date_part('epoch', target_lag) AS target_lag,"
	"         coalesce(sources, '{}') AS sources"
	"  FROM sfopt.materializations"
	"  LEFT JOIN (SELECT name, array_agg(source::text ORDER BY source) AS sources FROM sfopt.lineage GROUP BY name) l USING (name)) s";

static const char zone_maps[] =
	"SELECT i.oid, to_json(i.oid::regclass), to_json(t.oid::regclass) "
	"FROM pg_index x JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid JOIN pg_am a ON a.oid = i.relam "
	"WHERE amname = 'zonemap' AND i.relkind = 'i' AND indisvalid AND NOT pg_is_other_temp_schema(i.relnamespace) "
	"ORDER BY t.relpages DESC, i.oid";

/* One value of the JSON, which comes from a query or else from a zone map. */
typedef struct Part
{
	StringInfo json;
	const char *query;
	Oid index;
} Part;

static void
append_string(StringInfo json, const char *string)
{
	if (string != NULL)
		escape_json(json, string);
	else
		appendStringInfoString(json, "null");
}

static const char *
answer(void)
{
	const char *value = SPI_processed > 0 ? SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1) : NULL;

	return value != NULL ? value : "null";
}

static void
append_column(StringInfo json, const SfoptSketch *sketch, const SfoptColumnSketch *column)
{
	appendStringInfoString(json, "{\"name\": ");
	append_string(json, column->name);
	appendStringInfoString(json, ", \"min\": ");
	append_string(json, column->min);
	appendStringInfoString(json, ", \"max\": ");
	append_string(json, column->max);
	appendStringInfoString(json, ", \"ranges\": [");
	for (int i = 0; i < sketch->nsamples; i++)
	{
		const SfoptSketchRange *range = &column->ranges[i];

		appendStringInfoString(json, i > 0 ? "," : "");
		if (range->is_empty)
			appendStringInfoString(json, "null");
		else
			appendStringInfo(json, "[%d,%d,%s]", range->ends[0], range->ends[1], range->is_bounded ? "true" : "false");
	}
	appendStringInfoString(json, "]}");
}

static void
append_sketch(StringInfo json, const SfoptSketch *sketch)
{
	appendStringInfo(json, "{\"zones\": %u, \"columns\": [", sketch->nzones);
	for (int column = 0; column < sketch->ncolumns; column++)
	{
		appendStringInfoString(json, column > 0 ? ", " : "");
		append_column(json, sketch, &sketch->columns[column]);
	}
	appendStringInfoString(json, "]}");
}

static void
read_part(void *arg)
{
	const Part *part = arg;

	if (part->query == NULL)
	{
		append_sketch(part->json, sfopt_zonemap_sketch(part->index));
		return;
	}
	SPI_execute(part->query, true, 0);
	appendStringInfoString(part->json, answer());
}

/* A part that cannot be read gives way to the reason.  Returns its SQLSTATE, or zero.  Either way no lock is kept. */
static int
append_part(Part part)
{
	int length = part.json->len;
	const ErrorData *error = sfopt_attempt(read_part, &part, SFOPT_UNDO);

	if (error == NULL)
		return 0;
	part.json->data[part.json->len = length] = '\0';
	appendStringInfoString(part.json, "{\"unavailable\": ");
	append_string(part.json, error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ? "another session has locked a table" : error->message);
	appendStringInfoString(part.json, ", \"hint\": ");
	append_string(part.json, error->hint);
	appendStringInfoChar(part.json, '}');
	return error->sqlerrcode;
}

static void
append_member(StringInfo json, const char *name, const char *query)
{
	appendStringInfo(json, ", \"%s\": ", name);
	append_part((Part){.json = json, .query = query});
}

/* Those that the caller may not see are left out. */
static void
append_zone_maps(StringInfo json)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt sketch", ALLOCSET_DEFAULT_SIZES);
	const SPITupleTable *maps;
	int start;
	bool isnull;

	SPI_execute(zone_maps, true, 0);
	maps = SPI_tuptable;
	appendStringInfoString(json, ", \"maps\": [");
	start = json->len;
	for (uint64 row = 0; row < maps->numvals; row++)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);
		HeapTuple map = maps->vals[row];
		int length = json->len;

		appendStringInfo(json, "%s{\"index\": %s, \"table\": %s, \"sketch\": ", length > start ? ",\n" : "",
						 SPI_getvalue(map, maps->tupdesc, 2), SPI_getvalue(map, maps->tupdesc, 3));
		if (append_part((Part){.json = json, .index = DatumGetObjectId(SPI_getbinval(map, maps->tupdesc, 1, &isnull))}) == ERRCODE_INSUFFICIENT_PRIVILEGE)
			json->data[json->len = length] = '\0';
		else
			appendStringInfoChar(json, '}');
		MemoryContextReset(MemoryContextSwitchTo(caller));
	}
	appendStringInfoChar(json, ']');
}

static void
begin_report(StringInfo json)
{
	initStringInfo(json);
	SPI_connect();
	SPI_execute(about, true, 0);
	appendStringInfo(json, "{\"about\": %s", answer());
}

static Datum
end_report(StringInfo json)
{
	SPI_finish();
	appendStringInfoChar(json, '}');
	return PointerGetDatum(sfopt_report_page(json));
}

SFOPT_FUNCTION(sfopt_report)
{
	int settings = NewGUCNestLevel();
	StringInfoData json;

	sfopt_set_for_now("search_path", "pg_catalog, pg_temp");
	sfopt_set_for_now("jit", "off");
	begin_report(&json);
	sfopt_set_for_now("lock_timeout", LOCK_TIMEOUT);
	append_member(&json, "top", top_queries);
	append_member(&json, "recent", recent_queries);
	append_member(&json, "load", load);
	append_member(&json, "steps", steps);
	append_zone_maps(&json);
	AtEOXact_GUC(false, settings);
	return end_report(&json);
}

/* The statement is the caller's, so it keeps the caller's settings, and its errors are passed on. */
SFOPT_FUNCTION(sfopt_report_query)
{
	StringInfoData json;

	begin_report(&json);
	SPI_execute_with_args("SELECT pg_catalog.json_agg(p ORDER BY operator_id) FROM sfopt.profile($1) p",
						  1, (Oid[]){TEXTOID}, (Datum[]){PG_GETARG_DATUM(0)}, NULL, false, 0);
	appendStringInfo(&json, ", \"operators\": %s, \"query\": ", answer());
	append_string(&json, text_to_cstring(PG_GETARG_TEXT_PP(0)));
	return end_report(&json);
}
