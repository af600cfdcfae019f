/*
 * test_ext_damage.c - the ext server on corrupted images, and with allocations and device calls
 * that fail.
 */
#include <unistd.h>

#include "base/bytes.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "unit/servers/ext/fixture.h"
#include "unit/servers/ext/sample_tree.h"

enum { BLOCK_BYTES = 1024 };

static int read_everything(struct rig *rig)
{
	CLEANUP(snapshot_free) struct snapshot tree = { 0 };

	return snapshot_of_server(&tree, rig->fs, rig->fs->root, &rig->err);
}

static int overwrite(struct rig *rig)
{
	return CALL(rig, write, rig_find(rig, "f").node, 0, noise(1, 2000));
}

static int add_file(struct rig *rig)
{
	struct fs_entry entry;

	TRY(CALL(rig, create, rig->fs->root, span_str("new"),
		 &(struct fs_new_node){ .kind = KEEL_FILE }, &entry));
	return CALL(rig, write, entry.node, 0, noise(1, 1));
}

static int remove_everything(struct rig *rig)
{
	return rig_empty(rig, rig->fs->root);
}

static int move_directory(struct rig *rig)
{
	return CALL(rig, rename, rig->fs->root, span_str("lost+found"), rig_find(rig, "d/e").node,
		    span_str("x"), FS_RENAME_REPLACE);
}

/* On these volumes block 2 has the descriptors, and "f" is inode 14. */
static const struct corruption {
	const char *options, *script;
	int (*provoke)(struct rig *rig); /* NULL if mounting does */
	const char *fault;
} corruptions[] = {
	{ "-t ext4", "zap_block -o 100 -l 1 -p 1 1", NULL, "superblock has a bad checksum" },
	{ "-t ext4", "zap_block -o 12 -l 1 -p 1 2", NULL,
	  "descriptor of group 0 has a bad checksum" },
	{ "-t ext2", "ssv blocks_count 5000", NULL, "the image is truncated" },
	{ "-t ext2", "ssv inodes_per_group 0", NULL, "impossible group size" },
	{ "-t ext2", "set_bg 0 inode_bitmap 2", NULL, "overlap at block 2" },
	{ "-t ext3", "sif <8> block[3] 2", NULL, "overlap at block 2" },
	{ "-t ext3", "sif <8> block[3] 0", NULL, "the journal has a hole" },
	{ "-t ext3", "ssv last_orphan 8", NULL, "reserved inode 8 is listed as an orphan" },
	{ "-t ext3", "ssv last_orphan 14\nsif f dtime @14\nsif f links_count 0", NULL, "is blank" },
	{ "-t ext2", "freei f\nseti <15>", remove_everything, "is clear" },
	{ "-t ext4", "zap_block -f d -o 40 -l 1 -p 9 0", read_everything, "bad checksum" },
	{ "-t ext2", "zap_block -f d -o 4 -l 2 -p 0 0", read_everything, "impossible length" },
	{ "-t ext2", "zap_block -f d -o 32 -l 1 -p 47 0", read_everything, "has a slash" },
	{ "-t ext2", "sif f links_count 0", read_everything, "has been deleted" },
	{ "-t ext2", "sif f mode 0644", read_everything, "no known kind" },
	{ "-t ext2", "sif f block[0] 999999", read_everything, "outside the volume" },
	{ "-t ext2", "sif d size 0x7ffffc00", read_everything, "impossible size" },
	{ "-t ext2", "sif f file_acl 2", read_everything, "also belongs to something else" },
	{ "-t ext4", "sif f block[0] 0x5f30a", read_everything, "bad extent header" },
	{ "-t ext4", "sif f block[5] 2", overwrite, "holds metadata" },
	{ "-t ext2", "sif f block[0] 2", overwrite, "holds metadata" },
	{ "-t ext2", "sif f block[0] 2", remove_everything, "holds metadata" },
	{ "-t ext2", "freeb 2", add_file, "free blocks, but has" },
	{ "-t ext2", "setb 1 4095\nfreeb 2\nset_bg 0 free_blocks_count 1", add_file,
	  "holds metadata" },
	{ "-t ext2", "freei f\nseti <15>", add_file, "inode 14 is in use" },
	{ "-t ext2", "freei <8>\nseti <15>", add_file, "frees a reserved inode" },
	{ "-t ext2", "unlink d/..\nln d/e d/..", move_directory, "not under the root" },
};

