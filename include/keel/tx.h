/*
 * keel/tx.h - transactions on a directory tree: all of their changes take effect, or none do,
 * even across a crash. Also recovery, which finishes or undoes an interrupted one.
 *
 *	keel_tx_begin()     locks the root, and recovers any interrupted transaction
 *	keel_tx_write()...  stage changes in ROOT/.keel; the tree is not touched
 *	keel_tx_commit()    renames them into place, durably
 *	keel_tx_free()      unlocks; without a commit, discards everything
 *
 * Paths are relative to the root. Empty components and "." are ignored, so ""
 * names the root. An absolute path, "..", or a component called ".keel" is
 * KEEL_EINVAL. No symlink is followed (KEEL_ELOOP), and no mount is crossed
 * (KEEL_EXDEV). A missing entry or parent is KEEL_ENOENT, and a parent of another
 * kind KEEL_ENOTDIR. Every call sees the effect of the calls before it. The path
 * in an error is relative too.
 *
 * A call that is refused for its arguments or for what is at the path changes
 * nothing, and the transaction goes on. If staging itself fails (a full disk,
 * an I/O error, no memory) the transaction is spoiled: every later call fails
 * the same way, and the tree stays as it was.
 *
 * Any number of threads may call into one transaction, except during commit
 * and free. An entry that one is still creating or streaming is KEEL_EBUSY to
 * the others. No argument is kept after a call returns, apart from callbacks.
 */
#ifndef KEEL_TX_H
#define KEEL_TX_H

#include <keel/types.h>

struct keel_tx;
struct keel_writer;
struct keel_reader;

enum keel_tx_flags {
	/* Work on network and FUSE mounts, whose crash behaviour is unknown. */
	KEEL_TX_ALLOW_UNTESTED_FS = 1 << 0,
	/* Create a missing root, and remove it again unless the commit succeeds. */
	KEEL_TX_CREATE_ROOT = 1 << 1,
	/* Skip and count owners, devices, xattrs and times that cannot be set; do not fail. */
	KEEL_TX_SKIP_FORBIDDEN = 1 << 2,
	/* Refuse a filesystem that cannot keep the guarantee through a power cut. */
	KEEL_TX_REQUIRE_POWER_SAFE = 1 << 3,
	/*
	 * Check calls and commit, but write nothing, even to recover. New files cannot be read.
	 * A caller who may not write to the root gets that refusal from the commit alone.
	 */
	KEEL_TX_DRY_RUN = 1 << 4,
	/* For keel_recover() alone: go on where it would stop with KEEL_ERECOVER. */
	KEEL_TX_FORCE_RECOVERY = 1 << 5,
};

struct keel_tx_options {
	uint32_t version;
	uint32_t flags; /* enum keel_tx_flags */
	int64_t lock_timeout_ms; /* 0 waits for ever; negative does not wait */
	void *context; /* for the callbacks, each of which may be NULL */
	keel_warning_fn *on_warning;
	/* Called once before waiting for a lock; `path` is the directory that is locked. */
	void (*on_wait)(void *context, const char *path);
	/* Polled while waiting, and up to the commit point. Nonzero gives KEEL_ECANCELED. */
	int (*canceled)(void *context);
	/* The most threads for files; 0 is one per core, up to 4. More may wait on a flush. */
	uint32_t jobs;
};

#define KEEL_TX_OPTIONS_INIT \
	{                    \
		.version = 1 \
	}

enum keel_attr_mask {
	KEEL_ATTR_MODE = 1 << 0,
	KEEL_ATTR_UID = 1 << 1,
	KEEL_ATTR_GID = 1 << 2,
	KEEL_ATTR_MTIME = 1 << 3,
	/* Exactly these xattrs. An ACL or SELinux label that they do not name stays. */
	KEEL_ATTR_XATTRS = 1 << 4,
	/* With KEEL_ATTR_XATTRS: an ACL that they do not name goes. */
	KEEL_ATTR_ACL = 1 << 5,
	/* A new entry starts from the 0777 bits of `mode`, as in open(2). An old one ignores it. */
	KEEL_ATTR_NEW_MODE = 1 << 6,
	/* With KEEL_ATTR_XATTRS: an xattr that they do not name stays, but see KEEL_ATTR_ACL. */
	KEEL_ATTR_KEEP_XATTRS = 1 << 7,
	/* Clear what a new owner would, even if the owner stays, as chown(2) does. */
	KEEL_ATTR_DROP_PRIVILEGES = 1 << 8,
};

