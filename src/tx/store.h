/*
 * store.h - the interface through which the transaction engine reaches a filesystem.
 *
 * It is a table of operations that resemble the *at() system calls, plus a barrier. There are three
 * implementations: a Linux directory (linux/dirstore), a volume behind a filesystem server
 * (imagestore), and the tests' crash simulator.
 *
 * The engine is correct on any store that keeps this contract through a crash:
 *
 * STORE-1  A rename is atomic, and so is an exchange. Some filesystems may leave a renamed
 *          non-directory with both names after a crash (the Weak profile of docs/transactions.md),
 *          but never with neither.
 * STORE-2  A change to a directory's entries is durable once every directory that it touches has
 *          been flushed after it. Until then, any subset of such changes may survive.
 * STORE-3  A flush makes an inode's data, size and attributes durable. Until then its data is
 *          arbitrary, and each attribute is one of the values that it was given.
 * STORE-4  Creating an entry is exclusive and atomic.
 * STORE-5  A barrier that fails says so. One that succeeds has lost nothing in the flush set.
 * STORE-6  A new symlink, FIFO, socket or device is durable, with the attributes that it was
 *          created with, once its directory entry is.
 *
 * Flushing takes two calls, so that a store can choose between many fsync() calls and one syncfs().
 * flush_dir(), flush_entry() and creating a file add an inode to the store's flush set. barrier()
 * makes the whole set durable and empties it. A store may flush a member at any time in between, so
 * the engine adds an inode only after its last change to it.
 *
 * A `name` is one valid path component. No call follows a symlink or leaves the root's mount. A
 * failure fills `err` (which may be NULL) with the cause and no path. Every call is safe from
 * several threads, except barrier() and forget().
 */
#ifndef TX_STORE_H
#define TX_STORE_H

#include "base/attrs.h"
#include "base/buf.h"
#include "base/fs_traits.h"

struct store;

/* An open directory or file. It follows its inode through renames. */
typedef int64_t store_handle;

/* Identifies an inode across a reboot. Device numbers can change then, so there is none here. */
struct identity {
	uint64_t inode;
	uint64_t generation; /* 0 if the store cannot tell */
};

static inline struct identity identity_of(const struct keel_stat *stat)
{
	return (struct identity){ stat->inode, stat->generation };
}

static inline bool identity_equal(struct identity a, struct identity b)
{
	return a.inode == b.inode &&
	       (a.generation == b.generation || !a.generation || !b.generation);
}

/* A name in an open directory. Where a call says so, a NULL name is the directory itself. */
struct store_dentry {
	store_handle dir;
	const char *name;
};

enum store_item_flags {
	/* Leave the file open in `file`, empty, and keep `attrs` for finish(). */
	STORE_ITEM_STREAM = 1 << 0,
	/* Nothing depends on this file being durable: keep it out of the flush set. */
	STORE_ITEM_SCRATCH = 1 << 1,
	/* If an owner, xattr or device is not permitted, skip it and set its bit in `lost`. */
	STORE_ITEM_LENIENT = 1 << 2,
};

enum store_loss {
	STORE_LOST_OWNER = 1 << 0, /* a non-directory then loses its set-id bits too */
	STORE_LOST_XATTR = 1 << 1,
	STORE_LOST_DEVICE = 1 << 2, /* nothing was created */
	STORE_LOST_TIME = 1 << 3, /* it is outside `fs_times`; only the engine sets this */
};

#define STORE_POLICY_BYTES 24

/*
 * A directory's project quota ID and fscrypt policy: either, both, or (all zeros) neither. Entries
 * that are created in it inherit them, and Linux refuses to rename or link into it an entry that
 * has others.
 */
struct store_domain {
	bool has_project, encrypted;
	bool can_encrypt; /* we may give the policy to a directory that does not inherit it */
	uint32_t project;
	uint32_t inode_flags; /* such as chattr's +C: inherited, but not required for a rename */
	uint8_t policy[STORE_POLICY_BYTES];
};

/* The project quota ID of one entry. */
struct store_project {
	uint32_t id;
	/* rename() can move it into a directory of any project, and it keeps its own ID */
	bool enters_any_project;
};

