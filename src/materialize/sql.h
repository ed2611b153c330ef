/*
 * sql.h
 *	  The workspace of a refresh, and sfopt's own tables.
 */
#ifndef SFOPT_MATERIALIZE_SQL_H
#define SFOPT_MATERIALIZE_SQL_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "compat.h"
#include "execute.h"

/* Statements that share a snapshot, and sets of rows that they can read by name. */
typedef struct SfoptWorkspace
{
	Snapshot snapshot;
	QueryEnvironment *environment;
	List *sets; /* of EphemeralNamedRelation */
} SfoptWorkspace;

extern SfoptWorkspace *sfopt_workspace_create(Snapshot snapshot);
extern SfoptRows sfopt_workspace_execute(const SfoptWorkspace *workspace, const char *sql, List *arguments);
extern EphemeralNamedRelation sfopt_workspace_add(SfoptWorkspace *workspace, TupleDesc descriptor);
extern EphemeralNamedRelation sfopt_workspace_run(SfoptWorkspace *workspace, Query *query, EphemeralNamedRelation set);
extern void sfopt_workspace_forget(SfoptWorkspace *workspace, int kept);
extern void sfopt_workspace_release(SfoptWorkspace *workspace, int kept);

extern SfoptRows sfopt_execute_on_catalog(const char *sql, List *arguments);
extern Oid sfopt_relation_owner(Oid relation);
extern bool sfopt_is_empty(Oid table);
extern Oid sfopt_catalog_relation(const char *name);

#endif
