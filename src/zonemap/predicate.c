/*
 * predicate.c
 *	  Turning the quals of a scan into terms over the tracks of a zone map.
 *
 * This runs in the planner and again in the executor, so a plan holds nothing
 * but its quals.  The planner has already pushed NOT inward as far as it goes.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "zonemap/monotone.h"
#include "zonemap/predicate.h"

#define ANY_OUTCOME (SFOPT_LESS | SFOPT_EQUAL | SFOPT_GREATER)

SfoptPredicate *
sfopt_predicate_create(const SfoptZoneMap *map, Index varno, SfoptOperands *operands)
{
	SfoptPredicate *predicate = palloc0(sizeof(SfoptPredicate));

	predicate->map = map;
	predicate->varno = varno;
	predicate->operands = operands;
	predicate->memory = AllocSetContextCreate(CurrentMemoryContext, "sfopt zone ranges", ALLOCSET_START_SMALL_SIZES);
	for (int i = 0; i < map->ntracks; i++)
		predicate->track_exprs[i] = sfopt_strip_relabel(sfopt_index_expr(map->index, map->tracks[i].column, varno));
	return predicate;
}

static SfoptTerm *
make_term(SfoptTerm term)
{
	return memcpy(palloc(sizeof(SfoptTerm)), &term, sizeof(SfoptTerm));
}

SfoptTerm *
sfopt_term_unknown(void)
{
	return make_term((SfoptTerm){.kind = SFOPT_TERM_UNKNOWN});
}

static bool
reads_table(Node *node, const SfoptPredicate *predicate)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return (Index) ((Var *) node)->varno == predicate->varno;
	return expression_tree_walker(node, reads_table, (void *) predicate);
}

/* Is it the same for all rows of a scan? */
static bool
is_operand(const SfoptPredicate *predicate, void *expr)
{
	return !reads_table(expr, predicate) && !contain_volatile_functions(expr) && !contain_subplans(expr);
}

static bool
is_same_value(const Expr *a, const Expr *b)
{
	if (IsA(a, Var) && IsA(b, Var))
		return ((const Var *) a)->varno == ((const Var *) b)->varno && ((const Var *) a)->varattno == ((const Var *) b)->varattno;
	return equal(a, b);
}

/* The track that holds an expression in the order of a collation; with InvalidOid, in any order. */
const SfoptTrack *
sfopt_find_track(const SfoptPredicate *predicate, Expr *expr, Oid collation)
{
	expr = sfopt_strip_relabel(expr);
	for (int i = 0; i < predicate->map->ntracks; i++)
	{
		const SfoptTrack *track = &predicate->map->tracks[i];

		if (is_same_value(expr, predicate->track_exprs[i]) && !track->outdated &&
			(!OidIsValid(collation) || collation == track->collation || (track->bytewise && sfopt_collation_is_c(collation))))
			return track;
	}
	return NULL;
}

/* All deterministic collations agree on which strings are equal. */
static const SfoptTrack *
find_track_for_equality(const SfoptPredicate *predicate, Expr *expr, Oid collation)
{
	const SfoptTrack *track = sfopt_find_track(predicate, expr, collation);

	if (track != NULL || !OidIsValid(collation) || (track = sfopt_find_track(predicate, expr, InvalidOid)) == NULL)
		return track;
	return track->type->btree_opintype == TEXTOID && get_collation_isdeterministic(collation) &&
				   get_collation_isdeterministic(track->collation) ?
			   track :
			   NULL;
}

/* Sets the track of a term, and the wrappers on the way to it. */
static bool
find_subject(const SfoptPredicate *predicate, SfoptTerm *term, Expr *expr, Oid collation, bool is_equality)
{
	SfoptWrapper *wrapper;
	ListCell *cell;

	term->track = (is_equality ? find_track_for_equality : sfopt_find_track)(predicate, expr, collation);
	if (term->track != NULL)
		return term->wrappers == NIL || term->track->ordinal != SFOPT_ORDINAL_NONE;
	if ((wrapper = sfopt_find_wrapper(sfopt_strip_relabel(expr))) == NULL)
		return false;
	foreach(cell, wrapper->args)
		if (foreach_current_index(cell) != wrapper->varying && !is_operand(predicate, lfirst(cell)))
			return false;
	term->wrappers = lappend(term->wrappers, wrapper);
	return find_subject(predicate, term, list_nth(wrapper->args, wrapper->varying), InvalidOid, false);
}

