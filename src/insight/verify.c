/*
 * verify.c
 *	  sfopt.verify(): running a query with and without sfopt, and comparing.
 *
 * Rows are compared as text, which tells 1.0 from 1.00 and needs no equality
 * operator.  Both answers are sorted, on disk if need be, and merged.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "access.h"
#include "compat.h"
#include "direct/direct.h"
#include "kernel/stock.h"
#include "planner/delegation.h"
#include "planner/scans.h"
#include "statement.h"
#include "version.h"

#define MAX_SHOWN_ROWS 20

typedef struct Answer
{
	double milliseconds;
	List *findings;
	bool is_remote;
	int64 nrows;
	uint64 order; /* a hash of the ORDER BY columns, row after row */
	Tuplesortstate *rows;
	List *unmatched; /* the first that the other answer lacks */
} Answer;

/* Why two answers may both be right. */
typedef struct Freedoms
{
	List *ties;
	bool float_sums;
} Freedoms;

/* The text of a row as a record would print.  Adds the columns that order it to a hash. */
static Datum
row_text(const Query *query, TupleTableSlot *slot, FmgrInfo *record_output, uint64 *order)
{
	ListCell *cell;

	foreach(cell, query->sortClause)
	{
		const TargetEntry *key = get_sortgroupclause_tle(lfirst(cell), query->targetList);
		bool isnull = true;
		Datum value = key->resjunk ? 0 : slot_getattr(slot, key->resno, &isnull);
		TypeCacheEntry *type = lookup_type_cache(exprType((Node *) key->expr), TYPECACHE_HASH_PROC_FINFO);

		*order = hash_combine64(*order, isnull || !OidIsValid(type->hash_proc) ?
											0 :
											DatumGetUInt32(FunctionCall1Coll(&type->hash_proc_finfo, exprCollation((Node *) key->expr), value)));
	}
	return CStringGetTextDatum(OutputFunctionCall(record_output, ExecFetchSlotHeapTupleDatum(slot)));
}

static void
sort_rows(const Query *query, Tuplestorestate *store, TupleDesc descriptor, Answer *answer)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(BlessTupleDesc(descriptor), &TTSOpsMinimalTuple);
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt verify row", ALLOCSET_DEFAULT_SIZES);
	FmgrInfo record_output;

	fmgr_info(F_RECORD_OUT, &record_output);
	answer->rows = tuplesort_begin_datum(TEXTOID, TextLessOperator, C_COLLATION_OID, false, work_mem, NULL, TUPLESORT_NONE);
	for (; tuplestore_gettupleslot(store, true, false, slot); answer->nrows++)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		CHECK_FOR_INTERRUPTS();
		tuplesort_putdatum(answer->rows, row_text(query, slot, &record_output, &answer->order), false);
		MemoryContextReset(MemoryContextSwitchTo(caller));
	}
	tuplesort_performsort(answer->rows);
	ExecDropSingleTupleTableSlot(slot);
}

static bool
is_remote_scan(const Plan *plan)
{
	return IsA(plan, ForeignScan) || sfopt_is_delegated_scan(plan);
}

/* The time covers planning and running. */
static Answer
get_answer(const Query *query, const char *sql, bool with_sfopt)
{
	Tuplestorestate *store = tuplestore_begin_heap(false, false, work_mem);
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);
	int settings = NewGUCNestLevel();
	Answer answer = {0};
	TupleDesc descriptor;
	QueryDesc *run;
	instr_time start;
	instr_time end;

	sfopt_set_for_now("sfopt.enabled", with_sfopt ? "on" : "off");
	sfopt_set_for_now("sfopt.use_cached_result", "off");
	SetTuplestoreDestReceiverParams(receiver, store, CurrentMemoryContext, false, NULL, NULL);
	INSTR_TIME_SET_CURRENT(start);
	run = sfopt_run_statement(sfopt_plan_statement(query, sql, &answer.findings), sql, receiver, NULL);
	descriptor = CreateTupleDescCopy(run->tupDesc);
	answer.is_remote = sfopt_has_node(run->plannedstmt, is_remote_scan);
	sfopt_end_statement(run);
	INSTR_TIME_SET_CURRENT(end);
	INSTR_TIME_SUBTRACT(end, start);
	answer.milliseconds = INSTR_TIME_GET_MILLISEC(end);

	sfopt_set_for_now("extra_float_digits", "1");
	sort_rows(query, store, descriptor, &answer);
	AtEOXact_GUC(true, settings);
	tuplestore_end(store);
	return answer;
}

/* Frees the row before it.  NULL at the end. */
static char *
next_text(Answer *answer, char *previous)
{
	Datum value;
	bool isnull;
	char *sql;

	CHECK_FOR_INTERRUPTS();
	if (previous != NULL)
		pfree(previous);
	if (!tuplesort_getdatum(answer->rows, true, true, &value, &isnull, NULL))
		return NULL;
	sql = TextDatumGetCString(value);
	pfree(DatumGetPointer(value));
	return sql;
}

static void
find_unmatched(Answer answers[2])
{
	char *rows[2] = {next_text(&answers[0], NULL), next_text(&answers[1], NULL)};

	while (rows[0] != NULL || rows[1] != NULL)
	{
		int order = rows[0] == NULL ? 1 : rows[1] == NULL ? -1 :
															strcmp(rows[0], rows[1]);
		int side = order > 0;

		if (order == 0)
			rows[1] = next_text(&answers[1], rows[1]);
		else if (list_length(answers[side].unmatched) < MAX_SHOWN_ROWS)
			answers[side].unmatched = lappend(answers[side].unmatched, makeString(pstrdup(rows[side])));
		rows[side] = next_text(&answers[side], rows[side]);
	}
	tuplesort_end(answers[0].rows);
	tuplesort_end(answers[1].rows);
}

