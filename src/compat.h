/*
 * compat.h
 *	  Every difference between the supported server versions.
 *
 * Callers use the newest API, and older servers get a shim.
 */
#ifndef SFOPT_COMPAT_H
#define SFOPT_COMPAT_H

#if PG_VERSION_NUM < 150004 || PG_VERSION_NUM >= 190000
#error "sfopt supports PostgreSQL 15.4 to 18"
#endif

#if !defined(HAVE_INT128) || SIZEOF_VOID_P != 8
#error "sfopt needs a 64-bit platform with 128-bit integers"
#endif

#include "catalog/pg_proc.h"
#include "commands/explain.h"
#include "commands/vacuum.h"
#include "nodes/pathnodes.h"
#include "optimizer/pathnode.h"
#include "parser/parse_relation.h"
#include "optimizer/optimizer.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/guc_tables.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

/*
 * 16 moved the varlena macros, merged the ACL checks, renamed a few things,
 * drops redundant group keys, and lets an index of pages allow HOT updates.
 */
#if PG_VERSION_NUM >= 160000
#include "rewrite/rewriteManip.h"
#include "varatt.h"
#define sfopt_check_permissions(plan) ExecCheckPermissions((plan)->rtable, (plan)->permInfos, true)
#define sfopt_has_permissions(plan) ExecCheckPermissions((plan)->rtable, (plan)->permInfos, false)
#define sfopt_take_range_table(plan, query) ((plan)->rtable = (query)->rtable, (plan)->permInfos = (query)->rteperminfos)
#define sfopt_find_setting(name) find_option(name, false, false, ERROR)
#define sfopt_counted_table(status) ((status)->id)
#define sfopt_insert_index_entries(indexes, slot, estate) \
	ExecInsertIndexTuples(indexes, slot, estate, false, false, NULL, NIL, false)
#define sfopt_flatten_join_aliases(query, node) flatten_join_alias_vars(NULL, query, node)
#define sfopt_note_reduced_join(query, index, still_nullable) \
	sfopt_unmark_columns(query, bms_make_singleton(index), still_nullable)
#define sfopt_allow_hot_updates(method) ((method)->amsummarizing = true)
#define sfopt_group_clause(root) ((root)->processed_groupClause)
#define sfopt_tuples_returned(status) ((status)->counts.tuples_returned)
#define sfopt_locator(relation) ((relation)->rd_locator)

/* 16 also keeps privileges beside the range table, and marks the columns that an outer join can make NULL. */
#define sfopt_view_of(rte) ((rte)->relid)
#define sfopt_take_privileges(query, parser) ((query)->rteperminfos = (parser)->p_rteperminfos)
#define sfopt_set_nulled_by(var, join) ((var)->varnullingrels = bms_make_singleton(join))

/* Changes the query's expressions in place, and leaves its nodes and range table entries where they are. */
static inline void
sfopt_unmark_columns(Query *query, const Bitmapset *joins, const Bitmapset *except)
{
	List *exprs = list_make3(query->targetList, query->havingQual, query->jointree);
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		exprs = lappend(exprs, list_make4(rte->joinaliasvars, rte->functions, rte->tablefunc, rte->lateral ? rte->subquery : NULL));
	}
	foreach(cell, pull_vars_of_level((Node *) exprs, 0))
		if (!bms_is_member(lfirst_node(Var, cell)->varno, except))
			lfirst_node(Var, cell)->varnullingrels = bms_difference(lfirst_node(Var, cell)->varnullingrels, joins);
}

static inline void
sfopt_move_privileges(RangeTblEntry *rte, const Query *from, Query *to)
{
	if (rte->perminfoindex == 0)
		return;
	to->rteperminfos = lappend(to->rteperminfos, copyObjectImpl(getRTEPermissionInfo(from->rteperminfos, rte)));
	rte->perminfoindex = list_length(to->rteperminfos);
}
#else
#include "parser/scansup.h"
#include "utils/datetime.h"
#define sfopt_check_permissions(plan) ExecCheckRTPerms((plan)->rtable, true)
#define sfopt_has_permissions(plan) ExecCheckRTPerms((plan)->rtable, false)
#define sfopt_take_range_table(plan, query) ((plan)->rtable = (query)->rtable)
#define sfopt_counted_table(status) ((status)->t_id)
#define sfopt_insert_index_entries(indexes, slot, estate) \
	ExecInsertIndexTuples(indexes, slot, estate, false, false, NULL, NIL)
