/* stream.c - drains a pipe into the spool, and later passes both to a keel_writer. */
#include "jobs/edit/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "linux/image/spool.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/write_fd.h"

enum { CHUNK_BYTES = 64 << 10, CANCEL_CHECK_MS = 100 };

/* Close `rest` if its end comes before the spool is full. */
static int drain(struct stream *stream, const struct spool *spool, const struct job_tx *job_tx,
		 struct keel_error *err)
{
	struct pollfd input = { .fd = stream->rest, .events = POLLIN };
	const uint64_t room = spool_room(spool);
	uint8_t chunk[CHUNK_BYTES];

	for (uint64_t done = 0; done < room && stream->rest >= 0;) {
		ssize_t got;

		TRY(job_tx_tick(job_tx, NULL, err));
		if (poll(&input, 1, CANCEL_CHECK_MS) <= 0)
			continue;
		got = read(stream->rest, chunk, MIN(sizeof(chunk), room - done));
		if (got < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (got < 0)
			return fail_errno(err, errno, "cannot read it");
		if (got == 0)
			fd_drop(&stream->rest);
		TRY(spool_write(spool, done, span_of(chunk, (size_t)got), err));
		done += (uint64_t)got;
	}
	return KEEL_OK;
}

static int spool_head(struct stream *stream, struct job_tx *job_tx, struct keel_error *err)
{
	uint64_t limit_bytes = job_tx->image.max_spool_bytes;
	struct spool spool;

	TRY(spool_open(limit_bytes ? limit_bytes : SPOOL_DEFAULT_BYTES, &spool, err));
	stream->head = spool.fd;
	TRY(drain(stream, &spool, job_tx, err));
	/* STREAM-2 */
	if (stream->rest >= 0)
		job_tx->options.lock_timeout_ms = job_tx->image.lock_timeout_ms = -1;
	return KEEL_OK;
}

int stream_open(struct stream *stream, const struct location *source, struct job_tx *job_tx,
		struct keel_error *err)
{
	struct stat file;

	stream->rest = location_is_stdin(source)
			       ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			       : open(source->file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (stream->rest < 0 || fstat(stream->rest, &file) < 0)
		return fail_errno(err, errno, NULL);
	if (location_in_image(&job_tx->dest) && path_leads_to(job_tx->dest.file, &file))
		return FAIL(err, KEEL_EREFUSED,
			    "is the image that is written; copy that to another file first");
	/* Nobody waits for a file to be read. */
	if (S_ISREG(file.st_mode) || S_ISBLK(file.st_mode)) {
		stream->rest_start = lseek(stream->rest, 0, SEEK_CUR);
		return KEEL_OK;
	}
	return spool_head(stream, job_tx, err);
}

int stream_write(const struct stream *stream, struct job_tx *job_tx, struct keel_writer *writer,
		 uint64_t *size_bytes, struct keel_error *err)
{
	struct keel_tx *tx = job_tx->target.tx;

	if ((stream->head >= 0 && lseek(stream->head, 0, SEEK_SET) < 0) ||
	    (stream->rest_start >= 0 && lseek(stream->rest, stream->rest_start, SEEK_SET) < 0))
		return fail_errno(err, errno, "cannot go back to its start");
	if (stream->head >= 0)
		TRY(writer_copy_fd(tx, stream->head, false, writer, size_bytes, err));
	if (stream->rest < 0)
		return KEEL_OK;
	job_tx->need.is_partial = job_tx->is_measuring && stream->rest_start < 0;
	if (job_tx->need.is_partial)
		return KEEL_OK;
	return writer_copy_fd(tx, stream->rest, inode_has_holes(stream->rest), writer, size_bytes,
			      err);
}

void stream_close(struct stream *stream)
{
	fd_drop(&stream->head);
	fd_drop(&stream->rest);
}
