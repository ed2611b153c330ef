/*
 * capture.h
 *	  The triggers that follow the sources of a materialization.
 */
#ifndef SFOPT_MATERIALIZE_CAPTURE_H
#define SFOPT_MATERIALIZE_CAPTURE_H

#include "materialize/definition.h"

typedef struct SfoptCapture
{
	List *tables;	  /* OIDs */
	List *signatures; /* an OidList: for each, a hash that changes whenever writes may have gone unseen */
	bool is_changed;  /* triggers have just been made or dropped */
	bool is_partial;  /* the log and a snapshot taken now do not complement each other */
	Oid busy;		  /* a table that a worker left as it was, since it would have had to wait */
} SfoptCapture;

extern SfoptCapture sfopt_install_capture(const SfoptStep *step, const SfoptDefinition *definition);
extern void sfopt_remove_capture(int32 id, Oid definition);
extern const char *sfopt_compare_capture(const SfoptStep *step, const SfoptDefinition *definition, SfoptCapture capture, List **new_tables);
extern void sfopt_remember_capture(const SfoptStep *step, const SfoptDefinition *definition, const SfoptCapture *capture);

#endif
