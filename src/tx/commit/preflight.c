/*
 * preflight.c - refusals that are due before the journal is written.
 *
 * A step that fails is rolled back, but one whose undoing fails is a wreck, and a
 * removed tree that holds a mount or a pending transaction must never be deleted.
 * One that could not be deleted would stay in the workspace for good.
 */
#include "base/entry.h"
#include "tx/commit/planner.h"
#include "tx/stage/domain.h"
#include "tx/workspace/walk.h"

#define FAIL_STICKY(err) \
	FAIL(err, KEEL_EPERM, "belongs to another user, and its directory is sticky")

static bool is_foreign(const struct tx_root *site, const struct keel_stat *stat)
{
	enum { OVERFLOW_ID = 65534 }; /* how Linux shows an ID that a user namespace does not map */
	const struct store *store = site->store;

	if (store_owns(store, stat))
		return false;
	return !store->privileged ||
	       (store->namespaced && (stat->uid == OVERFLOW_ID || stat->gid == OVERFLOW_ID));
}

/* Whether it lets a foreign entry in, and not out. */
static bool guards_entries(const struct tx_root *site, const struct keel_stat *dir)
{
	return dir->mode & MODE_STICKY && !store_owns(site->store, dir);
}

int planner_check_node(struct planner *planner, struct node *node, const struct keel_stat *stat,
		       struct keel_error *err)
{
	bool moves = node->role != ROLE_FIXED || node->flags & NODE_HUSK;
	struct store_dentry dentry;

	if (is_foreign(planner->site, stat))
		node->flags |= NODE_FOREIGN;
	if (guards_entries(planner->site, stat))
		node->flags |= NODE_STICKY;
	if (stat->flags & KEEL_STAT_MOUNT)
		node->flags |= NODE_MOUNT;
	TRY(node_check_usable(node, err));

	if (node->folder && node->home && !(node->flags & NODE_STAGED))
		TRY(private_check_nested(planner->site, node->folder->dir, err));
	TRY(domain_check_planned(planner->tx, node, stat, err));
	if (!moves && !(node->flags & NODE_PARENT))
		return KEEL_OK;
	if (stat->flags & STAT_LOCKED)
		return FAIL_LOCKED(err, stat->flags);

	/* Moving a directory rewrites its "..". One of our own can be granted what it lacks. */
	if (!node->folder || !(node->flags & NODE_FOREIGN) ||
	    (node->role == ROLE_FIXED && !(node->flags & NODE_PARENT)))
		return KEEL_OK;
	TRY(node_place(planner->site, node, &dentry, err));
	return STORE(planner->site, check_writable, dentry, err);
}

static int check_sticky(const struct node *node, const struct dentry *dentry,
			struct keel_error *err)
{
	if (node->flags & NODE_FOREIGN && dentry->parent->flags & NODE_STICKY)
		return FAIL_STICKY(err);
	return KEEL_OK;
}

static int check_unlinkable(struct descent *walk, const struct keel_stat *stat,
			    struct keel_error *err)
{
	struct keel_stat parent;

	if (stat->flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_EXDEV,
			    "is a mount point or subvolume in a directory that is to be removed");
	if (stat->flags & STAT_LOCKED)
		return FAIL_LOCKED(err, stat->flags);
	if (!is_foreign(walk->site, stat))
		return KEEL_OK;
	TRY(dir_stat(walk->site, walk->dir, NULL, &parent, err));
	return guards_entries(walk->site, &parent) ? FAIL_STICKY(err) : KEEL_OK;
}

/* The clean-up opens up a directory of our own. It will report what we cannot see in that now. */
static int enter_doomed(struct descent *walk, struct identity id, const struct node *node,
			bool foreign, struct keel_error *err)
{
	struct store_dentry dentry;
	int rc = descent_enter(walk, id, node, err);

	if (rc == KEEL_OK && foreign && descent_has_more(walk)) {
		TRY(dir_place(walk->site, walk->dir, walk->name, &dentry, err));
		rc = STORE(walk->site, check_writable, dentry, err);
	}
	if (rc != KEEL_EACCES)
		return rc;
	return foreign ? FAIL(err, rc,
			      "belongs to another user, and its entries cannot be removed: "
			      "permission denied")
		       : KEEL_OK;
}

