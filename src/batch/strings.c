/*
 * strings.c
 *	  Shortcuts for LIKE, ILIKE, length, lower and upper.
 *
 * Stock takes a string apart character by character.  For ASCII that is not
 * needed, and LIKE can search any UTF-8 for bytes.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/shortcut.h"

/* ILIKE leaves longer strings to stock. */
#define MAX_FOLDED_BYTES 2048

typedef struct Bytes
{
	const char *data;
	Size length;
} Bytes;

/* A pattern is the literal pieces around its "%" signs, of which the first and last may be empty. */
typedef struct Like
{
	SfoptShortcut base;
	bool negated;
	bool ignores_case;
	int npieces;
	Bytes pieces[FLEXIBLE_ARRAY_MEMBER];
} Like;

typedef struct CaseChange
{
	SfoptShortcut base;
	char first; /* of the letters that change */
} CaseChange;

/* False if the string is toasted. */
static inline bool
read_string(Datum value, Bytes *string)
{
	const char *pointer = DatumGetPointer(value);

	if (!sfopt_is_inline(pointer))
		return false;
	*string = (Bytes){VARDATA_ANY(pointer), VARSIZE_ANY_EXHDR(pointer)};
	return true;
}

static inline bool
is_ascii(Bytes string)
{
	uint64 bits = 0;
	Size done = 0;

	for (uint64 word; done + sizeof(word) <= string.length; done += sizeof(word))
		bits |= *(uint64 *) memcpy(&word, string.data + done, sizeof(word));
	for (; done < string.length; done++)
		bits |= (uint8) string.data[done];
	return (bits & UINT64CONST(0x8080808080808080)) == 0;
}

/* Gives the other case to the 26 letters that start at first.  The string is ASCII, so no sum carries into the next byte. */
static inline Bytes
change_case(Bytes string, char first, char *out)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	Size done = 0;

	for (uint64 word; done + sizeof(word) <= string.length; done += sizeof(word))
	{
		memcpy(&word, string.data + done, sizeof(word));
		word ^= ((word + ones * (0x80 - first)) & ~(word + ones * (0x80 - first - 26)) & ones * 0x80) >> 2;
		memcpy(out + done, &word, sizeof(word));
	}
	for (; done < string.length; done++)
		out[done] = (char) (string.data[done] ^ ((uint8) (string.data[done] - first) < 26) << 5);
	return (Bytes){out, string.length};
}

/* Does this function do the same to ASCII under the collation?  Under a Turkish one it does not. */
static bool
changes_case_plainly(PGFunction function, char first, Oid collation)
{
	char ascii[128] = {0};
	char expected[sizeof(ascii)] = {0};

	if (!OidIsValid(collation))
		return false;
	for (size_t i = 1; i < sizeof(ascii); i++)
		ascii[i - 1] = (char) i;
	change_case((Bytes){ascii, sizeof(ascii)}, first, expected);
	return strcmp(TextDatumGetCString(DirectFunctionCall1Coll(function, collation, CStringGetTextDatum(ascii))), expected) == 0;
}

static int
count_characters(SfoptShortcut *shortcut, SfoptOperands operands, SfoptSelection rows, uint16 *rest)
{
	int nrest = 0;
	Bytes string;

	sfopt_foreach_row(row, rows)
	{
		if (read_string(operands.left[row], &string) && is_ascii(string))
			operands.out[row] = Int32GetDatum((int32) string.length);
		else
			rest[nrest++] = row;
	}
	return nrest;
}

static int
change_cases(SfoptShortcut *shortcut, SfoptOperands operands, SfoptSelection rows, uint16 *rest)
{
	int nrest = 0;
	Bytes string;

	sfopt_foreach_row(row, rows)
	{
		text *result;

		if (!read_string(operands.left[row], &string) || !is_ascii(string))
		{
			rest[nrest++] = row;
			continue;
		}
		result = palloc(VARHDRSZ + string.length);
		SET_VARSIZE(result, VARHDRSZ + string.length);
		change_case(string, ((CaseChange *) shortcut)->first, VARDATA(result));
		operands.out[row] = PointerGetDatum(result);
	}
	return nrest;
}