static void test_each_corruption_is_named(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(corruptions); i++) {
		const struct corruption *corruption = &corruptions[i];
		struct image image;
		struct rig rig;
		int rc;

		rig_begin(&rig, &image, 4 * MIB, corruption->options);
		rig_create(&rig, rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "d"),
			   KEEL_DIRECTORY, "e");
		DO(&rig, write, rig_create(&rig, rig.fs->root, KEEL_FILE, "f"), 0, noise(1, 3000));
		rig_unmount(&rig);
		image_debug(&image, "%s", corruption->script);

		rc = rig_try_mount(&rig, &image.device);
		if (corruption->provoke) {
			assert_ok(rc);
			rc = corruption->provoke(&rig);
		}
		REQUIRE(rc == KEEL_ECORRUPT && strstr(rig.err.message, corruption->fault),
			"%s: %s: %s", corruption->script, keel_status_name(rc), rig.err.message);
		if (corruption->provoke)
			rig_unmount(&rig);
		image_free(&image);
	}
}

static void test_an_unknown_incompatible_feature_is_refused(void **state)
{
	struct rig rig = { 0 };
	struct image image;

	image_format(&image, 4 * MIB, "-t ext2");
	image_write(&image, 1024 + 0x63, span_str("\x80"));
	assert_status(rig_try_mount(&rig, &image.device), KEEL_EFORMAT);
	assert_string_equal(rig.err.message, "the ext feature FEATURE_I31 is not supported");
	image_free(&image);
}

/* Go on after every failure, as a careless client would. */
static void change_everything(struct rig *rig)
{
	static const char *const names[] = {
		"wide", "few", "striped", "far", "size-1024", "empty"
	};
	struct fs_new_node node = { .kind = KEEL_DIRECTORY };
	fs_node root = rig->fs->root;
	struct fs_entry entry, made;

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		if (CALL(rig, lookup, root, span_str(names[i]), &entry) < 0)
			continue;
		for (char name[200] = "a"; name[0] < 'f'; name[0]++) {
			memset(name + 1, 'x', sizeof(name) - 2);
			CALL(rig, create, entry.node, span_str(name), &node, &made);
		}
		CALL(rig, write, entry.node, 9000, noise(1, 40000));
		for (enum fs_fallocate how = 0; how <= FS_FALLOCATE_PUNCH; how++)
			CALL(rig, fallocate, entry.node, how, 3000 + 90000 * how, 200000);
		CALL(rig, fallocate, entry.node, FS_FALLOCATE_PUNCH, 30000, INT64_MAX - 30000);
		CALL(rig, truncate, entry.node, 20001);
		CALL(rig, set_attrs, entry.node, &(struct attrs){ .mask = ATTR_ALL, .mode = 0700 });
		CALL(rig, rename, root, span_str("lost+found"), entry.node, span_str("x"),
		     FS_RENAME_REPLACE);
	}
	remove_everything(rig);
}

/* It notes which blocks are read, since those are the ones worth corrupting. */
struct tracer {
	struct block_device device;
	struct image *image;
	VEC(uint64_t) offsets;
};

static int tracer_read(struct block_device *device, uint64_t first, size_t count, void *data,
		       struct keel_error *err)
{
	struct tracer *tracer = CONTAINER_OF(device, struct tracer, device);

	image_read(tracer->image, first * device->block_bytes, data, count * device->block_bytes);
	/* noise() has no even byte, so a block with none at its start is a file's. */
	if (~load_le64(data) & 0x0101010101010101 && count * device->block_bytes == BLOCK_BYTES &&
	    load_le64(data))
		REQUIRE(VEC_PUSH(HOST_HEAP, &tracer->offsets, first * device->block_bytes),
			"out of memory");
	return KEEL_OK;
}

