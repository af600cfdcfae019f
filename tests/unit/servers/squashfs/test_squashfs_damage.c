/*
 * test_squashfs_damage.c - no image, node or failing host makes the server misbehave.
 *
 * Compression would catch most mutations first, so most are made in plain images.
 * Each round's seed is its number, which a failure prints.
 */
#include <string.h>

#include "base/bytes.h"
#include "base/entry.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "support/long_run.h"
#include "support/unit.h"
#include "unit/servers/squashfs/fixture.h"
#include "unit/servers/squashfs/source_tree.h"

#define PLAIN "-noI -noD -noF -noX "
#define REPEATABLE "-b 4K -nopad -all-root -all-time 1 -mkfs-time 1 -always-use-fragments"

enum { BLOCK = 4096, INODES_AT = 64 };

/* A damaged tree may be endless, and bounding that is the client's job. */
enum { MAX_VISITS = 200 };

struct walk {
	struct rig rig;
	struct listing queue;
	bool retry; /* each call that fails, since the cause will have passed */
	unsigned failures;
	int status; /* of the last failure */
	uint64_t digest; /* of everything that was read */
};

static uint64_t round_now;

static bool passed(struct walk *walk, int rc)
{
	if (rc == KEEL_OK)
		return true;
	REQUIRE(rc == walk->rig.err.code && walk->rig.err.message[0], "%s came without a message",
		keel_status_name(rc));
	walk->failures++;
	walk->status = rc;
	return false;
}

#define ATTEMPT(walk, call) (passed(walk, call) || ((walk)->retry && passed(walk, call)))

static void digest(struct walk *walk, struct span bytes)
{
	for (size_t i = 0; i < bytes.len; i += 61)
		walk->digest = walk->digest * 31 + bytes.ptr[i];
}

static void visit_file(struct walk *walk, const struct fs_entry *entry)
{
	uint64_t size = entry->stat.size_bytes, start, end;
	const uint64_t offsets[] = { 0, size / 2, size - MIN(size, 10) };
	uint8_t data[3 * BLOCK];
	size_t got;

	for (size_t i = 0; i < ARRAY_LEN(offsets); i++) {
		uint64_t at = offsets[i];

		if (ATTEMPT(walk,
			    CALL(&walk->rig, read, entry->node, at, data, sizeof(data), &got))) {
			assert_int_equal(got, MIN(sizeof(data), size - at));
			digest(walk, span_of(data, got));
		}
		if (ATTEMPT(walk, CALL(&walk->rig, next_data, entry->node, at, &start, &end)))
			assert_true(at <= start && start <= end && end <= size);
	}
}

static int list_anew(struct walk *walk, fs_node dir, size_t first)
{
	walk->queue.entries.count = first;
	return rig_list(&walk->rig, dir, 0, MAX_VISITS, &walk->queue);
}

static void visit_directory(struct walk *walk, fs_node dir)
{
	size_t first = walk->queue.entries.count;
	struct fs_entry found;
	bool whole = ATTEMPT(walk, list_anew(walk, dir, first)) && walk->queue.room;

	for (size_t i = first; i < walk->queue.entries.count; i += 9) {
		struct span name = span_str(walk->queue.entries.at[i].name);
		bool ok = ATTEMPT(walk, CALL(&walk->rig, lookup, dir, name, &found));

		if (whole)
			assert_true(ok && found.node == walk->queue.entries.at[i].entry.node);
	}
}

static int fetch(struct walk *walk, fs_node node, bool target, struct buf *out)
{
	buf_free(out);
	return target ? CALL(&walk->rig, readlink, node, out)
		      : CALL(&walk->rig, get_xattrs, node, out);
}

static void visit(struct walk *walk, struct fs_entry entry)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(&walk->rig.rt.heap);

	assert_true(kind_is_valid(entry.stat.kind) && entry.stat.mode <= MODE_ALL);
	assert_true(entry.stat.links && entry.stat.size_bytes <= INT64_MAX);
	if (ATTEMPT(walk, fetch(walk, entry.node, false, &bytes))) {
		assert_true(xattrs_are_valid(buf_span(&bytes)));
		digest(walk, buf_span(&bytes));
	}
	if (entry.stat.kind == KEEL_FILE)
		visit_file(walk, &entry);
	if (entry.stat.kind == KEEL_DIRECTORY)
		visit_directory(walk, entry.node);
	if (entry.stat.kind == KEEL_SYMLINK &&
	    ATTEMPT(walk, fetch(walk, entry.node, true, &bytes))) {
		assert_in_range(bytes.len, 1, KEEL_TARGET_MAX);
		assert_null(memchr(bytes.ptr, 0, bytes.len));
	}
}

/* Use every operation on all that can be reached from `node`, or from the root if that is 0. */
static void walk_tree(struct walk *walk, fs_node node)
{
	struct fs_description description;
	struct rig *rig = &walk->rig;
	struct fs_entry top;

	if (!ATTEMPT(walk, rig_mount(rig)))
		return;
	rig->fs->ops->describe(rig->fs, &description);
	if (ATTEMPT(walk, CALL(rig, stat, node ? node : rig->fs->root, &top)))
		visit(walk, top);
	for (size_t i = 0; i < MIN(walk->queue.entries.count, MAX_VISITS); i++)
		visit(walk, walk->queue.entries.at[i].entry);
	listing_free(&walk->queue);
	rig_unmount(rig);
}

