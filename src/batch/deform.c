/*
 * deform.c
 *	  Decoding heap tuples into columns.
 *
 * The work goes column by column with one cursor per tuple, so that each loop
 * knows its type.  Fixed-width columns without NULLs move all cursors alike:
 * they only add to a common offset, and cost nothing unless they are wanted.
 */
#include "postgres.h"

#include "access/tupmacs.h"

#include "batch/deform.h"

typedef struct Attribute
{
	int16 length;
	bool by_value;
	uint8 alignment;
	bool missing_isnull; /* what a tuple older than the column has for it */
	Datum missing;
	SfoptVector *vector; /* NULL if not wanted */
} Attribute;

struct SfoptDeformer
{
	int nattributes; /* up to the last one wanted */
	Attribute *attributes;
	const char *cursors[SFOPT_BATCH_ROWS];
};

/* columns are attribute numbers less one. */
SfoptDeformer *
sfopt_deformer_create(TupleDesc descriptor, const Bitmapset *columns)
{
	SfoptDeformer *deformer = palloc(sizeof(SfoptDeformer));

	deformer->nattributes = Max(0, bms_prev_member(columns, -1) + 1);
	deformer->attributes = palloc0(deformer->nattributes * sizeof(Attribute));
	for (int i = 0; i < deformer->nattributes; i++)
	{
		Form_pg_attribute form = TupleDescAttr(descriptor, i);
		Attribute *attribute = &deformer->attributes[i];

		attribute->length = form->attlen;
		attribute->by_value = form->attbyval;
		attribute->alignment = att_align_nominal(1, form->attalign);
		attribute->missing = getmissingattr(descriptor, i + 1, &attribute->missing_isnull);
		if (bms_is_member(i, columns))
			attribute->vector = palloc(sizeof(SfoptVector));
	}
	return deformer;
}

/* A varlena with a one-byte header is stored without padding. */
static pg_attribute_always_inline const char *
find_value(const char *cursor, int length, int alignment)
{
	if (length == -1 && likely(VARATT_IS_1B(cursor)))
		return cursor;
	return (const char *) TYPEALIGN(alignment, cursor);
}

static pg_attribute_always_inline void
read_fixed(const char *const *cursors, Size offset, int nrows, bool by_value, int length, Datum *values)
{
	for (int row = 0; row < nrows; row++)
		values[row] = fetch_att(cursors[row] + offset, by_value, length);
}

static void
decode_fixed(const Attribute *attribute, const char *const *cursors, Size offset, int nrows)
{
	Datum *values = attribute->vector->values;

	if (!attribute->by_value)
		read_fixed(cursors, offset, nrows, false, 0, values);
	else if (attribute->length == 8)
		read_fixed(cursors, offset, nrows, true, 8, values);
	else if (attribute->length == 4)
		read_fixed(cursors, offset, nrows, true, 4, values);
	else
		read_fixed(cursors, offset, nrows, true, attribute->length, values);
}

/* Passes over values with a one-byte header, up to the first that has none or is a TOAST pointer.  Returns its row. */
static pg_attribute_always_inline int
read_short(const char **cursors, Size offset, int nrows, Datum *values)
{
	int row = 0;

	for (; row < nrows; row++)
	{
		const char *value = cursors[row] + offset;

		if (unlikely(!VARATT_IS_SHORT(value) || VARSIZE_SHORT(value) == 0))
			break;
		cursors[row] = value + VARSIZE_SHORT(value);
		if (values != NULL)
			values[row] = PointerGetDatum(value);
	}
	return row;
}

/* Returns whether all values are short, and so not toasted. */
static pg_noinline bool
decode_varlena(const Attribute *attribute, const char **cursors, Size offset, int nrows)
{
	int alignment = attribute->alignment;
	Datum *values = attribute->vector != NULL ? attribute->vector->values : NULL;
	int nshort = values != NULL ? read_short(cursors, offset, nrows, values) : read_short(cursors, offset, nrows, NULL);

	for (int row = nshort; row < nrows; row++)
	{
		const char *value = find_value(cursors[row] + offset, -1, alignment);

		if (values != NULL)
			values[row] = PointerGetDatum(value);
		cursors[row] = value + VARSIZE_ANY(value);
	}
	return nshort == nrows;
}

