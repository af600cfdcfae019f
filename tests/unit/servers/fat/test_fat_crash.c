/*
 * test_fat_crash.c - cuts the power at every flush of a mount's work, with writes reordered and
 * torn; again during the recovery; and lets other programs write before the recovery.
 */
#include <stdio.h>

#include "unit/servers/ext/recording_device.h"
#include "unit/servers/fat/leftovers.h"
#include "unit/servers/fat/model.h"

enum { MAX_STEPS = 200 };

/* The tree after one step, and how many flushes had finished by then. */
struct moment {
	uint64_t digest;
	size_t flushes;
	bool is_durable;
};

struct trial {
	struct moment moments[MAX_STEPS + 2];
	size_t count;
	uint64_t seed, recovered; /* the digest that the recovery in progress must reach */
	size_t visits, states, overtaken;
};

static void note(struct trial *trial, struct rig *rig, size_t flushes, bool is_durable)
{
	trial->moments[trial->count++] = (struct moment){ rig_digest(rig), flushes, is_durable };
}

static void record_work(struct trial *trial, struct recorder *recorder, size_t steps)
{
	struct rig rig = FAT_RIG;
	struct model model;

	rig_mount(&rig, &recorder->device);
	model_start(&model, &rig, rig_find(&rig, "top").node, trial->seed);
	model.may_defer = true;
	note(trial, &rig, 0, true);
	while (steps--) {
		size_t syncs = model.syncs;

		model_step(&model);
		note(trial, &rig, recorder->flushes, model.syncs > syncs);
	}
	note(trial, &rig, SIZE_MAX, true);
	rig_unmount(&rig);
	trial->moments[trial->count - 1].flushes = recorder->flushes;
	model_free(&model);
}

static size_t explore(struct recipe recipe, uint64_t seed, size_t steps, size_t samples,
		      crash_visit_fn *visit, struct trial *trial)
{
	CLEANUP(image_free) struct image image;
	struct recorder recorder;

	*trial = (struct trial){ .seed = seed };
	fat_format(&image, recipe);
	MTOOL(&image, "mmd", "::top", "::other");
	recorder_start(&recorder, &image);
	record_work(trial, &recorder, steps);
	trial->states += recorder_explore(&recorder, samples, seed, visit, trial);
	recorder_free(&recorder);
	return trial->states;
}

/* No older than the last fsync that returned, and no newer than the step in progress. */
static bool is_possible(const struct trial *trial, uint64_t digest, size_t flushes)
{
	bool possible = false;

	for (const struct moment *at = trial->moments; at < trial->moments + trial->count; at++) {
		if (at->is_durable && at->flushes <= flushes)
			possible = false;
		possible |= at->digest == digest;
		if (at->flushes > flushes)
			break;
	}
	return possible;
}

/* Returns whether the volume was writable. */
static bool recover(struct block_device *device)
{
	struct rig rig = FAT_RIG;
	bool is_writable;

	rig_mount(&rig, device);
	is_writable = !rig_describe(&rig).read_only[0];
	rig_unmount(&rig);
	return is_writable;
}

static void visit_crashed_recovery(void *context, struct image *crashed, size_t flushes)
{
	const struct trial *trial = context;

	assert_int_equal(digest_by_keel(crashed), trial->recovered);
	assert_true(recover(&crashed->device));
	assert_int_equal(digest_by_keel(crashed), trial->recovered);
	expect_fsck_silent(crashed);
	assert_int_equal(find_leftover(crashed), -1);
}

static void visit_crash(void *context, struct image *crashed, size_t flushes)
{
	struct trial *trial = context;
	struct recorder recorder;

	trial->recovered = digest_by_keel(crashed);
	REQUIRE(is_possible(trial, trial->recovered, flushes),
		"seed %ju: an impossible tree after %zu flushes", trial->seed, flushes);
	if (++trial->visits % 20) {
		visit_crashed_recovery(trial, crashed, flushes);
		return;
	}
	recorder_start(&recorder, crashed);
	assert_true(recover(&recorder.device));
	trial->states += recorder_explore(&recorder, 2, trial->seed, visit_crashed_recovery, trial);
	recorder_free(&recorder);
}

static void test_a_crash_leaves_a_committed_tree(void **state)
{
	const struct recipe recipes[] = { fat12, fat16, fat32, { 720, "-F 12 -s 2 -f 1" } };
	struct trial trial;

	for (size_t i = 0; i < ARRAY_LEN(recipes); i++) {
		size_t states = 0;

		for (uint64_t seed = 1; states < effort(1, 10000); seed++)
			states += explore(recipes[i], seed + 1000 * i, effort(60, MAX_STEPS),
					  effort(2, 12), visit_crash, &trial);
		print_message("%s: %zu states\n", recipes[i].options, states);
	}
}

