/* blob.c - digests as text, and reading a blob under its digest. */
#include "archive/oci/blob.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "linux/sys/runtime.h"

/* The names of both algorithms have this length. */
enum { ALGORITHM_BYTES = sizeof("sha256") - 1, SHA512_HEX_DIGITS = 128 };

static const char *hex_of(const char *digest)
{
	return digest + ALGORITHM_BYTES + 1;
}

size_t hex_digit_count(struct span text)
{
	size_t count = 0;

	while (count < text.len && text.ptr[count] && strchr("0123456789abcdef", text.ptr[count]))
		count++;
	return count;
}

int digest_check(const char *digest, struct keel_error *err)
{
	const struct span text = span_str(digest);
	const size_t digits = span_starts_with(text, "sha256:")	  ? SHA256_HEX_DIGITS
			      : span_starts_with(text, "sha512:") ? SHA512_HEX_DIGITS
								  : 0;

	if (!digits && strchr(digest, ':'))
		return FAIL(err, KEEL_EFORMAT, "unsupported kind of digest '%s'", digest);
	if (!digits || strlen(hex_of(digest)) != digits ||
	    hex_digit_count(span_str(hex_of(digest))) != digits)
		return FAIL(err, KEEL_ECORRUPT, "invalid digest '%s'", digest);
	return KEEL_OK;
}

enum digest_algorithm digest_algorithm_of(const char *digest)
{
	return span_starts_with(span_str(digest), "sha512:") ? DIGEST_SHA512 : DIGEST_SHA256;
}

int digest_verify(struct stream *hashed, const char *name, const char *digest,
		  struct keel_error *err)
{
	char hex[DIGEST_HEX_BYTES];

	TRY(digest_finish(hashed, hex, err));
	if (strcmp(hex, hex_of(digest)) != 0)
		return FAIL(err, KEEL_ECORRUPT, "%s mismatch: expected %s, but found %.*s:%s", name,
			    digest, ALGORITHM_BYTES, digest, hex);
	return KEEL_OK;
}

int blob_open(struct layout_files *files, const struct blob *blob, struct stream **out,
	      uint64_t *size_bytes, struct keel_error *err)
{
	char path[sizeof("blobs/") + DIGEST_TEXT_BYTES];
	int rc;

	if (!blob->path) {
		ASSERT(digest_check(blob->digest, NULL) == KEEL_OK);
		snprintf(path, sizeof(path), "blobs/%.*s/%s", ALGORITHM_BYTES, blob->digest,
			 hex_of(blob->digest));
	}
	rc = files->open(files, blob->path ? blob->path : path, out, size_bytes, err);
	if (rc == KEEL_ENOENT || rc == KEEL_ENOTDIR)
		return FAIL(err, KEEL_ENOENT, "it is missing");
	if (rc == KEEL_EFILETYPE || rc == KEEL_EISDIR || rc == KEEL_ELOOP ||
	    rc == KEEL_ENAMETOOLONG)
		return FAIL(err, KEEL_ECORRUPT, "it is not a regular file");
	if (rc == KEEL_OK && blob->has_size && *size_bytes != blob->size_bytes) {
		stream_drop(out);
		return FAIL(err, KEEL_ECORRUPT,
			    "size mismatch: expected %" PRIu64 " bytes, but found %" PRIu64,
			    blob->size_bytes, *size_bytes);
	}
	return rc;
}

static int read_all(struct stream *stream, struct buf *out, struct keel_error *err)
{
	struct span bytes;

	do {
		TRY(stream_peek(stream, 1, &bytes, err));
		buf_put(out, bytes);
		stream_consume(stream, bytes.len);
	} while (bytes.len);
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

static int read_verified(struct stream *stored, const char *digest, struct buf *out,
			 struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *hashed = NULL;

	if (!digest[0])
		return read_all(stored, out, err);
	TRY(stream_digest(digest_algorithm_of(digest), stored, &hashed, err));
	TRY(read_all(hashed, out, err));
	return digest_verify(hashed, "digest", digest, err);
}

int blob_read_json(struct layout_files *files, const struct blob *blob, uint64_t *parsed_bytes,
		   json_t **out, struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *stored = NULL;
	CLEANUP(buf_free) struct buf text = buf_on(HOST_HEAP);
	uint64_t size_bytes;

	TRY(blob_open(files, blob, &stored, &size_bytes, err));
	if (size_bytes > MAX_JSON_BYTES)
		return FAIL(err, KEEL_ELIMIT, "it is larger than %d MiB", MAX_JSON_BYTES >> 20);
	*parsed_bytes += size_bytes;
	TRY(read_verified(stored, blob->digest, &text, err));
	return json_parse(buf_span(&text), out, err); /* OCI-1 */
}

bool blob_is_at_fault(int rc)
{
	return rc == KEEL_ENOENT || rc == KEEL_ECORRUPT || rc == KEEL_EFORMAT || rc == KEEL_ELIMIT;
}