/*
 * Fields outside `mask` are left alone on an existing entry, and taken from the
 * old file when one is replaced (set-id bits and capabilities too, but not the
 * time). On a new entry they are what creating it in place would give: the
 * umask, or the directory's default ACL, label and group. A group that the caller
 * is not in is forbidden, unless the root is setgid with it. NULL is an empty mask.
 */
struct keel_attrs {
	uint32_t mask; /* enum keel_attr_mask */
	uint32_t mode, uid, gid;
	struct keel_time mtime;
	const struct keel_xattr *xattrs;
	size_t xattr_count;
};

/* One entry for keel_tx_put(). */
struct keel_put {
	const char *path;
	uint32_t kind; /* enum keel_kind */
	uint32_t dev_major, dev_minor;
	const void *data; /* a file's contents, or a symlink's target without a NUL */
	size_t data_bytes;
	struct keel_attrs attrs;
};

/* One file for keel_tx_get(). */
struct keel_get {
	const char *path;
	void *data; /* the caller's, with room for `bytes` */
	size_t bytes;
	size_t got; /* the result: short only at the end of the file */
};

/* What a commit survives. */
enum keel_guarantee {
	KEEL_GUARANTEE_POWER_CUT = 1, /* kills and power cuts */
	KEEL_GUARANTEE_KILL = 2, /* kills only: the filesystem has no journal, or never syncs */
	KEEL_GUARANTEE_VOLATILE = 3, /* kills; the filesystem is in memory, and a reboot loses it */
	KEEL_GUARANTEE_UNTESTED = 4, /* a network or FUSE mount */
	KEEL_GUARANTEE_ERRORS = 5, /* never reported */
	KEEL_GUARANTEE_READ_ONLY = 6, /* an image that keel cannot write to */
};

/* Conditions of KEEL_GUARANTEE_POWER_CUT that keel could not check, as in a container. */
enum keel_assumption {
	KEEL_ASSUMED_JOURNAL = 1 << 0, /* the ext filesystem has a journal */
	KEEL_ASSUMED_FLUSHES = 1 << 1, /* no mount option, such as nobarrier, skips flushes */
	KEEL_ASSUMED_UPPER_LAYER = 1 << 2, /* the overlay's upper layer survives power cuts */
};

/* Entries that lost something under KEEL_TX_SKIP_FORBIDDEN. */
struct keel_skipped {
	uint64_t owners, devices, xattrs;
	uint64_t times; /* outside the filesystem's range, and so stored as the nearest in it */
	uint64_t reserved[2];
};

/**
 * Lock `root`, recover it, and start a transaction. The caller ends `*out` with
 * keel_tx_free(). After a failure it is NULL, and the root is not locked.
 *
 * @retval KEEL_EBUSY        The lock was not free within the timeout.
 * @retval KEEL_EPENDING     A directory above the root needs keel_recover() first.
 * @retval KEEL_ERECOVER     The root holds something that recovery cannot settle.
 * @retval KEEL_EFILESYSTEM  The filesystem is refused. The first call that stages
 *                           something probes it further, and may say so too.
 * @retval KEEL_EPLATFORM    This build cannot write to directories.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_begin(const char *root, const struct keel_tx_options *options,
					   struct keel_tx **out, struct keel_error *err);

/**
 * Apply all of a transaction's changes, or none of them. Other processes can
 * see a mix of old and new entries while this runs.
 *
 * Whatever the result, the only calls left on `tx` are keel_tx_skipped() and
 * keel_tx_free(). Under any status but the last two, failure leaves the old tree.
 *
 * @retval KEEL_OK         The new tree is in place and durable.
 * @retval KEEL_ECONFLICT  A path changed under us.
 * @retval KEEL_EBUSY      A writer is still open.
 * @retval KEEL_EROLLBACK  A step failed, and so did undoing it. Call keel_recover().
 * @retval KEEL_EUNKNOWN   It may have committed. keel_recover() says which.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_commit(struct keel_tx *tx, struct keel_error *err);

/** Discard what was not committed, and unlock. Close readers and writers first. NULL is fine. */
KEEL_API void keel_tx_free(struct keel_tx *tx);

/** What has been skipped so far. The count is final after the commit. */
KEEL_API void keel_tx_skipped(struct keel_tx *tx, struct keel_skipped *out);

/**
 * The room left on the root's filesystem; UINT64_MAX if it has no fixed size. A failure does
 * not spoil the transaction.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_space(struct keel_tx *tx, uint64_t *free_bytes,
					   struct keel_error *err);

/*
 * Creating. The parent must exist (KEEL_ENOENT). A file replaces a file, always
 * by a new inode; it replaces nothing else (KEEL_EISDIR, KEEL_EFILETYPE). Other
 * kinds replace nothing (KEEL_EEXIST): remove the old entry first. A path that
 * holds a non-directory before and a new one after is never seen missing, where
 * the filesystem can exchange two names.
 */

