/*
 * spelling.h
 *	  sfopt's aggregates in terms of stock's.
 */
#ifndef SFOPT_DIRECT_SPELLING_H
#define SFOPT_DIRECT_SPELLING_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

extern bool sfopt_can_spell_out(const Query *query);
extern bool sfopt_spell_out(Query *query, ParamListInfo params);

#endif
