/*
 * radix_select.h
 *	  Finding the k'th smallest of a collection of 64-bit integers.
 */
#ifndef SFOPT_RADIX_SELECT_H
#define SFOPT_RADIX_SELECT_H

#include "kernel/collection.h"

extern void sfopt_radix_select(SfoptKernelHost *host, SfoptCollection *collection,
							   const int64 *ranks, int nranks, int64 *results);

#endif
