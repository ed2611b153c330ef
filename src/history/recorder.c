/*
 * recorder.c
 *	  Following the client's statements through the server's hooks.
 *
 * A statement takes several steps, in one protocol message or in many: analysis,
 * planning, and either the executor's calls or a utility command.  A step is the
 * client's if it is inside no other, and its text is that of the present message.
 * Each is charged the time since the last step or the start of its message, which
 * takes in parsing and waits for locks, and leaves out waits for the client.  So a
 * step that is sure to be followed by another in its message can go unobserved.
 *
 * Only one statement is followed at a time, in static memory.  It is closed when it
 * fails or ends, or when another begins.  If its end leads to a commit it stays open
 * until then, because that can be slow or fail too, unless it was a query that wrote nothing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/backend_status.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "history/history.h"
#include "history/store.h"
#include "hot.h"
#include "insight/operator.h"
#include "version.h"

typedef enum Phase
{
	CLOSED,
	COMPILING,
	RUNNING,
	COMMITTING
} Phase;

typedef struct Blocks
{
	int64 hit;
	int64 read;
	int64 spilled;
} Blocks;

static post_parse_analyze_hook_type previous_analysis SFOPT_HOT_DATA;
static planner_hook_type previous_planner SFOPT_HOT_DATA;
static ExecutorStart_hook_type previous_start SFOPT_HOT_DATA;
static ExecutorRun_hook_type previous_run SFOPT_HOT_DATA;
static ExecutorFinish_hook_type previous_finish SFOPT_HOT_DATA;
static ExecutorEnd_hook_type previous_end SFOPT_HOT_DATA;
static ProcessUtility_hook_type previous_utility;
static emit_log_hook_type previous_log;

static int min_duration SFOPT_HOT_DATA = 100;
static bool has_extension SFOPT_HOT_DATA; /* when the catalogs could last be read */
static bool is_in_step SFOPT_HOT_DATA;

static SfoptExecution current;
static Phase phase SFOPT_HOT_DATA;
static const QueryDesc *executor SFOPT_HOT_DATA; /* of the open statement, until its zones are counted */

/* These outlast the statement. */
static TimestampTz message_start SFOPT_HOT_DATA; /* of its last step */
static int text_end SFOPT_HOT_DATA;				 /* in that message's string */
static Blocks charged_blocks SFOPT_HOT_DATA;

/* Runs the rest of a hook's chain as a step of the open statement. */
#define TAKE_STEP(call) \
	do \
	{ \
		is_in_step = true; \
		PG_TRY(); \
		{ \
			call; \
		} \
		PG_CATCH(); \
		{ \
			current.sqlerrcode = geterrcode(); \
			end_step(); \
			PG_RE_THROW(); \
		} \
		PG_END_TRY(); \
		end_step(); \
	} while (0)

/* A leader's counts take in those of its workers when they finish. */
static Blocks
count_blocks(void)
{
	return (Blocks){pgBufferUsage.shared_blks_hit + pgBufferUsage.local_blks_hit,
					pgBufferUsage.shared_blks_read + pgBufferUsage.local_blks_read, pgBufferUsage.temp_blks_written};
}

static TimestampTz
uncharged_since(void)
{
	return Max(current.end, GetCurrentStatementStartTimestamp());
}

static pg_attribute_hot void
charge(void)
{
	TimestampTz since = uncharged_since();
	Blocks blocks = count_blocks();

	message_start = GetCurrentStatementStartTimestamp();
	current.end = GetCurrentTimestamp();
	current.elapsed += Max(current.end - since, 0);
	current.query_id = pgstat_get_my_query_id();
	if (phase == COMPILING)
		current.compilation = current.elapsed;
	else
	{
		current.blocks_hit += blocks.hit - charged_blocks.hit;
		current.blocks_read += blocks.read - charged_blocks.read;
		current.blocks_spilled += blocks.spilled - charged_blocks.spilled;
	}
	charged_blocks = blocks;
}

