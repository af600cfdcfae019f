/* blob.h - opens the files of a layout, and checks them against their sizes and digests. */
#ifndef ARCHIVE_OCI_BLOB_H
#define ARCHIVE_OCI_BLOB_H

#include "archive/oci/json.h"
#include "archive/oci/oci.h"
#include "archive/stream/digest.h"

/* "ALGORITHM:HEX", and a NUL. */
#define DIGEST_TEXT_BYTES (sizeof("sha512:") - 1 + DIGEST_HEX_BYTES)

enum { SHA256_HEX_DIGITS = 64, MAX_JSON_BYTES = 4 << 20 };

struct blob {
	const char *path; /* NULL for "blobs/ALGORITHM/HEX" */
	const char *digest; /* it has passed digest_check(), or is empty if there is a path */
	bool has_size;
	uint64_t size_bytes;
};

static inline struct blob blob_at(const char *path)
{
	return (struct blob){ .path = path, .digest = "" };
}

/* How many lower-case hexadecimal digits `text` starts with. */
size_t hex_digit_count(struct span text);

/* Accept only a SHA-256 or SHA-512 digest, in the one spelling that the specification allows. */
MUST_CHECK int digest_check(const char *digest, struct keel_error *err);

enum digest_algorithm digest_algorithm_of(const char *digest);

/*
 * Read a stream from stream_digest() to its end, and compare it with `digest`. The message of a
 * mismatch calls that `name`.
 */
MUST_CHECK int digest_verify(struct stream *hashed, const char *name, const char *digest,
			     struct keel_error *err);

/* Open it and check its size, but not its digest. KEEL_ENOENT if it is absent. */
MUST_CHECK int blob_open(struct layout_files *files, const struct blob *blob, struct stream **out,
			 uint64_t *size_bytes, struct keel_error *err);

/* Verify it and then parse it. Its size is added to `*parsed_bytes`. */
MUST_CHECK int blob_read_json(struct layout_files *files, const struct blob *blob,
			      uint64_t *parsed_bytes, json_t **out, struct keel_error *err);

/* Whether a failure comes from what the layout holds or lacks, rather than from the machine. */
bool blob_is_at_fault(int rc);

/* Turn the absence of a blob into KEEL_ECORRUPT. Returns any other `rc`. */
static inline int blob_required(int rc, struct keel_error *err)
{
	return rc == KEEL_ENOENT ? FAIL(err, KEEL_ECORRUPT, "it is missing") : rc;
}

/* If `rc` is the blob's fault, put `role` and the blob's name before its message. Returns `rc`. */
static inline int blob_error(const char *role, const struct blob *blob, int rc,
			     struct keel_error *err)
{
	if (rc < 0 && blob_is_at_fault(rc))
		error_prefix(err, "%s %s", role, blob->path ? blob->path : blob->digest);
	return rc;
}

#endif
