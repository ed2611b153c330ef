/*
 * skip_scan.c
 *	  SfoptSkipScan, which reads the first rows of each key from a B-tree.
 *
 * One descent finds the next prefix, without a look at the heap, so it may be
 * that of dead rows only.  Another starts at the best end of that prefix's
 * entries, and goes on until enough rows are visible and pass the filter.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/nbtree.h"
#include "access/relscan.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "dedup/skip.h"
#include "version.h"

typedef struct SkipScan
{
	CustomScanState css;
	Relation index;
	TupleTableSlot *row;
	int nprefix;
	int nsort;
	ScanDirection direction;
	bool moves_nulls;
	int limit;
	bool keeps_ties;
	bool dense;

	/* For each prefix column, keys that find the same value and a later one. */
	ScanKey same;
	ScanKey later;
	int nconditions;
	ScanKey conditions;
	List *comparands;
	ExprContext *comparand_context;

	/* A scan cannot change its number of keys, so there is one for each number. */
	int max_keys;
	ScanKey keys;
	IndexScanDesc *scans;

	bool finished;
	IndexTuple prefix;	  /* an entry that has the current prefix; NULL at the start */
	IndexScanDesc reader; /* of its entries; NULL between prefixes */
	bool is_second_part;  /* NULLs that are moved are read apart from the other entries */
	IndexTuple last;	  /* the entry of the last row returned for it */
	int count;
} SkipScan;

static void
set_null_key(ScanKey key, int column, bool isnull)
{
	ScanKeyEntryInitialize(key, SK_ISNULL | (isnull ? SK_SEARCHNULL : SK_SEARCHNOTNULL), (AttrNumber) (column + 1), InvalidStrategy,
						   InvalidOid, InvalidOid, InvalidOid, (Datum) 0);
}

static Datum
entry_value(const SkipScan *skip, IndexTuple entry, int column, bool *isnull)
{
	Assert(entry != NULL);
	return index_getattr(entry, column + 1, RelationGetDescr(skip->index), isnull);
}

static void
keep_entry(IndexTuple *kept, IndexTuple entry)
{
	if (*kept != NULL)
		pfree(*kept);
	*kept = entry != NULL ? CopyIndexTuple(entry) : NULL;
}

/* Starts a scan of the entries that share the prefix before a column, and pass the conditions and a key, if any, on that column. */
static IndexScanDesc
start_scan(SkipScan *skip, int column, const ScanKeyData *key)
{
	EState *estate = skip->css.ss.ps.state;
	int nkeys = 0;
	IndexScanDesc *scan;

	for (int i = 0, condition = 0; i <= column; i++)
	{
		bool isnull;

		for (; condition < skip->nconditions && skip->conditions[condition].sk_attno == i + 1; condition++)
			skip->keys[nkeys++] = skip->conditions[condition];
		if (i == column)
			break;
		skip->keys[nkeys] = skip->same[i];
		skip->keys[nkeys].sk_argument = entry_value(skip, skip->prefix, i, &isnull);
		if (isnull)
			set_null_key(&skip->keys[nkeys], i, true);
		nkeys++;
	}
	if (key != NULL)
		skip->keys[nkeys++] = *key;

	scan = &skip->scans[nkeys];
	if (*scan == NULL)
	{
		*scan = sfopt_index_beginscan(skip->css.ss.ss_currentRelation, skip->index, estate->es_snapshot, nkeys);
		(*scan)->xs_want_itup = true;
	}
	index_rescan(*scan, skip->keys, nkeys, NULL, 0);
	return *scan;
}

/* Takes the prefix from the first entry of such a scan, if there is one. */
static bool
seek(SkipScan *skip, int column, const ScanKeyData *key)
{
	IndexScanDesc scan = start_scan(skip, column, key);

	if (index_getnext_tid(scan, ForwardScanDirection) == NULL)
		return false;
	keep_entry(&skip->prefix, scan->xs_itup);
	return true;
}

static bool
has_nulls_first(const SkipScan *skip, int column)
{
	return skip->index->rd_indoption[column] & INDOPTION_NULLS_FIRST;
}

/* Counts up like an odometer.  No comparison finds a NULL or leads away from one, so that is a step of its own. */
static bool
next_prefix(SkipScan *skip)
{
	if (skip->prefix == NULL)
		return seek(skip, 0, NULL);
	for (int column = skip->nprefix - 1; column >= 0; column--)
	{
		ScanKeyData key = skip->later[column];
		bool isnull;

		key.sk_argument = entry_value(skip, skip->prefix, column, &isnull);
		if (!isnull && seek(skip, column, &key))
			return true;
		set_null_key(&key, column, !isnull);
		if (isnull == has_nulls_first(skip, column) && seek(skip, column, &key))
			return true;
	}
	return false;
}

