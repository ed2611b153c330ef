/*
 * findings.c
 *	  What the matchers have to say about a query, for sfopt.advise().
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "hot.h"
#include "planner/findings.h"

List **sfopt_findings SFOPT_HOT_DATA = NULL;

/* Adds the tables that an entry reads. */
static List *
add_tables(List *names, const RangeTblEntry *rte)
{
	const char *name = rte->rtekind == RTE_RELATION ? get_rel_name(rte->relid) : rte->ctename;
	ListCell *cell;

	if (rte->rtekind == RTE_SUBQUERY && rte->subquery != NULL)
	{
		foreach(cell, rte->subquery->rtable)
			names = add_tables(names, lfirst(cell));
	}
	return name != NULL && rte->relkind != RELKIND_VIEW ? list_append_unique(names, makeString(pstrdup(name))) : names;
}

static void
add_finding(SfoptFinding finding, List *entries)
{
	ListCell *cell;

	foreach(cell, entries)
		finding.tables = add_tables(finding.tables, lfirst(cell));
	*sfopt_findings = lappend(*sfopt_findings, memcpy(palloc(sizeof(finding)), &finding, sizeof(finding)));
}

void
sfopt_note_offer(const PlannerInfo *root, const RelOptInfo *rel, const char *pattern, SfoptReason reason)
{
	const Bitmapset *relids = IS_SIMPLE_REL(rel) ? rel->relids : root->all_baserels;
	List *entries = NIL;

	if (sfopt_findings == NULL)
		return;
	for (int i = -1; (i = bms_next_member(relids, i)) >= 0;)
		entries = lappend(entries, planner_rt_fetch(i, root));
	add_finding((SfoptFinding){.pattern = pattern, .reason = reason, .rel = rel}, entries);
}

void
sfopt_note_rewrite(const Query *query, const char *pattern, SfoptReason reason)
{
	if (sfopt_findings != NULL)
		add_finding((SfoptFinding){.pattern = pattern, .reason = reason, .used = reason == NULL}, query->rtable);
}

void
sfopt_note_use(const RelOptInfo *rel)
{
	ListCell *cell;

	if (sfopt_findings == NULL)
		return;
	foreach(cell, *sfopt_findings)
	{
		SfoptFinding *finding = lfirst(cell);

		finding->used |= finding->rel == rel && finding->reason == NULL;
	}
}
