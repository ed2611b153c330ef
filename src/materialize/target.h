/*
 * target.h
 *	  The ways to bring the table of a materialization up to date.
 */
#ifndef SFOPT_MATERIALIZE_TARGET_H
#define SFOPT_MATERIALIZE_TARGET_H

#include "materialize/definition.h"

typedef struct SfoptTarget
{
	const SfoptStep *step;
	const SfoptDefinition *definition;
	SfoptWorkspace *workspace;
	SfoptOutcome *outcome;
	TupleDesc descriptor; /* of the query */
	char *columns;		  /* the table's names for those */
	char *numbered;		  /* c1, c2 and so on */
	List *names;
} SfoptTarget;

extern SfoptTarget sfopt_open_target(const SfoptStep *step, const SfoptDefinition *definition, SfoptWorkspace *workspace, SfoptOutcome *outcome);
extern void sfopt_rebuild(const SfoptTarget *target);
extern bool sfopt_merge_inserts(const SfoptTarget *target);
extern const char *sfopt_recompute_keys(const SfoptTarget *target);
extern bool sfopt_look_back(const SfoptTarget *target);

#endif
