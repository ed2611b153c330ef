/*
 * pruning.c
 *	  What a zone map would do for the conditions of a scan.
 *
 * Bounds and Bloom filters rule a zone out if it has no row for one of the
 * conditions.  That is counted on a sample of the zones.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "advice/pruning.h"
#include "cluster/depth.h"
#include "statement.h"
#include "subtransaction.h"
#include "zonemap/monotone.h"

#define SAMPLE_ZONES 200

typedef struct Sample
{
	Relation table;
	SfoptCandidate *candidate;
	List *states; /* one for each qual */
	ExprContext *econtext;
	double rows;
	double kept_rows;
} Sample;

/* The column or expression that a zone map would hold for this value, or NULL. */
static Expr *
key_of(Expr *value)
{
	Expr *key = sfopt_strip_relabel(value);
	const SfoptWrapper *wrapper = sfopt_find_wrapper(key);

	if (wrapper != NULL && !contain_var_clause((Node *) list_delete_nth_cell(list_copy(wrapper->args), wrapper->varying)))
		return key_of(list_nth(wrapper->args, wrapper->varying));
	return contain_var_clause((Node *) key) && !contain_mutable_functions((Node *) key) && !sfopt_has_parameter((Node *) key, PARAM_EXEC) &&
				   OidIsValid(lookup_type_cache(exprType((Node *) key), TYPECACHE_LT_OPR)->lt_opr) ?
			   key :
			   NULL;
}

static Expr *
key_of_comparison(Oid operator, Oid collation, Expr *subject, Expr *operand)
{
	Oid family = lookup_type_cache(getBaseType(exprType((Node *) subject)), TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	if (contain_var_clause((Node *) operand) || sfopt_comparison_outcomes(operator, family) == 0 ||
		collation != exprCollation((Node *) sfopt_strip_relabel(subject)))
		return NULL;
	return key_of(subject);
}

static bool
is_prefix_pattern(const Expr *pattern)
{
	return IsA(pattern, Const) && !((const Const *) pattern)->constisnull &&
		   strchr("%_", *TextDatumGetCString(((const Const *) pattern)->constvalue)) == NULL;
}

static Expr *
key_of_operator(const OpExpr *op)
{
	Expr *left = linitial(op->args);
	Expr *right = llast(op->args);

	if (op->opfuncid == F_TEXTLIKE || op->opfuncid == F_STARTS_WITH)
		return is_prefix_pattern(right) && get_collation_isdeterministic(op->inputcollid) ? key_of(left) : NULL;
	return contain_var_clause((Node *) left) ? key_of_comparison(op->opno, op->inputcollid, left, right) :
											   key_of_comparison(op->opno, op->inputcollid, right, left);
}

/* The one key by which a condition can prune, or NULL. */
static Expr *
key_of_condition(Expr *qual)
{
	Expr *key = NULL;
	ListCell *cell;

	check_stack_depth();
	switch (nodeTag(qual))
	{
		case T_Var:
			return qual;
		case T_BooleanTest:
			return key_of_condition(((BooleanTest *) qual)->arg);
		case T_NullTest:
			return ((NullTest *) qual)->argisrow ? NULL : key_of(((NullTest *) qual)->arg);
		case T_OpExpr:
			return key_of_operator((OpExpr *) qual);
		case T_ScalarArrayOpExpr:
			return key_of_comparison(((ScalarArrayOpExpr *) qual)->opno, ((ScalarArrayOpExpr *) qual)->inputcollid,
									 linitial(((ScalarArrayOpExpr *) qual)->args), lsecond(((ScalarArrayOpExpr *) qual)->args));
		case T_BoolExpr:
			foreach(cell, ((BoolExpr *) qual)->args)
			{
				Expr *other = key_of_condition(lfirst(cell));

				if (other == NULL || (key != NULL && !equal(key, other)))
					return NULL;
				key = other;
			}
			return key;
		default:
			return NULL;
	}
}

/* Returns whether each of the conditions has a row in the zone. */
static bool
sample_zone(Sample *sample, BlockNumber first)
{
	TupleTableSlot *slot = sample->econtext->ecxt_scantuple;
	Bitmapset *met = NULL;
	ItemPointerData low;
	ItemPointerData high;
	TableScanDesc scan;
	ListCell *cell;

	ItemPointerSet(&low, first, FirstOffsetNumber);
	ItemPointerSet(&high, first + SFOPT_DEFAULT_PAGES_PER_ZONE - 1, MaxOffsetNumber);
	scan = table_beginscan_tidrange(sample->table, GetActiveSnapshot(), &low, &high);
	while (table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot))
	{
		bool is_kept = true;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, sample->states)
			if (ExecQualAndReset(lfirst(cell), sample->econtext))
				met = bms_add_member(met, foreach_current_index(cell));
			else
				is_kept = false;
		sample->rows++;
		sample->kept_rows += is_kept;
	}
	table_endscan(scan);
	return bms_num_members(met) == list_length(sample->states);
}

