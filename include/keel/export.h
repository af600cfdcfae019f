/*
 * keel/export.h - write a directory tree, on the host or in an image, as an archive.
 *
 * Owners are numeric, and no privilege is needed. The archive depends only on the tree: entries
 * are in byte order of their names, and carry no access or change time.
 *
 * A tar is in the PAX format, and keeps devices, hard links, holes, xattrs and nanoseconds. A cpio
 * is in the newc format, as for a Linux initramfs. It keeps devices and hard links, and its files
 * are smaller than 4 GiB. A zip has a copy for each hard link, and no devices or FIFOs. Both have
 * no xattrs, zeros for holes, and times in whole seconds from 1970 to 2106.
 */
#ifndef KEEL_EXPORT_H
#define KEEL_EXPORT_H

#include <keel/read.h>

struct keel_export_result {
	uint64_t entries;
	uint64_t data_bytes; /* of files, without their holes */
	uint64_t reserved[6];
};

enum keel_export_flags {
	/* Give every entry the options' `uid`, or their `gid`. Modes and ACLs stay as they are. */
	KEEL_EXPORT_SET_UID = 1 << 0,
	KEEL_EXPORT_SET_GID = 1 << 1,
};

struct keel_export_options {
	uint32_t version;
	const struct keel_browse_options *source; /* may be NULL */
	const char *replaces; /* a file that the caller will rename the archive over, or NULL */

	/* Each callback may be NULL. */
	void *context;
	keel_warning_fn *on_warning; /* an entry or an attribute was left out */
	void (*on_progress)(void *context, const struct keel_export_result *so_far);
	int (*canceled)(void *context);

	/* Since version 2. */

	/*
	 * "tar", "cpio" or "zip". The first two may be followed by ".gz", ".bz2", ".xz", ".zst" or
	 * ".lz4". NULL is "tar".
	 */
	const char *type;
	const char *const *excludes; /* what to leave out, as in struct keel_sync_options */
	size_t exclude_count;
	uint32_t flags; /* enum keel_export_flags */
	uint32_t uid, gid;
};

#define KEEL_EXPORT_OPTIONS_INIT \
	{                        \
		.version = 2     \
	}

/**
 * Find the `type` that a file's name asks for, such as "tar.gz" for "app.TGZ". A name with no
 * suffix of an archive or a compression gives "tar".
 *
 * @param type  receives a string in static storage; untouched after a failure
 *
 * @retval KEEL_EINVAL  The name promises what keel cannot write, as "app.7z" does.
 */
KEEL_API KEEL_MUST_CHECK int keel_export_type_of(const char *path, const char **type,
						 struct keel_error *err);

/**
 * Write the tree at `location` to `fd`, which stays the caller's. A file on the host is an
 * image's root. After a failure, what was written lacks the end of an archive, and of a
 * compressed stream. As for any write, a pipe without a reader raises SIGPIPE unless the caller
 * ignores or blocks it.
 *
 * @param options  may be NULL
 * @param result   may be NULL; untouched after a failure
 *
 * @retval KEEL_ENOTSUP   libarchive, which is loaded by this call, is not installed or lacks
 *                        the compression.
 * @retval KEEL_ELIMIT    A file is too large for the format, or a path too long.
 * @retval KEEL_ENOSPC    `fd` is a file, and its filesystem has no room for an image's archive.
 * @retval KEEL_EPENDING  The tree needs keel_recover() first.
 * @retval KEEL_EREFUSED  `fd`, or the file that it replaces, is the image being read.
 */
KEEL_API KEEL_MUST_CHECK int keel_export(const char *location, int fd,
					 const struct keel_export_options *options,
					 struct keel_export_result *result, struct keel_error *err);

#endif
