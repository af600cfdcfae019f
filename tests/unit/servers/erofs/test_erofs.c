/*
 * test_erofs.c - the EROFS server on the sample images, which all hold one tree: every way of
 * reading them agrees, and no damage, node or failing host makes the server misbehave.
 *
 * tests/e2e compares the samples with their source. Each round's seed is its number, which a
 * failure prints.
 */
#include <stdio.h>
#include <string.h>

#include "base/bytes.h"
#include "servers/erofs/erofs.h"
#include "support/long_run.h"
#include "support/random.h"
#include "support/unit.h"
#include "unit/servers/rig_walk.h"

enum { SUPER_AT = 1024, SUPER_BYTES = 128, COMPAT_AT = SUPER_AT + 8, HAS_CHECKSUM = 1 };
enum { MAX_IMAGE_BYTES = 64 << 10, MAX_FILE_BYTES = 16 << 10, MAX_ENTRIES = 100 };

static const char *const names[] = {
	"plain",       "chunks",	 "lz4-tails",	"lz4-fragments", "lz4-dedupe",
	"lzma-dedupe", "deflate-dedupe", "zstd-dedupe", "all-fragments", "mixed",
};
static const char *const files[] = { "text", "edited", "mixed", "holes", "block", "short" };

static struct sample {
	uint8_t bytes[MAX_IMAGE_BYTES];
	struct span image;
} samples[ARRAY_LEN(names)];

static uint64_t round_now;

static struct span sample_named(const char *name)
{
	size_t index = 0;

	while (strcmp(names[index], name) != 0)
		index++;
	return samples[index].image;
}

static size_t read_file(struct rig *rig, fs_node node, uint64_t offset, uint8_t *to, size_t bytes)
{
	size_t got;

	assert_ok(CALL(rig, read, node, offset, to, bytes, &got));
	return got;
}

static void compare_ranges(struct rig *rig, struct rig *plain, const char *path, uint64_t *seed)
{
	uint8_t want[MAX_FILE_BYTES], *got;
	size_t size = read_file(plain, rig_find(plain, path).node, 0, want, sizeof(want));
	fs_node node = rig_find(rig, path).node;

	for (int i = 0; i < 30; i++) {
		size_t offset = i ? draw(seed, size + 1) : 0;
		size_t bytes = i ? 1 + draw(seed, i % 2 ? 700 : size) : size;

		got = malloc(bytes); /* so that ASan sees an overrun */
		assert_int_equal(read_file(rig, node, offset, got, bytes),
				 MIN(bytes, size - offset));
		assert_memory_equal(got, want + offset, MIN(bytes, size - offset));
		free(got);
	}
}

static void test_any_range_reads_as_in_the_plain_image(void **state)
{
	struct rig plain = { .image = sample_named("plain") };

	assert_ok(rig_mount(&plain));
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		struct rig rig = { .image = samples[i].image, .sector_bytes = i % 2 ? 4096 : 512 };
		uint64_t seed = i;

		assert_ok(rig_mount(&rig));
		for (size_t file = 0; file < ARRAY_LEN(files); file++)
			compare_ranges(&rig, &plain, files[file], &seed);
		rig_unmount(&rig);
	}
	rig_unmount(&plain);
}

