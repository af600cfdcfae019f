/*
 * test_ext_crash.c - power cuts.
 *
 * Every crash state must be the tree as it was after some operation, no earlier than the last
 * fsync that returned. keel in memory, keel on the disk, e2fsck and Linux must agree on which.
 * Without a journal only keel can tell, so the volume must be marked unclean or need no repair.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/bytes.h"
#include "linux/sys/runtime.h"
#include "servers/ext/volume.h"
#include "unit/servers/ext/leftovers.h"
#include "unit/servers/ext/recording_device.h"
#include "unit/servers/ext/workload.h"

struct history_point {
	uint64_t digest; /* of the tree */
	size_t begun_at; /* flushes before the operation that led to it */
	size_t durable_at; /* flushes when an fsync after it returned, or SIZE_MAX */
};

struct history {
	struct recorder recorder;
	VEC(struct history_point) points;
	size_t begun_at;
	size_t states, with_orphans, others_every;
	bool crash_again;
	bool contents_only;
	bool is_erased; /* after recovery */
	bool has_log; /* in place of a journal */
};

static void history_free(struct history *history)
{
	recorder_free(&history->recorder);
	VEC_FREE(HOST_HEAP, &history->points);
}

static void note(struct history *history, const struct snapshot *tree, bool durable)
{
	size_t flushes = history->recorder.flushes;
	struct history_point history_point = { snapshot_digest(tree), history->begun_at,
					       durable ? flushes : SIZE_MAX };

	REQUIRE(VEC_PUSH(HOST_HEAP, &history->points, history_point), "out of memory");
	history->begun_at = flushes;
}

static void note_served(struct history *history, struct rig *rig, bool durable)
{
	CLEANUP(snapshot_free) struct snapshot tree = { .contents_only = history->contents_only };

	if (durable)
		DO(rig, fsync, rig->fs->root);
	rig_snapshot(rig, &tree);
	note(history, &tree, durable);
}

static bool is_allowed(const struct history *history, uint64_t digest, size_t flushes)
{
	for (size_t i = history->points.count; i-- > 0;) {
		const struct history_point *history_point = &history->points.at[i];

		if (history_point->digest == digest && history_point->begun_at <= flushes)
			return true;
		if (history_point->durable_at <= flushes)
			break;
	}
	return false;
}

static void recover(struct block_device *device)
{
	struct rig rig = { 0 };

	rig_mount(&rig, device);
	rig_unmount(&rig);
}

static void expect_from_others(const struct image *crashed, struct snapshot *tree)
{
	struct image copy;

	/* It may correct the superblock's free counts, which is its status 1. */
	image_copy(&copy, crashed->fd);
	REQUIRE(run_tool("e2fsck -p %s", copy.path) <= 1, "%s", tool_output());
	image_check(&copy);
	expect_from_keel(&copy, tree);
	image_free(&copy);
	if (!linux_can_mount())
		return;
	image_copy(&copy, crashed->fd);
	expect_from_linux(&copy, tree);
	image_check(&copy);
	image_free(&copy);
}

static void visit_again(void *tree, struct image *crashed, size_t flushes)
{
	expect_from_keel(crashed, tree);
	recover(&crashed->device);
	expect_from_keel(crashed, tree);
	image_check(crashed);
}

static void visit(void *context, struct image *crashed, size_t flushes)
{
	struct history *history = context;
	CLEANUP(snapshot_free) struct snapshot tree = { .contents_only = history->contents_only };
	CLEANUP(recorder_free) struct recorder recovery = { .before.fd = -1 };
	bool thorough = history->states++ % history->others_every == 0;
	uint8_t first_orphan[4];

	snapshot_of_image(&tree, crashed);
	REQUIRE(is_allowed(history, snapshot_digest(&tree), flushes),
		"state %zu, after %zu flushes, is a tree that never was or that fsync had left behind",
		history->states, flushes);
	image_read(crashed, 1024 + 0xe8, first_orphan, sizeof(first_orphan));
	history->with_orphans += load_le32(first_orphan) != 0;
	if (history->has_log && image_is_marked_clean(crashed))
		image_check(crashed);
	if (thorough && !history->has_log)
		expect_from_others(crashed, &tree);

	recorder_start(&recovery, crashed);
	recover(&recovery.device);
	image_check(crashed);
	assert_false(image_has_anchor(crashed));
	if (history->is_erased && thorough)
		image_check_erased(crashed);
	expect_from_keel(crashed, &tree);
	if (thorough && history->crash_again)
		recorder_explore(&recovery, 1, history->states, visit_again, &tree);
}

