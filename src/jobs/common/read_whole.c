/*
 * read_whole.c - reads whole files with keel_tx_get(), and fails with KEEL_ECONFLICT if a file's
 * size is no longer the one that its stat gave.
 */
#include "jobs/common/read_whole.h"

#include <inttypes.h>

#include <keel/apply.h>

int read_whole_prepare(const struct job_tx *job_tx, const char *path, uint64_t size_bytes,
		       struct buf *into, struct keel_get *out, struct keel_error *err)
{
	const uint64_t max_bytes = MAX(job_tx->max_input_bytes, KEEL_INPUT_MAX);

	if (size_bytes > max_bytes)
		return error_at(err,
				FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_INPUT,
					    "is past the limit of %" PRIu64
					    " bytes for a file that is edited in memory",
					    max_bytes),
				path);
	/* Asking for one more byte detects a file that grew between its stat and this read. */
	*out = (struct keel_get){ path, .bytes = (size_t)size_bytes + 1 };
	out->data = size_bytes < SIZE_MAX ? buf_extend(into, out->bytes) : NULL;
	if (!out->data)
		return error_at(err, FAIL_MEMORY(err), path);
	into->len--;
	return KEEL_OK;
}

int read_whole_batch(struct job_tx *job_tx, struct keel_get *files, size_t count,
		     struct keel_error *err)
{
	TRY(keel_tx_get(job_tx->target.tx, files, count, err));
	for (size_t i = 0; i < count; i++)
		if (files[i].got + 1 != files[i].bytes)
			return error_at(err,
					FAIL(err, KEEL_ECONFLICT, "it changed while it was read"),
					files[i].path);
	return KEEL_OK;
}

int read_whole(struct job_tx *job_tx, const char *path, uint64_t size_bytes, struct buf *out,
	       struct keel_error *err)
{
	struct keel_get get;

	TRY(read_whole_prepare(job_tx, path, size_bytes, out, &get, err));
	return read_whole_batch(job_tx, &get, 1, err);
}
