/*
 * radix_select.c
 *	  Finding the k'th smallest of a collection of 64-bit integers.
 *
 * A histogram of the values' range tells which bucket holds each wanted rank.
 * Those buckets are copied out and searched in the same way.  One that is too
 * large to copy is searched where it lies, by reading the whole input again.
 * So the input is only ever read in order, and may as well be on disk.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "kernel/radix_select.h"

#define MAX_HISTOGRAM_BITS 11
#define MAX_SORTED_VALUES 24

/* A collection, or an array that is read as one block. */
typedef struct Input
{
	SfoptKernelHost *host;
	SfoptCollection *collection;
	const int64 *array;
	int64 length;
} Input;

/* The part of an input that is searched, and what is wanted of it. */
typedef struct Search
{
	int64 low;
	uint64 span;  /* the highest value less the lowest */
	int64 count;  /* of the values in that range */
	int64 before; /* of the values below it */
	const int64 *ranks;
	int nranks;
	int64 *results;
} Search;

typedef struct Reader
{
	SfoptCollectionReader blocks;
	const int64 *values;
	const int64 *end;
} Reader;

static bool
read_block(const Input *input, Reader *reader)
{
	Size size = input->length * sizeof(int64);

	if (input->collection != NULL)
		reader->values = (const int64 *) sfopt_collection_read(&reader->blocks, &size);
	else
		reader->values = reader->values == NULL ? input->array : NULL;
	reader->end = reader->values != NULL ? reader->values + size / sizeof(int64) : NULL;
	return reader->values != NULL;
}

#define foreach_value(value, input) \
	for (Reader reader = {sfopt_collection_reader((input)->host, (input)->collection), NULL, NULL}; read_block(input, &reader);) \
		for (const int64 *value = reader.values, *value##_end = reader.end; value < value##_end; value++)

/* Values outside the range go to the bucket after the last. */
static inline uint64
bucket_of(int64 value, const Search search, int shift)
{
	uint64 distance = (uint64) value - (uint64) search.low;

	return distance <= search.span ? distance >> shift : (search.span >> shift) + 1;
}

static void
search_by_sorting(const Input *input, Search search)
{
	int64 sorted[MAX_SORTED_VALUES] = {0};
	int count = 0;

	foreach_value(value, input)
	{
		int position = count;

		if ((uint64) *value - (uint64) search.low > search.span)
			continue;
		for (count++; position > 0 && sorted[position - 1] > *value; position--)
			sorted[position] = sorted[position - 1];
		sorted[position] = *value;
	}
	for (int i = 0; i < search.nranks; i++)
		search.results[i] = sorted[search.ranks[i] - search.before];
}

/* Divides a search among the buckets that hold its ranks.  Returns the number of parts. */
static int
divide(Search search, const int64 *counts, int shift, Search *parts)
{
	int64 before = search.before;
	int nparts = 0;

	for (uint64 bucket = 0; search.nranks > 0; before += counts[bucket++])
	{
		uint64 start = bucket << shift;
		int nranks = 0;

		while (nranks < search.nranks && search.ranks[nranks] < before + counts[bucket])
			nranks++;
		if (nranks == 0)
			continue;
		parts[nparts++] = (Search){(int64) ((uint64) search.low + start), Min(search.span - start, (UINT64CONST(1) << shift) - 1),
								   counts[bucket], before, search.ranks, nranks, search.results};
		search.ranks += nranks;
		search.results += nranks;
		search.nranks -= nranks;
	}
	return nparts;
}

static void search_all(const Input *input, Search search, int64 room);

/* room is how many values may be copied. */
static void
search_range(const Input *input, const Search search, int64 room)
{
	int bits = Min(pg_leftmost_one_pos64(search.count) - 1, MAX_HISTOGRAM_BITS);
	int shift;
	uint64 nbuckets;
	int64 *counts;
	uint8 *steps;
	Search *parts;
	int nparts;
	int64 *copies;
	int64 ncopied = 0;

	if (search.span == 0)
	{
		for (int i = 0; i < search.nranks; i++)
			search.results[i] = search.low;
		return;
	}
	if (search.count <= MAX_SORTED_VALUES)
	{
		search_by_sorting(input, search);
		return;
	}

	CHECK_FOR_INTERRUPTS();
	shift = Max(0, pg_leftmost_one_pos64(search.span) + 1 - bits);
	nbuckets = (search.span >> shift) + 2;
	counts = palloc0(nbuckets * sizeof(int64));
	foreach_value(value, input)
		counts[bucket_of(*value, search, shift)]++;
	parts = palloc(Min((uint64) search.nranks, nbuckets) * sizeof(Search));
	nparts = divide(search, counts, shift, parts);

	/* Each count becomes a write position.  Buckets that are not copied stay on position zero. */
	memset(counts, 0, nbuckets * sizeof(int64));
	steps = palloc0(nbuckets);
	for (Search *part = parts; part < parts + nparts; part++)
	{
		if (part->span == 0 || ncopied + part->count > room)
			continue;
		counts[bucket_of(part->low, search, shift)] = 1 + ncopied;
		steps[bucket_of(part->low, search, shift)] = 1;
		ncopied += part->count;
	}
	copies = MemoryContextAllocHuge(CurrentMemoryContext, (1 + ncopied) * sizeof(int64));
	if (ncopied > 0)
	{
		foreach_value(value, input)
		{
			uint64 bucket = bucket_of(*value, search, shift);

			copies[counts[bucket]] = *value;
			counts[bucket] += steps[bucket];
		}
	}

	for (Search *part = parts; part < parts + nparts; part++)
	{
		uint64 bucket = bucket_of(part->low, search, shift);

		if (steps[bucket] != 0)
			search_all(&(Input){.array = copies + counts[bucket] - part->count, .length = part->count}, *part, room - ncopied);
	}
	pfree(copies);
	for (Search *part = parts; part < parts + nparts; part++)
		if (steps[bucket_of(part->low, search, shift)] == 0)
			search_range(input, *part, room);
	pfree(steps);
	pfree(parts);
	pfree(counts);
}

/* Searches an input all of whose values are in the range, which may be narrower than stated. */
static void
search_all(const Input *input, Search search, int64 room)
{
	int64 low = PG_INT64_MAX;
	int64 high = PG_INT64_MIN;

	foreach_value(value, input)
	{
		low = Min(low, *value);
		high = Max(high, *value);
	}
	search.low = low;
	search.span = (uint64) high - (uint64) low;
	search_range(input, search, room);
}

/* ranks count from zero, and are in ascending order. */
void
sfopt_radix_select(SfoptKernelHost *host, SfoptCollection *collection, const int64 *ranks, int nranks, int64 *results)
{
	Search search = {
		.count = (int64) (sfopt_collection_size(collection) / sizeof(int64)),
		.ranks = ranks,
		.nranks = nranks,
		.results = results,
	};

	search_all(&(Input){.host = host, .collection = collection}, search, (int64) (host->finish_budget / sizeof(int64)));
}