static void
allow_ties(Freedoms *freedoms, const char *construct)
{
	freedoms->ties = list_append_unique(freedoms->ties, makeString(pstrdup(construct)));
}

/* An aggregate that makes a string, an array or a document shows the order of its input. */
static void
examine_aggregate(const Aggref *aggref, Freedoms *freedoms)
{
	FormData_pg_aggregate form = sfopt_aggregate_form(aggref->aggfnoid);
	const SfoptDirect *direct = sfopt_find_direct(form.aggtransfn);
	bool combines = aggref->aggkind == AGGKIND_NORMAL && !OidIsValid(form.aggsortop);
	bool collects = aggref->aggtype != NUMERICOID && get_typlen(aggref->aggtype) == -1;

	if (direct != NULL ? direct->kind == SFOPT_DIRECT_KERNEL && list_length(aggref->args) > 1 : combines && collects)
		allow_ties(freedoms, get_func_name(aggref->aggfnoid));
	freedoms->float_sums |= combines && (aggref->aggtype == FLOAT4OID || aggref->aggtype == FLOAT8OID);
}

static bool
find_freedoms(Node *node, Freedoms *freedoms)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		if (((Query *) node)->hasDistinctOn)
			allow_ties(freedoms, "DISTINCT ON");
		if (((Query *) node)->limitCount != NULL || ((Query *) node)->limitOffset != NULL)
			allow_ties(freedoms, "LIMIT");
		return query_tree_walker((Query *) node, find_freedoms, freedoms, 0);
	}
	if (IsA(node, WindowFunc) && !((WindowFunc *) node)->winagg && ((WindowFunc *) node)->winfnoid != F_RANK_ &&
		((WindowFunc *) node)->winfnoid != F_DENSE_RANK_)
		allow_ties(freedoms, get_func_name(((WindowFunc *) node)->winfnoid));
	if (IsA(node, Aggref))
		examine_aggregate((Aggref *) node, freedoms);
	return expression_tree_walker(node, find_freedoms, freedoms);
}

static char *
explain_difference(Query *query, bool same_rows, bool is_remote)
{
	Freedoms freedoms = {0};
	StringInfoData note;
	ListCell *cell;

	initStringInfo(&note);
	find_freedoms((Node *) query, &freedoms);
	if (contain_volatile_functions((Node *) query))
		appendStringInfoString(&note, " The query calls a volatile function, so no two runs need agree.");
	if (is_remote)
		appendStringInfoString(&note, " Rows on other servers can change between the runs.");
	foreach(cell, freedoms.ties)
		appendStringInfo(&note, "%s%s", foreach_current_index(cell) == 0 ? " Several answers are legal if rows tie for " : " or ", strVal(lfirst(cell)));
	if (freedoms.ties != NIL)
		appendStringInfoString(&note, "; end each ordering with a unique column to rule that out.");
	if (freedoms.float_sums)
		appendStringInfoString(&note, " The last digits of a floating-point sum depend on the order of its terms.");
	return psprintf("%s%s", same_rows ? "The rows come in another order." : "The rows differ.",
					note.len > 0 ? note.data : " Unless values that are equal print differently, this is a fault in sfopt.");
}

static List *
used_patterns(List *findings)
{
	List *patterns = NIL;
	ListCell *cell;

	foreach(cell, findings)
		if (((SfoptFinding *) lfirst(cell))->used)
			patterns = list_append_unique(patterns, makeString(pstrdup(((SfoptFinding *) lfirst(cell))->pattern)));
	return patterns;
}

static Datum
report(FunctionCallInfo fcinfo, Query *query, const Answer *stock, const Answer *sfopt)
{
	bool same_rows = stock->unmatched == NIL && sfopt->unmatched == NIL;
	bool same = same_rows && stock->order == sfopt->order;
	const char *caveat = sfopt->is_remote ? "Other servers keep their own sfopt.enabled, so their part was not compared." : NULL;
	const char *note = same ? caveat : explain_difference(query, same_rows, sfopt->is_remote);
	Datum values[] = {BoolGetDatum(same), sfopt_text_array(used_patterns(sfopt->findings)),
					  Float8GetDatum(stock->milliseconds), Float8GetDatum(sfopt->milliseconds),
					  Int64GetDatum(stock->nrows), Int64GetDatum(sfopt->nrows),
					  sfopt_text_array(stock->unmatched), sfopt_text_array(sfopt->unmatched),
					  note != NULL ? CStringGetTextDatum(note) : 0};
	bool nulls[lengthof(values)] = {[lengthof(values) - 1] = note == NULL};
	TupleDesc descriptor;

	get_call_result_type(fcinfo, NULL, &descriptor);
	return HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls));
}

/* sfopt goes first, so that a cold cache never flatters it. */
SFOPT_FUNCTION(sfopt_verify)
{
	const char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Query *query = sfopt_analyze_statement(sql, false);
	bool was_read_only = XactReadOnly;
	Answer answers[2];

	if (query->commandType != CMD_SELECT || query->hasModifyingCTE || query->rowMarks != NIL)
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION), errmsg("cannot verify a statement that changes or locks rows"),
				errhint("Verify its SELECT alone."));

	/* After an error, the abort puts this back. */
	XactReadOnly = true;
	PushCopiedSnapshot(GetActiveSnapshot());
	answers[1] = get_answer(query, sql, true);
	answers[0] = get_answer(query, sql, false);
	PopActiveSnapshot();
	XactReadOnly = was_read_only;
	find_unmatched(answers);
	return report(fcinfo, query, &answers[0], &answers[1]);
}
