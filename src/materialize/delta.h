/*
 * delta.h
 *	  Queries over the changed rows of sources.
 */
#ifndef SFOPT_MATERIALIZE_DELTA_H
#define SFOPT_MATERIALIZE_DELTA_H

#include "materialize/definition.h"

extern Query *sfopt_query_on_inserts(const SfoptDefinition *definition, SfoptWorkspace *workspace, int free_levels);
extern List *sfopt_queries_for_keys(const SfoptDefinition *definition, SfoptWorkspace *workspace, Bitmapset **unknown);
extern Bitmapset *sfopt_unsteady_columns(const SfoptDefinition *definition);
extern void sfopt_blank_column(TargetEntry *entry);

#endif
