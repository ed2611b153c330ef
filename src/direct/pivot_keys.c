/*
 * pivot_keys.c
 *	  The key lists that the pivot aggregates take, and the arrays that they return.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "direct/direct.h"

#define MAX_PIVOT_KEYS 1000000

/* Reports at the given level what is wrong with a key list, which may be NULL. */
bool
sfopt_check_pivot_keys(const ArrayType *array, int level)
{
	Oid type = array != NULL ? ARR_ELEMTYPE(array) : InvalidOid;
	Oid equality = array != NULL ? lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr : InvalidOid;

	if (array == NULL)
		ereport(level, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the key list of a pivot must not be null"));
	else if (ARR_NDIM(array) > 1)
		ereport(level, errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR), errmsg("the key list of a pivot must have one dimension"));
	else if (ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) > MAX_PIVOT_KEYS)
		ereport(level, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("a pivot can have at most %d keys", MAX_PIVOT_KEYS));
	else if (!OidIsValid(equality) || !op_hashjoinable(equality, getBaseType(type)))
		ereport(level, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("could not identify a hash function for type %s", format_type_be(type)),
				errhint("Cast the pivot's key and its key list to another type, such as text."));
	else
		return true;
	return false;
}

/* For a list that passed the check.  By-reference keys point into the array. */
SfoptPivotKeys
sfopt_read_pivot_keys(ArrayType *array)
{
	TypeCacheEntry *type = lookup_type_cache(ARR_ELEMTYPE(array), TYPECACHE_EQ_OPR);
	SfoptPivotKeys keys = {type->type_id, type->typlen, type->typbyval, type->eq_opr, 0, NULL, NULL};

	deconstruct_array(array, keys.type, keys.length, keys.by_value, type->typalign, &keys.values, &keys.nulls, &keys.count);
	return keys;
}

SfoptArrayBuilder
sfopt_array_builder(Oid type, int count)
{
	SfoptArrayBuilder builder = {.type = type, .count = count};

	get_typlenbyvalalign(type, &builder.length, &builder.by_value, &builder.alignment);
	builder.values = palloc(count * sizeof(Datum));
	builder.nulls = palloc(count * sizeof(bool));
	return builder;
}

/* For eight-byte values.  Most cells can be NULL, in no pattern, so nothing here branches on that. */
static ArrayType *
build_word_array(const SfoptArrayBuilder *builder)
{
	int count = builder->count;
	const bool *nulls = builder->nulls;
	bool has_nulls = memchr(nulls, true, count) != NULL;
	Size header_size = has_nulls ? ARR_OVERHEAD_WITHNULLS(1, count) : ARR_OVERHEAD_NONULLS(1);
	ArrayType *array = memset(palloc(header_size + count * sizeof(Datum)), 0, header_size);
	const Datum *values = builder->values;
	Datum *next = (Datum *) ((char *) array + header_size);

	array->ndim = 1;
	array->dataoffset = has_nulls ? (int32) header_size : 0;
	array->elemtype = builder->type;
	*ARR_DIMS(array) = count;
	*ARR_LBOUND(array) = 1;
	for (int start = 0; start < count; start += BITS_PER_BYTE)
	{
		bits8 present = 0;

		for (int i = start; i < Min(start + BITS_PER_BYTE, count); i++)
		{
			*next = values[i];
			next += !nulls[i];
			present |= !nulls[i] << (i - start);
		}
		if (has_nulls)
			*(ARR_NULLBITMAP(array) + start / BITS_PER_BYTE) = present;
	}
	SET_VARSIZE(array, (char *) next - (char *) array);
	return array;
}

Datum
sfopt_build_array(SfoptArrayBuilder *builder)
{
	int lower_bound = 1;

	if (builder->by_value && builder->length == sizeof(Datum) && builder->count > 0)
		return PointerGetDatum(build_word_array(builder));
	return PointerGetDatum(construct_md_array(builder->values, builder->nulls, 1, &builder->count, &lower_bound,
											  builder->type, builder->length, builder->by_value, builder->alignment));
}
