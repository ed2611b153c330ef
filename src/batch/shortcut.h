/*
 * shortcut.h
 *	  Loops that stand in for common built-in functions.
 */
#ifndef SFOPT_SHORTCUT_H
#define SFOPT_SHORTCUT_H

#include "batch/batch.h"

/* The arguments are not NULL, and out may be the same array as either. */
typedef void (*SfoptShortcut)(FmgrInfo *function, const Datum *left, const Datum *right,
							  SfoptSelection rows, Datum *out);

extern SfoptShortcut sfopt_find_shortcut(Oid function);

#endif
