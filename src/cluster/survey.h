/*
 * survey.h
 *	  The range of a clustering key in each zone of a table.
 */
#ifndef SFOPT_CLUSTER_SURVEY_H
#define SFOPT_CLUSTER_SURVEY_H

#include "cluster/key.h"
#include "zonemap/zonemap.h"

/* Keys compare column by column, with NULL last. */
typedef struct SfoptSurvey
{
	Relation table;
	int ncolumns;
	SortSupport orders;
	TupleDesc descriptor; /* of the key */

	BlockNumber nblocks;
	uint32 zone_size;
	uint32 nzones;
	SfoptZoneBounds *zones;
	bool has_dead_zone; /* one whose stored bounds are those of deleted rows alone */

	List *states; /* compute the key */
	ExprContext *econtext;
	TupleTableSlot *slot;
	struct TableScanDescData *scan;
} SfoptSurvey;

/* Takes the key of one row, in memory that is about to be reset. */
typedef void (*SfoptRowVisitor)(void *arg, TupleTableSlot *row, const NullableDatum *key);

extern SfoptSurvey *sfopt_survey_begin(Relation table, const SfoptClusterKey *key);
extern void sfopt_survey_visit(SfoptSurvey *survey, uint32 zone, SfoptRowVisitor visit, void *arg);
extern void sfopt_survey_measure(SfoptSurvey *survey, uint32 zone);
extern void sfopt_survey_end(SfoptSurvey *survey);
extern int sfopt_compare_keys(const SfoptSurvey *survey, const NullableDatum *a, const NullableDatum *b, int ncolumns);

#endif
