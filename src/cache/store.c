/*
 * store.c
 *	  The results in shared memory.
 *
 * The area is cut into equal blocks, so it does not fragment.  A result is a chain
 * of them: an Entry, and then its relations, typmods, query text and rows.  One that
 * has become stale stays until it is replaced, or is the one that was used least recently.
 *
 * The area's lock guards everything.  A hit holds it shared, and takes the spinlock
 * as well to count itself and to move its entry to the front.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "cache/store.h"
#include "shmem.h"

#define BLOCK_DATA 504
#define NBUCKETS 8192

typedef struct Block
{
	struct Block *next;
	char data[BLOCK_DATA];
} Block;

/* Takes the place of a block. */
typedef struct Entry
{
	Block *next;
	slist_node in_bucket;
	dlist_node by_use;
	SfoptDigest key;
	Oid database;
	SfoptResultFacts facts;
	int nrelations;
	int ncolumns;
	int query_size;
	int rows_size;
} Entry;

StaticAssertDecl(sizeof(Entry) <= sizeof(Block), "an entry must fit a block");

typedef struct Store
{
	slock_t mutex;
	dlist_head by_use; /* the most recent first */
	Block *free;
	Size free_bytes;
	slist_head buckets[NBUCKETS];
	Block blocks[FLEXIBLE_ARRAY_MEMBER];
} Store;

/* A place in the data of a chain. */
typedef struct Position
{
	Block *block;
	Size offset;
} Position;

static void init_store(void *memory);

static SfoptSharedArea area = {.name = "sfopt result cache", .init = init_store};
static Size capacity;

static void
free_block(Store *store, Block *block)
{
	block->next = store->free;
	store->free = block;
	store->free_bytes += sizeof(Block);
}

static void
init_store(void *memory)
{
	Store *store = memory;

	SpinLockInit(&store->mutex);
	dlist_init(&store->by_use);
	for (Size i = capacity / sizeof(Block); i > 0; i--)
		free_block(store, &store->blocks[i - 1]);
}

/* Call only while the postmaster preloads. */
void
sfopt_reserve_results(int kilobytes)
{
	capacity = (Size) kilobytes * 1024;
	area.size = offsetof(Store, blocks) + capacity;
	sfopt_share(&area);
}

void
sfopt_require_results(void)
{
	sfopt_require_shared(&area);
}

/* No result may push out most of the others. */
Size
sfopt_largest_result(void)
{
	return capacity / 4;
}

static slist_head *
find_bucket(Store *store, const SfoptDigest *key)
{
	return &store->buckets[(key->bytes[0] << 8 | key->bytes[1]) % NBUCKETS];
}

static Entry *
find_entry(Store *store, const SfoptDigest *key)
{
	slist_iter each;

	slist_foreach(each, find_bucket(store, key))
	{
		Entry *entry = slist_container(Entry, in_bucket, each.cur);

		if (memcmp(&entry->key, key, sizeof(*key)) == 0)
			return entry;
	}
	return NULL;
}

static void
remove_entry(Store *store, Entry *entry)
{
	slist_delete(find_bucket(store, &entry->key), &entry->in_bucket);
	dlist_delete(&entry->by_use);
	for (Block *block = (Block *) entry, *next; block != NULL; block = next)
	{
		next = block->next;
		free_block(store, block);
	}
}

static Entry *
allocate_entry(Store *store, Size bytes)
{
	Block *first;
	Block *last;

	while (store->free_bytes < bytes)
		remove_entry(store, dlist_tail_element(Entry, by_use, &store->by_use));
	first = last = store->free;
	for (Size taken = sizeof(Block); taken < bytes; taken += sizeof(Block))
		last = last->next;
	store->free = last->next;
	store->free_bytes -= bytes;
	last->next = NULL;
	return (Entry *) first;
}

static Position
start_of_data(const Entry *entry)
{
	return (Position){(Block *) entry, BLOCK_DATA};
}

/* Copies between private memory and the next bytes of a chain. */
static void
transfer(Position *position, void *memory, Size size, bool is_write)
{
	for (Size done = 0, part; done < size; done += part, position->offset += part)
	{
		char *shared;

		if (position->offset == BLOCK_DATA)
			*position = (Position){position->block->next, 0};
		shared = position->block->data + position->offset;
		part = Min(size - done, BLOCK_DATA - position->offset);
		memcpy(is_write ? shared : (char *) memory + done, is_write ? (char *) memory + done : shared, part);
	}
}

