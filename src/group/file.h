/*
 * file.h
 *	  Append-only temporary files with random reads.
 */
#ifndef SFOPT_FILE_H
#define SFOPT_FILE_H

#include "storage/fileset.h"

#include "group/memory.h"

/* All zeros is a private file.  It is opened on first use. */
typedef struct SfoptFile
{
	FileSet *set; /* if shared among workers */
	int number;	  /* within the set */
	File handle;
	uint64 size;
} SfoptFile;

extern uint64 sfopt_file_append(SfoptFile *file, const void *data, Size size, SfoptUsage *usage);
extern void sfopt_file_read(SfoptFile *file, uint64 offset, void *data, Size size);
extern void sfopt_file_close(SfoptFile *file);

#endif
