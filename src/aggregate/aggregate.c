/*
 * aggregate.c
 *	  SfoptAggregate, which groups its input and computes aggregates.
 *
 * The grouper sees (keys, columns of the child, codes).  Each pivot's subject is
 * replaced by its code at once, and only the columns that the aggregates still
 * read are filled, so a row that has to wait for its partition is small.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"

#include "aggregate/aggregate.h"
#include "aggregate/compound.h"
#include "aggregate/elements.h"
#include "aggregate/metadata.h"
#include "aggregate/results.h"
#include "aggregate/sets.h"
#include "aggregate/states.h"
#include "kernel/stock.h"
#include "group/node.h"

typedef struct Aggregation
{
	SfoptNode node;
	SfoptGroupClient client;
	SfoptKernelHost host;
	SfoptLayout *layout;
	SfoptResults *results;
	List *compounds;
	int *key_outputs;		 /* for each key, its scan column or -1 */
	SfoptGroupingSets *sets; /* NULL for a plain GROUP BY */
	List *groupings;		 /* the scan columns that call GROUPING(), as TargetEntries */

	int first_code; /* in the grouper's batches */
	SfoptBatch grouped;

	uint32 next_group;
	int copies_done; /* of that group */
} Aggregation;

#define aggregation_of(pointer) ((Aggregation *) ((char *) (pointer) -offsetof(Aggregation, client)))

static const SfoptBatch *
transform(SfoptNode *node, const SfoptBatch *input)
{
	Aggregation *aggregation = (Aggregation *) node;
	SfoptColumn *columns = aggregation->grouped.columns;
	ListCell *item;

	for (int i = 0; i < node->nkeys && node->key_columns[i] >= 0; i++)
		columns[i] = input->columns[node->key_columns[i]];
	memcpy(columns + node->nkeys, input->columns, (aggregation->first_code - node->nkeys) * sizeof(SfoptColumn));
	foreach(item, aggregation->layout->routers)
		columns[aggregation->first_code + foreach_current_index(item)] = sfopt_router_encode(lfirst(item), input);
	aggregation->grouped.nrows = input->nrows;
	return &aggregation->grouped;
}

static void
add_batch(SfoptNode *node, const SfoptBatch *batch)
{
	SfoptGroupingSets *sets = ((Aggregation *) node)->sets;
	SfoptColumn keys[SFOPT_MAX_KEYS];

	if (sets == NULL)
	{
		sfopt_grouper_add(node->grouper, batch);
		return;
	}

	/* An eviction frees the scratch memory, which the batch may point into, so each set gets memory of its own. */
	memcpy(keys, batch->columns, sets->nkeys * sizeof(SfoptColumn));
	for (int i = 0; i < sets->count; i++)
	{
		memcpy(batch->columns, keys, sets->nkeys * sizeof(SfoptColumn));
		sfopt_sets_mask(sets, i, batch->nrows, batch->columns);
		sfopt_scratch_nest(node->scratch);
		sfopt_grouper_add(node->grouper, batch);
		sfopt_scratch_unnest(node->scratch);
	}
}

static void
absorb(SfoptGroupClient *client, SfoptContent content, const SfoptBatch *batch, SfoptSelection rows, char **states)
{
	Aggregation *aggregation = aggregation_of(client);
	int nkeys = aggregation->node.nkeys;
	SfoptBatch input = {batch->nrows, batch->columns + nkeys};

	if (content == SFOPT_STATES)
		sfopt_merge_states(aggregation->layout, batch->columns[nkeys], rows, states);
	else
		sfopt_route_rows(aggregation->layout, &input, batch->columns + aggregation->first_code, rows, states,
						 aggregation->node.grouper->table->ngroups == 1);
}

static void
export_table(SfoptGroupClient *client)
{
	sfopt_export_states(aggregation_of(client)->layout, aggregation_of(client)->node.grouper);
}

static void
shed(SfoptGroupClient *client)
{
	sfopt_shed_state(aggregation_of(client)->layout, sfopt_table_state(aggregation_of(client)->node.grouper->table, 0));
}

static void
forget_table(SfoptGroupClient *client)
{
	sfopt_kernel_host_reset(&aggregation_of(client)->host);
}

static void
begin_output(SfoptNode *node)
{
	Aggregation *aggregation = (Aggregation *) node;

	aggregation->next_group = 0;
	aggregation->copies_done = 0;
	aggregation->host.finish_budget = Max(node->memory_limit / 8, (Size) 64 * 1024);
}

/* Without GROUP BY there is one group, even if no row comes. */
static void
begin_input(SfoptNode *node)
{
	char *state;
	uint16 row;

	((Aggregation *) node)->host.max_slab_size = node->memory_limit / 32;
	if (((Aggregation *) node)->sets != NULL)
		sfopt_sets_add_total(((Aggregation *) node)->sets, node->grouper->table);
	else if (!boolVal(sfopt_node_private(node, SFOPT_AGGREGATE_GROUPED)))
		sfopt_table_lookup(node->grouper->table, NULL, 1, &state, &row);
}

