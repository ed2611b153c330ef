/*
 * shortcut.h
 *	  Loops that stand in for common built-in functions.
 *
 * A loop handles the ordinary rows.  It leaves any other to the function, which
 * thus raises its own errors.
 */
#ifndef SFOPT_SHORTCUT_H
#define SFOPT_SHORTCUT_H

#include "batch/batch.h"

/* The first and second (or only) argument of a strict function, and its result, which may be the same array as either. */
typedef struct SfoptOperands
{
	const Datum *left;
	const Datum *right;
	Datum *out;
} SfoptOperands;

typedef struct SfoptShortcut SfoptShortcut;
struct SfoptShortcut
{
	/* No argument is NULL.  Lists the rows that it leaves in rest, which may be the storage of rows, and returns their number. */
	int (*loop)(SfoptShortcut *shortcut, SfoptOperands operands, SfoptSelection rows, uint16 *rest);
};

/* Each returns NULL if it has none for this call. */
extern SfoptShortcut *sfopt_find_shortcut(FunctionCallInfo call, List *args);
extern SfoptShortcut *sfopt_string_shortcut(FunctionCallInfo call, List *args);
extern SfoptShortcut *sfopt_calendar_shortcut(FunctionCallInfo call, List *args);

extern const char *sfopt_constant_text(Expr *expr);

#endif