static SfoptShortcut *
prepare_case_change(PGFunction function, char first, Oid collation)
{
	CaseChange *change = palloc(sizeof(CaseChange));

	*change = (CaseChange){{change_cases}, first};
	return changes_case_plainly(function, first, collation) ? &change->base : NULL;
}

static inline bool
has_at(const char *place, Bytes piece)
{
	return piece.length == 0 || memcmp(place, piece.data, piece.length) == 0;
}

static inline bool
matches(const Like *like, Bytes string)
{
	Bytes head = like->pieces[0];
	Bytes tail = like->pieces[like->npieces - 1];
	const char *next;
	const char *end;

	if (like->npieces == 1)
		return string.length == head.length && has_at(string.data, head);
	if (string.length < head.length + tail.length)
		return false;
	next = string.data + head.length;
	end = string.data + string.length - tail.length;
	if (!has_at(string.data, head) || !has_at(end, tail))
		return false;
	for (const Bytes *piece = like->pieces + 1; piece < like->pieces + like->npieces - 1; piece++)
	{
		if ((next = memmem(next, end - next, piece->data, piece->length)) == NULL)
			return false;
		next += piece->length;
	}
	return true;
}

static int
match_strings(SfoptShortcut *shortcut, SfoptOperands operands, SfoptSelection rows, uint16 *rest)
{
	const Like *like = (Like *) shortcut;
	char folded[MAX_FOLDED_BYTES];
	int nrest = 0;
	Bytes string;

	sfopt_foreach_row(row, rows)
	{
		if (read_string(operands.left[row], &string) && (!like->ignores_case || (string.length <= sizeof(folded) && is_ascii(string))))
			operands.out[row] = BoolGetDatum(matches(like, like->ignores_case ? change_case(string, 'A', folded) : string) != like->negated);
		else
			rest[nrest++] = row;
	}
	return nrest;
}

static SfoptShortcut *
prepare_like(const char *pattern, Oid collation, bool negated, bool ignores_case)
{
	Like *like;
	char *literal;

	/* In the other encodings, the bytes of a character can turn up across two others. */
	if (pattern == NULL || (GetDatabaseEncoding() != PG_UTF8 && pg_database_encoding_max_length() > 1) ||
		!OidIsValid(collation) || !get_collation_isdeterministic(collation))
		return NULL;
	if (ignores_case && (!is_ascii((Bytes){pattern, strlen(pattern)}) || !changes_case_plainly(lower, 'A', collation)))
		return NULL;

	like = palloc_extended(offsetof(Like, pieces) + (strlen(pattern) + 1) * sizeof(Bytes), MCXT_ALLOC_HUGE);
	*like = (Like){{match_strings}, negated, ignores_case, 1};
	literal = palloc(strlen(pattern));
	like->pieces[0] = (Bytes){literal, 0};
	for (const char *next = pattern; *next != '\0'; next++)
	{
		if (*next == '%')
		{
			like->pieces[like->npieces++] = (Bytes){literal, 0};
			continue;
		}
		if (*next == '_' || (*next == '\\' && *++next == '\0'))
			return NULL;
		*literal++ = (char) (ignores_case ? pg_ascii_tolower(*next) : *next);
		like->pieces[like->npieces - 1].length++;
	}
	return &like->base;
}

SfoptShortcut *
sfopt_string_shortcut(FunctionCallInfo call, List *args)
{
	static SfoptShortcut length = {count_characters};
	Oid function = call->flinfo->fn_oid;

	switch (function)
	{
		case F_CHARACTER_LENGTH_TEXT:
		case F_CHAR_LENGTH_TEXT:
		case F_LENGTH_TEXT:
			return &length;
		case F_LOWER_TEXT:
			return prepare_case_change(lower, 'A', call->fncollation);
		case F_UPPER_TEXT:
			return prepare_case_change(upper, 'a', call->fncollation);
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
			return prepare_like(sfopt_constant_text(lsecond(args)), call->fncollation, function == F_TEXTNLIKE, false);
		case F_TEXTICLIKE:
		case F_TEXTICNLIKE:
			return prepare_like(sfopt_constant_text(lsecond(args)), call->fncollation, function == F_TEXTICNLIKE, true);
		default:
			return NULL;
	}
}