static void test_a_listing_resumes_anywhere_and_agrees_with_lookups(void **state)
{
	struct rig rig = { .image = sample_named("plain") };
	struct listing all = { 0 }, one = { 0 };
	struct fs_entry dir, found;

	assert_ok(rig_mount(&rig));
	dir = rig_find(&rig, "names");
	assert_true(dir.stat.size_bytes > 1024);
	assert_ok(rig_list(&rig, dir.node, 0, MAX_ENTRIES, &all));
	REQUIRE(all.entries.count == 37, "it lists %zu names", all.entries.count);
	for (size_t i = 0; i < all.entries.count; i++) {
		char *name = all.entries.at[i].name;

		assert_ok(rig_list(&rig, dir.node, i ? one.entries.at[i - 1].next : 0, 1, &one));
		assert_string_equal(one.entries.at[i].name, name);
		assert_ok(CALL(&rig, lookup, dir.node, span_str(name), &found));
		assert_int_equal(found.node, all.entries.at[i].entry.node);
		name[strlen(name)] = '~';
		assert_status(CALL(&rig, lookup, dir.node, span_str(name), &found), KEEL_ENOENT);
	}
	assert_ok(rig_list(&rig, dir.node, one.entries.at[36].next, 1, &one));
	assert_ok(rig_list(&rig, dir.node, UINT64_MAX, 1, &one));
	assert_int_equal(one.entries.count, all.entries.count);
	listing_free(&all);
	listing_free(&one);
	rig_unmount(&rig);
}

static void test_holes_are_found(void **state)
{
	struct rig rig = { .image = sample_named("chunks") };
	struct fs_entry file;
	uint64_t start, end;

	assert_ok(rig_mount(&rig));
	file = rig_find(&rig, "holes");
	assert_true(file.stat.flags & KEEL_STAT_SPARSE);
	assert_false(rig_find(&rig, "text").stat.flags & KEEL_STAT_SPARSE);
	assert_int_equal(file.stat.allocated_bytes, 2048);
	assert_ok(CALL(&rig, next_data, file.node, 3, &start, &end));
	assert_true(start == 3 && end == 1024);
	assert_ok(CALL(&rig, next_data, file.node, end, &start, &end));
	assert_true(start == 4096 && end == 5120);
	assert_ok(CALL(&rig, next_data, file.node, end, &start, &end));
	assert_int_equal(start, end);
	rig_unmount(&rig);
}

/* How many clusters it takes to read every file in pieces of this size. */
static size_t count_decodes(struct rig *rig, size_t piece_bytes)
{
	size_t before = rig_unpacked();
	uint8_t data[MAX_FILE_BYTES];

	assert_ok(rig_mount(rig));
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		fs_node node = rig_find(rig, files[i]).node;
		uint64_t offset = 0;

		while (read_file(rig, node, offset, data, piece_bytes))
			offset += piece_bytes;
	}
	rig_unmount(rig);
	return rig_unpacked() - before;
}

static void test_no_cluster_is_decoded_or_read_over_and_over(void **state)
{
	struct rig packed = { .image = sample_named("all-fragments") };
	struct rig small = { .image = sample_named("lz4-tails") };
	size_t clusters = count_decodes(&small, MAX_FILE_BYTES);

	assert_in_range(small.reads, 1, clusters / 2);
	assert_int_equal(count_decodes(&small, 100), clusters);
	assert_in_range(count_decodes(&packed, 100), 1, 2);
}

/* mkfs.erofs packs the files of a directory in the order of their names. */
static void test_files_are_ordered_as_they_are_stored(void **state)
{
	static const char *const images[] = { "plain", "lz4-tails", "all-fragments" };

	for (size_t i = 0; i < ARRAY_LEN(images); i++) {
		struct rig rig = { .image = sample_named(images[i]) };

		assert_ok(rig_mount(&rig));
		assert_true(rig_find(&rig, "edited").order < rig_find(&rig, "mixed").order);
		assert_true(rig_find(&rig, "mixed").order < rig_find(&rig, "text").order);
		rig_unmount(&rig);
	}
}

static void test_the_superblock_identifies_the_volume(void **state)
{
	struct span image = sample_named("mixed"), head = span_of(image.ptr, PROBE_HEAD_BYTES);
	struct volume_identity identity = { 0 };

	assert_int_equal(erofs_probe(head, NULL), PROBE_SUPERBLOCK);
	erofs_identify(head, NULL, &identity);
	assert_string_equal(identity.label, "sample");
	assert_string_equal(identity.uuid, "6b65656c-6572-4f66-8073-0123456789ab");
	assert_int_equal(identity.size_bytes, image.len);
}

