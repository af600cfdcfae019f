/* fixture.c - implements the builders and readers of fixture.h. */
#include "unit/archive/tar/fixture.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/acl.h"
#include "base/bytes.h"
#include "base/text.h"

enum { BLOCK = 512 };

const char *const codec_names[5] = { "gzip", "xz", "zstd", "bzip2", "lz4" };

PRINTF(2, 3) static void put_text(struct buf *out, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	buf_put(out, span_of(text, text_vformat(text, sizeof(text), format, args)));
	va_end(args);
}

void put_zeros(struct buf *out, size_t bytes)
{
	if (bytes)
		mem_zero(buf_extend(out, bytes), bytes);
}

static la_ssize_t take_output(struct archive *writer, void *out, const void *data, size_t bytes)
{
	buf_put(out, span_of(data, bytes));
	return (la_ssize_t)bytes;
}

void put_compressed(struct buf *out, const char *codec, struct span bytes)
{
	struct archive *writer = archive_write_new();
	struct archive_entry *entry = archive_entry_new();

	archive_entry_set_filetype(entry, AE_IFREG);
	assert_int_equal(archive_write_add_filter_by_name(writer, codec), ARCHIVE_OK);
	assert_int_equal(archive_write_set_options(writer, "compression-level=1"), ARCHIVE_OK);
	assert_int_equal(archive_write_set_format_raw(writer), ARCHIVE_OK);
	assert_int_equal(archive_write_set_bytes_per_block(writer, 0), ARCHIVE_OK);
	assert_int_equal(archive_write_open(writer, out, NULL, take_output, NULL), ARCHIVE_OK);
	assert_int_equal(archive_write_header(writer, entry), ARCHIVE_OK);
	assert_int_equal(archive_write_data(writer, bytes.ptr, bytes.len), bytes.len);
	assert_int_equal(archive_write_free(writer), ARCHIVE_OK);
	archive_entry_free(entry);
}

void patch_tar_header(struct buf *out, size_t at, struct span bytes)
{
	uint8_t *block = out->ptr + out->len - BLOCK;
	unsigned sum = 0;

	mem_copy(block + at, bytes.ptr, bytes.len);
	memset(block + 148, ' ', 8);
	for (size_t i = 0; i < BLOCK; i++)
		sum += block[i];
	text_format((char *)block + 148, 8, "%06o", sum);
}

void put_tar_header(struct buf *out, char type, const char *name, uint64_t size)
{
	char digits[12];

	put_zeros(out, BLOCK);
	patch_tar_header(out, 0, span_str(name));
	patch_tar_header(out, 100, BYTES("0000640 0000007 0000010 00000000000 00000000011"));
	patch_tar_header(out, 124, span_of(digits, text_format(digits, 12, "%011" PRIo64, size)));
	patch_tar_header(out, 156, span_of(&type, 1));
	patch_tar_header(out, 257, BYTES("ustar\00000ann"));
	patch_tar_header(out, 297, BYTES("staff"));
}

void put_padded(struct buf *out, struct span data)
{
	buf_put(out, data);
	put_zeros(out, -data.len % BLOCK);
}

void put_tar(struct buf *out, char type, const char *name, struct span data)
{
	put_tar_header(out, type, name, data.len);
	put_padded(out, data);
}

void put_pax(struct buf *out, char type, const char *records)
{
	BUF(data);

	for (size_t len; *records; records += len + (records[len] == '|')) {
		len = strcspn(records, "|");
		put_text(&data, "%07zu ", len + strlen("1234567 \n"));
		buf_put(&data, span_of(records, len));
		buf_u8(&data, '\n');
	}
	put_tar(out, type, "PaxHeader", buf_span(&data));
}

void put_newc(struct buf *out, struct newc member)
{
	const struct span data = span_str(member.data ? member.data : "");
	const size_t name_bytes = strlen(member.name) + 1;

	put_text(out, "07070%d%08x%08x%08x%08x%08x%08x%08zx%032d%08zx%08x", member.sum ? 2 : 1,
		 member.inode, member.mode ? member.mode : 0100640, 7, 8, member.links, 9, data.len,
		 0, name_bytes, member.sum);
	buf_put(out, span_of(member.name, name_bytes));
	put_zeros(out, -(110 + name_bytes) % 4);
	buf_put(out, data);
	put_zeros(out, -data.len % 4);
}

void put_trailer(struct buf *out)
{
	put_newc(out, (struct newc){ .name = "TRAILER!!!" });
}

void put_symlinks(struct buf *out, const char *format, size_t count, const char *name,
		  const char *target)
{
	struct archive *writer = archive_write_new();
	struct archive_entry *entry = archive_entry_new();

	archive_entry_set_mode(entry, AE_IFLNK | 0777);
	archive_entry_set_size(entry, 0);
	archive_entry_set_pathname(entry, name);
	archive_entry_set_symlink(entry, target);
	assert_int_equal(archive_write_set_format_by_name(writer, format), ARCHIVE_OK);
	assert_int_equal(archive_write_set_bytes_per_block(writer, 0), ARCHIVE_OK);
	assert_int_equal(archive_write_open(writer, out, NULL, take_output, NULL), ARCHIVE_OK);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(archive_write_header(writer, entry), ARCHIVE_OK);
	assert_int_equal(archive_write_free(writer), ARCHIVE_OK);
	archive_entry_free(entry);
}

