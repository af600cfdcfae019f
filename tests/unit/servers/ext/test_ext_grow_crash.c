/*
 * test_ext_grow_crash.c - power cuts, failures and damage while a volume grows.
 *
 * Every crash state must hold all the files, at the old size or the new. keel in memory, keel on
 * the disk, and with a journal e2fsck and Linux, must agree on which.
 */
#include "base/bytes.h"
#include "unit/servers/ext/growing.h"
#include "unit/servers/ext/recording_device.h"

static const struct growth_case {
	const char *options;
	uint64_t from_kib, to_kib;
} cases[] = {
	/* Through all the reserved blocks, and on to meta_bg. */
	{ "-t ext4 -b 1024 -g 512 -N 64 -E resize=9000", 2500, 18000 },
	{ "-t ext2 -b 1024 -g 256 -N 64 -E resize=20000", 700, 9100 },
	/* The rest is for the long run. */
	{ "-t ext3 -b 1024 -g 512 -N 64 -E resize=40000", 2500, 18000 },
	{ "-t ext4 -b 1024 -g 512 -N 64 -O ^has_journal -E resize=9000", 1200, 18000 },
	{ "-t ext4 -b 4096 -g 512 -N 64 -O sparse_super2 -E resize=40000", 9000, 20000 },
	{ "-t ext4 -b 1024 -g 512 -N 64 -O meta_bg,^resize_inode,^flex_bg", 2500, 10000 },
	{ "-t ext4 -b 2048 -N 64", 5000, 6000 },
	{ "-t ext3 -b 1024 -g 256 -N 512 -O ^sparse_super,^resize_inode", 14000, 20200 },
};

struct trial {
	struct snapshot tree;
	uint64_t old_bytes, new_bytes;
	bool has_journal;
	size_t states, grown_states, others_every;
};

/* The new space is not empty, so that a crash state shows any zeroing that came too late. */
static void prepare(const struct growth_case *growth, struct image *image, struct trial *trial)
{
	struct rig rig;

	print_message("%s\n", growth->options);
	rig_begin(&rig, image, growth->from_kib * KIB, growth->options);
	rig_populate(&rig, "old");
	rig_snapshot(&rig, &trial->tree);
	trial->has_journal = rig_describe(&rig).journaled;
	rig_unmount(&rig);
	trial->old_bytes = image_volume_bytes(image);
	trial->new_bytes = growth->to_kib * KIB;
	image_extend(image, trial->new_bytes);
	image_write(image, trial->old_bytes, noise(1, 512 * KIB));
}

static uint64_t mount_and_unmount(struct block_device *device)
{
	struct rig rig = { 0 };
	uint64_t bytes;

	rig_mount(&rig, device);
	bytes = rig_usage(&rig).total_bytes;
	rig_unmount(&rig);
	return bytes;
}

static void expect_recovered(struct trial *trial, struct image *image, uint64_t bytes)
{
	image_check(image);
	assert_int_equal(image_volume_bytes(image), bytes);
	expect_from_keel(image, &trial->tree);
}

/*
 * Linux counts the groups before it replays the journal, as it does after a crash in its own
 * resize. So its totals of free blocks and inodes are right only from the second mount.
 */
static void expect_from_others(struct trial *trial, const struct image *crashed, uint64_t bytes)
{
	struct image copy;

	image_copy(&copy, crashed->fd);
	REQUIRE(run_tool("e2fsck -p %s", copy.path) <= 1 && !strstr(tool_output(), "backup"), "%s",
		tool_output());
	expect_recovered(trial, &copy, bytes);
	image_free(&copy);
	if (!linux_can_mount())
		return;
	image_copy(&copy, crashed->fd);
	expect_from_linux(&copy, &trial->tree);
	expect_from_linux(&copy, &trial->tree);
	expect_recovered(trial, &copy, bytes);
	image_free(&copy);
}

static uint64_t size_in_memory(struct trial *trial, struct image *crashed)
{
	uint64_t bytes;

	image_extend(crashed, trial->new_bytes); /* so that recovery need not zero its holes */
	expect_from_keel(crashed, &trial->tree);
	crashed->device.read_only = true;
	bytes = mount_and_unmount(&crashed->device);
	crashed->device.read_only = false;
	assert_true(bytes == trial->old_bytes || bytes == trial->new_bytes);
	return bytes;
}

