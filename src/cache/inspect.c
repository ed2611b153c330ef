/*
 * inspect.c
 *	  The view sfopt.result_cache, and sfopt.clear_result_cache().
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "cache/store.h"
#include "statement.h"
#include "version.h"

static Datum
relation_array(const List *relations)
{
	ArrayBuildState *array = initArrayResult(REGCLASSOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, relations)
		accumArrayResult(array, ObjectIdGetDatum(lfirst_oid(cell)), false, REGCLASSOID, CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

/* What a result reads and how large it is tell of another role's data, as its text does. */
static void
add_row(ReturnSetInfo *output, const SfoptResult *result, bool sees_all)
{
	const SfoptResultFacts *facts = &result->facts;
	bool is_hidden = !sees_all && facts->role != GetUserId();
	NullableDatum columns[] = {
		{ObjectIdGetDatum(facts->role), false},
		sfopt_nullable_text(is_hidden ? "<insufficient privilege>" : result->query),
		{relation_array(result->relations), is_hidden},
		{Int64GetDatum(facts->nrows), is_hidden},
		{Int64GetDatum((int64) facts->bytes), is_hidden},
		{Float8GetDatum(facts->milliseconds), false},
		{Int64GetDatum(facts->hits), false},
		{TimestampTzGetDatum(facts->stored_at), false},
		{TimestampTzGetDatum(facts->last_hit_at), facts->hits == 0},
		{TimestampTzGetDatum(facts->expires_at), false},
	};

	sfopt_return_row(output, columns, lengthof(columns));
}

SFOPT_FUNCTION(sfopt_cached_results)
{
	bool sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	ListCell *cell;

	sfopt_require_results();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, sfopt_list_results())
		add_row((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell), sees_all);
	return (Datum) 0;
}

SFOPT_FUNCTION(sfopt_clear_result_cache)
{
	sfopt_require_results();
	sfopt_clear_results();
	PG_RETURN_VOID();
}
