/*
 * quick.c
 *	  Sparing the cache's work for kinds of query that are too quick to be stored.
 *
 * Making a key takes about as long as a lookup by index.  So each backend gives a shape
 * of query some credit, which quick runs use up.  Without credit the shape goes past the
 * cache, until a run of it is slow.  A wrong guess here costs only time.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/plancache.h"

#include "cache/quick.h"

#define NRECORDS 1024

/* In runs.  A slow run earns about as many as it would take to lose its time in making keys. */
#define FIRST_CREDIT 50
#define CREDIT_PER_MILLISECOND 50

/* A shape travels in a plan as a dependency on a catalog cache that does not exist, which costs the executor nothing. */
#define MARK_EXAMINED (-0x5F08)
#define MARK_WENT_PAST (-0x5F09)

typedef struct Record
{
	SfoptShape shape;
	int credit;
} Record;

int sfopt_cache_min_duration = 10;

static Record records[NRECORDS];

static bool
add_node(Node *node, SfoptShape *shape)
{
	if (node == NULL)
		return false;
	*shape = (*shape + nodeTag(node)) * 16777619;
	switch (nodeTag(node))
	{
		case T_Query:
			return query_tree_walker((Query *) node, add_node, shape, QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
		case T_RangeTblEntry:
			*shape += ((RangeTblEntry *) node)->relid;
			return false;
		case T_Var:
			*shape += ((Var *) node)->varattno;
			return false;
		case T_OpExpr:
			*shape += ((OpExpr *) node)->opno;
			break;
		case T_FuncExpr:
			*shape += ((FuncExpr *) node)->funcid;
			break;
		default:
			break;
	}
	return expression_tree_walker(node, add_node, shape);
}

/* Never zero, as in an unused record. */
SfoptShape
sfopt_query_shape(Query *query)
{
	SfoptShape shape = 0;

	add_node((Node *) query, &shape);
	return Max(murmurhash32(shape), 1);
}

static Record *
find_record(SfoptShape shape)
{
	Record *record = &records[shape % NRECORDS];

	if (record->shape != shape)
		*record = (Record){shape, FIRST_CREDIT};
	return record;
}

bool
sfopt_is_quick(SfoptShape shape)
{
	return sfopt_cache_min_duration > 0 && find_record(shape)->credit == 0;
}

void
sfopt_mark_shape(PlannedStmt *statement, SfoptShape shape, bool went_past)
{
	PlanInvalItem *mark = makeNode(PlanInvalItem);

	mark->cacheId = went_past ? MARK_WENT_PAST : MARK_EXAMINED;
	mark->hashValue = shape;
	statement->invalItems = lappend(statement->invalItems, mark);
}

/* Only a plan that was made with the cache on has one. */
bool
sfopt_read_shape(const PlannedStmt *statement, SfoptShape *shape)
{
	const PlanInvalItem *mark = statement->invalItems != NIL ? llast(statement->invalItems) : NULL;

	if (mark == NULL || (mark->cacheId != MARK_WENT_PAST && mark->cacheId != MARK_EXAMINED))
		return false;
	*shape = mark->hashValue;
	return true;
}

/* The statement must have a shape.  For a hit, pass the time that it saved. */
void
sfopt_note_run(const PlannedStmt *statement, double milliseconds)
{
	const PlanInvalItem *mark = llast(statement->invalItems);
	Record *record = find_record(mark->hashValue);

	if (milliseconds < sfopt_cache_min_duration)
	{
		record->credit = Max(record->credit - 1, 0);
		return;
	}
	record->credit = (int) Min(Max(record->credit, FIRST_CREDIT + milliseconds * CREDIT_PER_MILLISECOND), PG_INT32_MAX);

	/* If it is prepared, it needs a plan with a ticket. */
	if (mark->cacheId == MARK_WENT_PAST)
		ResetPlanCache();
}
