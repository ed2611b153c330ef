/*
 * monotone.h
 *	  Seeing through functions that keep the order of an ordinal column.
 */
#ifndef SFOPT_ZONEMAP_MONOTONE_H
#define SFOPT_ZONEMAP_MONOTONE_H

#include "batch/ordinal.h"

/*
 * Where a condition on ordinals turns true: it fails for all below early, and
 * holds for all from late on.  One past the highest ordinal means never.
 */
typedef struct SfoptCut
{
	int128 early;
	int128 late;
} SfoptCut;

/* A call with one argument that varies. */
typedef struct SfoptWrapper
{
	const struct Monotone *rule;
	List *args;
	int varying; /* the position of that argument */
	FunctionCallInfo call;
} SfoptWrapper;

/* Compares with a value by a B-tree support function. */
typedef struct SfoptComparand
{
	FmgrInfo *compare;
	Oid left_type;
	Oid right_type;
	Datum value;
} SfoptComparand;

extern SfoptWrapper *sfopt_find_wrapper(Expr *expr);
extern SfoptCut sfopt_find_cut(List *wrappers, const SfoptComparand *comparand, bool beyond);

#endif
