/*
 * fuzz_tar.c - fuzzes reading a tar or a chain of cpio archives into an index. An input is read
 * both as a file and as a pipe, which must give the same tree with the same data.
 */
#include "archive/index/index.h"
#include "archive/tar/tar.h"
#include "base/table.h"
#include "base/text.h"
#include "fuzz/bounded_walk.h"
#include "fuzz/fuzz.h"
#include "unit/archive/memory_input.h"

enum { BLOCK_BYTES = 512, SUM_AT = 148, SUM_BYTES = 8, MAGIC_AT = 257, HASHED_BYTES = 1 << 16 };

struct loader {
	struct member_sink sink;
	struct index *index;
	uint64_t data_digest, tree_digest;
};

static int add(struct member_sink *sink, const struct member *member, struct member_data *data,
	       struct keel_error *err)
{
	struct loader *loader = CONTAINER_OF(sink, struct loader, sink);
	struct index_added added;
	struct span piece;
	uint64_t bytes = 0;

	TRY(index_add(loader->index, member, &added, err));
	if (!added.takes_data)
		return KEEL_OK;
	index_set_position(loader->index, added.node, 0);
	do {
		TRY(data->next(data, &piece, err));
		for (size_t i = 0; i < piece.len && bytes + i < HASHED_BYTES; i++)
			loader->data_digest = loader->data_digest * 31 + piece.ptr[i];
		bytes += piece.len;
	} while (piece.len);
	assert_int_equal(bytes, added.stored_bytes);
	return KEEL_OK;
}

static int read_zeros(struct index_data *data, uint64_t position, uint64_t offset, void *out,
		      size_t bytes, struct keel_error *err)
{
	mem_zero(out, bytes);
	return KEEL_OK;
}

static int load(struct loader *loader, struct stream *input, struct keel_error *err)
{
	const struct index_options options = {
		.max_depth = 64, .max_entries = 1000, .max_replaced_bytes = 1 << 20, .first_node = 1
	};
	const struct fs_description description = { .format = "tar" };
	CLEANUP(index_drop) struct index *index = NULL;
	struct index_data data = { read_zeros };
	struct stream_archive archive = { 0 };
	struct filesystem *fs;
	int rc;

	TRY(index_new(&options, &index, err));
	*loader = (struct loader){ .sink.add = add, .index = index };
	rc = stream_archive_read(&archive, input, &loader->sink, err);
	stream_drop(&archive.other);
	TRY(rc);
	TRY(index_mount(index, &data, &description, &fs, err));
	index = NULL;
	assert_ok(bounded_walk(fs, &loader->tree_digest, err));
	assert_ok(fs->ops->unmount(fs, NULL));
	return KEEL_OK;
}

static void correct_checksum(uint8_t *block)
{
	unsigned sum = 0;

	mem_copy(block + SUM_AT, "        ", SUM_BYTES);
	for (size_t i = 0; i < BLOCK_BYTES; i++)
		sum += block[i];
	text_format((char *)block + SUM_AT, SUM_BYTES, "%06o", sum);
}

static int load_twice(struct span bytes, struct keel_error *err)
{
	const struct memory_source source = memory_source_of(bytes);
	CLEANUP(stream_drop) struct stream *file = NULL;
	CLEANUP(stream_drop) struct stream *pipe = memory_pipe_new(bytes, 333);
	struct loader from_file = { 0 }, from_pipe = { 0 };
	struct keel_error pipe_err;
	int rc;

	assert_ok(stream_on_source(&source.source, 0, bytes.len, &file, NULL));
	rc = load(&from_file, file, err);
	/* The two can meet different faults first, since a decompressor reads ahead. */
	assert_int_equal(load(&from_pipe, pipe, &pipe_err) < 0, rc < 0);
	TRY(rc);
	assert_int_equal(from_file.tree_digest, from_pipe.tree_digest);
	assert_int_equal(from_file.data_digest, from_pipe.data_digest);
	return KEEL_OK;
}

int fuzz(struct span input, struct keel_error *err)
{
	uint8_t *copy = malloc(input.len + 1);
	int rc;

	mem_copy(copy, input.ptr, input.len);
	for (size_t at = 0; at + BLOCK_BYTES <= input.len; at += BLOCK_BYTES)
		if (mem_compare(copy + at + MAGIC_AT, "ustar", 5) == 0)
			correct_checksum(copy + at);
	rc = load_twice(span_of(copy, input.len), err);
	free(copy);
	return rc;
}
