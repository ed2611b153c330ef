/*
 * monotone.c
 *	  Seeing through functions that keep the order of an ordinal column.
 *
 *		(ts AT TIME ZONE 'Europe/Oslo')::date >= $1   becomes   ts >= some instant
 *
 * Nothing here knows what a function computes.  The instant is found by
 * bisection, calling the function itself, one layer at a time from the outside.
 * Where a clock is set back nearby, a condition can turn more than once, and the
 * cut is widened to include all of those turns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"

#include "batch/expr.h"
#include "zonemap/monotone.h"

/* From the year 2 to about 9999 no function below fails.  Both count days from 2000. */
#define FIRST_DAY (-729700)
#define LAST_DAY 2921500

/* A clock change can disturb a condition this far away, and is looked for at these steps. */
#define CLOCK_WINDOW (3 * USECS_PER_DAY)
#define CLOCK_STEP (4 * USECS_PER_HOUR)

#define NEVER ((int128) PG_INT64_MAX + 1)

/* Where the time zone comes from, if not from the argument at that position. */
#define NO_ZONE (-1)
#define SESSION_ZONE (-2)

typedef enum Restriction
{
	ANY_ARGUMENTS,
	GROWING_FIELD,	/* the first is a field that never wraps around */
	SHORT_INTERVAL, /* the second has no months, whose lengths differ */
} Restriction;

typedef struct Monotone
{
	Oid function;
	Oid input_type;
	Oid output_type;
	int varying;
	int zone;
	Restriction restriction;
} Monotone;

static const Monotone rules[] = {
	{F_DATE_TIMESTAMP, TIMESTAMPOID, DATEOID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_DATE_TIMESTAMPTZ, TIMESTAMPTZOID, DATEOID, 0, SESSION_ZONE, ANY_ARGUMENTS},
	{F_TIMESTAMP_DATE, DATEOID, TIMESTAMPOID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_TIMESTAMP_TIMESTAMPTZ, TIMESTAMPTZOID, TIMESTAMPOID, 0, SESSION_ZONE, ANY_ARGUMENTS},
	{F_TIMESTAMPTZ_DATE, DATEOID, TIMESTAMPTZOID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_TIMESTAMPTZ_TIMESTAMP, TIMESTAMPOID, TIMESTAMPTZOID, 0, SESSION_ZONE, ANY_ARGUMENTS},
	{F_TIMEZONE_TEXT_TIMESTAMP, TIMESTAMPOID, TIMESTAMPTZOID, 1, 0, ANY_ARGUMENTS},
	{F_TIMEZONE_TEXT_TIMESTAMPTZ, TIMESTAMPTZOID, TIMESTAMPOID, 1, 0, ANY_ARGUMENTS},
	{F_DATE_TRUNC_TEXT_TIMESTAMP, TIMESTAMPOID, TIMESTAMPOID, 1, NO_ZONE, ANY_ARGUMENTS},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ, TIMESTAMPTZOID, TIMESTAMPTZOID, 1, SESSION_ZONE, ANY_ARGUMENTS},
	{F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT, TIMESTAMPTZOID, TIMESTAMPTZOID, 1, 2, ANY_ARGUMENTS},
	{F_EXTRACT_TEXT_DATE, DATEOID, NUMERICOID, 1, NO_ZONE, GROWING_FIELD},
	{F_EXTRACT_TEXT_TIMESTAMP, TIMESTAMPOID, NUMERICOID, 1, NO_ZONE, GROWING_FIELD},
	{F_EXTRACT_TEXT_TIMESTAMPTZ, TIMESTAMPTZOID, NUMERICOID, 1, SESSION_ZONE, GROWING_FIELD},
	{F_DATE_PART_TEXT_TIMESTAMP, TIMESTAMPOID, FLOAT8OID, 1, NO_ZONE, GROWING_FIELD},
	{F_DATE_PART_TEXT_TIMESTAMPTZ, TIMESTAMPTZOID, FLOAT8OID, 1, SESSION_ZONE, GROWING_FIELD},
	{F_TIMESTAMP_PL_INTERVAL, TIMESTAMPOID, TIMESTAMPOID, 0, NO_ZONE, SHORT_INTERVAL},
	{F_TIMESTAMP_MI_INTERVAL, TIMESTAMPOID, TIMESTAMPOID, 0, NO_ZONE, SHORT_INTERVAL},
	{F_TIMESTAMPTZ_PL_INTERVAL, TIMESTAMPTZOID, TIMESTAMPTZOID, 0, SESSION_ZONE, SHORT_INTERVAL},
	{F_TIMESTAMPTZ_MI_INTERVAL, TIMESTAMPTZOID, TIMESTAMPTZOID, 0, SESSION_ZONE, SHORT_INTERVAL},
	{F_TO_TIMESTAMP_FLOAT8, FLOAT8OID, TIMESTAMPTZOID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_INT4_INT2, INT2OID, INT4OID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_INT8_INT2, INT2OID, INT8OID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_INT8_INT4, INT4OID, INT8OID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_FLOAT8_INT2, INT2OID, FLOAT8OID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_FLOAT8_INT4, INT4OID, FLOAT8OID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_FLOAT8_INT8, INT8OID, FLOAT8OID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_NUMERIC_INT2, INT2OID, NUMERICOID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_NUMERIC_INT4, INT4OID, NUMERICOID, 0, NO_ZONE, ANY_ARGUMENTS},
	{F_NUMERIC_INT8, INT8OID, NUMERICOID, 0, NO_ZONE, ANY_ARGUMENTS},
};

