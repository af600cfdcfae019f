/*
 * planner.c - decides which nodes of the view have to be renamed, and in which waves.
 *
 * An existing entry that moves or is removed is first detached: renamed into backup/. If it has a
 * new name, it is then attached there by a second rename. With that detour, swaps and cycles need
 * no special case. A step goes in the earliest wave that follows all that it depends on:
 *
 *	detaching	follows the detaching of everything below it
 *	attaching	follows its own detaching, that of whatever held the name, and
 *			the attaching of everything above it
 *
 * With DOS names, all attaching follows all detaching. The name may have been held in another case,
 * and a directory may have no room until others have left it.
 */
#include "tx/commit/planner.h"
#include "tx/stage/copy_up.h"
#include "tx/stage/dos_names.h"

#include "base/text.h"
#include "tx/commit/overlayfs.h"

static enum role role_of(const struct view *view, const struct node *node)
{
	const struct node *parent = node->home->parent;
	bool alive = node->flags & NODE_ALIVE;

	if (node->flags & NODE_STAGED)
		return alive && parent == view->staging ? ROLE_ATTACH : ROLE_FIXED;
	if (alive)
		return node->at == node->home ? ROLE_FIXED : ROLE_MOVE;
	/* What is removed from a removed directory simply goes with it. */
	return parent->flags & (NODE_ALIVE | NODE_EMPTIED) && !(node->flags & NODE_EMPTIED)
		       ? ROLE_DETACH
		       : ROLE_FIXED;
}

static void assign_roles(struct planner *planner)
{
	const struct view *view = planner->view;

	for (size_t i = 0; i < view->node_count; i++)
		view_nth(view, i)->role = (uint8_t)role_of(view, view_nth(view, i));
	for (size_t i = 0; planner->tx->features.exchanges && i < view->node_count; i++) {
		struct node *node = view_nth(view, i);
		struct node *old = node->role == ROLE_ATTACH ? node->at->was : NULL;

		if (old && old->role == ROLE_DETACH && !old->as_dir && !node->as_dir) {
			node->role = ROLE_SWAP_IN;
			old->role = ROLE_SWAP_OUT;
		}
	}
}

static bool is_attached(const struct node *node)
{
	return node->role == ROLE_ATTACH || node->role == ROLE_MOVE || node->role == ROLE_SWAP_IN;
}

static bool is_detached(const struct node *node)
{
	return node->role == ROLE_DETACH || node->role == ROLE_MOVE;
}

static bool has_attrs_to_come(const struct planner *planner, const struct node *node)
{
	if (!(node->flags & NODE_STAGED))
		return planner_pending_attrs(planner, node) != NULL;
	return node->as_dir && node->flags & NODE_ALIVE &&
	       planner_mode_locks_out(planner, node->pending->mode);
}

/* The plan needs the tokens, whatever has a record, and the directories above both. */
static void choose_nodes(struct planner *planner)
{
	const struct view *view = planner->view;

	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);
		bool moves = node->role != ROLE_FIXED || node->flags & NODE_EMPTIED;

		if (moves || has_attrs_to_come(planner, node))
			node->flags |= NODE_PLANNED;
		if (moves)
			node->home->parent->flags |= NODE_PARENT;
		if (is_attached(node))
			node->at->parent->flags |= NODE_PARENT | NODE_PLANNED;
	}
	for (size_t i = view->node_count; i-- > 0;)
		if (view_nth(view, i)->flags & NODE_PLANNED)
			view_nth(view, i)->home->parent->flags |= NODE_PLANNED;
}

enum tolerance planner_tolerance(const struct planner *planner, const struct node *node)
{
	const unsigned needed = NODE_ALIVE | NODE_STAGED | NODE_IN_READSET;

	if (node->flags & needed || node->role == ROLE_SWAP_OUT ||
	    planner_pending_attrs(planner, node))
		return TOLERATE_NOTHING;
	return node_tolerance(node);
}

