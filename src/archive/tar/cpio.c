/* cpio.c - reads one cpio archive, in the newc, crc, odc or binary format, up to its trailer. */
#include <inttypes.h>
#include <stdlib.h>

#include "archive/tar/cpio_links.h"
#include "archive/tar/framing.h"
#include "archive/tar/header.h"
#include "archive/tar/readers.h"
#include "base/bytes.h"
#include "base/entry.h"
#include "linux/sys/file_type.h"

enum { MAX_HEADER_BYTES = 64 << 10 }; /* with the name, and a symlink's target */
enum { NEWC_BYTES = 110, NEWC_NAME_SIZE_AT = 94, NEWC_SUM_AT = 102, NEWC_FIELD_BYTES = 8 };
enum { ODC_BYTES = 76 };
enum { BINARY_BYTES = 26, BINARY_MAGIC = 070707, BINARY_NAME_SIZE_AT = 20 };

struct cpio {
	struct stream *stream;
	struct cpio_links links;
	struct header header;
	struct member member;
	uint64_t stored_bytes;
	uint32_t stated_sum;
};

static void cpio_free(struct cpio *cpio)
{
	cpio_links_free(&cpio->links);
	header_free(&cpio->header);
}

/* Whether the first `bytes` of `head`, or all if it is shorter, are among `digits`. */
static bool is_made_of(struct span head, size_t bytes, const char *digits)
{
	const struct span set = span_str(digits);

	for (size_t i = 0; i < MIN(bytes, head.len); i++)
		if (span_find(set, head.ptr[i]) == set.len)
			return false;
	return true;
}

static bool has_newc_magic(struct span head)
{
	return span_starts_with(head, "070701") || span_starts_with(head, "070702");
}

static bool is_ascii_header(struct span head)
{
	if (has_newc_magic(head))
		return is_made_of(head, NEWC_BYTES, "0123456789ABCDEFabcdef");
	return span_starts_with(head, "070707") && is_made_of(head, ODC_BYTES, "01234567");
}

/* Its magic has only two bytes, so the name must have the stated length too. */
static bool is_binary_header(struct span head)
{
	uint16_t name_bytes;

	if (head.len <= BINARY_BYTES)
		return false;
	name_bytes = load_le16(head.ptr + BINARY_NAME_SIZE_AT);
	if (load_le16(head.ptr) == __builtin_bswap16(BINARY_MAGIC))
		name_bytes = __builtin_bswap16(name_bytes);
	else if (load_le16(head.ptr) != BINARY_MAGIC)
		return false;
	head = span_of(head.ptr + BINARY_BYTES, head.len - BINARY_BYTES);
	return name_bytes > 1 && head.ptr[0] &&
	       (name_bytes > head.len || !head.ptr[name_bytes - 1]);
}

bool cpio_probe(struct span head)
{
	return is_ascii_header(head) || is_binary_header(head);
}

/* 0 in any other format. */
static uint32_t newc_field(struct span head, size_t at)
{
	char digits[NEWC_FIELD_BYTES + 1] = "";

	if (head.len >= NEWC_BYTES && has_newc_magic(head))
		mem_copy(digits, head.ptr + at, NEWC_FIELD_BYTES);
	return (uint32_t)strtoul(digits, NULL, 16);
}

static unsigned alignment_of(int variant)
{
	switch (variant) {
	case ARCHIVE_FORMAT_CPIO_SVR4_NOCRC:
	case ARCHIVE_FORMAT_CPIO_SVR4_CRC:
		return 4;
	case ARCHIVE_FORMAT_CPIO_POSIX:
		return 1;
	default:
		return 2;
	}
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

static int read_header(struct cpio *cpio, struct keel_error *err)
{
	const struct header_input input = { .format = ARCHIVE_FORMAT_CPIO,
					    .rest = cpio->stream,
					    .max_rest_bytes = MAX_HEADER_BYTES };
	struct span head;

	TRY(stream_peek(cpio->stream, NEWC_BYTES, &head, err));
	head.len = MIN(head.len, NEWC_BYTES);
	if (!cpio_probe(head))
		return head.len <= BINARY_BYTES ? FAIL_TRUNCATED(err)
						: FAIL(err, KEEL_ECORRUPT, "damaged header");
	/* libarchive would allocate a name of any size, and does not report the sum. */
	if (newc_field(head, NEWC_NAME_SIZE_AT) > MAX_HEADER_BYTES)
		return FAIL(err, KEEL_ELIMIT, "a name passes the limit of %d KiB",
			    MAX_HEADER_BYTES >> 10);
	cpio->stated_sum = newc_field(head, NEWC_SUM_AT);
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
	const uint64_t padding =
		padding_after(cpio->stored_bytes, alignment_of(cpio->header.variant));

	TRY(stream_data_finish(data, ignored_bytes(cpio) + padding, err));
	if (data->is_summed && data->sum != cpio->stated_sum)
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
	CLEANUP(cpio_free) struct cpio cpio = { .stream = stream, .links = cpio_links_new() };
	const uint64_t start = stream->consumed_bytes;

	for (;;) {
		const uint64_t offset = stream->consumed_bytes - start;
		int rc = read_header(&cpio, err);
		uint64_t header_bytes;

		if (rc < 0) {
			error_prefix(err, "at byte %" PRIu64 " of the cpio archive", offset);
			return rc;
		}
		if (cpio.header.is_trailer)
			return KEEL_OK;
		sink->member_count++;
		header_bytes = stream->consumed_bytes - start - offset;
		TRY(count_header_bytes(sink, header_bytes + ignored_bytes(&cpio), err));
		TRY(hand_on(&cpio, sink, err));
	}
}
