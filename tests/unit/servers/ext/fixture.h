/* fixture.h - the ext server in this process, with a fixed clock and a heap that can fail. */
#ifndef TESTS_SERVERS_EXT_FIXTURE_H
#define TESTS_SERVERS_EXT_FIXTURE_H

#include "support/counting_heap.h"
#include "unit/servers/ext/mem_image.h"
#include "unit/servers/ext/snapshot.h"

struct rig {
	filesystem_mount_fn *mount; /* ext_mount() if NULL */
	struct filesystem *fs;
	struct keel_error err;
	struct runtime rt;
	struct keel_time now;
	bool has_epoch; /* as for a reproducible build, though `now` may still move */
	uint64_t seed;
	struct meter meter;
};

/* Call a filesystem operation; and the same, where it must succeed. */
#define CALL(rig, op, ...) (rig)->fs->ops->op((rig)->fs, __VA_ARGS__, &(rig)->err)
#define DO(rig, op, ...) \
	REQUIRE(CALL(rig, op, __VA_ARGS__) == KEEL_OK, "%s: %s", #op, (rig)->err.message)

/* These check that nothing leaks once the filesystem is gone. */
int rig_try_mount(struct rig *rig, struct block_device *device);
int rig_try_unmount(struct rig *rig);
void rig_mount(struct rig *rig, struct block_device *device);
void rig_unmount(struct rig *rig);

/* Make an image, and mount it; and unmount it, expect_all_agree(), and free it. */
void rig_begin(struct rig *rig, struct image *image, uint64_t bytes, const char *mke2fs_options);
void rig_end(struct rig *rig, struct image *image);

struct fs_entry rig_find(struct rig *rig, const char *path);
struct fs_usage rig_usage(struct rig *rig);
struct fs_description rig_describe(struct rig *rig);

PRINTF(4, 5)
fs_node rig_create(struct rig *rig, fs_node dir, uint32_t kind, const char *format, ...);

/* A file with a block every `stride` bytes. On ext3 it can be made to need many tables. */
fs_node rig_create_striped(struct rig *rig, const char *name, uint64_t stride, size_t stripes);

/* Remove all that is in a directory, at any depth. */
int rig_empty(struct rig *rig, fs_node dir);

/* Bytes that depend only on the seed, none of them zero. They last until the next call. */
struct span noise(uint64_t seed, size_t bytes);

void rig_snapshot(struct rig *rig, struct snapshot *snapshot);

/* Each requires that a tree is what is wanted: a mounted one, or an image as a reader sees it. */
void rig_expect(struct rig *rig, struct snapshot *want);
void expect_from_keel(struct image *image, struct snapshot *want);
void expect_from_linux(const struct image *image, struct snapshot *want); /* if it can mount */

/* All of these, and image_check(). */
void expect_from_all(struct image *image, struct snapshot *want);

/* The same, where keel's reading of the image is all there is to go by. */
void expect_all_agree(struct image *image);

/* What keel reads, with the device read-only. */
void snapshot_of_image(struct snapshot *snapshot, struct image *image);

#endif
