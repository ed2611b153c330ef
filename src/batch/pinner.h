/*
 * pinner.h
 *	  Pinning the blocks that a callback names, one after the other.
 */
#ifndef SFOPT_PINNER_H
#define SFOPT_PINNER_H

#include "storage/bufmgr.h"

/* Returns InvalidBlockNumber at the end.  The mark comes back with the block's buffer. */
typedef BlockNumber (*SfoptNextBlock)(void *arg, bool *mark);

typedef struct SfoptPinner SfoptPinner;

extern SfoptPinner *sfopt_pinner_begin(Relation relation, BlockNumber nblocks, SfoptNextBlock next_block, void *arg);
extern Buffer sfopt_pinner_next(SfoptPinner *pinner, bool *mark);
extern void sfopt_pinner_end(SfoptPinner *pinner);

#endif
