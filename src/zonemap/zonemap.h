/*
 * zonemap.h
 *	  What the rest of sfopt sees of zone maps.
 */
#ifndef SFOPT_ZONEMAP_H
#define SFOPT_ZONEMAP_H

#include "batch/decimal.h"
#include "batch/heap_scan.h"

typedef enum SfoptQuestionKind
{
	SFOPT_ASK_ROWS,
	SFOPT_ASK_COUNT,
	SFOPT_ASK_SUM,
	SFOPT_ASK_MIN,
	SFOPT_ASK_MAX,
} SfoptQuestionKind;

/* A total that a zone may know without being read. */
typedef struct SfoptQuestion
{
	SfoptQuestionKind kind;
	Var *column; /* of the scan's output; NULL for SFOPT_ASK_ROWS */
	Oid type;	 /* as which it is summed or ordered */
	Oid collation;
	void *asker;
} SfoptQuestion;

/* The answer for some rows.  count is that of the values, and never zero. */
typedef struct SfoptAnswer
{
	int64 count;
	SfoptDecimalSum sum;
	Datum extreme;
} SfoptAnswer;

typedef void (*SfoptAnswerReceiver)(void *arg, const SfoptQuestion *question, const SfoptAnswer *answer);

extern void sfopt_zonemap_init(void);

/* paths.c */
extern void sfopt_add_zone_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte);
extern Path *sfopt_answering_scan(PlannerInfo *root, Path *path, List *questions);
extern bool sfopt_is_zone_path(const Path *path, double *pages);

/* questions.c */
extern Path *sfopt_answering_path(PlannerInfo *root, Path *path, List *questions);

/* scan.c */
extern bool sfopt_is_zone_plan(const Plan *plan);
extern void sfopt_zone_scan_ask(SfoptHeapScan *scan, List *questions, SfoptAnswerReceiver receive, void *arg);

#endif