/*
 * An entry to create. It gets exactly `attrs`, whatever the umask. `attrs.mask` includes the mode,
 * except for a symlink. If it lacks the uid or gid, the entry gets the store's.
 */
struct store_item {
	struct store_dentry dentry;
	uint32_t kind, flags;
	uint32_t dev_major, dev_minor;
	struct span data; /* a file's contents, or a symlink's target */
	struct attrs attrs;
	/* The domain to set, if the entry would not inherit it from its directory; or NULL. */
	const struct store_domain *domain;

	/* Results. */
	uint64_t inode;
	store_handle file;
	uint32_t lost; /* enum store_loss */
};

enum store_rename {
	STORE_NOREPLACE, /* KEEL_EEXIST if `to` exists */
	STORE_EXCHANGE, /* KEEL_ENOENT unless both exist */
};

/* Why the engine wants a barrier. A store treats all alike; tests tell them apart. */
enum barrier_kind {
	BARRIER_PREPARE, /* what is staged, and the journal */
	BARRIER_WAVE, /* one wave of steps */
	BARRIER_COMMIT, /* the rename to done-ID */
	BARRIER_POST, /* one round of post-commit steps */
	BARRIER_RESUME, /* a rename to done-ID or undone-ID by a process that then died */
	BARRIER_STABILIZE, /* the state that recovery found on disk */
	BARRIER_BEGIN_UNDO, /* the rename to journal.undo */
	BARRIER_UNDO, /* one wave, undone */
	BARRIER_RESTORE, /* the old attributes */
	BARRIER_SETTLE, /* the rename to undone-ID */
	BARRIER_FORCE, /* one phase of a forced recovery */
	BARRIER_KINDS
};

enum store_right {
	STORE_MAY_OWN, /* give a file of ours the uid `id` */
	STORE_MAY_GROUP, /* give a file of ours the gid `id` */
	STORE_MAY_SETGID, /* change the mode of a file with the gid `id`, and keep its setgid bit */
	STORE_MAY_MKNOD, /* create a device */
};

/* The most that the calls between begin_atomic() and end_atomic() are likely to take. */
struct store_need {
	uint64_t bytes, blocks; /* of new space: the sum of both */
	uint64_t inodes;
	uint64_t changed_blocks; /* of those that are in use */
};

/* The free space and inodes of a store. */
struct store_usage {
	uint32_t block_bytes; /* the unit of allocation */
	uint64_t free_bytes, free_inodes;
};

/* `kind` is 0 where the store would need a stat to know. */
typedef int store_list_fn(void *context, const char *name, uint32_t kind);
typedef int store_parallel_fn(void *context, size_t index, struct keel_error *err);

struct store_ops {
	/*
	 * Open the directory at `path`, one or more components of any total length,
	 * and give its kind and identity. KEEL_ELOOP or KEEL_ENOTDIR for a symlink
	 * on the way, and KEEL_EXDEV for a mount or subvolume.
	 */
	int (*open_dir)(struct store *store, store_handle dir, const char *path, store_handle *out,
			struct keel_stat *stat, struct keel_error *err);
	/* Open a regular file; anything else is KEEL_EFILETYPE, and is not opened. */
	int (*open_file)(struct store *store, struct store_dentry dentry, bool writable,
			 store_handle *out, struct keel_error *err);
	void (*close)(struct store *store, store_handle handle);