/* Handles any type, NULLs, and tuples that end before this column. */
static void
decode_general(const Attribute *attribute, int number, const HeapTupleHeader *tuples,
			   const char **cursors, Size offset, int nrows)
{
	const Attribute type = *attribute;

	for (int row = 0; row < nrows; row++)
	{
		HeapTupleHeader tuple = tuples[row];
		const char *cursor = cursors[row] + offset;
		bool isnull = false;
		Datum value = 0;

		if (unlikely(number >= (int) HeapTupleHeaderGetNatts(tuple)))
		{
			value = type.missing;
			isnull = type.missing_isnull;
		}
		else if ((tuple->t_infomask & HEAP_HASNULL) && att_isnull(number, tuple->t_bits))
			isnull = true;
		else
		{
			cursor = find_value(cursor, type.length, type.alignment);
			value = fetch_att(cursor, type.by_value, type.length);
			cursor = att_addlength_pointer(cursor, type.length, cursor);
		}
		cursors[row] = cursor;
		if (type.vector != NULL)
		{
			type.vector->values[row] = value;
			type.vector->nulls[row] = isnull;
		}
	}
}

/*
 * Points the cursors at the tuples' data, and clears the bit in complete of
 * every column that is NULL in some tuple.  Returns how many columns all of
 * the tuples store.
 */
static int
start_tuples(SfoptDeformer *deformer, const HeapTupleHeader *tuples, int nrows, bits8 *complete)
{
	int stored = deformer->nattributes;
	uint16 flags = 0;

	for (int row = 0; row < nrows; row++)
	{
		HeapTupleHeader tuple = tuples[row];

		deformer->cursors[row] = (const char *) tuple + tuple->t_hoff;
		stored = Min(stored, (int) HeapTupleHeaderGetNatts(tuple));
		flags |= tuple->t_infomask;
	}

	for (int i = 0; i < BITMAPLEN(stored); i++)
	{
		bits8 bits = 0xFF;

		for (int row = 0; (flags & HEAP_HASNULL) && row < nrows; row++)
			bits &= (tuples[row]->t_infomask & HEAP_HASNULL) ? tuples[row]->t_bits[i] : 0xFF;
		complete[i] = bits;
	}
	return stored;
}

/*
 * Fills in the wanted columns of batch, and cuts it short if they are bulky.
 * By-reference values point into the tuples.
 */
void
sfopt_deform(SfoptDeformer *deformer, const HeapTupleHeader *tuples, SfoptBatch *batch)
{
	const char **cursors = deformer->cursors;
	int nrows = batch->nrows;
	bits8 complete[MaxHeapAttributeNumber / BITS_PER_BYTE + 1] = {0};
	Size offset = 0;				 /* from every cursor to the next column */
	int alignment = MAXIMUM_ALIGNOF; /* that every cursor is known to have */
	int stored;

	if (deformer->nattributes == 0)
		return;
	stored = start_tuples(deformer, tuples, nrows, complete);

	for (int i = 0; i < deformer->nattributes; i++)
	{
		const Attribute *attribute = &deformer->attributes[i];
		bool irregular = i >= stored || att_isnull(i, complete) || attribute->length < -1;
		bool may_be_toasted = attribute->length == -1;

		if (irregular || attribute->length == -1)
		{
			if (irregular)
				decode_general(attribute, i, tuples, cursors, offset, nrows);
			else
				may_be_toasted = !decode_varlena(attribute, cursors, offset, nrows);
			offset = 0;
			alignment = 1;
		}
		else
		{
			if (attribute->alignment > alignment)
			{
				alignment = attribute->alignment;
				for (int row = 0; row < nrows; row++)
					cursors[row] = (const char *) TYPEALIGN(alignment, cursors[row] + offset);
				offset = 0;
			}
			offset = TYPEALIGN(attribute->alignment, offset);
			if (attribute->vector != NULL)
				decode_fixed(attribute, cursors, offset, nrows);
			offset += attribute->length;
		}
		if (attribute->vector == NULL)
			continue;
		batch->columns[i] = sfopt_vector_column(attribute->vector, irregular);
		if (may_be_toasted)
			batch->nrows = nrows = sfopt_rows_within_bulk(batch->columns[i], nrows);
	}
}
