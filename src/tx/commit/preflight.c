/*
 * preflight.c - finds, before the journal is written, the steps that would fail or could not be
 * undone: mount points, immutable entries, sticky directories and missing permissions.
 *
 * A step that fails is merely rolled back, but one whose undoing fails leaves a mixed tree. A
 * removed tree is walked in full, because one that holds a mount or a pending transaction must
 * never be deleted, and one that could not be deleted would stay in the workspace for good.
 */
#include "base/entry.h"
#include "tx/commit/planner.h"
#include "tx/stage/dos_names.h"
#include "tx/stage/quota_crypt.h"
#include "tx/workspace/dir_walk.h"

#define FAIL_STICKY(err) \
	FAIL(err, KEEL_EPERM, "belongs to another user, and its directory is sticky")

static bool is_foreign(const struct tx_root *root, const struct keel_stat *stat)
{
	const struct store *store = root->store;

	if (store_owns(store, stat))
		return false;
	return !store->privileged || (store->namespaced && (stat->uid == STORE_OVERFLOW_ID ||
							    stat->gid == STORE_OVERFLOW_ID));
}

/* Another user's entry can be renamed into such a directory, but not out again. */
static bool is_foreign_sticky_dir(const struct tx_root *root, const struct keel_stat *dir)
{
	return dir->mode & MODE_STICKY && !store_owns(root->store, dir);
}

int planner_check_node(struct planner *planner, struct node *node, const struct keel_stat *stat,
		       struct keel_error *err)
{
	bool moves = node->role != ROLE_FIXED || node->flags & NODE_EMPTIED;
	struct store_dentry dentry;

	if (is_foreign(planner->root, stat))
		node->flags |= NODE_FOREIGN;
	if (is_foreign_sticky_dir(planner->root, stat))
		node->flags |= NODE_STICKY;
	if (stat->flags & KEEL_STAT_MOUNT)
		node->flags |= NODE_MOUNT;
	TRY(node_check_usable(node, err));

	if (node->as_dir && node->home && !(node->flags & NODE_STAGED))
		TRY(private_dir_check_nested(planner->root, node->as_dir->dir, err));
	TRY(quota_crypt_check_planned(planner->tx, node, stat, err));
	if (!moves && !(node->flags & NODE_PARENT))
		return KEEL_OK;
	if (stat->flags & STAT_LOCKED)
		return FAIL_LOCKED(err, stat->flags);

	/* Moving a directory rewrites its "..". One of our own can be granted what it lacks. */
	if (!node->as_dir || !(node->flags & NODE_FOREIGN) ||
	    (node->role == ROLE_FIXED && !(node->flags & NODE_PARENT)))
		return KEEL_OK;
	TRY(node_store_dentry(planner->root, node, &dentry, err));
	return STORE(planner->root, check_writable, dentry, err);
}

static int check_sticky(const struct node *node, const struct dentry *dentry,
			struct keel_error *err)
{
	if (node->flags & NODE_FOREIGN && dentry->parent->flags & NODE_STICKY)
		return FAIL_STICKY(err);
	return KEEL_OK;
}

static int check_unlinkable(struct dir_walk *walk, const struct keel_stat *stat,
			    struct keel_error *err)
{
	struct keel_stat parent;

	if (stat->flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_EXDEV,
			    "is a mount point or subvolume in a directory that is to be removed");
	if (stat->flags & STAT_LOCKED)
		return FAIL_LOCKED(err, stat->flags);
	if (!is_foreign(walk->root, stat))
		return KEEL_OK;
	TRY(dir_stat(walk->root, walk->dir, NULL, &parent, err));
	return is_foreign_sticky_dir(walk->root, &parent) ? FAIL_STICKY(err) : KEEL_OK;
}

/*
 * If we cannot enter a directory of our own now, the clean-up will chmod it, and report whatever it
 * then cannot delete.
 */
static int enter_removed_dir(struct dir_walk *walk, struct identity id, const struct node *node,
			     bool foreign, struct keel_error *err)
{
	struct store_dentry dentry;
	int rc = dir_walk_enter(walk, id, node, err);

	if (rc == KEEL_OK && foreign && dir_walk_has_more(walk)) {
		TRY(dir_store_dentry(walk->root, walk->dir, walk->name, &dentry, err));
		rc = STORE(walk->root, check_writable, dentry, err);
	}
	if (rc != KEEL_EACCES)
		return rc;
	return foreign ? FAIL(err, rc,
			      "belongs to another user, and its entries cannot be removed: "
			      "permission denied")
		       : KEEL_OK;
}

