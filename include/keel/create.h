/*
 * keel/create.h - make a raw disk image: one filesystem, or a partition table and several, each
 * empty or filled from a source.
 *
 * mke2fs and mkfs.fat format the empty volumes, and libfdisk writes the table. They never see a
 * source: the volumes are filled as by keel_sync(), in the jail.
 */
#ifndef KEEL_CREATE_H
#define KEEL_CREATE_H

#include <keel/sync.h>

enum keel_new_volume_flags {
	/* The active flag in an MBR, and the attribute "legacy BIOS bootable" in a GPT. */
	KEEL_NEW_VOLUME_BOOTABLE = 1 << 0,
};

/* All zeros is the smallest empty ext4 volume. Each string may be NULL. */
struct keel_new_volume {
	/* "ext4", "ext3", "ext2", "fat", or "efi" for FAT in an EFI system partition. */
	const char *type;
	const char *source; /* as in keel_sync() */
	uint64_t size_bytes; /* 0 for just enough. A partition's is rounded up to 1 MiB */
	uint64_t free_bytes; /* to be left once it is filled */
	/*
	 * The UUID of FAT is its serial number, as in "1A2B-3C4D". If `source` is a whole volume of
	 * the same family, NULL takes that volume's label or UUID, and "" does not.
	 */
	const char *label, *uuid;

	/* These need a table, and the first two a GPT. */
	const char *partition_name; /* NULL for the label */
	const char *partition_uuid;
	const char *partition_type; /* two hex digits in an MBR, a GUID in a GPT */
	uint32_t flags; /* enum keel_new_volume_flags */

	uint64_t reserved[4]; /* zeros */
};

enum keel_create_flags {
	/* Read and check the sources, and work out the layout. Write nothing. */
	KEEL_CREATE_DRY_RUN = 1 << 0,
	/* Replace an existing file, which may be a source. */
	KEEL_CREATE_REPLACE = 1 << 1,
};

struct keel_create_options {
	uint32_t version;
	uint32_t flags; /* enum keel_create_flags */

	/* "mbr" or "gpt". NULL is for one volume that is the whole file, and needs no more here. */
	const char *table;
	const char *disk_id; /* eight hex digits for an MBR, a GUID for a GPT; may be NULL */
	/* 0 for just enough. The last volume without a size takes what the others leave. */
	uint64_t disk_bytes;

	/*
	 * How to read the sources and fill the volumes; may be NULL. Its on_change() is not called.
	 * Its image options also say whether the result is to be reproducible. A `dest_format` of
	 * "raw" there allows a name such as "a.qcow2" or "a.img.xz", which is otherwise refused.
	 */
	const struct keel_sync_options *fill;

	/* May be NULL. Called for each volume once all has succeeded, with its type as given. */
	void *context;
	void (*on_volume)(void *context, const struct keel_volume *volume,
			  const struct keel_volume_names *names);
};

#define KEEL_CREATE_OPTIONS_INIT \
	{                        \
		.version = 1     \
	}

struct keel_create_result {
	uint64_t size_bytes; /* of the file */
	struct keel_sync_result filled; /* the sums over all volumes */
	uint64_t reserved[6];
};

/**
 * Write a sparse raw disk with these volumes to the host file `path`.
 *
 * It appears whole and durable, or not at all, as in keel_convert(). Each partition starts at a
 * multiple of 1 MiB. If an MBR has more than four, the fourth and those after it are logical, and
 * are numbered from 5.
 *
 * The root directory of a volume gets the owner and mode that an archive or image records for it.
 * For a directory of the host, it belongs to root and has the mode 755. An owner in `fill` goes
 * before either.
 *
 * @param options  may be NULL
 * @param result   may be NULL; untouched after a failure
 *
 * Failures are those of reading a source in keel_sync(), and the following.
 *
 * @retval KEEL_EEXIST     Something has the name, and KEEL_CREATE_REPLACE is not set.
 * @retval KEEL_ENOSPC     A size is too small, and the message has one that is enough; or the
 *                         data is more than the host's disk has free.
 * @retval KEEL_ELIMIT     A size is more than the filesystem or the table can have.
 * @retval KEEL_ENOTSUP    mke2fs, mkfs.fat or libfdisk is needed and missing, or FAT cannot hold
 *                         an entry.
 * @retval KEEL_EFILETYPE  `path` is a device or a FIFO.
 * @retval KEEL_EBUSY      The file to replace is mounted, or its lock was not released in time.
 * @retval KEEL_ECONFLICT  The file to replace is a source, and has changed since it was read.
 */
KEEL_API KEEL_MUST_CHECK int keel_create(const char *path, const struct keel_new_volume *volumes,
					 size_t volume_count,
					 const struct keel_create_options *options,
					 struct keel_create_result *result, struct keel_error *err);

#endif
