/*
 * prune_join.c
 *	  SfoptPruneJoin, which returns the rows up to a given rank within each key.
 *
 * The grouper sees (keys, sort keys, row).  For a heap the row is an address,
 * and only the winners are read in full afterwards.  For other input it is the
 * output columns, packed into one value.
 *
 * With ties kept, the table learns only which sort keys win.  Each row that
 * might be among them is logged, and the log is checked against the table when
 * that is complete.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "batch/expr.h"
#include "dedup/dedup.h"
#include "dedup/fetch.h"
#include "dedup/ranking.h"
#include "dedup/sieve.h"

typedef struct PruneJoin
{
	SfoptNode node;
	SfoptGroupClient client;
	SfoptRanking *ranking; /* NULL if the bound turned out too high to prune by */
	int *order_columns;
	int row_column; /* in the grouper's batches */
	SfoptBatch grouped;
	SfoptStore *log;
	SfoptSieve *sieve;
	bool skips_first_table;

	/* For each scan column, its column of the child, or -1 for the rank. */
	int *sources;
	Bitmapset *output_columns;
	SfoptRecordFormat *payload;

	/* Walking the table. */
	uint32 next_group;
	int next_place;

	SfoptFetch *fetch;
	const SfoptBatch *output;
	int next_output;
	Datum ranks[SFOPT_BATCH_ROWS];
} PruneJoin;

#define join_of(client_pointer) ((PruneJoin *) ((char *) (client_pointer) -offsetof(PruneJoin, client)))

static void
begin_input(SfoptNode *node)
{
	PruneJoin *join = (PruneJoin *) node;

	join->sieve = sfopt_sieve_create(node, join->ranking, node->memory_limit / 8);
	join->skips_first_table = join->sieve != NULL && node->exchange != NULL;
}

static const SfoptBatch *
transform(SfoptNode *node, const SfoptBatch *input)
{
	PruneJoin *join = (PruneJoin *) node;
	SfoptColumn *columns = join->grouped.columns;
	SfoptSelection rows = sfopt_all_rows(input->nrows);
	uint16 storage[SFOPT_BATCH_ROWS];

	for (int i = 0; i < node->nkeys; i++)
		columns[i] = input->columns[node->key_columns[i]];
	for (int i = 0; i < join->ranking->nkeys; i++)
		columns[node->nkeys + i] = sfopt_ranking_prepare_key(&join->ranking->keys[i], input->columns[join->order_columns[i]], input->nrows);

	if (join->sieve != NULL)
		rows = sfopt_sieve_apply(join->sieve, columns[0], columns[1], input->nrows, storage);
	if (join->ranking->has_addresses)
		columns[join->row_column] = (SfoptColumn){sfopt_source_addresses(node->source), sfopt_no_nulls};
	for (int i = 0; rows.count < input->nrows && i < join->row_column + join->ranking->has_addresses; i++)
		columns[i] = sfopt_gather_column(columns[i], rows);

	if (!join->ranking->has_addresses)
	{
		char **records = palloc(rows.count * sizeof(char *));

		sfopt_records_pack(join->payload, input->columns, rows, records);
		columns[join->row_column] = (SfoptColumn){(const Datum *) records, sfopt_no_nulls};
	}
	join->grouped.nrows = rows.count;
	return &join->grouped;
}

/* A worker's first table only thins out rows on their way to the partitions.  The sieve may do that well enough. */
static void
add(SfoptNode *node, const SfoptBatch *batch)
{
	PruneJoin *join = (PruneJoin *) node;

	if (batch->nrows == 0)
		return;
	join->skips_first_table = join->skips_first_table && sfopt_sieve_leaves_few_losers(join->sieve);
	if (join->skips_first_table)
		sfopt_grouper_export(node->grouper, SFOPT_ROWS, batch->columns, batch->nrows, sfopt_all_rows(batch->nrows));
	else
		sfopt_grouper_add(node->grouper, batch);
}

static void
absorb(SfoptGroupClient *client, SfoptContent content, const SfoptBatch *batch, SfoptSelection rows, char **states)
{
	PruneJoin *join = join_of(client);
	SfoptNode *node = &join->node;
	uint16 storage[SFOPT_BATCH_ROWS];
	SfoptSelection placed = sfopt_ranking_add(join->ranking, batch->columns + node->nkeys, rows, states,
											  node->grouper->table->value_memory, storage);

	if (!join->ranking->keeps_ties)
		return;
	if (join->log == NULL)
		join->log = sfopt_store_create(&(SfoptStoreOptions){
			.parent = node->grouper->memory,
			.usage = &node->usage,
			.scratch = node->scratch,
			.formats = {client->formats[SFOPT_ROWS]},
			.budget = node->memory_limit / 8,
			.max_partitions = 1,
		});
	sfopt_store_put(join->log, 0, batch->columns, placed, NULL);
}