/* Leave a node out of the plan, because someone else has already removed it. */
static void drop_node(struct node *node)
{
	node->role = ROLE_FIXED;
	node->flags &= (uint16_t)~NODE_PLANNED;
}

static int push_entry(struct planner *planner, struct entry entry, struct keel_error *err)
{
	if (planner->plan.entries.count == PLAN_MAX_ENTRIES)
		return FAIL(err, KEEL_ELIMIT, "a transaction moves at most %u entries",
			    PLAN_MAX_ENTRIES);
	return VEC_PUSH(planner->root->heap, &planner->plan.entries, entry) ? KEEL_OK
									    : FAIL_MEMORY(err);
}

static int enter_node(struct planner *planner, struct node *node, const struct keel_stat *stat,
		      struct keel_error *err)
{
	struct entry entry = { identity_of(stat), .links = stat->links, .kind = node->kind,
			       .role = node->role,
			       .tolerance = (uint8_t)planner_tolerance(planner, node) };

	if (!node->as_dir && node_origin(node)->flags & NODE_STAGED)
		entry.stat_digest = plan_stat_digest(stat);
	node->entry = (uint32_t)planner->plan.entries.count;
	TRY(push_entry(planner, entry, err));
	TRY(planner_ignore_if_gone(planner, node, planner_check_node(planner, node, stat, err)));
	return planner_add_record(planner, node, stat, err);
}

static int enter_own_dirs(struct planner *planner, struct keel_error *err)
{
	struct workspace *ws = &planner->tx->ws;
	struct dir *const dirs[] = { &ws->staged, &ws->backup, &ws->dir };
	struct keel_stat stat;
	store_handle handle;

	TRY(node_identify(planner->root, planner->view->root_node, &stat, err));
	TRY(enter_node(planner, planner->view->root_node, &stat, err));
	/* Opening a directory completes its identity. */
	for (size_t i = 0; i < ARRAY_LEN(dirs); i++)
		TRY(dircache_get(&planner->root->dirs, dirs[i], &handle, err));
	planner->plan.workspace = ws->dir.id;
	planner->view->staging->entry = ENTRY_STAGED;
	TRY(push_entry(planner, (struct entry){ ws->staged.id, .kind = KEEL_DIRECTORY }, err));
	return push_entry(planner, (struct entry){ ws->backup.id, .kind = KEEL_DIRECTORY }, err);
}

/* One pass over the planned nodes. A task is a node, or both halves of an exchange. */
struct pass {
	struct planner *planner;
	bool dirs;
};

static struct node *half_of(const struct pass *pass, size_t index, size_t half)
{
	struct node *node = view_nth(pass->planner->view, index);

	if (!(node->flags & NODE_PLANNED) || !node->as_dir == pass->dirs ||
	    node->role == ROLE_SWAP_OUT)
		return NULL;
	return half == 0 ? node : (half == 1 && node->role == ROLE_SWAP_IN ? node->at->was : NULL);
}

static void locate_halves(void *context, struct parallel_task *task)
{
	const struct node *node;

	for (size_t i = 0; (node = half_of(context, task->index, i)); i++)
		task->targets[i] = node_dir_dentry(node);
}

/* As tx_root_expect(), but a node whose loss is tolerated is KEEL_OK, with a kind of 0. */
static int identify(const struct planner *planner, const struct node *node,
		    struct store_dentry dentry, struct keel_stat *out, struct keel_error *err)
{
	int rc = tx_root_expect(planner->root, dentry, node->kind, node_id(node), out, err);

	if (rc != KEEL_ECONFLICT ||
	    !tx_root_tolerates_missing(planner->root, dentry, node->kind, node_id(node),
				       planner_tolerance(planner, node)))
		return rc;
	out->kind = 0;
	return KEEL_OK;
}

static int identify_halves(void *context, struct parallel_task *task, struct keel_error *err)
{
	const struct pass *pass = context;
	const struct node *node;

	for (size_t i = 0; (node = half_of(pass, task->index, i)); i++)
		TRY(identify(pass->planner, node, task->dentries[i], &task->stats[i], err));
	return KEEL_OK;
}