static bool
is_same_message(void)
{
	return message_start == GetCurrentStatementStartTimestamp();
}

/* A Sync message has no start of its own. */
static bool
is_committing(void)
{
	return phase == COMMITTING && is_same_message();
}

static void
end_step(void)
{
	is_in_step = false;
	charge();
}

/* A statement that was only prepared is not an execution. */
static pg_attribute_hot void
close_statement(void)
{
	if (phase != CLOSED && min_duration >= 0 &&
		(current.sqlerrcode != 0 || (phase != COMPILING && current.elapsed >= (int64) min_duration * 1000)))
	{
		current.database = MyDatabaseId;
		current.encoding = GetDatabaseEncoding();
		current.pid = MyProcPid;
		sfopt_seal_text(&current.text);
		sfopt_history_add(&current);
	}
	phase = CLOSED;
	executor = NULL;
}

static pg_attribute_hot void
open_statement(SfoptSlice text)
{
	TimestampTz start = uncharged_since();

	close_statement();
	memset(&current, 0, offsetof(SfoptExecution, rewrites) + 1);
	current.message[0] = '\0';
	current.start = current.end = start;
	current.role = GetOuterUserId();
	sfopt_keep_text(&current.text, text);
	charged_blocks = count_blocks();
	phase = COMPILING;
}

static void
end_statement(bool leads_to_commit)
{
	if (leads_to_commit && IsTransactionState())
		phase = COMMITTING;
	else
		close_statement();
}

static bool
is_recording(void)
{
	return min_duration >= 0 && MyBackendType == B_BACKEND && has_extension;
}

/* Deferred triggers and input functions run their statements outside any step, but under other text. */
static pg_attribute_hot bool
is_client_step(const char *source)
{
	if (is_in_step || debug_query_string == NULL || source == NULL || min_duration < 0 ||
		(source != debug_query_string && strcmp(source, debug_query_string) != 0))
		return false;
	if (likely(sfopt_versions_agree))
		has_extension = true;
	else if (IsTransactionState())
		has_extension = sfopt_is_usable();
	return is_recording();
}

static bool
is_compiling(SfoptSlice text)
{
	return phase == COMPILING && sfopt_is_kept_text(&current.text, text);
}

/* Opens a statement, unless it is the one that is being compiled and may_continue. */
static pg_attribute_hot void
follow(const char *source, int location, int length, bool may_continue)
{
	SfoptSlice text = sfopt_statement_text(source, location, length);

	if (!may_continue || !is_compiling(text))
		open_statement(text);
	message_start = GetCurrentStatementStartTimestamp();
	text_end = (int) (text.data - source) + text.length;
}

static pg_attribute_hot bool
note_rewrites(PlanState *node, void *context)
{
	const char *name = IsA(node, CustomScanState) ? sfopt_read_operator(node).sfopt_name : NULL;

	if (name != NULL)
	{
		Size used = strlen(current.rewrites);
		char word[NAMEDATALEN];

		if (used + snprintf(word, sizeof(word), "%s ", name) < sizeof(current.rewrites) && strstr(current.rewrites, word) == NULL)
			strlcat(current.rewrites, word, sizeof(current.rewrites));
	}
	return planstate_tree_walker(node, note_rewrites, context);
}

static bool
note_zones(PlanState *node, void *context)
{
	if (IsA(node, CustomScanState))
	{
		SfoptOperator scan = sfopt_read_operator(node);

		current.zones_total += scan.zones_total;
		current.zones_pruned += scan.zones_pruned;
		current.zones_scanned += scan.zones_scanned;
	}
	return planstate_tree_walker(node, note_zones, context);
}

static void
end_execution(QueryDesc *query)
{
	if (current.rewrites[0] != '\0') /* which spares most statements the walk */
		note_zones(query->planstate, NULL);
	executor = NULL;
}