/* Levels are tagged with their nodes, where they have them. */
static int check_doomed_entry(struct planner *planner, struct descent *walk, struct keel_error *err)
{
	const struct node *parent = walk->tag;
	struct span name = span_str(walk->name);
	const struct dentry *dentry = parent ? view_known(planner->view, parent, name) : NULL;
	const struct node *node = dentry ? dentry->was : NULL;
	struct keel_stat stat;
	int rc;

	if (walk->leaving || (node && node->role != ROLE_FIXED))
		return KEEL_OK;
	if (parent && parent->flags & NODE_EMPTIED && !node)
		return FAIL_CONFLICT(err);
	if (name_is_private(name))
		TRY(private_check_nested(planner->site, walk->dir, err));

	rc = dir_stat(planner->site, walk->dir, walk->name, &stat, err);
	if (rc < 0)
		return rc == KEEL_EACCES || status_is_gone(rc) ? KEEL_OK : rc;
	TRY(check_unlinkable(walk, &stat, err));
	if (stat.kind == KEEL_DIRECTORY)
		rc = enter_doomed(walk, identity_of(&stat), node, is_foreign(walk->site, &stat),
				  err);
	return status_is_gone(rc) ? KEEL_OK : rc;
}

static int check_doomed_tree(struct planner *planner, struct node *top, struct keel_error *err)
{
	CLEANUP(descent_end)
	struct descent walk = descent_at(planner->site, top->folder->dir->parent, top->home->name);
	int rc = enter_doomed(&walk, node_id(top), top, top->flags & NODE_FOREIGN, err);

	rc = planner_overlook(planner, top, rc);
	while (rc == KEEL_OK && descent_next(&walk))
		rc = check_doomed_entry(planner, &walk, err);
	return dir_error_path(walk.dir, walk.name, rc, err);
}

static bool loses_entries(const struct node *dir)
{
	for (const struct dentry *dentry = dir->folder->dentries; dentry; dentry = dentry->sibling)
		if (dentry->was && dentry->was->role != ROLE_FIXED)
			return true;
	return false;
}

/* The private directory stands for its contents: a sandbox's rules are older than both. */
static int check_sandbox(struct planner *planner, struct node *dir, struct keel_error *err)
{
	struct tx_root *site = planner->site;
	store_handle handle;

	if (!site->store->ops->check_sandbox || !planner->tx->has_workspace ||
	    dir->flags & NODE_STAGED || !loses_entries(dir))
		return KEEL_OK;
	TRY(dir_get(site, dir->folder->dir, &handle, err));
	return STORE(site, check_sandbox, (struct store_dentry){ site->store->root, PRIVATE_NAME },
		     handle, err);
}

static int check_planned(struct planner *planner, struct node *node, struct keel_error *err)
{
	if (node->role != ROLE_FIXED || node->flags & NODE_HUSK)
		TRY(check_sticky(node, node->home, err));
	if (node->role != ROLE_FIXED && node->flags & NODE_ALIVE)
		TRY(check_sticky(node, node->at, err));
	if (node->flags & NODE_PARENT && node->home)
		TRY(planner_overlook(planner, node, check_sandbox(planner, node, err)));
	if (node->folder && node->role == ROLE_DETACH)
		TRY(check_doomed_tree(planner, node, err));
	if (node->folder && (planner->tx->abilities.folds_case ||
			     fs_has(&planner->site->store->traits, FS_TRAIT_IGNORES_CASE)))
		TRY(planner_check_case(planner, node, err));
	return KEEL_OK;
}

int planner_check_all(struct planner *planner, struct keel_error *err)
{
	struct view *view = planner->view;

	TRY(check_planned(planner, view->root, err));
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (node->flags & NODE_PLANNED)
			TRY(node_error_path(node, check_planned(planner, node, err), err));
	}
	return KEEL_OK;
}
