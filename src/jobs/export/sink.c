/* sink.c - passes an archive's bytes through its compressor to a stdio stream. */
#include "jobs/export/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio_ext.h>

#include "linux/sys/errno.h"
#include "linux/sys/fd.h"

static void keep_errno(struct sink *sink)
{
	error_set_errno(&sink->failure, errno, "cannot write the archive");
}

static void put(void *context, struct span bytes)
{
	struct sink *sink = context;

	sink->total_bytes += bytes.len;
	if (sink->file && !sink->failure.code &&
	    fwrite(bytes.ptr, 1, bytes.len, sink->file) < bytes.len)
		keep_errno(sink);
}

static int open_file(struct sink *sink, int fd, struct keel_error *err)
{
	CLEANUP(fd_drop) int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	sink->file = copy < 0 ? NULL : fdopen(copy, "w");
	if (!sink->file) {
		keep_errno(sink);
		return error_repeat(&sink->failure, err);
	}
	fd_take(&copy);
	setvbuf(sink->file, sink->buffer, _IOFBF, sizeof(sink->buffer));
	return KEEL_OK;
}

int sink_open(struct sink *sink, int fd, enum export_codec codec, struct keel_error *err)
{
	const struct compressor_output output = { put, sink };

	if (fd != SINK_NOWHERE)
		TRY(open_file(sink, fd, err));
	switch (codec) {
	case EXPORT_PLAIN:
		return KEEL_OK;
	case EXPORT_XZ_CRC32:
		return compressor_open_xz_crc32(output, &sink->compressor, err);
	case EXPORT_LZ4_LEGACY:
		return compressor_open_lz4_legacy(output, &sink->compressor, err);
	default:
		return compressor_open_libarchive(codec, output, &sink->compressor, err);
	}
}

void sink_write(struct sink *sink, struct span bytes)
{
	struct keel_error err;

	if (sink->failure.code || !bytes.len)
		return;
	if (!sink->compressor)
		put(sink, bytes);
	else if (sink->compressor->write(sink->compressor, bytes, &err) < 0)
		error_keep_first(&sink->failure, err.code, &err);
}

int sink_finish(struct sink *sink, struct keel_error *err)
{
	struct keel_error cause;

	if (sink->compressor && !sink->failure.code &&
	    sink->compressor->finish(sink->compressor, &cause) < 0)
		error_keep_first(&sink->failure, cause.code, &cause);
	if (sink->file && !sink->failure.code && fflush(sink->file) == EOF)
		keep_errno(sink);
	return error_repeat(&sink->failure, err);
}

void sink_close(struct sink *sink)
{
	if (sink->file) {
		__fpurge(sink->file); /* after a failure, nobody waits for a stalled pipe */
		fclose(sink->file);
		sink->file = NULL;
	}
	if (sink->compressor)
		sink->compressor->free(sink->compressor);
	sink->compressor = NULL;
}
