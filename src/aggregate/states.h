/*
 * states.h
 *	  Moving the states of whole groups out of a table, and into another.
 */
#ifndef SFOPT_STATES_H
#define SFOPT_STATES_H

#include "aggregate/layout.h"
#include "group/grouper.h"

extern void sfopt_export_states(const SfoptLayout *layout, SfoptGrouper *grouper);
extern void sfopt_merge_states(const SfoptLayout *layout, SfoptColumn parcels, SfoptSelection rows, char **states);
extern void sfopt_shed_state(const SfoptLayout *layout, char *state);

#endif
