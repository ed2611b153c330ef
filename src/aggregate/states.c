/*
 * states.c
 *	  Moving the states of whole groups out of a table, and into another.
 *
 * A group travels as one or more parcels of modest size, so that even a huge
 * state needs no huge buffer.  A parcel is a bytea that holds pieces of the
 * cells in use, each after a header, and all at aligned offsets.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "port/pg_bitutils.h"

#include "aggregate/states.h"

#define PARCEL_SIZE 4096
#define BUFFER_SIZE (64 * 1024)

/* A parcel's own header is padded to this, with the first bytes of its bytea. */
#define PARCEL_HEADER_SIZE MAXALIGN(VARHDRSZ)

typedef struct PieceHeader
{
	uint32 cell; /* the plain cells come first */
	uint32 size;
} PieceHeader;

typedef struct Exporter
{
	SfoptStateWriter writer;
	SfoptGrouper *grouper;
	uint32 group;
	uint32 cell;

	/* Parcels that wait to be sent as one batch. */
	StringInfoData buffer;
	int nparcels;
	int starts[SFOPT_BATCH_ROWS];
	uint32 groups[SFOPT_BATCH_ROWS];
} Exporter;

static const SfoptCell *
cell_by_number(const SfoptLayout *layout, int number)
{
	int nplain = list_length(layout->plain_cells);

	return number < nplain ? list_nth(layout->plain_cells, number) : list_nth(layout->pivot_cells, number - nplain);
}

/* The number of the next cell in use after this one, or -1. */
static inline int
next_used_cell(const SfoptLayout *layout, char *state, int number)
{
	int nplain = list_length(layout->plain_cells);
	int bit = number + 1 - nplain;

	if (bit < 0)
		return number + 1;
	for (int word = bit / 64; word < layout->bitmap_words; word++, bit = 0)
	{
		uint64 bits = sfopt_cell_bitmap(layout, state)[word] & (PG_UINT64_MAX << (bit % 64));

		if (bits != 0)
			return nplain + word * 64 + pg_rightmost_one_pos64(bits);
	}
	return -1;
}

static void
send_parcels(Exporter *exporter)
{
	int nkeys = exporter->grouper->table->keys->ncolumns;
	SfoptColumn columns[SFOPT_MAX_KEYS + 1];
	Datum parcels[SFOPT_BATCH_ROWS];
	int count = exporter->nparcels;

	for (int i = 0; i < count; i++)
	{
		char *parcel = exporter->buffer.data + exporter->starts[i];

		SET_VARSIZE(parcel, (i + 1 < count ? exporter->starts[i + 1] : exporter->buffer.len) - exporter->starts[i]);
		parcels[i] = PointerGetDatum(parcel);
	}
	sfopt_grouper_key_columns(exporter->grouper, exporter->groups, count, columns);
	columns[nkeys] = (SfoptColumn){parcels, sfopt_no_nulls};
	sfopt_grouper_export(exporter->grouper, SFOPT_STATES, columns, count, sfopt_all_rows(count));
	resetStringInfo(&exporter->buffer);
	exporter->nparcels = 0;
}

/* Returns aligned room at the end of the buffer. */
static char *
extend_buffer(Exporter *exporter, Size size)
{
	StringInfo buffer = &exporter->buffer;

	size = MAXALIGN(size);
	if (size >= (Size) (buffer->maxlen - buffer->len))
		enlargeStringInfo(buffer, (int) Min(size, MaxAllocSize));
	buffer->len += (int) size;

	/* Padding goes to disk too. */
	memset(buffer->data + buffer->len - MAXIMUM_ALIGNOF, 0, MAXIMUM_ALIGNOF);
	return buffer->data + buffer->len - size;
}

static void
start_parcel(Exporter *exporter)
{
	if (exporter->nparcels == SFOPT_BATCH_ROWS || exporter->buffer.len >= BUFFER_SIZE)
		send_parcels(exporter);
	exporter->starts[exporter->nparcels] = exporter->buffer.len;
	exporter->groups[exporter->nparcels++] = exporter->group;
	extend_buffer(exporter, PARCEL_HEADER_SIZE);
}

static void
write_piece(SfoptStateWriter *writer, const void *data, Size size)
{
	Exporter *exporter = (Exporter *) writer;
	PieceHeader *header;

	if (exporter->buffer.len - exporter->starts[exporter->nparcels - 1] >= PARCEL_SIZE)
		start_parcel(exporter);
	header = (PieceHeader *) extend_buffer(exporter, sizeof(PieceHeader) + size);
	*header = (PieceHeader){exporter->cell, size};
	memcpy(header + 1, data, size);
}

/* Sends all groups of the table to their partitions. */
void
sfopt_export_states(const SfoptLayout *layout, SfoptGrouper *grouper)
{
	MemoryContext caller = MemoryContextSwitchTo(grouper->memory);
	Exporter exporter = {.writer = {write_piece}, .grouper = grouper};

	initStringInfo(&exporter.buffer);
	MemoryContextSwitchTo(caller);
	for (; exporter.group < grouper->table->ngroups; exporter.group++)
	{
		char *state = sfopt_table_state(grouper->table, exporter.group);

		/* Between two groups nothing points into the scratch memory. */
		if (exporter.group % 64 == 0)
			sfopt_scratch_release(grouper->scratch);
		start_parcel(&exporter);
		for (int number = -1; (number = next_used_cell(layout, state, number)) >= 0;)
		{
			const SfoptCell *cell = cell_by_number(layout, number);

			exporter.cell = number;
			sfopt_kernel_save(cell->kernel, state + cell->offset, &exporter.writer);
		}
	}
	if (exporter.nparcels > 0)
		send_parcels(&exporter);
	pfree(exporter.buffer.data);
}

/* Adds each row's parcel to states[row]. */
void
sfopt_merge_states(const SfoptLayout *layout, SfoptColumn parcels, SfoptSelection rows, char **states)
{
	sfopt_foreach_row(row, rows)
	{
		const char *parcel = DatumGetPointer(parcels.values[row]);
		Size size = VARSIZE_ANY_EXHDR(parcel) - (PARCEL_HEADER_SIZE - VARHDRSZ);
		const char *next = VARDATA_ANY(parcel) + (PARCEL_HEADER_SIZE - VARHDRSZ);
		uint64 small[32];

		if (MAXALIGN(next) != (uintptr_t) next)
			next = memcpy(size <= sizeof(small) ? small : palloc(size), next, size);
		for (const char *end = next + size; next < end;)
		{
			const PieceHeader *header = (const PieceHeader *) next;
			const SfoptCell *cell = cell_by_number(layout, (int) header->cell);

			cell->kernel->class->merge(cell->kernel, sfopt_cell_state(layout, states[row], cell), header + 1, header->size);
			next += MAXALIGN(sizeof(PieceHeader) + header->size);
		}
	}
}

void
sfopt_shed_state(const SfoptLayout *layout, char *state)
{
	for (int number = -1; (number = next_used_cell(layout, state, number)) >= 0;)
	{
		const SfoptCell *cell = cell_by_number(layout, number);

		if (cell->kernel->class->shed != NULL)
			cell->kernel->class->shed(cell->kernel, state + cell->offset);
	}
}