static void visit_again(void *context, struct image *crashed, size_t flushes)
{
	struct trial *trial = context;
	uint64_t bytes = size_in_memory(trial, crashed);

	if (trial->has_journal)
		expect_from_others(trial, crashed, bytes);
	mount_and_unmount(&crashed->device);
	expect_recovered(trial, crashed, bytes);
}

static void visit(void *context, struct image *crashed, size_t flushes)
{
	CLEANUP(recorder_free) struct recorder recovery = { .before.fd = -1 };
	struct trial *trial = context;
	uint64_t bytes = size_in_memory(trial, crashed);
	bool thorough = trial->states++ % trial->others_every == 0;
	bool replays_growth = bytes != image_volume_bytes(crashed);

	trial->grown_states += bytes == trial->new_bytes;
	if (trial->has_journal && thorough)
		expect_from_others(trial, crashed, bytes);
	recorder_start(&recovery, crashed);
	mount_and_unmount(&recovery.device);
	expect_recovered(trial, crashed, bytes);
	if (thorough && replays_growth && run_is_long())
		recorder_explore(&recovery, 2, trial->states, visit_again, trial);
	if (thorough)
		expect_rescue_from_backup(crashed, &trial->tree);
	if (bytes == trial->old_bytes)
		assert_int_equal(image_grow(crashed, trial->new_bytes), trial->new_bytes);
	expect_backups(crashed, bytes == trial->old_bytes);
}

static void test_a_power_cut_anywhere(void **state)
{
	size_t states = 0;

	for (size_t i = 0; i < effort(2, ARRAY_LEN(cases)); i++) {
		struct trial trial = { .others_every = effort(3, 11) };
		struct recorder recorder;
		struct rig rig = { 0 };
		struct image image;

		prepare(&cases[i], &image, &trial);
		recorder_start(&recorder, &image);
		rig_mount(&rig, &recorder.device);
		assert_ok(rig_try_grow(&rig, trial.new_bytes, NULL));
		rig_unmount(&rig);
		states += recorder_explore(&recorder, effort(3, 80), i, visit, &trial);
		assert_in_range(trial.grown_states, 1, trial.states - 1);
		recorder_free(&recorder);
		snapshot_free(&trial.tree);
		image_free(&image);
	}
	print_message("%zu crash states\n", states);
}

/* RESIZE-3, for the commit and for its replay: the superblock has a flush to itself. */
static void expect_new_size_last(const struct recorder *recorder, uint64_t new_bytes)
{
	const struct recorded_write *writes = recorder->writes.at;
	size_t super = 0, descriptors = 0;

	while (super < recorder->writes.count &&
	       (writes[super].offset != KIB ||
		load_le32(recorder->data.ptr + writes[super].data_at + 4) != new_bytes / KIB))
		super++;
	while (descriptors < super && writes[descriptors].offset != 2 * KIB)
		descriptors++;
	assert_true(super < recorder->writes.count);
	assert_true(writes[descriptors].flushes < writes[super].flushes);
}

static void replay_if_committed(void *context, struct image *crashed, size_t flushes)
{
	struct trial *trial = context;
	struct recorder recovery;

	if (size_in_memory(trial, crashed) == image_volume_bytes(crashed))
		return;
	trial->grown_states++;
	recorder_start(&recovery, crashed);
	mount_and_unmount(&recovery.device);
	expect_new_size_last(&recovery, trial->new_bytes);
	recorder_free(&recovery);
}

static void test_the_new_size_reaches_its_place_after_the_descriptors(void **state)
{
	struct trial trial = { 0 };
	struct recorder recorder;
	struct rig rig = { 0 };
	struct image image;

	prepare(&cases[0], &image, &trial);
	recorder_start(&recorder, &image);
	rig_mount(&rig, &recorder.device);
	assert_ok(rig_try_grow(&rig, trial.new_bytes, NULL));
	rig_unmount(&rig);
	expect_new_size_last(&recorder, trial.new_bytes);
	recorder_explore(&recorder, 0, 0, replay_if_committed, &trial);
	assert_true(trial.grown_states > 0);
	recorder_free(&recorder);
	snapshot_free(&trial.tree);
	image_free(&image);
}

/*
 * Returns whether the failure was reached. Unless it has aborted the volume, the same mount can try
 * again.
 */
