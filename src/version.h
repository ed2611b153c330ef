/*
 * version.h
 *	  Whether this library and the database's SQL definitions belong together.
 */
#ifndef SFOPT_VERSION_H
#define SFOPT_VERSION_H

#include "fmgr.h"

#define SFOPT_VERSION_REMEDY \
	"Run ALTER EXTENSION sfopt UPDATE.  If the library is the older one, reconnect, or restart the server if sfopt is in shared_preload_libraries."

extern bool sfopt_versions_agree; /* false if not known */

extern char *sfopt_installed_version(void);
extern bool sfopt_is_usable(void);
extern void sfopt_check_usable(void);
extern void sfopt_check_worker(void);
extern void sfopt_version_init(void);

/*
 * Begins a function that SQL can call.  Definitions of another version could pass
 * it other arguments or expect another result, so it refuses to run under them.
 */
#define SFOPT_FUNCTION(name) \
	PG_FUNCTION_INFO_V1(name); \
	static Datum name##_body(PG_FUNCTION_ARGS); \
	Datum name(PG_FUNCTION_ARGS) \
	{ \
		if (unlikely(!sfopt_versions_agree)) \
			sfopt_check_usable(); \
		return name##_body(fcinfo); \
	} \
	static Datum name##_body(PG_FUNCTION_ARGS)

#endif
