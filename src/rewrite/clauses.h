/*
 * clauses.h
 *	  Reading the conditions of a query that has not been planned yet.
 */
#ifndef SFOPT_CLAUSES_H
#define SFOPT_CLAUSES_H

#include "nodes/parsenodes.h"

/* The part of a FROM clause that no outer join fills with NULLs. */
typedef struct SfoptScope
{
	Query *query;
	List *tables;	  /* range table indexes, left to right */
	List *conditions; /* a Node ** for each condition that all rows must pass, so that it can be replaced */
	List *left_joins;
	bool has_outer_joins;
} SfoptScope;

/* A range table entry, as some expression sees it. */
typedef struct SfoptSide
{
	int index;
	Index levels_up;
} SfoptSide;

/* "left op right" */
typedef struct SfoptComparison
{
	Oid op;
	Oid collation;
	Node *left;
	Node *right;
} SfoptComparison;

extern SfoptScope sfopt_scope(Query *query);
extern List *sfopt_conjuncts(Node *condition);
extern int sfopt_only_table(const Query *query);
extern Node *sfopt_fold_constants(Node *expr, ParamListInfo params);
extern int64 sfopt_constant_limit(const Query *query, ParamListInfo params);

/* A local expression reads one table, as entry 1 of its own level.  Those of two tables can be compared. */
extern Node *sfopt_localize(Node *expr, SfoptSide side);
extern Node *sfopt_without_relabeling(Node *expr);
extern bool sfopt_same_value(Node *a, Node *b);
extern List *sfopt_find_condition(const SfoptScope *scope, int index, Node *local);

extern bool sfopt_read_comparison(Node *condition, SfoptSide left, SfoptComparison *comparison);
extern bool sfopt_read_mirror(Node *condition, SfoptSide left, SfoptSide right, SfoptComparison *comparison);
extern bool sfopt_is_key_equality(Oid op, Oid collation, Node *key);
extern List *sfopt_group_keys(Query *query, SfoptSide side);
extern Oid sfopt_extreme_order(Node *expr, Node **argument);
extern Node *sfopt_as_result_of(Node *argument, Node *aggregate);

extern bool sfopt_has_one_spelling(Node *expr);
extern bool sfopt_can_fail(Node *expr);
extern Node *sfopt_null_test(Node *expr, NullTestType type);

#endif
