/*
 * counting.c
 *	  count_if and majority_ratio under the stock executor.
 */
#include "postgres.h"

#include "direct/direct.h"
#include "version.h"

/* The state of majority_ratio, as the data of a bigint array. */
typedef struct Tally
{
	int64 matches;
	int64 rows;
} Tally;

SFOPT_FUNCTION(sfopt_count_if_step)
{
	PG_RETURN_INT64(PG_GETARG_INT64(0) + PG_GETARG_BOOL(1));
}

SFOPT_FUNCTION(sfopt_count_if_inverse)
{
	PG_RETURN_INT64(PG_GETARG_INT64(0) - PG_GETARG_BOOL(1));
}

Datum
sfopt_ratio(int64 matches, int64 rows, bool *isnull)
{
	*isnull = rows == 0;
	return Float8GetDatum(*isnull ? 0 : (float8) matches / (float8) rows);
}

static Tally *
tally_in(ArrayType *array)
{
	if (array == NULL || ARR_HASNULL(array) || ARR_SIZE(array) != ARR_OVERHEAD_NONULLS(1) + sizeof(Tally))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid state of majority_ratio"));
	return (Tally *) ARR_DATA_PTR(array);
}

/* Changes the state in place, as an aggregate may. */
static Datum
add_to_tally(FunctionCallInfo fcinfo, Tally change)
{
	ArrayType *array;
	Tally *tally;

	sfopt_aggregate_memory(fcinfo);
	array = PG_ARGISNULL(0) ? NULL : PG_GETARG_ARRAYTYPE_P(0);
	tally = tally_in(array);
	tally->matches += change.matches;
	tally->rows += change.rows;
	PG_RETURN_ARRAYTYPE_P(array);
}

SFOPT_FUNCTION(sfopt_majority_step)
{
	return add_to_tally(fcinfo, (Tally){!PG_ARGISNULL(1) && PG_GETARG_BOOL(1), 1});
}

SFOPT_FUNCTION(sfopt_majority_inverse)
{
	return add_to_tally(fcinfo, (Tally){-(!PG_ARGISNULL(1) && PG_GETARG_BOOL(1)), -1});
}

SFOPT_FUNCTION(sfopt_majority_combine)
{
	return add_to_tally(fcinfo, *tally_in(PG_GETARG_ARRAYTYPE_P(1)));
}

SFOPT_FUNCTION(sfopt_majority_final)
{
	const Tally *tally = tally_in(PG_GETARG_ARRAYTYPE_P(0));

	return sfopt_ratio(tally->matches, tally->rows, &fcinfo->isnull);
}
