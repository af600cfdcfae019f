/*
 * zip.c - writes entries in the zip format, with Unix modes and owners, and Zip64 where needed.
 *
 * libarchive takes two fields of each header from the environment: the MS-DOS time from the time
 * zone, and the flag for UTF-8 names from the locale. Both are corrected on the way out, in the
 * local headers and in the central directory. PKWARE's APPNOTE.TXT has the layouts.
 */
#include <string.h>
#include <time.h>

#include "base/bytes.h"
#include "base/escape.h"
#include "jobs/export/format.h"

enum { CENTRAL_SIGNATURE = 0x02014b50, FLAG_UTF8 = 1 << 11, EXTRA_UNIX_TIME = 0x5455 };

/* Offsets in a header. The lengths of the name and the extra fields are adjacent, as are those. */
struct layout {
	size_t flags, time, name_length, name;
};

static const struct layout local_header = { 6, 10, 26, 30 }, central_header = { 8, 12, 28, 46 };

enum { CENTRAL_COMMENT_LENGTH = 32 };

static int zip_start(struct writer *writer, struct keel_error *err)
{
	return writer_check(writer, writer->la.set_format_zip(writer->archive), err);
}

static bool is_utf8_beyond_ascii(struct span name)
{
	bool is_ascii = true;
	uint32_t character;

	for (size_t at = 0, bytes; at < name.len; at += bytes) {
		bytes = utf8_decode(name.ptr + at, name.len - at, &character);
		if (!bytes)
			return false;
		is_ascii = is_ascii && bytes == 1;
	}
	return !is_ascii;
}

/* The modification time in an "extended timestamp" field, which follows a byte of flags. */
static time_t find_unix_time(struct span extras)
{
	for (struct cursor in = { .rest = extras }; in.rest.len;) {
		uint16_t id = cursor_u16(&in);
		struct cursor field = { .rest = cursor_span(&in, cursor_u16(&in)) };

		if (id == EXTRA_UNIX_TIME && cursor_u8(&field) & 1)
			return cursor_u32(&field);
	}
	return 0;
}

/* In UTC. It cannot be earlier than 1980. */
static uint32_t dos_time(time_t seconds)
{
	const time_t start_of_1980 = 315532800;
	struct tm utc;

	seconds = MAX(seconds, start_of_1980);
	gmtime_r(&seconds, &utc);
	return (uint32_t)(utc.tm_year - 80) << 25 | (uint32_t)(utc.tm_mon + 1) << 21 |
	       (uint32_t)(utc.tm_mday << 16 | utc.tm_hour << 11 | utc.tm_min << 5 | utc.tm_sec / 2);
}

static void correct_header(uint8_t *header, const struct layout *at)
{
	struct span name = span_of(header + at->name, load_le16(header + at->name_length));
	struct span extras = span_of(name.ptr + name.len, load_le16(header + at->name_length + 2));
	uint16_t flags = load_le16(header + at->flags) & (uint16_t)~FLAG_UTF8;

	store_le16(header + at->flags, is_utf8_beyond_ascii(name) ? flags | FLAG_UTF8 : flags);
	store_le32(header + at->time, dos_time(find_unix_time(extras)));
}

static int zip_add(struct writer *writer, const struct member *member, struct keel_error *err)
{
	const struct keel_stat *stat = &member->entry->stat;

	/* libarchive does not check this. It adds a slash to the name of a directory. */
	if (strlen(member->name) + (stat->kind == KEEL_DIRECTORY) > UINT16_MAX)
		return FAIL(err, KEEL_ELIMIT,
			    "cannot go in a zip archive, whose paths must be shorter than 64 KiB");
	if (stat->kind == KEEL_FILE)
		TRY(writer_find_ranges(writer, member, err));
	TRY(writer_hold_header(writer, err));
	correct_header(writer->held.ptr, &local_header);
	sink_write(&writer->sink, buf_span(&writer->held));
	return writer_put_data(writer, member, stat->kind == KEEL_FILE ? stat->size_bytes : 0, err);
}

/* The size of the central header that `bytes` start with, or 0 unless they hold a whole one. */
static size_t measure_central_header(struct span bytes)
{
	size_t size = central_header.name;

	if (bytes.len < size || load_le32(bytes.ptr) != CENTRAL_SIGNATURE)
		return 0;
	size += load_le16(bytes.ptr + central_header.name_length);
	size += load_le16(bytes.ptr + central_header.name_length + 2);
	size += load_le16(bytes.ptr + CENTRAL_COMMENT_LENGTH);
	return size <= bytes.len ? size : 0;
}

/* Pass on the central headers that are complete. The records after the last one stay held. */
static void zip_pass_end(struct writer *writer)
{
	struct buf *held = &writer->held;
	size_t done = 0, size;

	while ((size = measure_central_header(span_of(held->ptr + done, held->len - done)))) {
		correct_header(held->ptr + done, &central_header);
		done += size;
	}
	sink_write(&writer->sink, span_of(held->ptr, done));
	held->len -= done;
	mem_move(held->ptr, held->ptr + done, held->len);
}

const struct format format_zip = {
	.traits = { "zip", .compresses = true },
	.start = zip_start,
	.add = zip_add,
	.pass_end = zip_pass_end,
};