#define object_ownercheck(classid, oid, role) pg_class_ownercheck(oid, role)
#define ItemPointerGetDatum(pointer) PointerGetDatum(pointer)
#define sfopt_flatten_join_aliases(query, node) flatten_join_alias_vars(query, node)
#define sfopt_note_reduced_join(query, index, still_nullable) ((void) 0)
#define sfopt_allow_hot_updates(method) ((void) 0)
#define ExecAggCopyTransValue ExecAggTransReparent
#define object_aclcheck(classid, oid, role, mode) pg_proc_aclcheck(oid, role, mode)
#define tuplesort_getdatum(sort, forward, copy, value, isnull, abbreviation) \
	tuplesort_getdatum(sort, forward, value, isnull, abbreviation)
#define sfopt_group_clause(root) ((root)->parse->groupClause)
#define sfopt_tuples_returned(status) ((status)->t_counts.t_tuples_returned)
#define sfopt_locator(relation) ((relation)->rd_node)
#define sfopt_set_nulled_by(var, join) ((void) 0)
#define sfopt_move_privileges(rte, from, to) ((void) 0)
#define sfopt_take_privileges(query, parser) ((void) 0)

/* The setting must exist. */
static inline struct config_generic *
sfopt_find_setting(const char *name)
{
	struct config_generic **setting = get_guc_variables();

	while (strcmp((*setting)->name, name) != 0)
		setting++;
	return *setting;
}

/* The name must be valid. */
static inline pg_tz *
DecodeTimezoneNameToTz(const char *name)
{
	pg_tz *zone;
	int offset;
	int kind = DecodeTimezoneAbbrev(0, downcase_truncate_identifier(name, (int) strlen(name), false), &offset, &zone);

	if (kind == TZ || kind == DTZ)
		return pg_tzset_offset(-offset);
	return kind == DYNTZ ? zone : pg_tzset(name);
}

/* An expanded view is the first entry of its own query. */
static inline Oid
sfopt_view_of(const RangeTblEntry *rte)
{
	const RangeTblEntry *first = rte->subquery->rtable != NIL ? linitial(rte->subquery->rtable) : NULL;

	return first != NULL && first->relkind == RELKIND_VIEW && !first->inFromCl ? first->relid : InvalidOid;
}
#endif

/*
 * 17 added read streams, dropped old_snapshot_threshold, moved a window's run
 * condition from its clause to its path, and lets a CTE scan keep an order.
 */
#if PG_VERSION_NUM >= 170000
#include "storage/read_stream.h"
#define sfopt_check_retval(queries, type, columns, ...) check_sql_fn_retval(queries, type, columns, PROKIND_FUNCTION, __VA_ARGS__)
#define OldSnapshotThresholdActive() false
#define TestForOldSnapshot(snapshot, relation, page) ((void) 0)
#define sfopt_run_condition(path) ((path)->runCondition)
#else
#define sfopt_check_retval check_sql_fn_retval
#define sfopt_run_condition(path) ((path)->winclause->runCondition)
#define create_ctescan_path(root, rel, pathkeys, required_outer) create_ctescan_path(root, rel, required_outer)

#define READ_STREAM_DEFAULT 0

/* Without streams, read-ahead is left to the kernel. */
typedef struct ReadStream ReadStream;
typedef BlockNumber (*ReadStreamBlockNumberCB)(ReadStream *, void *, void *);
struct ReadStream
{
	BufferAccessStrategy strategy;
	Relation relation;
	ForkNumber fork;
	ReadStreamBlockNumberCB callback;
	void *arg;
	uint64 per_buffer;
};

static inline ReadStream *
read_stream_begin_relation(int flags, BufferAccessStrategy strategy, Relation relation,
						   ForkNumber fork, ReadStreamBlockNumberCB callback, void *arg,
						   size_t per_buffer_size)
{
	ReadStream *stream = palloc(sizeof(ReadStream));

	Assert(per_buffer_size <= sizeof(stream->per_buffer));
	*stream = (ReadStream){strategy, relation, fork, callback, arg, 0};
	return stream;
}

