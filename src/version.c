/*
 * version.c
 *	  Whether this library and the database's SQL definitions belong together.
 *
 * They differ from the installation of a new package until ALTER EXTENSION UPDATE,
 * and after that in each process that loaded the old library.  Hooks and workers
 * then do nothing, and functions raise an error.  What a user's own command can
 * set off keeps working: a zone map has a format version of its own, and the
 * triggers of materializations keep to what materialize.sql promises.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "hot.h"
#include "version.h"

bool sfopt_versions_agree SFOPT_HOT_DATA = false;

static bool known_absent = false;
static bool is_inherited; /* from the postmaster, as in every other process */

/* NULL if the extension is not created in this database.  This reads a catalog. */
char *
sfopt_installed_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("sfopt"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	if ((tuple = systable_getnext(scan)) != NULL)
		version = TextDatumGetCString(heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version;
}

/* Does this database have the extension, in the version of this library?  Cheap enough for every statement. */
bool
sfopt_is_usable(void)
{
	if (!sfopt_versions_agree && !known_absent)
	{
		const char *version = sfopt_installed_version();

		known_absent = version == NULL;
		sfopt_versions_agree = version != NULL && strcmp(version, SFOPT_VERSION) == 0;
	}
	return sfopt_versions_agree;
}

void
sfopt_check_usable(void)
{
	const char *version;

	if (sfopt_is_usable())
		return;
	if ((version = sfopt_installed_version()) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errmsg("extension \"sfopt\" is not created in this database"));
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("sfopt's library has version %s, but its SQL definitions have version %s", SFOPT_VERSION, version),
			errhint(SFOPT_VERSION_REMEDY));
}

/* Call before reading what a leader has planned or shared.  A worker that loads the library anew may find a newer one. */
void
sfopt_check_worker(void)
{
	if (MyBgworkerEntry != NULL && !is_inherited)
		sfopt_check_usable();
}

static void
forget_version(Datum arg, int cache, uint32 hash)
{
	sfopt_versions_agree = known_absent = false;
}

/* Not every minor release announces changes of pg_extension, but an update that matters changes a function or a column. */
void
sfopt_version_init(void)
{
	is_inherited = process_shared_preload_libraries_in_progress;
	CacheRegisterSyscacheCallback(PROCOID, forget_version, 0);
	CacheRegisterSyscacheCallback(ATTNUM, forget_version, 0);
}
