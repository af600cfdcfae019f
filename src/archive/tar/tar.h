/*
 * tar.h - reads tar and cpio archives, which go from start to end and may be compressed, with
 * libarchive.
 *
 * TAR-1  An archive that is cut anywhere is KEEL_ECORRUPT. Only a tar's end marker may be missing,
 *        and only where something else shows that the stream is whole.
 * TAR-2  A damaged header is KEEL_ECORRUPT. No reader searches for the next good one.
 * TAR-3  Names are bytes, and are never converted.
 */
#ifndef ARCHIVE_TAR_TAR_H
#define ARCHIVE_TAR_TAR_H

#include "archive/member.h"
#include "archive/stream/stream.h"

/* Enough bytes for the two probes: one more than the longest empty tar. */
#define TAR_HEAD_BYTES (10240 + 1)

/*
 * Whether an uncompressed archive of this format starts with `head`, which has TAR_HEAD_BYTES
 * unless the input is shorter. Zeros are an empty tar only if they are all the input, and at most
 * 10 KiB.
 */
bool tar_probe(struct span head);
bool cpio_probe(struct span head);

/*
 * Hand each member of an uncompressed tar to `sink`, and then read `stream` to its end. A missing
 * end marker is an error unless `is_whole`.
 */
MUST_CHECK int tar_read(struct stream *stream, bool is_whole, struct member_sink *sink,
			struct keel_error *err);

enum stream_format { STREAM_UNKNOWN, STREAM_TAR, STREAM_CPIO };

struct stream_archive {
	/* The caller may set this to pin it. It stays STREAM_UNKNOWN if the stream is neither. */
	enum stream_format format;
	bool is_whole; /* set by the caller: a digest will show whether the input was cut */
	const char *compression; /* the name of the first codec that was met, or NULL */
	/*
	 * If nothing was pinned and the input decompresses to neither format: a stream of those
	 * bytes, with none consumed, for the caller to drop. Otherwise NULL.
	 */
	struct stream *other;
};

/*
 * Read a tar or a chain of cpio archives from `input`, to its end. Each may be compressed.
 * KEEL_EFORMAT if it is neither; if `compression` is NULL too, nothing of `input` was consumed.
 */
MUST_CHECK int stream_archive_read(struct stream_archive *archive, struct stream *input,
				   struct member_sink *sink, struct keel_error *err);

/* Use libarchive once, while the process is not yet jailed. */
void tar_warm_up(void);

#endif
