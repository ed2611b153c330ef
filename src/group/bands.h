/*
 * bands.h
 *	  Giving codes to the stretches into which some bounds cut a type's order.
 */
#ifndef SFOPT_BANDS_H
#define SFOPT_BANDS_H

#include "utils/sortsupport.h"

#include "group/dictionary.h"

typedef struct SfoptBands
{
	SfoptOrdinalKind kind;
	SortSupportData order; /* for a type without ordinals */
	int nbounds;
	Datum *bounds; /* ordinals, if the type has them */
} SfoptBands;

extern SfoptBands *sfopt_bands_create(Oid type, Oid collation, int max_bounds);
extern void sfopt_bands_add(SfoptBands *bands, Datum bound, Oid type);
extern void sfopt_bands_finish(SfoptBands *bands);
extern int sfopt_bands_code(SfoptBands *bands, Datum value, Oid type);
extern void sfopt_bands_encode(SfoptBands *bands, SfoptColumn values, int nrows, Datum *codes);

static inline int
sfopt_bands_ncodes(const SfoptBands *bands)
{
	return SFOPT_CODE_NULL + 2 + 2 * bands->nbounds;
}

#endif
