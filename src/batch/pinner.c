/*
 * pinner.c
 *	  Pinning the blocks that a callback names, one after the other.
 *
 * Finding a cached block in the buffer table costs several cache misses, a tenth
 * of a whole query.  But a table that was read in one go lies in consecutive
 * buffers, so the next one can be guessed, and ReadRecentBuffer() checks the
 * guess.  After a wrong one, a stint of blocks goes through the server's
 * read-ahead.  Stints grow for as long as guesses keep failing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_internals.h"
#include "utils/rel.h"

#include "batch/pinner.h"
#include "compat.h"

#define MAX_STINT 16384

struct SfoptPinner
{
	Relation relation;
	BufferAccessStrategy strategy;
	ReadStream *stream;

	SfoptNextBlock next_block;
	void *arg;
	BlockNumber block; /* the last that was named */
	bool mark;
	bool is_waiting; /* that block, for the stream to take it */

	/* The last block that came through the stream.  Buffers that a dropped table left free are given out downwards. */
	int64 known_block;
	int64 known_buffer;
	int direction;

	int stint;
	int stint_left;
	bool is_streaming;
};

static bool
name_block(SfoptPinner *pinner)
{
	if (pinner->block != InvalidBlockNumber)
		pinner->block = pinner->next_block(pinner->arg, &pinner->mark);
	return pinner->block != InvalidBlockNumber;
}

static BlockNumber
feed_stream(ReadStream *stream, void *arg, void *per_buffer)
{
	SfoptPinner *pinner = arg;

	if (pinner->stint_left == 0 || !(pinner->is_waiting || name_block(pinner)))
		return InvalidBlockNumber;
	pinner->stint_left--;
	pinner->is_waiting = false;
	*(bool *) per_buffer = pinner->mark;
	return pinner->block;
}

/* nblocks is about how many there will be. */
SfoptPinner *
sfopt_pinner_begin(Relation relation, BlockNumber nblocks, SfoptNextBlock next_block, void *arg)
{
	SfoptPinner *pinner = palloc(sizeof(SfoptPinner));

	*pinner = (SfoptPinner){.relation = relation, .next_block = next_block, .arg = arg, .stint = 1};

	/* Like a stock scan, keep a large table from flushing the buffer pool. */
	if (!RelationUsesLocalBuffers(relation) && nblocks > (BlockNumber) NBuffers / 4)
		pinner->strategy = GetAccessStrategy(BAS_BULKREAD);
	pinner->stream = read_stream_begin_relation(READ_STREAM_DEFAULT, pinner->strategy, relation, MAIN_FORKNUM,
												feed_stream, pinner, sizeof(bool));
	return pinner;
}

static Buffer
guess_buffer(SfoptPinner *pinner)
{
	int64 guess = pinner->known_buffer + (pinner->block - pinner->known_block) * pinner->direction;

	/* This way of pinning adds no use, so a buffer that has none left is pinned the ordinary way. */
	if (RelationUsesLocalBuffers(pinner->relation) || guess < 1 || guess > NBuffers ||
		BUF_STATE_GET_USAGECOUNT(pg_atomic_read_u32(&GetBufferDescriptor(guess - 1)->state)) == 0 ||
		!ReadRecentBuffer(sfopt_locator(pinner->relation), MAIN_FORKNUM, pinner->block, (Buffer) guess))
		return InvalidBuffer;
	pgstat_count_buffer_read(pinner->relation);
	pgstat_count_buffer_hit(pinner->relation);
	return (Buffer) guess;
}

/* InvalidBuffer at the end. */
Buffer
sfopt_pinner_next(SfoptPinner *pinner, bool *mark)
{
	for (;;)
	{
		void *per_buffer = NULL;
		Buffer buffer = pinner->is_streaming ? read_stream_next_buffer(pinner->stream, &per_buffer) : InvalidBuffer;

		if (BufferIsValid(buffer))
		{
			pinner->direction = buffer < pinner->known_buffer ? -1 : 1;
			pinner->known_block = BufferGetBlockNumber(buffer);
			pinner->known_buffer = buffer;
			*mark = *(bool *) per_buffer;
			return buffer;
		}

		pinner->is_streaming = false;
		if (!name_block(pinner))
			return InvalidBuffer;
		buffer = guess_buffer(pinner);
		if (BufferIsValid(buffer))
		{
			pinner->stint -= pinner->stint / 2;
			*mark = pinner->mark;
			return buffer;
		}

		pinner->stint = pinner->stint_left = Min(4 * pinner->stint, MAX_STINT);
		pinner->is_waiting = pinner->is_streaming = true;
		read_stream_reset(pinner->stream);
	}
}

void
sfopt_pinner_end(SfoptPinner *pinner)
{
	read_stream_end(pinner->stream);
	if (pinner->strategy != NULL)
		FreeAccessStrategy(pinner->strategy);
	pfree(pinner);
}
