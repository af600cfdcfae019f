/*
 * libarchive_stream.c - shows libarchive a zip file of one member, whose local header is made up
 * from the central directory. So it knows the sizes beforehand, and has no name to convert.
 */
#include "archive/zip/libarchive_stream.h"

#include <archive.h>
#include <errno.h>
#include <stdlib.h>

#include "archive/zip/format.h"
#include "archive/zip/methods.h"
#include "base/buf.h"

enum {
	ZIP64_FIELD_BYTES = 2 * sizeof(uint64_t),
	EXTRA_BYTES = 2 * sizeof(uint16_t) + ZIP64_FIELD_BYTES,
	HEADER_BYTES = ZIP_LOCAL_BYTES + 1 + EXTRA_BYTES,
};

struct libarchive_stream {
	struct stream stream;
	struct archive *archive;
	struct stream *input;
	struct keel_error input_error;
	const char *method_name;
	bool has_sent_header;
	uint8_t header[HEADER_BYTES];
};

static void put_header(struct buf out, const struct zip_contents *contents)
{
	buf_put(&out, span_str(ZIP_LOCAL));
	buf_u16(&out, ZIP_NEWEST_VERSION);
	buf_u16(&out, 0); /* the flags */
	buf_u16(&out, contents->method);
	buf_u32(&out, 0); /* the time */
	buf_u32(&out, contents->crc);
	buf_u64(&out, UINT64_MAX); /* both sizes are in the Zip64 field */
	buf_u16(&out, 1);
	buf_u16(&out, EXTRA_BYTES);
	buf_u8(&out, '-');
	buf_u16(&out, ZIP_EXTRA_ZIP64);
	buf_u16(&out, ZIP64_FIELD_BYTES);
	buf_u64(&out, contents->size_bytes);
	buf_u64(&out, contents->compressed_bytes);
}

static la_ssize_t read_input(struct archive *archive, void *context, const void **out)
{
	struct libarchive_stream *self = context;
	struct span bytes = span_of(self->header, sizeof(self->header));

	if (self->has_sent_header) {
		if (stream_peek(self->input, 1, &bytes, &self->input_error) < 0)
			return ARCHIVE_FATAL;
		stream_consume(self->input, bytes.len);
	}
	self->has_sent_header = true;
	*out = bytes.ptr;
	return (la_ssize_t)bytes.len;
}

static int fail(const struct libarchive_stream *self, struct keel_error *err)
{
	const char *cause = archive_error_string(self->archive);

	TRY(error_repeat(&self->input_error, err));
	if (archive_errno(self->archive) == ENOMEM)
		return FAIL_MEMORY(err);
	return FAIL(err, KEEL_ECORRUPT, "damaged %s data: %s", self->method_name,
		    cause ? cause : "it cannot be decompressed");
}

/* libarchive gives an empty block when it has only taken input, or when it is stuck. */
static int fill(struct stream *stream, struct span *out, struct keel_error *err)
{
	struct libarchive_stream *self = CONTAINER_OF(stream, struct libarchive_stream, stream);
	la_int64_t offset, taken;
	const void *block;
	size_t bytes;
	int status;

	do {
		taken = archive_filter_bytes(self->archive, 0);
		status = archive_read_data_block(self->archive, &block, &bytes, &offset);
	} while (status == ARCHIVE_OK && !bytes && archive_filter_bytes(self->archive, 0) > taken);
	if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
		return fail(self, err);
	*out = status == ARCHIVE_OK ? span_of(block, bytes) : (struct span){ 0 };
	return KEEL_OK;
}

static void close_stream(struct stream *stream)
{
	struct libarchive_stream *self = CONTAINER_OF(stream, struct libarchive_stream, stream);

	archive_read_free(self->archive);
	free(self);
}

int zip_libarchive_stream(const struct zip_contents *contents, struct stream *input,
			  struct stream **out, struct keel_error *err)
{
	static const struct stream_ops ops = { .fill = fill, .close = close_stream };
	struct libarchive_stream *self = calloc(1, sizeof(*self));
	CLEANUP(stream_drop) struct stream *stream = NULL;
	struct archive_entry *entry;

	if (!self)
		return FAIL_MEMORY(err);
	stream = &self->stream;
	stream->ops = &ops;
	self->input = input;
	self->method_name = zip_method_name(contents->method);
	put_header(buf_fixed(self->header, sizeof(self->header)), contents);
	self->archive = archive_read_new();
	if (!self->archive)
		return FAIL_MEMORY(err);
	if (archive_read_support_format_zip_streamable(self->archive) != ARCHIVE_OK ||
	    archive_read_open(self->archive, self, NULL, read_input, NULL) != ARCHIVE_OK ||
	    archive_read_next_header(self->archive, &entry) != ARCHIVE_OK)
		return fail(self, err);
	*out = stream;
	stream = NULL;
	return KEEL_OK;
}
