/*
 * directory.c - recognizes a zip file, and finds its central directory.
 *
 * An end record's signature may also occur in a comment, or in a member that is itself a zip file.
 * To take such a record for the archive's would give another tree, and no error. So:
 *
 * DIRECTORY-1  An end record counts only if a directory starts where it says.
 * DIRECTORY-2  It does not count if it lies in the comment of another that does.
 * DIRECTORY-3  If the bytes before the archive start a zip that they do not end, then the archive
 *              is a member of that one, which has been cut.
 * DIRECTORY-4  If the bytes after it end a tar or cpio archive, then it is a member of that one,
 *              whose first header is damaged.
 */
#include "archive/zip/directory.h"

#include <string.h>

#include "archive/tar/tar_block.h"
#include "archive/zip/format.h"
#include "archive/zip/methods.h"
#include "archive/zip/read_buffer.h"
#include "archive/zip/zip.h"

enum {
	TAIL_BYTES = 2 * (ZIP_END_BYTES + UINT16_MAX), /* a comment, and as much padding */
	MAX_SCANNED_BYTES = 64 << 20, /* of a prefix */
	SCAN_STEP_BYTES = 64 << 10,
	SCAN_OVERLAP_BYTES = 256, /* for a record that starts at the end of a step */
};

#define CPIO_TRAILER "TRAILER!!!"

struct end_record {
	struct zip_directory directory;
	uint64_t stated_offset; /* of the directory */
	uint64_t comment_end;
	bool is_split;
};

static bool is_end_record(struct span bytes)
{
	return bytes.len >= ZIP_END_BYTES && span_starts_with(bytes, ZIP_END);
}

static struct end_record parse_end(const uint8_t *record, uint64_t at)
{
	uint16_t disk = load_le16(record + 4);

	return (struct end_record){
		.directory = { .limit = at,
			       .stated_count = load_le16(record + 10),
			       .stated_bytes = load_le32(record + 12) },
		.stated_offset = load_le32(record + 16),
		.comment_end = at + ZIP_END_BYTES + load_le16(record + 20),
		.is_split = disk != 0,
	};
}

/* `*out` is NULL unless a record with this signature is at `at`, and ends by `limit`. */
static int get_record(struct read_buffer *buffer, const char *signature, size_t bytes, uint64_t at,
		      uint64_t limit, const uint8_t **out, struct keel_error *err)
{
	struct span record;

	*out = NULL;
	if (at > limit || bytes > limit - at)
		return KEEL_OK;
	TRY(read_buffer_get(buffer, at, bytes, &record, err));
	if (span_starts_with(record, signature))
		*out = record.ptr;
	return KEEL_OK;
}

/* The locator alone announces Zip64: a writer may leave true values in the old record too. */
static int apply_zip64(struct read_buffer *buffer, struct end_record *end, struct keel_error *err)
{
	const uint64_t locator_at = end->directory.limit - ZIP_LOCATOR_BYTES;
	const uint8_t *record;
	uint64_t at, stated_at;

	TRY(get_record(buffer, ZIP_LOCATOR, ZIP_LOCATOR_BYTES, locator_at, end->directory.limit,
		       &record, err));
	if (!record)
		return KEEL_OK;
	stated_at = load_le64(record + 8);
	/* A prefix makes `stated_at` wrong, so the usual place comes first. */
	at = locator_at - ZIP_END64_BYTES;
	TRY(get_record(buffer, ZIP_END64, ZIP_END64_BYTES, at, locator_at, &record, err));
	if (!record) {
		at = stated_at;
		TRY(get_record(buffer, ZIP_END64, ZIP_END64_BYTES, at, locator_at, &record, err));
	}
	if (!record)
		return KEEL_OK;
	end->directory = (struct zip_directory){ .limit = at,
						 .stated_count = load_le64(record + 32),
						 .stated_bytes = load_le64(record + 40),
						 .is_zip64 = true };
	end->stated_offset = load_le64(record + 48);
	end->is_split = load_le32(record + 16) != 0;
	return KEEL_OK;
}

static int try_start(struct read_buffer *buffer, struct end_record *end, uint64_t start,
		     bool *is_valid, struct keel_error *err)
{
	const uint8_t *record;

	TRY(get_record(buffer, ZIP_CENTRAL, ZIP_CENTRAL_BYTES, start, end->directory.limit, &record,
		       err));
	end->directory.start = start;
	end->directory.base = start - end->stated_offset;
	*is_valid = record && start >= end->stated_offset;
	return KEEL_OK;
}

