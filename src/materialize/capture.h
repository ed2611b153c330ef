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
	bool is_new;	  /* a trigger has just been made */
} SfoptCapture;

extern SfoptCapture sfopt_install_capture(const SfoptStep *step, const SfoptDefinition *definition);
extern const char *sfopt_compare_capture(const SfoptStep *step, const SfoptDefinition *definition, SfoptCapture capture, List **new_tables);
extern void sfopt_remember_capture(const SfoptStep *step, const SfoptDefinition *definition, const SfoptCapture *capture);

#endif
