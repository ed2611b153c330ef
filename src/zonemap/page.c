/*
 * page.c
 *	  Reading, checking and creating the pages of a zone map.
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "zonemap/page.h"

#define page_meta(page) ((SfoptZoneMeta *) ((char *) (page) + SFOPT_PAGE_DATA_OFFSET))

void
sfopt_report_damage(Relation index, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
			errmsg("zone map \"%s\" is damaged", RelationGetRelationName(index)),
			errdetail_internal("%s", detail), errhint("REINDEX the index."));
}

void
sfopt_link_page(Page page, BlockNumber link)
{
	SfoptZonePage *header = sfopt_page_header(page);

	header->link = link;
	header->checksum = sfopt_checksum(header, sizeof(SfoptZonePage));
}

/* What lies beyond pd_lower is not logged. */
static void
initialize_page(Page page, int kind, uint32 number)
{
	PageInit(page, BLCKSZ, 0);
	*sfopt_page_header(page) = (SfoptZonePage){.kind = SFOPT_PAGE_MAGIC + kind, .number = number};
	sfopt_link_page(page, SFOPT_NO_BLOCK);
	((PageHeader) page)->pd_lower = kind == SFOPT_FILTER_PAGE ? SFOPT_PAGE_DATA_OFFSET : BLCKSZ;
}

static Buffer
extend(Relation index, ForkNumber fork)
{
	Buffer buffer;

	LockRelationForExtension(index, ExclusiveLock);
	buffer = ReadBufferExtended(index, fork, P_NEW, RBM_ZERO_AND_LOCK, NULL);
	UnlockRelationForExtension(index, ExclusiveLock);
	return buffer;
}

/* Writes a map in which every zone is open. */
void
sfopt_create_fork(Relation index, ForkNumber fork)
{
	SfoptZoneMeta meta = sfopt_zonemap_design(index);

	meta.checksum = sfopt_checksum(&meta, sizeof(meta));
	for (BlockNumber block = SFOPT_META_BLOCK; block <= SFOPT_FIRST_TOP_BLOCK; block++)
	{
		Buffer buffer = extend(index, fork);
		Page page = BufferGetPage(buffer);

		if (BufferGetBlockNumber(buffer) != block)
			elog(ERROR, "new zone map \"%s\" is not empty", RelationGetRelationName(index));
		START_CRIT_SECTION();
		initialize_page(page, block == SFOPT_META_BLOCK ? SFOPT_META_PAGE : SFOPT_TOP_LEVEL, 0);
		if (block == SFOPT_META_BLOCK)
			*page_meta(page) = meta;
		MarkBufferDirty(buffer);
		if (fork == INIT_FORKNUM || RelationNeedsWAL(index))
			log_newpage_buffer(buffer, true);
		END_CRIT_SECTION();
		UnlockReleaseBuffer(buffer);
	}
}

/* Adds an empty page to a WAL record in the making.  The buffer is locked. */
Buffer
sfopt_add_page(Relation index, GenericXLogState *record, int kind, uint32 number, Page *page)
{
	Buffer buffer = extend(index, MAIN_FORKNUM);

	*page = GenericXLogRegisterBuffer(record, buffer, GENERIC_XLOG_FULL_IMAGE);
	initialize_page(*page, kind, number);
	return buffer;
}

/* For the damage that the server finds first: a bad standard header or checksum, or a short file. */
static void
suggest_reindex(void *arg)
{
	if (geterrcode() == ERRCODE_DATA_CORRUPTED)
		errhint("REINDEX the index \"%s\".", RelationGetRelationName((Relation) arg));
}

static Buffer
read_page(Relation index, BlockNumber block)
{
	ErrorContextCallback context = {error_context_stack, suggest_reindex, index};
	Buffer buffer;

	error_context_stack = &context;
	buffer = ReadBuffer(index, block);
	error_context_stack = context.previous;
	return buffer;
}

/* Pins and locks a page, which must be the one that the caller expects. */
Buffer
sfopt_lock_page(Relation index, BlockNumber block, int kind, uint32 number, int mode)
{
	Buffer buffer = read_page(index, block);
	PageHeader page = (PageHeader) BufferGetPage(buffer);
	const SfoptZonePage *header = sfopt_page_header((Page) page);

	LockBuffer(buffer, mode);
	if (unlikely(header->kind != (uint32) (SFOPT_PAGE_MAGIC + kind) || header->number != number ||
				 header->checksum != sfopt_checksum(header, sizeof(SfoptZonePage)) || page->pd_upper != BLCKSZ ||
				 page->pd_lower < (kind == SFOPT_FILTER_PAGE ? SFOPT_PAGE_DATA_OFFSET : BLCKSZ)))
		sfopt_report_damage(index, psprintf("Block %u has a wrong header.", block));
	return buffer;
}

SfoptZoneMeta
sfopt_read_meta(Relation index)
{
	SfoptZoneMeta meta;
	Buffer buffer;

	if (RelationGetNumberOfBlocks(index) <= SFOPT_FIRST_TOP_BLOCK)
		sfopt_report_damage(index, "Its first pages are missing.");
	buffer = sfopt_lock_page(index, SFOPT_META_BLOCK, SFOPT_META_PAGE, 0, BUFFER_LOCK_SHARE);
	meta = *page_meta(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);

	if (meta.version != SFOPT_ZONEMAP_VERSION)
		ereport(ERROR, errcode(ERRCODE_INDEX_CORRUPTED),
				errmsg("zone map \"%s\" has format version %u, which this release of sfopt cannot read",
					   RelationGetRelationName(index), meta.version),
				errhint("Install the release that wrote it, or REINDEX the index."));
	if (meta.checksum != sfopt_checksum(&meta, sizeof(meta)))
		sfopt_report_damage(index, "The metapage fails its checksum.");
	return meta;
}
