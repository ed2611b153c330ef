/*
 * kernel.h
 *	  Kernels: the ways to accumulate an aggregate, a batch at a time.
 */
#ifndef SFOPT_KERNEL_H
#define SFOPT_KERNEL_H

#include "batch/decimal.h"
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

	/* Collections cut their full-size blocks from slabs in that memory. */
	Size max_slab_size; /* zero for no slabs */
	struct
	{
		char *next;
		char *end;
		Size allocated;
		void *free_blocks;
	} slabs;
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

typedef enum SfoptOperation
{
	SFOPT_OP_OTHER,
	SFOPT_OP_DISTINCT, /* any aggregate of distinct values */
	SFOPT_OP_COUNT,
	SFOPT_OP_SUM,
	SFOPT_OP_AVG,
	SFOPT_OP_MIN,
	SFOPT_OP_MAX,
	SFOPT_OP_MEDIAN, /* or any other percentile, or a mode */
} SfoptOperation;

/* What a kernel computes.  Plain data, which can be compared and stored as bytes. */
typedef struct SfoptKernelSpec
{
	SfoptOperation operation;
	int nargs;
	Oid type;	  /* of the first argument */
	Oid key_type; /* of the second */
	Oid collation;
	Oid order; /* the sort operator, if not the type's default */
	int limit; /* how many of the first inputs matter, if not all */
} SfoptKernelSpec;

typedef struct SfoptKernel SfoptKernel;

/* A state starts as zeros.  Methods may leave garbage in the current context. */
typedef struct SfoptKernelClass
{
	Size state_size;
	bool is_stock; /* calls the aggregate's own functions */

	/* Optional: returns SfoptKernel.data, and may change its state_size. */
	void *(*prepare)(SfoptKernel *kernel, Aggref *aggref);

	void (*add)(SfoptKernel *kernel, SfoptTargets targets, const SfoptColumn *args, SfoptSelection rows);

	/* Optional: for a first argument that is not NULL. */
	SfoptRepetition (*repetition)(const SfoptKernelSpec *spec, Datum value);
	void (*add_repeated)(SfoptKernel *kernel, void *state, Datum value, int64 times);

	/* Optional: for count values of which only the sum is known. */
	void (*add_total)(SfoptKernel *kernel, void *state, const SfoptDecimalSum *sum, int64 count);

	/* Optional: without it, a state is saved as one piece that holds its bytes. */
	void (*save)(SfoptKernel *kernel, void *state, SfoptStateWriter *writer);

	/* Adds a saved piece, which is aligned. */
	void (*merge)(SfoptKernel *kernel, void *state, const void *piece, Size size);

	/* Optional: moves what it can of a state to the host's file. */
	void (*shed)(SfoptKernel *kernel, void *state);

	/* Leaves the state as it is.  The result may point into it. */
	Datum (*finish)(SfoptKernel *kernel, void *state, bool *isnull);

	/* For percentiles: the number of values, and those at some ascending positions of their order. */
	int64 (*count)(SfoptKernel *kernel, void *state);
	void (*select)(SfoptKernel *kernel, void *state, const int64 *ranks, int nranks, Datum *values);
} SfoptKernelClass;

struct SfoptKernel
{
	const SfoptKernelClass *class;
	SfoptKernelHost *host;
	SfoptKernelSpec spec;
	Size state_size;
	void *data;
};

extern const SfoptKernelClass sfopt_count_kernel;
extern const SfoptKernelClass sfopt_integer_sum_kernel;
extern const SfoptKernelClass sfopt_float_sum_kernel;
extern const SfoptKernelClass sfopt_numeric_sum_kernel;
extern const SfoptKernelClass sfopt_ordinal_extreme_kernel;
extern const SfoptKernelClass sfopt_numeric_extreme_kernel;
extern const SfoptKernelClass sfopt_first_kernel;
extern const SfoptKernelClass sfopt_best_kernel;
extern const SfoptKernelClass sfopt_top_kernel;
extern const SfoptKernelClass sfopt_values_kernel;
extern const SfoptKernelClass sfopt_distinct_count_kernel;
extern const SfoptKernelClass sfopt_buckets_kernel;
extern const SfoptKernelClass sfopt_stock_kernel;
extern const SfoptKernelClass sfopt_deferred_kernel;
extern const SfoptKernelClass sfopt_leading_kernel;

extern const SfoptKernelClass *sfopt_kernel_class(const SfoptKernelSpec *spec);
extern SfoptKernel *sfopt_kernel_create(const SfoptKernelClass *class, const SfoptKernelSpec *spec, Aggref *aggref,
										SfoptKernelHost *host);
extern void sfopt_kernel_host_reset(SfoptKernelHost *host);
extern void sfopt_kernel_add_row(SfoptKernel *kernel, void *state, const NullableDatum *args);
extern void sfopt_kernel_add_one(SfoptKernel *kernel, void *state, Datum value);
extern void sfopt_kernel_add_state(SfoptKernel *kernel, void *state, void *other);
extern void sfopt_kernel_save(SfoptKernel *kernel, void *state, SfoptStateWriter *writer);

/* For the kernels themselves. */
extern SfoptRepetition sfopt_repeat_once(const SfoptKernelSpec *spec, Datum value);
extern void sfopt_write_datum(SfoptStateWriter *writer, Datum value, bool by_value, int16 length);
extern void sfopt_prepare_order(SortSupport support, Oid type, Oid order, Oid collation);
extern Datum sfopt_read_datum(const void *piece, bool by_value);

#endif