static void
forget_table(SfoptGroupClient *client)
{
	PruneJoin *join = join_of(client);

	if (join->log != NULL)
		sfopt_store_destroy(join->log);
	join->log = NULL;
}

static void
begin_winners(PruneJoin *join)
{
	SfoptTable *table = join->node.grouper->table;

	join->next_group = 0;
	join->next_place = 0;
	if (join->log == NULL)
		return;
	for (uint32 group = 0; group < table->ngroups; group++)
		sfopt_ranking_number(join->ranking, sfopt_table_state(table, group));
	sfopt_store_seal(join->log);
	sfopt_store_open(join->log, 0);
}

static const SfoptBatch *
next_logged_winners(PruneJoin *join, SfoptSelection *winners)
{
	const SfoptBatch *batch = sfopt_store_next(join->log, NULL);
	uint16 *rows = palloc(SFOPT_BATCH_ROWS * sizeof(uint16));
	char *states[SFOPT_BATCH_ROWS];
	int count = 0;

	if (batch == NULL)
		return NULL;
	sfopt_table_lookup(join->node.grouper->table, batch->columns, batch->nrows, states, rows);
	for (int row = 0; row < batch->nrows; row++)
	{
		join->ranks[count] = sfopt_ranking_find(join->ranking, states[row], batch->columns + join->node.nkeys, row);
		rows[count] = row;
		count += join->ranks[count] != 0;
	}
	*winners = (SfoptSelection){count, rows};
	return batch;
}

static void
make_sort_key_columns(PruneJoin *join, SfoptPlace **places, int count)
{
	for (int key = 0; key < join->ranking->nkeys; key++)
	{
		Datum *values = palloc(count * sizeof(Datum));
		bool *nulls = palloc(count);

		for (int i = 0; i < count; i++)
		{
			values[i] = places[i]->keys[key];
			nulls[i] = (places[i]->nulls >> key) & 1;
		}
		join->grouped.columns[join->node.nkeys + key] = (SfoptColumn){values, nulls};
	}
}

/*
 * The next batch in which to find winners of the table, or NULL at its end.
 * Their ranks are left in join->ranks.  Without with_keys, only the row column
 * need be set.
 */
static const SfoptBatch *
next_winners(PruneJoin *join, bool with_keys, SfoptSelection *winners)
{
	SfoptNode *node = &join->node;
	SfoptTable *table = node->grouper->table;
	SfoptPlace *places[SFOPT_BATCH_ROWS];
	uint32 groups[SFOPT_BATCH_ROWS];
	Datum *rows;
	int count = 0;

	if (join->log != NULL)
		return next_logged_winners(join, winners);

	sfopt_scratch_release(node->scratch);
	rows = palloc(node->scratch->row_limit * sizeof(Datum));
	while (count < node->scratch->row_limit && join->next_group < table->ngroups)
	{
		SfoptPlace *place = sfopt_ranking_place(join->ranking, sfopt_table_state(table, join->next_group), join->next_place++);

		if (place != NULL)
		{
			places[count] = place;
			groups[count] = join->next_group;
			rows[count] = place->row;
			join->ranks[count++] = join->next_place;
		}
		if (place == NULL || join->next_place == join->ranking->limit)
		{
			join->next_group++;
			join->next_place = 0;
		}
	}

	if (with_keys)
	{
		sfopt_grouper_key_columns(node->grouper, groups, count, join->grouped.columns);
		make_sort_key_columns(join, places, count);
	}
	join->grouped.columns[join->row_column] = (SfoptColumn){rows, sfopt_no_nulls};
	join->grouped.nrows = count;
	*winners = sfopt_all_rows(count);
	return count > 0 ? &join->grouped : NULL;
}

/* A table's winners are all that a later pass needs to see of its input. */
static void
export_table(SfoptGroupClient *client)
{
	PruneJoin *join = join_of(client);
	const SfoptBatch *batch;
	SfoptSelection winners;

	begin_winners(join);
	while ((batch = next_winners(join, true, &winners)) != NULL)
		sfopt_grouper_export(join->node.grouper, SFOPT_ROWS, batch->columns, batch->nrows, winners);
}

