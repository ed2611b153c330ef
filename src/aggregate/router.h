/*
 * router.h
 *	  Replacing the subject of a pivot by a small number, its code.
 */
#ifndef SFOPT_ROUTER_H
#define SFOPT_ROUTER_H

#include "aggregate/pivot.h"
#include "batch/expr.h"
#include "group/bands.h"

typedef struct SfoptCell SfoptCell;

typedef struct SfoptRouter SfoptRouter;
struct SfoptRouter
{
	const SfoptPivot *pivot;
	SfoptEvaluator *evaluator;
	SfoptExpr *subject;
	SfoptDictionary *dictionary; /* one of these two gives the subject's codes */
	SfoptBands *bands;
	SfoptVector codes; /* of the last batch */

	/* Within another pivot, a code stands for a pair of codes. */
	SfoptRouter *parent;
	Bitmapset *parent_codes; /* those in any pair */
	SfoptDictionary *pairs;

	/* Remembers the subject's code for the bytes of the one column that it reads. */
	SfoptTable *memo;
	int memo_column;
	int64 memo_gain;

	/* For the layout. */
	List *layers;
	List *depths;		   /* by code: the layers beyond this many have no cell for it */
	SfoptCell *null_count; /* counts the rows with a NULL subject, if anybody asks */
};

extern SfoptRouter *sfopt_router_create(SfoptEvaluator *evaluator, const SfoptPivot *pivot, SfoptRouter *parent);
extern List *sfopt_router_codes(SfoptRouter *router, const SfoptCall *call);
extern int sfopt_router_ncodes(const SfoptRouter *router);
extern SfoptColumn sfopt_router_encode(SfoptRouter *router, const SfoptBatch *batch);
extern bool sfopt_evaluate_constant(const SfoptEvaluator *evaluator, Expr *constant, Datum *value);

#endif
