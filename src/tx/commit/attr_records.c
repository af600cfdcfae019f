/*
 * attr_records.c - adds to the plan the old and new attributes of each inode that changes.
 *
 * A record also says when a read-only directory needs u+rwx while its entries move, and when a mode
 * must wait until after the commit point. Staged directories get their attributes here, before the
 * journal is written, so most of them need no record.
 */
#include "base/entry.h"
#include "tx/commit/planner.h"
#include "tx/stage/new_attrs.h"

const struct attrs *planner_pending_attrs(const struct planner *planner, const struct node *node)
{
	const struct change *change = view_change(planner->view, node->inode);

	if (!change || change->node != node || !change->attrs.mask)
		return NULL;
	/* A removed file may live on under another name. A removed directory does not. */
	if (node->as_dir && !(node->flags & NODE_ALIVE))
		return NULL;
	return &change->attrs;
}

bool planner_mode_locks_out(const struct planner *planner, uint32_t mode)
{
	const uint32_t needed = MODE_OWNER_READ | MODE_OWNER_SEARCH;

	return !planner->root->store->privileged && (mode & needed) != needed;
}

static bool hinders_moves(const struct planner *planner, uint32_t mode)
{
	return !planner->root->store->privileged && (mode & MODE_OWNER_ALL) != MODE_OWNER_ALL;
}

/* Outside an entry's group, any chmod() drops this bit, and none can bring it back. */
static bool setgid_is_fragile(struct planner *planner, uint32_t mode, uint32_t gid)
{
	return mode & MODE_SETGID && !STORE(planner->root, may, STORE_MAY_SETGID, gid);
}

static int push_record(struct planner *planner, struct record record, uint32_t mask,
		       struct keel_error *err)
{
	if (record.flags & (RECORD_GRANT | RECORD_DEFER))
		mask |= KEEL_ATTR_MODE;
	if (!mask && !(record.flags & RECORD_REMOVE))
		return KEEL_OK;
	if (mask & KEEL_ATTR_MODE &&
	    setgid_is_fragile(planner, record.before.mode | record.after.mode, record.before.gid))
		return FAIL(err, KEEL_EPERM,
			    "%s would drop its setgid bit for good, as we are not in its group",
			    record.flags & RECORD_GRANT ? "is read-only, and opening it up"
							: "setting its mode");
	record.before.mask = record.after.mask = mask;
	return VEC_PUSH(planner->root->heap, &planner->plan.records, record) ? KEEL_OK
									     : FAIL_MEMORY(err);
}

/*
 * The mode that a staged directory gets before the journal: its final one, plus u+rwx if the commit
 * needs that.
 */
static uint32_t sealed_mode(const struct planner *planner, const struct node *dir)
{
	uint32_t mode = dir->pending->mode;

	return dir->flags & NODE_PLANNED && hinders_moves(planner, mode) ? mode | MODE_OWNER_ALL
									 : mode;
}

static int record_new_dir(struct planner *planner, const struct node *dir, struct keel_error *err)
{
	struct record record = { dir->entry, .flags = RECORD_NEW };
	struct attrs *pending = dir->pending;

	if (tx_has_flag(planner->tx, KEEL_TX_SKIP_FORBIDDEN) &&
	    hinders_moves(planner, pending->mode) &&
	    setgid_is_fragile(planner, pending->mode, pending->gid)) {
		pending->mode &= ~(uint32_t)MODE_SETGID;
		tx_count_losses(planner->tx, STORE_LOST_OWNER);
	}
	record.after = *pending;
	record.after.xattrs = span_of(NULL, 0);
	record.before = record.after;
	record.before.mode = sealed_mode(planner, dir);
	if (record.before.mode != record.after.mode)
		record.flags |= RECORD_GRANT;
	if (planner_mode_locks_out(planner, record.after.mode))
		record.flags |= RECORD_DEFER;
	return push_record(planner, record,
			   dir->flags & NODE_PARENT ? pending->mask & KEEL_ATTR_MTIME : 0, err);
}

