/*
 * record.h
 *	  Packing the rows of a batch into compact records, and back.
 */
#ifndef SFOPT_RECORD_H
#define SFOPT_RECORD_H

#include "batch/batch.h"

/* This many bytes may be read from the start of any freshly packed record. */
#define SFOPT_RECORD_SLACK 32

typedef struct SfoptRecordField
{
	int column; /* in the batch */
	int16 length;
	bool by_value;
	bool packable; /* may be given a one-byte varlena header */
	uint8 alignment;
	SfoptVector *vector; /* for unpacking */
} SfoptRecordField;

typedef struct SfoptRecordFormat
{
	MemoryContext memory;
	int nfields;
	SfoptRecordField *fields;
	bool is_varlena; /* else every record has fixed_size bytes */
	Size fixed_size; /* of the NULL flags and the fixed-width fields */
	SfoptBatch unpacked;
} SfoptRecordFormat;

extern SfoptRecordFormat *sfopt_record_format(int ncolumns, bool is_varlena);
extern void sfopt_record_add_field(SfoptRecordFormat *format, int column, Oid type);
extern void sfopt_records_pack(const SfoptRecordFormat *format, const SfoptColumn *columns,
							   SfoptSelection rows, char **records);
extern void sfopt_records_limit_bulk(SfoptRecordFormat *format);
extern const SfoptBatch *sfopt_records_unpack(SfoptRecordFormat *format, char *const *records, int count);

/* VARSIZE_ANY for a varlena that need not be aligned. */
static inline Size
sfopt_unaligned_varsize(const char *varlena)
{
	varattrib_4b header;

	if (likely(VARATT_IS_1B(varlena)))
		return VARSIZE_ANY(varlena);
	memcpy(&header, varlena, VARHDRSZ);
	return VARSIZE_4B(&header);
}

static inline Size
sfopt_record_size(const SfoptRecordFormat *format, const char *record)
{
	return format->is_varlena ? sfopt_unaligned_varsize(record) : format->fixed_size;
}

#endif