/* "subject operator operand", if a track has the subject in the order that the operator tests. */
static SfoptTerm *
compile_comparison(const SfoptPredicate *predicate, SfoptTermKind kind, Oid operator, Oid collation, Expr *subject, Expr *operand)
{
	SfoptTerm term = {.kind = kind, .operand = operand};
	bool is_equality;

	if (!OidIsValid(operator) || !is_operand(predicate, operand))
		return sfopt_term_unknown();
	op_input_types(operator, & term.left_type, &term.right_type);
	term.family = lookup_type_cache(getBaseType(exprType((Node *) subject)), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	term.accepted = sfopt_comparison_outcomes(operator, term.family);
	if (term.accepted == 0 && (term.accepted = sfopt_comparison_outcomes(operator, TEXT_PATTERN_BTREE_FAM_OID)) != 0)
		collation = C_COLLATION_OID;
	term.negated = term.accepted == (SFOPT_LESS | SFOPT_GREATER);
	term.accepted ^= term.negated ? ANY_OUTCOME : 0;
	is_equality = term.accepted == SFOPT_EQUAL;

	/* A cast without a function can still lead to another order, as from integer to oid. */
	if (term.accepted == 0 || (kind == SFOPT_TERM_LIST && !is_equality) ||
		!find_subject(predicate, &term, subject, collation, is_equality) ||
		(term.wrappers == NIL ? term.track->type->btree_opf != term.family :
								sfopt_ordinal_kind(term.left_type) == SFOPT_ORDINAL_NONE && term.left_type != NUMERICOID) ||
		!OidIsValid(get_opfamily_proc(term.family, term.left_type, term.right_type, BTORDER_PROC)) ||
		!OidIsValid(get_opfamily_proc(term.family, term.right_type, term.right_type, BTORDER_PROC)))
		return sfopt_term_unknown();
	return make_term(term);
}

static SfoptTerm *
compile_either_way(const SfoptPredicate *predicate, Oid operator, Oid collation, Expr *left, Expr *right)
{
	if (reads_table((Node *) left, predicate))
		return compile_comparison(predicate, SFOPT_TERM_COMPARISON, operator, collation, left, right);
	return compile_comparison(predicate, SFOPT_TERM_COMPARISON, get_commutator(operator), collation, right, left);
}

static SfoptTerm *
compile_prefix(const SfoptPredicate *predicate, SfoptTermKind kind, List *args, Oid collation)
{
	const SfoptTrack *track = sfopt_find_track(predicate, linitial(args), C_COLLATION_OID);

	if (track == NULL || !track->bytewise || !is_operand(predicate, lsecond(args)) || !OidIsValid(collation) ||
		!get_collation_isdeterministic(collation))
		return sfopt_term_unknown();
	return make_term((SfoptTerm){.kind = kind, .track = track, .operand = lsecond(args)});
}

static SfoptTerm *
compile_operator(const SfoptPredicate *predicate, OpExpr *op)
{
	if (list_length(op->args) != 2)
		return sfopt_term_unknown();
	if (op->opfuncid == F_TEXTLIKE || op->opfuncid == F_STARTS_WITH)
		return compile_prefix(predicate, op->opfuncid == F_TEXTLIKE ? SFOPT_TERM_LIKE : SFOPT_TERM_STARTS_WITH, op->args, op->inputcollid);
	return compile_either_way(predicate, op->opno, op->inputcollid, linitial(op->args), lsecond(op->args));
}

/* "= ANY" and "<> ALL". */
static SfoptTerm *
compile_list(const SfoptPredicate *predicate, ScalarArrayOpExpr *op)
{
	SfoptTerm *term = compile_comparison(predicate, SFOPT_TERM_LIST, op->opno, op->inputcollid, linitial(op->args), lsecond(op->args));

	return term->negated == op->useOr ? sfopt_term_unknown() : term;
}

/* (a, b) < (x, y) is: a < x OR (a <= x AND b < y). */
static SfoptTerm *
compile_row_comparison(const SfoptPredicate *predicate, RowCompareExpr *row, int field)
{
	SfoptTerm *strict = compile_either_way(predicate, list_nth_oid(row->opnos, field), list_nth_oid(row->inputcollids, field),
										   list_nth(row->largs, field), list_nth(row->rargs, field));
	SfoptTerm *lenient = make_term(*strict);
	SfoptTerm *tie;

	if (field == list_length(row->opnos) - 1 || strict->kind == SFOPT_TERM_UNKNOWN)
		return strict;
	strict->accepted &= ~SFOPT_EQUAL;
	lenient->accepted |= SFOPT_EQUAL;
	tie = make_term((SfoptTerm){.kind = SFOPT_TERM_AND, .terms = list_make2(lenient, compile_row_comparison(predicate, row, field + 1))});
	return make_term((SfoptTerm){.kind = SFOPT_TERM_OR, .terms = list_make2(strict, tie)});
}

static SfoptTerm *
compile_null_test(const SfoptPredicate *predicate, Expr *subject, bool negated)
{
	const SfoptTrack *track = sfopt_find_track(predicate, subject, InvalidOid);

	return track == NULL ? sfopt_term_unknown() : make_term((SfoptTerm){.kind = SFOPT_TERM_IS_NULL, .track = track, .negated = negated});
}

static SfoptTerm *
compile_flag(const SfoptPredicate *predicate, Expr *subject, bool value)
{
	return compile_comparison(predicate, SFOPT_TERM_COMPARISON, BooleanEqualOperator, InvalidOid, subject, (Expr *) makeBoolConst(value, false));
}

static SfoptTerm *
compile_boolean_test(const SfoptPredicate *predicate, BooleanTest *test)
{
	BoolTestType type = test->booltesttype;
	SfoptTerm *flag;

	if (type == IS_TRUE)
		return sfopt_term_compile(predicate, test->arg);
	if (type == IS_UNKNOWN || type == IS_NOT_UNKNOWN)
		return compile_null_test(predicate, test->arg, type == IS_NOT_UNKNOWN);
	flag = compile_flag(predicate, test->arg, type == IS_NOT_FALSE);
	if (type == IS_FALSE)
		return flag;
	return make_term((SfoptTerm){.kind = SFOPT_TERM_OR, .terms = list_make2(flag, compile_null_test(predicate, test->arg, false))});
}

SfoptTerm *
sfopt_term_compile(const SfoptPredicate *predicate, Expr *clause)
{
	List *terms = NIL;
	ListCell *cell;

	check_stack_depth();
	if (is_operand(predicate, clause))
		return make_term((SfoptTerm){.kind = SFOPT_TERM_CONSTANT, .operand = clause});
	if (sfopt_find_track(predicate, clause, InvalidOid) != NULL)
		return compile_flag(predicate, clause, true);
	if (is_notclause(clause))
		return compile_flag(predicate, get_notclausearg(clause), false);

	switch (nodeTag(clause))
	{
		case T_BoolExpr:
			foreach(cell, ((BoolExpr *) clause)->args)
				terms = lappend(terms, sfopt_term_compile(predicate, lfirst(cell)));
			return make_term((SfoptTerm){.kind = is_andclause(clause) ? SFOPT_TERM_AND : SFOPT_TERM_OR, .terms = terms});
		case T_OpExpr:
			return compile_operator(predicate, (OpExpr *) clause);
		case T_FuncExpr:
			if (((FuncExpr *) clause)->funcid != F_STARTS_WITH)
				break;
			return compile_prefix(predicate, SFOPT_TERM_STARTS_WITH, ((FuncExpr *) clause)->args, ((FuncExpr *) clause)->inputcollid);
		case T_ScalarArrayOpExpr:
			return compile_list(predicate, (ScalarArrayOpExpr *) clause);
		case T_RowCompareExpr:
			return compile_row_comparison(predicate, (RowCompareExpr *) clause, 0);
		case T_BooleanTest:
			return compile_boolean_test(predicate, (BooleanTest *) clause);
		case T_NullTest:
			if (((NullTest *) clause)->argisrow)
				break;
			return compile_null_test(predicate, ((NullTest *) clause)->arg, ((NullTest *) clause)->nulltesttype == IS_NOT_NULL);
		default:
			break;
	}
	return sfopt_term_unknown();
}

/* Can it ever tell that no row of a zone passes? */
bool
sfopt_term_can_prune(const SfoptTerm *term)
{
	ListCell *cell;

	foreach(cell, term->terms)
		if (sfopt_term_can_prune(lfirst(cell)) == (term->kind == SFOPT_TERM_AND))
			return term->kind == SFOPT_TERM_AND;
	return term->kind != SFOPT_TERM_UNKNOWN && term->kind != SFOPT_TERM_AND;
}
