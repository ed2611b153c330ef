/*
 * elements.c
 *	  Ordered arrays of which a query reads only the first elements.
 *
 *		(array_agg(x ORDER BY ts DESC))[1]
 *		(array_agg(x ORDER BY ts DESC))[2:5]
 *		(array_remove(array_agg(x ORDER BY ts DESC), NULL))[1]
 *		jsonb_agg(x ORDER BY ts DESC) ->> 0
 *
 * The expression stays as it is, but the aggregate is given only its first inputs.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "aggregate/elements.h"

/* Each group has room for this many pointers. */
#define MAX_ELEMENTS 100

/* The items of an aggregate's list of integers. */
typedef enum ReadIndex
{
	READ_ELEMENTS, /* more than MAX_ELEMENTS if all are needed */
	READ_SKIPS_NULLS,
} ReadIndex;

static void
note_read(List **reads, const Aggref *aggref, int elements, bool skips_nulls)
{
	List *known;

	while (list_length(*reads) <= aggref->aggno)
		*reads = lappend(*reads, NIL);
	known = list_nth(*reads, aggref->aggno);
	if (known != NIL)
		elements = list_nth_int(known, READ_SKIPS_NULLS) == skips_nulls ? Max(elements, list_nth_int(known, READ_ELEMENTS)) : INT_MAX;
	lfirst(list_nth_cell(*reads, aggref->aggno)) = list_make2_int(elements, skips_nulls);
}

/* The value of a subscript, or -1 if it is not a constant. */
static int
position_of(const Node *subscript)
{
	const Const *constant = (const Const *) subscript;

	return subscript != NULL && IsA(subscript, Const) && !constant->constisnull ? DatumGetInt32(constant->constvalue) : -1;
}

static bool
is_call_of(const Node *node, Oid aggregate)
{
	return IsA(node, Aggref) && ((const Aggref *) node)->aggfnoid == aggregate;
}

static bool
removes_nulls(const Node *node)
{
	const FuncExpr *call = (const FuncExpr *) node;

	return IsA(node, FuncExpr) && call->funcid == F_ARRAY_REMOVE && IsA(lsecond(call->args), Const) &&
		   lsecond_node(Const, call->args)->constisnull;
}

static bool find_reads(Node *node, List **reads);

static bool
note_subscript(const SubscriptingRef *subscript, List **reads)
{
	Node *array = (Node *) subscript->refexpr;

	/* A slice would show whether there were only NULLs, or no rows. */
	bool skips_nulls = subscript->reflowerindexpr == NIL && removes_nulls(array);

	if (skips_nulls)
		array = linitial(((FuncExpr *) array)->args);
	if (!is_call_of(array, F_ARRAY_AGG_ANYNONARRAY) || subscript->refassgnexpr != NULL || list_length(subscript->refupperindexpr) != 1 ||
		position_of(linitial(subscript->refupperindexpr)) < 1)
		return false;
	note_read(reads, (Aggref *) array, position_of(linitial(subscript->refupperindexpr)), skips_nulls);
	find_reads((Node *) subscript->reflowerindexpr, reads);
	return true;
}

static bool
note_json_element(const OpExpr *operation, List **reads)
{
	Oid function = get_opcode(operation->opno);
	Node *array = linitial(operation->args);
	int position;

	if ((function != F_JSON_ARRAY_ELEMENT && function != F_JSON_ARRAY_ELEMENT_TEXT && function != F_JSONB_ARRAY_ELEMENT &&
		 function != F_JSONB_ARRAY_ELEMENT_TEXT) ||
		(!is_call_of(array, F_JSON_AGG) && !is_call_of(array, F_JSONB_AGG)) || (position = position_of(lsecond(operation->args))) < 0)
		return false;
	note_read(reads, (Aggref *) array, Min(position, MAX_ELEMENTS) + 1, false);
	return true;
}

static bool
find_reads(Node *node, List **reads)
{
	if (node == NULL || (IsA(node, SubscriptingRef) && note_subscript((SubscriptingRef *) node, reads)) ||
		(IsA(node, OpExpr) && note_json_element((OpExpr *) node, reads)))
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, find_reads, reads);
	if (((Aggref *) node)->aggorder != NIL)
		note_read(reads, (Aggref *) node, INT_MAX, false);
	return false;
}

List *
sfopt_elements_read(List *exprs)
{
	List *reads = NIL;

	find_reads((Node *) exprs, &reads);
	return reads;
}

SfoptCall *
sfopt_keep_elements_read(SfoptCall *call, List *reads)
{
	const Aggref *aggref = call->aggref;
	List *read = aggref->aggno < list_length(reads) ? list_nth(reads, aggref->aggno) : NIL;

	if (read == NIL || list_nth_int(read, READ_ELEMENTS) > MAX_ELEMENTS || aggref->aggorder == NIL || aggref->aggdistinct != NIL)
		return call;
	call->kernel = &sfopt_leading_kernel;
	call->spec.limit = list_nth_int(read, READ_ELEMENTS);
	if (list_nth_int(read, READ_SKIPS_NULLS))
	{
		NullTest *test = makeNode(NullTest);

		test->arg = linitial(call->args);
		test->nulltesttype = IS_NOT_NULL;
		test->location = -1;
		call->filter = (Expr *) make_and_qual((Node *) call->filter, (Node *) test);
	}
	return call;
}
