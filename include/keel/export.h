/*
 * keel/export.h - write a directory tree, on the host or in an image, as a PAX tar archive.
 *
 * Owners are numeric. Devices, hard links, holes, xattrs and nanoseconds are kept, and no
 * privilege is needed. The archive depends only on the tree: entries are in byte order of
 * their names, and carry no access or change time.
 */
#ifndef KEEL_EXPORT_H
#define KEEL_EXPORT_H

#include <keel/read.h>

struct keel_export_result {
	uint64_t entries;
	uint64_t data_bytes; /* of files, without their holes */
	uint64_t reserved[6];
};

struct keel_export_options {
	uint32_t version;
	const struct keel_browse_options *source; /* may be NULL */
	const char *replaces; /* a file that the caller will rename the archive over, or NULL */

	/* Each callback may be NULL. */
	void *context;
	keel_warning_fn *on_warning; /* a socket, or the archive itself, was left out */
	void (*on_progress)(void *context, const struct keel_export_result *so_far);
	int (*canceled)(void *context);
};

#define KEEL_EXPORT_OPTIONS_INIT \
	{                        \
		.version = 1     \
	}

/**
 * Write the tree at `location` to `fd`, which stays the caller's. A file on the host is an
 * image's root. After a failure, what was written lacks the end of an archive. As for
 * any write, a pipe without a reader raises SIGPIPE unless the caller ignores or blocks it.
 *
 * @param options  may be NULL
 * @param result   may be NULL; untouched after a failure
 *
 * @retval KEEL_ENOTSUP   libarchive, which is loaded by this call, is not installed.
 * @retval KEEL_ENOSPC    `fd` is a file, and its filesystem has no room for an image's data.
 * @retval KEEL_EPENDING  The tree needs keel_recover() first.
 * @retval KEEL_EREFUSED  `fd`, or the file that it replaces, is the image being read.
 */
KEEL_API KEEL_MUST_CHECK int keel_export(const char *location, int fd,
					 const struct keel_export_options *options,
					 struct keel_export_result *result, struct keel_error *err);

#endif