static size_t crash_random_operations(const char *options, uint64_t bytes, uint64_t seed)
{
	CLEANUP(history_free) struct history history = { .others_every = 23, .crash_again = true };
	struct workload work = { .seed = seed, .atomic = true };
	struct image image;
	fs_node ballast;

	print_message("%s, seed %ju\n", options, seed);
	history.is_erased = true;
	image_format(&image, bytes, options);
	recorder_start(&history.recorder, &image);
	workload_start(&work, &history.recorder.device);
	work.overwrites = history.has_log = !rig_describe(&work.rig).journaled;

	/* An orphan takes up most of the room, so that freed blocks are wanted again at once. */
	note_served(&history, &work.rig, true);
	ballast = rig_create(&work.rig, work.rig.fs->root, KEEL_FILE, "ballast");
	DO(&work.rig, open, ballast);
	DO(&work.rig, unlink, work.rig.fs->root, span_str("ballast"));
	DO(&work.rig, write, ballast, 0,
	   noise(1, rig_usage(&work.rig).free_bytes - 60 * rig_usage(&work.rig).block_bytes));

	while (work.steps < effort(160, 600)) {
		CLEANUP(snapshot_free) struct snapshot tree = { 0 };
		bool durable = draw(&seed, 30) == 0;

		workload_step(&work);
		if (durable)
			DO(&work.rig, fsync, work.rig.fs->root);
		model_snapshot(&work.model, &tree);
		note(&history, &tree, durable);
	}
	workload_unmount(&work);
	model_free(&work.model);
	image_free(&image);
	return recorder_explore(&history.recorder, effort(3, 16), seed, visit, &history);
}

static void test_random_operations(void **state)
{
	size_t states = 0;

	for (uint64_t seed = 0; states < effort(1, 10000); seed += 3) {
		states += crash_random_operations("-t ext4 -b 1024 -N 256", 2 * MIB, seed);
		states += crash_random_operations("-t ext3 -b 1024 -N 256", 2 * MIB, seed + 1);
		states += crash_random_operations("-t ext4 -b 4096 -N 256 -O orphan_file", 8 * MIB,
						  seed + 2);
	}
	print_message("%zu crash states\n", states);
}

static void crash_without_a_journal(const char *small_blocks, const char *large_blocks)
{
	size_t states = crash_random_operations(small_blocks, 2 * MIB, 0);

	for (uint64_t seed = 1; states < effort(1, 10000); seed++)
		states += crash_random_operations(seed % 2 ? large_blocks : small_blocks, 2 * MIB,
						  seed);
	print_message("%zu crash states\n", states);
}

static void test_random_operations_on_ext2(void **state)
{
	crash_without_a_journal("-t ext2 -b 1024 -N 256", "-t ext2 -b 4096 -N 256");
}

static void test_random_operations_on_ext4_without_a_journal(void **state)
{
	crash_without_a_journal("-t ext4 -O ^has_journal -b 1024 -g 512 -N 256",
				"-t ext4 -O ^has_journal -b 4096 -N 256");
}

static void test_blocks_are_not_reused_before_their_freeing_commits(void **state)
{
	CLEANUP(history_free) struct history history = { .others_every = 10 };
	struct image image;
	struct rig rig;

	rig_begin(&rig, &image, 2 * MIB, "-t ext4 -b 1024");
	DO(&rig, write, rig_create(&rig, rig.fs->root, KEEL_FILE, "old"), 0, noise(1, 10000));
	rig_unmount(&rig);

	/* A new mount looks for blocks from the start of the volume. */
	recorder_start(&history.recorder, &image);
	rig_mount(&rig, &history.recorder.device);
	note_served(&history, &rig, true);
	DO(&rig, unlink, rig.fs->root, span_str("old"));
	DO(&rig, write, rig_create(&rig, rig.fs->root, KEEL_FILE, "new"), 0, noise(2, 10000));
	note_served(&history, &rig, true);
	rig_end(&rig, &image);
	recorder_explore(&history.recorder, 3, 1, visit, &history);
}

/*
 * It takes several transactions of the smallest journal to free 2,400 tables. Times are not
 * compared, since Linux touches a file when it finishes truncating it.
 */
static void test_a_large_truncate_and_delete_span_transactions(void **state)
{
	CLEANUP(history_free) struct history history = { .others_every = 5, .contents_only = true };
	struct image image;
	struct rig rig;
	fs_node file;

	rig_begin(&rig, &image, 8 * MIB, "-t ext3 -b 1024 -J size=1");
	file = rig_create_striped(&rig, "f", 256 * 1024, 2400);
	rig_unmount(&rig);

	recorder_start(&history.recorder, &image);
	rig_mount(&rig, &history.recorder.device);
	note_served(&history, &rig, true);
	DO(&rig, truncate, file, 300 * MIB);
	note_served(&history, &rig, false);
	assert_in_range(history.recorder.flushes, 5, 9);
	DO(&rig, unlink, rig.fs->root, span_str("f"));
	note_served(&history, &rig, true);
	rig_end(&rig, &image);
	recorder_explore(&history.recorder, effort(1, 10), 1, visit, &history);
	assert_true(history.with_orphans >= 4);
}

