/*
 * record.c
 *	  Packing the rows of a batch into compact records, and back.
 *
 * A record has no padding and can lie at any address:
 *
 *		[varlena header] NULL flags, fields
 *
 * Only a format with a variable-width field needs the header, which makes its
 * records values of type bytea.  A NULL takes no room if its width is variable.
 * TOAST pointers are kept, as they stay valid for the query's snapshot.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/record.h"

/* A format without fields, for batches of ncolumns columns. */
SfoptRecordFormat *
sfopt_record_format(int ncolumns, bool is_varlena)
{
	SfoptRecordFormat *format = palloc0(sizeof(SfoptRecordFormat));

	format->memory = CurrentMemoryContext;
	format->fields = palloc(ncolumns * sizeof(SfoptRecordField));
	format->unpacked.columns = palloc0(ncolumns * sizeof(SfoptColumn));
	format->is_varlena = is_varlena;
	format->fixed_size = 1;
	return format;
}

static int
flag_bytes(const SfoptRecordFormat *format)
{
	return Max(1, (format->nfields + 7) / 8);
}

void
sfopt_record_add_field(SfoptRecordFormat *format, int column, Oid type)
{
	SfoptRecordField *field = &format->fields[format->nfields];
	char alignment;

	get_typlenbyvalalign(type, &field->length, &field->by_value, &alignment);
	field->column = column;
	field->alignment = att_align_nominal(1, alignment);
	field->packable = field->length == -1 && get_typstorage(type) != TYPSTORAGE_PLAIN;
	field->vector = NULL;

	format->fixed_size -= flag_bytes(format);
	format->nfields++;
	format->fixed_size += flag_bytes(format) + Max(0, field->length);
	format->is_varlena |= field->length < 0;
}

/* Values that live in this process's memory cannot travel as pointers. */
static inline const char *
flatten(const SfoptRecordField *field, Datum datum)
{
	struct varlena *value = (struct varlena *) DatumGetPointer(datum);

	if (field->length == -1 && unlikely(VARATT_IS_EXTERNAL(value)) && !VARATT_IS_EXTERNAL_ONDISK(value))
		value = detoast_external_attr(value);
	return (const char *) value;
}

static inline Size
packed_size(const SfoptRecordField *field, const char *value)
{
	if (field->length == -2)
		return strlen(value) + 1;
	if (field->packable && VARATT_CAN_MAKE_SHORT(value))
		return VARATT_CONVERTED_SHORT_SIZE(value);
	return VARSIZE_ANY(value);
}

/* Allocates the records, and leaves each cursor at its NULL flags. */
static void
allocate_records(const SfoptRecordFormat *format, const SfoptColumn *columns, SfoptSelection rows,
				 char **records, char **cursors)
{
	Size sizes[SFOPT_BATCH_ROWS];
	Size total = SFOPT_RECORD_SLACK;
	char *next;

	if (!format->is_varlena)
	{
		next = palloc(total + rows.count * format->fixed_size);
		for (int i = 0; i < rows.count; i++, next += format->fixed_size)
			records[i] = cursors[i] = next;
		return;
	}

	for (int i = 0; i < rows.count; i++)
		sizes[i] = format->fixed_size;
	for (const SfoptRecordField *field = format->fields; field < format->fields + format->nfields; field++)
	{
		SfoptColumn column = columns[field->column];

		for (int i = 0; field->length < 0 && i < rows.count; i++)
			if (!column.nulls[rows.rows[i]])
				sizes[i] += packed_size(field, flatten(field, column.values[rows.rows[i]]));
	}
	for (int i = 0; i < rows.count; i++)
	{
		if (!AllocSizeIsValid(sizes[i] + VARHDRSZ))
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("row is too big: size %zu, maximum size %zu", sizes[i], MaxAllocSize - VARHDRSZ));
		total += INTALIGN(sizes[i] + VARHDRSZ);
	}

	next = MemoryContextAllocHuge(CurrentMemoryContext, total);
	for (int i = 0; i < rows.count; i++)
	{
		if (sizes[i] + VARHDRSZ_SHORT <= VARATT_SHORT_MAX)
			SET_VARSIZE_SHORT(next, sizes[i] + VARHDRSZ_SHORT);
		else
			SET_VARSIZE(next, sizes[i] + VARHDRSZ);
		records[i] = next;
		cursors[i] = VARDATA_ANY(next);
		next += INTALIGN(sizes[i] + VARHDRSZ);
	}
}

static void
pack_flags(const SfoptRecordFormat *format, const SfoptColumn *columns, SfoptSelection rows, char **cursors)
{
	for (int byte = 0; byte < flag_bytes(format); byte++)
	{
		for (int i = 0; i < rows.count; i++)
			*cursors[i]++ = 0;
		for (int bit = 0; bit < Min(8, format->nfields - byte * 8); bit++)
		{
			SfoptColumn column = columns[format->fields[byte * 8 + bit].column];

			for (int i = 0; sfopt_has_nulls(column) && i < rows.count; i++)
				((uint8 *) cursors[i])[-1] |= column.nulls[rows.rows[i]] << bit;
		}
	}
}

static pg_attribute_always_inline void
pack_by_value(const Datum *values, int length, SfoptSelection rows, char **cursors)
{
	for (int i = 0; i < rows.count; i++)
	{
		char *cursor = cursors[i];
		Datum aligned;

		store_att_byval(&aligned, values[rows.rows[i]], length);
		memcpy(cursor, &aligned, length);
		cursors[i] = cursor + length;
	}
}

