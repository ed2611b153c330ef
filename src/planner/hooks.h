/*
 * hooks.h
 *	  Where the planner calls sfopt.
 */
#ifndef SFOPT_HOOKS_H
#define SFOPT_HOOKS_H

extern void sfopt_install_planner_hooks(void);
extern bool sfopt_follows_another_planner(void);

#endif
