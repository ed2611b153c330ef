/*
 * delegation.h
 *	  Noticing that another extension has taken over a query or a table.
 */
#ifndef SFOPT_DELEGATION_H
#define SFOPT_DELEGATION_H

#include "nodes/plannodes.h"
#include "utils/relcache.h"

extern bool sfopt_is_delegated_scan(const Plan *plan);
extern bool sfopt_is_delegated_table(Oid oid);
extern void sfopt_check_not_delegated(Relation table, const char *hint);

#endif
