/*
 * root.h - a locked root, and the way to the directories below it.
 *
 * ROOT-1  A directory is reached from an open ancestor and checked against its identity, so nothing
 *         is ever done inside a look-alike.
 * ROOT-2  At most `open_room` are open, however wide or deep the tree, and the least recently used
 *         is closed first. So a handle from dir_get() lasts through the next few calls. It is not
 *         the caller's.
 */
#ifndef TX_WORKSPACE_ROOT_H
#define TX_WORKSPACE_ROOT_H

#include "base/error.h"
#include "base/runtime.h"
#include "tx/store.h"

#define TX_ROOT_LEAST_OPEN 24
#define TX_ROOT_MOST_OPEN 256

/* STORE(site, rename, ...) calls the store's rename(). */
#define STORE(site, op, ...) ((site)->store->ops->op((site)->store, __VA_ARGS__))

/* Where a directory is now. Whoever moves it updates `parent` and `name`. */
struct dir {
	struct dir *parent; /* NULL for the root */
	const char *name;
	struct identity id; /* inode 0: whatever is there when it is first opened */
	uint32_t slot; /* 1 + its index among the open ones, or 0 */
};

struct tx_root {
	const struct runtime *rt;
	const struct heap *heap;
	struct store *store;
	struct keel_tx_options options;

	/*
	 * The group of a setgid root that the caller is not in. No chown() would give it to a new
	 * entry, so the workspace stays setgid, and what is staged there inherits it.
	 */
	bool lends_group;
	uint32_t lent_gid;

	const struct store_domain *journal_domain; /* DOMAIN-4 of tx/stage/domain.h; or NULL */

	struct dir root, private;
	struct open_dir {
		struct dir *dir;
		store_handle handle;
		uint64_t last_use;
	} open[TX_ROOT_MOST_OPEN];
	size_t open_room;
	uint64_t uses;
};

MUST_CHECK int tx_root_init(struct tx_root *site, const struct runtime *rt, struct store *store,
			    const struct keel_tx_options *options, struct keel_error *err);

static inline bool tx_root_lends(const struct tx_root *site, uint32_t gid)
{
	return site->lends_group && gid == site->lent_gid;
}

static inline bool tx_root_is_dry(const struct tx_root *site)
{
	return site->options.flags & KEEL_TX_DRY_RUN;
}

/* Close every directory. Their structs must still exist. */
void tx_root_close_dirs(struct tx_root *site);

/* KEEL_EFILESYSTEM unless the options accept the store's guarantee. */
MUST_CHECK int tx_root_check_guarantee(const struct tx_root *site, struct keel_error *err);
/* Say in one line what a filesystem without a journal gives up. */
void tx_root_warn_of_guarantee(const struct tx_root *site);

MUST_CHECK int tx_root_check_canceled(const struct tx_root *site, struct keel_error *err);
void tx_root_warn(const struct tx_root *site, const struct keel_error *warning);

/* The end of a commit or recovery that succeeded. A lesser failure is a warning. */
MUST_CHECK int tx_root_conclude(struct tx_root *site, struct keel_error *err);

/* Empty the store's flush set, when its members no longer matter. */
static inline void tx_root_forget(struct tx_root *site)
{
	site->store->ops->forget(site->store);
}

/*
 * Whether `stat` is of the inode with this kind and identity. A node that fakeroot made is an
 * empty file once its session has ended; the generation proves that it is still the same inode.
 */
bool stat_is_inode(const struct keel_stat *stat, uint32_t kind, struct identity id);

/* Identify what is at `place`. KEEL_ECONFLICT unless it has this kind and identity. */
MUST_CHECK int tx_root_expect(struct tx_root *site, struct store_dentry dentry, uint32_t kind,
			      struct identity id, struct keel_stat *out, struct keel_error *err);

/* What someone else may do to an entry before the commit removes it, without a conflict. */
enum tolerance {
	TOLERATE_NOTHING,
	TOLERATE_DELETION,
	TOLERATE_REPLACEMENT, /* and deletion */
};

