/*
 * statement.h
 *	  Planning and running a statement that a function was given as text.
 */
#ifndef SFOPT_STATEMENT_H
#define SFOPT_STATEMENT_H

#include "executor/execdesc.h"

#include "planner/findings.h"

extern RawStmt *sfopt_parse_statement(const char *sql);
extern Query *sfopt_read_statement(const char *sql, bool allows_parameters);
extern Query *sfopt_analyze_statement(const char *sql, bool allows_parameters);
extern bool sfopt_has_parameter(Node *node, ParamKind kind);
extern PlannedStmt *sfopt_plan_statement(const Query *query, const char *sql, List **findings);
extern QueryDesc *sfopt_run_statement(PlannedStmt *plan, const char *sql, DestReceiver *receiver, QueryEnvironment *environment);
extern void sfopt_run_utility(Node *statement, const char *sql);
extern void sfopt_end_statement(QueryDesc *run);
extern Datum sfopt_text_array(List *strings);
extern NullableDatum sfopt_nullable_text(const char *text);
extern void sfopt_return_row(ReturnSetInfo *result, const NullableDatum *columns, int count);

#endif
