/* disk.c - decides how the disk in a compressed file or a zip is read, and decompresses it. */
#include "archive/load/disk.h"

#include <string.h>

#include "archive/load/head.h"
#include "archive/stream/decompress.h"
#include "archive/tar/framing.h"
#include "archive/tar/tar.h"
#include "archive/zip/format.h"
#include "base/text.h"
#include "block/byte_io.h"
#include "disks/indexed/indexed.h"
#include "linux/sys/runtime.h"

#define HEAD_BYTES ((size_t)512 << 10)

/*
 * What does not start like a disk is still handed over if that takes little time, since keel-server
 * can name more kinds of file, and sees all of it.
 */
#define DOUBTFUL_DATA_BYTES ((uint64_t)4 << 20)
#define DOUBTFUL_DISK_BYTES ((uint64_t)128 << 20)

/* OpenWrt appends metadata to its images. That ends with these many bytes, which start so. */
#define OPENWRT_TRAILER_BYTES 16
#define OPENWRT_TRAILER_MAGIC "FWx0"

/* The decompressed bytes. */
struct contents {
	struct stream *rest; /* after `head` */
	struct span head; /* shorter than HEAD_BYTES only if it is all */
	struct buf storage; /* of `head` */
	bool is_doubtful;
	uint64_t data_bytes; /* of a doubtful one: how much was other than zeros */
};

static void contents_free(struct contents *contents)
{
	buf_free(&contents->storage);
}

static int contents_read_head(struct contents *contents, struct keel_error *err)
{
	struct buf *head = &contents->storage;
	struct span part;

	*head = buf_on(HOST_HEAP);
	do {
		TRY(stream_peek(contents->rest, 1, &part, err));
		part.len = MIN(part.len, HEAD_BYTES - head->len);
		buf_put(head, part);
		if (head->failed)
			return FAIL_MEMORY(err);
		stream_consume(contents->rest, part.len);
	} while (part.len && head->len < HEAD_BYTES);
	contents->head = buf_span(head);
	return KEEL_OK;
}

static bool is_compressed_again(const struct contents *contents)
{
	return !tar_probe(contents->head) &&
	       (codec_detect(contents->head) || zip_starts_with_member(contents->head));
}

static int conclude(struct load *load, enum disk_place place, uint64_t size_bytes)
{
	load->disk.place = place;
	load->disk.size_bytes = size_bytes;
	load->outcome = ARCHIVE_DISK;
	return KEEL_OK;
}

static int fail_no_disk(const struct load *load, struct span head, struct keel_error *err)
{
	struct detect_layout layout;
	int rc = head_detect_layout(head, &layout, err);

	ASSERT(rc == KEEL_EFORMAT);
	error_prefix(err, "in the %s data", load->disk.compression);
	return rc;
}

static int send(struct load *load, struct contents *contents, struct span data,
		struct keel_error *err)
{
	load->disk.size_bytes += data.len;
	if (contents->is_doubtful) {
		contents->data_bytes += span_is_zeros(data) ? 0 : data.len;
		if (contents->data_bytes > DOUBTFUL_DATA_BYTES ||
		    load->disk.size_bytes > DOUBTFUL_DISK_BYTES)
			return fail_no_disk(load, contents->head, err);
	}
	return load->output->send_disk(load->output, data, err);
}

static bool is_raw(const struct contents *contents)
{
	return !is_compressed_again(contents) && !head_has_disk_format(contents->head);
}

static int hand_over(struct load *load, struct contents *contents, struct keel_error *err)
{
	struct span data;

	load->output->begin_disk(load->output, load_wants(load, WANT_AS_IT_IS) || is_raw(contents));
	if (contents->head.len)
		TRY(send(load, contents, contents->head, err));
	do {
		TRY(stream_peek(contents->rest, 1, &data, err));
		TRY(send(load, contents, data, err));
		stream_consume(contents->rest, data.len);
	} while (data.len);
	return conclude(load, DISK_HANDED_OVER, load->disk.size_bytes);
}

