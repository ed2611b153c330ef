/*
 * file.c
 *	  Append-only temporary files with random reads.
 *
 * Callers write and read whole chunks, so BufFile's buffer would only add a
 * copy and split each transfer into blocks.
 */
#include "postgres.h"

#include <fcntl.h>

#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "utils/wait_event.h"

#include "group/file.h"

static void
open_file(SfoptFile *file, bool create)
{
	char name[16];

	if (file->set == NULL)
	{
		PrepareTempTablespaces();
		file->handle = OpenTemporaryFile(false);
		return;
	}
	snprintf(name, sizeof(name), "%d", file->number);
	file->handle = create ? FileSetCreate(file->set, name) : FileSetOpen(file->set, name, O_RDONLY);
	if (file->handle <= 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not open temporary file \"%s\": %m", name));
}

/* The block boundaries that a transfer crosses, which add up to the blocks of the file. */
static int64
blocks_crossed(uint64 offset, Size size)
{
	return (int64) ((offset + size + BLCKSZ - 1) / BLCKSZ - (offset + BLCKSZ - 1) / BLCKSZ);
}

/* Returns the offset of the data. */
uint64
sfopt_file_append(SfoptFile *file, const void *data, Size size, SfoptUsage *usage)
{
	uint64 offset = file->size;

	if (file->handle <= 0)
		open_file(file, true);
	while (file->size < offset + size)
	{
		Size done = file->size - offset;
		ssize_t written = FileWrite(file->handle, (char *) data + done, (int) (size - done),
									(off_t) file->size, WAIT_EVENT_BUFFILE_WRITE);

		if (written <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not write to file \"%s\": %m", FilePathName(file->handle)));
		file->size += written;
	}
	usage->spilled_bytes += (int64) size;
	pgBufferUsage.temp_blks_written += blocks_crossed(offset, size);
	return offset;
}

void
sfopt_file_read(SfoptFile *file, uint64 offset, void *data, Size size)
{
	ssize_t got;

	if (file->handle <= 0)
		open_file(file, false);
	got = FileRead(file->handle, data, (int) size, (off_t) offset, WAIT_EVENT_BUFFILE_READ);
	if (got < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read file \"%s\": %m", FilePathName(file->handle)));
	if ((Size) got != size)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("could not read file \"%s\": read %zd of %zu", FilePathName(file->handle), got, size));
	pgBufferUsage.temp_blks_read += blocks_crossed(offset, size);
}

/* A private file is deleted, and can be used again. */
void
sfopt_file_close(SfoptFile *file)
{
	if (file->handle > 0)
		FileClose(file->handle);
	file->handle = 0;
	file->size = 0;
}
