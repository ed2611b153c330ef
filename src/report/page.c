/*
 * page.c
 *	  The HTML around a report's data.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "encoding.h"
#include "report/page.h"

/* pgxs.mk turns the two files into string constants. */
static const char style[] =
#include "report/report.css.inc"
	;
static const char script[] =
#include "report/report.js.inc"
	;

/*
 * JSON has "<" and anything beyond ASCII only in strings, where they can be escaped.  Then
 * no text can end the element that holds it, and the page is the same in every client encoding.
 */
static void
append_escaped(StringInfo page, const StringInfoData *json)
{
	const char *next = sfopt_convert_leniently(json->data, json->len, GetDatabaseEncoding(), PG_UTF8);

	for (; *next != '\0'; next += pg_utf_mblen((const unsigned char *) next))
	{
		pg_wchar code = utf8_to_unicode((const unsigned char *) next);

		if (code > 0xFFFF)
			appendStringInfo(page, "\\u%04x\\u%04x", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
		else if (code > 0x7F || code == '<')
			appendStringInfo(page, "\\u%04x", code);
		else
			appendStringInfoCharMacro(page, (char) code);
	}
}

/* Its security policy forbids the browser to load anything. */
text *
sfopt_report_page(const StringInfoData *json)
{
	StringInfoData page;

	initStringInfo(&page);
	appendStringInfo(&page,
					 "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
					 "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
					 "<meta name=\"viewport\" content=\"width=device-width\">\n<title>sfopt report</title>\n<style>\n%s</style>\n</head>\n"
					 "<body>\n<noscript>This report is drawn by JavaScript.</noscript>\n<script id=\"data\" type=\"application/json\">",
					 style);
	append_escaped(&page, json);
	appendStringInfo(&page, "</script>\n<script>\n%s</script>\n</body>\n</html>", script);
	return cstring_to_text_with_len(page.data, page.len);
}
