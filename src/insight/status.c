/*
 * status.c
 *	  sfopt.status(): whether sfopt is loaded for every session, and what is on.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "settings.h"
#include "version.h"

PG_FUNCTION_INFO_V1(sfopt_status);
PG_FUNCTION_INFO_V1(sfopt_advise_preloading);

static List *
libraries_in(const char *setting)
{
	List *libraries = NIL;

	(void) SplitDirectoriesString(pstrdup(setting), ',', &libraries);
	return libraries;
}

static bool
lists_sfopt(const char *setting)
{
	ListCell *cell;

	foreach(cell, libraries_in(setting))
	{
		const char *directory_end = last_dir_separator(lfirst(cell));
		const char *name = directory_end != NULL ? directory_end + 1 : lfirst(cell);

		if (strcmp(name, "sfopt") == 0 || strcmp(name, "sfopt" DLSUFFIX) == 0)
			return true;
	}
	return false;
}

/* The name of the setting that preloads sfopt, or NULL. */
static const char *
preloading_setting(void)
{
	if (lists_sfopt(shared_preload_libraries_string))
		return "shared_preload_libraries";
	return lists_sfopt(session_preload_libraries_string) ? "session_preload_libraries" : NULL;
}

static void
add_row(ReturnSetInfo *result, const char *name, const char *value, const char *description)
{
	Datum values[] = {CStringGetTextDatum(name), CStringGetTextDatum(value), CStringGetTextDatum(description)};
	bool nulls[lengthof(values)] = {false};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* It runs under the definitions of any version, so its three columns can never change. */
Datum
sfopt_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const char *setting = preloading_setting();
	const char *installed = sfopt_installed_version();

	InitMaterializedSRF(fcinfo, 0);
	add_row(result, "version", SFOPT_VERSION, "The version of the loaded library.");
	add_row(result, "installed_version", installed != NULL ? installed : "none",
			sfopt_is_usable() ? "The version of the SQL definitions in this database." :
								"The SQL definitions are not those of the library, so sfopt does nothing.  " SFOPT_VERSION_REMEDY);
	add_row(result, "preloaded", setting != NULL ? "on" : "off",
			setting != NULL ? psprintf("New sessions load sfopt through %s.", setting) :
							  "New sessions gain nothing until sfopt is in shared_preload_libraries or session_preload_libraries.");
	for (const SfoptSwitch *option = sfopt_switches; option->name != NULL; option++)
		add_row(result, option->name, *option->variable ? "on" : "off", option->description);
	return (Datum) 0;
}

/* Called by CREATE EXTENSION. */
Datum
sfopt_advise_preloading(PG_FUNCTION_ARGS)
{
	StringInfoData libraries;
	ListCell *cell;

	if (preloading_setting() != NULL)
		PG_RETURN_VOID();

	initStringInfo(&libraries);
	foreach(cell, libraries_in(session_preload_libraries_string))
		appendStringInfo(&libraries, "%s, ", quote_literal_cstr(lfirst(cell)));

	/* An extension's script shows nothing below a warning. */
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("sfopt is not preloaded, so only this session will use it"),
			errhint("Run: ALTER DATABASE %s SET session_preload_libraries = %s'sfopt';",
					quote_identifier(get_database_name(MyDatabaseId)), libraries.data));
	PG_RETURN_VOID();
}
