/*
 * locks.c
 *	  Locking so that background work gives way.  Other processes wait as usual.
 *
 * The victim of a deadlock is whoever looks for one at the wrong moment, and Citus
 * looks at any moment.  So a worker must be in no cycle, however briefly.  It waits
 * only for the first lock of a transaction, when nobody can be waiting for it.  It
 * takes the others before the server's code asks for them, and only if they are
 * free.  Otherwise it fails, and the scheduler's next round tries again.
 *
 * What a function locks, or which rows are locked, is not known beforehand.  In
 * those waits the worker is quicker than the others, both to look and to give up.
 */
#include "postgres.h"

#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "access.h"
#include "scheduler/locks.h"

bool sfopt_gives_way = false;

/*
 * A cycle that the worker closes it finds at once.  One that another process closes
 * it has left before that one looks.  A mere wait, as to extend a table, gets some time.
 */
void
sfopt_begin_giving_way(void)
{
	sfopt_gives_way = true;
	SetConfigOption("lock_timeout", psprintf("%d", Max(1, DeadlockTimeout / 4)), PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("deadlock_timeout", "1", PGC_SUSET, PGC_S_OVERRIDE);

	/* It would now log every wait. */
	SetConfigOption("log_lock_waits", "off", PGC_SUSET, PGC_S_OVERRIDE);
}

/* Such an error is no failure of the task.  It must end the transaction, for the locks to go. */
bool
sfopt_has_given_way(const ErrorData *error)
{
	return sfopt_gives_way && (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE || error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED);
}

/* Waits, also in a worker.  The transaction must have no lock yet, and no snapshot, for which CREATE INDEX CONCURRENTLY would wait. */
void
sfopt_take_first_lock(Oid relation, LOCKMODE mode)
{
	int settings = NewGUCNestLevel();

	if (sfopt_gives_way)
		sfopt_set_for_now("lock_timeout", "0");
	InvalidateCatalogSnapshot();
	LockRelationOid(relation, mode);
	AtEOXact_GUC(false, settings);
}

/* Only a worker is refused. */
bool
sfopt_try_lock_relation(Oid relation, LOCKMODE mode)
{
	if (sfopt_gives_way)
		return ConditionalLockRelationOid(relation, mode);
	LockRelationOid(relation, mode);
	return true;
}

void
sfopt_lock_relation(Oid relation, LOCKMODE mode)
{
	const char *name;

	if (sfopt_try_lock_relation(relation, mode))
		return;
	name = get_rel_name(relation);
	ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			name != NULL ? errmsg("could not obtain lock on relation \"%s\"", name) : errmsg("could not obtain lock on relation %u", relation));
}

void
sfopt_lock_object(Oid catalog, Oid object, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, catalog, object, 0);
	if (LockAcquire(&tag, mode, false, sfopt_gives_way) == LOCKACQUIRE_NOT_AVAIL)
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("could not obtain lock on object %u of \"%s\"", object, get_rel_name(catalog)));
	AcceptInvalidationMessages();
}

/* Call before reading the extension's tables, which DROP EXTENSION locks in an order of its own. */
void
sfopt_hold_extension(void)
{
	if (sfopt_gives_way)
		sfopt_lock_object(ExtensionRelationId, get_extension_oid("sfopt", false), AccessShareLock);
}
