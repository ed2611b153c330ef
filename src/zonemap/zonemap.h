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

#define SFOPT_DEFAULT_PAGES_PER_ZONE 16

/* What a zone holds in some columns. */
typedef struct SfoptZoneBounds
{
	bool known;
	bool empty;
	bool current; /* else the bounds may include rows that are gone */
	NullableDatum *low;
	NullableDatum *high;
} SfoptZoneBounds;

/* What has become of the zones of a scan. */
typedef enum SfoptZoneFate
{
	SFOPT_ZONES_TOTAL,
	SFOPT_ZONES_PRUNED,
	SFOPT_ZONES_SCANNED,
	SFOPT_ZONES_ANSWERED,
	SFOPT_ZONE_FATES
} SfoptZoneFate;

extern void sfopt_zonemap_init(void);

/* bounds.c */
extern List *sfopt_zonemap_columns(Relation index);
extern const char *sfopt_zonemap_key(Relation index, bool *is_automatic);
extern uint32 sfopt_zonemap_zone_size(Relation index);
extern void sfopt_zonemap_read_bounds(Relation heap, Relation index, List *columns, BlockNumber nblocks, SfoptZoneBounds *zones);

/* paths.c */
extern void sfopt_add_zone_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte);
extern Path *sfopt_answering_scan(PlannerInfo *root, Path *path, List *questions);
extern bool sfopt_is_zone_path(const Path *path, double *pages);

/* questions.c */
extern Path *sfopt_answering_path(PlannerInfo *root, Path *path, List *questions);

/* scan.c */
extern bool sfopt_is_zone_plan(const Plan *plan);
extern void sfopt_zone_scan_fates(const PlanState *node, int64 *fates);
extern void sfopt_zone_scan_ask(SfoptHeapScan *heap, List *questions, SfoptAnswerReceiver receive, void *arg);

#endif