/**
 * Create entries in order, as one batch. Those before a refused one remain.
 *
 * @retval KEEL_EINVAL  An entry's kind is unknown, or cannot have its data.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_put(struct keel_tx *tx, const struct keel_put *entries,
					 size_t count, struct keel_error *err);

/** Create or replace a file with a copy of `data`. Fails as keel_tx_put() does. */
KEEL_API KEEL_MUST_CHECK int keel_tx_write(struct keel_tx *tx, const char *path, const void *data,
					   size_t bytes, const struct keel_attrs *attrs,
					   struct keel_error *err);

/**
 * Write what is left to read from `fd`, which stays the caller's. Holes are kept. A read error
 * spoils `tx`.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_write_fd(struct keel_tx *tx, const char *path, int fd,
					      const struct keel_attrs *attrs,
					      struct keel_error *err);

/** Create an empty directory. Fails as keel_tx_put() does. */
KEEL_API KEEL_MUST_CHECK int keel_tx_mkdir(struct keel_tx *tx, const char *path,
					   const struct keel_attrs *attrs, struct keel_error *err);

/**
 * Create a symlink. Its target is stored as it is, and need not exist.
 *
 * @retval KEEL_EINVAL        The target is empty.
 * @retval KEEL_ENAMETOOLONG  It is longer than KEEL_TARGET_MAX.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_symlink(struct keel_tx *tx, const char *path,
					     const char *target, const struct keel_attrs *attrs,
					     struct keel_error *err);

/**
 * Create a FIFO, socket or device. A skipped device is KEEL_OK, and leaves the path empty.
 *
 * @retval KEEL_EINVAL  `kind` is none of those.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_mknod(struct keel_tx *tx, const char *path, uint32_t kind,
					   uint32_t dev_major, uint32_t dev_minor,
					   const struct keel_attrs *attrs, struct keel_error *err);

/**
 * Give the entry at `existing` the further name `path`.
 *
 * @retval KEEL_EISDIR  It is a directory.
 * @retval KEEL_EEXIST  `path` is taken.
 * @retval KEEL_EXDEV   Its directory has another project ID or encryption policy.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_link(struct keel_tx *tx, const char *existing,
					  const char *path, struct keel_error *err);

/**
 * Start a streamed file. End `*out` with keel_writer_finish() or keel_writer_abandon().
 * It fails as keel_tx_write() does, and `*out` is then NULL.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_open_writer(struct keel_tx *tx, const char *path,
						 const struct keel_attrs *attrs,
						 struct keel_writer **out, struct keel_error *err);

/**
 * Write at `offset`, from any thread. Ranges that nobody writes become holes. A failure, such
 * as KEEL_ENOSPC, spoils the transaction; the writer must still be ended.
 */
KEEL_API KEEL_MUST_CHECK int keel_writer_write(struct keel_writer *writer, uint64_t offset,
					       const void *data, size_t bytes,
					       struct keel_error *err);

/**
 * End the file at `size_bytes`, and free the writer whatever the result. A failure spoils the
 * transaction.
 */
KEEL_API KEEL_MUST_CHECK int keel_writer_finish(struct keel_writer *writer, uint64_t size_bytes,
						struct keel_error *err);

/** Free the writer and spoil its transaction, as the file is incomplete. NULL is fine. */
KEEL_API void keel_writer_abandon(struct keel_writer *writer);

/*
 * Moving, removing and changing. If someone else deletes an entry that is to be removed, the
 * commit goes on, unless the transaction has read that file.
 */

/**
 * Move an entry, in constant time.
 *
 * @retval KEEL_EEXIST  `to` is taken: nothing is overwritten.
 * @retval KEEL_EINVAL  A directory would move into itself.
 * @retval KEEL_EXDEV   The new directory has another project ID or encryption policy.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_rename(struct keel_tx *tx, const char *from, const char *to,
					    struct keel_error *err);

/** Remove a non-directory, or an empty directory (KEEL_ENOTEMPTY). */
KEEL_API KEEL_MUST_CHECK int keel_tx_remove(struct keel_tx *tx, const char *path,
					    struct keel_error *err);

/** Remove an entry, which must exist (KEEL_ENOENT), and all below it. */
KEEL_API KEEL_MUST_CHECK int keel_tx_remove_all(struct keel_tx *tx, const char *path,
						struct keel_error *err);