static bool
is_index_lookup(const PlannedStmt *statement)
{
	return statement->subplans == NIL && (IsA(statement->planTree, IndexScan) || IsA(statement->planTree, IndexOnlyScan));
}

static bool
only_reads(const QueryDesc *query)
{
	return query->operation == CMD_SELECT && !query->plannedstmt->hasModifyingCTE;
}

/* Only a Parse message ends here, and it always allows for parameters. */
static pg_attribute_hot void
after_analysis(ParseState *parser, Query *query, JumbleState *jumble)
{
	if (previous_analysis != NULL)
		previous_analysis(parser, query, jumble);
	if (parser->p_paramref_hook == NULL || !is_client_step(parser->p_sourcetext))
		return;
	follow(parser->p_sourcetext, query->stmt_location, query->stmt_len, false);
	charge();
}

/* Only the Bind message of a write ends here. */
static pg_attribute_hot PlannedStmt *
plan_statement(Query *query, const char *source, int options, ParamListInfo params)
{
	PlannedStmt *plan;

	if ((query->commandType == CMD_SELECT && !query->hasModifyingCTE) || !is_client_step(source))
		return previous_planner(query, source, options, params);
	follow(source, query->stmt_location, query->stmt_len, true);
	TAKE_STEP(plan = previous_planner(query, source, options, params));
	return plan;
}

static pg_attribute_hot void
start_executor(QueryDesc *query, int flags)
{
	if (!is_client_step(query->sourceText))
	{
		previous_start(query, flags);
		if (is_in_step && !(flags & EXEC_FLAG_EXPLAIN_ONLY))
			note_rewrites(query->planstate, NULL);
		return;
	}
	follow(query->sourceText, query->plannedstmt->stmt_location, query->plannedstmt->stmt_len, true);
	previous_start(query, flags);
	charge();
	if (!is_index_lookup(query->plannedstmt))
		note_rewrites(query->planstate, NULL);
	executor = query;
}

/*
 * A query that only reads ends with its last row, since its portal can stay until the
 * transaction ends.  What a commit runs is a cursor WITH HOLD, under the text of its DECLARE.
 */
static pg_attribute_hot void
run_executor(SFOPT_EXECUTOR_RUN_PARAMETERS)
{
	if (query != executor || is_in_step)
	{
		if (!is_client_step(query->sourceText) || is_committing())
		{
			previous_run(SFOPT_EXECUTOR_RUN_ARGUMENTS);
			return;
		}
		follow(query->sourceText, query->plannedstmt->stmt_location, query->plannedstmt->stmt_len, false);
		note_rewrites(query->planstate, NULL);
		executor = query;
	}
	phase = RUNNING;
	TAKE_STEP(previous_run(SFOPT_EXECUTOR_RUN_ARGUMENTS));
	current.rows += (int64) query->estate->es_processed;
	if (only_reads(query) && (count == 0 || query->estate->es_processed < count))
	{
		end_execution(query);
		end_statement(TransactionIdIsValid(GetTopTransactionIdIfAny()) && !IsTransactionBlock());
	}
}

static pg_attribute_hot void
finish_executor(QueryDesc *query)
{
	if (query != executor || is_in_step || phase != RUNNING || only_reads(query))
	{
		previous_finish(query);
		return;
	}
	TAKE_STEP(previous_finish(query));
	end_execution(query);
	end_statement(!IsTransactionBlock());
}

static pg_attribute_hot void
end_executor(QueryDesc *query)
{
	if (query == executor)
		end_execution(query);
	else if (is_in_step)
		note_zones(query->planstate, NULL);
	previous_end(query);
}

