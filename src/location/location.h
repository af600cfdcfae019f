/*
 * location.h - parses a location, which is a path on the host or inside an image, and opens it for
 * reading (as a tree) or for writing (as a transaction).
 *
 *	PATH			on the host
 *	IMAGE:/PATH		inside an image; the first ":/" splits, unless `literal`
 *	IMAGE@p2:/PATH		inside its second partition
 *	IMAGE@4096:/PATH	inside the filesystem at that byte
 *
 * An "@" is part of the file's name if a file with the whole name exists. Errors from these
 * functions name the location in full. A tree's own errors have relative paths, which
 * location_error_path() completes.
 */
#ifndef LOCATION_LOCATION_H
#define LOCATION_LOCATION_H

#include <limits.h>

#include <keel/image.h>
#include <keel/tx.h>

#include "tree/tree.h"

enum location_select { SELECT_ONLY, SELECT_PARTITION, SELECT_OFFSET };

/* Owns nothing, and borrows the text that it was parsed from. */
struct location {
	const char *text;
	char file[PATH_MAX]; /* the host path, or the image's */
	const char *inside; /* the path in the image, without leading slashes; NULL on the host */
	enum location_select select;
	uint64_t selected; /* the partition's number, or the offset in bytes */
	uint32_t new_root_mode; /* on the host, if this has to be created; 0 for the default */
};

MUST_CHECK int location_parse(const char *text, bool literal, struct location *out,
			      struct keel_error *err);

/* The same, for a path that may be created. A new name like scp's "web1:app" is refused. */
MUST_CHECK int location_parse_dest(const char *text, bool literal, struct location *out,
				   struct keel_error *err);

/*
 * The same, for a tree that is to be read. If a host path names a regular file or a block device,
 * it is taken as an image, and the location is that image's root.
 */
MUST_CHECK int location_parse_tree(const char *text, bool literal, struct location *out,
				   struct keel_error *err);

static inline bool location_in_image(const struct location *location)
{
	return location->inside != NULL;
}

/* Whether `path` leads to a regular file or a block device. */
bool path_could_be_image(const char *path);

/*
 * If `rc` is a failure, make the error's path, which is relative to the location, a full location.
 * Returns `rc`.
 */
int location_error_path(const struct location *location, int rc, struct keel_error *err);

/* The same for a path from the root of its transaction, which in an image is the image's root. */
int location_root_error_path(const struct location *location, int rc, struct keel_error *err);

/* The same for a failure to open the location's image, or to reach the path in it. */
int location_image_error_path(const struct location *location, int rc, struct keel_error *err);

/*
 * If `rc` is KEEL_ENOTDIR and the host path runs into a file that could be an image, add the
 * IMAGE:/PATH spelling to the message. Returns `rc`.
 */
int location_suggest_image(const struct location *location, int rc, struct keel_error *err);

/*
 * If `rc` is KEEL_EFORMAT and the location was written without ":/" or "@", set the error's reason
 * code to `reason`. Returns `rc`.
 */
int location_error_reason(const struct location *location, int rc, enum keel_reason reason,
			  struct keel_error *err);

/* If `rc` comes from a dangling symlink in the location's host path, say so. Returns `rc`. */
int location_explain_dangling(const struct location *location, int rc, struct keel_error *err);

/*
 * Open the entry at the location, which may be of any kind, as a tree's root. A
 * symlink in the last place is followed if `follow`. `image` may be NULL.
 */
MUST_CHECK int location_open(const struct location *location, bool follow,
			     const struct keel_image_options *image, struct tree **out,
			     struct keel_error *err);

/* A copy of `given`, which may be NULL, with the location's partition or offset filled in. */
struct keel_image_options location_image_options(const struct location *location,
						 const struct keel_image_options *given);

/* Describe the image that the location is in. */
MUST_CHECK int location_describe(const struct location *location,
				 const struct keel_image_options *image,
				 struct keel_image_info **out, struct keel_error *err);

/* A transaction, and the directory in it that a location names. */
struct location_tx {
	struct keel_tx *tx;
	struct image *image; /* the image that the transaction has open; NULL on the host */
	char prefix[PATH_MAX + 1]; /* empty for the transaction's root; else it ends in a slash */
};

/*
 * Begin a transaction that can change the directory at the location. The caller
 * ends it with keel_tx_free(), whatever the result. KEEL_EROFS for an image that
 * cannot be written. Symlinks on the way to a directory in an image are followed.
 */
MUST_CHECK int location_begin(const struct location *location,
			      const struct keel_image_options *image,
			      const struct keel_tx_options *options, struct location_tx *out,
			      struct keel_error *err);

#endif
