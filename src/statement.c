/*
 * statement.c
 *	  Planning and running a statement that a function was given as text.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "compat.h"
#include "statement.h"

/* Makes an error's position refer to the text, and not to the query that passed it in. */
static void
point_into_text(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
	}
}

RawStmt *
sfopt_parse_statement(const char *sql)
{
	ErrorContextCallback context = {error_context_stack, point_into_text, unconstify(char *, sql)};
	List *statements;

	error_context_stack = &context;
	statements = pg_parse_query(sql);
	error_context_stack = context.previous;
	if (list_length(statements) != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("expected one statement, but found %d", list_length(statements)));
	return linitial(statements);
}

/* A statement as written, before views and rules apply.  Of CREATE TABLE AS and DECLARE, it is the query inside. */
Query *
sfopt_read_statement(const char *sql, bool allows_parameters)
{
	ErrorContextCallback context = {error_context_stack, point_into_text, unconstify(char *, sql)};
	RawStmt *statement = sfopt_parse_statement(sql);
	Oid *types = NULL;
	int ntypes = 0;
	Query *query = NULL;

	error_context_stack = &context;
	query = allows_parameters ? parse_analyze_varparams(statement, sql, &types, &ntypes, NULL) :
								parse_analyze_fixedparams(statement, sql, NULL, 0, NULL);
	error_context_stack = context.previous;

	if (query->commandType == CMD_UTILITY)
		query = UtilityContainsQuery(query->utilityStmt);
	if (query == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a statement of kind %s has no plan", CreateCommandName(statement->stmt)));
	return query;
}

/* The one query that a statement comes to. */
Query *
sfopt_analyze_statement(const char *sql, bool allows_parameters)
{
	List *queries = QueryRewrite(sfopt_read_statement(sql, allows_parameters));

	if (list_length(queries) != 1 || linitial_node(Query, queries)->commandType == CMD_UTILITY)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("rules turn the statement into something other than one query"));
	return linitial(queries);
}

static bool
find_parameter(Node *node, ParamKind *kind)
{
	if (node != NULL && IsA(node, Param))
		return ((Param *) node)->paramkind == *kind;
	return node != NULL && IsA(node, Query) ? query_tree_walker((Query *) node, find_parameter, kind, 0) :
											  expression_tree_walker(node, find_parameter, kind);
}

/* In a query or an expression. */
bool
sfopt_has_parameter(Node *node, ParamKind kind)
{
	return find_parameter(node, &kind);
}

/* Also checks the caller's privileges, and sets findings to the SfoptFindings of the matchers. */
PlannedStmt *
sfopt_plan_statement(const Query *query, const char *sql, List **findings)
{
	List **outer_findings = sfopt_findings;
	PlannedStmt *plan;

	*findings = NIL;
	sfopt_findings = findings;
	PG_TRY();
	{
		plan = pg_plan_query(copyObject(unconstify(Query *, query)), sql, CURSOR_OPT_PARALLEL_OK, NULL);
	}
	PG_FINALLY();
	{
		sfopt_findings = outer_findings;
	}
	PG_END_TRY();
	sfopt_check_permissions(plan);
	return plan;
}

/* Runs a plan to its end under the active snapshot.  Its state lasts until sfopt_end_statement(). */
QueryDesc *
sfopt_run_statement(PlannedStmt *plan, const char *sql, DestReceiver *receiver, QueryEnvironment *environment)
{
	QueryDesc *run = CreateQueryDesc(plan, sql, GetActiveSnapshot(), InvalidSnapshot, receiver, NULL, environment, 0);

	ExecutorStart(run, 0);
	sfopt_executor_run(run);
	ExecutorFinish(run);
	return run;
}

void
sfopt_end_statement(QueryDesc *run)
{
	ExecutorEnd(run);
	FreeQueryDesc(run);
}

/* Runs a parsed command as if the caller had typed it. */
void
sfopt_run_utility(Node *statement, const char *sql)
{
	ErrorContextCallback context = {error_context_stack, point_into_text, unconstify(char *, sql)};
	PlannedStmt *plan = makeNode(PlannedStmt);

	plan->commandType = CMD_UTILITY;
	plan->utilityStmt = statement;
	plan->stmt_location = -1;
	error_context_stack = &context;
	ProcessUtility(plan, sql, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	error_context_stack = context.previous;
	CommandCounterIncrement();
}

/* From a list of String nodes. */
Datum
sfopt_text_array(List *strings)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, strings)
		accumArrayResult(array, CStringGetTextDatum(strVal(lfirst(cell))), false, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

NullableDatum
sfopt_nullable_text(const char *text)
{
	return (NullableDatum){text != NULL ? CStringGetTextDatum(text) : 0, text == NULL};
}

/* Adds a row to the result of a function that has called InitMaterializedSRF(). */
void
sfopt_return_row(ReturnSetInfo *result, const NullableDatum *columns, int count)
{
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];

	if (count != result->setDesc->natts)
		elog(ERROR, "the function is declared with %d columns, and the library has %d", result->setDesc->natts, count);
	for (int i = 0; i < count; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull;
	}
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}