/* A condition on the input of a wrapper, or of a comparison. */
typedef struct Condition
{
	const SfoptWrapper *wrapper;	 /* applied first, if any */
	const SfoptComparand *comparand; /* the result reaches this, if given */
	bool beyond;					 /* or even exceeds it */
	int128 threshold;				 /* else its ordinal reaches this */
} Condition;

static bool
meets_restriction(Restriction restriction, List *args)
{
	static const char *const growing[] = {"epoch", "year", "years", "isoyear", "decade", "century", "millennium"};
	const Const *constant = restriction == GROWING_FIELD ? linitial(args) : llast(args);

	if (restriction == ANY_ARGUMENTS)
		return true;
	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	if (restriction == SHORT_INTERVAL)
	{
		const Interval *interval = DatumGetIntervalP(constant->constvalue);

		return interval->month == 0 && interval->day >= -1 && interval->day <= 1 &&
			   interval->time >= -USECS_PER_DAY && interval->time <= USECS_PER_DAY;
	}
	for (size_t i = 0; i < lengthof(growing); i++)
		if (pg_strcasecmp(TextDatumGetCString(constant->constvalue), growing[i]) == 0)
			return true;
	return false;
}

/* NULL unless the expression calls a function that keeps order.  The caller fills in the other arguments. */
SfoptWrapper *
sfopt_find_wrapper(Expr *expr)
{
	Oid function = IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->funcid : IsA(expr, OpExpr) ? ((OpExpr *) expr)->opfuncid :
																						   InvalidOid;

	for (const Monotone *rule = rules; rule < rules + lengthof(rules); rule++)
	{
		SfoptWrapper *wrapper;
		FmgrInfo *info;

		if (rule->function != function)
			continue;
		wrapper = palloc(sizeof(SfoptWrapper));
		wrapper->rule = rule;
		wrapper->args = IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->args : ((OpExpr *) expr)->args;
		wrapper->varying = rule->varying;
		wrapper->call = palloc0(SizeForFunctionCallInfo(list_length(wrapper->args)));
		fmgr_info(function, info = palloc(sizeof(FmgrInfo)));
		InitFunctionCallInfoData(*wrapper->call, info, list_length(wrapper->args), exprInputCollation((Node *) expr), NULL, NULL);
		return meets_restriction(rule->restriction, wrapper->args) ? wrapper : NULL;
	}
	return NULL;
}

/* The ordinals of a type at which functions can be called safely. */
static void
find_domain(Oid type, int64 *first, int64 *last)
{
	switch (type)
	{
		case INT2OID:
			*first = PG_INT16_MIN;
			*last = PG_INT16_MAX;
			break;
		case INT4OID:
			*first = PG_INT32_MIN;
			*last = PG_INT32_MAX;
			break;
		case DATEOID:
			*first = FIRST_DAY;
			*last = LAST_DAY;
			break;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			*first = FIRST_DAY * USECS_PER_DAY;
			*last = LAST_DAY * USECS_PER_DAY;
			break;
		case FLOAT8OID:
			*first = sfopt_float_ordinal((double) FIRST_DAY * SECS_PER_DAY);
			*last = sfopt_float_ordinal((double) LAST_DAY * SECS_PER_DAY);
			break;
		default:
			*first = PG_INT64_MIN;
			*last = PG_INT64_MAX;
			break;
	}
}