static void visit_with_mcopy(void *context, struct image *crashed, size_t flushes)
{
	struct trial *trial = context;
	const char *path = trial->visits++ % 2 ? "::other/theirs" : "::top/theirs";

	/* As many clusters as a commit may have taken, so that both can leave the same FAT. */
	put_host_file("theirs", noise(flushes, 1 + draw(&trial->seed, 4000)));
	if (run_tool("mcopy -i %s theirs %s", crashed->path, path) != 0)
		return;
	trial->overtaken++;
	if (recover(&crashed->device))
		digest_by_keel(crashed);
	MTOOL(crashed, "mcopy", "-n", path, "again");
	MUST_RUN("cmp", "theirs", "again");
}

static void test_what_mcopy_wrote_after_a_crash_survives(void **state)
{
	struct trial trial;

	for (uint64_t seed = 1; seed <= effort(1, 12); seed++) {
		explore(seed % 3 ? fat16 : fat32, seed, effort(30, 100), effort(2, 6),
			visit_with_mcopy, &trial);
		assert_true(trial.overtaken > 10);
	}
}

static void visit_with_fsck(void *context, struct image *crashed, size_t flushes)
{
	struct layout layout = layout_of(crashed);
	uint8_t before[8192], after[sizeof(before)];
	struct keel_error err;
	struct snapshot tree;
	uint64_t digest;

	/* It may need a second pass, and may leave damage, such as one name twice. */
	for (int pass = 0; pass < 3 && run_tool("fsck.fat -a %s", crashed->path); pass++)
		;
	image_read(crashed, layout.fat_at, before, sizeof(before));
	IGNORE(read_with_keel(crashed, &tree, &err));
	digest = snapshot_digest(&tree);
	snapshot_free(&tree);
	recover(&crashed->device);
	image_read(crashed, layout.fat_at, after, sizeof(after));
	assert_memory_equal(before, after, sizeof(before));
	IGNORE(read_with_keel(crashed, &tree, &err));
	assert_int_equal(snapshot_digest(&tree), digest);
	snapshot_free(&tree);
}

static void test_nothing_is_replayed_over_a_repair(void **state)
{
	struct trial trial;

	for (uint64_t seed = 1; seed <= effort(1, 12); seed++)
		explore(seed % 3 ? fat16 : fat32, seed, effort(30, 100), effort(2, 6),
			visit_with_fsck, &trial);
}

/* Both take the first free cluster and leave the same FAT, but write different directories. */
static void visit_same_cluster(void *context, struct image *crashed, size_t flushes)
{
	struct rig rig = FAT_RIG;

	MTOOL(crashed, "mcopy", "theirs", "::other/theirs");
	rig_mount(&rig, &crashed->device);
	expect_data(&rig, rig_find(&rig, "other/theirs").node, span_str("theirs"));
	if (*names_in(&rig, rig_find(&rig, "top").node) && !rig_describe(&rig).read_only[0])
		expect_data(&rig, rig_find(&rig, "top/ours").node, span_str("ours"));
	rig_unmount(&rig);
}

static void visit_with_old_loss(void *context, struct image *crashed, size_t flushes)
{
	uint64_t digest = digest_by_keel(crashed);

	assert_true(recover(&crashed->device));
	assert_int_equal(digest_by_keel(crashed), digest);
	run_tool("fsck.fat -n %s", crashed->path);
	assert_non_null(strstr(tool_output(), "Reclaimed 1 unused cluster"));
	assert_null(strstr(tool_output(), "Dirty bit"));
}

static void explore_one_file(bool with_lost_cluster, crash_visit_fn *visit)
{
	CLEANUP(image_free) struct image image;
	struct rig rig = FAT_RIG;
	struct recorder recorder;

	fat_format(&image, fat16);
	MTOOL(&image, "mmd", "::top", "::other");
	if (with_lost_cluster)
		set_fat_entry(&image, 100, 0xffff);
	recorder_start(&recorder, &image);
	rig_mount(&rig, &recorder.device);
	rig_put(&rig, rig_find(&rig, "top").node, "ours", span_str("ours"));
	rig_unmount(&rig);
	recorder_explore(&recorder, effort(4, 40), 1, visit, NULL);
	recorder_free(&recorder);
}

static void test_a_replay_never_gives_a_cluster_two_owners(void **state)
{
	put_host_file("theirs", span_str("theirs"));
	explore_one_file(false, visit_same_cluster);
}

static void test_clusters_that_were_lost_before_do_not_stop_a_replay(void **state)
{
	explore_one_file(true, visit_with_old_loss);
}

/* Something that mtools does after a crash, and the work of keel's that the crash interrupts. */
struct rival {
	void (*prepare)(struct image *image);
	void (*ours)(struct rig *rig);
	bool (*theirs)(struct image *image); /* false if it found nothing to do */
	void (*check)(struct rig *rig);
	size_t visits;
};

static void put_empty_files(struct image *image, const char *dir, int count)
{
	struct rig rig = FAT_RIG;

	rig_mount(&rig, &image->device);
	for (int i = 0; i < count; i++)
		rig_create(&rig, rig_find(&rig, dir).node, KEEL_FILE, "%d", i);
	rig_unmount(&rig);
}