/* Tables are a small part of an image, and get most of the damage. */
static void mutate(uint64_t *seed, struct buf *image, size_t tables_at)
{
	static const uint32_t edges[] = { 0, 1, 255, 256, 8192, 1 << 24, INT32_MAX, UINT32_MAX };
	const struct {
		size_t from, to;
	} areas[] = {
		{ 0, 96 }, /* the superblock */
		{ 0, SIZE_MAX },
		{ tables_at, SIZE_MAX },
		{ tables_at, SIZE_MAX },
		{ tables_at, tables_at + 1000 }, /* inodes */
		{ tables_at, tables_at + 4000 },
		{ image->len - 250, SIZE_MAX }, /* ids and xattrs */
		{ image->len - 1200, SIZE_MAX },
	};
	uint64_t area = draw(seed, ARRAY_LEN(areas));
	uint8_t *at = image->ptr + areas[area].from +
		      draw(seed, MIN(areas[area].to, image->len) - areas[area].from - 3);

	switch (draw(seed, 4)) {
	case 0:
		*at ^= (uint8_t)(1 << draw(seed, 8));
		break;
	case 1:
		*at = (uint8_t)draw(seed, 256);
		break;
	case 2:
		store_le16(at, (uint16_t)edges[draw(seed, ARRAY_LEN(edges))]);
		break;
	default:
		store_le32(at, edges[draw(seed, ARRAY_LEN(edges))]);
	}
}

static void run_mutations(struct span good, uint64_t rounds, size_t peak_bytes)
{
	CLEANUP(buf_free) struct buf image = buf_on(HOST_HEAP);
	uint64_t refused = 0;

	if (run_is_long())
		rounds *= 50;
	for (round_now = 1; round_now <= rounds; round_now++) {
		uint64_t seed = round_now;
		struct walk walk = { 0 };

		buf_reset(&image);
		buf_put(&image, good);
		for (uint64_t left = 1 + draw(&seed, 6); left; left--)
			mutate(&seed, &image, load_le64(good.ptr + INODES_AT));
		walk.rig.image = buf_span(&image);
		walk_tree(&walk, 0);
		assert_in_range(walk.rig.meter.peak_bytes, 0, peak_bytes);
		assert_true(walk.status == KEEL_OK || walk.status == KEEL_ECORRUPT ||
			    walk.status == KEEL_EFORMAT || walk.status == KEEL_ELIMIT ||
			    walk.status == KEEL_ENOENT);
		refused += walk.failures > 0;
	}
	round_now = 0;
	assert_in_range(refused, rounds / 4, rounds);
}

static void test_mutated_plain_images_are_survived(void **state)
{
	CLEANUP(buf_free) struct buf image = source_pack(PLAIN REPEATABLE);

	run_mutations(buf_span(&image), 4000, 2 << 20);
}

static void test_mutated_compressed_images_are_survived(void **state)
{
	static const char *const options[] = {
		REPEATABLE " -comp gzip", REPEATABLE " -comp zstd", REPEATABLE " -comp lz4",
		REPEATABLE " -comp xz",	  REPEATABLE " -comp lzma", REPEATABLE " -comp lzo",
	};

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		CLEANUP(buf_free) struct buf image = source_pack(options[i]);

		run_mutations(buf_span(&image), 150, 20 << 20);
	}
}

static void test_every_address_is_safe_as_a_node(void **state)
{
	CLEANUP(buf_free) struct buf image = source_pack(PLAIN REPEATABLE);

	for (round_now = 1; round_now < 4096 + 64; round_now++) {
		struct walk walk = { .rig.image = buf_span(&image) };

		walk_tree(&walk, round_now < 4096 ? round_now : UINT64_MAX >> (round_now - 4096));
		assert_in_range(walk.rig.meter.peak_bytes, 0, 2 << 20);
	}
	round_now = 0;
}

static void test_every_truncation_is_named(void **state)
{
	CLEANUP(buf_free) struct buf image = source_pack(REPEATABLE);

	for (size_t len = 0; len < image.len; len++) {
		struct rig rig = { .image = span_of(image.ptr, len) };

		assert_status(rig_mount(&rig), KEEL_ECORRUPT);
		assert_non_null(strstr(rig.err.message, "truncated"));
	}
}

static void check_recovers(struct walk *walk, const struct walk *clean, int status)
{
	walk->rig.image = clean->rig.image;
	walk->retry = true;
	walk_tree(walk, 0);
	assert_in_range(walk->failures, 0, 1);
	assert_int_equal(walk->status, walk->failures ? status : KEEL_OK);
	assert_int_equal(walk->digest, clean->digest);
}

static void test_a_failed_allocation_or_read_spoils_nothing(void **state)
{
	static const char *const options[] = { REPEATABLE " -comp zstd", REPEATABLE " -comp xz" };

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		CLEANUP(buf_free) struct buf image = source_pack(options[i]);
		struct walk clean = { .rig.image = buf_span(&image) };

		walk_tree(&clean, 0);
		assert_int_equal(clean.failures, 0);
		for (size_t n = 1; n <= clean.rig.meter.allocations; n++)
			check_recovers(&(struct walk){ .rig.meter.fail_allocation = n }, &clean,
				       KEEL_ENOMEM);
		for (size_t n = 1; n <= clean.rig.reads; n++)
			check_recovers(&(struct walk){ .rig.fail_read = n }, &clean, KEEL_EIO);
	}
}

static int make_sample(void **state)
{
	TRY(source_setup(state));
	source_sample(BLOCK, 70); /* enough for an index */
	source_file(1, 34 * BLOCK + 1, "tree/mapped");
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
		TEST(test_mutated_plain_images_are_survived),
		TEST(test_mutated_compressed_images_are_survived),
		TEST(test_every_address_is_safe_as_a_node),
		TEST(test_every_truncation_is_named),
		TEST(test_a_failed_allocation_or_read_spoils_nothing),
	};

	return cmocka_run_group_tests(tests, make_sample, source_teardown);
}
