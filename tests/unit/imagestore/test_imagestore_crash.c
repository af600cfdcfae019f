/*
 * test_imagestore_crash.c - power cuts under a transaction in a journaled volume.
 *
 * After recovery every crash state is exactly the old tree or the new, the new once the commit
 * has returned, and e2fsck has nothing to say. For a sample, keel, e2fsck and Linux replay the
 * journal alike, recovery at Linux's mount point agrees, and recovery itself is cut short.
 */
#include <stdio.h>

#include "unit/imagestore/random_transaction.h"
#include "unit/servers/ext/recording_device.h"

enum { SAMPLE_EVERY = 41 };

struct trial {
	struct image image;
	struct recorder recorder;
	struct inprocess inprocess;
	struct snapshot old, new;
	size_t committed_at; /* flushes when the commit returned */
};

/* Over all trials of a test. */
static struct tally {
	size_t states, old, new, mixed, sampled;
} tally;

static uint64_t digest_of(struct image *image, bool contents_only)
{
	CLEANUP(snapshot_free) struct snapshot tree = { .contents_only = contents_only };

	snapshot_of_image(&tree, image);
	return snapshot_digest(&tree);
}

/* Returns the digest of the contents after recovery at Linux's mount point, or 0. */
static uint64_t replay_by_others(struct image *crashed)
{
	CLEANUP(snapshot_free) struct snapshot replayed = { 0 };
	struct keel_error err;
	struct image copy;
	uint64_t digest;

	snapshot_of_image(&replayed, crashed);
	image_copy(&copy, crashed->fd);
	/* It may correct the superblock's free counts, which is its status 1. */
	REQUIRE(run_tool("e2fsck -p %s", copy.path) <= 1, "%s", tool_output());
	expect_from_keel(&copy, &replayed);
	image_free(&copy);
	if (!linux_can_mount())
		return 0;

	image_copy(&copy, crashed->fd);
	expect_from_linux(&copy, &replayed);
	linux_mount(&copy, "");
	REQUIRE(keel_recover(LINUX_MOUNT, NULL, NULL, &err) == KEEL_OK, "%s: %s", err.path,
		err.message);
	linux_unmount();
	image_check(&copy);
	digest = digest_of(&copy, true);
	image_free(&copy);
	return digest;
}

static void visit_again(void *tree, struct image *crashed, size_t flushes)
{
	inprocess_recover(&crashed->device);
	expect_from_keel(crashed, tree);
}

static void recover_thoroughly(struct image *crashed)
{
	CLEANUP(snapshot_free) struct snapshot tree = { 0 };
	CLEANUP(recorder_free) struct recorder recovery;
	uint64_t by_linux = replay_by_others(crashed);

	recorder_start(&recovery, crashed);
	inprocess_recover(&recovery.device);
	assert_true(!by_linux || by_linux == digest_of(crashed, true));
	snapshot_of_image(&tree, crashed);
	recorder_explore(&recovery, 1, tally.states, visit_again, &tree);
	tally.sampled++;
}

static void visit(void *context, struct image *crashed, size_t flushes)
{
	struct trial *trial = context;
	uint64_t old = snapshot_digest(&trial->old), new = snapshot_digest(&trial->new);
	uint64_t found = digest_of(crashed, false);

	tally.mixed += found != old && found != new;
	if (++tally.states % SAMPLE_EVERY == 10)
		recover_thoroughly(crashed);
	else
		inprocess_recover(&crashed->device);
	image_check(crashed);

	found = digest_of(crashed, false);
	if (found != old || flushes >= trial->committed_at)
		expect_from_keel(crashed, &trial->new);
	tally.old += found == old;
	tally.new += found == new;
}

/* The volume is mounted, and holds the old tree. */
static void start_recording(struct trial *trial)
{
	rig_snapshot(&trial->inprocess.rig, &trial->old);
	inprocess_unmount(&trial->inprocess);
	recorder_start(&trial->recorder, &trial->image);
	inprocess_mount(&trial->inprocess, &trial->recorder.device, trial->inprocess.seed);
}

static void explore(struct trial *trial, uint64_t seed)
{
	rig_snapshot(&trial->inprocess.rig, &trial->new);
	inprocess_unmount(&trial->inprocess);
	assert_int_not_equal(snapshot_digest(&trial->old), snapshot_digest(&trial->new));
	recorder_explore(&trial->recorder, effort(3, 12), seed, visit, trial);
	recorder_free(&trial->recorder);
	image_free(&trial->image);
	snapshot_free(&trial->old);
	snapshot_free(&trial->new);
}

