/*
 * values.h
 *	  The kernel that keeps all values of a group, for percentiles and modes.
 */
#ifndef SFOPT_VALUES_H
#define SFOPT_VALUES_H

#include "batch/ordinal.h"
#include "kernel/collection.h"

typedef enum SfoptValueCodec
{
	SFOPT_CODEC_NONE,
	SFOPT_CODEC_INTEGER,
	SFOPT_CODEC_FLOAT,
	SFOPT_CODEC_NUMERIC,
	SFOPT_CODEC_INTERVAL,
} SfoptValueCodec;

/* The data of the kernel, whose state is a collection. */
typedef struct SfoptValues
{
	SfoptValueCodec codec;
	SfoptOrdinalKind ordinal;
	int16 length;
	bool by_value;
	Oid order;
	SortSupportData support;
	struct SfoptTable *counter; /* made when needed */
	int batches_to_pause;		/* before count(DISTINCT) seeks repeats again */
	MemoryContext memory;
} SfoptValues;

/* Reads a state's values a block at a time, in memory that is reset for each and that the reader deletes. */
typedef struct SfoptReplay
{
	SfoptKernel *kernel;
	SfoptCollectionReader reader;
	MemoryContext memory;
	int count;
	Datum values[SFOPT_BATCH_ROWS];
} SfoptReplay;

static inline int
sfopt_values_compare(SfoptValues *values, Datum left, Datum right)
{
	return ApplySortComparator(left, false, right, false, &values->support);
}

/* value_words.c */
extern void sfopt_values_choose_codec(SfoptValues *values, const SfoptKernelSpec *spec);
extern void sfopt_values_add(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows);
extern void sfopt_values_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer);
extern void sfopt_values_merge(SfoptKernel *kernel, void *state, const void *piece, Size size);
extern int64 sfopt_values_survey(SfoptKernel *kernel, SfoptCollection *collection, bool *all_words);
extern Datum sfopt_values_decode(const SfoptValues *values, int64 word);
extern int sfopt_values_read(SfoptKernel *kernel, SfoptCollectionReader *reader, Datum *out);

/* tally.c */
extern Datum sfopt_values_mode(SfoptKernel *kernel, void *state, bool descending, bool *isnull);

/* values.c */
extern void *sfopt_values_prepare(SfoptKernel *kernel, Aggref *aggref);
extern void sfopt_replay_begin(SfoptReplay *replay, SfoptKernel *kernel, void *state);
extern bool sfopt_replay_next(SfoptReplay *replay);
extern Tuplesortstate *sfopt_values_sort(SfoptKernel *kernel, void *state);
extern Datum sfopt_median_finish(SfoptKernel *kernel, void *state, bool *isnull);
extern Datum sfopt_interpolate(Oid type, Datum first, Datum second, float8 proportion);

#endif