/* Most of an image is data, in which little damage can be noticed. The inodes come first. */
static void mutate(uint64_t *seed, uint8_t *image, size_t bytes)
{
	const size_t ends[] = { SUPER_AT + SUPER_BYTES, 2048, 4096, bytes, bytes };

	image[COMPAT_AT] &= (uint8_t)~HAS_CHECKSUM;
	for (uint64_t left = 1 + draw(seed, 8); left; left--) {
		size_t end = ends[draw(seed, ARRAY_LEN(ends))];

		walk_spoil(seed, image + SUPER_AT + draw(seed, end - SUPER_AT - 3));
	}
}

static void test_mutated_images_are_survived(void **state)
{
	uint64_t rounds = run_is_long() ? 200000 : 2000, refused = 0;
	static uint8_t mutant[MAX_IMAGE_BYTES];

	for (round_now = 1; round_now <= rounds; round_now++) {
		struct span good = samples[round_now % ARRAY_LEN(names)].image;
		struct walk walk = { .rig.image = span_of(mutant, good.len) };
		uint64_t seed = round_now;

		mem_copy(mutant, good.ptr, good.len);
		mutate(&seed, mutant, good.len);
		walk_tree(&walk, 0);
		assert_in_range(walk.rig.meter.peak_bytes, 0, 48 << 20);
		assert_true(walk.status == KEEL_OK || walk.status == KEEL_ECORRUPT ||
			    walk.status == KEEL_EFORMAT || walk.status == KEEL_ELIMIT ||
			    walk.status == KEEL_ENOENT);
		refused += walk.failures > 0;
	}
	round_now = 0;
	assert_in_range(refused, rounds / 4, rounds - rounds / 50);
}

static void test_every_number_is_safe_as_a_node(void **state)
{
	struct span image = sample_named("lz4-fragments");
	uint64_t inside = image.len / 32 + 2;

	for (round_now = 1; round_now < inside + 64; round_now++) {
		struct walk walk = { .rig.image = image };

		walk_tree(&walk,
			  round_now < inside ? round_now : UINT64_MAX >> (round_now - inside));
	}
	round_now = 0;
}

static void test_every_truncation_is_named(void **state)
{
	struct span image = sample_named("mixed");

	for (size_t len = 0; len < image.len; len++) {
		struct rig rig = { .image = span_of(image.ptr, len) };

		assert_status(rig_mount(&rig), KEEL_ECORRUPT);
		assert_non_null(strstr(rig.err.message, "truncated"));
	}
}

static void test_a_failed_allocation_or_read_spoils_nothing(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		walk_with_each_failure(samples[i].image);
}

static int load_samples(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		char path[sizeof(SAMPLES) + 32];
		FILE *file;

		snprintf(path, sizeof(path), SAMPLES "/%s.erofs", names[i]);
		file = fopen(path, "rb");
		REQUIRE(file, "cannot open %s", path);
		samples[i].image = span_of(samples[i].bytes,
					   fread(samples[i].bytes, 1, MAX_IMAGE_BYTES, file));
		fclose(file);
	}
	return 0;
}

static int report_round(void **state)
{
	if (round_now)
		print_error("in round %ju\n", (uintmax_t)round_now);
	round_now = 0;
	return 0;
}

#define TEST(test) cmocka_unit_test_teardown(test, report_round)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_any_range_reads_as_in_the_plain_image),
		TEST(test_a_listing_resumes_anywhere_and_agrees_with_lookups),
		TEST(test_holes_are_found),
		TEST(test_no_cluster_is_decoded_or_read_over_and_over),
		TEST(test_files_are_ordered_as_they_are_stored),
		TEST(test_the_superblock_identifies_the_volume),
		TEST(test_mutated_images_are_survived),
		TEST(test_every_number_is_safe_as_a_node),
		TEST(test_every_truncation_is_named),
		TEST(test_a_failed_allocation_or_read_spoils_nothing),
	};

	return cmocka_run_group_tests(tests, load_samples, NULL);
}
