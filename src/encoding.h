/*
 * encoding.h
 *	  Converting text that is only to be shown.
 */
#ifndef SFOPT_ENCODING_H
#define SFOPT_ENCODING_H

extern char *sfopt_convert_leniently(const char *text, int length, int from, int to);

#endif
