/*
 * key.c
 *	  What tells one result from another.
 *
 * A key is the SHA-256 of the analysed query, the session's database, role and
 * settings, and the values of the parameters and of CURRENT_DATE and its like.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "common/cryptohash.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "cache/key.h"
#include "compat.h"

#define MAX_VALUE_BYTES (1024 * 1024)

/* Whatever a function that examine.c lets through can depend on, though it be marked immutable. */
static const char *const settings[] = {
	"array_nulls",
	"bytea_output",
	"DateStyle",
	"extra_float_digits",
	"gin_fuzzy_search_limit",
	"IntervalStyle",
	"lc_monetary",
	"lc_numeric",
	"lc_time",
	"quote_all_identifiers",
	"standard_conforming_strings",
	"TimeZone",
	"timezone_abbreviations",
	"transform_null_equals",
	"xmlbinary",
	"xmloption",
};

static SfoptDigest
digest(const char *data, Size length)
{
	pg_cryptohash_ctx *context = pg_cryptohash_create(PG_SHA256);
	SfoptDigest result;

	if (pg_cryptohash_init(context) < 0 || pg_cryptohash_update(context, (const uint8 *) data, length) < 0 ||
		pg_cryptohash_final(context, result.bytes, sizeof(result.bytes)) < 0)
		elog(ERROR, "could not compute the key of a result: %s", pg_cryptohash_error(context));
	pg_cryptohash_free(context);
	return result;
}

/* The length of the field at the start of a printed tree if it is a position in the query's text, else 0. */
static Size
position_length(const char *field)
{
	static const char *const names[] = {":location ", ":stmt_location ", ":stmt_len "};

	for (Size i = 0; i < lengthof(names); i++)
	{
		Size length = strlen(names[i]);
		Size digits = field[1] == names[i][1] && strncmp(field, names[i], length) == 0 ? strspn(field + length, "-0123456789") : 0;

		if (digits > 0)
			return length + digits;
	}
	return 0;
}

/* Leaves out positions, so that spacing does not count.  A user's name cannot pass for one, as its spaces are escaped. */
SfoptDigest
sfopt_digest_trees(const List *trees)
{
	char *printed = nodeToString(trees);
	char *end = printed;
	const char *rest = printed;
	SfoptDigest result;

	for (const char *field = strchr(rest, ':'); field != NULL; field = strchr(field + 1, ':'))
	{
		Size length = position_length(field);

		if (length == 0)
			continue;
		memmove(end, rest, field - rest);
		end += field - rest;
		rest = field + length;
	}
	memmove(end, rest, strlen(rest) + 1);
	result = digest(printed, strlen(printed));
	pfree(printed);
	return result;
}

char *
sfopt_describe_session(void)
{
	StringInfoData session;

	initStringInfo(&session);
	appendStringInfo(&session, "%u %u", MyDatabaseId, GetUserId());
	for (Size i = 0; i < lengthof(settings); i++)
	{
		appendStringInfoChar(&session, '\n');
		appendStringInfoString(&session, GetConfigOption(settings[i], false, false));
	}
	return session.data;
}

/* False if it is too large. */
static bool
add_value(StringInfo input, Oid type, Datum value, bool isnull)
{
	int16 length;
	bool by_value;
	char *end;

	get_typlenbyval(type, &length, &by_value);
	if (!isnull && length == -1)
	{
		if (input->len + toast_raw_datum_size(value) > MAX_VALUE_BYTES)
			return false;
		value = PointerGetDatum(PG_DETOAST_DATUM(value));
	}
	appendBinaryStringInfo(input, (const char *) &type, sizeof(type));
	enlargeStringInfo(input, (int) datumEstimateSpace(value, isnull, by_value, length));
	end = input->data + input->len;
	datumSerialize(value, isnull, by_value, length, &end);
	input->len = (int) (end - input->data);
	return true;
}

/* The type of an anonymous record has a meaning only within one backend. */
static bool
add_param(StringInfo input, ParamListInfo params, int number)
{
	ParamExternData workspace;
	const ParamExternData *param;

	if (params == NULL || number > params->numParams)
		return false;
	param = params->paramFetch != NULL ? params->paramFetch(params, number, true, &workspace) : &params->params[number - 1];
	return OidIsValid(param->ptype) && get_typtype(param->ptype) != TYPTYPE_PSEUDO && add_value(input, param->ptype, param->value, param->isnull);
}

/* False if a parameter is not to be had, or is unfit for a key. */
bool
sfopt_result_key(const SfoptQueryKey *query_key, const char *session, ParamListInfo params, SfoptDigest *key)
{
	StringInfoData input;
	ListCell *cell;

	initStringInfo(&input);
	appendBinaryStringInfo(&input, (const char *) &query_key->trees, sizeof(query_key->trees));
	appendBinaryStringInfo(&input, session, (int) strlen(session) + 1);
	foreach(cell, query_key->params)
		if (!add_param(&input, params, lfirst_int(cell)))
			return false;
	foreach(cell, query_key->session_values)
	{
		const SQLValueFunction *function = lfirst(cell);
		const Const *value = castNode(Const, evaluate_expr(lfirst(cell), function->type, function->typmod, InvalidOid));

		(void) add_value(&input, value->consttype, value->constvalue, value->constisnull);
	}
	*key = digest(input.data, input.len);
	pfree(input.data);
	return true;
}
