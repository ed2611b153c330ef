/*
 * calendar.c
 *	  Shortcuts for date_trunc, extract, to_char, AT TIME ZONE and the casts between dates and timestamps.
 *
 * Their result often depends only on the day, hour or minute of the local time.
 * So the function is called for one row of each such period, and its result is
 * remembered for the others.  AT TIME ZONE moves all moments of most days by the
 * same amount, so for it that amount is remembered.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "pgtime.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "batch/shortcut.h"

/* Over five years of days. */
#define REMEMBERED 2048

/* Only so many days around the year 2000 are handled here, and counted from the first.  No function fails on them or returns NULL. */
#define DAYS_EACH_WAY 400000

#define UNSTEADY_OFFSET PG_INT32_MIN

/* A key is never zero. */
typedef struct Memo
{
	uint64 key;
	Datum value;
} Memo;

typedef struct Calendar
{
	SfoptShortcut base;
	FunctionCallInfo call;
	int moment; /* its position among the arguments */
	Oid type;
	uint64 period;		   /* in seconds */
	const char *zone_name; /* if an argument takes the place of the session's zone */
	bool shifts;		   /* a result is remembered as its distance from the moment */
	bool by_value;		   /* or else results last only for a batch */

	pg_tz *zone;   /* in which the memos hold */
	Memo *offsets; /* from UTC, in seconds, by the day in UTC */
	Memo *results; /* by local period and offset */
} Calendar;