static void find_metadata(struct tracer *tracer, struct image *image)
{
	static const struct block_ops ops = { .read = tracer_read };
	struct rig rig = { 0 };

	*tracer = (struct tracer){ image->device, image, { 0 } };
	tracer->device.ops = &ops;
	tracer->device.read_only = true;
	rig_mount(&rig, &tracer->device);
	assert_ok(read_everything(&rig));
	rig_unmount(&rig);
}

/* Small numbers are plausible blocks, inodes, lengths and counts. */
static void corrupt_block(struct image *image, const struct tracer *tracer, uint64_t *seed)
{
	uint64_t block = tracer->offsets.at[draw(seed, draw(seed, 4) ? tracer->offsets.count : 8)];
	uint64_t within = draw(seed, draw(seed, 2) ? BLOCK_BYTES - 4 : 128);
	uint64_t values[] = { 0,
			      UINT32_MAX,
			      draw(seed, 16),
			      draw(seed, 4096),
			      draw(seed, UINT32_MAX),
			      tracer->offsets.at[draw(seed, tracer->offsets.count)] / BLOCK_BYTES };
	size_t bytes = (size_t)1 << draw(seed, 3);
	uint8_t raw[8];

	store_le64(raw, values[draw(seed, ARRAY_LEN(values))]);
	image_write(image, block + within - within % bytes, span_of(raw, bytes));
}

static void mutate(struct image *image, uint64_t seed, size_t rounds)
{
	size_t mounted = 0, noticed = 0;
	struct tracer tracer;

	find_metadata(&tracer, image);
	for (size_t round = 0; round < rounds; round++) {
		struct rig rig = { 0 };
		struct image copy;

		image_copy(&copy, image->fd);
		for (uint64_t count = 1 + draw(&seed, 8); count--;)
			corrupt_block(&copy, &tracer, &seed);
		alarm(120);
		if (rig_try_mount(&rig, &copy.device) == KEEL_OK) {
			mounted++;
			noticed += read_everything(&rig) < 0;
			change_everything(&rig);
			rig_try_unmount(&rig);
		}
		alarm(0);
		assert_in_range(rig.meter.peak_bytes, 0, 48 * MIB);
		image_free(&copy);
	}
	print_message("%zu mutants: %zu mounted, and %zu of those failed to read\n", rounds,
		      mounted, noticed);
	assert_true(noticed > 0);
	VEC_FREE(HOST_HEAP, &tracer.offsets);
}

/* With no checksums, so that the damage gets past them. */
static void test_mutants_never_crash_or_hang(void **state)
{
	static const char *const options[] = {
		"-t ext2 -b 1024 -N 128 -I 128 -d tree",
		"-t ext4 -b 1024 -N 128 -g 1024 -O ^metadata_csum,orphan_file -d tree",
		"-t ext4 -b 1024 -N 128 -O ^metadata_csum,inline_data,ea_inode,meta_bg,^resize_inode -d tree",
	};

	sample_build("tree", 30, SAMPLE_HOLES);
	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		struct image image, crashed;
		struct rig rig = { 0 };

		image_format(&image, 4 * MIB, options[i]);
		assert_in_range(run_tool("e2fsck -fyD %s", image.path), 0, 1);
		mutate(&image, i, effort(250, 10000));
		if (i == 1) {
			/* And with a transaction in the journal, and an orphan. */
			rig_mount(&rig, &image.device);
			DO(&rig, open, rig_find(&rig, "size-49153").node);
			DO(&rig, unlink, rig.fs->root, span_str("size-49153"));
			DO(&rig, fsync, rig.fs->root);
			image_copy(&crashed, image.fd);
			rig_unmount(&rig);
			mutate(&crashed, 7, effort(250, 10000));
			image_free(&crashed);
		}
		image_free(&image);
	}
}

