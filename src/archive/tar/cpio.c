/* cpio.c - reads one cpio archive, in the newc, crc, odc or binary format, up to its trailer. */
#include <inttypes.h>

#include "archive/tar/cpio_header.h"
#include "archive/tar/cpio_links.h"
#include "archive/tar/framing.h"
#include "archive/tar/header.h"
#include "archive/tar/readers.h"
#include "base/entry.h"
#include "linux/sys/file_type.h"
#include "linux/sys/runtime.h"

enum { MAX_HEADER_BYTES = 64 << 10 }; /* with the name, and a symlink's target */

struct cpio {
	struct stream *stream;
	struct cpio_links links;
	struct cpio_layout layout;
	struct buf raw_header;
	struct header header;
	struct member member;
	uint64_t stored_bytes;
};

static void cpio_free(struct cpio *cpio)
{
	cpio_links_free(&cpio->links);
	buf_free(&cpio->raw_header);
	header_free(&cpio->header);
}

static int make_member(struct cpio *cpio, struct keel_error *err)
{
	struct archive_entry *entry = cpio->header.entry;
	const struct cpio_inode inode = { archive_entry_dev(entry),
					  (uint64_t)archive_entry_ino64(entry),
					  archive_entry_nlink(entry) };
	struct member *member = &cpio->member;

	*member = header_to_member(&cpio->header);
	member->kind = kind_from_mode(archive_entry_filetype(entry));
	if (!member->kind || !member->path.len)
		return FAIL(err, KEEL_ECORRUPT, "damaged header: it has no name, or no known type");
	/* libarchive has read a symlink's data, as its target. */
	cpio->stored_bytes = (uint64_t)archive_entry_size(entry);
	if (member->kind == KEEL_FILE)
		member->size_bytes = cpio->stored_bytes;
	if (!kind_is_device(member->kind))
		member->dev_major = member->dev_minor = 0;
	return cpio_links_match(&cpio->links, inode, member, err);
}

/*
 * libarchive must get the header in one piece. Version 3.6 keeps a pointer to the name while it
 * asks for a symlink's target, and then looks through that pointer for the trailer's name.
 */
static int read_header(struct cpio *cpio, struct keel_error *err)
{
	struct header_input input = { .format = ARCHIVE_FORMAT_CPIO };
	struct span head;

	TRY(stream_peek(cpio->stream, CPIO_HEAD_BYTES, &head, err));
	head.len = MIN(head.len, CPIO_HEAD_BYTES);
	TRY(cpio_layout_of(head, &cpio->layout, err));
	if (cpio->layout.header_bytes > MAX_HEADER_BYTES)
		return FAIL(err, KEEL_ELIMIT, "a header passes the limit of %d KiB",
			    MAX_HEADER_BYTES >> 10);
	buf_reset(&cpio->raw_header);
	TRY(read_exactly(cpio->stream, (size_t)cpio->layout.header_bytes, &cpio->raw_header, err));
	input.start = buf_span(&cpio->raw_header);
	TRY(header_decode(&cpio->header, &input, err));
	return cpio->header.is_trailer ? KEEL_OK : make_member(cpio, err);
}

/* The data of what is no regular file. */
static uint64_t ignored_bytes(const struct cpio *cpio)
{
	const uint32_t kind = cpio->member.kind;

	return kind == KEEL_FILE || kind == KEEL_SYMLINK ? 0 : cpio->stored_bytes;
}

/* Pass over what the sink left of the stored bytes, and verify their sum. */
static int finish_data(struct cpio *cpio, struct stream_data *data, struct keel_error *err)
{
	const uint64_t padding = padding_after(cpio->stored_bytes, cpio->layout.alignment);

	TRY(stream_data_finish(data, ignored_bytes(cpio) + padding, err));
	if (data->is_summed && data->sum != cpio->layout.stated_sum)
		return FAIL(err, KEEL_ECORRUPT, "its data does not match its checksum");
	return KEEL_OK;
}

static int hand_on(struct cpio *cpio, struct member_sink *sink, struct keel_error *err)
{
	const struct member *member = &cpio->member;
	struct stream_data data = stream_data_of(cpio->stream, member->size_bytes);

	data.is_summed = cpio->header.variant == ARCHIVE_FORMAT_CPIO_SVR4_CRC &&
			 member->kind == KEEL_FILE && cpio->stored_bytes;
	TRY(sink->add(sink, member, &data.data, err));
	return member_error(member->path, finish_data(cpio, &data, err), err);
}

int cpio_read(struct stream *stream, struct member_sink *sink, struct keel_error *err)
{
	CLEANUP(cpio_free)
	struct cpio cpio = { .stream = stream,
			     .links = cpio_links_new(),
			     .raw_header = buf_on(HOST_HEAP) };
	const uint64_t start = stream->consumed_bytes;

	for (;;) {
		const uint64_t offset = stream->consumed_bytes - start;
		int rc = read_header(&cpio, err);

		if (rc < 0) {
			error_prefix(err, "at byte %" PRIu64 " of the cpio archive", offset);
			return rc;
		}
		if (cpio.header.is_trailer)
			return KEEL_OK;
		sink->member_count++;
		TRY(count_header_bytes(sink, cpio.layout.header_bytes + ignored_bytes(&cpio), err));
		TRY(hand_on(&cpio, sink, err));
	}
}
