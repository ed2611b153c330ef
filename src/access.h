/*
 * access.h
 *	  Whose rights and settings sfopt's functions act with.
 */
#ifndef SFOPT_ACCESS_H
#define SFOPT_ACCESS_H

#include "utils/relcache.h"

typedef struct SfoptIdentity
{
	Oid role;
	int security;
	int settings;
} SfoptIdentity;

extern bool sfopt_may_select(Oid table, const Bitmapset *attributes);
extern void sfopt_check_may_see(Relation table, const Bitmapset *attributes);
extern void sfopt_check_owner(Oid relation);
extern void sfopt_set_for_now(const char *name, const char *value);
extern SfoptIdentity sfopt_become(Oid role);
extern void sfopt_resume(SfoptIdentity caller);

#endif
