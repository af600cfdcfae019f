/*
 * rig.h - a read-only server in this process, on a heap and a device that count and fail. Each
 * filesystem's fixture compiles rig.c with RIG_MOUNT defined as its mount function.
 */
#ifndef TESTS_SERVERS_RIG_H
#define TESTS_SERVERS_RIG_H

#include "base/vec.h"
#include "servers/filesystem.h"
#include "support/counting_heap.h"

struct rig {
	struct span image;
	uint32_t sector_bytes; /* 512 if 0 */
	size_t fail_read; /* counted from 1 */
	struct meter meter;

	struct filesystem *fs;
	struct keel_error err;
	size_t reads;
	struct runtime rt;
	struct block_device device;
};

struct named_entry {
	char name[KEEL_NAME_MAX + 1];
	struct fs_entry entry;
	uint64_t next;
};

struct listing {
	VEC(struct named_entry) entries;
	size_t room; /* how many more it takes before it is full */
};

/* Call a filesystem operation. */
#define CALL(rig, op, ...) (rig)->fs->ops->op((rig)->fs, __VA_ARGS__, &(rig)->err)

/* The number of whole blocks that this process has decompressed. */
size_t rig_unpacked(void);

/* Each also checks that nothing leaks when the filesystem is gone. */
int rig_mount(struct rig *rig);
void rig_unmount(struct rig *rig);

struct fs_entry rig_find(struct rig *rig, const char *path);

/* Append to a listing from `cursor` on, at most `room` entries. */
int rig_list(struct rig *rig, fs_node dir, uint64_t cursor, size_t room, struct listing *out);
void listing_free(struct listing *listing);

#endif