static bool is_doubtful(const struct load *load, const struct contents *contents)
{
	return !load_wants(load, WANT_ANY_CONTENTS) && !is_compressed_again(contents) &&
	       !head_may_start_disk(contents->head);
}

/* The input file as a block device, and the disk that its index gives as a source. */
struct indexed_input {
	struct block_device file;
	const struct source *source;
	struct decoded_disk *disk; /* NULL if the file has no index */
	struct source decoded;
};

static int read_file(struct block_device *device, uint64_t at, size_t bytes, void *out,
		     struct keel_error *err)
{
	const struct source *source = CONTAINER_OF(device, struct indexed_input, file)->source;

	return source->read(source, at, out, bytes, err);
}

static int read_decoded(const struct source *source, uint64_t at, void *out, size_t bytes,
			struct keel_error *err)
{
	struct decoded_disk *disk = CONTAINER_OF(source, struct indexed_input, decoded)->disk;

	return block_read_bytes(&disk->device, at, out, bytes, err);
}

static int indexed_input_open(struct indexed_input *self, const struct source *source,
			      struct keel_error *err)
{
	static const struct block_ops ops = { .read = read_file };

	self->file = (struct block_device){ &ops, 1, source->size_bytes, source->size_bytes,
					    .read_only = true };
	self->source = source;
	TRY(indexed_disk_open(&host_runtime, &self->file, NULL, &self->disk, err));
	if (self->disk)
		self->decoded = (struct source){ read_decoded, self->disk->device.size_bytes };
	return KEEL_OK;
}

static void indexed_input_close(struct indexed_input *self)
{
	if (self->disk)
		self->disk->free(self->disk);
}

/* The checksums of seekable zstd may be only in its index, which a stream would pass over. */
static int hand_over_by_index(struct load *load, const struct indexed_input *indexed,
			      struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *stream = NULL;
	CLEANUP(contents_free) struct contents contents = { 0 };

	TRY(stream_on_source(&indexed->decoded, 0, indexed->decoded.size_bytes, &stream, err));
	contents.rest = stream;
	TRY(contents_read_head(&contents, err));
	return hand_over(load, &contents, err);
}

/* A disk has no end marker, so anything else after the last member may be a damaged member. */
static int check_end(const struct load *load, struct stream *input, struct keel_error *err)
{
	struct span rest;
	uint64_t zeros;

	TRY(skip_zeros(input, MAX_TRAILING_BYTES, &zeros, err));
	TRY(stream_peek(input, STREAM_PEEK_BYTES, &rest, err));
	if (!rest.len || (rest.len < STREAM_PEEK_BYTES && rest.len >= OPENWRT_TRAILER_BYTES &&
			  span_starts_with(span_after(rest, rest.len - OPENWRT_TRAILER_BYTES),
					   OPENWRT_TRAILER_MAGIC)))
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ECORRUPT, KEEL_REASON_SCAN,
			   "the %s data is followed by damaged or unknown bytes",
			   load->disk.compression);
}

/*
 * An index is at the end, which a pipe does not show. If there is likely to be one, a copy of the
 * compressed bytes takes much less time and room than all of the disk.
 */
static int prefers_copy(const struct load *load, const struct stream *input,
			struct stream *contents, bool *out, struct keel_error *err)
{
	struct span head;

	TRY(stream_peek(contents, 1, &head, err));
	*out = load->may_have_index && !load_wants(load, WANT_WHOLE_DISK) &&
	       input->consumed_bytes < ARCHIVE_SLOT_BYTES - CODEC_HEAD_BYTES &&
	       head_may_start_disk(head);
	return KEEL_OK;
}

int load_compressed_disk(struct load *load, const char *compression, struct stream *input,
			 struct stream *stream, struct keel_error *err)
{
	CLEANUP(contents_free) struct contents contents = { .rest = stream };
	CLEANUP(indexed_input_close) struct indexed_input indexed = { 0 };
	bool wants_copy;

