/*
 * relations.h
 *	  The table and the view behind a materialization.
 */
#ifndef SFOPT_MATERIALIZE_RELATIONS_H
#define SFOPT_MATERIALIZE_RELATIONS_H

extern Oid sfopt_create_definition(Oid schema, const char *name, const char *query);

/* These run SQL whose names are qualified, so call them under sfopt_become(). */
extern Oid sfopt_create_table(Oid schema, const char *name, Oid definition);
extern void sfopt_adapt_table(Oid table, Oid definition);
extern void sfopt_set_owner(Oid relation, Oid owner);
extern void sfopt_rename_relation(Oid relation, const char *name);
extern void sfopt_drop_relation(Oid relation);
extern void sfopt_revoke_grants(Oid relation);
extern void sfopt_pass_name(Oid from, Oid to);

#endif
