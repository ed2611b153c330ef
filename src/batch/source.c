/*
 * source.c
 *	  Reading any plan as a stream of batches.
 *
 * An SfoptHeapScan makes batches itself.  An Append is only asked which child
 * comes next, which keeps its run-time pruning and its sharing of children
 * among workers.  Any other node is read row by row.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"

#include "batch/heap_scan.h"
#include "batch/source.h"

/* Rows read one by one are copied into a buffer small enough to stay in cache. */
#define ROW_BUFFER_VALUES 32768
#define ROW_BUFFER_BYTES (256 * 1024)

typedef struct Table
{
	SfoptHeapScan *scan;
	uint64 first_page; /* when the tables are laid end to end */
} Table;

/* Where one column of a row-by-row input is collected. */
typedef struct RowColumn
{
	int position;
	int origin; /* its position in the slots that are read */
	int16 length;
	Datum *values;
	bool *nulls;
} RowColumn;

struct SfoptSource
{
	PlanState *plan;
	SfoptScratch *scratch;
	SfoptBatch batch;
	const SfoptAddress *addresses;

	bool addressable;
	int ntables;
	Table *tables; /* by range table index */
	const SfoptAddress *unfetched;
	const SfoptAddress *unfetched_end;
	SfoptHeapScan *fetching;

	PlanState *drained; /* has said "no more rows", and must not be asked again */
	bool only_reorders; /* the plan is a subquery scan, and its child can be read instead */
	int nattributes;	/* of a slot, up to the last that is read */
	int row_capacity;
	int nrow_columns;
	int nby_value; /* these come first */
	RowColumn *row_columns;
};

/* For a wide pivot, the projection costs as much as a tenth of the query. */
static bool
only_reorders(const PlanState *node)
{
	ListCell *cell;

	if (!IsA(node, SubqueryScanState) || node->plan->qual != NIL)
		return false;
	foreach(cell, node->plan->targetlist)
	{
		const Var *var = (Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(var, Var) || var->varattno <= 0)
			return false;
	}
	return true;
}

static bool
is_plain_append(PlanState *node)
{
	return IsA(node, AppendState) && ((Append *) node->plan)->nasyncplans == 0;
}

static bool
find_tables(SfoptSource *source, PlanState *node)
{
	SfoptHeapScan *scan = sfopt_as_heap_scan(node);

	if (is_plain_append(node))
	{
		AppendState *append = (AppendState *) node;
		bool all = true;

		for (int i = 0; i < append->as_nplans; i++)
			all &= find_tables(source, append->appendplans[i]);
		return all;
	}
	if (scan != NULL)
		source->tables[((Scan *) node->plan)->scanrelid].scan = scan;
	return scan != NULL;
}

SfoptSource *
sfopt_source_create(PlanState *plan, SfoptScratch *scratch)
{
	SfoptSource *source = palloc0(sizeof(SfoptSource));

	source->plan = plan;
	source->only_reorders = only_reorders(plan);
	source->scratch = scratch;
	source->batch.columns = palloc0(list_length(plan->plan->targetlist) * sizeof(SfoptColumn));
	source->ntables = (int) plan->state->es_range_table_size + 1;
	source->tables = palloc0(source->ntables * sizeof(Table));
	source->addressable = find_tables(source, plan);
	return source;
}

static void
create_row_buffer(SfoptSource *source, const Bitmapset *columns)
{
	TupleDesc descriptor = ExecGetResultType(source->plan);
	MemoryContext caller = MemoryContextSwitchTo(source->plan->state->es_query_cxt);
	int ncolumns = bms_num_members(columns);
	int by_reference = ncolumns;
	Size stride;
	Datum *values;
	bool *nulls;

	/* An odd number of cache lines per column spreads a row over the cache's sets. */
	source->row_capacity = Min(SFOPT_BATCH_ROWS, Max(32, ROW_BUFFER_VALUES / Max(1, ncolumns)));
	stride = TYPEALIGN(16, source->row_capacity) + 8;
	values = palloc(ncolumns * stride * sizeof(Datum));
	nulls = palloc(ncolumns * stride);

	source->nrow_columns = ncolumns;
	source->row_columns = palloc(ncolumns * sizeof(RowColumn));
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0; values += stride, nulls += stride)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		int origin = source->only_reorders ? castNode(Var, list_nth_node(TargetEntry, source->plan->plan->targetlist, i)->expr)->varattno - 1 : i;

		source->nattributes = Max(source->nattributes, origin + 1);
		source->row_columns[attribute->attbyval ? source->nby_value++ : --by_reference] =
			(RowColumn){i, origin, attribute->attlen, values, nulls};
	}
	MemoryContextSwitchTo(caller);
}