static void crash_transaction(const char *options, uint64_t bytes, uint64_t seed)
{
	struct trial trial = { 0 };

	print_message("%s, seed %ju\n", options, seed);
	image_format(&trial.image, bytes, options);
	inprocess_mount(&trial.inprocess, &trial.image.device, seed);
	random_transaction(&trial.inprocess, &seed, 30);
	start_recording(&trial);
	random_transaction(&trial.inprocess, &seed, 12);
	trial.committed_at = trial.recorder.flushes;
	explore(&trial, seed);
}

static void report_tally(void)
{
	print_message("%zu states, %zu of them unsettled: %zu end old and %zu new; %zu sampled\n",
		      tally.states, tally.mixed, tally.old, tally.new, tally.sampled);
	assert_true(tally.old && tally.new &&tally.sampled);
}

static void test_random_transactions(void **state)
{
	tally = (struct tally){ 0 };
	for (uint64_t seed = 0; tally.states < effort(300, 10000); seed += 3) {
		crash_transaction("-t ext4 -b 1024 -N 256", 3 * MIB, seed);
		crash_transaction("-t ext3 -b 1024 -N 256", 3 * MIB, seed + 1);
		crash_transaction("-t ext4 -b 4096 -N 256 -O orphan_file", 8 * MIB, seed + 2);
	}
	report_tally();
	assert_true(tally.mixed > tally.states / 10);
}

static void fill_up(struct rig *rig)
{
	fs_node filler = rig_create(rig, rig->fs->root, KEEL_FILE, "ballast");
	fs_node fifos = rig_create(rig, rig->fs->root, KEEL_DIRECTORY, "spare");

	while (rig_usage(rig).free_inodes)
		rig_create(rig, fifos, KEEL_FIFO, "%ju", rig_usage(rig).free_inodes);
	for (uint64_t at = 0; CALL(rig, write, filler, at, noise(at, 1024)) == KEEL_OK;)
		at += 1024;
	assert_in_range(rig_usage(rig).free_bytes, 0, 1024);
}

static void crash_erasure(size_t files)
{
	static const char *const paths[] = { "file", "kept/many", "few" };
	struct trial trial = { 0 };
	struct rig *rig = &trial.inprocess.rig;
	struct store *store;
	fs_node dir;

	tally = (struct tally){ 0 };
	image_format(&trial.image, 3 * MIB, "-t ext4 -b 1024 -N 1100 -m 0");
	inprocess_mount(&trial.inprocess, &trial.image.device, 1);
	rig_create(rig, rig->fs->root, KEEL_FILE, "file");
	rig_create(rig, rig_create(rig, rig->fs->root, KEEL_DIRECTORY, "few"), KEEL_FILE, "one");
	dir = rig_create(rig, rig_create(rig, rig->fs->root, KEEL_DIRECTORY, "kept"),
			 KEEL_DIRECTORY, "many");
	for (size_t i = 0; i < files; i++)
		rig_create(rig, dir, KEEL_FILE, "%zu", i);
	fill_up(rig);

	start_recording(&trial);
	store = inprocess_store(&trial.inprocess);
	assert_ok(imagestore_erase(store, paths, ARRAY_LEN(paths), NULL, NULL));
	trial.committed_at = trial.recorder.flushes;
	store->ops->release(store, true);
	assert_int_equal(rig_usage(rig).free_inodes, files + 4);
	explore(&trial, 1);
	report_tally();
	/*
	 * Only a tree that is too large for one group is ever seen as a ".keel" that is being
	 * deleted.
	 */
	assert_int_equal(tally.mixed > 0, files >= FS_BATCH_REQUESTS);
}

static void test_erasing_a_small_tree_from_a_full_volume(void **state)
{
	crash_erasure(20);
}

static void test_erasing_a_large_tree_from_a_full_volume(void **state)
{
	crash_erasure(FS_BATCH_REQUESTS + 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_erasing_a_small_tree_from_a_full_volume),
		cmocka_unit_test(test_erasing_a_large_tree_from_a_full_volume),
		cmocka_unit_test(test_random_transactions),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
