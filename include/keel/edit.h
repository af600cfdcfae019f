/*
 * keel/edit.h - cp, mv, rm and mkdir, at any location, each as one transaction.
 *
 * A location is a path on the host, or IMAGE[@pN|@OFFSET]:/PATH. Symlinks on the way to an
 * operand are followed, and in an image they resolve inside it; none is followed below one.
 * A change's path starts with its operand or, if a symlink was followed, with where that led.
 * A host path to be created is KEEL_EINVAL if it has a colon before any slash.
 * On the host the transaction's root is the deepest directory that holds all the changes.
 *
 * `options` and `result` may be NULL. Failures are those of keel_sync(), and KEEL_EXDEV if
 * the changes are not all on one filesystem. Under any but KEEL_EROLLBACK and KEEL_EUNKNOWN
 * nothing has changed, for any operand. After any, `result` is all zeros.
 */
#ifndef KEEL_EDIT_H
#define KEEL_EDIT_H

#include <keel/sync.h>

/* Each comment names the functions that use the flag. The others ignore it. */
enum keel_edit_flags {
	/* Copy, remove: take directories with all that they hold. */
	KEEL_EDIT_RECURSIVE = 1 << 0,
	/* Copy, move: `dest` is the new name, even if it is a directory. */
	KEEL_EDIT_ONTO = 1 << 1,
	/* Copy, move: `dest` must be a directory. */
	KEEL_EDIT_INTO = 1 << 2,
	/* Copy, move: leave an entry that exists as it is. */
	KEEL_EDIT_NO_CLOBBER = 1 << 3,
	/* Copy: replace a symlink, FIFO, socket or device at the new name. */
	KEEL_EDIT_REPLACE = 1 << 4,
	/* Copy: a source that is a symlink stands for its target. */
	KEEL_EDIT_FOLLOW = 1 << 5,
	/* Copy: keep modes, ACLs, owners and modification times. */
	KEEL_EDIT_PRESERVE = 1 << 6,
	/* Copy: keep xattrs and hard links, those between the sources too. */
	KEEL_EDIT_PRESERVE_EXTRAS = 1 << 7,
	/* Copy: files get the options' `mode`. Make directories: those that are named do. */
	KEEL_EDIT_SET_MODE = 1 << 8,
	/* Remove: a location that does not exist is no failure. */
	KEEL_EDIT_MISSING_OK = 1 << 9,
	/* Remove: take empty directories. */
	KEEL_EDIT_EMPTY_DIRECTORIES = 1 << 10,
	/* Make directories: make missing parents too, and accept a directory that exists. */
	KEEL_EDIT_PARENTS = 1 << 11,
};

struct keel_edit_options {
	uint32_t version;
	uint32_t flags; /* enum keel_edit_flags */
	uint32_t mode;
	/*
	 * May be NULL. The callbacks, limits, owner and flags mean what they do to keel_sync(),
	 * but a change's path is a whole location. KEEL_SYNC_QUICK, KEEL_SYNC_DELETE and
	 * excludes are KEEL_EINVAL. KEEL_SYNC_FORCE only lets a copy widen the permissions of
	 * an existing directory, or change its owner.
	 */
	const struct keel_sync_options *common;
};

#define KEEL_EDIT_OPTIONS_INIT \
	{                      \
		.version = 1   \
	}

/**
 * Copy each source into the directory `dest`, or a single one to that name. A source that is
 * a regular file is copied, not read as an image. Sources are read as they were before the
 * call, and may be in the image that is written. Directories merge, under the rules of
 * keel_sync() without KEEL_SYNC_DELETE.
 *
 * @retval KEEL_ENOENT  A source is missing, or the directory that is to hold the copy.
 * @retval KEEL_EISDIR  A source is a directory, without KEEL_EDIT_RECURSIVE.
 */
KEEL_API KEEL_MUST_CHECK int keel_copy(const char *const *sources, size_t count, const char *dest,
				       const struct keel_edit_options *options,
				       struct keel_sync_result *result, struct keel_error *err);

/**
 * Move each source into the directory `dest`, or a single one to that name. Copies no data.
 *
 * @retval KEEL_ENOENT     A source is missing, or the directory that is to hold it.
 * @retval KEEL_ENOTEMPTY  A directory would replace one that has entries.
 */
KEEL_API KEEL_MUST_CHECK int keel_move(const char *const *sources, size_t count, const char *dest,
				       const struct keel_edit_options *options,
				       struct keel_sync_result *result, struct keel_error *err);

/**
 * Remove entries. In an image this works without a free block or inode.
 *
 * @retval KEEL_ENOENT     One is missing, without KEEL_EDIT_MISSING_OK.
 * @retval KEEL_EISDIR     One is a directory, and no flag takes those.
 * @retval KEEL_ENOTEMPTY  One has entries, under KEEL_EDIT_EMPTY_DIRECTORIES.
 */
KEEL_API KEEL_MUST_CHECK int keel_remove(const char *const *locations, size_t count,
					 const struct keel_edit_options *options,
					 struct keel_sync_result *result, struct keel_error *err);

/**
 * Make directories, in order.
 *
 * @retval KEEL_EEXIST  A name is taken.
 * @retval KEEL_ENOENT  A parent is missing, without KEEL_EDIT_PARENTS.
 */
KEEL_API KEEL_MUST_CHECK int keel_make_directories(const char *const *locations, size_t count,
						   const struct keel_edit_options *options,
						   struct keel_sync_result *result,
						   struct keel_error *err);

#endif