static bool should_skip_halves(void *context, size_t index, int rc)
{
	const struct pass *pass = context;
	struct node *node = half_of(pass, index, 0);

	if (!status_is_tolerated(rc, planner_tolerance(pass->planner, node)))
		return false;
	drop_node(node);
	return true;
}

static int enter_or_drop(struct planner *planner, struct node *node, const struct keel_stat *stat,
			 struct keel_error *err)
{
	const struct node *parent = node->home->parent;
	int rc;

	/* Otherwise its directory was dropped: that has left the tree, but is still open. */
	if (stat->kind && parent->flags & NODE_PLANNED)
		return enter_node(planner, node, stat, err);
	if (!planner_tolerance(planner, node))
		return FAIL_CONFLICT(err);
	drop_node(node);
	/* The commit promises that the entry is gone, so the other's removal must be durable. */
	rc = dir_flush(planner->root, parent->as_dir->dir, err);
	return status_is_gone(rc) ? KEEL_OK : rc;
}

static int enter_halves(void *context, const struct parallel_task *task, struct keel_error *err)
{
	const struct pass *pass = context;
	struct node *node;

	for (size_t i = 0; (node = half_of(pass, task->index, i)); i++)
		TRY(enter_or_drop(pass->planner, node, &task->stats[i], err));
	return KEEL_OK;
}

static void halves_error_path(void *context, size_t index, struct keel_error *err)
{
	node_name_in_error(half_of(context, index, 0), err);
}

/* Directories go first, so that an exchange's halves can be adjacent and after their homes. */
static int enter_nodes(struct planner *planner, struct keel_error *err)
{
	static const struct parallel_ops ops = {
		true,	      locate_halves,	 identify_halves,
		enter_halves, halves_error_path, should_skip_halves
	};
	struct view *view = planner->view;

	TRY(parallel_run(planner->root, &ops, &(struct pass){ planner, true }, 0, view->node_count,
			 err));
	for (size_t i = 0; planner->root->store->is_overlayfs && i < view->node_count; i++) {
		struct node *node = view_nth(view, i);
		int rc;

		TRY(tx_root_check_canceled(planner->root, err));
		rc = node->flags & NODE_PLANNED ? copy_up_node(view, node, err) : KEEL_OK;
		TRY(node_error_path(node, planner_ignore_if_gone(planner, node, rc), err));
	}
	return parallel_run(planner->root, &ops, &(struct pass){ planner, false }, 0,
			    view->node_count, err);
}

static struct entry *entry_of(const struct planner *planner, const struct node *node)
{
	return &planner->plan.entries.at[node->entry];
}

static struct plan_dentry position_of(const struct dentry *dentry)
{
	return (struct plan_dentry){ dentry->parent->entry, dentry->name };
}

static int set_positions(struct planner *planner, const struct node *node, struct keel_error *err)
{
	struct plan_dentry *position = entry_of(planner, node)->positions;

	*position++ = position_of(node->home);
	if (is_detached(node)) {
		char digits[12];
		size_t len = text_format(digits, sizeof(digits), "%u", node->entry);
		const char *name = arena_copy(&planner->view->arena, span_of(digits, len));

		if (!name)
			return FAIL_MEMORY(err);
		*position++ = (struct plan_dentry){ ENTRY_BACKUP, name };
	}
	if (is_attached(node))
		*position = position_of(node->at);
	if (node->role == ROLE_SWAP_OUT)
		*position = position_of(node->home->now->home);
	return KEEL_OK;
}

static uint32_t set_wave(struct planner *planner, const struct node *node, uint32_t step,
			 uint32_t wave)
{
	entry_of(planner, node)->waves[step] = wave;
	planner->plan.wave_count = MAX(planner->plan.wave_count, wave + 1);
	return wave + 1;
}

