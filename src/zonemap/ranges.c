/*
 * ranges.c
 *	  The keys that a term accepts, once its operands are known.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "subtransaction.h"
#include "zonemap/bloom.h"
#include "zonemap/monotone.h"
#include "zonemap/ranges.h"
#include "zonemap/summary.h"

/* Each value takes some microseconds when it has to be found by bisection. */
#define MAX_BISECTED_VALUES 4000

typedef struct ValueOrder
{
	FmgrInfo compare;
	Oid collation;
} ValueOrder;

typedef struct Resolution
{
	SfoptOperands *operands;
	SfoptTerm *term;
	SfoptRanges *ranges;
	Datum *keys; /* of a join */
	int nkeys;
} Resolution;

static void
add_ordinals(SfoptRangeSet *set, int128 first, int128 end)
{
	if (first < end)
		set->ranges[set->count++] = (SfoptRange){.low = Int64GetDatum((int64) first), .high = Int64GetDatum((int64) (end - 1))};
}

static int
compare_lows(const void *a, const void *b)
{
	return sfopt_compare_ordinals(((const SfoptRange *) a)->low, ((const SfoptRange *) b)->low);
}

/* Sorts ranges of ordinals, and joins those that overlap. */
static void
tidy_ordinals(SfoptRangeSet *set)
{
	int count = Min(set->count, 1);

	qsort(set->ranges, set->count, sizeof(SfoptRange), compare_lows);
	for (int i = 1; i < set->count; i++)
	{
		SfoptRange *last = &set->ranges[count - 1];

		if (DatumGetInt64(set->ranges[i].low) > DatumGetInt64(last->high))
			set->ranges[count++] = set->ranges[i];
		else if (DatumGetInt64(set->ranges[i].high) > DatumGetInt64(last->high))
			last->high = set->ranges[i].high;
	}
	set->count = count;
}

static void
accept_ordinals(const SfoptTerm *term, SfoptRanges *ranges, const Datum *values, int count)
{
	SfoptComparand comparand = {.compare = &ranges->compare, .left_type = term->left_type, .right_type = term->right_type};
	bool is_direct = term->wrappers == NIL && sfopt_compares_as_ordinals(term->left_type, term->right_type);
	int accepted = term->accepted;

	ranges->unknown = !is_direct && count > MAX_BISECTED_VALUES;
	ranges->surely.ranges = is_direct ? NULL : palloc(count * sizeof(SfoptRange));
	for (int i = 0; i < count && !ranges->unknown; i++)
	{
		SfoptCut first = {PG_INT64_MIN, PG_INT64_MIN};
		SfoptCut end = {(int128) PG_INT64_MAX + 1, (int128) PG_INT64_MAX + 1};

		CHECK_FOR_INTERRUPTS();
		comparand.value = values[i];
		if (!(accepted & SFOPT_LESS))
			first = sfopt_find_cut(term->wrappers, &comparand, !(accepted & SFOPT_EQUAL));
		if (!(accepted & SFOPT_GREATER))
			end = sfopt_find_cut(term->wrappers, &comparand, accepted & SFOPT_EQUAL);
		add_ordinals(&ranges->maybe, first.early, end.late);
		if (!is_direct)
			add_ordinals(&ranges->surely, first.late, end.early);
	}
	tidy_ordinals(&ranges->maybe);
	if (is_direct)
		ranges->surely = ranges->maybe;
	else
		tidy_ordinals(&ranges->surely);
}

static int
compare_values(const void *a, const void *b, void *arg)
{
	ValueOrder *order = arg;

	CHECK_FOR_INTERRUPTS();
	return DatumGetInt32(FunctionCall2Coll(&order->compare, order->collation, *(const Datum *) a, *(const Datum *) b));
}