static void end_top_within_a_sector(struct image *image)
{
	put_empty_files(image, "top", 20);
}

static void end_top_with_a_sector(struct image *image)
{
	put_empty_files(image, "top", 14);
}

static void remove_top(struct rig *rig)
{
	assert_ok(rig_empty(rig, rig_find(rig, "top").node));
	DO(rig, rmdir, rig->fs->root, span_str("top"));
}

/* An empty file leaves the FAT as it was. */
static bool add_empty_file(struct image *image)
{
	put_host_file("empty", span_str(""));
	return run_tool("mcopy -D s -i %s empty ::top/theirs", image->path) == 0 &&
	       run_tool("mtype -i %s ::top/theirs", image->path) == 0;
}

static void expect_their_file_once(struct rig *rig)
{
	const char *name = strstr(names_in(rig, rig_find(rig, "top").node), "theirs/");

	assert_non_null(name);
	assert_null(strstr(name + 1, "theirs/"));
}

static void leave_a_hole(struct image *image)
{
	struct rig rig = FAT_RIG;

	put_empty_files(image, "top", 20);
	rig_mount(&rig, &image->device);
	DO(&rig, unlink, rig_find(&rig, "top").node, span_str("0"));
	rig_unmount(&rig);
}

static void add_past_the_hole(struct rig *rig)
{
	fs_node top = rig_find(rig, "top").node;

	rig_create(rig, top, KEEL_FILE, "brief");
	rig_create(rig, top, KEEL_FILE, "theirs");
	DO(rig, unlink, top, span_str("brief"));
}

static void add_our_file(struct rig *rig)
{
	rig_put(rig, rig_find(rig, "top").node, "ours", span_str("ours"));
}

/* This leaves no trace in the FAT, but overwrites the first free cluster. */
static bool add_and_remove(struct image *image)
{
	if (run_tool("mdir -i %s ::top/ours", image->path) == 0)
		return false;
	put_host_file("theirs", span_str("theirs"));
	MTOOL(image, "mcopy", "theirs", "::other/theirs");
	MTOOL(image, "mdel", "::other/theirs");
	return true;
}

static void expect_our_file_whole_or_absent(struct rig *rig)
{
	if (strstr(names_in(rig, rig_find(rig, "top").node), "ours"))
		expect_data(rig, rig_find(rig, "top/ours").node, span_str("ours"));
}

static void visit_with_rival(void *context, struct image *crashed, size_t flushes)
{
	struct rival *rival = context;
	struct rig rig = FAT_RIG;

	if (!rival->theirs(crashed))
		return;
	rival->visits++;
	rig_mount(&rig, &crashed->device);
	rival->check(&rig);
	rig_unmount(&rig);
}

static void race(struct rival rival)
{
	CLEANUP(image_free) struct image image;
	struct rig rig = FAT_RIG;
	struct recorder recorder;

	fat_format(&image, (struct recipe){ 720, "-F 12 -s 4" });
	MTOOL(&image, "mmd", "::top", "::other");
	rival.prepare(&image);
	recorder_start(&recorder, &image);
	rig_mount(&rig, &recorder.device);
	rival.ours(&rig);
	rig_unmount(&rig);
	recorder_explore(&recorder, 0, 1, visit_with_rival, &rival);
	recorder_free(&recorder);
	assert_true(rival.visits >= 3);
}

static void test_a_replay_never_removes_a_directory_that_has_gained_a_file(void **state)
{
	race((struct rival){ end_top_within_a_sector, remove_top, add_empty_file,
			     expect_their_file_once, 0 });
	race((struct rival){ end_top_with_a_sector, remove_top, add_empty_file,
			     expect_their_file_once, 0 });
}

static void test_a_replay_never_gives_a_directory_one_name_twice(void **state)
{
	race((struct rival){ leave_a_hole, add_past_the_hole, add_empty_file,
			     expect_their_file_once, 0 });
}

static void test_a_replay_never_shows_data_that_has_been_overwritten(void **state)
{
	race((struct rival){ end_top_within_a_sector, add_our_file, add_and_remove,
			     expect_our_file_whole_or_absent, 0 });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_crash_leaves_a_committed_tree),
		cmocka_unit_test(test_what_mcopy_wrote_after_a_crash_survives),
		cmocka_unit_test(test_nothing_is_replayed_over_a_repair),
		cmocka_unit_test(test_a_replay_never_gives_a_cluster_two_owners),
		cmocka_unit_test(test_clusters_that_were_lost_before_do_not_stop_a_replay),
		cmocka_unit_test(test_a_replay_never_removes_a_directory_that_has_gained_a_file),
		cmocka_unit_test(test_a_replay_never_gives_a_directory_one_name_twice),
		cmocka_unit_test(test_a_replay_never_shows_data_that_has_been_overwritten),
	};

	return cmocka_run_group_tests(tests, fat_setup, images_teardown);
}