/**
 * keel_tx_remove_all() for a directory in which other programs make and delete files. A missing
 * entry or parent is KEEL_OK. If someone puts another entry at `path` before the commit, theirs
 * stays and the commit goes on; after the other two calls, that is KEEL_ECONFLICT.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_prune(struct keel_tx *tx, const char *path,
					   struct keel_error *err);

/**
 * Change an entry's attributes, under all of its names. A new owner without a
 * new mode or new xattrs clears a file's set-id bits and capabilities, as in
 * chown(2). `changed`, unless NULL, receives the mask of what really differs.
 *
 * @retval KEEL_EPERM  The caller could not make the change, or could not undo it.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_set_attrs(struct keel_tx *tx, const char *path,
					       const struct keel_attrs *attrs, uint32_t *changed,
					       struct keel_error *err);

/* Reading. No failure here spoils the transaction, and callbacks may call into it. */

/** Describe an entry. `links` is as on disk: it counts staged names, and ignores removals. */
KEEL_API KEEL_MUST_CHECK int keel_tx_stat(struct keel_tx *tx, const char *path,
					  struct keel_stat *out, struct keel_error *err);

/**
 * Visit a directory's entries in byte order of their names, ".keel" left out. A failure ends
 * the listing where it is.
 *
 * @retval KEEL_ENOTDIR  The entry is of another kind.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_list(struct keel_tx *tx, const char *path,
					  keel_entry_fn *visit, void *context,
					  struct keel_error *err);

/** Visit an entry's xattrs in byte order of their names, until the visitor fails. */
KEEL_API KEEL_MUST_CHECK int keel_tx_xattrs(struct keel_tx *tx, const char *path,
					    keel_xattr_fn *visit, void *context,
					    struct keel_error *err);

/** Copy a symlink's target, with a NUL, to `target`. Another kind of entry is KEEL_EFILETYPE. */
KEEL_API KEEL_MUST_CHECK int keel_tx_readlink(struct keel_tx *tx, const char *path,
					      char target[KEEL_TARGET_MAX + 1],
					      struct keel_error *err);

enum keel_read_flags {
	/* Commit even if the file changes after this. Otherwise that is KEEL_ECONFLICT. */
	KEEL_READ_UNWATCHED = 1 << 0,
};

/**
 * Open a regular file. The caller ends `*out` with keel_reader_close().
 * After a failure it is NULL.
 *
 * @retval KEEL_EISDIR     It is a directory.
 * @retval KEEL_EFILETYPE  It is of another kind.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_open_reader(struct keel_tx *tx, const char *path,
						 uint32_t flags, struct keel_reader **out,
						 struct keel_error *err);

/**
 * Read at `offset`, from any thread. `*got` is short only at the end of the file. After a
 * failure, such as KEEL_EIO, the reader is still open.
 */
KEEL_API KEEL_MUST_CHECK int keel_reader_read(struct keel_reader *reader, uint64_t offset,
					      void *data, size_t bytes, size_t *got,
					      struct keel_error *err);

/**
 * Find the next range at or after `offset` that holds data. `*start == *end` if there is none.
 * Fails as keel_reader_read() does.
 */
KEEL_API KEEL_MUST_CHECK int keel_reader_next_data(struct keel_reader *reader, uint64_t offset,
						   uint64_t *start, uint64_t *end,
						   struct keel_error *err);

/** Free the reader. A watched file stays watched. NULL is fine. */
KEEL_API void keel_reader_close(struct keel_reader *reader);

/** Open, read and close in one call, which fails as those do. The file is watched. */
KEEL_API KEEL_MUST_CHECK int keel_tx_read(struct keel_tx *tx, const char *path, uint64_t offset,
					  void *data, size_t bytes, size_t *got,
					  struct keel_error *err);

/**
 * keel_tx_read() from the start of each file, as one batch, which is faster. Other threads' calls
 * may have to wait for it. After a failure, which names the first file that cannot be read, no
 * `data` or `got` means anything, and any of the files may be watched.
 */
KEEL_API KEEL_MUST_CHECK int keel_tx_get(struct keel_tx *tx, struct keel_get *files, size_t count,
					 struct keel_error *err);

/* Recovery. */

enum keel_action {
	KEEL_ACTION_CLEAN_UP = 1, /* delete what a rollback or a probe left */
	KEEL_ACTION_DISCARD = 2, /* nothing had moved: the old tree stays */
	KEEL_ACTION_ROLL_BACK = 3, /* put the old tree back */
	KEEL_ACTION_FINISH = 4, /* it had committed: the new tree stays */
	KEEL_ACTION_STOP = 5, /* recovery cannot decide, and will change nothing */

