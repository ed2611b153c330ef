/*
 * settings.h
 *	  The sfopt.* configuration parameters.
 */
#ifndef SFOPT_SETTINGS_H
#define SFOPT_SETTINGS_H

typedef struct SfoptSwitch
{
	const char *name;
	bool *variable;
	const char *description;
} SfoptSwitch;

/* Ends with a NULL name. */
extern const SfoptSwitch sfopt_switches[];

extern bool sfopt_enabled;
extern bool sfopt_enable_dedup;
extern bool sfopt_enable_pivot;
extern bool sfopt_enable_median;
extern bool sfopt_enable_aggregate;
extern bool sfopt_enable_zonemap;
extern bool sfopt_force;
extern bool sfopt_use_cached_result;

extern void sfopt_define_settings(void);

#endif