static void
accept_values(const SfoptTerm *term, SfoptRanges *ranges, Datum *values, int count)
{
	SfoptEndKind end = (term->accepted & SFOPT_EQUAL) ? SFOPT_END_INCLUDED : SFOPT_END_EXCLUDED;
	ValueOrder order = {.collation = term->track->collation};
	bool is_varlena = get_typlen(term->right_type) == -1;

	for (int i = 0; i < count && is_varlena; i++)
		values[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
	fmgr_info(get_opfamily_proc(term->family, term->right_type, term->right_type, BTORDER_PROC), &order.compare);
	qsort_arg(values, count, sizeof(Datum), compare_values, &order);
	for (int i = 0; i < count; i++)
		if (i == 0 || compare_values(&values[i - 1], &values[i], &order) != 0)
			ranges->maybe.ranges[ranges->maybe.count++] = (SfoptRange){
				values[i], values[i], (term->accepted & SFOPT_LESS) ? SFOPT_END_NONE : end, (term->accepted & SFOPT_GREATER) ? SFOPT_END_NONE : end};
	ranges->surely = ranges->maybe;
}

/* A filter can be asked for single keys that hash as the track's own do. */
static void
hash_keys(const SfoptTerm *term, SfoptRanges *ranges)
{
	const SfoptTrack *track = term->track;

	if (!track->hashable || (track->ordinal == SFOPT_ORDINAL_NONE && (term->accepted != SFOPT_EQUAL || term->right_type != term->left_type)))
		return;
	for (int i = 0; i < ranges->maybe.count && track->ordinal != SFOPT_ORDINAL_NONE; i++)
		if (ranges->maybe.ranges[i].low != ranges->maybe.ranges[i].high)
			return;
	ranges->hashes = palloc(ranges->maybe.count * sizeof(uint64));
	for (int i = 0; i < ranges->maybe.count; i++)
		ranges->hashes[i] = sfopt_bloom_hash(track, ranges->maybe.ranges[i].low);
}

static void
accept(const SfoptTerm *term, SfoptRanges *ranges, Datum *values, int count)
{
	fmgr_info(get_opfamily_proc(term->family, term->left_type, term->right_type, BTORDER_PROC), &ranges->compare);
	ranges->maybe.ranges = MemoryContextAllocHuge(CurrentMemoryContext, count * sizeof(SfoptRange));
	if (term->track->ordinal != SFOPT_ORDINAL_NONE)
		accept_ordinals(term, ranges, values, count);
	else
		accept_values(term, ranges, values, count);
	hash_keys(term, ranges);
}

static void
accept_elements(const SfoptTerm *term, SfoptRanges *ranges, ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	int total = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	Datum *values = palloc((total + 1) * sizeof(Datum));
	int count = 0;
	bool isnull;

	while (array_iterate(iterator, &values[count], &isnull))
		count += !isnull;

	/* NOT IN passes no row if the list has a NULL, and even NULL rows if it is empty. */
	ranges->is_constant = count == 0 || (term->negated && count < total);
	ranges->value = term->negated && total == 0;
	if (!ranges->is_constant)
		accept(term, ranges, values, count);
}

/* The range is that of the strings with the fixed start of the pattern. */
static void
accept_pattern(const SfoptTerm *term, SfoptRanges *ranges, text *pattern)
{
	char *next = text_to_cstring(pattern);
	char *prefix = next;
	int length = 0;

	while (*next != '\0' && (term->kind != SFOPT_TERM_LIKE || (*next != '%' && *next != '_')))
	{
		next += term->kind == SFOPT_TERM_LIKE && next[0] == '\\' && next[1] != '\0';
		prefix[length++] = *next++;
	}
	ranges->maybe = (SfoptRangeSet){1, palloc0(sizeof(SfoptRange))};
	ranges->maybe.ranges->low = ranges->maybe.ranges->high = PointerGetDatum(cstring_to_text_with_len(prefix, length));
	if (term->kind != SFOPT_TERM_LIKE || strcmp(next, "%") == 0)
		ranges->surely = ranges->maybe;
}

/* Returns false if that settles the term: every function here gives NULL for NULL. */
static bool
evaluate(SfoptOperands *operands, Expr *expr, SfoptRanges *ranges, NullableDatum *result)
{
	ranges->unknown = !operands->evaluate(operands, expr, result);
	ranges->is_constant = !ranges->unknown && result->isnull;
	return !ranges->unknown && !ranges->is_constant;
}

static void
resolve(void *arg)
{
	const Resolution *resolution = arg;
	SfoptOperands *operands = resolution->operands;
	const SfoptTerm *term = resolution->term;
	SfoptRanges *ranges = resolution->ranges;
	NullableDatum operand;
	ListCell *cell;

	foreach(cell, term->wrappers)
	{
		SfoptWrapper *wrapper = lfirst(cell);

		for (int i = 0; i < list_length(wrapper->args); i++)
		{
			if (i != wrapper->varying && !evaluate(operands, list_nth(wrapper->args, i), ranges, &wrapper->call->args[i]))
			{
				ranges->unknown |= term->kind == SFOPT_TERM_LIST;
				return;
			}
		}
	}

	if (term->kind == SFOPT_TERM_JOIN_KEYS)
		accept(term, ranges, resolution->keys, resolution->nkeys);
	else if (!evaluate(operands, term->operand, ranges, &operand))
		return;
	else if (term->kind == SFOPT_TERM_CONSTANT)
		*ranges = (SfoptRanges){.is_constant = true, .value = DatumGetBool(operand.value)};
	else if (term->kind == SFOPT_TERM_COMPARISON)
		accept(term, ranges, &operand.value, 1);
	else if (term->kind == SFOPT_TERM_LIST)
		accept_elements(term, ranges, DatumGetArrayTypeP(operand.value));
	else
		accept_pattern(term, ranges, DatumGetTextPP(operand.value));
}

/* Returns whether it succeeded.  Only for terms whose errors leave nothing to clean up, but it works in a parallel query too. */
static bool
try_arithmetic(Resolution *resolution)
{
	MemoryContext memory = CurrentMemoryContext;
	volatile bool succeeded = true;

	PG_TRY();
	{
		resolve(resolution);
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(memory);
		FlushErrorState();
		succeeded = false;
	}
	PG_END_TRY();
	return succeeded;
}

/* Perhaps no row gets as far as a bad operand, as in "y = 5 AND x > 100 / $1".  If one does, its qual raises the error. */
static bool
try_to_resolve(Resolution *resolution)
{
	ErrorData *error = NULL;

	switch (sfopt_choose_guard(resolution->operands, resolution->term))
	{
		case SFOPT_GUARD_CATCH:
			return try_arithmetic(resolution);
		case SFOPT_GUARD_SUBTRANSACTION:
			error = sfopt_attempt(resolve, resolution, SFOPT_KEEP);
			break;
		default:
			resolve(resolution);
			break;
	}
	if (error != NULL && sfopt_is_circumstance(error))
		ReThrowError(error);
	return error == NULL;
}

SfoptRanges *
sfopt_resolve_term(SfoptPredicate *predicate, SfoptTerm *term)
{
	MemoryContext caller = MemoryContextSwitchTo(predicate->memory);
	SfoptOperands *operands = predicate->operands;
	Resolution resolution = {operands, term, .ranges = palloc0(sizeof(SfoptRanges))};

	if ((term->kind == SFOPT_TERM_JOIN_KEYS && !operands->collect(operands, term, &resolution.keys, &resolution.nkeys)) ||
		!try_to_resolve(&resolution))
		*resolution.ranges = (SfoptRanges){.unknown = true};
	predicate->resolved = lappend(predicate->resolved, term);
	MemoryContextSwitchTo(caller);
	return term->ranges = resolution.ranges;
}

/* Forgets the operands' values. */
void
sfopt_predicate_reset(SfoptPredicate *predicate)
{
	ListCell *cell;

	foreach(cell, predicate->resolved)
		((SfoptTerm *) lfirst(cell))->ranges = NULL;
	predicate->resolved = NIL;
	MemoryContextReset(predicate->memory);
}
