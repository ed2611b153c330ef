/*
 * text.c
 *	  What the history keeps of a statement's text.
 *
 * Nothing here allocates or fails, as it runs while errors are reported and after commits.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"

#include "history/history.h"
#include "history/text.h"

static bool
is_padding(char byte)
{
	return byte == ';' || (unsigned char) byte <= ' ';
}

/* One statement, given as the parser places it, without the spaces and semicolons around it. */
pg_attribute_hot SfoptSlice
sfopt_statement_text(const char *source, int location, int length)
{
	const char *start = source + Max(location, 0);
	const char *end = start + (location >= 0 && length > 0 ? (Size) length : strlen(start));

	while (start < end && is_padding(*start))
		start++;
	while (start < end && is_padding(end[-1]))
		end--;
	return (SfoptSlice){start, (int) (end - start)};
}

static bool
is_word_byte(char byte)
{
	return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z');
}

static bool
is_word(SfoptSlice word, const char *name)
{
	return (Size) word.length == strlen(name) && pg_strncasecmp(word.data, name, word.length) == 0;
}

/* Is this the start of a string constant, or the "=" of a connection string? */
static bool
begins_value(const char *next, const char *end)
{
	if (next < end && *next == '=')
		return true;
	while (next < end && scanner_isspace(*next))
		next++;
	return next + 1 < end && (*next == '\'' || *next == '$' || pg_strncasecmp(next, "e'", 2) == 0);
}

/*
 * How much of a text precedes anything that may be a password.  It goes by words, as
 * it must also serve for what does not parse and for statements inside strings.
 */
int
sfopt_length_before_secret(SfoptSlice text)
{
	const char *end = text.data + text.length;
	bool follows_verb = false;
	bool has_credentials = false;

	for (const char *next = text.data; next < end;)
	{
		SfoptSlice word = {next, 0};

		if (has_credentials && (*next == '\'' || *next == '$'))
			return (int) (next - text.data);
		for (; next < end && is_word_byte(*next); next++)
			word.length++;
		if (word.length == 0)
			next++;
		else if (is_word(word, "password") && (has_credentials || begins_value(next, end)))
			return (int) (next - text.data);
		else
		{
			has_credentials |= follows_verb && (is_word(word, "role") || is_word(word, "user") || is_word(word, "group") ||
												is_word(word, "server") || is_word(word, "subscription"));
			follows_verb = is_word(word, "create") || is_word(word, "alter");
		}
	}
	return text.length;
}

static uint64
hash_text(const char *data, int length, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) data, length, seed);
}

/* Every statement pays for this, so whatever can wait is left to sfopt_seal_text(). */
pg_attribute_hot void
sfopt_keep_text(SfoptKeptText *kept, SfoptSlice text)
{
	kept->is_cut = text.length > SFOPT_HISTORY_TEXT_SIZE;
	kept->length = kept->is_cut ? pg_mbcliplen(text.data, text.length, SFOPT_HISTORY_TEXT_SIZE) : text.length;
	kept->hash = kept->is_cut ? hash_text(text.data + kept->length, text.length - kept->length, 0) : 0;
	memcpy(kept->data, text.data, kept->length);
}

bool
sfopt_is_kept_text(const SfoptKeptText *kept, SfoptSlice text)
{
	return (kept->is_cut ? text.length > kept->length : text.length == kept->length) && memcmp(kept->data, text.data, kept->length) == 0;
}

/* Makes a text fit to be shown.  The hash leaves a password out too, or guesses could be checked against it. */
void
sfopt_seal_text(SfoptKeptText *kept)
{
	int length = sfopt_length_before_secret((SfoptSlice){kept->data, kept->length});

	kept->hash = hash_text(kept->data, length, length < kept->length ? 0 : kept->hash);
	kept->is_cut |= length < kept->length;
	kept->length = length;
}

uint64
sfopt_history_hash(const char *sql)
{
	SfoptKeptText kept;

	sfopt_keep_text(&kept, sfopt_statement_text(sql, 0, 0));
	sfopt_seal_text(&kept);
	return kept.hash;
}