	/*
	 * Both accept a NULL name, which means the open directory or file `dentry.dir` itself.
	 * identify() is stat() that also gives the inode's generation, which stat() may omit.
	 */
	int (*stat)(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		    struct keel_error *err);
	int (*identify)(struct store *store, struct store_dentry dentry, struct keel_stat *out,
			struct keel_error *err);
	/* Optional. When the inode was created, or a time after that; false if it cannot tell. */
	bool (*get_birth)(struct store *store, struct store_dentry dentry, struct keel_time *out);
	/* Visit every name but "." and "..", in any order. `visit` does not call the store. */
	int (*list)(struct store *store, store_handle dir, store_list_fn *visit, void *context,
		    struct keel_error *err);
	int (*readlink)(struct store *store, struct store_dentry dentry,
			char target[KEEL_TARGET_MAX + 1], struct keel_error *err);
	/* Fill the empty heap buffer `out` with a valid set. Takes a NULL name. */
	int (*get_xattrs)(struct store *store, struct store_dentry dentry, struct buf *out,
			  struct keel_error *err);
	/* `*got` is short only at the end of the file. */
	int (*read)(struct store *store, store_handle file, uint64_t offset, void *data,
		    size_t bytes, size_t *got, struct keel_error *err);
	/* As keel_reader_next_data(). */
	int (*next_data)(struct store *store, store_handle file, uint64_t offset, uint64_t *start,
			 uint64_t *end, struct keel_error *err);

	/*
	 * Create entries, and count in `*done` those before the first that failed. That one and the
	 * later ones may exist, or exist in part. An item with STORE_ITEM_STREAM is always passed
	 * alone. Regular files join the flush set; their directories do not.
	 */
	int (*create)(struct store *store, struct store_item *items, size_t count, size_t *done,
		      struct keel_error *err);
	int (*write)(struct store *store, store_handle file, uint64_t offset, struct span data,
		     struct keel_error *err);
	/*
	 * Set a streamed file's size and attributes, and add it to the flush set. It is closed even
	 * on failure.
	 */
	int (*finish)(struct store *store, struct store_item *item, uint64_t size_bytes,
		      struct keel_error *err);
	int (*link)(struct store *store, struct store_dentry from, struct store_dentry to,
		    struct keel_error *err);
	/* KEEL_ENOTSUP if the filesystem lacks that kind of rename. */
	int (*rename)(struct store *store, struct store_dentry from, struct store_dentry to,
		      enum store_rename how, struct keel_error *err);
	/* `kind` chooses between removing an empty directory and anything else. */
	int (*remove)(struct store *store, struct store_dentry dentry, uint32_t kind,
		      struct keel_error *err);
	/*
	 * Set owner, xattrs, mode and time, in that order and not atomically, if the entry is `id`;
	 * otherwise KEEL_ECONFLICT. As with chown(), a new owner clears a non-directory's set-id
	 * bits and capabilities, unless `attrs` sets them again. Part-way through, the owner may
	 * have extra read and write permission. Takes a NULL name. If `lost` is not NULL, it is
	 * used as under STORE_ITEM_LENIENT.
	 */
	int (*set_attrs)(struct store *store, struct store_dentry dentry, struct identity id,
			 const struct attrs *attrs, uint32_t *lost, struct keel_error *err);

	/* Add a directory's entries and attributes to the flush set. `dir` may then be closed. */
	int (*flush_dir)(struct store *store, store_handle dir, struct keel_error *err);
	/* Add the attributes of an entry of any kind and mode. Takes a NULL name. */
	int (*flush_entry)(struct store *store, struct store_dentry dentry, struct keel_error *err);
	/*
	 * Make the flush set durable. Never retries. KEEL_ENOTSUP if directories cannot be flushed
	 * at all.
	 */
	int (*barrier)(struct store *store, enum barrier_kind kind, struct keel_error *err);
	/* Empty the flush set without making it durable, and drop any error that it holds. */
	void (*forget)(struct store *store);

	/* These predict whether a call would be permitted, and write nothing. */
	bool (*may)(struct store *store, enum store_right right, uint32_t id);
	bool (*may_set_xattr)(struct store *store, uint32_t kind, const char *name);
	/* KEEL_OK if we may add and remove entries in this directory. Takes a NULL name. */
	int (*check_writable)(struct store *store, struct store_dentry dentry,
			      struct keel_error *err);
	/* As keel_tx_space(). */
	int (*space)(struct store *store, uint64_t *free_bytes, struct keel_error *err);
	/* Optional, for a store that holds a whole volume, so that nobody else uses its space. */
	int (*usage)(struct store *store, struct store_usage *out, struct keel_error *err);

