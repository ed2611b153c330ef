/*
 * log.h
 *	  The log of changes that materializations have yet to apply.
 */
#ifndef SFOPT_MATERIALIZE_LOG_H
#define SFOPT_MATERIALIZE_LOG_H

#include "materialize/definition.h"

/* The arguments of a capture trigger.  The attribute numbers to log follow. */
typedef enum SfoptTriggerArgument
{
	SFOPT_TRIGGER_STEP,
	SFOPT_TRIGGER_SOURCE,
	SFOPT_TRIGGER_KEEPS_ROWS, /* 0 if it only notes that something changed */
	SFOPT_TRIGGER_COLUMNS
} SfoptTriggerArgument;

typedef enum SfoptLogState
{
	SFOPT_LOG_EMPTY,
	SFOPT_LOG_HAS_ROWS,
	SFOPT_LOG_HAS_GAP, /* a change whose rows were not logged */
} SfoptLogState;

extern uint32 sfopt_family_layout(List *members);
extern EphemeralNamedRelation sfopt_source_changes(SfoptWorkspace *workspace, SfoptSourceTable *source);
extern SfoptLogState sfopt_consume_log(int32 step, SfoptDefinition *definition, SfoptWorkspace *workspace, bool wants_rows);

#endif
