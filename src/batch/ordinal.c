/*
 * ordinal.c
 *	  Types whose values map to 64-bit integers of the same order.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "batch/ordinal.h"

SfoptOrdinalKind
sfopt_ordinal_kind(Oid type)
{
	switch (type)
	{
		case BOOLOID:
			return SFOPT_ORDINAL_BOOL;
		case INT2OID:
			return SFOPT_ORDINAL_INT16;
		case INT4OID:
		case DATEOID:
			return SFOPT_ORDINAL_INT32;
		case INT8OID:
		case MONEYOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return SFOPT_ORDINAL_INT64;
		case FLOAT4OID:
			return SFOPT_ORDINAL_FLOAT4;
		case FLOAT8OID:
			return SFOPT_ORDINAL_FLOAT8;
		default:
			return SFOPT_ORDINAL_NONE;
	}
}

bool
sfopt_is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* For two types of one B-tree family.  Dates and timestamps share a family, but not a scale. */
bool
sfopt_compares_as_ordinals(Oid left_type, Oid right_type)
{
	return sfopt_ordinal_kind(left_type) != SFOPT_ORDINAL_NONE &&
		   (left_type == right_type || (sfopt_is_integer_type(left_type) && sfopt_is_integer_type(right_type)) ||
			((left_type == FLOAT4OID || left_type == FLOAT8OID) && (right_type == FLOAT4OID || right_type == FLOAT8OID)));
}

/* The outcomes of a B-tree family's ordering that an operator accepts, or 0 if it is foreign to it. */
int
sfopt_comparison_outcomes(Oid opno, Oid family)
{
	static const int accepted[] = {
		[BTLessStrategyNumber] = SFOPT_LESS,
		[BTLessEqualStrategyNumber] = SFOPT_LESS | SFOPT_EQUAL,
		[BTEqualStrategyNumber] = SFOPT_EQUAL,
		[BTGreaterEqualStrategyNumber] = SFOPT_GREATER | SFOPT_EQUAL,
		[BTGreaterStrategyNumber] = SFOPT_GREATER,
	};
	int strategy = get_op_opfamily_strategy(opno, family);

	if (strategy == 0 && opno < FirstGenbkiObjectId &&
		get_op_opfamily_strategy(get_negator(opno), family) == BTEqualStrategyNumber)
		return SFOPT_LESS | SFOPT_GREATER;
	return accepted[strategy];
}

/*
 * If the operator is a standard comparison that ordinals can stand in for,
 * returns the outcomes it accepts and the kinds of its operands.  Else 0.
 */
int
sfopt_ordinal_comparison(Oid opno, SfoptOrdinalKind *left, SfoptOrdinalKind *right)
{
	Oid left_type;
	Oid right_type;

	op_input_types(opno, &left_type, &right_type);
	*left = sfopt_ordinal_kind(left_type);
	*right = sfopt_ordinal_kind(right_type);
	if (!sfopt_compares_as_ordinals(left_type, right_type))
		return 0;
	return sfopt_comparison_outcomes(opno, lookup_type_cache(left_type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
}

static pg_attribute_always_inline void
convert(SfoptOrdinalKind kind, const Datum *values, SfoptSelection rows, int64 *out)
{
	sfopt_foreach_row(row, rows)
		out[row] = sfopt_ordinal(kind, values[row]);
}

/* The ordinals of the selected values: in out, or in place if they need no change. */
const int64 *
sfopt_ordinals(SfoptOrdinalKind kind, const Datum *values, SfoptSelection rows, int64 *out)
{
	if (kind == SFOPT_ORDINAL_INT64)
		return (const int64 *) values;
	if (kind == SFOPT_ORDINAL_INT32)
		convert(SFOPT_ORDINAL_INT32, values, rows, out);
	else
		convert(kind, values, rows, out);
	return out;
}