	/*
	 * Optional, but a store with get_domain() must have all three. get_domain() is KEEL_EACCES
	 * for an encrypted directory whose key is not loaded. get_project() is false if it cannot
	 * tell; `stat` describes the entry. drop_project() clears the project of a directory of
	 * ours, which then accepts entries of any project.
	 */
	int (*get_domain)(struct store *store, store_handle dir, struct store_domain *out,
			  struct keel_error *err);
	bool (*get_project)(struct store *store, struct store_dentry dentry,
			    const struct keel_stat *stat, struct store_project *out);
	int (*drop_project)(struct store *store, store_handle dir, struct keel_error *err);
	/*
	 * Optional. KEEL_EXDEV if the caller's sandbox would not let an entry move into the
	 * directory at `to` from the one that holds the directory `sample`. Writes nothing.
	 */
	int (*check_sandbox)(struct store *store, struct store_dentry sample, store_handle to,
			     struct keel_error *err);
	/*
	 * Optional, for a store whose calls gain from running side by side. Call `fn` for each
	 * index below `count`, in any order and on any thread. The result is that of the lowest
	 * that failed, which goes in `*done`. Those above it may have been tried.
	 */
	int (*parallel_for)(struct store *store, size_t count, store_parallel_fn *fn, void *context,
			    size_t *done, struct keel_error *err);
	/*
	 * Optional, all three, for a store on which a crash keeps the calls up to some point and
	 * none after. Its barriers need do nothing. That point is never between begin_atomic() and
	 * end_atomic(), so that even before recovery nobody sees half of a change. flush_all()
	 * makes everything durable, and gives KEEL_EUNKNOWN if it may have done so although it
	 * failed.
	 */
	int (*begin_atomic)(struct store *store, struct store_need need, struct keel_error *err);
	void (*end_atomic)(struct store *store);
	int (*flush_all)(struct store *store, struct keel_error *err);
	/*
	 * Optional. Called when only close() and release() will follow, so that a store that holds
	 * a whole volume can mark it clean.
	 */
	int (*conclude)(struct store *store, struct keel_error *err);
	/* Unlock and free. Unless `committed`, remove any directories made to reach the root. */
	void (*release)(struct store *store, bool committed);
};

/* An implementation embeds this, and passes it to the engine with the root locked. */
struct store {
	const struct store_ops *ops;
	store_handle root;
	const char *filesystem; /* such as "ext4" */
	enum keel_guarantee guarantee;
	uint32_t assumed; /* enum keel_assumption */
	struct keel_error refusal; /* if `code` is set: why only a dry run could open the store */
	struct fs_traits traits;
	uint32_t uid, gid, umask; /* of the caller */
	uint32_t cacheable_handles; /* how many the engine may keep open only to save time */
	/* More names than this cannot fit, so a listing that long is corrupt. 0 for no limit. */
	uint64_t most_names;
	bool privileged; /* neither permission bits nor ownership bind the caller */
	bool root_is_new; /* opening the store made it, or would have but for a dry run */
	bool has_snapshots; /* what is removed should be erased, but may stay in one of these */
	/* The caller is in a user namespace, so its privilege does not cover unmapped IDs. */
	bool namespaced;
	bool is_overlayfs; /* renaming an existing directory may fail with KEEL_EXDEV */
	bool sets_projects; /* the caller may change the project of its own entries */
	/* On XFS, RENAME_EXCHANGE checks only the project ID of the directory of `to`. */
	bool exchange_checks_one_project;
	/*
	 * Under fakeroot(1), stat() gives false owners, and KEEL_STAT_FOREIGN marks the entries
	 * that really belong to another user.
	 */
	bool fakeroot;
	/* For a reproducible build: no call gives an entry a later time, and local time is UTC. */
	bool has_epoch;
	int64_t epoch;
};

/* How Linux shows an ID that a user namespace does not map. */
#define STORE_OVERFLOW_ID 65534

/* Whether the caller has an owner's rights over the entry, privilege aside. */
static inline bool store_owns(const struct store *store, const struct keel_stat *stat)
{
	return store->fakeroot ? !(stat->flags & KEEL_STAT_FOREIGN) : stat->uid == store->uid;
}

#endif
