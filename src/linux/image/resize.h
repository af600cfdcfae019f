/*
 * resize.h - grows the volume of an open image, with its partition and the file that holds it.
 *
 * That is two steps, and each leaves a sound disk. First jailed helpers grow the file and the
 * partition table. Then a new server, confined to the larger volume, grows the filesystem.
 * Whatever can be refused is refused before either. The image stays locked throughout.
 */
#ifndef LINUX_IMAGE_RESIZE_H
#define LINUX_IMAGE_RESIZE_H

#include "linux/image/image.h"

enum resize_mode {
	RESIZE_FILL, /* take the room that is there, and leave the disk's size alone */
	RESIZE_TO, /* `bytes` is the filesystem's new size */
	RESIZE_BY, /* `bytes` is added to its present size */
};

struct resize_request {
	enum resize_mode mode;
	uint64_t bytes;
	bool only_checks; /* give the same sizes or the same refusal, and write nothing */
};

struct resize_sizes {
	uint64_t filesystem_bytes;
	uint64_t volume_bytes; /* of its partition; without one, of the disk */
	uint64_t disk_bytes; /* of the raw file, or of the disk inside a qcow2 file */
};

struct resize_outcome {
	struct resize_sizes before, after;
	bool kernel_is_behind; /* it could not be told of the larger partition on a block device */
};

/*
 * `image` is mounted, and is writable unless the request only checks. No other thread may be using
 * it, and its server's commits must not be deferred.
 *
 * If the volume has to be made larger, its server is unmounted and replaced. `image->root`,
 * `image->user` and the filesystem's nodes stay valid, other handles go stale, and `image->volume`
 * and image_prober() change.
 *
 * A refusal changes nothing: KEEL_EINVAL for a smaller size, KEEL_ENOTSUP for a filesystem that
 * cannot grow, KEEL_EREFUSED if something follows the volume, KEEL_ELIMIT for more than the
 * filesystem, the table or the disk format can describe, and KEEL_ENOSPC for more than the host
 * can hold. After any other failure but that of the unmount, a server is mounted again.
 */
MUST_CHECK int image_resize(struct image *image, const struct resize_request *request,
			    struct resize_outcome *out, struct keel_error *err);

#endif
