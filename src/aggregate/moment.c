/*
 * moment.c
 *	  Dates and timestamps that are not constants, but can serve as bounds.
 *
 * "now() - interval '7 days'" has one value for the whole query.  A pivot needs
 * that value before any row comes, when stock might never compute it, so the
 * computation must be unable to fail: a few modest steps from a modest start.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "aggregate/test.h"

/* The start, and each field of each step, is at most this far from 2000.  The types reach 6,700 years back. */
#define MAX_DAYS (300 * 366)
#define MAX_STEPS 5

static bool
is_unit(const char *name)
{
	static const char *const units[] = {"minute", "hour", "day", "week", "month", "quarter", "year"};

	for (size_t i = 0; i < lengthof(units); i++)
		if (pg_strcasecmp(name, units[i]) == 0)
			return true;
	return false;
}

static bool
is_modest(const Const *constant)
{
	Datum value = constant->constvalue;

	switch (constant->constisnull ? InvalidOid : constant->consttype)
	{
		case INT4OID:
		case DATEOID:
			return fabs((double) DatumGetInt32(value)) < MAX_DAYS;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return fabs((double) DatumGetTimestamp(value)) / USECS_PER_DAY < MAX_DAYS;
		case INTERVALOID:
			return fabs((double) DatumGetIntervalP(value)->month) * 31 + fabs((double) DatumGetIntervalP(value)->day) +
					   fabs((double) DatumGetIntervalP(value)->time) / USECS_PER_DAY <
				   MAX_DAYS;
		case TEXTOID:
			return is_unit(TextDatumGetCString(value));
		default:
			return false;
	}
}

static bool
is_step(Oid function)
{
	switch (function)
	{
		case F_DATE_MII:
		case F_DATE_MI_INTERVAL:
		case F_DATE_PLI:
		case F_DATE_PL_INTERVAL:
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_NOW:
		case F_TIMESTAMPTZ_DATE:
		case F_TIMESTAMPTZ_MI_INTERVAL:
		case F_TIMESTAMPTZ_PL_INTERVAL:
		case F_TIMESTAMPTZ_TIMESTAMP:
		case F_TIMESTAMP_DATE:
		case F_TIMESTAMP_MI_INTERVAL:
		case F_TIMESTAMP_PL_INTERVAL:
		case F_TIMESTAMP_TIMESTAMPTZ:
			return true;
		default:
			return false;
	}
}

static bool
is_moment_type(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

static bool
is_safe(Expr *expr, int steps)
{
	List *args;
	ListCell *cell;

	if (IsA(expr, Const))
		return is_modest((Const *) expr);
	if (IsA(expr, SQLValueFunction))
		return is_moment_type(exprType((Node *) expr));
	if (IsA(expr, OpExpr) && is_step(((OpExpr *) expr)->opfuncid))
		args = ((OpExpr *) expr)->args;
	else if (IsA(expr, FuncExpr) && is_step(((FuncExpr *) expr)->funcid))
		args = ((FuncExpr *) expr)->args;
	else
		return false;
	foreach(cell, args)
		if (steps == 0 || !is_safe(lfirst(cell), steps - 1))
			return false;
	return true;
}

/* If so, it is not NULL either. */
bool
sfopt_is_safe_moment(Expr *expr)
{
	return is_moment_type(exprType((Node *) expr)) && is_safe(expr, MAX_STEPS);
}

/* Casts a moment as comparing it with a value of the finer type would.  NULL if that might fail. */
Expr *
sfopt_widen_moment(Expr *moment, Oid type)
{
	Oid from = exprType((Node *) moment);
	Oid cast = InvalidOid;

	if (type == TIMESTAMPTZOID)
		cast = from == DATEOID ? F_TIMESTAMPTZ_DATE : F_TIMESTAMPTZ_TIMESTAMP;
	else if (type == TIMESTAMPOID && from == DATEOID)
		cast = F_TIMESTAMP_DATE;
	if (!OidIsValid(cast) || from == type || !sfopt_is_safe_moment(moment))
		return NULL;
	return (Expr *) makeFuncExpr(cast, type, list_make1(moment), InvalidOid, InvalidOid, COERCE_IMPLICIT_CAST);
}