static void
start_part(SkipScan *skip, bool is_second_part)
{
	ScanKeyData key;

	skip->is_second_part = is_second_part;
	if (skip->moves_nulls)
		set_null_key(&key, skip->nprefix, is_second_part == (has_nulls_first(skip, skip->nprefix) == ScanDirectionIsForward(skip->direction)));
	skip->reader = start_scan(skip, skip->nprefix, skip->moves_nulls ? &key : NULL);
}

static bool
ties_with_last(const SkipScan *skip, IndexTuple entry)
{
	for (int column = skip->nprefix; skip->last != NULL && column < skip->nprefix + skip->nsort; column++)
	{
		bool nulls[2];
		Datum left = entry_value(skip, skip->last, column, &nulls[0]);
		Datum right = entry_value(skip, entry, column, &nulls[1]);

		if (nulls[0] != nulls[1] ||
			(!nulls[0] && DatumGetInt32(FunctionCall2Coll(index_getprocinfo(skip->index, (AttrNumber) (column + 1), BTORDER_PROC),
														  skip->index->rd_indcollation[column], left, right)) != 0))
			return false;
	}
	return skip->last != NULL;
}

/* The server has prepared the filter and the projection for a virtual slot. */
static TupleTableSlot *
fill_scan_slot(const SkipScan *skip)
{
	TupleTableSlot *slot = ExecClearTuple(skip->css.ss.ss_ScanTupleSlot);
	int ncolumns = slot->tts_tupleDescriptor->natts;

	slot_getallattrs(skip->row);
	memcpy(slot->tts_values, skip->row->tts_values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, skip->row->tts_isnull, ncolumns * sizeof(bool));
	slot->tts_tid = skip->row->tts_tid;
	slot->tts_tableOid = skip->row->tts_tableOid;
	return ExecStoreVirtualTuple(slot);
}

/* Leaves the next row of the prefix in the scan slot. */
static bool
next_row(SkipScan *skip)
{
	PlanState *state = &skip->css.ss.ps;

	while (skip->count < skip->limit || skip->keeps_ties)
	{
		bool tied;

		CHECK_FOR_INTERRUPTS();
		if (index_getnext_tid(skip->reader, skip->direction) == NULL)
		{
			if (!skip->moves_nulls || skip->is_second_part)
				return false;
			start_part(skip, true);
			continue;
		}
		tied = ties_with_last(skip, skip->reader->xs_itup);
		if (skip->count >= skip->limit && !tied)
			return false;
		if (!index_fetch_heap(skip->reader, skip->row))
			continue;

		ResetExprContext(state->ps_ExprContext);
		state->ps_ExprContext->ecxt_scantuple = fill_scan_slot(skip);
		if (!ExecQual(state->qual, state->ps_ExprContext))
		{
			InstrCountFiltered1(state, 1);
			continue;
		}
		skip->count += skip->count < skip->limit && !(tied && skip->dense);
		if (skip->keeps_ties && !tied)
			keep_entry(&skip->last, skip->reader->xs_itup);
		return true;
	}
	return false;
}

static void
evaluate_comparands(SkipScan *skip)
{
	ResetExprContext(skip->comparand_context);
	for (int i = 0; i < skip->nconditions; i++)
	{
		ScanKey key = &skip->conditions[i];
		bool isnull;

		key->sk_argument = ExecEvalExprSwitchContext(list_nth(skip->comparands, i), skip->comparand_context, &isnull);
		key->sk_flags = (key->sk_flags & ~SK_ISNULL) | (isnull ? SK_ISNULL : 0);
	}
}

static TupleTableSlot *
execute(CustomScanState *node)
{
	SkipScan *skip = (SkipScan *) node;

	if (skip->prefix == NULL && !skip->finished)
		evaluate_comparands(skip);
	while (skip->reader == NULL || !next_row(skip))
	{
		skip->reader = NULL;
		if (skip->finished || !next_prefix(skip))
		{
			skip->finished = true;
			return NULL;
		}
		skip->count = 0;
		keep_entry(&skip->last, NULL);
		start_part(skip, false);
	}
	return node->ss.ps.ps_ProjInfo != NULL ? ExecProject(node->ss.ps.ps_ProjInfo) : node->ss.ss_ScanTupleSlot;
}

