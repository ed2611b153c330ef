/*
 * direct.h
 *	  The aggregates that users call by name.
 *
 * Their support functions run the node's kernels under the stock executor.
 * SfoptAggregate recognises them, and runs the same kernels on batches.
 */
#ifndef SFOPT_DIRECT_H
#define SFOPT_DIRECT_H

#include "utils/array.h"

#include "kernel/kernel.h"

typedef enum SfoptDirectKind
{
	SFOPT_DIRECT_KERNEL, /* one kernel, given the arguments as they are */
	SFOPT_DIRECT_COUNT_IF,
	SFOPT_DIRECT_RATIO,
	SFOPT_DIRECT_PIVOT,
} SfoptDirectKind;

typedef struct SfoptDirect
{
	PGFunction step;
	SfoptDirectKind kind;
	SfoptOperation operation;
} SfoptDirect;

/* The key list of a pivot aggregate. */
typedef struct SfoptPivotKeys
{
	Oid type;
	int16 length;
	bool by_value;
	Oid equality;
	int count;
	Datum *values;
	bool *nulls;
} SfoptPivotKeys;

/* Makes one-dimensional arrays of a fixed length from values and nulls. */
typedef struct SfoptArrayBuilder
{
	Oid type;
	int16 length;
	bool by_value;
	char alignment;
	int count;
	Datum *values;
	bool *nulls;
} SfoptArrayBuilder;

/* direct.c */
extern const SfoptDirect *sfopt_find_direct(Oid transition);
extern MemoryContext sfopt_aggregate_memory(FunctionCallInfo fcinfo);
extern List *sfopt_argument_sources(FunctionCallInfo fcinfo, int number);
extern Oid sfopt_argument_collation(FunctionCallInfo fcinfo, int number);
extern SfoptKernel *sfopt_cached_kernel(FunctionCallInfo fcinfo, SfoptKernel **cache, const SfoptKernelSpec *spec);

/* counting.c */
extern Datum sfopt_ratio(int64 matches, int64 rows, bool *isnull);

/* pivot_keys.c */
extern bool sfopt_check_pivot_keys(const ArrayType *array, int level);
extern SfoptPivotKeys sfopt_read_pivot_keys(ArrayType *array);
extern SfoptArrayBuilder sfopt_array_builder(Oid type, int count);
extern Datum sfopt_build_array(SfoptArrayBuilder *builder);

extern PGDLLEXPORT Datum sfopt_count_if_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_majority_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_median_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_min_by_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_max_by_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_pivot_count_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_pivot_sum_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_pivot_avg_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_pivot_min_step(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum sfopt_pivot_max_step(PG_FUNCTION_ARGS);

#endif
