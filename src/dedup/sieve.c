/*
 * sieve.c
 *	  Dropping most losing rows of a prune-join before they reach its table.
 *
 * A row gets a grade of one byte from its first sort key, such that a higher
 * grade means a better row.  For each value in a range of integer keys, the
 * sieve holds the best few distinct grades that it has let through.  A row below
 * all of them cannot win.  A byte for a place stays in the cache long after the
 * table has left it, and also covers the keys that the table has no room for.
 *
 * Grades fall with the logarithm of the distance from one of the best values.
 * So they need no knowledge of the range, and are finest where the winners are.
 *
 * Where one row wins, parallel workers use one sieve for as long as its range
 * and origin suit them.  They need no lock: any byte that one of them reads is
 * the grade of a row that somebody has passed on.
 */
#include "postgres.h"

#include "dedup/sieve.h"

#define MAX_SIEVED_RANK 16

/* The range may take this many bytes for each row seen or key expected. */
#define BYTES_PER_ROW 32

/* The second best of so few rows is good, but rarely an outlier such as infinity. */
#define ORIGIN_ROWS 32

#define NO_GRADE 0
#define WORST_GRADE 1
#define BEST_GRADE PG_UINT8_MAX

/* The grades follow: limit for each key, best first. */
typedef struct Mesh
{
	uint64 base; /* the first key */
	uint64 nkeys;
	int64 origin;
} Mesh;

#define grades_of(mesh) ((uint8 *) ((mesh) + 1))

struct SfoptSieve
{
	SfoptNode *node;
	int limit;
	uint8 null_grade;
	Size budget;
	Size charged;

	Mesh *mesh;
	bool is_shared;
	int64 origin_set_at; /* these two count rows seen */
	int64 widen_at;
	bool has_forgotten;

	int64 seen;
	int64 passed;
	int64 placed; /* passed rows that took a vacant place */
};

/* Returns NULL if the keys do not suit a sieve. */
SfoptSieve *
sfopt_sieve_create(SfoptNode *node, const SfoptRanking *ranking, Size budget)
{
	SfoptSieve *sieve;

	if (!node->keys->is_lone_integer || ranking->limit > MAX_SIEVED_RANK ||
		ranking->nkeys == 0 || ranking->keys[0].ordinal == SFOPT_ORDINAL_NONE)
		return NULL;
	sieve = MemoryContextAllocZero(node->grouper->memory, sizeof(SfoptSieve));
	sieve->node = node;
	sieve->limit = ranking->limit;
	sieve->null_grade = ranking->keys[0].support.ssup_nulls_first ? BEST_GRADE : WORST_GRADE;
	sieve->budget = budget;
	return sieve;
}

/* Four grades for each doubling: the exponent of a float, and two bits more. */
static inline uint8
grade_of(int64 value, int64 origin)
{
	uint64 distance = (uint64) Max(value, origin) - (uint64) origin;
	float4 rounded = (float4) (int64) (Min(distance, UINT64CONST(1) << 62) + 1);
	uint32 bits;

	memcpy(&bits, &rounded, sizeof(bits));
	return BEST_GRADE - ((bits >> 21) - (127 << 2));
}

/* The second best of the batch's first sort keys.  Counts how many of these beat a rival. */
static int64
sample_origin(SfoptColumn sort_key, int nrows, int64 rival, int *nbetter)
{
	int64 best = PG_INT64_MAX;
	int64 second = PG_INT64_MAX;

	*nbetter = 0;
	for (int row = 0; row < Min(nrows, ORIGIN_ROWS); row++)
	{
		int64 value = sort_key.nulls[row] ? PG_INT64_MAX : (int64) sort_key.values[row];

		second = Min(second, Max(best, value));
		best = Min(best, value);
		*nbetter += value < rival;
	}
	return second;
}

static Size
mesh_size(const SfoptSieve *sieve, uint64 nkeys)
{
	return sizeof(Mesh) + nkeys * sieve->limit;
}