/* The offset that holds throughout a day.  A day of local time lies within three days of UTC. */
static int32
find_offset(const Calendar *calendar, uint64 day)
{
	pg_time_t margin = calendar->type == TIMESTAMPOID ? SECS_PER_DAY : 0;
	pg_time_t start = ((pg_time_t) day - DAYS_EACH_WAY + POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY - margin;
	pg_time_t boundary;
	long before;
	long after = 0;
	int is_dst;
	int found = pg_next_dst_boundary(&start, &before, &is_dst, &boundary, &after, &is_dst, calendar->zone);

	if (found < 0 || (found > 0 && boundary < start + SECS_PER_DAY + 2 * margin) || Max(labs(before), labs(after)) >= SECS_PER_DAY)
		return UNSTEADY_OFFSET;
	return (int32) pg_localtime(&start, calendar->zone)->tm_gmtoff;
}

static inline uint64
second_of(Datum timestamp)
{
	return ((uint64) timestamp + DAYS_EACH_WAY * USECS_PER_DAY) / USECS_PER_SEC;
}

/* Zero if the moment is not handled here. */
static inline uint64
day_of(const Calendar *calendar, Datum moment)
{
	uint64 day = calendar->type == DATEOID ? (uint64) ((int64) DatumGetDateADT(moment) + DAYS_EACH_WAY) : second_of(moment) / SECS_PER_DAY;

	return day < 30 || day > 2 * (uint64) DAYS_EACH_WAY ? 0 : day;
}

/* Zero if the moment is not handled here. */
static inline uint64
key_of(Calendar *calendar, Datum moment)
{
	uint64 day = day_of(calendar, moment);
	int32 offset = 0;

	if (day == 0 || calendar->type == DATEOID)
		return day;
	if (calendar->type == TIMESTAMPTZOID || calendar->shifts)
	{
		Memo *memo = &calendar->offsets[day % REMEMBERED];

		if (unlikely(memo->key != day))
			*memo = (Memo){day, Int32GetDatum(find_offset(calendar, day))};
		if ((offset = DatumGetInt32(memo->value)) == UNSTEADY_OFFSET)
			return 0;
	}

	/* The same hour can come twice, at two offsets. */
	return calendar->shifts ? day : (second_of(moment) + offset) / calendar->period | (uint64) offset << 32;
}

static Datum
call_function(Calendar *calendar, SfoptOperands operands, int row)
{
	FunctionCallInfo call = calendar->call;

	call->args[0] = (NullableDatum){operands.left[row], false};
	call->args[call->nargs > 1] = (NullableDatum){operands.right[row], false};
	return FunctionCallInvoke(call);
}

/*
 * A name that is no zone is for the function to reject, which it does only for a finite moment.
 * NULL for a zone with leap seconds, whose periods start at other moments.
 */
static pg_tz *
find_zone(Calendar *calendar, SfoptOperands operands, SfoptSelection rows)
{
	if (calendar->zone_name == NULL)
		return session_timezone;
	sfopt_foreach_row(row, rows)
	{
		if (day_of(calendar, operands.right[row]) != 0)
		{
			pg_tz *zone;

			call_function(calendar, operands, row);
			zone = DecodeTimezoneNameToTz(calendar->zone_name);
			return pg_tz_acceptable(zone) ? zone : NULL;
		}
	}
	return calendar->zone;
}

static int
recall_results(SfoptShortcut *shortcut, SfoptOperands operands, SfoptSelection rows, uint16 *rest)
{
	Calendar *calendar = (Calendar *) shortcut;
	const Datum *moments = calendar->moment == 0 ? operands.left : operands.right;
	uint32 nresults = calendar->by_value ? REMEMBERED : pg_nextpower2_32(Min(rows.count + 1, REMEMBERED));
	pg_tz *zone = find_zone(calendar, operands, rows);
	int nrest = 0;

	/* A cursor's time zone can change between two fetches. */
	if (calendar->zone != zone)
		memset(calendar->offsets, 0, REMEMBERED * sizeof(Memo));
	if (calendar->zone != zone || !calendar->by_value)
		memset(calendar->results, 0, nresults * sizeof(Memo));
	calendar->zone = zone;

	sfopt_foreach_row(row, rows)
	{
		uint64 key = zone != NULL ? key_of(calendar, moments[row]) : 0;
		Memo *memo = &calendar->results[key & (nresults - 1)];
		Datum origin = calendar->shifts ? moments[row] : 0;

		if (unlikely(key == 0))
		{
			rest[nrest++] = row;
			continue;
		}
		if (memo->key != key)
			*memo = (Memo){key, call_function(calendar, operands, row) - origin};
		operands.out[row] = origin + memo->value;
	}
	return nrest;
}

/* The period on which a field depends, or zero. */
static uint64
period_of_field(const char *field)
{
	static const char *const daily[] = {"day", "week", "month", "quarter", "year", "dow", "isodow", "doy", "isoyear"};

	for (size_t i = 0; field != NULL && i < lengthof(daily); i++)
		if (pg_strcasecmp(field, daily[i]) == 0)
			return SECS_PER_DAY;
	if (field != NULL && pg_strcasecmp(field, "hour") == 0)
		return SECS_PER_HOUR;
	return field != NULL && pg_strcasecmp(field, "minute") == 0 ? SECS_PER_MINUTE : 0;
}

/* These characters spell no pattern for a time or a localized name. */
static uint64
period_of_format(const char *format)
{
	return format != NULL && format[0] != '\0' && format[strspn(format, "YMDQW-/. ")] == '\0' ? SECS_PER_DAY : 0;
}

/* The functions ignore what a name has beyond this length. */
static const char *
constant_zone(Expr *expr)
{
	const char *name = sfopt_constant_text(expr);

	return name != NULL && strlen(name) <= TZ_STRLEN_MAX ? name : NULL;
}

SfoptShortcut *
sfopt_calendar_shortcut(FunctionCallInfo call, List *args)
{
	Calendar *calendar;
	uint64 period = 0;
	int moment = 0;
	const char *zone_name = NULL;
	bool shifts = false;

	switch (call->flinfo->fn_oid)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_DATE:
			period = SECS_PER_DAY;
			break;
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			period = period_of_field(sfopt_constant_text(linitial(args)));
			moment = 1;
			break;
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			if ((zone_name = constant_zone(lthird(args))) == NULL)
				return NULL;
			call->args[2] = (NullableDatum){CStringGetTextDatum(zone_name), false};
			period = period_of_field(sfopt_constant_text(linitial(args)));
			moment = 1;
			break;
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			if ((zone_name = constant_zone(linitial(args))) == NULL)
				return NULL;
			period = SECS_PER_DAY;
			moment = 1;
			shifts = true;
			break;
		case F_TO_CHAR_TIMESTAMP_TEXT:
		case F_TO_CHAR_TIMESTAMPTZ_TEXT:
			period = period_of_format(sfopt_constant_text(lsecond(args)));
			break;
		default:
			break;
	}
	if (period == 0)
		return NULL;

	calendar = palloc(sizeof(Calendar));
	*calendar = (Calendar){
		.base = {recall_results},
		.call = call,
		.moment = moment,
		.type = getBaseType(exprType(list_nth(args, moment))),
		.period = period,
		.zone_name = zone_name,
		.shifts = shifts,
		.by_value = get_typbyval(exprType(call->flinfo->fn_expr)),
		.offsets = palloc(REMEMBERED * sizeof(Memo)),
		.results = palloc(REMEMBERED * sizeof(Memo)),
	};
	return &calendar->base;
}
