/*
 * step.h
 *	  Materializations as the catalog has them, and their graph.
 */
#ifndef SFOPT_MATERIALIZE_STEP_H
#define SFOPT_MATERIALIZE_STEP_H

#include "materialize/sql.h"

typedef enum SfoptMode
{
	SFOPT_MODE_AUTO,
	SFOPT_MODE_FULL,
	SFOPT_MODE_INCREMENTAL,
	SFOPT_MODE_LOOKBACK,
	SFOPT_MODE_VIRTUAL,
	SFOPT_MODES
} SfoptMode;

extern const char *const sfopt_mode_names[SFOPT_MODES];

typedef struct SfoptStep
{
	int32 id;
	Oid target;
	Oid definition; /* a view */
	SfoptMode mode;
	int partition_column; /* from 1 */
	char *lookback;
	Datum settings; /* a text[] of name=value */

	List *inputs; /* the SfoptSteps that it reads, virtual ones included */
	List *tables; /* the OIDs of what else it reads */
	int visit;
} SfoptStep;

#define SFOPT_MAX_MESSAGE 1000

/* What became of a step in one refresh.  Plain data, which workers can share. */
typedef struct SfoptOutcome
{
	int32 id;
	bool done;
	char mode[NAMEDATALEN]; /* how it was refreshed */
	int64 inserted;
	int64 deleted;
	bool is_emptied;
	int error_code;					 /* zero unless it failed */
	bool blocked;					 /* by the failure of a step that it reads */
	char message[SFOPT_MAX_MESSAGE]; /* the error, or why it was rebuilt */
	char detail[SFOPT_MAX_MESSAGE];
	char hint[SFOPT_MAX_MESSAGE];
} SfoptOutcome;

extern SfoptMode sfopt_parse_mode(const char *name);
extern List *sfopt_load_steps(void);
extern SfoptStep *sfopt_find_step(List *steps, Oid target);
extern List *sfopt_with_upstream(List *steps, bool owned_only);
extern List *sfopt_stored_inputs(const SfoptStep *step, List **tables);
extern bool sfopt_has_several_inputs(const SfoptStep *step);
extern void sfopt_lock_step_ids(List *ids);
extern void sfopt_lock_for_refresh(const SfoptStep *step);
extern void sfopt_lock_relations(const SfoptStep *step);
extern void sfopt_record_outcome(const SfoptOutcome *outcome, TimestampTz started, TimestampTz as_of, bool logs_skips);

#endif
