/*
 * kernel.h
 *	  Kernels: the ways to accumulate an aggregate, a batch at a time.
 */
#ifndef SFOPT_KERNEL_H
#define SFOPT_KERNEL_H

#include "batch/batch.h"
#include "group/file.h"

/* What the kernels of one node share. */
typedef struct SfoptKernelHost
{
	MemoryContext memory; /* for what states point to; freed with them */
	ExprContext *values;  /* owns that memory */
	SfoptScratch *scratch;
	SfoptUsage *usage;
	SfoptFile file;		/* for what states have shed */
	Size finish_budget; /* the memory that finishing one state may use */
} SfoptKernelHost;

/* The state of a row is at states[row] + offset. */
typedef struct SfoptTargets
{
	char *const *states;
	Size offset;
	bool all_same;
} SfoptTargets;

#define sfopt_target(targets, row) ((void *) ((targets).states[row] + (targets).offset))

/* Takes the pieces of a saved state. */
typedef struct SfoptStateWriter SfoptStateWriter;
struct SfoptStateWriter
{
	void (*write)(SfoptStateWriter *writer, const void *data, Size size);
};

/* What it takes to add the same value many times, at the end instead of in turn. */
typedef enum SfoptRepetition
{
	SFOPT_REPEAT_IMPOSSIBLE,
	SFOPT_REPEAT_ONCE,	  /* further times would change nothing */
	SFOPT_REPEAT_COUNTED, /* by add_repeated */
} SfoptRepetition;

typedef struct SfoptKernel SfoptKernel;

/* A state starts as zeros.  Methods may leave garbage in the current context. */
typedef struct SfoptKernelClass
{
	Size state_size;
	bool is_stock; /* calls the aggregate's own functions */

	/* Optional: returns what belongs in SfoptKernel.data. */
	void *(*prepare)(SfoptKernel *kernel, Aggref *aggref);

	void (*add)(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows);

	/* Optional: for a first argument that is not NULL. */
	SfoptRepetition (*repetition)(const Aggref *aggref, Datum value);
	void (*add_repeated)(SfoptKernel *kernel, void *state, Datum value, int64 times);

	/* Optional: without it, a state is saved as one piece that holds its bytes. */
	void (*save)(SfoptKernel *kernel, void *state, SfoptStateWriter *writer);

	/* Adds a saved piece, which is aligned. */
	void (*merge)(SfoptKernel *kernel, void *state, const void *piece, Size size);

	/* Optional: moves what it can of a state to the host's file. */
	void (*shed)(SfoptKernel *kernel, void *state);

	/* Leaves the state as it is.  The result may point into it. */
	Datum (*finish)(SfoptKernel *kernel, void *state, bool *isnull);
} SfoptKernelClass;

struct SfoptKernel
{
	const SfoptKernelClass *class;
	SfoptKernelHost *host;
	Oid function;
	Oid input_type;
	void *data;
};

extern const SfoptKernelClass sfopt_count_kernel;
extern const SfoptKernelClass sfopt_integer_sum_kernel;
extern const SfoptKernelClass sfopt_float_sum_kernel;
extern const SfoptKernelClass sfopt_numeric_sum_kernel;
extern const SfoptKernelClass sfopt_ordinal_extreme_kernel;
extern const SfoptKernelClass sfopt_numeric_extreme_kernel;
extern const SfoptKernelClass sfopt_first_kernel;
extern const SfoptKernelClass sfopt_stock_kernel;
extern const SfoptKernelClass sfopt_deferred_kernel;

extern const SfoptKernelClass *sfopt_choose_kernel(const Aggref *aggref);
extern bool sfopt_ignores_nulls(const Aggref *aggref);
extern int sfopt_extreme_direction(Oid aggregate);
extern SfoptKernel *sfopt_kernel_create(const SfoptKernelClass *class, Aggref *aggref, Oid input_type,
										SfoptKernelHost *host);
extern void sfopt_kernel_add_one(SfoptKernel *kernel, void *state, Datum value);
extern void sfopt_kernel_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer);

/* For the kernels themselves. */
extern SfoptRepetition sfopt_repeat_once(const Aggref *aggref, Datum value);
extern void sfopt_write_datum(SfoptStateWriter *writer, Datum value, bool by_value, int16 length);
extern Datum sfopt_read_datum(const void *piece, bool by_value);

#endif