/* Each entry as its tag's letter, any id and its permissions in octal. */
static void describe_acl(struct buf *out, struct span acl)
{
	struct cursor in = { .rest = acl };

	for (cursor_u32(&in); in.rest.len;) {
		const uint16_t tag = cursor_u16(&in), permissions = cursor_u16(&in);
		const uint32_t id = cursor_u32(&in);

		buf_u8(out, (uint8_t) "uuggmo"[__builtin_ctz(tag)]);
		if (id != UINT32_MAX)
			put_text(out, "%u:", id);
		put_text(out, "%o", permissions);
	}
}

static void describe_xattrs(struct buf *out, struct span set)
{
	struct keel_xattr xattr;

	assert_true(xattrs_are_valid(set));
	while (xattrs_next(&set, &xattr)) {
		put_text(out, "{%s=", xattr.name);
		if (xattr_is_acl(xattr.name))
			describe_acl(out, xattr_value(&xattr));
		else
			buf_put_escaped(out, xattr_value(&xattr));
		buf_u8(out, '}');
	}
}

static int describe_data(struct buf *out, struct member_data *data, struct keel_error *err)
{
	uint64_t offset = data->source_offset;
	struct span piece;

	for (bool is_first = true;; is_first = false, offset += piece.len) {
		TRY(data->next(data, &piece, err));
		if (!piece.len)
			return KEEL_OK;
		if (data->source)
			assert_memory_equal(CONTAINER_OF(data->source, struct memory_source, source)
							    ->bytes.ptr +
						    offset,
					    piece.ptr, piece.len);
		buf_put(out, span_str(is_first ? "=" : ""));
		buf_put(out, piece);
	}
}

static int add(struct member_sink *sink, const struct member *member, struct member_data *data,
	       struct keel_error *err)
{
	struct reading *reading = CONTAINER_OF(sink, struct reading, sink);
	const size_t used = strlen(reading->lines);
	BUF(line);

	/* Reading the data first shows whether the member's spans outlast that. */
	BUF(contents);
	if (!reading->leaves_data)
		TRY(describe_data(&contents, data, err));

	buf_put(&line, member->path);
	if (member->link_path.len)
		put_text(&line, "=>%.*s", SPAN_ARG(member->link_path));
	else if (member->kind == KEEL_SYMLINK)
		put_text(&line, "->%.*s", SPAN_ARG(member->target));
	else if (member->kind != KEEL_FILE)
		put_text(&line, "(%s)", keel_kind_name(member->kind));
	for (size_t i = 0; i < member->extent_count; i++)
		put_text(&line, "@%" PRIu64 "+%" PRIu64, member->extents[i].offset,
			 member->extents[i].bytes);
	if (member->is_sparse)
		put_text(&line, "/%" PRIu64, member->size_bytes);
	buf_put(&line, buf_span(&contents));
	describe_xattrs(&line, member->xattrs);
	text_format(reading->lines + used, sizeof(reading->lines) - used, "%s%.*s", used ? " " : "",
		    SPAN_ARG(buf_span(&line)));
	reading->member_count++;
	reading->last = *member;
	return KEEL_OK;
}

int read_stream(struct reading *reading, struct stream *input)
{
	int rc;

	reading->sink.add = add;
	rc = stream_archive_read(&reading->archive, input, &reading->sink, &reading->err);
	stream_drop(&reading->archive.other);
	return rc;
}

static int read_file(struct reading *reading, struct span bytes)
{
	const struct memory_source file = memory_source_of(bytes);
	CLEANUP(stream_drop) struct stream *input = NULL;

	assert_ok(stream_on_source(&file.source, 0, bytes.len, &input, NULL));
	return read_stream(reading, input);
}

int read_bytes(struct reading *reading, struct span bytes)
{
	const struct reading start = { .archive = reading->archive };
	const size_t widths[] = { bytes.len < 20000 ? 61 : 4099, 1 << 16 };
	struct reading other = start;
	int rc;

	*reading = start;
	rc = read_file(reading, bytes);
	other.leaves_data = true;
	assert_status(read_file(&other, bytes), rc);
	for (size_t i = 0; i < ARRAY_LEN(widths); i++) {
		CLEANUP(stream_drop) struct stream *pipe = memory_pipe_new(bytes, widths[i]);

		other = start;
		assert_status(read_stream(&other, pipe), rc);
		if (rc == KEEL_OK)
			assert_string_equal(other.lines, reading->lines);
	}
	return rc;
}

struct endless {
	struct stream stream;
	struct span next, unit;
};

static int fill_endlessly(struct stream *stream, struct span *out, struct keel_error *err)
{
	struct endless *self = CONTAINER_OF(stream, struct endless, stream);

	*out = self->next.len ? self->next : self->unit;
	self->next.len = 0;
	return KEEL_OK;
}

int read_endless(struct reading *reading, struct span start, struct span unit)
{
	static const struct stream_ops ops = { .fill = fill_endlessly };
	struct endless input = { { .ops = &ops }, start, unit };

	*reading = (struct reading){ 0 };
	return read_stream(reading, &input.stream);
}

void expect_members(struct span bytes, const char *lines)
{
	struct reading reading = { 0 };

	REQUIRE(read_bytes(&reading, bytes) == KEEL_OK, "not '%s': %s", lines, reading.err.message);
	assert_string_equal(reading.lines, lines);
}

void expect_failure(struct span bytes, int status, const char *words)
{
	struct reading reading = { 0 };
	const int rc = read_bytes(&reading, bytes);

	REQUIRE(rc == status && strstr(reading.err.message, words), "%s, not '%s': %s%s",
		keel_status_name(rc), words, reading.err.message, rc ? "" : reading.lines);
}