static void
replace_mesh(SfoptSieve *sieve, Mesh *mesh, bool is_shared)
{
	if (sieve->mesh != NULL && !sieve->is_shared)
		pfree(sieve->mesh);
	sieve->mesh = mesh;
	sieve->is_shared = is_shared;
	sfopt_charge(&sieve->node->usage, &sieve->charged, mesh != NULL ? mesh_size(sieve, mesh->nkeys) : 0);
}

static Mesh *
create_mesh(const SfoptSieve *sieve, Mesh header)
{
	Mesh *mesh = sfopt_allocate_large(sieve->node->grouper->memory, mesh_size(sieve, header.nkeys));

	*mesh = header;
	memset(grades_of(mesh), NO_GRADE, header.nkeys * sieve->limit);
	return mesh;
}

/* Sets a range that covers the old one and the batch.  Returns false if the keys lie too far apart. */
static bool
choose_range(SfoptSieve *sieve, int nrows, Mesh *range)
{
	const SfoptKeys *keys = sieve->node->keys;
	uint64 worth = BYTES_PER_ROW * (uint64) Max(sieve->seen, intVal(sfopt_node_private(sieve->node, SFOPT_PRIVATE_GROUPS)));
	uint64 max_keys = Min(sieve->budget - Min(sieve->charged, sieve->budget), worth) / sieve->limit;
	int64 low = range->nkeys > 0 ? 0 : PG_INT64_MAX;
	int64 high = range->nkeys > 0 ? (int64) range->nkeys - 1 : PG_INT64_MIN;
	uint64 span;

	for (int row = 0; row < nrows; row++)
	{
		if (keys->lone_nulls[row])
			continue;
		low = Min(low, (int64) (keys->words[row] - range->base));
		high = Max(high, (int64) (keys->words[row] - range->base));
	}

	/* Room on both sides keeps copying rare while the range widens. */
	span = (uint64) high - (uint64) low;
	if (low > high || span >= max_keys || span + span / 4 >= max_keys)
	{
		sieve->widen_at = sieve->seen + sieve->seen / 4;
		return false;
	}
	range->base += (uint64) low - span / 8;
	range->nkeys = span + span / 4 + 1;
	return true;
}

static void
begin_mesh(SfoptSieve *sieve, SfoptColumn sort_key, int nrows)
{
	SfoptNode *node = sieve->node;
	int nbetter;
	Mesh header = {.origin = sample_origin(sort_key, nrows, 0, &nbetter)};

	if (!choose_range(sieve, nrows, &header))
		return;
	sieve->origin_set_at = sieve->seen;
	if (node->exchange != NULL && sieve->limit == 1)
		replace_mesh(sieve, sfopt_exchange_common_area(node->exchange, node->css.ss.ps.state->es_query_dsa, &header, sizeof(header), mesh_size(sieve, header.nkeys)), true);
	else
		replace_mesh(sieve, create_mesh(sieve, header), false);
}

static void
widen_mesh(SfoptSieve *sieve, int nrows)
{
	const Mesh *old = sieve->mesh;
	Mesh header = *old;
	Mesh *mesh;

	if (!choose_range(sieve, nrows, &header))
		return;
	mesh = create_mesh(sieve, header);
	memcpy(grades_of(mesh) + (old->base - mesh->base) * sieve->limit, grades_of(old), old->nkeys * sieve->limit);
	replace_mesh(sieve, mesh, false);
}

/* Grades tell nothing among rows that beat the origin.  When most do, as in a newer partition, start over. */
static void
follow_origin(SfoptSieve *sieve, SfoptColumn sort_key, int nrows)
{
	Mesh header = *sieve->mesh;
	int nbetter;

	header.origin = sample_origin(sort_key, nrows, header.origin, &nbetter);
	if (nbetter <= Min(nrows, ORIGIN_ROWS) / 2)
		return;
	replace_mesh(sieve, NULL, false);
	replace_mesh(sieve, create_mesh(sieve, header), false);
	sieve->origin_set_at = sieve->seen;
	sieve->has_forgotten = true;
}

