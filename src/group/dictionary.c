/*
 * dictionary.c
 *	  Giving small numbers, codes, to the constants of a pivot.
 *
 * It is a grouping table whose state is the code, so constants that are equal
 * under the operator and collation get one code, whatever their bytes.
 */
#include "postgres.h"

#include "group/dictionary.h"

SfoptDictionary *
sfopt_dictionary_create(Oid type, Oid equality, Oid collation)
{
	SfoptDictionary *dictionary = palloc0(sizeof(SfoptDictionary));
	SfoptKeys *keys = sfopt_keys_create(1);

	sfopt_keys_add(keys, type, equality, collation, 0);
	dictionary->table = sfopt_table_create(keys, sizeof(Datum), sizeof(Datum), CurrentMemoryContext);
	sfopt_table_reset(dictionary->table, SFOPT_MAX_GROUPS, 0);
	if (sfopt_is_integer_type(type))
		dictionary->integer_kind = sfopt_ordinal_kind(type);
	dictionary->ncodes = SFOPT_CODE_NULL + 1;
	return dictionary;
}

/* Returns the code of a constant, or -1 for an integer too large to equal any subject. */
int
sfopt_dictionary_add(SfoptDictionary *dictionary, Datum value, Oid type)
{
	SfoptColumn column = {&value, sfopt_no_nulls};
	uint16 row;
	char *state;

	if (dictionary->integer_kind != SFOPT_ORDINAL_NONE && sfopt_is_integer_type(type))
	{
		value = Int64GetDatum(sfopt_ordinal(sfopt_ordinal_kind(type), value));
		if (sfopt_ordinal(dictionary->integer_kind, value) != DatumGetInt64(value))
			return -1;
	}
	if (sfopt_table_lookup(dictionary->table, &column, 1, &state, &row).count == 0)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot pivot on more than %d values", SFOPT_MAX_GROUPS));
	if (*(Datum *) state == 0)
		*(Datum *) state = dictionary->ncodes++;
	return (int) *(Datum *) state;
}

/* No constant can be added after this. */
void
sfopt_dictionary_encode(SfoptDictionary *dictionary, SfoptColumn values, int nrows, Datum *codes)
{
	char *states[SFOPT_BATCH_ROWS];

	sfopt_table_freeze(dictionary->table);
	sfopt_table_lookup(dictionary->table, &values, nrows, states, NULL);
	for (int row = 0; row < nrows; row++)
	{
		Datum miss = values.nulls[row] ? SFOPT_CODE_NULL : SFOPT_CODE_OTHER;

		codes[row] = *(states[row] != NULL ? (Datum *) states[row] : &miss);
	}
}
