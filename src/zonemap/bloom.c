/*
 * bloom.c
 *	  The Bloom filters of zones.
 *
 * Filters are cut from pages that belong to their leaf, and change only under
 * that leaf's exclusive lock.  A filter keeps its place and size and always has
 * the rows that it had before, unless they are gone, so a reader may use a
 * place after unlocking the leaf.
 *
 * A key clears its bits.  So a sector that has turned to zeros admits every key.
 */
#include "postgres.h"

#include "zonemap/bloom.h"
#include "zonemap/tree.h"

/* The low 40 bits of a hash choose the bits, and the high 24 the block. */
static inline uint32 *
find_block(Page page, SfoptFilterPlace place, uint64 hash)
{
	return (uint32 *) (page + place.offset) + ((hash >> 40) * place.nblocks >> 24) * SFOPT_BLOOM_WORDS;
}

static inline uint32
word_bit(uint64 hash, int word)
{
	return (uint32) 1 << (hash >> (5 * word) & 31);
}

static void
add_hashes(Page page, SfoptFilterPlace place, const uint64 *hashes, int count)
{
	for (int i = 0; i < count; i++)
	{
		uint64 hash = hashes[i];
		uint32 *block = find_block(page, place, hash);

#pragma GCC unroll 8
		for (int word = 0; word < SFOPT_BLOOM_WORDS; word++)
			block[word] &= ~word_bit(hash, word);
	}
}

static Buffer
lock_filter(const SfoptZoneMap *map, uint32 zone, SfoptFilterPlace place, int mode)
{
	Buffer buffer = sfopt_lock_page(map->index, place.page, SFOPT_FILTER_PAGE, sfopt_tree_page(map, 0, zone), mode);

	if (unlikely(place.offset + place.nblocks * SFOPT_BLOOM_BLOCK_SIZE > ((PageHeader) BufferGetPage(buffer))->pd_lower))
		sfopt_report_damage(map->index, psprintf("Block %u ends before one of its filters.", place.page));
	return buffer;
}

/* May the zone have a key with one of these hashes? */
bool
sfopt_bloom_test(const SfoptZoneMap *map, uint32 zone, SfoptFilterPlace place, const uint64 *hashes, int count)
{
	Buffer buffer = lock_filter(map, zone, place, BUFFER_LOCK_SHARE);
	uint32 missing = 1;

	for (int i = 0; i < count && missing != 0; i++)
	{
		const uint32 *block = find_block(BufferGetPage(buffer), place, hashes[i]);

		missing = 0;
		for (int word = 0; word < SFOPT_BLOOM_WORDS; word++)
			missing |= word_bit(hashes[i], word) & block[word];
	}
	UnlockReleaseBuffer(buffer);
	return missing == 0;
}

void
sfopt_bloom_add(const SfoptZoneMap *map, uint32 zone, SfoptFilterPlace place, uint64 hash)
{
	Buffer buffer = lock_filter(map, zone, place, BUFFER_LOCK_EXCLUSIVE);
	GenericXLogState *record = GenericXLogStart(map->index);

	add_hashes(GenericXLogRegisterBuffer(record, buffer, 0), place, &hash, 1);
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
}

static int
free_blocks(Page page)
{
	return (int) ((BLCKSZ - ((PageHeader) page)->pd_lower) / SFOPT_BLOOM_BLOCK_SIZE);
}

/* Finds a new place, on a page that it adds to the record.  A filter gives up a quarter to fill a page. */
static Buffer
allocate(const SfoptZoneMap *map, Buffer leaf, GenericXLogState *record, int nblocks, SfoptFilterPlace *place, Page *page)
{
	const SfoptZonePage *header = sfopt_page_header(BufferGetPage(leaf));
	Buffer buffer = InvalidBuffer;

	if (header->link != SFOPT_NO_BLOCK)
		buffer = sfopt_lock_page(map->index, header->link, SFOPT_FILTER_PAGE, header->number, BUFFER_LOCK_EXCLUSIVE);
	if (BufferIsValid(buffer) && free_blocks(BufferGetPage(buffer)) >= nblocks - nblocks / 4)
		*page = GenericXLogRegisterBuffer(record, buffer, 0);
	else
	{
		if (BufferIsValid(buffer))
			UnlockReleaseBuffer(buffer);
		buffer = sfopt_add_page(map->index, record, SFOPT_FILTER_PAGE, header->number, page);
		sfopt_link_page(GenericXLogRegisterBuffer(record, leaf, 0), BufferGetBlockNumber(buffer));
	}
	*place = (SfoptFilterPlace){BufferGetBlockNumber(buffer), TYPEALIGN(SFOPT_BLOOM_BLOCK_SIZE, ((PageHeader) *page)->pd_lower),
								Min(nblocks, free_blocks(*page))};
	((PageHeader) *page)->pd_lower = place->offset + place->nblocks * SFOPT_BLOOM_BLOCK_SIZE;
	return buffer;
}

/*
 * Replaces a zone's filter, or gives it its first.  A place is abandoned only
 * for one at least twice as large, which bounds the space that is lost.
 */
void
sfopt_bloom_write(const SfoptZoneMap *map, Buffer leaf, SfoptFilterPlace *place, int nblocks, const uint64 *hashes, int count)
{
	GenericXLogState *record = GenericXLogStart(map->index);
	Buffer buffer;
	Page page;

	if (nblocks >= 2 * place->nblocks)
		buffer = allocate(map, leaf, record, nblocks, place, &page);
	else
	{
		buffer = sfopt_lock_page(map->index, place->page, SFOPT_FILTER_PAGE, sfopt_page_header(BufferGetPage(leaf))->number,
								 BUFFER_LOCK_EXCLUSIVE);
		page = GenericXLogRegisterBuffer(record, buffer, 0);
	}
	memset(page + place->offset, 0xFF, place->nblocks * SFOPT_BLOOM_BLOCK_SIZE);
	add_hashes(page, *place, hashes, count);
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
}