/* Gets the row column of some winners, from whichever table is next.  Returns 0 at the end. */
static int
next_winning_rows(PruneJoin *join, Datum *rows)
{
	for (;;)
	{
		SfoptSelection winners;
		const SfoptBatch *batch = next_winners(join, false, &winners);

		if (batch == NULL)
		{
			if (!sfopt_grouper_next_table(join->node.grouper))
				return 0;
			begin_winners(join);
		}
		else if (winners.count > 0)
		{
			for (int i = 0; i < winners.count; i++)
				rows[i] = batch->columns[join->row_column].values[winners.rows[i]];
			return winners.count;
		}
	}
}

static void
begin_output(SfoptNode *node)
{
	PruneJoin *join = (PruneJoin *) node;

	if (join->sieve != NULL)
		sfopt_sieve_destroy(join->sieve);
	join->sieve = NULL;
	if (join->ranking != NULL)
		begin_winners(join);
}

static const SfoptBatch *
next_output_batch(PruneJoin *join)
{
	Datum rows[SFOPT_BATCH_ROWS];
	int count;

	if (join->ranking == NULL)
		return sfopt_source_next(join->node.source, join->output_columns);
	if (!join->ranking->has_addresses)
	{
		count = next_winning_rows(join, rows);
		return count > 0 ? sfopt_records_unpack(join->payload, (char **) rows, count) : NULL;
	}

	if (join->fetch == NULL)
	{
		join->fetch = sfopt_fetch_create(&join->node, join->node.memory_limit / 8);
		while ((count = next_winning_rows(join, rows)) > 0)
			sfopt_fetch_add(join->fetch, rows, join->ranks, count);
	}
	return sfopt_fetch_next(join->fetch, join->output_columns, join->ranks);
}

static bool
next_output(SfoptNode *node, TupleTableSlot *slot)
{
	PruneJoin *join = (PruneJoin *) node;
	int row;

	if (join->output == NULL || join->next_output == join->output->nrows)
	{
		join->output = next_output_batch(join);
		join->next_output = 0;
		if (join->output == NULL)
			return false;
	}

	row = join->next_output++;
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		SfoptColumn column = join->sources[i] < 0 ? (SfoptColumn){join->ranks, sfopt_no_nulls} :
													join->output->columns[join->sources[i]];

		slot->tts_values[i] = column.values[row];
		slot->tts_isnull[i] = column.nulls[row];
	}
	return true;
}

static void
end_output(SfoptNode *node)
{
	PruneJoin *join = (PruneJoin *) node;

	if (join->fetch != NULL)
		sfopt_fetch_destroy(join->fetch);
	join->fetch = NULL;
	join->output = NULL;
}

/* The highest rank wanted, or zero if there is none to prune by. */
static int
evaluate_limit(SfoptNode *node)
{
	Expr *bound = linitial(sfopt_node_plan(node)->custom_exprs);
	bool exclusive = boolVal(sfopt_node_private(node, SFOPT_PRUNE_EXCLUSIVE));
	bool isnull;
	Datum value;
	int64 number;

	/* A generic plan can be explained without values for its parameters. */
	if (!IsA(bound, Const) && (node->css.ss.ps.state->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY))
		return 0;
	value = ExecEvalExpr(ExecInitExpr(bound, NULL), node->scratch->econtext, &isnull);
	number = isnull ? PG_INT64_MAX : sfopt_ordinal(sfopt_ordinal_kind(exprType((Node *) bound)), value);
	return number > SFOPT_MAX_RANK + exclusive ? 0 : (int) Max(1, Max(1, number) - exclusive);
}

static void
prepare_output(PruneJoin *join)
{
	SfoptNode *node = &join->node;
	List *scan_tlist = sfopt_node_plan(node)->custom_scan_tlist;
	ListCell *cell;

	join->sources = palloc(list_length(scan_tlist) * sizeof(int));
	foreach(cell, scan_tlist)
	{
		Expr *expr = lfirst_node(TargetEntry, cell)->expr;
		int source = IsA(expr, Var) ? ((Var *) expr)->varattno - 1 : -1;

		join->sources[foreach_current_index(cell)] = source;
		if (source >= 0)
			join->output_columns = bms_add_member(join->output_columns, source);
		else
			sfopt_check_execute(castNode(FuncExpr, expr)->funcid, GetUserId());
	}

	if (boolVal(sfopt_node_private(node, SFOPT_PRUNE_COMPUTES_LOSERS)))
		node->input_columns = sfopt_source_computed_columns(node->source, node->input_columns);
	if (sfopt_source_is_addressable(node->source))
		return;
	node->input_columns = bms_add_members(node->input_columns, join->output_columns);
	join->payload = sfopt_record_format(list_length(outerPlan(sfopt_node_plan(node))->targetlist), true);
	for (int i = -1; (i = bms_next_member(join->output_columns, i)) >= 0;)
		sfopt_record_add_field(join->payload, i, sfopt_node_column_type(node, i));
}