/* From the bottom up. A directory's `wave` is the first in which it may be detached. */
static void schedule_detaching(struct planner *planner)
{
	for (size_t i = planner->view->node_count; i-- > 0;) {
		const struct node *node = view_nth(planner->view, i);
		struct dir_node *parent = node->home->parent->as_dir;
		uint32_t wave = node->as_dir ? node->as_dir->wave : 0;

		if (is_detached(node))
			wave = set_wave(planner, node, 0, wave);
		parent->wave = MAX(parent->wave, wave);
	}
}

static uint32_t wave_after_detaching(const struct planner *planner, const struct node *node)
{
	return node && is_detached(node) ? entry_of(planner, node)->waves[0] + 1 : 0;
}

/* `wave` is the first in which its directory is in place. Returns the same for this node. */
static uint32_t schedule_arrival(struct planner *planner, const struct node *node, uint32_t wave)
{
	if (!is_attached(node))
		return wave;
	wave = MAX(wave, wave_after_detaching(planner, node));
	wave = MAX(wave, wave_after_detaching(planner, node->at->was));
	if (node->role == ROLE_SWAP_IN)
		set_wave(planner, node->at->was, 0, wave);
	return set_wave(planner, node, node->role == ROLE_MOVE, wave);
}

/* From the top down. A directory's `wave` is now the first in which it is in place. */
static void schedule_attaching(struct planner *planner)
{
	struct dir_node *root = planner->view->root_node->as_dir;

	if (!view_has_dos_names(planner->view))
		root->wave = 0;
	for (size_t i = 0; i < planner->alive_dirs.count; i++) {
		const struct dir_node *parent = planner->alive_dirs.at[i]->as_dir;

		for (const struct dentry *dentry = parent->dentries; dentry;
		     dentry = dentry->sibling) {
			uint32_t wave;

			if (!dentry->now)
				continue;
			wave = schedule_arrival(planner, dentry->now, parent->wave);
			if (dentry->now->as_dir)
				dentry->now->as_dir->wave = wave;
		}
	}
}

static int add_to_manifest(struct planner *planner, const struct node *node, struct keel_error *err)
{
	uint64_t digest =
		plan_entry_digest(node->home->parent->inode, node->home->name, node->inode);

	return VEC_PUSH(planner->root->heap, &planner->plan.manifest, digest) ? KEEL_OK
									      : FAIL_MEMORY(err);
}

int planner_build(struct planner *planner, struct keel_error *err)
{
	assign_roles(planner);
	choose_nodes(planner);
	TRY(enter_own_dirs(planner, err));
	TRY(enter_nodes(planner, err));

	for (size_t i = 0; i < planner->view->node_count; i++) {
		const struct node *node = view_nth(planner->view, i);

		if (node->flags & NODE_PLANNED)
			TRY(set_positions(planner, node, err));
		if (node->flags & NODE_STAGED && node->flags & NODE_ALIVE &&
		    node->role == ROLE_FIXED)
			TRY(add_to_manifest(planner, node, err));
	}
	plan_sort_manifest(&planner->plan);

	/* A plan of attributes alone still has a wave, and so a barrier. */
	planner->plan.wave_count = 1;
	schedule_detaching(planner);
	schedule_attaching(planner);
	return KEEL_OK;
}

static int dry_run_node(struct planner *planner, struct node *node, struct keel_error *err)
{
	struct keel_stat stat;
	int rc;

	TRY(tx_root_check_canceled(planner->root, err));
	rc = node_identify(planner->root, node, &stat, err);
	if (rc == KEEL_OK)
		rc = planner_check_node(planner, node, &stat, err);
	if (rc == KEEL_OK)
		rc = planner_add_record(planner, node, &stat, err);
	return planner_ignore_if_gone(planner, node, rc);
}

int planner_dry_run(struct planner *planner, struct keel_error *err)
{
	const struct view *view = planner->view;

	TRY(planner_net_changes(planner, err));
	assign_roles(planner);
	choose_nodes(planner);
	TRY(dry_run_node(planner, view->root_node, err));
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (node->flags & NODE_PLANNED && !(node->flags & NODE_STAGED))
			TRY(node_error_path(node, dry_run_node(planner, node, err), err));
	}
	return planner_check_all(planner, err);
}
