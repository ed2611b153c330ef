/*
 * grouping.c
 *	  What the rows have in common that GROUP BY, DISTINCT or a window brings together.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "materialize/grouping.h"

/* Do values that are equal also look alike? */
bool
sfopt_survives_grouping(Node *expr)
{
	TypeCacheEntry *type = lookup_type_cache(exprType(expr), TYPECACHE_BTREE_OPFAMILY);
	Oid proof = get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype, BTEQUALIMAGE_PROC);

	if (type->btree_opintype == NUMERICOID || type->btree_opintype == BPCHAROID)
		return exprTypmod(expr) >= 0 && (type->btree_opintype == NUMERICOID || get_collation_isdeterministic(exprCollation(expr)));
	return OidIsValid(proof) && DatumGetBool(OidFunctionCall1Coll(proof, exprCollation(expr), ObjectIdGetDatum(type->btree_opintype)));
}

/* Can an expression differ between rows that are equal in the keys? */
bool
sfopt_varies(Node *node, List *keys)
{
	if (node == NULL || (list_member(keys, node) && sfopt_survives_grouping(node)))
		return false;
	return IsA(node, Var) || expression_tree_walker(node, sfopt_varies, keys);
}

/* For each way in which a query brings rows together, the list of expressions in which they are equal. */
List *
sfopt_find_groupings(const Query *query)
{
	List *groupings = list_make2(query->groupClause, query->distinctClause);
	List *all = NIL;
	ListCell *grouping;
	ListCell *cell;

	foreach(cell, query->windowClause)
		groupings = lappend(groupings, lfirst_node(WindowClause, cell)->partitionClause);
	foreach(grouping, groupings)
	{
		List *keys = NIL;

		foreach(cell, (List *) lfirst(grouping))
		{
			Node *key = get_sortgroupclause_expr(lfirst(cell), query->targetList);

			if (lfirst_node(SortGroupClause, cell)->eqop == lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR)->eq_opr)
				keys = lappend(keys, key);
		}
		if (lfirst(grouping) != NIL)
			all = lappend(all, keys);
	}
	return all;
}

bool
sfopt_combines_rows(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->havingQual != NULL || query->hasWindowFuncs || query->distinctClause != NIL;
}