static bool fail_once(struct trial *trial, const struct image *small, size_t allocation,
		      size_t call)
{
	struct rig rig = { 0 };
	struct image image;
	bool reached;
	int rc;

	image_copy(&image, small->fd);
	image_extend(&image, trial->new_bytes);
	rig_mount(&rig, &image.device);
	rig.meter.fail_allocation = allocation ? rig.meter.allocations + allocation : 0;
	image.fail_call = call ? image.reads + call : 0;
	rc = rig_try_grow(&rig, trial->new_bytes, NULL);
	reached = call ? image.reads + image.writes + image.flushes >= image.fail_call
		       : rig.meter.allocations >= rig.meter.fail_allocation;
	assert_status(rc, !reached ? KEEL_OK : call ? KEEL_EIO : KEEL_ENOMEM);

	rig.meter.fail_allocation = image.fail_call = 0;
	rc = rig_try_grow(&rig, trial->new_bytes, NULL);
	assert_status(rig_try_unmount(&rig), rc);
	if (rc < 0) {
		assert_status(rc, KEEL_EIO);
		mount_and_unmount(&image.device);
		image_grow(&image, trial->new_bytes);
	}
	expect_recovered(trial, &image, trial->new_bytes);
	image_free(&image);
	return reached;
}

static void test_every_allocation_and_device_call_can_fail(void **state)
{
	for (size_t i = 0; i < effort(2, 5); i++) {
		size_t allocation = 1, call = 1;
		struct trial trial = { 0 };
		struct image small;

		prepare(&cases[i], &small, &trial);
		while (fail_once(&trial, &small, allocation, 0))
			allocation += effort(2, 1);
		while (fail_once(&trial, &small, 0, call))
			call += effort(5, 1);
		assert_true(allocation > 10 && call > 30);
		snapshot_free(&trial.tree);
		image_free(&small);
	}
}

/* The fields that decide the layout of new groups. */
static void mutate_superblock(const struct image *image, uint64_t *seed)
{
	static const uint16_t fields[] = { 0x04,  0x08,	 0x0a,	0x20,  0x28,  0x4c,  0x58,  0x5c,
					   0x5d,  0x60,	 0x61,	0x64,  0xce,  0xcf,  0xfe,  0x104,
					   0x107, 0x154, 0x157, 0x174, 0x24c, 0x24f, 0x250, 0x253 };
	uint64_t at = 1024 + fields[draw(seed, ARRAY_LEN(fields))];
	uint8_t byte;

	image_read(image, at, &byte, 1);
	byte = (uint8_t)(draw(seed, 2) ? byte ^ 1U << draw(seed, 8) : draw(seed, 2) * 255);
	image_write(image, at, span_of(&byte, 1));
}

/* A volume may be refused. But one that has grown must mount again, with its files. */
static void test_hostile_superblocks(void **state)
{
	static const struct growth_case targets[] = {
		{ "-t ext2 -b 1024 -g 256 -N 64 -E resize=20000", 700, 12000 },
		{ "-t ext4 -b 1024 -g 256 -N 64 -O ^metadata_csum,^has_journal,^resize_inode,"
		  "sparse_super2",
		  900, 12000 },
	};

	for (uint64_t i = 0, seed = 1; i < ARRAY_LEN(targets); i++) {
		size_t grown = 0, refused = 0;
		struct trial trial = { 0 };
		struct image small;

		prepare(&targets[i], &small, &trial);
		for (size_t round = 0; round < effort(150, 5000); round++) {
			struct rig rig = { 0 };
			struct image image;
			int rc;

			image_copy(&image, small.fd);
			for (uint64_t count = 1 + draw(&seed, 3); count--;)
				mutate_superblock(&image, &seed);
			if (rig_try_mount(&rig, &image.device) == KEEL_OK) {
				CLEANUP(snapshot_free) struct snapshot tree = { 0 };
				bool is_readable = snapshot_of_server(&tree, rig.fs, rig.fs->root,
								      &rig.err) == KEEL_OK;

				rc = rig_try_grow(&rig, trial.new_bytes, NULL);
				rig_unmount(&rig);
				grown += rc == KEEL_OK;
				refused += rc < 0;
				if (is_readable)
					expect_from_keel(&image, &tree);
			}
			image_free(&image);
		}
		assert_true(grown > 10 && refused > 3);
		snapshot_free(&trial.tree);
		image_free(&small);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_power_cut_anywhere),
		cmocka_unit_test(test_the_new_size_reaches_its_place_after_the_descriptors),
		cmocka_unit_test(test_every_allocation_and_device_call_can_fail),
		cmocka_unit_test(test_hostile_superblocks),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