/* Does nothing if the result is too large. */
void
sfopt_store_result(const SfoptDigest *key, const SfoptResult *result)
{
	Store *store = area.memory;
	Entry header = {
		.key = *key,
		.database = MyDatabaseId,
		.facts = result->facts,
		.nrelations = list_length(result->relations),
		.ncolumns = list_length(result->typmods),
		.query_size = (int) strlen(result->query) + 1,
		.rows_size = result->rows_size,
	};
	Size data_size = header.nrelations * sizeof(Oid) + header.ncolumns * sizeof(int) + header.query_size + header.rows_size;
	Entry *entry;
	Position position;
	ListCell *cell;

	header.facts.bytes = (1 + (data_size + BLOCK_DATA - 1) / BLOCK_DATA) * sizeof(Block);
	if (header.facts.bytes > sfopt_largest_result())
		return;

	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	entry = find_entry(store, key);
	if (entry != NULL)
		remove_entry(store, entry);
	entry = allocate_entry(store, header.facts.bytes);
	header.next = entry->next;
	*entry = header;
	slist_push_head(find_bucket(store, key), &entry->in_bucket);
	dlist_push_head(&store->by_use, &entry->by_use);

	position = start_of_data(entry);
	foreach(cell, result->relations)
		transfer(&position, &lfirst_oid(cell), sizeof(Oid), true);
	foreach(cell, result->typmods)
		transfer(&position, &lfirst_int(cell), sizeof(int), true);
	transfer(&position, result->query, header.query_size, true);
	transfer(&position, result->rows, header.rows_size, true);
	LWLockRelease(area.lock);
}

/* Copies all but the rows, and leaves the position at those.  NULL unless the result is true for the snapshot. */
static SfoptResult *
read_entry(Store *store, const Entry *entry, Snapshot snapshot, Position *position)
{
	SfoptResult *result = palloc0(sizeof(SfoptResult));

	SpinLockAcquire(&store->mutex);
	result->facts = entry->facts;
	SpinLockRelease(&store->mutex);

	*position = start_of_data(entry);
	for (int i = 0; i < entry->nrelations; i++)
	{
		result->relations = lappend_oid(result->relations, InvalidOid);
		transfer(position, &llast_oid(result->relations), sizeof(Oid), false);
	}
	if (GetCurrentTimestamp() >= result->facts.expires_at || sfopt_contents_version(result->relations, snapshot) != result->facts.version)
		return NULL;
	for (int i = 0; i < entry->ncolumns; i++)
	{
		result->typmods = lappend_int(result->typmods, 0);
		transfer(position, &llast_int(result->typmods), sizeof(int), false);
	}
	result->query = palloc(entry->query_size);
	transfer(position, result->query, entry->query_size, false);
	return result;
}

/* A copy of the result that running the query under the snapshot would give, or NULL.  Only a hit gets the rows. */
SfoptResult *
sfopt_find_result(const SfoptDigest *key, Snapshot snapshot, bool is_hit)
{
	Store *store = area.memory;
	SfoptResult *result = NULL;
	Position position;
	Entry *entry;

	LWLockAcquire(area.lock, LW_SHARED);
	entry = find_entry(store, key);
	if (entry != NULL)
		result = read_entry(store, entry, snapshot, &position);
	if (result != NULL && is_hit)
	{
		result->rows_size = entry->rows_size;
		result->rows = palloc(result->rows_size);
		transfer(&position, result->rows, result->rows_size, false);
		result->facts.last_hit_at = GetCurrentTimestamp();

		SpinLockAcquire(&store->mutex);
		entry->facts.hits++;
		entry->facts.last_hit_at = result->facts.last_hit_at;
		dlist_move_head(&store->by_use, &entry->by_use);
		SpinLockRelease(&store->mutex);
	}
	LWLockRelease(area.lock);
	return result;
}

/* The results of this database that are not stale, without their rows. */
List *
sfopt_list_results(void)
{
	Store *store = area.memory;
	List *results = NIL;

	LWLockAcquire(area.lock, LW_SHARED);
	for (int i = 0; i < NBUCKETS; i++)
	{
		slist_iter each;

		slist_foreach(each, &store->buckets[i])
		{
			const Entry *entry = slist_container(Entry, in_bucket, each.cur);
			Position position;
			SfoptResult *result = entry->database == MyDatabaseId ? read_entry(store, entry, NULL, &position) : NULL;

			if (result != NULL)
				results = lappend(results, result);
		}
	}
	LWLockRelease(area.lock);
	return results;
}

/* Removes those of this database. */
void
sfopt_clear_results(void)
{
	Store *store = area.memory;
	dlist_mutable_iter each;

	LWLockAcquire(area.lock, LW_EXCLUSIVE);
	dlist_foreach_modify(each, &store->by_use)
	{
		Entry *entry = dlist_container(Entry, by_use, each.cur);

		if (entry->database == MyDatabaseId)
			remove_entry(store, entry);
	}
	LWLockRelease(area.lock);
}
