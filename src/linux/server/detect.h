/*
 * detect.h - finding the filesystems in an image file or on a block device.
 *
 * This is parsing, so it runs in the jail. It only reads `fd`, and opens nothing.
 * A volume that it reports starts and ends inside the image.
 */
#ifndef LINUX_SERVER_DETECT_H
#define LINUX_SERVER_DETECT_H

#include <keel/error.h>

#include "base/compiler.h"

#define DETECT_MAX_VOLUMES 128

enum detect_format { DETECT_OTHER, DETECT_SQUASHFS, DETECT_EXT };

struct detect_volume {
	uint32_t partition; /* the N of IMAGE@pN; 0 outside a partition table or SIF file */
	uint32_t format; /* enum detect_format */
	uint64_t offset_bytes, size_bytes;
	char type[16]; /* "squashfs", "ext", another such as "vfat", or "unknown" */
};

struct detect_layout {
	char container[16]; /* "mbr", "gpt", "appimage", "sif", or "" for a bare filesystem */
	size_t count;
	struct detect_volume volumes[DETECT_MAX_VOLUMES];
};

/*
 * List what an image of `size_bytes` holds, whether or not keel reads it. For any
 * other kind of file, KEEL_EFORMAT names the kind and how to convert it.
 */
MUST_CHECK int detect_layout(int fd, uint64_t size_bytes, struct detect_layout *out,
			     struct keel_error *err);

/*
 * The volume that IMAGE@pN names, or with a `partition` of 0 the only one that keel
 * reads. Its format is never DETECT_OTHER. A failure lists the choices: KEEL_ENOENT
 * for no such partition, KEEL_EINVAL if several fit, KEEL_EFORMAT if none does.
 */
MUST_CHECK int detect_choose(const struct detect_layout *layout, uint32_t partition,
			     struct detect_volume *out, struct keel_error *err);

/*
 * The volume that IMAGE@OFFSET names. It ends with the partition that it lies in, or
 * else with the image. Its format is never DETECT_OTHER.
 */
MUST_CHECK int detect_at(int fd, uint64_t size_bytes, uint64_t offset_bytes,
			 struct detect_volume *out, struct keel_error *err);

/* Have libblkid set itself up now. Reads no image. */
void detect_warm_up(void);

#endif