static bool
holds(const Condition *condition, Oid type, int64 ordinal)
{
	const SfoptWrapper *wrapper = condition->wrapper;
	Datum value = sfopt_ordinal_value(sfopt_ordinal_kind(type), ordinal);

	if (wrapper != NULL)
	{
		wrapper->call->args[wrapper->varying].value = value;
		value = FunctionCallInvoke(wrapper->call);
		type = wrapper->rule->output_type;
	}
	if (condition->comparand != NULL)
		return DatumGetInt32(FunctionCall2(condition->comparand->compare, value, condition->comparand->value)) >= condition->beyond;
	return sfopt_ordinal(sfopt_ordinal_kind(type), value) >= condition->threshold;
}

/* How far from a time the clock changes around it can move a condition's turns. */
static int64
clock_slack(const Condition *condition, int zone, Timestamp time)
{
	int64 least = PG_INT64_MAX;
	int64 most = PG_INT64_MIN;

	for (TimestampTz instant = time - CLOCK_WINDOW; instant <= time + CLOCK_WINDOW; instant += CLOCK_STEP)
	{
		Datum local = zone == SESSION_ZONE ?
						  DirectFunctionCall1(timestamptz_timestamp, TimestampTzGetDatum(instant)) :
						  DirectFunctionCall2(timestamptz_zone, condition->wrapper->call->args[zone].value, TimestampTzGetDatum(instant));

		least = Min(least, DatumGetTimestamp(local) - instant);
		most = Max(most, DatumGetTimestamp(local) - instant);
	}

	/* The extra hour is for truncating to one, when the clock moves by less. */
	return most == least ? 0 : 2 * (most - least) + USECS_PER_HOUR;
}

static SfoptCut
bisect(const Condition *condition, Oid type, int zone)
{
	int64 fails;
	int64 passes;
	int64 slack = 0;

	find_domain(type, &fails, &passes);
	if (holds(condition, type, fails))
		return (SfoptCut){PG_INT64_MIN, fails};
	if (!holds(condition, type, passes))
		return (SfoptCut){(int128) passes + 1, NEVER};
	while ((uint64) passes - fails > 1)
	{
		int64 middle = fails + (int64) (((uint64) passes - fails) / 2);

		*(holds(condition, type, middle) ? &passes : &fails) = middle;
	}
	if (zone != NO_ZONE)
		slack = clock_slack(condition, zone, passes);
	return (SfoptCut){passes - slack, passes + slack};
}

static SfoptCut
bisect_wrapper(const Condition *condition)
{
	return bisect(condition, condition->wrapper->rule->input_type, condition->wrapper->rule->zone);
}

/* Turns a cut of a wrapper's results into one of its inputs. */
static SfoptCut
pull_back(const SfoptWrapper *wrapper, SfoptCut cut)
{
	SfoptCut inner = bisect_wrapper(&(Condition){.wrapper = wrapper, .threshold = cut.early});

	if (cut.late != cut.early)
		inner.late = bisect_wrapper(&(Condition){.wrapper = wrapper, .threshold = cut.late}).late;
	return inner;
}

/* Where the result of the wrappers, outermost first, reaches the comparand or goes beyond it. */
SfoptCut
sfopt_find_cut(List *wrappers, const SfoptComparand *comparand, bool beyond)
{
	Condition condition = {.comparand = comparand, .beyond = beyond};
	Oid left = comparand->left_type;
	SfoptCut cut;
	ListCell *cell;

	if (sfopt_compares_as_ordinals(left, comparand->right_type))
		cut.early = cut.late = (int128) sfopt_ordinal(sfopt_ordinal_kind(comparand->right_type), comparand->value) + beyond;
	else if (sfopt_ordinal_kind(left) != SFOPT_ORDINAL_NONE)
		cut = bisect(&condition, left, left == TIMESTAMPOID && comparand->right_type == TIMESTAMPTZOID ? SESSION_ZONE : NO_ZONE);
	else
	{
		condition.wrapper = linitial(wrappers);
		cut = bisect_wrapper(&condition);
	}
	for_each_from(cell, wrappers, condition.wrapper != NULL)
		cut = pull_back(lfirst(cell), cut);
	return cut;
}