static void
prepare(SfoptNode *node)
{
	PruneJoin *join = (PruneJoin *) node;
	List *order = sfopt_node_private(node, SFOPT_PRIVATE_ORDER);
	int limit = evaluate_limit(node);
	SfoptRecordFormat *format;

	prepare_output(join);
	if (limit == 0)
		return;
	join->ranking = sfopt_ranking_create(node, intVal(sfopt_node_private(node, SFOPT_PRUNE_FUNCTION)), limit, order);
	join->row_column = node->nkeys + join->ranking->nkeys;
	join->grouped.columns = palloc0((join->row_column + 1) * sizeof(SfoptColumn));
	join->order_columns = palloc(join->ranking->nkeys * sizeof(int));

	format = sfopt_node_key_format(node, join->row_column + 1);
	for (int i = 0; i < join->ranking->nkeys; i++)
	{
		int column = sfopt_node_column(node, list_nth(order, i));

		join->order_columns[i] = column;
		node->input_columns = bms_add_member(node->input_columns, column);
		sfopt_record_add_field(format, node->nkeys + i,
							   join->ranking->keys[i].ordinal != SFOPT_ORDINAL_NONE ? INT8OID : sfopt_node_column_type(node, column));
	}
	sfopt_record_add_field(format, join->row_column, join->ranking->has_addresses ? INT8OID : BYTEAOID);

	/*
	 * High values tend to be the newest, and rows are cheapest when they lose.  As
	 * lower addresses win ties, each run may fill all places anew, so it has to be long beside them.
	 */
	if (join->ranking->has_addresses && join->ranking->nkeys > 0 && join->ranking->keys[0].descending)
		sfopt_source_read_from_end(node->source, limit / 2);

	join->client = (SfoptGroupClient){
		.formats = {format},
		.state_size = sfopt_ranking_state_size(join->ranking),
		.zeroed_size = sfopt_ranking_state_size(join->ranking),
		.prefetches_states = true,
		.absorb = absorb,
		.export_table = export_table,
		.forget_table = forget_table,
	};
	node->client = &join->client;
}

static void
explain(SfoptNode *node, List *context, ExplainState *es)
{
	PruneJoin *join = (PruneJoin *) node;
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, (List *) sfopt_node_private(node, SFOPT_PRIVATE_ORDER))
	{
		SortGroupClause *clause = lfirst(cell);
		bool descending;

		get_equality_op_for_ordering_op(clause->sortop, &descending);
		keys = lappend(keys, psprintf("%s%s%s", sfopt_node_describe_column(node, sfopt_node_column(node, clause), context, es),
									  descending ? " DESC" : "",
									  clause->nulls_first == descending ? "" : descending ? " NULLS LAST" :
																							" NULLS FIRST"));
	}
	if (keys != NIL)
		ExplainPropertyList("Sort Key", keys, es);
	if (join->ranking != NULL)
		ExplainPropertyText("Keep", psprintf("%s <= %d", get_func_name(join->ranking->function), join->ranking->limit), es);
	if (es->analyze && (node->usage.rows_sieved > 0 || es->format != EXPLAIN_FORMAT_TEXT))
		ExplainPropertyInteger("Rows Removed by Sieve", NULL, node->usage.rows_sieved, es);
}

static const SfoptNodeMethods node_methods = {
	.prepare = prepare,
	.begin_input = begin_input,
	.transform = transform,
	.add = add,
	.begin_output = begin_output,
	.next_output = next_output,
	.end_output = end_output,
	.explain = explain,
	.key_label = "Partition Key",
	.reserved_eighths = 2, /* one for the log, one for the sieve and then the second pass */
};

static Node *
create_state(CustomScan *plan)
{
	return sfopt_node_create(sizeof(PruneJoin), &node_methods);
}

const CustomScanMethods sfopt_prune_join_methods = {
	.CustomName = "SfoptPruneJoin",
	.CreateCustomScanState = create_state,
};
