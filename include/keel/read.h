/*
 * keel/read.h - read any location, on the host or inside a disk image or an archive.
 *
 *	PATH			on the host
 *	IMAGE:/PATH		inside an image; the first ":/" splits
 *	IMAGE@p2:/PATH		inside its second partition
 *	IMAGE@4096:/PATH	inside the filesystem at that byte
 *	IMAGE@TAG:/PATH		inside the container image with that tag
 *
 * An archive or an OCI layout counts as an image, and an IMAGE of "-" is standard input. Each call
 * opens its image anew, so only one call can read a pipe.
 *
 * Symlinks inside an image resolve inside that image. None below the location is
 * followed. Nothing here writes, and errors name the location in full.
 *
 * Under KEEL_IMAGE_GLOB, keel_location_stat(), _walk() and _list() take each match of a glob in
 * turn, from one opening of its image. keel_file_open() opens the first.
 *
 * For an image, any call can fail as keel_image_describe() does.
 */
#ifndef KEEL_READ_H
#define KEEL_READ_H

#include <keel/image.h>

struct keel_file;

enum keel_browse_flags {
	/* The location is a host path, even if it contains ":/" or is "-". */
	KEEL_BROWSE_LITERAL = 1 << 0,
	/* Follow a symlink in the last component. A slash at the end does so too. */
	KEEL_BROWSE_FOLLOW = 1 << 1,
	/* Give each entry its xattrs. KEEL_STAT_XATTRS_UNREAD says if some are missing. */
	KEEL_BROWSE_XATTRS = 1 << 2,
};

/* Wherever these are taken, NULL means the defaults. */
struct keel_browse_options {
	uint32_t version;
	uint32_t flags; /* enum keel_browse_flags */
	uint64_t max_entries; /* 0 for 10 million */
	uint32_t max_depth; /* 0 for 2,048 levels */
	const struct keel_image_options *image; /* may be NULL; an "@" overrides its choice */
};

#define KEEL_BROWSE_OPTIONS_INIT \
	{                        \
		.version = 1     \
	}

/* Only keel allocates this, so it may grow at the end. It lasts until the visitor returns. */
struct keel_entry {
	const char *path; /* from the location, which is "" */
	const char *name; /* the last component of `path` */
	uint32_t depth; /* 0 for the location */
	struct keel_stat stat;
	const char *target; /* of a symlink; otherwise NULL */
	const struct keel_xattr *xattrs; /* in byte order of their names */
	size_t xattr_count;
	const char *location; /* the call's, or the match of a glob that `path` is from */
	size_t location_count; /* how many matches the call visits; 1 without a glob */
};

/* From a visitor: go on, but not below this entry. */
#define KEEL_WALK_SKIP 1

/* Returns KEEL_OK, KEEL_WALK_SKIP, or a negative status, which ends the call and is its result. */
typedef int keel_visit_fn(void *context, const struct keel_entry *entry);

/**
 * Nonzero if a job that writes would take `location` for a path on the host. It would not for one
 * in an image, and refuses a new name like "web1:app".
 */
KEEL_API int keel_location_is_host_path(const char *location);

/**
 * Check that `locations` can be read one after another with these options. Nothing is opened.
 *
 * @retval KEEL_EINVAL  Two are in the same pipe, or there is a digest and two are different files.
 */
KEEL_API KEEL_MUST_CHECK int keel_location_check_sources(const char *const *locations, size_t count,
							 const struct keel_browse_options *options,
							 struct keel_error *err);

/**
 * Visit the entry at `location`. A file on the host is itself, and not an image's root.
 *
 * @retval KEEL_ENOENT  There is none, and the visitor was not called.
 */
KEEL_API KEEL_MUST_CHECK int keel_location_stat(const char *location,
						const struct keel_browse_options *options,
						keel_visit_fn *visit, void *context,
						struct keel_error *err);

/**
 * Visit the entry at `location` and all below it: a directory before its entries, and those
 * in byte order of their names. A file, block device or unnamed pipe is an image's root.
 * A directory that is forbidden or encrypted is not entered, and is the failure at the end.
 * Any other failure ends the walk where it is, with part of the tree visited.
 *
 * @retval KEEL_ELIMIT    The tree is past `max_entries` or `max_depth`.
 * @retval KEEL_ECORRUPT  It repeats a name or a directory, or the image is damaged.
 */
KEEL_API KEEL_MUST_CHECK int keel_location_walk(const char *location,
						const struct keel_browse_options *options,
						keel_visit_fn *visit, void *context,
						struct keel_error *err);

/** As keel_location_walk(), but visit only the entries of a directory (KEEL_ENOTDIR). */
KEEL_API KEEL_MUST_CHECK int keel_location_list(const char *location,
						const struct keel_browse_options *options,
						keel_visit_fn *visit, void *context,
						struct keel_error *err);

/**
 * keel_image_describe() for IMAGE, IMAGE@pN or IMAGE@OFFSET, or a location inside one. It fails
 * as that does, and `*out` is for keel_image_info_free().
 */
KEEL_API KEEL_MUST_CHECK int keel_location_describe(const char *location,
						    const struct keel_browse_options *options,
						    struct keel_image_info **out,
						    struct keel_error *err);

/** keel_image_scan() for a location, which must name a whole image. It fails as that does. */
KEEL_API KEEL_MUST_CHECK int keel_location_scan(const char *location,
						const struct keel_browse_options *options,
						keel_found_fn *report, void *context,
						struct keel_error *err);

/**
 * Open a regular file, following symlinks. One thread at a time uses `*out`, and ends it
 * with keel_file_close(). Until then its image is locked against writers, and the image options'
 * callbacks may be called. After a failure `*out` is NULL.
 *
 * @retval KEEL_EISDIR     It is a directory.
 * @retval KEEL_EFILETYPE  It is a FIFO, socket or device.
 */
KEEL_API KEEL_MUST_CHECK int keel_file_open(const char *location,
					    const struct keel_browse_options *options,
					    struct keel_file **out, struct keel_error *err);

/** The file as it was when opened. Lasts until keel_file_close(). */
KEEL_API const struct keel_stat *keel_file_stat(const struct keel_file *file);

/**
 * Read at `offset`. `*got` is short only at the end of the file. After a failure the file is
 * still open.
 *
 * @retval KEEL_ECONFLICT  The file has changed since it was opened.
 */
KEEL_API KEEL_MUST_CHECK int keel_file_read(struct keel_file *file, uint64_t offset, void *data,
					    size_t bytes, size_t *got, struct keel_error *err);

/**
 * Move on to the next match of the glob that `file` was opened with. Returns 1 if there is one, and
 * 0 if not. It fails as keel_file_open() does; the file is then empty, and can move on again.
 */
KEEL_API KEEL_MUST_CHECK int keel_file_next(struct keel_file *file, struct keel_error *err);

/** Free the file, and end the servers of its image. NULL is fine. */
KEEL_API void keel_file_close(struct keel_file *file);

#endif
