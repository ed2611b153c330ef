/*
 * page.h
 *	  The HTML around a report's data.
 */
#ifndef SFOPT_REPORT_PAGE_H
#define SFOPT_REPORT_PAGE_H

#include "lib/stringinfo.h"

extern text *sfopt_report_page(const StringInfoData *json);

#endif
