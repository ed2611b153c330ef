/*
 * text.h
 *	  What the history keeps of a statement's text.
 */
#ifndef SFOPT_HISTORY_TEXT_H
#define SFOPT_HISTORY_TEXT_H

#define SFOPT_HISTORY_TEXT_SIZE 4096

/* Part of a string, without a terminator. */
typedef struct SfoptSlice
{
	const char *data;
	int length;
} SfoptSlice;

typedef struct SfoptKeptText
{
	uint64 hash; /* until the text is sealed, only of what was cut off */
	int length;
	bool is_cut;
	char data[SFOPT_HISTORY_TEXT_SIZE];
} SfoptKeptText;

extern SfoptSlice sfopt_statement_text(const char *source, int location, int length);
extern int sfopt_length_before_secret(SfoptSlice text);
extern void sfopt_keep_text(SfoptKeptText *kept, SfoptSlice text);
extern bool sfopt_is_kept_text(const SfoptKeptText *kept, SfoptSlice text);
extern void sfopt_seal_text(SfoptKeptText *kept);

#endif
