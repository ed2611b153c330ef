/*
 * dictionary.h
 *	  Giving small numbers, codes, to the constants of a pivot.
 */
#ifndef SFOPT_DICTIONARY_H
#define SFOPT_DICTIONARY_H

#include "batch/ordinal.h"
#include "group/table.h"

#define SFOPT_CODE_OTHER 0 /* a value that equals no constant */
#define SFOPT_CODE_NULL 1

typedef struct SfoptDictionary
{
	SfoptTable *table;
	SfoptOrdinalKind integer_kind; /* if the subject is an integer */
	int ncodes;
} SfoptDictionary;

extern SfoptDictionary *sfopt_dictionary_create(Oid type, Oid equality, Oid collation);
extern int sfopt_dictionary_add(SfoptDictionary *dictionary, Datum value, Oid type);
extern void sfopt_dictionary_encode(SfoptDictionary *dictionary, SfoptColumn values, int nrows, Datum *codes);

#endif
