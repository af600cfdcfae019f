/*
 * mem_image.h - a disk image in memory: a block device to keel, and a file to e2fsprogs and
 * Linux.
 */
#ifndef TESTS_SERVERS_EXT_MEM_IMAGE_H
#define TESTS_SERVERS_EXT_MEM_IMAGE_H

#include "base/span.h"
#include "proto/block.h"
#include "support/long_run.h"
#include "support/random.h"
#include "support/tool.h"

#define MIB ((uint64_t)1 << 20)

struct image {
	struct block_device device; /* writable, with blocks of 512 bytes */
	int fd;
	char path[32]; /* for child processes */
	size_t reads, writes, flushes;
	size_t fail_call; /* counted from 1, over all three */
};

/* A cmocka group set-up and teardown: work in a new directory, with mounts of our own if we may. */
int images_setup(void **state);
int images_teardown(void **state);

/* `usual`, or `thorough` in the long run. */
size_t effort(size_t usual, size_t thorough);

void image_create(struct image *image, uint64_t bytes);
void image_format(struct image *image, uint64_t bytes, const char *mke2fs_options);
void image_copy(struct image *image, int from_fd);
void image_free(struct image *image);
void image_set_sector(struct image *image, uint32_t bytes);

/* The volume at `offset` in an ext image of $KEEL_CORPUS, read-only. */
void image_from_corpus(struct image *image, const char *name, uint64_t offset);

void image_read(const struct image *image, uint64_t offset, void *data, size_t bytes);
void image_write(const struct image *image, uint64_t offset, struct span data);
uint64_t image_digest(const struct image *image);

/* Fail the test unless `e2fsck -fn` has nothing to say, and the volume is marked clean. */
void image_check(const struct image *image);

bool image_is_marked_clean(const struct image *image);

/* Whether the superblock has the anchor of a block log, or anything else, in its place. */
bool image_has_anchor(const struct image *image);

/* Give debugfs lines of commands, and return what it printed. */
PRINTF(2, 3) const char *image_debug(const struct image *image, const char *format, ...);

/* Linux's own driver, at LINUX_MOUNT. It needs root and a loop device. */
#define LINUX_MOUNT "mounted"

bool linux_can_mount(void);
void skip_unless_linux_can_mount(void);
void linux_mount(const struct image *image, const char *options);
void linux_unmount(void);

/* Commit the journal, then unmount with nothing more written, as a power cut would. */
void linux_crash(int open_fd);

#endif
