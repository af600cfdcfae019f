/*
 * disk.h - what a disk format implements: a block device, whose bytes are encoded in another.
 *
 * These parse untrusted bytes, from one thread, and never open a path that an image names. Damage
 * is KEEL_ECORRUPT, and a feature that keel does not read is KEEL_EFORMAT with its name.
 */
#ifndef DISKS_DISK_H
#define DISKS_DISK_H

#include "base/error.h"
#include "base/runtime.h"
#include "base/span.h"
#include "proto/block.h"

/* How much of the start of a file every probe is given, padded with zeros. */
#define DISK_HEAD_BYTES 512

/* An implementation embeds this. */
struct decoded_disk {
	/* Its blocks are one byte long, like a file's. It is writable only if its parent is. */
	struct block_device device;
	char features[128]; /* words, separated by single spaces: "version=3 compression=zstd" */
	char read_only[160]; /* why keel cannot write this disk, even on a writable parent */
	/* A copy of it should be read in order, by one reader: that is cheaper, or checks more. */
	bool sequential;
	bool has_snapshots; /* which keep whatever is removed from the disk */
	/*
	 * Both or neither. grow() makes the device larger, durably, and the new part reads as
	 * zeros. After a crash it has either size. check_grow() gives the same refusals, and only
	 * reads.
	 */
	int (*check_grow)(struct decoded_disk *disk, uint64_t size_bytes, struct keel_error *err);
	int (*grow)(struct decoded_disk *disk, uint64_t size_bytes, struct keel_error *err);
	/* Free it, and write nothing. A flush has left it complete. */
	void (*free)(struct decoded_disk *disk);
};

struct disk_format {
	const char *name; /* up to 15 lower-case letters and digits, as for --format */
	bool (*probe)(struct span head);
	/* Borrows `rt` and `parent`. */
	int (*open)(const struct runtime *rt, struct block_device *parent,
		    struct decoded_disk **out, struct keel_error *err);
};

#endif
