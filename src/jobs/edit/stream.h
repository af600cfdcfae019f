/*
 * stream.h - the source of a cp that is standard input, or another pipe without a name.
 *
 * STREAM-1  A pipe is read into the spool before any lock is taken. The program that fills it may
 *           be another keel that reads the destination, and so holds or awaits that lock.
 * STREAM-2  What the spool has no room for is read under the lock. The job must not wait for that
 *           lock, since whoever holds it may be waiting for the pipe to be read.
 */
#ifndef JOBS_EDIT_STREAM_H
#define JOBS_EDIT_STREAM_H

#include "jobs/common/job_tx.h"

/* Its bytes are those in `head`, and then those left in `rest`. Either may be -1. */
struct stream {
	int head, rest;
	off_t rest_start; /* if `rest` is a file, where the stream starts in it; otherwise -1 */
};

#define STREAM_NONE ((struct stream){ -1, -1, -1 })

static inline bool stream_is_open(const struct stream *stream)
{
	return stream->head >= 0 || stream->rest >= 0;
}

/* Call this before the job takes a lock, and stream_close() whatever the result. */
MUST_CHECK int stream_open(struct stream *stream, const struct location *source,
			   struct job_tx *job_tx, struct keel_error *err);

/*
 * Write all of it at `*size_bytes`, and move that to its end. While the job only measures its
 * change, what is left in a pipe stays there.
 */
MUST_CHECK int stream_write(const struct stream *stream, struct job_tx *job_tx,
			    struct keel_writer *writer, uint64_t *size_bytes,
			    struct keel_error *err);

void stream_close(struct stream *stream);

#endif
