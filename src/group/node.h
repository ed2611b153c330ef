/*
 * node.h
 *	  What all plan nodes that group their input have in common.
 *
 * Such a node has one outer child.  Its custom_scan_tlist lists what it makes
 * for each result row: columns of the child, and functions of a group whose
 * arguments are columns of the child.  Its target list and quals read that.
 */
#ifndef SFOPT_NODE_H
#define SFOPT_NODE_H

#include "nodes/extensible.h"

#include "batch/source.h"
#include "group/grouper.h"

/* The items of custom_private.  The first is never NIL, as Citus reads its tag in any custom scan. */
typedef enum SfoptPrivateIndex
{
	SFOPT_PRIVATE_GROUPS, /* Integer: the groups expected in one process */
	SFOPT_PRIVATE_KEYS,	  /* SortGroupClauses that refer to the child's target list */
	SFOPT_PRIVATE_WIDTHS, /* integers: the average width of each key, or zero */
	SFOPT_PRIVATE_ORDER,  /* SortGroupClauses for the order within a group */
	SFOPT_PRIVATE_FEATURE /* and beyond: the node's own */
} SfoptPrivateIndex;

typedef struct SfoptNode SfoptNode;

/* All but prepare and explain run with scratch memory current. */
typedef struct SfoptNodeMethods
{
	/* Sets client and input_columns, in the query's context.  No client means no grouping. */
	void (*prepare)(SfoptNode *node);

	/* Optional: the table is empty, and input is about to come. */
	void (*begin_input)(SfoptNode *node);

	/* Turns a batch of the child into one for the grouper, which starts with the keys. */
	const SfoptBatch *(*transform)(SfoptNode *node, const SfoptBatch *input);

	/* Optional: gives the grouper that batch, in place of one sfopt_grouper_add(). */
	void (*add)(SfoptNode *node, const SfoptBatch *batch);

	/* Starts, or starts again, at the first group of the grouper's table. */
	void (*begin_output)(SfoptNode *node);

	/* Fills the values of the scan slot.  Returns false at the end. */
	bool (*next_output)(SfoptNode *node, TupleTableSlot *slot);

	/* Optional: releases what the output holds. */
	void (*end_output)(SfoptNode *node);

	void (*explain)(SfoptNode *node, List *context, ExplainState *es);

	const char *key_label;
	int reserved_eighths; /* of the memory limit, which the node keeps from the grouper */
} SfoptNodeMethods;

struct SfoptNode
{
	CustomScanState css;
	const SfoptNodeMethods *methods;

	int nkeys;
	int *key_columns; /* in the child's output; -1 for a key that the node makes up */
	Bitmapset *input_columns;
	SfoptGroupClient *client;

	SfoptScratch *scratch;
	ExprContext *values; /* its per-tuple memory holds what the states point to */
	SfoptSource *source;
	SfoptGrouper *grouper;
	SfoptExchange *exchange; /* NULL unless running in parallel */
	Size memory_limit;
	SfoptUsage usage;
	SfoptKeys *keys;
	bool prepare_again; /* set by prepare, if it needs values that only execution gives */
	bool running;
	bool started;
	bool finished;
};

extern Node *sfopt_node_create(Size size, const SfoptNodeMethods *methods);
extern void sfopt_node_add_number_key(SfoptNode *node);
extern int sfopt_node_column(const SfoptNode *node, const SortGroupClause *clause);
extern Oid sfopt_node_column_type(const SfoptNode *node, int column);
extern Oid sfopt_node_column_collation(const SfoptNode *node, int column);
extern SfoptRecordFormat *sfopt_node_key_format(const SfoptNode *node, int ncolumns);
extern char *sfopt_node_describe(Node *expr, List *context, ExplainState *es);
extern char *sfopt_node_describe_column(const SfoptNode *node, int column, List *context, ExplainState *es);

static inline CustomScan *
sfopt_node_plan(const SfoptNode *node)
{
	return (CustomScan *) node->css.ss.ps.plan;
}

#define sfopt_node_private(node, index) list_nth(sfopt_node_plan(node)->custom_private, index)

#endif
