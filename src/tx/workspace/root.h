/*
 * root.h - the state that every part of the engine shares: the store, the options and the open
 * directories of one locked root.
 *
 * A transaction has one struct tx_root, and so has a recovery. It also carries the caller's
 * callbacks for warnings and cancellation.
 */
#ifndef TX_WORKSPACE_ROOT_H
#define TX_WORKSPACE_ROOT_H

#include "base/error.h"
#include "base/runtime.h"
#include "tx/workspace/conflict.h"
#include "tx/workspace/dircache.h"

struct tx_root {
	const struct runtime *rt;
	const struct heap *heap;
	struct store *store;
	struct keel_tx_options options;

	/*
	 * Set if the root is setgid and the caller is not in its group, `inherited_gid`. The caller
	 * cannot chown() a new entry to that group, so the workspace stays setgid, and staged
	 * entries inherit it.
	 */
	bool inherits_group;
	uint32_t inherited_gid;

	const struct store_domain *journal_domain; /* DOMAIN-4 of stage/quota_crypt.h; or NULL */

	struct dir dir, private_dir;
	struct dircache dirs;
};

MUST_CHECK int tx_root_init(struct tx_root *root, const struct runtime *rt, struct store *store,
			    const struct keel_tx_options *options, struct keel_error *err);

static inline bool tx_root_passes_on_group(const struct tx_root *root, uint32_t gid)
{
	return root->inherits_group && gid == root->inherited_gid;
}

/*
 * Whether a workspace can outlast a crash. Where inode numbers do not, the store keeps it off the
 * disk, and a journal or a progress log would only use up space.
 */
static inline bool tx_root_keeps_workspace(const struct tx_root *root)
{
	return !fs_has(&root->store->traits, FS_TRAIT_TRANSIENT_INODES);
}

static inline bool tx_root_is_dry(const struct tx_root *root)
{
	return root->options.flags & KEEL_TX_DRY_RUN;
}

/* KEEL_EFILESYSTEM unless the options accept the store's guarantee. */
MUST_CHECK int tx_root_check_guarantee(const struct tx_root *root, struct keel_error *err);
/* If the filesystem has no durable journal, warn which crashes the commit will not survive. */
void tx_root_warn_of_guarantee(const struct tx_root *root);

MUST_CHECK int tx_root_check_canceled(const struct tx_root *root, struct keel_error *err);
void tx_root_warn(const struct tx_root *root, const struct keel_error *warning);

/*
 * Call the store's conclude() after a successful commit or recovery. Only KEEL_EUNKNOWN is
 * returned; any other failure becomes a warning.
 */
MUST_CHECK int tx_root_conclude(struct tx_root *root, struct keel_error *err);

/* Empty the store's flush set, when its members no longer matter. */
static inline void tx_root_forget(struct tx_root *root)
{
	root->store->ops->forget(root->store);
}

/* Identify what is at `dentry`. KEEL_ECONFLICT unless it has this kind and identity. */
MUST_CHECK int tx_root_expect(struct tx_root *root, struct store_dentry dentry, uint32_t kind,
			      struct identity id, struct keel_stat *out, struct keel_error *err);

/*
 * Call when an entry was just found missing from `dentry`. Looks at what is there now, and returns
 * whether the entry was deleted or replaced in a way that `tolerance` allows.
 */
bool tx_root_tolerates_missing(struct tx_root *root, struct store_dentry dentry, uint32_t kind,
			       struct identity id, enum tolerance tolerance);

#endif