/* Returns the bytes that the row may come to take in scratch memory. */
static Size
buffer_row(SfoptSource *source, TupleTableSlot *slot, int row)
{
	const RowColumn *columns = source->row_columns;
	const Datum *values = slot->tts_values;
	const bool *nulls = slot->tts_isnull;
	int ncolumns = source->nrow_columns;
	Size copied = 0;

	for (int i = 0; i < ncolumns; i++)
	{
		RowColumn column = columns[i];

		column.values[row] = values[column.origin];
		column.nulls[row] = nulls[column.origin];
	}
	for (int i = source->nby_value; i < ncolumns; i++)
	{
		if (columns[i].nulls[row])
			continue;
		columns[i].values[row] = datumCopy(columns[i].values[row], false, columns[i].length);
		copied += columns[i].length == -1 ? toast_raw_datum_size(columns[i].values[row]) :
											datumGetSize(columns[i].values[row], false, columns[i].length);
	}
	return copied;
}

static bool
read_rows(SfoptSource *source, PlanState *node, const Bitmapset *columns)
{
	Size copied = 0;
	int nrows = 0;

	if (source->row_columns == NULL)
		create_row_buffer(source, columns);

	while (source->drained != node && copied < ROW_BUFFER_BYTES &&
		   nrows < Min(source->row_capacity, source->scratch->row_limit))
	{
		TupleTableSlot *slot;

		MemoryContextSwitchTo(node->state->es_query_cxt);
		slot = ExecProcNode(node);
		MemoryContextSwitchTo(source->scratch->memory);
		if (TupIsNull(slot))
			source->drained = node;
		else
		{
			slot_getsomeattrs(slot, source->nattributes);
			copied += buffer_row(source, slot, nrows++);
		}
	}

	for (int i = 0; i < source->nrow_columns; i++)
	{
		RowColumn *column = &source->row_columns[i];

		source->batch.columns[column->position] =
			(SfoptColumn){column->values, memchr(column->nulls, true, nrows) ? column->nulls : sfopt_no_nulls};
	}
	source->batch.nrows = nrows;
	return nrows > 0;
}

static bool read_node(SfoptSource *source, PlanState *node, const Bitmapset *columns);

static bool
choose_child(AppendState *append)
{
	MemoryContext caller = MemoryContextSwitchTo(append->ps.state->es_query_cxt);
	bool found = append->as_nplans > 0 && append->choose_next_subplan(append);

	MemoryContextSwitchTo(caller);
	return found;
}

static bool
read_append(SfoptSource *source, AppendState *append, const Bitmapset *columns)
{
	if (!append->as_begun && !choose_child(append))
		return false;
	append->as_begun = true;

	while (!read_node(source, append->appendplans[append->as_whichplan], columns))
		if (!choose_child(append))
			return false;
	return true;
}

/* Stands in for ExecProcNode.  The batch may be empty even when this returns true. */
static bool
read_node(SfoptSource *source, PlanState *node, const Bitmapset *columns)
{
	SfoptHeapScan *scan = sfopt_as_heap_scan(node);
	bool found;

	if (scan == NULL && !is_plain_append(node) && !source->only_reorders)
		return read_rows(source, node, columns);

	if (node->chgParam != NULL)
	{
		MemoryContextSwitchTo(node->state->es_query_cxt);
		ExecReScan(node);
		MemoryContextSwitchTo(source->scratch->memory);
	}
	if (node->instrument != NULL)
		InstrStartNode(node->instrument);
	if (scan != NULL)
	{
		source->addresses = sfopt_heap_scan_next(scan, source->scratch, columns, &source->batch);
		found = source->addresses != NULL;
	}
	else if (source->only_reorders)
		found = read_rows(source, ((SubqueryScanState *) node)->subplan, columns);
	else
		found = read_append(source, (AppendState *) node, columns);
	if (node->instrument != NULL)
		InstrStopNode(node->instrument, found ? source->batch.nrows : 0);
	return found;
}