static bool
next_output(SfoptNode *node, TupleTableSlot *slot)
{
	Aggregation *aggregation = (Aggregation *) node;
	SfoptTable *table = node->grouper->table;
	const SfoptGroupingSet *set = NULL;
	uint32 group;
	ListCell *item;

	if (aggregation->next_group == table->ngroups)
	{
		if (!sfopt_grouper_next_table(node->grouper))
			return false;
		aggregation->next_group = 0;
	}
	group = aggregation->next_group;
	if (aggregation->sets != NULL)
		set = sfopt_set_of_group(aggregation->sets, table, group);
	if (set == NULL || ++aggregation->copies_done == set->copies)
	{
		aggregation->next_group++;
		aggregation->copies_done = 0;
	}

	MemoryContextSwitchTo(node->css.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
	sfopt_results_compute(aggregation->results, sfopt_table_state(table, group), slot->tts_values, slot->tts_isnull);
	for (int key = 0; key < node->nkeys; key++)
	{
		int column = aggregation->key_outputs[key];

		if (column >= 0)
			slot->tts_values[column] = sfopt_table_value(table, group, key, &slot->tts_isnull[column]);
	}
	foreach(item, aggregation->groupings)
	{
		const TargetEntry *entry = lfirst(item);

		slot->tts_values[entry->resno - 1] = sfopt_grouping_value(set, (GroupingFunc *) entry->expr);
		slot->tts_isnull[entry->resno - 1] = false;
	}

	/* These come last, as the fraction of a percentile may depend on the keys. */
	node->css.ss.ps.ps_ExprContext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	foreach(item, aggregation->compounds)
	{
		SfoptCompound *compound = lfirst(item);

		compound->compute(compound, sfopt_table_state(table, group), slot->tts_values, slot->tts_isnull);
	}
	return true;
}

/* Returns the call that computes a scan column, or NULL if the keys give that. */
static SfoptCall *
call_for_column(Aggregation *aggregation, TargetEntry *entry)
{
	SfoptNode *node = &aggregation->node;

	if (IsA(entry->expr, Aggref))
	{
		sfopt_check_aggregate((Aggref *) entry->expr);
		return sfopt_keep_elements_read(sfopt_call_create((Aggref *) entry->expr, boolVal(sfopt_node_private(node, SFOPT_AGGREGATE_FIXED_PARAMS))),
										sfopt_node_private(node, SFOPT_AGGREGATE_READS));
	}
	if (IsA(entry->expr, GroupingFunc))
	{
		aggregation->groupings = lappend(aggregation->groupings, entry);
		return NULL;
	}
	for (int key = 0; key < node->nkeys; key++)
	{
		if (node->key_columns[key] == castNode(Var, entry->expr)->varattno - 1)
		{
			aggregation->key_outputs[key] = entry->resno - 1;
			return NULL;
		}
	}

	/* The keys determine this column, as a primary key does. */
	return sfopt_first_call(entry->expr);
}

static void
add_call(Aggregation *aggregation, SfoptCall *call, int column)
{
	SfoptNode *node = &aggregation->node;
	SfoptLayout *layout = aggregation->layout;

	switch (call->form)
	{
		case SFOPT_FORM_SIMPLE:
			sfopt_results_add(aggregation->results, call, column);
			break;
		case SFOPT_FORM_RATIO:
			aggregation->compounds = lappend(aggregation->compounds, sfopt_add_ratio(layout, call, column));
			break;
		case SFOPT_FORM_ARRAY:
			/* A subquery that gives the keys can run only once the query does. */
			if (!node->running && !sfopt_is_constant(call->keys))
				node->prepare_again = true;
			else
				aggregation->compounds = lappend(aggregation->compounds, sfopt_add_pivot_array(layout, call, column));
			break;
		case SFOPT_FORM_CONTINUOUS:
		case SFOPT_FORM_DISCRETE:
		case SFOPT_FORM_MODE:
		case SFOPT_FORM_MEDIAN:
			sfopt_use_thresholds(call, &sfopt_node_plan(node)->scan.plan, column);
			aggregation->compounds = sfopt_add_percentile(aggregation->compounds, layout, call, column);
			break;
	}
}

static void
prepare_results(Aggregation *aggregation)
{
	SfoptNode *node = &aggregation->node;
	List *scan_tlist = sfopt_node_plan(node)->custom_scan_tlist;
	List *calls = NIL;
	List *columns = NIL;
	ListCell *item;
	ListCell *column;

	aggregation->key_outputs = palloc(node->nkeys * sizeof(int));
	for (int key = 0; key < node->nkeys; key++)
		aggregation->key_outputs[key] = -1;
	foreach(item, scan_tlist)
	{
		SfoptCall *call = call_for_column(aggregation, lfirst(item));

		if (call != NULL)
		{
			calls = lappend(calls, call);
			columns = lappend_int(columns, foreach_current_index(item));
		}
	}

	sfopt_find_pivots(calls);
	aggregation->results = sfopt_results_create(aggregation->layout, list_length(scan_tlist));
	forboth(item, calls, column, columns)
		add_call(aggregation, lfirst(item), lfirst_int(column));

	sfopt_layout_finish(aggregation->layout);
	sfopt_results_complete(aggregation->results);
	foreach(item, aggregation->compounds)
		if (((SfoptCompound *) lfirst(item))->parts != NULL)
			sfopt_results_complete(((SfoptCompound *) lfirst(item))->parts);
}

static SfoptRecordFormat *
row_format(Aggregation *aggregation)
{
	SfoptNode *node = &aggregation->node;
	SfoptLayout *layout = aggregation->layout;
	SfoptRecordFormat *format = sfopt_node_key_format(node, aggregation->first_code + list_length(layout->routers));
	ListCell *item;

	for (int i = -1; (i = bms_next_member(layout->columns, i)) >= 0;)
		sfopt_record_add_field(format, node->nkeys + i, sfopt_node_column_type(node, i));
	foreach(item, layout->routers)
		sfopt_record_add_field(format, aggregation->first_code + foreach_current_index(item),
							   sfopt_router_ncodes(lfirst(item)) <= PG_INT16_MAX ? INT2OID : INT4OID);
	return format;
}

static void
prepare(SfoptNode *node)
{
	Aggregation *aggregation = (Aggregation *) node;
	TupleDesc input = ExecGetResultType(outerPlanState(node));
	List *sets = sfopt_node_private(node, SFOPT_AGGREGATE_SETS);
	SfoptRecordFormat *state_format;
	SfoptLayout *layout;
	ListCell *item;

	if (sets != NIL && aggregation->sets == NULL)
	{
		aggregation->sets = sfopt_sets_create(sets);
		sfopt_node_add_number_key(node);
	}
	aggregation->host = (SfoptKernelHost){
		.memory = node->values->ecxt_per_tuple_memory,
		.values = node->values,
		.scratch = node->scratch,
		.usage = &node->usage,
	};
	layout = sfopt_layout_create(&aggregation->host, sfopt_evaluator_create(&node->css.ss.ps, node->scratch, input));
	aggregation->layout = layout;
	aggregation->compounds = aggregation->groupings = NIL;
	prepare_results(aggregation);

	node->input_columns = bms_add_members(node->input_columns, layout->columns);
	foreach(item, layout->routers)
		node->input_columns = sfopt_expr_columns((Node *) ((SfoptRouter *) lfirst(item))->pivot->subject, node->input_columns);
	aggregation->first_code = node->nkeys + input->natts;
	aggregation->grouped.columns = palloc0((aggregation->first_code + list_length(layout->routers)) * sizeof(SfoptColumn));

	state_format = sfopt_node_key_format(node, node->nkeys + 1);
	sfopt_record_add_field(state_format, node->nkeys, BYTEAOID);
	aggregation->client = (SfoptGroupClient){
		.formats = {[SFOPT_ROWS] = row_format(aggregation), [SFOPT_STATES] = state_format},
		.state_size = layout->state_size,
		.zeroed_size = layout->zeroed_size,
		.absorb = absorb,
		.export_table = export_table,
		.shed = shed,
		.forget_table = forget_table,
	};
	node->client = &aggregation->client;
	if (!boolVal(sfopt_node_private(node, SFOPT_AGGREGATE_GROUPED)) && !node->prepare_again)
		sfopt_ask_zone_scans(node, layout);
}

static void
explain(SfoptNode *node, List *context, ExplainState *es)
{
	List *subjects = NIL;
	int ncalls = 0;
	ListCell *item;

	foreach(item, ((Aggregation *) node)->layout->routers)
	{
		const SfoptPivot *pivot = ((SfoptRouter *) lfirst(item))->pivot;

		subjects = lappend(subjects, sfopt_node_describe((Node *) pivot->subject, context, es));
		ncalls += pivot->ncalls;
	}
	if (((Aggregation *) node)->sets != NULL)
		ExplainPropertyInteger("Grouping Sets", NULL, ((Aggregation *) node)->sets->count, es);
	if (subjects != NIL)
		ExplainPropertyList("Pivot Key", subjects, es);
	if (ncalls > 0)
		ExplainPropertyInteger("Pivot Columns", NULL, ncalls, es);
	sfopt_explain_percentiles(((Aggregation *) node)->compounds, es);
}

static const SfoptNodeMethods node_methods = {
	.prepare = prepare,
	.begin_input = begin_input,
	.transform = transform,
	.add = add_batch,
	.begin_output = begin_output,
	.next_output = next_output,
	.explain = explain,
	.key_label = "Group Key",
	.reserved_eighths = 1, /* for finishing one state */
};

static Node *
create_state(CustomScan *plan)
{
	return sfopt_node_create(sizeof(Aggregation), &node_methods);
}

const CustomScanMethods sfopt_aggregate_methods = {
	.CustomName = "SfoptAggregate",
	.CreateCustomScanState = create_state,
};
