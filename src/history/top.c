/*
 * top.c
 *	  The function behind sfopt.top_queries.
 *
 * pg_stat_statements can be created later than sfopt and in any schema, so a view cannot name it.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "history/history.h"
#include "history/text.h"
#include "version.h"

#define HOW_TO_ENABLE \
	"Add pg_stat_statements to shared_preload_libraries, restart the server, and run CREATE EXTENSION pg_stat_statements."

/* The quoted schema of pg_stat_statements, or NULL if it is not both loaded and created.  Needs SPI. */
static const char *
find_statistics(void)
{
	/* Only a module that is preloaded has this setting, whatever a configuration file says. */
	if (GetConfigOption("pg_stat_statements.max", true, false) == NULL || (GetConfigOptionFlags("pg_stat_statements.max", false) & GUC_CUSTOM_PLACEHOLDER))
		return NULL;
	SPI_execute("SELECT n.nspname FROM pg_catalog.pg_extension e, pg_catalog.pg_namespace n "
				"WHERE n.oid OPERATOR(pg_catalog.=) e.extnamespace AND e.extname OPERATOR(pg_catalog.=) 'pg_stat_statements'",
				true, 1);
	return SPI_processed > 0 ? quote_identifier(SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1)) : NULL;
}

/* The caller reads the statistics with its own rights, so it sees the text that it could see there. */
SFOPT_FUNCTION(sfopt_statement_totals)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	SPIExecuteOptions options = {.read_only = true, .dest = CreateDestReceiver(DestTuplestore)};
	const char *schema;

	InitMaterializedSRF(fcinfo, 0);
	SetTuplestoreDestReceiverParams(options.dest, result->setResult, result->econtext->ecxt_per_query_memory, false,
									result->setDesc, "pg_stat_statements has unexpected columns");
	SPI_connect();
	if ((schema = find_statistics()) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("sfopt.top_queries needs pg_stat_statements"), errhint(HOW_TO_ENABLE));
	SPI_execute_extended(psprintf("SELECT queryid, query, dbid, userid, calls, total_plan_time, total_exec_time, rows, shared_blks_hit, "
								  "shared_blks_read, local_blks_hit, local_blks_read, temp_blks_written "
								  "FROM %s.pg_stat_statements WHERE toplevel",
								  schema),
						 &options);
	SPI_finish();
	return (Datum) 0;
}

SFOPT_FUNCTION(sfopt_without_password)
{
	text *query = PG_GETARG_TEXT_PP(0);
	SfoptSlice whole = {VARDATA_ANY(query), (int) VARSIZE_ANY_EXHDR(query)};
	int length = sfopt_length_before_secret(whole);

	PG_RETURN_TEXT_P(length < whole.length ? cstring_to_text(psprintf("%s...", pnstrdup(whole.data, length))) : query);
}
