/*
 * keel/edit.h - cp, mv, rm, mkdir, ln, chmod, chown and touch, at any location, each as one
 * transaction.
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
	/* Copy, remove, change mode, change owner: take directories with all that they hold. */
	KEEL_EDIT_RECURSIVE = 1 << 0,
	/* Copy, move, link: `dest` is the new name, even if it is a directory. */
	KEEL_EDIT_ONTO = 1 << 1,
	/* Copy, move, link: `dest` must be a directory. */
	KEEL_EDIT_INTO = 1 << 2,
	/* Copy, move: leave an entry that exists as it is. */
	KEEL_EDIT_NO_CLOBBER = 1 << 3,
	/* Copy: replace a symlink, FIFO, socket or device at the new name. Link: a file too. */
	KEEL_EDIT_REPLACE = 1 << 4,
	/* Copy, hard link: a source that is a symlink stands for its target. */
	KEEL_EDIT_FOLLOW = 1 << 5,
	/* Copy: keep modes, ACLs, owners and modification times. */
	KEEL_EDIT_PRESERVE = 1 << 6,
	/* Copy: keep xattrs and hard links, those between the sources too. */
	KEEL_EDIT_PRESERVE_EXTRAS = 1 << 7,
	/* Copy: files get the options' `mode`. Make directories: those that are named do. */
	KEEL_EDIT_SET_MODE = 1 << 8,
	/* Remove, touch: a location that does not exist is passed over. */
	KEEL_EDIT_MISSING_OK = 1 << 9,
	/* Remove: take empty directories. */
	KEEL_EDIT_EMPTY_DIRECTORIES = 1 << 10,
	/* Make directories: make missing parents too, and accept a directory that exists. */
	KEEL_EDIT_PARENTS = 1 << 11,
	/* Copy: add each source, which must be a file, to the end of a file that exists. */
	KEEL_EDIT_APPEND = 1 << 12,
	/*
	 * Change mode, change owner, touch: a location that is a symlink stands for itself. Copy,
	 * move, link: so does `dest`.
	 */
	KEEL_EDIT_NO_FOLLOW = 1 << 13,
	/* Link: make symlinks, and not hard links. */
	KEEL_EDIT_SYMBOLIC = 1 << 14,
	/* Link: give each symlink the relative path from its directory to its target. */
	KEEL_EDIT_RELATIVE = 1 << 15,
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
 * A source of "-" is the bytes of standard input. A pipe is read to its end, or until the spool is
 * full, before any lock is taken. In the second case the call does not wait for a lock.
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

/**
 * Make a link to each target in the directory `dest`, or to a single one under that name.
 *
 * The target of a hard link is a location. That of a symlink is text, which is stored as it is.
 * Under KEEL_EDIT_RELATIVE it is a path: from the working directory or, in an image, from its root.
 *
 * @retval KEEL_EEXIST   A name is taken, without KEEL_EDIT_REPLACE.
 * @retval KEEL_EISDIR   A directory has the name, or is the target of a hard link.
 * @retval KEEL_ENOTSUP  The filesystem has no such links.
 */
KEEL_API KEEL_MUST_CHECK int keel_link(const char *const *targets, size_t count, const char *dest,
				       const struct keel_edit_options *options,
				       struct keel_sync_result *result, struct keel_error *err);

/*
 * The next three skip nothing. An attribute that the caller could not set, or could not set back,
 * is KEEL_EPERM.
 */

/**
 * Change modes. Symlinks keep theirs. A filesystem that stores none gives a warning.
 *
 * @param mode  as for chmod(1), such as "644" or "u+x,go-w". In an image the umask is 022.
 *
 * @retval KEEL_EINVAL  `mode` is malformed.
 * @retval KEEL_ENOENT  A location is missing.
 */
KEEL_API KEEL_MUST_CHECK int keel_change_mode(const char *const *locations, size_t count,
					      const char *mode,
					      const struct keel_edit_options *options,
					      struct keel_sync_result *result,
					      struct keel_error *err);

/**
 * Change owners. As in chown(2), all but directories lose their set-id bits and capabilities.
 *
 * @param owner  "USER", "USER:GROUP", ":GROUP", or "USER:" for the user's login group. Each is a
 *               name or else a number, and "+1000" is always a number. In an image, names are
 *               those in its own /etc/passwd and /etc/group.
 *
 * @retval KEEL_ENOENT    A location is missing, or there is no such name.
 * @retval KEEL_ECORRUPT  The name's line in the image's file cannot be used.
 * @retval KEEL_ENOTSUP   The filesystem stores no owners. An image of that kind accepts root.
 */
KEEL_API KEEL_MUST_CHECK int keel_change_owner(const char *const *locations, size_t count,
					       const char *owner,
					       const struct keel_edit_options *options,
					       struct keel_sync_result *result,
					       struct keel_error *err);

/**
 * Set modification times, and leave access times alone. A location that is missing becomes an empty
 * file, except under KEEL_EDIT_MISSING_OK or KEEL_EDIT_NO_FOLLOW.
 *
 * @param mtime  NULL for the present
 *
 * @retval KEEL_ELIMIT  The filesystem cannot hold the time.
 */
KEEL_API KEEL_MUST_CHECK int keel_touch(const char *const *locations, size_t count,
					const struct keel_time *mtime,
					const struct keel_edit_options *options,
					struct keel_sync_result *result, struct keel_error *err);

#endif
