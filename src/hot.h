/*
 * hot.h
 *	  Keeping together the variables that every statement reads.
 *
 * A short statement finds the library's memory cold, so it pays for each page
 * and cache line more than for instructions.  pg_attribute_hot does this for code.
 */
#ifndef SFOPT_HOT_H
#define SFOPT_HOT_H

#ifdef __ELF__
#define SFOPT_HOT_DATA __attribute__((section("sfopt_hot")))
#else
#define SFOPT_HOT_DATA
#endif

#endif
