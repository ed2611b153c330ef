/*
 * clauses.c
 *	  Reading the conditions of a query that has not been planned yet.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "rewrite/clauses.h"

static List *
add_conjunct_slots(List *slots, Node **slot)
{
	ListCell *cell;

	if (!is_andclause(*slot))
		return *slot != NULL ? lappend(slots, slot) : slots;
	foreach(cell, ((BoolExpr *) *slot)->args)
		slots = add_conjunct_slots(slots, (Node **) &lfirst(cell));
	return slots;
}

List *
sfopt_conjuncts(Node *condition)
{
	List *conjuncts = add_conjunct_slots(NIL, &condition);
	ListCell *cell;

	foreach(cell, conjuncts)
		lfirst(cell) = *(Node **) lfirst(cell);
	return conjuncts;
}

static void
add_to_scope(SfoptScope *scope, Node *node)
{
	JoinExpr *join = (JoinExpr *) node;
	ListCell *cell;

	if (IsA(node, RangeTblRef))
		scope->tables = lappend_int(scope->tables, ((RangeTblRef *) node)->rtindex);
	else if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			add_to_scope(scope, lfirst(cell));
		scope->conditions = add_conjunct_slots(scope->conditions, &((FromExpr *) node)->quals);
	}
	else if (join->jointype == JOIN_INNER)
	{
		add_to_scope(scope, join->larg);
		add_to_scope(scope, join->rarg);
		scope->conditions = add_conjunct_slots(scope->conditions, &join->quals);
	}
	else
	{
		scope->has_outer_joins = true;
		if (join->jointype != JOIN_LEFT)
			return;
		add_to_scope(scope, join->larg);
		scope->left_joins = lappend(scope->left_joins, join);
	}
}

SfoptScope
sfopt_scope(Query *query)
{
	SfoptScope scope = {.query = query};

	add_to_scope(&scope, (Node *) query->jointree);
	return scope;
}

/* The only entry in FROM, or zero.  The caller must still look at aggregates, GROUP BY, ORDER BY and LIMIT. */
int
sfopt_only_table(const Query *query)
{
	List *from = query->jointree->fromlist;

	if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef) || query->cteList != NIL || query->hasWindowFuncs ||
		query->hasTargetSRFs || query->groupingSets != NIL || query->havingQual != NULL || query->distinctClause != NIL ||
		query->limitOffset != NULL)
		return 0;
	return linitial_node(RangeTblRef, from)->rtindex;
}

/* A parameter is known in a plan for one execution. */
Node *
sfopt_fold_constants(Node *expr, ParamListInfo params)
{
	PlannerGlobal global = {.type = T_PlannerGlobal, .boundParams = params};
	PlannerInfo root = {.type = T_PlannerInfo, .glob = &global};

	return eval_const_expressions(&root, expr);
}

/* The LIMIT, or zero if it is not known. */
int64
sfopt_constant_limit(const Query *query, ParamListInfo params)
{
	Node *count = strip_implicit_coercions(query->limitCount);

	if (count == NULL || !(IsA(count, Const) || IsA(count, Param)))
		return 0;
	count = sfopt_fold_constants(query->limitCount, params);
	return IsA(count, Const) && !((Const *) count)->constisnull ? DatumGetInt64(((Const *) count)->constvalue) : 0;
}

/* Returns true on finding anything that cannot be made local. */
static bool
localize_in_place(Node *node, SfoptSide *side)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, GroupingFunc) || expression_tree_walker(node, localize_in_place, side);
	if (var->varno != side->index || var->varlevelsup != side->levels_up || var->varattno <= 0)
		return true;
	*var = *makeVar(1, var->varattno, var->vartype, var->vartypmod, var->varcollid, 0);
	return false;
}

/* NULL if the expression reads anything but ordinary columns of that side. */
Node *
sfopt_localize(Node *expr, SfoptSide side)
{
	expr = copyObject(expr);
	return localize_in_place(expr, &side) ? NULL : expr;
}

Node *
sfopt_without_relabeling(Node *expr)
{
	while (expr != NULL && IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}

bool
sfopt_same_value(Node *a, Node *b)
{
	return a != NULL && equal(sfopt_without_relabeling(a), sfopt_without_relabeling(b));
}

/* The slots of the conditions that say this of a table. */
List *
sfopt_find_condition(const SfoptScope *scope, int index, Node *local)
{
	List *slots = NIL;
	ListCell *cell;

	foreach(cell, scope->conditions)
		if (equal(sfopt_localize(*(Node **) lfirst(cell), (SfoptSide){index, 0}), local))
			slots = lappend(slots, lfirst(cell));
	return slots;
}

/* Reads an operator with a column of one side in one operand, which becomes the left one and is made local. */
bool
sfopt_read_comparison(Node *condition, SfoptSide left, SfoptComparison *comparison)
{
	OpExpr *call = (OpExpr *) condition;

	if (!IsA(condition, OpExpr) || list_length(call->args) != 2)
		return false;
	for (int i = 0; i < 2; i++)
	{
		Node *local = sfopt_localize(list_nth(call->args, i), left);

		if (!contain_var_clause(local))
			continue;
		*comparison = (SfoptComparison){i == 0 ? call->opno : get_commutator(call->opno), call->inputcollid, local, list_nth(call->args, 1 - i)};
		return OidIsValid(comparison->op);
	}
	return false;
}

/* Likewise, if the other operand is the same expression over the other side. */
bool
sfopt_read_mirror(Node *condition, SfoptSide left, SfoptSide right, SfoptComparison *comparison)
{
	return sfopt_read_comparison(condition, left, comparison) && equal(comparison->left, sfopt_localize(comparison->right, right));
}

static bool
is_bytewise(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/* Does the operator accept exactly one partition of PARTITION BY key, whatever its other operand? */
bool
sfopt_is_key_equality(Oid op, Oid collation, Node *key)
{
	TypeCacheEntry *type = lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);

	/* A comparison that depends on the time zone can take two keys for one. */
	return OidIsValid(type->eq_opr) && OidIsValid(type->lt_opr) && op_mergejoinable(op, exprType(key)) &&
		   equality_ops_are_compatible(op, type->eq_opr) && op_strict(op) && op_volatile(op) == PROVOLATILE_IMMUTABLE &&
		   (collation == exprCollation(key) || (is_bytewise(collation) && is_bytewise(exprCollation(key))));
}

/* The local keys of GROUP BY, with NULL for any that PARTITION BY cannot stand for. */
List *
sfopt_group_keys(Query *query, SfoptSide side)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, query->groupClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = sfopt_localize(sfopt_flatten_group_exprs(query, get_sortgroupclause_expr(clause, query->targetList)), side);

		keys = lappend(keys, key != NULL && sfopt_is_key_equality(clause->eqop, exprCollation(key), key) ? key : NULL);
	}
	return keys;
}

