/*
 * dir.h - stat, rename, remove and flush by (struct dir, name), without handling descriptors.
 *
 * The store wants an open handle for each directory. These functions get it from the root's
 * dircache, so each fails with KEEL_ECONFLICT if another directory has taken the place of `dir`.
 */
#ifndef TX_WORKSPACE_DIR_H
#define TX_WORKSPACE_DIR_H

#include "tx/workspace/root.h"

/* A name in a directory that need not be open. */
struct dir_dentry {
	struct dir *dir; /* NULL if this dentry is unused */
	const char *name;
};

/* Open `dir`, and give the name in the store's form. The handle is the cache's (DIRCACHE-2). */
MUST_CHECK int dir_store_dentry(struct tx_root *root, struct dir *dir, const char *name,
				struct store_dentry *out, struct keel_error *err);

/* The store's calls of the same names, on the entry `name` of `dir`. */
MUST_CHECK int dir_stat(struct tx_root *root, struct dir *dir, const char *name,
			struct keel_stat *out, struct keel_error *err);
MUST_CHECK int dir_identify(struct tx_root *root, struct dir *dir, const char *name,
			    struct keel_stat *out, struct keel_error *err);
MUST_CHECK int dir_remove(struct tx_root *root, struct dir *dir, const char *name, uint32_t kind,
			  struct keel_error *err);
MUST_CHECK int dir_rename(struct tx_root *root, struct dir *from_dir, const char *from,
			  struct dir *to_dir, const char *to, enum store_rename how,
			  struct keel_error *err);
MUST_CHECK int dir_flush(struct tx_root *root, struct dir *dir, struct keel_error *err);

/* If `stat` shows that `name` is a directory of ours without u+rwx, chmod it to add that. */
MUST_CHECK int dir_grant_access(struct tx_root *root, struct dir *dir, const char *name,
				const struct keel_stat *stat, struct keel_error *err);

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

#endif
