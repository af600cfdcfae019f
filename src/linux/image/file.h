/*
 * file.h - the descriptor of an image file or block device, locked with flock() for one writer or
 * many readers.
 *
 * The lock belongs to the open file description, which every server shares. So it lasts until the
 * last of them has exited, however the client ends.
 */
#ifndef LINUX_IMAGE_FILE_H
#define LINUX_IMAGE_FILE_H

#include <keel/image.h>

#include "linux/image/helper_protocol.h"

/* Only an archive can be in a pipe, and only a container image in a directory. */
enum image_kind { IMAGE_SEEKABLE, IMAGE_PIPE, IMAGE_DIRECTORY };

struct image_file {
	int fd;
	enum image_kind kind;
	uint64_t size_bytes;
	struct keel_time mtime; /* when the lock was taken */
	bool written; /* this process has written to it, so a new mtime is expected */
	bool is_verified; /* it is a private copy, and had the digest that the caller gave */
	struct spare_file *spare; /* of the volume that is mounted, or NULL; borrowed */

	/* If the caller's file was a compressed disk, or a zip that stands for one: */
	struct {
		char formats[24]; /* from that file inwards, as in "zip,xz"; otherwise empty */
		unsigned depth; /* how many those are */
		uint64_t file_bytes; /* of that file */
		uint64_t disk_bytes; /* of what is inside */
		uint64_t data_bytes; /* the same without its holes, if it was decompressed whole */
		bool is_in_output; /* `fd` is the plan's `disk_output_fd` */
		struct helper_wrapping wrapping; /* all zeros if `fd` has the decompressed bytes */
		int spool_fd; /* only if `wrapping.is_indexed` */
	} compressed;
};

void image_file_close(struct image_file *file);

/*
 * "-" is standard input. With `writable`, fails with KEEL_EBUSY if the kernel may have the device
 * or file mounted.
 */
MUST_CHECK int image_file_open(const char *path, bool writable,
			       const struct keel_image_options *options, struct image_file *out,
			       struct keel_error *err);

/*
 * Lock the regular file at `path` as a writer would, in order to rename another over it. `*out` is
 * its descriptor, or -1 if there is no such file or it may not be read.
 */
MUST_CHECK int image_file_lock_to_replace(const char *path,
					  const struct keel_image_options *options, int *out,
					  struct keel_error *err);

/*
 * The lock is advisory, so other programs may write. Returns KEEL_ECONFLICT if a regular file has
 * been written since it was locked, which explains a failure better than `rc` does; otherwise `rc`.
 */
MUST_CHECK int image_file_check_unchanged(const struct image_file *file, int rc,
					  struct keel_error *err);

/*
 * The size that the file may reach if a disk format stores `volume_bytes` more in it, with the
 * tables for that. A block device cannot grow.
 */
uint64_t image_file_max_bytes(const struct image_file *file, uint64_t volume_bytes);

bool image_file_is_device(const struct image_file *file);

/* Bring `size_bytes` up to date. */
MUST_CHECK int image_file_measure(struct image_file *file, struct keel_error *err);

/* KEEL_ENOSPC unless it has `size_bytes` or can be given them, and we may write to all of those. */
MUST_CHECK int image_file_check_can_grow(const struct image_file *file, uint64_t size_bytes,
					 struct keel_error *err);

/* Another descriptor for the same file, which can only read. */
MUST_CHECK int image_file_reopen(const struct image_file *file, const char *path, int *out,
				 struct keel_error *err);

#endif