/* For a plain min() or max(), gives its argument and the operator that sorts its result first. */
Oid
sfopt_extreme_order(Node *expr, Node **argument)
{
	Aggref *call = (Aggref *) expr;

	if (!IsA(expr, Aggref) || call->aggfnoid >= FirstNormalObjectId || call->agglevelsup != 0 || call->aggfilter != NULL ||
		call->aggorder != NIL || list_length(call->args) != 1)
		return InvalidOid;
	*argument = (Node *) linitial_node(TargetEntry, call->args)->expr;
	if (type_is_rowtype(call->aggtype))
		return InvalidOid;
	return GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggsortop, ObjectIdGetDatum(call->aggfnoid));
}

/* An aggregate's result has no type modifier, and CREATE TABLE AS would show one. */
Node *
sfopt_as_result_of(Node *argument, Node *aggregate)
{
	return applyRelabelType(argument, exprType(aggregate), exprTypmod(aggregate), exprCollation(aggregate), COERCE_IMPLICIT_CAST, -1, false);
}

/* Are equal values always identical, unlike 1.0 and 1.00? */
bool
sfopt_has_one_spelling(Node *expr)
{
	int32 typmod = exprTypmod(expr);
	Oid type = getBaseTypeAndTypmod(exprType(expr), &typmod);

	if (type == TEXTOID || type == VARCHAROID || (type == BPCHAROID && typmod >= 0))
		return is_bytewise(exprCollation(expr));
	if (type == NUMERICOID)
		return typmod >= 0;
	return type == UUIDOID || type == BYTEAOID || type_is_enum(type) ||
		   (type < FirstNormalObjectId && get_typbyval(type) && type != FLOAT4OID && type != FLOAT8OID);
}

static bool
function_can_fail(Oid function, void *context)
{
	switch (function)
	{
		case F_LOWER_TEXT:
		case F_UPPER_TEXT:
		case F_BTRIM_TEXT:
		case F_TEXT_BPCHAR:
		case F_INT8_INT4:
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
			return false;
		default:
			return !get_func_leakproof(function);
	}
}

/* The server's own comparisons of scalars raise no error, although not all are marked leakproof. */
static bool
is_scalar_comparison(Oid op, const List *args)
{
	Oid type = exprType(linitial(args));

	return op < FirstNormalObjectId && !type_is_rowtype(type) && !OidIsValid(get_base_element_type(type)) && get_op_index_interpretation(op) != NIL;
}

static bool
depends_on_rows(Node *node, void *context)
{
	return node != NULL && (IsA(node, Var) || IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
							IsA(node, CaseTestExpr) || expression_tree_walker(node, depends_on_rows, context));
}

static bool
fails_on_some_row(Node *node, void *context)
{
	if (!depends_on_rows(node, NULL))
		return false;
	switch (nodeTag(node))
	{
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			if (!is_scalar_comparison(((OpExpr *) node)->opno, ((OpExpr *) node)->args) && check_functions_in_node(node, function_can_fail, NULL))
				return true;
			break;
		case T_ScalarArrayOpExpr:
			if (!is_scalar_comparison(((ScalarArrayOpExpr *) node)->opno, ((ScalarArrayOpExpr *) node)->args))
				return true;
			break;
		case T_FuncExpr:
			if (check_functions_in_node(node, function_can_fail, NULL))
				return true;
			break;
		case T_List:
		case T_FromExpr:
		case T_JoinExpr:
		case T_TargetEntry:
		case T_Var:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_RelabelType:
		case T_CollateExpr:
		case T_CoalesceExpr:
		case T_CaseExpr:
		case T_CaseWhen:
		case T_CaseTestExpr:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, fails_on_some_row, context);
}

/* Could it be noticed if this expression ran on rows that stock spares it? */
bool
sfopt_can_fail(Node *expr)
{
	return fails_on_some_row(expr, NULL) || contain_volatile_functions(expr);
}

/* A test of the value as a whole, also if it is a row. */
Node *
sfopt_null_test(Node *expr, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) copyObject(expr);
	test->nulltesttype = type;
	test->location = -1;
	return (Node *) test;
}