static inline Buffer
read_stream_next_buffer(ReadStream *stream, void **per_buffer)
{
	BlockNumber block = stream->callback(stream, stream->arg, &stream->per_buffer);

	if (block == InvalidBlockNumber)
		return InvalidBuffer;
	*per_buffer = &stream->per_buffer;
	return ReadBufferExtended(stream->relation, stream->fork, block, RBM_NORMAL,
							  stream->strategy);
}

#define read_stream_reset(stream) ((void) 0)
#define read_stream_end(stream) pfree(stream)
#endif

/*
 * 18 split explain.h, puts groups in the range table, counts disabled nodes
 * apart from a path's cost, and changed a few functions and fields.
 */
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#include "rewrite/rewriteHandler.h"
#define sfopt_marks_grouped_keys(root) ((root)->group_rtindex > 0)
#define sfopt_unmark_grouped_keys(root, exprs) \
	((List *) remove_nulling_relids((Node *) (exprs), bms_make_singleton((root)->group_rtindex), NULL))
#define sfopt_collation_is_c(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#define sfopt_executor_run(query) ExecutorRun(query, ForwardScanDirection, 0)
#define SFOPT_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define SFOPT_EXECUTOR_RUN_ARGUMENTS query, direction, count
#define sfopt_form_minimal_tuple(descriptor, values, nulls) heap_form_minimal_tuple(descriptor, values, nulls, 0)
#define sfopt_cast_function_result(queries, type, columns) sfopt_check_retval(queries, type, columns, false)
#define sfopt_vacuum_delay_point() vacuum_delay_point(false)
#define sfopt_expand_entry(rte, index, names, vars) expandRTE(rte, index, 0, VAR_RETURNING_DEFAULT, -1, true, names, vars)
#define sfopt_flatten_group_exprs(query, expr) flatten_group_exprs(NULL, query, expr)
#define sfopt_forget_groups(query) ((query)->rtable = (query)->hasGroupRTE ? list_delete_last((query)->rtable) : (query)->rtable, (query)->hasGroupRTE = false)
#define sfopt_has_valid_not_null(desc, i) (TupleDescCompactAttr(desc, i)->attnullability == ATTNULLABLE_VALID)
#define sfopt_set_reverse_sort(clause, descending) ((clause)->reverse_sort = (descending))
#define sfopt_is_descending(pathkey) ((pathkey)->pk_cmptype == COMPARE_GT)
#define sfopt_explained_relations(es) ((es)->rtable_size)
#define sfopt_index_beginscan(table, index, snapshot, nkeys) index_beginscan(table, index, snapshot, NULL, nkeys, 0)
#define sfopt_disabled_nodes(path) ((path)->disabled_nodes)
#define sfopt_set_disabled_nodes(path, count) ((path)->disabled_nodes = (count))
#else
#define sfopt_marks_grouped_keys(root) false
#define sfopt_unmark_grouped_keys(root, exprs) (exprs)
#define sfopt_collation_is_c(collation) lc_collate_is_c(collation)
#define sfopt_executor_run(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#define SFOPT_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define SFOPT_EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#define sfopt_form_minimal_tuple heap_form_minimal_tuple
#define sfopt_cast_function_result(queries, type, columns) sfopt_check_retval(queries, type, columns, false, NULL)
#define sfopt_vacuum_delay_point() vacuum_delay_point()
#define expand_generated_columns_in_expr(expr, table, index) (expr)
#define get_op_index_interpretation get_op_btree_interpretation
#define sfopt_expand_entry(rte, index, names, vars) expandRTE(rte, index, 0, -1, true, names, vars)
#define sfopt_flatten_group_exprs(query, expr) (expr)
#define sfopt_forget_groups(query) ((void) 0)
#define sfopt_has_valid_not_null(desc, i) (TupleDescAttr(desc, i)->attnotnull)
#define sfopt_set_reverse_sort(clause, descending) ((void) 0)
#define sfopt_is_descending(pathkey) ((pathkey)->pk_strategy == BTGreaterStrategyNumber)
#define sfopt_explained_relations(es) list_length((es)->rtable)
#define sfopt_index_beginscan(table, index, snapshot, nkeys) index_beginscan(table, index, snapshot, nkeys, 0)
#define sfopt_disabled_nodes(path) 0
#define sfopt_set_disabled_nodes(path, count) ((void) 0)
#endif

#endif
