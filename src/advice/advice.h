/*
 * advice.h
 *	  What sfopt.advise() concludes from a run of a statement, or from its history.
 */
#ifndef SFOPT_ADVICE_H
#define SFOPT_ADVICE_H

#include "insight/profile.h"

/* A filter is selective if it keeps no more than this. */
#define SFOPT_SELECTIVE 0.1

typedef struct SfoptAdvice
{
	const char *pattern;
	const SfoptProfileNode *node; /* NULL if it concerns the whole statement */
	List *tables;				  /* by default, those beneath the node */
	const char *reason;			  /* a lowercase phrase */
	const char *evidence;		  /* sentences, with figures */
	const char *remedy;
	const char *statement; /* or NULL */
} SfoptAdvice;

/* advice.c */
extern List *sfopt_add_advice(List *list, const SfoptProfile *profile, SfoptAdvice advice);
extern Oid sfopt_whole_table(Oid table);
extern List *sfopt_add_table_name(List *names, Oid table);
extern const SfoptProfileNode *sfopt_input_of(const SfoptProfile *profile, const SfoptProfileNode *node);
extern char *sfopt_describe_operator(const SfoptProfileNode *node);
extern char *sfopt_describe_size(double bytes);
extern double sfopt_table_rows(Oid oid);
extern bool sfopt_groups_rows(const SfoptProfileNode *node);

/* Each of these returns a list of SfoptAdvice. */
extern List *sfopt_advise_on_memory(const SfoptProfile *profile, int max_work_mem);
extern List *sfopt_advise_on_scans(const SfoptProfile *profile);
extern List *sfopt_advise_on_rows(const SfoptProfile *profile);
extern List *sfopt_advise_on_repeats(const char *sql, Query *query, const PlannedStmt *plan);

/* respell.c */
extern char *sfopt_respell_without_fence(const SfoptProfile *profile, const SfoptProfileNode *scan);
extern char *sfopt_respell_without_distinct(const SfoptProfile *profile);

#endif
