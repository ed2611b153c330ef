/*
 * profile.h
 *	  Running a statement, undoing it, and telling what each of its nodes did.
 */
#ifndef SFOPT_PROFILE_H
#define SFOPT_PROFILE_H

#include "utils/jsonb.h"

#include "insight/operator.h"

typedef struct SfoptProfileNode SfoptProfileNode;
struct SfoptProfileNode
{
	int id; /* from 1, in the order of EXPLAIN */
	SfoptProfileNode *parent;
	List *inputs; /* its children, without subplans */
	const Plan *plan;
	const char *name;
	const char *relation; /* the table, index, CTE or function that it reads, or NULL */
	Jsonb *attributes;	  /* what EXPLAIN ANALYZE says of it */

	SfoptOperator total;
	SfoptEffort own;
	double input_rows;
};

typedef struct SfoptProfile
{
	const Query *query;
	const char *sql;
	PlannedStmt *plan;
	List *nodes;   /* in the order of their ids */
	bool took_xid; /* as it does if a function writes */
} SfoptProfile;

extern PlannedStmt *sfopt_begin_trial(const Query *query, const char *sql);
extern SfoptProfile *sfopt_run_profile(const Query *query, const char *sql);
extern char *sfopt_profile_attribute(const SfoptProfileNode *node, const char *name);
extern Oid sfopt_scanned_table(const SfoptProfile *profile, const Plan *plan);

#endif
