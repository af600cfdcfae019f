/*
 * fuzz_oci.c - fuzzes the manifests of container images, and keel's decoder of the list of images.
 *
 * The input is a line with a tag, a line with a platform, and files that form feeds separate. A
 * file is a line with its name, and its contents; one with no name is a blob. So that mutants pass
 * the digests, "$N" stands for the SHA-256 of the earlier file N, and "#N" for its size.
 */
#include <stdio.h>
#include <string.h>

#include "archive/oci/oci.h"
#include "archive/stream/digest.h"
#include "fuzz/fuzz.h"
#include "linux/image/container_list.h"
#include "linux/sys/runtime.h"
#include "unit/archive/memory_input.h"

enum { MAX_FILES = 10, CHUNK_BYTES = 700 };

static struct file {
	struct buf name, contents;
	char hex[DIGEST_HEX_BYTES], size[24];
} files[MAX_FILES];
static size_t file_count;

static struct span take_until(struct cursor *in, uint8_t end)
{
	const struct span text = cursor_span(in, span_find(in->rest, end));

	cursor_u8(in);
	return text;
}

static struct buf expand(struct span text)
{
	struct buf out = buf_on(HOST_HEAP);

	for (size_t i = 0; i < text.len; i++) {
		const size_t number = i + 1 < text.len ? (size_t)text.ptr[i + 1] - '0' : SIZE_MAX;

		if (number < file_count && (text.ptr[i] == '$' || text.ptr[i] == '#'))
			buf_put(&out, span_str(text.ptr[i++] == '$' ? files[number].hex
								    : files[number].size));
		else
			buf_u8(&out, text.ptr[i]);
	}
	return out;
}

static void add_file(struct span text)
{
	CLEANUP(stream_drop) struct stream *plain = NULL;
	CLEANUP(stream_drop) struct stream *hashed = NULL;
	struct cursor in = { .rest = text };
	struct file *file = &files[file_count];

	file->name = expand(take_until(&in, '\n'));
	file->contents = expand(in.rest);
	snprintf(file->size, sizeof(file->size), "%zu", file->contents.len);
	plain = memory_pipe_new(buf_span(&file->contents), CHUNK_BYTES);
	assert_ok(stream_digest(DIGEST_SHA256, plain, &hashed, NULL));
	assert_ok(digest_finish(hashed, file->hex, NULL));
	if (!file->name.len) {
		buf_put(&file->name, span_str("blobs/sha256/"));
		buf_put(&file->name, span_str(file->hex));
	}
	file_count++;
}

static int open_file(struct layout_files *layout, const char *path, struct stream **out,
		     uint64_t *size_bytes, struct keel_error *err)
{
	for (size_t i = 0; i < file_count; i++) {
		if (span_equal(buf_span(&files[i].name), span_str(path))) {
			*out = memory_pipe_new(buf_span(&files[i].contents), CHUNK_BYTES);
			*size_bytes = files[i].contents.len;
			return KEEL_OK;
		}
	}
	return FAIL_PLAIN(err, KEEL_ENOENT);
}

/* The number of images that are marked as chosen, or -1 if the list is refused. */
static int decode(struct span reply)
{
	CLEANUP(container_list_free) struct container_list list = { 0 };
	struct cursor in = { .rest = reply };
	int chosen = 0;

	if (!container_list_decode(&in, &list))
		return -1;
	REQUIRE(list.arena.total_bytes <= 4096 + 32 * reply.len, "the list takes too much memory");
	for (const struct keel_container_image *at = list.images; at < list.images + list.count;
	     at++) {
		chosen += at->chosen != 0;
		touch(span_str(at->problem));
		for (size_t i = 0; i < at->tag_count; i++)
			touch(span_str(at->tags[i]));
		for (size_t i = 0; i < at->layer_count; i++)
			touch(span_str(at->layers[i].media_type));
	}
	return chosen;
}

static int pass_over(struct member_sink *sink, const struct member *member,
		     struct member_data *data, struct keel_error *err)
{
	return KEEL_OK;
}

static int read_image(const char *tag, const char *platform, struct keel_error *err)
{
	const struct index_options options = { INDEX_MERGED_LAYERS, .max_depth = 8,
					       .max_entries = 8, .first_node = 1 };
	CLEANUP(buf_free) struct buf reply = buf_on(HOST_HEAP);
	CLEANUP(index_drop) struct index *index = NULL;
	CLEANUP(oci_drop) struct oci *oci = NULL;
	struct layout_files layout = { open_file };
	int rc;

	TRY(oci_open(&layout, &oci, err));
	if (!oci)
		return FAIL_PLAIN(err, KEEL_EFORMAT);
	rc = oci_choose(oci, tag, platform, err);
	oci_encode_images(oci, &reply);
	REQUIRE(reply.len <= 256 << 10, "the list is too long");
	REQUIRE(decode(buf_span(&reply)) == (rc == KEEL_OK), "the list disagrees with the choice");
	TRY(rc);
	assert_ok(index_new(&options, &index, err));
	return oci_unpack(oci, index, &(struct member_sink){ .add = pass_over }, err);
}

int fuzz(struct span input, struct keel_error *err)
{
	struct cursor in = { .rest = input };
	const struct span tag_line = take_until(&in, '\n'), platform_line = take_until(&in, '\n');
	CLEANUP(buf_free) struct buf tag = { 0 };
	CLEANUP(buf_free) struct buf platform = expand(platform_line);
	int rc;

	decode(input);
	while (in.rest.len && file_count < MAX_FILES)
		add_file(take_until(&in, '\f'));
	tag = expand(tag_line);
	rc = read_image(buf_str(&tag), buf_str(&platform), err);
	for (; file_count; file_count--) {
		buf_free(&files[file_count - 1].name);
		buf_free(&files[file_count - 1].contents);
	}
	return rc;
}
