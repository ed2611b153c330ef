/*
 * deform.h
 *	  Decoding heap tuples into columns.
 */
#ifndef SFOPT_DEFORM_H
#define SFOPT_DEFORM_H

#include "access/htup_details.h"

#include "batch/batch.h"

typedef struct SfoptDeformer SfoptDeformer;

extern SfoptDeformer *sfopt_deformer_create(TupleDesc descriptor, const Bitmapset *columns);
extern void sfopt_deform(SfoptDeformer *deformer, const HeapTupleHeader *tuples, SfoptBatch *batch);

#endif
