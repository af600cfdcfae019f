/* fixture.h - the FAT server on the rig of ext's tests, with mtools and dosfstools as oracles. */
#ifndef TESTS_SERVERS_FAT_FIXTURE_H
#define TESTS_SERVERS_FAT_FIXTURE_H

#include "servers/fat/boot.h"
#include "servers/fat/fat.h"
#include "unit/servers/ext/fixture.h"

#define FAT_RIG ((struct rig){ .mount = fat_mount })

/* How to make a volume. */
struct recipe {
	uint64_t kibibytes;
	const char *options; /* for mkfs.fat */
};

/* The smallest volumes of each width that mtools accepts. The first has 64 slots in its root. */
extern const struct recipe fat12, fat16, fat32;

int fat_setup(void **state);

void fat_format(struct image *image, struct recipe recipe);
struct layout layout_of(const struct image *image);

/* Make an image, and mount it; and unmount it, expect_tools_agree(), and free it. */
void fat_begin(struct rig *rig, struct image *image, struct recipe recipe);
void fat_end(struct rig *rig, struct image *image);

/* Run one of the mtools on the image. It must succeed. */
#define MTOOL(image, tool, ...) MUST_RUN(tool, "-i", (image)->path, __VA_ARGS__)

const char *mtype(const struct image *image, const char *path);

void put_host_file(const char *path, struct span data);

/* Fail the test unless `fsck.fat -n` has nothing to say, and the FATs are the same to the byte. */
void expect_fsck_silent(const struct image *image);

/* Names, kinds and data, as keel reads them from a read-only device, and as mcopy does. */
int read_with_keel(struct image *image, struct snapshot *out, struct keel_error *err);
uint64_t digest_by_keel(struct image *image);
uint64_t rig_digest(struct rig *rig); /* the same, of a mounted volume */
void read_with_mtools(const struct image *image, struct snapshot *out);

void expect_tools_agree(struct image *image);

fs_node rig_put(struct rig *rig, fs_node dir, const char *name, struct span data);
void expect_data(struct rig *rig, fs_node node, struct span want);
int try_create(struct rig *rig, fs_node dir, uint32_t kind, const char *name);

/* The names in a directory, in order and each followed by a slash. It lasts until the next call. */
const char *names_in(struct rig *rig, fs_node dir);

/* Where these bytes first are in the image's first two MiB, or -1. */
int64_t image_find(const struct image *image, const char *bytes);

/* Write an entry of every FAT. Not for FAT12. */
void set_fat_entry(const struct image *image, uint32_t cluster, uint32_t value);

#endif