/*
 * The next batch of the given output columns, which must be the same in every
 * call, or NULL at the end.  It lasts until the next call, which also resets
 * the scratch memory.  That memory must be current.
 */
const SfoptBatch *
sfopt_source_next(SfoptSource *source, const Bitmapset *columns)
{
	do
	{
		CHECK_FOR_INTERRUPTS();
		sfopt_scratch_reset(source->scratch);
		if (!read_node(source, source->plan, columns))
			return NULL;
	} while (source->batch.nrows == 0);
	return &source->batch;
}

void
sfopt_source_rescan(SfoptSource *source)
{
	source->drained = NULL;
	source->fetching = NULL;
	source->unfetched = source->unfetched_end = NULL;
	if (source->plan->chgParam == NULL)
		ExecReScan(source->plan);
}

/* The SfoptHeapScans that it reads. */
List *
sfopt_source_scans(const SfoptSource *source)
{
	List *scans = NIL;

	for (const Table *table = source->tables; table < source->tables + source->ntables; table++)
		if (table->scan != NULL)
			scans = lappend(scans, table->scan);
	return scans;
}

/* Makes sequential scans start at their end, and go back in runs of at least so many blocks. */
void
sfopt_source_read_from_end(SfoptSource *source, BlockNumber min_run)
{
	ListCell *cell;

	foreach(cell, sfopt_source_scans(source))
	{
		SfoptHeapScan *scan = lfirst(cell);

		scan->from_end = true;
		scan->min_run = min_run;
	}
}

/* Adds the output columns for which some scan has an expression, as one branch of a UNION ALL may. */
Bitmapset *
sfopt_source_computed_columns(const SfoptSource *source, Bitmapset *columns)
{
	ListCell *scan;
	ListCell *output;

	foreach(scan, sfopt_source_scans(source))
		foreach(output, ((SfoptHeapScan *) lfirst(scan))->outputs)
			if (!IsA(lfirst(output), Var))
				columns = bms_add_member(columns, foreach_current_index(output));
	return columns;
}

bool
sfopt_source_is_addressable(const SfoptSource *source)
{
	return source->addressable;
}

/* The addresses of the rows of the last batch. */
const SfoptAddress *
sfopt_source_addresses(const SfoptSource *source)
{
	return source->addresses;
}

/* Numbers the pages of all tables in address order, and returns how many there are. */
uint64
sfopt_source_pages(SfoptSource *source)
{
	uint64 npages = 0;

	for (Table *table = source->tables; table < source->tables + source->ntables; table++)
	{
		table->first_page = npages;
		if (table->scan != NULL)
			npages += sfopt_heap_scan_supply(table->scan)->nblocks;
	}
	return npages;
}

/* Valid after sfopt_source_pages().  A table that has since grown can exceed its count. */
uint64
sfopt_source_page_number(const SfoptSource *source, SfoptAddress address)
{
	return source->tables[sfopt_address_scanrelid(address)].first_page + sfopt_address_block(address);
}

/* Starts to read the rows at these sorted addresses, which must stay in place meanwhile. */
void
sfopt_source_fetch(SfoptSource *source, const SfoptAddress *addresses, Size count)
{
	source->unfetched = addresses;
	source->unfetched_end = addresses + count;
	source->fetching = NULL;
}

/* Like sfopt_source_next(), for the rows being fetched. */
const SfoptBatch *
sfopt_source_next_fetched(SfoptSource *source, const Bitmapset *columns)
{
	sfopt_scratch_reset(source->scratch);
	while (source->fetching == NULL ||
		   sfopt_heap_scan_next(source->fetching, source->scratch, columns, &source->batch) == NULL)
	{
		const SfoptAddress *first = source->unfetched;

		source->fetching = NULL;
		if (first == source->unfetched_end)
			return NULL;
		while (source->unfetched < source->unfetched_end &&
			   sfopt_address_scanrelid(*source->unfetched) == sfopt_address_scanrelid(*first))
			source->unfetched++;
		source->fetching = source->tables[sfopt_address_scanrelid(*first)].scan;
		sfopt_heap_scan_fetch(source->fetching, first, source->unfetched - first);
	}
	return &source->batch;
}
