/*
 * examine.h
 *	  Whether the result of a query can be cached, and what it depends on.
 */
#ifndef SFOPT_CACHE_EXAMINE_H
#define SFOPT_CACHE_EXAMINE_H

#include "nodes/plannodes.h"

#include "planner/findings.h"

/* Starts as zeros. */
typedef struct SfoptExamination
{
	SfoptReason reason; /* why it cannot be cached; the rest is then incomplete */
	List *trees;		/* the query, and whatever else says what it means */
	List *relations;	/* tables, views and composite types, with repeats */
	List *params;
	List *session_values;

	/* For examine.c and functions.c. */
	Size printed_bytes;
	bool reads_table;
	bool prints_values;		   /* of any type, through its output function */
	bool has_unprintable_type; /* whose text depends on more than the key */
	int depth;				   /* in the bodies of functions */
	List *seen_types;
	List *seen_functions;
	Node *call; /* the node whose functions are being examined */
} SfoptExamination;

extern void sfopt_examine_query(Query *query, SfoptExamination *examination);
extern void sfopt_examine_plan(const PlannedStmt *statement, SfoptExamination *examination);
extern bool sfopt_has_foreign_scan(const PlannedStmt *statement);
extern bool sfopt_has_unsteady_text(Oid type);

/* These return true, as a walker does to stop, once there is a reason. */
extern bool sfopt_examine_node(Node *node, SfoptExamination *examination);
extern bool sfopt_examine_function(Oid function, void *context);

#define sfopt_refuse(examination, why, remedy) ((examination)->reason = sfopt_decline(why, remedy), true)

#endif
