/* test_read_ordered.c - ordered passes over a made-up tree, with any number of workers. */
#include "base/table.h"
#include "linux/sys/runtime.h"
#include "support/unit.h"
#include "tree/read_ordered.h"

enum { FILES = 3000, ALIGN_BYTES = 4096, EXTENT_BYTES = 1000, FILES_PER_BLOCK = 100 };

struct fake_file {
	struct read_file file;
	uint64_t stride_bytes; /* of a sparse file: it has an extent at each multiple, but for 0 */
};

struct fixture {
	struct tree tree;
	struct read_pool pool;
	struct fake_file files[FILES];
	uint64_t places[FILES]; /* each file's `order` in the tree */
	uint64_t failing_node; /* FILES for none */
	atomic_uint blocks_decoded;

	/* What has been delivered. Workers cannot assert, so they count what is wrong. */
	size_t next_file;
	uint64_t next_offset, stored_bytes, digest;
	atomic_uint delivering, faults;
};

struct fake_reader {
	struct tree_reader reader;
	struct fixture *f;
	struct buf data;
	uint64_t block; /* the one that it has decoded */
};

static void fill(const struct fake_file *fake, uint64_t offset, uint8_t *data, size_t bytes)
{
	const uint64_t stride = fake->stride_bytes, end = offset + bytes;

	memset(data, stride ? 0 : (int)(1 + (fake->file.node + (offset >> 20)) % 255), bytes);
	for (uint64_t at = stride ? MAX(offset / stride, 1) * stride : end; at < end; at += stride)
		if (at + EXTENT_BYTES > offset)
			memset(data + (MAX(at, offset) - offset), 1,
			       MIN(at + EXTENT_BYTES, end) - MAX(at, offset));
}

static int fake_read(struct tree_reader *base, struct tree_piece *pieces, size_t count,
		     struct keel_error *err)
{
	struct fake_reader *reader = CONTAINER_OF(base, struct fake_reader, reader);
	uint8_t *data = tree_pieces_room(pieces, count, &reader->data);
	struct fixture *f = reader->f;

	for (size_t i = 0; i < count; data += pieces[i++].bytes) {
		const uint64_t node = pieces[i].file.node;

		if (node == f->failing_node)
			return FAIL(err, KEEL_EIO, "made to fail");
		f->blocks_decoded += reader->block != f->places[node] / FILES_PER_BLOCK;
		reader->block = f->places[node] / FILES_PER_BLOCK;
		fill(&f->files[node], pieces[i].offset, data, pieces[i].bytes);
		pieces[i].data = data;
	}
	return KEEL_OK;
}

static int fake_next_data(struct tree_reader *base, struct tree_ref file, uint64_t offset,
			  uint64_t *start, uint64_t *end, struct keel_error *err)
{
	const struct fake_reader *reader = CONTAINER_OF(base, struct fake_reader, reader);
	const uint64_t stride = reader->f->files[file.node].stride_bytes;
	uint64_t at = MAX(offset / stride, 1) * stride;

	*start = at + EXTENT_BYTES > offset ? at : at + stride;
	*end = *start + EXTENT_BYTES;
	return KEEL_OK;
}

static void fake_close(struct tree_reader *base)
{
	struct fake_reader *reader = CONTAINER_OF(base, struct fake_reader, reader);

	buf_free(&reader->data);
	free(reader);
}

static int fake_open(struct tree *tree, struct tree_reader **out, struct keel_error *err)
{
	static const struct tree_reader_ops ops = { fake_read, fake_next_data, fake_close };
	struct fake_reader *reader = malloc(sizeof(*reader));

	if (!reader)
		return FAIL_MEMORY(err);
	*reader = (struct fake_reader){
		{ &ops }, CONTAINER_OF(tree, struct fixture, tree), buf_on(HOST_HEAP), UINT64_MAX
	};
	*out = &reader->reader;
	return KEEL_OK;
}

static int no_path(const struct read_file *file, struct arena *arena, const char **out,
		   struct keel_error *err)
{
	*out = "";
	return KEEL_OK;
}

static int same_error(struct read_pool *pool, int rc, struct keel_error *err)
{
	return rc;
}

static int no_progress(struct read_pool *pool, uint32_t phase, uint64_t done_bytes,
		       uint64_t total_bytes, struct keel_error *err)
{
	return KEEL_OK;
}

static bool is_right(const struct fixture *f, const struct read_part *part)
{
	const struct fake_file *fake = &f->files[f->next_file];
	const uint64_t end = part->offset + part->data.len;
	uint8_t *wanted = malloc(part->data.len + 1);
	bool is_equal;

	fill(fake, part->offset, wanted, part->data.len);
	is_equal = span_equal(part->data, span_of(wanted, part->data.len));
	free(wanted);
	return is_equal && part->file == &fake->file && part->offset >= f->next_offset &&
	       part->offset % ALIGN_BYTES == 0 &&
	       (end % ALIGN_BYTES == 0 || end == fake->file.size_bytes);
}

static int check_parts(void *context, const struct read_part *parts, size_t count,
		       struct keel_error *err)
{
	struct fixture *f = context;

