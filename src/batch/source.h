/*
 * source.h
 *	  Reading any plan as a stream of batches.
 */
#ifndef SFOPT_SOURCE_H
#define SFOPT_SOURCE_H

#include "batch/pages.h"

typedef struct SfoptSource SfoptSource;

extern SfoptSource *sfopt_source_create(PlanState *plan, SfoptScratch *scratch);
extern const SfoptBatch *sfopt_source_next(SfoptSource *source, const Bitmapset *columns);
extern void sfopt_source_rescan(SfoptSource *source);
extern List *sfopt_source_scans(const SfoptSource *source);
extern void sfopt_source_read_from_end(SfoptSource *source, BlockNumber min_run);
extern Bitmapset *sfopt_source_computed_columns(const SfoptSource *source, Bitmapset *columns);

/* When every row comes straight from a heap, it can be read again by its address. */
extern bool sfopt_source_is_addressable(const SfoptSource *source);
extern const SfoptAddress *sfopt_source_addresses(const SfoptSource *source);
extern uint64 sfopt_source_pages(SfoptSource *source);
extern uint64 sfopt_source_page_number(const SfoptSource *source, SfoptAddress address);
extern void sfopt_source_fetch(SfoptSource *source, const SfoptAddress *addresses, Size count);
extern const SfoptBatch *sfopt_source_next_fetched(SfoptSource *source, const Bitmapset *columns);

#endif