/* Each group fills most of the journal, so the next has to wait for it to be emptied. */
static void test_a_group_is_one_transaction(void **state)
{
	CLEANUP(history_free) struct history history = { .others_every = 7 };
	struct image image;
	struct rig rig = { 0 };

	image_format(&image, 6 * MIB, "-t ext4 -b 1024 -J size=1");
	recorder_start(&history.recorder, &image);
	rig_mount(&rig, &history.recorder.device);
	note_served(&history, &rig, true);
	for (unsigned group = 0; group < 2; group++) {
		assert_ok(rig.fs->ops->group_begin(rig.fs, &rig.err));
		for (unsigned i = 0; i < 600; i++)
			rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "%u-%u", group, i);
		DO(&rig, group_end, true);
		note_served(&history, &rig, true);
	}
	rig_end(&rig, &image);
	recorder_explore(&history.recorder, effort(3, 20), 1, visit, &history);
}

/* The second group's inode bitmap is made to start with the journal's magic number. */
static void test_a_block_that_looks_like_the_journal(void **state)
{
	CLEANUP(history_free) struct history history = { .others_every = 1 };
	const uint32_t bits = 0x98393bc0;
	struct image image;
	struct rig rig;
	char name[16];
	uint8_t start[4];
	size_t with_magic = 0;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024 -g 2048 -N 64 -O ^resize_inode");
	for (unsigned inode = 12; inode <= 64; inode++)
		assert_int_equal(rig_create(&rig, rig.fs->root, KEEL_FIFO, "%u", inode), inode);
	rig_unmount(&rig);

	image.device.keeps_removed = true; /* so that the journal can be looked at */
	recorder_start(&history.recorder, &image);
	rig_mount(&rig, &history.recorder.device);
	note_served(&history, &rig, true);
	for (unsigned bit = 0; bit < 32; bit++) {
		snprintf(name, sizeof(name), "%u", 33 + bit);
		if (!(bits >> bit & 1))
			DO(&rig, unlink, rig.fs->root, span_str(name));
	}
	note_served(&history, &rig, true);
	rig_unmount(&rig);

	/* The bitmap, the journal's superblock, a descriptor and a commit; not the copy. */
	for (uint64_t at = 0; at < 4 * MIB; at += 1024) {
		image_read(&image, at, start, sizeof(start));
		with_magic += load_le32(start) == bits;
	}
	assert_int_equal(with_magic, 4);
	image_free(&image);
	recorder_explore(&history.recorder, 0, 1, visit, &history);
}

/* Linux accepts a commit block whose unwritten end was to be zeros; e2fsck does not. */
static void test_all_agree_about_a_torn_commit_block(void **state)
{
	CLEANUP(history_free) struct history history = { .others_every = 1 };
	const struct recorder *recorder = &history.recorder;
	struct image image;
	struct rig rig = { 0 };

	image_format(&image, 8 * MIB, "-t ext4 -b 4096");
	image.device.keeps_removed = true;
	rig_mount(&rig, &image.device);
	for (unsigned i = 0; i < 20; i++)
		rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "%u", i);
	rig_unmount(&rig);

	/* This commit block lands on an old copy of a directory block. */
	recorder_start(&history.recorder, &image);
	rig_mount(&rig, &history.recorder.device);
	note_served(&history, &rig, true);
	rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	note_served(&history, &rig, true);
	rig_end(&rig, &image);

	/* The commit comes after the second flush. */
	image_copy(&image, recorder->before.fd);
	for (const struct recorded_write *write = recorder->writes.at; write->flushes <= 2; write++)
		image_write(&image, write->offset,
			    span_of(recorder->data.ptr + write->data_at,
				    write->flushes == 2 ? 1024 : write->bytes));
	visit(&history, &image, 3);
	image_free(&image);
}

static void test_blocks_past_the_32_bit_range(void **state)
{
	CLEANUP(history_free) struct history history = { .others_every = 1 };
	struct workload work = { .seed = 1 };
	struct image image;

	if (!run_is_long())
		skip_because("optional: needs KEEL_LONG=1");
	image_format(&image, 17 * MIB * MIB,
		     "-t ext4 -b 4096 -T largefile4 -O sparse_super2 -J size=4");
	recorder_start(&history.recorder, &image);
	workload_start(&work, &history.recorder.device);
	CONTAINER_OF(work.rig.fs, struct volume, fs)->hints.data_block = UINT32_MAX - 50;
	note_served(&history, &work.rig, true);
	while (work.steps < 400)
		workload_step(&work);
	note_served(&history, &work.rig, true);
	workload_unmount(&work);
	model_free(&work.model);
	assert_true(lseek(image.fd, 16 * MIB * MIB + MIB, SEEK_DATA) <
		    (off_t)(16 * MIB * MIB + 64 * MIB));
	image_free(&image);
	recorder_explore(&history.recorder, 0, 1, visit, &history);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_operations),
		cmocka_unit_test(test_random_operations_on_ext2),
		cmocka_unit_test(test_random_operations_on_ext4_without_a_journal),
		cmocka_unit_test(test_blocks_are_not_reused_before_their_freeing_commits),
		cmocka_unit_test(test_a_large_truncate_and_delete_span_transactions),
		cmocka_unit_test(test_a_group_is_one_transaction),
		cmocka_unit_test(test_a_block_that_looks_like_the_journal),
		cmocka_unit_test(test_all_agree_about_a_torn_commit_block),
		cmocka_unit_test(test_blocks_past_the_32_bit_range),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
