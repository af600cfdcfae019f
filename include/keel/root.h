/*
 * keel/root.h - transactions and recovery inside a disk image, or at any location.
 *
 * In an image the root of a transaction is always the root of the filesystem, so one
 * recovery finds everything. No privilege is needed: the caller may give an entry any
 * owner, and one that is given none belongs to root, under a umask of 022.
 *
 * Each call can fail as keel_image_describe() does. All options may be NULL.
 */
#ifndef KEEL_ROOT_H
#define KEEL_ROOT_H

#include <keel/read.h>
#include <keel/tx.h>

/**
 * As keel_tx_begin(), for the filesystem in an image file or block device. The image
 * is locked, by the timeout in `image`, until keel_tx_free(). After a failure `*out`
 * is NULL, and nothing is locked.
 *
 * @retval KEEL_EROFS  keel cannot write to this volume; the message says why.
 * @retval KEEL_EBUSY  It is mounted, or the lock was not free within the timeout.
 */
KEEL_API KEEL_MUST_CHECK int keel_image_begin(const char *path,
					      const struct keel_image_options *image,
					      const struct keel_tx_options *options,
					      struct keel_tx **out, struct keel_error *err);

/*
 * As keel_recover() and keel_inspect(), at a location of <keel/read.h>. A file on the
 * host, or any path inside an image, stands for that image's root. Inspecting an image
 * that is still being written after a second is KEEL_EBUSY, as nothing in it can be read
 * meanwhile. `err` has a whole location; a reason or a warning has a path from the root.
 */

/** Recover interrupted transactions. Fails as keel_recover() does, and may then be repeated. */
KEEL_API KEEL_MUST_CHECK int keel_location_recover(const char *location,
						   const struct keel_browse_options *where,
						   const struct keel_tx_options *options,
						   keel_pending_fn *report, struct keel_error *err);

/** Report what keel_location_recover() would do. Changes nothing, whatever the result. */
KEEL_API KEEL_MUST_CHECK int
keel_location_inspect(const char *location, const struct keel_browse_options *where,
		      const struct keel_tx_options *options, keel_pending_fn *report,
		      struct keel_root_info *out, struct keel_error *err);

#endif
