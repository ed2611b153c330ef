/*
 * elements.h
 *	  Ordered arrays of which a query reads only the first elements.
 */
#ifndef SFOPT_ELEMENTS_H
#define SFOPT_ELEMENTS_H

#include "aggregate/call.h"

/* What exprs read of each aggregate, in a form that a plan can hold. */
extern List *sfopt_elements_read(List *exprs);

/* Makes a call keep no more than that, and returns it. */
extern SfoptCall *sfopt_keep_elements_read(SfoptCall *call, List *reads);

#endif