/* Levels are tagged with their nodes, where they have them. */
static int check_removed_entry(struct planner *planner, struct dir_walk *walk,
			       struct keel_error *err)
{
	const struct node *parent = walk->tag;
	struct span name = span_str(walk->name);
	const struct dentry *dentry = parent ? view_known(planner->view, parent, name) : NULL;
	const struct node *node = dentry ? dentry->was : NULL;
	struct keel_stat stat;
	int rc;

	if (walk->leaving || (node && node->role != ROLE_FIXED))
		return KEEL_OK;
	if (parent && parent->flags & NODE_MUST_BE_EMPTY && !node)
		return FAIL_CONFLICT(err);
	if (name_is_private(name))
		TRY(private_dir_check_nested(planner->root, walk->dir, err));

	rc = dir_stat(planner->root, walk->dir, walk->name, &stat, err);
	if (rc < 0)
		return rc == KEEL_EACCES || status_is_gone(rc) ? KEEL_OK : rc;
	TRY(check_unlinkable(walk, &stat, err));
	if (stat.kind == KEEL_DIRECTORY)
		rc = enter_removed_dir(walk, identity_of(&stat), node,
				       is_foreign(walk->root, &stat), err);
	return status_is_gone(rc) ? KEEL_OK : rc;
}

static int check_removed_tree(struct planner *planner, struct node *top, struct keel_error *err)
{
	CLEANUP(dir_walk_end)
	struct dir_walk walk =
		dir_walk_at(planner->root, top->as_dir->dir->parent, top->home->name);
	int rc = enter_removed_dir(&walk, node_id(top), top, top->flags & NODE_FOREIGN, err);

	rc = planner_ignore_if_gone(planner, top, rc);
	while (rc == KEEL_OK && dir_walk_next(&walk))
		rc = check_removed_entry(planner, &walk, err);
	return dir_error_path(walk.dir, walk.name, rc, err);
}

static bool loses_entries(const struct node *dir)
{
	for (const struct dentry *dentry = dir->as_dir->dentries; dentry; dentry = dentry->sibling)
		if (dentry->was && dentry->was->role != ROLE_FIXED)
			return true;
	return false;
}

/* .keel is tested in place of its contents, since a sandbox's rules are older than both. */
static int check_sandbox(struct planner *planner, struct node *dir, struct keel_error *err)
{
	struct tx_root *root = planner->root;
	store_handle handle;

	if (!root->store->ops->check_sandbox || !planner->tx->has_workspace ||
	    dir->flags & NODE_STAGED || !loses_entries(dir))
		return KEEL_OK;
	TRY(dircache_get(&root->dirs, dir->as_dir->dir, &handle, err));
	return STORE(root, check_sandbox, (struct store_dentry){ root->store->root, PRIVATE_NAME },
		     handle, err);
}

static int check_planned(struct planner *planner, struct node *node, struct keel_error *err)
{
	if (node->role != ROLE_FIXED || node->flags & NODE_EMPTIED)
		TRY(check_sticky(node, node->home, err));
	if (node->role != ROLE_FIXED && node->flags & NODE_ALIVE)
		TRY(check_sticky(node, node->at, err));
	if (node->flags & NODE_PARENT && node->home)
		TRY(planner_ignore_if_gone(planner, node, check_sandbox(planner, node, err)));
	if (node->as_dir && node->role == ROLE_DETACH)
		TRY(check_removed_tree(planner, node, err));
	if (node->as_dir && !view_has_dos_names(planner->view) &&
	    (planner->tx->features.folds_case ||
	     fs_has(&planner->root->store->traits, FS_TRAIT_IGNORES_CASE)))
		TRY(planner_check_case(planner, node, err));
	return KEEL_OK;
}

int planner_check_all(struct planner *planner, struct keel_error *err)
{
	struct view *view = planner->view;

	for (size_t i = 0; i < planner->alive_dirs.count; i++) {
		struct node *dir = planner->alive_dirs.at[i];

		if (dir->flags & (NODE_PARENT | NODE_STAGED))
			TRY(dos_names_check_dir(view, dir, err));
	}
	TRY(check_planned(planner, view->root_node, err));
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (node->flags & NODE_PLANNED)
			TRY(node_error_path(node, check_planned(planner, node, err), err));
	}
	return KEEL_OK;
}
