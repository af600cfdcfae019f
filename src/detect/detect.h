/*
 * detect.h - finds the filesystems on a block device: a bare one, or those in a partitioned disk,
 * an AppImage or a SIF file.
 *
 * This parses untrusted bytes, so on Linux it runs in the jail. It only reads the device, which may
 * be stacked on others. A volume that it reports starts and ends inside the device, and is mounted
 * through a struct block_range.
 */
#ifndef DETECT_DETECT_H
#define DETECT_DETECT_H

#include <keel/image.h>

#include "servers/formats.h"

#define DETECT_MAX_VOLUMES 128

struct detect_volume {
	uint32_t partition; /* the N of IMAGE@pN; 0 outside a partition table or SIF file */
	format_set superblocks; /* the formats whose superblock it has; several is ambiguous */
	const struct format *format; /* NULL if keel does not read it */
	uint64_t offset_bytes, size_bytes;
	bool is_cut_off; /* its table makes it longer than the disk allows */
	char type[16]; /* the format's name, another such as "xfs", or "unknown" */
	enum { TABLE_NONE, TABLE_MBR, TABLE_GPT } table; /* that lists it */
	uint32_t sector_bytes; /* in which that counts */
	uint64_t entry_at; /* in a GPT, where its entry is on the disk */
};

struct detect_layout {
	char container[16]; /* "mbr", "gpt", "appimage", "sif", or "" for a bare filesystem */
	const struct format *pinned; /* the image's */
	size_t count;
	struct detect_volume volumes[DETECT_MAX_VOLUMES];
};

struct detect_image {
	struct block_device *device;
	/*
	 * Optional. Set the type of a volume that nothing here recognizes, if the host knows it.
	 * Unless `names` is NULL, set its label and UUID too.
	 */
	void (*name_unknown)(struct block_device *device, struct detect_volume *volume,
			     struct keel_volume_names *names);
	/* Optional. Only volumes of this format are readable, whatever else they look like. */
	const struct format *pinned;
	/* It is known to be a disk, even if it also starts as an archive does. */
	bool is_disk;
};

/*
 * List what an image holds, whether or not keel reads it. For any other kind of
 * file, KEEL_EFORMAT names the kind and how to convert it. That includes an archive. If the
 * file is both, the reason is KEEL_REASON_AMBIGUOUS_FORMAT.
 */
MUST_CHECK int detect_layout(const struct detect_image *image, struct detect_layout *out,
			     struct keel_error *err);

/*
 * The volume that IMAGE@pN names, or with a `partition` of 0 the only one that keel
 * reads, not counting boot partitions if there is another. Its format is never NULL.
 * A failure lists the choices: KEEL_ENOENT
 * for no such partition, KEEL_EINVAL if several fit, KEEL_EFORMAT if none does.
 */
MUST_CHECK int detect_choose(const struct detect_layout *layout, uint32_t partition,
			     struct detect_volume *out, struct keel_error *err);

/*
 * The volume that IMAGE@OFFSET names. It ends with the partition that it lies in, or
 * else with the image. Its format is never NULL.
 */
MUST_CHECK int detect_at(const struct detect_image *image, uint64_t offset_bytes,
			 struct detect_volume *out, struct keel_error *err);

#endif
