/*
 * archive_or_disk.h - decides whether an image that is being opened is an archive or a disk image.
 *
 * keel-server normally looks first, since it starts faster. keel-archive does for a pipe or a
 * directory, under a digest, and if the format is pinned to one of its own. It is also
 * keel-archive that finds whether a compressed file holds an archive or a disk. A disk takes the
 * place of the image's file, and keel-server then looks at that.
 */
#ifndef LINUX_IMAGE_ARCHIVE_OR_DISK_H
#define LINUX_IMAGE_ARCHIVE_OR_DISK_H

#include "linux/image/image.h"

/*
 * If keel-archive comes first, have it read the file. What is no stream is copied to the spool, and
 * then opened like any other file. Unless this sets `image->archive`, keel-server is next.
 */
MUST_CHECK int image_open_archive_first(struct image *image, struct keel_error *err);

/*
 * The prober has failed with `cause`. Returns KEEL_OK if that is because the file is an
 * archive, which is then open, or a compressed disk, on which a new prober has then started. If it
 * is neither, that failure stands.
 */
MUST_CHECK int image_fall_back_to_archive(struct image *image, const struct keel_error *cause,
					  struct keel_error *err);

/* For an image that is being written, in whose place there can be no archive or copy. */
MUST_CHECK int image_check_no_archive_is_meant(const struct image *image, struct keel_error *err);

/* A disk image would ignore these, and the caller would get another tree than it asked for. */
MUST_CHECK int image_check_no_archive_options(const struct image *image, struct keel_error *err);

#endif
