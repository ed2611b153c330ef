/*
 * locks.h
 *	  Locking so that background work gives way.  Other processes wait as usual.
 */
#ifndef SFOPT_SCHEDULER_LOCKS_H
#define SFOPT_SCHEDULER_LOCKS_H

#include "storage/lockdefs.h"

/* Is this one of the scheduler's workers? */
extern bool sfopt_gives_way;

extern void sfopt_begin_giving_way(void);
extern bool sfopt_has_given_way(const ErrorData *error);

extern void sfopt_take_first_lock(Oid relation, LOCKMODE mode);
extern bool sfopt_try_lock_relation(Oid relation, LOCKMODE mode);
extern void sfopt_lock_relation(Oid relation, LOCKMODE mode);
extern void sfopt_lock_object(Oid catalog, Oid object, LOCKMODE mode);
extern void sfopt_hold_extension(void);

#endif