/* The old values are read now, and not when the change was asked for, so that they are true. */
static int read_both_sides(struct planner *planner, struct node *node, const struct attrs *pending,
			   struct record *record, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(planner->root->heap);
	CLEANUP(new_attrs_free) struct new_attrs after = new_attrs_on(planner->root->heap);
	bool with_xattrs = attrs_affected(node->kind, pending->mask) & KEEL_ATTR_XATTRS;
	struct arena *arena = &planner->view->arena;
	struct lookup lookup;

	TRY(lookup_node(&lookup, planner->view, node, err));
	TRY(new_attrs_copy(&after, &lookup, with_xattrs, err));
	TRY(attrs_merge(&record->after, &after.attrs, ATTR_ALL, arena, err));
	if (!with_xattrs)
		return KEEL_OK;
	TRY(STORE(planner->root, get_xattrs, lookup.dentry, &xattrs, err));
	return attrs_merge(&record->before, &(struct attrs){ .xattrs = buf_span(&xattrs) },
			   KEEL_ATTR_XATTRS, arena, err);
}

static uint32_t dir_flags(const struct planner *planner, const struct node *dir,
			  const struct record *record, uint32_t mask)
{
	uint32_t before = record->before.mode, after = record->after.mode;
	uint32_t flags = dir->flags & NODE_EMPTIED ? RECORD_REMOVE : 0;

	if (dir->flags & NODE_FOREIGN)
		return flags;
	if ((dir->flags & NODE_PARENT || dir->role != ROLE_FIXED) &&
	    (hinders_moves(planner, before) || hinders_moves(planner, after)))
		flags |= RECORD_GRANT;
	if (!(dir->flags & NODE_ALIVE))
		return flags;
	/* Removing an emptied subdirectory takes write permission, and changes the time. */
	if ((planner_mode_locks_out(planner, after) && !planner_mode_locks_out(planner, before)) ||
	    (dir->flags & NODE_HOLDS_EMPTIED &&
	     (hinders_moves(planner, after) || mask & KEEL_ATTR_MTIME)))
		flags |= RECORD_DEFER;
	return flags;
}

static int record_base(struct planner *planner, struct node *node, const struct keel_stat *stat,
		       struct keel_error *err)
{
	struct record record = { node->entry, 0, attrs_of(stat), attrs_of(stat) };
	const struct attrs *pending = planner_pending_attrs(planner, node);
	uint32_t mask = 0;

	if (pending) {
		TRY(read_both_sides(planner, node, pending, &record, err));
		mask = attrs_differences(&record.before, &record.after) & pending->mask;
		mask = attrs_affected(node->kind, mask);
		if (node->flags & NODE_PARENT)
			mask |= pending->mask & KEEL_ATTR_MTIME;
	}
	if (node->as_dir)
		record.flags = dir_flags(planner, node, &record, mask);
	return push_record(planner, record, mask, err);
}

int planner_add_record(struct planner *planner, struct node *node, const struct keel_stat *stat,
		       struct keel_error *err)
{
	if (!(node->flags & NODE_STAGED))
		return record_base(planner, node, stat, err);
	return node->as_dir ? record_new_dir(planner, node, err) : KEEL_OK;
}

static int seal_dir(struct planner *planner, struct node *dir, struct keel_error *err)
{
	bool lenient = tx_has_flag(planner->tx, KEEL_TX_SKIP_FORBIDDEN);
	struct attrs attrs = *dir->pending;
	struct store_dentry self;
	uint32_t lost = 0;

	TRY(dir_store_dentry(planner->root, dir->as_dir->dir, NULL, &self, err));
	attrs.mode = sealed_mode(planner, dir);
	if (dir->flags & NODE_ALIVE)
		TRY(STORE(planner->root, set_attrs, self, node_id(dir), &attrs,
			  lenient ? &lost : NULL, err));
	tx_count_losses(planner->tx, lost);
	/*
	 * JOURNAL-1. A discarded directory counts too, since an entry may have been moved out of
	 * it.
	 */
	return STORE(planner->root, flush_dir, self.dir, err);
}

int planner_finish_staged_dirs(struct planner *planner, struct keel_error *err)
{
	for (size_t i = planner->view->node_count; i-- > 0;) {
		struct node *node = view_nth(planner->view, i);

		if (node->as_dir && node->flags & NODE_STAGED)
			TRY(node_error_path(node, seal_dir(planner, node, err), err));
	}
	return KEEL_OK;
}
