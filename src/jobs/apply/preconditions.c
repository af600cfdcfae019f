/*
 * preconditions.c - checks the "expect" entries of a change set: that a path exists or does not, or
 * that a file has a given SHA-256. A file that is hashed joins the transaction's read set, so the
 * commit fails if it changes afterwards.
 */
#include <nettle/base16.h>

#include "jobs/apply/change_set.h"

static void reader_drop(struct keel_reader **reader)
{
	keel_reader_close(*reader);
}

static int hash_file(struct job_tx *job_tx, const char *path, uint8_t digest[SHA256_DIGEST_SIZE],
		     struct keel_error *err)
{
	CLEANUP(reader_drop) struct keel_reader *reader = NULL;
	uint8_t chunk[64 << 10];
	struct sha256_ctx hash;
	size_t got = sizeof(chunk);

	TRY(keel_tx_open_reader(job_tx->target.tx, path, 0, &reader, err));
	sha256_init(&hash);
	for (uint64_t offset = 0; got == sizeof(chunk); offset += got) {
		TRY(job_tx_tick(job_tx, NULL, err));
		TRY(keel_reader_read(reader, offset, chunk, sizeof(chunk), &got, err));
		sha256_update(&hash, got, chunk);
	}
	sha256_digest(&hash, SHA256_DIGEST_SIZE, digest);
	return KEEL_OK;
}

static int check(struct job_tx *job_tx, const char *path, const struct expectation *expectation,
		 struct keel_error *err)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	char hex[2 * SHA256_DIGEST_SIZE + 1] = "";
	struct keel_stat stat;
	int rc = keel_tx_stat(job_tx->target.tx, path, &stat, err);

	if (rc == KEEL_ENOENT || rc == KEEL_ENOTDIR)
		return expectation->exists ? FAIL(err, KEEL_EMISMATCH, "it does not exist")
					   : KEEL_OK;
	TRY(rc);
	if (!expectation->exists)
		return FAIL(err, KEEL_EMISMATCH, "it exists");
	if (expectation->wants_directory && stat.kind != KEEL_DIRECTORY)
		return FAIL(err, KEEL_EMISMATCH, "it is a %s, and a last slash is for a directory",
			    keel_kind_name(stat.kind));
	if (!expectation->has_digest)
		return KEEL_OK;
	if (stat.kind != KEEL_FILE)
		return FAIL(err, KEEL_EMISMATCH, "it is a %s, which has no SHA-256",
			    keel_kind_name(stat.kind));
	TRY(hash_file(job_tx, path, digest, err));
	if (mem_compare(digest, expectation->digest, sizeof(digest)) == 0)
		return KEEL_OK;
	base16_encode_update(hex, sizeof(digest), digest);
	return FAIL(err, KEEL_EMISMATCH, "its SHA-256 is %s", hex);
}

int expectation_check(struct job_tx *job_tx, const struct expectation *expectation,
		      struct keel_error *err)
{
	struct tx_path storage;
	const char *path = job_tx_path(job_tx, span_str(expectation->path), &storage);
	int rc = check(job_tx, path, expectation, err);

	if (rc < 0)
		error_prefix(err, "\"expect\" is not met");
	return error_at(err, rc, path);
}
