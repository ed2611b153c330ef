/*
 * page.h
 *	  Reading, checking and creating the pages of a zone map.
 */
#ifndef SFOPT_ZONEMAP_PAGE_H
#define SFOPT_ZONEMAP_PAGE_H

#include "access/generic_xlog.h"

#include "zonemap/map.h"

#define sfopt_page_header(page) ((SfoptZonePage *) PageGetContents(page))

extern void sfopt_report_damage(Relation index, const char *detail) pg_attribute_cold __attribute__((noreturn));
extern void sfopt_create_fork(Relation index, ForkNumber fork);
extern SfoptZoneMeta sfopt_read_meta(Relation index);
extern Buffer sfopt_lock_page(Relation index, BlockNumber block, int kind, uint32 number, int mode);
extern Buffer sfopt_add_page(Relation index, GenericXLogState *record, int kind, uint32 number, Page *page);
extern void sfopt_link_page(Page page, BlockNumber link);

/*
 * Covers all but the first four bytes, where it is kept.  Bounds are handed to
 * their type's functions, which trust them, so damage has to be seen before.
 */
static inline uint32
sfopt_checksum(const void *data, Size size)
{
	uint32 second;
	uint64 sum;
	uint64 weighted = 0;

	memcpy(&second, (const char *) data + sizeof(uint32), sizeof(second));
	sum = second;
	for (Size offset = sizeof(uint64); offset < size; offset += sizeof(uint64))
	{
		uint64 word;

		memcpy(&word, (const char *) data + offset, sizeof(word));
		weighted += sum;
		sum += word;
	}
	sum += weighted * 2;
	return (uint32) (((sum ^ sum >> 32) * UINT64CONST(0x9E3779B97F4A7C15)) >> 32);
}

static inline SfoptZone *
sfopt_page_slot(const SfoptZoneMap *map, const char *page, uint32 slot)
{
	return (SfoptZone *) (page + SFOPT_PAGE_DATA_OFFSET + (Size) slot * map->entry_size);
}

/* An entry that is safe to use. */
static inline const SfoptZone *
sfopt_page_entry(const SfoptZoneMap *map, const char *page, uint32 slot)
{
	const SfoptZone *entry = sfopt_page_slot(map, page, slot);

	if (unlikely(entry->checksum != sfopt_checksum(entry, map->entry_size)))
		sfopt_report_damage(map->index, "An entry fails its checksum.");
	return entry;
}

#endif
