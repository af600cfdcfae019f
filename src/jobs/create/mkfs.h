/*
 * mkfs.h - the types of volume that keel can create: how much room each needs for a tree, and how
 * it is formatted. Only the files mkfs*.c know one type from another.
 */
#ifndef JOBS_CREATE_MKFS_H
#define JOBS_CREATE_MKFS_H

#include <limits.h>

#include "base/uuid.h"
#include "jobs/diff/item.h"

#define KIB ((uint64_t)1 << 10)
#define MIB (KIB << 10)

/* The unit in which the data of sparse files is counted. */
enum { MKFS_BLOCK_BYTES = 4096 };
/* The units of allocation: 512 bytes, 1 KiB, and so on up to 32 KiB. */
enum { SECTOR_BYTES = 512, MKFS_UNIT_SIZES = 7 };
enum { MKFS_LABEL_BYTES = 16 };

/* What a source takes in a volume, at most. Each sum saturates. */
struct contents {
	uint64_t inodes;
	uint64_t bytes[MKFS_UNIT_SIZES]; /* in whole units of each size that the type uses */
	uint64_t workspace_bytes; /* for the transaction that fills it */
	uint64_t root_slots; /* with DOS names */
	bool needs_large_blocks; /* an entry is beyond what ext holds in blocks of 1 KiB */
};

/* A regular file without its holes. */
struct file_data {
	uint64_t blocks, runs;
};

/* One volume to be made. */
struct mkfs {
	const struct mkfs_type *type;
	char program[PATH_MAX];
	struct contents contents;
	uint64_t free_bytes;
	bool is_partition;

	uint64_t offset_bytes, size_bytes;
	char label[MKFS_LABEL_BYTES + 1];
	uint8_t uuid[UUID_RAW_BYTES], hash_seed[UUID_RAW_BYTES];
	const int64_t *epoch; /* or NULL */
};

/* How a volume of some size compares with its contents and its `free_bytes`. */
struct fit {
	uint64_t needed_bytes;
	uint64_t offered_bytes; /* 0 if it cannot be formatted for them at all */
};

struct mkfs_family {
	const char *name; /* as in struct keel_volume */
	const char *program, *package;
	const char *uuid_pattern; /* as for id_parse() */
	bool has_inodes; /* and so owners, modes, hard links and holes; otherwise, DOS names */

	int (*check_label)(const char *label, struct keel_error *err);
	/* Add one item to `contents`. Its parent has been counted. */
	void (*count)(struct mkfs *mkfs, struct item *item, struct file_data data);
	uint64_t (*least_auto_bytes)(const struct mkfs *mkfs);
	/* With `squeezes`, it gives up some of its usual proportions if that gains needed room. */
	struct fit (*fit)(const struct mkfs *mkfs, uint64_t size_bytes, bool squeezes);
	/* `fd` is a file of `size_bytes` in memory, with nothing in it. */
	int (*format)(const struct mkfs *mkfs, int fd, struct keel_error *err);
	uint8_t (*mbr_type)(uint64_t size_bytes);
	const char *gpt_type;
};

struct mkfs_type {
	const char *name;
	const struct mkfs_family *family;
	uint64_t most_bytes;
	bool has_journal, has_extents, is_efi;
};

extern const struct mkfs_family mkfs_ext_family, mkfs_fat_family;

/* Set `type` and `program`. A NULL `name` is the default type. */
MUST_CHECK int mkfs_init(struct mkfs *mkfs, const char *name, struct keel_error *err);

/* Refuse a file's name that promises a filesystem which keel cannot create. */
MUST_CHECK int mkfs_check_suffix(const char *path, struct keel_error *err);

/* A round size that is enough. It may be more than the type's `most_bytes`. */
uint64_t mkfs_auto_bytes(const struct mkfs *mkfs);

/* Format the volume in `image_fd`, where it is all holes so far. */
MUST_CHECK int mkfs_run(const struct mkfs *mkfs, int image_fd, struct keel_error *err);

static inline uint64_t units_of(uint64_t amount, uint64_t unit)
{
	return amount / unit + (amount % unit != 0);
}

/* Saturates. */
static inline uint64_t round_up_to(uint64_t amount, uint64_t unit)
{
	return add_saturating(amount, (unit - amount % unit) % unit);
}

#endif