	text_format(load->disk.compression, sizeof(load->disk.compression), "%s", compression);
	TRY(prefers_copy(load, input, stream, &wants_copy, err));
	if (wants_copy) {
		load->outcome = ARCHIVE_NOT_A_STREAM;
		return KEEL_OK;
	}
	TRY(contents_read_head(&contents, err));
	contents.is_doubtful = is_doubtful(load, &contents);
	if (load_wants(load, WANT_NAME_ONLY))
		return contents.is_doubtful ? KEEL_OK : conclude(load, DISK_NOT_READ, 0);
	if (load->file)
		TRY(indexed_input_open(&indexed, load->file, err));
	if (indexed.disk && !load_wants(load, WANT_WHOLE_DISK) && !is_compressed_again(&contents))
		return conclude(load, DISK_INDEXED, indexed.decoded.size_bytes);
	if (indexed.disk && is_raw(&contents)) {
		TRY(archive_check_disk_size(load->request, indexed.file.size_bytes,
					    indexed.decoded.size_bytes, err));
		return conclude(load, DISK_INDEXED, indexed.decoded.size_bytes);
	}
	if (indexed.disk && strcmp(compression, "zstd") == 0)
		return hand_over_by_index(load, &indexed, err);
	TRY(hand_over(load, &contents, err));
	return check_end(load, input, err);
}

int load_plain_disk(struct load *load, struct stream *input, struct keel_error *err)
{
	CLEANUP(contents_free) struct contents contents = { .rest = input };

	TRY(contents_read_head(&contents, err));
	return hand_over(load, &contents, err);
}

/* Whether the caller would rather have a disk than this zip's own tree, if there is one. */
static bool is_zipped_disk_welcome(struct load *load)
{
	const struct archive_request *request = load->request;
	uint64_t position, size_bytes;
	struct keel_error unused;

	if (request->format[0] || request->tag[0] || request->strip_components || request->as_layer)
		return false;
	return load_wants(load, WANT_DISK_IF_ANY) ||
	       (request->top_name[0] && index_find_file(load->index, request->top_name, &position,
							&size_bytes, &unused) == KEEL_ENOENT);
}

static int open_member(const struct load *load, struct stream **stream, struct contents *contents,
		       struct keel_error *err)
{
	TRY(zip_stream_only_file(load->zip, stream, err));
	contents->rest = *stream;
	return contents_read_head(contents, err);
}

/* A member has one CRC, which its stream checks at the end. */
static int check_crc(struct contents *contents, struct keel_error *err)
{
	uint64_t skipped;

	return stream_skip(contents->rest, UINT64_MAX, &skipped, err);
}

static int take_member(struct load *load, const struct zip_contents *member,
		       struct contents *contents, struct keel_error *err)
{
	text_format(load->disk.compression, sizeof(load->disk.compression), "zip");
	contents->is_doubtful = is_doubtful(load, contents);
	if (load_wants(load, WANT_NAME_ONLY))
		return conclude(load, DISK_NOT_READ, 0);
	if (member->method == ZIP_STORED && !load_wants(load, WANT_WHOLE_DISK) &&
	    !is_compressed_again(contents)) {
		TRY(check_crc(contents, err));
		load->disk.offset_bytes = member->offset;
		return conclude(load, DISK_STORED, member->size_bytes);
	}
	TRY(archive_check_disk_size(load->request, load->file->size_bytes, member->size_bytes,
				    err));
	return hand_over(load, contents, err);
}

int load_zipped_disk(struct load *load, struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *stream = NULL;
	CLEANUP(contents_free) struct contents contents = { 0 };
	const struct zip_files files = zip_count_files(load->zip);
	struct keel_error unused;

	if (load_wants(load, WANT_ZIP_MEMBER)) {
		if (files.count != 1)
			return FAIL(err, KEEL_EFORMAT,
				    "a zip archive with %ju files is no disk image; "
				    "only one with a single file is read as a disk",
				    (uintmax_t)files.count);
		TRY(open_member(load, &stream, &contents, err));
	} else if (files.count != 1 || !is_zipped_disk_welcome(load) ||
		   open_member(load, &stream, &contents, &unused) < 0 ||
		   !head_starts_disk(contents.head, files.last.size_bytes)) {
		return KEEL_OK;
	}
	return take_member(load, &files.last, &contents, err);
}