static void
pack_by_reference(const SfoptRecordField *field, SfoptColumn column, SfoptSelection rows, char **cursors)
{
	for (int i = 0; i < rows.count; i++)
	{
		Size size = Max(0, field->length);

		if (column.nulls[rows.rows[i]])
			memset(cursors[i], 0, size);
		else
		{
			const char *value = flatten(field, column.values[rows.rows[i]]);

			if (field->length < 0)
				size = packed_size(field, value);
			if (field->packable && VARATT_CAN_MAKE_SHORT(value))
			{
				SET_VARSIZE_SHORT(cursors[i], size);
				memcpy(cursors[i] + VARHDRSZ_SHORT, VARDATA(value), size - VARHDRSZ_SHORT);
			}
			else
				memcpy(cursors[i], value, size);
		}
		cursors[i] += size;
	}
}

/* Sets records[i] to a record, in the current context, of the i'th selected row. */
void
sfopt_records_pack(const SfoptRecordFormat *format, const SfoptColumn *columns, SfoptSelection rows, char **records)
{
	char *cursors[SFOPT_BATCH_ROWS];

	allocate_records(format, columns, rows, records, cursors);
	pack_flags(format, columns, rows, cursors);
	for (const SfoptRecordField *field = format->fields; field < format->fields + format->nfields; field++)
	{
		SfoptColumn column = columns[field->column];

		if (!field->by_value)
			pack_by_reference(field, column, rows, cursors);
		else if (field->length == 8)
			pack_by_value(column.values, 8, rows, cursors);
		else if (field->length == 4)
			pack_by_value(column.values, 4, rows, cursors);
		else if (field->length == 2)
			pack_by_value(column.values, 2, rows, cursors);
		else
			pack_by_value(column.values, 1, rows, cursors);
	}
}

static void
unpack_flags(SfoptRecordFormat *format, const char **cursors, int count)
{
	for (int byte = 0; byte < flag_bytes(format); byte++)
	{
		uint8 any = 0;

		for (int i = 0; i < count; i++)
			any |= *cursors[i]++;
		for (int bit = 0; bit < Min(8, format->nfields - byte * 8); bit++)
		{
			SfoptRecordField *field = &format->fields[byte * 8 + bit];
			bool has_nulls = (any >> bit) & 1;

			if (field->vector == NULL)
				field->vector = MemoryContextAlloc(format->memory, sizeof(SfoptVector));
			for (int i = 0; has_nulls && i < count; i++)
				field->vector->nulls[i] = ((uint8) cursors[i][-1] >> bit) & 1;
			format->unpacked.columns[field->column] = sfopt_vector_column(field->vector, has_nulls);
		}
	}
}

static pg_attribute_always_inline void
unpack_by_value(Datum *values, int length, const char **cursors, int count)
{
	for (int i = 0; i < count; i++)
	{
		Datum aligned;

		memcpy(&aligned, cursors[i], length);
		values[i] = fetch_att(&aligned, true, length);
		cursors[i] += length;
	}
}

static void
unpack_by_reference(const SfoptRecordField *field, const bool *nulls, const char **cursors, int count)
{
	for (int i = 0; i < count; i++)
	{
		const char *value = cursors[i];
		Size size = Max(0, field->length);

		if (!nulls[i])
		{
			if (field->length < 0)
				size = field->length == -1 ? sfopt_unaligned_varsize(value) : strlen(value) + 1;
			if (!(field->length == -1 && VARATT_IS_1B(value)) && TYPEALIGN(field->alignment, value) != (uintptr_t) value)
				value = memcpy(palloc(size), value, size);
		}
		field->vector->values[i] = PointerGetDatum(value);
		cursors[i] += size;
	}
}

/* Leaves out the last rows of an unpacked batch if its values are bulky. */
void
sfopt_records_limit_bulk(SfoptRecordFormat *format)
{
	for (const SfoptRecordField *field = format->fields; field < format->fields + format->nfields; field++)
		if (field->length == -1)
			format->unpacked.nrows = sfopt_rows_within_bulk(format->unpacked.columns[field->column], format->unpacked.nrows);
}

/* By-reference values point into the records, or to aligned copies in the current context. */
const SfoptBatch *
sfopt_records_unpack(SfoptRecordFormat *format, char *const *records, int count)
{
	const char *cursors[SFOPT_BATCH_ROWS];

	for (int i = 0; i < count; i++)
		cursors[i] = records[i] + (!format->is_varlena ? 0 : VARATT_IS_1B(records[i]) ? VARHDRSZ_SHORT :
																						VARHDRSZ);
	unpack_flags(format, cursors, count);
	for (const SfoptRecordField *field = format->fields; field < format->fields + format->nfields; field++)
	{
		if (!field->by_value)
			unpack_by_reference(field, format->unpacked.columns[field->column].nulls, cursors, count);
		else if (field->length == 8)
			unpack_by_value(field->vector->values, 8, cursors, count);
		else if (field->length == 4)
			unpack_by_value(field->vector->values, 4, cursors, count);
		else if (field->length == 2)
			unpack_by_value(field->vector->values, 2, cursors, count);
		else
			unpack_by_value(field->vector->values, 1, cursors, count);
	}
	format->unpacked.nrows = count;
	return &format->unpacked;
}
