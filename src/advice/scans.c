/*
 * scans.c
 *	  Advice on scans that read most of a table and keep little of it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"

#include "access.h"
#include "advice/advice.h"
#include "advice/pruning.h"
#include "cluster/key.h"
#include "execute.h"
#include "zonemap/zonemap.h"

/* A smaller table has too few zones. */
#define MIN_PAGES (8 * SFOPT_DEFAULT_PAGES_PER_ZONE)

/* Pruning is worth having if it leaves no more than this of a table. */
#define PRUNED_WELL (1.0 / 3)

typedef struct WastefulScan
{
	const SfoptProfile *profile;
	const SfoptProfileNode *node;
	Relation table;
	Oid target; /* for statements: the table, or the one that it is a partition of */
	List *quals;
} WastefulScan;

static bool
reads_most_and_keeps_little(const SfoptProfileNode *node, Oid table)
{
	const SfoptOperator *total = &node->total;

	if (node->plan->qual == NIL || total->output_rows > SFOPT_SELECTIVE * node->input_rows || node->own.pages_hit + node->own.pages_read < MIN_PAGES)
		return false;

	/* A zone scan also counts the rows that the keys of a join remove. */
	if (total->has_zones)
		return node->inputs == NIL && 2 * total->zones_scanned >= total->zones_total;

	/* Lookups in a loop add up to many rows without being a scan of the table. */
	if (!IsA(node->plan, SeqScan) && total->sfopt_name == NULL &&
		(!(IsA(node->plan, IndexScan) || IsA(node->plan, BitmapHeapScan)) || !bms_is_empty(node->plan->extParam)))
		return false;
	return 2 * node->input_rows >= sfopt_table_rows(table);
}

/* InvalidOid if sampling the table would tell the caller more than a query could. */
static Oid
find_target(Relation table, List *quals)
{
	Oid whole = sfopt_whole_table(RelationGetRelid(table));
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) quals, 1, &columns);
	if (check_enable_rls(whole, InvalidOid, true) == RLS_ENABLED || check_enable_rls(RelationGetRelid(table), InvalidOid, true) == RLS_ENABLED)
		return InvalidOid;
	return sfopt_may_select(whole, NULL) ? whole : sfopt_may_select(RelationGetRelid(table), columns) ? RelationGetRelid(table) :
																										InvalidOid;
}

/* An index alone is the smaller change, so a key that prunes as the table lies comes first. */
static const SfoptCandidate *
choose_candidate(const WastefulScan *scan)
{
	const SfoptCandidate *fewest_zones = NULL;
	const SfoptCandidate *fewest_rows = NULL;
	ListCell *cell;

	foreach(cell, sfopt_find_candidates(scan->table, scan->quals, scan->node->total.output_rows / Max(scan->node->input_rows, 1)))
	{
		const SfoptCandidate *candidate = lfirst(cell);

		if (candidate->zones <= (fewest_zones != NULL ? fewest_zones->zones : PRUNED_WELL))
			fewest_zones = candidate;
		if (candidate->rows <= (fewest_rows != NULL ? fewest_rows->rows : PRUNED_WELL))
			fewest_rows = candidate;
	}
	return fewest_zones != NULL ? fewest_zones : fewest_rows;
}

/* The partitions of a table tend to need the same. */
static List *
add_once(List *list, const WastefulScan *scan, SfoptAdvice advice, const char *remedy, const char *statement)
{
	ListCell *cell;

	advice.remedy = remedy;
	advice.statement = statement;
	foreach(cell, list)
	{
		const SfoptAdvice *other = lfirst(cell);

		if (equal(other->tables, advice.tables) && strcmp(other->remedy, remedy) == 0 &&
			(statement == NULL || other->statement == NULL || strcmp(other->statement, statement) == 0))
			return list;
	}
	return sfopt_add_advice(list, scan->profile, advice);
}