	f->faults += f->delivering++ != 0;
	for (const struct read_part *part = parts; part < parts + count; part++) {
		f->faults += !is_right(f, part);
		f->stored_bytes += part->stored_bytes;
		f->digest = hash_u64(hash_u64(f->digest, part->offset), part->data.len);
		f->next_offset = part->is_last ? 0 : part->offset + part->data.len;
		f->next_file += part->is_last;
	}
	f->delivering--;
	return KEEL_OK;
}

static uint64_t data_bytes_of(const struct fake_file *fake)
{
	const uint64_t size = fake->file.size_bytes, stride = fake->stride_bytes;
	uint64_t bytes = stride ? 0 : size;

	for (uint64_t at = stride; stride && at < size; at += stride)
		bytes += MIN(EXTENT_BYTES, size - at);
	return bytes;
}

/* Mostly tiny files. With a `step` other than 1, neighbours lie far apart in the tree. */
static struct fixture *fixture_new(uint32_t traits, uint32_t jobs, size_t step)
{
	static const struct tree_ops tree_ops = { .open_reader = fake_open };
	static const struct read_pool_ops pool_ops = { no_path, same_error, no_progress };
	static const struct fake_file large[] = {
		{ .file.size_bytes = READ_CHUNK_BYTES },
		{ .file.size_bytes = 5 * READ_CHUNK_BYTES + 1 },
		{ .file.size_bytes = 3 * READ_CHUNK_BYTES, READ_CHUNK_BYTES / 2 - 100 },
		{ .file.size_bytes = (uint64_t)1 << 40, ((uint64_t)1 << 38) - 10 },
		{ .file.size_bytes = 9000, 10000 },
	};
	struct fixture *f = calloc(1, sizeof(*f));

	assert_non_null(f);
	f->tree = (struct tree){ &tree_ops, .traits.flags = traits };
	f->pool = (struct read_pool){ &pool_ops, &f->tree, .jobs = jobs };
	f->failing_node = FILES;
	for (size_t i = 0; i < FILES; i++) {
		f->files[i].file.size_bytes = i % 200;
		if (i % 600 == 300)
			f->files[i] = large[i / 600];
		f->files[i].file.node = i;
		f->files[i].file.order = f->places[i] = i * step % FILES;
	}
	return f;
}

static int run(struct fixture *f, uint64_t max_spool_bytes)
{
	static const struct read_pass_ops ops = { .is_ordered = true };
	const struct read_delivery delivery = { check_parts, ALIGN_BYTES, max_spool_bytes };
	CLEANUP(read_pass_free) struct read_pass pass;
	int rc;

	read_pass_init(&pass, &f->pool, &ops, f);
	for (struct fake_file *fake = f->files; fake < f->files + FILES; fake++)
		TRY(read_pass_add(&pass, &fake->file, fake->stride_bytes, data_bytes_of(fake), 1,
				  NULL));
	rc = read_pass_run_ordered(&pass, &delivery, &(struct keel_error){ 0 });
	read_pool_close(&f->pool);
	assert_int_equal(f->faults, 0);
	if (rc == KEEL_OK) {
		assert_int_equal(f->next_file, FILES);
		assert_int_equal(f->stored_bytes, pass.total_bytes);
	}
	return rc;
}

static void test_the_parts_are_the_same_for_any_number_of_workers(void **state)
{
	static const uint32_t traits[] = { 0, FS_TRAIT_PACKED, FS_TRAIT_SEQUENTIAL };
	static const uint32_t jobs[] = { 1, 3, READ_MAX_WORKERS };

	for (size_t t = 0; t < ARRAY_LEN(traits); t++) {
		uint64_t digests[ARRAY_LEN(jobs)];

		for (size_t j = 0; j < ARRAY_LEN(jobs); j++) {
			struct fixture *f = fixture_new(traits[t], jobs[j], j ? 1297 : 1);

			assert_int_equal(run(f, 0), KEEL_OK);
			digests[j] = f->digest;
			assert_int_equal(digests[j], digests[0]);
			free(f);
		}
	}
}

static unsigned blocks_decoded(uint64_t max_spool_bytes)
{
	struct fixture *f = fixture_new(FS_TRAIT_PACKED, 1, 1297);
	unsigned count;

	assert_int_equal(run(f, max_spool_bytes), KEEL_OK);
	count = f->blocks_decoded;
	free(f);
	return count;
}

static void test_the_spool_keeps_scattered_files_from_being_decoded_again(void **state)
{
	const unsigned blocks = FILES / FILES_PER_BLOCK;

	assert_in_range(blocks_decoded(0), blocks, 2 * blocks);
	assert_in_range(blocks_decoded(1), 10 * blocks, FILES);
}

static void test_a_failure_stops_the_workers_that_wait(void **state)
{
	struct fixture *f = fixture_new(0, 4, 1);

	f->failing_node = 900;
	assert_int_equal(run(f, 0), KEEL_EIO);
	assert_in_range(f->next_file, 0, f->failing_node);
	free(f);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_parts_are_the_same_for_any_number_of_workers),
		cmocka_unit_test(test_the_spool_keeps_scattered_files_from_being_decoded_again),
		cmocka_unit_test(test_a_failure_stops_the_workers_that_wait),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