/* DIRECTORY-1. An empty zip has no directory to show, so it must be a file's start or its end. */
static int locate(struct read_buffer *buffer, struct end_record *end, bool *is_valid,
		  struct keel_error *err)
{
	struct zip_directory *directory = &end->directory;

	TRY(apply_zip64(buffer, end, err));
	if (!directory->stated_count && !directory->stated_bytes) {
		directory->start = directory->base = directory->limit;
		*is_valid = (!end->stated_offset || end->stated_offset == directory->limit) &&
			    (!directory->limit || end->comment_end == buffer->source->size_bytes);
		return KEEL_OK;
	}
	TRY(try_start(buffer, end, directory->limit - directory->stated_bytes, is_valid, err));
	if (!*is_valid)
		TRY(try_start(buffer, end, end->stated_offset, is_valid, err));
	return KEEL_OK;
}

/* DIRECTORY-2. A record among the members of `later` belongs to an inner zip. */
static bool encloses(const struct end_record *earlier, const struct end_record *later)
{
	const uint64_t at = earlier->directory.limit;

	return earlier->comment_end > later->directory.limit &&
	       (at < later->directory.base || at >= later->directory.start);
}

static int find_end(const struct source *source, struct end_record *out, bool *is_found,
		    struct keel_error *err)
{
	CLEANUP(read_buffer_free) struct read_buffer tail_buffer = { .source = source };
	CLEANUP(read_buffer_free) struct read_buffer buffer = { .source = source };
	const size_t tail_bytes = (size_t)MIN(source->size_bytes, TAIL_BYTES);
	const uint64_t tail_at = source->size_bytes - tail_bytes;
	struct span tail;

	*is_found = false;
	TRY(read_buffer_get(&tail_buffer, tail_at, tail_bytes, &tail, err));
	for (size_t i = tail.len; i--;) {
		struct end_record end;
		bool is_valid;

		if (tail.ptr[i] != 'P' || !is_end_record(span_after(tail, i)))
			continue;
		end = parse_end(tail.ptr + i, tail_at + i);
		TRY(locate(&buffer, &end, &is_valid, err));
		if (is_valid && (!*is_found || encloses(&end, out))) {
			*out = end;
			*is_found = true;
		}
	}
	return KEEL_OK;
}

/* A program that reads zip files has the signature among its constants, so that is not enough. */
static bool is_local_header(struct span bytes)
{
	struct span name;

	if (bytes.len <= ZIP_LOCAL_BYTES || !span_starts_with(bytes, ZIP_LOCAL) ||
	    bytes.ptr[4] > ZIP_NEWEST_VERSION || !zip_method_name(load_le16(bytes.ptr + 8)))
		return false;
	name = span_after(bytes, ZIP_LOCAL_BYTES);
	name.len = MIN(name.len, load_le16(bytes.ptr + 26));
	return name.len && span_find(name, 0) == name.len;
}

/* Whether `bytes`, which are at `at`, end the zip whose first local header is at `first`. */
static bool ends_zip(struct span bytes, uint64_t at, uint64_t first)
{
	struct end_record end;
	uint64_t stated_at;

	if (!is_end_record(bytes))
		return false;
	end = parse_end(bytes.ptr, at);
	stated_at = end.stated_offset + end.directory.stated_bytes;
	return stated_at == at || stated_at == at - first; /* adjusted for a prefix, or not */
}

/* Whether a zip starts in the first `bytes` of `source`, and does not end there. */
static int find_unfinished(const struct source *source, uint64_t bytes, bool *is_unfinished,
			   struct keel_error *err)
{
	CLEANUP(read_buffer_free) struct read_buffer buffer = { .source = source };
	uint64_t first = 0;

	*is_unfinished = false;
	for (uint64_t at = 0; at < MIN(bytes, MAX_SCANNED_BYTES); at += SCAN_STEP_BYTES) {
		struct span step;

		TRY(read_buffer_get(&buffer, at,
				    (size_t)MIN(bytes - at, SCAN_STEP_BYTES + SCAN_OVERLAP_BYTES),
				    &step, err));
		for (size_t i = 0; i < MIN(step.len, SCAN_STEP_BYTES); i++) {
			if (step.ptr[i] != 'P')
				continue;
			if (*is_unfinished) {
				*is_unfinished = !ends_zip(span_after(step, i), at + i, first);
			} else if (is_local_header(span_after(step, i))) {
				*is_unfinished = true;
				first = at + i;
			}
		}
	}
	return KEEL_OK;
}