	/* Under KEEL_TX_FORCE_RECOVERY, in place of a stop. */
	KEEL_ACTION_SALVAGE = 6, /* put back what is left of the old tree */
	KEEL_ACTION_SET_ASIDE = 7, /* it cannot be interpreted: move it away, and leave the tree */

	/* For the log of an image's volume that has no journal. */
	KEEL_ACTION_REPLAY_LOG = 8, /* finish its last commit, and remove it */
	KEEL_ACTION_DROP_LOG = 9, /* another program has written since: leave the volume as it is */

	/* For a GPT that was being grown. */
	KEEL_ACTION_FINISH_RESIZE = 10, /* give the partition its new size */
	KEEL_ACTION_DROP_RESIZE = 11, /* keep the sizes: it had not begun, or was overtaken */

	/* For an image's volume that has nothing else pending. Any other recovery does this too. */
	KEEL_ACTION_ERASE = 12, /* erase what an interrupted write left in its free space */
};

enum keel_difference_kind {
	KEEL_DIFFERENCE_MISSING = 1, /* an old entry that someone else has deleted or moved */
	KEEL_DIFFERENCE_FOREIGN = 2, /* an entry that someone else has made or written to */
	KEEL_DIFFERENCE_ATTRS = 3, /* it keeps an owner, mode or xattrs that someone else set */
	KEEL_DIFFERENCE_ORPHAN = 4, /* an old entry whose directory is missing */
	KEEL_DIFFERENCE_DUPLICATE = 5, /* a second name of an entry that the transaction moved */
	KEEL_DIFFERENCE_EARLIER = 6, /* set aside by a forced recovery that was interrupted */
	KEEL_DIFFERENCE_UNREADABLE = 7, /* what KEEL_ACTION_SET_ASIDE is about */
	KEEL_DIFFERENCE_LAST_LINK = 8, /* a new name of an old file whose others were deleted */
};

/* One way in which a forced recovery's result is not the old tree. Paths are below the root. */
struct keel_difference {
	const char *path;
	const char *saved_as; /* where it was set aside, or NULL */
	uint32_t kind; /* enum keel_difference_kind */
	uint64_t reserved[2];
};

/* One entry in a root's ".keel", or a volume's log, and what recovery does about it. */
struct keel_pending {
	const char *name;
	uint32_t action; /* enum keel_action */
	uint64_t steps, steps_applied; /* renames planned and found done, before a commit */
	const struct keel_error *reason; /* for KEEL_ACTION_STOP and _SET_ASIDE; otherwise NULL */
	const struct keel_difference *differences; /* for KEEL_ACTION_SALVAGE and _SET_ASIDE */
	size_t difference_count;
};

typedef void keel_pending_fn(void *context, const struct keel_pending *pending);

struct keel_root_info {
	char filesystem[32]; /* such as "ext4" */
	uint32_t guarantee; /* enum keel_guarantee */
	uint32_t busy; /* a writer holds the lock, so nothing pending was examined */
	uint64_t assumed; /* enum keel_assumption; 0 if all that the guarantee needs was seen */
	uint64_t reserved[3];
};

/**
 * Lock `root` and settle whatever a crash interrupted. `report`, unless NULL, is
 * called with options->context for each thing settled. Safe to interrupt and repeat.
 * Under KEEL_TX_DRY_RUN it reports and fails in the same way, and changes nothing.
 *
 * KEEL_TX_FORCE_RECOVERY gets past other people's changes. It restores all of the old tree that
 * still exists, and deletes only what the transaction wrote. What is in the way or has no place
 * goes to a new directory ".keel-saved-ID" in the root, which is then the caller's to delete.
 * It still stops at a ".keel" that is a mount point or another user's directory.
 *
 * @retval KEEL_OK         The tree is exactly the old or the new one, or as `report` was told.
 * @retval KEEL_EBUSY      The lock was not free within the timeout. Nothing was changed.
 * @retval KEEL_ERECOVER   What is there cannot be interpreted. Nothing was changed.
 * @retval KEEL_EROLLBACK  Settling it failed part-way. Remove the cause and call again.
 */
KEEL_API KEEL_MUST_CHECK int keel_recover(const char *root, const struct keel_tx_options *options,
					  keel_pending_fn *report, struct keel_error *err);

/**
 * Report what keel_recover() would do. Changes nothing, and waits for no lock.
 * A state that recovery would refuse is KEEL_OK with a KEEL_ACTION_STOP.
 * `report` and `out` may be NULL. A missing root is KEEL_ENOENT.
 */
KEEL_API KEEL_MUST_CHECK int keel_inspect(const char *root, const struct keel_tx_options *options,
					  keel_pending_fn *report, struct keel_root_info *out,
					  struct keel_error *err);

#endif
