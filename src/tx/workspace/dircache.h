/*
 * dircache.h - an LRU cache of open directory handles below a transaction's root.
 *
 * Every change is an *at() call on an open directory, and a tree can have more directories than a
 * process has descriptors. So a `struct dir` holds only a parent and a name, and is opened when it
 * is needed, by its path from the nearest ancestor that is open.
 *
 * DIRCACHE-1  Each time a directory is opened, its inode number and generation are checked. So
 *             nothing is ever done inside another directory that has taken its name.
 * DIRCACHE-2  At most `slot_count` handles are open, however wide or deep the tree, and the least
 *             recently used is closed first. So a handle from dircache_get() lasts through the
 *             next few calls. The caller must not close it.
 */
#ifndef TX_WORKSPACE_DIRCACHE_H
#define TX_WORKSPACE_DIRCACHE_H

#include "base/error.h"
#include "tx/store.h"

#define DIRCACHE_MIN_SLOTS 24
#define DIRCACHE_MAX_SLOTS 256

/* STORE(root, rename, ...) calls rename() on `root->store`. Any struct with that member will do. */
#define STORE(root, op, ...) ((root)->store->ops->op((root)->store, __VA_ARGS__))

/* Where a directory is now. Whoever moves it updates `parent` and `name`. */
struct dir {
	struct dir *parent; /* NULL for the root */
	const char *name;
	/* If the inode is 0, it is learned when the directory is first opened. */
	struct identity id;
	uint32_t slot; /* 1 + its index among the open ones, or 0 */
};

struct dircache {
	struct store *store;
	const struct heap *heap;
	struct dircache_slot {
		struct dir *dir;
		store_handle handle;
		uint64_t last_use;
	} slots[DIRCACHE_MAX_SLOTS];
	size_t slot_count;
	uint64_t uses;
};

/* `cache` must be zeroed. */
void dircache_init(struct dircache *cache, struct store *store, const struct heap *heap);

/* The cached handle of `dir`. KEEL_ECONFLICT if another directory has taken its name. */
MUST_CHECK int dircache_get(struct dircache *cache, struct dir *dir, store_handle *out,
			    struct keel_error *err);
/*
 * The same, but opens a new handle, which the caller closes and may use outside any lock. `dir`
 * must not be the root.
 */
MUST_CHECK int dircache_open(struct dircache *cache, struct dir *dir, store_handle *out,
			     struct keel_error *err);

/* Close `dir` if it is open. This must be called before its struct goes away. */
void dircache_close(struct dircache *cache, struct dir *dir);
/* Close every directory. Their structs must still exist. */
void dircache_close_all(struct dircache *cache);

/* The path to `dir` from its ancestor `top`, appended to `path`. NULL when out of memory. */
const char *dir_path(const struct dir *dir, const struct dir *top, struct buf *path);

#endif