static List *
advise_key(List *list, const WastefulScan *scan, SfoptAdvice advice, const SfoptCandidate *candidate)
{
	Oid oid = RelationGetRelid(scan->table);
	const char *target = sfopt_relation_name(scan->target);
	char *sql = deparse_expression((Node *) candidate->key, deparse_context_for(RelationGetRelationName(scan->table), oid), false, false);
	char *item = IsA(candidate->key, Var) ? get_attname(oid, ((Var *) candidate->key)->varattno, false) : sql;
	const SfoptClusterKey *wanted = sfopt_make_key(scan->table, list_make1(candidate->key));
	const SfoptClusterKey *present = sfopt_stored_key(scan->table);

	advice.evidence = psprintf("%s As the table lies, a zone map on %s leaves about %.0f%% of it to read.", advice.evidence, sql, 100 * candidate->zones);
	if (candidate->zones <= PRUNED_WELL && !OidIsValid(wanted->index))
		return add_once(list, scan, advice, "Create a zone map.",
						psprintf(IsA(candidate->key, Var) ? "CREATE INDEX ON %s USING zonemap (%s);" : "CREATE INDEX ON %s USING zonemap ((%s));", target, sql));
	if (candidate->zones <= PRUNED_WELL && !scan->node->total.has_zones)
		return add_once(list, scan, advice, "The plan does not use the zone map. Check that sfopt is on, and update the table's bounds and statistics.",
						psprintf("VACUUM ANALYZE %s;", target));
	if (present != NULL && !equal(sfopt_strip_relabel(linitial(present->exprs)), candidate->key))
		return add_once(list, scan, advice, "The table is clustered by another key. Change that only if this filter matters more, or use a B-tree.", NULL);
	if (present == NULL)
		list = add_once(list, scan, advice, "Set a clustering key, which also creates its zone map.",
						psprintf("SELECT sfopt.set_clustering_key(%s, ARRAY[%s]);", quote_literal_cstr(target), quote_literal_cstr(item)));
	return add_once(list, scan, advice, "Bring the table into the order of its clustering key.", psprintf("CALL sfopt.recluster(%s);", quote_literal_cstr(target)));
}

static List *
advise_scan(List *list, WastefulScan *scan)
{
	const SfoptProfileNode *node = scan->node;
	const SfoptCandidate *candidate;
	SfoptAdvice advice = {
		.pattern = "wasteful scan",
		.node = node,
		.tables = sfopt_add_table_name(NIL, RelationGetRelid(scan->table)),
		.reason = "a filter discards most of what is read",
		.evidence = psprintf("%s read %s and kept %.0f of %.0f rows.", sfopt_describe_operator(node),
							 sfopt_describe_size((double) (node->own.pages_hit + node->own.pages_read) * BLCKSZ), node->total.output_rows, node->input_rows),
	};

	if (scan->table->rd_rel->relkind != RELKIND_RELATION || scan->table->rd_tableam != GetHeapamTableAmRoutine() || IsSystemRelation(scan->table) ||
		RelationGetNumberOfBlocks(scan->table) < MIN_PAGES)
		return list;
	scan->quals = copyObject(node->plan->qual);
	ChangeVarNodes((Node *) scan->quals, (int) ((const Scan *) node->plan)->scanrelid, 1, 0);
	scan->target = find_target(scan->table, scan->quals);
	if (!OidIsValid(scan->target))
		return list;
	candidate = choose_candidate(scan);
	if (candidate != NULL)
		return advise_key(list, scan, advice, candidate);
	return add_once(list, scan, advice, "No zone map can serve the conditions that discard the rows. Compare a column with a value, "
										"or use an index of another kind, such as pg_trgm's for a pattern that starts with a wildcard.",
					NULL);
}

List *
sfopt_advise_on_scans(const SfoptProfile *profile)
{
	List *list = NIL;
	ListCell *cell;

	/* Such a transaction reads every zone. */
	if (IsolationIsSerializable())
		return NIL;
	foreach(cell, profile->nodes)
	{
		WastefulScan scan = {.profile = profile, .node = lfirst(cell)};
		Oid table = sfopt_scanned_table(profile, scan.node->plan);

		if (!OidIsValid(table) || !reads_most_and_keeps_little(scan.node, table))
			continue;
		scan.table = table_open(table, AccessShareLock);
		list = advise_scan(list, &scan);
		table_close(scan.table, NoLock);
	}
	return list;
}
