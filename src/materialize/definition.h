/*
 * definition.h
 *	  What the query of a materialization reads, and whether it can be followed.
 */
#ifndef SFOPT_MATERIALIZE_DEFINITION_H
#define SFOPT_MATERIALIZE_DEFINITION_H

#include "materialize/step.h"

typedef struct SfoptSourceTable
{
	Oid table;
	List *columns;		 /* an IntList of the attribute numbers that are logged */
	List *members;		 /* its OID, then those of all its partitions or children */
	bool has_extra_rows; /* the log has rows of children that the query leaves out */

	/* Set when the log is read. */
	EphemeralNamedRelation changes; /* every row that came or went; NULL if none did */
	bool insert_only;
} SfoptSourceTable;

typedef struct SfoptDefinition
{
	Query *query;		  /* rewritten */
	Query *flat;		  /* for incremental refreshes: the same without CTEs and join aliases */
	List *sources;		  /* NIL if they cannot be followed */
	bool is_followed;	  /* the result changes only if they do */
	const char *obstacle; /* why it cannot be refreshed incrementally, or NULL */
	uint64 fingerprint;
} SfoptDefinition;

extern SfoptDefinition *sfopt_read_definition(const SfoptStep *step);
extern List *sfopt_table_references(Query *flat);
extern SfoptSourceTable *sfopt_find_source(const SfoptDefinition *definition, Oid table);

#endif