/* A procedure that commits or rolls back may free the statement, so it is not read afterwards. */
static void
run_utility(PlannedStmt *statement, const char *source, bool read_only, ProcessUtilityContext context,
			ParamListInfo params, QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	const TransactionStmt *control = IsA(statement->utilityStmt, TransactionStmt) ? (TransactionStmt *) statement->utilityStmt : NULL;
	bool asks_for_commit = control != NULL && (control->kind == TRANS_STMT_COMMIT || control->kind == TRANS_STMT_PREPARE);

	if (!is_client_step(source))
	{
		previous_utility(statement, source, read_only, context, params, environment, receiver, completion);
		return;
	}
	follow(source, statement->stmt_location, statement->stmt_len, true);
	phase = RUNNING;
	TAKE_STEP(previous_utility(statement, source, read_only, context, params, environment, receiver, completion));
	current.rows = completion != NULL ? (int64) completion->nprocessed : 0;
	end_statement(asks_for_commit || !IsTransactionBlock());
}

/* Without a query string, the commit is for a Sync message, and the time before that may have been the client's. */
static pg_attribute_hot void
at_transaction_event(XactEvent event, void *arg)
{
	static bool has_looked SFOPT_HOT_DATA;

	/* The transaction that starts a session, so that a syntax error can be its first statement. */
	if (event == XACT_EVENT_PRE_COMMIT && !has_looked && MyBackendType == B_BACKEND && OidIsValid(MyDatabaseId))
	{
		has_looked = true;
		has_extension = sfopt_is_usable();
	}
	if (is_in_step || (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT))
		return;
	if (debug_query_string != NULL && is_committing())
		charge();
	close_statement();
}

/* Makes the statement that an error belongs to the open one.  False if it belongs to none. */
static bool
find_failed_statement(void)
{
	SfoptSlice text;

	if (debug_query_string == NULL)
		return is_committing();
	if (is_in_step || (phase != CLOSED && is_same_message()))
		return true;

	/* No step has told where the statement ends, so it runs to the end of the string. */
	text = sfopt_statement_text(debug_query_string, is_same_message() ? (int) strnlen(debug_query_string, text_end) : 0, 0);
	if (text.length == 0)
		text = sfopt_statement_text(debug_query_string, 0, 0);
	if (!is_compiling(text))
		open_statement(text);
	return true;
}

/* A message can quote any part of the query string. */
static void
note_error(const ErrorData *error)
{
	SfoptSlice source = debug_query_string != NULL ? sfopt_statement_text(debug_query_string, 0, 0) : (SfoptSlice){current.text.data, current.text.length};

	current.sqlerrcode = error->sqlerrcode;
	if (error->message != NULL && sfopt_length_before_secret(source) == source.length)
		strlcpy(current.message, error->message,
				pg_mbcliplen(error->message, (int) strnlen(error->message, 2 * sizeof(current.message)), sizeof(current.message) - 1) + 1);
	charge();
	close_statement();
}

/* The only hook that hears of errors in parsing.  An error that a function catches never comes here. */
static void
before_logging(ErrorData *error)
{
	if ((error->elevel == FATAL || (error->elevel == ERROR && !is_in_step)) && is_recording() && find_failed_statement())
		note_error(error);
	if (previous_log != NULL)
		previous_log(error);
}

void
sfopt_history_note_cache_hit(void)
{
	current.from_cache |= phase != CLOSED;
}

void
sfopt_history_init(void)
{
	DefineCustomIntVariable("sfopt.history_min_duration", "Sets the time from which a statement enters the query history.",
							"Failed statements enter it however fast they are.  -1 turns the history off.",
							&min_duration, min_duration, -1, INT_MAX, PGC_SUSET, GUC_UNIT_MS, NULL, NULL, NULL);
	if (!sfopt_history_reserve())
		return;

	previous_analysis = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
	previous_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = plan_statement;
	previous_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = start_executor;
	previous_run = ExecutorRun_hook != NULL ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run_executor;
	previous_finish = ExecutorFinish_hook != NULL ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = finish_executor;
	previous_end = ExecutorEnd_hook != NULL ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = end_executor;
	previous_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = run_utility;
	previous_log = emit_log_hook;
	emit_log_hook = before_logging;
	RegisterXactCallback(at_transaction_event, NULL);
}
