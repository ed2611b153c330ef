/*
 * settings.h
 *	  The sfopt.* configuration parameters.
 */
#ifndef SFOPT_SETTINGS_H
#define SFOPT_SETTINGS_H

extern bool sfopt_enabled;
extern bool sfopt_enable_dedup;
extern bool sfopt_enable_pivot;
extern bool sfopt_enable_aggregate;
extern bool sfopt_force;

extern void sfopt_define_settings(void);

#endif
