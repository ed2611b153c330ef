/*
 * guard.c
 *	  What it takes to survive an error in computing the operands of a term.
 *
 * In general that is a subtransaction, which a parallel query cannot begin.  But
 * the usual operand, such as now() - $1, has only the server's own C functions of
 * numbers, times and strings.  When one of those rejects a value it holds no lock,
 * pin, snapshot or connection, just memory, and catching its error is enough.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_language.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "zonemap/monotone.h"
#include "zonemap/predicate.h"

static bool
is_temporal(Oid type)
{
	return type == DATEOID || type == TIMEOID || type == TIMETZOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == INTERVALOID;
}

static bool
is_plain(Oid type)
{
	static const Oid others[] = {BOOLOID, BPCHAROID, BYTEAOID, FLOAT4OID, FLOAT8OID, INT2OID, INT4OID, INT8OID, NUMERICOID, TEXTOID, UUIDOID, VARCHAROID};

	for (Size i = 0; i < lengthof(others); i++)
		if (type == others[i])
			return true;
	return is_temporal(type) || (type_is_array(type) && is_plain(get_element_type(type)));
}

/* A stable function of times reads settings or the clock.  Any other may read catalogs or run a query. */
static bool
is_more_than_arithmetic(Oid function, void *context)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;
	bool is_arithmetic;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	form = (Form_pg_proc) GETSTRUCT(tuple);
	is_arithmetic = form->provolatile == PROVOLATILE_IMMUTABLE || is_temporal(form->prorettype);
	for (int i = 0; i < form->pronargs; i++)
		is_arithmetic |= is_temporal(form->proargtypes.values[i]);
	is_arithmetic &= function < FirstGenbkiObjectId && form->prolang == INTERNALlanguageId;
	ReleaseSysCache(tuple);
	return !is_arithmetic;
}

static bool
may_hold_resources(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return (!IsA(node, List) && !is_plain(exprType(node))) || check_functions_in_node(node, is_more_than_arithmetic, NULL) ||
		   expression_tree_walker(node, may_hold_resources, NULL);
}

/* Is it more than values that are at hand? */
static bool
computes(Node *node, void *context)
{
	if (node == NULL || IsA(node, Const) || IsA(node, Param) || IsA(node, Var))
		return false;
	return !(IsA(node, List) || IsA(node, RelabelType) || IsA(node, ArrayExpr)) || expression_tree_walker(node, computes, NULL);
}

/* A subquery keeps its pins and files after it has given its value, so it must run under the query's own transaction. */
static bool
awaits_subquery(Node *node, ParamExecData *params)
{
	if (node != NULL && IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC && params[((Param *) node)->paramid].execPlan != NULL;
	return expression_tree_walker(node, awaits_subquery, params);
}

static Node *
list_operands(const SfoptTerm *term)
{
	List *operands = term->kind != SFOPT_TERM_JOIN_KEYS ? list_make1(term->operand) : NIL;
	ListCell *cell;

	foreach(cell, term->wrappers)
	{
		const SfoptWrapper *wrapper = lfirst(cell);

		operands = list_concat(operands, list_delete_nth_cell(list_copy(wrapper->args), wrapper->varying));
	}
	return (Node *) operands;
}

/* The planner computes an expression with catalog entries pinned. */
static SfoptGuard
find_need(const SfoptTerm *term, bool is_planning)
{
	Node *operands = list_operands(term);
	bool is_computed = computes(operands, NULL);

	if (!is_computed && term->wrappers == NIL)
		return SFOPT_GUARD_NONE;
	if ((is_computed && is_planning) || term->family >= FirstGenbkiObjectId || may_hold_resources(operands, NULL))
		return SFOPT_GUARD_SUBTRANSACTION;
	return SFOPT_GUARD_CATCH;
}

/* Where the guard that a term needs is not to be had, it gets none, as the bounds of a B-tree scan get none. */
SfoptGuard
sfopt_choose_guard(const SfoptOperands *operands, SfoptTerm *term)
{
	if (term->needed_guard == SFOPT_GUARD_UNDECIDED)
		term->needed_guard = find_need(term, operands->estate == NULL);
	if (term->needed_guard == SFOPT_GUARD_NONE || (term->needed_guard == SFOPT_GUARD_SUBTRANSACTION && IsInParallelMode()) ||
		(operands->estate != NULL && awaits_subquery(list_operands(term), operands->estate->es_param_exec_vals)))
		return SFOPT_GUARD_NONE;
	return term->needed_guard;
}