/* DIRECTORY-4. Other bytes may follow a zip: padding, or the signature of a program. */
static int check_not_wrapped(const struct source *source, const struct end_record *end,
			     struct keel_error *err)
{
	CLEANUP(read_buffer_free) struct read_buffer buffer = { .source = source };
	const uint64_t base = end->directory.base;
	struct span rest;
	bool ends_tar;

	if (!base)
		return KEEL_OK;
	TRY(read_buffer_get(&buffer, end->comment_end,
			    (size_t)(source->size_bytes - end->comment_end), &rest, err));
	ends_tar = base % TAR_BLOCK_BYTES == 0 && rest.len >= TAR_END_MARKER_BYTES &&
		   span_leading_zeros(span_after(rest, rest.len - TAR_END_MARKER_BYTES)) ==
			   TAR_END_MARKER_BYTES;
	if (ends_tar || memmem(rest.ptr, rest.len, CPIO_TRAILER, strlen(CPIO_TRAILER)))
		return FAIL(err, KEEL_ECORRUPT,
			    "damaged %s archive: only a zip among its members can be read",
			    ends_tar ? "tar" : "cpio");
	return KEEL_OK;
}

static int get_head(struct read_buffer *buffer, struct span *out, struct keel_error *err)
{
	return read_buffer_get(
		buffer, 0, (size_t)MIN(buffer->source->size_bytes, ZIP_SIGNATURE_BYTES), out, err);
}

int zip_probe(const struct source *source, bool *is_zip, struct keel_error *err)
{
	static const char *const starts[] = { ZIP_LOCAL, ZIP_END, ZIP_SPLIT };
	CLEANUP(read_buffer_free) struct read_buffer buffer = { .source = source };
	struct end_record end;
	struct span head;

	TRY(get_head(&buffer, &head, err));
	for (size_t i = 0; i < ARRAY_LEN(starts); i++) {
		*is_zip = head.len >= strlen("PK") && !mem_compare(head.ptr, starts[i], head.len);
		if (*is_zip)
			return KEEL_OK;
	}
	TRY(find_end(source, &end, is_zip, err));
	/* A program that carries a zip, and has been cut. */
	if (!*is_zip && (span_starts_with(head, "#!") || span_starts_with(head, "\177ELF") ||
			 span_starts_with(head, "MZ")))
		TRY(find_unfinished(source, source->size_bytes, is_zip, err));
	return KEEL_OK;
}

static int fail_split(struct keel_error *err)
{
	return FAIL(err, KEEL_EFORMAT, "a zip archive that is split into parts is not supported");
}

static int fail_without_end(const struct source *source, struct keel_error *err)
{
	CLEANUP(read_buffer_free) struct read_buffer buffer = { .source = source };
	struct span head;
	bool is_zip;

	TRY(zip_probe(source, &is_zip, err));
	if (!is_zip)
		return FAIL(err, KEEL_EFORMAT, "not a zip archive, or a truncated one");
	TRY(get_head(&buffer, &head, err));
	if (span_starts_with(head, ZIP_SPLIT))
		return fail_split(err);
	return FAIL(err, KEEL_ECORRUPT, "truncated zip archive: no central directory at its end");
}

int zip_directory_find(const struct source *source, struct zip_directory *out,
		       struct keel_error *err)
{
	struct end_record end;
	bool is_found, is_inner;

	TRY(find_end(source, &end, &is_found, err));
	if (!is_found)
		return fail_without_end(source, err);
	if (end.is_split)
		return fail_split(err);
	if (end.comment_end > source->size_bytes)
		return FAIL(err, KEEL_ECORRUPT, "truncated zip archive: it ends in its comment");
	TRY(find_unfinished(source, end.directory.base, &is_inner, err));
	if (is_inner) /* DIRECTORY-3 */
		return FAIL(err, KEEL_ECORRUPT,
			    "truncated zip archive: its last central directory is a member's");
	TRY(check_not_wrapped(source, &end, err));
	*out = end.directory;
	return KEEL_OK;
}

bool zip_directory_is_whole(const struct zip_directory *directory, uint64_t count, uint64_t stop)
{
	if (stop != directory->limit && stop - directory->start != directory->stated_bytes)
		return false;
	if (directory->is_zip64)
		return count == directory->stated_count;
	/* Without Zip64, a count that does not fit either wraps around or stays at the most. */
	return (uint16_t)count == directory->stated_count ||
	       MIN(count, UINT16_MAX) == directory->stated_count;
}
