/* digest.h - a stream that computes the SHA-256 or SHA-512 of the bytes that pass through it. */
#ifndef ARCHIVE_STREAM_DIGEST_H
#define ARCHIVE_STREAM_DIGEST_H

#include "archive/stream/stream.h"

enum digest_algorithm { DIGEST_SHA256, DIGEST_SHA512 };

/* The longest digest in hexadecimal, and a NUL. */
#define DIGEST_HEX_BYTES 129

#define HASHER_DIGEST_BYTES 32

/* Computes one SHA-256 after another, on another core. */
struct hasher {
	void (*update)(struct hasher *hasher, struct span data);
	int (*finish)(struct hasher *hasher, uint8_t digest[HASHER_DIGEST_BYTES],
		      struct keel_error *err);
};

/*
 * A stream of the rest of `input`, which must outlast it. It lies in the same source as `input`,
 * but stream_skip() reads what it passes over, so that every byte is hashed.
 */
MUST_CHECK int stream_digest(enum digest_algorithm algorithm, struct stream *input,
			     struct stream **out, struct keel_error *err);

/*
 * Before such a stream is read: leave its hashing to `hasher`, if that is not NULL and can do it.
 * Nothing else may use `hasher` until digest_finish(), which may then be called only once.
 */
void digest_delegate(struct stream *stream, struct hasher *hasher);

/*
 * Read a stream from stream_digest() to its end, and write the digest of all its bytes in lower
 * case. Their number is then `consumed_bytes`.
 */
MUST_CHECK int digest_finish(struct stream *stream, char hex[DIGEST_HEX_BYTES],
			     struct keel_error *err);

#endif
