/* header.c - feeds one member's header to libarchive, and turns the result into a member. */
#include "archive/tar/header.h"

#include "archive/tar/framing.h"
#include "base/entry.h"

/* The state of libarchive's read callback. */
struct feed {
	struct header_input input;
	uint64_t fed_bytes;
	size_t lent_bytes; /* the last of those, which are still to be consumed from the stream */
	int rc;
	struct keel_error *err;
};

static int lend_from_stream(struct feed *feed, struct span *out)
{
	struct header_input *input = &feed->input;
	const size_t left = input->max_rest_bytes - (size_t)(feed->fed_bytes - input->start.len);

	stream_consume(input->rest, feed->lent_bytes);
	feed->lent_bytes = 0;
	if (!left)
		return FAIL(feed->err, KEEL_ELIMIT, "a header passes the limit of %zu KiB",
			    input->max_rest_bytes >> 10);
	TRY(stream_peek(input->rest, 1, out, feed->err));
	if (!out->len)
		return FAIL_TRUNCATED(feed->err);
	out->len = feed->lent_bytes = MIN(out->len, left);
	return KEEL_OK;
}

static la_ssize_t lend(struct archive *reader, void *context, const void **out)
{
	struct feed *feed = context;
	struct span bytes = { 0 };

	if (feed->fed_bytes < feed->input.start.len)
		bytes = feed->input.start;
	else if (feed->input.rest)
		feed->rc = lend_from_stream(feed, &bytes);
	if (feed->rc < 0)
		return -1;
	feed->fed_bytes += bytes.len;
	*out = bytes.ptr;
	return (la_ssize_t)bytes.len;
}

static int fail_damaged(struct archive *reader, bool is_open, struct keel_error *err)
{
	const char *cause = is_open ? archive_error_string(reader) : NULL;

	return FAIL(err, KEEL_ECORRUPT, "damaged header: %s", cause ? cause : "a field is invalid");
}

static int decode(struct archive *reader, struct feed *feed, struct header *header)
{
	const bool is_tar = feed->input.format == ARCHIVE_FORMAT_TAR;
	int status = is_tar ? archive_read_support_format_tar(reader)
			    : archive_read_support_format_cpio(reader);
	bool is_open;
	uint64_t unused_bytes;

	if (status != ARCHIVE_OK)
		return FAIL_MEMORY(feed->err);
	status = archive_read_open(reader, feed, NULL, lend, NULL);
	is_open = status == ARCHIVE_OK;
	if (is_open)
		status = archive_read_next_header2(reader, header->entry);
	TRY(feed->rc);
	header->is_trailer = status == ARCHIVE_EOF && !is_tar;
	if (status != ARCHIVE_OK && !header->is_trailer)
		return fail_damaged(reader, is_open, feed->err);
	header->variant = archive_format(reader);

	unused_bytes = feed->fed_bytes - (uint64_t)archive_filter_bytes(reader, 0);
	if (unused_bytes > feed->lent_bytes)
		return fail_damaged(reader, false, feed->err);
	if (feed->input.rest)
		stream_consume(feed->input.rest, feed->lent_bytes - (size_t)unused_bytes);
	return KEEL_OK;
}

int header_decode(struct header *header, const struct header_input *input, struct keel_error *err)
{
	struct feed feed = { .input = *input, .err = err };
	struct archive *reader;
	int rc;

	if (!header->entry)
		header->entry = archive_entry_new();
	reader = header->entry ? archive_read_new() : NULL;
	if (!reader)
		return FAIL_MEMORY(err);
	rc = decode(reader, &feed, header);
	archive_read_free(reader);
	return rc;
}

void header_free(struct header *header)
{
	archive_entry_free(header->entry);
	header->entry = NULL;
}

struct member header_to_member(const struct header *header)
{
	struct archive_entry *entry = header->entry;
	const char *target = archive_entry_symlink(entry);

	return (struct member){
		.path = text_or_empty(archive_entry_pathname(entry)),
		.target = text_or_empty(target ? target : archive_entry_hardlink(entry)),
		.mode = archive_entry_perm(entry) & MODE_ALL,
		.has_owner = true,
		.uid = (uint32_t)archive_entry_uid(entry),
		.gid = (uint32_t)archive_entry_gid(entry),
		.dev_major = (uint32_t)archive_entry_rdevmajor(entry),
		.dev_minor = (uint32_t)archive_entry_rdevminor(entry),
		.mtime.sec = archive_entry_mtime(entry),
	};
}