/* It stops at its first failure. */
static int do_job(struct rig *rig)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	struct sample_acl acl = sample_acl(5, 0750);
	struct fs_new_node dir = { .kind = KEEL_DIRECTORY, .attrs.mask = KEEL_ATTR_XATTRS };
	struct fs_new_node file = { .kind = KEEL_FILE };
	fs_node root = rig->fs->root;
	struct fs_entry made, child;
	char name[200] = "";

	assert_ok(xattrs_add(&set, span_str(XATTR_ACL_ACCESS), span_of(&acl, sizeof(acl)), NULL));
	assert_ok(xattrs_add(&set, span_str("user.large"), noise(1, 500), NULL));
	dir.attrs.xattrs = buf_span(&set);
	TRY(CALL(rig, create, root, span_str("dir"), &dir, &made));
	for (int letter = 'a'; letter < 'h'; letter++) {
		memset(name, letter, sizeof(name) - 1);
		TRY(CALL(rig, create, made.node, span_str(name), &file, &child));
	}
	for (uint64_t i = 0; i < 6; i++)
		TRY(CALL(rig, write, child.node, i * 100000 + 7, noise(i, 100)));
	TRY(CALL(rig, fsync, root));
	TRY(CALL(rig, set_attrs, made.node,
		 &(struct attrs){ .mask = KEEL_ATTR_MODE, .mode = 0700 }));
	TRY(CALL(rig, open, child.node));
	TRY(CALL(rig, rename, made.node, span_str(name), root, span_str("f"), FS_RENAME_REPLACE));
	TRY(CALL(rig, unlink, root, span_str("f")));
	return CALL(rig, close, child.node);
}

/* Returns whether the failure was reached. Whatever happens, the next mount finds all well. */
static bool fail_once(const struct image *empty, size_t allocation, size_t call)
{
	struct rig rig = { .meter.fail_allocation = allocation };
	struct image image;
	bool reached;
	int rc;

	image_copy(&image, empty->fd);
	image.fail_call = call;
	rc = rig_try_mount(&rig, &image.device);
	if (rc == KEEL_OK) {
		int job = do_job(&rig);

		rc = rig_try_unmount(&rig);
		rc = job < 0 ? job : rc;
	}
	reached = call ? image.reads + image.writes + image.flushes >= call
		       : rig.meter.allocations >= allocation;
	assert_status(rc, !reached ? KEEL_OK : call ? KEEL_EIO : KEEL_ENOMEM);

	image.fail_call = 0;
	rig = (struct rig){ 0 };
	rig_mount(&rig, &image.device);
	assert_ok(read_everything(&rig));
	rig_unmount(&rig);
	image_check(&image);
	image_free(&image);
	return reached;
}

static void test_every_allocation_and_device_call_can_fail(void **state)
{
	size_t allocation = 1, call = 1;
	struct image empty;

	image_format(&empty, 2 * MIB, "-t ext4 -b 1024");
	while (fail_once(&empty, allocation, 0))
		allocation++;
	while (fail_once(&empty, 0, call))
		call++;
	assert_true(allocation > 30 && call > 30);
	image_free(&empty);
}

static void test_nothing_is_written_after_a_failed_flush(void **state)
{
	struct image image;
	struct rig rig;
	size_t writes;

	rig_begin(&rig, &image, 2 * MIB, "-t ext4 -b 1024");
	rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	image.fail_call = image.reads + 3; /* after the two superblocks */
	assert_status(CALL(&rig, fsync, rig.fs->root), KEEL_EIO);
	assert_int_equal(image.flushes, 1);
	writes = image.writes;
	assert_status(CALL(&rig, fsync, rig.fs->root), KEEL_EIO);
	assert_status(overwrite(&rig), KEEL_EIO);
	assert_status(rig_try_unmount(&rig), KEEL_EIO);
	assert_int_equal(image.writes, writes);
	image_free(&image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_corruption_is_named),
		cmocka_unit_test(test_an_unknown_incompatible_feature_is_refused),
		cmocka_unit_test(test_mutants_never_crash_or_hang),
		cmocka_unit_test(test_every_allocation_and_device_call_can_fail),
		cmocka_unit_test(test_nothing_is_written_after_a_failed_flush),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
