/*
 * location.h - parses a location, which is a path on the host or inside an image, and opens it for
 * reading (as a tree) or for writing (as a transaction).
 *
 *	PATH			on the host
 *	IMAGE:/PATH		inside an image; the first ":/" splits, unless `literal`
 *	IMAGE@p2:/PATH		inside its second partition
 *	IMAGE@4096:/PATH	inside the filesystem at that byte; or in hexadecimal, @0x1000
 *	IMAGE@label=NAME:/PATH	inside the volume with that label or GPT name
 *	IMAGE@TAG:/PATH		inside the container image with that tag
 *
 * An archive counts as an image. An IMAGE of "-" is standard input, unless `literal`.
 * An "@" is part of the file's name if a file with the whole name exists. Errors from these
 * functions name the location in full. A tree's own errors have relative paths, which
 * location_error_path() completes.
 */
#ifndef LOCATION_LOCATION_H
#define LOCATION_LOCATION_H

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include <keel/image.h>
#include <keel/tx.h>

#include "base/arena.h"
#include "base/vec.h"
#include "tree/tree.h"

#define LOCATION_STDIN "-"
#define LOCATION_LABEL "label="

enum location_select { SELECT_ONLY, SELECT_PARTITION, SELECT_OFFSET, SELECT_LABEL, SELECT_TAG };

/* Owns nothing, and borrows the text that it was parsed from. */
struct location {
	const char *text;
	char file[PATH_MAX]; /* the host path, or the image's; after its NUL comes any tag */
	bool is_split; /* the text has ":/" */
	const char *inside; /* the path in the image, without leading slashes; NULL on the host */
	enum location_select select;
	uint64_t selected; /* the partition's number, or the offset in bytes */
	bool is_only_listed; /* set by a job that will read the contents of no file there */
	uint32_t new_root_mode; /* on the host, if this has to be created; 0 for the default */
};

/* The texts of the locations that globs expand to (expand.h). All zeros is an empty list. */
struct matches {
	VEC(const char *) texts;
	struct arena arena;
};

void matches_free(struct matches *matches);

MUST_CHECK int location_parse(const char *text, bool literal, struct location *out,
			      struct keel_error *err);

/* The same, for a path that may be created. A new name like scp's "web1:app" is refused, and so is
 * standard input. */
MUST_CHECK int location_parse_dest(const char *text, bool literal, struct location *out,
				   struct keel_error *err);

/*
 * The same, for a tree that is to be read. If a host path names a regular file, a block device
 * or a pipe, it is taken as an image, and the location is that image's root.
 */
MUST_CHECK int location_parse_tree(const char *text, bool literal, struct location *out,
				   struct keel_error *err);

/* As location_parse_tree(), but a FIFO that has a name is an entry like any other. */
MUST_CHECK int location_parse_listed(const char *text, bool literal, struct location *out,
				     struct keel_error *err);

/* As location_parse_tree(), for a root that may be written. That is never a pipe. */
MUST_CHECK int location_parse_tx_root(const char *text, bool literal, struct location *out,
				      struct keel_error *err);

static inline bool location_in_image(const struct location *location)
{
	return location->inside != NULL;
}

static inline bool location_is_stdin(const struct location *location)
{
	return strcmp(location->file, LOCATION_STDIN) == 0;
}

/* Have a "-" that is not split name the file that is called so. */
static inline void location_take_as_file(struct location *location)
{
	mem_copy(location->file, "./" LOCATION_STDIN, sizeof("./" LOCATION_STDIN));
}

/* Whether it was written as a plain path, without ":/" or a selection. */
static inline bool location_is_bare(const struct location *location)
{
	return !location->is_split && location->select == SELECT_ONLY;
}

/* What follows the "@", even if that is a partition, offset or label; or NULL. */
static inline const char *location_tag(const struct location *location)
{
	return location->select == SELECT_ONLY ? NULL : strchr(location->file, 0) + 1;
}

/* Whether they spell the same selection. Different ones may still mean the same volume. */
bool location_same_selection(const struct location *a, const struct location *b);

/* Whether two locations in images spell the same file and selection. */
bool location_same_volume(const struct location *a, const struct location *b);

/* KEEL_EINVAL if a location that is to be written is standard input, or in it. */
MUST_CHECK int location_check_not_stdin(const struct location *location, struct keel_error *err);

/* stat(2) for the location's file, which may be standard input. */
int location_stat(const struct location *location, struct stat *out);

/* Whether `path` leads to a regular file or a block device. */
bool path_could_be_image(const char *path);
bool path_is_pipe(const char *path);
bool path_is_unnamed_pipe(const char *path); /* as /dev/stdin or /dev/fd/63 may be */
bool path_is_oci_layout(const char *path);
/* Whether `path` leads to one of the files that make up the OCI layout `layout`. */
bool path_is_part_of_layout(const char *path, const char *layout);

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

/* If `rc` is a failure, and the host path could be an image, say how to name that. Returns `rc`. */
int location_suggest_root(const struct location *location, int rc, struct keel_error *err);

/*
 * If `rc` is KEEL_EFORMAT with no reason code, and the location is a file's bare name, set the
 * code to `reason`. Returns `rc`.
 */
int location_error_reason(const struct location *location, int rc, enum keel_reason reason,
			  struct keel_error *err);

/* If `rc` comes from a dangling symlink in the location's host path, say so. Returns `rc`. */
int location_explain_dangling(const struct location *location, int rc, struct keel_error *err);

/*
 * Open the entry at the location, which may be of any kind, as a tree's root. A
 * symlink in the last place is followed if `follow`. A glob may have one match. `image` may be
 * NULL.
 */
MUST_CHECK int location_open(const struct location *location, bool follow,
			     const struct keel_image_options *image, struct tree **out,
			     struct keel_error *err);

struct image;

/* Open the image that the location is in, to read what is at and below it. */
MUST_CHECK int location_open_image(const struct location *location,
				   const struct keel_image_options *image, struct image **out,
				   struct keel_error *err);

/* A copy of `given`, which may be NULL, with the location's selection. Its tag is the location's.
 */
struct keel_image_options location_image_options(const struct location *location,
						 const struct keel_image_options *given);

/*
 * KEEL_EINVAL if the location is on the host, and an option says how to read an image. It would
 * have no effect, and the caller may be relying on it. The error's path stays empty.
 */
MUST_CHECK int location_check_image_options(const struct location *location,
					    const struct keel_image_options *options,
					    struct keel_error *err);

/* Describe the image that the location is in. */
MUST_CHECK int location_describe(const struct location *location,
				 const struct keel_image_options *image,
				 struct keel_image_info **out, struct keel_error *err);

/* A transaction, and the directory in it that a location names. */
struct location_tx {
	struct keel_tx *tx;
	struct image *image; /* the image that the transaction has open; NULL on the host */
	char prefix[PATH_MAX + 1]; /* empty for the transaction's root; else it ends in a slash */
	struct matches matches; /* holds the location's new text, if it was a glob */
};

/*
 * Begin a transaction that can change the directory at the location. The caller
 * ends it with keel_tx_free() and matches_free(), whatever the result. KEEL_EROFS for an image that
 * cannot be written. Symlinks on the way to a directory in an image are followed. A glob may have
 * one match, which the location then names.
 */
MUST_CHECK int location_begin(struct location *location, const struct keel_image_options *image,
			      const struct keel_tx_options *options, struct location_tx *out,
			      struct keel_error *err);

#endif