static void
take_sample(Sample *sample)
{
	BlockNumber nzones = (RelationGetNumberOfBlocks(sample->table) + SFOPT_DEFAULT_PAGES_PER_ZONE - 1) / SFOPT_DEFAULT_PAGES_PER_ZONE;
	uint64 count = Min(nzones, SAMPLE_ZONES);
	double read = 0;
	ListCell *cell;

	foreach(cell, sample->candidate->quals)
		sample->states = lappend(sample->states, ExecInitQual(list_make1(lfirst(cell)), NULL));
	sample->econtext = CreateStandaloneExprContext();
	sample->econtext->ecxt_scantuple = table_slot_create(sample->table, NULL);
	for (uint64 i = 0; i < count; i++)
		read += sample_zone(sample, (BlockNumber) (i * nzones / count) * SFOPT_DEFAULT_PAGES_PER_ZONE);
	ExecDropSingleTupleTableSlot(sample->econtext->ecxt_scantuple);
	FreeExprContext(sample->econtext, true);
	sample->candidate->rows = sample->kept_rows / Max(sample->rows, 1);
	sample->candidate->zones = read / (double) Max(count, 1);
}

/* A value that came from another part of the plan is gone, so the overlap of the zones has to do. */
static void
measure(void *arg)
{
	Sample *sample = arg;
	SfoptCandidate *candidate = sample->candidate;
	SfoptSurvey *survey;

	MemoryContextSwitchTo(CurTransactionContext);
	if (!sfopt_has_parameter((Node *) candidate->quals, PARAM_EXEC))
	{
		take_sample(sample);
		return;
	}
	survey = sfopt_survey_begin(sample->table, &(SfoptClusterKey){.exprs = list_make1(candidate->key)});
	candidate->zones = Min(1, candidate->rows + sfopt_average_depth(survey) / Max(survey->nzones, 1));
	sfopt_survey_end(survey);
}

static List *
add_condition(List *candidates, Expr *qual, double kept)
{
	Expr *key = sfopt_is_batchable((Node *) qual) ? key_of_condition(qual) : NULL;
	SfoptCandidate *candidate;
	ListCell *cell;

	if (key == NULL)
		return candidates;
	foreach(cell, candidates)
	{
		candidate = lfirst(cell);
		if (!equal(candidate->key, key))
			continue;
		candidate->quals = lappend(candidate->quals, qual);
		return candidates;
	}
	candidate = palloc(sizeof(SfoptCandidate));
	*candidate = (SfoptCandidate){.key = key, .quals = list_make1(qual), .rows = kept};
	return lappend(candidates, candidate);
}

/*
 * The SfoptCandidates of quals over range table entry 1, which together kept a
 * share of the rows.  The caller must be allowed to see all rows.
 */
List *
sfopt_find_candidates(Relation table, List *quals, double kept)
{
	List *candidates = NIL;
	ListCell *cell;

	foreach(cell, quals)
		candidates = add_condition(candidates, lfirst(cell), kept);

	/* An expression that fails without the conditions that guard it could not be indexed either. */
	foreach(cell, candidates)
		if (sfopt_attempt(measure, &(Sample){.table = table, .candidate = lfirst(cell)}, SFOPT_UNDO) != NULL)
			candidates = foreach_delete_current(candidates, cell);
	return candidates;
}
