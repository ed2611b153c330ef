/*
 * sketch.h
 *	  How a sample of a map's zones overlap, for drawing.
 */
#ifndef SFOPT_ZONEMAP_SKETCH_H
#define SFOPT_ZONEMAP_SKETCH_H

#define SFOPT_SKETCH_ZONES 32

typedef struct SfoptSketchRange
{
	bool is_empty;	 /* of values other than NULL */
	bool is_bounded; /* if not, it spans all others */
	int ends[2];	 /* places from zero up, which compare as the values do */
} SfoptSketchRange;

typedef struct SfoptColumnSketch
{
	const char *name;
	const char *min; /* of the sample; both are NULL if no zone has bounds */
	const char *max;
	SfoptSketchRange ranges[SFOPT_SKETCH_ZONES];
} SfoptColumnSketch;

typedef struct SfoptSketch
{
	uint32 nzones;
	int nsamples;
	int ncolumns;
	SfoptColumnSketch columns[FLEXIBLE_ARRAY_MEMBER];
} SfoptSketch;

extern SfoptSketch *sfopt_zonemap_sketch(Oid index);

#endif
