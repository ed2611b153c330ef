/*
 * encoding.c
 *	  Converting text that is only to be shown.
 */
#include "postgres.h"

#include "catalog/pg_conversion.h"
#include "catalog/pg_namespace.h"
#include "mb/pg_wchar.h"

#include "encoding.h"

/* Between server encodings.  What is invalid or has no equivalent becomes "?" instead of an error. */
char *
sfopt_convert_leniently(const char *text, int length, int from, int to)
{
	bool is_verbatim = from == to || from == PG_SQL_ASCII;
	Oid converter = is_verbatim ? InvalidOid : FindDefaultConversion(PG_CATALOG_NAMESPACE, from, to);
	char *result = palloc((Size) length * MAX_CONVERSION_GROWTH + 1);
	char *out = result;

	while (length > 0)
	{
		int good = 0;

		if (OidIsValid(converter))
		{
			good = pg_do_encoding_conversion_buf(converter, from, to, (unsigned char *) text, length,
												 (unsigned char *) out, length * MAX_CONVERSION_GROWTH + 1, true);
			out += strlen(out);
		}
		else
		{
			good = is_verbatim ? pg_encoding_verifymbstr(to, text, length) : !IS_HIGHBIT_SET(*text);
			memcpy(out, text, good);
			out += good;
		}
		if (good == 0)
		{
			*out++ = '?';
			good = is_verbatim ? 1 : Min(pg_encoding_mblen(from, text), length);
		}
		text += good;
		length -= good;
	}
	*out = '\0';
	return result;
}
