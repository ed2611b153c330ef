/*
 * sfopt.c
 *	  Library entry point: registers settings, plan nodes and hooks.
 */
#include "postgres.h"

#include "fmgr.h"

#include "settings.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	sfopt_define_settings();
}