/* Records the grade of a row that passes.  Returns whether a place was vacant. */
static pg_attribute_always_inline bool
record_grade(uint8 *places, int limit, uint8 grade)
{
	uint8 last = places[limit - 1];

	/* Not writing a shared byte leaves it in the caches of the other workers. */
	for (int i = 0; i < limit && grade > last; i++)
	{
		uint8 held = places[i];

		places[i] = Max(held, grade);
		grade = held == grade ? NO_GRADE : Min(held, grade);
	}
	return last == NO_GRADE;
}

/* Returns the number of rows that pass. */
static pg_attribute_always_inline int
sift(SfoptSieve *sieve, SfoptColumn sort_key, int nrows, uint16 *out, int limit, bool has_nulls)
{
	const Mesh range = *sieve->mesh; /* which can stay in registers */
	uint8 *places = grades_of(sieve->mesh);
	const uint64 *words = sieve->node->keys->words;
	const bool *null_keys = sieve->node->keys->lone_nulls;
	uint8 null_grade = sieve->null_grade;
	uint8 grades[SFOPT_BATCH_ROWS];
	const char *next_input = sfopt_next_input;
	bool has_strays = false;
	int placed = 0;
	int count = 0;

	for (int row = 0; row < nrows; row++)
	{
		uint64 key = words[row] - range.base;

		sfopt_prefetch_input(next_input, row);
		__builtin_prefetch(places + Min(words[row + SFOPT_PREFETCH_ROWS] - range.base, range.nkeys) * limit);
		grades[row] = has_nulls && sort_key.nulls[row] ? null_grade : grade_of((int64) sort_key.values[row], range.origin);
		out[count] = row;
		count += unlikely(key >= range.nkeys || (has_nulls && null_keys[row])) || grades[row] >= places[key * limit + limit - 1];
	}
	for (int i = 0; i < count; i++)
	{
		uint64 key = words[out[i]] - range.base;

		if (has_nulls && null_keys[out[i]])
			continue;
		if (likely(key < range.nkeys))
			placed += record_grade(places + key * limit, limit, grades[out[i]]);
		else
			has_strays = true;
	}

	sieve->placed += placed;
	if (has_strays && sieve->seen >= sieve->widen_at)
		widen_mesh(sieve, nrows);
	return count;
}

/* The rows that may yet win.  The caller must rank all of them.  sort_key is a prepared one. */
SfoptSelection
sfopt_sieve_apply(SfoptSieve *sieve, SfoptColumn key, SfoptColumn sort_key, int nrows, uint16 *out)
{
	SfoptSelection passed = sfopt_all_rows(nrows);

	sieve->seen += nrows;
	if (sieve->mesh != NULL || sieve->seen >= sieve->widen_at)
	{
		sfopt_keys_encode(sieve->node->keys, &key, nrows);
		if (sieve->mesh == NULL)
			begin_mesh(sieve, sort_key, nrows);
		else if (sieve->seen - sieve->origin_set_at >= (int64) sieve->charged)
			follow_origin(sieve, sort_key, nrows);
	}
	if (sieve->mesh != NULL)
	{
		passed.rows = out;
		if (sieve->limit == 1 && !sfopt_has_nulls(key) && !sfopt_has_nulls(sort_key))
			passed.count = sift(sieve, sort_key, nrows, out, 1, false);
		else
			passed.count = sift(sieve, sort_key, nrows, out, sieve->limit, true);
	}
	sieve->passed += passed.count;
	sieve->node->usage.rows_sieved += nrows - passed.count;
	return passed;
}

/* Would a table of this process have kept about half or more of the rows that have passed? */
bool
sfopt_sieve_leaves_few_losers(const SfoptSieve *sieve)
{
	return !sieve->has_forgotten && sieve->passed <= 2 * sieve->placed * (sieve->is_shared ? sieve->node->exchange->nshares : 1);
}

void
sfopt_sieve_destroy(SfoptSieve *sieve)
{
	replace_mesh(sieve, NULL, false);
	pfree(sieve);
}