/* The entry was just missed at `place`. Whether it has left in a way that is tolerated. */
bool tx_root_has_lost(struct tx_root *site, struct store_dentry dentry, uint32_t kind,
		      struct identity id, enum tolerance tolerance);

/* These fail with KEEL_ECONFLICT if another directory has taken this one's place. */
MUST_CHECK int dir_get(struct tx_root *site, struct dir *dir, store_handle *out,
		       struct keel_error *err);
MUST_CHECK int dir_place(struct tx_root *site, struct dir *dir, const char *name,
			 struct store_dentry *out, struct keel_error *err);
/* A handle that the caller owns and closes, and so may use outside any lock. Not for the root. */
MUST_CHECK int dir_open(struct tx_root *site, struct dir *dir, store_handle *out,
			struct keel_error *err);

/* The store's calls of the same names, on the entry `name` of `dir`. */
MUST_CHECK int dir_stat(struct tx_root *site, struct dir *dir, const char *name,
			struct keel_stat *out, struct keel_error *err);
MUST_CHECK int dir_identify(struct tx_root *site, struct dir *dir, const char *name,
			    struct keel_stat *out, struct keel_error *err);
MUST_CHECK int dir_remove(struct tx_root *site, struct dir *dir, const char *name, uint32_t kind,
			  struct keel_error *err);
MUST_CHECK int dir_rename(struct tx_root *site, struct dir *from_dir, const char *from,
			  struct dir *to_dir, const char *to, enum store_rename how,
			  struct keel_error *err);
MUST_CHECK int dir_flush(struct tx_root *site, struct dir *dir, struct keel_error *err);

/* If `stat` says that `name` is a directory of ours that denies us, give its owner full access. */
MUST_CHECK int dir_open_up(struct tx_root *site, struct dir *dir, const char *name,
			   const struct keel_stat *stat, struct keel_error *err);

/* The path to `dir` from its ancestor `top`, appended to `path`. NULL when out of memory. */
const char *dir_path(const struct dir *dir, const struct dir *top, struct buf *path);

/* Close it if it is open, as is due before its struct goes away. */
void dir_drop(struct tx_root *site, struct dir *dir);

/* Set the error's path to `name` in `dir`, or to `dir` if `name` is NULL. */
void dir_name_in_error(const struct dir *dir, const char *name, struct keel_error *err);

/* If `rc` is a failure and names no path yet, name this one. Returns `rc`. */
static inline int dir_error_path(const struct dir *dir, const char *name, int rc,
				 struct keel_error *err)
{
	if (rc < 0 && err && !err->path[0])
		dir_name_in_error(dir, name, err);
	return rc;
}

/* Whether a failure means only that the thing looked for is not where it was. */
static inline bool status_is_absence(int rc)
{
	return rc == KEEL_ENOENT || rc == KEEL_ENOTDIR || rc == KEEL_ELOOP || rc == KEEL_EXDEV ||
	       rc == KEEL_ECONFLICT;
}

/* The same, but not for a mount that hides it. */
static inline bool status_is_gone(int rc)
{
	return status_is_absence(rc) && rc != KEEL_EXDEV;
}

/* Whether looking for an entry, or for its directory, has failed in a way that is tolerated. */
static inline bool status_is_tolerated(int rc, enum tolerance tolerance)
{
	return tolerance == TOLERATE_REPLACEMENT ? status_is_gone(rc)
						 : tolerance && rc == KEEL_ENOENT;
}

#define FAIL_STALE(err) FAIL(err, KEEL_ECONFLICT, "someone else changed it after it was read")
#define FAIL_CONFLICT(err) FAIL(err, KEEL_ECONFLICT, "someone else changed it meanwhile")

static inline int absence_is_conflict(int rc, struct keel_error *err)
{
	return status_is_absence(rc) ? FAIL_CONFLICT(err) : rc;
}

#endif
