/*
 * materialize.h
 *	  What the rest of sfopt sees of materializations.
 */
#ifndef SFOPT_MATERIALIZE_H
#define SFOPT_MATERIALIZE_H

extern void sfopt_materialize_init(void);

#endif