static void
prepare_key(const SkipScan *skip, ScanKey key, int column, Oid opno, int flags)
{
	int strategy;
	Oid types[2];

	get_op_opfamily_properties(opno, skip->index->rd_opfamily[column], false, &strategy, &types[0], &types[1]);
	ScanKeyEntryInitialize(key, flags, (AttrNumber) (column + 1), (StrategyNumber) strategy, types[1],
						   skip->index->rd_indcollation[column], get_opcode(opno), (Datum) 0);
}

static void
prepare_keys(SkipScan *skip, List *conditions)
{
	Relation index = skip->index;

	skip->same = palloc(skip->nprefix * sizeof(ScanKeyData));
	skip->later = palloc(skip->nprefix * sizeof(ScanKeyData));
	for (int column = 0; column < skip->nprefix; column++)
	{
		Oid family = index->rd_opfamily[column];
		Oid type = index->rd_opcintype[column];
		int16 later = index->rd_indoption[column] & INDOPTION_DESC ? BTLessStrategyNumber : BTGreaterStrategyNumber;

		prepare_key(skip, &skip->same[column], column, get_opfamily_member(family, type, type, BTEqualStrategyNumber), 0);
		prepare_key(skip, &skip->later[column], column, get_opfamily_member(family, type, type, later), 0);
	}

	skip->nconditions = list_length(conditions);
	skip->conditions = palloc(skip->nconditions * sizeof(ScanKeyData));
	for (int i = 0; i < skip->nconditions; i++)
	{
		List *items = list_nth(conditions, i);

		prepare_key(skip, &skip->conditions[i], list_nth_int(items, SFOPT_CONDITION_COLUMN), (Oid) list_nth_int(items, SFOPT_CONDITION_OPERATOR),
					list_nth_int(items, SFOPT_CONDITION_IS_ARRAY) ? SK_SEARCHARRAY : 0);
	}

	skip->max_keys = skip->nconditions + skip->nprefix + 1;
	skip->keys = palloc(skip->max_keys * sizeof(ScanKeyData));
	skip->scans = palloc0((skip->max_keys + 1) * sizeof(IndexScanDesc));
}

static void
begin(CustomScanState *node, EState *estate, int eflags)
{
	SkipScan *skip = (SkipScan *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	List *items = linitial(plan->custom_private);

	skip->index = index_open((Oid) list_nth_int(items, SFOPT_SKIP_INDEX), AccessShareLock);
	skip->nprefix = list_nth_int(items, SFOPT_SKIP_PREFIX_COLUMNS);
	skip->nsort = list_nth_int(items, SFOPT_SKIP_SORT_COLUMNS);
	skip->direction = list_nth_int(items, SFOPT_SKIP_BACKWARD) ? BackwardScanDirection : ForwardScanDirection;
	skip->moves_nulls = list_nth_int(items, SFOPT_SKIP_MOVES_NULLS);
	skip->limit = list_nth_int(items, SFOPT_SKIP_LIMIT);
	skip->keeps_ties = list_nth_int(items, SFOPT_SKIP_KEEPS_TIES);
	skip->dense = list_nth_int(items, SFOPT_SKIP_DENSE);
	skip->comparands = ExecInitExprList(plan->custom_exprs, &node->ss.ps);
	skip->comparand_context = CreateExprContext(estate);
	prepare_keys(skip, list_copy_tail(plan->custom_private, 1));
	skip->row = table_slot_create(node->ss.ss_currentRelation, &estate->es_tupleTable);
}

static void
rescan(CustomScanState *node)
{
	SkipScan *skip = (SkipScan *) node;

	keep_entry(&skip->prefix, NULL);
	skip->reader = NULL;
	skip->finished = false;
}

static void
end(CustomScanState *node)
{
	SkipScan *skip = (SkipScan *) node;

	for (int i = 0; i <= skip->max_keys; i++)
		if (skip->scans[i] != NULL)
			index_endscan(skip->scans[i]);
	index_close(skip->index, NoLock);
}

static void
explain(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const SkipScan *skip = (SkipScan *) node;

	ExplainPropertyText("Index Name", quote_identifier(RelationGetRelationName(skip->index)), es);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "SfoptSkipScan",
	.BeginCustomScan = begin,
	.ExecCustomScan = execute,
	.ReScanCustomScan = rescan,
	.EndCustomScan = end,
	.ExplainCustomScan = explain,
};

static Node *
create_state(CustomScan *plan)
{
	CustomScanState *node = (CustomScanState *) newNode(sizeof(SkipScan), T_CustomScanState);

	sfopt_check_worker();
	node->methods = &exec_methods;
	return (Node *) node;
}

const CustomScanMethods sfopt_skip_scan_methods = {
	.CustomName = "SfoptSkipScan",
	.CreateCustomScanState = create_state,
};
